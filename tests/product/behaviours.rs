//! What a report says when it names no single commit, in the terminal, on the page and in a comment.

use serde_json::{Value, json};

use crate::support::conversation::{Conversation, REPORT};
use crate::support::service::{ADMIN, Server, api_job};
use crate::support::{BREAKS, Desk, WORKS, culprit};

const OTHER_BUG: &str = "echo 'error: <unknown> type size' >&2; exit 1";

#[test]
fn both_edges_of_another_failure_come_with_their_commits() {
    let desk = Desk::new();
    let commits = desk.repo.line([WORKS, WORKS, OTHER_BUG, OTHER_BUG, OTHER_BUG, BREAKS, BREAKS]);
    let report = desk.bisect(&commits[0], "main", "");
    let behaviours = report["behaviours"].as_array().unwrap();
    let stretches: Vec<Value> = behaviours.iter().map(|own| json!([own["from"], own["to"], own["verdict"]])).collect();
    let stretch = |from: usize, to: usize, verdict| json!([commits[from], commits[to], verdict]);
    assert_eq!(stretches, [stretch(0, 1, "good"), stretch(2, 4, "other"), stretch(5, 6, "bad")]);
    assert_eq!(behaviours[1]["summary"], "run fails with: <unknown> type size");
    for (behaviour, subject, added) in [(&behaviours[1], "Change 2", OTHER_BUG), (&behaviours[2], "Change 5", BREAKS)] {
        assert_eq!([&behaviour["first"]["subject"], &behaviour["first"]["author"]], [subject, "Test Author"]);
        assert!(behaviour["patch"].as_str().unwrap().contains(&format!("+{added}")), "{behaviour:#}");
    }
    let text = desk.call(&["run", "."]).stdout;
    assert!(text.starts_with(&format!("Worked until {}", &commits[2][..12])), "{text}");
    assert!(text.contains("Change 5") && !text.contains("First bad") && !text.contains("Confidence"), "{text}");
}

#[test]
fn the_comment_and_the_page_show_them() {
    let talk = Conversation::start();
    let commits = talk.desk.repo.line([OTHER_BUG, OTHER_BUG, BREAKS]);
    let issue = talk.issue("gpu-org/kernels#1", REPORT);
    insta::assert_snapshot!("behaviours", issue.ask(&format!("/bisect good=2.0 bad={}", commits[2])));
    let page = talk.server.get("/jobs/1", ADMIN).text;
    for part in [
        "What the revisions do, oldest first",
        "run fails with: &#60;unknown&#62; type size",
        "What the commit changes",
    ] {
        assert!(page.contains(part), "{part} is not in {page}");
    }
}

#[test]
fn with_no_good_revision_the_reason_agrees_with_the_evidence() {
    let desk = Desk::new();
    desk.repo.line(["(", OTHER_BUG, OTHER_BUG, OTHER_BUG, BREAKS]);
    let recipe =
        r#"{ git = "kernelc", build = 'sh -n kernelc && cp kernelc "$PREFIX"', run = 'sh "$PREFIX/kernelc"' }"#;
    desk.write("bisect.toml", format!("toolchain = {recipe}"));
    let report = desk.call(&["run", ".", "--json"]).json();
    let reason = report["reason"].as_str().unwrap();
    assert!(reason.starts_with("no good revision was found") && reason.contains("fail in another way"), "{reason}");
    assert!(!reason.contains("the good revision"), "{reason}");
}

#[test]
fn a_flag_is_needed_if_the_good_side_goes_bad_without_it() {
    let desk = Desk::new();
    let compiler = |code| format!(r#"case "$*" in *'-o -'*) echo {code};; esac"#);
    let commits = desk.repo.line([compiler("xor"), compiler("dot")].iter().map(String::as_str));
    let report = desk.bisect(&commits[0], "main", "flags = ['-g', '-o', '-']\ncheck.passes_with = 'xor'");
    assert_eq!(report["flags"], json!({ "needed": ["-o", "-"], "irrelevant": ["-g"] }));
}

#[test]
fn output_that_was_cut_is_pointed_out() {
    let desk = Desk::new();
    let commits = desk.repo.line([WORKS, "head -c 3000000 /dev/zero | tr '\\0' x; exit 1"]);
    let report = desk.bisect(&commits[0], "main", "");
    assert_eq!(culprit(&report), commits[1]);
    assert!(report["notes"][0].as_str().unwrap().contains("cut before it was judged"), "{}", report["notes"]);
}

#[test]
fn a_repro_s_control_codes_reach_the_terminal_only_as_colours() {
    let desk = Desk::new();
    let commits = desk.repo.line([WORKS, r"printf '\033[2J\033]0;title\007\302\233H\033[31merror: red\n'; exit 1"]);
    let server = Server::start(&desk.path("service"), &[], &[]);
    server.report(server.submit(&api_job(&desk, &commits[0], "main", json!({}))));
    let printed = |arguments: &[&str]| server.client(&desk, ADMIN, arguments).stdout;
    let logs = printed(&["logs", "1"]);
    assert!(logs.contains("\x1b[31merror: red\x1b[0m\n"), "{logs:?}");
    let without_colours = logs.replace("\x1b[31m", "").replace("\x1b[0m", "");
    for text in [without_colours, printed(&["status", "1"]), printed(&["status", "1", "--json"])] {
        assert!(text.contains("red") && !text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    }
}
