//! Limits, redirects and proxies between the bot and GitHub.

use serde_json::json;

use crate::support::conversation::{Conversation, REPORT, deliver};
use crate::support::github::Hiccup;
use crate::support::{reserved_port, wait_for};

const ISSUE: &str = "gpu-org/kernels#1";

fn ask_for_help(talk: &Conversation, issue: &str) {
    assert_eq!(deliver(&talk.server, "issue_comment", &talk.issue(issue, REPORT).write("writer", "/bisect help")), 202);
}

fn wait_for_the_log(talk: &Conversation, text: &str) {
    wait_for(text, || std::fs::read_to_string(&talk.server.log).unwrap().contains(text).then_some(()));
}

#[test]
fn a_comment_taken_for_spam_is_posted_later_and_an_invalid_one_is_given_up() {
    let mut talk = Conversation::start();
    let github = talk.github.clone();
    github.memory().hiccups = vec![Hiccup::Spam, Hiccup::Invalid];
    ask_for_help(&talk, "gpu-org/kernels#2");
    talk.settle();
    wait_for_the_log(&talk, "Validation Failed: Body cannot be blank");

    ask_for_help(&talk, ISSUE);
    wait_for_the_log(&talk, "rate limit was reached");
    // This spares the test the minute of silence.
    talk.restart(&github.env());
    talk.sql("UPDATE outbox SET send_at = now() WHERE send_at IS NOT NULL");
    talk.settle();
    assert_eq!([ISSUE, "gpu-org/kernels#2"].map(|issue| github.comments_on(issue).len()), [1, 0]);
}

#[test]
fn a_limit_that_lasts_is_waited_out_for_longer_and_in_the_end_given_up() {
    let talk = Conversation::start();
    talk.github.memory().hiccups = vec![Hiccup::RateLimit; 3];
    talk.sql("ALTER TABLE outbox ALTER attempts SET DEFAULT 27");
    ask_for_help(&talk, ISSUE);
    wait_for("the third refusal", || talk.github.memory().hiccups.is_empty().then_some(()));
    talk.settle();
    let times = talk.github.memory().limited_at.clone();
    assert!((times[2] - times[1]).as_secs() >= 4, "{times:?}");
    assert!(talk.github.comments_on(ISSUE).is_empty());
}

#[test]
fn commands_and_comments_follow_a_renamed_repository_while_it_is_allowed() {
    let mut talk = Conversation::start();
    talk.restart_as_an_app(&[]);
    let hanging = REPORT.replace("barrier(0)", "hang()");
    talk.issue(ISSUE, &hanging).say("writer", "/bisect", 1);
    talk.settle();
    talk.github.memory().renamed = vec![("gpu-org/kernels", "gpu-org/shaders"), ("gpu-org/sold", "buyer/sold")];

    talk.sql("UPDATE outbox SET send_at = now()");
    talk.server.job_when(1, |job| job["issue"] == "gpu-org/shaders#1");
    assert!(talk.github.memory().edits > 0);
    assert!(talk.issue("gpu-org/shaders#1", &hanging).say("writer", "/bisect cancel", 1).contains("ancelled"));

    // These were given before the renaming, and arrive after it.
    ask_for_help(&talk, "gpu-org/kernels#2");
    ask_for_help(&talk, "gpu-org/sold#3");
    talk.settle();
    assert_eq!(["gpu-org/shaders#2", "buyer/sold#3"].map(|issue| talk.github.comments_on(issue).len()), [1, 0]);
    assert_eq!(talk.github.memory().reactions.len(), 4);
    wait_for_the_log(&talk, "buyer/sold is not in BISECTRIX_GITHUB_ALLOW");
}

#[test]
fn github_is_reached_through_the_proxy_and_the_server_itself_is_not() {
    let mut talk = Conversation::start();
    // Nothing listens there. The stand-in is the proxy, and answers in its place.
    let (api, proxy) = (format!("http://127.0.0.1:{}/api/v3", reserved_port()), talk.github.web_url.clone());
    talk.restart_as_an_app(&[("BISECTRIX_GITHUB_API_URL", &api), ("HTTP_PROXY", &proxy), ("NO_PROXY", "example.org")]);
    assert!(talk.issue(ISSUE, REPORT).say("writer", "/bisect help", 1).contains("/bisect cancel"));
    let job = json!({ "toolchain": "kernelc", "good": "1.0", "bad": "1.1", "repro": "k", "contents": { "k": "" }, "confidence": 0.7 });
    assert_eq!(talk.server.report(talk.server.submit(&job))["outcome"], "found");
}
