//! Before anything between them is built: do the two ends really differ in how often they fail?

use super::noise::{FAILURES, NO_CHANGE_ODDS};
use super::probe::{Probe, Probes, needs};
use super::resources::Costs;
use super::stats::{MOST_RUNS, RevisionStats};
use crate::answer::Answer;

/// Enough to see a bug that fires on one run in five, all but once in 2,500 jobs.
pub const RUNS_TO_REPRODUCE: u32 = 35;
/// Quick runs go on far enough to see one in twenty.
const QUICK_RUNS_TO_REPRODUCE: u32 = 150;
/// A flaky bug that passes for a steady one sends the search astray for many builds.
const RUNS_TO_NOTICE_FLAKINESS: u32 = 6;

#[derive(Clone, Copy)]
pub struct End<'a> {
    pub revision: u32,
    pub stats: &'a RevisionStats,
}

pub enum Comparison {
    Differ,
    /// Both show the symptom equally often.
    Alike,
    NotReproduced,
    TooNoisy,
}

/// `good` is absent if there is no good end that can be tested. It is run at least `least_good_runs` times, to learn
/// what varies by itself.
pub fn compare(bad: End, good: Option<End>, least_good_runs: u32, costs: &Costs) -> Answer<Comparison, Probes> {
    let mut first_runs = Vec::new();
    if let Some(good) = good.filter(|good| good.stats.tally.runs() < least_good_runs) {
        first_runs.push(Probe::fresh(good.revision, (least_good_runs - good.stats.tally.runs()).min(2)));
    }
    if bad.stats.attempts() == 0 || bad.stats.attempts() == 1 && !first_runs.is_empty() {
        first_runs.insert(0, Probe::fresh(bad.revision, 1));
    }
    if !first_runs.is_empty() {
        return needs(first_runs);
    }
    if bad.stats.tally.shown == 0 {
        return keep_trying(bad);
    }
    if let Some(good) = good {
        match compare_rates(bad, good)? {
            Comparison::Differ => {}
            other => return Ok(other),
        }
    }
    let affordable = ((costs.build / costs.shown_run) as u32).clamp(2, RUNS_TO_NOTICE_FLAKINESS);
    match affordable.saturating_sub(bad.stats.tally.runs()) {
        0 => Ok(Comparison::Differ),
        more => needs([Probe::fresh(bad.revision, more)]),
    }
}

/// The bad end has not shown the symptom yet.
fn keep_trying(bad: End) -> Answer<Comparison, Probes> {
    let (runs, seconds) = (bad.stats.attempts(), bad.stats.seconds);
    if runs >= QUICK_RUNS_TO_REPRODUCE || runs >= RUNS_TO_REPRODUCE && seconds > 5.0 || runs >= 10 && seconds > 3600.0 {
        return Ok(Comparison::NotReproduced);
    }
    let batch = if runs < RUNS_TO_REPRODUCE { (runs / 3).clamp(1, RUNS_TO_REPRODUCE - runs) } else { 5 };
    needs([Probe::fresh(bad.revision, batch)])
}

fn compare_rates(bad: End, good: End) -> Answer<Comparison, Probes> {
    let (bad_tally, good_tally) = (bad.stats.tally, good.stats.tally);
    let unchanged = NO_CHANGE_ODDS.ln() + FAILURES.uniform(bad_tally + good_tally).ln_evidence;
    let odds_of_alike = (unchanged - FAILURES.split(bad_tally, good_tally).ln_evidence).exp();
    if odds_of_alike > 1000.0 {
        return Ok(Comparison::Alike);
    }
    if odds_of_alike <= 0.02 {
        return Ok(Comparison::Differ);
    }
    if bad_tally.runs().max(good_tally.runs()) >= MOST_RUNS {
        return Ok(if odds_of_alike > 1.0 { Comparison::Alike } else { Comparison::TooNoisy });
    }
    // The end whose runs are quicker gets more of them, up to eight times as many.
    let is_good_next = good.stats.seconds < bad.stats.seconds && good_tally.runs() < 8 * bad_tally.runs()
        || bad_tally.runs() >= 8 * good_tally.runs();
    let next = if is_good_next { good } else { bad };
    needs([Probe::fresh(next.revision, (next.stats.tally.runs() / 8).max(1))])
}
