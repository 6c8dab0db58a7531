//! The outcome of a run, and the runs that a symptom is learned from.

use std::sync::{Arc, OnceLock};

use super::error_lines::{Line, has_reported_words};
use super::failed_run::FailedRun;
use super::output::{combined_output, without_code};
use super::rows::Output;
use crate::search::hints::Mentions;
use crate::spec::CompiledCheck;
use crate::task::{Exit, Phase, Step};

/// Runs that ended and printed alike share one, so that each output is read once.
pub struct Sample {
    pub steps: Vec<Step>,
    pub(super) failure: Option<FailedRun>,
    rows: OnceLock<Arc<Output>>,
    lines_of_right_run: OnceLock<Vec<Line>>,
    mentions: OnceLock<Mentions>,
}

pub struct Examples<'a> {
    pub good: RunsOfEnd<'a>,
    pub bad: RunsOfEnd<'a>,
    /// For each other revision, some of its different runs.
    pub others: Vec<Vec<&'a Sample>>,
}

#[derive(Default)]
pub struct RunsOfEnd<'a> {
    pub revision: &'a str,
    pub samples: Vec<&'a Sample>,
}

impl Sample {
    /// `steps` must not be empty.
    pub fn new(steps: Vec<Step>, check: &CompiledCheck) -> Self {
        let failure = FailedRun::of(&steps, check);
        Sample { failure, steps, rows: OnceLock::new(), lines_of_right_run: OnceLock::new(), mentions: OnceLock::new() }
    }

    pub fn last(&self) -> &Step {
        &self.steps[self.steps.len() - 1]
    }

    pub fn cannot_test(&self) -> bool {
        matches!(self.last().phase, Phase::Smoke | Phase::Setup) || self.last().exit == Exit::CANNOT_TEST
    }

    /// By its exit, and by the job's `expect` and `passes_with`.
    pub fn is_right(&self) -> bool {
        !self.cannot_test() && self.failure.is_none()
    }

    pub fn output(&self) -> String {
        combined_output(&self.steps)
    }

    /// Whether the run is recognisably the failure that someone quoted from another machine. A crash or a hang
    /// always is, since a shell or the reporter describes it in words of their own.
    pub fn matches_report(&self, reported: &str) -> bool {
        !matches!(self.last().exit.decoded(), Exit::Code(_)) || has_reported_words(reported, &self.output())
    }

    pub fn mentions(&self) -> &Mentions {
        self.mentions.get_or_init(|| Mentions::in_text(&self.output()))
    }

    /// Whether it was stopped for taking too much time, memory or the like.
    pub fn has_hit_a_limit(&self) -> bool {
        !matches!(self.last().exit, Exit::Code(_) | Exit::Signal(_))
    }

    /// Nothing, if it is right or did not get as far as the repro.
    pub(super) fn failed_run(&self) -> Option<&FailedRun> {
        self.failure.as_ref().filter(|_| !self.cannot_test())
    }

    pub(super) fn rows(&self) -> &Arc<Output> {
        self.rows.get_or_init(|| Arc::new(Output::of(&without_code(&self.steps))))
    }

    /// The lines that would be taken for the error, had it failed.
    pub(super) fn lines_of_right_run(&self) -> &[Line] {
        let of_step = |step| FailedRun::new(step, &[]).lines().cloned().collect::<Vec<Line>>();
        self.lines_of_right_run.get_or_init(|| self.steps.iter().flat_map(of_step).collect())
    }
}

/// Each different run with how often it came, commonest first.
pub fn distinct<'a>(runs: impl Iterator<Item = &'a Sample>) -> Vec<(&'a Sample, usize)> {
    let mut counted: Vec<(&Sample, usize)> = Vec::new();
    for sample in runs {
        match counted.iter_mut().find(|(known, _)| std::ptr::eq(*known, sample)) {
            Some((_, count)) => *count += 1,
            None => counted.push((sample, 1)),
        }
    }
    counted.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    counted
}
