//! Looks past a culprit that only undoes a fix, to the commit that made the bug.
//!
//! A ranking by lines is drawn to such a commit, since it is the last to have touched them.

use super::bisection::{Bisection, Found, Range};
use super::rare_symptom::locate;
use crate::answer::{Answer, NoAnswer};
use crate::report::ChangeKind;
use crate::search::hints::Hints;
use crate::search::span::Bounds;
use crate::search::{Probes, Revert, reverts_of};

/// The earlier culprit, if `found` takes back some of a commit and the symptom was there before that commit.
pub fn earlier_culprit(
    bisection: &Bisection,
    range: Range,
    hints: &Hints,
    found: &Found,
    is_bad: impl Fn(u32) -> Answer<Option<bool>, Probes>,
) -> Answer<Option<Found>, Probes> {
    let (history, revert) = (bisection.history, found.finding.after);
    let is_proved = found.kind == ChangeKind::Regression && found.finding.doubt.is_none();
    let candidates = bisection.space.history.candidates(range.bounds, hints);
    let by_lines = candidates.weighting.undoings.iter().find(|undoing| undoing.at == revert).map(|undoing| undoing.of);
    // To undo a revert is to land a change again, and that is blamed on its return.
    let fix = history.at(revert).reverts.or(by_lines).filter(|&fix| is_proved && history.at(fix).reverts.is_none());
    let Some((fix, &unfixed)) = fix.and_then(|fix| Some((fix, history.at(fix).parents.first()?))) else {
        return Ok(None);
    };
    if candidates.span.position(unfixed).is_none() {
        return Ok(None);
    }
    let before = Range { bounds: Bounds { new: unfixed, ..range.bounds }, ..range };
    let searched =
        is_bad(unfixed).and_then(|bad| if bad == Some(true) { locate(bisection, before, hints) } else { Ok(None) });
    let earlier = match searched {
        Err(NoAnswer::NeedsWork(probes)) if !bisection.resources.must_stop => return Err(NoAnswer::NeedsWork(probes)),
        searched => searched.ok().flatten(),
    };
    let looked_up = bisection.view.evidence.sources.reverts(&bisection.space.history);
    let stands = |earlier: &Found| {
        earlier.finding.doubt.is_none() && reverts_of(history, &looked_up, &earlier.finding.candidates).is_empty()
    };
    Ok(earlier.filter(stands).map(|earlier| Found { undone_fix: Some(Revert { of: fix, at: revert }), ..earlier }))
}
