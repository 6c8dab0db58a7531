//! Groups the tested revisions by what they do, oldest first.

use super::bisection::{Bisection, Found};
use super::summary;
use crate::report::{Behaviour, ChangeKind, Verdict, output_difference, rounded};
use crate::search::hints::Hints;
use crate::search::span::Bounds;
use crate::verdict::{OtherBehaviour, Reading, Sample};

/// Revisions in a row that do the same.
pub struct Group<'a> {
    pub first: u32,
    pub last: u32,
    pub verdict: Verdict,
    other: Option<OtherBehaviour<'a>>,
}

/// `found` must not be empty.
pub fn groups<'a>(bisection: &Bisection<'a>, hints: &Hints, found: &[Found]) -> Vec<Group<'a>> {
    let view = &bisection.view;
    let mut groups: Vec<Group> = Vec::new();
    for revision in line_of_descent(bisection, hints, found) {
        let Some(verdict) = verdict(bisection, found, revision) else { continue };
        let begins_here = found.iter().flat_map(Found::findings).any(|finding| finding.after == revision);
        let continues = |group: &&mut Group| {
            let does_the_same = match &group.other {
                Some(other) => view.runs(revision).any(|(run, _)| other.is_shown_by(run)),
                None => verdict != Verdict::Other || view.why_untestable(revision) == view.why_untestable(group.first),
            };
            group.verdict == verdict
                && does_the_same
                && !(begins_here && bisection.stats.of(revision).median().is_some())
        };
        match groups.last_mut().filter(continues) {
            Some(group) => group.last = revision,
            None => {
                let other = view.other_behaviour(revision).filter(|_| verdict == Verdict::Other);
                groups.push(Group { first: revision, last: revision, verdict, other });
            }
        }
    }
    groups
}

/// The tested revisions that lie on one path from the older end to the newer, through the changes.
fn line_of_descent(bisection: &Bisection, hints: &Hints, found: &[Found]) -> Vec<u32> {
    let history = bisection.history;
    let bounds = Bounds { old: history.base, new: history.end_after(found[0].finding.after), descendants_only: false };
    let span = &bisection.space.history.candidates(bounds, hints).span;
    let findings = || found.iter().flat_map(Found::findings);
    let fails_otherwise = |revision: &u32| bisection.stats.of(*revision).other_failures > 0;
    let by_importance = findings()
        .map(|finding| finding.after)
        .chain(found.iter().flat_map(|found| &found.edges).map(|edge| edge.before))
        .chain(bisection.stats.keys().copied().filter(fails_otherwise).filter(|&at| is_candidate(found, at)))
        .chain(findings().map(|finding| finding.before))
        .chain(bisection.stats.keys().copied());
    let mut line: Vec<u32> = Vec::new();
    for position in by_importance.filter_map(|revision| span.position(revision)) {
        let is_related = |&other: &u32| other != position && span.includes(other.max(position), other.min(position));
        if line.iter().all(is_related) {
            line.push(position);
        }
    }
    line.sort_unstable();
    [history.base].into_iter().chain(line.into_iter().map(|position| span.revision(position))).collect()
}

fn is_candidate(found: &[Found], revision: u32) -> bool {
    found.iter().any(|found| found.finding.candidates.contains(&revision))
}

/// Nothing, for a revision that would only clutter the list, or whose few runs may mislead.
fn verdict(bisection: &Bisection, found: &[Found], revision: u32) -> Option<Verdict> {
    let stats = bisection.stats.of(revision);
    let own = summary::trial(bisection, revision)?.verdict;
    match own {
        Verdict::Other => return stats.is_untestable().then_some(own),
        Verdict::Unbuildable => return is_candidate(found, revision).then_some(own),
        Verdict::Good | Verdict::Bad => {}
    }
    let is_side =
        found.iter().flat_map(Found::findings).any(|finding| [finding.before, finding.after].contains(&revision));
    if stats.median().is_some() {
        return (is_side
            || [bisection.history.base, bisection.history.good, bisection.history.bad].contains(&revision))
        .then_some(own);
    }
    let is_bad = match found.iter().rfind(|found| found.finding.before < revision || found.finding.after <= revision) {
        Some(latest) if latest.finding.after > revision => return Some(own),
        Some(latest) => latest.kind == ChangeKind::Regression,
        None => found[0].kind == ChangeKind::Fix,
    };
    let expected = if is_bad { Verdict::Bad } else { Verdict::Good };
    // Clean runs of a flaky bug, or one stray failure, do not show that it came and went.
    let is_steady = |end: u32| bisection.stats.of(end).tally.clean == 0;
    let is_firm =
        stats.tally.runs() >= 3 && stats.tally.shown * stats.tally.clean == 0 && is_steady(bisection.history.bad);
    if is_side || stats.tally.shown > 0 && is_bad {
        Some(expected)
    } else {
        (own == expected || is_firm).then_some(own)
    }
}

pub fn describe(bisection: &Bisection, hints: &Hints, found: &[Found]) -> Vec<Behaviour> {
    let (history, view) = (bisection.history, &bisection.view);
    let groups = groups(bisection, hints, found);
    let symptom = view.classifier.describe_symptom(view.evidence);
    let describe = |(at, group): (usize, &Group)| {
        let previous = at.checked_sub(1).map(|before| &groups[before]);
        let is_proved = found
            .iter()
            .flat_map(Found::findings)
            .any(|finding| finding.after == group.first && finding.doubt.is_none());
        let are_others = |previous: &Group| [previous.verdict, group.verdict] == [Verdict::Other; 2];
        let is_next =
            previous.is_some_and(|previous| are_others(previous) && history.at(group.first).parents == [previous.last]);
        let summary = match (group.verdict, bisection.stats.of(group.first).median()) {
            (_, Some(value)) => {
                format!("it measures {} {}", rounded(value), view.classifier.symptom.unit()).trim_end().into()
            }
            (Verdict::Good, _) => "it works".to_owned(),
            (Verdict::Bad, _) => symptom.clone().unwrap_or_default(),
            (Verdict::Other | Verdict::Unbuildable, _) => view.why_untestable(group.first),
        };
        let outputs = previous.and_then(|previous| typical_run(bisection, previous.last, previous.verdict));
        let outputs = outputs.zip(typical_run(bisection, group.first, group.verdict));
        Behaviour {
            from: history.at(group.first).id.clone(),
            to: history.at(group.last).id.clone(),
            verdict: group.verdict,
            summary,
            toolchain: bisection.space.dimension().filter(|own| !own.is_main).map(|own| own.toolchain.clone()),
            first: (is_proved || is_next).then(|| summary::side(bisection, group.first, |_| false)),
            difference: outputs.and_then(|(before, after)| output_difference(&before.output(), &after.output())),
            patch: None,
        }
    };
    groups.iter().enumerate().map(describe).collect()
}

fn typical_run<'a>(bisection: &Bisection<'a>, revision: u32, verdict: Verdict) -> Option<&'a Sample> {
    bisection.view.first_run(revision, |reading| match verdict {
        Verdict::Good => reading.is_right(),
        Verdict::Bad => matches!(reading, Reading::Shown | Reading::Measured(_)),
        Verdict::Other => matches!(reading, Reading::Other | Reading::OtherResult | Reading::Unmeasured(_)),
        Verdict::Unbuildable => false,
    })
}
