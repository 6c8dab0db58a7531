//! The questions that are asked of one level: do its ends differ, which way does the change go, and where is it?

mod ends;
mod steps;
mod verdict;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::conclusion::{Conclusion, Lack};
use crate::evidence::View;
use crate::history::History;
use crate::job::Job;
use crate::report::{ChangeKind, Outcome};
use crate::search::hints::{Names, Prior};
use crate::search::noise::{FAILURES, Noise};
use crate::search::span::{Bounds, Span};
use crate::search::{Doubt, Finding, MOST_RUNS, Means, Search, Standings, Turn, Want, Work};
use crate::symptom::{Reading, Rules};
use crate::task::{Resolve, short};

pub enum Next {
    Work(Work),
    Resolve(Resolve),
    Conclude(Conclusion),
}

/// The changes of a level, oldest first. There is at least one.
pub type Findings = Vec<(Finding, ChangeKind)>;

/// What is derived from the history, and kept between decisions because it costs a pass over it.
#[derive(Default)]
pub struct Terrain {
    spans: HashMap<Bounds, (Span, Prior)>,
    failure_text: Option<String>,
    names: Names,
    /// For each symbol that the failure names, the files that hold it.
    holders: Option<BTreeMap<String, Vec<String>>>,
    hinted: Option<BTreeSet<u32>>,
}

impl Terrain {
    pub fn add_holders(&mut self, holders: BTreeMap<String, Vec<String>>) {
        self.holders.get_or_insert(holders);
        self.hinted = None;
    }

    fn set_failure_text(&mut self, text: String) {
        if self.failure_text.as_ref() != Some(&text) {
            (self.names, self.hinted) = (Names::in_text(&text), None);
            self.failure_text = Some(text);
        }
    }

    fn span(&mut self, history: &History, bounds: Bounds) -> &(Span, Prior) {
        let hinted = self.hinted.get_or_insert_with(|| {
            self.spans.clear();
            self.names.paths(history, self.holders.iter().flat_map(BTreeMap::values))
        });
        self.spans.entry(bounds).or_insert_with(|| {
            let span = Span::new(history, bounds);
            let prior = Prior::new(history, &span, hinted);
            (span, prior)
        })
    }
}

pub struct Course<'a> {
    pub job: &'a Job,
    pub rules: &'a Rules,
    pub history: &'a History,
    pub evidence: &'a View<'a>,
    pub standings: &'a Standings,
    pub means: &'a Means<'a>,
}

/// A question is either answered, or says what comes next in its place.
pub type Asked<T> = Result<T, Next>;

fn work<T>(wants: impl IntoIterator<Item = Want>) -> Asked<T> {
    Err(Next::Work(Work::on(wants)))
}

fn conclude<T>(outcome: Outcome, reason: impl Into<String>) -> Asked<T> {
    Err(Next::Conclude(Conclusion::new(outcome, reason)))
}

