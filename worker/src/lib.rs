//! Does the engine's tasks: lists histories, builds revisions and tries repros, all in a sandbox.
//!
//! A worker reports facts and judges nothing. An `Err` in this crate is a fault of the machine.

pub mod agent;
mod attempt;
mod build;
pub mod cache;
mod coverage;
mod environment;
mod examine;
mod files;
pub mod gpu;
mod host;
mod log;
mod reduce;
pub mod sandbox;
mod setup;
mod shell;
mod source;
mod trial;
pub mod user_checkout;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use bisectrix_engine::input::InputError;
use bisectrix_engine::job::Job;
use bisectrix_engine::task::{Fact, Task};
use bisectrix_engine::toolchain::Toolchain;
use tokio::sync::OnceCell;

use agent::store::Store;
use cache::{Cache, Draft, Entry};
pub use examine::Finding;
pub use files::content_hash;
use gpu::Gpus;
pub use log::Log;
use sandbox::{Limits, Platform, Sandbox};
pub use source::pypi::Python;

#[derive(Debug, Clone)]
pub struct Settings {
    /// Holds the cache, and the tools that the machine lacks.
    pub folder: PathBuf,
    pub cache_bytes: u64,
    pub limits: Limits,
    pub no_sandbox: bool,
    /// Folders that the sandbox sees, read-only, at their own paths.
    pub mounts: Vec<PathBuf>,
    /// Folders that the sandbox never sees, even inside one that it does.
    pub private: Vec<PathBuf>,
    pub env: BTreeMap<String, String>,
    /// Present if the worker serves `bisectrix here`.
    pub checkout: Option<user_checkout::UserCheckout>,
}

pub struct Worker {
    pub cache: Cache,
    pub sandbox: Sandbox,
    pub gpus: Gpus,
    pub platform: Platform,
    tools: PathBuf,
    verified: build::Verified,
    run_trees: user_checkout::RunTrees,
    python: OnceCell<Python>,
    conda: source::conda::Index,
    http: OnceCell<reqwest::Client>,
}

impl Worker {
    pub async fn start(settings: Settings, gpus: Gpus) -> Result<Self> {
        let cache = Cache::open(&settings.folder, settings.cache_bytes)?;
        let tools = settings.folder.join("tools");
        let (sandbox, platform) = Sandbox::find(settings, &tools, &cache).await?;
        let (python, http) = (OnceCell::new(), OnceCell::new());
        Ok(Worker {
            cache,
            sandbox,
            gpus,
            platform,
            tools,
            verified: Default::default(),
            run_trees: Default::default(),
            python,
            conda: Default::default(),
            http,
        })
    }

    /// Dropping the future ends the task and every process that it started.
    pub async fn perform(&self, job: &Job, task: &Task, log: &Log) -> Fact {
        self.perform_with(job, task, log, None).await
    }

    async fn perform_with(&self, job: &Job, task: &Task, log: &Log, store: Option<&Store>) -> Fact {
        let done = match task {
            Task::Resolve(query) => source::resolve(self, job, query, log).await,
            Task::Build(build) => build::build(self, job, build, log, store).await,
            Task::Run(run) => trial::run(self, job, run, log, store).await,
        };
        done.unwrap_or_else(|error| {
            // A repository that one builder lacks may be on the next.
            if error.is::<InputError>() && !matches!(task, Task::Build(_)) {
                return Fact::Refused(format!("{error:#}"));
            }
            log.line(format_args!("a problem of the machine: {error:#}"));
            Fact::Fault(format!("{error:#}"))
        })
    }

    /// The builds of a toolchain that this worker has.
    pub fn cached_builds(&self, toolchain: &Toolchain) -> Vec<cache::StoredBuild> {
        let family = build::family(self, toolchain);
        let builds = self.cache.list().into_iter().filter_map(|listing| listing.manifest?.build);
        builds.filter(|build| build.family == family).collect()
    }

    /// Workers with the same name for it make the same builds.
    pub fn builder(&self) -> String {
        let (Platform { system, compiler }, settings) = (&self.platform, &self.sandbox.settings);
        format!("{system}, {compiler}, {}", &cache::key_of(&(&settings.mounts, &settings.env))[..8])
    }

    pub async fn python(&self) -> Result<&Python> {
        self.python.get_or_try_init(|| Python::find(&self.tools)).await
    }

    /// A folder for scripts to fill. They may record its path, which only a sandbox keeps the same when it is moved.
    async fn draft_for_scripts<'a>(&self, entry: &'a Entry, name: &str) -> Result<Draft<'a>> {
        match self.sandbox.bubblewrap {
            Some(_) => self.cache.draft(entry, name).await,
            None => Ok(self.cache.draft_in_place(entry, name)),
        }
    }

    async fn http(&self) -> Result<&reqwest::Client> {
        self.http.get_or_try_init(|| async { host::http_client() }).await
    }
}
