//! The changes between the job's two stacks, or before them if neither is good.

use super::changes;
use super::context::Context;
use super::culprit::Culprit;
use super::ends::Ends;
use super::judge::Judge;
use super::layers::Suspects;
use super::search_back::search_back;
use crate::answer::{Answer, Cause, NoAnswer, StopReason};
use crate::report::Outcome;
use crate::spec::Find;

pub fn find(cx: &mut Context, ends: &Ends) -> Answer<Vec<Culprit>> {
    if !ends.has_good() {
        let method = cx.method;
        cx.ask(&ends.space(), |bisection| method.reproduce(bisection))?;
        return search_back(cx, ends, None);
    }
    // No one asked a watch for the history before it began.
    let may_search_back = cx.job.find != Find::Fix && cx.job.watch.is_none();
    match between_ends(cx, ends) {
        Err(NoAnswer::Stopped(reason)) if may_search_back && good_end_fails_too(&reason) => {
            search_back(cx, ends, Some(reason))
        }
        answer => answer,
    }
}

/// Ends that measure the same are alike too, but that does not show that anything is wrong with either.
fn good_end_fails_too(reason: &StopReason) -> bool {
    reason.cause == Cause::EndsAlike && matches!(reason.outcome, Outcome::Inconclusive | Outcome::NeverWorked)
}

fn between_ends(cx: &mut Context, ends: &Ends) -> Answer<Vec<Culprit>> {
    let changed = ends.changed_layers();
    if changed.len() == 1 {
        return changes::find(cx, &ends.space());
    }
    let method = cx.method;
    cx.ask(&ends.space(), |bisection| method.compare_ends(bisection))?;
    let suspects = Suspects {
        dimensions: changed.iter().map(|layer| layer.dimension.clone()).collect(),
        stacks: ends.stacks.clone(),
        judge: Judge { known: ends.stacks.clone(), references: ends.references(), in_report: true },
    };
    let mut culprits = Vec::new();
    for guilty in suspects.find_guilty(cx)? {
        culprits.extend(changes::find(cx, &ends.along(changed[guilty.suspect], &guilty.held))?);
    }
    Ok(culprits)
}
