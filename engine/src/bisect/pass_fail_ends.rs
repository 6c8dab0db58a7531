//! Before anything between them is built: does the bad end fail, and does the good end differ from it?

use super::bisection::Bisection;
use crate::answer::{Answer, Cause, StopReason, stop};
use crate::history::History;
use crate::report::Outcome;
use crate::search::ends::{self, Comparison, End, RUNS_TO_REPRODUCE};
use crate::search::{Probe, Probes, needs};
use crate::verdict::{Ambiguity, Sample, Symptom, describe_run};

/// Answers when the bad end shows a symptom that needs no good end to be seen.
pub fn reproduce(bisection: &Bisection) -> Answer<(), Probes> {
    let bad = require_bad_end(bisection)?;
    let Comparison::NotReproduced = ends::compare(bad, None, 0, &bisection.resources.costs)? else {
        return Ok(());
    };
    let (name, runs) = (bisection.name(bad.revision), bad.stats.tally.clean);
    if bisection.view.evidence.check.looks_at_output() {
        return Err(StopReason::new(Outcome::NotReproduced, format!("{name} passed {runs} runs")).into());
    }
    stop(format!(
        "{name} exits 0 in {runs} runs, and there is no good revision to compare its output with; add [check] to say what is right, or give `good`"
    ))
}

/// Answers when the two ends differ.
pub fn compare(bisection: &Bisection) -> Answer<(), Probes> {
    let bad = require_bad_end(bisection)?;
    let good = End { revision: bisection.history.good, stats: bisection.stats.of(bisection.history.good) };
    if good.stats.is_untestable() && !good.stats.is_surely_untestable() && bad.stats.attempts() > 0 {
        return needs([Probe::fresh(good.revision, 1)]);
    }
    let testable_good = Some(good).filter(|good| !good.stats.is_untestable());
    match ends::compare(bad, testable_good, least_good_runs(bisection), &bisection.resources.costs)? {
        Comparison::Differ => require_plain_difference(bisection),
        Comparison::Alike => Err(alike(bisection).into()),
        Comparison::NotReproduced => Err(not_reproduced(bisection).into()),
        Comparison::TooNoisy => stop(format!(
            "the symptom showed in {} of {} runs of the bad end and {} of {} of the good one, which is too alike to search; make the repro fail more often",
            bad.stats.tally.shown,
            bad.stats.tally.runs(),
            good.stats.tally.shown,
            good.stats.tally.runs()
        )),
    }
}

fn require_bad_end<'a>(bisection: &'a Bisection) -> Answer<End<'a>, Probes> {
    let revision = bisection.history.bad;
    bisection.require_testable(revision, "bad")?;
    require_reported_failure(bisection)?;
    Ok(End { revision, stats: bisection.stats.of(revision) })
}

/// The good end is run several times to learn which parts of the output vary by themselves.
fn least_good_runs(bisection: &Bisection) -> u32 {
    const TO_SEE_ANY_NOISE: u32 = 2;
    const TO_TRUST_A_DIFFERENCE: u32 = 3;
    const MOST_EXTRA: u32 = 12;
    match bisection.view.classifier.symptom {
        Symptom::Unknown => TO_SEE_ANY_NOISE,
        Symptom::Difference(_) => {
            // A revision that prints a third thing may only show that more of the output is noise than was thought.
            let unlike_both_ends = bisection.stats.values().filter(|stats| stats.other_failures > 0).count() as u32;
            TO_TRUST_A_DIFFERENCE + (2 * unlike_both_ends).min(MOST_EXTRA)
        }
        Symptom::Pattern | Symptom::Failure(_) | Symptom::Measurement(_) => 1,
    }
}

/// A missing import fails on every revision alike, and bisecting it would answer another question.
fn require_reported_failure(bisection: &Bisection) -> Answer<(), Probes> {
    let (view, bad) = (&bisection.view, bisection.history.bad);
    let Some(reported) = &bisection.job.check.reported else { return Ok(()) };
    if !matches!(view.classifier.symptom, Symptom::Failure(_)) || !view.is_reference(bad) {
        return Ok(());
    }
    let failures: Vec<&Sample> = view.runs(bad).map(|(run, _)| run).filter(|run| !run.is_right()).collect();
    if failures.is_empty() || failures.iter().any(|run| run.matches_report(reported)) {
        return Ok(());
    }
    if bisection.stats.of(bad).tally.shown < 3 {
        return needs([Probe::fresh(bad, 1)]);
    }
    let how = describe_run(&view.evidence.check, failures[0]);
    stop(format!("the bad end, {}, fails in another way than was reported: {how}", bisection.name(bad)))
}

