//! Measurements: whether two revisions are on different levels, and where the steps between them are.
//!
//! The search itself only sees which of two levels each measurement is nearer to. That loses little,
//! and no outlier can count for more than one run.

use super::noise::Tally;
use super::span::Span;
use super::{Finding, Standing, Standings, Want};

/// A step smaller than this share of the whole change is not looked for.
const SMALLEST_STEP: f64 = 0.25;
const LEAST_RUNS: usize = 5;
const RUNS_TO_SEE_NO_CHANGE: usize = 40;
const MOST_RUNS_OF_AN_END: usize = 200;
const MOST_RUNS_OF_A_STEP: usize = 60;

pub enum Comparison {
    Run(Vec<Want>),
    Differ,
    Alike,
}

pub enum Between {
    Run(Want),
    /// This revision is on a level of its own.
    Level(u32),
    Nothing,
}

pub struct Levels<'a> {
    standings: &'a Standings,
    /// Timings vary in proportion to their size, so positive values are compared as logarithms.
    logarithmic: bool,
    /// The standard deviation of one measurement, erring high while it rests on few.
    noise: f64,
    smallest_step: f64,
}

#[derive(Clone, Copy)]
struct Level {
    centre: f64,
    runs: usize,
}

impl<'a> Levels<'a> {
    pub fn new(standings: &'a Standings, ends: [u32; 2]) -> Self {
        let logarithmic = standings.values().flat_map(|standing| &standing.values).all(|(_, value)| *value > 0.0);
        let mut levels = Levels { standings, logarithmic, noise: 0.0, smallest_step: 0.0 };
        let pairs = standings.values().flat_map(|standing| standing.values.windows(2));
        let mut jumps: Vec<f64> =
            pairs.map(|pair| (levels.scaled(pair[0].1) - levels.scaled(pair[1].1)).abs()).collect();
        jumps.sort_by(f64::total_cmp);
        let count = jumps.len() as f64;
        let cap = jumps.get(jumps.len() * 3 / 4).map_or(0.0, |jump| jump * 2.0);
        // Two normal values lie 1.128 deviations apart on average.
        let noise = jumps.iter().map(|jump| jump.min(cap)).sum::<f64>() / count / 1.128;
        levels.noise = if jumps.is_empty() { f64::INFINITY } else { noise * (1.0 + 3.0 / count) };
        levels.smallest_step = SMALLEST_STEP * levels.rise(ends[0], ends[1]).abs();
        levels
    }

    fn scaled(&self, value: f64) -> f64 {
        if self.logarithmic { value.ln() } else { value }
    }

    fn level(&self, revision: u32) -> Level {
        self.level_since(revision, 0)
    }

    /// The mean without the outer fifths, of the runs from the job's `first` on.
    fn level_since(&self, revision: u32, first: usize) -> Level {
        let values = self.standings.of(revision).values.iter().filter(|(order, _)| *order >= first);
        let mut values: Vec<f64> = values.map(|(_, value)| self.scaled(*value)).collect();
        values.sort_by(f64::total_cmp);
        let trim = (values.len() + 2) / 5;
        let middle = &values[trim..values.len() - trim];
        Level { centre: middle.iter().sum::<f64>() / middle.len() as f64, runs: values.len() }
    }

    pub fn rise(&self, from: u32, to: u32) -> f64 {
        self.level(to).centre - self.level(from).centre
    }

    pub fn same_level(&self, a: u32, b: u32) -> bool {
        self.rise(a, b).abs() < self.smallest_step
    }

    /// The distance between two levels, in standard errors.
    fn separation(&self, a: Level, b: Level) -> f64 {
        let error = 1.07 * self.noise * (1.0 / a.runs as f64 + 1.0 / b.runs as f64).sqrt();
        let distance = (a.centre - b.centre).abs();
        if distance > 1e-9 * a.centre.abs() { distance / error } else { 0.0 }
    }

    /// Runs the two by turns, so that a drift of the machine falls on both alike.
    fn by_turns(pair: [(u32, Level); 2]) -> Vec<Want> {
        let fewest = pair[0].1.runs.min(pair[1].1.runs);
        pair.iter().filter(|(_, level)| level.runs == fewest).map(|(revision, _)| Want::proof(*revision, 1)).collect()
    }

