//! Which tasks the connected workers can do.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bisectrix_engine::job::Job;
use bisectrix_engine::task::Task;
use bisectrix_protocol::capability::Capability;
use bisectrix_protocol::work::label;
use sqlx::PgConnection;

use super::turns;
use crate::db;

const FRESH_FOR: Duration = Duration::from_secs(1);

/// The slots of the workers that are connected, well and not draining.
pub struct Fleet {
    slots: Vec<Slot>,
    pub active_jobs: usize,
    /// For each job with a queued task, the seconds until a slot takes it.
    pub waits: HashMap<i64, f64>,
}

struct Slot {
    worker: i64,
    labels: Vec<String>,
}

impl Slot {
    fn has(&self, labels: &[String]) -> bool {
        labels.iter().all(|label| self.labels.contains(label))
    }
}

/// The labels that keep a job's builds on one kind of builder, and its runs where those builds work.
pub struct Placement {
    pub builder: String,
    pub platform: String,
}

#[derive(Default)]
pub struct FleetCache(Mutex<Option<(Instant, Arc<Fleet>)>>);

impl FleetCache {
    pub fn invalidate(&self) {
        if let Ok(mut cached) = self.0.lock() {
            *cached = None;
        }
    }

    pub async fn get(&self, db: &mut PgConnection) -> sqlx::Result<Arc<Fleet>> {
        if let Some((_, fleet)) =
            self.0.lock().ok().and_then(|cached| cached.clone()).filter(|(read, _)| read.elapsed() < FRESH_FOR)
        {
            return Ok(fleet);
        }
        let workers = db::workers::list(&mut *db, db::workers::SILENCE).await?.into_iter();
        let working = workers.filter(|worker| worker.connected && !worker.draining && worker.sickness.is_none());
        let slots = working.flat_map(|worker| {
            worker.hello.slots.into_iter().map(move |slot| Slot { worker: worker.id, labels: slot.labels })
        });
        let active_jobs = db::workers::active_job_count(&mut *db).await? as usize;
        let mut fleet = Fleet { slots: slots.collect(), active_jobs, waits: HashMap::new() };
        fleet.waits = turns::waits(&db::tasks::pending(db).await?, |requires| fleet.able(requires).count());
        let fleet = Arc::new(fleet);
        if let Ok(mut cached) = self.0.lock() {
            *cached = Some((Instant::now(), fleet.clone()));
        }
        Ok(fleet)
    }
}

/// The labels that every run of the job needs, whatever it was built on.
pub fn run_needs(job: &Job) -> Vec<String> {
    let device = job.gpu.as_ref().map_or(label::CPU.to_owned(), |gpu| format!("{}{gpu}", label::GPU));
    job.labels.iter().cloned().chain([device]).collect()
}

/// The job's own labels are left out, since they describe the machine that has the bug.
fn control_needs(gpu: &str) -> Vec<String> {
    vec![format!("{}{gpu}", label::GPU), Capability::Stacks.label().to_owned()]
}

/// Nothing, for a build or a run of a job that has no placement yet.
pub fn requirements(job: &Job, task: &Task, placement: Option<&Placement>) -> Option<Vec<String>> {
    let mut labels = match task {
        Task::Resolve(_) => vec![label::CPU.to_owned()],
        Task::Build(_) => vec![placement?.builder.clone()],
        Task::Run(run) => {
            let mut labels = match &run.stack.gpu {
                Some(gpu) if run.stack.control.is_some() => control_needs(gpu),
                _ => run_needs(job),
            };
            labels.push(placement?.platform.clone());
            if let Some(kind) = &run.machine {
                labels.push(format!("{}{kind}", label::MACHINE));
            }
            labels
        }
    };
    for capability in Capability::ALL {
        if capability.is_needed(job, task) && !labels.iter().any(|label| label == capability.label()) {
            labels.push(capability.label().to_owned());
        }
    }
    Some(labels)
}

