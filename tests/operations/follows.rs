//! Toolchains that are built before any job needs them.

use serde_json::{Value, json};

use crate::support::service::{ADMIN, Server, api_job};
use crate::support::{BREAKS, Desk, culprit, wait_for};

fn follow(server: &Server, job: &Value, mut keys: Value) -> i64 {
    keys["toolchain"] = job["toolchain"].clone();
    let reply = server.post("/api/v1/follows", ADMIN, &keys);
    assert_eq!(reply.status, 201, "{}", reply.text);
    reply.json()["id"].as_i64().unwrap()
}

fn follow_when(server: &Server, id: i64, is_ready: impl Fn(&Value) -> bool) -> Value {
    wait_for("the follow", || Some(server.get(&format!("/api/v1/follows/{id}"), ADMIN).json()).filter(&is_ready))
}

fn has_built(count: usize) -> impl Fn(&Value) -> bool {
    move |follow| follow["built"] == count && follow["total"] == count
}

#[test]
fn a_followed_toolchain_answers_with_no_build_and_keeps_up_across_a_restart_until_it_is_stopped() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(13, 24);
    let server = Server::start(&desk.path("service"), &[], &[]);
    desk.job(&commits[0], "main", "");
    let started = server.client(&desk, ADMIN, &["follow", "bisect.toml", "--since", &commits[2], "--json"]).json();
    let id = started["id"].as_i64().unwrap();
    follow_when(&server, id, has_built(22));
    assert_eq!(server.get("/api/v1/jobs", ADMIN).json()["jobs"], json!([]));
    assert!(server.get("/follows", ADMIN).text.contains("22 of 22 commits are built"));

    desk.job(&commits[2], "main", "");
    let report = server.client(&desk, ADMIN, &["submit", ".", "--wait", "--json"]).json();
    assert_eq!((culprit(&report), &report["stats"]["builds"]), (&*commits[13], &json!(0)));

    server.stop();
    desk.repo.commit("Go on", &[("kernelc", BREAKS), ("number", "24")]);
    let server = Server::start(&desk.path("service"), &[], &[]);
    follow_when(&server, id, has_built(23));
    let user = server.token("user");
    assert_eq!(server.post(&format!("/api/v1/follows/{id}/stop"), &user, &json!({})).status, 403);
    assert!(server.client(&desk, ADMIN, &["follow", "--stop", &id.to_string()]).stdout.contains("stopped"));
    assert!(server.client(&desk, &user, &["follow"]).stdout.contains("23 of 23 built"));
}

#[test]
fn a_follow_takes_the_commits_that_it_is_told_to_and_names_what_is_wrong() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(4, 10);
    desk.repo.git(&["branch", "stable", &commits[6]]);
    let server = Server::start(&desk.path("service"), &[], &[]);
    let job =
        api_job(&desk, "", "", json!({ "toolchain": { "build": "[ $(cat number) != 3 ] && cp kernelc $PREFIX" } }));
    let (since, counts) =
        (&commits[0], |follow: &Value| ["total", "built", "failed"].map(|key| follow[key].as_i64().unwrap()));
    for (keys, expected) in [
        (json!({ "since": since, "every": 3 }), [4, 3, 1]),
        (json!({ "since": since, "paths": ["kernelc"] }), [2, 2, 0]),
        (json!({ "since": "2023-11-14", "branch": "stable" }), [7, 6, 1]),
    ] {
        follow_when(&server, follow(&server, &job, keys), |follow| counts(follow) == expected);
    }
    for (keys, cause) in [
        (json!({ "since": "v9" }), "has no revision v9"),
        (json!({ "since": since, "paths": ["lib/"] }), "no commit of HEAD has lib/"),
    ] {
        follow_when(&server, follow(&server, &job, keys), |follow| follow["error"].to_string().contains(cause));
    }
    for (request, cause) in [
        (json!({ "toolchain": "llvm", "since": "--all" }), "give a revision"),
        (json!({ "toolchain": "llvm", "since": "main", "every": 0 }), "`every` is 0"),
        (json!({ "toolchain": "nvrtc", "since": "main" }), "has no `git`"),
        (json!({ "toolchain": "triton", "since": "main" }), "a package is built separately"),
    ] {
        let reply = server.post("/api/v1/follows", ADMIN, &request);
        assert!(reply.status == 422 && reply.text.contains(cause), "{}", reply.text);
    }
}

#[test]
fn a_follow_s_build_gives_way_to_a_job_and_goes_on_after_it() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(2, 4);
    let server = Server::start(&desk.path("service"), &[], &[]);
    let endless = api_job(&desk, "", "", json!({ "toolchain": { "build": "sleep 3600" } }));
    follow(&server, &endless, json!({ "since": commits[0] }));
    let is_building =
        || json!(server.workers()).to_string().contains(&format!("building {}, for a follow", &commits[3][..12]));
    wait_for("the follow's build", || is_building().then_some(()));
    assert_eq!(culprit(&server.report(server.submit(&api_job(&desk, &commits[0], "main", json!({}))))), commits[2]);
    wait_for("the follow's build", || is_building().then_some(()));
}

#[test]
fn a_follow_stays_within_the_store_and_still_builds_new_commits() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(9, 20);
    let server = Server::start(&desk.path("service"), &["--store-size", "1MB"], &[]);
    let job = api_job(&desk, "", "", json!({ "toolchain": { "build": "head -c 100000 /dev/urandom > $PREFIX/bulk" } }));
    let id = follow(&server, &job, json!({ "since": commits[0] }));
    follow_when(&server, id, |follow| follow["built"] == 7);
    let newest = (0..6).map(|number| desk.repo.commit("Go on", &[("more", &number.to_string())])).last().unwrap();
    let builds = || std::fs::read_to_string(&server.log).unwrap().matches("building ").count();
    wait_for("the new commits", || (builds() == 13).then_some(()));
    let is_thinned = |follow: &Value| follow["total"] == 26 && follow["built"] == 9;
    assert!(follow_when(&server, id, is_thinned)["bytes"].as_u64().unwrap() <= 1_000_000);
    let tested = api_job(&desk, &newest, &newest, json!({ "toolchain": job["toolchain"], "test": newest }));
    assert_eq!((&server.report(server.submit(&tested))["stats"]["builds"], builds()), (&json!(0), 13));
}

#[test]
fn a_follow_does_not_start_again_while_its_machine_measures_time() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(1, 2);
    let server = Server::start(&desk.path("service"), &["--workers", "0"], &[]);
    let _worker = server.worker(&desk, "both", &["--jobs", "2"]);
    follow(
        &server,
        &api_job(&desk, "", "", json!({ "toolchain": { "build": "sleep 3600" } })),
        json!({ "since": "main" }),
    );
    let is_building = || json!(server.workers()).to_string().contains("for a follow");
    wait_for("the follow's build", || is_building().then_some(()));
    let timed = json!({ "toolchain": { "run": "sleep 3600" }, "check": { "metric": "took (.+) ms" } });
    let id = server.submit(&api_job(&desk, &commits[0], "main", timed));
    let is_measuring = || server.tasks(id).iter().any(|task| task["kind"] == "run" && task["state"] == "leased");
    wait_for("the measurement", || (is_measuring() && !is_building()).then_some(()));
    for _ in 0..15 {
        std::thread::sleep(std::time::Duration::from_millis(200));
        assert!(!is_building());
    }
    server.post(&format!("/api/v1/jobs/{id}/cancel"), ADMIN, &json!({}));
    wait_for("the follow's build", || is_building().then_some(()));
}
