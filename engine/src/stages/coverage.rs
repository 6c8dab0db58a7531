//! Learns which lines the repro executes at the newer end, when that saves more builds than it takes.

use super::context::Context;
use crate::answer::{Answer, NoAnswer};
use crate::bisect::{SearchSpace, tasks_for_stack};
use crate::evidence::BuildTarget;
use crate::history::short;
use crate::task::{COVERAGE_PIN, Experiment, Lines, Stack, build_name};

/// Coverage spares about this share of the builds of halving.
const SHARE_SAVED: f64 = 0.4;
/// What an instrumented build counts as, in probes. It is slower than a plain one, and the saving is not certain.
const COST: f64 = 2.0;
/// Its work tree is new, and the probes of such a toolchain reuse theirs.
const COST_BESIDE_INCREMENTAL_BUILDS: f64 = 3.0;

/// Those that the smoke test does not execute too. `builds_ahead` is what halving would take.
pub fn executed_lines(cx: &mut Context, space: &SearchSpace, builds_ahead: f64) -> Answer<Lines> {
    let (job, end) = (cx.job, space.history.newer_end());
    let Some((name, toolchain)) = space.dimension().and_then(|own| Some((&own.layer, job.layer(&own.layer)?))) else {
        return Ok(Lines::new());
    };
    let recipe = &toolchain.recipe;
    let of_libraries = job.libraries().and_then(|libraries| libraries.coverage.as_ref());
    let needs_build = recipe.library.is_none() || recipe.coverage.as_ref() != of_libraries;
    if recipe.coverage.is_none() || needs_build && recipe.build.is_none() {
        return Ok(Lines::new());
    }
    let mut stack = Stack { experiment: Some(Experiment::Coverage(name.clone())), ..space.stack(end) };
    let mut cost = 0.0;
    for layer in stack.layers.iter_mut().filter(|layer| needs_build && layer.name == *name) {
        layer.pins.insert(COVERAGE_PIN.into(), "1".into());
        if !cx.scheduler.situation.cached.contains(&build_name(&layer.revision, &layer.pins)) {
            cost = if recipe.incremental == Some(true) { COST_BESIDE_INCREMENTAL_BUILDS } else { COST };
        }
    }
    if let Some(lines) = cx.evidence.experiments.coverage(&stack) {
        return Ok(lines.clone());
    }
    let builds =
        stack.layers.iter().filter_map(|layer| cx.evidence.builds.get(&BuildTarget::in_stack(job, &stack, layer)));
    if builds_ahead * SHARE_SAVED < cost || builds.into_iter().any(|record| record.failure.is_some()) {
        return Ok(Lines::new());
    }
    let title = format!("{} for coverage", short(&space.title(end)));
    match cx.scheduler.request_only(tasks_for_stack(cx.evidence, &stack, title, 1, &space.references.packages)) {
        NoAnswer::Stopped(_) => Ok(Lines::new()),
        needs_work => Err(needs_work),
    }
}

/// For the report, if coverage was tried and gave nothing.
pub fn note_trouble(cx: &mut Context) {
    let instrumented = cx.evidence.builds.targets().filter(|target| target.layer.pins.contains_key(COVERAGE_PIN));
    if let Some(why) = instrumented.filter_map(|target| cx.evidence.builds.get(target)?.failure.as_ref()).next() {
        cx.results.note(format!("The search went without coverage, since the instrumented build failed ({why})."));
    } else if cx.evidence.experiments.has_empty_coverage() {
        cx.results.note("The search went without coverage, since the recipe's `coverage` showed no line that only the repro executes.");
    }
}
