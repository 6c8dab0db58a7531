//! The engine as its drivers see it: observations go in, and tasks or the report come out.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use crate::answer::{Answer, Conclusion};
use crate::course::{Course, Next, Terrain};
use crate::evidence::Evidence;
use crate::history::History;
use crate::input::InputError;
use crate::job::{Depth, Find, Job};
use crate::plan::{Plan, Planner};
use crate::releases;
use crate::report::{ErrorKind, Outcome, Report, Stats, Trial};
use crate::search::Means;
use crate::symptom::Rules;
use crate::task::{Fact, Machine, Observation, Resolve, Task, short};

/// A task that meets this many faults in a row ends the job.
const MOST_FAULTS: u32 = 5;
const MOST_FAULTS_OF_A_SOURCE: u32 = 3;

/// What only the driver knows.
#[derive(Debug, Clone, Copy)]
pub struct Situation<'a> {
    pub in_flight: &'a [Task],
    /// Revisions that some cache is believed to hold. It steers the choice of probes, never a verdict.
    pub cached: &'a [String],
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

pub struct Snapshot {
    pub history: Arc<History>,
    /// Oldest first.
    pub tried: Vec<Tried>,
    /// The candidates that are still credible, by their index in the history, each with its probability.
    pub chances: Vec<(u32, f64)>,
    pub symptom: Option<String>,
    /// Of the measurements.
    pub unit: String,
}

pub struct Tried {
    pub index: u32,
    pub trial: Trial,
    pub values: Vec<f64>,
}

/// One job's observations. Giving a new one the same observations in the same order restores it.
pub struct Investigation {
    job: Arc<Job>,
    rules: Rules,
    history: Option<Arc<History>>,
    index_by_hash: HashMap<u64, u32>,
    /// The job asks for the fix, and its `good` turned out to be older than `bad`.
    looks_forward: bool,
    evidence: Evidence,
    terrain: Terrain,
    machine: Option<Machine>,
    stats: Stats,
    faults: HashMap<String, u32>,
    sickened_gpus: HashMap<String, HashSet<String>>,
    stop: Option<Conclusion>,
}

fn hash(id: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(id)
}

impl Investigation {
    pub fn new(job: Arc<Job>) -> Result<Self, InputError> {
        Ok(Investigation {
            rules: Rules::new(&job)?,
            job,
            history: None,
            index_by_hash: HashMap::new(),
            looks_forward: false,
            evidence: Evidence::default(),
            terrain: Terrain::default(),
            machine: None,
            stats: Stats::default(),
            faults: HashMap::new(),
            sickened_gpus: HashMap::new(),
            stop: None,
        })
    }

    pub fn job(&self) -> &Arc<Job> {
        &self.job
    }

    pub fn history(&self) -> Option<&History> {
        self.history.as_deref()
    }

    pub fn observe(&mut self, Observation { task, fact, seconds }: Observation) {
        let revision = task.revision().and_then(|id| self.index_of(id));
        let faults = self.faults.remove(&task.to_string()).unwrap_or(0);
        match (&task, fact, revision) {
            (Task::Resolve(Resolve::Releases), Fact::Releases(list), _) => self.add_releases(&list),
            (Task::Resolve(Resolve::Commits { .. }), Fact::Commits(history), _) if history.is_well_formed() => {
                self.add_history(history);
            }
            (Task::Resolve(Resolve::Symbols { .. }), Fact::Symbols(holders), _) => self.terrain.add_holders(holders),
            // Hints are a saving, so the job goes on without them.
            (Task::Resolve(Resolve::Symbols { .. }), ..) => self.terrain.add_holders(BTreeMap::new()),
            (_, Fact::Refused(message), _) => self.fail(ErrorKind::Input, message),
            (_, Fact::Abandoned(message), _) => {
                self.fail(ErrorKind::Infrastructure, format!("{task} failed: {message}"))
            }
            (Task::Build(_), Fact::Built(built), Some(revision)) => {
                *if built.cached { &mut self.stats.cached } else { &mut self.stats.builds } += 1;
                self.evidence.add_build(revision, built);
            }
            (Task::Build(build), Fact::BuildFailed(message), Some(revision)) => {
                self.stats.builds += 1;
                self.evidence.add_failed_build(revision, build, message);
            }
            (Task::Run(run), Fact::Ran { attempts, machine }, Some(revision))
                if !attempts.is_empty() && attempts.iter().all(|attempt| !attempt.steps.is_empty()) =>
            {
                self.stats.runs += attempts.len() as u32;
                let measured = self.rules.metric.is_some();
                // Two first runs can race on to different machines. Only the first kind counts.
                if self.machine.get_or_insert_with(|| machine.clone()).kind(measured) == machine.kind(measured) {
                    let each = seconds / attempts.len() as f64;
                    for attempt in attempts {
                        self.evidence.add_run(revision, &run.stack.layers[0].build, attempt, each);
                    }
                }
            }
            (Task::Run(_), Fact::BuildGone, Some(revision)) => {
                self.evidence.forget_build(revision);
                self.add_fault(&task, faults, "its build vanishes each time; is the cache too small to hold it?");
            }
            (_, Fact::GpuSick { gpu, message }, _) => self.add_sick_gpu(&task, faults, gpu, &message),
            (_, Fact::Fault(message), _) => self.add_fault(&task, faults, &message),
            _ => self.add_fault(&task, faults, "the worker's answer does not fit the task"),
        }
    }

