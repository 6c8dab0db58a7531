//! All that is known about one search space, and the questions that are the same for every kind of symptom.

use super::space::SearchSpace;
use super::view::View;
use crate::answer::{Answer, Cause, StopReason, stop};
use crate::history::{History, short};
use crate::report::ChangeKind;
use crate::search::hints::Hints;
use crate::search::noise::Noise;
use crate::search::span::Bounds;
use crate::search::{
    Finding, Located, MOST_RUNS, Probe, Probes, Resources, Revert, Search, StatsByRevision, locate, needs,
};
use crate::spec::Job;
use crate::verdict::{Reading, Sample, describe_failure};

pub struct Bisection<'a> {
    pub job: &'a Job,
    pub space: &'a SearchSpace,
    pub history: &'a History,
    pub view: View<'a>,
    pub stats: StatsByRevision,
    pub resources: Resources,
}

pub struct Found {
    pub finding: Finding,
    pub kind: ChangeKind,
    /// If other behaviours lie among its candidates: where they are proved to begin and to end.
    pub edges: Vec<Finding>,
    /// If the symptom was gone for a while: the commit that brought it back, and the one that this undid.
    pub undone_fix: Option<Revert>,
}

impl Found {
    pub fn new(finding: Finding, kind: ChangeKind) -> Self {
        Found { finding, kind, edges: Vec::new(), undone_fix: None }
    }

    /// Its edges, and then its own.
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.edges.iter().chain([&self.finding])
    }

    pub fn good_side(&self) -> u32 {
        if self.kind == ChangeKind::Fix { self.finding.after } else { self.finding.before }
    }

    pub fn bad_side(&self) -> u32 {
        if self.kind == ChangeKind::Fix { self.finding.before } else { self.finding.after }
    }
}

/// Whether a stack gets as far as the repro, with all its packages loading.
pub enum Readiness {
    Ready,
    DoesNotLoad {
        why: String,
        /// The error is the one that the job's check names.
        is_symptom: bool,
    },
    DoesNotInstall {
        why: String,
    },
}

/// Where to look for a change, and which way it goes.
#[derive(Clone, Copy)]
pub struct Range {
    pub bounds: Bounds,
    pub kind: ChangeKind,
}

