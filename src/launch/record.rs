//! What came of the workers that were started, and so whether a pool is worth asking again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use bisectrix_protocol::queue::{Joined, Need};
use humantime::format_duration;

use super::{Placed, State};

/// A pool's name, and the labels that a worker of it is wanted for.
type Errand = (String, Vec<String>);

/// A worker that has not yet shown whether it is of use.
struct Trial {
    errand: Errand,
    newest_job: i64,
    earlier_failures: u32,
}

struct Setback {
    failures: u32,
    until: Instant,
    newest_job: i64,
}

pub struct Record {
    interval: Duration,
    attempts: u32,
    trials: BTreeMap<String, Trial>,
    setbacks: BTreeMap<Errand, Setback>,
}

fn errand(pool: &str, need: &Need) -> Errand {
    (pool.to_owned(), need.requires.clone())
}

impl Record {
    pub fn new(interval: Duration, attempts: u32) -> Self {
        Record { interval, attempts, trials: BTreeMap::new(), setbacks: BTreeMap::new() }
    }

    pub fn started(&mut self, name: &str, pool: &str, need: &Need) {
        let errand = errand(pool, need);
        let earlier_failures = self.failures(&errand);
        self.trials.insert(name.to_owned(), Trial { errand, newest_job: need.newest_job, earlier_failures });
    }

    /// No worker came of it and a quota may lift, so this is only a pause.
    pub fn refused(&mut self, pool: &str, need: &Need, now: Instant) {
        let fresh = Setback { failures: 0, until: now, newest_job: need.newest_job };
        self.setbacks.entry(errand(pool, need)).or_insert(fresh).until = now + self.interval * 20;
    }

    pub fn withdrawn(&mut self, name: &str) {
        self.trials.remove(name);
    }

    pub fn is_started_for(&self, name: &str, need: &Need) -> bool {
        self.trials.get(name).is_some_and(|trial| trial.errand.1 == need.requires)
    }

    /// A pool that has been given up gets one more try for each newer job.
    pub fn may_ask(&self, pool: &str, need: &Need, now: Instant) -> bool {
        self.setbacks.get(&errand(pool, need)).is_none_or(|setback| {
            now >= setback.until && (setback.failures < self.attempts || need.newest_job > setback.newest_job)
        })
    }

    pub fn is_suspect(&self, pool: &str, need: &Need) -> bool {
        self.failures(&errand(pool, need)) > 0
    }

    fn failures(&self, errand: &Errand) -> u32 {
        self.setbacks.get(errand).map_or(0, |setback| setback.failures)
    }

    /// Returns the workers that have just joined as they should.
    pub fn update(&mut self, placed: &[Placed], joined: &[Joined], now: Instant) -> BTreeSet<String> {
        let mut arrived = BTreeSet::new();
        for (name, trial) in std::mem::take(&mut self.trials) {
            let state = placed.iter().find(|worker| worker.name == name).map(|worker| &worker.state);
            match judge(&trial.errand.1, state, joined.iter().rfind(|worker| worker.name == name)) {
                None => drop(self.trials.insert(name, trial)),
                Some(Ok(())) => {
                    tracing::info!("{name} has joined");
                    self.setbacks.remove(&trial.errand);
                    arrived.insert(name);
                }
                Some(Err(why)) => {
                    tracing::warn!("{name} {why}");
                    self.count_failure(trial, now);
                }
            }
        }
        arrived
    }

    fn count_failure(&mut self, trial: Trial, now: Instant) {
        // Workers that were started together fail as one.
        if self.failures(&trial.errand) != trial.earlier_failures {
            return;
        }
        let failures = trial.earlier_failures + 1;
        let (pool, labels) = (&trial.errand.0, &trial.errand.1);
        let pause = self.interval * 4_u32.pow(failures.min(4) - 1);
        if failures < self.attempts {
            tracing::info!("the pool `{pool}` is not asked for {labels:?} again for {}", format_duration(pause));
        } else {
            tracing::error!(
                "giving up on the pool `{pool}` for {labels:?} after {failures} attempts; mend the cause above and restart the launcher"
            );
        }
        self.setbacks.insert(trial.errand, Setback { failures, until: now + pause, newest_job: trial.newest_job });
    }
}

/// Whether a worker is of use, once that is known.
fn judge(requires: &[String], state: Option<&State>, joined: Option<&Joined>) -> Option<Result<(), String>> {
    Some(Err(match (state, joined) {
        (Some(State::Pending(_) | State::Running), None) => return None,
        (None, None) => "left the scheduler's list before it joined".to_owned(),
        (Some(State::Ended { how, .. }), None) => format!("ended before it joined: {how}"),
        (Some(State::Ended { crashed: true, how }), Some(_)) => format!("failed as soon as it joined: {how}"),
        (_, Some(Joined { sickness: Some(sickness), .. })) => format!("joined, and takes no tasks: {sickness}"),
        (_, Some(Joined { slots, .. })) => {
            let lack = |slot: &Vec<String>| requires.iter().filter(|label| !slot.contains(label)).collect::<Vec<_>>();
            match slots.iter().map(lack).min_by_key(Vec::len) {
                Some(lack) if lack.is_empty() => return Some(Ok(())),
                lack => format!("joined without {:?}; its slots have {slots:?}", lack.unwrap_or_default()),
            }
        }
    }))
}
