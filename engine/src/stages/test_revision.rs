//! A job with `test`: the verdict on one revision, and no search.

use super::context::Context;
use super::ends::Ends;
use super::histories::{self, NamedEnds};
use super::judge::Judge;
use crate::answer::{Answer, stop};
use crate::history::short;
use crate::report::Outcome;
use crate::task::{PATCHES_PIN, Stack};

pub fn test(cx: &mut Context, ends: &Ends) -> Answer<()> {
    let method = cx.method;
    if ends.has_good() {
        cx.ask(&ends.space(), |bisection| method.compare_ends(bisection))?;
    } else {
        cx.ask(&ends.space(), |bisection| method.reproduce(bisection))?;
    }
    let (title, stack) = tested_stack(cx, ends)?;
    let judge = Judge { known: ends.stacks.clone(), references: ends.references(), in_report: false };
    let trial = judge.try_stack(cx, title, &stack)?;
    cx.results.report.outcome = Outcome::Tested;
    cx.results.report.tested = Some(trial);
    Ok(())
}

/// With its title.
pub fn tested_stack(cx: &mut Context, ends: &Ends) -> Answer<(String, Stack)> {
    let (layer, job) = (&ends.layers[0], cx.job);
    if let Some(name) = job.test.as_deref().filter(|_| !job.patches.is_empty()) {
        let history = histories::commits(cx, &layer.dimension, NamedEnds::new(name, name))?;
        let (commit, mut stack) = (&history.at(history.bad).id, ends.stacks.bad.clone());
        layer.dimension.set(&mut stack, commit);
        stack.layers[0].pins.insert(PATCHES_PIN.into(), "yes".into());
        return Ok((format!("{} with the patches", short(commit)), stack));
    }
    let space = ends.along(layer, &ends.stacks.bad);
    let Some(tested) = space.history.tested else { return stop("the revision to test was not listed") };
    cx.results.visit(&space);
    Ok((space.title(tested), space.stack(tested)))
}
