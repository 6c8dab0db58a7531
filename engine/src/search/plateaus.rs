//! Measurements: whether two revisions are on different plateaus, and where the steps between them are.
//!
//! A plateau is a stretch of revisions that measure the same within noise. The search itself only sees which of two
//! plateaus each measurement is nearer to. That loses little, and no outlier can count for more than one run.

use super::estimates::{Estimate, Estimates, SMALLEST_STEP};
use super::noise::{EXACT_MEASUREMENTS, MEASUREMENTS, Noise, Tally};
use super::probe::{Probe, Probes, needs};
use super::problem::{Doubt, Finding};
use super::span::Span;
use super::stats::{RevisionStats, StatsByRevision};
use crate::answer::Answer;
use crate::history::History;

const RUNS_TO_SEE_NO_CHANGE: usize = 40;
const MOST_RUNS_OF_AN_END: usize = 200;
const MOST_RUNS_OF_A_STEP: usize = 60;

/// What the builds on both sides of a step say of it.
pub enum Neighbours {
    Agree,
    /// They agree, as so few builds that differ so much might by chance.
    AgreeWeakly,
    Disagree,
}

pub struct Plateaus<'a> {
    estimates: Estimates<'a>,
    smallest_step: f64,
    least_runs: usize,
}

impl<'a> Plateaus<'a> {
    pub fn new(stats: &'a StatsByRevision, history: &History) -> Self {
        let estimates = Estimates::new(stats, history);
        let (from, to) = estimates.levels(history.good, history.bad);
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
        let estimates = &self.estimates;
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

    /// Whether builds differ among themselves nearly as much as the ends do.
    pub fn is_lost_in_build_noise(&self) -> bool {
        const BUILDS_TO_KNOW_THEIR_NOISE: usize = 10;
        let whole_change = self.smallest_step / SMALLEST_STEP;
        whole_change < 2.5 * self.estimates.build_noise && self.estimates.all().count() >= BUILDS_TO_KNOW_THEIR_NOISE
    }

    /// The stats with each measurement tallied as shown when it is nearer to `new` than to `old`. A build whose own
    /// offset could put it on either plateau counts as one that cannot be tested.
    pub fn tallied(&self, old: u32, new: u32, confidence: f64) -> StatsByRevision {
        let estimates = &self.estimates;
        let (from, to) = estimates.levels(old, new);
        let nearer_new = |value: &f64| (estimates.scaled(*value) - to).abs() < (estimates.scaled(*value) - from).abs();
        // Few builds come near the middle, so lower odds for those still keep the job's confidence.
        let is_halfway = |own: Estimate| {
            let ln_odds = ((own.centre - (from + to) / 2.0) * (to - from)).abs() / estimates.build_noise.powi(2);
            own.runs >= self.least_runs.min(3)
                && ![old, new].contains(&own.revision)
                && ln_odds < -(10.0 * (1.0 - confidence)).ln()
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
        let is_between = |own: &Estimate| (own.centre - from) * (own.centre - to) < 0.0;
        // One build may be off by its own offset. Several in the same place are not.
        let is_beyond_build_noise = |own: &Estimate| {
            let alike = inside.iter().filter(|other| (other.centre - own.centre).abs() < distance(own) / 3.0).count();
            let stands_alone = distance(own) > 12.0 * estimates.build_noise
                && (is_between(own) || distance(own) > 2.0 * self.smallest_step);
            stands_alone || distance(own) > 2.5 * estimates.build_noise && alike >= 3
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

    /// A search through mere offsets ends at a step too, so where builds differ, those beside the step must agree.
    pub fn neighbours(&self, history: &History, span: &Span, finding: &Finding) -> Answer<Neighbours, Probes> {
        const ON_EACH_SIDE: usize = 4;
        let (estimates, bounds) = (&self.estimates, span.bounds);
        let (from, to) = estimates.levels(bounds.old, bounds.new);
        let (step, spread) = ((to - from).abs(), self.spread_about(span, [from, to]));
        // The builds seen so far may agree by chance, unless they do so very closely.
        let unseen_noise = estimates.cautious_build_noise(1).min(2.0 * spread);
        if step > (12.0 * estimates.build_noise).max(8.0 * unseen_noise) {
            return Ok(Neighbours::Agree);
        }
        let can_be_tested = |&at: &u32| !history.at(at).skipped && !estimates.stats.of(at).is_untestable();
        let older = history.line(bounds.old, finding.before).into_iter().rev().filter(can_be_tested).take(ON_EACH_SIDE);
        let newer = history.line(finding.after, bounds.new).into_iter().filter(can_be_tested).take(ON_EACH_SIDE);
        let neighbours: Vec<u32> = older.chain(newer).collect();
        let unmeasured: Vec<u32> =
            neighbours.iter().copied().filter(|&at| estimates.stats.of(at).values.len() < 2).collect();
        if !unmeasured.is_empty() {
            return needs(unmeasured.into_iter().map(|revision| Probe::new(revision, 1)));
        }
        let is_nearer_new = |at: u32| (estimates.of(at).centre - to).abs() < (estimates.of(at).centre - from).abs();
        if neighbours.iter().any(|&at| is_nearer_new(at) != (at >= finding.after)) {
            return Ok(Neighbours::Disagree);
        }
        let newer = neighbours.iter().filter(|&&at| at >= finding.after).count();
        let [older, newer] = [neighbours.len() - newer, newer].map(|count| count.max(1) as f64);
        let error = spread.max(estimates.build_noise) * (1.0 / older + 1.0 / newer).sqrt();
        Ok(if step > 5.0 * error { Neighbours::Agree } else { Neighbours::AgreeWeakly })
    }

    /// The root mean square of how far the span's builds lie from the nearer of two levels.
    fn spread_about(&self, span: &Span, levels: [f64; 2]) -> f64 {
        let inside =
            self.estimates.all().filter(|own| own.revision == span.bounds.old || span.position(own.revision).is_some());
        let offset = |own: Estimate| (own.centre - levels[0]).abs().min((own.centre - levels[1]).abs());
        let squares: Vec<f64> = inside.map(|own| offset(own).powi(2)).collect();
        (squares.iter().sum::<f64>() / squares.len() as f64).sqrt()
    }

    /// A step that is small beside another may be one build's own offset, above all while few builds have been seen.
    pub fn drop_offsets(&self, steps: &mut Vec<Finding>) {
        let size = |step: &Finding| self.rise(step.before, step.after).abs();
        let largest = steps.iter().map(size).fold(0.0, f64::max);
        let noise = self.estimates.cautious_build_noise(steps.len());
        steps.retain(|step| size(step) > (largest / 2.0).min(6.0 * noise) || step.doubt == Some(Doubt::Unfinished));
    }

    /// Whether several builds among the candidates lie between the plateaus, as they do on a slope.
    pub fn is_slope(&self, finding: &Finding) -> bool {
        finding.candidates.iter().filter(|&&at| !self.estimates.stats.of(at).values.is_empty()).count() > 4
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
        let direction = self.rise(span.bounds.old, span.bounds.new).signum();
        let mut step = (after.centre - before.centre) * direction;
        // A merge's other parent may be from before the span, and on an earlier plateau.
        if span.position(finding.before).is_none() {
            step = step.min(self.rise(span.bounds.old, finding.after) * direction);
        }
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
