//! A number that the repro prints, such as a time.

use super::reading::{MetricError, Reading};
use super::sample::{Examples, RunsOfEnd, Sample};
use crate::report::rounded;
use crate::search::median;
use crate::spec::{Metric, Picking};
use crate::text::clipped;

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

#[derive(Debug, Clone, PartialEq)]
pub struct Measurement {
    /// Values are given in the first unit that the ends printed.
    pub unit: String,
}

#[derive(Debug, Clone)]
struct Quantity {
    value: f64,
    unit: String,
}

impl Measurement {
    pub fn learn(metric: &Metric, examples: &Examples) -> Self {
        let right_runs = examples.good.samples.iter().chain(&examples.bad.samples).filter(|sample| sample.is_right());
        let first = right_runs.map(|sample| measure(metric, &sample.output())).find_map(Result::ok);
        Measurement { unit: first.map(|quantity| quantity.unit).unwrap_or_default() }
    }

    pub fn read(&self, metric: &Metric, sample: &Sample) -> Reading {
        let quantity = measure(metric, &sample.output());
        match quantity.and_then(|quantity| quantity.value_in(&self.unit).ok_or(MetricError::OtherUnit)) {
            Ok(value) => Reading::Measured(value),
            Err(error) => Reading::Unmeasured(error),
        }
    }

    /// Nothing, until both ends are measured.
    pub fn describe(&self, metric: &Metric, examples: &Examples) -> Option<String> {
        let (good, bad) = (self.median(metric, &examples.good)?, self.median(metric, &examples.bad)?);
        let amount = |value: f64| format!("{} {}", rounded(value), self.unit).trim_end().to_owned();
        let percent = if good > 0.0 { format!(" ({:+.1}%)", (bad / good - 1.0) * 100.0) } else { String::new() };
        Some(format!("the metric goes from {} to {}{percent}", amount(good), amount(bad)))
    }

    fn median(&self, metric: &Metric, end: &RunsOfEnd) -> Option<f64> {
        median(
            end.samples
                .iter()
                .filter(|sample| sample.is_right())
                .filter_map(|sample| self.read(metric, sample).value()),
        )
    }
}

impl Quantity {
    /// The value in `unit`, if the two measure the same thing.
    fn value_in(&self, unit: &str) -> Option<f64> {
        let size = |unit: &str| UNITS.iter().find(|(names, ..)| names.contains(&unit));
        match (size(&self.unit), size(unit)) {
            _ if self.unit == unit => Some(self.value),
            (Some((_, from, own)), Some((_, to, other))) if from == to => Some(self.value * own / other),
            _ => None,
        }
    }
}

fn measure(metric: &Metric, output: &str) -> Result<Quantity, MetricError> {
    let found = all_matches(metric, output)?;
    let nth = |index: usize| found.get(index).cloned().ok_or(MetricError::Missing);
    let unit = nth(0)?.unit;
    let combine = |how: fn(Vec<f64>) -> Option<f64>| {
        let values: Option<Vec<f64>> = found.iter().map(|quantity| quantity.value_in(&unit)).collect();
        let value = how(values.ok_or(MetricError::MixedUnits)?).ok_or(MetricError::Missing)?;
        Ok(Quantity { value, unit: unit.clone() })
    };
    match metric.picking {
        Picking::Only if found.len() > 1 => Err(MetricError::Several(found.len())),
        Picking::Only => nth(0),
        Picking::Nth(index) => nth(index),
        Picking::Last => nth(found.len() - 1),
        Picking::Min => combine(|values| values.into_iter().reduce(f64::min)),
        Picking::Max => combine(|values| values.into_iter().reduce(f64::max)),
        Picking::Mean => combine(|values| Some(values.iter().sum::<f64>() / values.len() as f64)),
        Picking::Median => combine(median),
    }
}

/// The number is the first group that is not named `unit`.
fn all_matches(metric: &Metric, output: &str) -> Result<Vec<Quantity>, MetricError> {
    let group = metric.regex.capture_names().skip(1).position(|name| name != Some("unit")).unwrap_or(0) + 1;
    let mut found = Vec::new();
    for captures in metric.regex.captures_iter(output) {
        let text = captures.get(group).map_or("", |number| number.as_str().trim());
        let value = text.parse::<f64>().ok().filter(|value| value.is_finite());
        let value = value.ok_or_else(|| MetricError::NotANumber(clipped(text, 40)))?;
        let unit = captures.name("unit").map_or("", |unit| unit.as_str().trim());
        found.push(Quantity { value, unit: unit.to_owned() });
    }
    Ok(found)
}
