//! The kinds of symptom, behind one interface: learn one from the ends, read a run by it, describe it.

use regex::Regex;

use super::baseline::Baseline;
use super::departure::Level;
use super::difference::{Difference, forms};
use super::failure::Failure;
use super::measurement::Measurement;
use super::output::{combined_output, without_code};
use super::reading::Reading;
use super::sample::{Examples, RunsOfEnd, Sample};
use crate::spec::CompiledCheck;
use crate::task::Exit;

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Symptom {
    /// The ends have not been seen to differ.
    #[default]
    Unknown,
    /// The output matches the job's `fails_with`.
    Pattern {
        /// A pattern that is about a message is not looked for in generated code, which has the same names in it.
        is_in_code: bool,
    },
    Failure {
        failure: Failure,
        /// What the good end prints, where another result before the failure may be the same bug.
        results: Option<Baseline>,
    },
    Difference(Difference),
    Measurement(Measurement),
}

impl Symptom {
    /// The kind that the job's check asks for, or else whatever best tells the bad end from the good one.
    pub fn learn(check: &CompiledCheck, examples: &Examples) -> Symptom {
        if let Some(metric) = &check.metric {
            return Symptom::Measurement(Measurement::learn(metric, examples));
        }
        if check.fails_with.is_some() {
            let is_in_message = examples.bad.samples.iter().any(|sample| matches_pattern(check, sample, false));
            return Symptom::Pattern { is_in_code: !is_in_message };
        }
        let contrast = |symptom: &Symptom| symptom.rate(check, &examples.bad) - symptom.rate(check, &examples.good);
        // In reverse, so that the earliest wins a tie.
        let failures = Failure::candidates(examples).into_iter().rev();
        let failures = failures.map(|failure| Symptom::Failure { failure, results: None });
        let failure = failures.max_by(|a, b| contrast(a).total_cmp(&contrast(b))).unwrap_or_default();
        // A failure of the bad end outranks a difference in output, however steady, until it proves to be a stray.
        if check.looks_at_output() {
            return failure;
        }
        let is_stray = failure.is_stray(check, examples);
        match failure {
            _ if is_stray => Difference::learn(examples, check.tolerance).map_or(failure, Symptom::Difference),
            Symptom::Failure { failure, .. } if !check.judges_itself => {
                Symptom::Failure { failure, results: results_to_watch(check, examples) }
            }
            _ => failure,
        }
    }

    pub fn read(&self, check: &CompiledCheck, sample: &Sample) -> Reading {
        if sample.cannot_test() {
            return Reading::CannotTest;
        }
        let has_failed = sample.failure.is_some();
        let shown_if = |is_shown: bool| match (is_shown, has_failed) {
            (true, _) => Reading::Shown,
            (false, true) => Reading::Other,
            (false, false) => Reading::Clean,
        };
        match self {
            Symptom::Unknown => shown_if(false),
            Symptom::Pattern { is_in_code } => shown_if(matches_pattern(check, sample, *is_in_code)),
            Symptom::Failure { failure, results } => match (&sample.failure, results) {
                (Some(run), _) if failure.dwarfs(run) => Reading::Clean,
                (Some(run), _) => shown_if(failure.matches(run)),
                (None, Some(right)) if right.departure(sample, Level::Results).is_some() => Reading::OtherResult,
                (None, _) => Reading::Clean,
            },
            Symptom::Difference(_) | Symptom::Measurement(_) if has_failed => Reading::Other,
            Symptom::Difference(difference) => difference.read(sample),
            Symptom::Measurement(measurement) => {
                check.metric.as_ref().map_or(Reading::Clean, |metric| measurement.read(metric, sample))
            }
        }
    }

    pub fn describe(&self, check: &CompiledCheck, examples: &Examples) -> Option<String> {
        match self {
            Symptom::Unknown => None,
            Symptom::Pattern { .. } => {
                Some(format!("the output matches: {}", check.fails_with.as_ref().map(Regex::as_str)?))
            }
            Symptom::Failure { failure, .. } => Some(failure.describe(check.passes_with.as_ref())),
            Symptom::Difference(difference) => Some(difference.describe()),
            Symptom::Measurement(measurement) => measurement.describe(check.metric.as_ref()?, examples),
        }
    }

    /// What a run that exits 0 is compared with, and how closely.
    pub(super) fn baseline(&self) -> Option<(&Baseline, Level)> {
        match self {
            Symptom::Failure { results, .. } => Some((results.as_ref()?, Level::Results)),
            Symptom::Difference(difference) => Some(difference.baseline()),
            _ => None,
        }
    }

    /// Of the values in [`Reading::Measured`]. Empty if they have none.
    pub fn unit(&self) -> &str {
        match self {
            Symptom::Measurement(measurement) => &measurement.unit,
            _ => "",
        }
    }

    fn times_shown(&self, check: &CompiledCheck, end: &RunsOfEnd) -> usize {
        end.samples.iter().filter(|sample| self.read(check, sample) == Reading::Shown).count()
    }

    fn rate(&self, check: &CompiledCheck, end: &RunsOfEnd) -> f64 {
        self.times_shown(check, end) as f64 / end.samples.len().max(1) as f64
    }

    /// Whether it fails to tell the ends apart.
    fn is_stray(&self, check: &CompiledCheck, Examples { good, bad, .. }: &Examples) -> bool {
        const MANY_RUNS: usize = 20;
        let is_nearly_as_common_when_good = self.rate(check, bad) <= 2.0 * self.rate(check, good);
        let is_once_in_many = self.times_shown(check, bad) < 2 && bad.samples.len() >= MANY_RUNS;
        *self == Symptom::Unknown || is_nearly_as_common_when_good || is_once_in_many
    }
}

/// A crash or a hang may print nothing, so the words for how the run ended are matched too.
fn matches_pattern(check: &CompiledCheck, sample: &Sample, with_code: bool) -> bool {
    let Some(pattern) = &check.fails_with else { return false };
    let exit = sample.last().exit.decoded();
    let output = if with_code { sample.output() } else { combined_output(&without_code(&sample.steps)) };
    pattern.is_match(&output) || !matches!(exit, Exit::Code(_)) && pattern.is_match(&exit.to_string())
}

/// A wrong result often turns into an error when a check is added. Output that keeps changing, or that the bad end
/// prints too when it does not fail, is no such stage of the bug.
fn results_to_watch(check: &CompiledCheck, examples: &Examples) -> Option<Baseline> {
    let baseline = Baseline::learn(examples, check.tolerance).filter(|baseline| !baseline.is_listing)?;
    let other_results = forms(&baseline, Level::Results, &examples.others.concat());
    let is_on_bad_end = !forms(&baseline, Level::Results, &examples.bad.samples).is_empty();
    (other_results.len() <= 1 && !is_on_bad_end).then_some(baseline)
}

/// One line on how a run failed. Nothing, if it did not.
pub fn describe_failure(check: &CompiledCheck, sample: &Sample) -> Option<String> {
    Some(sample.failure.as_ref()?.signature(&[]).describe(check.passes_with.as_ref()))
}
