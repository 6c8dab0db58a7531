//! Whether the good side of a change is really good, or only shows the symptom now and then.
//!
//! A race that fires on one run in five can be made steady by a later commit. A few clean runs would blame that one.

use super::ends::End;
use super::noise::Tally;
use super::probe::{Probe, Probes, needs};
use super::resources::Costs;
use super::stats::{MOST_RUNS, RevisionStats};
use crate::answer::Answer;

/// A symptom as rare as this is noticed with the job's confidence.
pub const RAREST: f64 = 0.2;
/// The runs may take as long as two builds, or this many seconds.
const SECONDS_TO_LOOK: f64 = 300.0;
const MOST_RUNS_IN_A_TASK: u32 = 12;
/// Slow runs go in smaller tasks, so that the job shows its progress and stops at the first failure.
const SECONDS_IN_A_TASK: f64 = 30.0;
/// The odds at which the search goes on among older revisions.
const FIRM_ODDS: f64 = 3000.0;

pub enum GoodSide {
    /// It shows the symptom no more often than the good end does.
    IsGood,
    ShowsItRarely,
    /// Its runs are spent, and it shows the symptom more often than not by chance.
    Unclear,
}

/// How many clean runs rule out the rarest symptom: 35, at a confidence of 99.9%.
pub fn runs_to_rule_out(confidence: f64) -> u32 {
    const MARGIN: f64 = 2.4;
    ((((1.0 - confidence) / MARGIN).ln() / (1.0 - RAREST).ln()).ceil() as u32).min(MOST_RUNS)
}

/// How many more runs of a revision are worth their time.
pub fn affordable_runs(stats: &RevisionStats, costs: &Costs) -> u32 {
    runs_in(seconds_to_look(costs) - stats.seconds, stats).min(MOST_RUNS.saturating_sub(stats.attempts()))
}

pub fn seconds_to_look(costs: &Costs) -> f64 {
    (2.0 * costs.build).max(SECONDS_TO_LOOK)
}

fn runs_in(seconds: f64, stats: &RevisionStats) -> u32 {
    let seconds_of_a_run = stats.seconds / f64::from(stats.attempts().max(1));
    (seconds / seconds_of_a_run.max(1e-3)) as u32
}

pub fn judge(side: End, good_end: End, confidence: f64, costs: &Costs) -> Answer<GoodSide, Probes> {
    let run = |end: End, wanted: u32| {
        let in_a_task = runs_in(SECONDS_IN_A_TASK, end.stats).clamp(1, MOST_RUNS_IN_A_TASK);
        let times = wanted.min(in_a_task).min(affordable_runs(end.stats, costs));
        (times > 0).then(|| Probe::fresh(end.revision, times))
    };
    let (own, reference) = (side.stats.tally, good_end.stats.tally);
    if own.shown == 0 {
        let probe = run(side, runs_to_rule_out(confidence).saturating_sub(own.runs()));
        return probe.map_or(Ok(GoodSide::IsGood), |probe| needs([probe]));
    }
    let odds = odds_of_a_rare_bug(own, reference);
    if odds > FIRM_ODDS {
        return Ok(GoodSide::ShowsItRarely);
    }
    if odds < 1.0 - confidence {
        return Ok(GoodSide::IsGood);
    }
    // Clean runs of the side clear it. Once it has failed often, only the good end's can tell.
    let is_side_next = own.runs() <= reference.runs() || f64::from(own.shown) < RAREST / 3.0 * f64::from(own.runs());
    let order = if is_side_next { [side, good_end] } else { [good_end, side] };
    match order.into_iter().find_map(|end| run(end, (end.stats.attempts() / 6).max(2))) {
        Some(probe) => needs([probe]),
        None if odds > 10.0 => Ok(GoodSide::Unclear),
        None => Ok(GoodSide::IsGood),
    }
}

/// Against the hypothesis that every revision fails now and then, as on a flaky machine.
fn odds_of_a_rare_bug(side: Tally, good_end: Tally) -> f64 {
    const OF_A_BUG: [f64; 5] = [0.12, RAREST, 0.35, 0.5, 0.8];
    const OF_STRAYS: [f64; 6] = [0.01, 0.02, 0.05, 0.1, 0.2, 0.35];
    let chance = |rate: f64, runs: Tally| rate.powi(runs.shown as i32) * (1.0 - rate).powi(runs.clean as i32);
    let with_bug =
        |rate: &f64| chance(*rate, side) * (0.9 * chance(0.0, good_end) + 0.1 * chance(rate / 10.0, good_end));
    let bug = OF_A_BUG.iter().map(with_bug).sum::<f64>() / OF_A_BUG.len() as f64;
    let strays = OF_STRAYS.iter().map(|rate| chance(*rate, side + good_end)).sum::<f64>() / OF_STRAYS.len() as f64;
    bug / strays.max(f64::MIN_POSITIVE)
}
