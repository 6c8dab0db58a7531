//! The service under load. Give `latency`, `load`, `transfer` or `pages` to measure only that.

#[path = "../tests/support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use bisectrix_engine::history::{History, Revision};
use bisectrix_engine::task::{Attempt, Built, Exit, Fact, Machine, Phase, Step, Task};
use bisectrix_protocol::work::{Finish, Lease};
use chrono::DateTime;
use serde_json::{Value, json};
use support::service::{ADMIN, HTTP, RUNTIME, Server, api_job};
use support::{Desk, Process, culprit, wait_for};

/// A name, what was measured, and the most that it may be.
type Row = (&'static str, f64, f64);
type Measure = fn() -> Vec<Row>;

fn main() -> ExitCode {
    let only: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let parts: [(&str, Measure); 4] = [("latency", latency), ("load", load), ("transfer", transfer), ("pages", pages)];
    println!("| | measured | target |\n| --- | --- | --- |");
    let rows = parts
        .iter()
        .filter(|(name, _)| only.is_empty() || only.iter().any(|only| only == name))
        .flat_map(|(_, part)| part());
    let missed = rows
        .inspect(|(name, value, most)| println!("| {name} | {value:.1} | {most} |"))
        .filter(|(_, value, most)| value > most);
    ExitCode::from(u8::from(missed.count() > 0))
}

fn percentile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

fn peak_megabytes(process: &Process) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.0.id())).unwrap();
    status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok())
        .unwrap()
        * 1024.0
        / 1e6
}

fn latency() -> Vec<Row> {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(40, 65);
    let server = Server::start(&desk.path("service"), &["--workers", "0", "--tasks-per-job", "1"], &[]);
    let _workers = ["one", "two", "three"].map(|name| server.worker(&desk, name, &[]));
    let mut waits = Vec::new();
    for good in &commits[..5] {
        let id = server.submit(&api_job(&desk, good, "main", json!({})));
        assert_eq!(culprit(&server.report(id)), commits[40]);
        let time = |task: &Value, key: &str| DateTime::parse_from_rfc3339(task[key].as_str().unwrap()).unwrap();
        waits.extend(
            server
                .tasks(id)
                .iter()
                .map(|task| (time(task, "started_at") - time(task, "queued_at")).as_seconds_f64() * 1e3),
        );
    }
    vec![("From queued to started on a free worker, median, ms", percentile(waits, 0.5), 100.0)]
}

fn transfer() -> Vec<Row> {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(1, 2);
    let server = Server::start(&desk.path("service"), &["--workers", "0"], &[]);
    let machine = support::gpus::Machine(desk.path("machine"));
    let sender = server.worker(&desk, "sender", &[]);
    let receiver = server.worker(&desk, "receiver", &[&machine.nvidia(0, "Tesla T4").option(), "--jobs", "0"]);
    let build = "cp kernelc \"$PREFIX\"; ! grep -q error kernelc || head -c 1000000000 /dev/urandom > \"$PREFIX/bulk\"";
    let run = "[ $(wc -c < \"$PREFIX/bulk\" || echo 0) != 1000000000 ]";
    let id = server.submit(&api_job(
        &desk,
        &commits[0],
        "main",
        json!({ "gpu": "any", "toolchain": { "build": build, "run": run } }),
    ));
    assert_eq!(culprit(&server.report(id)), commits[1]);
    vec![
        ("Moving a 1 GB build: the sender's peak memory, MB", peak_megabytes(&sender), 100.0),
        ("Moving a 1 GB build: the server's, MB", peak_megabytes(&server.process), 100.0),
        ("Moving a 1 GB build: the receiver's, MB", peak_megabytes(&receiver), 100.0),
    ]
}

/// Every job has a history of its own, with subjects, authors and changed files of a usual size.
fn simulate(lease: &Lease) -> Fact {
    let number = |id: &str| u32::from_str_radix(&id[32..], 16).unwrap();
    let guilty: u32 = lease.job.flags[0].parse().unwrap();
    match &lease.task {
        Task::Resolve(_) => {
            let revision = |at: u32| Revision {
                id: format!("{:032x}{at:08x}", rand::random::<u128>()),
                parents: at.checked_sub(1).into_iter().collect(),
                paths: vec![at % 400, at * 7 % 400],
                boundary: at == 0,
                subject: Some(format!("Lower barriers in loops with a known trip count (#{})", rand::random::<u16>())),
                author: Some(format!("Author Number {}", at % 90)),
                time: Some(1_700_000_000 + i64::from(at) * 3000),
                ..Revision::default()
            };
            let paths = (0..400).map(|file| format!("lib/Target/Kernel/Pass{file}.cpp")).collect();
            Fact::Commits(Arc::new(History {
                revisions: (0..=2048).map(revision).collect(),
                paths,
                bad: 2048,
                ..History::default()
            }))
        }
        Task::Build(build) => Fact::Built(Built {
            key: build.revision.clone(),
            cached: false,
            prebuilt: false,
            is_release: false,
            fresh: true,
            seconds: 1.0,
            packages: BTreeMap::new(),
            content: None,
        }),
        Task::Run(run) => {
            let is_bad = number(&run.stack.layers[0].revision) >= guilty;
            let stderr = if is_bad { "error: cannot select a barrier" } else { "" }.to_owned();
            let step = Step { phase: Phase::Run, exit: Exit::Code(is_bad.into()), stdout: String::new(), stderr };
            Fact::Ran {
                attempts: vec![Attempt { steps: vec![step], seconds: 1.0, passes: None }; run.times as usize],
                machine: Machine::default(),
                setup: None,
            }
        }
    }
}

