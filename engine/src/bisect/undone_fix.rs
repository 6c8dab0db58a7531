//! Looks past a culprit that only undoes a fix, to the commit that made the bug.
//!
//! A ranking by lines is drawn to such a commit, since it is the last to have touched them.

use super::bisection::{Bisection, Found, Range};
use super::method::Method;
use super::pass_fail::{ODDS_OF_A_SAMPLE, PassFail};
use super::rare_symptom::locate;
use crate::answer::Answer;
use crate::report::ChangeKind;
use crate::search::hints::Hints;
use crate::search::span::Bounds;
use crate::search::{Probes, Revert, reverts_of};

/// `revert` is a proved regression. Nothing, unless it takes back some of a commit that had removed the symptom.
pub fn earlier_culprit(bisection: &Bisection, hints: &Hints, revert: u32) -> Answer<Option<Found>, Probes> {
    let history = bisection.history;
    let bounds = Bounds { old: history.base, new: history.bad, descendants_only: false };
    let candidates = bisection.space.history.candidates(bounds, hints);
    let by_lines = candidates.weighting.undoings.iter().find(|undoing| undoing.at == revert).map(|undoing| undoing.of);
    // To undo a revert is to land a change again, and that is blamed on its return.
    let fix = history.at(revert).reverts.or(by_lines).filter(|&fix| history.at(fix).reverts.is_none());
    let Some((fix, &unfixed)) = fix.and_then(|fix| Some((fix, history.at(fix).parents.first()?))) else {
        return Ok(None);
    };
    let is_bad = |revision| match history.at(revision).skipped {
        true => Ok(None),
        false => PassFail.is_bad(bisection, revision, ODDS_OF_A_SAMPLE),
    };
    if candidates.span.position(unfixed).is_none() || is_bad(unfixed)? != Some(true) || is_bad(fix)? != Some(false) {
        return Ok(None);
    }
    let before = Range { bounds: Bounds { new: unfixed, ..bounds }, kind: ChangeKind::Regression };
    let Some(earlier) = locate(bisection, before, hints)?.filter(|earlier| earlier.finding.doubt.is_none()) else {
        return Ok(None);
    };
    // If the fix was a revert of that commit, this is again a change that landed twice.
    let looked_up = bisection.view.evidence.sources.reverts(&bisection.space.history);
    let is_reverted = reverts_of(history, &looked_up, &earlier.finding.candidates).contains(&fix);
    Ok((!is_reverted).then_some(Found { undone_fix: Some(Revert { of: fix, at: revert }), ..earlier }))
}
