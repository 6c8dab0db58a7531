//! Who can install the App, and who can open the links in the bot's comments.

use serde_json::{Value, json};

use crate::support::conversation::Conversation;
use crate::support::service::ADMIN;
use crate::support::service::session::{Session, capture};

/// Its jobs are 1 in a public issue, 2 in a private one, 3 in none, and 4 in another public one.
fn with_four_jobs(env: &[(&str, &str)]) -> Conversation {
    let mut talk = Conversation::start();
    talk.restart_as_an_app(env);
    for issue in [Some("gpu-org/Kernels#1"), Some("gpu-org/secret#1"), None, Some("gpu-org/runtime#1")] {
        let job = json!({ "toolchain": "kernelc", "labels": ["idle"], "repro": "k", "contents": { "k": "" }, "issue": issue });
        talk.server.submit(&job);
    }
    talk
}

#[test]
fn the_app_is_public_unless_a_private_one_is_asked_for() {
    let talk = Conversation::start_with(|github| vec![("BISECTRIX_GITHUB_API_URL", github.api_url.clone())]);
    let is_public = |query: &str| {
        let page = talk.server.get(&format!("/setup/github{query}"), ADMIN).text;
        let manifest = capture(r#"name="manifest" value="([^"]*)""#, &page).replace("&#34;", "\"");
        serde_json::from_str::<Value>(&manifest).unwrap()["public"].clone()
    };
    assert_eq!(["", "?private=false", "?private=true"].map(is_public), [true, true, false]);
}

#[test]
fn a_reporter_sees_the_jobs_of_their_public_issue_and_nothing_else() {
    let talk = with_four_jobs(&[]);
    let sign_in = |login, page| Session::with_github_for(&talk.server, login, page);
    assert!(sign_in("passerby", "/jobs/1").is_none());
    // The stand-in says that the reporter opened every issue.
    assert!(["/", "/jobs/2", "/jobs/3", "/jobs/9"].iter().all(|page| sign_in("reporter", page).is_none()));

    let reporter = sign_in("reporter", "/jobs/1").unwrap();
    assert_eq!(["/jobs/1", "/jobs/1/bisect.toml"].map(|page| reporter.get(page).status), [200; 2]);
    for page in ["/jobs/2", "/jobs/2/bisect.toml", "/jobs/2/events", "/jobs/3", "/jobs/4", "/workers", "/new"] {
        assert!(reporter.get(page).headers["location"].to_str().unwrap().starts_with("/login?"), "{page}");
    }
    let list = reporter.get("/").text;
    assert_eq!([1, 2, 3, 4].map(|id| list.contains(&format!("/jobs/{id}"))), [true, false, false, false]);
    assert_eq!([reporter.press("/jobs/1/cancel"), reporter.get("/api/v1/jobs/1").status], [403, 401]);

    assert_eq!(sign_in("reporter", "/jobs/4").unwrap().get("/jobs/4").status, 200);
    talk.github.memory().closed.push("gpu-org/runtime");
    assert!(sign_in("reporter", "/jobs/4").is_none());
    assert_eq!(talk.server.post("/api/v1/jobs/1/cancel", ADMIN, &json!({})).status, 200);
    talk.sql("UPDATE jobs SET private = true WHERE id = 1");
    assert_eq!(reporter.get("/jobs/1").status, 303);
}

#[test]
fn a_variable_makes_the_server_public() {
    let talk = with_four_jobs(&[("BISECTRIX_PUBLIC", "true")]);
    assert_eq!(["/jobs/1", "/jobs/2"].map(|page| talk.server.get(page, "").status), [200, 404]);
}
