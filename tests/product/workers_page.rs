//! What is shown of a worker, and to whom. The test plays the worker itself.

use reqwest::Method;
use serde_json::json;

use crate::support::Desk;
use crate::support::service::{ADMIN, Server, api_job, postgres, send, sql};

#[test]
fn a_worker_shows_its_load_disk_and_recent_tasks_but_nothing_of_a_private_job() {
    let desk = Desk::new();
    let database = postgres(&desk.path("postgres"));
    let server = Server::start(&desk.path("service"), &["--workers=0", "--public"], &[("DATABASE_URL", &database.url)]);
    let token = server.token("worker");
    let call = |route: &str, body| server.post(&format!("/api/worker/{route}"), &token, &body);
    let hello = json!({ "protocol": 1, "version": "0", "name": "w", "instance": "1", "platform": "", "gpus": [], "slots": [{ "labels": ["cpu"] }] });
    let worker = call("hello", hello).json()["worker"].clone();
    server.submit(&api_job(&desk, "a", "b", json!({ "title": "Secret plans" })));

    // As the last release does it: a claim with only a slot, and a heartbeat with no body.
    let lease = call(&format!("{worker}/claim"), json!({ "slot": 0 }));
    assert!(!lease.text.contains("Secret plans") && lease.json()["job"]["bad"] == "b", "{}", lease.text);
    let lease = format!("leases/{}/1", lease.json()["id"]);
    assert_eq!(send(server.request(Method::POST, &format!("/api/worker/{lease}/heartbeat"), &token)).status, 204);
    assert!(server.workers()[0]["load"].is_null() && server.get("/workers", "").text.contains("not reported its load"));

    let usage = json!({ "load": 2.5, "cores": 8, "free_disk_bytes": 3u64 << 30, "of_a_later_release": 1 });
    assert_eq!(call(&format!("{lease}/heartbeat"), json!({ "usage": usage })).status, 204);
    call(&format!("{lease}/finish"), json!({ "fact": { "refused": "no such secret" }, "seconds": 42 }));
    let page = server.get("/workers", "").text;
    for part in ["Load 2.50 on 8 cores", "3.0 GiB", r#""/jobs/1">#1 Secret plans"#, "no such secret", "<td>42 s"] {
        assert!(page.contains(part), "{part} is not in {page}");
    }

    sql(&database, "UPDATE jobs SET private = true");
    for path in ["/workers", "/api/v1/workers"] {
        let (stranger, admin) = (server.get(path, "").text, server.get(path, ADMIN).text);
        assert!(stranger.contains("a private job") && !stranger.to_lowercase().contains("secret"), "{stranger}");
        assert!(!stranger.contains("/jobs/1") && admin.contains("Secret plans"), "{admin}");
    }
}
