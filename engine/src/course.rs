//! The order of a job's questions: do the ends differ, which way does the change go, and where is it?

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::answer::Conclusion;
use crate::evidence::Evidence;
use crate::history::History;
use crate::job::Job;
use crate::report::{ChangeKind, ErrorKind, Outcome};
use crate::search::ends::{self, Ends, RUNS_TO_REPRODUCE};
use crate::search::hints::{Names, Prior};
use crate::search::levels::{Between, Comparison, Levels};
use crate::search::noise::{FAILURES, MEASUREMENTS, Noise};
use crate::search::span::{Bounds, Span};
use crate::search::{Doubt, Finding, MOST_RUNS, Means, Search, Standing, Standings, Turn, UNTRIED, Want, Work};
use crate::symptom::{Ambiguity, MetricError, Reading, Rules, Symptom};
use crate::task::{Resolve, short};

pub enum Next {
    Work(Work),
    Resolve(Resolve),
    Conclude(Conclusion),
}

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
    pub evidence: &'a Evidence,
    pub standings: &'a Standings,
    pub means: &'a Means<'a>,
}

/// A question is either answered, or says what comes next in its place.
type Asked<T> = Result<T, Next>;

fn work<T>(wants: impl IntoIterator<Item = Want>) -> Asked<T> {
    Err(Next::Work(Work::on(wants)))
}

fn conclude<T>(outcome: Outcome, reason: impl Into<String>) -> Asked<T> {
    Err(Next::Conclude(Conclusion::new(outcome, reason)))
}

