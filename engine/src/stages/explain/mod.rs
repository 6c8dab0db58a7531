//! The stages that go on from a culprit to its cause. None of them can change the answer.

mod case;
mod code;
mod newest;
mod pass;
mod pass_search;
mod reduce;
mod revert;

use case::Case;

use super::context::Context;
use super::culprit::Culprit;
use super::ends::Ends;
use crate::answer::{Answer, Cause, NoAnswer, stop};
use crate::report::Outcome;
use crate::spec::ExplainStep;

/// Those of the job's steps that its recipe and its repro allow.
fn possible_steps(cx: &Context) -> Vec<ExplainStep> {
    let job = cx.job;
    let is_possible = |step: &ExplainStep| match step {
        ExplainStep::Code => job.script(|recipe| &recipe.code).is_some(),
        ExplainStep::Pass => job.script(|recipe| &recipe.passes).is_some(),
        ExplainStep::Reduce => job.repro.is_some(),
        ExplainStep::Revert | ExplainStep::Newest => true,
    };
    job.explain.iter().copied().filter(is_possible).collect()
}

/// From here on the answer stands, and a driver may show it while the rest is worked out.
pub fn announce(cx: &mut Context) {
    if !possible_steps(cx).is_empty() {
        cx.results.steps_explained = Some(0);
    }
}

/// `levels` are a change and those inside it, outermost first.
pub fn explain_change(cx: &mut Context, ends: &Ends, levels: &[Culprit]) -> Answer<()> {
    let Some(deepest) = levels.iter().rfind(|level| level.change.doubt.is_none()) else {
        if cx.job.explain != ExplainStep::DEFAULT && !cx.job.explain.is_empty() {
            cx.results.note("The cause was not looked for, since there is no single culprit.");
        }
        return Ok(());
    };
    take_steps(cx, ends, levels, |cx| Case::of_change(cx, deepest))
}

/// The name of the pass that is guilty in a release, which points at a few of the release's commits.
pub fn guilty_pass(cx: &mut Context, release: &Culprit) -> Answer<String> {
    let can_search = possible_steps(cx).contains(&ExplainStep::Pass) && !cx.scheduler.situation.lacks_explainer;
    if !can_search || release.change.doubt.is_some() {
        return stop("no pass is looked for");
    }
    Ok(pass::identify(cx, &Case::of_change(cx, release)?)?.name)
}

/// For a symptom that no revision lacks.
pub fn explain_bad_end(cx: &mut Context, ends: &Ends, outcome: Outcome) -> Answer<()> {
    if outcome != Outcome::NeverWorked {
        return Ok(());
    }
    announce(cx);
    take_steps(cx, ends, &[], |cx| Case::of_bad_end(cx, ends))
}

fn take_steps(
    cx: &mut Context,
    ends: &Ends,
    levels: &[Culprit],
    case: impl FnOnce(&Context) -> Answer<Case>,
) -> Answer<()> {
    let steps = possible_steps(cx);
    if steps.is_empty() {
        return Ok(());
    }
    if cx.scheduler.situation.lacks_explainer {
        cx.results.note(
            "The cause was not looked for, since the workers run a version of Bisectrix that is too old for that.",
        );
        return Ok(());
    }
    let (case, references) = (case(cx)?, cx.results.references.clone());
    for (step, done) in steps.into_iter().zip(1..) {
        let answer = match step {
            ExplainStep::Code => code::compare(cx, &case),
            ExplainStep::Pass => pass::find(cx, &case),
            ExplainStep::Reduce => reduce::reduce(cx, &case),
            ExplainStep::Revert => revert::try_revert(cx, ends, levels),
            ExplainStep::Newest => newest::try_newest(cx, ends, levels.first(), &case),
        };
        // The report keeps the symptom that the search went by.
        cx.results.references.clone_from(&references);
        match answer {
            Err(NoAnswer::Stopped(reason)) if reason.cause == Cause::Halted => {
                cx.results.unfinished_step = Some(step);
                break;
            }
            Err(NoAnswer::Stopped(reason)) => cx.results.note(format!("{}: {}.", failure_of(step), reason.message)),
            answer => answer?,
        }
        cx.results.steps_explained = Some(done);
    }
    Ok(())
}

fn failure_of(step: ExplainStep) -> &'static str {
    match step {
        ExplainStep::Code => "There is no code to compare",
        ExplainStep::Pass => "No guilty pass was found",
        ExplainStep::Reduce => "The repro was not reduced",
        ExplainStep::Revert => "No revert was tried",
        ExplainStep::Newest => "The newest revision was not tried",
    }
}
