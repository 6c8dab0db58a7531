//! The readings of a report, which are tried in turn before any search.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

/// The job's own reading is one of them.
pub const MOST_READINGS: usize = 8;
/// Where a job runs, and for how long, is the same in every reading.
pub const KEYS_OF_A_READING: [&str; 12] =
    ["toolchain", "good", "bad", "layers", "packages", "lock", "repro", "files", "contents", "flags", "env", "check"];

/// Makes the job a hypothesis: its bad stack is run first, and other readings are tried if that does not fit.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RehearsalRequest {
    /// How the job differs from the report's text.
    pub changed: Vec<String>,
    pub ends: Certainty,
    /// A regex for output which shows that the repro is incomplete, such as an undefined name.
    pub mistakes: Option<String>,
    /// Likeliest first.
    pub readings: Vec<ReadingRequest>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReadingRequest {
    pub changed: Vec<String>,
    /// Keys in place of the job's. Null removes one, and `contents` adds to the job's files.
    #[schema(value_type = Object)]
    pub keys: Map<String, Value>,
}

/// How far `good` and `bad` are to be trusted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Certainty {
    /// A person gave them, and they stay as they are.
    Given,
    /// They are swapped if the reported error shows on the good one alone.
    #[default]
    Read,
    /// They are swapped if the good one alone fails.
    Unsure,
}

/// What came of one reading.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Try {
    /// How it differs from the report's text.
    pub changed: Vec<String>,
    pub fit: Fit,
    /// What its good and its bad revision did, in one sentence.
    pub result: String,
    /// An excerpt of what its bad revision printed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// Its share of `stats.downloads`, if the job started again after it.
    #[serde(default)]
    pub downloads: u32,
}

/// From the worst to the best.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fit {
    /// A machine or a package index failed, so nothing is known.
    NotRun,
    /// It cannot be run, or fails in another way than the report says.
    Misread,
    /// It runs to its end. The bug may be rare.
    Passes,
    /// The bad end fits, and the good end shows the symptom too or cannot be tested.
    NoGoodEnd,
    /// The good end does what the report says of the bad one.
    Swapped,
    Matches,
}

impl RehearsalRequest {
    pub(super) fn has_recipe(&self) -> bool {
        self.readings.iter().any(|reading| {
            let layers = reading.keys.get("layers").and_then(Value::as_array).into_iter().flatten();
            // A layer can be written as a list of its values too.
            let is_plain = |layer: &Value| layer["toolchain"].is_string();
            reading.keys.get("toolchain").is_some_and(Value::is_object) || !layers.into_iter().all(is_plain)
        })
    }
}
