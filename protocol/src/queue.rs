//! What a launcher reads to decide which workers to start.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct QueueView {
    /// The need of the oldest job comes first.
    pub needs: Vec<Need>,
    /// Workers heard from in the last ten minutes, whether or not they have left since.
    pub workers: Vec<Joined>,
}

/// Work that waits for one kind of slot.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Need {
    /// The labels that the slot must have.
    pub requires: Vec<String>,
    /// Tasks, and jobs that get no task until there is such a slot. Tasks that only work ahead are left out.
    pub count: usize,
    pub newest_job: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Joined {
    pub name: String,
    /// The labels of each slot.
    pub slots: Vec<Vec<String>>,
    /// Why it has taken itself out.
    pub sickness: Option<String>,
}
