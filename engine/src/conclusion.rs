//! How a question ends when it finds no change.

use crate::report::{ErrorKind, Outcome};

#[derive(Debug, Clone)]
pub struct Conclusion {
    pub outcome: Outcome,
    pub reason: String,
    pub error: Option<ErrorKind>,
    pub lack: Option<Lack>,
}

/// What an older good end might supply.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lack {
    /// The good end is like the bad one.
    Change,
    /// The good end cannot be tested.
    Verdict,
}

impl Conclusion {
    pub fn new(outcome: Outcome, reason: impl Into<String>) -> Self {
        Conclusion { outcome, reason: reason.into(), error: None, lack: None }
    }

    pub fn error(kind: ErrorKind, message: String) -> Self {
        Conclusion { error: Some(kind), ..Conclusion::new(Outcome::Error, message) }
    }

    pub fn out_of_time() -> Self {
        Conclusion::new(
            Outcome::Inconclusive,
            "the budget ran out before two revisions were shown to differ; raise `budget`, or lower `timeout` if the repro hangs",
        )
    }

    pub fn lacking(self, lack: Lack) -> Self {
        Conclusion { lack: Some(lack), ..self }
    }
}
