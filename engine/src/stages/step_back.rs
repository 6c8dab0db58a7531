//! Steps back through the revisions of one part of a stack, further each time, until one is good.

use std::sync::Arc;

use super::changes;
use super::context::Context;
use super::culprit::Culprit;
use super::ends::Ends;
use super::histories::{self, NamedEnds};
use crate::answer::{Answer, Cause, NoAnswer, StopReason, optional, stop};
use crate::bisect::{Dimension, Period, References, SearchSpace};
use crate::evidence::IndexedHistory;
use crate::history::releases::Positions;
use crate::history::{History, is_hash, short};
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

#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    /// Looks for a good revision even among those that cannot be tested.
    Full,
    /// For when other parts wait their turn. It ends where the revisions that cannot be tested begin.
    Brief { most_steps: Option<u32> },
}

/// The changes since the first good revision that is met. `start` shows the symptom, and holds the other parts.
pub fn step_back(
    cx: &mut Context,
    ends: &Ends,
    dimension: &Dimension,
    start: &Stack,
    effort: Effort,
) -> Answer<Vec<Culprit>> {
    let mut oldest_bad = start.clone();
    if is_hash(dimension.revision_in(start)) && histories::has_releases(cx.job, dimension) {
        match optional(try_last_release(cx, ends, dimension, start))? {
            Some(LastRelease::IsGood(culprits)) => return Ok(culprits),
            Some(LastRelease::IsBad(stack)) => oldest_bad = stack,
            None => {}
        }
    }
    let layer = oldest_bad.layer(&dimension.layer);
    let by_releases = layer.is_some_and(|layer| cx.evidence.sources.origin(cx.job, layer).package.is_some());
    Walk { dimension, bad_end: &ends.stacks.bad, effort, by_releases, oldest_bad, passed: 0 }.in_strides(cx)
}

struct Walk<'a> {
    dimension: &'a Dimension,
    /// What the symptom is learned from.
    bad_end: &'a Stack,
    effort: Effort,
    by_releases: bool,
    oldest_bad: Stack,
    /// How many revisions `oldest_bad` has moved back.
    passed: u32,
}

/// The nearest revision before the oldest bad one that is known not to be testable.
struct Obstacle {
    distance: u32,
    reason: StopReason,
}

