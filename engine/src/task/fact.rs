//! What workers report.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::clues::{Lines, Scores};
use super::experiment::Passes;
use super::step::Step;
use super::work::Task;
use crate::history::History;
use crate::history::releases::{Listing, Release};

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
    Inspected(Inspection),
    Reverted(Reverted),
    Shrunk(Shrunk),
    Scored(Arc<Scores>),
    /// What the repro executed and the smoke test did not.
    Covered(Lines),
    /// Each commit of a [`super::Followed`] with its time in seconds since 1970, oldest first.
    Followed(Vec<(String, i64)>),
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
            Fact::Bumps(bumps) => write!(f, "{} dependencies change version", bumps.len()),
            Fact::Commits(history) => {
                write!(f, "{} commits", history.revisions.iter().filter(|commit| !commit.boundary).count())
            }
            Fact::Symbols(symbols) => write!(f, "{} symbols found", symbols.len()),
            Fact::Inspected(commit) => write!(f, "{} later commits may undo it", commit.undone_at.len()),
            Fact::Reverted(revert) => write!(f, "{} files conflict", revert.conflicts.len()),
            Fact::Shrunk(Shrunk { text: Some(text), tries, .. }) => {
                write!(f, "{} lines are left after {tries} tries", text.lines().count())
            }
            Fact::Shrunk(Shrunk { tries, .. }) => write!(f, "nothing smaller in {tries} tries"),
            Fact::Scored(scores) => write!(f, "ranked the commits by {} kinds of clue", scores.by_signal.len()),
            Fact::Covered(lines) => write!(f, "{} files have lines that only the repro executes", lines.len()),
            Fact::Followed(commits) => write!(f, "{} commits", commits.len()),
            Fact::Built(Built { cached: true, .. }) => write!(f, "found in the cache"),
            Fact::Built(built) if built.prebuilt || built.is_release => write!(f, "downloaded"),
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
            Fact::BuildGone => write!(f, "its build has left the cache, or is damaged"),
            Fact::Refused(message) | Fact::BuildFailed(message) => f.write_str(message),
            Fact::Fault(message) | Fact::Abandoned(message) | Fact::GpuSick { message, .. } => {
                write!(f, "a problem of the machine: {message}")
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

/// What a worker read of one commit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Inspection {
    pub commit: String,
    /// The start of its diff against its first parent.
    pub patch: String,
    /// Later commits that may no longer have its change, by their messages or their diffs.
    pub undone_at: Vec<String>,
    /// The first few files that it changes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
}

/// A commit taken out of a later one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reverted {
    /// Of the files that do not conflict. Absent if none of those changes.
    pub patch: Option<String>,
    pub conflicts: Vec<String>,
}

/// What came of a [`super::Reduction`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shrunk {
    /// Absent if nothing smaller than the repro would do.
    pub text: Option<String>,
    pub tries: u32,
    pub timed_out: bool,
}

/// The packages that a run had.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub versions: BTreeMap<String, String>,
    /// How much of the task's time went on installing them.
    pub seconds: f64,
    pub cached: bool,
    /// What was printed when one of them, though installed, failed to load.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub load_error: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Built {
    pub key: String,
    /// It was found in a cache; the other fields describe how it was first made.
    pub cached: bool,
    pub prebuilt: bool,
    /// For display only: it was installed from a package or a release's archive.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_release: bool,
    /// It was not made in a reused work tree.
    pub fresh: bool,
    pub seconds: f64,
    /// What a release was installed with, by name.
    pub packages: BTreeMap<String, Package>,
    /// A hash of a commit's files once they are built.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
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
    pub fn kind(&self, with_cpu: bool) -> String {
        let cpu = with_cpu.then_some(self.cpu.as_str());
        let parts = [cpu, self.gpu.as_deref(), self.driver.as_deref()];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

/// One try of the repro: its phases, up to the first that failed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub steps: Vec<Step>,
    pub seconds: f64,
    /// Under a limit on passes: the lines that told of them, which are taken out of the output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub passes: Option<Passes>,
}
