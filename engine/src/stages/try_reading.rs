//! Runs the ends of one reading of a report, and says how well they fit what the report says.

use regex::Regex;

use super::context::Context;
use super::ends::{self, Ends};
use super::layers::stack_title;
use crate::answer::{Answer, Cause, NoAnswer, StopReason};
use crate::bisect::Dimension;
use crate::bisect::first_runs::{FirstRuns, Seen, first_runs};
use crate::bisect::summary::excerpt;
use crate::report::ErrorKind;
use crate::spec::{Certainty, Find, Fit, Job, Rehearsal, Try};

pub struct Tried {
    pub record: Try,
    /// The bad end did not install or set up, so the repro was not run on it.
    pub is_bad_untestable: bool,
    /// The good end is what keeps the reading from fitting, or fails just as the bad end does.
    pub is_good_at_fault: bool,
}

pub fn try_reading(cx: &mut Context, rehearsal: &Rehearsal) -> Answer<Tried> {
    let changed = rehearsal.changed.clone();
    let is_typing_error = |reason: &StopReason| {
        rehearsal.ends == Certainty::Given
            && rehearsal.tries.is_empty()
            && reason.error_kind() == Some(ErrorKind::Input)
    };
    match run_ends(cx, rehearsal) {
        Err(NoAnswer::Stopped(reason)) if reason.cause != Cause::Halted && !is_typing_error(&reason) => {
            let is_fault = reason.error_kind() == Some(ErrorKind::Infrastructure);
            let fit = if is_fault { Fit::NotRun } else { Fit::Misread };
            let record = Try { changed, fit, result: reason.message, output: None, downloads: 0 };
            Ok(Tried { record, is_bad_untestable: false, is_good_at_fault: false })
        }
        answer => answer,
    }
}

fn run_ends(cx: &mut Context, rehearsal: &Rehearsal) -> Answer<Tried> {
    let ends = ends::resolve(cx)?;
    let (space, titles) = (ends.space(), ends.stacks.map(|stack| stack_title(&dimensions(&ends), stack)));
    let mistakes = rehearsal.mistakes.as_deref().and_then(|source| Regex::new(source).ok());
    let bad = cx.ask(&space, |bisection| first_runs(bisection, space.history.bad, mistakes.as_ref()))?;
    let mut result = format!("the bad version, {}, {}", titles.bad, bad.summary);
    // In a search for the fix, the other end is the newest revision, of which the report says nothing.
    let mut good = None;
    if ends.has_good() && cx.job.find != Find::Fix && bad.seen != Seen::CannotTest {
        let runs = cx.ask(&space, |bisection| first_runs(bisection, space.history.good, mistakes.as_ref()))?;
        let summary = if runs.summary == bad.summary { "does the same" } else { &runs.summary };
        result += &format!("; the good version, {}, {summary}", titles.good);
        good = Some(runs);
    }
    let fit = fit(cx, rehearsal.ends, &bad, good.as_ref());
    let output = Some(excerpt(&bad.output)).filter(|output| !output.is_empty());
    let record = Try { changed: rehearsal.changed.clone(), fit, result, output, downloads: 0 };
    let fail_alike = bad.seen != Seen::Passes && good.is_some_and(|good| good.summary == bad.summary);
    let is_good_at_fault = fit == Fit::NoGoodEnd || fail_alike;
    Ok(Tried { record, is_bad_untestable: bad.seen == Seen::CannotTest, is_good_at_fault })
}

fn fit(cx: &Context, certainty: Certainty, bad: &FirstRuns, good: Option<&FirstRuns>) -> Fit {
    let check = &cx.job.check;
    let says_nothing = check.reported.is_none() && !cx.evidence.check.looks_at_output();
    let is_alike = good.is_some_and(|good| good.summary == bad.summary);
    let has_other_output = good.is_some_and(|good| good.stdout != bad.stdout);
    match (bad.seen, good.map(|good| good.seen)) {
        (Seen::Reported, Some(Seen::Reported)) => Fit::NoGoodEnd,
        (Seen::Reported | Seen::Fails, Some(Seen::CannotTest)) => Fit::NoGoodEnd,
        (Seen::Fails, _) if is_alike => Fit::NoGoodEnd,
        (Seen::Reported | Seen::Fails, _) => Fit::Matches,
        (_, Some(Seen::Reported)) if certainty != Certainty::Given => Fit::Swapped,
        (Seen::Passes, Some(Seen::Fails)) if certainty == Certainty::Unsure => Fit::Swapped,
        // A name that is gone is a regression, and no mistake of the repro's.
        (Seen::Mistake, Some(Seen::Passes)) if says_nothing => Fit::Matches,
        (Seen::Passes, Some(Seen::CannotTest)) if check.metric.is_some() => Fit::NoGoodEnd,
        (Seen::Passes, _) if check.metric.is_some() => Fit::Matches,
        (Seen::Passes, Some(Seen::Passes)) if says_nothing && has_other_output => Fit::Matches,
        (Seen::Passes, _) => Fit::Passes,
        (Seen::CannotTest | Seen::Mistake | Seen::OtherFailure, _) => Fit::Misread,
    }
}

fn dimensions(ends: &Ends) -> Vec<Dimension> {
    ends.layers.iter().map(|layer| layer.dimension.clone()).collect()
}

/// The job with its two stacks the other way round.
pub fn swapped(cx: &mut Context) -> Answer<Job> {
    let (ends, mut job) = (ends::resolve(cx)?, cx.job.clone());
    let changed: Vec<Dimension> = ends.changed_layers().iter().map(|layer| layer.dimension.clone()).collect();
    for dimension in &changed {
        let was = ends.stacks.map(|stack| Some(dimension.revision_in(stack).to_owned()));
        match job.layers.iter_mut().find(|layer| layer.name == dimension.layer) {
            Some(layer) => (layer.good, layer.bad) = (was.bad, was.good),
            None => (job.good, job.bad) = (was.bad, was.good),
        }
    }
    let was = ends.stacks.map(|stack| stack_title(&changed, stack));
    let change =
        format!("treated {} as bad and {} as good, since the runs showed them to be swapped", was.good, was.bad);
    job.rehearsal.get_or_insert_default().changed.push(change);
    Ok(job)
}
