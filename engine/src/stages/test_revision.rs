//! A job with `test`: the verdict on one revision, and no search.

use super::context::Context;
use super::ends::Ends;
use super::judge::Judge;
use crate::answer::{Answer, stop};
use crate::report::Outcome;

pub fn test(cx: &mut Context, ends: &Ends) -> Answer<()> {
    let method = cx.method;
    if ends.has_good() {
        cx.ask(&ends.space(), |bisection| method.compare_ends(bisection))?;
    } else {
        cx.ask(&ends.space(), |bisection| method.reproduce(bisection))?;
    }
    let space = ends.along(&ends.layers[0], &ends.stacks.bad);
    let Some(tested) = space.history.tested else { return stop("the revision to test was not listed") };
    cx.results.visit(&space);
    let judge = Judge { known: ends.stacks.clone(), references: ends.references(), in_report: false };
    let trial = judge.try_stack(cx, space.title(tested), &space.stack(tested))?;
    cx.results.report.outcome = Outcome::Tested;
    cx.results.report.tested = Some(trial);
    Ok(())
}
