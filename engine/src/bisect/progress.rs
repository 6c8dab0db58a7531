//! An estimate of what is left of a search, and its leading suspects.

use super::bisection::Bisection;
use super::summary;
use crate::evidence::Candidates;
use crate::search::hints::Hints;
use crate::search::noise::FAILURES;
use crate::search::span::Bounds;
use crate::search::{Outlook, Probes, Search, outlook, rare};
use crate::task::{Progress, Range, Suspect, TestedRevision, Verdict, short};

impl Bisection<'_> {
    /// Those of the whole range, for ends on one branch.
    fn all_candidates(&self, hints: &Hints) -> std::sync::Arc<Candidates> {
        let bounds = Bounds { old: self.history.base, new: self.history.newer_end(), descendants_only: false };
        self.space.history.candidates(bounds, hints)
    }

    /// For a question that is asked beside the search, such as whether the ends differ.
    fn outlook(&self, hints: &Hints) -> Option<(usize, Outlook)> {
        let Candidates { span, prior, .. } = &*self.all_candidates(hints);
        if !self.has_begun() {
            let chances = (0..span.len()).map(|at| (span.revision(at), prior.at(at)));
            return Some((span.len() as usize, Outlook::new(self.history, &self.resources, chances)));
        }
        let Bisection { history, stats, resources, job, .. } = self;
        let (is_fix, confidence) = (history.base == history.bad, job.confidence);
        let search = Search {
            history,
            span,
            prior,
            noise: &FAILURES,
            is_fix,
            stats,
            confidence,
            resources,
            reverts: &[],
            undoings: &[],
        };
        (span.len() > 0).then(|| outlook(&search))
    }

    /// How many builds plain halving would take.
    pub fn builds_of_halving(&self, hints: &Hints) -> f64 {
        let span = &self.all_candidates(hints).span;
        let chance = 1.0 / f64::from(span.len());
        Outlook::new(self.history, &self.resources, (0..span.len()).map(|at| (span.revision(at), chance))).bits_to_build
    }

    /// Whether a revision between the ends has been built or is being built.
    pub fn has_begun(&self) -> bool {
        let ends = [self.history.good, self.history.bad, self.history.base];
        self.stats.keys().chain(self.resources.busy.keys()).any(|revision| !ends.contains(revision))
    }
}

/// Without the suspects, if there are no `hints`.
pub fn progress(bisection: &Bisection, probes: &Probes, hints: Option<&Hints>, workers: usize) -> Progress {
    let (history, costs) = (bisection.history, &bisection.resources.costs);
    if bisection.space.dimension().is_none() {
        return Progress::default();
    }
    let verdicts: Vec<(u32, Verdict)> =
        bisection.stats.keys().filter_map(|&at| Some((at, summary::trial(bisection, at)?.verdict))).collect();
    let tested = verdicts.iter().map(|&(at, verdict)| TestedRevision {
        revision: short(&bisection.space.title(at)).to_owned(),
        subject: history.at(at).subject.clone(),
        verdict,
    });
    // Until the symptom is known, the bad end may look good, or seem to fail in a different way.
    let knows_symptom = verdicts.iter().any(|(_, verdict)| *verdict == Verdict::Bad);
    let is_settled =
        |tested: &TestedRevision| knows_symptom && (tested.verdict != Verdict::Other || bisection.has_begun());
    let tested = tested.filter(is_settled).collect();
    if !bisection.space.history.has_range() {
        return Progress { tested, ..Progress::default() };
    }
    let (left, outlook) = match probes.candidates_left {
        Some(left) => (Some(left), probes.outlook.clone()),
        None => hints.and_then(|hints| bisection.outlook(hints)).unzip(),
    };
    let left = left.unwrap_or(history.revisions.len() - 1).max(1);
    let bits = (left as f64).log2();
    let outlook = outlook.unwrap_or(Outlook { bits, bits_to_build: bits, leaders: Vec::new() });

    let is_unbuilt =
        |revision: &&u32| !bisection.resources.cached.contains(revision) && !history.at(**revision).prebuilt;
    let unbuilt_ends = [history.good, history.bad].iter().filter(is_unbuilt).count() as f64;
    // A trace of doubt is settled by runs, and not by a build.
    let builds = (outlook.bits_to_build - 0.2).ceil().max(0.0);
    // Even a near certain suspect needs its own build and its parent's.
    let sides = outlook
        .leaders
        .first()
        .into_iter()
        .flat_map(|(leader, _)| [leader].into_iter().chain(&history.at(*leader).parents));
    let builds =
        builds.max(sides.filter(|side| ![history.good, history.bad].contains(side)).filter(is_unbuilt).count() as f64);
    let in_rounds = |probes: f64| (probes / (workers.max(1) as f64 + 1.0).log2()).ceil();
    let probe_seconds = probes.runs_per_probe.max(1.0) * costs.run(0.5) + bisection.view.seconds_lost_by_a_probe();
    let seconds = (in_rounds(builds) + in_rounds(unbuilt_ends)) * costs.build
        + in_rounds(outlook.bits) * probe_seconds
        + seconds_to_confirm(bisection, left);
    let has_run = bisection.stats.values().any(|stats| stats.attempts() > 0);
    let is_timed = costs.is_build_timed || has_run && builds == 0.0;
    Progress {
        revisions_left: Some(left),
        seconds_left: is_timed.then(|| seconds.ceil()),
        builds_left: (!history.is_releases()).then_some((builds + unbuilt_ends) as u32),
        suspects: hints.map(|hints| suspects(bisection, hints, &outlook)).unwrap_or_default(),
        tested,
        range: Some(range(bisection, &verdicts, left)),
        ..Progress::default()
    }
}