impl Fleet {
    /// The worker of each slot that has all these labels.
    pub fn able<'a>(&'a self, requires: &'a [String]) -> impl Iterator<Item = i64> + 'a {
        self.slots.iter().filter(|slot| slot.has(requires)).map(|slot| slot.worker)
    }

    /// Whether such workers are connected, and all are too old for the capability.
    pub fn is_too_old(&self, needs: &[String], capability: Capability) -> bool {
        self.can_do(needs) && !self.can_do(&[needs, &[capability.label().to_owned()]].concat())
    }

    /// How much longer `seconds` of a job's work take beside the other jobs.
    pub fn slowed(&self, seconds: f64) -> f64 {
        let jobs_for_a_slot = (self.active_jobs as f64 / self.slots.len().max(1) as f64).max(1.0);
        seconds + (seconds - turns::SECONDS_IN_A_TURN).max(0.0) * (jobs_for_a_slot - 1.0)
    }

    pub fn can_do(&self, requires: &[String]) -> bool {
        self.able(requires).next().is_some()
    }

    /// Those of the controls' GPUs on which the job's builds can run now.
    pub fn gpus_for_controls(&self, job: &Job, platform: Option<&String>) -> Vec<String> {
        let is_served =
            |gpu: &String| self.can_do(&[control_needs(gpu), platform.into_iter().cloned().collect()].concat());
        job.controls.iter().map(|control| control.gpu.clone()).filter(is_served).collect()
    }

    /// Whether one slot of this worker could do both tasks.
    pub fn could_swap(&self, worker: i64, one: &[String], other: &[String]) -> bool {
        self.able(&[one, other].concat()).any(|able| able == worker)
    }

    /// The commonest builder with these labels, of those whose builds some worker can run the job on.
    pub fn place_for(&self, job: &Job, needs: &[String]) -> Option<Placement> {
        let mut builders: BTreeMap<(&String, &String), usize> = BTreeMap::new();
        for Slot { labels, .. } in self.slots.iter().filter(|slot| slot.has(needs)) {
            let find = |kind: &str| labels.iter().find(|label| label.starts_with(kind));
            if let Some(place) = find(label::BUILDER).zip(find(label::PLATFORM)) {
                *builders.entry(place).or_default() += 1;
            }
        }
        let can_run = |platform: &String| self.can_do(&[run_needs(job), vec![platform.clone()]].concat());
        let usable = builders.into_iter().filter(|((_, platform), _)| can_run(platform));
        let ((builder, platform), _) = usable.max_by_key(|(_, slots)| *slots)?;
        Some(Placement { builder: builder.clone(), platform: platform.clone() })
    }

    /// What is lacking for a task with these requirements, in words.
    pub fn lack(&self, requires: &[String]) -> Option<String> {
        if self.can_do(requires) {
            return None;
        }
        let (capabilities, others): (Vec<String>, Vec<String>) =
            requires.iter().cloned().partition(|label| Capability::with_label(label).is_some());
        let describe = |label: &String| match label.split_once('=') {
            _ if label == label::CPU => None,
            Some(("gpu", "any")) => Some("a GPU".to_owned()),
            Some(("gpu", gpu)) => Some(format!("a GPU that is {gpu}")),
            Some(("platform", platform)) => Some(format!("the platform {platform}")),
            Some(("builder", builder)) => Some(format!("the compiler of the job's other builds ({builder})")),
            Some(("machine", machine)) => Some(format!("the hardware of the job's other runs ({machine})")),
            _ => Some(format!("the label {label}")),
        };
        let mut needs: Vec<String> = others.iter().filter_map(describe).collect();
        // A worker that has all the rest needs only an upgrade.
        if self.can_do(&others) {
            let lacking = capabilities.iter().filter_map(|label| Capability::with_label(label));
            needs.extend(lacking.map(|capability| format!("a Bisectrix that knows {}", capability.description())));
        }
        Some(if needs.is_empty() { "a worker".to_owned() } else { format!("a worker with {}", needs.join(" and ")) })
    }
}
