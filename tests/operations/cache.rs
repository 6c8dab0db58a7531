//! Builds are made once, kept within bounds, and never trusted half made.

use std::process::Stdio;

use axum::extract::Path;
use axum::http::StatusCode;
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::service::spawn;
use crate::support::{BREAKS, Desk, Ran, WORKS, culprit, processes_with, serve_in_background, wait_for};

fn builds(report: &Value) -> u64 {
    report["stats"]["builds"].as_u64().unwrap()
}

#[test]
fn a_build_is_reused_until_one_of_its_inputs_changes() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(3, 5);
    assert_eq!(builds(&desk.bisect(&commits[0], "main", "")), 4);
    assert_eq!(builds(&desk.bisect(&commits[0], "main", "flags = ['-O3']")), 0);
    assert_eq!(builds(&desk.bisect(&commits[0], "main", r#"toolchain.build = 'cp -p kernelc "$PREFIX"'"#)), 4);
    assert_eq!(builds(&desk.bisect_with(&commits[0], "main", "", &["--env", "CC=clang"])), 4);
}

#[test]
fn a_damaged_build_is_made_again_and_moves_no_blame() {
    let desk = Desk::new();
    let marked = format!("{BREAKS} # the first");
    let commits = desk.repo.line([WORKS, WORKS, &marked, BREAKS, BREAKS]);
    desk.bisect(&commits[0], "main", "");
    let files = walkdir::WalkDir::new(desk.path("home/cache/store")).into_iter().flatten();
    for file in files.filter(|file| std::fs::read_to_string(file.path()).is_ok_and(|text| text == marked)) {
        std::fs::write(file.path(), "").unwrap();
    }
    let report = desk.bisect(&commits[0], "main", "");
    assert_eq!((culprit(&report), builds(&report)), (commits[2].as_str(), 1));
}

#[test]
fn an_interrupted_job_resumes_without_building_again() {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let desk = Desk::new();
        let commits = desk.repo.broken_at(3, 5);
        desk.write("gate/closed", "");
        let gate = desk.path("gate").display().to_string();
        // The third build installs a wrong compiler, and waits at the gate before it mends that.
        let build = format!(
            r#"toolchain.build = 'echo false > "$PREFIX/kernelc"; while [ $(git rev-parse HEAD) = {} -a -e {gate}/closed ]; do echo waiting; sleep 0.1; done; cp kernelc "$PREFIX"'"#,
            commits[2]
        );
        desk.job(&commits[0], "main", &build);
        let mut first = spawn(&mut desk.command(&["run", ".", "--mount", &gate]), &desk.path("first.log"));
        wait_for("the third build", || desk.logs().contains("waiting").then_some(()));
        first.signal(signal);
        assert_eq!(first.exit_code(), (signal == Signal::SIGINT).then_some(1));
        wait_for("the build to end", || (processes_with(&format!("{gate}/closed")) == 0).then_some(()));

        std::fs::remove_file(desk.path("gate/closed")).unwrap();
        let report = desk.bisect_with(&commits[0], "main", &build, &["--mount", &gate]);
        assert_eq!((culprit(&report), builds(&report)), (commits[3].as_str(), 2));
    }
}

#[test]
fn two_runs_at_once_share_their_builds() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(5, 9);
    desk.job(&commits[0], "main", r#"toolchain.build = 'sleep 0.2; cp kernelc "$PREFIX"'"#);
    let start = |_| desk.command(&["run", ".", "--json"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let reports = [0, 1].map(start).map(|child| Ran::from(child.wait_with_output().unwrap()).json());
    assert!(reports.iter().all(|report| culprit(report) == commits[5]));
    assert_eq!(reports.iter().map(builds).sum::<u64>(), 5);
}

#[test]
fn several_tasks_at_once_give_the_same_answer() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(13, 30);
    assert_eq!(culprit(&desk.bisect_with(&commits[0], "main", "", &["--jobs", "4"])), commits[13]);
}

#[test]
fn the_cache_keeps_to_its_size() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(9, 17);
    let build = r#"toolchain.build = 'cp kernelc "$PREFIX"; head -c 1000000 /dev/urandom > "$PREFIX/bulk"'"#;
    assert_eq!(culprit(&desk.bisect_with(&commits[0], "main", build, &["--cache-size", "2900kB"])), commits[9]);
    let bulks = || {
        walkdir::WalkDir::new(desk.path("home/cache"))
            .into_iter()
            .flatten()
            .filter(|file| file.file_name() == "bulk")
            .count()
    };
    assert_eq!(bulks(), 2);
    assert!(desk.call(&["cache"]).stdout.contains(&format!("kernelc {}", &commits[9][..12])));
    assert_eq!((desk.call(&["cache", "clear"]).status, bulks()), (0, 0));
}

#[test]
fn an_incremental_build_reuses_its_tree_and_the_answer_is_confirmed_in_fresh_ones() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(5, 17);
    // Like a makefile with a missing dependency, it never makes the compiler again.
    let keys = r#"
        toolchain.incremental = true
        toolchain.build = '[ -e made ] && echo stale || cp kernelc made; cp made "$PREFIX/kernelc"; echo >> "$CACHE/count"; wc -l < "$CACHE/count"'"#;
    let report = desk.bisect(&commits[0], "main", keys);
    assert_eq!(culprit(&report), commits[5]);
    assert!(desk.logs().contains("stale") && desk.logs().contains(&format!("\n{}\n", builds(&report))));
}

#[test]
fn a_commit_on_no_branch_leaves_no_trace_in_the_shared_folder() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(2, 3);
    desk.repo.git(&["switch", "-q", "--detach"]);
    desk.repo.git(&["update-ref", "refs/pull/1/head", &desk.repo.commit("Proposed", &[("poison", "")])]);
    desk.repo.git(&["switch", "-q", "main"]);
    let build = r#"toolchain.build = '[ ! -e "$CACHE/poison" ] && cp * "$CACHE" && cp kernelc "$PREFIX"'"#;
    assert_eq!(culprit(&desk.bisect(&commits[0], "pull/1", build)), commits[2]);
}

#[test]
fn prebuilt_archives_are_used_before_anything_is_built() {
    let desk = Desk::new();
    desk.write("kernelc/VERSION", "1.13.0-DEV\n");
    let commits = desk.repo.broken_at(14, 17);
    for commit in commits.iter().skip(1).step_by(3) {
        desk.repo.git(&[
            "archive",
            "--prefix=kernelc-nightly/",
            "-o",
            &format!("../1.13-{}.tar.gz", &commit[..10]),
            commit,
        ]);
    }
    let folder = desk.path("");
    let archive =
        async move |Path(name): Path<String>| std::fs::read(folder.join(name)).map_err(|_| StatusCode::NOT_FOUND);
    let url = serve_in_background(axum::Router::new().route("/{name}", axum::routing::get(archive)));
    let keys = format!(
        "toolchain.prebuilt = '{url}/{{series:VERSION}}-{{commit:10}}.tar.gz'\ntoolchain.build = 'echo compiling; cp kernelc \"$PREFIX\"'"
    );
    assert_eq!(culprit(&desk.bisect(&commits[1], "main", &keys)), commits[14]);
    assert!(
        (1..=2).contains(&desk.logs().matches("compiling").count()),
        "only the two commits between archives are built"
    );
}