impl Course<'_> {
    pub fn next(&self, terrain: &mut Terrain) -> Next {
        let asked = if self.rules.metric.is_some() { self.find_steps(terrain) } else { self.find_edge(terrain) };
        asked.map_or_else(|next| next, Next::Conclude)
    }

    pub fn standing(&self, revision: u32) -> &Standing {
        self.standings.get(&revision).unwrap_or(&UNTRIED)
    }

    fn name(&self, revision: u32) -> &str {
        short(&self.history.at(revision).id)
    }

    fn find_edge(&self, terrain: &mut Terrain) -> Asked<Conclusion> {
        let history = self.history;
        self.require_testable(history.bad, "bad")?;
        self.require_reported_failure()?;
        self.compare_ends()?;
        let (bad, good) = (self.standing(history.bad).tally, self.standing(history.good).tally);
        let ln_odds_of_bad = |revision| FAILURES.ln_odds_of_bad(self.standing(revision).tally, bad, good);
        self.test_if_asked(ln_odds_of_bad)?;
        let (bounds, kind) = self.direction(ln_odds_of_bad)?;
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
                return Ok(Conclusion::of_changes(vec![(fix, ChangeKind::Fix)]));
            }
        }
        let good_side = if kind == ChangeKind::Fix { finding.after } else { finding.before };
        if self.standing(good_side).verdicts() == 0 && finding.doubt != Some(Doubt::Unfinished) {
            let why = self.evidence.why_untestable(self.rules, history.good);
            let reason = format!(
                "the good end, {}, cannot be tested ({why}), and every revision that can be shows the symptom",
                self.name(history.good)
            );
            return conclude(Outcome::Inconclusive, reason);
        }
        Ok(Conclusion::of_changes(vec![(finding, kind)]))
    }

    fn require_testable(&self, end: u32, which: &str) -> Asked<()> {
        let standing = self.standing(end);
        if standing.is_surely_untestable() {
            let why = self.evidence.why_untestable(self.rules, end);
            let trouble =
                if standing.others > 0 { "fails in another way than the job says" } else { "cannot be tested" };
            return conclude(Outcome::Inconclusive, format!("the {which} end, {}, {trouble}: {why}", self.name(end)));
        }
        if standing.is_untestable() { work([Want::proof(end, 1)]) } else { Ok(()) }
    }

    /// A missing import fails on every revision alike, and bisecting it would answer another question.
    fn require_reported_failure(&self) -> Asked<()> {
        let (Some(reported), Some(Symptom::Failure(_))) = (&self.job.check.reported, self.evidence.symptom()) else {
            return Ok(());
        };
        let bad = self.history.bad;
        let mut failures = self.evidence.samples_of(bad).into_iter().filter(|run| !self.rules.is_right(run));
        match failures.clone().next() {
            Some(failure) if !failures.any(|run| run.echoes(reported)) => {
                if self.standing(bad).tally.shown < 3 {
                    return work([Want::proof(bad, 1)]);
                }
                let how = self.rules.describe_run(failure);
                conclude(
                    Outcome::Inconclusive,
                    format!("the bad end, {}, fails in another way than was reported: {how}", self.name(bad)),
                )
            }
            _ => Ok(()),
        }
    }

    /// Ends a job that asks for one verdict.
    fn test_if_asked(&self, ln_odds_of_bad: impl Fn(u32) -> f64) -> Asked<()> {
        let Some(tested) = self.history.tested else { return Ok(()) };
        let (standing, sure) = (self.standing(tested), (1.0 / (1.0 - self.job.confidence)).ln());
        let is_settled = standing.verdicts() > 0 && ln_odds_of_bad(tested).abs() >= sure;
        if is_settled || standing.is_surely_untestable() || standing.attempts() >= MOST_RUNS {
            return Err(Next::Conclude(Conclusion::tested()));
        }
        work([Want::proof(tested, 1)])
    }

    fn compare_ends(&self) -> Asked<()> {
        let history = self.history;
        let (bad, good) = (self.standing(history.bad), self.standing(history.good));
        if good.is_untestable() && !good.is_surely_untestable() && bad.attempts() > 0 {
            return work([Want::proof(history.good, 1)]);
        }
        // A revision that prints a third thing may only show that more of the output is noise than was thought.
        let strays = self.standings.values().filter(|standing| standing.others > 0).count() as u32;
        let good_runs = match self.evidence.symptom() {
            Some(Symptom::Difference(_)) => 3 + 2 * strays.min(6),
            None => 2,
            Some(_) => 1,
        };
        match ends::compare(bad, good, good_runs, &self.means.costs) {
            Ends::Differ => self.require_plain_difference(),
            Ends::Run { bad, good } => {
                let runs = [(history.bad, bad), (history.good, good)].into_iter().filter(|(_, times)| *times > 0);
                work(runs.map(|(end, times)| Want::proof(end, times)))
            }
            Ends::Alike => self.ends_are_alike(),
            Ends::TooNoisy => conclude(
                Outcome::Inconclusive,
                format!(
                    "the symptom showed in {} of {} runs of the bad end and {} of {} of the good one, which is too alike to search; make the repro fail more often",
                    bad.tally.shown,
                    bad.tally.runs(),
                    good.tally.shown,
                    good.tally.runs()
                ),
            ),
            Ends::NotReproduced => self.not_reproduced(),
        }
    }

    /// A mere difference in output may be harmless, and hide a bug that shows only now and then.
    fn require_plain_difference(&self) -> Asked<()> {
        /// Looking for that bug may take as long as two builds, or this many seconds.
        const SECONDS_TO_LOOK: f64 = 3.0;
        let Some(Symptom::Difference(difference)) = self.evidence.symptom() else { return Ok(()) };
        let (History { good, bad, .. }, costs) = (self.history, &self.means.costs);
        let affordable = (2.0 * costs.build).max(SECONDS_TO_LOOK) / costs.shown_run;
        let owed = |end: u32, runs: u32| runs.saturating_sub(self.standing(end).attempts()).min(8);
        let ask = |why: String| conclude(Outcome::Inconclusive, format!("{why}; add [check] to say what is right"));
        match (
            &difference.ambiguity,
            owed(*bad, RUNS_TO_REPRODUCE.min(affordable as u32)),
            owed(*good, RUNS_TO_REPRODUCE),
        ) {
            (Some(Ambiguity::NewInEachRevision), ..) => {
                ask("the bad end exits 0, and differs only in a value that is new in every revision".into())
            }
            (_, more @ 1.., _) => work([Want::proof(*bad, more)]),
            (Some(Ambiguity::Intermittent(_)), _, more @ 1..) => work([Want::proof(*good, more)]),
            (Some(Ambiguity::Intermittent(line)), ..) => {
                ask(format!("the ends differ in two ways: always in the symptom shown, and in some runs in `{line}`"))
            }
            (None, ..) => Ok(()),
        }
    }

    fn not_reproduced(&self) -> Asked<()> {
        let history = self.history;
        let passed = format!("{} passed {} runs", self.name(history.bad), self.standing(history.bad).tally.clean);
        let checked = self.rules.checks_output();
        if !self.standing(history.good).is_untestable() {
            let alike = if checked { "" } else { ", and prints nothing steadily different from the good end" };
            return conclude(Outcome::NotReproduced, format!("{passed}{alike}"));
        }
        let why = self.evidence.why_untestable(self.rules, history.good);
        let good = self.name(history.good);
        if self.standing(history.good).others > 0 {
            conclude(
                Outcome::NotReproduced,
                format!("{passed}, while the good end, {good}, fails ({why}); are the ends swapped?"),
            )
        } else if checked {
            conclude(Outcome::NotReproduced, passed)
        } else {
            let reason = format!(
                "the bad end exits 0, and the good end, {good}, cannot be tested to compare with ({why}); add [check] to say what is right"
            );
            conclude(Outcome::Inconclusive, reason)
        }
    }

    fn ends_are_alike<T>(&self) -> Asked<T> {
        let history = self.history;
        let (bad, good) = (self.standing(history.bad).tally, self.standing(history.good).tally);
        let both = format!(
            "{} shows the symptom in {} of {} runs, and {} in {} of {}",
            self.name(history.good),
            good.shown,
            good.runs(),
            self.name(history.bad),
            bad.shown,
            bad.runs()
        );
        if history.base == history.bad {
            conclude(Outcome::NotFixed, both)
        } else if history.base == history.good && history.base_is_oldest {
            conclude(Outcome::NeverWorked, both)
        } else {
            conclude(Outcome::Inconclusive, format!("nothing changed between the ends: {both}; try an older `good`"))
        }
    }

    /// Ends on two branches differ by a change on one of them, and their merge base says which.
    fn direction(&self, ln_odds_of_bad: impl Fn(u32) -> f64) -> Asked<(Bounds, ChangeKind)> {
        let History { good, bad, base, .. } = *self.history;
        let standing = self.standing(base);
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
        if terrain.holders.is_none() && !terrain.names.symbols.is_empty() && !self.means.must_stop {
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

    fn find_steps(&self, terrain: &mut Terrain) -> Asked<Conclusion> {
        let History { good, bad, .. } = *self.history;
        for (end, which) in [(bad, "bad"), (good, "good")] {
            let mut errors = self.evidence.measurements_of(end).filter_map(|measurement| measurement.as_ref().err());
            if let Some(error) = errors.find(|error| **error != MetricError::Missing) {
                return Err(Next::Conclude(Conclusion::error(ErrorKind::Input, format!("the {which} end {error}"))));
            }
            self.require_testable(end, which)?;
        }
        // Nothing is timed while the other end is still being built.
        let unbuilt = [bad, good].into_iter().filter(|&end| !self.standing(end).fresh);
        if unbuilt.clone().next().is_some() {
            return work(unbuilt.map(|end| Want::proof(end, 1)));
        }
        let levels = Levels::new(self.standings, [good, bad]);
        let alike = || {
            let runs = self.standing(bad).values.len();
            conclude(
                Outcome::NotReproduced,
                format!("in {runs} runs of each, the two ends measure the same within their noise"),
            )
        };
        match levels.compare_ends(bad, good) {
            Comparison::Run(wants) => return work(wants),
            Comparison::Alike => return alike(),
            Comparison::Differ => {}
        }
        let ln_odds_of_bad = |revision| {
            let tallied = levels.tallied(good, bad);
            let tally = |revision| tallied.get(&revision).unwrap_or(&UNTRIED).tally;
            MEASUREMENTS.ln_odds_of_bad(tally(revision), tally(bad), tally(good))
        };
        self.test_if_asked(ln_odds_of_bad)?;
        let (bounds, _) = self.direction(ln_odds_of_bad)?;
        let mut steps = self.steps_within(terrain, &levels, bounds)?;
        // A change that was undone again is not why the ends differ.
        let undone = steps.iter().rposition(|step| levels.same_level(step.after, bounds.old));
        steps.drain(..undone.map_or(0, |last| last + 1));
        if steps.is_empty() {
            let reason = "the ends measure differently, but no one step between them accounts for a quarter of it: the change is gradual, or the machine drifts";
            return conclude(Outcome::Inconclusive, reason);
        }
        let kind = |step: &Finding| match levels.rise(step.before, step.after) * levels.rise(good, bad) > 0.0 {
            true => ChangeKind::Regression,
            false => ChangeKind::Fix,
        };
        Ok(Conclusion::of_changes(steps.into_iter().map(|step| (step.clone(), kind(&step))).collect()))
    }

    /// A branch that forked before an earlier step is on a level of its own, so a step at its merge may lie anywhere in it.
    fn with_merged_branch(&self, mut step: Finding, earlier: u32) -> Finding {
        let history = self.history;
        let (before, after, merged) =
            (history.ancestors(earlier), history.descendants(earlier), history.ancestors(step.after));
        let already = history.ancestors(
            *history.at(step.after).parents.iter().find(|&&parent| after[parent as usize]).unwrap_or(&earlier),
        );
        let is_in_branch = |at: &usize| {
            merged[*at] && !before[*at] && !after[*at] && !already[*at] && !history.revisions[*at].boundary
        };
        let branch: Vec<u32> = (0..merged.len()).filter(is_in_branch).map(|at| at as u32).collect();
        if !branch.is_empty() {
            step.candidates.retain(|candidate| !branch.contains(candidate));
            step.candidates.splice(..0, branch);
            step.doubt = Some(Doubt::MergedBranch);
        }
        step
    }

    /// Each level found between two others splits the search in two.
    fn steps_within(&self, terrain: &mut Terrain, levels: &Levels, bounds: Bounds) -> Asked<Vec<Finding>> {
        let span = &terrain.span(self.history, bounds).0;
        match levels.between(span) {
            Between::Level(middle) => {
                let mut steps = self.steps_within(terrain, levels, Bounds { new: middle, ..bounds })?;
                let later =
                    self.steps_within(terrain, levels, Bounds { old: middle, descendants_only: true, ..bounds })?;
                steps.extend(later.into_iter().map(|step| self.with_merged_branch(step, middle)));
                return Ok(steps);
            }
            Between::Run(want) if !self.means.must_stop => return work([want]),
            _ => {}
        }
        let tallied = levels.tallied(bounds.old, bounds.new);
        let Some(finding) = self.search(terrain, bounds, false, &MEASUREMENTS, &tallied)? else {
            return Ok(Vec::new());
        };
        if finding.doubt == Some(Doubt::Unfinished) {
            return Ok(vec![finding]);
        }
        match levels.confirm(&terrain.span(self.history, bounds).0, &finding) {
            Comparison::Run(wants) => work(wants),
            Comparison::Alike => Ok(Vec::new()),
            Comparison::Differ => Ok(vec![finding]),
        }
    }
}
