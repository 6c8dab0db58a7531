//! The engine as its drivers see it: observations go in, and tasks or the report come out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::conclusion::Conclusion;
use crate::evidence::Evidence;
use crate::input::InputError;
use crate::inquiry::{Inquiry, Memory, Resolved, Snapshot};
use crate::job::Job;
use crate::plan::{Plan, Subject};
use crate::report::{ErrorKind, Outcome, Report, Stats};
use crate::symptom::Rules;
use crate::task::{Fact, Machine, Observation, Resolve, Task, short};

/// A task that meets this many faults in a row is given up.
const MOST_FAULTS: u32 = 5;
const MOST_FAULTS_OF_A_SOURCE: u32 = 3;

/// What only the driver knows.
#[derive(Debug, Clone, Copy, Default)]
pub struct Situation<'a> {
    pub in_flight: &'a [Task],
    /// Revisions that some cache is believed to hold. It steers the choice of probes, never a verdict.
    pub cached: &'a [String],
    /// Those of the controls' GPUs that some worker has.
    pub gpus: &'a [String],
    /// How many more tasks could start now.
    pub free: usize,
    pub seconds_spent: f64,
}

#[derive(Debug, Clone)]
pub enum Decision {
    Continue(Plan),
    /// Tasks still in flight are no longer needed.
    Finish(Box<Report>),
}

/// One job's observations. Giving a new one the same observations in the same order restores it.
pub struct Investigation {
    record: Record,
    memory: Memory,
}

/// The observations, filed.
pub(crate) struct Record {
    pub job: Arc<Job>,
    pub rules: Rules,
    pub evidence: Evidence,
    /// The first answer to each question stands, so a job's histories are frozen.
    pub resolved: BTreeMap<Resolve, Resolved>,
    /// Work that cannot be done. It ends whichever question needs it, and what is proved already stands.
    pub given_up: BTreeMap<Subject, Conclusion>,
    /// Why nothing more may run at all.
    pub halt: Option<Conclusion>,
    pub machine: Option<Machine>,
    pub stats: Stats,
    faults: BTreeMap<Subject, u32>,
    sickened_gpus: BTreeMap<Subject, BTreeSet<String>>,
}

impl Investigation {
    pub fn new(job: Arc<Job>) -> Result<Self, InputError> {
        let record = Record {
            rules: Rules::new(&job)?,
            job,
            evidence: Evidence::default(),
            resolved: BTreeMap::new(),
            given_up: BTreeMap::new(),
            halt: None,
            machine: None,
            stats: Stats::default(),
            faults: BTreeMap::new(),
            sickened_gpus: BTreeMap::new(),
        };
        Ok(Investigation { record, memory: Memory::default() })
    }

    pub fn job(&self) -> &Arc<Job> {
        &self.record.job
    }

    pub fn observe(&mut self, observation: Observation) {
        self.record.add(observation);
    }

    pub fn decide(&mut self, situation: &Situation) -> Decision {
        let is_late = situation.seconds_spent >= self.record.job.budget_seconds;
        let halt = self.record.halt.clone().or(is_late.then(Conclusion::out_of_time));
        Inquiry::new(&self.record, &mut self.memory, situation, halt).decide()
    }

    /// The report of a job that is cancelled now, with the evidence so far.
    pub fn cancelled(&mut self, seconds_spent: f64) -> Box<Report> {
        let situation = Situation { seconds_spent, ..Situation::default() };
        Inquiry::new(&self.record, &mut self.memory, &situation, Some(cancellation())).cancelled(cancellation())
    }

    /// Where the search stands, for a picture of it.
    pub fn snapshot(&mut self) -> Snapshot {
        Inquiry::new(&self.record, &mut self.memory, &Situation::default(), Some(cancellation())).snapshot()
    }
}

fn cancellation() -> Conclusion {
    Conclusion::new(Outcome::Cancelled, "the job was cancelled")
}

impl Record {
    fn add(&mut self, Observation { task, fact, seconds }: Observation) {
        let subject = Subject::of(&self.job, &task);
        let faults = self.faults.remove(&subject).unwrap_or(0) + 1;
        let fault = match (&task, &subject, fact) {
            (_, _, Fact::Refused(message)) => return self.give_up(subject, ErrorKind::Input, message),
            (_, _, Fact::Abandoned(message)) => {
                return self.give_up(subject, ErrorKind::Infrastructure, format!("{task} failed: {message}"));
            }
            (_, _, Fact::Fault(message)) => message,
            (_, _, Fact::GpuSick { gpu, message }) => {
                self.add_sick_gpu(&task, &subject, gpu, &message);
                message
            }
            (Task::Resolve(query), _, fact) => match Resolved::new(&self.job, query, fact) {
                Some(answer) => {
                    self.resolved.entry(query.clone()).or_insert(answer);
                    return;
                }
                None => MISFIT.to_owned(),
            },
            (_, Subject::Build(target), Fact::Built(built)) => {
                *if built.cached { &mut self.stats.cached } else { &mut self.stats.builds } += 1;
                return self.evidence.add_build(target.clone(), built);
            }
            (Task::Build(build), Subject::Build(target), Fact::BuildFailed(message)) => {
                self.stats.builds += 1;
                return self.evidence.add_failed_build(target.clone(), build.fresh, message);
            }
            (Task::Run(run), _, Fact::Ran { attempts, machine, setup })
                if !attempts.is_empty() && attempts.iter().all(|attempt| !attempt.steps.is_empty()) =>
            {
                self.stats.runs += attempts.len() as u32;
                let measured = self.rules.metric.is_some();
                // Two first runs can race on to different machines. Only the first kind counts.
                let mut is_of_the_job =
                    || self.machine.get_or_insert_with(|| machine.clone()).kind(measured) == machine.kind(measured);
                if run.stack.control.is_some() || is_of_the_job() {
                    self.evidence.add_runs(&self.job, &run.stack, (attempts, machine, setup), seconds);
                }
                return;
            }
            (_, _, Fact::BuildGone) => {
                self.evidence.forget_builds(task.needed_builds().iter().map(|layer| &layer.build));
                "its build vanishes each time; is the cache too small to hold it?".to_owned()
            }
            _ => MISFIT.to_owned(),
        };
        let limit = if matches!(task, Task::Resolve(_)) { MOST_FAULTS_OF_A_SOURCE } else { MOST_FAULTS };
        self.faults.insert(subject.clone(), faults);
        if faults >= limit {
            self.give_up(subject, ErrorKind::Infrastructure, format!("{task} failed {limit} times: {fault}"));
        }
    }

    fn add_sick_gpu(&mut self, task: &Task, subject: &Subject, gpu: String, message: &str) {
        let gpus = self.sickened_gpus.entry(subject.clone()).or_default();
        gpus.insert(gpu);
        if gpus.len() >= 2 {
            let reason = format!(
                "two GPUs stopped answering after the repro ran on {}, so the job was ended to spare the others: {message}",
                short(task.revision().unwrap_or_default())
            );
            self.halt.get_or_insert(Conclusion::new(Outcome::Inconclusive, reason));
        }
    }

    fn give_up(&mut self, subject: Subject, kind: ErrorKind, message: String) {
        self.given_up.entry(subject).or_insert(Conclusion::error(kind, message));
    }
}

const MISFIT: &str = "the worker's answer does not fit the task";
