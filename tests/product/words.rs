//! What a new user reads: plain words, in the terminal, in a comment and on the page.

use axum::extract::Path;
use regex::Regex;
use serde_json::{Value, json};

use crate::support::conversation::{Conversation, REPORT};
use crate::support::service::{ADMIN, api_job};
use crate::support::{BREAKS, Desk, RUN, Repo, WORKS, serve_in_background, wait_for};

const JARGON: &str = r"(?i)\b(ends?|deeper|other|inside|levels?|doubt|held|cleared|stacks?|probes?|layers?|readings|rehearsal|fault|unbuildable|behaviours)\b|\b\d+ in \d+ runs";

/// A recipe with a release for each text of the compiler, from 1.0 on.
fn released(desk: &Desk, texts: &[&str]) -> Value {
    let (repo, folder) = (Repo::new(desk.path("released")), desk.path(""));
    let archive = async move |Path(name): Path<String>| std::fs::read(folder.join(name)).unwrap();
    let url = serve_in_background(axum::Router::new().route("/{name}", axum::routing::get(archive)));
    let release = |(at, commit): (usize, String)| {
        repo.git(&["archive", "--prefix=kernelc/", "-o", &format!("../1.{at}.tar.gz"), &commit]);
        json!({ "version": format!("1.{at}"), "url": format!("{url}/1.{at}.tar.gz") })
    };
    let releases: Vec<Value> = repo.line(texts.iter().copied()).into_iter().enumerate().map(release).collect();
    json!({ "releases": format!("echo '{}'", json!({ "releases": releases })), "run": RUN })
}

#[test]
fn no_report_needs_the_manual() {
    let talk = Conversation::start();
    let (desk, server) = (&talk.desk, &talk.server);
    let (jargon, markup) = (Regex::new(JARGON).unwrap(), Regex::new(r"<[^>]*>").unwrap());
    // Returns the text that `status` prints, after checking it, the comment and the page.
    let read = |id: i64, issue: &str| {
        let text = server.client(desk, ADMIN, &["status", &id.to_string()]).stdout;
        let is_answer = |comment: &String| comment.contains("[Logs and evidence]");
        let comment = wait_for("the answer", || talk.github.comments_on(issue).into_iter().find(is_answer));
        let page = server.get(&format!("/jobs/{id}"), ADMIN).text;
        // The job's own keys come after this heading.
        let page = markup.replace_all(page.split_once("<h2>The repro</h2>").unwrap().0, " ");
        for shown in [&text, &comment, &*page] {
            let shown = shown.replace("No newline at end of file", "");
            assert_eq!(jargon.find(&shown).map(|word| word.as_str()), None, "{shown}");
        }
        text
    };
    let mut issues = (1..).map(|number| format!("gpu-org/kernels#{number}"));
    let mut check = |mut job: Value, parts: &[&str]| {
        let issue = issues.next().unwrap();
        (job["issue"], job["confidence"]) = (json!(issue), json!(0.7));
        let id = server.submit(&job);
        server.report(id);
        let text = read(id, &issue);
        for part in parts {
            assert!(text.contains(part), "{part} is not in\n{text}");
        }
        (id, text)
    };
    let named = |good: &str, bad: &str| json!({ "toolchain": "kernelc", "good": good, "bad": bad, "repro": "k", "contents": { "k": "" } });

    let mut found = named("1.0", "1.1");
    found["explain"] = json!(["revert", "newest"]);
    let difference = "@@ line 1 @@\n    -ok\n    +error: cannot select a barrier";
    let parts = [difference, "It changes:   kernelc", "/gpu-org/kernelc/commit/", "The revert, as a patch", " built, "];
    check(found, &parts);
    check(named("1.0", "2.0"), &["Not reproduced"]);
    check(named("1.2", "1.1"), &["Not fixed"]);

    let toolchain = released(desk, &[WORKS, WORKS, BREAKS]);
    let job = json!({ "toolchain": toolchain, "good": "1.0", "bad": "1.2", "depth": "release" });
    let (id, text) = check(job, &["Search ended: the job asked for releases only", "\n3 downloaded, ", difference]);
    assert!(!text.contains("built"), "{text}");
    let mut downloads = server.tasks(id).into_iter().filter(|task| task["kind"] == "build");
    assert!(downloads.all(|task| task["result"] == "downloaded"));

    let line = desk.repo.line([WORKS, "echo 'error: no such type' >&2; exit 1", BREAKS, "echo 3", "echo 40"]);
    check(api_job(desk, &line[0], &line[2], json!({})), &["different failure"]);
    let metric = json!({ "check": { "metric": r"(\d+)" } });
    check(api_job(desk, &line[3], &line[4], metric), &["measured 3 (median of "]);

    let runtime = Repo::new(desk.path("runtime")).line([WORKS, BREAKS]);
    let recipe = json!({ "git": desk.path("runtime"), "build": crate::support::BUILD });
    let keys = json!({
        "toolchain": { "run": r#"sh "$PREFIX_RUNTIME/kernelc""# },
        "layers": [{ "name": "runtime", "toolchain": recipe, "good": runtime[0], "bad": runtime[1] }],
    });
    let (id, _) = check(api_job(desk, &line[3], &line[4], keys), &["Ruled out:    kernelc"]);

    let (issue, body) = ("gpu-org/kernels#99", REPORT.replace("kernel void", "#include <numpy>\nkernel void"));
    talk.issue(issue, &format!("{body}\n```\nerror: cannot select a barrier\n```")).ask("/bisect");
    assert!(read(id + 1, issue).contains("Ways of reading the issue"));
}
