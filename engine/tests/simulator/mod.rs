//! Made-up toolchains for the real engine to bisect. [`World`] is one commit graph, and [`stacks`] has whole stacks.
#![allow(dead_code, reason = "the tests and the benchmark each use a part")]

pub mod driver;
pub mod failures;
pub mod messy;
pub mod scenarios;
pub mod stacks;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bisectrix_engine::history::{History, Revision};
use bisectrix_engine::input;
use bisectrix_engine::job::{Job, JobRequest};
use bisectrix_engine::report::Report;
use bisectrix_engine::task::{
    Attempt, Built, Exit, Fact, Machine, Observation, Phase, Resolve, Score, Scores, Signal, Step, Task,
};
use bisectrix_engine::toolchain::Catalog;
use driver::Driver;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

pub const BUILD_COST: f64 = 20.0;
pub const RUN_COST: f64 = 1.0;

/// What a run of a revision does. The flag says whether it was built in a fresh work tree.
pub type Behaviour<'a> = Box<dyn Fn(u32, bool, &mut SmallRng) -> Step + 'a>;

pub struct World<'a> {
    pub job: Arc<Job>,
    pub history: Arc<History>,
    pub behaviour: Behaviour<'a>,
    pub unbuildable: BTreeSet<u32>,
    pub cached: Vec<String>,
    pub workers: usize,
    /// For each revision that has any: how many of the lines that only the repro executes it changed.
    pub executed: Vec<(u32, f32)>,
    /// Builds that behave alike have the very same files.
    pub has_identical_builds: bool,
}

pub struct Bill {
    pub report: Box<Report>,
    /// Builds that were started, the two ends' plain ones aside.
    pub builds: u32,
    /// Those builds, and every run.
    pub cost: f64,
    /// The longest chain of builds that each waited for the one before.
    pub rounds: u32,
    pub observations: Vec<Observation>,
}

/// A job with these keys, and a toolchain that is never really built.
pub fn job(keys: &str) -> Arc<Job> {
    let text = format!(
        "good = 'good'\nbad = 'bad'\ntoolchain.git = 'kernelc'\ntoolchain.build = 'make'\ntoolchain.run = 'test'\n{keys}"
    );
    Arc::new(input::from_toml::<JobRequest>(&text).unwrap().freeze(&Catalog::built_in()).unwrap())
}

/// Revision 0 is the good end and the last is the bad end. Each is named by its index.
pub fn graph(parents: impl IntoIterator<Item = Vec<u32>>) -> History {
    let all = [Vec::new()].into_iter().chain(parents).enumerate();
    let revisions: Vec<Revision> = all
        .map(|(index, parents)| Revision {
            id: index.to_string(),
            boundary: parents.is_empty(),
            parents,
            ..Revision::default()
        })
        .collect();
    History { bad: revisions.len() as u32 - 1, revisions, ..History::default() }
}

pub fn line(commits: u32) -> History {
    graph((0..commits).map(|parent| vec![parent]))
}

/// Branches and merges at random, octopus merges among them. The last commit merges whatever is left.
pub fn random_graph(rng: &mut SmallRng) -> History {
    let count = rng.random_range(1..60);
    let mut parents: Vec<Vec<u32>> = Vec::new();
    for index in 1..=count {
        let wanted = [1, 1, 1, 1, 2, 2, 3][rng.random_range(0..7)];
        let chosen: BTreeSet<u32> = (0..wanted).map(|_| index - 1 - rng.random_range(0..index.min(6))).collect();
        parents.push(chosen.into_iter().collect());
    }
    let tips = (1..=count).filter(|index| !parents.iter().flatten().any(|parent| parent == index)).collect();
    graph(parents.iter().cloned().chain([tips]))
}

/// A mainline into which short branches are merged, each forked from up to 500 merges back.
pub fn merge_heavy(commits: usize, rng: &mut SmallRng) -> History {
    let (mut mainline, mut parents) = (vec![0], Vec::new());
    while parents.len() < commits {
        let mut tip = mainline[mainline.len() - 1 - rng.random_range(0..mainline.len().min(500))];
        for _ in 0..rng.random_range(1..6) {
            parents.push(vec![tip]);
            tip = parents.len() as u32;
        }
        parents.push(vec![mainline[mainline.len() - 1], tip]);
        mainline.push(parents.len() as u32);
    }
    graph(parents)
}

pub fn ran(exit: Exit, stdout: &str, stderr: &str) -> Step {
    Step { phase: Phase::Run, exit, stdout: stdout.into(), stderr: stderr.into() }
}

pub fn built(fresh: bool) -> Fact {
    let (key, packages) = (fresh.to_string(), BTreeMap::new());
    Fact::Built(Built {
        key,
        cached: false,
        prebuilt: false,
        is_release: false,
        fresh,
        seconds: BUILD_COST,
        packages,
        content: None,
    })
}

pub fn ran_once(step: Step) -> Fact {
    let attempts = vec![Attempt { steps: vec![step], seconds: RUN_COST, passes: None }];
    Fact::Ran { attempts, machine: Machine::default(), setup: None }
}

