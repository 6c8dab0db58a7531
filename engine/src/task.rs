//! What the engine asks of workers, and the facts that they report.
//!
//! The service stores these and sends them to workers: add fields with defaults, and rename none.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::history::History;
use crate::job::Job;
use crate::releases::{Listing, Release};

/// How much of each output stream a worker keeps in a [`Step`].
pub const KEPT_OUTPUT_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    Resolve(Resolve),
    Build(Build),
    Run(Run),
}

/// A question about the source of the job's own toolchain.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resolve {
    Releases,
    /// The commits between two ends. An absent end is the newest commit.
    Commits {
        good: Option<String>,
        bad: Option<String>,
        skip: Vec<String>,
        test: Option<String>,
    },
    /// The commits up to `bad`, from the one that is `count` first parents before it, or from the oldest.
    Ancestors {
        bad: String,
        count: u32,
        skip: Vec<String>,
    },
    /// Which files of a commit hold these symbols.
    Symbols {
        revision: String,
        symbols: Vec<String>,
    },
    /// The dependencies that two commits pin differently.
    Bumps {
        before: String,
        after: String,
    },
    /// The same about another part of the stack.
    Of(Box<Source>, Box<Resolve>),
}

/// Where the revisions of a layer, or of a dependency that it pins, come from.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Source {
    pub layer: String,
    pub pin: Option<String>,
    /// These come from a [`Listing`] or a [`Bump`], where the recipe does not say.
    pub git: Option<String>,
    pub tag: Option<String>,
    /// The git tree of a version, for when it has no tag.
    pub trees: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Build {
    pub revision: String,
    /// The package or the archive that a release is installed from. Absent for a commit.
    pub package: Option<String>,
    /// The commit is on no branch or tag, so it must leave no trace in `$CACHE` or a work tree.
    pub foreign: bool,
    /// A reused work tree will not do.
    pub fresh: bool,
    /// Absent for the job's own toolchain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layer: Option<String>,
    /// As in [`Source::git`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub git: Option<String>,
    /// Revisions of dependencies, in place of those that the commit pins.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pins: BTreeMap<String, String>,
    /// The build that a library is compiled for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<Box<Layer>>,
    /// What it is filed under, when that is not its revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub stack: Stack,
    pub times: u32,
    /// The run is a measurement, so nothing else may run beside it.
    pub quiet: bool,
    /// The [`Machine::kind`] that the job's runs must stay on.
    pub machine: Option<String>,
    /// What it is filed under, when that is not its first layer's revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
}

/// Everything that a run depends on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stack {
    /// The job's own toolchain comes first.
    pub layers: Vec<Layer>,
    /// The versions that `setup` should keep to, where the layers allow it.
    pub packages: BTreeMap<String, String>,
    pub flags: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub gpu: Option<String>,
    /// Which of the job's controls supplies the repro and the packages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control: Option<usize>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Layer {
    pub name: String,
    pub revision: String,
    pub pins: BTreeMap<String, String>,
    /// The [`Built::key`] of its prefix.
    pub build: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub foreign: bool,
}

/// What caches list a build under. One with other pins must not pass for the plain revision.
pub fn build_name(revision: &str, pins: &BTreeMap<String, String>) -> String {
    pins.iter().fold(revision.to_owned(), |name, (pin, at)| format!("{name} {pin}={}", short(at)))
}

impl Task {
    pub fn kind(&self) -> &'static str {
        match self {
            Task::Resolve(_) => "resolve",
            Task::Build(_) => "build",
            Task::Run(_) => "run",
        }
    }

    /// The revision that is built or tried, or a title for a stack that is more than that.
    pub fn revision(&self) -> Option<&str> {
        match self {
            Task::Resolve(_) => None,
            Task::Build(build) => Some(build.title.as_ref().unwrap_or(&build.revision)),
            Task::Run(run) => run.title.as_deref().or(run.stack.layers.first().map(|layer| layer.revision.as_str())),
        }
    }

    /// The builds that it runs on.
    pub fn needed_builds(&self) -> &[Layer] {
        match self {
            Task::Resolve(_) => &[],
            Task::Build(build) => build.host.as_deref().map_or(&[], std::slice::from_ref),
            Task::Run(run) => &run.stack.layers,
        }
    }

    /// Whether a worker that knows nothing of layers, pins and packages would do it rightly.
    pub fn is_basic(&self, job: &Job) -> bool {
        let is_plain = match self {
            Task::Resolve(query) => {
                matches!(query, Resolve::Releases | Resolve::Commits { .. } | Resolve::Symbols { .. })
            }
            Task::Build(build) => build.pins.is_empty() && build.git.is_none(),
            Task::Run(run) => run.stack.control.is_none(),
        };
        is_plain && job.layers.is_empty() && job.toolchain.recipe.releases.is_none() && !job.needs_setup()
    }
}

impl fmt::Display for Resolve {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Resolve::Releases => write!(f, "listing releases"),
            Resolve::Commits { .. } | Resolve::Ancestors { .. } => write!(f, "listing commits"),
            Resolve::Symbols { .. } => write!(f, "looking up symbols"),
            Resolve::Bumps { .. } => write!(f, "comparing dependencies"),
            Resolve::Of(source, query) => write!(f, "{query} of {}", source.pin.as_ref().unwrap_or(&source.layer)),
        }
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let revision = short(self.revision().unwrap_or_default());
        match self {
            Task::Resolve(query) => query.fmt(f),
            Task::Build(Build { package: Some(_), .. }) => write!(f, "installing {revision}"),
            Task::Build(_) => write!(f, "building {revision}"),
            Task::Run(_) => write!(f, "running {revision}"),
        }
    }
}

