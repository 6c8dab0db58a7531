//! Before anything between them is built: do the two ends really differ?

use super::noise::FAILURES;
use super::{Costs, MOST_RUNS, Standing};

/// The prior odds that nothing changed between the ends.
pub const NO_CHANGE_ODDS: f64 = 0.25;
/// Enough to see a bug that fires on one run in five, all but once in 2,500 jobs.
pub const RUNS_TO_REPRODUCE: u32 = 35;
/// Quick runs go on far enough to see one in twenty.
const QUICK_RUNS_TO_REPRODUCE: u32 = 150;
/// A flaky bug that passes for a steady one sends the search astray for many builds.
const RUNS_TO_NOTICE_FLAKINESS: u32 = 6;

pub enum Ends {
    /// Run the bad end and the good end this many more times, the first named first.
    Run {
        bad: u32,
        good: u32,
    },
    Differ,
    /// Both show the symptom equally often.
    Alike,
    NotReproduced,
    TooNoisy,
}

/// `good_runs` is how many runs of the good end it takes to know what varies by itself.
pub fn compare(bad: &Standing, good: &Standing, good_runs: u32, costs: &Costs) -> Ends {
    let (bad_tally, good_tally) = (bad.tally, good.tally);
    let good_owed = if good.is_untestable() { 0 } else { good_runs.saturating_sub(good_tally.runs()).min(2) };
    if bad.attempts() == 0 || good_owed > 0 {
        return Ends::Run { bad: u32::from(bad.attempts() < 2), good: good_owed };
    }
    if bad_tally.shown == 0 {
        let runs = bad.attempts();
        let enough = runs >= QUICK_RUNS_TO_REPRODUCE
            || runs >= RUNS_TO_REPRODUCE && bad.seconds > 5.0
            || runs >= 10 && bad.seconds > 3600.0;
        let batch = if runs < RUNS_TO_REPRODUCE { (runs / 3).clamp(1, RUNS_TO_REPRODUCE - runs) } else { 5 };
        return if enough { Ends::NotReproduced } else { Ends::Run { bad: batch, good: 0 } };
    }
    if !good.is_untestable() {
        let unchanged = NO_CHANGE_ODDS.ln() + FAILURES.uniform(bad_tally + good_tally).ln_evidence;
        let odds = (unchanged - FAILURES.split(bad_tally, good_tally).ln_evidence).exp();
        if odds > 1000.0 {
            return Ends::Alike;
        }
        if odds > 0.02 {
            if bad_tally.runs().max(good_tally.runs()) >= MOST_RUNS {
                return if odds > 1.0 { Ends::Alike } else { Ends::TooNoisy };
            }
            // The end whose runs are quicker gets more of them.
            let on_good = good.seconds < bad.seconds && good_tally.runs() < 8 * bad_tally.runs()
                || bad_tally.runs() >= 8 * good_tally.runs();
            let batch = |runs: u32| (runs / 8).max(1);
            return match on_good {
                true => Ends::Run { bad: 0, good: batch(good_tally.runs()) },
                false => Ends::Run { bad: batch(bad_tally.runs()), good: 0 },
            };
        }
    }
    let affordable = ((costs.build / costs.shown_run) as u32).clamp(2, RUNS_TO_NOTICE_FLAKINESS);
    match affordable.saturating_sub(bad_tally.runs()) {
        0 => Ends::Differ,
        more => Ends::Run { bad: more, good: 0 },
    }
}
