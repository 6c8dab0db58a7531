//! Judges single runs: does this one show the job's symptom?

mod difference;
mod expect;
mod failure;
mod metric;

use std::sync::OnceLock;

use regex::{Regex, RegexBuilder};

use crate::input::InputError;
use crate::job::{Job, text_of};
use crate::refuse;
use crate::task::{Exit, Phase, Step};
pub use difference::Ambiguity;
use difference::{Difference, Slots};
use expect::{Expect, Tolerance};
use failure::{Failure, Wrong};
pub use metric::{Measurement, Metric, MetricError};

/// The job's `[check]`, compiled.
pub struct Rules {
    fails_with: Option<Regex>,
    passes_with: Option<Regex>,
    expect: Option<Expect>,
    tolerance: Tolerance,
    pub metric: Option<Metric>,
}

/// The outcome of a run. Runs that ended and printed alike share one, so that each is read once.
pub struct Sample {
    pub steps: Vec<Step>,
    wrong: OnceLock<Option<Wrong>>,
    slots: OnceLock<Slots>,
}

/// The runs of one end of the job.
pub struct End<'a> {
    pub id: &'a str,
    pub runs: Vec<&'a Sample>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Symptom {
    /// The output matches `fails_with`.
    Stated,
    Failure(Failure),
    Difference(Difference),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reading {
    Shown,
    Clean,
    Other,
    CannotTest,
}

impl Sample {
    /// `steps` must not be empty.
    pub fn new(steps: Vec<Step>) -> Self {
        Sample { steps, wrong: OnceLock::new(), slots: OnceLock::new() }
    }

    pub fn last(&self) -> &Step {
        &self.steps[self.steps.len() - 1]
    }

    pub fn cannot_test(&self) -> bool {
        matches!(self.last().phase, Phase::Smoke | Phase::Setup) || self.last().exit == Exit::CANNOT_TEST
    }

    /// Everything that the repro's own phases printed.
    pub fn output(&self) -> String {
        let steps = self.steps.iter().filter(|step| step.phase != Phase::Smoke || self.steps.len() == 1);
        let streams = steps.flat_map(|step| [&step.stdout, &step.stderr]).filter(|text| !text.is_empty());
        streams.map(|text| without_colour(text.trim_end()) + "\n").collect()
    }

    /// Whether the run is recognisably the failure that someone quoted from another machine.
    pub fn echoes(&self, reported: &str) -> bool {
        failure::echoes(reported, self.last().exit.decoded(), &self.output())
    }

    fn slots(&self) -> &Slots {
        self.slots.get_or_init(|| Slots::of(&self.steps))
    }
}

fn without_colour(text: &str) -> String {
    static ESCAPE: OnceLock<Regex> = OnceLock::new();
    pattern(&ESCAPE, r"\x1b\[[0-9;]*[A-Za-z]|\r").replace_all(text, "").into_owned()
}

