//! Measurements: whether two revisions are on different plateaus, and where the steps between them are.
//!
//! A plateau is a stretch of revisions that measure the same within noise. The search itself only sees which of two
//! plateaus each measurement is nearer to. That loses little, and no outlier can count for more than one run.

use super::estimates::{Estimate, Estimates};
use super::noise::{EXACT_MEASUREMENTS, MEASUREMENTS, Noise, Tally};
use super::probe::{Probe, Probes, needs};
use super::problem::Finding;
use super::span::Span;
use super::stats::{RevisionStats, StatsByRevision};
use crate::answer::Answer;

/// A step smaller than this share of the whole change is not looked for.
const SMALLEST_STEP: f64 = 0.25;
const RUNS_TO_SEE_NO_CHANGE: usize = 40;
const MOST_RUNS_OF_AN_END: usize = 200;
const MOST_RUNS_OF_A_STEP: usize = 60;

pub struct Plateaus<'a> {
    estimates: Estimates<'a>,
    smallest_step: f64,
    least_runs: usize,
}

impl<'a> Plateaus<'a> {
    pub fn new(stats: &'a StatsByRevision, good: u32, bad: u32) -> Self {
        let estimates = Estimates::new(stats);
        let (from, to) = estimates.levels(good, bad);
        let least_runs = if estimates.is_exact { 2 } else { 5 };
        Plateaus { estimates, smallest_step: SMALLEST_STEP * (to - from).abs(), least_runs }
    }

    /// How often a measurement is tallied on the wrong side.
    pub fn noise(&self) -> &'static Noise {
        if self.estimates.is_exact { &EXACT_MEASUREMENTS } else { &MEASUREMENTS }
    }

    pub fn rise(&self, from: u32, to: u32) -> f64 {
        self.estimates.of(to).centre - self.estimates.of(from).centre
    }

    pub fn same_plateau(&self, a: u32, b: u32) -> bool {
        self.rise(a, b).abs() < self.smallest_step
    }

    pub fn ends_differ(&self, good: u32, bad: u32) -> Answer<bool, Probes> {
        const BUILDS_TO_KNOW_THEIR_NOISE: usize = 8;
        let estimates = &self.estimates;
        let (from, to) = estimates.levels(good, bad);
        if (to - from).abs() < 2.5 * estimates.build_noise && estimates.all().count() >= BUILDS_TO_KNOW_THEIR_NOISE {
            return Ok(false);
        }
        let (good, bad) = (estimates.of(good), estimates.of(bad));
        let (runs, separation) = (good.runs.min(bad.runs), estimates.separation(bad, good));
        if runs >= self.least_runs && (separation >= 4.8 || estimates.is_exact) {
            return Ok(separation > 0.0);
        }
        if runs >= RUNS_TO_SEE_NO_CHANGE && separation < 2.5 || runs >= MOST_RUNS_OF_AN_END {
            return Ok(false);
        }
        run_by_turns(bad, good)
    }

    /// The stats with each measurement tallied as shown when it is nearer to `new` than to `old`. A build whose own
    /// offset could put it on either plateau counts as one that cannot be tested.
    pub fn tallied(&self, old: u32, new: u32, confidence: f64) -> StatsByRevision {
        let estimates = &self.estimates;
        let (from, to) = estimates.levels(old, new);
        let nearer_new = |value: &f64| (estimates.scaled(*value) - to).abs() < (estimates.scaled(*value) - from).abs();
        let is_halfway = |own: Estimate| {
            let ln_odds = ((own.centre - (from + to) / 2.0) * (to - from)).abs() / estimates.build_noise.powi(2);
            own.runs >= self.least_runs.min(3)
                && ![old, new].contains(&own.revision)
                && ln_odds < -(1.0 - confidence).ln()
        };
        let tally = |revision: u32, stats: &RevisionStats| {
            if estimates.build_noise > 0.0 && is_halfway(estimates.of(revision)) {
                return RevisionStats { tally: Tally::default(), values: Vec::new(), cannot_test: 2, ..*stats };
            }
            let shown = stats.measured().filter(nearer_new).count() as u32;
            let tally = Tally { shown, clean: stats.values.len() as u32 - shown };
            RevisionStats { tally, values: Vec::new(), ..*stats }
        };
        StatsByRevision(estimates.stats.iter().map(|(&revision, stats)| (revision, tally(revision, stats))).collect())
    }

    /// A revision of the span that is on neither end's plateau, if one has been seen.
    pub fn third_plateau(&self, span: &Span) -> Answer<Option<u32>, Probes> {
        let estimates = &self.estimates;
        let (old, new) = (estimates.of(span.bounds.old), estimates.of(span.bounds.new));
        let (from, to) = estimates.levels(old.revision, new.revision);
        let inside: Vec<Estimate> = estimates
            .all()
            .filter(|own| own.revision != new.revision && span.position(own.revision).is_some())
            .collect();
        let distance = |own: &Estimate| (own.centre - from).abs().min((own.centre - to).abs());
        let is_in_middle = |own: &Estimate| (own.centre - (from + to) / 2.0).abs() < (to - from).abs() / 6.0;
        let in_middle = inside.iter().filter(|own| is_in_middle(own)).count();
        // One build may be off by its own offset. Many in the same place are not.
        let is_beyond_build_noise = |own: &Estimate| {
            distance(own) > 5.0 * estimates.build_noise || is_in_middle(own) && in_middle >= (inside.len() / 3).max(4)
        };
        let mut suspect = None;
        for &own in inside.iter().filter(|own| distance(own) > self.smallest_step && is_beyond_build_noise(own)) {
            let separation = estimates.separation(own, old).min(estimates.separation(own, new));
            if own.runs >= self.least_runs && separation >= 3.8 {
                return Ok(Some(own.revision));
            }
            if own.runs < self.least_runs && separation >= 2.7 {
                suspect = Some(own.revision);
            }
        }
        match suspect {
            Some(revision) => needs([Probe::new(revision, 1)]),
            None => Ok(None),
        }
    }

    /// Whether the step is real when its two sides are measured side by side, and is all of the span's.
    pub fn confirm(&self, span: &Span, finding: &Finding) -> Answer<bool, Probes> {
        let estimates = &self.estimates;
        let first_run =
            |revision| estimates.stats.of(revision).values.first().map_or(0, |measured| measured.run_number);
        // An exact number does not drift with the machine.
        let since = if estimates.is_exact { 0 } else { first_run(finding.before).max(first_run(finding.after)) };
        let (before, after) = (estimates.since(finding.before, since), estimates.since(finding.after, since));
        let runs = before.runs.min(after.runs);
        let step = (after.centre - before.centre) * self.rise(span.bounds.old, span.bounds.new).signum();
        if runs < self.least_runs || step < self.smallest_step || estimates.separation(before, after) < 3.3 {
            let at_most = step + 6.0 * estimates.run_noise / (runs as f64).sqrt();
            if runs >= 2 * self.least_runs && at_most < self.smallest_step || runs >= MOST_RUNS_OF_A_STEP {
                return Ok(false);
            }
            return run_by_turns(before, after);
        }
        // A side that seems off its end's plateau is measured until it is on it, or on one of its own.
        for (side, end) in [(finding.before, span.bounds.old), (finding.after, span.bounds.new)] {
            let (side, end) = (estimates.of(side), estimates.of(end));
            let is_off = (end.centre - side.centre).abs() > self.smallest_step.max(7.0 * estimates.build_noise);
            if is_off && !estimates.is_exact && side.runs.min(end.runs) < MOST_RUNS_OF_A_STEP {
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
