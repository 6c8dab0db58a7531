//! Seeded cases that cross a graph's shape, a bug, its flakiness, and noise that begins at commits of its own.

use std::sync::Arc;

use bisectrix_engine::history::History;
use bisectrix_engine::task::{Exit, Step};
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};

use super::failures::{FORMS, Form};
use super::{Bill, World, job, line, merge_heavy, normal, ran, random_graph};

const NOISES: [&str; 10] = [
    "a new warning",
    "a banner",
    "a banner in each build",
    "timing lines",
    "last-digit drift",
    "rows in any order",
    "rows in a new order",
    "a statistic that changes",
    "a header or trailer",
    "a signal that varies",
];
const WRONG_RESULTS: [&str; 4] = ["a wrong value", "garbage", "garbage in each build", "a lost row"];
const SLOWDOWN: &str = "a slowdown of 20%, with 3% between builds";
const RACE: &str = "a 20% race that becomes steady";
const STRAYS: &str = "good revisions that fail 2% of runs";
const BUG_BEFORE: &str = "another bug just before it";
const BUG_ELSEWHERE: &str = "another bug elsewhere";

pub struct Case {
    seed: u64,
    pub features: Vec<&'static str>,
    history: Arc<History>,
    pub culprit: u32,
    form: &'static Form,
    /// For each revision, how often it shows the bug.
    rates: Vec<f64>,
    has_other_bug: Vec<bool>,
    unbuildable: Vec<u32>,
    /// Each noise, with the revisions that have it.
    noises: Vec<(&'static str, Vec<bool>)>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Judged {
    Found,
    AmongCandidates,
    /// It names no commit, and does not show the right one.
    Lost,
    WronglyBlamed,
}

impl Case {
    pub fn new(seed: u64) -> Self {
        let rng = &mut SmallRng::seed_from_u64(seed ^ 0x5eed);
        let (shape, mut history) = match rng.random_range(0..4) {
            0 => ("a short line", line(rng.random_range(4..30))),
            1 => ("a long line", line(rng.random_range(100..1500))),
            2 => ("merged branches", merge_heavy(rng.random_range(30..600), rng)),
            _ => ("a tangled graph", random_graph(rng)),
        };
        let (count, is_line) = (history.bad, shape.ends_with("line"));
        let (culprit, form) = (rng.random_range(1..=count), FORMS.choose(rng).unwrap());
        let bug = match rng.random_range(0..100) {
            0..65 => form.name,
            65..92 => WRONG_RESULTS.choose(rng).unwrap(),
            _ => SLOWDOWN,
        };
        let flakiness = [
            ("steady", 1.0, 10),
            ("fails 90% of runs", 0.9, 1),
            ("fails 50% of runs", 0.5, 2),
            ("fails 20% of runs", 0.2, 2),
            (RACE, 0.2, 2),
            (STRAYS, 1.0, 1),
        ];
        let choices = if bug == SLOWDOWN { &flakiness[..1] } else { &flakiness };
        let &(flakiness, rate, _) = choices.choose_weighted(rng, |(.., weight)| *weight).unwrap();
        let mut features = vec![shape, bug, flakiness];

        let is_bad = history.descendants(culprit);
        let later: Vec<u32> = (culprit..=count).filter(|&index| is_bad[index as usize]).collect();
        let is_steady = history.descendants(*later.choose(rng).unwrap());
        let rate_of = |index: usize| match flakiness {
            RACE if is_steady[index] => 1.0,
            STRAYS if !is_bad[index] => 0.02,
            _ => rate * f64::from(is_bad[index]),
        };
        let mut rates: Vec<f64> = (0..is_bad.len()).map(rate_of).collect();
        if is_line && culprit > 3 && rng.random_bool(0.1) {
            features.push("an earlier landing, reverted");
            let first = rng.random_range(1..culprit - 1);
            let revert = rng.random_range(first + 1..culprit);
            rates[first as usize..revert as usize].fill(rate);
            history.revisions[revert as usize].reverts = Some(first);
        }

        let stretch =
            |rng: &mut SmallRng, end: u32| end.saturating_sub(rng.random_range(1..=count.div_ceil(6))).max(1)..end;
        let parents = &history.at(culprit).parents;
        let is_apart = |index: &u32| *index != culprit && !parents.contains(index);
        let (mut other_bug, mut unbuildable) = (Vec::new(), Vec::new());
        let somewhere = rng.random_range(1..=count);
        match rng.random_range(0..100) {
            0..4 if culprit > 1 => {
                features.push(BUG_BEFORE);
                other_bug.extend(stretch(rng, culprit));
            }
            4..20 => {
                features.push(BUG_ELSEWHERE);
                other_bug.extend(stretch(rng, somewhere).filter(is_apart));
            }
            20..30 => {
                features.push("commits that do not build");
                unbuildable.extend(stretch(rng, somewhere).filter(is_apart));
            }
            _ => {}
        }
        let mut noises = Vec::new();
        for noise in NOISES {
            if rng.random_bool(0.25) {
                features.push(noise);
                noises.push((noise, history.descendants(rng.random_range(0..=count))));
            }
        }
        let has_other_bug = (0..=count).map(|index| other_bug.contains(&index)).collect();
        Case { seed, features, history: Arc::new(history), culprit, form, rates, has_other_bug, unbuildable, noises }
    }

