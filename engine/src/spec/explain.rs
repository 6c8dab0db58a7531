//! The steps that go on from a culprit to its cause.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::input::{InputError, suggest};
use crate::refuse;

/// In the order in which they are taken, which puts those that may need a build last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExplainStep {
    Code,
    Pass,
    Reduce,
    Revert,
    Newest,
}

impl ExplainStep {
    pub const ALL: [ExplainStep; 5] = [Self::Code, Self::Pass, Self::Reduce, Self::Revert, Self::Newest];
    pub const DEFAULT: [ExplainStep; 2] = [Self::Code, Self::Pass];

    pub fn name(self) -> &'static str {
        match self {
            Self::Code => "code",
            Self::Pass => "pass",
            Self::Reduce => "reduce",
            Self::Revert => "revert",
            Self::Newest => "newest",
        }
    }
}

/// `all`, `none`, or some of `code`, `pass`, `reduce`, `revert` and `newest`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected \"all\" or a list of steps")]
pub enum Explain {
    /// With commas between them.
    Words(String),
    List(Vec<String>),
}

impl Explain {
    pub fn all() -> Self {
        Explain::Words("all".into())
    }

    pub fn steps(&self) -> Result<Vec<ExplainStep>, InputError> {
        let text = match self {
            Explain::Words(text) => text.to_lowercase(),
            Explain::List(words) => words.join(",").to_lowercase(),
        };
        let mut steps = Vec::new();
        for word in text.split([',', ' ']).filter(|word| !["", "none"].contains(word)) {
            match ExplainStep::ALL.into_iter().find(|step| step.name() == word) {
                Some(step) => steps.push(step),
                None if word == "all" => steps.extend(ExplainStep::ALL),
                None => {
                    let known = [&ExplainStep::ALL.map(ExplainStep::name)[..], &["all", "none"]].concat();
                    refuse!("`explain` has no step {word:?}; {}", suggest(word, &known))
                }
            }
        }
        steps.sort();
        steps.dedup();
        Ok(steps)
    }

    /// The shortest way to ask for these steps. Nothing, for the default.
    pub(super) fn words_for(steps: &[ExplainStep]) -> Option<String> {
        match steps {
            [] => Some("none".into()),
            _ if steps == ExplainStep::DEFAULT => None,
            _ if steps == ExplainStep::ALL => Some("all".into()),
            _ => Some(steps.iter().map(|step| step.name()).collect::<Vec<_>>().join(",")),
        }
    }
}