    pub fn decide(&mut self, situation: &Situation) -> Decision {
        let seconds = situation.seconds_spent;
        if let Some(conclusion) = self.stop.clone() {
            return Decision::Finish(self.report(conclusion, seconds));
        }
        let must_stop = seconds >= self.job.budget_seconds;
        let Some(history) = self.history.clone() else {
            return match must_stop {
                true => Decision::Finish(self.report(Conclusion::out_of_time(), seconds)),
                false => Decision::Continue(Plan::resolve(self.history_query(), situation)),
            };
        };
        self.evidence.judge(&self.rules, &history);
        let standings = self.evidence.standings(&self.rules, &history);
        let at_hand = standings.iter().filter(|(_, standing)| standing.built).map(|(revision, _)| *revision);
        let cached: HashSet<u32> = situation.cached.iter().filter_map(|id| self.index_of(id)).chain(at_hand).collect();
        let in_flight: Vec<Option<u32>> =
            situation.in_flight.iter().map(|task| task.revision().and_then(|id| self.index_of(id))).collect();
        let busy = in_flight.iter().zip(situation.in_flight);
        let busy = busy.filter_map(|(revision, task)| Some(((*revision)?, matches!(task, Task::Build(_))))).collect();
        let means =
            Means { costs: self.evidence.costs(), cached: &cached, busy: &busy, free: situation.free, must_stop };
        let (job, rules, evidence) = (self.job.as_ref(), &self.rules, &self.evidence);

        let course = Course { job, rules, history: &history, evidence, standings: &standings, means: &means };
        match course.next(&mut self.terrain) {
            Next::Work(work) if !must_stop => {
                let machine = self.machine.as_ref().map(|machine| machine.kind(rules.metric.is_some()));
                let planner = Planner { course: &course, machine: machine.filter(|kind| !kind.is_empty()) };
                Decision::Continue(planner.plan(work, &in_flight))
            }
            Next::Resolve(query) if !must_stop => Decision::Continue(Plan::resolve(query, situation)),
            Next::Work(_) | Next::Resolve(_) => Decision::Finish(self.report(Conclusion::out_of_time(), seconds)),
            Next::Conclude(conclusion) => Decision::Finish(self.report(conclusion, seconds)),
        }
    }

    /// The report of a job that is cancelled now, with the evidence so far.
    pub fn cancelled(&mut self, seconds_spent: f64) -> Box<Report> {
        self.report(Conclusion::new(Outcome::Cancelled, "the job was cancelled"), seconds_spent)
    }

    /// Where the search stands, for a picture of it.
    pub fn snapshot(&mut self) -> Option<Snapshot> {
        let history = self.history.clone()?;
        self.evidence.judge(&self.rules, &history);
        let standings = &self.evidence.standings(&self.rules, &history);
        let (cached, busy) = (&HashSet::new(), &BTreeMap::new());
        let means = &Means { costs: self.evidence.costs(), cached, busy, free: 0, must_stop: true };
        let (job, rules, evidence) = (self.job.as_ref(), &self.rules, &self.evidence);
        let chances =
            match (Course { job, rules, history: &history, evidence, standings, means }).next(&mut self.terrain) {
                Next::Conclude(conclusion) => conclusion.chances().collect(),
                _ => Vec::new(),
            };
        let answer = Answer { job, rules, history: &history, evidence, standings, machine: None };
        let tried = standings.iter().filter_map(|(&index, standing)| {
            let values = standing.values.iter().map(|(_, value)| *value).collect();
            Some(Tried { index, trial: answer.trial(index, standing)?, values })
        });
        let (tried, symptom, unit) = (tried.collect(), answer.symptom(), evidence.unit(&history).to_owned());
        Some(Snapshot { history, tried, chances, symptom, unit })
    }

