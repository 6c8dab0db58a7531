//! Learns the symptom from two stacks, and reads every run by it.

use super::record::Evidence;
use super::runs::{RunRecord, counted_runs};
use crate::search::noise::Tally;
use crate::task::Stack;
use crate::verdict::{Examples, Reading, RunsOfEnd, Symptom};

/// A few different runs of a stack show what varies by itself.
const MOST_RUNS_OF_ANOTHER: usize = 6;

/// The two stacks that the symptom is learned from.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReferencePair {
    /// Absent until there is a stack to compare the bad one with.
    pub good: Option<Stack>,
    pub bad: Stack,
}

/// All of it is derived from the evidence. It is kept so that no output is read twice.
pub struct Classifier {
    pub reference: ReferencePair,
    pub symptom: Symptom,
    learned_from: Option<ExampleCounts>,
    /// For each sample.
    readings: Vec<Reading>,
    /// See [`ReferencePair::requires_loading`].
    requires_loading: bool,
}

/// Evidence only grows, so equal counts mean equal examples.
#[derive(PartialEq)]
struct ExampleCounts {
    good_runs: usize,
    bad_runs: usize,
    surprises: usize,
}

impl ReferencePair {
    pub fn contains(&self, stack: &Stack) -> bool {
        self.bad == *stack || self.good.as_ref() == Some(stack)
    }

    /// Where the bad stack's packages load, a stack whose packages do not is untestable, whatever it prints.
    fn requires_loading(&self, evidence: &Evidence) -> bool {
        evidence.runs.load_failure(&self.bad).is_none()
    }

    pub fn examples<'a>(&'a self, evidence: &'a Evidence) -> Examples<'a> {
        let requires_loading = self.requires_loading(evidence);
        let counted = |runs| counted_runs(runs).filter(move |run| run.loaded || !requires_loading);
        let runs_of = |stack: &'a Stack| {
            let counted = counted(evidence.runs.of(stack));
            let revision = stack.layers.first().map_or("", |layer| &layer.revision);
            RunsOfEnd { revision, samples: counted.map(|run| evidence.runs.sample(run)).collect() }
        };
        let mut others = Vec::new();
        for (stack, runs) in evidence.runs.stacks() {
            // With other flags a run prints other things, which says nothing of what is noise.
            let is_run_alike =
                stack.flags == self.bad.flags && stack.env == self.bad.env && stack.control == self.bad.control;
            if is_run_alike && !self.contains(stack) {
                let mut samples: Vec<usize> = counted(runs).map(|run| run.sample).collect();
                samples.sort_unstable();
                samples.dedup();
                others.push(samples.iter().take(MOST_RUNS_OF_ANOTHER).map(|&at| &evidence.runs.samples[at]).collect());
            }
        }
        Examples { good: self.good.as_ref().map(runs_of).unwrap_or_default(), bad: runs_of(&self.bad), others }
    }
}

impl Classifier {
    pub fn new(reference: ReferencePair) -> Self {
        Classifier {
            reference,
            symptom: Symptom::Unknown,
            learned_from: None,
            readings: Vec::new(),
            requires_loading: true,
        }
    }

    /// Brings the symptom, and the reading of every run, up to date.
    pub fn update(&mut self, evidence: &Evidence) {
        self.requires_loading = self.reference.requires_loading(evidence);
        let counts = Some(ExampleCounts {
            good_runs: self.reference.good.as_ref().map_or(0, |good| evidence.runs.of(good).len()),
            bad_runs: evidence.runs.of(&self.reference.bad).len(),
            surprises: evidence.runs.surprises,
        });
        if counts != self.learned_from {
            let symptom = Symptom::learn(&evidence.check, &self.reference.examples(evidence));
            if symptom != self.symptom {
                self.readings.clear();
            }
            self.symptom = symptom;
            self.learned_from = counts;
        }
        for sample in &evidence.runs.samples[self.readings.len()..] {
            self.readings.push(self.symptom.read(&evidence.check, sample));
        }
    }

    pub fn reading(&self, run: &RunRecord) -> &Reading {
        if self.requires_loading && !run.loaded { &Reading::CannotTest } else { &self.readings[run.sample] }
    }

    pub fn tally(&self, runs: &[RunRecord]) -> Tally {
        let count = |wanted| runs.iter().filter(|run| *self.reading(run) == wanted).count() as u32;
        Tally { shown: count(Reading::Shown), clean: count(Reading::Clean) + count(Reading::OtherResult) }
    }

    pub fn describe_symptom(&self, evidence: &Evidence) -> Option<String> {
        self.symptom.describe(&evidence.check, &self.reference.examples(evidence))
    }
}
