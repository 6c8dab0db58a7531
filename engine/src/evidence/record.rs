//! Files each observation where it belongs.

use std::sync::Arc;

use super::builds::Builds;
use super::experiments::Experiments;
use super::faults::Faults;
use super::runs::{Batch, Runs};
use super::sources::{Resolved, Sources};
use super::subject::{BuildTarget, Subject};
use crate::report::{ErrorKind, Stats};
use crate::spec::input::InputError;
use crate::spec::{CompiledCheck, Job};
use crate::task::{Attempt, Fact, Layer, Machine, Observation, Stack, Task};

/// A job, and all that has been observed for it.
pub struct Evidence {
    pub job: Arc<Job>,
    pub check: CompiledCheck,
    pub sources: Sources,
    pub builds: Builds,
    pub runs: Runs,
    pub experiments: Experiments,
    pub faults: Faults,
    /// Where the job's first run was. The others stay on machines of its kind.
    pub machine: Option<Machine>,
    pub stats: Stats,
    /// Those of `stats.builds` that compiled nothing.
    pub downloads: u32,
}

impl Evidence {
    pub fn new(job: Arc<Job>) -> Result<Self, InputError> {
        Ok(Evidence {
            check: CompiledCheck::new(&job.check, &job.contents)?,
            job,
            sources: Sources::default(),
            builds: Builds::default(),
            runs: Runs::default(),
            experiments: Experiments::default(),
            faults: Faults::default(),
            machine: None,
            stats: Stats::default(),
            downloads: 0,
        })
    }

    pub fn add(&mut self, Observation { task, fact, seconds }: Observation) {
        let subject = Subject::of(&self.job, &task);
        match self.file(&task, &subject, fact, seconds) {
            Ok(()) => self.faults.clear(&subject),
            Err(fault) => self.faults.add(&task, &subject, &fault),
        }
    }

    /// The error is a fault, after which the task may be tried again.
    fn file(&mut self, task: &Task, subject: &Subject, fact: Fact, seconds: f64) -> Result<(), String> {
        const WRONG_ANSWER: &str = "the worker's answer does not fit the task";
        match (task, fact) {
            (_, Fact::Refused(message)) => self.faults.give_up(subject, ErrorKind::Input, message),
            (_, Fact::Abandoned(message)) => {
                self.faults.give_up(subject, ErrorKind::Infrastructure, format!("{task} failed: {message}"));
            }
            (_, Fact::Fault(message)) => return Err(message),
            (_, Fact::GpuSick { gpu, message }) => {
                self.faults.add_sick_gpu(task, subject, gpu, &message);
                return Err(message);
            }
            (_, Fact::BuildGone) => {
                self.builds.forget(&task.needed_builds());
                return Err("its build vanishes each time; is the cache too small to hold it?".into());
            }
            (Task::Resolve(query), fact) => {
                self.sources.add(query.clone(), Resolved::new(&self.job, query, fact).ok_or(WRONG_ANSWER)?);
            }
            (Task::Build(build), Fact::Built(built)) => {
                if built.cached {
                    self.stats.cached += 1;
                } else {
                    self.stats.builds += 1;
                    self.downloads += u32::from(build.package.is_some() || built.prebuilt);
                }
                self.builds.add(BuildTarget::of_task(&self.job, build), build, built);
            }
            (Task::Build(build), Fact::BuildFailed(message)) => {
                self.stats.builds += 1;
                self.downloads += u32::from(build.package.is_some());
                self.builds.add_failure(BuildTarget::of_task(&self.job, build), build, message, seconds);
            }
            (Task::Run(run), Fact::Shrunk(shrunk)) if run.reduction.is_some() => {
                self.experiments.add_reduction(run.stack.identity(), shrunk, seconds);
            }
            (Task::Run(run), Fact::Covered(lines)) if task.is_for_ranking(&self.job) => {
                self.experiments.add_coverage(run.stack.identity(), lines);
            }
            (Task::Run(run), _) if run.reduction.is_some() || task.is_for_ranking(&self.job) => {
                return Err(WRONG_ANSWER.into());
            }
            (Task::Run(run), Fact::Ran { attempts, .. })
                if run.stack.experiment.is_some() && are_complete(&attempts) =>
            {
                self.experiments.add(run.stack.identity(), attempts);
            }
            (Task::Run(run), Fact::Ran { attempts, machine, setup }) if are_complete(&attempts) => {
                let fresh = run.stack.layers.iter().all(|layer| self.is_fresh(&run.stack, layer));
                self.add_runs(&run.stack, Batch { attempts, machine, setup, seconds, fresh });
            }
            _ => return Err(WRONG_ANSWER.into()),
        }
        Ok(())
    }

    fn is_fresh(&self, stack: &Stack, layer: &Layer) -> bool {
        let built = self.builds.built(&BuildTarget::in_stack(&self.job, stack, layer));
        built.is_some_and(|built| built.fresh && built.key == layer.build)
    }

    fn add_runs(&mut self, stack: &Stack, batch: Batch) {
        self.stats.runs += batch.attempts.len() as u32;
        if stack.control.is_none() {
            self.machine.get_or_insert_with(|| batch.machine.clone());
            // Two first runs can race on to different machines. Only the first kind counts.
            if self.machine_kind() != Some(batch.machine.kind(self.check.depends_on_speed())) {
                return;
            }
        }
        self.runs.add(stack.identity(), batch, &self.check);
    }

    pub fn machine_kind(&self) -> Option<String> {
        self.machine.as_ref().map(|machine| machine.kind(self.check.depends_on_speed()))
    }
}

fn are_complete(attempts: &[Attempt]) -> bool {
    !attempts.is_empty() && attempts.iter().all(|attempt| !attempt.steps.is_empty())
}
