//! Measures the search in the simulator, and fails if it misses a target.
//!
//! usage: cargo bench --bench search -- [--seeds N] [--only TEXT] [--case SEED] [GRAPH.tsv...]

#[path = "../tests/simulator/mod.rs"]
mod simulator;

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bisectrix_engine::history::History;
use bisectrix_engine::{Investigation, Situation};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use simulator::messy::{Case, Judged};
use simulator::scenarios::{Figures, SCENARIOS, Scenario};
use simulator::{World, fails, graph, job, line, merge_heavy, passes};

/// The targets are means over this many seeds. Fewer get an allowance for chance.
const FULL_SEEDS: u64 = 10_000;
const MESSY_CASES: u64 = 5000;
const MOST_WRONG_BLAME: f64 = 0.002;

fn main() -> ExitCode {
    let (mut seeds, mut only, mut graphs) = (FULL_SEEDS, String::new(), Vec::new());
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--seeds" => seeds = arguments.next().and_then(|count| count.parse().ok()).expect("--seeds takes a number"),
            "--only" => only = arguments.next().expect("--only takes a part of a scenario's name"),
            "--case" => {
                return show_case(arguments.next().and_then(|seed| seed.parse().ok()).expect("--case takes a seed"));
            }
            path => graphs.push((path.rsplit('/').next().unwrap_or(path).to_owned(), read_graph(path))),
        }
    }
    let scenarios: Vec<&Scenario> = SCENARIOS.iter().filter(|scenario| scenario.name.contains(&only)).collect();
    // A short run leaves the timings out, so that its verdict is the same on any machine.
    let mut misses = if only == "scale" || only.is_empty() && seeds >= FULL_SEEDS { scale() } else { Vec::new() };
    if "messy".contains(&only) {
        misses.extend(messy(seeds.min(MESSY_CASES)));
    }
    misses.extend(table("a line of 2,048 commits", &line(2048), &scenarios, seeds, true));
    for (name, history) in &graphs {
        misses.extend(table(name, history, &scenarios, seeds, false));
        if "steady".contains(&only) {
            against_git(history, seeds);
        }
    }
    misses.iter().for_each(|miss| println!("MISSED: {miss}"));
    ExitCode::from(u8::from(!misses.is_empty()))
}

/// Planted bugs among realistic noise. Each case that is not right is printed, to be seen with `--case`.
fn messy(cases: u64) -> Vec<String> {
    #[derive(Default)]
    struct Counts {
        cases: u32,
        found: u32,
        shown: u32,
        wrong: u32,
        builds: u32,
    }
    let mut by_feature: BTreeMap<&str, Counts> = BTreeMap::new();
    for seed in 0..cases {
        let case = Case::new(seed);
        let (bill, judged) = case.bisect();
        if matches!(judged, Judged::Lost | Judged::WronglyBlamed) {
            println!("seed {seed}: {judged:?}, {:?}, {}", case.features, bill.report.headline(str::to_owned));
        }
        for feature in case.features.iter().chain(&["all"]) {
            let counts = by_feature.entry(feature).or_default();
            counts.cases += 1;
            counts.found += u32::from(judged == Judged::Found);
            counts.shown += u32::from(judged == Judged::AmongCandidates);
            counts.wrong += u32::from(judged == Judged::WronglyBlamed);
            counts.builds += bill.builds;
        }
    }
    println!(
        "\n| messy cases with | cases | found | among the candidates | wrong commit named | builds |\n{}|",
        "| --- ".repeat(6)
    );
    for (feature, Counts { cases, found, shown, wrong, builds }) in &by_feature {
        let [found, shown, builds] = [100 * found, 100 * shown, *builds].map(|sum| f64::from(sum) / f64::from(*cases));
        println!("| {feature} | {cases} | {found:.1}% | {shown:.1}% | {wrong} | {builds:.1} |");
    }
    let Counts { found, wrong, .. } = by_feature["all"];
    let slack = if cases < MESSY_CASES { 1.0 / (cases as f64).sqrt() } else { 0.0 };
    let checks = [
        ("found", f64::from(found) < (0.9 - slack) * cases as f64),
        ("wrong commit named", u64::from(wrong) > cases.div_ceil(1000)),
    ];
    checks.into_iter().filter(|(_, missed)| *missed).map(|(what, _)| format!("messy cases: {what}")).collect()
}

fn show_case(seed: u64) -> ExitCode {
    let case = Case::new(seed);
    let (bill, judged) = case.bisect();
    println!("{judged:?}: the culprit is {}, with {:?}", case.culprit, case.features);
    println!("{}", serde_json::to_string_pretty(&bill.report).unwrap());
    ExitCode::SUCCESS
}

fn table(name: &str, history: &History, scenarios: &[&Scenario], seeds: u64, has_targets: bool) -> Vec<String> {
    if scenarios.is_empty() {
        return Vec::new();
    }
    println!(
        "\n{name}, {seeds} seeds\n\n| scenario | right | wrong commit named | builds | cost | rounds |\n| --- | --- | --- | --- | --- | --- |"
    );
    let slack = if seeds < FULL_SEEDS { 1.0 / (seeds as f64).sqrt() } else { 0.0 };
    let rare_slack = 3.0 * MOST_WRONG_BLAME.sqrt() * slack + 2.0 * slack * slack;
    let mut misses = Vec::new();
    for scenario in scenarios {
        let Figures { right, blamed_wrongly, builds, cost, rounds } = scenario.measure(history, 0..seeds);
        println!(
            "| {} | {:.2}% | {:.2}% | {builds:.2} | {cost:.0} | {rounds:.2} |",
            scenario.name,
            right * 100.0,
            blamed_wrongly * 100.0
        );
        let over = |value: f64, limit: Option<f64>| limit.is_some_and(|limit| value > limit * (1.0 + slack / 2.0));
        let checks = [
            ("right", right < scenario.right - if scenario.right < 1.0 { rare_slack } else { 0.0 }),
            ("builds", over(builds, scenario.builds)),
            ("cost", over(cost, scenario.cost)),
            ("rounds", over(rounds, scenario.rounds)),
        ];
        let missed = checks.into_iter().filter(|(_, missed)| *missed && has_targets);
        let wrong_blame = blamed_wrongly > MOST_WRONG_BLAME + rare_slack;
        misses.extend(
            missed
                .chain(wrong_blame.then_some(("wrong commit named", true)))
                .map(|(what, _)| format!("{name}: {}: {what}", scenario.name)),
        );
    }
    misses
}

