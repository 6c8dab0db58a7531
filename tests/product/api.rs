//! The REST API and its command-line client.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::github::FakeGithub;
use crate::support::service::{ADMIN, Reply, Server, api_job, send};
use crate::support::{Desk, culprit};

fn named_job() -> Value {
    json!({ "toolchain": "nvrtc", "good": "12.0", "repro": "k.cu", "contents": { "k.cu": "text" } })
}

fn with(mut job: Value, key: &str, value: Value) -> Value {
    job[key] = value;
    job
}

fn idle_server(desk: &Desk, options: &[&str], env: &[(&str, &str)]) -> Server {
    Server::start(&desk.path("service"), &[&["--workers", "0"], options].concat(), env)
}

#[track_caller]
fn refused(reply: Reply, status: u16, part: &str) {
    assert_eq!(reply.status, status, "{}", reply.text);
    assert_eq!(reply.headers["content-type"], "application/problem+json");
    assert!(reply.json()["detail"].as_str().unwrap().contains(part), "{part:?} is not in {}", reply.text);
}

#[test]
fn each_role_may_do_its_own_part() {
    let desk = Desk::new();
    let server = idle_server(&desk, &[], &[]);
    let (user, other, worker) = (server.token("user"), server.token("user"), server.token("worker"));
    refused(server.get("/api/v1/jobs", ""), 401, "token");
    refused(server.get("/api/v1/jobs", "guess"), 401, "unknown");
    refused(server.get("/api/v1/jobs", &worker), 403, "worker");
    refused(server.post("/api/worker/hello", &user, &json!({})), 403, "worker");
    refused(server.post("/api/v1/tokens", &user, &json!({ "role": "admin" })), 403, "admin");
    refused(server.post("/api/v1/jobs", &user, &api_job(&desk, "a", "b", json!({}))), 403, "recipe");

    let id = server.post("/api/v1/jobs", &user, &named_job()).json()["id"].clone();
    assert_eq!(server.get(&format!("/api/v1/jobs/{id}"), &other).status, 200);
    refused(server.post(&format!("/api/v1/jobs/{id}/cancel"), &other, &json!({})), 403, "submitter");
    refused(server.post(&format!("/api/v1/jobs/{id}/retry"), &user, &json!({})), 409, "not finished");
    assert_eq!(
        server.post(&format!("/api/v1/jobs/{id}/cancel"), &user, &json!({})).json()["report"]["outcome"],
        "cancelled"
    );

    let listed = server.get("/api/v1/tokens", ADMIN);
    assert!(!listed.text.contains(&user));
    server.post(&format!("/api/v1/tokens/{}/revoke", listed.json()[1]["id"]), ADMIN, &json!({}));
    refused(server.get("/api/v1/jobs", &user), 401, "revoked");
    server.stop();
    let stored = walkdir::WalkDir::new(desk.path("service/postgres"))
        .into_iter()
        .flatten()
        .filter_map(|file| std::fs::read(file.path()).ok());
    assert!(
        !stored.into_iter().any(|bytes| String::from_utf8_lossy(&bytes).contains(&other)),
        "a token is stored in the clear"
    );
}

#[test]
fn a_public_server_still_hides_private_repositories() {
    let (desk, github) = (Desk::new(), FakeGithub::start());
    let server = idle_server(&desk, &["--public"], &github.env());
    let on = |issue: &str| with(named_job(), "issue", json!(issue));
    let (open, secret) = (server.submit(&on("gpu-org/kernels#1")), server.submit(&on("gpu-org/secret#1")));
    refused(server.post("/api/v1/jobs", ADMIN, &on("stranger/repo#1")), 403, "BISECTRIX_GITHUB_ALLOW");
    refused(server.post("/api/v1/jobs", "", &named_job()), 401, "token");
    for token in ["", &server.token("user")] {
        let jobs = server.get("/api/v1/jobs", token).json()["jobs"].clone();
        assert_eq!((jobs.as_array().unwrap().len(), &jobs[0]["id"]), (1, &json!(open)));
        for route in ["", "/logs", "/tasks", "/events"] {
            refused(server.get(&format!("/api/v1/jobs/{secret}{route}"), token), 404, "job");
        }
    }
    assert_eq!(server.job(secret)["issue"], "gpu-org/secret#1");
}

#[test]
fn bad_requests_and_those_past_a_limit_are_refused_by_name() {
    let desk = Desk::new();
    let server = idle_server(&desk, &["--active-jobs", "2"], &[]);
    let many: serde_json::Map<String, Value> = (0..1001).map(|number| (number.to_string(), json!(""))).collect();
    for (key, value, part) in [
        ("flgas", json!([]), "did you mean `flags`"),
        ("good", json!(1.10), "string"),
        ("good", json!("a\0b"), "`good`"),
        ("toolchain", json!("nvrtx"), "did you mean `nvrtc`"),
        ("repro", json!("other.cu"), "missing"),
        ("contents", json!({ "k.cu": "", "../escape": "" }), "not allowed"),
        ("contents", json!({ "k.cu": "", "/etc/passwd": "" }), "not allowed"),
        ("contents", json!({ "k.cu": { "base64": "!" } }), "base64"),
        ("contents", json!(many), "the limit is 1000"),
        ("issue", json!("../../user#1"), "owner/repo#12"),
    ] {
        refused(server.post("/api/v1/jobs", ADMIN, &with(named_job(), key, value)), 422, part);
    }
    refused(send(server.request(Method::POST, "/api/v1/jobs", ADMIN).body("{")), 400, "not JSON");
    refused(server.get("/api/v1/jobs/first", ADMIN), 400, "first");
    refused(server.get("/api/v1/jobs?toolchain=%00", ADMIN), 422, "NUL");
    refused(server.get("/api/v1/nothing", ADMIN), 404, "no route");

    // The answer comes before any of the body is sent.
    let mut raw = std::net::TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    std::io::Write::write_all(
        &mut raw,
        b"POST /api/v1/jobs HTTP/1.1\r\nHost: x\r\nConnection: close\r\nContent-Length: 99000000\r\n\r\n",
    )
    .unwrap();
    let answer = std::io::read_to_string(raw).unwrap();
    assert!(answer.starts_with("HTTP/1.1 413") && answer.contains("48 MiB"), "{answer}");

    let user = server.token("user");
    assert!((0..2).all(|_| server.post("/api/v1/jobs", &user, &named_job()).status == 201));
    refused(server.post("/api/v1/jobs", &user, &named_job()), 429, "2 active jobs");
}

