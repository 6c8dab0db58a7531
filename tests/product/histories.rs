//! The shapes that git histories come in.

use serde_json::json;

use crate::support::{BREAKS, Desk, Repo, WORKS, culprit};

#[test]
fn a_line_gives_its_first_bad_commit_and_a_report_to_paste() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(11, 17);
    let report = desk.bisect(&commits[0], "main", "");
    let change = &report["changes"][0];
    assert_eq!(culprit(&report), commits[11]);
    assert_eq!((&change["before"]["id"], &change["kind"]), (&json!(commits[10]), &json!("regression")));
    assert_eq!((&change["after"]["subject"], &change["after"]["author"]), (&json!("Change 11"), &json!("Test Author")));
    assert_eq!(report["stats"]["builds"], 6);

    let text = desk.call(&["run", "bisect.toml"]);
    for part in [&commits[11], "cannot select a barrier", "Evidence", "home/logs/", "bisectrix run bisect.toml"] {
        assert!(text.stdout.contains(part), "{part} is not in\n{}", text.stdout);
    }
    assert!(text.stderr.contains("revisions left") && text.stderr.contains("to go"), "{}", text.stderr);
}

#[test]
fn the_commit_inside_a_merged_branch_is_named() {
    let desk = Desk::new();
    let (repo, start) = (&desk.repo, desk.repo.line([WORKS; 3]));
    repo.git(&["switch", "-qc", "topic", &start[0]]);
    let topic = repo.line([WORKS, BREAKS, BREAKS]);
    repo.git(&["switch", "-q", "main"]);
    repo.commit("Elsewhere", &[("README", "text")]);
    repo.git(&["merge", "-q", "--no-ff", "topic", "-m", "Merge pull request #665 from fork/topic"]);
    repo.commit("Later", &[]);
    let report = desk.bisect(&start[2], "main", "");
    assert_eq!((culprit(&report), &report["changes"][0]["after"]["pull_request"]), (topic[1].as_str(), &json!(665)));
}

