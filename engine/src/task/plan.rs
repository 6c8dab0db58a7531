//! What a driver tells the engine, and the work that the engine asks of it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::work::Task;
use crate::spec::Job;

/// What only the driver knows.
#[derive(Debug, Clone, Copy, Default)]
pub struct Situation<'a> {
    pub in_flight: &'a [Task],
    /// Revisions, of any layer, that some cache is believed to hold. It steers the choice of probes, never a verdict.
    pub cached: &'a [String],
    /// Those of the controls' GPUs that some worker has.
    pub gpus: &'a [String],
    /// How many more tasks could start now.
    pub free: usize,
    pub seconds_spent: f64,
    /// The workers that could run the repro are all too old to explain a culprit.
    pub lacks_explainer: bool,
    /// The workers that could build or run for the job are all too old to rank suspects.
    pub lacks_ranker: bool,
    /// How long earlier jobs took to build a commit of the job's toolchain.
    pub usual_build_seconds: Option<f64>,
}

#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub start: Vec<Assignment>,
    /// Indices into [`Situation::in_flight`] of tasks that no longer matter.
    pub cancel: Vec<usize>,
    pub progress: Box<Progress>,
    /// Another reading of the report, or the next step of a watch. The driver drops the tasks in flight, and investigates this job from the start.
    pub next_job: Option<Arc<Job>>,
}

#[derive(Debug, Clone)]
pub struct Assignment {
    pub task: Task,
    /// Another task may make it pointless, so other jobs' needs come first.
    pub speculative: bool,
}

/// Absent values are not known yet.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    /// In the level that is being searched.
    pub revisions_left: Option<usize>,
    pub seconds_left: Option<f64>,
    /// About how many more commits must be built from source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub builds_left: Option<u32>,
    /// The commits that are likeliest by now, where something speaks for them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suspects: Vec<Suspect>,
    /// A line for each level that is proved already.
    #[serde(default)]
    pub proved: Vec<String>,
    /// Once the answer stands: how many of the steps that explain it are done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steps_explained: Option<u32>,
    /// The revisions of the present search that have been tested, oldest first. More runs may change a verdict.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tested: Vec<TestedRevision>,
    /// Where the `revisions_left` lie.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub range: Option<Range>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TestedRevision {
    /// A version or a short hash, after its toolchain's name unless that is the job's own.
    pub revision: String,
    pub subject: Option<String>,
    pub verdict: Verdict,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Range {
    /// How many revisions the search began with.
    pub revisions: usize,
    /// How many of them are older than those that are left.
    pub older: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Suspect {
    pub id: String,
    pub subject: Option<String>,
    /// From 0 to 1.
    pub chance: f64,
    /// Each completes "It …".
    pub reasons: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Good,
    Bad,
    Other,
    Unbuildable,
}
