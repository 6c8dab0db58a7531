//! One worker, job or build that is stuck does not hold up the rest.

use std::fs::{self, File};
use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::Signal;
use nix::sys::stat::Mode;
use serde_json::{Value, json};

use crate::support::service::{ADMIN, Server, api_job, postgres, spawn, sql};
use crate::support::{Desk, bisectrix, culprit, serve_in_background, wait_for};

/// The name and the folder of a commit's build in a worker's cache.
fn cached_build(cache: PathBuf, commit: &str) -> (String, PathBuf) {
    let has_commit =
        |folder: &PathBuf| fs::read_to_string(folder.join("manifest.json")).is_ok_and(|text| text.contains(commit));
    let folder =
        fs::read_dir(cache.join("store")).unwrap().map(|entry| entry.unwrap().path()).find(has_commit).unwrap();
    (folder.file_name().unwrap().to_str().unwrap().to_owned(), folder)
}

#[test]
fn a_worker_keeps_its_lease_while_it_waits_for_a_lock_or_for_the_disk() {
    const LONGER_THAN_A_LEASE: Duration = Duration::from_secs(7);
    let desk = Desk::new();
    let commits = desk.repo.broken_at(1, 2);
    let server = Server::start(&desk.path("service"), &["--workers=0", "--lease=5s"], &[]);
    let _worker = server.worker(&desk, "worker", &[]);
    let job = api_job(&desk, &commits[0], "main", json!({}));
    server.report(server.submit(&job));
    let (name, folder) = cached_build(desk.path("worker/cache"), &commits[1]);
    fs::remove_dir_all(&folder).unwrap();

    // Reading a named pipe blocks, as reading from a stalled disk does.
    fs::create_dir(&folder).unwrap();
    nix::unistd::mkfifo(&folder.join("manifest.json"), Mode::S_IRWXU).unwrap();
    // Another slot holds this lock while it asks the server about the build.
    let other_slot = File::create(desk.path("worker/cache/locks").join(name)).unwrap();
    other_slot.lock_shared().unwrap();

    let id = server.submit(&job);
    let pipe = File::create(folder.join("manifest.json")).unwrap();
    fs::remove_file(folder.join("manifest.json")).unwrap();
    sleep(LONGER_THAN_A_LEASE);
    drop(pipe);
    server.job_when(id, |job| job["doing"].to_string().contains(&format!("running {}", &commits[1][..12])));
    sleep(LONGER_THAN_A_LEASE);
    drop(other_slot);

    assert_eq!(culprit(&server.report(id)), commits[1]);
    let tasks = server.tasks(id);
    assert!(tasks.iter().all(|task| task["attempt"].as_i64() <= Some(1)), "{tasks:#?}");
}

#[test]
fn a_stopped_worker_does_not_block_another_that_shares_its_home() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(2, 4);
    let server = Server::start(&desk.path("service"), &["--workers=0", "--lease=3s"], &[]);
    desk.write("gate/closed", "");
    let gate = desk.path("gate").display().to_string();
    let start_worker = |name: &str| {
        let mut command = bisectrix(&desk.path("shared-home"));
        command.args(["worker", "--server", &server.url, "--name", name, "--mount", &gate]);
        spawn(command.env("BISECTRIX_TOKEN", server.token("worker")), &desk.path(&format!("{name}.log")))
    };
    // Only the first build meets the closed gate. It never ends, and keeps writing a wrong compiler.
    let build = format!(
        r#"[ -e {gate}/closed ] && while :; do echo stuck; echo true > "$PREFIX/kernelc"; sleep 0.1; done; cp kernelc "$PREFIX""#
    );
    let stopped = start_worker("stopped");
    let id = server.submit(&api_job(&desk, &commits[0], "main", json!({ "toolchain": { "build": build } })));
    let logs = || server.get(&format!("/api/v1/jobs/{id}/logs"), ADMIN).text;
    wait_for("the build", || logs().contains("stuck").then_some(()));
    stopped.signal(Signal::SIGSTOP);
    fs::remove_file(desk.path("gate/closed")).unwrap();

    let _other = start_worker("other");
    assert_eq!(culprit(&server.report(id)), commits[2]);
    stopped.signal(Signal::SIGCONT);
    let again =
        server.report(server.submit(&api_job(&desk, &commits[0], "main", json!({ "toolchain": { "build": build } }))));
    assert_eq!((culprit(&again), &again["stats"]["builds"]), (commits[2].as_str(), &json!(0)));
}

#[test]
fn a_build_that_hangs_is_unbuildable_long_before_the_budget_ends() {
    let desk = Desk::new();
    // Too few commits to be ranked, so the middle one is built first.
    let commits = desk.repo.broken_at(4, 5);
    let hangs = &commits[2];
    let build =
        format!(r#"toolchain.build = '[ $(git rev-parse HEAD) != {hangs} ] || sleep 86315; cp kernelc "$PREFIX"'"#);
    let report = desk.bisect(&commits[0], "main", &format!("budget = '3m'\n{build}"));
    assert_eq!(culprit(&report), commits[4]);
    let trial = report["trials"].as_array().unwrap().iter().find(|trial| trial["revision"] == **hangs).unwrap();
    assert!(trial["verdict"] == "unbuildable" && trial["detail"].to_string().contains("the build hangs"), "{trial}");
}

#[test]
fn a_version_with_a_nul_in_it_is_stored_like_any_other() {
    let desk = Desk::new();
    let server = Server::start(&desk.path("service"), &[], &[]);
    let nothing_there = serve_in_background(axum::Router::new());
    let release = |version| json!({ "version": version, "url": nothing_there });
    let releases = format!("cat <<'END'\n{}\nEND", json!({ "releases": [release("1.0"), release("1.1\0")] }));
    let report =
        server.report(server.submit(&json!({ "toolchain": { "releases": releases, "run": "true" }, "good": "1.0" })));
    assert!(report["reason"].as_str().unwrap().contains("its archive is missing"), "{report:#}");
}

#[test]
fn a_job_whose_decision_meets_an_sql_error_is_ended_or_postponed() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(1, 3);
    let database = postgres(&desk.path("postgres"));
    let server = Server::start(&desk.path("service"), &[], &[("DATABASE_URL", &database.url)]);
    // Job 1 meets an error that lasts. Jobs 2 to 7, more than there are deciders, meet one that may pass.
    sql(
        &database,
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             IF NEW.job_id = 1 THEN RAISE data_exception; END IF;
             IF NEW.job_id <= 7 THEN RAISE lock_not_available; END IF;
             RETURN NEW;
         END $$;
         CREATE TRIGGER refuse BEFORE INSERT ON tasks FOR EACH ROW EXECUTE FUNCTION refuse()",
    );
    let job = api_job(&desk, &commits[0], "main", json!({}));
    let ids: Vec<i64> = (1..=8).map(|_| server.submit(&job)).collect();

    assert_eq!(culprit(&server.report(ids[7])), commits[1]);
    let ended = server.report(ids[0]);
    assert_eq!((&ended["outcome"], &ended["error"]), (&json!("error"), &json!("infrastructure")));
    assert_eq!(server.job(ids[1])["report"], Value::Null);
    sql(&database, "DROP TRIGGER refuse ON tasks");
    assert_eq!(culprit(&server.report(ids[1])), commits[1]);
}
