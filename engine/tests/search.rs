//! The search, checked against a linear scan on random graphs and under each kind of noise.

mod simulator;

use std::collections::BTreeSet;
use std::sync::Arc;

use bisectrix_engine::history::History;
use bisectrix_engine::report::{ChangeKind, Outcome};
use bisectrix_engine::task::{Exit, Fact, Machine, Observation, Task};
use bisectrix_engine::{Decision, Investigation, Situation};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use simulator::scenarios::SCENARIOS;
use simulator::{World, fails, fails_otherwise, graph, job, line, passes, ran, random_graph};

fn steady<'a>(history: &Arc<History>, is_bad: impl Fn(u32) -> bool + 'a) -> World<'a> {
    World::new(job(""), history.clone(), move |index, _, _| if is_bad(index) { fails() } else { passes() })
}

#[test]
fn the_search_agrees_with_a_linear_scan() {
    for seed in 0..600 {
        let mut rng = SmallRng::seed_from_u64(seed);
        let mut history = random_graph(&mut rng);
        let is_bad = history.descendants(rng.random_range(1..=history.bad));
        let first_bad = is_bad.iter().position(|&bad| bad).unwrap() as u32;
        let share = [0.0, 0.0, 0.1, 0.4][rng.random_range(0..4)];
        let untestable: BTreeSet<u32> = (1..history.bad).filter(|_| rng.random_bool(share)).collect();
        untestable
            .iter()
            .filter(|index| *index % 3 == 0)
            .for_each(|&index| history.revisions[index as usize].skipped = true);
        let history = Arc::new(history);
        let mut world = World::new(job(""), history.clone(), |index, _, _| match index {
            _ if untestable.contains(&index) => fails_otherwise(),
            _ if is_bad[index as usize] => fails(),
            _ => passes(),
        });
        world.unbuildable = untestable.iter().copied().filter(|index| index % 3 == 1).collect();
        world.workers = rng.random_range(1..5);
        let bill = world.bisect(seed);

        let provable =
            !history.at(first_bad).parents.iter().chain([&first_bad]).any(|index| untestable.contains(index));
        assert!(bill.candidates().contains(&first_bad), "seed {seed}: {:?}", bill.report);
        assert!(provable || bill.report.outcome == Outcome::Narrowed, "seed {seed}");
        assert!(!untestable.is_empty() || bill.report.outcome == Outcome::Found, "seed {seed}");
        assert!(bill.culprits().iter().all(|&named| named == first_bad), "seed {seed}");
        assert!(
            bill.report.trials.iter().all(|trial| !history.at(trial.revision.parse().unwrap()).skipped),
            "seed {seed}"
        );
    }
}

#[test]
fn where_the_symptom_comes_and_goes_a_culprit_is_still_bad_with_good_parents() {
    for seed in 0..300 {
        let mut rng = SmallRng::seed_from_u64(seed);
        let history = Arc::new(random_graph(&mut rng));
        let is_bad: Vec<bool> =
            (0..=history.bad).map(|index| index == history.bad || index > 0 && rng.random_bool(0.4)).collect();
        let bill =
            World { workers: rng.random_range(1..4), ..steady(&history, |index| is_bad[index as usize]) }.bisect(seed);
        assert!(matches!(bill.report.outcome, Outcome::Found | Outcome::Narrowed), "seed {seed}: {:?}", bill.report);
        for culprit in bill.culprits() {
            assert!(is_bad[culprit as usize], "seed {seed}");
            assert!(history.at(culprit).parents.iter().all(|&parent| !is_bad[parent as usize]), "seed {seed}");
        }
    }
}

#[test]
fn every_kind_of_noise_gives_the_right_answer() {
    for scenario in SCENARIOS {
        let figures = scenario.measure(&line(600), 0..8);
        assert_eq!(figures.right, 1.0, "{}", scenario.name);
    }
}

