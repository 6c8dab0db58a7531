//! The conditions that the search is measured under, with its targets for a line of 2,048 commits.

use std::sync::Arc;

use bisectrix_engine::history::History;
use bisectrix_engine::job::Job;
use bisectrix_engine::report::Outcome;
use bisectrix_engine::task::{Exit, Step};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::{Bill, World, fails, fails_otherwise, job, normal, passes, ran};

pub const STRETCH: u32 = 367;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Condition {
    Rates {
        on_bad: f64,
        on_good: f64,
    },
    Prebuilt,
    Hint {
        true_to_the_culprit: bool,
    },
    /// Coverage points at this share of the commits, and at the culprit in this share of the jobs.
    Coverage {
        breadth: f64,
        hits: f64,
        /// The share of a bad revision's runs that fail.
        on_bad: f64,
    },
    Workers(usize),
    Hidden {
        builds: bool,
    },
    NoChange,
    /// Each step's size, and the noise.
    Slower(&'static [f64], f64),
}

#[derive(Clone, Copy)]
pub struct Scenario {
    pub name: &'static str,
    pub condition: Condition,
    pub right: f64,
    pub builds: Option<f64>,
    pub cost: Option<f64>,
    pub rounds: Option<f64>,
}

const fn scenario(
    name: &'static str,
    condition: Condition,
    right: f64,
    builds: Option<f64>,
    cost: Option<f64>,
) -> Scenario {
    Scenario { name, condition, right, builds, cost, rounds: None }
}

const fn rates(on_bad: f64, on_good: f64) -> Condition {
    Condition::Rates { on_bad, on_good }
}

const fn coverage(breadth: f64, hits: f64, on_bad: f64) -> Condition {
    Condition::Coverage { breadth, hits, on_bad }
}

pub const SCENARIOS: [Scenario; 20] = [
    scenario("steady", rates(1.0, 0.0), 1.0, Some(11.1), Some(285.0)),
    scenario("fails 50% of runs", rates(0.5, 0.0), 0.998, Some(11.5), Some(360.0)),
    scenario("fails 20% of runs", rates(0.2, 0.0), 0.998, Some(11.8), Some(540.0)),
    scenario("good revisions fail 2% of runs", rates(1.0, 0.02), 0.998, Some(11.4), Some(345.0)),
    scenario("every 20th commit prebuilt", Condition::Prebuilt, 1.0, Some(4.6), Some(152.0)),
    scenario(
        "a hint that fits 1% of commits",
        Condition::Hint { true_to_the_culprit: true },
        1.0,
        Some(6.8),
        Some(192.0),
    ),
    scenario("the same hint, misleading", Condition::Hint { true_to_the_culprit: false }, 1.0, Some(11.9), Some(302.0)),
    scenario("good coverage: 1% of commits, with the culprit", coverage(0.01, 1.0, 1.0), 1.0, Some(7.2), None),
    scenario("weak coverage: 20%, with it 4 times in 5", coverage(0.2, 0.8, 1.0), 1.0, Some(12.0), None),
    scenario("misleading coverage: 1%, without it", coverage(0.01, 0.0, 1.0), 1.0, Some(15.0), None),
    scenario("the same coverage, and fails 50% of runs", coverage(0.01, 0.0, 0.5), 0.998, Some(16.0), None),
    Scenario { rounds: Some(6.0), ..scenario("3 workers", Condition::Workers(3), 1.0, None, None) },
    Scenario { rounds: Some(4.0), ..scenario("7 workers", Condition::Workers(7), 1.0, None, None) },
    scenario("367 commits that fail otherwise hide it", Condition::Hidden { builds: true }, 1.0, Some(26.0), None),
    scenario("367 commits that do not build hide it", Condition::Hidden { builds: false }, 1.0, Some(26.0), None),
    scenario("every revision fails 30% of runs", Condition::NoChange, 0.998, None, Some(1000.0)),
    scenario("12% slower, noise 6%", Condition::Slower(&[0.12], 0.06), 0.995, Some(11.8), Some(380.0)),
    scenario("two steps of 12%, noise 3%", Condition::Slower(&[0.12, 0.12], 0.03), 0.995, None, None),
    scenario("fails 90% of runs", rates(0.9, 0.0), 0.998, None, None),
    scenario("fails 60% of runs, good revisions 10%", rates(0.6, 0.1), 0.995, None, None),
];

#[derive(Default)]
pub struct Figures {
    pub right: f64,
    /// The share of jobs that named a culprit and were wrong.
    pub blamed_wrongly: f64,
    pub builds: f64,
    pub cost: f64,
    pub rounds: f64,
}

impl Scenario {
    pub fn measure(&self, history: &History, seeds: std::ops::Range<u64>) -> Figures {
        let mut history = history.clone();
        let job = job(match self.condition {
            Condition::Slower(..) => r"check.metric = 'took (\S+)'",
            Condition::Coverage { .. } => "toolchain.coverage = 'gcov'",
            _ => "",
        });
        history.can_be_weighed = job.toolchain.recipe.coverage.is_some();
        if self.condition == Condition::Prebuilt {
            history.revisions.iter_mut().step_by(20).for_each(|revision| revision.prebuilt = true);
        }
        let mut history = Arc::new(history);
        let (mut sum, count) = (Figures::default(), (seeds.end - seeds.start) as f64);
        for seed in seeds {
            let (bill, is_right) = self.trial(&job, &mut history, seed);
            sum.right += f64::from(is_right);
            sum.blamed_wrongly += f64::from(!is_right && !bill.culprits().is_empty());
            sum.builds += f64::from(bill.builds);
            sum.cost += bill.cost;
            sum.rounds += f64::from(bill.rounds);
        }
        let [right, blamed_wrongly, builds, cost, rounds] =
            [sum.right, sum.blamed_wrongly, sum.builds, sum.cost, sum.rounds].map(|sum| sum / count);
        Figures { right, blamed_wrongly, builds, cost, rounds }
    }

    pub fn trial(&self, job: &Arc<Job>, history: &mut Arc<History>, seed: u64) -> (Bill, bool) {
        let mut rng = SmallRng::seed_from_u64(!seed);
        let mut suspects: Vec<u32> = (1..=history.bad).filter(|&index| !history.at(index).boundary).collect();
        let (mut failure, mut executed) = (fails(), Vec::new());
        match self.condition {
            Condition::Hint { true_to_the_culprit } => {
                let touching: Vec<u32> = suspects.choose_multiple(&mut rng, suspects.len() / 100).copied().collect();
                let history = Arc::make_mut(history);
                history.paths = vec![
                    "lib/Target/Select.cpp".into(),
                    "lib/Target/Barriers.cpp".into(),
                    "lib/Support/Error.cpp".into(),
                ];
                for (revision, index) in history.revisions.iter_mut().zip(0..) {
                    revision.paths.clear();
                    revision.paths.push(if touching.contains(&index) { 1 } else { 2 * (index % 2) });
                }
                failure = ran(Exit::Code(1), "", "/build/kernelc/lib/Target/Barriers.cpp:212: error: cannot select\n");
                suspects.retain(|suspect| touching.contains(suspect) == true_to_the_culprit);
            }
            Condition::Coverage { breadth, hits, .. } => {
                let mut pointed_at: Vec<u32> =
                    suspects.choose_multiple(&mut rng, (suspects.len() as f64 * breadth) as usize).copied().collect();
                pointed_at.sort_unstable();
                // The culprit is no likelier for having changed more of the lines.
                executed = pointed_at.iter().map(|&index| (index, rng.random_range(0.0f32..4.0).exp())).collect();
                let is_hit = rng.random_bool(hits);
                suspects.retain(|suspect| pointed_at.binary_search(suspect).is_ok() == is_hit);
            }
            Condition::Hidden { .. } => {
                suspects.retain(|&suspect| suspect > STRETCH && history.at(suspect).parents.len() == 1)
            }
            _ => {}
        }
        let culprit = *suspects.choose(&mut rng).unwrap();
        let is_bad = history.descendants(culprit);
        let world = |on_bad: f64, on_good: f64| {
            let (failure, is_bad) = (&failure, &is_bad);
            World::new(job.clone(), history.clone(), move |index, _, rng| {
                if rng.random_bool(if is_bad[index as usize] { on_bad } else { on_good }) {
                    failure.clone()
                } else {
                    passes()
                }
            })
        };
        let (bill, truth) = match self.condition {
            Condition::Rates { on_bad, on_good } => (world(on_bad, on_good).bisect(seed), vec![culprit]),
            Condition::Prebuilt | Condition::Hint { .. } => (world(1.0, 0.0).bisect(seed), vec![culprit]),
            Condition::Coverage { on_bad, .. } => {
                (World { executed, ..world(on_bad, 0.0) }.bisect(seed), vec![culprit])
            }
            Condition::Workers(workers) => (World { workers, ..world(1.0, 0.0) }.bisect(seed), vec![culprit]),
            Condition::NoChange => (world(0.3, 0.3).bisect(seed), Vec::new()),
            Condition::Hidden { builds } => return hidden(world(1.0, 0.0), culprit, builds, seed),
            Condition::Slower(steps, noise) => {
                let mut culprits: Vec<u32> = suspects.choose_multiple(&mut rng, steps.len()).copied().collect();
                culprits.sort_unstable();
                let slowed: Vec<Vec<bool>> = culprits.iter().map(|&culprit| history.descendants(culprit)).collect();
                let timing = |index: u32, _, rng: &mut SmallRng| -> Step {
                    let steps = steps.iter().zip(&slowed).filter(|(_, slowed)| slowed[index as usize]);
                    let level: f64 = steps.map(|(step, _)| 1.0 + step).product();
                    let value = 100.0 * level * (1.0 + noise * normal(rng));
                    ran(Exit::SUCCESS, &format!("took {value:.3}\n"), "")
                };
                (World::new(job.clone(), history.clone(), timing).bisect(seed), culprits)
            }
        };
        let mut named = bill.culprits();
        named.sort_unstable();
        (bill, named == truth)
    }
}

/// The commits just before the first bad one cannot be tested.
fn hidden(mut world: World, first_bad: u32, builds: bool, seed: u64) -> (Bill, bool) {
    let stretch = first_bad - STRETCH..first_bad;
    let history = world.history.clone();
    if builds {
        let (behaviour, stretch) = (world.behaviour, stretch.clone());
        world.behaviour =
            Box::new(
                move |index, fresh, rng| {
                    if stretch.contains(&index) { fails_otherwise() } else { behaviour(index, fresh, rng) }
                },
            );
    } else {
        world.unbuildable = stretch.clone().collect();
    }
    let bill = world.bisect(seed);
    let is_line = history.revisions.iter().zip(0..).skip(1).all(|(revision, index)| revision.parents == [index - 1]);
    let is_right = match is_line {
        true => {
            bill.report.outcome == Outcome::Narrowed
                && bill.candidates() == (stretch.start..=first_bad).collect::<Vec<_>>()
        }
        // On a graph, other branches can clear parts of the stretch.
        false => bill.candidates().contains(&first_bad),
    };
    (bill, is_right)
}
