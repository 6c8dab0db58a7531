//! With no good stack known: steps back through each layer in turn, further each time, until one is found.

use std::sync::Arc;

use super::changes;
use super::context::Context;
use super::culprit::Culprit;
use super::ends::{Ends, LayerRange};
use super::histories::{self, NamedEnds};
use crate::answer::{Answer, Cause, NoAnswer, StopReason, optional, stop};
use crate::bisect::{Dimension, Period, References, SearchSpace};
use crate::evidence::IndexedHistory;
use crate::history::releases::Positions;
use crate::history::{is_hash, short};
use crate::report::Outcome;
use crate::task::Stack;

/// Growing faster costs a longer search afterwards, and fewer builds in all.
struct Stride {
    first: u32,
    growth: u32,
}

const BY_RELEASES: Stride = Stride { first: 1, growth: 2 };
const BY_COMMITS: Stride = Stride { first: 2, growth: 4 };
const PERIOD_OF_LAST_RELEASE: Period = -1;

/// `good_end` is how the job's own good end turned out, if it has one.
pub fn search_back(cx: &mut Context, ends: &Ends, good_end: Option<StopReason>) -> Answer<Vec<Culprit>> {
    let mut searched: Vec<(&str, StopReason)> = Vec::new();
    for LayerRange { dimension, history } in &ends.layers {
        let toolchain = dimension.toolchain.as_str();
        if let Some(reason) = &good_end
            && reason.outcome == Outcome::NeverWorked
            && history.has_range()
        {
            searched.push((toolchain, reason.clone()));
            continue;
        }
        let reason = match step_back(cx, ends, dimension) {
            Ok(culprits) => {
                if let Some(reason) = good_end {
                    cx.results
                        .note(format!("The good end fails too, so the search went further back: {}.", reason.message));
                }
                for (other, reason) in searched {
                    cx.results.note(format!("No older {other} works either: {}.", reason.message));
                }
                return Ok(culprits);
            }
            Err(NoAnswer::Stopped(reason)) if reason.cause != Cause::Halted => reason,
            Err(no_answer) => return Err(no_answer),
        };
        if reason.older_good_end_may_help() {
            searched.push((toolchain, reason));
            continue;
        }
        let Some(known) = good_end.as_ref().or(searched.first().map(|(_, reason)| reason)) else {
            return Err(reason.into());
        };
        let message =
            format!("{}; older revisions of {toolchain} were not searched: {}", known.message, reason.message);
        searched.push((toolchain, StopReason::inconclusive(message)));
    }
    // One layer that could not be searched to its start makes the whole job inconclusive.
    let unfinished = searched.iter().position(|(_, reason)| !reason.older_good_end_may_help());
    let (_, outcome) = searched.remove(unfinished.unwrap_or(0));
    for (other, reason) in searched {
        cx.results.note(format!("No older {other} was seen to work: {}.", reason.message));
    }
    Err(outcome.into())
}

