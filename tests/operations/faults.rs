//! Many jobs at once, while everything under them fails. `FAULT_JOBS` and `FAULT_SEED` set the size and the order.

use std::fs;
use std::io::Write;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};

use crate::support::github::FakeGithub;
use crate::support::service::{ADMIN, RUNTIME, Server, api_job, postgres, spawn};
use crate::support::{Desk, PROGRAM, Process, bisectrix, culprit, processes_with, reserved_port, tools, wait_for};

const LEASE: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy)]
enum Fault {
    KillWorker,
    KillServer,
    RestartPostgres,
    CutOff,
    FillDisk,
    CorruptBuilds,
}

/// A way to a server that can be cut. Bytes sent while it is cut wait, as they do on a real network.
fn cable(server: &str) -> (String, Arc<AtomicBool>) {
    let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let (url, is_cut) = (format!("http://{}", listener.local_addr().unwrap()), Arc::new(AtomicBool::new(false)));
    let (address, switch) = (server.trim_start_matches("http://").to_owned(), is_cut.clone());
    RUNTIME.spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let (address, is_cut) = (address.clone(), is_cut.clone());
            tokio::spawn(async move {
                let mut far = TcpStream::connect(address).await.ok()?;
                let mut copy = std::pin::pin!(tokio::io::copy_bidirectional(&mut near, &mut far));
                while is_cut.load(Ordering::Relaxed)
                    || tokio::time::timeout(Duration::from_millis(20), &mut copy).await.is_err()
                {
                    if is_cut.load(Ordering::Relaxed) {
                        tokio::time::sleep(Duration::from_millis(20)).await;
                    }
                }
                Some(())
            });
        }
    });
    (url, switch)
}

