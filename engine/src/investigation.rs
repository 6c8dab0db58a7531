//! The engine as its drivers see it: observations go in, and tasks or the report come out.

use std::sync::Arc;

use crate::answer::{Cause, NoAnswer, StopReason};
use crate::evidence::Evidence;
use crate::report::{ErrorKind, Outcome, Report};
use crate::spec::Job;
use crate::spec::input::InputError;
use crate::stages::{self, Caches, Context, Snapshot};
use crate::task::{Observation, Plan, Run, Situation};

/// One job's observations. Giving a new one the same observations in the same order restores it.
pub struct Investigation {
    evidence: Evidence,
    caches: Caches,
}

#[derive(Debug, Clone)]
pub enum Decision {
    Continue(Plan),
    /// Tasks still in flight are no longer needed.
    Finish(Box<Report>),
}

pub enum Preparation {
    Needs(Plan),
    Ready(Run),
    Fails(String),
}

impl Investigation {
    pub fn new(job: Arc<Job>) -> Result<Self, InputError> {
        Ok(Investigation { evidence: Evidence::new(job)?, caches: Caches::default() })
    }

    pub fn job(&self) -> &Arc<Job> {
        &self.evidence.job
    }

    pub fn observe(&mut self, observation: Observation) {
        self.evidence.add(observation);
    }

    pub fn decide(&mut self, situation: &Situation) -> Decision {
        let mut halt = self.evidence.faults.halt.clone();
        if halt.is_none() && situation.seconds_spent >= self.evidence.job.budget_seconds {
            halt = Some(out_of_time());
        }
        let mut cx = Context::new(&self.evidence, &mut self.caches, situation, halt);
        let stopped = match stages::run(&mut cx) {
            Ok(()) => None,
            Err(NoAnswer::Stopped(reason)) => Some(reason),
            Err(NoAnswer::NeedsWork(mut plan)) => {
                plan.progress.proved = cx.results.proved;
                plan.progress.steps_explained = cx.results.steps_explained;
                return Decision::Continue(plan);
            }
        };
        Decision::Finish(Box::new(stages::report(cx, stopped)))
    }

    /// The report of a job that is cancelled now, with the evidence so far.
    pub fn cancelled(&mut self, seconds_spent: f64) -> Box<Report> {
        let situation = Situation { seconds_spent, ..Situation::default() };
        let (mut cx, stopped) = self.replay(&situation);
        // Only its diagnosis is cut short.
        if cx.results.steps_explained.is_some() {
            return Box::new(stages::report(cx, stopped));
        }
        let notes = cx.results.proved.iter().map(|line| format!("Proved before it was cancelled: {line}")).collect();
        cx.results.report =
            Report { notes, rehearsal: cx.results.report.rehearsal.take(), ..Report::bare(Outcome::Cancelled, None) };
        Box::new(stages::report(cx, Some(cancellation())))
    }

    /// The report with as much of its diagnosis as there is. It is for a job that has [`crate::Progress::steps_explained`].
    pub fn report_so_far(&mut self, seconds_spent: f64) -> Box<Report> {
        let situation = Situation { seconds_spent, ..Situation::default() };
        let (mut cx, stopped) = self.replay(&situation);
        cx.results.unfinished_step = None;
        cx.results.report.controls.retain(|control| control.verdict.is_some());
        Box::new(stages::report(cx, stopped))
    }

    /// In place of a search: the work that readies the job's `test`, or else one of its ends, and at last that run.
    pub fn prepare_run(&mut self, of_good_end: bool) -> Result<Preparation, InputError> {
        let situation = Situation { free: 1, ..Situation::default() };
        match stages::prepare_run(&mut Context::new(&self.evidence, &mut self.caches, &situation, None), of_good_end) {
            Ok(run) => Ok(Preparation::Ready(run)),
            Err(NoAnswer::NeedsWork(plan)) => Ok(Preparation::Needs(plan)),
            Err(NoAnswer::Stopped(reason)) if reason.error_kind() == Some(ErrorKind::Input) => {
                Err(InputError(reason.message))
            }
            Err(NoAnswer::Stopped(reason)) => Ok(Preparation::Fails(reason.message)),
        }
    }

    /// Where the search stands, for a picture of it.
    pub fn snapshot(&mut self) -> Snapshot {
        stages::snapshot(&mut self.replay(&Situation::default()).0)
    }

    /// Runs the stages as far as the evidence goes, with no new work.
    fn replay<'a>(&'a mut self, situation: &'a Situation) -> (Context<'a>, Option<StopReason>) {
        let mut cx = Context::new(&self.evidence, &mut self.caches, situation, Some(cancellation()));
        let stopped = match stages::run(&mut cx) {
            Err(NoAnswer::Stopped(reason)) => Some(reason),
            Ok(()) | Err(NoAnswer::NeedsWork(_)) => None,
        };
        (cx, stopped)
    }
}

fn cancellation() -> StopReason {
    StopReason::new(Outcome::Cancelled, "the job was cancelled").because(Cause::Halted)
}

fn out_of_time() -> StopReason {
    let message = "the job ran out of time before two revisions were shown to differ; raise `budget`, or lower `timeout` if the repro hangs";
    StopReason::inconclusive(message).because(Cause::Halted)
}
