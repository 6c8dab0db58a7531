//! Reads a measurement out of a run's output.

use regex::Regex;

use super::clipped;
use crate::input::{InputError, suggest};
use crate::job::Pick;
use crate::refuse;

const WAYS_TO_PICK: [&str; 6] = ["first", "last", "min", "max", "mean", "median"];

/// Units, with their size in seconds or bytes. Both the Greek mu and the micro sign are in use.
const UNITS: [(&[&str], &str, f64); 14] = [
    (&["ns", "nsec"], "s", 1e-9),
    (&["μs", "µs", "us", "usec"], "s", 1e-6),
    (&["ms", "msec"], "s", 1e-3),
    (&["s", "sec", "second", "seconds"], "s", 1.0),
    (&["min"], "s", 60.0),
    (&["h"], "s", 3600.0),
    (&["B", "byte", "bytes"], "B", 1.0),
    (&["kB", "KB"], "B", 1e3),
    (&["MB"], "B", 1e6),
    (&["GB"], "B", 1e9),
    (&["KiB"], "B", 1024.0),
    (&["MiB"], "B", 1_048_576.0),
    (&["GiB"], "B", 1_073_741_824.0),
    (&["TiB"], "B", 1_099_511_627_776.0),
];

pub struct Metric {
    regex: Regex,
    pick: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Measurement {
    value: f64,
    pub unit: String,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum MetricError {
    #[error("prints nothing that `check.metric` matches")]
    Missing,
    #[error("prints {0} matches of `check.metric`; say which counts with `check.pick`, as pick = \"last\"")]
    Several(usize),
    #[error("prints `{0}` for `check.metric`, which is not a plain number; have the first group match one")]
    NotANumber(String),
    #[error("prints `check.metric` in units that cannot be compared")]
    MixedUnits,
}

impl Measurement {
    /// The value in `unit`, if the two measure the same thing.
    pub fn value_in(&self, unit: &str) -> Option<f64> {
        let size = |unit: &str| UNITS.iter().find(|(names, ..)| names.contains(&unit));
        match (size(&self.unit), size(unit)) {
            _ if self.unit == unit => Some(self.value),
            (Some((_, from, own)), Some((_, to, other))) if from == to => Some(self.value * own / other),
            _ => None,
        }
    }
}

impl Metric {
    pub fn new(regex: Regex, pick: Option<&Pick>) -> Result<Self, InputError> {
        if regex.capture_names().skip(1).all(|name| name == Some("unit")) {
            refuse!("`check.metric` needs a group around the number, as in 'time: ([0-9.]+)'");
        }
        let pick = pick.map(|pick| match pick {
            Pick::Word(word) => word.clone(),
            Pick::Number(number) => number.to_string(),
        });
        match pick.as_deref() {
            Some(word) if !WAYS_TO_PICK.contains(&word) && !word.parse().is_ok_and(|number: usize| number > 0) => {
                refuse!("`check.pick` is {word:?}; {} (or a match's number, from 1)", suggest(word, &WAYS_TO_PICK))
            }
            _ => Ok(Metric { regex, pick }),
        }
    }

    pub fn measure(&self, output: &str) -> Result<Measurement, MetricError> {
        let group = self.regex.capture_names().skip(1).position(|name| name != Some("unit")).unwrap_or(0) + 1;
        let mut found = Vec::new();
        for captures in self.regex.captures_iter(output) {
            let text = captures.get(group).map_or("", |number| number.as_str().trim());
            let value = text.parse::<f64>().ok().filter(|value| value.is_finite());
            let value = value.ok_or_else(|| MetricError::NotANumber(clipped(text, 40)))?;
            found.push(Measurement {
                value,
                unit: captures.name("unit").map_or("", |unit| unit.as_str()).trim().into(),
            });
        }
        let unit = found.first().ok_or(MetricError::Missing)?.unit.clone();
        let word = match self.pick.as_deref() {
            None if found.len() > 1 => return Err(MetricError::Several(found.len())),
            None | Some("first") => return Ok(found.swap_remove(0)),
            Some("last") => return found.pop().ok_or(MetricError::Missing),
            Some(word) => word,
        };
        if let Ok(number) = word.parse::<usize>() {
            return found.get(number - 1).cloned().ok_or(MetricError::Missing);
        }
        let values: Option<Vec<f64>> = found.iter().map(|each| each.value_in(&unit)).collect();
        let mut values = values.ok_or(MetricError::MixedUnits)?;
        values.sort_by(f64::total_cmp);
        let count = values.len();
        let value = match word {
            "min" => values[0],
            "max" => values[count - 1],
            "mean" => values.iter().sum::<f64>() / count as f64,
            _ => (values[(count - 1) / 2] + values[count / 2]) / 2.0,
        };
        Ok(Measurement { value, unit })
    }
}
