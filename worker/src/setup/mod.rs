//! Installs and precompiles the packages of a stack, or finds that done in the cache.

mod request;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context, Result, bail};
use bisectrix_engine::refuse;
use bisectrix_engine::releases::version_key;
use bisectrix_engine::task::{Exit, Phase, Setup, Step, is_hash};
use bisectrix_engine::toolchain::{Toolchain, same_package};

use crate::cache::{Access, Entry, Lookup, key_of};
use crate::environment::{JobEnv, ReadyStack};
use crate::sandbox::{Ended, SandboxCommand};
use crate::{host, trial};
use request::{Request, libraries, without_layers};

/// The exit statuses of sysexits.h for a mistake in the input, and for trouble that will pass.
const WRONG_INPUT: Exit = Exit::Code(64);
const TRY_AGAIN: Exit = Exit::Code(75);
const MOST_BYTES_OF_VERSIONS: u64 = 1 << 20;
const MOST_BYTES_OF_LOAD_ERROR: u64 = 32 << 10;
const LOAD_ERROR_FILE: &str = "load-error";
const SECONDS_IN_A_DAY: u64 = 86_400;

type Versions = BTreeMap<String, String>;

pub enum SetupError {
    /// The stack cannot be tested. This is a fact for the engine.
    ScriptFailed(Step),
    Fault(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for SetupError {
    fn from(error: E) -> Self {
        SetupError::Fault(error.into())
    }
}

type SetupResult<T> = Result<T, SetupError>;

/// Holding it keeps its folders in the cache.
pub struct Prepared {
    deps: Entry,
    compiled: Option<Entry>,
    pub setup: Setup,
}

impl Prepared {
    pub fn mount(&self, command: &mut SandboxCommand) {
        command.read_only("DEPS", &self.deps.path.join("files"), "deps");
        if let Some(compiled) = &self.compiled {
            command.read_only("COMPILED", &compiled.path.join("files"), "compiled");
        }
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

pub async fn prepare(ready: &ReadyStack<'_>) -> SetupResult<Prepared> {
    let started = Instant::now();
    let host = ready.job.host().context("none of the job's toolchains has `setup`")?;
    let mut installer = Installer { ready, host, cached: true };
    let deps = installer.install().await?;
    let versions = read_versions(&deps);
    if let Some(stderr) = installer.wrong_version(&versions) {
        ready.log.line(&stderr);
        return Err(SetupError::ScriptFailed(Step {
            phase: Phase::Setup,
            exit: Exit::CANNOT_TEST,
            stdout: String::new(),
            stderr,
        }));
    }
    let setup = Setup { versions, seconds: 0.0, cached: true, load_error: read_load_error(&deps) };
    let mut prepared = Prepared { deps, compiled: None, setup };
    if let Some(script) = &host.1.recipe.precompile {
        prepared.compiled = Some(installer.precompile(script, &prepared).await?);
    }
    prepared.setup.seconds = started.elapsed().as_secs_f64();
    prepared.setup.cached = installer.cached;
    Ok(prepared)
}

/// For a stack that is of no use without its packages. Nothing, if the job has none.
pub async fn require(ready: &ReadyStack<'_>) -> Result<Option<Prepared>> {
    if !ready.job.needs_setup() {
        return Ok(None);
    }
    match prepare(ready).await {
        Ok(prepared) => Ok(Some(prepared)),
        Err(SetupError::ScriptFailed(step)) => {
            bail!("its packages cannot be installed: {}", host::last_lines(&step.stderr, 3))
        }
        Err(SetupError::Fault(error)) => Err(error),
    }
}

/// The start of a file that `setup` left.
fn read_left(deps: &Entry, name: &str, most_bytes: u64) -> Option<String> {
    let (path, mut bytes) = (deps.path.join("files").join(name), Vec::new());
    // The script may have left a link to one of the worker's own files.
    path.symlink_metadata().ok().filter(|file| file.is_file())?;
    std::fs::File::open(path).and_then(|file| file.take(most_bytes).read_to_end(&mut bytes)).ok()?;
    Some(String::from_utf8_lossy(&bytes).replace('\0', " "))
}

fn read_load_error(deps: &Entry) -> Option<String> {
    read_left(deps, LOAD_ERROR_FILE, MOST_BYTES_OF_LOAD_ERROR)
}

/// A line is a name and a version, with a space, `==` or `@` between them.
fn read_versions(deps: &Entry) -> Versions {
    let text = read_left(deps, "versions", MOST_BYTES_OF_VERSIONS).unwrap_or_default();
    let entry = |line: &str| {
        let mut words = line.split([' ', '\t', '=', '@']).filter(|word| !word.is_empty());
        Some((words.next()?.to_owned(), words.next()?.to_owned()))
    };
    text.lines().filter_map(entry).collect()
}

struct Installer<'a> {
    ready: &'a ReadyStack<'a>,
    host: (&'a str, &'a Toolchain),
    /// No script has had to run.
    cached: bool,
}

enum Script<'a> {
    Setup(&'a Request<'a>),
    Precompile(&'a str, &'a Prepared),
}

/// What an install is filed under, besides its request and its builds.
#[derive(serde::Serialize)]
enum Solution<'a> {
    // These names are part of stored keys.
    #[serde(rename = "Ok")]
    HeldTo(&'a Versions),
    #[serde(rename = "Err")]
    SolvedOnDay(u64),
}

impl Installer<'_> {
    fn wrong_version(&self, versions: &Versions) -> Option<String> {
        libraries(self.ready).into_iter().filter(|(_, layer)| !is_hash(&layer.revision)).find_map(|(package, layer)| {
            let found = versions.iter().find(|(name, _)| same_package(name, &package)).map(|(_, version)| version);
            let is_right = found.is_some_and(|found| version_key(found) == version_key(&layer.revision));
            let found = found.map_or("none", String::as_str);
            (!is_right).then(|| format!("error: {package} {} was wanted, and {found} was installed", layer.revision))
        })
    }

    fn entry_name(&self, request: &Request, solution: Solution) -> String {
        let builds: Vec<&String> = self.ready.stack.layers.iter().map(|layer| &layer.build).collect();
        format!("deps-{}", key_of(&(&request.key, builds, trial::machine(self.ready.gpu).kind(false), solution)))
    }

    async fn install(&mut self) -> SetupResult<Entry> {
        let request = Request::new(self.ready, &self.host.1.recipe)?;
        let mut name = self.entry_name(&request, Solution::SolvedOnDay(request.day));
        if let Some(held) = &request.held {
            // The stack that the versions came from is held to them too, and need not be installed again.
            let solved = self.ready.worker.cache.lock(&name, Access::Shared).await?;
            if solved.manifest().is_some() && without_layers(self.ready, read_versions(&solved)) == *held {
                solved.mark_used();
                return Ok(solved);
            }
            name = self.entry_name(&request, Solution::HeldTo(held));
        }
        let deps = self.find_or_make(&name, "packages", Script::Setup(&request)).await?;
        // The machine may have been at fault, so a failure to load is believed only on the day that it was seen.
        let installed = deps.path.join("files").metadata()?.modified()?.duration_since(UNIX_EPOCH)?;
        if installed.as_secs() / SECONDS_IN_A_DAY < request.day && read_load_error(&deps).is_some() {
            let name = format!("deps-{}", key_of(&(name, request.day)));
            return self.find_or_make(&name, "packages", Script::Setup(&request)).await;
        }
        Ok(deps)
    }

    async fn precompile(&mut self, script: &str, prepared: &Prepared) -> SetupResult<Entry> {
        let stack = self.ready.stack;
        // An install that was evicted and made again has new files, which older results may not fit.
        let installed = prepared.deps.path.join("files").metadata()?.modified()?;
        let name = format!("compiled-{}", key_of(&(&prepared.deps.path, installed, &stack.flags, &stack.env)));
        self.find_or_make(&name, "precompiled packages", Script::Precompile(script, prepared)).await
    }

    /// The cache's entry of this name, which the script fills if no one has. `what` is its label.
    async fn find_or_make(&mut self, name: &str, what: &str, script: Script<'_>) -> SetupResult<Entry> {
        let cache = &self.ready.worker.cache;
        loop {
            let entry = match cache.find_or_claim(name).await? {
                Lookup::Complete(entry) => return Ok(entry),
                Lookup::Missing(entry) => entry,
            };
            self.cached = false;
            cache.trim().await?;
            let files = self.ready.worker.draft_for_scripts(&entry, "files").await?;
            let (folder, scratch) = (&files.folder, cache.scratch().await?);
            let ended = match script {
                Script::Setup(request) => self.run_setup(request, folder, scratch.path()).await?,
                Script::Precompile(text, prepared) => {
                    self.run_precompile(text, prepared, folder, scratch.path()).await?
                }
            };
            entry.require_held()?;
            check_exit(&ended)?;
            let Ended { exit, stdout, stderr, .. } = ended;
            if exit != Exit::SUCCESS {
                return Err(SetupError::ScriptFailed(Step { phase: Phase::Setup, exit, stdout, stderr }));
            }
            files.publish().await?;
            entry.complete(format!("{} {what}", self.host.1.name), None).await?;
        }
    }

    async fn run_setup(&self, request: &Request<'_>, folder: &Path, scratch: &Path) -> Result<Ended> {
        let ReadyStack { worker, stack, .. } = *self.ready;
        let mut command = worker.sandbox.command(scratch, u32::from_str_radix(&request.key[..8], 16)?)?;
        command.network = true;
        let deps = command.writable("DEPS", folder, "deps")?;
        command.env.insert("LOAD_ERROR".into(), deps.join(LOAD_ERROR_FILE).display().to_string());
        let mut shared_cache = None;
        if !stack.layers.iter().any(|layer| layer.foreign) {
            let name = format!("shared-{}", key_of(&(&request.key, request.day)));
            shared_cache = Some(worker.cache.lock(&name, Access::Shared).await?);
        }
        command.writable(
            "CACHE",
            &shared_cache.as_ref().map_or(scratch, |entry| &entry.path).join("cache"),
            "cache",
        )?;
        self.ready.add_to(&mut command, self.host, JobEnv::LeftOut, scratch).await?;
        request.add_to(&mut command, self.ready, scratch)?;
        let script = self.host.1.recipe.setup.as_deref().unwrap_or_default();
        let ended = run(self.ready, &mut command, script, &request.flags).await?;
        if let Some(shared_cache) = shared_cache {
            shared_cache.complete(format!("{} $CACHE for packages", self.host.1.name), None).await?;
        }
        Ok(ended)
    }

    async fn run_precompile(&self, script: &str, prepared: &Prepared, folder: &Path, scratch: &Path) -> Result<Ended> {
        let mut command = self.ready.worker.sandbox.command(scratch, rand::random())?;
        prepared.mount(&mut command);
        command.writable("COMPILED", folder, "compiled")?;
        self.ready.add_to(&mut command, self.host, JobEnv::Included, scratch).await?;
        run(self.ready, &mut command, script, &self.ready.stack.flags).await
    }
}

async fn run(
    ready: &ReadyStack<'_>,
    command: &mut SandboxCommand<'_>,
    script: &str,
    flags: &[String],
) -> Result<Ended> {
    ready.log.line(Phase::Setup);
    command.env.insert("JOBS".into(), host::cores().to_string());
    command.run(script, flags, Duration::from_secs_f64(ready.job.budget_seconds), ready.log).await
}
