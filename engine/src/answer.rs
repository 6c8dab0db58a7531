//! The one type for "an answer, or more work", which every question in the engine returns.

use crate::report::{ErrorKind, Outcome};
use crate::spec::input::InputError;
use crate::task::Plan;

/// With `?`, the first question that the evidence does not answer ends the decision, and says what to run.
///
/// `Work` is a [`Plan`] of tasks in the stages. Inside one search it is the revisions to probe.
pub type Answer<T, Work = Plan> = Result<T, NoAnswer<Work>>;

#[derive(Debug)]
pub enum NoAnswer<Work = Plan> {
    /// Ask again after this work.
    NeedsWork(Work),
    /// No work can answer it. Passed on from a stage, it ends the job with no culprit; see [`optional`].
    Stopped(StopReason),
}

#[derive(Debug, Clone)]
pub struct StopReason {
    /// The job's outcome, if it ends here.
    pub outcome: Outcome,
    /// For people. Code looks at `cause`.
    pub message: String,
    pub cause: Cause,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cause {
    /// The good end behaves like the bad one.
    EndsAlike,
    GoodEndUntestable,
    /// The job may start no more work: its budget is spent, it was cancelled, or it harms GPUs.
    Halted,
    /// No worker has the GPU of a control.
    NoWorker,
    Error(ErrorKind),
    Other,
}

impl StopReason {
    pub fn new(outcome: Outcome, message: impl Into<String>) -> Self {
        StopReason { outcome, message: message.into(), cause: Cause::Other }
    }

    pub fn inconclusive(message: impl Into<String>) -> Self {
        StopReason::new(Outcome::Inconclusive, message)
    }

    pub fn error(kind: ErrorKind, message: impl Into<String>) -> Self {
        StopReason::new(Outcome::Error, message).because(Cause::Error(kind))
    }

    pub fn because(self, cause: Cause) -> Self {
        StopReason { cause, ..self }
    }

    pub fn older_good_end_may_help(&self) -> bool {
        matches!(self.cause, Cause::EndsAlike | Cause::GoodEndUntestable)
    }

    pub fn error_kind(&self) -> Option<ErrorKind> {
        match self.cause {
            Cause::Error(kind) => Some(kind),
            _ => None,
        }
    }
}

/// Stops with the outcome `inconclusive`.
pub fn stop<T, Work>(message: impl Into<String>) -> Answer<T, Work> {
    Err(StopReason::inconclusive(message).into())
}

/// For an answer that the job can do without: a stop becomes `None`, and work is still passed on.
pub fn optional<T, Work>(answer: Answer<T, Work>) -> Answer<Option<T>, Work> {
    match answer {
        Err(NoAnswer::Stopped(_)) => Ok(None),
        answer => answer.map(Some),
    }
}

impl<Work> From<StopReason> for NoAnswer<Work> {
    fn from(reason: StopReason) -> Self {
        NoAnswer::Stopped(reason)
    }
}

impl<Work> From<InputError> for NoAnswer<Work> {
    fn from(error: InputError) -> Self {
        StopReason::error(ErrorKind::Input, error.0).into()
    }
}
