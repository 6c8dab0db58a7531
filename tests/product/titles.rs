//! What jobs are called. No worker joins, so no job is run.

use serde_json::json;

use crate::support::Desk;
use crate::support::conversation::REPORT;
use crate::support::service::session::{Session, capture};
use crate::support::service::{ADMIN, Server, api_job};

#[test]
fn a_job_has_the_title_that_it_was_given_or_its_issue_s_or_a_default() {
    let desk = Desk::new();
    desk.write("service/toolchains/kernelc.toml", "git = '../../kernelc'\nbuild = 'true'\nrun = 'true'");
    let server = Server::start(&desk.path("service"), &["--workers", "0"], &[]);
    let titled = |title: &str| {
        api_job(&desk, "a", "b", json!({ "title": title, "repro": "in/k.cl", "contents": { "in/k.cl": "" } }))
    };
    for unfit in ["two\nlines", "a\0b", "a\u{202e}b", &"é".repeat(201)] {
        let refused = server.post("/api/v1/jobs", ADMIN, &titled(unfit));
        assert!(refused.status == 422 && refused.text.contains("`title`"), "{}", refused.text);
    }
    let [given, blank] = [" <b>Barriers</b> hang ", " "].map(|title| server.submit(&titled(title)));
    assert_eq!([&server.job(given)["title"], &server.job(blank)["title"]], ["<b>Barriers</b> hang", "k.cl on kernelc"]);

    let (page, found) = (server.get("/jobs/1", ADMIN).text, server.get("/?q=BARRIERS+hang", ADMIN).text);
    let escaped = "&#60;b&#62;Barriers&#60;/b&#62; hang";
    assert!(capture("<h1>(.*)</h1>", &page) == escaped && capture("<title>(.*)</title>", &page).contains(escaped));
    assert!(found.contains(escaped) && !found.contains("/jobs/2"), "{found}");
    server.post("/api/v1/jobs/1/cancel", ADMIN, &json!({}));
    assert_eq!(server.post("/api/v1/jobs/1/retry", ADMIN, &json!({})).json()["title"], "<b>Barriers</b> hang");

    let issue = format!("# Barriers\tare {}\n\n{REPORT}", "very ".repeat(60));
    desk.write("issue.md", &issue);
    let submitted = server.client(&desk, ADMIN, &["submit", "issue.md", "--json"]).json();
    let title = submitted["title"].as_str().unwrap();
    assert!(title.starts_with("Barriers are very") && title.chars().count() == 200, "{title}");
    let session = Session::with_token(&server, ADMIN);
    assert_eq!(session.new_job(&[("issue", &issue)]).headers["location"], "/jobs/5");
    assert_eq!(session.new_job(&[("issue", &issue), ("title", "Mine")]).headers["location"], "/jobs/6");
    assert_eq!([&server.job(5)["title"], &server.job(6)["title"]], [title, "Mine"]);
}
