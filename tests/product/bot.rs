//! What the bot says, as conversations on an issue.

use insta::assert_snapshot;

use crate::support::conversation::{Conversation, REPORT, deliver};
use crate::support::service::ADMIN;

#[test]
fn a_bare_command_ends_in_the_culprit_and_follow_ups_build_on_it() {
    let talk = Conversation::start();
    let issue = talk.issue("gpu-org/kernels#1", REPORT);
    assert_snapshot!("found", issue.say("writer", "Let us see.\r\n\r\n/bisect", 2));
    assert_eq!(talk.github.memory().reactions, [1]);
    assert_snapshot!("fix", issue.say("writer", "/bisect fix", 2));
    assert_snapshot!("tested_good", issue.say("writer", "/bisect test 2.0", 2));
    assert!(issue.ask("/bisect test 1.1").contains("is bad: it shows the symptom"));
    assert_snapshot!("wrong", issue.say("writer", "/bisect wrong", 1));
    assert_eq!(talk.server.job(4)["disputed_by"], "writer");

    // The issue has been emptied since, and the stored job is what runs.
    assert!(talk.issue("gpu-org/kernels#1", "").ask("/bisect retry").contains("is bad"));
}

#[test]
fn every_other_outcome_has_its_own_first_line() {
    let talk = Conversation::start();
    let issue = talk.issue("gpu-org/kernels#1", REPORT);
    assert_snapshot!("narrowed", issue.ask("/bisect skip=1.0.1"));
    assert_snapshot!("not_reproduced", issue.ask("/bisect bad=2.0"));
    assert_snapshot!("never_worked", issue.ask("/bisect good=0.9"));
    assert_snapshot!("not_fixed", issue.ask("/bisect good=1.2 bad=1.1"));
    assert_snapshot!("error", issue.ask("/bisect good=0.5"));
    let with_import = format!(
        "{}\n```\nerror: cannot select a barrier\n```",
        REPORT.replace("kernel void", "#include <numpy>\nkernel void")
    );
    assert_snapshot!("another_failure", talk.issue("gpu-org/kernels#2", &with_import).ask("/bisect"));
}

#[test]
fn a_running_job_can_be_cancelled_and_is_not_started_twice() {
    let talk = Conversation::start();
    let hanging = REPORT.replace("barrier(0)", "hang()");
    let issue = talk.issue("gpu-org/kernels#1", &hanging);
    assert_snapshot!("nothing_to_cancel", issue.say("writer", "/bisect cancel", 1));
    issue.say("writer", "/bisect", 1);
    talk.server.job_when(1, |job| job["doing"][0].as_str().is_some_and(|doing| doing.starts_with("running")));
    assert_snapshot!("already_running", issue.say("writer", "/bisect", 1));
    assert_snapshot!("cancelled", issue.say("writer", "/bisect cancel", 1));
}

#[test]
fn what_is_missing_or_mistyped_gets_a_question_or_help() {
    let talk = Conversation::start();
    let issue = talk.issue("gpu-org/kernels#1", REPORT);
    assert_snapshot!("help", issue.say("writer", "/bisect help", 1));
    assert!(issue.say("writer", "/bisect cancle", 1).lines().next().unwrap().contains("`cancel`"));
    assert_snapshot!("invalid", issue.say("writer", "/bisect timeout=soon", 1));
    let recipe = "/bisect\n```toml\n[toolchain]\ngit = '/etc'\nbuild = 'id'\nrun = 'id'\n```";
    assert!(issue.say("writer", recipe, 1).contains("only the server's admins may send a recipe"));
    assert_snapshot!(
        "no_repro",
        talk.issue("gpu-org/kernels#2", "It works on kernelc 1.0 and fails on kernelc 1.2.")
            .say("writer", "/bisect", 1)
    );
    assert_eq!(talk.server.get("/api/v1/jobs", ADMIN).json()["jobs"], serde_json::json!([]));
}

#[test]
fn only_writers_start_anything_and_only_trusted_text_runs() {
    let talk = Conversation::start();
    let issue = talk.issue("gpu-org/secret#1", "It works on kernelc 1.0 and fails on kernelc 1.2.");
    assert_snapshot!("not_a_writer", issue.say("reporter", "/bisect", 1));
    assert!(issue.say("ghost", "/bisect", 1).starts_with("Only people with write access"));
    assert_eq!(
        deliver(&talk.server, "issue_comment", &talk.issue("elsewhere/repo#1", REPORT).write("writer", "/bisect")),
        200
    );
    assert!(talk.github.memory().reactions.is_empty());

    let code = |name: &str| format!("The repro:\n\n```c\nkernel void {name}() {{ barrier(0); }}\n```");
    issue.write("reporter", &code("from_the_reporter"));
    issue.write("stranger", &code("from_a_stranger"));
    let edited = issue.write("reporter", &code("edited_afterwards"))["comment"]["id"].as_u64().unwrap() as usize;
    talk.github.memory().comments[edited - 1].1["updated_at"] = "2026-06-01T00:00:00Z".into();
    let command = issue.write("writer", "/bisect");
    issue.write("reporter", &code("written_afterwards"));
    deliver(&talk.server, "issue_comment", &command);
    talk.settle();

    let job = talk.server.get("/jobs/1/bisect.toml", ADMIN).text;
    assert!(job.contains("from_the_reporter") && !job.contains("stranger") && !job.contains("afterwards"), "{job}");
    assert_eq!(talk.server.get("/api/v1/jobs/1", &talk.server.token("user")).status, 404);
}

#[test]
fn an_issue_that_knows_no_good_version_gets_the_cause_and_the_fix() {
    let (talk, no_good) = (Conversation::start(), REPORT.replace("works on kernelc 1.0 and ", ""));
    assert_snapshot!(
        "no_good",
        talk.issue("gpu-org/kernels#1", &no_good).say("writer", "/bisect bad=1.1 find=all -- -O3", 2)
    );
}
