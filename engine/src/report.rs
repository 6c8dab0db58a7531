//! The answer to a job. Its JSON is public: add fields, and rename none.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::export::shell_line;
use crate::task::{is_hash, short};

/// The two values of [`Change::stopped`] that go without saying.
pub(crate) const NO_BUMP: &str = "the commit bumps no dependency";
pub(crate) const NO_CULPRIT: &str = "this level has no single culprit";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Report {
    pub outcome: Outcome,
    /// Why the outcome is not `found`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// With the outcome `error`: whose it is to mend.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<ErrorKind>,
    pub symptom: Option<String>,
    /// Oldest first. Empty unless the outcome is `found` or `narrowed`.
    pub changes: Vec<Change>,
    /// With the outcome `tested`: the verdict that the job asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tested: Option<Trial>,
    /// What a reader should know beside the answer.
    pub notes: Vec<String>,
    pub flags: Flags,
    /// Layers and packages that changed, and were shown not to matter.
    pub cleared: Vec<String>,
    /// Layers and packages whose changes bring the symptom only together.
    #[serde(default)]
    pub together: Vec<String>,
    #[serde(default)]
    pub controls: Vec<ControlResult>,
    pub environment: Environment,
    /// Level by level, oldest revision first.
    pub trials: Vec<Trial>,
    pub stats: Stats,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Found,
    Narrowed,
    NotReproduced,
    NeverWorked,
    NotFixed,
    Inconclusive,
    Tested,
    Cancelled,
    Error,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    Input,
    Infrastructure,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Change {
    pub kind: ChangeKind,
    pub toolchain: String,
    /// Where its commits are, if that is a web address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    pub before: Side,
    pub after: Side,
    /// Oldest first.
    pub candidates: Vec<String>,
    /// The probability that the change is among the candidates.
    pub confidence: f64,
    /// The candidates that cannot be tested, when they hide the change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub untestable: Option<Stretch>,
    /// Why `after` is not proved to have made the change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
    pub also_changed: Vec<PackageChange>,
    /// The same change one level down: a release's commit, or a commit's dependency.
    #[schema(no_recursion)]
    pub inside: Option<Box<Change>>,
    /// Why there is no `inside`.
    pub stopped: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Regression,
    Fix,
}

/// A revision on one side of a change.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Side {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cherry_picked_from: Option<String>,
    /// Which of a release's builds was installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build: Option<String>,
    /// The metric's median.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
    /// The metric's standard deviation from run to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    /// An excerpt of what a typical run printed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Stretch {
    pub first: Side,
    pub last: Side,
    pub count: usize,
    pub why: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PackageChange {
    pub name: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// The first change, tried on another GPU.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ControlResult {
    /// As the job asked for it.
    pub gpu: String,
    pub model: Option<String>,
    pub driver: Option<String>,
    /// On the change's bad side. Absent if it was not run.
    pub verdict: Option<Verdict>,
    /// On its good side.
    pub baseline: Option<Verdict>,
    /// Why it was not run, or how it failed.
    pub detail: Option<String>,
}

/// Flags, and variables as `NAME=VALUE`, that were shown to matter or not to. One in neither list was not tried without.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Flags {
    pub needed: Vec<String>,
    pub irrelevant: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Environment {
    pub gpu: Option<String>,
    pub driver: Option<String>,
    /// The processor, when the job measures something.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<String>,
    pub packages: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Trial {
    /// A revision, or the revisions of several layers that were tried together.
    pub revision: String,
    /// Whose revision it is, unless it is the job's own toolchain's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub toolchain: Option<String>,
    pub verdict: Verdict,
    pub runs: u32,
    /// How many of the runs showed the symptom.
    pub showed: u32,
    /// How it failed, for `other` and `unbuildable`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Good,
    Bad,
    Other,
    Unbuildable,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Stats {
    /// Builds and installs that this job really did, the two ends and failed builds included.
    pub builds: u32,
    pub cached: u32,
    pub runs: u32,
    pub seconds: f64,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Verdict::Good => "good",
            Verdict::Bad => "bad",
            Verdict::Other => "other",
            Verdict::Unbuildable => "unbuildable",
        })
    }
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        match self {
            Outcome::Found => "found",
            Outcome::Narrowed => "narrowed",
            Outcome::NotReproduced => "not_reproduced",
            Outcome::NeverWorked => "never_worked",
            Outcome::NotFixed => "not_fixed",
            Outcome::Inconclusive => "inconclusive",
            Outcome::Tested => "tested",
            Outcome::Cancelled => "cancelled",
            Outcome::Error => "error",
        }
    }
}

