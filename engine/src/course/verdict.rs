//! Says of one revision whether it is like the bad end or the good one.

use super::{Asked, Course, work};
use crate::history::History;
use crate::search::levels::Levels;
use crate::search::noise::{FAILURES, MEASUREMENTS, Tally};
use crate::search::{MOST_RUNS, Want};

impl Course<'_> {
    pub(super) fn ln_odds_of_bad(&self, revision: u32) -> f64 {
        let History { good, bad, .. } = *self.history;
        if self.rules.metric.is_some() {
            let tallied = Levels::new(self.standings, [good, bad]).tallied(good, bad);
            let tally = |revision| tallied.of(revision).tally;
            return MEASUREMENTS.ln_odds_of_bad(tally(revision), tally(bad), tally(good));
        }
        // The stacks that taught the symptom have had the most runs, so they say most about how flaky it is.
        let [taught_bad, taught_good] = self.evidence.teachers_tallies();
        let is_counted = self.evidence.teaches(bad) || bad == revision;
        let at_bad = if is_counted { Tally::default() } else { self.standings.of(bad).tally };
        FAILURES.ln_odds_of_bad(self.standings.of(revision).tally, taught_bad + at_bad, taught_good)
    }

    /// Runs it until its own runs give these odds. Nothing, if it cannot be tested.
    pub fn is_bad(&self, revision: u32, odds: f64) -> Asked<Option<bool>> {
        let standing = self.standings.of(revision);
        let is_spent = standing.is_surely_untestable() || standing.attempts() >= MOST_RUNS;
        match (standing.verdicts() > 0).then(|| self.ln_odds_of_bad(revision)) {
            Some(ln_odds) if is_spent || ln_odds.abs() >= odds.ln() => Ok(Some(ln_odds > 0.0)),
            None if is_spent => Ok(None),
            _ => work([Want::proof(revision, 1)]),
        }
    }
}
