//! Builds that are stored and sent as differences.

use std::fs;
use std::path::PathBuf;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::gpus::Machine;
use crate::support::service::{RUNTIME, Server, api_job, send};
use crate::support::{Desk, culprit, wait_for};

/// Each build has the same megabyte of noise, which a run checks.
fn job(desk: &Desk, keys: Value) -> (Vec<String>, Value) {
    fs::write(desk.repo.path.join("bulk"), (0..1 << 20).map(|_| rand::random()).collect::<Vec<u8>>()).unwrap();
    let commits = desk.repo.broken_at(11, 17);
    let build = "cp bulk kernelc number \"$PREFIX\"; cd \"$PREFIX\"; sha1sum bulk > sum";
    let run = "cd \"$PREFIX\"; sha1sum --quiet -c sum || exit 125; sh kernelc";
    let mut job = api_job(desk, &commits[0], "main", keys);
    (job["toolchain"]["build"], job["toolchain"]["run"], job["confidence"]) = (json!(build), json!(run), json!(0.7));
    (commits, job)
}

/// Largest first.
fn objects(desk: &Desk) -> Vec<(u64, PathBuf)> {
    let files = fs::read_dir(desk.path("store")).unwrap().flatten();
    let mut objects: Vec<_> = files.map(|file| (file.metadata().unwrap().len(), file.path())).collect();
    objects.sort_by(|a, b| b.cmp(a));
    objects
}

fn start(desk: &Desk) -> Server {
    Server::start(
        &desk.path("service"),
        &["--workers", "0"],
        &[("BISECTRIX_STORE", desk.path("store").to_str().unwrap())],
    )
}

#[test]
fn differences_reach_another_worker_and_a_damaged_base_costs_only_builds() {
    let desk = Desk::new();
    let ((commits, job), server) = (job(&desk, json!({ "gpu": "any" })), start(&desk));
    let gpu = Machine(desk.path("machine")).nvidia(0, "Tesla T4").option();
    let workers = |round: u8| {
        [
            server.worker(&desk, &format!("builder{round}"), &[]),
            server.worker(&desk, &format!("runner{round}"), &[&gpu, "--jobs", "0"]),
        ]
    };
    let mut first = workers(1);
    let report = server.report(server.submit(&job));
    assert_eq!(culprit(&report), commits[11]);
    let stored = objects(&desk);
    assert!(stored.len() >= 6 && stored[0].0 > 1_000_000 && stored[1].0 < 2000, "{stored:?}");

    for worker in &mut first {
        worker.signal(nix::sys::signal::Signal::SIGTERM);
        worker.exit_code();
    }
    fs::write(&stored[0].1, "not the base").unwrap();
    let _second = workers(2);
    let again = server.report(server.submit(&job));
    assert_eq!((culprit(&again), &again["stats"]["builds"]), (&*commits[11], &report["stats"]["builds"]));
}

#[test]
fn a_worker_that_knows_no_differences_is_given_the_whole_build() {
    let desk = Desk::new();
    let ((commits, mut job), server) = (job(&desk, json!({})), start(&desk));
    let _builder = server.worker(&desk, "builder", &[]);
    assert_eq!(culprit(&server.report(server.submit(&job))), commits[11]);

    let (token, labels) = (server.token("worker"), server.workers()[0]["labels"].clone());
    let platform = labels.as_array().unwrap().iter().find(|label| label.to_string().contains("platform=")).unwrap();
    let slots = json!([{ "labels": ["gpu=any", platform] }]);
    let hello = json!({ "protocol": 1, "version": "0", "name": "old", "instance": "1", "platform": "", "gpus": [], "slots": slots });
    let worker = server.post("/api/worker/hello", &token, &hello).json()["worker"].clone();
    (job["gpu"], job["test"], job["good"], job["bad"]) =
        (json!("any"), json!(commits[11]), Value::Null, json!(commits[11]));
    server.submit(&job);
    let claim = || server.post(&format!("/api/worker/{worker}/claim"), &token, &json!({ "slot": 0 }));
    let lease = wait_for("a run", || Some(claim()).filter(|reply| reply.status == 200)).json();
    let key = lease["task"]["run"]["stack"]["layers"][0]["build"].as_str().unwrap();
    let build = format!("/api/worker/leases/{}/{}/builds/{key}", lease["id"], lease["attempt"]);

    assert!(server.get(&format!("{build}?deltas=true"), &token).json()["base"].is_string());
    let described = server.get(&build, &token).json();
    let archive = RUNTIME.block_on(async {
        server.request(Method::GET, &format!("{build}/archive"), &token).send().await?.bytes().await
    });
    let archive = archive.unwrap();
    assert_eq!(described["hash"], blake3::hash(&archive).to_hex().as_str());
    let tar = bisectrix_archive::Tar::restore(&archive[..], None, u64::MAX, tempfile::tempfile().unwrap()).unwrap();
    tar.unpack(&desk.path("unpacked")).unwrap();
    assert_eq!(fs::read_to_string(desk.path("unpacked/number")).unwrap(), "11");

    // A run's lease has no claim on the builds of other revisions.
    let other = objects(&desk).pop().unwrap().1;
    let other = other.file_name().unwrap().to_str().unwrap().split('-').next().unwrap();
    assert!(other == key || server.get(&format!("{build}/archive?link={other}"), &token).status == 404);
    let place = json!({ "series": "commits", "position": 0 });
    assert_eq!(send(server.request(Method::POST, &format!("{build}/base"), &token).json(&place)).status, 403);
}
