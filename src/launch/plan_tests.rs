//! The planner on a simulated clock.

use std::time::{Duration, Instant};

use bisectrix_protocol::queue::{Joined, Need, QueueView};
use clap::Parser;

use super::Planner;
use crate::arguments::{Arguments, Command};
use crate::launch::arguments::Launch;
use crate::launch::{Placed, State, new_name, pools};

const NOTHING: [&str; 0] = [];
const POOLS: &str = r#"pools = [
    { name = "some", gpu = "nvidia" },
    { name = "h100", gpu = "nvidia:sm_90", max_workers = 2, worker = ["--jobs=0"] },
    { name = "mi250", gpu = "amd:gfx90a", worker = ["--label=rocm"] },
    { name = "cpu", max_workers = 2 },
]"#;

struct Cluster {
    planner: Planner<'static>,
    placed: Vec<Placed>,
    queue: QueueView,
    now: Instant,
}

fn labels(text: &str) -> Vec<String> {
    text.split(' ').map(str::to_owned).collect()
}

impl Cluster {
    fn new(cap: &str, needs: &[(&str, usize)]) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, POOLS).unwrap();
        let words = ["bisectrix", "launch", "slurm", "--max-workers", cap, "--pools", file.path().to_str().unwrap()];
        let Command::Launch(command) = Arguments::parse_from(words).command else { unreachable!() };
        let Launch::Slurm { launcher, .. } = Box::leak(command) else { unreachable!() };
        let planner = Planner::new(launcher, pools::load(launcher, &[]).unwrap().leak());
        let mut cluster = Cluster { planner, placed: Vec::new(), queue: QueueView::default(), now: Instant::now() };
        cluster.need(needs);
        cluster
    }

    fn need(&mut self, needs: &[(&str, usize)]) {
        self.queue.needs =
            needs.iter().map(|&(requires, count)| Need { requires: labels(requires), count, newest_job: 1 }).collect();
    }

    /// The pool of each worker that is started, and after a minus sign that of each that is withdrawn.
    fn after(&mut self, seconds: u64) -> Vec<String> {
        self.now += Duration::from_secs(seconds);
        let (placed, mut steps) = (self.placed.clone(), Vec::new());
        let plan = self.planner.plan(&placed, &self.queue, self.now);
        for (pool, need) in plan.start {
            let name = new_name("bisectrix", pool);
            self.planner.record.started(&name, &pool.name, need);
            self.placed.push(Placed { id: name.clone(), name, state: State::Pending("Resources".into()) });
            steps.push(pool.name.clone());
        }
        for worker in plan.withdraw {
            self.planner.record.withdrawn(&worker.name);
            self.placed.retain(|other| other.name != worker.name);
            steps.push(format!("-{}", worker.name.split('-').nth(1).unwrap()));
        }
        steps
    }

    fn newest_joins(&mut self, slot: &str) {
        let worker = self.placed.last_mut().unwrap();
        worker.state = State::Running;
        self.queue.workers.push(Joined { name: worker.name.clone(), slots: vec![labels(slot)], sickness: None });
    }

    fn all_crash(&mut self) {
        self.placed.iter_mut().for_each(|worker| worker.state = State::Ended { crashed: true, how: String::new() });
    }
}

#[test]
fn a_task_goes_to_the_cheapest_pool_that_is_sure_to_suit_it() {
    for (requires, pools) in [
        ("cpu", &["cpu"][..]),
        ("builder=gcc", &["cpu"]),
        ("gpu=any platform=x86_64", &["some"]),
        ("gpu=nvidia:sm_90", &["h100"]),
        ("gpu=nvidia:sm_80", &["some"]),
        ("gpu=amd", &["mi250"]),
        ("rocm cpu", &["mi250"]),
        ("gpu=amd:gfx908", &[]),
        ("gpu=intel", &[]),
        ("rocm gpu=nvidia", &[]),
    ] {
        assert_eq!(Cluster::new("4", &[(requires, 1)]).after(0), pools, "{requires}");
    }
}

#[test]
fn needs_share_the_caps_and_a_worker_on_its_way_is_not_asked_for_twice() {
    let mut cluster = Cluster::new("6", &[("gpu=nvidia:sm_90", 9), ("cpu", 9)]);
    assert_eq!(cluster.after(0), ["h100", "cpu", "h100", "cpu", "some", "some"]);
    assert_eq!(cluster.after(15), NOTHING);

    let mut cluster = Cluster::new("6", &[("cpu", 1)]);
    assert_eq!(cluster.after(0), ["cpu"]);
    cluster.planner = Cluster::new("6", &[]).planner;
    assert_eq!(cluster.after(15), NOTHING);
    cluster.newest_joins("cpu");
    assert_eq!(cluster.after(15), ["cpu"]);
}

#[test]
fn pending_workers_give_way_to_a_need_that_has_none_and_go_when_unwanted() {
    let mut cluster = Cluster::new("2", &[("gpu=amd", 5)]);
    assert_eq!(cluster.after(0), ["mi250", "mi250"]);
    cluster.need(&[("gpu=amd", 5), ("cpu", 1)]);
    assert_eq!(cluster.after(15), NOTHING);
    assert_eq!(cluster.after(120), ["-mi250"]);
    assert_eq!(cluster.after(15), ["cpu"]);
    cluster.newest_joins("cpu");
    cluster.need(&[]);
    assert_eq!(cluster.after(15), NOTHING);
    assert_eq!(cluster.after(120), ["-mi250"]);
}

#[test]
fn an_overdue_worker_keeps_its_place_while_the_next_pool_is_tried() {
    let mut cluster = Cluster::new("4", &[("gpu=nvidia", 1)]);
    assert_eq!(cluster.after(0), ["some"]);
    assert_eq!(cluster.after(15), NOTHING);
    assert_eq!(cluster.after(600), ["h100"]);
    assert!((0..100).all(|_| cluster.after(60).is_empty()));
}

#[test]
fn a_pool_whose_workers_fail_is_given_up_until_a_newer_job_comes() {
    let mut cluster = Cluster::new("3", &[("gpu=amd", 3)]);
    let day = |cluster: &mut Cluster| {
        let started = |_| {
            cluster.all_crash();
            cluster.after(15).len()
        };
        (0..5760).map(started).filter(|&count| count > 0).collect::<Vec<_>>()
    };
    assert_eq!(day(&mut cluster), [3, 1, 1, 1, 1]);
    cluster.queue.needs[0].newest_job = 2;
    assert_eq!(day(&mut cluster), [1]);

    cluster.queue.needs[0].newest_job = 3;
    assert_eq!(cluster.after(15), ["mi250"]);
    cluster.newest_joins("gpu=amd");
    assert_eq!(cluster.after(15), ["mi250", "mi250"]);
}

#[test]
fn a_worker_that_cannot_serve_its_task_sends_it_to_the_next_pool() {
    let mut cluster = Cluster::new("4", &[("builder=clang", 1)]);
    assert_eq!(cluster.after(0), ["cpu"]);
    cluster.newest_joins("cpu builder=gcc");
    assert_eq!(cluster.after(15), ["some"]);
    assert_eq!(cluster.after(60), NOTHING);
}
