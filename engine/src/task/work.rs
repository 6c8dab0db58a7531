//! The three kinds of task.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::clues::Clues;
use super::experiment::Experiment;
use super::stack::{COVERAGE_PIN, Layer, Stack};
use super::step::Step;
use crate::history::short;
use crate::spec::{Job, Source};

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
    /// A commit's patch, and which of the commits after it, up to `until`, may have undone it.
    Inspect {
        commit: String,
        until: String,
    },
    /// The patch that takes `commit` out of `onto`.
    Revert {
        commit: String,
        onto: String,
    },
    /// How well each commit after `base`, up to the two ends, fits the clues. Their lines are those of `newer`.
    Weigh {
        base: String,
        older: String,
        newer: String,
        clues: Arc<Clues>,
    },
    Follow(Followed),
    /// The same about another part of the stack.
    Of(Box<Source>, Box<Resolve>),
}

/// The commits of a branch that are built before any job needs them.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Followed {
    /// A revision, which is the first of them, or a date.
    pub since: String,
    /// Absent: the default branch.
    pub branch: Option<String>,
    /// Only commits that change one of these. Empty: all.
    pub paths: Vec<String>,
    /// Each nth of them.
    pub every: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Build {
    pub revision: String,
    /// The package or the archive that a release is installed from. Absent for a commit.
    pub package: Option<String>,
    /// For display only: the commit is known to have a prebuilt archive.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prebuilt: bool,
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
    /// A build that takes longer has hung, and counts as failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit_seconds: Option<f64>,
    /// The texts of patches to apply first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<String>,
    /// What people see it as, when that is not its revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub stack: Stack,
    pub times: u32,
    /// The run is a measurement, so nothing else may run beside it.
    pub quiet: bool,
    /// The kind of machine that the job's runs must stay on.
    pub machine: Option<String>,
    /// What people see it as, when that is not its first layer's revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reduction: Option<Box<Reduction>>,
}

/// Has a run shrink the repro, for as long as its stack shows the symptom and the good one does not.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reduction {
    pub good: Option<Stack>,
    pub good_is_older: bool,
    pub known: KnownRuns,
    pub seconds: f64,
    /// For one try.
    pub timeout_seconds: f64,
}

/// What the two sides of a change did with the repro as it was given, which tells the symptom.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KnownRuns {
    pub good: RunsOfSide,
    pub bad: RunsOfSide,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RunsOfSide {
    pub revision: String,
    /// Each different run, with how often it came.
    pub runs: Vec<(Vec<Step>, u32)>,
}

impl Resolve {
    /// This question, asked of a source. One about the job's own toolchain stays as it is.
    pub fn about(self, source: &Source, job: &Job) -> Resolve {
        if *source == Source::of_layer(&job.toolchain.name) {
            return self;
        }
        Resolve::Of(Box::new(source.clone()), Box::new(self))
    }

    /// Undoes [`Resolve::about`].
    pub fn split(&self, job: &Job) -> (Source, &Resolve) {
        match self {
            Resolve::Of(source, question) => (Source::clone(source), question),
            question => (Source::of_layer(&job.toolchain.name), question),
        }
    }
}

impl Task {
    pub fn kind(&self) -> &'static str {
        match self {
            Task::Resolve(_) => "resolve",
            Task::Build(_) => "build",
            Task::Run(_) => "run",
        }
    }

    /// For display only: the revision that is built or tried, or a title for a stack that is more than that.
    pub fn revision(&self) -> Option<&str> {
        match self {
            Task::Resolve(_) => None,
            Task::Build(build) => Some(build.title.as_ref().unwrap_or(&build.revision)),
            Task::Run(run) => run.title.as_deref().or(run.stack.layers.first().map(|layer| layer.revision.as_str())),
        }
    }

    /// The builds that it runs on.
    pub fn needed_builds(&self) -> Vec<&Layer> {
        match self {
            Task::Resolve(_) => Vec::new(),
            Task::Build(build) => build.host.as_deref().into_iter().collect(),
            Task::Run(run) => {
                let good = run.reduction.as_ref().and_then(|reduction| reduction.good.as_ref());
                good.into_iter().chain([&run.stack]).flat_map(|stack| &stack.layers).collect()
            }
        }
    }

    /// Whether it only serves to rank the suspects.
    pub fn is_for_ranking(&self, job: &Job) -> bool {
        match self {
            Task::Resolve(query) => matches!(query.split(job).1, Resolve::Weigh { .. }),
            Task::Build(build) => build.pins.contains_key(COVERAGE_PIN),
            Task::Run(run) => matches!(run.stack.experiment, Some(Experiment::Coverage(_))),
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
            Resolve::Commits { .. } | Resolve::Ancestors { .. } | Resolve::Follow(_) => write!(f, "listing commits"),
            Resolve::Weigh { .. } => write!(f, "ranking the likeliest commits"),
            Resolve::Symbols { .. } => write!(f, "looking up symbols"),
            Resolve::Bumps { .. } => write!(f, "comparing dependencies"),
            Resolve::Inspect { commit, .. } => write!(f, "reading the diff of {}", short(commit)),
            Resolve::Revert { commit, .. } => write!(f, "reverting {}", short(commit)),
            Resolve::Of(source, query) => write!(f, "{query} of {}", source.pin.as_ref().unwrap_or(&source.layer)),
        }
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let revision = short(self.revision().unwrap_or_default());
        match self {
            Task::Resolve(query) => query.fmt(f),
            Task::Build(build) if build.package.is_some() || build.prebuilt => write!(f, "downloading {revision}"),
            Task::Build(_) => write!(f, "building {revision}"),
            Task::Run(_) => write!(f, "running {revision}"),
        }
    }
}