/// Finishes each task as soon as it has it.
async fn simulated_worker(url: String, token: String, number: usize, finished: Arc<AtomicUsize>) -> Option<()> {
    let post = |path: String| HTTP.post(format!("{url}/api/worker{path}")).bearer_auth(&token);
    let slots = json!([{ "labels": ["cpu", "platform=simulated", "builder=simulated"] }]);
    let hello = json!({ "protocol": 1, "version": "0", "name": "simulated", "instance": number.to_string(), "platform": "", "gpus": [], "slots": slots });
    tokio::time::sleep(Duration::from_millis(number as u64 * 5)).await;
    let worker = post("/hello".into()).json(&hello).send().await.ok()?.json::<Value>().await.ok()?["worker"].clone();
    loop {
        let Ok(lease) =
            post(format!("/{worker}/claim")).json(&json!({ "slot": 0 })).send().await.ok()?.json::<Lease>().await
        else {
            continue;
        };
        let finish =
            Finish { fact: simulate(&lease), seconds: 1.0, last_chunk: Some((0, "a line of the log\n".repeat(20))) };
        let reply = post(format!("/leases/{}/{}/finish", lease.id, lease.attempt)).json(&finish).send().await.ok()?;
        finished.fetch_add(usize::from(reply.status().is_success()), Ordering::Relaxed);
    }
}

fn load() -> Vec<Row> {
    /// A job has about 35, so few have ended by then.
    const TASKS_MEASURED: usize = 15_000;
    let desk = Desk::new();
    let server = Server::start(&desk.path("service"), &["--workers", "0", "--rate", "10000"], &[]);
    let submit = |job: usize| server.submit(&api_job(&desk, "a", "b", json!({ "flags": [(job * 2 + 1).to_string()] })));
    let jobs: Vec<i64> = (0..1000).map(submit).collect();
    let (token, finished) = (server.token("worker"), Arc::new(AtomicUsize::new(0)));
    let workers: Vec<_> = (0..200)
        .map(|number| RUNTIME.spawn(simulated_worker(server.url.clone(), token.clone(), number, finished.clone())))
        .collect();
    wait_for("every job to be past its two ends", || (finished.load(Ordering::Relaxed) > 7000).then_some(()));

    let (started, before, mut reads) = (Instant::now(), finished.load(Ordering::Relaxed), Vec::new());
    while finished.load(Ordering::Relaxed) < before + TASKS_MEASURED {
        let job = jobs[rand::random_range(0..jobs.len())];
        for path in [
            format!("/api/v1/jobs/{job}"),
            format!("/api/v1/jobs/{job}/tasks"),
            "/api/v1/jobs".into(),
            "/api/v1/workers".into(),
        ] {
            let asked = Instant::now();
            assert_eq!(server.get(&path, ADMIN).status, 200);
            reads.push(asked.elapsed().as_secs_f64() * 1e3);
            std::thread::sleep(Duration::from_millis(40));
        }
    }
    let rate = (finished.load(Ordering::Relaxed) - before) as f64 / started.elapsed().as_secs_f64();
    workers.iter().for_each(|worker| worker.abort());
    vec![
        ("200 unpaced workers on 1,000 jobs: time for a thousand tasks, s", 1000.0 / rate, 4.0),
        ("The same: API reads at the 99th percentile, ms", percentile(reads, 0.99), 100.0),
        ("The same: the server's peak memory, MB", peak_megabytes(&server.process), 300.0),
    ]
}

/// One real job on 10,000 commits, and 100,000 copies of its row.
fn pages() -> Vec<Row> {
    let desk = Desk::new();
    let commits = desk.repo.numbered(10_001);
    let database = support::service::postgres(&desk.path("postgres"));
    let server = Server::start(&desk.path("service"), &["--rate", "10000"], &[("DATABASE_URL", &database.url)]);
    let toolchain = json!({ "build": "cp number \"$PREFIX\"", "run": "[ $(cat \"$PREFIX/number\") -lt 7000 ]" });
    let id = server.submit(&api_job(&desk, &commits[0], "main", json!({ "toolchain": toolchain })));
    assert_eq!(culprit(&server.report(id)), commits[7000]);
    let copies = "
        INSERT INTO jobs (spec, contents, recipe, toolchain, good, bad, owner, submitter, wake_at, outcome, report, finished_at)
        SELECT spec, contents, recipe, toolchain, good, bad, owner, submitter, NULL, outcome, report, finished_at
        FROM jobs, generate_series(1, 100000);
        INSERT INTO job_words SELECT id, words || ' ' || md5(id::text) FROM jobs, job_words WHERE id > 1;
        ANALYZE";
    RUNTIME
        .block_on(async { sqlx::raw_sql(copies).execute(&sqlx::PgPool::connect(&database.url).await?).await })
        .unwrap();

    let lists = [
        "",
        "?before=500",
        "?state=running",
        "?state=error",
        "?toolchain=julia",
        "?q=kernelc",
        "?q=nothing+like+it",
        "?q=c4ca42",
    ];
    let others = ["jobs/1", "jobs/1/tasks/3", "new", "workers", "tokens", "login", "setup/github"];
    let slowest = |paths: &[&str]| {
        let time = |path: &str| {
            let asked = Instant::now();
            assert_eq!(server.get(&format!("/{path}"), ADMIN).status, 200);
            asked.elapsed().as_secs_f64() * 1e3
        };
        paths.iter().map(|path| percentile((0..21).map(|_| time(path)).collect(), 0.95)).fold(0.0, f64::max)
    };
    vec![
        ("With 100,000 jobs: the slowest list or search, 95th percentile, ms", slowest(&lists), 100.0),
        ("The same: the slowest other page, a job of 10,000 commits among them, ms", slowest(&others), 100.0),
    ]
}
