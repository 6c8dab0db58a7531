//! Reverts of a culprit, and a job's own patches.

use serde_json::{Value, json};

use crate::support::{BREAKS, Desk, FEW_RUNS, WORKS, culprit};

/// Its two lines that matter are far enough apart to merge.
fn compiler(first: &str, last: &str) -> String {
    format!("{first}\n{}{last}\n", "true\n".repeat(8))
}

/// The report of a history with a good commit, its culprit, and then a commit with these files.
fn revert_under(later: &[(&str, &str)]) -> Value {
    let desk = Desk::new();
    let commit = |subject, first_line, rest| {
        desk.repo.commit(subject, &[("kernelc", &compiler(first_line, "")), ("tests/list", rest), ("arm.c", rest)])
    };
    let (good, broken) = (commit("Start", WORKS, "a"), commit("Break it", BREAKS, "b"));
    desk.repo.commit("Go on", later);
    let report = desk.bisect(&good, "main", &format!("{FEW_RUNS}\nexplain = ['revert']"));
    assert_eq!(culprit(&report), broken);
    let headline = desk.call(&["run", "."]).stdout.lines().next().unwrap().to_owned();
    let revert = &report["diagnosis"]["revert"];
    assert_eq!(headline.contains("warning: reverting"), revert["result"] == "does_not_cure", "{headline}");
    if let Some(patch) = revert["patch"].as_str() {
        desk.write("revert.patch", patch);
        desk.repo.git(&["apply", "--check", "../revert.patch"]);
    }
    json!([revert["result"], revert["conflicts"]])
}

#[test]
fn a_revert_cures_or_does_not_or_conflicts_and_a_conflict_in_unused_files_is_left_out() {
    assert_eq!(revert_under(&[("kernelc", &compiler(BREAKS, "true"))]), json!(["cures", []]));
    assert_eq!(revert_under(&[("tests/list", "c")]), json!(["cures", ["tests/list"]]));
    assert_eq!(revert_under(&[("arm.c", "c")]), json!(["cures", ["arm.c"]]));
    assert_eq!(revert_under(&[("kernelc", &compiler(BREAKS, BREAKS))]), json!(["does_not_cure", []]));
    assert_eq!(
        revert_under(&[("kernelc", &compiler(&format!("{BREAKS} # why"), ""))]),
        json!(["conflicts", ["kernelc"]])
    );
}

#[test]
fn a_revert_takes_a_submodule_back() {
    let desk = Desk::new();
    let backend = crate::support::Repo::new(desk.path("backend"));
    backend.line([WORKS]);
    desk.repo.git(&["submodule", "add", "-q", "../backend"]);
    let good = desk.repo.commit("Add the back end", &[]);
    backend.line([BREAKS]);
    desk.repo.git(&["submodule", "update", "-q", "--remote"]);
    desk.repo.commit("Bump the back end", &[]);
    desk.repo.commit("Go on", &[("notes", "")]);
    let keys = format!("{FEW_RUNS}\nexplain = ['revert']\ntoolchain.build = 'cp backend/kernelc \"$PREFIX\"'");
    assert_eq!(desk.bisect(&good, "main", &keys)["diagnosis"]["revert"]["result"], "cures");
}

#[test]
fn patches_go_into_every_build_or_with_test_into_that_one_and_leave_no_trace() {
    let desk = Desk::new();
    desk.repo.commit("Add a build script", &[("build.sh", "exit 1\n")]);
    let mut commits = desk.repo.broken_at(2, 4);
    commits.push(desk.repo.commit("Mend the build", &[("build.sh", "exit 0\n")]));
    // As an editor on Windows saves it.
    let mends_build = desk.repo.git(&["format-patch", "-1", "--stdout"]).replace('\n', "\r\n");
    desk.write("build.patch", format!("\u{feff}{mends_build}"));
    let build = r#"toolchain.build = 'sh build.sh && ! test -e "$CACHE/trace" && touch "$CACHE/trace" && cp kernelc "$PREFIX"'"#;
    let report = desk.bisect(&commits[0], "main", &format!("{FEW_RUNS}\npatches = ['build.patch']\n{build}"));
    assert_eq!(culprit(&report), commits[2]);
    assert!(report["notes"].to_string().contains("built with the job's patches"));

    desk.job(&commits[0], "main", FEW_RUNS);
    let verdict_with = |text: &str| {
        desk.write("kernelc/kernelc", text);
        desk.write("fix.patch", desk.repo.git(&["diff"]));
        let tested = desk.call(&["run", ".", "--json", "--test", "main", "--patch", "fix.patch"]).json();
        tested["tested"]["verdict"].clone()
    };
    assert_eq!([verdict_with("echo ok\n"), verdict_with(&format!("true\n{BREAKS}\n"))], ["good", "bad"]);
    let stale = desk.call(&["run", ".", "--json", "--test", &commits[0], "--patch", "fix.patch"]).json();
    assert!(stale["tested"]["detail"].as_str().unwrap().contains("a patch does not apply"), "{stale:#}");
    let refused = desk.call(&["run", ".", "--patch", "kernelc/kernelc"]);
    assert!(refused.status == 2 && refused.stderr.contains("is not a patch"), "{}", refused.stderr);
}
