//! A job's place in the queue, and how long it will wait there.
//!
//! A new job has a head start that its first minute of work uses up, so a short job ends without waiting behind a long
//! build for each of its steps. Older jobs take turns, and each keeps its place through a run of short tasks.

use std::collections::HashMap;
use std::time::Duration;

use bisectrix_engine::task::Task;
use bisectrix_protocol::work::label;
use chrono::{DateTime, Utc};

use crate::db::decisions::TaskRow;
use crate::db::tasks::Pending;

/// A job is young until workers have spent this long on it.
pub const SECONDS_OF_YOUTH: f64 = 60.0;
/// It has a bound, so that a stream of new jobs cannot keep an older one waiting for ever.
const HEAD_START: Duration = Duration::from_hours(3);
pub const SECONDS_IN_A_TURN: f64 = 30.0;

/// For a job's next tasks. `tasks` are its earlier ones, oldest first.
pub fn next_turn(tasks: &[TaskRow], now: DateTime<Utc>) -> DateTime<Utc> {
    let work = |turn: Option<DateTime<Utc>>| -> f64 {
        tasks.iter().filter(|task| turn.is_none_or(|turn| turn == task.turn)).filter_map(|task| task.seconds).sum()
    };
    let after = |start: DateTime<Utc>, seconds| start + Duration::from_secs_f64(seconds);
    let first_turn = tasks.first().map_or(now - HEAD_START, |task| task.turn);
    match tasks.last().map(|task| task.turn) {
        _ if work(None) < SECONDS_OF_YOUTH => {
            after(first_turn, HEAD_START.as_secs_f64() * work(None) / SECONDS_OF_YOUTH).min(now)
        }
        Some(turn) if turn >= first_turn + HEAD_START && work(Some(turn)) < SECONDS_IN_A_TURN => turn,
        // It goes back by as long as its turn took, so that jobs share the workers' time and not only their tasks.
        turn => after(now, work(turn)),
    }
}

/// The longest of the job's last few tasks of this kind, since some are found in a cache and some hang.
pub fn expected_seconds(task: &Task, earlier: &[TaskRow]) -> Option<f64> {
    earlier.iter().rev().filter(|row| row.kind == task.kind()).filter_map(|row| row.seconds).take(3).reduce(f64::max)
}

/// For each job with a queued task, the seconds until a slot takes it. `slots` counts those that have some labels.
pub fn waits(pending: &[Pending], slots: impl Fn(&[String]) -> usize) -> HashMap<i64, f64> {
    #[derive(Default)]
    struct Line {
        /// What is left of each task under way.
        busy: Vec<f64>,
        queued_seconds: f64,
    }
    let (mut lines, mut waits, mut counted) = ([Line::default(), Line::default()], HashMap::new(), HashMap::new());
    for Pending { job_id, requires, expected_seconds, seconds_so_far } in pending {
        let line = &mut lines[usize::from(requires.iter().any(|label| label.starts_with(label::GPU)))];
        if let Some(so_far) = seconds_so_far {
            // A task of unknown length, or one that is overdue, is taken to be half done.
            line.busy
                .push(expected_seconds.map(|expected| expected - so_far).filter(|left| *left > 0.0).unwrap_or(*so_far));
            continue;
        }
        let slots = *counted.entry(requires).or_insert_with(|| slots(requires));
        let first_free =
            if line.busy.len() < slots { 0.0 } else { line.busy.iter().copied().reduce(f64::min).unwrap_or(0.0) };
        waits.entry(*job_id).or_insert(first_free + line.queued_seconds / slots.max(1) as f64);
        line.queued_seconds += expected_seconds.unwrap_or(0.0);
    }
    waits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_job_keeps_its_place_through_short_tasks_and_loses_it_by_a_long_one() {
        let now = DateTime::from_timestamp(1_800_000_000, 0).unwrap();
        let mut tasks: Vec<TaskRow> = Vec::new();
        let mut turn_after = |seconds| {
            let (turn, seconds, kind) = (next_turn(&tasks, now), Some(seconds), String::new());
            let (revision, spec, worker_id, observation) = (None, None, None, None);
            tasks.push(TaskRow {
                id: 0,
                kind,
                revision,
                spec,
                speculative: false,
                worker_id,
                observation,
                faulted: false,
                seconds,
                turn,
            });
            (next_turn(&tasks, now) - now).num_seconds()
        };
        let turns = [2.0, 3.0, 600.0, 1.0, 1.0, 500.0].map(&mut turn_after);
        assert_eq!(turns, [-10_440, -9_900, 600, 600, 600, 502]);
    }

    #[test]
    fn a_wait_counts_the_task_under_way_and_those_ahead_on_the_same_kind_of_slot() {
        let task = |job_id, label: &str, expected, seconds_so_far| Pending {
            job_id,
            requires: vec![label.into()],
            expected_seconds: Some(expected),
            seconds_so_far,
        };
        let pending = [
            task(1, "cpu", 100.0, Some(40.0)),
            task(2, "cpu", 90.0, None),
            task(3, "gpu=any", 5.0, None),
            task(4, "cpu", 1.0, None),
        ];
        assert_eq!(waits(&pending, |_| 1), [(2, 60.0), (3, 0.0), (4, 150.0)].into());
    }
}
