//! Before any search: tries a report's readings in turn, and settles on the first that does what the report says.

use std::sync::Arc;

use super::context::Context;
use super::nearest_releases::{with_later_release, with_nearest_releases};
use super::try_reading::{Tried, swapped, try_reading};
use crate::answer::{Answer, StopReason};
use crate::report::{ErrorKind, Rehearsed};
use crate::spec::{Fit, Job, MOST_READINGS, Rehearsal, Try};

const QUESTION: &str =
    "What does the repro need that the issue does not say? A whole program would do, or its versions or flags.";

/// Answers when the job's present reading is the one to search. Another reading is a job of its own.
pub fn rehearse(cx: &mut Context) -> Answer<()> {
    let job = cx.job;
    let Some(rehearsal) = job.rehearsal.as_deref() else { return Ok(()) };
    let record =
        |tries: &[Try]| Rehearsed { changed: rehearsal.changed.clone(), tries: tries.to_vec(), question: None };
    cx.results.report.rehearsal = Some(record(&rehearsal.tries));
    if rehearsal.is_settled {
        return Ok(());
    }
    if let Some(nearest) = with_nearest_releases(cx, rehearsal)? {
        return go_on_with(cx, nearest);
    }
    let Tried { record: own, is_bad_untestable, is_good_at_fault } = try_reading(cx, rehearsal)?;
    let tries = [&rehearsal.tries[..], std::slice::from_ref(&own)].concat();
    cx.results.report.rehearsal = Some(record(&tries));
    match own.fit {
        Fit::Matches => return Ok(()),
        Fit::Swapped => {
            let swapped = swapped(cx)?;
            return go_on_with(cx, settled(swapped, rehearsal, tries));
        }
        _ => {}
    }
    // Another bad end is no cure for a good end that fails.
    let is_worth_a_try = |other: &&Job| !is_good_at_fault || !differs_only_in_bad(job, other);
    let mut later: Vec<Job> = rehearsal.later.iter().filter(is_worth_a_try).cloned().collect();
    if is_bad_untestable
        && rehearsal.tries.is_empty()
        && let Some(last_resort) = with_later_release(cx, rehearsal)?
    {
        later.truncate(MOST_READINGS - 2);
        later.push(last_resort);
    }
    if !later.is_empty() {
        return go_on_with(cx, next_reading(job, rehearsal, later, tries));
    }
    // No reading matches. One that at least runs gets the search's own, longer look.
    let best_fit = tries.iter().map(|tried| tried.fit).max().unwrap_or(own.fit);
    let best = tries.iter().position(|tried| tried.fit == best_fit).unwrap_or(0);
    if best_fit >= Fit::Passes {
        return match rehearsal.earlier.get(best) {
            Some(earlier) => go_on_with(cx, settled(earlier.clone(), rehearsal, tries)),
            None => Ok(()),
        };
    }
    let first = &tries[0];
    if first.fit == Fit::NotRun {
        return Err(StopReason::error(ErrorKind::Infrastructure, first.result.clone()).into());
    }
    let reason = StopReason::inconclusive(first.result.clone());
    cx.results.report.rehearsal = Some(Rehearsed { changed: Vec::new(), tries, question: Some(QUESTION.to_owned()) });
    // The trials and the symptom would be those of the last and least likely reading.
    cx.results.visits.clear();
    cx.results.references = None;
    Err(reason.into())
}

fn differs_only_in_bad(job: &Job, other: &Job) -> bool {
    *job == Job { bad: job.bad.clone(), rehearsal: job.rehearsal.clone(), ..other.clone() }
}

fn next_reading(job: &Job, rehearsal: &Rehearsal, mut later: Vec<Job>, tries: Vec<Try>) -> Job {
    let mut earlier = rehearsal.earlier.clone();
    earlier.push(Job { rehearsal: Some(Box::new(rehearsal.alone())), ..job.clone() });
    let mut next = later.remove(0);
    let own = next.rehearsal.get_or_insert_default();
    (own.earlier, own.later, own.tries) = (earlier, later, tries);
    (own.builds, own.runs) = (rehearsal.builds, rehearsal.runs);
    next
}

fn settled(mut reading: Job, so_far: &Rehearsal, tries: Vec<Try>) -> Job {
    let changed = reading.rehearsal.take().map(|own| own.changed).unwrap_or_default();
    let (builds, runs) = (so_far.builds, so_far.runs);
    let rehearsal = Rehearsal { changed, tries, is_settled: true, builds, runs, ..Rehearsal::default() };
    Job { rehearsal: Some(Box::new(rehearsal)), ..reading }
}

fn go_on_with(cx: &Context, mut job: Job) -> Answer<()> {
    let rehearsal = job.rehearsal.get_or_insert_default();
    rehearsal.builds += cx.evidence.stats.builds;
    rehearsal.runs += cx.evidence.stats.runs;
    if let Some(tried) = rehearsal.tries.last_mut() {
        tried.downloads += cx.evidence.downloads;
    }
    Err(cx.scheduler.request_job(Arc::new(job)))
}
