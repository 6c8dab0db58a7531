//! Where other behaviours lie between the two sides of a change: proves where they begin and where they end.

use super::behaviours::{Group, groups};
use super::bisection::{Bisection, Found, Range};
use crate::answer::{Answer, optional};
use crate::report::{ChangeKind, Verdict};
use crate::search::hints::Hints;
use crate::search::noise::{FAILURES, Tally};
use crate::search::span::Bounds;
use crate::search::{Doubt, Finding, Probe, Probes, RevisionStats, StatsByRevision, needs};

/// Beside three searches' worth of revisions, so many more may be built to tell other behaviours apart.
const SPARE_BUILDS: usize = 12;

/// Fills in [`Found::edges`].
pub fn trace(bisection: &Bisection, hints: &Hints, found: &mut Found) -> Answer<(), Probes> {
    let finding = &found.finding;
    let fails_otherwise = |revision: &u32| {
        let stats = bisection.stats.of(*revision);
        stats.is_untestable() && stats.other_failures > 0
    };
    let others: Vec<u32> = finding.candidates.iter().copied().filter(fails_otherwise).collect();
    let (Some(&oldest), Some(&newest), Some(Doubt::Untestable)) = (others.first(), others.last(), finding.doubt) else {
        return Ok(());
    };
    let edges = [
        (finding.before, ChangeKind::Regression, Bounds { old: finding.before, new: newest, descendants_only: false }),
        (finding.after, ChangeKind::Fix, Bounds { old: oldest, new: finding.after, descendants_only: false }),
    ];
    for (side, kind, bounds) in edges {
        let is_bad_side = (side == finding.after) == (found.kind == ChangeKind::Regression);
        let edge = if is_bad_side && bisection.stats.of(side).values.is_empty() {
            // The symptom may be flaky, and the other failure may go on beside it.
            let with_symptom = |stats: &RevisionStats| stats.tally + Tally { shown: 0, clean: stats.other_failures };
            locate(bisection, hints, Range { bounds, kind: found.kind }, with_symptom)
        } else {
            let failing = |stats: &RevisionStats| Tally { shown: stats.other_failures, clean: stats.verdicts() };
            locate(bisection, hints, Range { bounds, kind }, failing)
        };
        found.edges.extend(optional(edge)?.flatten().filter(|edge| edge.doubt.is_none()));
    }
    separate_others(bisection, hints, found)
}

/// A search in which `tally` says which runs count as showing the symptom.
fn locate(
    bisection: &Bisection,
    hints: &Hints,
    range: Range,
    tally: impl Fn(&RevisionStats) -> Tally,
) -> Answer<Option<Finding>, Probes> {
    let recount =
        |stats: &RevisionStats| RevisionStats { tally: tally(stats), other_failures: 0, values: Vec::new(), ..*stats };
    let stats = StatsByRevision(bisection.stats.iter().map(|(&revision, stats)| (revision, recount(stats))).collect());
    let edge = bisection.locate(range, hints, &FAILURES, &stats)?;
    Ok(edge.filter(|edge| !bisection.history.at(edge.after).same_tree))
}

/// Halves the gaps between neighbouring other behaviours, for as long as builds are allowed.
fn separate_others(bisection: &Bisection, hints: &Hints, found: &Found) -> Answer<(), Probes> {
    let history = bisection.history;
    let most_revisions = 3 * history.revisions.len().ilog2() as usize + SPARE_BUILDS;
    let tried = bisection.stats.values().filter(|stats| stats.attempts() + stats.failed_builds > 0).count();
    let mut builds_left = most_revisions.saturating_sub(tried);
    let groups = groups(bisection, hints, std::slice::from_ref(found));
    let is_inside = |group: &Group| group.verdict == Verdict::Other && found.finding.candidates.contains(&group.first);
    let mut probes = Vec::new();
    for pair in groups.windows(2).filter(|pair| pair.iter().all(is_inside)) {
        let mut gap = history.line(pair[0].last, pair[1].first);
        gap.retain(|&revision| !bisection.is_unusable(revision));
        gap.retain(|&revision| bisection.stats.of(revision).verdicts() == 0);
        if let Some(&begun) = gap.iter().find(|&&revision| bisection.stats.of(revision).attempts() > 0) {
            probes.push(Probe::new(begun, 1));
        } else if !gap.is_empty() && builds_left > 0 {
            probes.push(Probe::new(gap[gap.len() / 2], 2));
            builds_left -= 1;
        }
    }
    if probes.is_empty() || bisection.resources.must_stop { Ok(()) } else { needs(probes) }
}
