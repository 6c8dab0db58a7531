//! Calls the engine in a loop as `bisectrix run` does, on a simulated clock.

use std::sync::Arc;

use bisectrix_engine::job::Job;
use bisectrix_engine::report::Report;
use bisectrix_engine::task::{Observation, Task};
use bisectrix_engine::{Decision, Investigation, Situation};

pub struct Driver<'a> {
    pub job: &'a Arc<Job>,
    pub workers: usize,
    pub cached: &'a [String],
    /// The controls' GPUs that some worker has.
    pub gpus: &'a [String],
}

pub enum Event {
    /// A task began. It is cancelled if it never ends.
    Started(usize),
    Ended(usize),
}

pub struct Trace {
    pub report: Box<Report>,
    /// Every task that was started, with what it would report.
    pub started: Vec<Observation>,
    pub events: Vec<Event>,
}

impl Driver<'_> {
    pub fn run(&self, mut perform: impl FnMut(Task) -> Observation) -> Trace {
        struct Running {
            number: usize,
            ends_at: f64,
        }
        let mut investigation = Investigation::new(self.job.clone()).unwrap();
        let mut running: Vec<Running> = Vec::new();
        let mut started: Vec<Observation> = Vec::new();
        let mut events = Vec::new();
        let mut now = 0.0;
        loop {
            let in_flight: Vec<Task> = running.iter().map(|task| started[task.number].task.clone()).collect();
            let situation = Situation {
                in_flight: &in_flight,
                cached: self.cached,
                gpus: self.gpus,
                free: self.workers - running.len(),
                seconds_spent: now,
                ..Situation::default()
            };
            let plan = match investigation.decide(&situation) {
                Decision::Continue(plan) => plan,
                Decision::Finish(report) => return Trace { report, started, events },
            };
            if let Some(job) = plan.next_job {
                running.clear();
                investigation = Investigation::new(job).unwrap();
                continue;
            }
            for &at in plan.cancel.iter().rev() {
                running.remove(at);
            }
            for assignment in plan.start {
                let observation = perform(assignment.task);
                running.push(Running { number: started.len(), ends_at: now + observation.seconds });
                events.push(Event::Started(started.len()));
                started.push(observation);
            }
            assert!(running.len() <= self.workers, "more tasks than workers");
            assert!(started.len() < 20_000, "the search does not end");
            // Tasks that end at the same moment are still reported one by one, as they are in life.
            let first = (0..running.len()).min_by(|&a, &b| running[a].ends_at.total_cmp(&running[b].ends_at));
            let ended = running.remove(first.expect("neither a task nor an answer"));
            now = ended.ends_at;
            events.push(Event::Ended(ended.number));
            investigation.observe(started[ended.number].clone());
        }
    }
}

impl Trace {
    /// What the engine was told, in order.
    pub fn observations(&self) -> Vec<Observation> {
        let ended = self.events.iter().filter_map(|event| match event {
            Event::Started(_) => None,
            Event::Ended(number) => Some(self.started[*number].clone()),
        });
        ended.collect()
    }

    /// The longest chain of tasks, among those that `count`, that each waited for the one before.
    pub fn rounds(&self, counts: impl Fn(&Observation) -> bool) -> u32 {
        let mut round_of = vec![0; self.started.len()];
        let mut rounds = 0;
        for event in &self.events {
            match *event {
                Event::Started(number) if counts(&self.started[number]) => round_of[number] = rounds + 1,
                Event::Started(_) => {}
                Event::Ended(number) => rounds = rounds.max(round_of[number]),
            }
        }
        rounds
    }
}
