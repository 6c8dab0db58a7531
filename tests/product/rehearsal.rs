//! A report goes in as it was written, and runs decide how to read it.

use axum::Router;
use axum::routing::get;
use serde_json::{Value, json};

use crate::support::conversation::{Conversation, REPORT};
use crate::support::service::Server;
use crate::support::{Desk, culprit, serve_in_background};

const ERROR: &str = "```\nValueError: cannot select a barrier\n```\n";
const SCRIPT: &str = "```python\nimport kernelc\nkernelc.barrier(1)\n```\n";

/// A Python library as the toolchain `kernelc` of this home. 1.0 works, and 1.2 does not. Returns the culprit.
fn library(desk: &Desk, home: &str) -> String {
    let works = "def barrier(n): return n\n";
    let breaks = "def barrier(n): raise ValueError('cannot select a barrier')\n";
    let mut commits = Vec::new();
    for (version, text) in [("1.0", works), ("1.1", breaks), ("1.2", breaks)] {
        commits.push(desk.repo.commit(version, &[("kernelc.py", text), ("version", version)]));
        desk.repo.git(&["tag", version]);
    }
    let scripts = "build = 'cp kernelc.py \"$PREFIX\"'\nrun = 'PYTHONPATH=$PREFIX python3 -S \"$REPRO\"'";
    let recipe = format!("git = '{}'\npython = true\n{scripts}", desk.repo.path.display());
    desk.write(&format!("{home}/toolchains/kernelc.toml"), recipe);
    commits.swap_remove(1)
}

fn run(desk: &Desk, text: &str) -> Value {
    desk.write("issue.md", text);
    desk.call(&["run", "issue.md", "--json"]).json()
}

fn fits(report: &Value) -> Vec<&str> {
    report["rehearsal"]["tries"].as_array().unwrap().iter().map(|tried| tried["fit"].as_str().unwrap()).collect()
}

#[test]
fn a_missing_import_and_the_call_that_the_prose_gives_are_added() {
    let desk = Desk::new();
    let first_bad = library(&desk, "home");
    let code = "```python\nimport kernelc\ndef go(n):\n    return kernelc.barrier(math.isqrt(n))\n```\n";
    let report = run(&desk, &format!("kernelc 1.0 works and 1.2 fails.\n{code}Calling `go(64)` breaks it."));
    assert_eq!(culprit(&report), first_bad);
    assert_eq!(report["rehearsal"]["changed"], json!(["added `import math`", "added `print(go(64))` at the end"]));
}

#[test]
fn a_block_that_does_not_belong_is_left_out_by_the_service_too() {
    let desk = Desk::new();
    let first_bad = library(&desk, "service");
    let server = Server::start(&desk.path("service"), &[], &[]);
    let stray = "In our package it reads:\n```python\nfor tile in tiles:\n    total = total + (\n```\n";
    desk.write("issue.md", format!("kernelc 1.0 works and 1.2 fails.\n{SCRIPT}{ERROR}{stray}"));
    let token = server.token("user");
    let report = server.client(&desk, &token, &["submit", "issue.md", "--wait", "--json"]).json();
    assert_eq!((culprit(&report), fits(&report)), (first_bad.as_str(), vec!["misread", "matches"]));
    assert!(report["rehearsal"]["tries"][0]["output"].as_str().unwrap().contains("SyntaxError"), "{report:#}");
    assert!(report["trials"].as_array().unwrap().iter().all(|trial| trial["verdict"] != "other"), "{report:#}");
    assert!(!server.get("/jobs/1/bisect.toml", &token).text.contains("tiles"));
    assert!(server.get("/jobs/1", &token).text.contains("took only the first block"));
}

#[test]
fn runs_tell_which_of_two_versions_fails() {
    let desk = Desk::new();
    let first_bad = library(&desk, "home");
    let backwards = run(&desk, &format!("kernelc 1.2 works and 1.0 fails.\n{SCRIPT}{ERROR}"));
    assert_eq!((culprit(&backwards), fits(&backwards)), (first_bad.as_str(), vec!["swapped"]));
    assert_eq!(backwards["changes"][0]["kind"], "regression");
    let both_ways = format!("# Works in kernelc 1.0, fails in 1.2\n{SCRIPT}On 1.0 it raises, while on 1.2 it passes.");
    assert_eq!(culprit(&run(&desk, &both_ways)), first_bad);
}

#[test]
fn ends_are_not_swapped_for_a_failure_that_the_report_does_not_speak_of_or_that_a_person_gave() {
    let desk = Desk::new();
    library(&desk, "home");
    let report = run(&desk, &format!("kernelc 1.2 is fine, and 1.0 gives a wrong result.\n{SCRIPT}"));
    assert_eq!((&report["outcome"], fits(&report)), (&json!("not_reproduced"), vec!["passes"; 2]));
    desk.write("issue.md", format!("{SCRIPT}{ERROR}"));
    let given = desk.call(&["run", "issue.md", "--json", "-t", "kernelc", "--good", "1.2", "--bad", "1.0"]).json();
    assert_eq!(given["outcome"], "not_reproduced");
}