#[test]
fn a_good_end_newer_than_the_bad_one_finds_the_fix() {
    let history = Arc::new(History { good: 100, bad: 0, ..line(100) });
    let flaky = |index, _, rng: &mut SmallRng| if index < 37 && rng.random_bool(0.5) { fails() } else { passes() };
    let bill = World::new(job(""), history.clone(), flaky).bisect(1);
    assert_eq!((bill.culprits(), bill.report.changes[0].kind), (vec![37], ChangeKind::Fix));
    assert_eq!(steady(&history, |_| true).bisect(1).report.outcome, Outcome::NotFixed);
}

#[test]
fn ends_that_do_not_differ_cost_no_builds_between_them() {
    let history = Arc::new(line(100));
    let oldest = Arc::new(History { base_is_oldest: true, ..line(100) });
    for (history, is_bad, outcome) in [
        (&history, false, Outcome::NotReproduced),
        (&history, true, Outcome::Inconclusive),
        (&oldest, true, Outcome::NeverWorked),
    ] {
        let bill = steady(history, |_| is_bad).bisect(0);
        assert_eq!((bill.report.outcome, bill.builds, bill.report.changes.len()), (outcome, 0, 0));
    }
}

#[test]
fn a_good_end_that_does_not_build_is_searched_past() {
    let history = Arc::new(line(200));
    let with_culprit =
        |culprit| World { unbuildable: (0..40).collect(), ..steady(&history, move |index| index >= culprit) }.bisect(0);
    assert_eq!(with_culprit(120).culprits(), [120]);
    assert_eq!(with_culprit(20).report.outcome, Outcome::Inconclusive);
}

#[test]
fn a_failed_build_is_tried_again_before_it_bounds_an_answer() {
    let bill = World { unbuildable: [49].into(), ..steady(&Arc::new(line(100)), |index| index >= 50) }.bisect(0);
    let tries = bill.observations.iter().filter(|seen| matches!(seen.fact, Fact::BuildFailed(_))).count();
    assert_eq!((bill.report.outcome, bill.candidates(), tries), (Outcome::Narrowed, vec![49, 50], 2));
}

#[test]
fn a_spent_budget_reports_the_candidates_left() {
    let world = World { job: job("budget = '160s'"), ..steady(&Arc::new(line(2048)), |index| index >= 700) };
    let bill = world.bisect(0);
    assert_eq!(bill.report.outcome, Outcome::Narrowed);
    assert!(bill.candidates().contains(&700) && bill.candidates().len() < 1024, "{}", bill.candidates().len());
    assert!(bill.report.reason.unwrap().contains("budget"));
}

#[test]
fn a_stale_work_tree_cannot_move_the_blame() {
    for (stale_from, culprit) in [(30, 70), (70, 30), (50, 50)] {
        let behaviour = |index, fresh, _: &mut SmallRng| {
            if index >= if fresh { culprit } else { stale_from } { fails() } else { passes() }
        };
        let bill = World::new(job("toolchain.incremental = true"), Arc::new(line(100)), behaviour).bisect(0);
        assert_eq!(bill.culprits(), [culprit]);
        let fresh = |id: u32| {
            bill.observations
                .iter()
                .any(|seen| matches!(&seen.task, Task::Build(build) if build.fresh && build.revision == id.to_string()))
        };
        assert!(fresh(culprit) && fresh(culprit - 1));
        assert!(bill.observations.iter().any(|seen| matches!(&seen.task, Task::Build(build) if !build.fresh)));
    }
}

#[test]
fn a_stale_work_tree_is_noticed_though_it_builds_the_same_files_as_a_neighbour() {
    let behaviour =
        |index, fresh, _: &mut SmallRng| if index >= if fresh { 70 } else { 30 } { fails() } else { passes() };
    let world = World::new(job("toolchain.incremental = true"), Arc::new(line(100)), behaviour);
    let (plain, world) = (world.bisect(0), World { has_identical_builds: true, ..world });
    let bill = world.bisect(0);
    assert_eq!((bill.culprits(), bill.builds), (vec![70], plain.builds));
    assert!(bill.report.notes.iter().any(|note| note.starts_with("An incremental build gave a different result")));
}

#[test]
fn cached_revisions_are_probed_first() {
    let mut world = steady(&Arc::new(line(1024)), |index| index >= 333);
    world.cached = world.bisect(0).report.trials.iter().map(|trial| trial.revision.clone()).collect();
    let again = world.bisect(0);
    assert_eq!((again.culprits(), again.builds), (vec![333], 0));
}

