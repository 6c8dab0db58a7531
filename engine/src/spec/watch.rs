//! What a watch knows of its repro, as one of its jobs carries it.

use serde::{Deserialize, Serialize};

/// Present in a job that a watch started. The job goes through the steps, as far as it has reason to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Watched {
    pub step: WatchStep,
    pub state: WatchState,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WatchStep {
    FindNewest,
    /// Runs the repro on the newest revision.
    Check,
    /// The check saw a change, so the job is an ordinary one from here on.
    Search,
}

/// It is stored between a watch's jobs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WatchState {
    /// Absent: the releases, if the job is between releases, and else the default branch.
    pub branch: Option<String>,
    /// The last revision to be checked.
    pub newest: Option<String>,
    /// Absent until the job's `good` and `bad` have been looked up.
    pub repro: Option<ReproStatus>,
    /// Where the job that the watch was made from saw the repro fail. It stands in for a `bad` that moves.
    pub failed_at: Option<String>,
    /// How the repro last failed.
    pub symptom: Option<String>,
    /// The job's `bad` exits 0 with nothing to compare it with, so another output may be the fix.
    pub output_may_be_wrong: bool,
    /// For a metric, once a fix has shown which way is worse.
    pub is_higher_worse: Option<bool>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReproStatus {
    /// Nothing is known to compare the newest revision with.
    Unknown,
    /// `since` is the first revision that was seen to pass, and `latest` is the one to compare with.
    Passing { since: String, latest: String },
    /// `good` and `bad` tell the symptom, and `latest` is the last revision to show it.
    Failing { good: Option<String>, bad: String, latest: String, source: Witness },
}

/// Who says that a repro fails.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Witness {
    /// The watch's request, which no run has borne out yet.
    Request,
    /// Runs on the request's own `good` and `bad`, those of its layers included.
    RunsOfRequest,
    /// Runs with each layer at its `bad`.
    Runs,
}

impl ReproStatus {
    pub fn passing(revision: &str) -> Self {
        ReproStatus::Passing { since: revision.to_owned(), latest: revision.to_owned() }
    }

    pub fn failing(good: Option<&str>, bad: &str, source: Witness) -> Self {
        ReproStatus::Failing { good: good.map(str::to_owned), bad: bad.to_owned(), latest: bad.to_owned(), source }
    }
}
