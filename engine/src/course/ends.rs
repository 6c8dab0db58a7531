//! Before anything between them is built: does the bad end fail, and does the good end differ from it?

use super::{Asked, Course, Next, conclude, work};
use crate::conclusion::{Conclusion, Lack};
use crate::history::History;
use crate::report::{ErrorKind, Outcome};
use crate::search::ends::{self, Ends, RUNS_TO_REPRODUCE};
use crate::search::levels::{Comparison, Levels};
use crate::search::{Standing, Want};
use crate::symptom::{Ambiguity, MetricError, Symptom};

impl Course<'_> {
    /// Answers when the bad end shows a symptom that needs no good end to be seen.
    pub fn reproduce(&self) -> Asked<()> {
        let (bad, standing) = (self.history.bad, self.standings.of(self.history.bad));
        self.require_testable(bad, "bad")?;
        if self.rules.metric.is_some() {
            return if standing.verdicts() > 0 { Ok(()) } else { work([Want::proof(bad, 1)]) };
        }
        self.require_reported_failure()?;
        let no_good_end = Standing { refusals: 1, ..Standing::default() };
        match ends::compare(standing, &no_good_end, 0, &self.means.costs) {
            Ends::Run { bad: times, .. } => work([Want::proof(bad, times)]),
            Ends::NotReproduced if self.rules.checks_output() => {
                conclude(Outcome::NotReproduced, format!("{} passed {} runs", self.name(bad), standing.tally.clean))
            }
            Ends::NotReproduced => conclude(
                Outcome::Inconclusive,
                format!(
                    "{} exits 0 in {} runs, and there is no good revision to compare its output with; add [check] to say what is right, or give `good`",
                    self.name(bad),
                    standing.tally.clean
                ),
            ),
            _ => Ok(()),
        }
    }

    /// Answers once the good end has run at all. One that cannot is not worth a search.
    pub fn require_usable_good_end(&self) -> Asked<()> {
        let (good, standing) = (self.history.good, self.standings.of(self.history.good));
        if standing.is_untestable() || self.history.at(good).skipped {
            let reason = format!("{} cannot be tested", self.name(good));
            return Err(Next::Conclude(Conclusion::new(Outcome::Inconclusive, reason).lacking(Lack::Verdict)));
        }
        if standing.verdicts() == 0 { work([Want::proof(good, 1)]) } else { Ok(()) }
    }

    /// Why one of the ends does not get as far as the repro.
    pub fn trouble_setting_up(&self) -> Asked<Option<String>> {
        for end in [self.history.bad, self.history.good] {
            match self.standings.of(end) {
                standing if standing.verdicts() + standing.others > 0 => {}
                standing if standing.is_untestable() => return Ok(Some(self.evidence.why_untestable(end))),
                _ => return work([Want::proof(end, 1)]),
            }
        }
        Ok(None)
    }

    /// Answers when the two ends differ.
    pub fn compare(&self) -> Asked<()> {
        if self.rules.metric.is_some() {
            return self.compare_measurements();
        }
        self.require_testable(self.history.bad, "bad")?;
        self.require_reported_failure()?;
        self.compare_ends()
    }

    fn compare_measurements(&self) -> Asked<()> {
        let History { good, bad, .. } = *self.history;
        for (end, which) in [(bad, "bad"), (good, "good")] {
            let mut errors = self.evidence.measurements_of(end).filter_map(|measurement| measurement.as_ref().err());
            if let Some(error) = errors.find(|error| **error != MetricError::Missing) {
                return Err(Next::Conclude(Conclusion::error(ErrorKind::Input, format!("the {which} end {error}"))));
            }
            self.require_testable(end, which)?;
        }
        // Nothing is timed while the other end is still being built.
        let unbuilt = [bad, good].into_iter().filter(|&end| !self.standings.of(end).fresh);
        if unbuilt.clone().next().is_some() {
            return work(unbuilt.map(|end| Want::proof(end, 1)));
        }
        match Levels::new(self.standings, [good, bad]).compare_ends(bad, good) {
            Comparison::Run(wants) => work(wants),
            Comparison::Differ => Ok(()),
            Comparison::Alike => {
                let runs = self.standings.of(bad).values.len();
                let reason = format!("in {runs} runs of each, the two ends measure the same within their noise");
                Err(Next::Conclude(Conclusion::new(Outcome::NotReproduced, reason).lacking(Lack::Change)))
            }
        }
    }

    fn require_testable(&self, end: u32, which: &str) -> Asked<()> {
        let standing = self.standings.of(end);
        if standing.is_surely_untestable() {
            let why = self.evidence.why_untestable(end);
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
        if !self.evidence.teaches(bad) {
            return Ok(());
        }
        let mut failures = self.evidence.samples_of(bad).into_iter().filter(|run| !self.rules.is_right(run));
        match failures.clone().next() {
            Some(failure) if !failures.any(|run| run.echoes(reported)) => {
                if self.standings.of(bad).tally.shown < 3 {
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

    fn compare_ends(&self) -> Asked<()> {
        let history = self.history;
        let (bad, good) = (self.standings.of(history.bad), self.standings.of(history.good));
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
        if !self.evidence.teaches(*good) || !self.evidence.teaches(*bad) {
            return Ok(());
        }
        let affordable = (2.0 * costs.build).max(SECONDS_TO_LOOK) / costs.shown_run;
        let owed = |end: u32, runs: u32| runs.saturating_sub(self.standings.of(end).attempts()).min(8);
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
        let passed = format!("{} passed {} runs", self.name(history.bad), self.standings.of(history.bad).tally.clean);
        let checked = self.rules.checks_output();
        if !self.standings.of(history.good).is_untestable() {
            let alike = if checked { "" } else { ", and prints nothing steadily different from the good end" };
            return conclude(Outcome::NotReproduced, format!("{passed}{alike}"));
        }
        let why = self.evidence.why_untestable(history.good);
        let good = self.name(history.good);
        if self.standings.of(history.good).others > 0 {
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

    pub(super) fn ends_are_alike<T>(&self) -> Asked<T> {
        let history = self.history;
        let (bad, good) = (self.standings.of(history.bad).tally, self.standings.of(history.good).tally);
        let both = format!(
            "{} shows the symptom in {} of {} runs, and {} in {} of {}",
            self.name(history.good),
            good.shown,
            good.runs(),
            self.name(history.bad),
            bad.shown,
            bad.runs()
        );
        let conclusion = if history.base == history.bad {
            Conclusion::new(Outcome::NotFixed, both)
        } else if history.base == history.good && history.base_is_oldest {
            Conclusion::new(Outcome::NeverWorked, both)
        } else {
            Conclusion::new(Outcome::Inconclusive, format!("nothing changed between the ends: {both}"))
        };
        Err(Next::Conclude(conclusion.lacking(Lack::Change)))
    }
}
