//! Toolchains whose commits are built before any job needs them.

use std::collections::BTreeMap;

use bisectrix_engine::job::{Content, ToolchainChoice};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FollowRequest {
    /// A toolchain's name, or a recipe.
    #[schema(value_type = ToolchainChoice)]
    pub toolchain: Value,
    /// The first revision to build, or a date as `2026-01-31`.
    pub since: String,
    /// Default: the repository's own.
    pub branch: Option<String>,
    /// Build only the commits that change one of these files or folders.
    #[serde(default)]
    pub paths: Vec<String>,
    /// Build each nth commit. Default: 1.
    #[schema(minimum = 1)]
    pub every: Option<u32>,
    /// The helpers of a recipe, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub contents: BTreeMap<String, Content>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct FollowView {
    pub id: i64,
    pub toolchain: String,
    pub since: String,
    pub branch: Option<String>,
    pub paths: Vec<String>,
    pub every: u32,
    /// How many of its commits the store has.
    pub built: i64,
    /// How many did not build.
    pub failed: i64,
    /// 0 until a worker has listed them.
    pub total: i64,
    /// What its builds take in the store.
    pub bytes: i64,
    /// What went wrong last, until that has worked again.
    pub error: Option<String>,
    pub created_at: DateTime<Utc>,
    pub stopped_at: Option<DateTime<Utc>>,
}
