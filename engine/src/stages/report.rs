//! Completes the report once the stages have ended.

use std::collections::BTreeSet;

use super::context::Context;
use super::snapshot::tried_revisions;
use crate::answer::StopReason;
use crate::bisect::{SearchSpace, summary};
use crate::report::{Change, Outcome, Report, Stats, Trial, Verdict, output_difference};
use crate::spec::Find;
use crate::task::{Exit, Step};
use crate::verdict::Examples;

/// `stopped` is why the stages ended early, if they did.
pub fn report(mut cx: Context, stopped: Option<StopReason>) -> Report {
    let evidence = cx.evidence;
    let symptom = cx.classifier().and_then(|classifier| classifier.describe_symptom(evidence));
    let ends = cx.results.references.clone().map(|references| references.symptom);
    let examples = ends.as_ref().map(|ends| ends.examples(evidence));
    let trials = trials(&mut cx);
    super::coverage::note_trouble(&mut cx);
    let mut report = cx.results.report;
    report.trials = trials;
    let unfinished = cx.results.unfinished_step.map(|step| step.name());
    report
        .notes
        .extend(unfinished.map(|step| format!("The job stopped before it finished the `explain` step `{step}`.")));
    if evidence.job.patches_each_commit() {
        report
            .notes
            .push("Each commit was built with the job's patches, so the symptom may come from them too.".into());
    }

    if let Some(reason) = stopped {
        report.outcome = reason.outcome;
        report.error = reason.error_kind();
        report.reason = Some(reason.message);
        report.changes.clear();
        report.behaviours.clear();
    } else if let Some(doubt) = report.changes.iter().map(Change::answer).find_map(|answer| answer.doubt.clone()) {
        report.outcome = Outcome::Narrowed;
        report.reason = Some(doubt);
    }
    if report.outcome != Outcome::NotReproduced {
        report.symptom = symptom;
    }
    if let Some(examples) = &examples {
        add_what_the_ends_show(&mut report, examples);
    }
    if evidence.job.find == Find::All {
        report.notes.extend(other_failures(&report.trials));
    }
    if evidence.runs.samples.iter().flat_map(|sample| &sample.steps).any(Step::was_cut) {
        report.notes.push("Some runs printed over 1 MiB. The middle of that was cut before it was judged.".to_owned());
    }
    if let Some(halt) = &evidence.faults.halt
        && report.reason.as_ref() != Some(&halt.message)
    {
        report.notes.push(format!("Later, {}", halt.message));
    }
    if let Some(machine) = evidence.machine.clone() {
        report.environment.gpu = machine.gpu;
        report.environment.driver = machine.driver;
        report.environment.cpu = evidence.check.depends_on_speed().then_some(machine.cpu);
    }
    let seconds = (cx.scheduler.situation.seconds_spent * 100.0).round() / 100.0;
    let earlier_tries = evidence.job.rehearsal.iter().flat_map(|rehearsal| &rehearsal.tries);
    let downloads = Some(evidence.downloads + earlier_tries.map(|tried| tried.downloads).sum::<u32>());
    report.stats = Stats { seconds, downloads, ..evidence.stats.clone() };
    if let Some(rehearsal) = &evidence.job.rehearsal {
        report.stats.builds += rehearsal.builds;
        report.stats.runs += rehearsal.runs;
    }
    report
}

fn add_what_the_ends_show(report: &mut Report, Examples { good, bad, .. }: &Examples) {
    let at_limit = bad.samples.iter().find(|run| !run.is_right()).filter(|run| run.has_hit_a_limit());
    match (report.outcome, at_limit, &report.reason) {
        // Any toolchain fails under a limit that is too low.
        (Outcome::NeverWorked, Some(run), Some(both)) => {
            let exit = run.last().exit;
            let cure = if exit == Exit::TimedOut { "`timeout`" } else { "the worker's limit" };
            report.reason =
                Some(format!("every revision tried {exit}, so the limit may be too low; raise {cure} ({both})"));
            report.outcome = Outcome::Inconclusive;
        }
        (Outcome::NotReproduced, ..) => {
            let outputs = good.samples.first().zip(bad.samples.first());
            report.difference = outputs.and_then(|(good, bad)| output_difference(&good.output(), &bad.output()));
        }
        _ => {}
    }
}

/// `find = "all"` follows one symptom, and the reader should know of the others that it met.
fn other_failures(trials: &[Trial]) -> Vec<String> {
    const MOST: usize = 5;
    let mut seen = BTreeSet::new();
    let others = trials.iter().filter(|trial| trial.verdict == Verdict::Other && seen.insert(&trial.detail));
    let note = |trial: &Trial| {
        Some(format!("A different failure was seen, first on {}: {}", trial.title(), trial.detail.as_ref()?))
    };
    others.filter_map(note).take(MOST).collect()
}

/// Puts the packages that a revision ran with in the report.
pub fn record_packages(cx: &mut Context, space: &SearchSpace, revision: u32) {
    if let Some(dimension) = space.dimension() {
        cx.results.report.environment.packages =
            cx.look(space, |bisection| summary::dependencies(bisection, dimension, revision));
    }
}

/// Each stack once, though it may be in several spaces.
fn trials(cx: &mut Context) -> Vec<Trial> {
    let mut trials = Vec::new();
    let mut seen = BTreeSet::new();
    for visit in cx.results.take_visits().into_iter().filter(|visit| visit.in_report) {
        let space = &visit.space;
        // With no change to take the packages from, they are those of the first bad end that was tried.
        if trials.is_empty() && cx.results.report.changes.is_empty() {
            record_packages(cx, space, space.history.bad);
        }
        for tried in tried_revisions(cx, space) {
            if seen.insert(space.stack(tried.index)) {
                trials.push(tried.trial);
            }
        }
    }
    trials
}