    pub fn compare_ends(&self, bad: u32, good: u32) -> Comparison {
        let pair = [bad, good].map(|end| (end, self.level(end)));
        let (runs, separation) = (pair[0].1.runs.min(pair[1].1.runs), self.separation(pair[0].1, pair[1].1));
        match runs {
            LEAST_RUNS.. if separation >= 4.8 => Comparison::Differ,
            RUNS_TO_SEE_NO_CHANGE.. if separation < 2.5 => Comparison::Alike,
            MOST_RUNS_OF_AN_END.. => Comparison::Alike,
            _ => Comparison::Run(Self::by_turns(pair)),
        }
    }

    /// The standings with each measurement tallied as shown when it is nearer to `new` than to `old`.
    pub fn tallied(&self, old: u32, new: u32) -> Standings {
        let (from, to) = (self.level(old).centre, self.level(new).centre);
        let tally = |standing: &Standing| {
            let nearer_new = |value: f64| (self.scaled(value) - to).abs() < (self.scaled(value) - from).abs();
            let shown = standing.values.iter().filter(|(_, value)| nearer_new(*value)).count() as u32;
            let tally = Tally { shown, clean: standing.values.len() as u32 - shown };
            Standing { tally, values: Vec::new(), ..*standing }
        };
        Standings(self.standings.iter().map(|(&revision, standing)| (revision, tally(standing))).collect())
    }

    /// Looks for a revision of the span that is on neither end's level.
    pub fn between(&self, span: &Span) -> Between {
        let ends = [self.level(span.bounds.old), self.level(span.bounds.new)];
        let inner = self.standings.iter().filter(|(revision, standing)| {
            **revision != span.bounds.new && span.position(**revision).is_some() && !standing.values.is_empty()
        });
        let apart = inner.map(|(&revision, _)| (revision, self.level(revision))).filter_map(|(revision, level)| {
            let far = ends.iter().all(|end| (end.centre - level.centre).abs() > self.smallest_step);
            far.then(|| (revision, level.runs, self.separation(level, ends[0]).min(self.separation(level, ends[1]))))
        });
        let mut suspect = None;
        for (revision, runs, separation) in apart {
            match runs {
                LEAST_RUNS.. if separation >= 3.8 => return Between::Level(revision),
                ..LEAST_RUNS if separation >= 2.7 => suspect = Some(revision),
                _ => {}
            }
        }
        suspect.map_or(Between::Nothing, |revision| Between::Run(Want::run(revision, 1)))
    }

    /// Whether the step is real when its two sides are measured side by side, and is all of the span's.
    pub fn confirm(&self, span: &Span, finding: &Finding) -> Comparison {
        let first_run = |revision| self.standings.of(revision).values.first().map_or(0, |(order, _)| *order);
        let since = first_run(finding.before).max(first_run(finding.after));
        let pair = [finding.before, finding.after].map(|side| (side, self.level_since(side, since)));
        let runs = pair[0].1.runs.min(pair[1].1.runs);
        let step = (pair[1].1.centre - pair[0].1.centre) * self.rise(span.bounds.old, span.bounds.new).signum();
        if runs < LEAST_RUNS || step < self.smallest_step || self.separation(pair[0].1, pair[1].1) < 3.3 {
            let is_plainly_small =
                runs >= 2 * LEAST_RUNS && step + 6.0 * self.noise / (runs as f64).sqrt() < self.smallest_step;
            let give_up = is_plainly_small || runs >= MOST_RUNS_OF_A_STEP;
            return if give_up { Comparison::Alike } else { Comparison::Run(Self::by_turns(pair)) };
        }
        // A side that seems off its end's level is measured until it is on it, or on a level of its own.
        for (side, end) in [(finding.before, span.bounds.old), (finding.after, span.bounds.new)] {
            let pair = [side, end].map(|revision| (revision, self.level(revision)));
            if self.rise(side, end).abs() > self.smallest_step
                && pair[0].1.runs.min(pair[1].1.runs) < MOST_RUNS_OF_A_STEP
            {
                return Comparison::Run(Self::by_turns(pair));
            }
        }
        Comparison::Differ
    }
}

/// The median of a revision's measurements, and their standard deviation.
pub fn summary(standing: &Standing) -> Option<(f64, f64)> {
    let mut values: Vec<f64> = standing.values.iter().map(|(_, value)| *value).collect();
    values.sort_by(f64::total_cmp);
    let count = values.len();
    let median = (values.get(count.checked_sub(1)? / 2)? + values[count / 2]) / 2.0;
    let mean = values.iter().sum::<f64>() / count as f64;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    Some((median, (squares / (count.max(2) - 1) as f64).sqrt()))
}
