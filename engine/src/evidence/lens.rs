//! The symptom that two stacks teach, and what every run says under it.

use super::{Evidence, RunRecord, Tried};
use crate::point::Point;
use crate::symptom::{End, Measurement, MetricError, Reading, Rules, Sample, Symptom};

/// The job's bad stack, and the one that it is compared with once there is one.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Teachers {
    pub good: Option<Point>,
    pub bad: Point,
}

/// All of it is derived from the evidence, and kept to save reading the same output again.
#[derive(Default)]
pub struct Lens {
    pub symptom: Option<Symptom>,
    /// Measurements are given in the first unit that the good end printed.
    pub unit: String,
    learned_from: Option<(usize, usize, usize)>,
    pub(super) readings: Vec<Reading>,
    pub(super) measurements: Vec<Result<Measurement, MetricError>>,
}

impl Lens {
    /// Brings the symptom, and the reading of every run, up to date.
    pub fn focus(&mut self, evidence: &Evidence, rules: &Rules, teachers: &Teachers) {
        let (good, bad) = (teachers.good.as_ref(), Some(&teachers.bad));
        let runs = |point: Option<&Point>| -> &[RunRecord] {
            point.and_then(|point| evidence.tried(point)).map_or(&[], |tried| &tried.runs)
        };
        let basis = Some((runs(good).len(), runs(bad).len(), evidence.stacks.len()));
        if rules.metric.is_none() && basis != self.learned_from {
            let sample = |run: &RunRecord| &evidence.samples[run.sample];
            let end = |point| {
                let has_fresh = runs(point).iter().any(|run| run.fresh);
                let runs = runs(point).iter().filter(|run| run.fresh || !has_fresh).map(sample).collect();
                End { id: point.and_then(|point: &Point| point.parts.first()).map_or("", |part| &part.revision), runs }
            };
            // Other flags print other things, which says nothing of what is noise.
            let is_between = |(point, _): &(&Point, &Tried)| {
                let Point { flags, env, control, .. } = &teachers.bad;
                (&point.flags, &point.env, &point.control) == (flags, env, control)
                    && ![good, bad].contains(&Some(point))
            };
            let between = evidence.stacks.iter().filter(is_between);
            let between: Vec<&Sample> = between.filter_map(|(_, tried)| tried.runs.first()).map(sample).collect();
            let symptom = rules.learn(&end(good), &end(bad), &between);
            if symptom != self.symptom {
                self.readings.clear();
            }
            (self.symptom, self.learned_from) = (symptom, basis);
        }
        for sample in &evidence.samples[self.readings.len()..] {
            self.readings.push(rules.read(self.symptom.as_ref(), sample));
            self.measurements.extend(rules.metric.as_ref().map(|metric| metric.measure(&sample.output())));
        }
        let right = runs(good).iter().chain(runs(bad)).filter(|run| self.readings[run.sample] == Reading::Clean);
        let first = right.filter_map(|run| self.measurements.get(run.sample)).flatten().next();
        self.unit = first.map(|measurement| measurement.unit.clone()).unwrap_or_default();
    }

    pub(super) fn value(&self, run: &RunRecord) -> Option<f64> {
        self.measurements.get(run.sample)?.as_ref().ok()?.value_in(&self.unit)
    }
}
