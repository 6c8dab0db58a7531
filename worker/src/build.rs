//! Makes one revision's prefix, unless a cache has it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bisectrix_conda::Solution;
use bisectrix_engine::job::Job;
use bisectrix_engine::task::{Build, Built, Exit, Fact, Package, short};
use bisectrix_engine::toolchain::Toolchain;

use crate::agent::store::Store;
use crate::cache::{Access, Entry, StoredBuild, key_of};
use crate::sandbox::{Ended, INSIDE, Room, SYSTEM_PATH};
use crate::source::checkout::{self, Checkout};
use crate::source::{conda, prebuilt};
use crate::{Log, Worker, files, host};

/// A step that went wrong says why this revision cannot be built.
type Made<T> = Result<Result<T, String>>;

enum Source {
    Commit,
    Conda(Solution),
    Wheels,
}

pub fn entry_name(key: &str) -> String {
    format!("build-{key}")
}

pub fn prefix_of(entry: &Entry) -> PathBuf {
    entry.path.join("prefix")
}

/// Builds bake their own path in, so a toolchain's prefix is always mounted at the same one.
pub fn prefix_name(toolchain: &str) -> String {
    format!("prefix/{toolchain}")
}

/// Everything that goes into a build besides its revision and its solved packages.
pub fn family(worker: &Worker, toolchain: &Toolchain) -> String {
    key_of(&(toolchain.build_inputs(), worker.builder()))
}

/// Gives a room what every script of the toolchain may rely on. `$PREFIX` must be set.
pub async fn furnish(worker: &Worker, room: &mut Room<'_>, toolchain: &Toolchain, scratch: &Path) -> Result<()> {
    let helpers = scratch.join("helpers");
    files::write_folder(&helpers, toolchain.helpers.iter().map(|(name, text)| (name.as_str(), text)), None)?;
    room.read_only("HELPERS", &helpers, "helpers");
    if toolchain.recipe.needs_python()
        && let Some(python) = &worker.python().await?.fetched
    {
        let path = room.env.get("PATH").map_or(SYSTEM_PATH, String::as_str).to_owned();
        let python = room.mount(python, python, false);
        room.env.insert("PATH".into(), format!("{}/bin:{path}", python.display()));
    }
    if toolchain.recipe.pypi.is_some() {
        room.env.insert("PYTHONPATH".into(), room.env["PREFIX"].clone());
    }
    let known = room.env.clone();
    for (name, value) in &toolchain.recipe.env {
        let value =
            shellexpand::env_with_context_no_errors(value, |name| Some(known.get(name).map_or("", String::as_str)));
        room.env.insert(name.clone(), value.into_owned());
    }
    Ok(())
}

pub async fn build(worker: &Worker, job: &Job, build: &Build, log: &Log, store: Option<&Store>) -> Result<Fact> {
    let made = Builder { worker, job, build, log, family: family(worker, &job.toolchain) }.find_or_make(store).await;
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
    build: &'a Build,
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
        let key = |fresh: bool| key_of(&(&self.family, &self.build.revision, &packages, python, fresh));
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
        let stored =
            StoredBuild { family: self.family.clone(), revision: self.build.revision.clone(), built: built.clone() };
        entry.complete(format!("{} {}", self.job.toolchain.name, short(&self.build.revision)), Some(stored)).await?;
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
            Some(package) if self.job.toolchain.recipe.conda.is_some() => {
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
        let toolchain = &self.job.toolchain;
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
            Source::Commit => return self.make_commit(prefix).await,
        }
        Ok(Ok(false))
    }

    async fn make_commit(&self, prefix: &Path) -> Made<bool> {
        let (worker, toolchain) = (self.worker, &self.job.toolchain);
        let scratch = worker.cache.scratch().await?;
        // One user for the whole family, since `$CACHE` and work trees outlive a build.
        let mut room = worker.sandbox.room(scratch.path(), u32::from_str_radix(&self.family[..8], 16)?)?;
        room.network = true;
        room.writable("PREFIX", prefix, &prefix_name(&toolchain.name))?;
        if self.unpack_prebuilt(&mut room, scratch.path(), prefix).await? {
            return Ok(Ok(true));
        }
        let (Some(url), Some(script)) = (&toolchain.recipe.git, &toolchain.recipe.build) else {
            return Ok(Err("it has no prebuilt archive, and the toolchain has no `build`".into()));
        };
        let checkout = match Checkout::gather(&worker.cache, url, &self.build.revision, self.log).await? {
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
        furnish(worker, &mut room, toolchain, scratch.path()).await?;

        let repositories = checkout.mount(&mut room);
        let checked_out = self.run(&room, checkout::SCRIPT, &repositories).await?;
        let ended = if checked_out.exit == Exit::SUCCESS { self.run(&room, script, &[]).await? } else { checked_out };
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

    async fn unpack_prebuilt(&self, room: &mut Room<'_>, scratch: &Path, prefix: &Path) -> Result<bool> {
        let recipe = &self.job.toolchain.recipe;
        let Some(template) = &recipe.prebuilt else { return Ok(false) };
        let (url, archive) = (prebuilt::url(template, &self.build.revision), scratch.join("archive"));
        match prebuilt::download(
            self.worker.http().await?,
            &url,
            &archive,
            self.worker.sandbox.settings.limits.disk_bytes,
        )
        .await
        {
            Ok(true) => std::fs::set_permissions(&archive, std::os::unix::fs::PermissionsExt::from_mode(0o644))?,
            Ok(false) => return Ok(false),
            Err(error) if recipe.build.is_none() => return Err(error),
            Err(error) => {
                self.log.line(format_args!("{error:#}"));
                return Ok(false);
            }
        }
        self.log.line("unpacking the prebuilt archive");
        let archive = room.mount(&archive, &Path::new(INSIDE).join("archive"), false).to_string_lossy().into_owned();
        let unpacked = self.run(room, prebuilt::UNPACK, &[archive]).await?.exit == Exit::SUCCESS;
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
    let first_error = lines.find(|line| line.to_lowercase().contains("error:"));
    let last_words = if ended.stderr.trim().is_empty() { &ended.stdout } else { &ended.stderr };
    match host::last_lines(first_error.unwrap_or(last_words), 1).as_str() {
        "" => format!("the build {}", ended.exit),
        line => format!("the build {}: {line}", ended.exit),
    }
}
