//! Installs and precompiles the packages of a stack, or finds that done in the cache.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail};
use bisectrix_engine::layers::{package_name, prefix_variable};
use bisectrix_engine::refuse;
use bisectrix_engine::releases::version_key;
use bisectrix_engine::task::{Exit, Layer, Phase, Setup, Step, is_hash};
use bisectrix_engine::toolchain::{Toolchain, same_package};

use crate::cache::{Access, Entry, key_of};
use crate::furnish::Stage;
use crate::sandbox::{Ended, Room};
use crate::{files, host, trial};

/// The exit statuses of sysexits.h for a mistake in the input, and for trouble that will pass.
const WRONG_INPUT: Exit = Exit::Code(64);
const TRY_AGAIN: Exit = Exit::Code(75);
const MOST_BYTES_OF_VERSIONS: u64 = 1 << 20;

type Versions = BTreeMap<String, String>;

/// The inner error is the script's failure, which makes the stack untestable.
type Done<T> = Result<Result<T, Step>>;

/// Holding it keeps its folders in the cache.
pub struct Prepared {
    deps: Entry,
    compiled: Option<Entry>,
    pub setup: Setup,
}

impl Prepared {
    pub fn mount(&self, room: &mut Room) {
        room.read_only("DEPS", &self.deps.path.join("files"), "deps");
        self.compiled.iter().for_each(|entry| room.read_only("COMPILED", &entry.path.join("files"), "compiled"));
    }
}

/// Turns the two exit statuses that say nothing of a revision into errors.
pub fn check_exit(ended: &Ended) -> Result<()> {
    match ended.exit {
        WRONG_INPUT => refuse!("{}", host::last_lines(&ended.stderr, 1)),
        TRY_AGAIN => bail!("{}", host::last_lines(&ended.stderr, 3)),
        _ => Ok(()),
    }
}

pub async fn prepare(stage: &Stage<'_>) -> Done<Prepared> {
    let started = Instant::now();
    let host = stage.job.host().context("no layer has `setup`")?;
    let mut installer = Installer { stage, host, cached: true };
    let deps = match installer.install().await? {
        Ok(deps) => deps,
        Err(failed) => return Ok(Err(failed)),
    };
    let versions = read_versions(&deps);
    if let Some(stderr) = installer.wrong_version(&versions) {
        stage.log.line(&stderr);
        return Ok(Err(Step { phase: Phase::Setup, exit: Exit::CANNOT_TEST, stdout: String::new(), stderr }));
    }
    let mut prepared = Prepared { deps, compiled: None, setup: Setup { versions, seconds: 0.0, cached: true } };
    if let Some(script) = &host.1.recipe.precompile {
        match installer.precompile(script, &prepared).await? {
            Ok(compiled) => prepared.compiled = Some(compiled),
            Err(failed) => return Ok(Err(failed)),
        }
    }
    (prepared.setup.seconds, prepared.setup.cached) = (started.elapsed().as_secs_f64(), installer.cached);
    Ok(Ok(prepared))
}

/// A line is a name and a version, with a space, `==` or `@` between them.
fn read_versions(deps: &Entry) -> Versions {
    let (path, mut text) = (deps.path.join("files/versions"), String::new());
    // The script may have left a link to one of the worker's own files.
    if path.symlink_metadata().is_ok_and(|file| file.is_file()) {
        let _ = std::fs::File::open(path).and_then(|file| file.take(MOST_BYTES_OF_VERSIONS).read_to_string(&mut text));
    }
    let entry = |line: &str| {
        let mut words = line.split([' ', '\t', '=', '@']).filter(|word| !word.is_empty());
        Some((words.next()?.to_owned(), words.next()?.to_owned()))
    };
    text.lines().filter_map(entry).collect()
}

struct Installer<'a> {
    stage: &'a Stage<'a>,
    host: (&'a str, &'a Toolchain),
    /// No script has had to run.
    cached: bool,
}

impl<'a> Installer<'a> {
    /// The layers that are packages, each with its package's name.
    fn libraries(&self) -> Vec<(String, &'a Layer)> {
        let library =
            |layer: &'a Layer| Some((self.stage.job.layer(&layer.name)?.recipe.library.clone()?.package, layer));
        self.stage.stack.layers.iter().filter_map(library).collect()
    }