impl Change {
    /// It and each level inside it.
    pub fn levels(&self) -> impl Iterator<Item = &Change> {
        std::iter::successors(Some(self), |change| change.inside.as_deref())
    }

    /// The deepest level that is proved.
    pub fn answer(&self) -> &Change {
        self.levels().filter(|level| level.doubt.is_none()).last().unwrap_or(self)
    }

    /// `quote` wraps each name that came from outside.
    pub fn headline(&self, quote: impl Fn(&str) -> String) -> String {
        let (what, unit) = (self.kind.side_names().1, self.unit());
        format!("{what} {unit} of {}: {}", quote(&self.toolchain), quote(short(&self.after.id)))
    }

    /// Why it is not proved, and why nothing is inside it, where a reader would wonder.
    pub fn remarks(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let is_open = self.doubt.iter().filter(|_| self.inside.is_some() || self.candidates.len() == 1);
        let passed_on = is_open.map(|doubt| ("Not proved", doubt));
        let stopped = self.stopped.iter().filter(|why| ![NO_BUMP, NO_CULPRIT].contains(&why.as_str()));
        passed_on.chain(stopped.map(|why| ("No deeper", why)))
    }

    pub fn unit(&self) -> &'static str {
        if self.after.subject.is_some() || is_hash(&self.after.id) { "commit" } else { "release" }
    }

    /// As a percentage, rounded down.
    pub fn confidence_text(&self) -> String {
        format!("{}%", ((self.confidence * 1e4).floor() / 100.0).min(99.99))
    }
}

impl Report {
    /// A report with no evidence in it.
    pub fn bare(outcome: Outcome, reason: Option<String>) -> Self {
        Report {
            outcome,
            reason,
            error: None,
            symptom: None,
            changes: Vec::new(),
            tested: None,
            notes: Vec::new(),
            flags: Flags::default(),
            cleared: Vec::new(),
            together: Vec::new(),
            controls: Vec::new(),
            environment: Environment::default(),
            trials: Vec::new(),
            stats: Stats::default(),
        }
    }

    /// What to write above one level of a change, unless it is all that the report has.
    pub fn heading(&self, level: &Change, depth: usize, quote: impl Fn(&str) -> String) -> Option<String> {
        let is_alone = self.changes.iter().flat_map(Change::levels).count() == 1;
        let among = format!("the {}s of {}", level.unit(), quote(&level.toolchain));
        (!is_alone).then(|| format!("{} {among}", if depth == 0 { "Among" } else { "Then among" }))
    }

    /// What was learned about the rest of the stack, as names and values.
    pub fn stack_facts(&self) -> Vec<(&'static str, String)> {
        let words = |words: &[String]| shell_line(words.iter().map(String::as_str));
        let Flags { needed, irrelevant } = &self.flags;
        let needed = if needed.is_empty() && !irrelevant.is_empty() { "none".to_owned() } else { words(needed) };
        let lists = [
            ("Flags needed", needed),
            ("Not needed", words(irrelevant)),
            ("Together", self.together.join(", ")),
            ("Cleared", self.cleared.join(", ")),
        ];
        let controls = self.controls.iter().map(|control| ("Control", control.to_string()));
        lists.into_iter().filter(|(_, list)| !list.is_empty()).chain(controls).collect()
    }

