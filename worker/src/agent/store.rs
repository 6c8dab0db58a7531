//! Moves builds to and from the service as tar.zst, streamed and checked by hash.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bisectrix_engine::task::{Built, Layer, build_name, short};
use bisectrix_protocol::work::{StoredBuild, Upload};
use futures::TryStreamExt;
use reqwest::{Body, Method, StatusCode};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_util::io::{ReaderStream, StreamReader, SyncIoBridge};

use super::client::{CallError, Client, retry, send};
use crate::Log;
use crate::build::{PREFIX, prefix_of};
use crate::cache::{self, Cache, Entry};

const BUFFER_BYTES: usize = 256 << 10;
/// How long a transfer waits for a server that is away.
const PATIENCE: Duration = Duration::from_secs(600);

/// The builds that one lease may reach.
pub struct Store {
    pub lease: Client,
    pub limit_bytes: u64,
}

/// Hashes the bytes that pass through it.
struct Hashing<T> {
    inner: T,
    hasher: blake3::Hasher,
}

impl<T> Hashing<T> {
    fn new(inner: T) -> Self {
        Hashing { inner, hasher: blake3::Hasher::new() }
    }

    fn hash(&self) -> String {
        self.hasher.finalize().to_hex().to_string()
    }
}

impl<T: Write> Write for Hashing<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.inner.write(bytes)?;
        self.hasher.update(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

impl<T: Read> Read for Hashing<T> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(bytes)?;
        self.hasher.update(&bytes[..count]);
        Ok(count)
    }
}

impl Store {
    async fn describe(&self, key: &str) -> Result<Option<StoredBuild>> {
        match retry(PATIENCE, || send(self.lease.request(Method::GET, &format!("/builds/{key}")))).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
            reply => Ok(Some(reply?.json().await?)),
        }
    }

    pub async fn find(&self, key: &str) -> Result<Option<Built>> {
        Ok(self.describe(key).await?.map(|stored| stored.built))
    }

    pub async fn upload(&self, entry: &Entry, built: &Built) -> Result<()> {
        let path = format!("/builds/{}", built.key);
        let (reply, packing) = retry(PATIENCE, || async {
            let (body, packing) = pack(prefix_of(entry));
            Ok((send(self.lease.request(Method::PUT, &format!("{path}/archive")).body(body)).await?, packing))
        })
        .await?;
        let hash = packing.await?.context("cannot pack the build")?;
        ensure!(reply.json::<Upload>().await?.hash == hash, "the build was damaged on its way to the server");
        entry.require_held()?;
        let family = entry.manifest().and_then(|manifest| manifest.build).context("the build is not complete")?.family;
        let stored = StoredBuild { hash, family, built: built.clone() };
        retry(PATIENCE, || send(self.lease.request(Method::PUT, &path).json(&stored))).await?;
        Ok(())
    }

    /// Fills an empty entry. False if the service has no sound copy. It is told of a damaged one, which is then built again.
    pub async fn download(&self, cache: &Cache, entry: &Entry, layer: &Layer, log: &Log) -> Result<bool> {
        let Some(stored) = self.describe(&layer.build).await? else { return Ok(false) };
        let path = format!("/builds/{}", layer.build);
        cache.make_room_for(&stored.family).await?;
        log.line("fetching the build");
        let prefix = cache.draft(entry, PREFIX).await?;
        // Nothing is unpacked before its hash is known to be right.
        let archive = prefix.folder.with_file_name("archive");
        let fetched = retry(PATIENCE, || self.fetch(format!("{path}/archive"), archive.clone())).await;
        let hash = match fetched {
            Err(error) if error.is(StatusCode::NOT_FOUND) => None,
            fetched => Some(fetched?),
        };
        if hash.as_ref() != Some(&stored.hash) {
            log.line("the stored build is damaged");
            retry(PATIENCE, || send(self.lease.request(Method::DELETE, &path).query(&[("hash", &stored.hash)])))
                .await?;
            return Ok(false);
        }
        let (folder, limit_bytes) = (prefix.folder.clone(), self.limit_bytes);
        spawn_blocking(move || unpack(&archive, &folder, limit_bytes)).await?.context("cannot unpack the build")?;
        let content = Some(prefix.publish().await?);
        let build = cache::StoredBuild {
            family: stored.family,
            revision: build_name(&layer.revision, &layer.pins),
            built: stored.built,
            content,
        };
        entry.complete(format!("{} {}", layer.name, short(&layer.revision)), Some(build)).await?;
        Ok(true)
    }

    /// The hash of what was saved.
    async fn fetch(&self, path: String, file: PathBuf) -> Result<String, CallError> {
        let body = send(self.lease.request(Method::GET, &path)).await?.bytes_stream();
        let body = SyncIoBridge::new(StreamReader::new(
            body.map_err(|error| io::Error::new(io::ErrorKind::ConnectionAborted, error)),
        ));
        let save = move || {
            let mut body = Hashing::new(body);
            io::copy(&mut io::BufReader::with_capacity(BUFFER_BYTES, &mut body), &mut std::fs::File::create(file)?)?;
            Ok::<_, io::Error>(body.hash())
        };
        match spawn_blocking(save).await.map_err(io::Error::other).flatten() {
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {
                Err(CallError::Unreachable(error.to_string()))
            }
            saved => saved.map_err(CallError::Disk),
        }
    }
}

/// A body that is packed as it is sent, and the hash that it will have had.
fn pack(prefix: PathBuf) -> (Body, JoinHandle<io::Result<String>>) {
    let (writer, reader) = tokio::io::duplex(BUFFER_BYTES);
    let writer = Hashing::new(SyncIoBridge::new(writer));
    let packing = spawn_blocking(move || {
        let mut archive = tar::Builder::new(zstd::Encoder::new(writer, 3)?);
        archive.follow_symlinks(false);
        archive.append_dir_all(".", prefix)?;
        Ok(archive.into_inner()?.finish()?.hash())
    });
    (Body::wrap_stream(ReaderStream::with_capacity(reader, BUFFER_BYTES)), packing)
}

/// `tar` refuses entries that would land outside the prefix, by their name or through a link.
fn unpack(archive: &Path, prefix: &Path, limit_bytes: u64) -> Result<()> {
    let mut unpacked = zstd::Decoder::new(std::fs::File::open(archive)?)?.take(limit_bytes);
    tar::Archive::new(&mut unpacked).unpack(prefix)?;
    ensure!(unpacked.limit() > 0, "it is larger than this worker's disk limit");
    Ok(std::fs::remove_file(archive)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_archive_cannot_write_through_a_link() {
        let folder = tempfile::tempdir().unwrap();
        let (archive, outside) = (folder.path().join("archive"), folder.path().join("outside"));
        std::fs::create_dir(&outside).unwrap();
        let mut builder = tar::Builder::new(zstd::Encoder::new(std::fs::File::create(&archive).unwrap(), 1).unwrap());
        let mut header = tar::Header::new_gnu();
        header.set_size(0);
        header.set_entry_type(tar::EntryType::Symlink);
        builder.append_link(&mut header.clone(), "lib", &outside).unwrap();
        header.set_entry_type(tar::EntryType::Regular);
        builder.append_data(&mut header, "lib/planted", io::empty()).unwrap();
        builder.into_inner().unwrap().finish().unwrap();

        assert!(unpack(&archive, &folder.path().join("prefix"), 1 << 20).is_err());
        assert!(!outside.join("planted").exists());
    }
}
