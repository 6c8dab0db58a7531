//! What a reader should know beside a change.

use super::bisection::{Bisection, Found};
use crate::history::History;
use crate::report::ChangeKind;
use crate::search::Doubt;
use crate::search::rare::{affordable_runs, runs_to_rule_out};
use crate::verdict::{Reading, Sample, changed_output, describe_failure};

pub fn notes(bisection: &Bisection, found: &Found) -> Vec<String> {
    let History { good, bad, base, .. } = *bisection.history;
    let (stats, view) = (&bisection.stats, &bisection.view);
    let mut notes = Vec::new();
    if bisection.history.is_releases() {
        notes.push("Only the releases that can be downloaded were searched.".to_owned());
    }
    if bisection.history.at(found.bad_side()).yanked {
        notes.push(format!("{} has been yanked from its index.", bisection.name(found.bad_side())));
    }
    if base != good && base != bad && found.kind == ChangeKind::Fix && stats.of(base).verdicts() > 0 {
        notes.push(format!(
            "`good` and `bad` are on different branches, and their merge base, {}, is bad too. The good revision has a fix that the bad one lacks; the cause is older than the merge base.",
            bisection.name(base)
        ));
    }
    if let Some(revert) = found.undone_fix {
        let [revert, fix] = [revert.at, revert.of].map(|revision| bisection.name(revision));
        notes.push(format!(
            "The symptom was gone for a while. It came back at {revert}, which takes back changes of {fix}."
        ));
    }
    if stats.of(good).is_untestable() {
        notes.push(format!("The search went on without {}: {}", bisection.good_end(), view.why_untestable(good)));
    }
    let (tally, first) = (stats.of(bad).tally, stats.of(found.bad_side()).tally);
    if tally.clean > 0 && tally.shown > 0 && view.is_reference(bad) {
        notes.push(format!(
            "The repro is flaky: the bad revision showed the symptom in {} of {} runs.",
            tally.shown,
            tally.runs()
        ));
    } else if tally.clean == 0 && first.clean > first.shown {
        let name = bisection.name(found.bad_side());
        notes.push(format!(
            "The bad revision shows the symptom in every run, but {name} showed it in only {} of {} runs.",
            first.shown,
            first.runs()
        ));
    }
    if matches!(found.finding.doubt, None | Some(Doubt::Untestable)) {
        notes.extend(on_good_side(bisection, found.good_side()));
    }
    if !view.trusts_reused_trees {
        notes.push(
            "An incremental build gave a different result than a clean one, so only clean builds were counted.".into(),
        );
    }
    notes
}

/// The good side of a change lacks the symptom, but it need not be flawless.
fn on_good_side(bisection: &Bisection, revision: u32) -> Vec<String> {
    let (view, stats, name) = (&bisection.view, bisection.stats.of(revision), bisection.name(revision));
    if revision == bisection.history.good || stats.tally.runs() == 0 {
        return Vec::new();
    }
    let (check, mut notes) = (&view.evidence.check, Vec::new());
    let runs: Vec<&Sample> = view.runs(revision).map(|(run, _)| run).collect();
    // What a test prints as it passes is no result.
    if let Some(change) = changed_output(&runs, &view.examples(), check).filter(|_| !bisection.job.check.judges_itself)
    {
        notes.push(format!("{name} lacks the symptom, but its output has changed too: it {change}."));
    }
    let drifting = view.runs(revision).find(|(run, reading)| **reading == Reading::Clean && !run.is_right());
    if let Some(failure) = drifting.and_then(|(run, _)| describe_failure(check, run)) {
        notes.push(format!("{name} counts as good, since it is off only in the last digits: {failure}"));
    }
    if stats.other_failures > 0 {
        notes.push(format!(
            "{name} lacks the symptom, but went wrong in another way in {} of {} runs: {}",
            stats.other_failures,
            stats.attempts(),
            view.why_untestable(revision)
        ));
    }
    if stats.attempts() < runs_to_rule_out(bisection.job.confidence)
        && affordable_runs(stats, &bisection.resources.costs) == 0
    {
        notes.push(format!(
            "Runs are slow, so {name} had only {}. It may have the symptom too, if that shows only now and then.",
            stats.attempts()
        ));
    }
    notes
}