fn step_back(cx: &mut Context, ends: &Ends, dimension: &Dimension) -> Answer<Vec<Culprit>> {
    let mut oldest_bad = ends.stacks.good.clone();
    if is_hash(dimension.revision_in(&oldest_bad)) && histories::has_releases(cx.job, dimension) {
        match optional(try_last_release(cx, ends, dimension))? {
            Some(LastRelease::IsGood(culprits)) => return Ok(culprits),
            Some(LastRelease::IsBad(stack)) => oldest_bad = stack,
            None => {}
        }
    }
    let layer = oldest_bad.layer(&dimension.layer);
    let by_releases = layer.is_some_and(|layer| cx.evidence.sources.origin(cx.job, layer).package.is_some());
    let Stride { first: mut stride, growth } = if by_releases { BY_RELEASES } else { BY_COMMITS };
    let mut distance = stride;
    let mut period = PERIOD_OF_LAST_RELEASE;
    loop {
        let from = dimension.revision_in(&oldest_bad);
        let history = if by_releases {
            releases_before(cx, dimension, from, distance)?
        } else {
            histories::ancestors(cx, dimension, from, distance)?
        };
        if !history.has_range() {
            let message = format!("{} is the oldest revision, and shows the symptom", short(from));
            return Err(StopReason::new(Outcome::NeverWorked, message).because(Cause::EndsAlike).into());
        }
        let older = with_revision(&oldest_bad, dimension, &history.at(history.good).id);
        let references = References::new(Some(older.clone()), ends.stacks.bad.clone());
        period -= 1;
        stride = stride.saturating_mul(growth);
        match search_range(cx, &SearchSpace::along(dimension, &history, &oldest_bad, &references).in_period(period)) {
            Err(NoAnswer::Stopped(reason)) if reason.older_good_end_may_help() && !history.base_is_oldest => {
                if reason.cause == Cause::EndsAlike {
                    oldest_bad = older;
                    distance = stride;
                } else {
                    distance = distance.saturating_add(stride);
                }
            }
            answer => return answer,
        }
    }
}

/// An older end that cannot be tested is passed over, unless nothing is older.
fn search_range(cx: &mut Context, space: &SearchSpace) -> Answer<Vec<Culprit>> {
    if !space.history.base_is_oldest {
        cx.ask(space, |bisection| bisection.require_usable_good_end())?;
    }
    changes::find(cx, space)
}

fn releases_before(cx: &mut Context, dimension: &Dimension, version: &str, count: u32) -> Answer<Arc<IndexedHistory>> {
    let bad = histories::listing(cx, dimension)?.locate(&dimension.toolchain, "bad", Some(version))?;
    histories::releases(cx, dimension, Positions { good: bad.saturating_sub(count as usize), bad, tested: None })
}

fn with_revision(stack: &Stack, dimension: &Dimension, revision: &str) -> Stack {
    let mut stack = stack.clone();
    dimension.set(&mut stack, revision);
    stack
}

enum LastRelease {
    /// With the changes since it.
    IsGood(Vec<Culprit>),
    IsBad(Stack),
}

/// A release costs only a download, so the last one before a bad commit is tried first.
fn try_last_release(cx: &mut Context, ends: &Ends, dimension: &Dimension) -> Answer<LastRelease> {
    let bad = &ends.stacks.good;
    let commit = dimension.revision_in(bad);
    let Some(tagged) = histories::ancestors(cx, dimension, commit, BY_COMMITS.first)?.release.clone() else {
        return stop("no release is older");
    };
    let Some(release) = histories::listing(cx, dimension)?.newest_up_to(&tagged) else {
        return stop("no release is older");
    };
    let version = release.version.as_str();
    let only_release = histories::between(cx, dimension, NamedEnds::new(version, version))?;
    let released = with_revision(bad, dimension, &only_release.at(only_release.bad).id);
    let references = References::new(Some(released.clone()), ends.stacks.bad.clone());
    let along = |history| SearchSpace::along(dimension, history, bad, &references).in_period(PERIOD_OF_LAST_RELEASE);
    // The report then lists its trial among the releases.
    cx.results.visit(&along(&only_release));

    let stacks = vec![(dimension.title(version), released.clone()), (dimension.title(commit), bad.clone())];
    let both = SearchSpace::side_by_side(stacks, &references).in_period(PERIOD_OF_LAST_RELEASE);
    let method = cx.method;
    cx.ask(&both, |bisection| bisection.require_usable_good_end())?;
    match cx.ask(&both, |bisection| method.compare_ends(bisection)) {
        Err(NoAnswer::Stopped(reason)) if reason.cause == Cause::EndsAlike => return Ok(LastRelease::IsBad(released)),
        compared => compared?,
    }
    let commits = histories::commits(cx, dimension, NamedEnds::new(version, commit))?;
    changes::find(cx, &along(&commits)).map(LastRelease::IsGood)
}
