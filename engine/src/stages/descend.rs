//! Follows a change down: from a release to its commits, and from a commit to the dependency that came with it.

use super::behaviours::inspect;
use super::context::Context;
use super::culprit::Culprit;
use super::histories::{self, NamedEnds};
use super::{changes, packages, pins, tools};
use crate::answer::{Answer, NoAnswer, optional, stop};
use crate::bisect::SearchSpace;
use crate::report::{Change, RoutineStop, STOPPED_AT_COMMITS, STOPPED_AT_RELEASES};
use crate::search::Doubt;
use crate::spec::Depth;

pub struct Descent {
    /// With all the changes inside it.
    pub change: Change,
    /// The deepest of them that is proved, or else the outermost.
    pub deepest: Culprit,
    /// The change and those inside it, outermost first.
    pub levels: Vec<Culprit>,
    /// The last space that was searched, whether or not its change is proved.
    pub innermost: SearchSpace,
}

pub fn descend(cx: &mut Context, mut culprit: Culprit) -> Answer<Descent> {
    let inside = if culprit.space.history.is_releases() {
        inside_release(cx, &mut culprit)
    } else {
        inside_commit(cx, &mut culprit)
    };
    let mut change = culprit.change.clone();
    // The inspection that looked for a revert has the commit's diff, unless the commit is an end.
    if !matches!(inside, Err(NoAnswer::NeedsWork(_))) && change.doubt.is_none() {
        let id = &change.after.id;
        let known = cx
            .evidence
            .sources
            .inspection(id)
            .map_or_else(|| inspect(cx, &culprit.space, id, id), |known| Ok(Some(known)))?;
        (change.patch, change.files) =
            known.map(|known| (Some(known.patch.clone()), known.files.clone())).unwrap_or_default();
    }
    let mut levels = vec![culprit.clone()];
    match inside {
        Ok(inner) => {
            let below = descend(cx, inner)?;
            change.inside = Some(Box::new(below.change));
            let deepest = if below.deepest.change.doubt.is_none() { below.deepest } else { culprit };
            levels.extend(below.levels);
            Ok(Descent { change, deepest, levels, innermost: below.innermost })
        }
        Err(NoAnswer::Stopped(reason)) => {
            change.stopped = Some(reason.message);
            Ok(Descent { change, levels, innermost: culprit.space.clone(), deepest: culprit })
        }
        Err(needs_work) => Err(needs_work),
    }
}

fn inside_release(cx: &mut Context, release: &mut Culprit) -> Answer<Culprit> {
    // Releases that cannot be tested may still have commits that can.
    let is_in_doubt = release.finding.doubt.is_some_and(|doubt| doubt != Doubt::Untestable);
    if cx.job.depth == Depth::Release {
        release.change.can_continue = !is_in_doubt && histories::may_have_commits(cx.job, &release.dimension);
        return stop(STOPPED_AT_RELEASES);
    }
    if is_in_doubt {
        return stop(RoutineStop::NoSingleCulprit.stored_value());
    }
    // If its packages cannot be tried, its commits may still tell.
    if let Some(package) = optional(packages::find_guilty(cx, release))?.flatten() {
        return Ok(package);
    }
    let (stacks, dimension) = (release.stacks(), &release.dimension);
    let ends = NamedEnds::new(dimension.revision_in(&stacks.good), dimension.revision_in(&stacks.bad));
    let commits = histories::commits(cx, dimension, ends)?;
    changes::find_inside(cx, release, dimension, &commits, &stacks.bad)
}

fn inside_commit(cx: &mut Context, commit: &mut Culprit) -> Answer<Culprit> {
    if commit.finding.doubt.is_some() {
        return stop(RoutineStop::NoSingleCulprit.stored_value());
    }
    tools::clear(cx, commit)?;
    // The commit is in doubt until the packages that change with it are cleared.
    commit.change.also_changed = packages::moved(cx, &commit.stack_before(), &commit.stack_after());
    if !commit.change.also_changed.is_empty() {
        let moved: Vec<String> = commit.change.also_changed.iter().map(ToString::to_string).collect();
        commit.change.doubt =
            Some(format!("these packages change version with this commit, and may be the cause: {}", moved.join(", ")));
        if let Some(package) = packages::find_guilty(cx, commit)? {
            return Ok(package);
        }
        commit.change.doubt = None;
        commit.change.also_changed.clear();
    }
    cx.results.announce(&commit.change);
    if cx.job.depth != Depth::Full {
        return stop(STOPPED_AT_COMMITS);
    }
    pins::find_guilty(cx, commit)
}
