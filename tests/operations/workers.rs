//! Separate workers: leases, stopping, and sharing the work.

use nix::sys::signal::Signal;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::service::{ADMIN, Server, api_job, send};
use crate::support::{Desk, culprit, processes_with, wait_for};

fn bare_server(desk: &Desk, options: &[&str]) -> Server {
    Server::start(&desk.path("service"), &[&["--workers", "0"], options].concat(), &[])
}

/// A job whose builds wait for as long as this many seconds, which also marks their processes.
fn slow_job(desk: &Desk, good: &str, seconds: &str) -> Value {
    api_job(
        desk,
        good,
        "main",
        json!({ "toolchain": { "build": format!("echo started; sleep {seconds}; cp kernelc \"$PREFIX\"") } }),
    )
}

#[test]
fn a_worker_of_another_protocol_is_told_so() {
    let desk = Desk::new();
    let server = bare_server(&desk, &[]);
    let reply = server.post("/api/worker/hello", &server.token("worker"), &json!({ "protocol": 99, "shape": "new" }));
    assert!(
        reply.status == 400 && reply.text.contains("protocol 99") && reply.text.contains("upgrade the server"),
        "{}",
        reply.text
    );
    let refused = server.client(&desk, "guess", &["worker"]);
    assert!(refused.status == 3 && refused.stderr.contains("unknown or revoked"), "{}", refused.stderr);
}

#[test]
fn a_worker_that_knows_no_stacks_gets_only_what_it_can_read() {
    let desk = Desk::new();
    let (server, slots) = (bare_server(&desk, &[]), json!([{ "labels": ["cpu"] }]));
    let token = server.token("worker");
    let hello = json!({ "protocol": 1, "version": "0", "name": "old", "instance": "1", "platform": "", "gpus": [], "slots": slots });
    let worker = server.post("/api/worker/hello", &token, &hello).json()["worker"].clone();
    let job = |packages: &[&str]| json!({ "toolchain": "julia", "repro": "r.jl", "contents": { "r.jl": "" }, "bad": "1.9", "packages": packages });
    let with_packages = server.submit(&job(&["CUDA"]));
    server.job_when(with_packages, |job| job["waiting_for"].to_string().contains("knows layers and packages"));
    server.submit(&job(&[]));
    let lease = server.post(&format!("/api/worker/{worker}/claim"), &token, &json!({ "slot": 0 })).json();
    let keys: Vec<&String> = lease["job"]["toolchain"]["recipe"].as_object().unwrap().keys().collect();
    let known =
        "description extends conda pypi git tag build incremental prebuilt smoke compile run env helpers python";
    assert!(keys.iter().all(|key| known.split(' ').any(|known| known == *key)), "{keys:?}");
    assert_eq!((&lease["task"], &lease["job"]["packages"]), (&json!({ "resolve": "releases" }), &json!(null)));
}

#[test]
fn a_late_worker_is_fenced_out_and_a_task_that_loses_every_worker_ends_its_job() {
    let desk = Desk::new();
    let server = bare_server(&desk, &["--lease", "1s"]);
    let (token, stranger) = (server.token("worker"), server.token("worker"));
    let hello = json!({ "protocol": 1, "version": "0", "name": "mute", "instance": "1", "platform": "", "gpus": [], "slots": [{ "labels": ["cpu"] }] });
    let worker = server.post("/api/worker/hello", &token, &hello).json()["worker"].clone();
    let id = server.submit(&api_job(&desk, "a", "b", json!({})));
    let claim = || {
        let lease = server.post(&format!("/api/worker/{worker}/claim"), &token, &json!({ "slot": 0 })).json();
        format!("/api/worker/leases/{}/{}", lease["id"], lease["attempt"])
    };
    let (first, second) = (claim(), claim());
    let finish = json!({ "fact": { "refused": "too late" }, "seconds": 1 });
    assert_eq!(server.post(&format!("{first}/finish"), &token, &finish).status, 409);
    assert_eq!(server.post(&format!("{second}/finish"), &stranger, &finish).status, 409);
    assert!(
        [403, 409].contains(&send(server.request(Method::GET, &format!("{second}/builds/ab/archive"), &token)).status)
    );
    (0..3).for_each(|_| drop(claim()));
    let report = server.report(id);
    assert!(report["outcome"] == "error" && report["reason"].as_str().unwrap().contains("5 workers"), "{report}");
}

#[test]
fn logs_arrive_while_a_task_runs_and_cancelling_ends_its_processes() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(1, 3);
    let server = Server::start(&desk.path("service"), &[], &[]);
    let id = server.submit(&slow_job(&desk, &commits[0], "86311"));
    wait_for("the log", || {
        server.get(&format!("/api/v1/jobs/{id}/logs"), ADMIN).text.contains("started").then_some(())
    });
    assert_eq!(server.job(id)["doing"], json!([format!("building {}", &commits[2][..12])]));
    assert!(server.client(&desk, ADMIN, &["cancel", &id.to_string()]).stdout.contains("Cancelled"));
    wait_for("the build to end", || (processes_with("sleep 86311") == 0).then_some(()));
}