#[test]
fn a_caller_over_the_request_rate_does_not_slow_another() {
    let desk = Desk::new();
    let server = idle_server(&desk, &["--rate", "1"], &[]);
    let user = server.token("user");
    let slowed = (0..200).map(|_| server.get("/api/v1/workers", &user)).find(|reply| reply.status != 200).unwrap();
    assert!(slowed.headers.contains_key("retry-after"));
    refused(slowed, 429, "1 requests a second");
    assert_eq!(server.get("/api/v1/workers", ADMIN).status, 200);
}

#[test]
fn submission_is_idempotent_and_lists_are_paged_and_filtered() {
    let desk = Desk::new();
    let server = idle_server(&desk, &[], &[]);
    let keyed = |job: &Value| {
        send(server.request(Method::POST, "/api/v1/jobs", ADMIN).header("Idempotency-Key", "once").json(job))
    };
    let ids: Vec<Value> = std::thread::scope(|scope| {
        let racers: Vec<_> = (0..4).map(|_| scope.spawn(|| keyed(&named_job()).json()["id"].clone())).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).collect()
    });
    assert!(ids.iter().all(|id| id.is_i64() && *id == ids[0]));
    refused(keyed(&with(named_job(), "good", json!("12.1"))), 422, "different job");

    let later: Vec<i64> = (0..4).map(|_| server.submit(&with(named_job(), "toolchain", json!("pocl")))).collect();
    server.post(&format!("/api/v1/jobs/{}/cancel", later[0]), ADMIN, &json!({}));
    let list = |query: &str| {
        let page = server.get(&format!("/api/v1/jobs?{query}"), ADMIN).json();
        (
            page["jobs"].as_array().unwrap().iter().map(|job| job["id"].as_i64().unwrap()).collect::<Vec<_>>(),
            page["next_cursor"].clone(),
        )
    };
    let (first, cursor) = list("toolchain=pocl&limit=3");
    assert_eq!(first, [later[3], later[2], later[1]]);
    assert_eq!(
        list(&format!("toolchain=pocl&limit=3&cursor={}", cursor.as_str().unwrap())),
        (vec![later[0]], json!(null))
    );
    assert_eq!((list("outcome=cancelled").0, list("state=queued").0.len()), (vec![later[0]], 4));
    assert_eq!(server.job_when(later[1], |job| !job["waiting_for"].is_null())["waiting_for"], "a worker");
}

#[test]
fn the_client_submits_follows_and_reads_logs() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(2, 4);
    let server = Server::start(&desk.path("service"), &[], &[]);
    desk.job(&commits[0], "main", "");
    let waited = server.client(&desk, ADMIN, &["submit", ".", "--wait", "--json"]);
    assert_eq!((waited.status, culprit(&waited.json())), (0, commits[2].as_str()));

    let user = server.client(&desk, ADMIN, &["token", "create", "--role", "user"]).stdout;
    let call = |arguments: &[&str]| server.client(&desk, user.trim(), arguments);
    assert!(
        call(&["status"]).stdout.contains("First bad commit") && call(&["status", "1"]).stdout.contains(&commits[2])
    );
    let logs = |at: usize| call(&["logs", "1", &commits[at][..8]]).stdout;
    assert!(logs(2).contains("cannot select") && logs(1).contains("ok") && !logs(1).contains("cannot select"));
    assert_eq!(
        [call(&["submit", "."]).status, call(&["cancel", "1"]).status, call(&["status", "99"]).status],
        [2, 2, 2]
    );

    desk.job("nowhere", "main", "");
    let unknown = server.client(&desk, ADMIN, &["submit", ".", "--wait"]);
    assert!(unknown.status == 2 && unknown.stderr.contains("no revision nowhere"), "{}", unknown.stderr);

    let events = server
        .get(&format!("/api/v1/jobs/{}/events", server.submit(&api_job(&desk, &commits[1], "main", json!({})))), ADMIN)
        .text;
    let states: Vec<Value> =
        events.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok()).collect();
    assert!(states.len() > 1 && culprit(&states[states.len() - 1]["report"]) == commits[2], "{events}");

    let document = server.get("/api/openapi.json", "").json();
    assert!(document["paths"]["/api/v1/jobs/{id}/retry"]["post"].is_object());
    assert!(server.get("/api/docs/", "").text.contains("swagger") && server.get("/healthz", "").status == 200);
    assert!(server.get("/metrics", "").text.contains("bisectrix_jobs_finished_total{outcome=\"found\"} 2"));
}
