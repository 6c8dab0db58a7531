//! The search for the steps of a measurement.

use super::bisection::{Bisection, Found, Range};
use super::method::Method;
use crate::answer::{Answer, Cause, NoAnswer, StopReason, stop};
use crate::history::History;
use crate::report::{Change, ChangeKind, ErrorKind, Outcome};
use crate::search::hints::Hints;
use crate::search::plateaus::{Neighbours, Plateaus};
use crate::search::span::Bounds;
use crate::search::{Doubt, Finding, Probe, Probes, needs};
use crate::verdict::MetricError;

pub struct Measured;

impl Method for Measured {
    fn reproduce(&self, bisection: &Bisection) -> Answer<(), Probes> {
        let bad = bisection.history.bad;
        bisection.require_testable(bad, "bad")?;
        if bisection.stats.of(bad).verdicts() > 0 { Ok(()) } else { needs([Probe::fresh(bad, 1)]) }
    }

    fn compare_ends(&self, bisection: &Bisection) -> Answer<(), Probes> {
        let History { good, bad, .. } = *bisection.history;
        for (end, which) in [(bad, "bad"), (good, "good")] {
            let is_fault_of_job =
                |error: &&MetricError| !matches!(error, MetricError::Missing | MetricError::OtherUnit);
            if let Some(error) = bisection.view.metric_errors(end).find(is_fault_of_job) {
                return Err(StopReason::error(ErrorKind::Input, format!("the {which} revision {error}")).into());
            }
            bisection.require_testable(end, which)?;
        }
        // Nothing is timed while the other end is still being built.
        let unbuilt: Vec<u32> = [bad, good].into_iter().filter(|&end| !bisection.stats.of(end).fresh).collect();
        if !unbuilt.is_empty() {
            return needs(unbuilt.into_iter().map(|end| Probe::fresh(end, 1)));
        }
        if plateaus(bisection).ends_differ(good, bad)? {
            return Ok(());
        }
        let runs = bisection.stats.of(bad).values.len();
        let message =
            format!("in {runs} runs of each, the good and the bad revision measure the same, within their noise");
        Err(StopReason::new(Outcome::NotReproduced, message).because(Cause::EndsAlike).into())
    }

    fn find(&self, bisection: &Bisection, hints: &Hints) -> Answer<Vec<Found>, Probes> {
        let plateaus = plateaus(bisection);
        let bounds = bisection.range(|revision| self.ln_odds_of_bad(bisection, revision))?.bounds;
        let mut steps = if plateaus.is_lost_in_build_noise() {
            Vec::new()
        } else {
            steps_within(bisection, hints, &plateaus, bounds)?
        };
        plateaus.drop_offsets(&mut steps);
        // A change that was undone again is not why the ends differ.
        if let Some(undone) = steps.iter().rposition(|step| plateaus.same_plateau(step.after, bounds.old)) {
            steps.drain(..=undone);
        }
        if steps.is_empty() {
            return stop(
                "the good and the bad revision measure differently, but no single revision between them accounts for a quarter of the difference: the change is gradual, the measurement varies that much from build to build, or the machine's speed drifts",
            );
        }
        let towards_bad = plateaus.rise(bisection.history.good, bisection.history.bad);
        let found = steps.into_iter().map(|finding| {
            let is_worse = plateaus.rise(finding.before, finding.after) * towards_bad > 0.0;
            Found::new(finding, if is_worse { ChangeKind::Regression } else { ChangeKind::Fix })
        });
        Ok(found.collect())
    }

    fn find_later(
        &self,
        bisection: &Bisection,
        hints: &Hints,
        last: &Change,
        _known_bad: Option<u32>,
    ) -> Answer<Vec<Found>, Probes> {
        match self.compare_ends(bisection) {
            Err(NoAnswer::Stopped(reason)) if reason.cause == Cause::EndsAlike => return Ok(Vec::new()),
            compared => compared?,
        }
        // The newest revision may be worse still, so the direction of the last change says which way is worse.
        let is_higher_worse = (last.after.value > last.before.value) == (last.kind == ChangeKind::Regression);
        let mut steps = self.find(bisection, hints)?;
        for Found { finding, kind, .. } in &mut steps {
            let rises = bisection.stats.of(finding.after).median() > bisection.stats.of(finding.before).median();
            *kind = if rises == is_higher_worse { ChangeKind::Regression } else { ChangeKind::Fix };
        }
        Ok(steps)
    }