    fn is_a_layer(&self, package: &str) -> bool {
        self.libraries().iter().any(|(library, _)| same_package(library, package))
    }

    fn wrong_version(&self, versions: &Versions) -> Option<String> {
        self.libraries().into_iter().filter(|(_, layer)| !is_hash(&layer.revision)).find_map(|(package, layer)| {
            let found = versions.iter().find(|(name, _)| same_package(name, &package)).map(|(_, version)| version);
            let is_right = found.is_some_and(|found| version_key(found) == version_key(&layer.revision));
            let found = found.map_or("none", String::as_str);
            (!is_right).then(|| format!("error: {package} {} was wanted, and {found} was installed", layer.revision))
        })
    }

    /// The job's packages and its lock, or those of the control that is run.
    fn wanted(&self) -> (Vec<&'a str>, Option<&'a String>) {
        let (job, of_control) = (self.stage.job, self.stage.control().and_then(|control| control.packages.as_ref()));
        let packages = of_control.unwrap_or(&job.packages).iter().map(|entry| entry.trim());
        let is_a_layer = |entry: &str| {
            let name = package_name(entry);
            self.is_a_layer(name)
                || self.stage.stack.layers.iter().any(|layer| layer.name == name && entry.contains('#'))
        };
        (packages.filter(|entry| !is_a_layer(entry)).collect(), job.lock.as_ref().filter(|_| of_control.is_none()))
    }

    async fn install(&mut self) -> Done<Entry> {
        let Stage { worker, job, stack, gpu, .. } = *self.stage;
        let (packages, lock) = self.wanted();
        let lock = lock
            .map(|name| anyhow::Ok((name.rsplit('/').next().unwrap_or(name), job.contents[name].bytes()?)))
            .transpose()?;
        // With `precompile`, the flags are that script's alone, and one install serves them all.
        let flags = if self.host.1.recipe.precompile.is_some() { &[][..] } else { &stack.flags };
        // Packages run their own code here, so only jobs that ask for the very same share a `$CACHE` or a result.
        let recipes: Vec<&Toolchain> = job.toolchains().map(|(_, toolchain)| toolchain).collect();
        let kin = key_of(&(recipes, &packages, &lock, flags, worker.builder()));
        let day = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs() / 86_400;
        let others = |versions: &Versions| -> Versions {
            versions.iter().filter(|(name, _)| !self.is_a_layer(name)).map(|(a, b)| (a.clone(), b.clone())).collect()
        };
        let (held, builds) =
            (others(&stack.packages), stack.layers.iter().map(|layer| &layer.build).collect::<Vec<_>>());
        let name = |held: Result<&Versions, u64>| {
            format!("deps-{}", key_of(&(&kin, &builds, trial::machine(gpu).kind(false), held)))
        };

        // The stack that was solved freely today is the one that the others are held to, and is itself held from then on.
        let free = worker.cache.lock(&name(Err(day)), Access::Shared).await?;
        if free.manifest().is_some() && (held.is_empty() || others(&read_versions(&free)) == held) {
            free.mark_used();
            return Ok(Ok(free));
        }
        drop(free);
        let name = name(if held.is_empty() { Err(day) } else { Ok(&held) });
        let (libraries, host, stage) = (self.libraries(), self.host, self.stage);
        let (kin, lock, packages, libraries, held) = (&kin, &lock, &packages, &libraries, &held);
        self.once(&name, "packages", |folder, scratch| async move {
            let (folder, scratch) = (folder.as_path(), scratch.as_path());
            let mut room = worker.sandbox.room(scratch, u32::from_str_radix(&kin[..8], 16)?)?;
            room.network = true;
            room.writable("DEPS", folder, "deps")?;
            let lasting = match stack.layers.iter().any(|layer| layer.foreign) {
                true => None,
                false => Some(worker.cache.lock(&format!("shared-{}", key_of(&(&kin, day))), Access::Shared).await?),
            };
            room.writable("CACHE", &lasting.as_ref().map_or(scratch, |entry| &entry.path).join("cache"), "cache")?;
            stage.furnish(&mut room, host, false, scratch).await?;
            if let Some((name, bytes)) = &lock {
                files::write_folder(&scratch.join("lock"), [(*name, bytes)], None)?;
                room.read_only("LOCK", &scratch.join("lock").join(name), &format!("lock/{name}"));
            }
            let describe = |(package, layer): &(String, &Layer)| match is_hash(&layer.revision) {
                true => format!("{package} commit {}", room.env[&prefix_variable(&layer.name)]),
                false => format!("{package} release {}", layer.revision),
            };
            let forced = libraries.iter().filter(|(_, layer)| job.toolchains().all(|(name, _)| name != layer.name));
            let lists: [(&str, Vec<String>); 4] = [
                ("PACKAGES", packages.iter().map(|entry| (*entry).to_owned()).collect()),
                ("LIBRARIES", libraries.iter().map(describe).collect()),
                ("FORCED", forced.map(|(package, _)| package.clone()).collect()),
                ("HELD", held.iter().map(|(name, version)| format!("{name} {version}")).collect()),
            ];
            room.env.extend(lists.map(|(name, lines)| (name.to_owned(), lines.join("\n"))));
            let ended = run(stage, &mut room, host.1.recipe.setup.as_deref().unwrap_or_default(), flags).await?;
            if let Some(lasting) = lasting {
                lasting.complete(format!("{} $CACHE for packages", host.1.name), None).await?;
            }
            Ok(ended)
        })
        .await
    }

