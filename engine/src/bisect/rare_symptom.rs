//! Follows a symptom back to where it first shows at all, though a later revision has made it steady.

use std::collections::BTreeSet;

use super::bisection::{Bisection, Found, Range};
use crate::answer::{Answer, NoAnswer};
use crate::report::ChangeKind;
use crate::search::ends::End;
use crate::search::hints::Hints;
use crate::search::noise::FAILURES;
use crate::search::rare::{self, GoodSide};
use crate::search::span::Bounds;
use crate::search::{Doubt, Probes, reverts_of};

/// The one change in a range. Nothing, if the runs show that there is none.
pub fn locate(bisection: &Bisection, range: Range, hints: &Hints) -> Answer<Option<Found>, Probes> {
    if let Some(rare) = met_on_the_way(bisection, range, hints)?
        && let Some(found) = locate_beyond(bisection, range, hints, rare)?
    {
        return Ok(Some(found));
    }
    let Some(finding) = bisection.locate(range, hints, &FAILURES, &bisection.stats)? else { return Ok(None) };
    let mut found = Found::new(finding, range.kind);
    if let Some(rare) = among_good_sides(bisection, range, &mut found)? {
        found.finding.doubt = Some(Doubt::TooNoisy);
        return Ok(locate_beyond(bisection, range, hints, rare)?.or(Some(found)));
    }
    Ok(Some(found))
}

/// Searches between the range's good end and a revision that shows the symptom rarely.
fn locate_beyond(bisection: &Bisection, range: Range, hints: &Hints, rare: u32) -> Answer<Option<Found>, Probes> {
    let after = |old| Range { bounds: Bounds { old, descendants_only: true, ..range.bounds }, ..range };
    if range.kind == ChangeKind::Fix {
        return locate(bisection, after(rare), hints);
    }
    let before = Range { bounds: Bounds { new: rare, ..range.bounds }, ..range };
    let Some(mut found) = locate(bisection, before, hints)? else { return Ok(None) };
    // That search has not seen the reverts that lie after its own range.
    let looked_up = bisection.view.evidence.sources.reverts(&bisection.space.history);
    let is_in = |range: Range, at| bisection.space.history.candidates(range.bounds, hints).span.position(at).is_some();
    let reverts = reverts_of(bisection.history, &looked_up, &found.finding.candidates).into_iter();
    for revert in reverts.filter(|&revert| revert != range.bounds.new && is_in(range, revert) && !is_in(before, revert))
    {
        if bisection.is_unusable(revert) {
            found.finding.doubt = Some(Doubt::UntestableRevert(revert));
        } else if let GoodSide::IsGood = judge(bisection, range, revert)? {
            return locate(bisection, after(revert), hints);
        }
    }
    Ok(Some(found))
}

fn good_end(range: Range) -> u32 {
    if range.kind == ChangeKind::Fix { range.bounds.new } else { range.bounds.old }
}

fn judge(bisection: &Bisection, range: Range, revision: u32) -> Answer<GoodSide, Probes> {
    let end = |revision| End { revision, stats: bisection.stats.of(revision) };
    rare::judge(end(revision), end(good_end(range)), bisection.job.confidence, &bisection.resources.costs)
}

/// A revision with the rare symptom that the search for the steady one would take for good.
fn met_on_the_way(bisection: &Bisection, range: Range, hints: &Hints) -> Answer<Option<u32>, Probes> {
    let newest = bisection.stats.of(range.bounds.new).tally;
    if range.kind == ChangeKind::Fix || newest.shown < 4 * newest.clean {
        return Ok(None);
    }
    let span = &bisection.space.history.candidates(range.bounds, hints).span;
    for (&revision, stats) in bisection.stats.iter().filter(|(revision, _)| span.position(**revision).is_some()) {
        if (2..stats.tally.clean).contains(&stats.tally.shown)
            && let GoodSide::ShowsItRarely = judge(bisection, range, revision)?
        {
            return Ok(Some(revision));
        }
    }
    Ok(None)
}

/// Runs the revisions on the good side of a change until each is surely good, or one shows the symptom rarely.
fn among_good_sides(bisection: &Bisection, range: Range, found: &mut Found) -> Answer<Option<u32>, Probes> {
    let candidates = &found.finding.candidates;
    let mut sides = BTreeSet::new();
    match (found.finding.doubt, range.kind) {
        (None | Some(Doubt::Untestable), ChangeKind::Regression) => {
            sides.extend(candidates.iter().flat_map(|&candidate| &bisection.history.at(candidate).parents));
            sides.insert(found.finding.before);
            sides.remove(&found.finding.after);
        }
        (None | Some(Doubt::Untestable | Doubt::TooNoisy), _) => sides.extend([found.good_side()]),
        (Some(_), _) => {}
    }
    let (good_end, candidates_left) = (good_end(range), Some(candidates.len()));
    let needs_proof = |&side: &u32| match bisection.stats.of(side) {
        stats if side != good_end => stats.verdicts() > 0,
        // The job's own good end is taken at its word. Another range may end at a mere sample.
        stats => side != bisection.history.good && stats.tally.clean > 0 && stats.tally.shown == 0,
    };
    for side in sides.into_iter().filter(needs_proof) {
        let mut verdict = judge(bisection, range, side);
        if let Err(NoAnswer::NeedsWork(probes)) = &mut verdict {
            let others = bisection.resources.busy.keys().filter(|busy| ![side, good_end].contains(busy));
            (probes.pointless, probes.candidates_left) = (others.copied().collect(), candidates_left);
        }
        match verdict? {
            GoodSide::IsGood => {}
            GoodSide::ShowsItRarely if !bisection.history.at(side).boundary => return Ok(Some(side)),
            GoodSide::ShowsItRarely => found.finding.doubt = Some(Doubt::InheritedFrom(side)),
            GoodSide::Unclear => found.finding.doubt = Some(Doubt::TooNoisy),
        }
    }
    Ok(None)
}
