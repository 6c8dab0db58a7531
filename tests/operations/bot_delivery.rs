//! Webhooks on their way in and comments on their way out, when things go wrong.

mod access;
mod refusals;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::conversation::{Conversation, REPORT, deliver, webhook};
use crate::support::github::{Fate, Hiccup};
use crate::support::service::{ADMIN, send};
use crate::support::wait_for;

const JSON: &str = "application/json";

#[test]
fn only_a_signed_new_command_by_a_person_is_taken_and_only_once() {
    let talk = Conversation::start();
    let (server, issue) = (&talk.server, talk.issue("gpu-org/kernels#1", REPORT));
    let command = issue.write("writer", "/bisect help");
    let unsigned = || {
        server.request(Method::POST, "/webhooks/github", "").header("X-GitHub-Event", "issue_comment").json(&command)
    };
    assert_eq!(
        [
            send(unsigned()).status,
            send(unsigned().header("X-Hub-Signature-256", format!("sha256={}", "0".repeat(64)))).status
        ],
        [401; 2]
    );
    assert_eq!(webhook(server, "issue_comment", "a", JSON, "{".into()).status, 400);

    let with = |key: &str, value: Value| {
        let mut changed = command.clone();
        *changed.pointer_mut(key).unwrap() = value;
        changed
    };
    let ignored = [
        with("/action", json!("edited")),
        with("/action", json!("pinned")),
        with("/comment/user", Value::Null),
        issue.write("helpful[bot]", "/bisect"),
        issue.write("writer", "> /bisect\n\n```\n/bisect\n```\nTry `/bisect`."),
    ];
    assert!(ignored.iter().all(|payload| deliver(server, "issue_comment", payload) == 200));

    let form = serde_urlencoded::to_string([("payload", command.to_string())]).unwrap();
    assert_eq!(webhook(server, "issue_comment", "b", "application/x-www-form-urlencoded", form).status, 202);
    for guid in ["b", "c"] {
        assert_eq!(webhook(server, "issue_comment", guid, JSON, command.to_string()).status, 202);
    }
    talk.settle();
    assert_eq!(talk.github.comments_on("gpu-org/kernels#1").len(), 1);
}

#[test]
fn a_command_and_its_comments_survive_restarts_while_github_is_down() {
    let mut talk = Conversation::start();
    let github = talk.github.clone();
    github.memory().is_down = true;
    assert_eq!(
        deliver(&talk.server, "issue_comment", &talk.issue("gpu-org/kernels#1", REPORT).write("writer", "/bisect")),
        202
    );
    talk.restart(&github.env());
    github.memory().hiccups = vec![Hiccup::LoseReply; 2];
    github.memory().is_down = false;
    // A killed server's hold on what it had taken would otherwise last a minute.
    talk.sql("UPDATE deliveries SET due_at = now() WHERE due_at IS NOT NULL");
    talk.server.job_when(1, |job| job["state"] == "finished");
    talk.restart(&github.env());
    talk.sql("UPDATE outbox SET send_at = now() WHERE send_at IS NOT NULL AND comment_id IS NULL");
    talk.settle();
    let comments = github.comments_on("gpu-org/kernels#1");
    assert!(
        matches!(&comments[..], [progress, answer] if progress.starts_with("**Bisecting") && answer.starts_with("**First bad")),
        "{comments:?}"
    );
}

#[test]
fn a_rate_limit_is_waited_out_and_progress_is_edited_at_most_once_a_minute() {
    let talk = Conversation::start();
    talk.github.memory().hiccups.push(Hiccup::RateLimit);
    let hanging = REPORT.replace("barrier(0)", "hang()");
    let issue = talk.issue("gpu-org/kernels#1", &hanging);
    issue.say("writer", "/bisect", 1);
    issue.say("writer", "/bisect cancel", 1);
    talk.settle();
    assert_eq!(talk.github.memory().calls_while_limited, 0);
    assert_eq!(talk.github.memory().edits, 0);

    talk.sql("UPDATE outbox SET send_at = send_at - interval '1 minute'");
    wait_for("the edit", || talk.github.comments_on("gpu-org/kernels#1")[0].contains("Finished.").then_some(()));
    assert_eq!(talk.github.comments_on("gpu-org/kernels#1").len(), 2);
}

#[test]
fn an_answer_follows_a_transferred_issue_and_outlives_a_locked_or_deleted_one() {
    let talk = Conversation::start();
    let job = |number: u32| json!({ "toolchain": "kernelc", "good": "1.0", "bad": "1.1", "repro": "k", "contents": { "k": "" }, "issue": format!("gpu-org/kernels#{number}") });
    let fates = [Fate::Locked, Fate::Deleted, Fate::MovedTo("gpu-org/runtime#30".into()), Fate::Deleted];
    for (fate, number) in fates.into_iter().zip(1..) {
        talk.github.memory().fates.insert(format!("gpu-org/kernels#{number}"), fate);
        assert_eq!(talk.server.report(talk.server.submit(&job(number)))["outcome"], "found");
    }
    talk.settle();
    // The last one only seemed deleted, until the news of its move came.
    assert_eq!(deliver(&talk.server, "issues", &talk.github.transfer("gpu-org/kernels#4", "gpu-org/secret#40")), 202);
    for moved in ["gpu-org/runtime#30", "gpu-org/secret#40"] {
        assert_eq!(
            wait_for("the moved answer", || Some(talk.github.comments_on(moved).len()).filter(|&count| count > 0)),
            1
        );
    }
    for (id, why) in [(1, "locked"), (2, "deleted")] {
        let page = talk.server.get(&format!("/jobs/{id}"), ADMIN).text;
        assert!(page.contains("First bad commit") && page.contains(why), "{page}");
    }
    assert_eq!(talk.server.get("/api/v1/jobs/4", &talk.server.token("user")).status, 404);
}

#[test]
fn as_an_app_it_asks_for_the_deliveries_that_it_missed() {
    let mut talk = Conversation::start();
    let github = talk.github.clone();
    let attempts = [
        ("missed", 0),
        ("mended", 502),
        ("taken", 202),
        ("mended", 202),
        ("hopeless", 500),
        ("hopeless", 500),
        ("hopeless", 500),
        ("hopeless", 500),
    ];
    github.memory().deliveries = attempts.map(|(guid, status)| (guid.to_owned(), status)).to_vec();
    talk.restart_as_an_app(&[]);
    assert!(talk.issue("gpu-org/kernels#1", REPORT).ask("/bisect").starts_with("**First bad commit"));
    assert_eq!(github.memory().redelivered, ["missed"]);
}