    async fn precompile(&mut self, script: &str, prepared: &Prepared) -> Done<Entry> {
        let (stage, host) = (self.stage, self.host);
        // An install that was evicted and made again has new files, which older results may not fit.
        let installed = prepared.deps.path.join("files").metadata()?.modified()?;
        let name =
            format!("compiled-{}", key_of(&(&prepared.deps.path, installed, &stage.stack.flags, &stage.stack.env)));
        self.once(&name, "precompiled packages", |folder, scratch| async move {
            let (folder, scratch) = (folder.as_path(), scratch.as_path());
            let mut room = stage.worker.sandbox.room(scratch, rand::random())?;
            prepared.mount(&mut room);
            room.writable("COMPILED", folder, "compiled")?;
            stage.furnish(&mut room, host, true, scratch).await?;
            run(stage, &mut room, script, &stage.stack.flags).await
        })
        .await
    }

    /// The cache's entry of this name, which `make` fills if no one has. It is given that folder and a scratch one.
    async fn once<Making: Future<Output = Result<Ended>>>(
        &mut self,
        name: &str,
        what: &str,
        make: impl Fn(PathBuf, PathBuf) -> Making,
    ) -> Done<Entry> {
        let cache = &self.stage.worker.cache;
        loop {
            let entry = cache.lock(name, Access::Shared).await?;
            if entry.manifest().is_some() {
                entry.mark_used();
                return Ok(Ok(entry));
            }
            drop(entry);
            let Some(entry) = cache.try_lock(name, Access::Exclusive)?.filter(|entry| entry.manifest().is_none())
            else {
                continue;
            };
            self.cached = false;
            cache.trim().await?;
            entry.remove()?;
            let (folder, scratch) = (entry.path.join("files"), cache.scratch().await?);
            let ended = make(folder.clone(), scratch.path().to_owned()).await?;
            check_exit(&ended)?;
            if ended.exit != Exit::SUCCESS {
                return Ok(Err(Step {
                    phase: Phase::Setup,
                    exit: ended.exit,
                    stdout: ended.stdout,
                    stderr: ended.stderr,
                }));
            }
            tokio::task::spawn_blocking(move || files::seal(&folder)).await?.context("cannot store the packages")?;
            host::require_free_disk(&entry.path)?;
            entry.complete(format!("{} {what}", self.host.1.name), None).await?;
        }
    }
}

async fn run(stage: &Stage<'_>, room: &mut Room<'_>, script: &str, flags: &[String]) -> Result<Ended> {
    stage.log.line(Phase::Setup);
    room.env.insert("JOBS".into(), host::cores().to_string());
    room.run(script, flags, Duration::from_secs_f64(stage.job.budget_seconds), stage.log).await
}
