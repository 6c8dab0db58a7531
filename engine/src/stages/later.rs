//! `find = "all"`: after the cause, the fix and any relapse.

use super::changes;
use super::context::Context;
use super::culprit::Culprit;
use super::histories;
use crate::answer::{Answer, NoAnswer, stop};
use crate::bisect::{Period, SearchSpace};
use crate::history::short;
use crate::report::ChangeKind;
use crate::task::Stack;

const PERIOD_AFTER_THE_ENDS: Period = 1;

/// The changes after the range that `earlier` were found in. `bad` is the job's bad stack.
pub fn find(cx: &mut Context, earlier: &[Culprit], bad: &Stack) -> Answer<Vec<Culprit>> {
    let Some(last) = earlier.last() else { return Ok(Vec::new()) };
    let later = match search_to_newest(cx, last, bad) {
        Err(NoAnswer::Stopped(reason)) => {
            cx.results.note(format!("Later revisions were not searched: {}.", reason.message));
            Vec::new()
        }
        answer => answer?,
    };
    if later.last().unwrap_or(last).change.kind == ChangeKind::Regression {
        cx.results.note(format!("No later revision of {} was seen to fix it.", last.dimension.toolchain));
    }
    cx.results.note("Only a sample of the revisions was tried for further changes, so a bug that came and went between two of them is missed.");
    Ok(later)
}

fn search_to_newest(cx: &mut Context, last: &Culprit, bad: &Stack) -> Answer<Vec<Culprit>> {
    let (dimension, searched) = (&last.dimension, &last.space.history);
    let newer_end = searched.newer_end();
    let id = &searched.at(newer_end).id;
    let history = histories::up_to_newest(cx, dimension, id)?;
    if !history.has_range() {
        return Ok(Vec::new());
    }
    let newest_descends_from_it = history.base == history.bad;
    if !newest_descends_from_it {
        return stop(format!("{} is not on the default branch", short(id)));
    }
    let space = SearchSpace::along(dimension, &history, &last.space.stack(newer_end), &last.space.references)
        .in_period(PERIOD_AFTER_THE_ENDS);
    let (method, known_bad) = (cx.method, history.index_of(dimension.revision_in(bad)));
    changes::search(cx, &space, |bisection, hints| method.find_later(bisection, hints, &last.change, known_bad))
}