    fn report(&mut self, conclusion: Conclusion, seconds: f64) -> Box<Report> {
        let mut report = match &self.history {
            Some(history) => {
                self.evidence.judge(&self.rules, history);
                let standings = &self.evidence.standings(&self.rules, history);
                let (job, rules, evidence) = (self.job.as_ref(), &self.rules, &self.evidence);
                Answer { job, rules, history, evidence, standings, machine: self.machine.as_ref() }.report(conclusion)
            }
            None => Report { error: conclusion.error, ..Report::bare(conclusion.outcome, conclusion.reason) },
        };
        report.stats = Stats { seconds: (seconds * 100.0).round() / 100.0, ..self.stats.clone() };
        Box::new(report)
    }

    fn index_of(&self, id: &str) -> Option<u32> {
        self.index_by_hash.get(&hash(id)).copied()
    }

    /// Releases where the toolchain has them and both ends are written like releases, and else commits.
    fn history_query(&self) -> Resolve {
        let (job, recipe) = (&self.job, &self.job.toolchain.recipe);
        let like_release = |name: &String| {
            releases::looks_like_version(name) || job.depth == Depth::Release && releases::end_of_day(name).is_some()
        };
        if recipe.git.is_none()
            || !recipe.packages().is_empty() && job.good.iter().chain(&job.bad).chain(&job.test).all(like_release)
        {
            return Resolve::Releases;
        }
        let good = job.good.clone().filter(|_| !self.looks_forward);
        Resolve::Commits { good, bad: job.bad.clone(), skip: job.skip.clone(), test: job.test.clone() }
    }

    fn add_releases(&mut self, list: &[releases::Release]) {
        for looks_forward in [false, true] {
            if self.history.is_none() && self.stop.is_none() && self.looks_forward == looks_forward {
                let good = self.job.good.as_deref().filter(|_| !looks_forward);
                match releases::history(&self.job, good, list) {
                    Ok(history) => self.add_history(Arc::new(history)),
                    Err(error) => self.fail(ErrorKind::Input, error.0),
                }
            }
        }
    }

    fn add_history(&mut self, history: Arc<History>) {
        let id = short(&history.at(history.bad).id);
        if self.history.is_some() {
            // The first history is frozen: the evidence is filed by its indices.
        } else if history.good == history.bad {
            let message = match self.job.good.is_none() || self.looks_forward {
                true => format!("`bad` is {id}, the newest revision, so nothing can have fixed it yet"),
                false => format!("`good` and `bad` are both {id}; give two different revisions"),
            };
            self.fail(ErrorKind::Input, message);
        } else if self.job.find == Find::Fix && history.base == history.good && !self.looks_forward {
            self.looks_forward = true;
        } else {
            self.index_by_hash = history.revisions.iter().map(|revision| hash(&revision.id)).zip(0..).collect();
            self.history = Some(history);
        }
    }

    fn add_fault(&mut self, task: &Task, earlier: u32, message: &str) {
        let limit = if matches!(task, Task::Resolve(_)) { MOST_FAULTS_OF_A_SOURCE } else { MOST_FAULTS };
        self.faults.insert(task.to_string(), earlier + 1);
        if earlier + 1 >= limit {
            self.fail(ErrorKind::Infrastructure, format!("{task} failed {limit} times: {message}"));
        }
    }

    fn add_sick_gpu(&mut self, task: &Task, earlier: u32, gpu: String, message: &str) {
        let revision = short(task.revision().unwrap_or_default());
        let gpus = self.sickened_gpus.entry(revision.to_owned()).or_default();
        gpus.insert(gpu);
        if gpus.len() >= 2 {
            let reason = format!(
                "two GPUs stopped answering after the repro ran on {revision}, so the job was ended to spare the others: {message}"
            );
            self.stop.get_or_insert(Conclusion::new(Outcome::Inconclusive, reason));
        }
        self.add_fault(task, earlier, message);
    }

    fn fail(&mut self, kind: ErrorKind, message: String) {
        self.stop.get_or_insert(Conclusion::error(kind, message));
    }
}
