//! Measurements: whether two revisions are on different plateaus, and where the steps between them are.
//!
//! A plateau is a stretch of revisions that measure the same within noise. The search itself only sees which of two
//! plateaus each measurement is nearer to. That loses little, and no outlier can count for more than one run.

use super::noise::Tally;
use super::probe::{Probe, Probes, needs};
use super::problem::Finding;
use super::span::Span;
use super::stats::{RevisionStats, StatsByRevision};
use crate::answer::Answer;

/// A step smaller than this share of the whole change is not looked for.
const SMALLEST_STEP: f64 = 0.25;
const LEAST_RUNS: usize = 5;
const RUNS_TO_SEE_NO_CHANGE: usize = 40;
const MOST_RUNS_OF_AN_END: usize = 200;
const MOST_RUNS_OF_A_STEP: usize = 60;

pub struct Plateaus<'a> {
    stats: &'a StatsByRevision,
    /// Timings vary in proportion to their size, so positive values are compared as logarithms.
    logarithmic: bool,
    /// The standard deviation of one measurement, erring high while it rests on few.
    noise: f64,
    smallest_step: f64,
}

/// What one revision measures.
#[derive(Clone, Copy)]
struct Estimate {
    revision: u32,
    centre: f64,
    runs: usize,
}

impl<'a> Plateaus<'a> {
    pub fn new(stats: &'a StatsByRevision, good: u32, bad: u32) -> Self {
        let logarithmic = stats.values().flat_map(RevisionStats::measured).all(|value| value > 0.0);
        let mut plateaus = Plateaus { stats, logarithmic, noise: 0.0, smallest_step: 0.0 };
        plateaus.noise = plateaus.estimate_noise();
        plateaus.smallest_step = SMALLEST_STEP * plateaus.rise(good, bad).abs();
        plateaus
    }

    /// From the jumps between one run of a revision and the next, which a slow drift hardly affects.
    fn estimate_noise(&self) -> f64 {
        let pairs = self.stats.values().flat_map(|stats| stats.values.windows(2));
        let mut jumps: Vec<f64> =
            pairs.map(|pair| (self.scaled(pair[0].value) - self.scaled(pair[1].value)).abs()).collect();
        if jumps.is_empty() {
            return f64::INFINITY;
        }
        jumps.sort_by(f64::total_cmp);
        let count = jumps.len() as f64;
        let outlier = jumps[jumps.len() * 3 / 4] * 2.0;
        // Two normal values lie 1.128 deviations apart on average.
        let noise = jumps.iter().map(|jump| jump.min(outlier)).sum::<f64>() / count / 1.128;
        noise * (1.0 + 3.0 / count)
    }

    fn scaled(&self, value: f64) -> f64 {
        if self.logarithmic { value.ln() } else { value }
    }

    fn estimate(&self, revision: u32) -> Estimate {
        self.estimate_since(revision, 0)
    }

    /// The mean without the outer fifths, of the runs numbered `first_run` and later.
    fn estimate_since(&self, revision: u32, first_run: usize) -> Estimate {
        let recent = self.stats.of(revision).values.iter().filter(|measured| measured.run_number >= first_run);
        let mut values: Vec<f64> = recent.map(|measured| self.scaled(measured.value)).collect();
        values.sort_by(f64::total_cmp);
        let trim = (values.len() + 2) / 5;
        let middle = &values[trim..values.len() - trim];
        Estimate { revision, centre: middle.iter().sum::<f64>() / middle.len() as f64, runs: values.len() }
    }

    pub fn rise(&self, from: u32, to: u32) -> f64 {
        self.estimate(to).centre - self.estimate(from).centre
    }

    pub fn same_plateau(&self, a: u32, b: u32) -> bool {
        self.rise(a, b).abs() < self.smallest_step
    }

    /// The distance between two estimates, in standard errors.
    fn separation(&self, a: Estimate, b: Estimate) -> f64 {
        let error = 1.07 * self.noise * (1.0 / a.runs as f64 + 1.0 / b.runs as f64).sqrt();
        let distance = (a.centre - b.centre).abs();
        if distance > 1e-9 * a.centre.abs() { distance / error } else { 0.0 }
    }

