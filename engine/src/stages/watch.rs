//! The first two steps of a watch's job: find the newest revision, and check whether the repro has changed on it.
//!
//! Each step is a job of its own, so a search learns the symptom afresh and owes nothing to a check's luck.

use std::sync::Arc;

use super::context::Context;
use super::ends::{self, Ends};
use super::histories::{self, NamedEnds};
use super::test_revision;
use crate::answer::{Answer, NoAnswer, optional};
use crate::bisect::{Dimension, summary};
use crate::evidence::IndexedHistory;
use crate::report::{Outcome, Verdict};
use crate::spec::{Find, Job, ReproStatus, WatchState, WatchStep, Watched, Witness};

/// With no new revision, the job ends here.
pub fn find_newest(cx: &mut Context, state: &WatchState) -> Answer<()> {
    let mut state = state.clone();
    if state.repro.is_none() {
        state.repro = Some(look_up_ends(cx, &mut state.branch, state.failed_at.as_deref())?);
    }
    let newest = newest(cx, &state)?;
    if state.newest.replace(newest.clone()).as_ref() == Some(&newest) {
        cx.results.report.outcome = Outcome::Tested;
        return Ok(());
    }
    let check = check_of(cx.job, &state, newest);
    go_on_with(cx, check, WatchStep::Check, state)
}

pub fn check(cx: &mut Context, state: &WatchState) -> Answer<()> {
    let (job, method, ends) = (cx.job, cx.method, ends::resolve(cx)?);
    if let Some(ReproStatus::Failing { latest, .. }) = &state.repro {
        test_revision::test(cx, &ends)?;
        if cx.results.report.tested.as_ref().is_none_or(|newest| newest.verdict != Verdict::Good) {
            return Ok(());
        }
        let (bad, good) = (Some(latest.clone()), job.test.clone());
        let search = Job { find: Find::Fix, bad, good, test: None, ..with_layers_fixed(job) };
        return go_on_with(cx, search, WatchStep::Search, state.clone());
    }
    if !ends.has_good() {
        return run_alone(cx, &ends);
    }
    cx.ask(&ends.space(), |bisection| method.compare_ends(bisection))?;
    go_on_with(cx, job.clone(), WatchStep::Search, state.clone())
}

/// What the job's `good` and `bad` say of the repro. If one of them names a branch, that is the one to watch.
fn look_up_ends(cx: &mut Context, branch: &mut Option<String>, failed_at: Option<&str>) -> Answer<ReproStatus> {
    let (job, as_commits) = (cx.job, watches_commits(cx.job, branch.as_deref()));
    let mut look_up = |name: Option<&str>| -> Answer<Option<(String, bool)>> {
        let Some(name) = name else { return Ok(None) };
        let found = revision_named(cx, Some(name), as_commits)?;
        let is_watched = found.is_tip_of_branch && *branch.get_or_insert(name.to_owned()) == name;
        Ok(Some((found.at(found.bad).id.clone(), is_watched)))
    };
    let (bad, good) = (look_up(job.bad.as_deref())?, look_up(job.good.as_deref())?);
    let good = good.map(|(id, _)| id);
    // The watched branch as `bad` says what to watch, and not that the repro fails there.
    let bad = match bad {
        Some((_, true)) | None => look_up(failed_at)?,
        fixed => fixed,
    };
    Ok(match (good, bad) {
        (None, Some((bad, _))) if job.check.metric.is_some() => ReproStatus::passing(&bad),
        (good, Some((bad, _))) => ReproStatus::failing(good.as_deref(), &bad, Witness::Request),
        (Some(good), None) => ReproStatus::passing(&good),
        (None, None) => ReproStatus::Unknown,
    })
}

fn newest(cx: &mut Context, state: &WatchState) -> Answer<String> {
    let branch = state.branch.as_deref();
    let mut found = revision_named(cx, branch, watches_commits(cx.job, branch));
    if let Err(NoAnswer::Stopped(reason)) = &mut found {
        reason.message = reason.message.replacen("`good`", "`branch`", 1);
    }
    let found = found?;
    let newest = &found.at(found.bad).id;
    if let Some(ReproStatus::Passing { latest, .. } | ReproStatus::Failing { latest, .. }) = &state.repro
        && found.is_releases()
    {
        // The job may name a preview, which is ahead of the newest release.
        let both = histories::between(cx, &main(cx.job), NamedEnds::new(latest, newest))?;
        return Ok(if both.base == both.good { newest } else { latest }.clone());
    }
    Ok(newest.clone())
}

fn watches_commits(job: &Job, branch: Option<&str>) -> bool {
    let ends = NamedEnds { good: job.good.as_deref(), bad: job.bad.as_deref(), test: None };
    branch.is_some() || !histories::are_releases(job, &main(job), ends)
}

/// With no name, the newest.
fn revision_named(cx: &mut Context, name: Option<&str>, as_commit: bool) -> Answer<Arc<IndexedHistory>> {
    let (main, ends) = (main(cx.job), NamedEnds { good: name, bad: name, test: None });
    if as_commit && histories::may_have_commits(cx.job, &main) {
        return histories::one_commit(cx, &main, name);
    }
    histories::between(cx, &main, ends)
}

fn main(job: &Job) -> Dimension {
    Dimension::of_layer(job, &job.toolchain.name)
}

fn check_of(job: &Job, state: &WatchState, newest: String) -> Job {
    let (mut check, good, bad, test) = match state.repro.clone() {
        Some(ReproStatus::Failing { good, bad, source: Witness::Runs, .. }) => {
            (with_layers_fixed(job), good, bad, Some(newest))
        }
        Some(ReproStatus::Failing { good, bad, .. }) => (job.clone(), good, bad, Some(newest)),
        Some(ReproStatus::Passing { latest, .. }) if latest != newest => {
            (with_layers_fixed(job), Some(latest), newest, None)
        }
        _ => (with_layers_fixed(job), None, newest, None),
    };
    (check.find, check.good, check.bad, check.test) = (Find::Cause, good, Some(bad), test);
    check
}

/// Only the job's own toolchain is watched, so each other layer stays at its `bad`.
fn with_layers_fixed(job: &Job) -> Job {
    let mut job = job.clone();
    job.layers.iter_mut().for_each(|layer| layer.good = None);
    job
}

fn run_alone(cx: &mut Context, ends: &Ends) -> Answer<()> {
    let (method, space) = (cx.method, ends.space());
    let reproduced = cx.ask(&space, |bisection| method.reproduce(bisection));
    let trial = cx.look(&space, |bisection| summary::trial(bisection, space.history.bad));
    // To any other job, a repro that passes is a reason to stop.
    match trial.as_ref().is_some_and(|trial| trial.verdict == Verdict::Good) {
        true => optional(reproduced)?.unwrap_or(()),
        false => reproduced?,
    }
    cx.results.report.tested = trial;
    cx.results.report.outcome = Outcome::Tested;
    Ok(())
}

fn go_on_with(cx: &Context, job: Job, step: WatchStep, state: WatchState) -> Answer<()> {
    Err(cx.scheduler.request_job(Arc::new(Job { watch: Some(Box::new(Watched { step, state })), ..job })))
}
