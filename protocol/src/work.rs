//! The worker protocol. Every route is under [`ROOT`], takes a worker's token, and is called by the worker.
//!
//! | route | body | answer |
//! | --- | --- | --- |
//! | `POST /hello` | [`Hello`] | [`Welcome`] |
//! | `POST /{worker}/claim` | [`Claim`] | [`Lease`], or 204 after a long wait |
//! | `POST /{worker}/status` | [`Status`] | 204 |
//! | `POST /leases/{task}/{attempt}/heartbeat` | [`Heartbeat`], or nothing | 204 |
//! | `PUT …/log/{chunk}` | bytes | 204 |
//! | `POST …/finish` | [`Finish`] | 204 |
//! | `POST …/release` | | 204 |
//! | `GET …/builds/{key}` | | [`StoredBuild`], or 404 |
//! | `PUT …/builds/{key}/archive` | tar.zst, or a difference | [`Upload`] |
//! | `PUT …/builds/{key}` | [`StoredBuild`] | 204 |
//! | `GET …/builds/{key}/archive` | | tar.zst |
//! | `DELETE …/builds/{key}?hash=` | | 204 |
//! | `GET …/builds/{key}?deltas=true` | | [`Chain`], or 404 |
//! | `POST …/builds/{key}/base` | [`Place`] | [`Chain`] of the build to send a difference from, or 404 |
//! | `GET …/builds/{key}/archive?link={key}` | | a build of either chain, as it is stored |
//!
//! A build that is stored as a difference is made whole for a worker that asks without `deltas`.
//!
//! Under `/leases`, 409 means that the lease is no longer this worker's, and it drops the task.

use bisectrix_engine::job::Job;
use bisectrix_engine::task::{Built, Fact, Task};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub const ROOT: &str = "/api/worker";
pub const VERSION: u32 = 1;
pub const MOST_BYTES_IN_A_CHUNK: usize = 256 << 10;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hello {
    pub protocol: u32,
    pub version: String,
    pub name: String,
    /// Random, and the same for as long as the process lives, so that saying hello twice does no harm.
    pub instance: String,
    pub platform: String,
    pub gpus: Vec<GpuInfo>,
    /// One for each task that it can do at once.
    pub slots: Vec<Slot>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GpuInfo {
    pub vendor: String,
    pub model: String,
    pub architecture: Option<String>,
    pub driver: String,
}

/// A slot takes the tasks whose required labels it all has.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Slot {
    pub labels: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Welcome {
    pub worker: i64,
    pub lease_seconds: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Claim {
    /// An index into [`Hello::slots`].
    pub slot: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Heartbeat {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

/// How busy and how full a worker's machine is. It is only shown to people, and earlier releases send none.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// The load average over a minute.
    pub load: Option<f64>,
    /// All of the machine's, as the load is.
    pub cores: Option<u32>,
    /// On the disk that holds its cache.
    pub free_disk_bytes: Option<u64>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Status {
    pub sickness: Option<String>,
    pub leaving: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Lease {
    pub id: i64,
    pub attempt: i32,
    pub task: Task,
    /// Its files come only with a run.
    pub job: Job,
    /// It is a follow's, and is taken back as soon as a job needs the slot.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gives_way: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Finish {
    pub fact: Fact,
    pub seconds: f64,
    /// The log's last chunk and its number, which saves a short task a request.
    pub last_chunk: Option<(i32, String)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Upload {
    /// The BLAKE3 hash of the archive, in hexadecimal.
    pub hash: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredBuild {
    pub hash: String,
    pub family: String,
    pub built: Built,
    /// The hash of its archive before that was compressed. Absent if an earlier release stored it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tar_hash: Option<String>,
    /// The key of the build that it is a difference from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    /// Absent if it may be the base of no other, as when it has a job's own patches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<Place>,
}

/// Builds of one series are the more alike, the nearer their positions are.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Place {
    pub series: String,
    pub position: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Chain {
    #[serde(flatten)]
    pub build: StoredBuild,
    /// Its base, that one's base, and so on to one that is whole.
    #[serde(default)]
    pub bases: Vec<StoredBuild>,
    /// The stored size of the one that is whole.
    #[serde(default)]
    pub whole_bytes: u64,
}

impl Chain {
    /// The build, and then its bases.
    pub fn links(&self) -> impl Iterator<Item = &StoredBuild> {
        [&self.build].into_iter().chain(&self.bases)
    }
}

/// The labels that Bisectrix itself gives to slots and requires of them.
pub mod label {
    /// The slot takes whatever needs no GPU.
    pub const CPU: &str = "cpu";
    /// Declares [`crate::capability::Capability::Stacks`].
    pub const STACKS: &str = "stacks";
    /// Declares [`crate::capability::Capability::Inspection`].
    pub const INSPECTION: &str = "inspection";
    /// Declares [`crate::capability::Capability::Tools`].
    pub const TOOLS: &str = "tools";
    /// Declares [`crate::capability::Capability::Diagnosis`].
    pub const DIAGNOSIS: &str = "diagnosis";
    /// Declares [`crate::capability::Capability::Ranking`].
    pub const RANKING: &str = "ranking";
    /// Declares [`crate::capability::Capability::Follows`].
    pub const FOLLOWS: &str = "follows";
    pub const UNSANDBOXED: &str = "unsandboxed";
    pub const PLATFORM: &str = "platform=";
    pub const BUILDER: &str = "builder=";
    pub const GPU: &str = "gpu=";
    pub const MACHINE: &str = "machine=";
}
