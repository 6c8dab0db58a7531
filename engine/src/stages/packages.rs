//! A revision can force other packages to new versions. This tries them apart from it.

use super::changes;
use super::context::Context;
use super::culprit::Culprit;
use super::histories::{self, NamedEnds};
use super::judge::Judge;
use super::layers::{Sufficient, Suspects, stack_title};
use crate::answer::{Answer, stop};
use crate::bisect::{Dimension, SearchSpace};
use crate::report::PackageChange;
use crate::spec::{Depth, same_package};
use crate::task::Stack;

/// The names and versions of the packages that `setup` installed, the stack's own layers aside.
pub fn solved<'a>(cx: &Context<'a>, stack: &Stack) -> Vec<(&'a String, &'a String)> {
    let libraries = stack.layers.iter().filter_map(|layer| cx.job.layer(&layer.name)?.recipe.library.clone());
    let layers: Vec<String> = libraries.map(|library| library.package).collect();
    let versions = cx.evidence.runs.packages(stack).into_iter().flatten();
    versions.filter(|(name, _)| !layers.iter().any(|layer| same_package(layer, name))).collect()
}

/// The solved packages that have two versions. One that only came or went follows from whatever asked for it.
pub fn moved(cx: &Context, old: &Stack, new: &Stack) -> Vec<PackageChange> {
    let change = |(name, after): (&String, &String)| {
        let before = cx.evidence.runs.packages(old)?.get(name).filter(|before| *before != after)?;
        Some(PackageChange { name: name.clone(), before: Some(before.clone()), after: Some(after.clone()) })
    };
    solved(cx, new).into_iter().filter_map(change).collect()
}

/// The change in the package that brings the symptom.
/// Nothing, if the revision itself is needed for it. The culprit's two sides then have the same packages.
pub fn find_guilty(cx: &mut Context, culprit: &mut Culprit) -> Answer<Option<Culprit>> {
    let moved = moved(cx, &culprit.stack_before(), &culprit.stack_after());
    if moved.is_empty() {
        return Ok(None);
    }
    let suspects = suspects(cx, culprit, &moved)?;
    let the_revision = moved.len();
    let packages: Vec<usize> = (0..the_revision).collect();
    let Sufficient { kept, needed } = suspects.smallest_set(cx, vec![packages.clone(), vec![the_revision]])?;
    for innocent in packages.into_iter().filter(|at| !kept.contains(at)) {
        cx.results.record_cleared(suspects.dimensions[innocent].name());
    }
    let held = suspects.mix(&kept);
    if needed.contains(&the_revision) {
        *culprit = with_packages_held(cx, culprit, &suspects, &held)?;
        return Ok(None);
    }
    let package = &suspects.dimensions[needed[0]];
    if cx.job.depth != Depth::Full {
        let name = &package.toolchain;
        return stop(format!(
            "the symptom comes with a new version of {name}; set `depth` to \"full\" to search that package"
        ));
    }
    let ends = NamedEnds::new(package.revision_in(&suspects.stacks.good), package.revision_in(&suspects.stacks.bad));
    let history = histories::between(cx, package, ends)?;
    changes::find_inside(cx, culprit, package, &history, &held).map(Some)
}

/// Each package as a layer of its own, and then the culprit's revision.
fn suspects(cx: &Context, culprit: &Culprit, moved: &[PackageChange]) -> Answer<Suspects> {
    let Some(libraries) = cx.job.libraries() else {
        return stop("the toolchain has no `libraries`, so its packages cannot be tried apart from it");
    };
    let (mut before, mut after) = (culprit.stack_before(), culprit.stack_after());
    let mut dimensions = Vec::new();
    for package in moved {
        let dimension = Dimension::of_layer(cx.job, &libraries.toolchain_for(&package.name));
        dimension.set(&mut before, package.before.as_deref().unwrap_or_default());
        dimension.set(&mut after, package.after.as_deref().unwrap_or_default());
        dimensions.push(dimension);
    }
    dimensions.push(culprit.dimension.clone());
    Ok(Suspects { dimensions, stacks: culprit.good_and_bad(before, after), judge: Judge::by_sides_of(culprit) })
}

/// Proves the culprit again, with nothing else differing between its two sides.
fn with_packages_held(cx: &mut Context, culprit: &Culprit, suspects: &Suspects, held: &Stack) -> Answer<Culprit> {
    let space = SearchSpace::along(&culprit.dimension, &culprit.space.history, held, &culprit.space.references);
    let steady = Culprit { space, ..culprit.clone() };
    let stacks = steady.stacks();
    for (stack, should_be_bad) in [(&stacks.good, false), (&stacks.bad, true)] {
        if suspects.judge.is_bad(cx, stack_title(&suspects.dimensions, stack), stack)? != Some(should_be_bad) {
            return stop("the change does not show when the packages are kept at the same versions on both sides");
        }
    }
    if let Some(package) = moved(cx, &stacks.good, &stacks.bad).first() {
        return stop(format!("the packages cannot be kept at the same versions on both sides: {package}"));
    }
    Ok(steady)
}