#[test]
fn on_sigterm_a_worker_finishes_a_short_task_and_hands_back_a_long_one() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(1, 3);
    let server = bare_server(&desk, &["--lease", "1h"]);
    for (name, seconds, grace, state) in
        [("patient", "2.01", "--grace=2m", "done"), ("hasty", "86312", "--grace=0s", "queued")]
    {
        let mut worker = server.worker(&desk, name, &[grace]);
        let id = server.submit(&slow_job(&desk, &commits[0], seconds));
        wait_for("the build", || (processes_with(&format!("sleep {seconds}")) > 0).then_some(()));
        worker.signal(Signal::SIGTERM);
        assert_eq!((worker.exit_code(), &server.tasks(id)[1]["state"]), (Some(0), &json!(state)));
        assert!(server.workers().is_empty());
        server.post(&format!("/api/v1/jobs/{id}/cancel"), ADMIN, &json!({}));
    }
}

#[test]
fn a_task_that_is_handed_back_keeps_its_place_in_the_queue() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(1, 3);
    let server = bare_server(&desk, &["--lease", "1h"]);
    let id = server.submit(&slow_job(&desk, &commits[0], "86313"));
    let builds_taken_by = |name: &str, slots: usize| {
        let mut worker = server.worker(&desk, name, &[&format!("--jobs={slots}"), "--grace=0s"]);
        let taken = wait_for("its builds", || {
            let leased =
                server.tasks(id).into_iter().filter(|task| task["kind"] == "build" && task["state"] == "leased");
            Some(leased.map(|task| task["id"].clone()).collect::<Vec<_>>()).filter(|taken| taken.len() == slots)
        });
        worker.signal(Signal::SIGTERM);
        assert_eq!(worker.exit_code(), Some(0));
        taken
    };
    // With two slots, one decision queues the builds of both ends.
    let both = builds_taken_by("wide", 2);
    for name in ["first", "second", "third"] {
        assert_eq!(builds_taken_by(name, 1), both[..1], "the {name} worker");
    }
}

#[test]
fn builds_travel_to_the_worker_with_the_label_and_a_damaged_one_is_made_again() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(2, 5);
    let server = bare_server(&desk, &[]);
    let builder = server.worker(&desk, "builder", &[]);
    let build = "cp kernelc \"$PREFIX/real\"; ln -s real \"$PREFIX/kernelc\"";
    let job = |label: &str| {
        api_job(&desk, &commits[0], "main", json!({ "labels": [label], "toolchain": { "build": build } }))
    };
    let id = server.submit(&job("first"));
    assert_eq!(
        server.job_when(id, |job| !job["waiting_for"].is_null())["waiting_for"],
        "a worker with the label first"
    );
    let first = server.worker(&desk, "first", &["--label", "first"]);
    assert_eq!(culprit(&server.report(id)), commits[2]);
    assert!(
        server.tasks(id).iter().all(|task| task["kind"] != "run" || task["attempt"] == 0 || task["worker"] == "first")
    );

    drop((builder, first));
    for file in std::fs::read_dir(desk.path("service/builds")).unwrap() {
        std::fs::write(file.unwrap().path(), "rot").unwrap();
    }
    let _second = server.worker(&desk, "second", &["--label", "second"]);
    let id = server.submit(&job("second"));
    assert_eq!(culprit(&server.report(id)), commits[2]);
    assert!(server.get(&format!("/api/v1/jobs/{id}/logs"), ADMIN).text.contains("the stored build is damaged"));
}

#[test]
fn a_small_job_is_not_starved_by_a_large_one() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(39, 41);
    let server = Server::start(&desk.path("service"), &[], &[]);
    let large = server.submit(&slow_job(&desk, &commits[0], "3"));
    server.job_when(large, |job| job["state"] == "running");
    let small = server.submit(&api_job(&desk, &commits[38], "main", json!({})));
    assert_eq!(culprit(&server.report(small)), commits[39]);
    assert_eq!(server.job(large)["state"], "running");
}

#[test]
fn speculation_gives_way_to_another_job_and_a_drained_worker_gets_nothing() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(8, 10);
    let server = bare_server(&desk, &[]);
    let _workers = [server.worker(&desk, "drained", &[]), server.worker(&desk, "wide", &["--jobs", "3"])];
    assert_eq!(
        server.post(&format!("/api/v1/workers/{}/drain", server.workers()[0]["id"]), ADMIN, &json!({})).status,
        204
    );
    let build = format!(
        "git rev-parse HEAD | grep -q -e {} -e {} || sleep 86313; cp kernelc \"$PREFIX\"",
        commits[0], commits[9]
    );
    let greedy = server.submit(&api_job(&desk, &commits[0], "main", json!({ "toolchain": { "build": build } })));
    server.job_when(greedy, |job| job["doing"].as_array().unwrap().len() == 3);

    let late = server.submit(&api_job(&desk, &commits[7], &commits[8], json!({})));
    assert_eq!(culprit(&server.report(late)), commits[8]);
    assert!([greedy, late].iter().flat_map(|&id| server.tasks(id)).all(|task| task["worker"] != "drained"));
}
