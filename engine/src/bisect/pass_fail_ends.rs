//! Before anything between them is built: does the bad end fail, and does the good end differ from it?

use super::bisection::Bisection;
use crate::answer::{Answer, Cause, StopReason, stop};
use crate::history::History;
use crate::report::Outcome;
use crate::search::ends::{self, Comparison, End, RUNS_TO_REPRODUCE};
use crate::search::rare::affordable_runs;
use crate::search::{Probe, Probes, needs};
use crate::verdict::{Ambiguity, Harmless, Reading, Sample, Symptom, describe_failure, harmless_difference};

const ASK_FOR_CHECK: &str = "say what is right with `expect` or `passes_with` in [check]";

/// Answers when the bad end shows a symptom that needs no good end to be seen.
pub fn reproduce(bisection: &Bisection) -> Answer<(), Probes> {
    let bad = require_bad_end(bisection)?;
    let Comparison::NotReproduced = ends::compare(bad, None, 0, &bisection.resources.costs)? else {
        return Ok(());
    };
    let (name, runs) = (bisection.name(bad.revision), bad.stats.tally.clean);
    if bisection.view.evidence.check.looks_at_output() || bisection.job.check.reported.is_some() {
        return Err(StopReason::new(Outcome::NotReproduced, format!("{name} passed {runs} runs")).into());
    }
    stop(format!(
        "{name} exits 0 in {runs} runs, and there is no good revision to compare its output with; give `good`, or {ASK_FOR_CHECK}"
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
            "the symptom showed in {} of {} runs of the bad revision and {} of {} of the good one, which is too alike to search; make the repro fail more often",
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
    /// What varies on the bad end may vary on the good one too, between a few values.
    const TO_TRUST_AN_UNSTEADY_DIFFERENCE: u32 = 20;
    const MOST_EXTRA: u32 = 12;
    let (view, bad) = (&bisection.view, bisection.stats.of(bisection.history.bad));
    // A revision that prints a third thing may only show that more of the output is noise than was thought.
    let prints_a_third_thing = |revision: &&u32| {
        view.runs(**revision)
            .any(|(run, reading)| run.is_right() && matches!(reading, Reading::Other | Reading::OtherResult))
    };
    let extra = (2 * bisection.stats.keys().filter(prints_a_third_thing).count() as u32).min(MOST_EXTRA);
    match &view.classifier.symptom {
        // One stray among a few runs passes for noise, and would hide the same wrong value on the bad end.
        Symptom::Unknown if !view.evidence.check.looks_at_output() => {
            (bad.attempts() / 4).clamp(TO_SEE_ANY_NOISE, MOST_EXTRA)
        }
        Symptom::Unknown => TO_SEE_ANY_NOISE,
        Symptom::Difference(difference) if difference.is_erratic() || bad.tally.clean > 0 => {
            TO_TRUST_AN_UNSTEADY_DIFFERENCE
        }
        Symptom::Difference(_) => TO_TRUST_A_DIFFERENCE + extra,
        Symptom::Pattern { .. } | Symptom::Failure { .. } | Symptom::Measurement(_) => 1 + extra,
    }
}

/// A missing import fails on every revision alike, and bisecting it would answer another question.
fn require_reported_failure(bisection: &Bisection) -> Answer<(), Probes> {
    let (view, bad) = (&bisection.view, bisection.history.bad);
    let Some(reported) = &bisection.job.check.reported else { return Ok(()) };
    if !matches!(view.classifier.symptom, Symptom::Failure { .. }) || !view.is_reference(bad) {
        return Ok(());
    }
    let failures: Vec<&Sample> = view.runs(bad).map(|(run, _)| run).filter(|run| !run.is_right()).collect();
    if failures.is_empty() || failures.iter().any(|run| run.matches_report(reported)) {
        return Ok(());
    }
    if bisection.stats.of(bad).tally.shown < 3 {
        return needs([Probe::fresh(bad, 1)]);
    }
    let how = describe_failure(&view.evidence.check, failures[0]).unwrap_or_default();
    stop(format!("the bad revision, {}, fails in another way than was reported: {how}", bisection.name(bad)))
}

/// A mere difference in output may be harmless, and hide a bug that shows only now and then.
fn require_plain_difference(bisection: &Bisection) -> Answer<(), Probes> {
    const MOST_RUNS_IN_A_TASK: u32 = 12;
    let History { good, bad, .. } = *bisection.history;
    let view = &bisection.view;
    let Symptom::Difference(difference) = &view.classifier.symptom else { return Ok(()) };
    if !view.is_reference(good) || !view.is_reference(bad) {
        return Ok(());
    }
    let require_runs = |end: u32, runs: u32| {
        let stats = bisection.stats.of(end);
        match runs.saturating_sub(stats.attempts()).min(affordable_runs(stats, &bisection.resources.costs)) {
            0 => Ok(()),
            more => needs([Probe::fresh(end, more.min(MOST_RUNS_IN_A_TASK))]),
        }
    };
    // A statistic or a sentence is seldom what a report is about, so a rarer bug is looked for too.
    require_runs(bad, if difference.is_in_details() { 2 * RUNS_TO_REPRODUCE } else { RUNS_TO_REPRODUCE })?;
    if let Some(reported) = &bisection.job.check.reported
        && !view.runs(bad).any(|(run, _)| run.matches_report(reported))
    {
        let message = format!(
            "{} exits 0 and never prints the reported error. There is {}; to search for that, leave out `check.reported`",
            bisection.name(bad),
            difference.describe()
        );
        return Err(StopReason::new(Outcome::NotReproduced, message).into());
    }
    if let Some(Ambiguity::Intermittent(sometimes)) = &difference.ambiguity {
        require_runs(good, RUNS_TO_REPRODUCE)?;
        return stop(format!(
            "the good and the bad revision differ in two ways: always in the symptom shown, and in some runs it {sometimes}; {ASK_FOR_CHECK}"
        ));
    }
    Ok(())
}

/// A value that no revision shares with the good end only names the build, and its first change is no bug.
pub fn require_shared_good_value(bisection: &Bisection, first_change: u32) -> Answer<(), Probes> {
    match &bisection.view.classifier.symptom {
        Symptom::Difference(difference) if difference.ambiguity == Some(Ambiguity::NewInEachRevision) => stop(format!(
            "the bad revision exits 0, and differs only in a value that is new in every revision tried, from {} on; {ASK_FOR_CHECK}",
            bisection.name(first_change)
        )),
        _ => Ok(()),
    }
}

fn not_reproduced(bisection: &Bisection) -> StopReason {
    let History { good, bad, .. } = *bisection.history;
    let passed = format!("{} passed {} runs", bisection.name(bad), bisection.stats.of(bad).tally.clean);
    let has_check = bisection.view.evidence.check.looks_at_output();
    let (good_end, why) = (bisection.good_end(), bisection.view.why_untestable(good));
    let message = match bisection.stats.of(good) {
        stats if stats.is_untestable() && stats.other_failures > 0 => {
            format!("{passed}, while {good_end} fails ({why}); are `good` and `bad` swapped?")
        }
        _ if has_check => passed,
        stats if stats.is_untestable() && bisection.job.check.reported.is_some() => passed,
        stats if stats.is_untestable() => {
            return StopReason::inconclusive(format!(
                "the bad revision exits 0, and {good_end} cannot be tested to compare with ({why}); {ASK_FOR_CHECK}"
            ));
        }
        _ => match harmless_difference(&bisection.view.examples()) {
            Some(Harmless { difference, check }) => format!(
                "{passed}, and differs only in a way that is seldom a bug: it {difference}. To search for that, add:\n[check]\n{check}"
            ),
            None => format!(
                "{passed}, and its output does not consistently differ from the good revision's, apart from timings"
            ),
        },
    };
    StopReason::new(Outcome::NotReproduced, message)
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
    } else if history.base == history.good && history.base_is_oldest && !history.is_cut_off {
        StopReason::new(Outcome::NeverWorked, both)
    } else {
        StopReason::inconclusive(format!("nothing changed between the good and the bad revision: {both}"))
    };
    reason.because(Cause::EndsAlike)
}
