//! Fits the work that a question wants to the workers that are free.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::results::{Results, Visit};
use crate::answer::{Cause, NoAnswer, StopReason};
use crate::bisect::{Bisection, SearchSpace, View, progress, tasks_for};
use crate::evidence::{Evidence, Subject};
use crate::search::{Activity, Probes, Resources, StatsByRevision};
use crate::spec::Job;
use crate::task::{Assignment, Layer, Plan, Situation, Task};

pub struct Scheduler<'a> {
    evidence: &'a Evidence,
    pub situation: &'a Situation<'a>,
    in_flight: Vec<Subject>,
    /// Why no more work may start.
    halt: Option<StopReason>,
}

impl<'a> Scheduler<'a> {
    pub fn new(evidence: &'a Evidence, situation: &'a Situation<'a>, halt: Option<StopReason>) -> Self {
        let in_flight = situation.in_flight.iter().map(|task| Subject::of(&evidence.job, task)).collect();
        Scheduler { evidence, situation, in_flight, halt }
    }

    pub fn resources(&self, space: &SearchSpace, view: &View, stats: &StatsByRevision) -> Resources {
        let mut cached: HashSet<u32> =
            self.situation.cached.iter().filter_map(|id| space.history.index_of(id)).collect();
        cached.extend(stats.iter().filter(|(_, stats)| stats.built).map(|(revision, _)| *revision));
        let mut busy = BTreeMap::new();
        for subject in &self.in_flight {
            if let Some(revision) = space.revision_of_task(subject) {
                let is_build = matches!(subject, Subject::Build(_));
                busy.insert(revision, if is_build { Activity::Building } else { Activity::Running });
            }
        }
        let is_own_source =
            space.dimension().is_some_and(|dimension| dimension.is_main) && !space.history.is_releases();
        Resources {
            costs: view.costs(self.situation.usual_build_seconds.filter(|_| is_own_source)),
            cached,
            busy,
            free_workers: self.situation.free,
            builds_made: view.builds_made([space.history.good, space.history.bad]),
            must_stop: false,
        }
    }

    /// A plan with this one task, or why it may not start.
    pub fn request(&self, task: Task) -> NoAnswer {
        match self.plan([Assignment { task, speculative: false }], Vec::new()) {
            Ok(plan) => NoAnswer::NeedsWork(plan),
            Err(reason) => NoAnswer::Stopped(reason),
        }
    }

    /// A plan with these tasks, for which all others in flight give way.
    pub fn request_only(&self, tasks: Vec<Task>) -> NoAnswer {
        let subjects: Vec<Subject> = tasks.iter().map(|task| Subject::of(&self.evidence.job, task)).collect();
        let has_failed = |subject: &Subject| match subject {
            Subject::Build(target) => self.evidence.builds.get(target).is_some_and(|record| record.failed_builds > 1),
            _ => false,
        };
        if subjects.is_empty() || subjects.iter().any(has_failed) {
            return StopReason::inconclusive("a build that it needs fails").into();
        }
        let cancel = (0..self.in_flight.len()).filter(|&at| !subjects.contains(&self.in_flight[at])).collect();
        match self.plan(tasks.into_iter().map(|task| Assignment { task, speculative: false }), cancel) {
            Ok(plan) => NoAnswer::NeedsWork(plan),
            Err(reason) => NoAnswer::Stopped(reason),
        }
    }

    /// A plan to go on with another job, or why that may not start.
    pub fn request_job(&self, job: Arc<Job>) -> NoAnswer {
        match self.plan([], Vec::new()) {
            Ok(plan) => NoAnswer::NeedsWork(Plan { next_job: Some(job), ..plan }),
            Err(reason) => NoAnswer::Stopped(reason),
        }
    }

    /// A plan for the probes, or why they may not start. The `results` tell which tasks in flight are left over.
    pub fn request_probes(&self, bisection: &Bisection, probes: &Probes, results: &Results) -> NoAnswer {
        let (space, visits) = (bisection.space, &results.visits);
        if self.halt.is_none() && self.lacks_worker(space.control()) {
            return StopReason::inconclusive("no worker has such a GPU").because(Cause::NoWorker).into();
        }
        let idle = probes.wanted.iter().filter(|probe| !bisection.resources.busy.contains_key(&probe.revision));
        let assignments = idle.flat_map(|probe| {
            tasks_for(bisection, probe).into_iter().map(|task| Assignment { task, speculative: probe.speculative })
        });
        let is_pointless = |subject: &Subject| match (space.revision_of_task(subject), subject) {
            (Some(revision), _) => probes.pointless.contains(&revision),
            (None, Subject::Build(target)) => is_left_over(&target.layer, space, visits),
            (None, Subject::Run(stack)) => self.lacks_worker(stack.control),
            (None, Subject::Resolve(_)) => false,
        };
        let is_stranded = |task: &Task| self.situation.lacks_ranker && task.is_for_ranking(&self.evidence.job);
        let is_dropped = |&at: &usize| is_pointless(&self.in_flight[at]) || is_stranded(&self.situation.in_flight[at]);
        match self.plan(assignments, (0..self.in_flight.len()).filter(is_dropped).collect()) {
            Ok(plan) => {
                let progress = progress(bisection, probes, results.hints_for(space), self.workers()).into();
                NoAnswer::NeedsWork(Plan { progress, ..plan })
            }
            Err(reason) => NoAnswer::Stopped(reason),
        }
    }

    pub fn workers(&self) -> usize {
        self.in_flight.len() + self.situation.free
    }

    fn lacks_worker(&self, control: Option<usize>) -> bool {
        let control = control.and_then(|at| self.evidence.job.controls.get(at));
        control.is_some_and(|control| !self.situation.gpus.contains(&control.gpu))
    }

    fn plan(&self, wanted: impl IntoIterator<Item = Assignment>, cancel: Vec<usize>) -> Result<Plan, StopReason> {
        if let Some(halt) = &self.halt {
            return Err(halt.clone());
        }
        let (mut start, mut started) = (Vec::new(), Vec::new());
        for assignment in wanted {
            let subject = Subject::of(&self.evidence.job, &assignment.task);
            if let Some(reason) = self.evidence.faults.why_given_up(&subject) {
                return Err(reason.clone());
            }
            if start.len() >= self.situation.free + cancel.len() {
                break;
            }
            if !self.in_flight.contains(&subject) && !started.contains(&subject) {
                start.push(assignment);
                started.push(subject);
            }
        }
        Ok(Plan { start, cancel, ..Plan::default() })
    }
}

/// Whether a build of this layer is one that a finished search started, and that the current space has no use for.
fn is_left_over(layer: &Layer, current: &SearchSpace, visits: &[Visit]) -> bool {
    let is_of_finished_search =
        visits.iter().any(|visit| visit.chances.is_some() && visit.space.revision_of_layer(layer).is_some());
    is_of_finished_search && !current.holds(layer) && !current.references.packages.layers.contains(layer)
}