/// Branches are drawn as one line, so on a history with merges the place is only about right.
fn range(bisection: &Bisection, verdicts: &[(u32, Verdict)], left: usize) -> Range {
    let history = bisection.history;
    let of_older = if history.base == history.bad { Verdict::Bad } else { Verdict::Good };
    let older = verdicts.iter().rfind(|(_, verdict)| *verdict == of_older).map_or(0, |(at, _)| *at as usize);
    let revisions = (history.revisions.len() - 1).max(left);
    Range { revisions, older: older.min(revisions - left) }
}

/// The culprit shows the symptom again, which may be a hang, and its parent is run until a race is ruled out.
fn seconds_to_confirm(bisection: &Bisection, candidates_left: usize) -> f64 {
    let costs = &bisection.resources.costs;
    let clean_runs = bisection.stats.values().map(|stats| stats.tally.clean).max().filter(|_| candidates_left == 1);
    let runs = rare::runs_to_rule_out(bisection.job.confidence).saturating_sub(clean_runs.unwrap_or(0));
    let of_culprit = if clean_runs.is_some() { 0.0 } else { 2.0 * costs.shown_run };
    of_culprit + (f64::from(runs) * costs.clean_run).min(rare::seconds_to_look(costs))
}

fn suspects(bisection: &Bisection, hints: &Hints, outlook: &Outlook) -> Vec<Suspect> {
    let weighting = &bisection.all_candidates(hints).weighting;
    let suspect = |&(revision, chance): &(u32, f64)| {
        let commit = bisection.history.at(revision);
        let subject =
            commit.subject.as_ref().or(hints.scores.iter().find_map(|scores| scores.subjects.get(&commit.id)));
        let chance = (chance * 1000.0).round() / 1000.0;
        Suspect { id: commit.id.clone(), subject: subject.cloned(), chance, reasons: weighting.reasons(revision) }
    };
    // Beside a suspect that has reasons, a likely one without any is shown too.
    let suspects = outlook.leaders.iter().map(suspect).filter(|suspect| suspect.chance > 0.0);
    let suspects: Vec<Suspect> =
        suspects.filter(|suspect| !suspect.reasons.is_empty() || suspect.chance >= 0.1).collect();
    if suspects.iter().any(|suspect| !suspect.reasons.is_empty()) { suspects } else { Vec::new() }
}
