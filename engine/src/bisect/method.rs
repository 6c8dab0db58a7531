//! The questions whose answer depends on whether runs pass and fail, or give a measurement.

use super::bisection::{Bisection, Found};
use crate::answer::Answer;
use crate::report::Change;
use crate::search::hints::Hints;
use crate::search::{MOST_RUNS, Probe, Probes, needs};

/// The stages ask only through this, so they are the same for every kind of symptom.
pub trait Method {
    /// Answers once the bad end has shown all that it can without a good end.
    fn reproduce(&self, bisection: &Bisection) -> Answer<(), Probes>;

    /// Answers once the two ends are shown to differ.
    fn compare_ends(&self, bisection: &Bisection) -> Answer<(), Probes>;

    /// The changes that make the ends differ, oldest first. There is at least one.
    fn find(&self, bisection: &Bisection, hints: &Hints) -> Answer<Vec<Found>, Probes>;

    /// As [`Method::find`], with the changes that were undone again, where it can see them.
    fn find_all(&self, bisection: &Bisection, hints: &Hints) -> Answer<Vec<Found>, Probes> {
        self.find(bisection, hints)
    }

    /// The changes, if any, in a range that follows the change `last`. `known_bad` has been run already.
    fn find_later(
        &self,
        bisection: &Bisection,
        hints: &Hints,
        last: &Change,
        known_bad: Option<u32>,
    ) -> Answer<Vec<Found>, Probes>;

    /// How much likelier it is, by its own runs, that the revision is like the bad end than like the good one.
    fn ln_odds_of_bad(&self, bisection: &Bisection, revision: u32) -> f64;

    /// Whether a run means something only beside a run of the good side, with the same flags and GPU.
    fn is_relative(&self) -> bool;

    /// Runs the revision until its own runs give these odds. Nothing, if it cannot be tested.
    fn is_bad(&self, bisection: &Bisection, revision: u32, odds: f64) -> Answer<Option<bool>, Probes> {
        let stats = bisection.stats.of(revision);
        let is_exhausted = stats.is_surely_untestable() || stats.attempts() >= MOST_RUNS;
        if stats.verdicts() > 0 {
            let ln_odds = self.ln_odds_of_bad(bisection, revision);
            if is_exhausted || ln_odds.abs() >= odds.ln() {
                return Ok(Some(ln_odds > 0.0));
            }
        } else if is_exhausted {
            return Ok(None);
        }
        needs([Probe::fresh(revision, 1)])
    }
}
