//! What the first few runs of a stack show, beside what a report says.

use regex::Regex;

use super::bisection::Bisection;
use crate::answer::Answer;
use crate::search::{Probe, Probes, needs};
use crate::verdict::{Reading, Sample, describe_failure};

/// Only these are looked at, so that later runs cannot overturn the result.
const FIRST_RUNS: usize = 3;

/// From the least to the most like the report.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Seen {
    CannotTest,
    /// It fails as an incomplete repro does.
    Mistake,
    /// It fails, and not as the job says. Or it lacks the job's metric.
    OtherFailure,
    Passes,
    /// It fails, and the job does not say how it should.
    Fails,
    /// It fails as the job says.
    Reported,
}

pub struct FirstRuns {
    pub seen: Seen,
    /// It completes a sentence about the stack.
    pub summary: String,
    pub stdout: String,
    pub output: String,
}

pub fn first_runs(bisection: &Bisection, revision: u32, mistakes: Option<&Regex>) -> Answer<FirstRuns, Probes> {
    let runs: Vec<_> = bisection.view.runs(revision).take(FIRST_RUNS).collect();
    let mut best: Option<(Seen, &Sample)> = None;
    for (at, &(sample, reading)) in runs.iter().enumerate() {
        let seen = see(bisection, sample, reading, mistakes);
        let (seen, sample) = *best.insert(best.filter(|(known, _)| *known >= seen).unwrap_or((seen, sample)));
        let is_enough = match seen {
            Seen::Mistake | Seen::Fails | Seen::Reported => true,
            Seen::Passes if bisection.job.check.reported.is_none() => true,
            Seen::CannotTest => at > 0,
            Seen::Passes | Seen::OtherFailure => at + 1 == FIRST_RUNS,
        };
        if is_enough {
            let summary = summary(bisection, seen, sample);
            return Ok(FirstRuns { seen, summary, stdout: sample.last().stdout.clone(), output: sample.output() });
        }
    }
    if runs.is_empty() && bisection.stats.of(revision).is_surely_untestable() {
        let summary = format!("cannot be tested: {}", bisection.view.why_untestable(revision));
        return Ok(FirstRuns { seen: Seen::CannotTest, summary, stdout: String::new(), output: String::new() });
    }
    needs([Probe::fresh(revision, 1)])
}

fn see(bisection: &Bisection, sample: &Sample, reading: &Reading, mistakes: Option<&Regex>) -> Seen {
    let check = &bisection.job.check;
    let is_mistake = |text: &str| mistakes.is_some_and(|mistakes| mistakes.is_match(text));
    let reported = check.reported.as_deref();
    match reading {
        Reading::CannotTest => Seen::CannotTest,
        Reading::Shown if check.fails_with.is_some() => Seen::Reported,
        Reading::Unmeasured(_) => Seen::OtherFailure,
        // An error may be caught and printed.
        _ if sample.is_right() => match reported {
            Some(reported) if sample.matches_report(reported) => Seen::Reported,
            _ => Seen::Passes,
        },
        _ if is_mistake(&sample.output()) && !reported.is_some_and(is_mistake) => Seen::Mistake,
        _ if check.fails_with.is_some() || check.metric.is_some() => Seen::OtherFailure,
        _ => match reported {
            None => Seen::Fails,
            Some(reported) if sample.matches_report(reported) => Seen::Reported,
            Some(_) => Seen::OtherFailure,
        },
    }
}

fn summary(bisection: &Bisection, seen: Seen, sample: &Sample) -> String {
    let failure = describe_failure(&bisection.view.evidence.check, sample);
    match (seen, failure) {
        (Seen::CannotTest, failure) => format!("cannot be tested: {}", failure.unwrap_or_default()),
        (Seen::OtherFailure, None) => "passes, and does not print the metric".to_owned(),
        (Seen::OtherFailure, Some(failure)) => format!("fails in another way than was reported: {failure}"),
        (Seen::Reported, None) => "prints what was reported".to_owned(),
        (Seen::Reported, Some(failure)) => format!("fails as was reported: {failure}"),
        (_, Some(failure)) => format!("fails: {failure}"),
        (_, None) => "passes".to_owned(),
    }
}