    pub fn ends_differ(&self, good: u32, bad: u32) -> Answer<bool, Probes> {
        let (good, bad) = (self.estimate(good), self.estimate(bad));
        let (runs, separation) = (good.runs.min(bad.runs), self.separation(bad, good));
        if runs >= LEAST_RUNS && separation >= 4.8 {
            return Ok(true);
        }
        if runs >= RUNS_TO_SEE_NO_CHANGE && separation < 2.5 || runs >= MOST_RUNS_OF_AN_END {
            return Ok(false);
        }
        run_by_turns(bad, good)
    }

    /// The stats with each measurement tallied as shown when it is nearer to `new` than to `old`.
    pub fn tallied(&self, old: u32, new: u32) -> StatsByRevision {
        let (from, to) = (self.estimate(old).centre, self.estimate(new).centre);
        let nearer_new = |value: &f64| (self.scaled(*value) - to).abs() < (self.scaled(*value) - from).abs();
        let tally = |stats: &RevisionStats| {
            let shown = stats.measured().filter(nearer_new).count() as u32;
            let tally = Tally { shown, clean: stats.values.len() as u32 - shown };
            RevisionStats { tally, values: Vec::new(), ..*stats }
        };
        StatsByRevision(self.stats.iter().map(|(&revision, stats)| (revision, tally(stats))).collect())
    }

    /// A revision of the span that is on neither end's plateau, if one has been seen.
    pub fn third_plateau(&self, span: &Span) -> Answer<Option<u32>, Probes> {
        let (old, new) = (self.estimate(span.bounds.old), self.estimate(span.bounds.new));
        let mut suspect = None;
        for (&revision, stats) in self.stats.iter() {
            if revision == new.revision || span.position(revision).is_none() || stats.values.is_empty() {
                continue;
            }
            let own = self.estimate(revision);
            let is_apart = |end: Estimate| (end.centre - own.centre).abs() > self.smallest_step;
            if !(is_apart(old) && is_apart(new)) {
                continue;
            }
            let separation = self.separation(own, old).min(self.separation(own, new));
            if own.runs >= LEAST_RUNS && separation >= 3.8 {
                return Ok(Some(revision));
            }
            if own.runs < LEAST_RUNS && separation >= 2.7 {
                suspect = Some(revision);
            }
        }
        match suspect {
            Some(revision) => needs([Probe::new(revision, 1)]),
            None => Ok(None),
        }
    }

    /// Whether the step is real when its two sides are measured side by side, and is all of the span's.
    pub fn confirm(&self, span: &Span, finding: &Finding) -> Answer<bool, Probes> {
        let first_run = |revision| self.stats.of(revision).values.first().map_or(0, |measured| measured.run_number);
        let since = first_run(finding.before).max(first_run(finding.after));
        let (before, after) = (self.estimate_since(finding.before, since), self.estimate_since(finding.after, since));
        let runs = before.runs.min(after.runs);
        let step = (after.centre - before.centre) * self.rise(span.bounds.old, span.bounds.new).signum();
        if runs < LEAST_RUNS || step < self.smallest_step || self.separation(before, after) < 3.3 {
            let is_plainly_small =
                runs >= 2 * LEAST_RUNS && step + 6.0 * self.noise / (runs as f64).sqrt() < self.smallest_step;
            if is_plainly_small || runs >= MOST_RUNS_OF_A_STEP {
                return Ok(false);
            }
            return run_by_turns(before, after);
        }
        // A side that seems off its end's plateau is measured until it is on it, or on one of its own.
        for (side, end) in [(finding.before, span.bounds.old), (finding.after, span.bounds.new)] {
            let (side, end) = (self.estimate(side), self.estimate(end));
            if (end.centre - side.centre).abs() > self.smallest_step && side.runs.min(end.runs) < MOST_RUNS_OF_A_STEP {
                return run_by_turns(side, end);
            }
        }
        Ok(true)
    }
}

/// Runs whichever has had fewer runs, so that a drift of the machine falls on both alike.
fn run_by_turns<T>(a: Estimate, b: Estimate) -> Answer<T, Probes> {
    let behind = [a, b].into_iter().filter(|estimate| estimate.runs == a.runs.min(b.runs));
    needs(behind.map(|estimate| Probe::fresh(estimate.revision, 1)))
}
