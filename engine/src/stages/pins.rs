//! A commit can bump a submodule or a pinned dependency. This tries the bumps apart from the rest of it.

use super::changes;
use super::context::Context;
use super::culprit::{Culprit, GoodAndBad};
use super::histories::{self, NamedEnds};
use super::judge::Judge;
use super::layers::{Suspects, stack_title};
use crate::answer::{Answer, stop};
use crate::bisect::{Dimension, Pinned};
use crate::evidence::Resolved;
use crate::history::short;
use crate::report::{ChangeKind, RoutineStop};
use crate::spec::Source;
use crate::task::{Bump, Resolve, Stack};

#[derive(Clone, Copy, PartialEq)]
enum Experiment {
    UndoBumpsOnCommit,
    MakeBumpsOnParent,
}

/// One side of a commit, with the pins of the other side.
struct Swap {
    dimensions: Vec<Dimension>,
    original: Stack,
    original_is_bad: bool,
    swapped: Stack,
}

/// The change in the dependency that brings the symptom.
pub fn find_guilty(cx: &mut Context, commit: &Culprit) -> Answer<Culprit> {
    let bumps = bumps(cx, commit)?;
    if bumps.is_empty() {
        return stop(RoutineStop::NoBump.stored_value());
    }
    let names = bumps.iter().map(|bump| bump.name.as_str()).collect::<Vec<_>>().join(", ");
    for experiment in [Experiment::UndoBumpsOnCommit, Experiment::MakeBumpsOnParent] {
        let Swap { dimensions, original, original_is_bad, swapped } = swap_pins(commit, bumps, experiment);
        let side = if original_is_bad { commit.titles().bad } else { commit.titles().good };
        let title = format!("{side} + {}", stack_title(&dimensions, &swapped));
        let judge = Judge::by_sides_of(commit);
        let Some(swapped_is_bad) = judge.is_bad(cx, title, &swapped)? else { continue };
        if swapped_is_bad == original_is_bad {
            // The bumps may be harmless on the parent, and still be needed for the symptom on the commit.
            if experiment == Experiment::UndoBumpsOnCommit {
                for bump in bumps {
                    cx.results.record_cleared(&bump.name);
                }
            }
            return stop(format!("the change comes with the commit itself, and not with its bump of {names}"));
        }
        let stacks = if original_is_bad {
            GoodAndBad { good: swapped, bad: original }
        } else {
            GoodAndBad { good: original, bad: swapped }
        };
        let suspects = Suspects { dimensions, stacks, judge };
        let Some(guilty) = suspects.find_guilty(cx)?.into_iter().next() else { break };
        let pin = &suspects.dimensions[guilty.suspect];
        let ends = NamedEnds::new(pin.revision_in(&suspects.stacks.good), pin.revision_in(&suspects.stacks.bad));
        let history = histories::between(cx, pin, ends)?;
        return changes::find_inside(cx, commit, pin, &history, &guilty.held);
    }
    let id = short(&commit.change.after.id);
    stop(format!("{id} bumps {names}, but neither it nor its parent can be tested with those versions swapped"))
}

fn bumps<'a>(cx: &Context<'a>, commit: &Culprit) -> Answer<&'a [Bump]> {
    let history = &commit.space.history;
    if !history.has_pins {
        return Ok(&[]);
    }
    if history.source.pin.is_some() && history.source.git.is_none() {
        return stop("the dependencies of a pinned dependency cannot be set");
    }
    let (before, after) = (commit.change.before.id.clone(), commit.change.after.id.clone());
    match cx.resolve(&history.source, Resolve::Bumps { before, after })? {
        Resolved::Bumps(bumps) => Ok(bumps),
        _ => stop("its dependencies were not listed"),
    }
}

fn swap_pins(commit: &Culprit, bumps: &[Bump], experiment: Experiment) -> Swap {
    let is_on_commit = experiment == Experiment::UndoBumpsOnCommit;
    let original = if is_on_commit { commit.stack_after() } else { commit.stack_before() };
    let mut swapped = original.clone();
    let mut dimensions = Vec::new();
    for bump in bumps {
        let (committed, other) = if is_on_commit { (&bump.after, &bump.before) } else { (&bump.before, &bump.after) };
        let dimension = pin_dimension(&commit.dimension, bump, committed);
        dimension.set(&mut swapped, other);
        dimensions.push(dimension);
    }
    Swap {
        dimensions,
        original,
        original_is_bad: is_on_commit == (commit.change.kind == ChangeKind::Regression),
        swapped,
    }
}

fn pin_dimension(outer: &Dimension, bump: &Bump, committed: &str) -> Dimension {
    // A submodule of a submodule goes by its whole path.
    let name = match &outer.pin {
        Some(parent) => format!("{}/{}", parent.name, bump.name),
        None => bump.name.clone(),
    };
    Dimension {
        layer: outer.layer.clone(),
        pin: Some(Pinned { name: name.clone(), committed: committed.to_owned() }),
        source: Source { pin: Some(name.clone()), git: bump.git.clone(), ..Source::of_layer(&outer.layer) },
        toolchain: name,
        is_main: false,
    }
}
