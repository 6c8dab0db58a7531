//! Decides which workers to start and to withdraw. The count comes from the scheduler, so a restart keeps the cap.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use bisectrix_protocol::queue::{Need, QueueView};

use super::arguments::Launcher;
use super::pools::{Pool, candidates};
use super::record::Record;
use super::{Placed, State, split_name};

pub struct Planner<'a> {
    options: &'a Launcher,
    pools: &'a [Pool],
    pub record: Record,
    pending: BTreeMap<String, Pending>,
    /// Needs that no pool suits. Each is reported once.
    foreign: BTreeSet<Vec<String>>,
}

struct Pending {
    since: Instant,
    wanted_at: Instant,
    reason: String,
}

#[derive(Default)]
pub struct Plan<'a> {
    pub start: Vec<(&'a Pool, &'a Need)>,
    pub withdraw: Vec<&'a Placed>,
}

/// One look at the queue, while workers are shared out among its needs.
struct Round<'a> {
    now: Instant,
    live: Vec<&'a Placed>,
    /// Workers on their way that no task has counted on yet.
    spare: Vec<&'a Placed>,
    start: Vec<(&'a Pool, &'a Need)>,
    is_capped: bool,
}

fn is_of(worker: &Placed, pool: &Pool) -> bool {
    split_name(&worker.name).is_some_and(|(_, name)| name == pool.name)
}

impl Round<'_> {
    fn count_on(&mut self, suits: impl Fn(&Placed) -> bool) -> bool {
        self.spare.iter().position(|worker| suits(worker)).map(|at| self.spare.remove(at)).is_some()
    }

    fn size_of(&self, pool: &Pool) -> usize {
        self.live.iter().filter(|worker| is_of(worker, pool)).count()
            + self.start.iter().filter(|(own, _)| own.name == pool.name).count()
    }
}

impl<'p> Planner<'p> {
    pub fn new(options: &'p Launcher, pools: &'p [Pool]) -> Self {
        let record = Record::new(options.interval, options.attempts.get());
        Planner { options, pools, record, pending: BTreeMap::new(), foreign: BTreeSet::new() }
    }

    /// `placed` must have been read before `queue`, or a worker could seem to have ended without joining.
    pub fn plan<'a>(&mut self, placed: &'a [Placed], queue: &'a QueueView, now: Instant) -> Plan<'a>
    where
        'p: 'a,
    {
        let arrived = self.record.update(placed, &queue.workers, now);
        self.note_pending(placed, now);
        self.note_foreign(&queue.needs);
        let live: Vec<&Placed> = placed.iter().filter(|worker| !matches!(worker.state, State::Ended { .. })).collect();
        // One that has only just joined may not have taken its task yet.
        let is_coming = |name: &str| arrived.contains(name) || queue.workers.iter().all(|joined| joined.name != name);
        let spare = live.iter().copied().filter(|worker| is_coming(&worker.name)).collect();
        let mut round = Round { now, live, spare, start: Vec::new(), is_capped: false };

        // Each need gets a first worker before any gets a second. At the cap the later turns go unserved, so their
        // pending workers are withdrawn, and make room for a need that has fewer.
        let turns = queue.needs.iter().map(|need| need.count).max().unwrap_or(0);
        for turn in 0..turns.min(self.options.max_workers.get()) {
            queue.needs.iter().filter(|need| need.count > turn).for_each(|need| self.provide(need, &mut round));
            if round.is_capped {
                break;
            }
        }

        let mut withdraw = Vec::new();
        for (name, pending) in &mut self.pending {
            match round.spare.iter().find(|worker| worker.name == *name) {
                None => pending.wanted_at = now,
                Some(worker) if now - pending.wanted_at >= self.options.idle_limit => withdraw.push(*worker),
                Some(_) => {}
            }
        }
        Plan { start: round.start, withdraw }
    }

    /// Finds one task a worker that is on its way, or else plans a new one.
    fn provide<'a>(&self, need: &'a Need, round: &mut Round<'a>)
    where
        'p: 'a,
    {
        let now = round.now;
        let is_overdue = |worker: &Placed| {
            self.pending.get(&worker.name).is_some_and(|pending| now - pending.since >= self.options.patience)
        };
        let is_own = |worker: &Placed| self.record.is_started_for(&worker.name, need);
        let mut pools = candidates(self.pools, &need.requires);
        // An overdue worker keeps its place in line, while the other pools are tried.
        pools.retain(|pool| !round.count_on(|worker| is_of(worker, pool) && is_overdue(worker)));
        if round.count_on(|worker| is_own(worker) && !is_overdue(worker)) {
            return;
        }
        pools.retain(|pool| self.record.may_ask(&pool.name, need, now));
        // That the workers without a GPU are all busy is no reason to build on a GPU's time.
        if pools.iter().any(|pool| pool.gpu.is_none()) {
            pools.retain(|pool| pool.gpu.is_none());
        }
        for pool in pools {
            if round.count_on(|worker| is_of(worker, pool)) {
                return;
            }
            let is_on_trial = round.live.iter().any(|worker| is_of(worker, pool) && is_own(worker))
                || round.start.iter().any(|(own, other)| own.name == pool.name && other.requires == need.requires);
            let is_full = pool.max_workers.is_some_and(|most| round.size_of(pool) >= most.get());
            if is_full || is_on_trial && self.record.is_suspect(&pool.name, need) {
                continue;
            }
            if round.live.len() + round.start.len() < self.options.max_workers.get() {
                round.start.push((pool, need));
            } else {
                round.is_capped = true;
            }
            return;
        }
    }

    fn note_pending(&mut self, placed: &[Placed], now: Instant) {
        let mut earlier = std::mem::take(&mut self.pending);
        for Placed { name, state, .. } in placed {
            let State::Pending(reason) = state else { continue };
            let mut pending = Pending { since: now, wanted_at: now, reason: String::new() };
            // Every worker is pending for a moment, so the reason is told from the second look on.
            if let Some(known) = earlier.remove(name) {
                if known.reason != *reason {
                    tracing::info!("{name} waits to start: {reason}");
                }
                pending = Pending { reason: reason.clone(), ..known };
            }
            self.pending.insert(name.clone(), pending);
        }
    }

    fn note_foreign(&mut self, needs: &[Need]) {
        let foreign =
            needs.iter().map(|need| &need.requires).filter(|labels| candidates(self.pools, labels).is_empty());
        let foreign: BTreeSet<Vec<String>> = foreign.cloned().collect();
        for labels in foreign.difference(&self.foreign) {
            tracing::warn!("no pool offers {labels:?}, so that work waits for some other worker");
        }
        self.foreign = foreign;
    }
}

#[cfg(test)]
#[path = "plan_tests.rs"]
mod tests;
