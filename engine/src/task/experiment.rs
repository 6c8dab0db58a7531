//! Runs that lead to a culprit or explain it, in place of the repro as the job gave it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A limit that no run reaches, so that every pass runs and is listed.
pub const ALL_PASSES: u32 = 1_000_000_000;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Experiment {
    /// The repro, with only so many of the passes that can be skipped.
    PassLimit(u32),
    /// The repro without the passes of this name, if the recipe can leave them out.
    WithoutPass(String),
    /// The repro, with this text in its file.
    Repro(String),
    /// The recipe's `code`.
    Code,
    /// The same, just before the pass with this number.
    CodeBeforePass(u32),
    CodeAfterPass(u32),
    /// The recipe's `command`.
    Command,
    /// See [`super::Reduction`].
    Reduce,
    /// The smoke test and the repro, to learn which lines of this layer only the repro executes.
    Coverage(String),
}

impl Experiment {
    /// What it sets `$PASS_LIMIT` to.
    pub fn pass_limit(&self) -> Option<u32> {
        match *self {
            Experiment::PassLimit(limit) | Experiment::CodeAfterPass(limit) => Some(limit),
            Experiment::CodeBeforePass(number) => Some(number.saturating_sub(1)),
            _ => None,
        }
    }

    /// It follows a revision's name in a task's title.
    pub fn title(&self) -> String {
        match self {
            Experiment::PassLimit(ALL_PASSES) => "to list its passes".into(),
            Experiment::PassLimit(limit) => format!("up to pass {limit}"),
            Experiment::WithoutPass(name) => format!("without {name}"),
            Experiment::Repro(_) => "on the reduced repro".into(),
            Experiment::Code => "for its code".into(),
            Experiment::CodeBeforePass(number) => format!("for its code before pass {number}"),
            Experiment::CodeAfterPass(number) => format!("for its code after pass {number}"),
            Experiment::Command => "for its command".into(),
            Experiment::Reduce => "to reduce the repro".into(),
            Experiment::Coverage(_) => "for coverage".into(),
        }
    }
}

/// One line that the recipe's `passes` matched.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Pass {
    pub number: u32,
    pub name: String,
    /// What it ran on, such as a function.
    pub unit: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Passes {
    /// The highest number.
    pub count: u32,
    /// Under [`ALL_PASSES`], the first many. Under another limit, those with that number: several, if several programs ran.
    pub listed: Vec<Pass>,
}