impl Bisection<'_> {
    pub fn name(&self, revision: u32) -> &str {
        short(&self.history.at(revision).id)
    }

    /// The good end, for a sentence. In a search back it is only a revision that was tried, and not the job's word.
    pub fn good_end(&self) -> String {
        let name = self.name(self.history.good);
        if self.space.period < 0 {
            format!("the oldest revision tried ({name})")
        } else {
            format!("the good revision ({name})")
        }
    }

    /// Answers once the good end has run at all. One that cannot is not worth a search.
    pub fn require_usable_good_end(&self) -> Answer<(), Probes> {
        let good = self.history.good;
        if self.is_unusable(good) {
            let is_skipped = self.history.at(good).skipped;
            let why = if is_skipped { "the job skips it".to_owned() } else { self.view.why_untestable(good) };
            let reason = StopReason::inconclusive(format!("{} cannot be tested ({why})", self.name(good)));
            return Err(reason.because(Cause::GoodEndUntestable).into());
        }
        if self.stats.of(good).verdicts() == 0 { needs([Probe::fresh(good, 1)]) } else { Ok(()) }
    }

    /// Whether each of the good end's first runs shows the symptom. That is enough to step past it, though not to blame.
    pub fn is_good_end_plainly_bad(&self) -> Answer<bool, Probes> {
        const RUNS: u32 = 3;
        let tally = self.stats.of(self.history.good).tally;
        match tally.shown {
            0 => Ok(false),
            _ if tally.clean > 0 => Ok(false),
            RUNS.. => Ok(true),
            shown => needs([Probe::fresh(self.history.good, RUNS - shown)]),
        }
    }

    /// How far `setup` gets with one of the ends.
    pub fn readiness(&self, end: u32) -> Answer<Readiness, Probes> {
        let (evidence, stats) = (self.view.evidence, self.stats.of(end));
        if let Some(failure) = evidence.runs.load_failure(&self.space.stack(end)) {
            let is_symptom = self.job.check.reported.as_ref().is_some_and(|reported| failure.matches_report(reported))
                || evidence.check.fails_with.as_ref().is_some_and(|pattern| pattern.is_match(&failure.output()));
            let why = describe_failure(&evidence.check, failure).unwrap_or_default();
            return Ok(Readiness::DoesNotLoad { why, is_symptom });
        }
        if stats.verdicts() + stats.other_failures > 0 {
            return Ok(Readiness::Ready);
        }
        if stats.is_untestable() {
            return Ok(Readiness::DoesNotInstall { why: self.view.why_untestable(end) });
        }
        needs([Probe::fresh(end, 1)])
    }

    /// The bad end's first run with the symptom.
    pub fn failure(&self) -> Option<&Sample> {
        self.view.first_run(self.history.bad, |reading| *reading == Reading::Shown)
    }

    pub(super) fn is_unusable(&self, revision: u32) -> bool {
        self.stats.of(revision).is_untestable() || self.history.at(revision).skipped
    }

    /// `which` is "good" or "bad".
    pub(super) fn require_testable(&self, end: u32, which: &str) -> Answer<(), Probes> {
        let stats = self.stats.of(end);
        if stats.is_surely_untestable() {
            let why = self.view.why_untestable(end);
            let trouble =
                if stats.other_failures > 0 { "fails in another way than the job says" } else { "cannot be tested" };
            if end == self.history.good && self.space.period < 0 {
                return stop(format!("{} {trouble}: {why}", self.good_end()));
            }
            return stop(format!("the {which} revision, {}, {trouble}: {why}", self.name(end)));
        }
        if stats.is_untestable() { needs([Probe::fresh(end, 1)]) } else { Ok(()) }
    }

    /// Ends on two branches differ by a change on one of them, and their merge base says which.
    pub(super) fn range(&self, ln_odds_of_bad: impl Fn(u32) -> f64) -> Answer<Range, Probes> {
        const ODDS_TO_TRUST_THE_BASE: f64 = 200.0;
        let History { good, bad, base, .. } = *self.history;
        let is_base_unusable = self.is_unusable(base);
        let is_base_bad = if base == good || base == bad {
            base == bad
        } else if is_base_unusable {
            false
        } else {
            let (stats, ln_odds) = (self.stats.of(base), ln_odds_of_bad(base));
            let is_unsure = ln_odds.abs() < ODDS_TO_TRUST_THE_BASE.ln() && stats.attempts() < MOST_RUNS;
            if stats.verdicts() == 0 || is_unsure {
                return needs([Probe::fresh(base, 1)]);
            }
            ln_odds > 0.0
        };
        let (old_end, new, kind) =
            if is_base_bad { (bad, good, ChangeKind::Fix) } else { (good, bad, ChangeKind::Regression) };
        let old = if is_base_unusable { old_end } else { base };
        Ok(Range { bounds: Bounds { old, new, descendants_only: false }, kind })
    }

    /// The one change in a range. Nothing, if the runs show that there is none.
    pub(super) fn locate(
        &self,
        range: Range,
        hints: &Hints,
        noise: &Noise,
        stats: &StatsByRevision,
    ) -> Answer<Option<Finding>, Probes> {
        let (mut bounds, reverts) = (range.bounds, self.view.evidence.sources.reverts(&self.space.history));
        loop {
            let candidates = self.space.history.candidates(bounds, hints);
            if candidates.span.len() == 0 {
                return stop(
                    "the symptom comes and goes on both branches; give a `good` and a `bad` that are on one branch",
                );
            }
            let search = Search {
                history: self.history,
                span: &candidates.span,
                prior: &candidates.prior,
                noise,
                is_fix: range.kind == ChangeKind::Fix,
                stats,
                confidence: self.job.confidence,
                resources: &self.resources,
                reverts: &reverts,
                undoings: &candidates.weighting.undoings,
            };
            match locate(&search)? {
                Located::Change(finding) => return Ok(Some(finding)),
                Located::NoChange => return Ok(None),
                Located::RestartFrom(old) => bounds = Bounds { old, descendants_only: true, ..bounds },
            }
        }
    }
}