    /// The answer in one line. `quote` wraps each name that came from outside.
    pub fn headline(&self, quote: impl Fn(&str) -> String) -> String {
        let name = |side: &Side| quote(short(&side.id));
        match (self.outcome, self.changes.as_slice()) {
            (Outcome::Found, [change]) => change.answer().headline(quote),
            (Outcome::Found, [first, ..]) => {
                let answers = || self.changes.iter().map(Change::answer);
                let is_one_toolchain = answers().all(|change| change.toolchain == first.answer().toolchain);
                let step = |change: &Change| match is_one_toolchain {
                    true => name(&change.after),
                    false => format!("{} {}", quote(&change.toolchain), name(&change.after)),
                };
                if first.after.value.is_some() {
                    return format!(
                        "Changed in {} steps: {}",
                        answers().count(),
                        answers().map(step).collect::<Vec<_>>().join(", ")
                    );
                }
                if self.changes.iter().all(|change| change.kind == first.kind) {
                    let how = if self.together.is_empty() { "each by itself" } else { "only together" };
                    return format!("Changed by {}, {how}", answers().map(step).collect::<Vec<_>>().join(" and "));
                }
                let told = answers().map(|change| match change.kind {
                    ChangeKind::Regression => format!("broke in {}", step(change)),
                    ChangeKind::Fix => format!("fixed in {}", step(change)),
                });
                format!("{} {}", quote(&first.answer().toolchain), told.collect::<Vec<_>>().join(", "))
            }
            (Outcome::Narrowed, [first, ..]) => {
                let count: usize = self.changes.iter().map(|change| change.candidates.len()).sum();
                let last = self.changes.last().unwrap_or(first);
                format!(
                    "Narrowed to {count} {} of {}, after {} and up to {}",
                    if count == 1 { "candidate" } else { "candidates" },
                    quote(&first.toolchain),
                    name(&first.before),
                    name(&last.after)
                )
            }
            (Outcome::NotReproduced, _) => "Not reproduced: the bad end does not fail".into(),
            (Outcome::NeverWorked, _) => "Never worked: the oldest revision shows the symptom too".into(),
            (Outcome::NotFixed, _) => "Not fixed: the newer end still shows the symptom".into(),
            (Outcome::Inconclusive | Outcome::Narrowed | Outcome::Found, _) => {
                "Inconclusive: no revision can be named".into()
            }
            (Outcome::Tested, _) => self.tested.as_ref().map_or("Tested".into(), |trial| {
                let verdict = match trial.verdict {
                    Verdict::Good => "is good: it does not show the symptom",
                    Verdict::Bad => "is bad: it shows the symptom",
                    Verdict::Other => "fails in another way",
                    Verdict::Unbuildable => "cannot be built or tested",
                };
                format!("{} {verdict}", quote(short(&trial.revision)))
            }),
            (Outcome::Cancelled, _) => "Cancelled".into(),
            (Outcome::Error, _) => "The job stopped with an error".into(),
        }
    }
}

/// A measurement with four significant digits.
pub fn rounded(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}

/// A length of time, as roughly as people say it.
pub fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        ..10 => format!("{} s", (seconds * 10.0).round() / 10.0),
        whole @ ..120 => format!("{whole} s"),
        whole @ ..7200 => format!("{} min", whole / 60),
        whole => format!("{} h {} min", whole / 3600, whole % 3600 / 60),
    }
}

impl ChangeKind {
    /// What to call the revisions before and after the change.
    pub fn side_names(self) -> (&'static str, &'static str) {
        match self {
            ChangeKind::Regression => ("Last good", "First bad"),
            ChangeKind::Fix => ("Last bad", "First fixed"),
        }
    }
}

impl Side {
    pub fn measurement(&self) -> Option<String> {
        let text = format!("{} ± {} {}", rounded(self.value?), self.spread?, self.unit.as_deref().unwrap_or(""));
        Some(text.trim_end().to_owned())
    }
}

impl fmt::Display for PackageChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {} → {}",
            self.name,
            self.before.as_deref().unwrap_or("none"),
            self.after.as_deref().unwrap_or("none")
        )
    }
}

impl Trial {
    pub fn title(&self) -> String {
        let words = self.toolchain.iter().map(String::as_str).chain([short(&self.revision)]);
        words.collect::<Vec<_>>().join(" ")
    }
}

impl fmt::Display for ControlResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.gpu)?;
        self.model.iter().try_for_each(|model| write!(f, " ({model})"))?;
        match (self.verdict, self.baseline) {
            (None, _) => f.write_str(": not run")?,
            (Some(Verdict::Bad), Some(Verdict::Good)) => f.write_str(": the same change shows")?,
            (Some(Verdict::Good), Some(Verdict::Good)) => f.write_str(": good on both sides of the change")?,
            (Some(bad), Some(good)) if bad == good => write!(f, ": {bad} on both sides of the change")?,
            (Some(bad), Some(good)) => write!(f, ": {bad} on the change's bad side, {good} on its good side")?,
            (Some(bad), None) => write!(f, ": {bad} on the change's bad side")?,
        }
        self.detail.iter().try_for_each(|detail| write!(f, "; {detail}"))
    }
}
