//! The report's types. Their JSON is public: add fields, and rename none.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::diagnosis::Diagnosis;
use crate::spec::Try;
pub use crate::task::Verdict;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Report {
    pub outcome: Outcome,
    /// Why the outcome is not `found`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// With the outcome `error`: whose it is to mend.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<ErrorKind>,
    pub symptom: Option<String>,
    /// Oldest first. Empty unless the outcome is `found` or `narrowed`.
    pub changes: Vec<Change>,
    /// What the revisions do, oldest first. Empty when `changes` is.
    #[serde(default)]
    pub behaviours: Vec<Behaviour>,
    /// With the outcome `not_reproduced`: a unified diff from the good revision's output to the bad one's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub difference: Option<String>,
    /// With the outcome `tested`: the verdict that the job asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tested: Option<Trial>,
    /// Present if the job was read from a report.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rehearsal: Option<Rehearsed>,
    /// Of the first change.
    #[serde(default, skip_serializing_if = "Diagnosis::is_empty")]
    pub diagnosis: Diagnosis,
    /// What a reader should know beside the answer.
    pub notes: Vec<String>,
    pub flags: Flags,
    /// Layers and packages that changed, and were shown not to matter.
    pub cleared: Vec<String>,
    /// Layers and packages whose changes bring the symptom only together.
    #[serde(default)]
    pub together: Vec<String>,
    #[serde(default)]
    pub controls: Vec<ControlResult>,
    pub environment: Environment,
    /// Level by level, oldest revision first.
    pub trials: Vec<Trial>,
    pub stats: Stats,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Found,
    Narrowed,
    NotReproduced,
    NeverWorked,
    NotFixed,
    Inconclusive,
    Tested,
    Cancelled,
    Error,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    Input,
    Infrastructure,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Change {
    pub kind: ChangeKind,
    pub toolchain: String,
    /// Where its commits are, if that is a web address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    pub before: Side,
    pub after: Side,
    /// Oldest first.
    pub candidates: Vec<String>,
    /// The probability that the change is among the candidates.
    pub confidence: f64,
    /// The candidates that cannot be tested, when they hide the change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub untestable: Option<Stretch>,
    /// Why `after` is not proved to have made the change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
    pub also_changed: Vec<PackageChange>,
    /// For a commit that is proved: the start of its diff.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
    /// The first few files that it changes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// The same change one level down: a release's commit, or a commit's dependency.
    #[schema(no_recursion)]
    pub inside: Option<Box<Change>>,
    /// Why there is no `inside`.
    pub stopped: Option<String>,
    /// Only the job's `depth` kept the search from this release's commits.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub can_continue: bool,
}

/// How a report's text became the job that was searched.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Rehearsed {
    /// How the job differs from the text.
    pub changed: Vec<String>,
    /// The readings that were run, in order.
    pub tries: Vec<Try>,
    /// What to ask the reporter, if none of them fits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
}

/// Revisions in a row that do the same.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Behaviour {
    /// The oldest revision that was seen to do it.
    pub from: String,
    /// The newest.
    pub to: String,
    pub verdict: Verdict,
    pub summary: String,
    /// Whose revisions they are, unless they are the job's own toolchain's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub toolchain: Option<String>,
    /// The revision `from`, if it is proved to be where this begins.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first: Option<Side>,
    /// A unified diff from the output of the behaviour before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub difference: Option<String>,
    /// The start of the diff of the commit `first`, where the history has more than good and bad in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
}

pub const ONLY_A_DIFFERENCE: &str = "only a difference in output";

/// Values of [`Change::stopped`] that stored reports hold. [`Change::remarks`] puts them in plain words.
pub const STOPPED_AT_RELEASES: &str = "the job's depth is \"release\"";
pub const STOPPED_AT_COMMITS: &str = "the job's depth stops at commits";

/// The reasons in [`Change::stopped`] that are too ordinary to show to a reader.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RoutineStop {
    NoBump,
    NoSingleCulprit,
}

