//! The job to submit: the likeliest reading, with the others that runs may choose in its place.

use bisectrix_engine::releases::looks_like_version;
use bisectrix_engine::spec::{Certainty, MOST_READINGS, ReadingRequest, RehearsalRequest};
use serde_json::{Value, json};

use crate::choice::{Choice, distinct};
use crate::reading::Keys;
use crate::{Question, Reading, symptom};

/// Each reading holds its own copy of the files.
const MOST_BYTES_OF_READINGS: usize = 4 << 20;

impl Reading {
    /// The job as `POST /api/v1/jobs` takes it, with its `rehearsal`. The error is what no run can tell.
    pub fn rehearsed(&self) -> Result<Keys, Question> {
        let readings = self.readings();
        let Some((first, others)) = readings.split_first() else { return Err(self.question_for_a_person()) };
        // Of a program that runs to its end, an older version that cannot run it is no sign of anything.
        let runs_to_its_end = symptom::is_wrong_result(&self.source.parts) || symptom::is_slowdown(&self.source.parts);
        let ends = if ["good", "bad"].iter().any(|key| self.overrides.keys.contains_key(*key)) {
            Certainty::Given
        } else if self.ends().is_some_and(|ends| ends.is_guessed) || !runs_to_its_end {
            Certainty::Unsure
        } else {
            Certainty::Read
        };
        let unopened = self
            .source
            .linked
            .iter()
            .filter_map(|link| Some(format!("could not open {}: {}", link.link, link.error.as_ref()?)));
        let changed = |reading: &Choice<Keys>| reading.changed.iter().cloned().chain(unopened.clone()).collect();
        let other =
            |reading| ReadingRequest { changed: changed(reading), keys: difference(&first.value, &reading.value) };
        let rehearsal = RehearsalRequest {
            changed: changed(first),
            ends,
            mistakes: Some(symptom::MISTAKES.to_owned()),
            readings: others.iter().map(other).collect(),
        };
        let mut job = first.value.clone();
        job.insert("rehearsal".to_owned(), json!(rehearsal));
        Ok(job)
    }

    /// Those that can be run, in the order to try them.
    fn readings(&self) -> Vec<Choice<Keys>> {
        let mut readings = Vec::new();
        for candidate in self.candidates.iter().filter(|candidate| self.can_run(&candidate.value)) {
            let is_release_enough = candidate.value.get("depth").is_some_and(|depth| depth == "release");
            let released = self.with_newest_release(candidate, is_release_enough);
            let keeps_branch = released.is_none() || !is_release_enough;
            readings.extend(released);
            let is_out_of_reach = is_release_enough && starts_with_a_release(&readings) && needs_a_build(candidate);
            readings.extend((keeps_branch && !is_out_of_reach).then(|| candidate.clone()));
        }
        let bytes = readings.first().map_or(1, |first| json!(first.value.get("contents")).to_string().len());
        let mut readings = distinct(readings);
        readings.truncate((MOST_BYTES_OF_READINGS / bytes).clamp(1, MOST_READINGS));
        if starts_with_a_release(&readings) {
            readings.sort_by_key(needs_a_build);
        }
        let mut room = MOST_BYTES_OF_READINGS + bytes;
        readings.retain(|reading| {
            let left = room.checked_sub(json!(reading.value.get("contents")).to_string().len());
            left.inspect(|left| room = *left).is_some()
        });
        readings
    }

    fn can_run(&self, keys: &Keys) -> bool {
        match keys.get("toolchain") {
            Some(Value::String(name)) => keys.contains_key("repro") && self.knows(name) && !self.is_unsuited(name),
            other => other.is_some(),
        }
    }

    /// A script can show a bug of a compiler that it drives, but that compiler's recipe may not run scripts.
    pub(crate) fn is_unsuited(&self, toolchain: &str) -> bool {
        let unsuited: &[&str] = match self.language.as_deref() {
            Some("julia") => &["llvm", "nvrtc", "pocl", "igc", "neo"],
            Some("python") => &["llvm", "nvrtc"],
            _ => &[],
        };
        unsuited.contains(&toolchain) && !self.overrides.keys.contains_key("toolchain")
    }

    /// A name that a command gives is for the engine to refuse, with its suggestions.
    pub(crate) fn knows(&self, toolchain: &str) -> bool {
        let is_package = toolchain.ends_with(".jl") || toolchain.starts_with("pypi:");
        is_package
            || self.overrides.keys.contains_key("toolchain")
            || self.source.toolchains.iter().any(|name| name == toolchain)
    }

    /// A release is a download where a branch is hours of building, and it may show the same error.
    fn with_newest_release(&self, reading: &Choice<Keys>, is_release_enough: bool) -> Option<Choice<Keys>> {
        let text = |key| reading.value.get(key).and_then(Value::as_str);
        let branch = text("bad")
            .filter(|bad| bad.chars().all(char::is_alphabetic) && !self.overrides.keys.contains_key("bad"))?;
        let has_error = reading.value.get("check").is_some_and(|check| check["reported"].is_string());
        if !text("good").is_none_or(looks_like_version) || !has_error && !is_release_enough {
            return None;
        }
        let mut released = reading.clone();
        released.value.remove("bad");
        released.changed.push(format!("took the newest release in place of {branch}"));
        Some(released)
    }
}

/// Whether the bad end is no release. That can take hours, so the other repairs come first.
fn needs_a_build(reading: &Choice<Keys>) -> bool {
    reading.value.get("bad").and_then(Value::as_str).is_some_and(|bad| !looks_like_version(bad))
}

fn starts_with_a_release(readings: &[Choice<Keys>]) -> bool {
    readings.first().is_some_and(|first| !needs_a_build(first))
}

/// The keys that make `first` into `other`.
fn difference(first: &Keys, other: &Keys) -> Keys {
    let mut keys = other.clone();
    keys.retain(|key, value| first.get(key) != Some(value));
    keys.extend(first.keys().filter(|key| !other.contains_key(*key)).map(|key| (key.clone(), Value::Null)));
    if let (Some(Value::Object(files)), Some(known)) = (keys.get_mut("contents"), first.get("contents")) {
        files.retain(|name, content| known.get(name) != Some(content));
    }
    keys
}
