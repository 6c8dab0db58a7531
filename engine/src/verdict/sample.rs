//! The outcome of a run, and the runs that a symptom is learned from.

use std::sync::OnceLock;

use super::error_lines::has_reported_words;
use super::failed_run::FailedRun;
use super::output::combined_output;
use super::values::Values;
use crate::search::hints::Mentions;
use crate::spec::CompiledCheck;
use crate::task::{Exit, Phase, Step};

/// Runs that ended and printed alike share one, so that each output is read once.
pub struct Sample {
    pub steps: Vec<Step>,
    pub(super) failure: Option<FailedRun>,
    values: OnceLock<Values>,
    mentions: OnceLock<Mentions>,
}

pub struct Examples<'a> {
    pub good: RunsOfEnd<'a>,
    pub bad: RunsOfEnd<'a>,
    /// One run of each other revision.
    pub others: Vec<&'a Sample>,
}

#[derive(Default)]
pub struct RunsOfEnd<'a> {
    pub revision: &'a str,
    pub samples: Vec<&'a Sample>,
}

impl Sample {
    /// `steps` must not be empty.
    pub fn new(steps: Vec<Step>, check: &CompiledCheck) -> Self {
        Sample { failure: FailedRun::of(&steps, check), steps, values: OnceLock::new(), mentions: OnceLock::new() }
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

    pub(super) fn values(&self) -> &Values {
        self.values.get_or_init(|| Values::of(&self.steps))
    }
}
