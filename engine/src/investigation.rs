//! The engine as its drivers see it: observations go in, and tasks or the report come out.

use std::sync::Arc;

use crate::answer::{Cause, NoAnswer, StopReason};
use crate::evidence::Evidence;
use crate::report::{Outcome, Report};
use crate::spec::Job;
use crate::spec::input::InputError;
use crate::stages::{self, Caches, Context, Snapshot};
use crate::task::{Observation, Plan, Situation};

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
                return Decision::Continue(plan);
            }
        };
        Decision::Finish(Box::new(stages::report(cx, stopped)))
    }

    /// The report of a job that is cancelled now, with the evidence so far.
    pub fn cancelled(&mut self, seconds_spent: f64) -> Box<Report> {
        let situation = Situation { seconds_spent, ..Situation::default() };
        let mut cx = self.replay(&situation);
        let notes = cx.results.proved.iter().map(|line| format!("Proved before it was cancelled: {line}")).collect();
        cx.results.report =
            Report { notes, rehearsal: cx.results.report.rehearsal.take(), ..Report::bare(Outcome::Cancelled, None) };
        Box::new(stages::report(cx, Some(cancellation())))
    }

    /// Where the search stands, for a picture of it.
    pub fn snapshot(&mut self) -> Snapshot {
        stages::snapshot(&mut self.replay(&Situation::default()))
    }

    /// Runs the stages as far as the evidence goes, with no new work.
    fn replay<'a>(&'a mut self, situation: &'a Situation) -> Context<'a> {
        let mut cx = Context::new(&self.evidence, &mut self.caches, situation, Some(cancellation()));
        let _how_far_it_got = stages::run(&mut cx);
        cx
    }
}

fn cancellation() -> StopReason {
    StopReason::new(Outcome::Cancelled, "the job was cancelled").because(Cause::Halted)
}

fn out_of_time() -> StopReason {
    let message = "the budget ran out before two revisions were shown to differ; raise `budget`, or lower `timeout` if the repro hangs";
    StopReason::inconclusive(message).because(Cause::Halted)
}
