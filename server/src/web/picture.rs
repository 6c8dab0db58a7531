//! Lays out the picture of a search.
//!
//! Probes crowd around the culprit, so on a long history they would fall on one spot. The picture
//! therefore has two scales: a strip of the whole range, and below it the tried revisions evenly spaced.

use bisectrix_engine::SpaceSnapshot;
use bisectrix_engine::report::{Verdict, rounded};
use bisectrix_engine::task::short;

const TALLEST_BAR: f64 = 44.0;
const CHART_HEIGHT: f64 = 130.0;
const MOST_DOTS_FOR_A_REVISION: usize = 40;

/// Horizontal places are percentages, so that text keeps its size at any width.
pub struct Picture {
    pub title: String,
    pub first: String,
    pub last: String,
    pub marks: Vec<Mark>,
    pub gaps: Vec<Gap>,
    /// The part of the whole range where the change may still be: its start and its width.
    pub window: Option<(f64, f64)>,
    pub scale: Vec<(f64, String)>,
}

pub struct Mark {
    pub x: f64,
    /// Its true place in the range.
    pub true_x: f64,
    /// The id of its shape.
    pub verdict: &'static str,
    pub description: String,
    pub is_answer: bool,
    /// The heights of its measurements, and of their median.
    pub dots: Vec<f64>,
    pub median: Option<f64>,
}

/// The revisions after one tried revision, up to and including the next.
pub struct Gap {
    pub x: f64,
    pub width: f64,
    pub untried: u32,
    pub height: f64,
    pub chance: Option<String>,
}

fn tidy(place: f64) -> f64 {
    (place * 100.0).round() / 100.0
}

pub fn draw(level: &SpaceSnapshot, toolchain: &str, unit: &str, answers: &[&str]) -> Picture {
    let history = &level.history;
    let mut stops: Vec<u32> = level.tried.iter().map(|tried| tried.index).chain([history.good, history.bad]).collect();
    stops.sort_unstable();
    stops.dedup();
    let (first, last) = (stops[0], stops[stops.len() - 1]);
    let even = |at: usize| tidy(100.0 * at as f64 / (stops.len() - 1) as f64);
    let true_x = |index: u32| tidy(100.0 * f64::from(index.saturating_sub(first)) / f64::from(last - first));

    let mut values: Vec<f64> = level.tried.iter().flat_map(|tried| tried.values.iter().copied()).collect();
    values.sort_by(f64::total_cmp);
    // A stray slow run must not flatten the rest.
    let limits = values.get(values.len() / 50).zip(values.iter().rev().nth(values.len() / 50));
    let (low, high) = limits.map_or((0.0, 0.0), |(low, high)| (*low, *high));
    let height = |value: f64| {
        tidy(10.0 + CHART_HEIGHT * if high > low { ((high - value) / (high - low)).clamp(0.0, 1.0) } else { 0.5 })
    };
    let label = |value: f64| (height(value), format!("{} {unit}", rounded(value)));

    let mark = |(at, &index): (usize, &u32)| {
        let (id, tried) = (&history.at(index).id, level.tried.iter().find(|tried| tried.index == index));
        let verdict = tried.map(|tried| tried.trial.verdict);
        Mark {
            x: even(at),
            true_x: true_x(index),
            description: format!(
                "{}: {}",
                short(id),
                verdict.map_or("not tried".into(), |verdict| verdict.to_string())
            ),
            verdict: verdict.map_or("untried", Verdict::as_str),
            is_answer: answers.contains(&id.as_str()),
            dots: tried
                .iter()
                .flat_map(|tried| &tried.values)
                .take(MOST_DOTS_FOR_A_REVISION)
                .map(|&value| height(value))
                .collect(),
            median: tried.and_then(|tried| tried.trial.value).map(height),
        }
    };
    let mut chances = vec![0.0; stops.len()];
    for (index, chance) in level.chances.iter().flatten() {
        chances[stops.partition_point(|stop| stop < index).min(stops.len() - 1)] += chance;
    }
    let gap = |(at, pair): (usize, &[u32])| {
        let chance: f64 = chances[at + 1];
        Gap {
            x: even(at),
            width: even(1),
            untried: pair[1] - pair[0] - 1,
            height: tidy(chance.min(1.0) * TALLEST_BAR),
            chance: (chance >= 0.05)
                .then(|| if chance > 0.99 { ">99%".into() } else { format!("{:.0}%", chance * 100.0) }),
        }
    };
    let candidates = || level.chances.iter().flatten().map(|(index, _)| *index);
    let window =
        candidates().min().zip(candidates().max()).map(|(from, to)| (true_x(from.saturating_sub(1)), true_x(to)));
    let count = history.revisions.iter().filter(|revision| !revision.boundary).count();
    let noun = if history.is_releases() { "release" } else { "commit" };
    Picture {
        title: format!("{count} {noun}{} of {toolchain}", if count == 1 { "" } else { "s" }),
        first: short(&history.at(first).id).to_owned(),
        last: short(&history.at(last).id).to_owned(),
        marks: stops.iter().enumerate().map(mark).collect(),
        gaps: stops.windows(2).enumerate().map(gap).collect(),
        window: window.map(|(from, to)| (from, tidy(to - from).max(0.4))),
        scale: limits.iter().flat_map(|_| [label(high), label(low)]).collect(),
    }
}