#[test]
fn a_merge_is_named_when_both_of_its_parents_are_good() {
    let desk = Desk::new();
    let repo = &desk.repo;
    let start = repo.commit("Start", &[("kernelc", r#"! [ -e "$PREFIX/a" -a -e "$PREFIX/b" ]"#)]);
    repo.git(&["switch", "-qc", "topic"]);
    repo.commit("A", &[("a", "")]);
    repo.git(&["switch", "-q", "main"]);
    repo.commit("B", &[("b", "")]);
    repo.git(&["merge", "-q", "topic", "-m", "Merge"]);
    let merge = repo.git(&["rev-parse", "HEAD"]);
    repo.commit("Later", &[]);
    assert_eq!(culprit(&desk.bisect(&start, "main", r#"toolchain.build = 'cp * "$PREFIX"'"#)), merge);
}

#[test]
fn a_branch_forked_from_an_old_bug_does_not_take_the_blame() {
    let desk = Desk::new();
    let repo = &desk.repo;
    let old = repo.line([BREAKS, WORKS, WORKS]);
    repo.git(&["switch", "-qc", "topic", &old[0]]);
    (0..12).for_each(|number| drop(repo.commit("On the old base", &[("topic", &number.to_string())])));
    repo.git(&["switch", "-q", "main"]);
    repo.git(&["merge", "-q", "topic", "-m", "Merge"]);
    let later = repo.line([WORKS, BREAKS]);
    assert_eq!(culprit(&desk.bisect(&old[2], "main", "")), later[1]);
}

#[test]
fn a_bug_that_was_reverted_and_landed_again_is_blamed_on_its_return() {
    let desk = Desk::new();
    let first = desk.repo.line([WORKS; 2].into_iter().chain([BREAKS; 10]));
    desk.repo.git(&["revert", "--no-edit", &first[2]]);
    let again = desk.repo.line([WORKS, BREAKS, BREAKS]);
    assert_eq!(culprit(&desk.bisect(&first[0], "main", "")), again[1]);
}

#[test]
fn submodules_are_checked_out_at_each_commit() {
    let desk = Desk::new();
    let (backend, runtime) = (Repo::new(desk.path("backend")), Repo::new(desk.path("runtime")));
    let inner = runtime.line([WORKS, BREAKS]);
    runtime.git(&["checkout", "-q", &inner[0]]);
    backend.git(&["submodule", "add", "-q", "../runtime"]);
    let before = backend.commit("Add the runtime", &[]);
    desk.repo.git(&["submodule", "add", "-q", "../backend"]);
    let good = desk.repo.commit("Add the backend", &[]);
    desk.repo.commit("Nothing", &[]);
    backend.git(&["-C", "runtime", "checkout", "-q", &inner[1]]);
    assert_ne!(backend.commit("Bump the runtime", &[]), before);
    desk.repo.git(&["-C", "backend", "pull", "-q"]);
    let bump = desk.repo.commit("Bump the backend", &[]);
    desk.repo.commit("Later", &[]);
    let build = r#"toolchain.build = 'git describe --always && cp backend/runtime/kernelc "$PREFIX"'"#;
    assert_eq!(culprit(&desk.bisect(&good, "main", build)), bump);
}

#[test]
fn a_good_end_on_a_release_branch_has_its_merge_base_tested() {
    let desk = Desk::new();
    let main = desk.repo.broken_at(5, 8);
    for (branch, base) in [("early", 2), ("late", 6)] {
        desk.repo.git(&["switch", "-qc", branch, &main[base]]);
        desk.repo.commit("Prepare the release", &[("VERSION", branch)]);
        desk.repo.commit("Backport\n\n(cherry picked from commit 0123abcd)", &[("kernelc", WORKS)]);
    }
    let report = desk.bisect("early", "main", "");
    assert_eq!(culprit(&report), main[5]);
    assert!(report["trials"].as_array().unwrap().iter().any(|trial| trial["revision"] == main[2]));

    // Here the bug is older than the branch, and the release is good only through a backport.
    let report = desk.bisect("late", "main", "");
    let change = &report["changes"][0];
    assert_eq!(culprit(&report), desk.repo.git(&["rev-parse", "late"]));
    assert_eq!((&change["kind"], &change["after"]["cherry_picked_from"]), (&json!("fix"), &json!("0123abcd")));
}

const STRICT_BUILD: &str = r#"toolchain.build = 'sh -n kernelc && cp kernelc "$PREFIX"'"#;

#[test]
fn commits_that_do_not_build_are_stepped_around() {
    let desk = Desk::new();
    let commits = desk.repo.line([WORKS, WORKS, WORKS, "(", "(", "(", WORKS, BREAKS, BREAKS]);
    let report = desk.bisect(&commits[0], "main", STRICT_BUILD);
    assert_eq!(culprit(&report), commits[7]);
    assert!(report["trials"].as_array().unwrap().iter().any(|trial| trial["verdict"] == "unbuildable"));
}

#[test]
fn a_parent_that_cannot_be_tested_narrows_the_answer() {
    for untestable in ["(", "exit 125", "echo error: unknown type size; exit 1"] {
        let desk = Desk::new();
        let commits = desk.repo.line([WORKS, WORKS, untestable, untestable, BREAKS, BREAKS]);
        let report = desk.bisect(&commits[0], "main", STRICT_BUILD);
        let change = &report["changes"][0];
        assert_eq!((&report["outcome"], &change["candidates"]), (&json!("narrowed"), &json!(commits[2..5])));
        assert_eq!(
            (&change["untestable"]["first"]["id"], &change["untestable"]["last"]["id"]),
            (&json!(commits[2]), &json!(commits[3]))
        );
    }
}

#[test]
fn skipped_commits_are_never_built() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(7, 10);
    let report = desk.bisect(&commits[0], "main", &format!("skip = ['{}..{}']", commits[2], commits[5]));
    assert_eq!(culprit(&report), commits[7]);
    assert!(
        report["trials"]
            .as_array()
            .unwrap()
            .iter()
            .all(|trial| !commits[3..6].iter().any(|id| trial["revision"] == *id))
    );
    let report = desk.bisect(&commits[0], "main", &format!("skip = ['{}']", &commits[6][..10]));
    assert_eq!((&report["outcome"], &report["changes"][0]["candidates"]), (&json!("narrowed"), &json!(commits[6..8])));
}

#[test]
fn a_good_newer_than_bad_finds_the_fix() {
    let desk = Desk::new();
    let commits = desk.repo.line([WORKS, BREAKS, BREAKS, BREAKS, WORKS, WORKS]);
    for (good, keys) in [("main", ""), (commits[0].as_str(), "find = 'fix'")] {
        let report = desk.bisect(good, &commits[1], keys);
        assert_eq!((culprit(&report), &report["changes"][0]["kind"]), (commits[4].as_str(), &json!("fix")));
    }
}

#[test]
fn ends_may_be_versions_dates_and_pull_requests() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(3, 12);
    for (tag, at) in [("rel-1.9.0", 1), ("rel-1.9.4", 2), ("rel-1.10.0", 4)] {
        desk.repo.git(&["tag", tag, &commits[at]]);
    }
    desk.repo.git(&["switch", "-q", "--detach"]);
    let proposed = desk.repo.commit("Proposed", &[]);
    desk.repo.git(&["update-ref", "refs/pull/665/head", &proposed]);
    desk.repo.git(&["switch", "-q", "main"]);
    let ends = |good, bad| {
        let report = desk.bisect(good, bad, "toolchain.tag = 'rel-{version}'");
        let trials = report["trials"].as_array().unwrap();
        [0, trials.len() - 1].map(|at| trials[at]["revision"].as_str().unwrap().to_owned())
    };
    assert_eq!(ends("1.9", "1.10"), [commits[2].clone(), commits[4].clone()]);
    assert_eq!(ends("v1.9.0", "pull/665"), [commits[1].clone(), proposed]);
    assert_eq!(
        ends("rel-1.9.0", "2023-11-15")[1],
        desk.repo.git(&["rev-list", "-1", "--before=2023-11-15T23:59:59Z", "main"])
    );
}

#[test]
fn a_file_or_a_symbol_that_the_failure_names_saves_builds() {
    let builds = |message: &str| {
        let desk = Desk::new();
        let first = desk.repo.commit("Start", &[("kernelc", WORKS), ("lib/sync.c", "void lower_barrier() {}")]);
        let others = |count: u32| {
            for number in 0..count {
                desk.repo.commit("Other", &[("number", &number.to_string())]);
            }
        };
        others(40);
        let bad = format!("echo 'error: {message}'; exit 1");
        let guilty = desk.repo.commit("Guilty", &[("kernelc", &bad), ("lib/sync.c", "void lower_barrier(int) {}")]);
        others(23);
        let report = desk.bisect(&first, "main", "");
        assert_eq!(culprit(&report), guilty);
        report["stats"]["builds"].as_u64().unwrap()
    };
    assert_eq!([builds("no clue"), builds("at /src/lib/sync.c:12"), builds("in lower_barrier")], [8, 4, 4]);
}

#[test]
fn an_end_may_be_written_in_git_s_own_syntax() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(2, 4);
    desk.repo.git(&["tag", "-a", "-m", "Annotated", "first", &commits[0]]);
    let described = desk.repo.git(&["describe", &commits[1]]);
    // A blob whose hash starts like the commit's makes its short hash ambiguous.
    let collide = "import hashlib, itertools, sys\nfor n in itertools.count():\n text = b'%d' % n\n if hashlib.sha1(b'blob %d\\0%s' % (len(text), text)).hexdigest()[:4] == sys.argv[1]: print(n, end=''); break";
    let blob = std::process::Command::new("python3").args(["-c", collide, &commits[1][..4]]).output().unwrap().stdout;
    desk.repo.commit("Collide", &[("blob", &String::from_utf8(blob).unwrap())]);
    for good in ["main~3", "first^{}", &described, &commits[1][..4]] {
        assert_eq!(culprit(&desk.bisect(good, "main", "")), commits[2], "{good}");
    }
    for wrong in ["main~99", "main^{tree}", "main:kernelc", "main@{nonsense}", "nothing"] {
        desk.job(wrong, "main", "");
        assert_eq!(desk.call(&["run", "."]).status, 2, "{wrong}");
    }
}
