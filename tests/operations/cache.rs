//! Builds are made once, kept within bounds, and never trusted half made.

use std::process::{Command, Stdio};

use axum::extract::Path;
use axum::http::StatusCode;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::service::{ADMIN, Server, api_job, spawn};
use crate::support::{
    BREAKS, Desk, PROGRAM, Ran, WORKS, culprit, processes_with, serve_in_background, tools, wait_for,
};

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
    let bulks = || bulks_in(desk.path("home/cache"));
    assert_eq!(bulks(), 2);
    assert!(desk.call(&["cache"]).stdout.contains(&format!("kernelc {}", &commits[8][..12])));
    assert_eq!((desk.call(&["cache", "clear"]).status, bulks()), (0, 0));
}

/// A build of 1 MB, under two names, which logs its commit.
const BULKY: &str = r#"echo "made $(git rev-parse HEAD)"; cp kernelc "$PREFIX"; cd "$PREFIX"; head -c 1000000 /dev/urandom > bulk; ln bulk link"#;

fn bulks_in(folder: std::path::PathBuf) -> usize {
    walkdir::WalkDir::new(folder).into_iter().flatten().filter(|file| file.file_name() == "bulk").count()
}

#[test]
fn the_cache_counts_a_file_with_two_names_once() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(1, 2);
    desk.bisect_with(&commits[0], "main", &format!("toolchain.build = '{BULKY}'"), &["--cache-size", "2900kB"]);
    assert_eq!(bulks_in(desk.path("home/cache")), 2);
    let du = Command::new("du").args(["-s", "-B1"]).arg(desk.path("home/cache/store")).output().unwrap().stdout;
    let bytes = String::from_utf8(du).unwrap().split('\t').next().unwrap().parse().unwrap();
    let listed = desk.call(&["cache"]).stdout;
    assert!(listed.contains(&format!("\n{} of ", bytesize::ByteSize(bytes))), "{bytes}\n{listed}");
}

#[test]
fn a_job_keeps_what_it_needs_from_a_small_cache_and_from_other_processes() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(44, 65);
    desk.write("gate/closed", "");
    let gate = desk.path("gate").display().to_string();
    let wait = format!("while grep -qx 43 number && [ -e {gate}/closed ]; do echo waiting; sleep 0.1; done");
    desk.job(&commits[0], "main", &format!("toolchain.build = '{wait}; {BULKY}'"));
    let mut job = spawn(&mut desk.command(&["run", ".", "--mount", &gate, "--cache-size=1MB"]), &desk.path("log"));
    wait_for("the build of the culprit's parent", || desk.logs().contains("waiting").then_some(()));
    let cleared = desk.call(&["cache", "clear"]).stdout;
    assert!(cleared.contains("What running jobs need was kept"), "{cleared}");
    // The two ends, and the nearest revision on each side at most.
    let (kept, made) = (bulks_in(desk.path("home/cache")), desk.logs().matches("made ").count());
    assert!((3..=4).contains(&kept) && made > kept, "{kept} of {made}");

    std::fs::remove_file(desk.path("gate/closed")).unwrap();
    assert_eq!(job.exit_code(), Some(0));
    let (said, logs) = (std::fs::read_to_string(desk.path("log")).unwrap(), desk.logs());
    assert!(said.contains("The cache is too small") && said.contains(&commits[44]), "{said}");
    assert!(commits.iter().all(|commit| logs.matches(&format!("made {commit}")).count() <= 1));
    assert!(!desk.call(&["cache"]).stdout.contains("running job") && bulks_in(desk.path("home/cache")) == 0);
}

#[test]
fn a_service_s_worker_keeps_the_builds_of_the_job_in_hand() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(3, 5);
    let server = Server::start(&desk.path("server"), &[], &[("BISECTRIX_CACHE_SIZE", "1MB")]);
    let id = server.submit(&api_job(&desk, &commits[0], "main", json!({ "toolchain": { "build": BULKY } })));
    assert_eq!(culprit(&server.report(id)), commits[3]);
    let logs = server.get(&format!("/api/v1/jobs/{id}/logs"), ADMIN).text;
    assert!(logs.contains("The cache is too small") && !logs.contains("fetching the build"), "{logs}");
    assert_eq!(bulks_in(desk.path("server/cache")), 4);
    desk.command(&["cache", "clear"]).env("BISECTRIX_HOME", desk.path("server")).output().unwrap();
    assert_eq!(bulks_in(desk.path("server/cache")), 4);
}

#[test]
fn a_job_ends_on_a_disk_that_cannot_hold_all_that_it_needs() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(3, 5);
    // This also fetches bubblewrap, if the machine has none.
    desk.bisect(&commits[2], &commits[3], "");
    let build = r#"toolchain.build = 'cp kernelc "$PREFIX"; head -c 20000000 /dev/zero > "$PREFIX/bulk"'"#;
    desk.job(&commits[0], "main", build);
    let mut command = Command::new(which::which("bwrap").unwrap_or(tools().join("bubblewrap/bin/bwrap")));
    command.args(["--dev-bind", "/", "/", "--size", "70000000", "--tmpfs"]).arg(desk.path("home/cache/store"));
    command.args([PROGRAM, "run", ".", "--json"]).env("BISECTRIX_HOME", desk.path("home")).current_dir(desk.path(""));
    let ran = Ran::from(command.output().unwrap());
    assert_eq!(culprit(&ran.json()), commits[3]);
    assert!(ran.stderr.contains("The cache's disk is too small"), "{}", ran.stderr);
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
    let report = desk.bisect(&commits[1], "main", &keys);
    assert_eq!(culprit(&report), commits[14]);
    let [builds, downloads] = ["builds", "downloads"].map(|key| report["stats"][key].as_u64().unwrap() as usize);
    assert_eq!(builds - downloads, desk.logs().matches("compiling").count());
    assert!(
        (1..=2).contains(&desk.logs().matches("compiling").count()),
        "only the two commits between archives are built"
    );
}