/// Rows of `index`, `parents` and more, where -1 is a parent outside the range. It stands for the good end.
fn read_graph(path: &str) -> History {
    let text = std::fs::read_to_string(path).unwrap_or_else(|error| panic!("cannot read {path}: {error}"));
    let parents = |row: &str| {
        row.split('\t').nth(1).unwrap().split(',').map(|parent| (parent.parse::<i64>().unwrap() + 1) as u32).collect()
    };
    graph(text.lines().skip(1).map(parents))
}

/// Steady builds beside git bisect's rule: test the commit whose ancestors are nearest to half of those left.
fn against_git(history: &History, seeds: u64) {
    let words = history.revisions.len().div_ceil(64);
    let mut ancestors: Vec<Vec<u64>> = Vec::new();
    for (index, revision) in history.revisions.iter().enumerate() {
        let mut own = vec![0; words];
        own[index / 64] |= u64::from(index > 0) << (index % 64);
        for &parent in &revision.parents {
            own.iter_mut().zip(&ancestors[parent as usize]).for_each(|(own, theirs)| *own |= theirs);
        }
        ancestors.push(own);
    }
    let (mut steps, mut parents) = (0, 0);
    let mut open = vec![(ancestors[history.bad as usize].clone(), vec![0, history.bad])];
    while let Some((left, tested)) = open.pop() {
        let members: Vec<usize> =
            (0..ancestors.len()).filter(|index| left[index / 64] >> (index % 64) & 1 == 1).collect();
        if let [culprit] = members[..] {
            steps += tested.len() - 2;
            parents += history.revisions[culprit].parents.iter().filter(|parent| !tested.contains(parent)).count();
            continue;
        }
        let reach = |index: usize| {
            ancestors[index].iter().zip(&left).map(|(a, b)| (a & b).count_ones() as usize).sum::<usize>()
        };
        let probe = *members.iter().max_by_key(|&&index| reach(index).min(members.len() - reach(index))).unwrap();
        for flip in [0, u64::MAX] {
            let side = left.iter().zip(&ancestors[probe]).map(|(left, reached)| left & (reached ^ flip)).collect();
            open.push((side, [&tested[..], &[probe as u32]].concat()));
        }
    }
    let (count, shared, job) = (f64::from(history.bad), Arc::new(history.clone()), job(""));
    let stride = (u64::from(history.bad) / seeds).max(1) as usize;
    let builds: Vec<f64> =
        (1..=history.bad).step_by(stride).map(|culprit| f64::from(steady(&job, &shared, culprit).builds)).collect();
    println!(
        "\nSteady builds, each commit the culprit in turn: {:.3}. git bisect's rule: {:.3}, or {:.3} once it also tests the culprit's parents.",
        builds.iter().sum::<f64>() / builds.len() as f64,
        steps as f64 / count,
        (steps + parents) as f64 / count
    );
}

fn steady(job: &Arc<bisectrix_engine::job::Job>, history: &Arc<History>, culprit: u32) -> simulator::Bill {
    let is_bad = history.descendants(culprit);
    let bill =
        World::new(job.clone(), history.clone(), |index, _, _| if is_bad[index as usize] { fails() } else { passes() })
            .bisect(0);
    assert_eq!(bill.culprits(), [culprit]);
    bill
}

/// The slowest decision of a job, each made from nothing but the observations, as after a restart.
fn scale() -> Vec<String> {
    println!("| history | commits | slowest decision | the process's peak memory |\n| --- | --- | --- | --- |");
    let mut misses = BTreeSet::new();
    for (commits, is_line) in [(10_000, true), (10_000, false), (100_000, true), (100_000, false)] {
        let (history, job) = (
            Arc::new(if is_line {
                line(commits)
            } else {
                merge_heavy(commits as usize, &mut SmallRng::seed_from_u64(1))
            }),
            job(""),
        );
        let observations = steady(&job, &history, commits / 3).observations;
        let decide_after = |count: usize| {
            let (started, mut investigation) = (Instant::now(), Investigation::new(job.clone()).unwrap());
            observations[..count].iter().for_each(|observation| investigation.observe(observation.clone()));
            std::hint::black_box(investigation.decide(&Situation { free: 7, ..Situation::default() }));
            started.elapsed()
        };
        let slowest = (0..=observations.len()).map(|count| decide_after(count).min(decide_after(count))).max().unwrap();
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok())
            .unwrap()
            / 1000;
        println!("| {} | {commits} | {slowest:.1?} | {peak} MB |", if is_line { "a line" } else { "a quarter merges" });
        if slowest > Duration::from_millis(100) || peak > 100 {
            misses.insert(format!("a decision on {commits} commits"));
        }
    }
    misses.into_iter().collect()
}