impl RoutineStop {
    /// Stored reports hold these values, so they cannot be reworded.
    pub fn stored_value(self) -> &'static str {
        match self {
            RoutineStop::NoBump => "the commit bumps no dependency",
            RoutineStop::NoSingleCulprit => "this level has no single culprit",
        }
    }

    pub fn parse(stopped: &str) -> Option<Self> {
        [RoutineStop::NoBump, RoutineStop::NoSingleCulprit].into_iter().find(|stop| stop.stored_value() == stopped)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Regression,
    Fix,
}

/// A revision on one side of a change.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Side {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cherry_picked_from: Option<String>,
    /// Which of a release's builds was installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build: Option<String>,
    /// The metric's median.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
    /// The metric's standard deviation from run to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    /// An excerpt of what a typical run printed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Stretch {
    pub first: Side,
    pub last: Side,
    pub count: usize,
    pub why: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PackageChange {
    pub name: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// The first change, tried on another GPU.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ControlResult {
    /// As the job asked for it.
    pub gpu: String,
    pub model: Option<String>,
    pub driver: Option<String>,
    /// On the change's bad side. Absent if it was not run.
    pub verdict: Option<Verdict>,
    /// On its good side.
    pub baseline: Option<Verdict>,
    /// Why it was not run, or how it failed.
    pub detail: Option<String>,
}

/// Flags, and variables as `NAME=VALUE`, that were shown to matter or not to. One in neither list was not tried without.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Flags {
    pub needed: Vec<String>,
    pub irrelevant: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Environment {
    pub gpu: Option<String>,
    pub driver: Option<String>,
    /// The processor, when the job measures something.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<String>,
    pub packages: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Trial {
    /// A revision, or the revisions of several layers that were tried together.
    pub revision: String,
    /// Whose revision it is, unless it is the job's own toolchain's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub toolchain: Option<String>,
    pub verdict: Verdict,
    pub runs: u32,
    /// How many of the runs showed the symptom.
    pub showed: u32,
    /// How it failed, for `other` and `unbuildable`, or why it needed no run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Stats {
    /// Builds and downloads that this job really did, failed ones included.
    pub builds: u32,
    /// How many of `builds` were downloads: releases, and prebuilt commits. Absent in older reports.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub downloads: Option<u32>,
    pub cached: u32,
    pub runs: u32,
    pub seconds: f64,
}

impl Report {
    pub fn can_continue_into_commits(&self) -> bool {
        self.changes.iter().any(|change| change.can_continue)
    }

    /// The toolchain and the revision of the first change, if that is proved. Jobs with the same may be duplicates.
    pub fn culprit(&self) -> Option<String> {
        let answer = self.changes.first()?.answer();
        answer.doubt.is_none().then(|| format!("{} {}", answer.toolchain, answer.after.id))
    }

    /// Whether the symptom is no failure, but another output than the good revision's.
    pub fn is_only_a_difference(&self) -> bool {
        self.symptom.as_ref().is_some_and(|symptom| symptom.starts_with(ONLY_A_DIFFERENCE))
    }

    /// The symptom, if it quotes an error or names a place. Unrelated bugs share a bare exit status or a time-out.
    pub fn specific_symptom(&self) -> Option<&str> {
        self.symptom.as_deref().filter(|symptom| symptom.contains(": ") || symptom.contains(" in "))
    }
}

impl Change {
    /// It and each level inside it.
    pub fn levels(&self) -> impl Iterator<Item = &Change> {
        std::iter::successors(Some(self), |change| change.inside.as_deref())
    }

    /// The deepest level that is proved.
    pub fn answer(&self) -> &Change {
        self.levels().filter(|level| level.doubt.is_none()).last().unwrap_or(self)
    }
}

impl Report {
    /// A report with no evidence in it.
    pub fn bare(outcome: Outcome, reason: Option<String>) -> Self {
        Report {
            outcome,
            reason,
            error: None,
            symptom: None,
            changes: Vec::new(),
            behaviours: Vec::new(),
            difference: None,
            tested: None,
            rehearsal: None,
            diagnosis: Diagnosis::default(),
            notes: Vec::new(),
            flags: Flags::default(),
            cleared: Vec::new(),
            together: Vec::new(),
            controls: Vec::new(),
            environment: Environment::default(),
            trials: Vec::new(),
            stats: Stats::default(),
        }
    }
}
