//! The search for a symptom that each run either shows or does not.

use super::bisection::{Bisection, Found, Range};
use super::method::Method;
use super::pass_fail_ends;
use super::rare_symptom::locate;
use crate::answer::{Answer, Cause, StopReason};
use crate::history::History;
use crate::report::{Change, ChangeKind};
use crate::search::hints::Hints;
use crate::search::noise::FAILURES;
use crate::search::span::Bounds;
use crate::search::{Doubt, Probe, Probes, needs};

/// A sample only says where to search, so it needs less proof than an answer.
pub(super) const ODDS_OF_A_SAMPLE: f64 = 30.0;

pub struct PassFail;

impl Method for PassFail {
    fn reproduce(&self, bisection: &Bisection) -> Answer<(), Probes> {
        pass_fail_ends::reproduce(bisection)
    }

    fn compare_ends(&self, bisection: &Bisection) -> Answer<(), Probes> {
        pass_fail_ends::compare(bisection)
    }

    fn find(&self, bisection: &Bisection, hints: &Hints) -> Answer<Vec<Found>, Probes> {
        let History { good, bad, base, .. } = *bisection.history;
        let tally = |revision| bisection.stats.of(revision).tally;
        let range = bisection.range(|revision| FAILURES.ln_odds_of_bad(tally(revision), tally(bad), tally(good)))?;
        let Some(found) = locate(bisection, range, hints)? else {
            return Err(pass_fail_ends::alike(bisection).into());
        };
        let finding = &found.finding;
        if finding.doubt == Some(Doubt::Unfinished) {
            return Ok(vec![found]);
        }
        // With the merge base untestable and nothing good on the bad end's branch, the change may be a fix on the other.
        if range.bounds.old != base && finding.before == range.bounds.old {
            let other_branch = Range { bounds: Bounds { old: bad, new: good, ..range.bounds }, kind: ChangeKind::Fix };
            if let Some(fix) = locate(bisection, other_branch, hints)?.filter(|fix| fix.finding.before != bad) {
                return Ok(vec![fix]);
            }
        }
        pass_fail_ends::require_shared_good_value(bisection, finding.after)?;
        if bisection.stats.of(found.good_side()).verdicts() == 0 {
            return Err(no_good_revision(bisection).into());
        }
        Ok(vec![found])
    }

    fn find_all(&self, bisection: &Bisection, hints: &Hints) -> Answer<Vec<Found>, Probes> {
        let found = find_between_samples(bisection, hints, None)?;
        if found.is_empty() { self.find(bisection, hints) } else { Ok(found) }
    }

    fn find_later(
        &self,
        bisection: &Bisection,
        hints: &Hints,
        _last: &Change,
        known_bad: Option<u32>,
    ) -> Answer<Vec<Found>, Probes> {
        find_between_samples(bisection, hints, known_bad)
    }

    fn ln_odds_of_bad(&self, bisection: &Bisection, revision: u32) -> f64 {
        let (view, bad_end) = (&bisection.view, bisection.history.bad);
        // The reference stacks have had the most runs, so they say most about how flaky the symptom is.
        let tally_of = |stack| view.classifier.tally(view.evidence.runs.of(stack));
        let reference = &view.classifier.reference;
        let good = reference.good.as_ref().map(tally_of).unwrap_or_default();
        let mut bad = tally_of(&reference.bad);
        if !view.is_reference(bad_end) && bad_end != revision {
            bad = bad + bisection.stats.of(bad_end).tally;
        }
        FAILURES.ln_odds_of_bad(bisection.stats.of(revision).tally, bad, good)
    }

    fn is_relative(&self) -> bool {
        false
    }
}

/// The good end cannot be tested, and no revision in its place lacks the symptom.
fn no_good_revision(bisection: &Bisection) -> StopReason {
    let (view, good) = (&bisection.view, bisection.history.good);
    let fails_otherwise = bisection.stats.iter().rfind(|(_, stats)| stats.is_untestable() && stats.other_failures > 0);
    let message = match fails_otherwise {
        Some((&newest, _)) => format!(
            "no good revision was found: those without the symptom fail in another way, as {} does ({})",
            bisection.name(newest),
            view.why_untestable(newest)
        ),
        None => format!(
            "no good revision was found: {} cannot be tested ({}), and each revision that ran shows the symptom",
            bisection.good_end(),
            view.why_untestable(good)
        ),
    };
    StopReason::inconclusive(message).because(Cause::GoodEndUntestable)
}

/// Tries revisions spread from the older end to the newer, and searches between each two neighbours that differ.
fn find_between_samples(bisection: &Bisection, hints: &Hints, known: Option<u32>) -> Answer<Vec<Found>, Probes> {
    let (mut settled, mut unsettled) = (Vec::new(), Vec::new());
    for revision in spread_samples(bisection.history, known) {
        match PassFail.is_bad(bisection, revision, ODDS_OF_A_SAMPLE) {
            Ok(Some(is_bad)) => settled.push((revision, is_bad)),
            Ok(None) => {}
            // It asks for a fresh build, but one from a reused work tree will do for a sample.
            Err(_needs_a_run) => unsettled.push(Probe::new(revision, 1)),
        }
    }
    if !unsettled.is_empty() && !bisection.resources.must_stop {
        return needs(unsettled);
    }
    let mut found = Vec::new();
    for (&(old, old_is_bad), &(new, new_is_bad)) in settled.iter().zip(settled.iter().skip(1)) {
        if old_is_bad != new_is_bad {
            let kind = if old_is_bad { ChangeKind::Fix } else { ChangeKind::Regression };
            found.extend(locate(
                bisection,
                Range { bounds: Bounds { old, new, descendants_only: false }, kind },
                hints,
            )?);
        }
    }
    Ok(found)
}

/// As many revisions as one search of the whole range would build, oldest first, with `known` among them.
fn spread_samples(history: &History, known: Option<u32>) -> Vec<u32> {
    let History { good, bad, base, .. } = *history;
    let line = history.line(base, if base == good { bad } else { good });
    let gaps = line.len() - 1;
    let count = (gaps.max(1).ilog2() as usize + 2).min(gaps).max(1);
    let positions: Vec<usize> = (0..=count).map(|sample| (sample * gaps + count / 2) / count).collect();
    let chosen =
        line.into_iter().enumerate().filter(|(at, revision)| positions.contains(at) || Some(*revision) == known);
    chosen.map(|(_, revision)| revision).filter(|&revision| !history.at(revision).skipped).collect()
}
