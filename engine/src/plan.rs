//! Turns the revisions that the search wants to see run into tasks.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Situation;
use crate::course::Course;
use crate::search::{Want, Work};
use crate::task::{Build, Layer, Resolve, Run, Stack, Task};

#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub start: Vec<Assignment>,
    /// Indices into [`Situation::in_flight`] of tasks that no longer matter.
    pub cancel: Vec<usize>,
    pub progress: Progress,
}

#[derive(Debug, Clone)]
pub struct Assignment {
    pub task: Task,
    /// Another task may make it pointless, so other jobs' needs come first.
    pub speculative: bool,
}

/// Absent values are not known yet.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    pub revisions_left: Option<usize>,
    pub seconds_left: Option<f64>,
}

impl Plan {
    pub(crate) fn resolve(query: Resolve, situation: &Situation) -> Self {
        let task = Task::Resolve(query);
        let starts = situation.free > 0 && !situation.in_flight.iter().any(|task| matches!(task, Task::Resolve(_)));
        Plan {
            start: starts.then_some(Assignment { task, speculative: false }).into_iter().collect(),
            ..Plan::default()
        }
    }
}

pub(crate) struct Planner<'a> {
    pub course: &'a Course<'a>,
    pub machine: Option<String>,
}

impl Planner<'_> {
    /// `in_flight` has the revision of each task in flight.
    pub fn plan(&self, work: Work, in_flight: &[Option<u32>]) -> Plan {
        let means = self.course.means;
        let is_pointless = |revision: &Option<u32>| revision.is_some_and(|revision| work.pointless.contains(&revision));
        let cancel: Vec<usize> = (0..in_flight.len()).filter(|&at| is_pointless(&in_flight[at])).collect();
        let idle = work.wants.iter().filter(|want| !means.busy.contains_key(&want.revision));
        let start: Vec<Assignment> = idle
            .take(means.free + cancel.len())
            .map(|want| Assignment { task: self.task(want), speculative: want.speculative })
            .collect();
        Plan { start, cancel, progress: self.progress(&work, in_flight.len() + means.free) }
    }

    fn task(&self, want: &Want) -> Task {
        let Course { job, history, evidence, rules, .. } = *self.course;
        let revision = history.at(want.revision);
        let record = evidence.record(want.revision);
        let may_reuse_tree = job.toolchain.recipe.incremental == Some(true)
            && !want.fresh
            && !revision.foreign
            && record.is_none_or(|record| !record.needs_fresh_build && !record.had_fresh_build)
            && evidence.reused_trees_are_sound(history);
        match record.and_then(|record| record.built.as_ref()).filter(|built| built.fresh || may_reuse_tree) {
            Some(built) => {
                let (name, build) = (job.toolchain.name.clone(), built.key.clone());
                let stack = Stack {
                    layers: vec![Layer { name, revision: revision.id.clone(), pins: BTreeMap::new(), build }],
                    packages: BTreeMap::new(),
                    flags: job.flags.clone(),
                    env: job.env.clone(),
                    gpu: job.gpu.clone(),
                };
                Task::Run(Run {
                    stack,
                    times: want.times,
                    quiet: rules.metric.is_some(),
                    machine: self.machine.clone(),
                })
            }
            None => Task::Build(Build {
                revision: revision.id.clone(),
                package: revision.package.clone(),
                foreign: revision.foreign,
                fresh: !may_reuse_tree,
            }),
        }
    }

    fn progress(&self, work: &Work, workers: usize) -> Progress {
        /// The runs that it takes to confirm an answer, in probes' worth.
        const CONFIRMATION: f64 = 6.0;
        let Course { history, standings, means, .. } = *self.course;
        let left = work.candidates_left.unwrap_or(history.revisions.len() - 1).max(1);
        let rounds = ((left as f64).log2() / (workers.max(1) as f64 + 1.0).log2()).ceil();
        let runs = work.runs_per_probe.max(1.0) * means.costs.run(0.5);
        let is_measured = standings.values().any(|standing| standing.attempts() > 0);
        let seconds = rounds * (means.costs.build + runs) + CONFIRMATION * runs;
        Progress { revisions_left: Some(left), seconds_left: is_measured.then(|| seconds.ceil()) }
    }
}
