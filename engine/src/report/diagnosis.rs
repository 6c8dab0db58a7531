//! What is known of a culprit's cause. The JSON is public: add fields, and rename none.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::history::short;

/// A field is absent if its step was not asked for, or found nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Diagnosis {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<Code>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pass: Option<GuiltyPass>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reduced: Option<Reduced>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revert: Option<Revert>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub newest: Option<Newest>,
    /// How to run the repro without Bisectrix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
}

/// The generated code on the two sides of the change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Code {
    /// From `good` to `bad`, without what differs only in numbering. Absent unless there are both.
    pub diff: Option<String>,
    /// Absent where there is no such revision, or it makes no code.
    pub good: Option<Listing>,
    pub bad: Option<Listing>,
    pub statistics: Vec<Statistic>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Listing {
    pub revision: String,
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Statistic {
    pub name: String,
    pub good: Option<u64>,
    pub bad: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GuiltyPass {
    pub name: String,
    /// Its place among the passes that can be skipped. Absent for a crash in one that cannot.
    pub number: Option<u32>,
    /// What it ran on, such as a function.
    pub unit: Option<String>,
    /// How it is known, in words.
    pub proof: String,
    /// The IR that it was given.
    pub before: Option<String>,
    /// The IR that it made.
    pub after: Option<String>,
    /// From `before` to `after`.
    pub diff: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Reduced {
    pub name: String,
    pub text: String,
    pub original_lines: usize,
    /// The symptom is a wrong result, and the smaller repro may no longer have a right one.
    pub possibly_undefined: bool,
    /// The time ran out, so it may shrink further.
    pub timed_out: bool,
    pub seconds: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Revert {
    pub result: RevertResult,
    /// The commit that the culprit was reverted on.
    pub onto: String,
    /// It applies to `onto`.
    pub patch: Option<String>,
    /// The files that could not be reverted, and are not in the patch.
    pub conflicts: Vec<String>,
    /// How it failed, if it applied and could not be tested.
    pub detail: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RevertResult {
    Cures,
    DoesNotCure,
    Conflicts,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Newest {
    pub toolchain: String,
    pub revision: String,
    /// Absent if it cannot be tested, or fails in another way.
    pub still_shows: Option<bool>,
}

impl Diagnosis {
    pub fn is_empty(&self) -> bool {
        *self == Diagnosis::default()
    }

    /// What should stand beside the headline.
    pub fn doubt(&self) -> Option<&'static str> {
        let does_not_cure = self.revert.as_ref().is_some_and(|revert| revert.result == RevertResult::DoesNotCure);
        does_not_cure.then_some("warning: reverting it does not fix the bad revision")
    }

    /// Each result in a line, with its name.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let facts = [
            ("Pass", self.pass.as_ref().map(GuiltyPass::describe)),
            ("Code", self.code.as_ref().and_then(Code::describe)),
            ("Reduced", self.reduced.as_ref().map(Reduced::describe)),
            ("Revert", self.revert.as_ref().map(Revert::describe)),
            ("Newest", self.newest.as_ref().map(Newest::describe)),
        ];
        facts.into_iter().filter_map(|(name, fact)| Some((name, fact?))).collect()
    }
}

impl GuiltyPass {
    pub fn title(&self) -> String {
        self.unit.as_ref().map_or(self.name.clone(), |unit| format!("{} on {unit}", self.name))
    }

    fn describe(&self) -> String {
        let number = self.number.map_or(String::new(), |number| format!(", pass number {number}"));
        format!("{}{number} ({})", self.title(), self.proof)
    }
}

impl Statistic {
    pub fn title(&self) -> String {
        self.name.replace('_', " ")
    }
}

impl Code {
    fn describe(&self) -> Option<String> {
        let diff = self.diff.as_ref()?;
        if diff.is_empty() {
            return Some("the same on both sides, apart from numbering".into());
        }
        let count = |sign| diff.lines().skip(2).filter(|line| line.starts_with(sign)).count();
        let changes = self.statistics.iter().filter_map(|figure| {
            let (good, bad) = figure.good.zip(figure.bad).filter(|(good, bad)| good != bad)?;
            Some(format!("; {} {good} → {bad}", figure.title()))
        });
        Some(format!("lines removed {}, added {}{}", count('-'), count('+'), changes.collect::<String>()))
    }
}

impl Reduced {
    fn describe(&self) -> String {
        let mut text = format!("{}, from {} lines to {}", self.name, self.original_lines, self.text.lines().count());
        if self.timed_out {
            text += ", when the time ran out";
        }
        if self.possibly_undefined {
            text += "; check that it has no undefined behaviour";
        }
        text
    }
}

impl Revert {
    fn describe(&self) -> String {
        let (onto, files) = (short(&self.onto), self.conflicts.join(", "));
        let left_out = if files.is_empty() { String::new() } else { format!(", with {files} left as it is") };
        match (self.result, &self.detail) {
            (RevertResult::Cures, _) => format!("removes the symptom from {onto}{left_out}"),
            (RevertResult::DoesNotCure, _) => {
                format!("does not remove the symptom from {onto}, so a later commit causes it too")
            }
            (RevertResult::Conflicts, Some(detail)) => format!("conflicts with {onto}{left_out}: {detail}"),
            (RevertResult::Conflicts, None) => format!("conflicts with {onto} in {files}"),
        }
    }
}

impl Newest {
    fn describe(&self) -> String {
        let result = match self.still_shows {
            Some(true) => "still shows the symptom",
            Some(false) => "no longer shows the symptom",
            None => "cannot be tested, or fails in another way",
        };
        format!("{} {} {result}", self.toolchain, short(&self.revision))
    }
}
