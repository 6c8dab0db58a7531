//! Makes one revision's prefix, unless a cache has it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bisectrix_conda::Solution;
use bisectrix_engine::job::Job;
use bisectrix_engine::task::{Build, Built, Exit, Fact, Layer, Package, Source as Origin, build_name, short};
use bisectrix_engine::toolchain::Toolchain;

use crate::agent::store::Store;
use crate::cache::{Access, Entry, StoredBuild, key_of};
use crate::furnish::{self, prefix_name};
use crate::sandbox::{Ended, INSIDE, Room};
use crate::source::checkout::{self, Checkout};
use crate::source::mirror::Mirror;
use crate::source::{conda, pins, prebuilt};
use crate::{Log, Worker, files, host};

/// A library without a `build` is its files.
const COPY_FILES: &str = r#"tar --exclude=.git -cf - . | tar -xf - -C "$PREFIX""#;

/// A step that went wrong says why this revision cannot be built.
type Made<T> = Result<Result<T, String>>;

enum Source {
    Commit,
    Conda(Solution),
    Wheels,
    /// Its address, which may end in `#sha256=SUM`.
    Archive(String),
    /// A library's release, which `setup` fetches for itself.
    Nothing,
}

pub fn entry_name(key: &str) -> String {
    format!("build-{key}")
}

pub fn prefix_of(entry: &Entry) -> PathBuf {
    entry.path.join("prefix")
}

/// Everything that goes into a build besides its revision and its solved packages.
pub fn family(worker: &Worker, toolchain: &Toolchain) -> String {
    key_of(&(toolchain.build_inputs(), worker.builder()))
}

/// Keeps a layer's build from eviction, after fetching it if this worker did not make it.
pub async fn hold(worker: &Worker, layer: &Layer, log: &Log, store: Option<&Store>) -> Result<Option<Entry>> {
    anyhow::ensure!(layer.build.bytes().all(|byte| byte.is_ascii_hexdigit()), "{:?} is not a build's key", layer.build);
    let name = entry_name(&layer.build);
    loop {
        let entry = worker.cache.lock(&name, Access::Shared).await?;
        if entry.manifest().is_some() {
            entry.mark_used();
            return Ok(Some(entry));
        }
        drop(entry);
        let Some(store) = store else { return Ok(None) };
        if let Some(entry) = worker.cache.try_lock(&name, Access::Exclusive)?.filter(|entry| entry.manifest().is_none())
        {
            worker.cache.trim().await?;
            if !store.download(&entry, layer, log).await? {
                return Ok(None);
            }
        }
    }
}

pub async fn build(worker: &Worker, job: &Job, build: &Build, log: &Log, store: Option<&Store>) -> Result<Fact> {
    let layer = build.layer.as_ref().unwrap_or(&job.toolchain.name).clone();
    let origin = Origin { layer, git: build.git.clone(), ..Origin::default() };
    let toolchain = job.toolchain_of(&origin).with_context(|| format!("the job has no layer {}", origin.layer))?;
    let host = match &build.host {
        Some(host) => match hold(worker, host, log, store).await? {
            None => return Ok(Fact::BuildGone),
            held => held,
        },
        None => None,
    };
    let family = family(worker, &toolchain);
    let made = Builder { worker, job, toolchain: &toolchain, build, host, log, family }.find_or_make(store).await;
    worker.cache.trim().await?;
    Ok(made?.map_or_else(
        |why| {
            log.line(&why);
            Fact::BuildFailed(why)
        },
        Fact::Built,
    ))
}

struct Builder<'a> {
    worker: &'a Worker,
    job: &'a Job,
    toolchain: &'a Toolchain,
    build: &'a Build,
    /// The build that a library is compiled for.
    host: Option<Entry>,
    log: &'a Log,
    family: String,
}

