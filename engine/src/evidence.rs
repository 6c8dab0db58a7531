//! The observations so far, filed by revision, and what they say under the job's symptom.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use crate::history::History;
use crate::search::{Costs, Standing, Standings};
use crate::symptom::{End, Measurement, MetricError, Reading, Rules, Sample, Symptom};
use crate::task::{Attempt, Build, Built, Step};

#[derive(Default)]
pub struct Evidence {
    records: BTreeMap<u32, Record>,
    samples: Vec<Sample>,
    sample_by_hash: HashMap<u64, usize>,
    runs: usize,
    /// What follows is derived from the above, and kept to save reading the same output again.
    symptom: Option<Symptom>,
    learned_from: Option<(usize, usize, usize)>,
    readings: Vec<Reading>,
    measurements: Vec<Result<Measurement, MetricError>>,
}

#[derive(Default)]
pub struct Record {
    /// The build to run now.
    pub built: Option<Built>,
    /// Runs count only on the best kind of build that the revision has had.
    pub had_fresh_build: bool,
    /// A reused work tree failed to build it.
    pub needs_fresh_build: bool,
    pub failed_builds: u32,
    pub failure: Option<String>,
    runs: Vec<RunRecord>,
}

struct RunRecord {
    sample: usize,
    seconds: f64,
    fresh: bool,
    order: usize,
}

impl Record {
    fn runs(&self, trust_reused_trees: bool) -> impl Iterator<Item = &RunRecord> {
        self.runs.iter().filter(move |run| run.fresh || trust_reused_trees && !self.had_fresh_build)
    }
}

impl Evidence {
    pub fn record(&self, revision: u32) -> Option<&Record> {
        self.records.get(&revision)
    }

    pub fn symptom(&self) -> Option<&Symptom> {
        self.symptom.as_ref()
    }

    pub fn add_build(&mut self, revision: u32, built: Built) {
        let record = self.records.entry(revision).or_default();
        if built.fresh || !record.had_fresh_build {
            record.had_fresh_build |= built.fresh;
            record.built = Some(built);
        }
    }

    pub fn add_failed_build(&mut self, revision: u32, build: &Build, message: String) {
        let record = self.records.entry(revision).or_default();
        record.needs_fresh_build = true;
        if build.fresh {
            record.failed_builds += 1;
            record.built = None;
            record.had_fresh_build = true;
            record.failure = Some(message);
        }
    }

    pub fn forget_build(&mut self, revision: u32) {
        self.records.entry(revision).or_default().built = None;
    }

    /// `seconds` is what the attempt cost the job, which includes the worker's own overhead.
    pub fn add_run(&mut self, revision: u32, build_key: &str, attempt: Attempt, seconds: f64) {
        let sample = self.intern(attempt.steps);
        let record = self.records.entry(revision).or_default();
        let fresh = record.built.as_ref().is_some_and(|built| built.fresh && built.key == build_key);
        record.runs.push(RunRecord { sample, seconds, fresh, order: self.runs });
        self.runs += 1;
    }

