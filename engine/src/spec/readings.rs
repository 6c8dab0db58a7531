//! Makes a job of each reading in a request.

use serde_json::{Value, json};

use super::catalog::Catalog;
use super::content::MAX_FILE_BYTES;
use super::input::{self, InputError};
use super::job::{Job, Rehearsal};
use super::rehearsal::{KEYS_OF_A_READING, MOST_READINGS, ReadingRequest, RehearsalRequest};
use super::request::JobRequest;
use crate::refuse;

impl RehearsalRequest {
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
                    refuse!(
                        "an entry of `rehearsal.readings` cannot have `{key}`; it takes {}",
                        KEYS_OF_A_READING.join(", ")
                    )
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
    /// The job as it was before any reading was tried, unless one has been settled on. It is no watch's any more.
    pub fn rewound(mut self) -> Job {
        self.watch = None;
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