    fn ln_odds_of_bad(&self, bisection: &Bisection, revision: u32) -> f64 {
        let History { good, bad, .. } = *bisection.history;
        let plateaus = plateaus(bisection);
        let stats = plateaus.tallied(good, bad, 0.0);
        plateaus.noise().ln_odds_of_bad(stats.of(revision).tally, stats.of(bad).tally, stats.of(good).tally)
    }

    fn is_relative(&self) -> bool {
        true
    }
}

fn plateaus<'a>(bisection: &'a Bisection) -> Plateaus<'a> {
    Plateaus::new(&bisection.stats, bisection.history)
}

/// Each plateau found between two others splits the search in two.
fn steps_within(
    bisection: &Bisection,
    hints: &Hints,
    plateaus: &Plateaus,
    bounds: Bounds,
) -> Answer<Vec<Finding>, Probes> {
    let candidates = bisection.space.history.candidates(bounds, hints);
    let middle = match plateaus.third_plateau(&candidates.span) {
        Err(NoAnswer::NeedsWork(_)) if bisection.resources.must_stop => None,
        answer => answer?,
    };
    if let Some(middle) = middle {
        let mut steps = steps_within(bisection, hints, plateaus, Bounds { new: middle, ..bounds })?;
        let later = steps_within(bisection, hints, plateaus, Bounds { old: middle, descendants_only: true, ..bounds })?;
        steps.extend(later.into_iter().map(|step| with_merged_branch(bisection.history, step, middle)));
        return Ok(steps);
    }
    // A run counts as showing the symptom when it is nearer to the newer plateau, whether that is better or worse.
    let (range, stats) = (
        Range { bounds, kind: ChangeKind::Regression },
        plateaus.tallied(bounds.old, bounds.new, bisection.job.confidence),
    );
    let Some(mut step) = bisection.locate(range, hints, plateaus.noise(), &stats)? else { return Ok(Vec::new()) };
    if step.doubt == Some(Doubt::Unfinished) {
        return Ok(vec![step]);
    }
    let is_slope = step.doubt == Some(Doubt::Untestable) && plateaus.is_slope(&step);
    if is_slope || !plateaus.confirm(&candidates.span, &step)? {
        return Ok(Vec::new());
    }
    if step.doubt.is_none() {
        match plateaus.neighbours(bisection.history, &candidates.span, &step)? {
            Neighbours::Agree => {}
            Neighbours::AgreeWeakly => step.doubt = Some(Doubt::WithinBuildNoise),
            Neighbours::Disagree => return Ok(Vec::new()),
        }
    }
    Ok(vec![step])
}

/// A branch that forked before an earlier step is on a plateau of its own, so a step at its merge may lie anywhere in it.
fn with_merged_branch(history: &History, mut step: Finding, earlier: u32) -> Finding {
    let (before_earlier, after_earlier) = (history.ancestors(earlier), history.descendants(earlier));
    let mainline_parent = history.at(step.after).parents.iter().find(|&&parent| after_earlier[parent as usize]);
    let (in_merge, in_mainline) =
        (history.ancestors(step.after), history.ancestors(*mainline_parent.unwrap_or(&earlier)));
    let is_in_branch = |&at: &usize| {
        in_merge[at] && !in_mainline[at] && !before_earlier[at] && !after_earlier[at] && !history.revisions[at].boundary
    };
    let branch: Vec<u32> = (0..history.revisions.len()).filter(is_in_branch).map(|at| at as u32).collect();
    if !branch.is_empty() {
        step.candidates.retain(|candidate| !branch.contains(candidate));
        step.candidates.splice(..0, branch);
        step.doubt = Some(Doubt::MergedBranch);
    }
    step
}
