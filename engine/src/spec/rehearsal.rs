//! The readings of a report, which are tried in turn before any search.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::catalog::Catalog;
use super::content::MAX_FILE_BYTES;
use super::input::{self, InputError};
use super::job::Job;
use super::request::JobRequest;
use crate::refuse;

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

/// A job's place among its readings. Those in `earlier` and `later` have no others of their own.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rehearsal {
    pub changed: Vec<String>,
    pub ends: Certainty,
    pub mistakes: Option<String>,
    /// One for each of `tries`, until the job is settled.
    pub earlier: Vec<Job>,
    pub later: Vec<Job>,
    pub tries: Vec<Try>,
    /// This reading is the one to search.
    pub is_settled: bool,
    /// What the earlier readings cost.
    pub builds: u32,
    pub runs: u32,
}

/// What came of one reading.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Try {
    /// How it differs from the report's text.
    pub changed: Vec<String>,
    pub fit: Fit,
    /// What its ends did, in one sentence.
    pub result: String,
    /// An excerpt of what its bad end printed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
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

    /// `first` is the request that it came with.
    pub(super) fn freeze(self, first: &JobRequest, catalog: &Catalog) -> Result<Rehearsal, InputError> {
        if self.readings.len() >= MOST_READINGS {
            refuse!("`rehearsal.readings` has {} entries; the limit is {}", self.readings.len(), MOST_READINGS - 1);
        }
        if let Some(Err(error)) = self.mistakes.as_deref().map(regex::Regex::new) {
            refuse!("`rehearsal.mistakes` is not a valid regex\n{error}");
        }
        let own =
            |changed| Rehearsal { changed, ends: self.ends, mistakes: self.mistakes.clone(), ..Rehearsal::default() };
        let (mut later, mut bytes) = (Vec::new(), 0);
        for (at, reading) in self.readings.iter().enumerate() {
            let job = reading.over(first).and_then(|request| request.freeze(catalog));
            let job = job.map_err(|error| InputError(format!("`rehearsal.readings[{at}]`: {error}")))?;
            bytes += job.contents.values().flat_map(|content| content.bytes()).map(|file| file.len()).sum::<usize>();
            if bytes > MAX_FILE_BYTES {
                refuse!("the files of `rehearsal.readings` pass the limit of {} MiB together", MAX_FILE_BYTES >> 20);
            }
            later.push(Job { rehearsal: Some(Box::new(own(reading.changed.clone()))), ..job });
        }
        Ok(Rehearsal { later, ..own(self.changed.clone()) })
    }
}

impl ReadingRequest {
    /// The whole request for this reading.
    pub fn over(&self, first: &JobRequest) -> Result<JobRequest, InputError> {
        let Value::Object(mut keys) = json!(first) else { refuse!("a job must be a table") };
        keys.remove("rehearsal");
        for (key, value) in &self.keys {
            match (keys.get_mut(key), value) {
                _ if !KEYS_OF_A_READING.contains(&key.as_str()) => {
                    refuse!("a reading cannot have `{key}`; it takes {}", KEYS_OF_A_READING.join(", "))
                }
                (Some(Value::Object(files)), Value::Object(more)) if key == "contents" => files.extend(more.clone()),
                (_, Value::Null) => _ = keys.remove(key),
                _ => _ = keys.insert(key.clone(), value.clone()),
            }
        }
        input::from_json(Value::Object(keys))
    }
}

impl Job {
    /// The job as it was before any reading was tried, unless one has been settled on.
    pub fn rewound(mut self) -> Job {
        let Some(rehearsal) = self.rehearsal.as_mut().filter(|rehearsal| !rehearsal.is_settled) else { return self };
        let (mut readings, later) = (std::mem::take(&mut rehearsal.earlier), std::mem::take(&mut rehearsal.later));
        (rehearsal.tries, rehearsal.builds, rehearsal.runs) = (Vec::new(), 0, 0);
        readings.push(self);
        readings.extend(later);
        let mut first = readings.remove(0);
        first.rehearsal.get_or_insert_default().later = readings;
        first
    }

    /// Keeps only those of the readings still to be tried that are wanted.
    pub fn retain_readings(&mut self, is_wanted: impl Fn(&Job) -> bool) {
        if let Some(rehearsal) = &mut self.rehearsal {
            rehearsal.later.retain(is_wanted);
        }
    }
}