/// A mere difference in output may be harmless, and hide a bug that shows only now and then.
fn require_plain_difference(bisection: &Bisection) -> Answer<(), Probes> {
    /// Looking for that bug may take as long as two builds, or this many seconds.
    const SECONDS_TO_LOOK: f64 = 3.0;
    const MOST_RUNS_IN_A_TASK: u32 = 8;
    let History { good, bad, .. } = *bisection.history;
    let Symptom::Difference(difference) = &bisection.view.classifier.symptom else { return Ok(()) };
    if !bisection.view.is_reference(good) || !bisection.view.is_reference(bad) {
        return Ok(());
    }
    let require_runs = |end: u32, runs: u32| match runs.saturating_sub(bisection.stats.of(end).attempts()) {
        0 => Ok(()),
        more => needs([Probe::fresh(end, more.min(MOST_RUNS_IN_A_TASK))]),
    };
    let ask_for_check = |why: &str| stop(format!("{why}; add [check] to say what is right"));

    if matches!(difference.ambiguity, Some(Ambiguity::NewInEachRevision)) {
        return ask_for_check("the bad end exits 0, and differs only in a value that is new in every revision");
    }
    let costs = &bisection.resources.costs;
    let affordable_runs = (2.0 * costs.build).max(SECONDS_TO_LOOK) / costs.shown_run;
    require_runs(bad, RUNS_TO_REPRODUCE.min(affordable_runs as u32))?;
    if let Some(Ambiguity::Intermittent(line)) = &difference.ambiguity {
        require_runs(good, RUNS_TO_REPRODUCE)?;
        return ask_for_check(&format!(
            "the ends differ in two ways: always in the symptom shown, and in some runs in `{line}`"
        ));
    }
    Ok(())
}

fn not_reproduced(bisection: &Bisection) -> StopReason {
    let History { good, bad, .. } = *bisection.history;
    let passed = format!("{} passed {} runs", bisection.name(bad), bisection.stats.of(bad).tally.clean);
    let has_check = bisection.view.evidence.check.looks_at_output();
    if !bisection.stats.of(good).is_untestable() {
        let alike = if has_check { "" } else { ", and prints nothing steadily different from the good end" };
        return StopReason::new(Outcome::NotReproduced, format!("{passed}{alike}"));
    }
    let (name, why) = (bisection.name(good), bisection.view.why_untestable(good));
    if bisection.stats.of(good).other_failures > 0 {
        let message = format!("{passed}, while the good end, {name}, fails ({why}); are the ends swapped?");
        StopReason::new(Outcome::NotReproduced, message)
    } else if has_check {
        StopReason::new(Outcome::NotReproduced, passed)
    } else {
        StopReason::inconclusive(format!(
            "the bad end exits 0, and the good end, {name}, cannot be tested to compare with ({why}); add [check] to say what is right"
        ))
    }
}

/// Both ends show the symptom.
pub fn alike(bisection: &Bisection) -> StopReason {
    let history = bisection.history;
    let (bad, good) = (bisection.stats.of(history.bad).tally, bisection.stats.of(history.good).tally);
    let both = format!(
        "{} shows the symptom in {} of {} runs, and {} in {} of {}",
        bisection.name(history.good),
        good.shown,
        good.runs(),
        bisection.name(history.bad),
        bad.shown,
        bad.runs()
    );
    let reason = if history.base == history.bad {
        StopReason::new(Outcome::NotFixed, both)
    } else if history.base == history.good && history.base_is_oldest {
        StopReason::new(Outcome::NeverWorked, both)
    } else {
        StopReason::inconclusive(format!("nothing changed between the ends: {both}"))
    };
    reason.because(Cause::EndsAlike)
}