fn timings<'a>(level: impl Fn(u32) -> f64 + 'a) -> World<'a> {
    World::new(job(r"check.metric = 'took (\S+) (?<unit>\S+)'"), Arc::new(line(300)), move |index, _, rng| {
        let micros = level(index) * rng.random_range(0.98..1.02) * if rng.random_bool(0.03) { 3.0 } else { 1.0 };
        let text =
            if micros < 1000.0 { format!("took {micros:.2} μs") } else { format!("took {:.4} ms", micros / 1000.0) };
        ran(Exit::SUCCESS, &text, "")
    })
}

#[test]
fn a_metric_is_learned_whichever_way_it_goes_and_whatever_its_unit() {
    for (before, after) in [(900.0, 1200.0), (900.0, 500.0)] {
        let bill = timings(|index| if index < 123 { before } else { after }).bisect(3);
        let change = &bill.report.changes[0];
        assert_eq!(
            (bill.culprits(), change.kind, change.after.unit.as_deref()),
            (vec![123], ChangeKind::Regression, Some("μs"))
        );
        assert!((change.after.value.unwrap() / after - 1.0).abs() < 0.03 && change.after.spread.unwrap() > 0.0);
        assert!(bill.observations.iter().all(|seen| !matches!(&seen.task, Task::Run(run) if !run.quiet)));
    }
}

#[test]
fn a_metric_that_drifts_or_stays_blames_nobody() {
    assert_eq!(timings(|index| 500.0 + f64::from(index)).bisect(1).report.outcome, Outcome::Inconclusive);
    assert_eq!(timings(|_| 500.0).bisect(1).report.outcome, Outcome::NotReproduced);
}

fn replay(world: &World, observations: impl IntoIterator<Item = Observation>) -> Decision {
    let mut investigation = Investigation::new(world.job.clone()).unwrap();
    observations.into_iter().for_each(|observation| investigation.observe(observation));
    investigation.decide(&Situation { free: 1, ..Situation::default() })
}

#[test]
fn the_observations_are_all_of_the_state() {
    let world =
        World::new(
            job(""),
            Arc::new(line(200)),
            |index, _, rng| if index >= 77 && rng.random_bool(0.5) { fails() } else { passes() },
        );
    let observations = world.bisect(5).observations;
    for count in 0..observations.len() {
        let Decision::Continue(plan) = replay(&world, observations[..count].to_vec()) else { panic!("it ended early") };
        assert_eq!(plan.start[0].task, observations[count].task);
    }
}

#[test]
fn a_fault_is_tried_again_and_never_becomes_a_verdict() {
    let world = steady(&Arc::new(line(20)), |index| index >= 7);
    let observations = world.bisect(0).observations;
    let fault = Observation { fact: Fact::Fault("the disk is full".into()), ..observations[2].clone() };
    let with_faults = |count| replay(&world, observations[..2].iter().cloned().chain(vec![fault.clone(); count]));
    assert!(matches!(with_faults(2), Decision::Continue(plan) if plan.start[0].task == fault.task));
    assert!(
        matches!(with_faults(5), Decision::Finish(report) if report.outcome == Outcome::Error && report.trials.is_empty())
    );
}

#[test]
fn measurements_from_other_hardware_do_not_count() {
    let world = timings(|index| if index < 100 { 500.0 } else { 800.0 });
    let mut observations = world.bisect(0).observations;
    let mut stray = observations.iter().rfind(|seen| matches!(seen.fact, Fact::Ran { .. })).unwrap().clone();
    let Fact::Ran { attempts, machine, .. } = &mut stray.fact else { unreachable!() };
    (attempts[0].steps[0].stdout, *machine) =
        ("took 1 μs".into(), Machine { cpu: "a faster one".into(), ..Machine::default() });
    let trials = |observations: &[Observation]| match replay(&world, observations.to_vec()) {
        Decision::Finish(report) => report.trials,
        Decision::Continue(_) => panic!("it did not end"),
    };
    let before = trials(&observations);
    observations.extend(vec![stray; 20]);
    assert_eq!(trials(&observations), before);
}

