//! Moves builds to and from the service, as differences from nearby builds where it can. Each is checked by its hash.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bisectrix_archive::{Hashing, Tar, delta};
use bisectrix_engine::task::{Built, Layer, build_name, short};
use bisectrix_protocol::work::{Chain, Place, StoredBuild, Upload};
use reqwest::{Body, Method, RequestBuilder, StatusCode};
use tokio::task::spawn_blocking;
use tokio_util::io::ReaderStream;

use super::client::{CallError, Client, retry, send};
use crate::Log;
use crate::build::{PREFIX, entry_name, prefix_of};
use crate::cache::{self, Access, Cache, Entry};

const BUFFER_BYTES: usize = 256 << 10;
/// How long a transfer waits for a server that is away.
const PATIENCE: Duration = Duration::from_secs(600);

/// The builds that one lease may reach.
pub struct Store {
    pub lease: Client,
    pub cache: Cache,
    pub limit_bytes: u64,
}

/// What is sent for a build.
struct Packed {
    file: File,
    hash: String,
    /// The key of the build that it is a difference from.
    base: Option<String>,
}

impl Store {
    async fn chain(&self, request: impl Fn() -> RequestBuilder) -> Result<Option<Chain>> {
        match retry(PATIENCE, || send(request())).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
            reply => Ok(Some(reply?.json().await?)),
        }
    }

    async fn describe(&self, key: &str) -> Result<Option<Chain>> {
        self.chain(|| self.lease.request(Method::GET, &format!("/builds/{key}?deltas=true"))).await
    }

    pub async fn find(&self, key: &str) -> Result<Option<Built>> {
        Ok(self.describe(key).await?.map(|chain| chain.build.built))
    }

    /// It has no name, so nothing is left of it if the worker is killed.
    fn new_file(&self) -> io::Result<File> {
        tempfile::tempfile_in(self.cache.folder())
    }

    async fn tar_of(&self, entry: &Entry) -> Result<Tar> {
        let (prefix, file) = (prefix_of(entry), self.new_file()?);
        spawn_blocking(move || Tar::of_folder(&prefix, file)).await?.context("cannot pack the build")
    }

    /// `near` says which builds it is like. Only one that `may_be_a_base` is offered to others as theirs.
    pub async fn upload(
        &self,
        entry: &Entry,
        built: &Built,
        near: Option<Place>,
        may_be_a_base: bool,
        log: &Log,
    ) -> Result<()> {
        let path = format!("/builds/{}", built.key);
        let mut base = None;
        if let Some(place) = &near
            && let Some(chain) = self.chain(|| self.lease.post(&format!("{path}/base")).json(place)).await?
        {
            base = self.restore(&built.key, &chain, log).await?.map(|tar| (tar, chain));
        }
        let (tar, file) = (self.tar_of(entry).await?, self.new_file()?);
        let tar_hash = Some(tar.hash.clone());
        let Packed { file, hash, base } = spawn_blocking(move || pack(&tar, base, file)).await??;
        let form = if base.is_some() { "as a difference from a nearby one" } else { "whole" };
        log.line(format_args!("storing the build {form}, in {}", bytesize::ByteSize(file.metadata()?.len())));

        let reply = retry(PATIENCE, || async {
            let mut file = file.try_clone().map_err(CallError::Disk)?;
            file.rewind().map_err(CallError::Disk)?;
            let body = Body::wrap_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), BUFFER_BYTES));
            send(self.lease.request(Method::PUT, &format!("{path}/archive")).body(body)).await
        });
        ensure!(reply.await?.json::<Upload>().await?.hash == hash, "the build was damaged on its way to the server");
        entry.require_held()?;
        let family = entry.manifest().and_then(|manifest| manifest.build).context("the build is not complete")?.family;
        let place = near.filter(|_| may_be_a_base);
        let stored = StoredBuild { hash, family, built: built.clone(), tar_hash, base, place };
        retry(PATIENCE, || send(self.lease.request(Method::PUT, &path).json(&stored))).await?;
        Ok(())
    }

    /// Fills an empty entry. False if the service has no sound copy, and the build must be made again.
    pub async fn download(&self, entry: &Entry, layer: &Layer, log: &Log) -> Result<bool> {
        let Some(chain) = self.describe(&layer.build).await? else { return Ok(false) };
        self.cache.make_room_for(&chain.build.family).await?;
        log.line("fetching the build");
        let Some(tar) = self.restore(&layer.build, &chain, log).await? else { return Ok(false) };
        let prefix = self.cache.draft(entry, PREFIX).await?;
        let folder = prefix.folder.clone();
        spawn_blocking(move || tar.unpack(&folder)).await?.context("cannot unpack the build")?;
        let content = Some(prefix.publish().await?);
        let StoredBuild { family, built, .. } = chain.build;
        let build = cache::StoredBuild { family, revision: build_name(&layer.revision, &layer.pins), built, content };
        entry.complete(format!("{} {}", layer.name, short(&layer.revision)), Some(build)).await?;
        Ok(true)
    }

    /// The archive of a chain's build. It starts from the nearest link that this worker has. `own` is the lease's build.
    ///
    /// Nothing, if a link is lost or damaged. The service is told, and forgets all that depends on that link.
    async fn restore(&self, own: &str, chain: &Chain, log: &Log) -> Result<Option<Tar>> {
        let (mut tar, mut missing) = (None, Vec::new());
        for link in chain.links() {
            tar = self.cached_tar(link).await?;
            if tar.is_some() {
                break;
            }
            missing.push(link);
        }
        for link in missing.into_iter().rev() {
            tar = self.fetch_link(own, link, tar).await?;
            if tar.is_none() {
                log.line("the stored build is damaged");
                let condemn = || self.lease.request(Method::DELETE, &format!("/builds/{own}"));
                retry(PATIENCE, || send(condemn().query(&[("hash", &link.hash), ("link", &link.built.key)]))).await?;
                break;
            }
        }
        Ok(tar)
    }

    async fn cached_tar(&self, link: &StoredBuild) -> Result<Option<Tar>> {
        ensure!(
            link.built.key.bytes().all(|byte| byte.is_ascii_hexdigit()),
            "{:?} is not a build's key",
            link.built.key
        );
        let entry = self.cache.try_lock(&entry_name(&link.built.key), Access::Shared)?;
        let Some(entry) = entry.filter(|entry| entry.manifest().is_some() && link.tar_hash.is_some()) else {
            return Ok(None);
        };
        Ok(self.tar_of(&entry).await.ok().filter(|tar| link.tar_hash.as_ref() == Some(&tar.hash)))
    }

    /// Nothing is read before its hash is known to be right.
    async fn fetch_link(&self, own: &str, link: &StoredBuild, base: Option<Tar>) -> Result<Option<Tar>> {
        let path = format!("/builds/{own}/archive?link={}", link.built.key);
        let stored = match retry(PATIENCE, || self.fetch(&path)).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) => return Ok(None),
            Ok((_, hash)) if hash != link.hash => return Ok(None),
            fetched => fetched?.0,
        };
        let (file, limit_bytes) = (self.new_file()?, self.limit_bytes);
        match spawn_blocking(move || Tar::restore(stored, base.as_ref(), limit_bytes, file)).await? {
            Err(error) if error.raw_os_error().is_some() || error.kind() == io::ErrorKind::FileTooLarge => {
                Err(error).context("cannot unpack the build")
            }
            tar => Ok(tar.ok().filter(|tar| link.tar_hash.as_ref().is_none_or(|hash| *hash == tar.hash))),
        }
    }

    /// What was saved, with its hash.
    async fn fetch(&self, path: &str) -> Result<(File, String), CallError> {
        let mut reply = send(self.lease.request(Method::GET, path)).await?;
        let mut file = self.new_file().map_err(CallError::Disk)?;
        let mut saved = Hashing::new(&file);
        while let Some(chunk) = reply.chunk().await.map_err(|error| CallError::Unreachable(error.to_string()))? {
            tokio::task::block_in_place(|| saved.write_all(&chunk)).map_err(CallError::Disk)?;
        }
        let hash = saved.hash();
        file.rewind().map_err(CallError::Disk)?;
        Ok((file, hash))
    }
}

/// A difference of over half a whole build is not worth depending on another for.
fn pack(tar: &Tar, base: Option<(Tar, Chain)>, mut file: File) -> io::Result<Packed> {
    if let Some((base, chain)) = base {
        let mut writer = Hashing::new(&file);
        if delta::write(&base, tar, chain.whole_bytes / 2, &mut writer)? {
            return Ok(Packed { hash: writer.hash(), base: Some(chain.build.built.key), file });
        }
        file.set_len(0)?;
        file.rewind()?;
    }
    let mut writer = Hashing::new(&file);
    tar.compress(&mut writer)?;
    Ok(Packed { hash: writer.hash(), base: None, file })
}