impl Course<'_> {
    pub(crate) fn name(&self, revision: u32) -> &str {
        short(&self.history.at(revision).id)
    }

    pub fn find(&self, terrain: &mut Terrain) -> Asked<Findings> {
        self.compare()?;
        if self.rules.metric.is_some() { self.find_steps(terrain) } else { self.find_edge(terrain) }
    }

    fn find_edge(&self, terrain: &mut Terrain) -> Asked<Findings> {
        let history = self.history;
        let tally = |revision| self.standings.of(revision).tally;
        let (bounds, kind) = self
            .direction(|revision| FAILURES.ln_odds_of_bad(tally(revision), tally(history.bad), tally(history.good)))?;
        self.gather_hints(terrain)?;
        let Some(finding) = self.search(terrain, bounds, kind == ChangeKind::Fix, &FAILURES, self.standings)? else {
            return self.ends_are_alike();
        };
        // With the merge base untestable and nothing good on the bad end's branch, the change may be a fix on the other.
        if bounds.old != history.base && finding.before == bounds.old && finding.doubt != Some(Doubt::Unfinished) {
            let other = Bounds { old: history.bad, new: history.good, ..bounds };
            if let Some(fix) =
                self.search(terrain, other, true, &FAILURES, self.standings)?.filter(|fix| fix.before != other.old)
            {
                return Ok(vec![(fix, ChangeKind::Fix)]);
            }
        }
        let good_side = if kind == ChangeKind::Fix { finding.after } else { finding.before };
        if self.standings.of(good_side).verdicts() == 0 && finding.doubt != Some(Doubt::Unfinished) {
            let why = self.evidence.why_untestable(history.good);
            let reason = format!(
                "the good end, {}, cannot be tested ({why}), and every revision that can be shows the symptom",
                self.name(history.good)
            );
            return Err(Next::Conclude(Conclusion::new(Outcome::Inconclusive, reason).lacking(Lack::Verdict)));
        }
        Ok(vec![(finding, kind)])
    }

    /// Samples the line from the older end to the newer, and searches between each two samples that differ.
    /// There may be no change at all. `known` is a revision that is sampled in any case.
    pub fn find_every_edge(&self, terrain: &mut Terrain, known: Option<u32>) -> Asked<Findings> {
        /// A sample only says where to search, so it needs less proof than an answer.
        const ODDS: f64 = 30.0;
        let History { good, bad, base, .. } = *self.history;
        let line = self.history.line(base, if base == good { bad } else { good });
        let gaps = line.len() - 1;
        // As many as one search of the whole line would build.
        let count = (gaps.max(1).ilog2() as usize + 2).min(gaps).max(1);
        let is_sampled = |at: usize| (0..=count).any(|sample| (sample * gaps + count / 2) / count == at);
        let samples = line.iter().enumerate().filter(|&(at, &revision)| is_sampled(at) || Some(revision) == known);
        let samples = samples.map(|(_, &revision)| revision).filter(|&revision| !self.history.at(revision).skipped);
        let sides: Vec<(u32, Asked<Option<bool>>)> = samples.map(|at| (at, self.is_bad(at, ODDS))).collect();
        let mut unsettled = sides.iter().filter(|(_, side)| side.is_err()).map(|(at, _)| Want::run(*at, 1)).peekable();
        if unsettled.peek().is_some() && !self.means.must_stop {
            return work(unsettled);
        }
        let sides: Vec<(u32, bool)> = sides.into_iter().filter_map(|(at, side)| Some((at, side.ok()??))).collect();
        let mut findings = Vec::new();
        for pair in sides.windows(2).filter(|pair| pair[0].1 != pair[1].1) {
            self.gather_hints(terrain)?;
            let (bounds, is_fix) = (Bounds { old: pair[0].0, new: pair[1].0, descendants_only: false }, pair[0].1);
            let kind = if is_fix { ChangeKind::Fix } else { ChangeKind::Regression };
            findings
                .extend(self.search(terrain, bounds, is_fix, &FAILURES, self.standings)?.map(|found| (found, kind)));
        }
        Ok(findings)
    }

    /// Ends on two branches differ by a change on one of them, and their merge base says which.
    fn direction(&self, ln_odds_of_bad: impl Fn(u32) -> f64) -> Asked<(Bounds, ChangeKind)> {
        let History { good, bad, base, .. } = *self.history;
        let standing = self.standings.of(base);
        let unusable = standing.is_untestable() || self.history.at(base).skipped;
        let is_fix = if base == good || base == bad {
            base == bad
        } else if unusable {
            false
        } else {
            let odds = ln_odds_of_bad(base);
            if standing.verdicts() == 0 || odds.abs() < 200f64.ln() && standing.attempts() < MOST_RUNS {
                return work([Want::proof(base, 1)]);
            }
            odds > 0.0
        };
        let (old_end, new, kind) =
            if is_fix { (bad, good, ChangeKind::Fix) } else { (good, bad, ChangeKind::Regression) };
        Ok((Bounds { old: if unusable { old_end } else { base }, new, descendants_only: false }, kind))
    }

    fn gather_hints(&self, terrain: &mut Terrain) -> Asked<()> {
        let history = self.history;
        let failure = self.evidence.sample_reading(history.bad, Reading::Shown).filter(|_| !history.paths.is_empty());
        terrain.set_failure_text(failure.map(|run| run.output()).unwrap_or_default());
        if terrain.holders.is_none() && !terrain.names.symbols.is_empty() {
            let (revision, symbols) = (history.at(history.bad).id.clone(), terrain.names.symbols.clone());
            return Err(Next::Resolve(Resolve::Symbols { revision, symbols }));
        }
        Ok(())
    }

    /// Nothing, if the runs show that there is no change.
    fn search(
        &self,
        terrain: &mut Terrain,
        mut bounds: Bounds,
        is_fix: bool,
        noise: &Noise,
        standings: &Standings,
    ) -> Asked<Option<Finding>> {
        loop {
            let (span, prior) = terrain.span(self.history, bounds);
            if span.len() == 0 {
                return conclude(
                    Outcome::Inconclusive,
                    "the symptom comes and goes on both branches; give two ends on one branch",
                );
            }
            let (history, confidence, means) = (self.history, self.job.confidence, self.means);
            match (Search { history, span, prior, noise, is_fix, standings, confidence, means }).turn() {
                Turn::Work(work) => return Err(Next::Work(work)),
                Turn::Done(finding) => return Ok(Some(finding)),
                Turn::NoChange => return Ok(None),
                Turn::RestartFrom(old) => bounds = Bounds { old, descendants_only: true, ..bounds },
            }
        }
    }
}