pub fn is_hash(id: &str) -> bool {
    id.len() >= 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// A commit hash cut to twelve characters, or a version as it is.
pub fn short(id: &str) -> &str {
    if is_hash(id) { &id[..12] } else { id }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    pub task: Task,
    pub fact: Fact,
    pub seconds: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    Releases(Vec<Release>),
    /// What a `releases` script printed.
    Listed(Listing),
    Commits(Arc<History>),
    Bumps(Vec<Bump>),
    Symbols(BTreeMap<String, Vec<String>>),
    /// The job names something that does not exist.
    Refused(String),
    Built(Built),
    BuildFailed(String),
    Ran {
        attempts: Vec<Attempt>,
        machine: Machine,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        setup: Option<Setup>,
    },
    /// The stored build that a run names is evicted or damaged.
    BuildGone,
    /// The machine failed, which says nothing about the revision.
    Fault(String),
    /// Every worker that took the task was lost, and no other will be given it.
    Abandoned(String),
    /// The GPU stopped answering after the run.
    GpuSick {
        gpu: String,
        message: String,
    },
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Fact::Releases(releases) | Fact::Listed(Listing { releases, .. }) => {
                write!(f, "{} releases", releases.len())
            }
            Fact::Bumps(bumps) => write!(f, "{} pinned differently", bumps.len()),
            Fact::Commits(history) => {
                write!(f, "{} commits", history.revisions.iter().filter(|commit| !commit.boundary).count())
            }
            Fact::Symbols(symbols) => write!(f, "{} symbols found", symbols.len()),
            Fact::Built(Built { cached: true, .. }) => write!(f, "found in the cache"),
            Fact::Built(Built { prebuilt: true, .. }) => write!(f, "downloaded"),
            Fact::Built(_) => write!(f, "built"),
            Fact::Ran { attempts, .. } => {
                let lasts = attempts.iter().filter_map(|attempt| attempt.steps.last());
                let endings: Vec<String> = lasts.map(|step| format!("{} {}", step.phase, step.exit)).collect();
                let runs = endings.chunk_by(|a, b| a == b).map(|same| match same.len() {
                    1 => same[0].clone(),
                    count => format!("{} ({count} times)", same[0]),
                });
                f.write_str(&runs.collect::<Vec<_>>().join(", "))
            }
            Fact::BuildGone => write!(f, "its build was evicted or damaged"),
            Fact::Refused(message) | Fact::BuildFailed(message) => f.write_str(message),
            Fact::Fault(message) | Fact::Abandoned(message) | Fact::GpuSick { message, .. } => {
                write!(f, "fault: {message}")
            }
        }
    }
}

/// A submodule, by its path, or one of the recipe's `pins`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Bump {
    pub name: String,
    /// Commits, or versions if the dependency has no repository.
    pub before: String,
    pub after: String,
    /// Where a submodule's commits are.
    pub git: Option<String>,
}

/// The packages that a run had.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub versions: BTreeMap<String, String>,
    /// How much of the task's time went on installing them.
    pub seconds: f64,
    pub cached: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Built {
    pub key: String,
    /// It was found in a cache; the other fields describe how it was first made.
    pub cached: bool,
    pub prebuilt: bool,
    /// It was not made in a reused work tree.
    pub fresh: bool,
    pub seconds: f64,
    /// What a release was installed with, by name.
    pub packages: BTreeMap<String, Package>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Package {
    pub version: String,
    /// Which of the version's builds: a conda build string or a wheel's name.
    pub build: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub cpu: String,
    pub gpu: Option<String>,
    pub driver: Option<String>,
}

impl Machine {
    /// Results compare only within one kind. The processor matters for measurements alone.
    pub fn kind(&self, measured: bool) -> String {
        let cpu = measured.then_some(self.cpu.as_str());
        let parts = [cpu, self.gpu.as_deref(), self.driver.as_deref()];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

/// One try of the repro: its phases, up to the first that failed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub steps: Vec<Step>,
    pub seconds: f64,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Step {
    pub phase: Phase,
    pub exit: Exit,
    pub stdout: String,
    pub stderr: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Smoke,
    Setup,
    Compile,
    Run,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Phase::Smoke => "the smoke test",
            Phase::Setup => "setup",
            Phase::Compile => "compile",
            Phase::Run => "run",
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut,
    MemoryLimit,
    ProcessLimit,
    DiskLimit,
    OutputLimit,
}

impl Exit {
    pub const SUCCESS: Exit = Exit::Code(0);
    pub const CANNOT_TEST: Exit = Exit::Code(125);

    /// Shells and the sandbox both report death by a signal as 128 plus its number.
    pub fn decoded(self) -> Exit {
        match self {
            Exit::Code(code @ 129..=159) => Exit::Signal(code - 128),
            other => other,
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.decoded() {
            Exit::Code(code) => write!(f, "exits with status {code}"),
            Exit::Signal(4) => write!(f, "crashes with SIGILL"),
            Exit::Signal(5) => write!(f, "crashes with SIGTRAP"),
            Exit::Signal(6) => write!(f, "crashes with SIGABRT"),
            Exit::Signal(7) => write!(f, "crashes with SIGBUS"),
            Exit::Signal(8) => write!(f, "crashes with SIGFPE"),
            Exit::Signal(11) => write!(f, "crashes with SIGSEGV"),
            Exit::Signal(signal) => write!(f, "crashes with signal {signal}"),
            Exit::TimedOut => write!(f, "hangs (timed out)"),
            Exit::MemoryLimit => write!(f, "goes over the memory limit"),
            Exit::ProcessLimit => write!(f, "goes over the process limit"),
            Exit::DiskLimit => write!(f, "goes over the disk limit"),
            Exit::OutputLimit => write!(f, "goes over the output limit"),
        }
    }
}
