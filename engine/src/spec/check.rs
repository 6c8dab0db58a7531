//! A job's `[check]` table: as it is written ([`Check`]), and ready to use ([`CompiledCheck`]).

use std::collections::BTreeMap;

use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::content::{Content, KEPT_OUTPUT_BYTES, text_of};
use super::input::{InputError, suggest, without_bom_or_crlf};
use crate::refuse;

/// What is counted in generated code. `metric` may be one of these in place of a regex.
pub const STATISTICS: [&str; 7] =
    ["registers", "scalar_registers", "spills", "scratch", "shared_memory", "instructions", "code_bytes"];

/// What a right or a failing run looks like. Whatever is left out is learned from the two ends.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Check {
    pub fails_with: Option<String>,
    pub passes_with: Option<String>,
    pub expect: Option<String>,
    pub rtol: Option<f64>,
    pub atol: Option<f64>,
    pub metric: Option<String>,
    /// `first`, `last`, `min`, `max`, `mean`, `median`, or a match's number from 1.
    pub pick: Option<Pick>,
    /// The error as someone reported it. The job stops if the bad end fails in some other way.
    pub reported: Option<String>,
    /// The repro is a test that checks its own results, so its status counts for more than what it prints.
    /// Only `bisectrix here` sets it, whose jobs are never stored or sent.
    #[serde(skip)]
    pub judges_itself: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a word or a match's number")]
pub enum Pick {
    Word(String),
    Number(u32),
}

pub struct CompiledCheck {
    pub fails_with: Option<Regex>,
    pub passes_with: Option<Regex>,
    /// The text of the `expect` file.
    pub expected_output: Option<String>,
    pub tolerance: Tolerance,
    pub metric: Option<Metric>,
    /// The names of the job's files, without their folders.
    pub own_files: Vec<String>,
    pub judges_itself: bool,
}

/// How far a number may be from the right one.
#[derive(Debug, Clone, Copy)]
pub struct Tolerance {
    relative: f64,
    absolute: f64,
    /// The job has `rtol` or `atol`.
    pub is_given: bool,
}

pub struct Metric {
    pub regex: Regex,
    pub picking: Picking,
}

/// How to get one value from a run that prints the metric several times.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Picking {
    /// The job does not say, so a run must print it once.
    Only,
    /// Counted from 0.
    Nth(usize),
    Last,
    Min,
    Max,
    Mean,
    Median,
}

impl Check {
    pub fn statistic(&self) -> Option<&'static str> {
        let name = self.metric.as_ref()?.trim().to_lowercase().replace([' ', '-'], "_");
        STATISTICS.into_iter().find(|known| *known == name)
    }
}

impl CompiledCheck {
    pub fn new(check: &Check, contents: &BTreeMap<String, Content>) -> Result<Self, InputError> {
        let tolerance = Tolerance::new(check.rtol, check.atol)?;
        // The worker adds this line to a run's output.
        let counted = check.statistic().map(|name| format!(r"^counted {name}: (\d+)$"));
        let metric = compile("metric", counted.as_deref().or(check.metric.as_deref()))?;
        if metric.is_some() && check.fails_with.is_some() {
            refuse!("`check.metric` and `check.fails_with` are two different symptoms; keep one");
        }
        if metric.is_none() && check.pick.is_some() {
            refuse!("`check.pick` chooses among the matches of `check.metric`; add that key or remove this one");
        }
        Ok(CompiledCheck {
            fails_with: compile("fails_with", check.fails_with.as_deref())?,
            passes_with: compile("passes_with", check.passes_with.as_deref())?,
            expected_output: check.expect.as_deref().map(|name| expected_output(contents, name)).transpose()?,
            tolerance,
            metric: metric.map(|regex| Metric::new(regex, check.pick.as_ref())).transpose()?,
            own_files: contents.keys().filter_map(|name| name.rsplit('/').next()).map(str::to_owned).collect(),
            judges_itself: check.judges_itself,
        })
    }

