//! Searches one space, and records what it finds.

use std::sync::Arc;

use super::behaviours::inspect;
use super::context::Context;
use super::culprit::Culprit;
use super::suspects;
use crate::answer::{Answer, NoAnswer, optional, stop};
use crate::bisect::undone_fix::earlier_culprit;
use crate::bisect::{Bisection, Dimension, Found, SearchSpace, behaviours, edges, notes, summary};
use crate::evidence::IndexedHistory;
use crate::report::{Behaviour, ChangeKind};
use crate::search::Probes;
use crate::search::hints::Hints;
use crate::spec::Find;
use crate::task::Stack;

/// The changes between the ends of a space. With `find = "all"`, those that were undone again are among them.
pub fn find(cx: &mut Context, space: &SearchSpace) -> Answer<Vec<Culprit>> {
    let method = cx.method;
    suspects::before_builds(cx, space, None)?;
    cx.ask(space, |bisection| method.compare_ends(bisection))?;
    if cx.job.find == Find::All && space.history.is_one_branch() {
        search(cx, space, |bisection, hints| method.find_all(bisection, hints))
    } else {
        search_for_cause(cx, space)
    }
}

/// The first change of a history that lies inside the change `outer`. The rest of the stack is held at `held`.
pub fn find_inside(
    cx: &mut Context,
    outer: &Culprit,
    dimension: &Dimension,
    history: &Arc<IndexedHistory>,
    held: &Stack,
) -> Answer<Culprit> {
    if !history.has_range() {
        return stop(format!("the good and the bad side have the same revision of {}", dimension.toolchain));
    }
    let (method, space) = (cx.method, SearchSpace::along(dimension, history, held, &outer.space.references));
    suspects::before_builds(cx, &space, Some(outer))?;
    let compared = cx.ask(&space, |bisection| method.compare_ends(bisection));
    match compared.and_then(|()| search_for_cause(cx, &space)) {
        Ok(culprits) => culprits.into_iter().next().map_or_else(|| stop("no change was found"), Ok),
        Err(NoAnswer::Stopped(reason)) => {
            let unit = if history.is_releases() { "releases" } else { "commits" };
            stop(format!("among the {unit} of {}, {}", dimension.toolchain, reason.message))
        }
        Err(needs_work) => Err(needs_work),
    }
}

pub fn search(
    cx: &mut Context,
    space: &SearchSpace,
    find: impl Fn(&Bisection, &Hints) -> Answer<Vec<Found>, Probes>,
) -> Answer<Vec<Culprit>> {
    let hints = suspects::after_ends(cx, space)?;
    let proved = prove(cx, space, &hints, |bisection| find(bisection, &hints))?;
    Ok(record(cx, space, proved))
}

/// As [`search`], but it looks past a culprit that only undoes a fix. That culprit stands if the look fails.
fn search_for_cause(cx: &mut Context, space: &SearchSpace) -> Answer<Vec<Culprit>> {
    let (method, hints) = (cx.method, suspects::after_ends(cx, space)?);
    let mut proved = prove(cx, space, &hints, |bisection| method.find(bisection, &hints))?;
    if let [Culprit { change, finding, .. }] = &proved.culprits[..]
        && change.kind == ChangeKind::Regression
        && finding.doubt.is_none()
        && !method.is_relative()
    {
        let look_back = |bisection: &Bisection| earlier_culprit(bisection, &hints, finding.after).map(Vec::from_iter);
        let earlier = optional(prove(cx, space, &hints, look_back))?;
        proved = earlier.filter(|earlier| !earlier.culprits.is_empty()).unwrap_or(proved);
    }
    Ok(record(cx, space, proved))
}

#[derive(Default)]
struct Proved {
    culprits: Vec<Culprit>,
    notes: Vec<String>,
    behaviours: Vec<Behaviour>,
}

fn prove(
    cx: &mut Context,
    space: &SearchSpace,
    hints: &Hints,
    find: impl Fn(&Bisection) -> Answer<Vec<Found>, Probes>,
) -> Answer<Proved> {
    let Some(dimension) = space.dimension() else {
        return stop("only one toolchain or package can be searched at a time");
    };
    let proved = cx.ask(space, |bisection| {
        let mut found = find(bisection)?;
        for found in &mut found {
            require_changed_files(bisection, found)?;
            edges::trace(bisection, hints, found)?;
        }
        let Some(first) = found.first() else { return Ok(Proved::default()) };
        let (notes, behaviours) = (notes::notes(bisection, first), behaviours::describe(bisection, hints, &found));
        let culprit = |found: Found| Culprit {
            change: summary::change(bisection, dimension, &found),
            dimension: dimension.clone(),
            space: space.clone(),
            finding: found.finding,
        };
        Ok(Proved { culprits: found.into_iter().map(culprit).collect(), notes, behaviours })
    })?;
    // The next decision's search tests whatever may have undone a culprit.
    for culprit in proved.culprits.iter().filter(|culprit| culprit.finding.doubt.is_none()) {
        let (after, until) = (culprit.finding.after, space.history.end_after(culprit.finding.after));
        if after != until {
            inspect(cx, space, &space.history.at(after).id, &space.history.at(until).id)?;
        }
    }
    Ok(proved)
}

fn record(cx: &mut Context, space: &SearchSpace, Proved { culprits, notes, behaviours }: Proved) -> Vec<Culprit> {
    let visit = cx.results.visit(space);
    visit.chances = Some(culprits.iter().flat_map(|culprit| culprit.finding.chances.clone()).collect());
    visit.behaviours = behaviours;
    for note in notes {
        cx.results.note(note);
    }
    // A commit is announced later, once it is known that no package changes with it.
    if space.history.is_releases() {
        for culprit in &culprits {
            cx.results.announce(&culprit.change);
        }
    }
    culprits
}

/// A commit with the files of its parent is never the cause, however its build behaves.
fn require_changed_files(bisection: &Bisection, Found { finding, .. }: &Found) -> Answer<(), Probes> {
    if finding.doubt.is_none() && bisection.history.at(finding.after).same_tree {
        return stop(format!(
            "the builds of {} and its parent behave differently, though the two have the same files. So something else decides, such as the commit's hash, the date, or what the build downloads",
            bisection.name(finding.after)
        ));
    }
    Ok(())
}
