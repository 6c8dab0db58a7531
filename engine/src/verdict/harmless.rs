//! A difference between the ends that is not taken for a bug, and the `[check]` that would search for it.

use lazy_regex::regex;

use super::baseline::Baseline;
use super::departure::{Level, WHERE_GOOD_PRINTS};
use super::difference::forms;
use super::roles::{Role, durations};
use super::rows::Row;
use super::sample::{Examples, RunsOfEnd, Sample};
use crate::spec::Tolerance;
use crate::text::clipped;

pub struct Harmless {
    /// It completes "it …".
    pub difference: String,
    /// A line for the job's `[check]` table.
    pub check: String,
}

/// Nothing, if the ends print the same.
pub fn harmless_difference(examples: &Examples) -> Option<Harmless> {
    [changed_line, changed_order, changed_time, changed_text].into_iter().find_map(|find| find(examples))
}

fn changed_line(examples: &Examples) -> Option<Harmless> {
    let baseline = Baseline::learn(examples, Tolerance::EXACT)?;
    let steady_at = |level| {
        let (departure, runs) = forms(&baseline, level, &examples.bad.samples).into_iter().next()?;
        (2 * runs > examples.bad.samples.len()).then_some(departure)
    };
    if let Some(drift) = steady_at(Level::Details) {
        return Some(Harmless {
            difference: baseline.describe(&drift, WHERE_GOOD_PRINTS),
            check: "rtol = 0".to_owned(),
        });
    }
    let departure = steady_at(Level::Everything)?;
    let check = match baseline.first_lines(&departure) {
        (Some(printed), _) => key("fails_with", &pattern(printed)),
        (None, right) => key("passes_with", &pattern(right?)),
    };
    Some(Harmless { difference: baseline.describe(&departure, WHERE_GOOD_PRINTS), check })
}

fn changed_order(Examples { good, bad, .. }: &Examples) -> Option<Harmless> {
    fn steady_results<'a>(end: &RunsOfEnd<'a>) -> Option<Vec<&'a str>> {
        let results = |sample: &'a Sample| -> Vec<&str> {
            sample.rows().rows().filter(|row| row.is_stdout() && !row.role().is_noise()).map(Row::text).collect()
        };
        let first = results(end.samples.first()?);
        end.samples.iter().all(|sample| results(sample) == first).then_some(first)
    }
    let (right, printed) = (steady_results(good)?, steady_results(bad)?);
    let (early, late) = printed.iter().zip(&right).find(|(a, b)| a != b).filter(|(early, _)| right.contains(early))?;
    Some(Harmless {
        difference: format!("prints `{}` before `{}`", clipped(early, 120), clipped(late, 120)),
        check: "expect = \"expected.txt\" # Put the right output in this file.".to_owned(),
    })
}

/// The first timing, if every run of one end is well above every run of the other.
fn changed_time(Examples { good, bad, .. }: &Examples) -> Option<Harmless> {
    fn first_timing(sample: &Sample) -> Option<(&str, regex::Match<'_>)> {
        let row = sample.rows().rows().find(|row| matches!(row.role(), Role::Timing | Role::Allocations))?;
        let found = durations().captures(row.text())?;
        Some((row.text(), found.name("number").or(found.name("bare"))?))
    }
    let range = |end: &RunsOfEnd| {
        let times = end.samples.iter().filter_map(|sample| first_timing(sample)?.1.as_str().parse::<f64>().ok());
        times.map(|time| (time, time)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    };
    let (before, after) = (range(good)?, range(bad)?);
    if after.0 <= 1.1 * before.1 && before.0 <= 1.1 * after.1 {
        return None;
    }
    let ((right, _), (line, number)) = (first_timing(good.samples.first()?)?, first_timing(bad.samples.first()?)?);
    let unit = regex!(r"^ ?\w*").find(&line[number.end()..]).map_or("", |unit| unit.as_str());
    Some(Harmless {
        difference: format!("prints `{}` {WHERE_GOOD_PRINTS} `{}`", clipped(line, 120), clipped(right, 120)),
        check: key("metric", &format!("{}([0-9.]+){unit}", any_numbers(&line[..number.start()]))),
    })
}

/// A line that differs only in what is masked, such as a version or a date, or in how it writes a number.
fn changed_text(Examples { good, bad, .. }: &Examples) -> Option<Harmless> {
    let (right, printed) = (good.samples.first()?.rows(), bad.samples.first()?.rows());
    let is_steady = |end: &RunsOfEnd, row: Row| {
        end.samples.iter().all(|sample| sample.rows().rows().nth(row.index as usize).map(Row::text) == Some(row.text()))
    };
    let differing = right.rows().zip(printed.rows()).filter(|(right, printed)| right.text() != printed.text());
    let is_timing = |row: &Row| matches!(row.role(), Role::Timing | Role::Allocations);
    let mut differing = differing.filter(|(_, printed)| !is_timing(printed)).take(8);
    let (right, printed) = differing.find(|&(right, printed)| is_steady(good, right) && is_steady(bad, printed))?;
    // `0.000` is found in `-0.000` too.
    let check = if right.text().contains(printed.text()) {
        key("passes_with", &regex::escape(right.text()))
    } else {
        key("fails_with", &regex::escape(printed.text()))
    };
    let [printed, right] = [printed, right].map(|row| clipped(row.text(), 120));
    Some(Harmless { difference: format!("prints `{printed}` {WHERE_GOOD_PRINTS} `{right}`"), check })
}

/// A regex for the line on any revision. A banner keeps its numbers, since they are what differs.
fn pattern(row: Row) -> String {
    let start: String = row.text().chars().take(100).collect();
    match row.role() {
        Role::Banner => regex::escape(&start),
        _ => any_numbers(regex!(r"^\S*/\S*: +").replace(&start, "").as_ref()),
    }
}

fn any_numbers(text: &str) -> String {
    let around_numbers = |part| regex!(r"\d[\d.]*").split(part).map(regex::escape).collect::<Vec<_>>().join("[0-9.]+");
    let around_addresses: Vec<String> = regex!(r"0x[0-9a-f]+").split(text).map(around_numbers).collect();
    around_addresses.join("0x[0-9a-f]+").replace(r"\-", "-")
}

fn key(name: &str, value: &str) -> String {
    format!("{name} = {}", toml::Value::from(value))
}