#[test]
fn every_job_ends_once_with_the_right_culprit() {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (count, mut rng) = (setting("FAULT_JOBS", 10), SmallRng::seed_from_u64(setting("FAULT_SEED", 1)));
    let (desk, github) = (Desk::new(), FakeGithub::start());
    let commits = desk.repo.numbered(33);
    let database = postgres(&desk.path("postgres"));
    let store = desk.path("store").display().to_string();
    let start_server = |number: usize, address: &str| {
        let env = [
            &[("DATABASE_URL", database.url.as_str()), ("BISECTRIX_STORE", &store), ("BISECTRIX_LISTEN", address)][..],
            &github.env(),
        ]
        .concat();
        Server::start(
            &desk.path(&format!("server{number}")),
            &["--workers", "0", "--lease", "3s", "--rate", "10000"],
            &env,
        )
    };
    let mut servers = [0, 1].map(|number| start_server(number, &format!("127.0.0.1:{}", reserved_port())));
    let (token, (cable_url, is_cut)) = (servers[0].token("worker"), cable(&servers[1].url));
    let urls = [servers[0].url.clone(), servers[1].url.clone(), cable_url, servers[0].url.clone()];
    let start_worker = |number: usize| -> Process {
        let home = desk.path(&format!("worker{number}"));
        let mut command = bisectrix(&home);
        if number == 3 {
            // This one's cache is on a small disk of its own.
            command = Command::new(which::which("bwrap").unwrap_or(tools().join("bubblewrap/bin/bwrap")));
            command
                .args(["--die-with-parent", "--dev-bind", "/", "/", "--size", "80000000", "--tmpfs"])
                .arg(home.join("cache/store"));
            command
                .args(["sh", "-c", "echo $$ > \"$BISECTRIX_HOME/pid\"; exec \"$@\"", "sh", PROGRAM])
                .env("BISECTRIX_HOME", &home);
        }
        command.args(["worker", "--server", &urls[number], "--name", &format!("worker{number}")]);
        spawn(command.env("BISECTRIX_TOKEN", &token), &home.join("log"))
    };
    let mut workers = vec![start_worker(0)];

    // Which tasks the random faults hit is left to chance, so one kill is aimed first.
    let stuck =
        servers[0].submit(&api_job(&desk, &commits[0], "main", json!({ "toolchain": { "build": "sleep 86314" } })));
    wait_for("the build", || (processes_with("sleep 86314") > 0).then_some(()));
    workers[0].signal(Signal::SIGKILL);
    workers = (0..3).map(start_worker).collect();
    wait_for("the build to be leased again", || {
        servers[0].tasks(stuck).into_iter().find(|task| task["kind"] == "build" && task["attempt"].as_i64() > Some(1))
    });
    servers[0].post(&format!("/api/v1/jobs/{stuck}/cancel"), ADMIN, &json!({}));
    wait_for("the workers", || (servers[0].workers().len() >= 4).then_some(()));
    workers.push(start_worker(3));

    let mut jobs = Vec::new();
    let mut faults = Vec::new();
    while jobs.len() < count as usize || !faults.is_empty() {
        if faults.is_empty() {
            use Fault::{CorruptBuilds, CutOff, FillDisk, KillServer, KillWorker, RestartPostgres};
            faults = vec![KillWorker, KillWorker, KillServer, RestartPostgres, CutOff, FillDisk, CorruptBuilds];
            faults.shuffle(&mut rng);
        }
        for _ in 0..(count as usize - jobs.len()).min(2) {
            // Jobs share a few recipes, so that they also share builds.
            let guilty = rng.random_range(1..commits.len());
            let build = format!(
                "sleep 0.2{}; cp number \"$PREFIX\"; head -c 200000 /dev/urandom > \"$PREFIX/bulk\"",
                rng.random_range(0..4)
            );
            let run = format!("[ -s \"$PREFIX/bulk\" ] && [ $(cat \"$PREFIX/number\") -lt {guilty} ]");
            let keys = json!({ "toolchain": { "build": build, "run": run }, "issue": format!("gpu-org/kernels#{}", jobs.len() + 1) });
            let job = api_job(&desk, &commits[0], "main", keys);
            let key = jobs.len().to_string();
            let request = || {
                servers[0]
                    .request(reqwest::Method::POST, "/api/v1/jobs", ADMIN)
                    .header("Idempotency-Key", &key)
                    .json(&job)
            };
            let id =
                wait_for("the job to be taken", || crate::support::service::try_send(request())?.json()["id"].as_i64());
            jobs.push((id, guilty));
        }
        sleep(Duration::from_millis(rng.random_range(300..1500)));
        match faults.pop().unwrap() {
            Fault::KillWorker => {
                let number = rng.random_range(0..3);
                workers[number].signal(Signal::SIGKILL);
                // Half the time its machine is gone too.
                if rng.random() {
                    let _ = fs::rename(
                        desk.path(&format!("worker{number}/cache/store")),
                        desk.path(&format!("lost{}", rng.random::<u32>())),
                    );
                }
                workers[number] = start_worker(number);
            }
            Fault::KillServer => {
                let number = rng.random_range(0..2);
                servers[number].process.signal(Signal::SIGKILL);
                servers[number].process.exit_code();
                sleep(Duration::from_millis(rng.random_range(0..1500)));
                servers[number] = start_server(number, urls[number].trim_start_matches("http://"));
            }
            Fault::RestartPostgres => {
                let postmaster = || fs::read_to_string(desk.path("postgres/data/postmaster.pid")).unwrap_or_default();
                let before = postmaster().lines().next().unwrap().to_owned();
                kill(Pid::from_raw(before.parse().unwrap()), Signal::SIGQUIT).unwrap();
                wait_for("Postgres to come back", || {
                    Some(postmaster()).filter(|now| !now.starts_with(&before) && now.contains("ready"))
                });
            }
            Fault::CutOff => {
                is_cut.store(true, Ordering::Relaxed);
                sleep(LEASE + Duration::from_secs(2));
                is_cut.store(false, Ordering::Relaxed);
            }
            Fault::FillDisk => {
                let pid = wait_for("the worker's id", || fs::read_to_string(desk.path("worker3/pid")).ok());
                // Held open and nameless, so that the worker cannot evict it.
                let mut filler = tempfile::tempfile_in(format!(
                    "/proc/{}/root{}",
                    pid.trim(),
                    desk.path("worker3/cache/store").display()
                ))
                .unwrap();
                while filler.write_all(&[1; 1 << 16]).is_ok() {}
                sleep(Duration::from_secs(2));
            }
            Fault::CorruptBuilds => {
                for file in fs::read_dir(&store).unwrap().flatten().filter(|_| rng.random_ratio(1, 3)) {
                    let _ =
                        fs::File::options().write(true).open(file.path()).and_then(|mut file| file.write_all(b"rot"));
                }
            }
        }
    }

    for (id, guilty) in &jobs {
        assert_eq!(culprit(&servers[1].report(*id)), commits[*guilty], "job {id}");
    }
    assert_eq!(
        servers[0].get("/api/v1/jobs?limit=200", ADMIN).json()["jobs"].as_array().unwrap().len(),
        (jobs.len() + 1).min(200)
    );
    wait_for("the comments", || {
        servers[0].get("/metrics", "").text.contains("bisectrix_comments_pending 0").then_some(())
    });
    for (at, (_, guilty)) in jobs.iter().enumerate() {
        let comments = github.comments_on(&format!("gpu-org/kernels#{}", at + 1));
        assert_eq!(
            comments
                .iter()
                .filter(|comment| comment.starts_with("**First bad") && comment.contains(&commits[*guilty]))
                .count(),
            1
        );
    }
    let tasks: Vec<_> = jobs.iter().flat_map(|(id, _)| servers[0].tasks(*id)).collect();
    let with = |part: &str| {
        tasks.iter().filter(|task| task["result"].as_str().is_some_and(|result| result.contains(part))).count()
    };
    let leased_again = tasks.iter().filter(|task| task["attempt"].as_i64() > Some(1)).count();
    println!(
        "{} tasks: {leased_again} leased again, {} faults, {} damaged builds",
        tasks.len(),
        with("a problem of the machine"),
        with("damaged")
    );
}
