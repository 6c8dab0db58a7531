//! The bodies of the REST API.

use bisectrix_engine::Progress;
use bisectrix_engine::report::{Report, duration};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::work::GpuInfo;

/// An error, as RFC 9457 lays it out.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub title: String,
    pub status: u16,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    Queued,
    Running,
    Finished,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobView {
    pub id: i64,
    /// The one that it was given, or its issue's, or else its repro's name and its toolchain.
    #[serde(default)]
    pub title: String,
    pub state: JobState,
    /// The job's page.
    pub url: String,
    pub toolchain: String,
    pub good: Option<String>,
    pub bad: Option<String>,
    pub issue: Option<String>,
    pub submitter: String,
    pub created_at: DateTime<Utc>,
    pub finished_at: Option<DateTime<Utc>>,
    pub progress: Option<Progress>,
    /// What its workers are doing now.
    pub doing: Vec<String>,
    /// What no connected worker has, when that is what holds the job up.
    pub waiting_for: Option<String>,
    /// Its next task's place in the queue, from 1, while no worker has one of its tasks.
    pub queue_position: Option<i64>,
    /// About how long until a worker takes that task. `progress.seconds_left` includes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait_seconds: Option<f64>,
    /// Who marked the answer as wrong.
    pub disputed_by: Option<String>,
    /// Present once the job has finished.
    pub report: Option<Report>,
    /// Present while the answer stands and its diagnosis is still being worked out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report_so_far: Option<Report>,
    /// The watch that started it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watch: Option<i64>,
    /// Earlier jobs that the reader may see, with the same culprit or symptom. A list of jobs leaves it out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub similar: Vec<SimilarJob>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SimilarJob {
    pub id: i64,
    pub title: String,
    pub url: String,
    pub issue: Option<String>,
    pub same_culprit: bool,
    pub same_symptom: bool,
}

impl SimilarJob {
    pub fn likeness(&self) -> &'static str {
        match (self.same_culprit, self.same_symptom) {
            (true, true) => "the same culprit and symptom",
            (true, false) => "the same culprit",
            (false, _) => "the same symptom",
        }
    }
}

impl JobView {
    /// No worker has one of its tasks, and it needs one.
    pub fn is_waiting(&self) -> bool {
        self.doing.is_empty() && (self.waiting_for.is_some() || self.queue_position.is_some())
    }

    /// What an unfinished job is doing, or waiting for.
    pub fn activity(&self) -> String {
        let wait = self.wait_seconds.map(|seconds| format!(", for about {}", duration(seconds))).unwrap_or_default();
        match (&self.waiting_for, self.queue_position) {
            _ if !self.doing.is_empty() => self.doing.join(", "),
            (Some(lack), _) => format!("waiting for {lack}"),
            (None, Some(1)) => format!("waiting, next in the queue{wait}"),
            (None, Some(place)) => format!("waiting, number {place} in the queue{wait}"),
            (None, None) => "choosing the next step".into(),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct JobPage {
    /// Newest first.
    pub jobs: Vec<JobView>,
    /// Pass it as `cursor` for the next page. Absent on the last.
    pub next_cursor: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TaskView {
    pub id: i64,
    /// `resolve`, `build` or `run`.
    pub kind: String,
    pub revision: Option<String>,
    /// `queued`, `leased`, `done` or `dropped`.
    pub state: String,
    pub attempt: i32,
    pub worker: Option<String>,
    pub gpu: Option<String>,
    pub queued_at: DateTime<Utc>,
    pub started_at: Option<DateTime<Utc>>,
    pub seconds: Option<f64>,
    /// What the worker saw, in a few words.
    pub result: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct WorkerView {
    pub id: i64,
    pub name: String,
    pub version: String,
    pub platform: String,
    pub gpus: Vec<GpuInfo>,
    pub labels: Vec<String>,
    pub connected: bool,
    /// It takes no new tasks.
    pub draining: bool,
    /// Why it has taken itself out.
    pub sickness: Option<String>,
    pub last_seen: DateTime<Utc>,
    pub tasks: Vec<WorkerTask>,
    /// Its machine's load average over a minute. Workers of earlier releases report no load, cores or disk.
    pub load: Option<f64>,
    pub cores: Option<u32>,
    /// On the disk that holds its cache.
    pub free_disk_bytes: Option<u64>,
    /// The last few that it finished, the latest to start first.
    #[serde(default)]
    pub recent_tasks: Vec<RecentTask>,
}

/// Of a job that the reader may not see, it has only the times.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RecentTask {
    /// The task's own. Like `job` and `title`, it is absent for a follow.
    pub id: Option<i64>,
    pub job: Option<i64>,
    /// The job's.
    pub title: Option<String>,
    pub doing: String,
    /// What the worker saw, in a few words.
    pub result: Option<String>,
    pub started_at: DateTime<Utc>,
    pub seconds: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct WorkerTask {
    /// Absent for a follow, and for a job that the reader may not see.
    pub job: Option<i64>,
    pub doing: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ToolchainView {
    pub name: String,
    pub description: Option<String>,
    pub built_in: bool,
    pub releases: bool,
    pub commits: bool,
    /// What is wrong with its file.
    pub error: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Admin,
    User,
    Worker,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    pub role: Role,
    /// Who or what it is for.
    pub name: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TokenView {
    pub id: i64,
    pub role: Role,
    pub name: String,
    pub created_at: DateTime<Utc>,
    pub revoked_at: Option<DateTime<Utc>>,
    /// Shown once, when the token is made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

impl Role {
    pub fn as_str(self) -> &'static str {
        match self {
            Role::Admin => "admin",
            Role::User => "user",
            Role::Worker => "worker",
        }
    }
}

impl std::str::FromStr for Role {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = [Role::Admin, Role::User, Role::Worker].into_iter().find(|role| role.as_str() == name);
        known.ok_or_else(|| "use admin, user or worker".to_owned())
    }
}

impl ToolchainView {
    pub fn list(catalog: &bisectrix_engine::toolchain::Catalog) -> Vec<Self> {
        let view = |name: &str| {
            let toolchain = catalog.get(name);
            let recipe = toolchain.as_ref().ok().map(|toolchain| &toolchain.recipe);
            ToolchainView {
                name: name.to_owned(),
                description: recipe.and_then(|recipe| recipe.description.clone()),
                built_in: catalog.is_built_in(name),
                releases: recipe.is_some_and(|recipe| recipe.has_releases()),
                commits: recipe.is_some_and(|recipe| recipe.git.is_some()),
                error: toolchain.as_ref().err().map(ToString::to_string),
            }
        };
        catalog.names().into_iter().map(view).collect()
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ExplainRequest {
    /// Default: all.
    pub explain: Option<bisectrix_engine::job::Explain>,
}