    /// Whether the job says anything about what a run prints.
    pub fn looks_at_output(&self) -> bool {
        // Every field is named, so that a new key cannot be left out by mistake.
        let CompiledCheck {
            fails_with,
            passes_with,
            expected_output,
            metric,
            tolerance: _,
            own_files: _,
            judges_itself: _,
        } = self;
        fails_with.is_some() || passes_with.is_some() || expected_output.is_some() || metric.is_some()
    }

    /// Whether the processor, and what else runs on it, can change a verdict.
    pub fn depends_on_speed(&self) -> bool {
        self.metric.is_some()
    }
}

fn compile(key: &str, source: Option<&str>) -> Result<Option<Regex>, InputError> {
    let Some(source) = source else { return Ok(None) };
    match RegexBuilder::new(source).multi_line(true).build() {
        Ok(regex) if regex.is_match("") && regex.is_match("x") => {
            refuse!("`check.{key}` matches every output; write the text to look for")
        }
        Ok(regex) => Ok(Some(regex)),
        Err(error) => refuse!(
            "`check.{key}` is not a valid regex; put a backslash before a character that is meant literally\n{error}"
        ),
    }
}

fn expected_output(contents: &BTreeMap<String, Content>, name: &str) -> Result<String, InputError> {
    let text = text_of(contents, name)?;
    if text.len() > KEPT_OUTPUT_BYTES {
        refuse!("the `check.expect` file is over the limit of 1 MiB; have the repro print a summary");
    }
    Ok(without_bom_or_crlf(text))
}

impl Tolerance {
    pub const EXACT: Tolerance = Tolerance { relative: 0.0, absolute: 0.0, is_given: true };

    fn new(rtol: Option<f64>, atol: Option<f64>) -> Result<Self, InputError> {
        let (relative, absolute) = (rtol.unwrap_or(0.0), atol.unwrap_or(0.0));
        if [relative, absolute].iter().any(|limit| !(0.0..f64::INFINITY).contains(limit)) {
            refuse!("`check.rtol` and `check.atol` cannot be negative; give a small number such as 1e-6");
        }
        Ok(Tolerance { relative, absolute, is_given: rtol.or(atol).is_some() })
    }

    pub fn same(self, right: &str, got: &str) -> bool {
        // Whole numbers are subtracted as such: past 2^53, floats cannot tell neighbours apart.
        let whole = || Some(right.parse::<i128>().ok()?.abs_diff(got.parse().ok()?) as f64);
        right == got
            || match (right.parse::<f64>(), got.parse::<f64>()) {
                (Ok(a), Ok(b)) if a.is_finite() && b.is_finite() => {
                    whole().unwrap_or((a - b).abs()) <= self.absolute + self.relative * a.abs()
                }
                (Ok(a), Ok(b)) => a == b || a.is_nan() && b.is_nan(),
                _ => false,
            }
    }
}

impl Metric {
    fn new(regex: Regex, pick: Option<&Pick>) -> Result<Self, InputError> {
        if regex.capture_names().skip(1).all(|name| name == Some("unit")) {
            refuse!(
                "`check.metric` needs a group around the number, as in 'time: ([0-9.]+)', or must be one of {}",
                STATISTICS.join(", ")
            );
        }
        let picking = match pick {
            None => Picking::Only,
            Some(Pick::Word(word)) => Picking::parse(word)?,
            Some(Pick::Number(number)) => Picking::parse(&number.to_string())?,
        };
        Ok(Metric { regex, picking })
    }
}

impl Picking {
    fn parse(word: &str) -> Result<Self, InputError> {
        const WORDS: [(&str, Picking); 6] = [
            ("first", Picking::Nth(0)),
            ("last", Picking::Last),
            ("min", Picking::Min),
            ("max", Picking::Max),
            ("mean", Picking::Mean),
            ("median", Picking::Median),
        ];
        if let Some((_, picking)) = WORDS.iter().find(|(name, _)| *name == word) {
            return Ok(*picking);
        }
        if let Ok(number @ 1..) = word.parse::<usize>() {
            return Ok(Picking::Nth(number - 1));
        }
        let names = WORDS.map(|(name, _)| name);
        refuse!("`check.pick` is {word:?}; {} (or a match's number, from 1)", suggest(word, &names))
    }
}
