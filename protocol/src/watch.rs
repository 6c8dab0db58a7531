//! Repros that are run again on each new release or commit.

use bisectrix_engine::job::JobRequest;
use bisectrix_engine::report::{Trial, rounded};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WatchOptions {
    /// How often to look for a new revision, as `30m` or `1day`. Default: `1h`.
    pub every: Option<String>,
    /// Default: the branch that `bad` or `good` names, or else the releases if those two are releases, or else the
    /// repository's default branch.
    pub branch: Option<String>,
}

impl WatchOptions {
    pub const KEYS: [&str; 2] = ["every", "branch"];
}

/// A job's keys, and a watch's own.
#[derive(Debug, Clone, Serialize)]
pub struct WatchRequest {
    #[serde(flatten)]
    pub job: JobRequest,
    #[serde(flatten)]
    pub options: WatchOptions,
}

/// The derived schema would be an `allOf`, each part of which refuses the other's keys.
impl PartialSchema for WatchRequest {
    fn schema() -> RefOr<Schema> {
        let mut schema = JobRequest::schema();
        if let (RefOr::T(Schema::Object(job)), RefOr::T(Schema::Object(options))) =
            (&mut schema, WatchOptions::schema())
        {
            job.properties.extend(options.properties);
            job.description = Some("A job's keys, and a watch's own.".into());
        }
        schema
    }
}

impl ToSchema for WatchRequest {}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum WatchStatus {
    /// No run has shown yet what the repro does.
    Unknown,
    Passing,
    Failing,
    /// It has a metric, and is not known to be worse than it was.
    Measuring,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct WatchView {
    pub id: i64,
    pub title: String,
    /// The watch's page.
    pub url: String,
    pub toolchain: String,
    pub branch: Option<String>,
    pub every: String,
    pub issue: Option<String>,
    pub submitter: String,
    pub status: WatchStatus,
    /// The job that is looking for a new revision, checking one, or searching for a change now.
    pub job: Option<i64>,
    /// Why the last new revision could not be checked, or its change not be found.
    pub error: Option<String>,
    pub created_at: DateTime<Utc>,
    /// When it last looked for a new revision.
    pub checked_at: Option<DateTime<Utc>>,
    pub stopped_at: Option<DateTime<Utc>>,
    /// Oldest first: the last 500 revisions that it ran, or in a list of watches, the last 30.
    pub history: Vec<WatchedRevision>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct WatchedRevision {
    #[serde(flatten)]
    pub trial: Trial,
    pub checked_at: DateTime<Utc>,
    /// The change that was found between this revision and an earlier one, as "fixed by 1a2d14167d38 of llvm".
    pub change: Option<String>,
    /// The job that ran it. Of those that searched for no change, only the last 20 are kept.
    pub job: Option<i64>,
}

impl WatchView {
    pub fn state(&self) -> &'static str {
        match self.status {
            _ if self.stopped_at.is_some() => "stopped",
            WatchStatus::Unknown if self.checked_at.is_none() => "starting",
            WatchStatus::Unknown => "untested",
            WatchStatus::Passing => "passing",
            WatchStatus::Failing => "failing",
            WatchStatus::Measuring => "measuring",
        }
    }

    pub fn last_change(&self) -> Option<&str> {
        self.history.iter().rev().find_map(|revision| revision.change.as_deref())
    }
}

impl WatchedRevision {
    /// Its measurement if it has one, since a verdict on that only says which of two others it is nearer to.
    pub fn result(&self) -> String {
        self.trial.value.map_or_else(|| self.trial.verdict.to_string(), |value| rounded(value).to_string())
    }
}
