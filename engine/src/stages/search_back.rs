//! With no good stack known: searches back along each part in turn, the layers and then the packages.

use std::collections::HashSet;

use super::context::Context;
use super::culprit::Culprit;
use super::ends::{Ends, LayerRange};
use super::packages;
use super::step_back::{Effort, releases_before, step_back, with_revision};
use crate::answer::{Answer, Cause, NoAnswer, StopReason};
use crate::bisect::Dimension;
use crate::report::Outcome;
use crate::spec::same_package;
use crate::text::clipped;

/// An environment may have a hundred, and each step back in one is an install.
const MOST_PACKAGES: usize = 12;
/// For a package that the job does not list. They reach 15 releases back.
const MOST_STEPS: u32 = 4;

/// A layer in which no good revision was found.
struct DeadEnd<'a> {
    dimension: &'a Dimension,
    reason: StopReason,
}

struct Package {
    dimension: Dimension,
    version: String,
    /// It is in the job's `packages`.
    is_listed: bool,
}

/// `good_end` is how the job's own good end turned out, if it has one.
pub fn search_back(cx: &mut Context, ends: &Ends, good_end: Option<StopReason>) -> Answer<Vec<Culprit>> {
    let mut dead_ends = Vec::new();
    let Some(culprits) = search_parts(cx, ends, good_end.as_ref(), &mut dead_ends)? else {
        return Err(give_up(cx, good_end, dead_ends).into());
    };
    if let Some(reason) = good_end {
        cx.results.note(format!(
            "The revision given as `good` fails too, so the search went further back: {}.",
            reason.message
        ));
    }
    note_dead_ends(cx, &dead_ends);
    Ok(culprits)
}

fn search_parts<'a>(
    cx: &mut Context,
    ends: &'a Ends,
    good_end: Option<&StopReason>,
    dead_ends: &mut Vec<DeadEnd<'a>>,
) -> Answer<Option<Vec<Culprit>>> {
    let (start, packages) = (&ends.stacks.good, packages_in_order(cx, ends));
    let is_one_part = ends.layers.len() == 1 && packages.is_empty();
    let effort = if is_one_part { Effort::Full } else { Effort::Brief { most_steps: None } };
    for LayerRange { dimension, history } in &ends.layers {
        let searched = match good_end {
            Some(reason) if reason.outcome == Outcome::NeverWorked && history.has_range() => Err(reason.clone()),
            _ => or_why_not(step_back(cx, ends, dimension, start, effort))?,
        };
        match searched {
            Ok(culprits) => return Ok(Some(culprits)),
            Err(reason) => dead_ends.push(DeadEnd { dimension, reason }),
        }
    }
    if let Some(culprits) = search_packages(cx, ends, &packages)? {
        return Ok(Some(culprits));
    }
    // A good revision among those that cannot be tested is the dearest to find, and the least likely.
    for at in 0..dead_ends.len() {
        if effort != Effort::Full && dead_ends[at].reason.cause == Cause::GoodEndUntestable {
            match or_why_not(step_back(cx, ends, dead_ends[at].dimension, start, Effort::Full))? {
                Ok(culprits) => {
                    dead_ends.remove(at);
                    return Ok(Some(culprits));
                }
                Err(reason) => dead_ends[at].reason = reason,
            }
        }
    }
    Ok(None)
}

/// What stops the search of one part need not stop the others, unless no more work may start.
fn or_why_not<T>(answer: Answer<T>) -> Answer<Result<T, StopReason>> {
    match answer {
        Err(NoAnswer::Stopped(reason)) if reason.cause != Cause::Halted => Ok(Err(reason)),
        answer => answer.map(Ok),
    }
}

