//! Watches: a branch moves, and the issue hears of each change once.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::conversation::{Conversation, REPORT};
use crate::support::service::session::Session;
use crate::support::service::{ADMIN, Server, api_job};
use crate::support::{BREAKS, Desk, WORKS, wait_for};

const ISSUE: &str = "gpu-org/kernels#1";

#[track_caller]
fn start(server: &Server, keys: &Value) -> i64 {
    let reply = server.post("/api/v1/watches", ADMIN, keys);
    assert_eq!(reply.status, 201, "{}", reply.text);
    reply.json()["id"].as_i64().unwrap()
}

/// The watch, once it has run this revision.
#[track_caller]
fn checked(server: &Server, id: i64, revision: &str) -> Value {
    wait_for("the watch", || {
        let watch = server.get(&format!("/api/v1/watches/{id}"), ADMIN).json();
        (watch["history"].as_array()?.last()?["revision"] == revision).then_some(watch)
    })
}

/// Moves the branch by all of these commits at once.
fn push<const COUNT: usize>(desk: &Desk, branch: &str, compilers: [&str; COUNT]) -> [String; COUNT] {
    desk.repo.git(&["checkout", "-q", "--detach", branch]);
    let commit = |compiler| {
        let parent = desk.repo.git(&["rev-parse", "HEAD"]);
        desk.repo.commit("A change", &[("kernelc", compiler), ("parent", &parent)])
    };
    let commits = compilers.map(commit);
    desk.repo.git(&["checkout", "-q", "-B", branch]);
    commits
}

fn changes(watch: &Value) -> Vec<&str> {
    watch["history"].as_array().unwrap().iter().filter_map(|revision| revision["change"].as_str()).collect()
}

#[test]
fn a_regression_and_its_fix_make_two_comments_though_the_server_restarts() {
    let mut talk = Conversation::start();
    talk.github.comment(ISSUE, ("A title", REPORT), "writer", "This is fixed.");
    talk.desk.repo.git(&["checkout", "-q", "-b", "next"]);
    let keys = json!({
        "toolchain": "kernelc", "repro": "k.cl", "contents": { "k.cl": "" }, "bad": "next", "issue": ISSUE, "every": "1s",
    });
    let id = start(&talk.server, &keys);
    let twin = start(&talk.server, &keys);
    checked(&talk.server, twin, &talk.desk.repo.git(&["rev-parse", "next"]));
    let watch = checked(&talk.server, id, &talk.desk.repo.git(&["rev-parse", "next"]));
    assert_eq!([&watch["status"], &watch["branch"]], ["passing", "next"]);

    let [_, broke, newest] = push(&talk.desk, "next", [WORKS, BREAKS, BREAKS]);
    assert_eq!(checked(&talk.server, id, &newest)["status"], "failing");
    checked(&talk.server, twin, &newest);
    talk.server.post(&format!("/api/v1/watches/{twin}/stop"), ADMIN, &json!({}));
    let github = talk.github.clone();
    talk.settle();
    talk.restart(&github.env());
    let [still] = push(&talk.desk, "next", [BREAKS]);
    assert_eq!(checked(&talk.server, id, &still)["status"], "failing");
    let [_, fixed, newest] = push(&talk.desk, "next", [BREAKS, WORKS, WORKS]);
    checked(&talk.server, id, &newest);
    let [last] = push(&talk.desk, "next", [WORKS]);
    let watch = checked(&talk.server, id, &last);
    talk.settle();

    let (broke, fixed) = (&broke[..12], &fixed[..12]);
    let comments = talk.github.comments_on(ISSUE);
    let headlines: Vec<&str> = comments.iter().filter_map(|comment| comment.lines().next()).collect();
    assert_eq!(
        headlines,
        [
            format!("**The watched repro broke again at `{broke}` of `kernelc`**"),
            format!("**The watched repro was fixed by `{fixed}` of `kernelc`**")
        ]
    );
    assert_eq!(changes(&watch), [format!("broke again at {broke} of kernelc"), format!("fixed by {fixed} of kernelc")]);
    let jobs = talk.server.get("/api/v1/jobs", ADMIN).json();
    assert_eq!(jobs["jobs"].as_array().unwrap().iter().filter(|job| job["watch"] == id).count(), 2);
    assert!(talk.server.get("/watches/1", ADMIN).text.contains(&format!("fixed by {fixed}")));
}

#[test]
fn the_bot_watches_an_issue_s_job_and_repeats_nothing_that_it_has_said() {
    let talk = Conversation::start();
    let issue = talk.issue(ISSUE, REPORT);
    assert_snapshot!("no_watch", issue.say("writer", "/bisect watch stop", 1));
    issue.ask("/bisect fix");
    assert!(issue.say("writer", "/bisect watch every=1s", 1).contains("from a minute to a year"));
    assert_snapshot!("watching", issue.say("writer", "/bisect watch every=2h", 1));
    let before = talk.github.comments_on(ISSUE).len();
    let watch = checked(&talk.server, 1, &talk.desk.repo.git(&["rev-parse", "main"]));
    talk.settle();
    assert_eq!((changes(&watch).len(), talk.github.comments_on(ISSUE).len()), (1, before));
    assert_snapshot!("already_watched", issue.say("writer", "/bisect watch", 1));
    assert_snapshot!("watch_stopped", issue.say("writer", "/bisect watch stop", 1));
    assert!(talk.server.get("/api/v1/watches/1", ADMIN).json()["stopped_at"].is_string());
}