    fn intern(&mut self, steps: Vec<Step>) -> usize {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&steps);
        self.sample_by_hash.get(&hash).copied().filter(|&known| self.samples[known].steps == steps).unwrap_or_else(
            || {
                self.samples.push(Sample::new(steps));
                self.sample_by_hash.insert(hash, self.samples.len() - 1);
                self.samples.len() - 1
            },
        )
    }

    pub fn samples_of(&self, revision: u32) -> Vec<&Sample> {
        let runs = self.record(revision).into_iter().flat_map(|record| record.runs(true));
        runs.map(|run| &self.samples[run.sample]).collect()
    }

    /// A run of the revision that reads as `wanted`.
    pub fn sample_reading(&self, revision: u32, wanted: Reading) -> Option<&Sample> {
        let mut runs = self.record(revision)?.runs(true);
        runs.find(|run| self.readings.get(run.sample) == Some(&wanted)).map(|run| &self.samples[run.sample])
    }

    /// One line on why a revision has no verdict.
    pub fn why_untestable(&self, rules: &Rules, revision: u32) -> String {
        let failure = self.record(revision).and_then(|record| record.failure.clone());
        let run = self.sample_reading(revision, Reading::Other).or(self.sample_reading(revision, Reading::CannotTest));
        let unmeasured =
            || self.measurements_of(revision).find_map(|found| found.as_ref().err()).map(|error| format!("it {error}"));
        let why = run.map(|run| rules.describe_run(run)).or(failure).or_else(unmeasured);
        why.unwrap_or_else(|| format!("it {}", MetricError::MixedUnits))
    }

    /// Brings the symptom, and the reading of every run, up to date.
    pub fn judge(&mut self, rules: &Rules, history: &History) {
        let count = |revision| self.record(revision).map_or(0, |record| record.runs.len());
        let tried = self.records.values().filter(|record| !record.runs.is_empty()).count();
        let basis = Some((count(history.good), count(history.bad), tried));
        if rules.metric.is_none() && basis != self.learned_from {
            let end = |revision| End { id: &history.at(revision).id, runs: self.samples_of(revision) };
            let between = self.records.iter().filter(|(revision, _)| ![history.good, history.bad].contains(revision));
            let between: Vec<&Sample> =
                between.filter_map(|(_, record)| record.runs.first()).map(|run| &self.samples[run.sample]).collect();
            let symptom = rules.learn(&end(history.good), &end(history.bad), &between);
            if symptom != self.symptom {
                self.readings.clear();
            }
            (self.symptom, self.learned_from) = (symptom, basis);
        }
        for sample in &self.samples[self.readings.len()..] {
            self.readings.push(rules.read(self.symptom.as_ref(), sample));
            self.measurements.extend(rules.metric.as_ref().map(|metric| metric.measure(&sample.output())));
        }
    }

    /// What the metric says of each of a revision's right runs.
    pub fn measurements_of(&self, revision: u32) -> impl Iterator<Item = &Result<Measurement, MetricError>> {
        let runs = self.record(revision).into_iter().flat_map(|record| record.runs(true));
        runs.filter(|run| self.readings[run.sample] == Reading::Clean)
            .filter_map(|run| self.measurements.get(run.sample))
    }

    /// Measurements are given in the first unit that the good end printed.
    pub fn unit(&self, history: &History) -> &str {
        let ends = self.measurements_of(history.good).chain(self.measurements_of(history.bad));
        ends.flatten().next().map_or("", |measurement| &measurement.unit)
    }

    /// Whether no revision has behaved differently when built again in a fresh work tree.
    pub fn reused_trees_are_sound(&self, history: &History) -> bool {
        let unit = self.unit(history);
        let value = |run: &RunRecord| self.measurements.get(run.sample)?.as_ref().ok()?.value_in(unit);
        let mean = |runs: &[&RunRecord]| {
            let values: Vec<f64> = runs.iter().filter_map(|run| value(run)).collect();
            values.iter().sum::<f64>() / values.len() as f64
        };
        let end_mean = |end| self.record(end).map_or(f64::NAN, |record| mean(&record.runs.iter().collect::<Vec<_>>()));
        self.records.values().filter(|record| record.had_fresh_build && record.runs.iter().any(|run| !run.fresh)).all(
            |record| {
                let (fresh, reused): (Vec<_>, Vec<_>) = record.runs.iter().partition(|run| run.fresh);
                let shows = |runs: &[&RunRecord]| runs.iter().any(|run| self.readings[run.sample] == Reading::Shown);
                let moved =
                    (mean(&fresh) - mean(&reused)).abs() > (end_mean(history.good) - end_mean(history.bad)).abs() / 2.0;
                fresh.len() < reused.len() || shows(&fresh) == shows(&reused) && !moved
            },
        )
    }

    pub fn standings(&self, rules: &Rules, history: &History) -> Standings {
        let trust_reused_trees = self.reused_trees_are_sound(history);
        let unit = self.unit(history);
        let standing = |record: &Record| {
            let mut standing = Standing {
                built: record.built.as_ref().is_some_and(|built| built.fresh || trust_reused_trees),
                fresh: record.had_fresh_build,
                failed_builds: record.failed_builds,
                ..Standing::default()
            };
            for run in record.runs(trust_reused_trees) {
                standing.seconds += run.seconds;
                match self.readings[run.sample] {
                    Reading::Clean if rules.metric.is_some() => {
                        match self.measurements[run.sample].as_ref().ok().and_then(|found| found.value_in(unit)) {
                            Some(value) => standing.values.push((run.order, value)),
                            None => standing.others += 1,
                        }
                    }
                    Reading::Clean => standing.tally.clean += 1,
                    Reading::Shown => standing.tally.shown += 1,
                    Reading::Other => standing.others += 1,
                    Reading::CannotTest => standing.refusals += 1,
                }
            }
            standing
        };
        self.records.iter().map(|(&revision, record)| (revision, standing(record))).collect()
    }

    /// Medians, since one task that waited its turn behind a long build says nothing of the next.
    pub fn costs(&self) -> Costs {
        let median = |values: &mut dyn Iterator<Item = f64>| {
            let mut values: Vec<f64> = values.collect();
            let middle = values.len().checked_sub(1)? / 2;
            Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
        };
        let builds = || self.records.values().filter_map(|record| record.built.as_ref());
        let build = |wanted: &dyn Fn(&Built) -> bool| median(&mut builds().filter(|b| wanted(b)).map(|b| b.seconds));
        let run = |reading| {
            let runs = self.records.values().flat_map(|record| &record.runs);
            median(&mut runs.filter(|run| self.readings[run.sample] == reading).map(|run| run.seconds))
        };
        Costs::new(
            build(&|built| !built.prebuilt && !built.fresh).or_else(|| build(&|built| !built.prebuilt)),
            build(&|built| built.prebuilt),
            run(Reading::Clean),
            run(Reading::Shown),
        )
    }
}