/// The job's outcome, when no part has a good revision.
fn give_up(cx: &mut Context, good_end: Option<StopReason>, mut dead_ends: Vec<DeadEnd>) -> StopReason {
    // One layer that could not be searched to its start makes the whole job inconclusive.
    let unfinished = dead_ends.iter().position(|layer| !layer.reason.older_good_end_may_help());
    let known = good_end.or_else(|| (unfinished != Some(0)).then(|| dead_ends[0].reason.clone()));
    let DeadEnd { dimension, reason } = dead_ends.remove(unfinished.unwrap_or(0));
    note_dead_ends(cx, &dead_ends);
    match known.filter(|_| unfinished.is_some()) {
        Some(known) => StopReason::inconclusive(format!(
            "{}; older revisions of {} were not searched: {}",
            known.message, dimension.toolchain, reason.message
        )),
        None => reason,
    }
}

fn note_dead_ends(cx: &mut Context, dead_ends: &[DeadEnd]) {
    for DeadEnd { dimension, reason } in dead_ends {
        cx.results.note(format!("No older {} was seen to work: {}.", dimension.toolchain, reason.message));
    }
}

/// Each package becomes a layer in turn. Those without a good release leave only notes.
fn search_packages(cx: &mut Context, ends: &Ends, packages: &[Package]) -> Answer<Option<Vec<Culprit>>> {
    let (mut rest, mut count, mut no_better, mut found) = (packages, 0, Vec::new(), None);
    while let [package, later @ ..] = rest
        && count < MOST_PACKAGES
        && found.is_none()
    {
        let name = package.dimension.name();
        match search_package(cx, ends, package) {
            Ok(None) => {
                rest = later;
                continue;
            }
            Ok(culprits) => found = culprits,
            Err(NoAnswer::Stopped(reason)) if reason.cause == Cause::Halted => break,
            Err(NoAnswer::Stopped(reason)) if reason.older_good_end_may_help() => no_better.push(name),
            Err(NoAnswer::Stopped(reason)) => {
                cx.results.note(format!("Older releases of {name} were not searched: {}.", reason.message));
            }
            Err(needs_work) => return Err(needs_work),
        }
        (rest, count) = (later, count + 1);
    }
    if !no_better.is_empty() {
        cx.results.note(format!("No older release of these packages was seen to work: {}.", no_better.join(", ")));
    }
    if found.is_none() && !rest.is_empty() {
        let names: Vec<&str> = rest.iter().map(|package| package.dimension.name()).collect();
        let names = clipped(&names.join(", "), 2000);
        cx.results.note(format!("These packages were not searched; add one to `layers` to search it: {names}."));
    }
    Ok(found)
}

/// Nothing, if it has no older release.
fn search_package(cx: &mut Context, ends: &Ends, package: &Package) -> Answer<Option<Vec<Culprit>>> {
    let Package { dimension, version, is_listed } = package;
    if !releases_before(cx, dimension, version, 1)?.has_range() {
        return Ok(None);
    }
    let start = with_revision(&ends.stacks.good, dimension, version);
    let effort = Effort::Brief { most_steps: (!is_listed).then_some(MOST_STEPS) };
    step_back(cx, ends, dimension, &start, effort).map(Some)
}

/// The job's own packages, and then the others that `setup` solved. Of each, those that the failure names come first.
fn packages_in_order(cx: &mut Context, ends: &Ends) -> Vec<Package> {
    let job = cx.job;
    let Some(libraries) = job.libraries() else { return Vec::new() };
    let failure = cx.look(&ends.space(), |bisection| bisection.failure().map(|run| run.output()).unwrap_or_default());
    let mut seen = HashSet::new();
    let words = failure.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-');
    let words: Vec<&str> = words.filter(|word| seen.insert(*word)).collect();

    let mut ranked = Vec::new();
    for (name, version) in packages::solved(cx, &ends.stacks.good) {
        let is_it = |word: &str| word.len() == name.len() && same_package(word, name);
        let is_listed = job.wanted_packages().any(|entry| is_it(libraries.package_in(entry).unwrap_or(entry)));
        let named_at = words.iter().position(|word| is_it(word)).unwrap_or(usize::MAX);
        let dimension = Dimension::of_layer(job, &libraries.toolchain_for(name));
        ranked.push(((!is_listed, named_at), Package { dimension, version: version.clone(), is_listed }));
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, package)| package).collect()
}
