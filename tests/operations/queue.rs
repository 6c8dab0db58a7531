//! A short job beside long ones.

use serde_json::{Value, json};

use crate::support::service::{ADMIN, Server, api_job};
use crate::support::{BUILD, Desk, culprit};

#[test]
fn a_short_job_waits_behind_one_long_build_and_says_so() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(5, 9);
    let server = Server::start(&desk.path("service"), &[], &[]);
    let long = server.submit(&api_job(
        &desk,
        &commits[0],
        "main",
        json!({ "toolchain": { "build": format!("sleep 12; {BUILD}") } }),
    ));
    let started_builds =
        || server.tasks(long).iter().filter(|task| task["kind"] == "build" && task["attempt"] == 1).count();
    server.job_when(long, |_| started_builds() == 2);

    let short = server.submit(&api_job(&desk, &commits[0], "main", json!({ "confidence": 0.7 })));
    let waiting = server.job_when(short, |job| job["wait_seconds"].is_number());
    assert!(waiting["wait_seconds"].as_f64().unwrap() >= 5.0 && waiting["doing"] == json!([]), "{waiting:#}");
    assert!(server.get(&format!("/jobs/{short}"), ADMIN).text.contains("waiting, next in the queue, for about"));
    assert_eq!(culprit(&server.report(short)), commits[5]);

    let start =
        |task: &Value| task["started_at"].as_str().map(|time| chrono::DateTime::parse_from_rfc3339(time).unwrap());
    let own: Vec<_> = server.tasks(short).iter().filter_map(start).collect();
    let between =
        server.tasks(long).iter().filter_map(start).filter(|time| (own[0]..own[own.len() - 1]).contains(time)).count();
    assert_eq!((between, own.len() > 10), (0, true));
}