/// One of this crate's own patterns, compiled on first use.
pub(crate) fn pattern(cell: &'static OnceLock<Regex>, source: &str) -> &'static Regex {
    cell.get_or_init(|| Regex::new(source).expect("the pattern is a constant"))
}

fn user_pattern(key: &str, source: Option<&str>) -> Result<Option<Regex>, InputError> {
    let compile = |source: &str| match RegexBuilder::new(source).multi_line(true).build() {
        Ok(regex) if regex.is_match("") && regex.is_match("x") => {
            refuse!("`check.{key}` matches every output; write the text to look for")
        }
        Ok(regex) => Ok(regex),
        Err(error) => refuse!(
            "`check.{key}` is not a valid regex; put a backslash before a character that is meant literally\n{error}"
        ),
    };
    source.map(compile).transpose()
}

/// `text` cut to a length that fits in a sentence.
pub fn clipped(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

impl Rules {
    pub fn new(job: &Job) -> Result<Self, InputError> {
        let check = &job.check;
        let tolerance = Tolerance::new(check.rtol, check.atol)?;
        let expect = check.expect.as_deref().map(|name| Expect::new(text_of(&job.contents, name)?));
        let metric = user_pattern("metric", check.metric.as_deref())?;
        if metric.is_some() && check.fails_with.is_some() {
            refuse!("`check.metric` and `check.fails_with` are two different symptoms; keep one");
        }
        if metric.is_none() && check.pick.is_some() {
            refuse!("`check.pick` chooses among the matches of `check.metric`; add that key or remove this one");
        }
        Ok(Rules {
            fails_with: user_pattern("fails_with", check.fails_with.as_deref())?,
            passes_with: user_pattern("passes_with", check.passes_with.as_deref())?,
            expect: expect.transpose()?,
            tolerance,
            metric: metric.map(|regex| Metric::new(regex, check.pick.as_ref())).transpose()?,
        })
    }

    /// Whether the job says anything about what a run prints.
    pub fn checks_output(&self) -> bool {
        self.fails_with.is_some() || self.passes_with.is_some() || self.expect.is_some() || self.metric.is_some()
    }

    /// What is wrong with a run by its exit and by `passes_with` and `expect`.
    fn wrong<'a>(&self, sample: &'a Sample) -> Option<&'a Wrong> {
        let judge = || {
            let step = sample.last();
            if step.exit != Exit::SUCCESS {
                return Some(Wrong::new(step, None));
            }
            if let Some(mismatch) = self.expect.as_ref().and_then(|right| right.compare(&step.stdout, self.tolerance)) {
                return Some(Wrong::new(step, Some(mismatch)));
            }
            let silent = self.passes_with.as_ref().is_some_and(|right| !right.is_match(&sample.output()));
            silent.then(|| Wrong::new(step, None))
        };
        sample.wrong.get_or_init(judge).as_ref()
    }

    pub fn is_right(&self, sample: &Sample) -> bool {
        !sample.cannot_test() && self.wrong(sample).is_none()
    }

    /// The symptom that best tells the bad end from the good one. `between` has a run of each other revision.
    pub fn learn(&self, good: &End, bad: &End, between: &[&Sample]) -> Option<Symptom> {
        if self.fails_with.is_some() {
            return Some(Symptom::Stated);
        }
        let shown = |symptom: &Symptom, end: &End| {
            end.runs.iter().filter(|run| self.read(Some(symptom), run) == Reading::Shown).count() as f64
        };
        let share = |symptom: &Symptom, end: &End| shown(symptom, end) / end.runs.len().max(1) as f64;
        let contrast = |symptom: &Symptom| share(symptom, bad) - share(symptom, good);
        let failures = Failure::candidates(self, good, bad, between).into_iter().rev().map(Symptom::Failure);
        let failure = failures.max_by(|a, b| contrast(a).total_cmp(&contrast(b)));
        // A failure of the bad end outranks a difference in output, however steady, until it proves to be a stray.
        let is_stray = |failure: &Symptom| {
            share(failure, bad) <= 2.0 * share(failure, good) || shown(failure, bad) < 2.0 && bad.runs.len() >= 20
        };
        if self.checks_output() || failure.as_ref().is_some_and(|failure| !is_stray(failure)) {
            return failure;
        }
        Difference::learn(self, good, bad, between).map(Symptom::Difference).or(failure)
    }

    pub fn read(&self, symptom: Option<&Symptom>, sample: &Sample) -> Reading {
        if sample.cannot_test() {
            return Reading::CannotTest;
        }
        match (symptom, self.wrong(sample)) {
            (Some(Symptom::Stated), _) if self.states(sample) => Reading::Shown,
            (Some(Symptom::Failure(failure)), Some(wrong)) if failure.matches(wrong) => Reading::Shown,
            (_, Some(_)) => Reading::Other,
            (Some(Symptom::Difference(difference)), None) => difference.read(sample.slots(), self.tolerance),
            (_, None) => Reading::Clean,
        }
    }

    /// A crash or a hang may print nothing, so the words for how the run ended are matched too.
    fn states(&self, sample: &Sample) -> bool {
        let ending = Some(sample.last().exit.decoded()).filter(|exit| !matches!(exit, Exit::Code(_)));
        self.fails_with.as_ref().is_some_and(|symptom| {
            symptom.is_match(&sample.output()) || ending.is_some_and(|exit| symptom.is_match(&exit.to_string()))
        })
    }

    pub fn describe(&self, symptom: &Symptom) -> String {
        match symptom {
            Symptom::Stated => format!("the output matches: {}", self.fails_with.as_ref().map_or("", Regex::as_str)),
            Symptom::Failure(failure) => failure.describe(self.passes_with.as_ref()),
            Symptom::Difference(difference) => difference.describe(),
        }
    }

    /// One line on how a run that is neither good nor bad went.
    pub fn describe_run(&self, sample: &Sample) -> String {
        match self.wrong(sample) {
            Some(wrong) => Failure::alone(wrong).describe(self.passes_with.as_ref()),
            None => format!("prints something else: {}", clipped(sample.output().lines().last().unwrap_or(""), 200)),
        }
    }
}
