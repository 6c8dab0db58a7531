//! Failures of machines and networks. They are retried, and never become a verdict.

use std::collections::{BTreeMap, BTreeSet};

use super::subject::Subject;
use crate::answer::{Cause, StopReason};
use crate::history::short;
use crate::report::ErrorKind;
use crate::task::Task;

/// A task that meets this many faults in a row is given up.
const MOST_FAULTS: u32 = 5;
const MOST_FAULTS_OF_A_SOURCE: u32 = 3;

#[derive(Default)]
pub struct Faults {
    in_a_row: BTreeMap<Subject, u32>,
    sick_gpus: BTreeMap<Subject, BTreeSet<String>>,
    given_up: BTreeMap<Subject, StopReason>,
    /// Why nothing more may run at all.
    pub halt: Option<StopReason>,
}

impl Faults {
    /// Work that is given up stops whichever question needs it. What is proved already stands.
    pub fn why_given_up(&self, subject: &Subject) -> Option<&StopReason> {
        self.given_up.get(subject)
    }

    pub fn give_up(&mut self, subject: &Subject, kind: ErrorKind, message: String) {
        self.given_up.entry(subject.clone()).or_insert(StopReason::error(kind, message));
    }

    pub fn add(&mut self, task: &Task, subject: &Subject, message: &str) {
        let limit = if matches!(task, Task::Resolve(_)) { MOST_FAULTS_OF_A_SOURCE } else { MOST_FAULTS };
        let count = self.in_a_row.entry(subject.clone()).or_default();
        *count += 1;
        if *count >= limit {
            self.give_up(subject, ErrorKind::Infrastructure, format!("{task} failed {limit} times: {message}"));
        }
    }

    /// The task was done, so its run of faults is over.
    pub fn clear(&mut self, subject: &Subject) {
        self.in_a_row.remove(subject);
    }

    pub fn add_sick_gpu(&mut self, task: &Task, subject: &Subject, gpu: String, message: &str) {
        let gpus = self.sick_gpus.entry(subject.clone()).or_default();
        gpus.insert(gpu);
        if gpus.len() >= 2 {
            let reason = format!(
                "two GPUs stopped answering after the repro ran on {}, so the job was ended to spare the others: {message}",
                short(task.revision().unwrap_or_default())
            );
            self.halt.get_or_insert(StopReason::inconclusive(reason).because(Cause::Halted));
        }
    }
}
