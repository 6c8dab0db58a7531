//! Whether taking the culprit out of the bad end cures it.

use lazy_regex::regex_is_match;

use crate::answer::{Answer, optional, stop};
use crate::evidence::Resolved;
use crate::history::short;
use crate::report::{ChangeKind, Revert, RevertResult, Verdict};
use crate::stages::context::Context;
use crate::stages::culprit::Culprit;
use crate::stages::ends::Ends;
use crate::stages::histories::{self, NamedEnds};
use crate::stages::judge::Judge;
use crate::task::{REVERT_PIN, Resolve, Stack};

pub fn try_revert(cx: &mut Context, ends: &Ends, levels: &[Culprit]) -> Answer<()> {
    // A pinned dependency is fetched by the recipe's own scripts, so the commit that bumps it is reverted.
    let is_own_commit = |level: &&Culprit| {
        level.change.doubt.is_none() && !level.space.history.is_releases() && level.dimension.pin.is_none()
    };
    let Some(culprit) = levels.iter().rfind(is_own_commit).filter(|level| level.change.kind == ChangeKind::Regression)
    else {
        return Ok(());
    };
    let (commit, dimension) = (&culprit.change.after.id, &culprit.dimension);
    let onto = bad_end(cx, ends, culprit)?;
    let query = Resolve::Revert { commit: commit.clone(), onto: onto.clone() };
    let Resolved::Reverted(reverted) = cx.resolve(&culprit.space.history.source, query)? else {
        return stop("the worker did not make its patch");
    };
    let (patch, conflicts) = (reverted.patch.clone(), reverted.conflicts.clone());
    let mut revert = Revert { result: RevertResult::Conflicts, onto: onto.clone(), patch, conflicts, detail: None };
    if revert.patch.as_ref().is_some_and(|patch| is_worth_building(patch, &revert.conflicts)) {
        let mut unreverted = culprit.stack_after();
        dimension.set(&mut unreverted, &onto);
        let (judge, title) = (Judge { in_report: false, ..Judge::by_sides_of(culprit) }, dimension.title(short(&onto)));
        if judge.is_bad(cx, title.clone(), &unreverted)? != Some(true) {
            return stop(format!("{title} does not show the symptom when it is built from source"));
        }
        let has_one_parent = culprit.space.history.at(culprit.finding.after).parents.len() == 1;
        let stack = if onto == *commit && has_one_parent {
            culprit.stack_before()
        } else {
            with_revert(unreverted, &dimension.layer, commit)
        };
        let trial = judge.try_stack(cx, format!("{title} without {}", short(commit)), &stack)?;
        match trial.verdict {
            Verdict::Good => revert.result = RevertResult::Cures,
            // With a part of the commit left in, nothing follows from that.
            Verdict::Bad if revert.conflicts.is_empty() => revert.result = RevertResult::DoesNotCure,
            Verdict::Bad => {}
            Verdict::Other | Verdict::Unbuildable => revert.detail = trial.detail,
        }
    }
    if revert.patch.is_none() && revert.conflicts.is_empty() {
        return stop(format!("nothing of the commit is left in {}", short(&onto)));
    }
    cx.results.report.diagnosis.revert = Some(revert);
    Ok(())
}

/// The commit of the job's own bad end, if that has the culprit. A release's may be on another branch.
fn bad_end(cx: &Context, ends: &Ends, culprit: &Culprit) -> Answer<String> {
    let (dimension, searched) = (&culprit.dimension, &culprit.space.history);
    let (named, nearest) =
        (dimension.revision_in(&ends.stacks.bad), &searched.at(searched.end_after(culprit.finding.after)).id);
    if named.is_empty() || named == nearest {
        return Ok(nearest.clone());
    }
    let later = optional(histories::commits(cx, dimension, NamedEnds::new(&culprit.change.after.id, named)))?;
    Ok(later.filter(|later| later.base == later.good).map_or(nearest.clone(), |later| later.at(later.bad).id.clone()))
}

fn with_revert(mut stack: Stack, layer: &str, commit: &str) -> Stack {
    for layer in stack.layers.iter_mut().filter(|own| own.name == layer) {
        layer.pins.insert(REVERT_PIN.into(), commit.to_owned());
    }
    stack
}

/// A file that conflicts may be one that this build does not use, such as another target's. That is likely enough if
/// as many of the commit's sources do revert.
fn is_worth_building(patch: &str, conflicts: &[String]) -> bool {
    let reverted = patch.lines().filter_map(|line| line.strip_prefix("+++ b/")).filter(|path| !is_seldom_built(path));
    let conflicting = conflicts.iter().filter(|path| !is_seldom_built(path)).count();
    conflicting == 0 || conflicting <= reverted.count()
}

/// Tests and notes change so often that they conflict where the code does not.
fn is_seldom_built(path: &str) -> bool {
    regex_is_match!(
        r"(?i)(^|/)((unit)?test\w*|docs?|examples?)/|(^|/)(change|news|todo|readme|releasenotes)[^/]*$|\.(md|rst|texi)$",
        path
    )
}