#[test]
fn with_an_untestable_merge_base_both_branches_are_searched() {
    // Commits 1 to 4 are a release branch, and 5 to 20 the main one.
    let forked = graph((1..=20).map(|index| vec![if index == 5 { 0 } else { index - 1 }]));
    let history = Arc::new(History { good: 4, ..forked });
    let bisect = |is_bad: fn(u32) -> bool| World { unbuildable: [0].into(), ..steady(&history, is_bad) }.bisect(0);
    assert_eq!(bisect(|index| index >= 12).culprits(), [12]);
    let backported = bisect(|index| !(3..=4).contains(&index));
    assert_eq!((backported.culprits(), backported.report.changes[0].kind), (vec![3], ChangeKind::Fix));
}

#[test]
fn a_step_that_comes_with_an_old_branch_is_not_blamed_on_its_merge() {
    // Commits 11 to 16 fork from commit 2, and 17 merges them into 10.
    let parents = |index: u32| match index {
        11 => vec![2],
        17 => vec![10, 16],
        _ => vec![index - 1],
    };
    let history = Arc::new(graph((1..=24).map(parents)));
    let steps = [6, 14].map(|step| history.descendants(step));
    let level = |index: u32| 1000.0 * 1.5f64.powi(steps.iter().filter(|slowed| slowed[index as usize]).count() as i32);
    let bill = World { history: history.clone(), ..timings(level) }.bisect(0);
    assert!(bill.culprits().iter().all(|named| [6, 14].contains(named)), "{:?}", bill.report);
    assert!([6, 14].iter().all(|step| bill.candidates().contains(step)), "{:?}", bill.report);
}

#[test]
fn however_wrong_coverage_is_it_costs_at_most_four_builds() {
    let history = Arc::new(History { can_be_weighed: true, ..line(256) });
    // Weights that fall steeply lead a greedy search to peel off one commit at a time.
    let steep: Vec<(u32, f32)> = (1..40).map(|index| (index * 3, 0.3f32.powi(index as i32) * 1e20)).collect();
    let spread: Vec<(u32, f32)> = (1..128).map(|index| (index * 2, index as f32)).collect();
    for (executed, culprit) in
        [steep, spread].iter().flat_map(|executed| (1..=256).step_by(3).map(move |at| (executed, at)))
    {
        let job = job("toolchain.coverage = 'gcov'");
        let bill =
            World { job, executed: executed.clone(), ..steady(&history, move |index| index >= culprit) }.bisect(0);
        assert!(bill.culprits() == [culprit] && bill.builds <= 8 + 4, "{culprit} took {} builds", bill.builds);
    }
}

#[test]
fn jobs_on_ranges_that_overlap_choose_the_same_commits() {
    let mut rng = SmallRng::seed_from_u64(1);
    let mut names: Vec<u32> = (0..1000).collect();
    rand::seq::SliceRandom::shuffle(&mut names[..], &mut rng);
    let first_probe = |good: usize, bad: usize| {
        let mut history = line((bad - good) as u32);
        history.revisions.iter_mut().zip(&names[good..]).for_each(|(revision, name)| revision.id = name.to_string());
        let (history, bad_end) = (Arc::new(history), names[bad].to_string());
        let mut built = Vec::new();
        let job = job("");
        simulator::driver::Driver { job: &job, workers: 1, cached: &[], gpus: &[] }.run(|task| {
            let fact = match &task {
                Task::Resolve(_) => Fact::Commits(history.clone()),
                Task::Build(build) => {
                    built.push(build.revision.clone());
                    simulator::built(build.fresh)
                }
                Task::Run(_) => simulator::ran_once(if task.revision() == Some(&bad_end) { fails() } else { passes() }),
            };
            Observation { seconds: if task.kind() == "build" { 20.0 } else { 1.0 }, task, fact }
        });
        built.swap_remove(2)
    };
    let probes: BTreeSet<String> = (0..20).map(|shift| first_probe(100 + shift, 800 + 2 * shift)).collect();
    assert!(probes.len() <= 2, "{probes:?}");
}
