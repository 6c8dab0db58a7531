//! The pass that brings the symptom.

use super::case::Case;
use super::code::printed;
use super::pass_search::PassSearch;
use crate::answer::{Answer, optional};
use crate::report::GuiltyPass;
use crate::stages::context::Context;
use crate::task::{Experiment, Pass};

/// Without its code.
pub fn identify(cx: &Context, case: &Case) -> Answer<GuiltyPass> {
    case.require_symptom()?;
    let unknown = |name, number, unit, proof: &str| GuiltyPass {
        name,
        number,
        unit,
        proof: proof.into(),
        before: None,
        after: None,
        diff: None,
    };
    Ok(match case.symptom.crashed_pass() {
        Some((name, unit)) => {
            // A run that crashes lists the passes up to the one that it was in, if that one can be skipped.
            let last = optional(PassSearch::new(cx, case))?.and_then(|search| search.last().cloned());
            let number = last.filter(|last| last.name == name).map(|last| last.number);
            unknown(name, number, unit, "the crash's stack dump names it")
        }
        None => {
            let (Pass { number, name, unit }, proof) = PassSearch::new(cx, case)?.guilty()?;
            unknown(name, Some(number), unit, proof)
        }
    })
}

pub fn find(cx: &mut Context, case: &Case) -> Answer<()> {
    let mut pass = identify(cx, case)?;
    cx.results.report.diagnosis.pass = Some(pass.clone());
    let Some(number) = pass.number.filter(|_| cx.job.script(|recipe| &recipe.code).is_some()) else { return Ok(()) };
    let code = |experiment| optional(printed(cx, case, &case.bad.with(experiment))).map(Option::flatten);
    (pass.before, pass.after) = (code(Experiment::CodeBeforePass(number))?, code(Experiment::CodeAfterPass(number))?);
    let sides = pass.before.as_ref().zip(pass.after.as_ref());
    pass.diff = sides.map(|(before, after)| cx.caches.code_difference(["before", "after"], before, after));
    cx.results.report.diagnosis.pass = Some(pass);
    Ok(())
}
