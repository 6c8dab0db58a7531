//! A job's way through the service, and the service's own life.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::github::{FakeGithub, Hiccup};
use crate::support::service::{ADMIN, Server, api_job};
use crate::support::{BREAKS, Desk, WORKS, culprit, processes_with, wait_for};

#[test]
fn a_job_goes_from_the_api_through_postgres_and_a_worker_to_one_comment() {
    let (desk, github) = (Desk::new(), FakeGithub::start());
    let good = desk.repo.line([WORKS; 5]).remove(0);
    let guilty = desk.repo.commit("Make @cuda `faster` (#12)", &[("kernelc", BREAKS)]);
    desk.repo.line([BREAKS; 3]);
    github.memory().hiccups.push(Hiccup::LoseReply);
    let server = Server::start(&desk.path("service"), &[], &github.env());

    let id = server.submit(&api_job(&desk, &good, "main", json!({ "issue": "gpu-org/kernels#7" })));
    let served = server.report(id);
    assert_eq!(culprit(&served), guilty);
    // How often each revision was run depends on measured times, and the answer does not.
    let answer = |mut report: Value| {
        (report["stats"], report["changes"][0]["confidence"]) = (report["stats"]["builds"].clone(), json!(null));
        report["trials"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|trial| *trial = json!([trial["revision"], trial["verdict"]]));
        report
    };
    assert_eq!(answer(served), answer(desk.bisect(&good, "main", "")));

    wait_for("the outbox to empty", || {
        server.get("/metrics", "").text.contains("bisectrix_comments_pending 0").then_some(())
    });
    let [comment] = &github.comments_on("gpu-org/kernels#7")[..] else { panic!("there is not exactly one comment") };
    assert!(comment.starts_with("**First bad commit of `kernelc`") && comment.contains(&guilty), "{comment}");
    assert!(comment.contains("``Make @cuda `faster` (#12)``"), "{comment}");
    server.stop();
}

#[test]
fn the_first_start_shows_an_admin_token_once() {
    let desk = Desk::new();
    let start = || Server::start(&desk.path("service"), &["--workers", "0"], &[("BISECTRIX_ADMIN_TOKEN", "")]);
    let shown = |server: &Server| {
        std::fs::read_to_string(&server.log)
            .unwrap()
            .split_whitespace()
            .find(|word| word.starts_with("bsx_"))
            .map(str::to_owned)
    };
    let server = start();
    let token = shown(&server).unwrap();
    server.stop();
    let server = start();
    assert_eq!((shown(&server), server.get("/api/v1/tokens", &token).status), (None, 200));
}

#[test]
fn a_killed_server_leaves_nothing_running_and_its_job_goes_on_after_a_restart() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(5, 9);
    let options = ["--lease", "2s"];
    let server = Server::start(&desk.path("service"), &options, &[]);
    let id = server.submit(&api_job(
        &desk,
        &commits[0],
        "main",
        json!({ "toolchain": { "build": "sleep 0.5; cp kernelc \"$PREFIX\"" } }),
    ));
    wait_for("some progress", || (server.tasks(id).len() > 4).then_some(()));
    server.process.signal(Signal::SIGKILL);
    let postmaster = desk.path("service/postgres/data/postmaster.pid");
    wait_for("its children to end", || (processes_with(&server.url) == 0 && !postmaster.exists()).then_some(()));

    let server = Server::start(&desk.path("service"), &options, &[]);
    assert_eq!(culprit(&server.report(id)), commits[5]);
}

#[test]
fn a_backup_restores_into_a_new_home() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(1, 3);
    let server = Server::start(&desk.path("home"), &[], &[]);
    let id = server.submit(&api_job(&desk, &commits[0], "main", json!({})));
    let (report, user) = (server.report(id), server.token("user"));
    // Else the restored service would count on this worker until its silence is noticed.
    server.post(&format!("/api/v1/workers/{}/drain", server.workers()[0]["id"]), ADMIN, &json!({}));
    assert_eq!(desk.call(&["database", "backup", "saved.dump"]).status, 0);
    assert_eq!(desk.call(&["database", "restore", "saved.dump"]).status, 3, "it restored over a database in use");
    server.stop();

    let restore = crate::support::bisectrix(&desk.path("new"))
        .args(["database", "restore"])
        .arg(desk.path("saved.dump"))
        .status();
    assert!(restore.unwrap().success());
    let server = Server::start(&desk.path("new"), &[], &[]);
    assert_eq!(server.get(&format!("/api/v1/jobs/{id}"), &user).json()["report"], report);
    // The store of builds was left behind, and they are made again.
    let again = server.post(&format!("/api/v1/jobs/{id}/retry"), ADMIN, &json!({})).json()["id"].as_i64().unwrap();
    assert_eq!(culprit(&server.report(again)), commits[1]);
}

#[test]
fn old_logs_and_surplus_builds_are_deleted_and_the_report_stays() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(2, 5);
    let server = Server::start(&desk.path("service"), &[], &[]);
    let build = "cp kernelc \"$PREFIX\"; head -c 100000 /dev/urandom > \"$PREFIX/bulk\"";
    let id = server.submit(&api_job(&desk, &commits[0], "main", json!({ "toolchain": { "build": build } })));
    let report = server.report(id);
    let has_logs =
        |server: &Server| server.get(&format!("/api/v1/jobs/{id}/logs"), ADMIN).text.contains("cannot select");
    let stored = || std::fs::read_dir(desk.path("service/builds")).unwrap().count();
    assert!(has_logs(&server) && stored() == 4);
    server.stop();

    std::thread::sleep(std::time::Duration::from_secs(1));
    let server =
        Server::start(&desk.path("service"), &["--keep-logs", "1s", "--store-size", "250kB", "--log-json"], &[]);
    wait_for("the sweep", || (!has_logs(&server) && stored() == 2).then_some(()));
    assert_eq!(server.report(id), report);
    let log = std::fs::read_to_string(&server.log).unwrap();
    assert!(
        log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok_and(|entry| entry["level"].is_string())),
        "{log}"
    );
}