/// From the standard normal distribution.
pub fn normal(rng: &mut SmallRng) -> f64 {
    (-2.0 * (1.0 - rng.random::<f64>()).ln()).sqrt() * (std::f64::consts::TAU * rng.random::<f64>()).cos()
}

pub fn passes() -> Step {
    ran(Exit::SUCCESS, "ok\n", "")
}

pub fn fails() -> Step {
    ran(Exit::Code(1), "", "error: cannot select a barrier\n")
}

pub fn fails_otherwise() -> Step {
    ran(Exit::Code(1), "", "error: unknown type size\n")
}

impl<'a> World<'a> {
    pub fn new(
        job: Arc<Job>,
        history: Arc<History>,
        behaviour: impl Fn(u32, bool, &mut SmallRng) -> Step + 'a,
    ) -> Self {
        World {
            job,
            history,
            behaviour: Box::new(behaviour),
            unbuildable: BTreeSet::new(),
            cached: Vec::new(),
            workers: 1,
            executed: Vec::new(),
            has_identical_builds: false,
        }
    }

    pub fn bisect(&self, seed: u64) -> Bill {
        let mut rng = SmallRng::seed_from_u64(seed);
        let driver = Driver { job: &self.job, workers: self.workers, cached: &self.cached, gpus: &[] };
        let trace = driver.run(|task| self.perform(task, &mut rng));

        let is_end = |id: &str| [self.history.good, self.history.bad].contains(&id.parse().unwrap());
        let is_billed_build = |started: &Observation| match &started.task {
            Task::Build(build) => started.seconds > 0.0 && (!is_end(&build.revision) || !build.pins.is_empty()),
            _ => false,
        };
        let builds = trace.started.iter().filter(|started| is_billed_build(started)).count() as u32;
        let times = |started: &Observation| if let Task::Run(run) = &started.task { run.times } else { 0 };
        let runs: u32 = trace.started.iter().map(times).sum();
        Bill {
            builds,
            cost: f64::from(builds) * BUILD_COST + f64::from(runs) * RUN_COST,
            rounds: trace.rounds(is_billed_build),
            observations: trace.observations(),
            report: trace.report,
        }
    }

    fn perform(&self, task: Task, rng: &mut SmallRng) -> Observation {
        let index = || task.revision().unwrap().split(' ').next().unwrap().parse::<u32>().unwrap();
        let (fact, seconds) = match &task {
            Task::Resolve(Resolve::Symbols { .. }) => (Fact::Symbols(BTreeMap::new()), 0.0),
            Task::Resolve(Resolve::Ancestors { .. }) => (Fact::Refused("the history ends here".into()), 0.0),
            Task::Resolve(Resolve::Weigh { clues, .. }) => {
                let score = |&(index, amount): &(u32, f32)| Score {
                    commit: index.to_string(),
                    amount,
                    detail: "fold.c".into(),
                };
                let scores = self.executed.iter().filter(|_| !clues.executed.is_empty()).map(score).collect();
                (
                    Fact::Scored(Scores { by_signal: [(Signal::Executed, scores)].into(), ..Scores::default() }.into()),
                    0.0,
                )
            }
            Task::Run(_) if task.is_for_ranking(&self.job) => {
                (Fact::Covered([("fold.c".into(), vec![(1, 9)])].into()), RUN_COST)
            }
            Task::Resolve(_) => (Fact::Commits(self.history.clone()), 0.0),
            Task::Build(_) if self.unbuildable.contains(&index()) => {
                (Fact::BuildFailed("make failed".into()), BUILD_COST)
            }
            Task::Build(build) => {
                let (cached, prebuilt) = (self.cached.contains(&build.revision), self.history.at(index()).prebuilt);
                let seconds = if prebuilt { 0.0 } else { BUILD_COST };
                let built = Built {
                    key: build.fresh.to_string(),
                    cached,
                    prebuilt,
                    is_release: false,
                    fresh: build.fresh,
                    seconds,
                    packages: BTreeMap::new(),
                    content: self.has_identical_builds.then(|| (self.behaviour)(index(), build.fresh, rng).stderr),
                };
                (Fact::Built(built), if cached { 0.0 } else { seconds })
            }
            Task::Run(run) => {
                let fresh = run.stack.layers[0].build == "true";
                let attempts = (0..run.times).map(|_| Attempt {
                    steps: vec![(self.behaviour)(index(), fresh, rng)],
                    seconds: RUN_COST,
                    passes: None,
                });
                (
                    Fact::Ran { attempts: attempts.collect(), machine: Machine::default(), setup: None },
                    f64::from(run.times) * RUN_COST,
                )
            }
        };
        Observation { task, fact, seconds }
    }
}

impl Bill {
    /// The revisions that a `found` report names.
    pub fn culprits(&self) -> Vec<u32> {
        let found = self.report.outcome == bisectrix_engine::report::Outcome::Found;
        self.report.changes.iter().filter(|_| found).map(|change| change.after.id.parse().unwrap()).collect()
    }

    pub fn candidates(&self) -> Vec<u32> {
        self.report.changes.iter().flat_map(|change| &change.candidates).map(|id| id.parse().unwrap()).collect()
    }
}