impl Builder<'_> {
    async fn find_or_make(&self, store: Option<&Store>) -> Made<Built> {
        let (started, cache) = (Instant::now(), &self.worker.cache);
        let (source, packages) = match self.solve().await? {
            Ok(solved) => solved,
            Err(why) => return Ok(Err(format!("it cannot be installed: {why}"))),
        };
        let python = if matches!(source, Source::Wheels) { Some(&self.worker.python().await?.version) } else { None };
        let Build { revision, pins, host, package, .. } = self.build;
        let overrides = self.toolchain.recipe.pins.iter().filter(|_| !pins.is_empty()).collect::<Vec<_>>();
        let archive = package.as_ref().filter(|_| matches!(source, Source::Archive(_)));
        let more = (!pins.is_empty() || host.is_some() || archive.is_some())
            .then(|| key_of(&(pins, overrides, host.as_ref().map(|host| &host.build), archive)));
        let revision = revision.clone() + more.as_deref().unwrap_or_default();
        let key = |fresh: bool| key_of(&(&self.family, &revision, &packages, python, fresh));
        // A fresh build serves wherever one from a reused tree would.
        for key in [key(true)].into_iter().chain((!self.build.fresh).then(|| key(false))) {
            if let Some(built) = self.find(&key, store).await? {
                self.log.line("found in the cache");
                return Ok(Ok(Built { cached: true, ..built }));
            }
        }

        let key = key(self.build.fresh);
        let entry = loop {
            if let Some(entry) =
                cache.try_lock(&entry_name(&key), Access::Exclusive)?.filter(|entry| entry.manifest().is_none())
            {
                break entry;
            }
            // Another process is making it.
            if let Some(built) = self.find(&key, store).await? {
                return Ok(Ok(Built { cached: true, ..built }));
            }
        };
        let machine = cache.lock_machine(Access::Shared).await?;
        entry.remove()?;
        let prefix = prefix_of(&entry);
        files::own_folder(&prefix, None)?;
        let prebuilt = match self.make(source, &packages, &prefix).await? {
            Ok(prebuilt) => prebuilt,
            Err(why) => return Ok(Err(why)),
        };
        tokio::task::spawn_blocking(move || files::seal(&prefix)).await?.context("cannot store the build")?;
        // A script that ignored a full disk may have left half a prefix behind.
        host::require_free_disk(&entry.path)?;
        let (fresh, seconds) = (self.build.fresh, started.elapsed().as_secs_f64());
        let built = Built { key, cached: false, prebuilt, fresh, seconds, packages };
        let stored = StoredBuild {
            family: self.family.clone(),
            revision: build_name(&self.build.revision, pins),
            built: built.clone(),
        };
        entry.complete(format!("{} {}", self.toolchain.name, short(&self.build.revision)), Some(stored)).await?;
        drop(machine);
        if let Some(store) = store {
            store.upload(&entry, &built).await?;
        }
        Ok(Ok(built))
    }

    /// A build that this worker or the service has. The service is sent one that it lacks.
    async fn find(&self, key: &str, store: Option<&Store>) -> Result<Option<Built>> {
        let entry = self.worker.cache.lock(&entry_name(key), Access::Shared).await?;
        entry.mark_used();
        let own = entry.manifest().and_then(|manifest| manifest.build).map(|stored| stored.built);
        let Some(store) = store else { return Ok(own) };
        let shared = store.find(key).await?;
        if let (Some(built), None) = (&own, &shared) {
            store.upload(&entry, built).await?;
        }
        Ok(own.or(shared))
    }

    async fn solve(&self) -> Made<(Source, BTreeMap<String, Package>)> {
        let version = &self.build.revision;
        Ok(match &self.build.package {
            None => Ok((Source::Commit, BTreeMap::new())),
            Some(_) if self.toolchain.recipe.library.is_some() => Ok((Source::Nothing, BTreeMap::new())),
            Some(url) if self.toolchain.recipe.releases.is_some() => {
                Ok((Source::Archive(url.clone()), BTreeMap::new()))
            }
            Some(package) if self.toolchain.recipe.conda.is_some() => {
                conda::solve(self.worker, package, version).await?.map(|solution| {
                    let packages = solution.packages();
                    let packages =
                        packages.map(|(name, version, build)| (name.into(), Package { version, build: build.into() }));
                    let packages = packages.collect();
                    (Source::Conda(solution), packages)
                })
            }
            Some(package) => {
                self.worker.python().await?.solve(package, version).await?.map(|wheels| (Source::Wheels, wheels))
            }
        })
    }

    /// Whether it came prebuilt.
    async fn make(&self, source: Source, packages: &BTreeMap<String, Package>, prefix: &Path) -> Made<bool> {
        let toolchain = self.toolchain;
        for (name, package) in packages {
            self.log.line(format_args!("{name} {} ({})", package.version, package.build));
        }
        match source {
            Source::Conda(solution) => {
                let seen_at =
                    self.worker.sandbox.seen_at(prefix, &Path::new(INSIDE).join(prefix_name(&toolchain.name)));
                conda::install(self.worker, solution, prefix, &seen_at).await?;
            }
            Source::Wheels => self.worker.python().await?.install(packages, prefix, self.log).await?,
            Source::Archive(url) => {
                let scratch = self.worker.cache.scratch().await?;
                if !self.unpack(&url, &mut self.room(scratch.path(), prefix)?, scratch.path(), prefix).await? {
                    return Ok(Err("its archive is missing or damaged".into()));
                }
            }
            Source::Nothing => {}
            Source::Commit => return self.make_commit(prefix).await,
        }
        Ok(Ok(false))
    }

    fn room(&self, scratch: &Path, prefix: &Path) -> Result<Room<'_>> {
        // One user for the whole family, since `$CACHE` and work trees outlive a build.
        let mut room = self.worker.sandbox.room(scratch, u32::from_str_radix(&self.family[..8], 16)?)?;
        room.network = true;
        room.writable("PREFIX", prefix, &prefix_name(&self.toolchain.name))?;
        Ok(room)
    }

    async fn make_commit(&self, prefix: &Path) -> Made<bool> {
        let (worker, toolchain, Build { revision, pins, .. }) = (self.worker, self.toolchain, self.build);
        let scratch = worker.cache.scratch().await?;
        let mut room = self.room(scratch.path(), prefix)?;
        let url = toolchain.recipe.git.as_ref().context("the toolchain has no `git`")?;
        if pins.is_empty() && self.unpack_prebuilt(url, &mut room, scratch.path(), prefix).await? {
            return Ok(Ok(true));
        }
        let Some(script) = toolchain.recipe.build.as_deref().or(toolchain.recipe.library.as_ref().map(|_| COPY_FILES))
        else {
            return Ok(Err("it has no prebuilt archive, and the toolchain has no `build`".into()));
        };
        let checkout = match Checkout::gather(&worker.cache, url, revision, pins, self.log).await? {
            Ok(checkout) => checkout,
            Err(why) => return Ok(Err(why)),
        };

        let lasting = match self.build.foreign {
            true => None,
            false => Some(worker.cache.lock(&format!("shared-{}", self.family), Access::Shared).await?),
        };
        let tree = if self.build.fresh || self.build.foreign { None } else { Some(self.idle_tree()?) };
        let within = |entry: &Option<Entry>| entry.as_ref().map_or(scratch.path(), |entry| &entry.path).to_owned();
        room.writable("CACHE", &within(&lasting).join("cache"), "cache")?;
        room.folder = room.writable("PWD", &within(&tree).join("source"), "source")?;
        room.env.insert("JOBS".into(), host::cores().to_string());
        if let Some((entry, (_, host))) = self.host.as_ref().zip(self.job.host()) {
            room.read_only("HOST", &prefix_of(entry), &prefix_name(&host.name));
        }
        furnish::add_helpers(&mut room, &[toolchain], scratch.path())?;
        furnish::add_environment(worker, &mut room, toolchain, "PREFIX").await?;

        let repositories = checkout.mount(&mut room);
        let mut ended = self.run(&room, checkout::SCRIPT, &repositories).await?;
        for (pin, revision) in pins::overrides(checkout.mirror(), &toolchain.recipe, revision, pins).await? {
            room.env.insert("PIN".into(), revision.clone());
            ended = if ended.exit == Exit::SUCCESS { self.run(&room, &pin.r#override, &[]).await? } else { ended };
            room.env.remove("PIN");
        }
        let ended = if ended.exit == Exit::SUCCESS { self.run(&room, script, &[]).await? } else { ended };
        if let Some(lasting) = &lasting {
            lasting.complete(format!("{} $CACHE", toolchain.name), None).await?;
        }
        // A tree is kept only after a build that worked, so that one failure cannot spoil the next.
        if let Some(tree) = tree.filter(|_| ended.exit == Exit::SUCCESS) {
            tree.complete(format!("{} work tree", toolchain.name), None).await?;
        }
        Ok(if ended.exit == Exit::SUCCESS { Ok(false) } else { Err(describe_failure(&ended)) })
    }

    async fn run(&self, room: &Room<'_>, script: &str, arguments: &[String]) -> Result<Ended> {
        room.run(script, arguments, Duration::from_secs_f64(self.job.budget_seconds), self.log).await
    }

    async fn unpack_prebuilt(&self, git: &str, room: &mut Room<'_>, scratch: &Path, prefix: &Path) -> Result<bool> {
        let (recipe, commit) = (&self.toolchain.recipe, self.build.revision.as_str());
        let Some(template) = &recipe.prebuilt else { return Ok(false) };
        let mirror = Mirror::open(&self.worker.cache, git).await?;
        if template.contains("{series:") {
            mirror.require(commit, self.log).await?;
        }
        match self.unpack(&prebuilt::urls(&mirror, template, &[commit]).await?.concat(), room, scratch, prefix).await {
            Err(error) if recipe.build.is_some() => {
                self.log.line(format_args!("{error:#}"));
                Ok(false)
            }
            unpacked => unpacked,
        }
    }

    /// False if there is no sound archive at the address.
    async fn unpack(&self, url: &str, room: &mut Room<'_>, scratch: &Path, prefix: &Path) -> Result<bool> {
        let ((url, sum), archive) = (url.split_once("#sha256=").unwrap_or((url, "")), scratch.join("archive"));
        let limit = self.worker.sandbox.settings.limits.disk_bytes;
        if !prebuilt::download(self.worker.http().await?, url, &archive, limit).await? {
            return Ok(false);
        }
        std::fs::set_permissions(&archive, std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
        self.log.line("unpacking the archive");
        let archive = room.mount(&archive, &Path::new(INSIDE).join("archive"), false).to_string_lossy().into_owned();
        let unpacked = self.run(room, prebuilt::UNPACK, &[archive, sum.to_owned()]).await?.exit == Exit::SUCCESS;
        if !unpacked {
            files::remove_tree(prefix)?;
            files::own_folder(prefix, room.user)?;
        }
        Ok(unpacked)
    }

    /// The first of the family's work trees that no other build is using.
    fn idle_tree(&self) -> Result<Entry> {
        for number in 0.. {
            if let Some(tree) =
                self.worker.cache.try_lock(&format!("tree-{}-{number}", self.family), Access::Exclusive)?
            {
                if tree.manifest().is_some() {
                    tree.reopen()
                } else {
                    tree.remove()?
                }
                return Ok(tree);
            }
        }
        unreachable!("there is no last work tree")
    }
}

/// The first error is the cause, and the last line usually only says that make gave up.
fn describe_failure(ended: &Ended) -> String {
    let mut lines = ended.stderr.lines().chain(ended.stdout.lines());
    let first_error = lines.find(|line| line.to_lowercase().contains("error:") || line.starts_with("CMake Error"));
    let last_words = if ended.stderr.trim().is_empty() { &ended.stdout } else { &ended.stderr };
    match host::last_lines(first_error.unwrap_or(last_words), 1).as_str() {
        "" => format!("the build {}", ended.exit),
        line => format!("the build {}: {line}", ended.exit),
    }
}