    pub fn bisect(&self) -> (Bill, Judged) {
        let keys = if self.features.contains(&SLOWDOWN) { r"check.metric = 'median: (\S+)'" } else { "" };
        let mut world = World::new(job(keys), self.history.clone(), |index, _, rng| self.run(index, rng));
        world.unbuildable = self.unbuildable.iter().copied().collect();
        world.workers = [1, 1, 1, 3][self.seed as usize % 4];
        let bill = world.bisect(self.seed);
        let judged = match &bill.culprits()[..] {
            [] if bill.candidates().contains(&self.culprit) => Judged::AmongCandidates,
            [] => Judged::Lost,
            [named] if *named == self.culprit => Judged::Found,
            _ => Judged::WronglyBlamed,
        };
        (bill, judged)
    }

    fn run(&self, index: u32, rng: &mut SmallRng) -> Step {
        let has = |noise: &str| self.noises.iter().any(|(name, has)| *name == noise && has[index as usize]);
        let shows = rng.random_bool(self.rates[index as usize]);
        let mut step = match self.features[1] {
            _ if self.has_other_bug[index as usize] => self.form.print(false, index, rng),
            bug if shows && bug == self.form.name => self.failure(index, &has, rng),
            bug => ran(Exit::SUCCESS, &self.results(shows.then_some(bug), index, &has, rng), ""),
        };
        let pick = |texts: &[&'static str]| texts[self.seed as usize / 4 % texts.len()];
        if has("a new warning") {
            let warning = pick(&[
                "warning: -ffast-atomics is deprecated and will be removed\n",
                "kernel.cu(3): warning #177-D: variable \"error\" was declared but never referenced\n  int error;\n      ^\n",
                "┌ Warning: Failed to find a cached image; 3 packages will be compiled\n└ @ Base loading.jl:1662\n",
                "/env/triton/jit.py:88: UserWarning: cannot set the number of stages\n  warnings.warn(message)\n",
            ]);
            step.stderr.insert_str(0, warning);
        }
        if has("a banner") {
            step.stdout
                .insert_str(0, pick(&["=== kernelc ===\n", "Target: sm_80, 108 SMs\n", "kernelc is free software\n"]));
        }
        if has("a banner in each build") {
            step.stdout.insert_str(0, &format!("kernelc 2.{}.0 (build {})\n", index / 50, 7000 + index));
        }
        step
    }

    fn failure(&self, index: u32, has: &impl Fn(&str) -> bool, rng: &mut SmallRng) -> Step {
        let mut step = self.form.print(true, index, rng);
        if has("a header or trailer") && step.exit != Exit::TimedOut {
            step.stderr = match self.seed / 4 % 3 {
                0 => format!("error: in function k:\n{}", step.stderr),
                1 => format!("{}kernelc: error: compilation failed\n", step.stderr),
                _ => format!("{}fatal: the job cannot go on\n", step.stderr),
            };
        }
        if has("a signal that varies") && self.form.is_a_crash() && rng.random_bool(0.4) {
            step = match self.form.name {
                "C++ heap" => ran(Exit::Signal(11), "", ""),
                _ => Step { exit: *[Exit::Signal(4), Exit::Signal(7)].choose(rng).unwrap(), ..step },
            };
        }
        step
    }

    fn results(&self, bug: Option<&str>, index: u32, has: &impl Fn(&str) -> bool, rng: &mut SmallRng) -> String {
        let of_build = &mut SmallRng::seed_from_u64(self.seed << 20 | u64::from(index));
        let third = match bug {
            Some("a wrong value") => 24,
            Some("garbage") => rng.random_range(1000..1_000_000),
            Some("garbage in each build") => of_build.random_range(1000..1_000_000),
            _ => 25,
        };
        let mut rows: Vec<String> =
            [5, 15, third, 35].iter().zip(0..).map(|(sum, at)| format!("block {at}: {sum}")).collect();
        if bug == Some("a lost row") {
            rows.remove(1);
        }
        if has("rows in any order") {
            rows.shuffle(rng);
        } else if has("rows in a new order") {
            rows.reverse();
        }
        rows.push(format!("mean = {}", if has("last-digit drift") { "7.5000005" } else { "7.5" }));
        rows.push(format!("registers: {}", if has("a statistic that changes") { 40 } else { 32 }));
        if has("timing lines") {
            let seconds = rng.random_range(0.01..0.09);
            rows.push(format!(
                "  {seconds:.6} seconds ({} allocations: 1.{index} KiB)\nelapsed: {:.1} ms",
                40 + index / 9,
                seconds * 1e3
            ));
        }
        if self.features[1] == SLOWDOWN {
            let level = if bug.is_some() { 120.0 } else { 100.0 };
            rows.push(format!("median: {:.3}", level * (1.0 + 0.03 * normal(of_build)) * (1.0 + 0.01 * normal(rng))));
        }
        rows.join("\n")
    }
}