#[test]
fn what_no_run_can_tell_is_asked_with_what_was_tried() {
    let desk = Desk::new();
    library(&desk, "home");
    desk.write("issue.md", format!("kernelc 1.0 works and 1.2 fails.\n{}", SCRIPT.replace("(1)", "(width)")));
    let ran = desk.call(&["run", "issue.md"]);
    assert_eq!(ran.status, 1);
    for part in ["does not do what the issue describes", "Question:", "1. as written", "name 'width' is not defined"] {
        assert!(ran.stdout.contains(part), "{}", ran.stdout);
    }
    let asked = run(&desk, "kernelc 1.0 works and 1.2 fails.");
    assert_eq!([&asked["outcome"], &asked["about"]], ["ask", "repro"]);
}

#[test]
fn an_issue_s_url_brings_its_text_and_its_attachment() {
    let desk = Desk::new();
    let first_bad = library(&desk, "home");
    let files = Router::new()
        .route("/user-attachments/files/7/bug.py.txt", get(|| async { "import kernelc\nkernelc.barrier(1)\n" }));
    let web = serve_in_background(files);
    let body = format!("1.0 works and 1.2 fails on [bug.py.txt]({web}/user-attachments/files/7/bug.py.txt).");
    let issue = json!({
        "number": 3, "title": "Barriers", "body": body, "user": { "id": 1, "login": "reporter", "type": "User" },
        "html_url": format!("{web}/gpu-org/kernelc/issues/3"), "repository_url": "/repos/gpu-org/kernelc", "comments": 0,
    });
    let api = Router::new()
        .route("/repos/gpu-org/kernelc/issues/3", get(async move || axum::Json(issue.clone())))
        .route("/repos/gpu-org/kernelc/issues/3/comments", get(|| async { axum::Json(json!([])) }));
    let mut command = desk.command(&["run", &format!("{web}/gpu-org/kernelc/issues/3"), "--json"]);
    command.env("BISECTRIX_GITHUB_WEB_URL", &web).env("BISECTRIX_GITHUB_API_URL", serve_in_background(api));
    let ran: crate::support::Ran = command.output().unwrap().into();
    assert_eq!(culprit(&ran.json()), first_bad);
}

#[test]
fn another_reading_may_do_no_more_than_the_job_itself() {
    let desk = Desk::new();
    let server = Server::start(&desk.path("service"), &["--workers=0"], &[("BISECTRIX_PACKAGES", "numpy")]);
    let token = server.token("user");
    let submit = |keys: Value| {
        let job = json!({
            "toolchain": "python", "repro": "r.py", "contents": { "r.py": "" },
            "rehearsal": { "readings": [{ "keys": keys }] },
        });
        server.post("/api/v1/jobs", &token, &job)
    };
    let recipe = json!({ "git": "/etc", "build": "id", "run": "id" });
    assert_eq!(submit(json!({ "toolchain": recipe })).status, 403);
    assert_eq!(submit(json!({ "layers": [{ "toolchain": recipe }] })).status, 403);
    let elsewhere = submit(json!({ "gpu": "nvidia" }));
    assert!(
        elsewhere.status == 422 && elsewhere.text.contains("`rehearsal.readings` cannot have `gpu`"),
        "{}",
        elsewhere.text
    );
}

#[test]
fn the_reporter_can_answer_the_bot_s_question_and_do_nothing_else() {
    let talk = Conversation::start();
    let issue = talk.issue("gpu-org/kernels#1", "It works on kernelc 1.0 and fails on kernelc 1.2.");
    let code = |text: &str| format!("/bisect\n```c\n{text}kernel void k() {{ barrier(0); }}\n```");
    let is_refused = |reply: String| reply.starts_with("Only people with write access");
    assert!(issue.say("writer", "/bisect timeout=77s", 1).contains("no complete program"));
    assert!(is_refused(issue.say("stranger", &code(""), 1)));
    assert!(is_refused(issue.say("reporter", "/bisect test 2.0", 1)));
    assert!(issue.say("reporter", "/bisect budget=99h", 1).contains("only someone with write access can set `budget`"));

    let broken = code("#include <numpy>\n").replacen("/bisect", "/bisect check.reported='cannot select a barrier'", 1);
    let asked_again = issue.say("reporter", &broken, 2);
    assert!(asked_again.contains("no module named numpy") && asked_again.contains("can reply with"), "{asked_again}");
    assert!(issue.say("reporter", &code(""), 2).contains("**First bad commit"));
    assert!(talk.server.get("/jobs/2/bisect.toml", crate::support::service::ADMIN).text.contains("1m 17s"));
    assert!(is_refused(issue.say("reporter", "/bisect", 1)));
}

#[test]
fn a_writer_can_withdraw_a_question_and_the_reporter_s_replies_are_few() {
    let talk = Conversation::start();
    let issue = talk.issue("gpu-org/kernels#1", REPORT.split("```").next().unwrap());
    issue.say("writer", "/bisect", 1);
    for _ in 0..3 {
        assert!(issue.say("reporter", "/bisect", 1).contains("no complete program"));
    }
    assert!(issue.say("reporter", "/bisect", 1).starts_with("Only people with write access"));
    issue.say("writer", "/bisect", 1);
    assert!(issue.say("writer", "/bisect cancel", 1).contains("withdrawn"));
    assert!(issue.say("reporter", "/bisect", 1).starts_with("Only people with write access"));
}