#[test]
fn a_flaky_repro_raises_no_alarm_a_force_push_is_told_and_a_metric_is_charted() {
    let desk = Desk::new();
    let server = Server::start(&desk.path("service"), &[], &[]);
    let flaky = format!("[ $(od -An -N1 -tu1 /dev/urandom) -lt 128 ] && {{ {BREAKS}; }}; {WORKS}");
    let [good, bad] = desk.repo.line([WORKS, &flaky]).try_into().unwrap();
    let id = start(&server, &api_job(&desk, &good, &bad, json!({ "every": "1s" })));
    for _ in 0..3 {
        let [newest] = push(&desk, "main", [&flaky]);
        assert_eq!(changes(&checked(&server, id, &newest)), [""; 0]);
    }
    assert_eq!(server.post("/api/v1/watches/1/stop", ADMIN, &json!({})).json()["status"], "failing");

    desk.repo.git(&["checkout", "-q", "-B", "topic", &good]);
    let [dropped] = push(&desk, "topic", [BREAKS]);
    let id = start(&server, &api_job(&desk, &good, &dropped, json!({ "every": "1s", "branch": "topic" })));
    checked(&server, id, &dropped);
    desk.repo.git(&["reset", "-q", "--hard", &good]);
    let [amended] = push(&desk, "topic", [WORKS]);
    let since = format!("passes again, since the branch no longer has {}", &dropped[..12]);
    assert_eq!(changes(&checked(&server, id, &amended)), [since]);

    let [first] = push(&desk, "main", ["echo registers: 32"]);
    let keys = json!({ "every": "1s", "check": { "metric": r"registers: (\d+)" } });
    let id = start(&server, &api_job(&desk, &first, "main", keys));
    checked(&server, id, &first);
    let [_, step, newest] = push(&desk, "main", ["echo registers: 32", "echo registers: 48", "echo registers: 48"]);
    let watch = checked(&server, id, &newest);
    assert_eq!(changes(&watch), [format!("changed at {} of kernelc", &step[..12])]);
    let page = server.get("/watches/3", ADMIN).text;
    assert!(page.contains(&format!("<title>{}: 32</title>", &first[..12])), "{page}");
    assert!(page.contains(&format!("<title>{}: 48</title>", &newest[..12])), "{page}");
}

#[test]
fn watches_are_limited_listed_and_stopped_by_their_owners() {
    let desk = Desk::new();
    desk.write("k.cu", "");
    let server = Server::start(&desk.path("service"), &["--workers", "0", "--watches", "2"], &[]);
    let (user, other) = (server.token("user"), server.token("user"));
    let call = |token: &str, line: &str| server.client(&desk, token, &line.split(' ').collect::<Vec<_>>());
    for (mistake, advice) in
        [("--every soon", "`every`"), ("--branch main", "only releases"), ("--test 12.1", "`test`")]
    {
        let refused = call(&user, &format!("watch -t nvrtc k.cu {mistake}"));
        assert!(refused.status == 2 && refused.stderr.contains(advice), "{}", refused.stderr);
    }
    assert!(call(&user, "watch -t nvrtc k.cu --every 30m").stdout.contains("nvrtc, every 30m"));
    let job = call(&user, "submit -t nvrtc k.cu --title Barriers").stdout.trim().to_owned();
    assert_eq!(call(&user, &format!("watch {job} --bad 12.1")).status, 2);
    assert_eq!(Session::with_token(&server, &user).press(&format!("/jobs/{job}/watch")), 303);
    assert!(call(&user, &format!("watch {job}")).stderr.contains("the limit is 2 watches"));
    assert_eq!(call(&other, "watch").stdout, "   2  starting   Barriers\n   1  starting   k.cu on nvrtc\n");
    assert!(server.get("/watches", ADMIN).text.contains("Barriers"));

    assert!(call(&other, "watch --stop 1").stderr.contains("may stop it"));
    assert!(call(&user, "watch --stop 1").stdout.contains("stopped"));
    assert_eq!(call(&user, &format!("watch {job} --json")).json()["every"], "1h");
    assert_eq!(server.get("/api/v1/jobs", ADMIN).json()["jobs"].as_array().unwrap().len(), 1);
}

#[test]
fn an_answer_names_the_earlier_jobs_that_its_reader_may_see() {
    let talk = Conversation::start();
    talk.issue("gpu-org/kernels#1", REPORT).ask("/bisect explain=none");
    talk.issue("gpu-org/secret#1", REPORT).ask("/bisect explain=none");
    talk.sql("UPDATE jobs SET private = true WHERE id = 2");
    let answer = talk.issue("gpu-org/kernels#2", REPORT).ask("/bisect explain=none");
    let named = "This may be a duplicate:\n\n\
        - [Job 1](http://bisect.example/jobs/1), for `gpu-org/kernels#1`, has the same culprit and symptom.\n\n";
    assert!(answer.contains(named), "{answer}");

    let similar = |token: &str| {
        let job = talk.server.get("/api/v1/jobs/3", token).json();
        job["similar"].as_array().into_iter().flatten().map(|job| job["id"].clone()).collect::<Vec<_>>()
    };
    let user = talk.server.token("user");
    assert_eq!((similar(ADMIN), similar(&user)), (vec![json!(2), json!(1)], vec![json!(1)]));
    assert!(talk.server.get("/jobs/3", &user).text.contains(r#"<a href="/jobs/1">Job 1, "#));
    assert!(talk.server.client(&talk.desk, &user, &["status", "3"]).stdout.contains("Similar jobs: job 1 ("));
    talk.server.post("/api/v1/jobs/1/dispute", ADMIN, &json!({}));
    assert_eq!(similar(&user), [0; 0]);
}