impl Walk<'_> {
    fn in_strides(mut self, cx: &mut Context) -> Answer<Vec<Culprit>> {
        let Stride { first: mut stride, growth } = if self.by_releases { BY_RELEASES } else { BY_COMMITS };
        let (mut distance, mut steps, mut obstacle) = (stride, 0, None);
        loop {
            let space = self.range(cx, distance)?;
            let reason = match self.search(cx, &space) {
                Err(NoAnswer::Stopped(reason)) if reason.older_good_end_may_help() => reason,
                answer => return answer,
            };
            steps += 1;
            stride = stride.saturating_mul(growth);
            let is_last = space.history.base_is_oldest || self.effort == Effort::Brief { most_steps: Some(steps) };
            if is_last && (reason.cause == Cause::EndsAlike || self.effort == Effort::Full) {
                return Err(unless_cut_off(&space.history, reason).into());
            }
            if reason.cause == Cause::EndsAlike {
                self.pass(&space, distance);
                (distance, obstacle) = (stride, None);
                continue;
            }
            // The history may be shorter than the stride.
            let length = space.history.revisions.len() as u32 - 1;
            let nearest = obstacle.unwrap_or(Obstacle { distance: distance.min(length), reason });
            if is_last {
                return self.up_to(cx, nearest);
            }
            (distance, obstacle) = (distance.saturating_add(stride), Some(nearest));
        }
    }

    /// Halves the stretch that the stride to an obstacle stepped over.
    fn up_to(mut self, cx: &mut Context, mut obstacle: Obstacle) -> Answer<Vec<Culprit>> {
        while obstacle.distance > 1 {
            let distance = obstacle.distance / 2;
            let space = self.range(cx, distance)?;
            match self.search(cx, &space) {
                Err(NoAnswer::Stopped(reason)) if reason.cause == Cause::EndsAlike => {
                    self.pass(&space, distance);
                    obstacle.distance -= distance;
                }
                Err(NoAnswer::Stopped(reason)) if reason.cause == Cause::GoodEndUntestable => {
                    obstacle = Obstacle { distance, reason };
                }
                answer => return answer,
            }
        }
        let StopReason { message, .. } = &obstacle.reason;
        let message = format!("none is good back to {}, and {message}", short(self.oldest_bad_revision()));
        Err(StopReason { message, ..obstacle.reason }.into())
    }

    fn oldest_bad_revision(&self) -> &str {
        self.dimension.revision_in(&self.oldest_bad)
    }

    /// The older end of the space is bad too.
    fn pass(&mut self, space: &SearchSpace, distance: u32) {
        self.oldest_bad = space.good_stack();
        self.passed = self.passed.saturating_add(distance);
    }

    /// So many revisions before the oldest bad one, and that one.
    fn range(&self, cx: &mut Context, distance: u32) -> Answer<SearchSpace> {
        let (dimension, from) = (self.dimension, self.oldest_bad_revision());
        let history = if self.by_releases {
            releases_before(cx, dimension, from, distance)?
        } else {
            histories::ancestors(cx, dimension, from, distance)?
        };
        if !history.has_range() {
            return Err(unless_cut_off(&history, never_worked(from)).into());
        }
        let older = with_revision(&self.oldest_bad, dimension, &history.at(history.good).id);
        let references = References::new(Some(older), self.bad_end.clone());
        let period = PERIOD_OF_LAST_RELEASE.saturating_sub_unsigned(self.passed.saturating_add(distance));
        Ok(SearchSpace::along(dimension, &history, &self.oldest_bad, &references).in_period(period))
    }

    fn search(&self, cx: &mut Context, space: &SearchSpace) -> Answer<Vec<Culprit>> {
        let (history, is_brief) = (&space.history, self.effort != Effort::Full);
        // An older end that cannot be tested is passed over, unless nothing else is left to try.
        if is_brief || !history.base_is_oldest {
            cx.ask(space, |bisection| bisection.require_usable_good_end())?;
        }
        if is_brief && cx.ask(space, |bisection| bisection.is_good_end_plainly_bad())? {
            let older = &history.at(history.good).id;
            let alike = StopReason::inconclusive(format!("{} shows the symptom too", short(older)));
            let reason = if history.base_is_oldest { never_worked(older) } else { alike.because(Cause::EndsAlike) };
            return Err(reason.into());
        }
        changes::find(cx, space)
    }
}

fn never_worked(oldest: &str) -> StopReason {
    let message = format!("{} is the oldest revision, and shows the symptom", short(oldest));
    StopReason::new(Outcome::NeverWorked, message).because(Cause::EndsAlike)
}

/// Where older revisions are only out of reach, the search is unfinished, whatever the oldest one here does.
fn unless_cut_off(history: &History, reason: StopReason) -> StopReason {
    if !history.is_cut_off {
        return reason;
    }
    StopReason::inconclusive(format!(
        "no good commit was found back to {}, where this shallow clone ends; run `git fetch --unshallow --tags` in it",
        short(&history.at(history.base).id)
    ))
}

pub fn releases_before(
    cx: &mut Context,
    dimension: &Dimension,
    version: &str,
    count: u32,
) -> Answer<Arc<IndexedHistory>> {
    let bad = histories::listing(cx, dimension)?.locate(&dimension.toolchain, "bad", version)?;
    histories::releases(cx, dimension, Positions { good: bad.saturating_sub(count as usize), bad, tested: None })
}

pub fn with_revision(stack: &Stack, dimension: &Dimension, revision: &str) -> Stack {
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
fn try_last_release(cx: &mut Context, ends: &Ends, dimension: &Dimension, bad: &Stack) -> Answer<LastRelease> {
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
