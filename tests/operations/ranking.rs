//! What spares builds on a cold job: coverage, the history's diffs, the guilty pass, and builds that are identical.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::service::{ADMIN, Server};
use crate::support::{Desk, FEW_RUNS, Ran, culprit, serve_in_background};

const FUNCTIONS: usize = 64;

/// The manual's lines for a gcc project.
const WITH_GCOV: &str = r#"
toolchain.build = 'mkdir out; cd out; gcc ${COVERAGE:+--coverage} ../*.c -o kernelc && cp kernelc "$PREFIX"'
toolchain.smoke = '"$PREFIX/kernelc" 0'
toolchain.run = '"$PREFIX/kernelc" "$@"'
toolchain.coverage = 'find "$COVERAGE_DATA" -name "*.gcda" -exec gcov --json-format --stdout {} +'
"#;

/// A compiler that calls the function whose number it is given.
fn source(bodies: &[String]) -> String {
    let functions: String =
        bodies.iter().enumerate().map(|(at, body)| format!("int f{at}(int x) {{\n    {body}\n}}\n\n\n\n\n")).collect();
    let table: String = (0..bodies.len()).map(|at| format!("f{at}, ")).collect();
    format!(
        "#include <stdlib.h>\n{functions}int (*all[])(int) = {{{table}}};\nint main(int n, char **v) {{ all[atoi(v[1])](n); }}\n"
    )
}

/// Each commit changes one function, and commit `guilty` makes its function do `fault`.
fn history(desk: &Desk, count: usize, guilty: usize, fault: &str) -> Vec<String> {
    let mut bodies = vec!["return x;".to_owned(); FUNCTIONS];
    let commit = |number: usize| {
        let at = number % FUNCTIONS;
        let has_fault = number >= guilty && at == guilty % FUNCTIONS;
        bodies[at] = format!("{} return x + {number};", if has_fault { fault } else { "" });
        // The file is renamed after the culprit.
        let name = if number <= guilty + 1 { "passes.c" } else { "lowering.c" };
        let _ = std::fs::remove_file(desk.repo.path.join("passes.c"));
        desk.repo.commit(&format!("Change {number}"), &[(name, &source(&bodies))])
    };
    (0..count).map(commit).collect()
}

fn run(desk: &Desk, good: &str, keys: &str) -> (Value, Ran) {
    desk.job(good, "main", &format!("{FEW_RUNS}\n{keys}"));
    let ran = desk.call(&["run", ".", "--json"]);
    (ran.json(), ran)
}

/// Without the two ends.
fn builds(report: &Value) -> u64 {
    report["stats"]["builds"].as_u64().unwrap() - 2
}

#[test]
fn gcov_leads_to_a_crash_though_its_line_was_rewritten_and_its_file_renamed() {
    let desk = Desk::new();
    let commits = history(&desk, 129, 37, "*(volatile int *)0 = x;");
    let (report, ran) = run(&desk, &commits[0], &format!("flags = ['37']{WITH_GCOV}"));
    assert_eq!(culprit(&report), commits[37]);
    assert!(builds(&report) <= 5, "{}", ran.stderr);
    let (before_probes, _) = ran.stderr.split_once(&format!("building {}", &commits[37][..12])).unwrap();
    assert!(before_probes.contains("Change 37\n          It changes a line that the repro executes"), "{}", ran.stderr);
    assert!(!report["trials"].to_string().contains("coverage"), "{report:#}");

    let (again, _) = run(&desk, &commits[0], &format!("flags = ['37']{WITH_GCOV}"));
    assert_eq!((culprit(&again), &again["stats"]["builds"]), (&*commits[37], &json!(0)));
}

#[test]
fn gcov_survives_crashes_in_exit_handlers() {
    let desk = Desk::new();
    let commits = history(&desk, 65, 21, "atexit((void (*)(void))8); atexit((void (*)(void))16);");
    let (report, ran) = run(&desk, &commits[0], &format!("flags = ['21']{WITH_GCOV}"));
    assert_eq!((culprit(&report), builds(&report)), (&*commits[21], 3), "{}", ran.stderr);
}

#[test]
fn gcov_survives_a_hang_and_is_not_worth_a_build_on_a_short_range() {
    let desk = Desk::new();
    let commits = history(&desk, 65, 21, "for (;;);");
    let keys = format!("flags = ['21']\ntimeout = '1s'{WITH_GCOV}");
    let (report, ran) = run(&desk, &commits[0], &keys);
    assert_eq!((culprit(&report), builds(&report)), (&*commits[21], 3), "{}", ran.stderr);

    desk.call(&["cache", "clear"]);
    desk.job(&commits[16], &commits[24], &format!("{FEW_RUNS}\n{keys}"));
    let ran = desk.call(&["run", ".", "--json"]);
    assert!(culprit(&ran.json()) == commits[21] && !ran.stderr.contains("coverage"), "{}", ran.stderr);
}

#[test]
fn coverage_that_misleads_or_fails_costs_a_few_builds_and_never_the_answer() {
    let desk = Desk::new();
    let commits = history(&desk, 65, 3, "abort();");
    let plain = "toolchain.build = 'cp *.c \"$PREFIX\"'\ntoolchain.run = '! grep -q abort \"$PREFIX\"/*.c'";
    let misleading = r#"toolchain.coverage = 'echo SF:lowering.c; seq -f DA:%g,1 200 450'"#;
    let (report, ran) = run(&desk, &commits[0], &format!("{plain}\n{misleading}"));
    assert!(culprit(&report) == commits[3] && (7..=10).contains(&builds(&report)), "{}", ran.stderr);

    let failing = plain.replace("cp ", "[ -z \"$COVERAGE\" ] && cp ");
    let (report, _) = run(&desk, &commits[0], &format!("{failing}\n{misleading}"));
    assert_eq!((culprit(&report), builds(&report)), (&*commits[3], 7));
    assert!(report["notes"].to_string().contains("the instrumented build failed"), "{report:#}");
}

#[test]
fn a_backtrace_and_the_repro_s_words_name_suspects_and_documents_are_passed_over() {
    let desk = Desk::new();
    let mut lines: Vec<String> = (0..800).map(|line| format!("step {line}")).collect();
    let commit = |number: usize| {
        lines[number * 12] = if number == 50 { "hoist a Barrier".into() } else { format!("other {number}") };
        desk.repo.commit(&format!("Change {number}"), &[("lib/fold.c", &lines.join("\n"))]);
        desk.repo.commit("Describe it", &[("docs/index.md", &number.to_string())])
    };
    let commits: Vec<String> = (0..64).map(commit).collect();
    desk.write("k.c", "barrier();");
    let keys = r#"repro = 'k.c'
        toolchain.build = 'cp lib/fold.c "$PREFIX"'
        toolchain.run = '! grep -q Barrier "$PREFIX/fold.c" || { echo "at /build/lib/fold.c:603" >&2; exit 1; }'"#;
    let (report, ran) = run(&desk, &commits[0], keys);
    assert_eq!(culprit(&report), desk.repo.git(&["rev-parse", &format!("{}^", commits[50])]));
    assert!(builds(&report) <= 3, "{}", ran.stderr);
    let (before_builds, after) = ran.stderr.split_once("building").unwrap();
    assert!(
        before_builds.contains("Change 50\n          It shares words with the repro or its error: barrier"),
        "{}",
        ran.stderr
    );
    assert!(
        after.lines().next().unwrap().contains("more builds") && after.contains("near the backtrace, in lib/fold.c"),
        "{after}"
    );
}

#[test]
fn identical_builds_are_run_once_though_a_proof_has_its_own_runs() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(11, 33);
    let (report, _) = run(&desk, &commits[0], "");
    assert_eq!(culprit(&report), commits[11]);
    let trials = report["trials"].as_array().unwrap();
    let were_run: Vec<&Value> =
        trials.iter().filter(|trial| trial["runs"] != 0).map(|trial| &trial["revision"]).collect();
    assert!(were_run.contains(&&json!(commits[10])) && were_run.contains(&&json!(commits[11])), "{report:#}");
    assert!(
        were_run.len() < trials.len() && report["trials"].to_string().contains("identical to that of"),
        "{report:#}"
    );
}

#[test]
fn the_first_probe_starts_from_an_end_s_work_tree() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(5, 9);
    let build = r#"toolchain.build = 'echo "found: $(cat left-over)"; echo a tree > left-over; cp kernelc "$PREFIX"'"#;
    let (report, _) = run(&desk, &commits[0], &format!("toolchain.incremental = true\n{build}"));
    assert_eq!(culprit(&report), commits[5]);
    let logs = desk.logs();
    let found: Vec<&str> = logs.lines().filter_map(|line| line.strip_prefix("found: ")).collect();
    assert_eq!(found[..3], ["", "", "a tree"]);
}

/// The releases 1.0 and 1.1, with 64 commits between them, of which the 45th breaks the pass `hoist`.
fn released_compiler(desk: &Desk) -> (Vec<String>, Value) {
    const DRIVER: &str = r#"
        number=0
        for pass in fold hoist sink; do
            number=$((number + 1))
            [ -z "$PASS_LIMIT" ] || echo "pass $number: $pass" >&2
            [ "$number" -gt "${PASS_LIMIT:-9}" ] || sh "$PREFIX/$pass.sh" || exit
        done"#;
    desk.repo.commit("Start", &[("fold.sh", ""), ("hoist.sh", ""), ("sink.sh", "")]);
    let commit = |number: usize| {
        let (file, text) = match number {
            45 => ("hoist.sh", "exit 3".to_owned()),
            _ => (["fold.sh", "sink.sh"][number % 2], format!(": {number}")),
        };
        desk.repo.commit(&format!("Change {number}"), &[(file, &text)])
    };
    let commits: Vec<String> = (0..=64).map(commit).collect();
    let mut router = axum::Router::new();
    for (version, commit) in [("1.0", &commits[0]), ("1.1", &commits[64])] {
        desk.repo.git(&["tag", &format!("v{version}"), commit]);
        let archive =
            Command::new("git").args(["archive", commit]).current_dir(&desk.repo.path).output().unwrap().stdout;
        router = router.route(&format!("/{version}"), axum::routing::get(async move || archive));
    }
    let url = serve_in_background(router);
    let releases = json!({ "releases": (["1.0", "1.1"].map(|version| json!({ "version": version, "url": format!("{url}/{version}") }))) });
    let toolchain = json!({
        "git": desk.repo.path,
        "releases": format!("echo '{releases}'"),
        "build": "cp *.sh \"$PREFIX\"",
        "run": DRIVER,
        "passes": r"^pass (?<number>\d+): (?<name>\w+)",
    });
    (commits, json!({ "toolchain": toolchain, "good": "1.0", "bad": "1.1", "depth": "release", "confidence": 0.7 }))
}

#[test]
fn a_job_is_continued_from_its_release_and_the_guilty_pass_leads_to_the_commit() {
    let desk = Desk::new();
    let (commits, job) = released_compiler(&desk);
    desk.write("bisect.toml", toml::to_string(&job).unwrap());
    assert!(desk.call(&["run", "."]).stdout.contains("bisectrix continue ."));
    let ran = desk.call(&["continue", ".", "--json"]);
    let report = ran.json();
    assert_eq!(report["changes"][0]["inside"]["after"]["id"], commits[45], "{report:#}");
    assert!(builds(&report) <= 3, "{}", ran.stderr);
    let (before_builds, _) = ran.stderr.split_once("building").unwrap();
    assert!(before_builds.contains("It changes hoist.sh, where the guilty pass is."), "{}", ran.stderr);

    let server = Server::start(&desk.path("service"), &[], &[]);
    let id = server.submit(&job);
    assert_eq!(culprit(&server.report(id)), "1.1");
    assert!(server.get(&format!("/jobs/{id}"), ADMIN).text.contains("Find the commit"));
    let report = server.client(&desk, ADMIN, &["continue", &id.to_string(), "--json"]).json();
    assert_eq!(report["changes"][0]["inside"]["after"]["id"], commits[45], "{report:#}");
    assert_eq!(server.post(&format!("/api/v1/jobs/{id}/continue"), ADMIN, &json!({})).status, 409);
}

#[test]
fn an_instrumented_build_that_hangs_is_given_up() {
    let desk = Desk::new();
    let commits = history(&desk, 65, 3, "abort();");
    let keys = r#"
        toolchain.build = '[ -z "$COVERAGE" ] || sleep 3600; cp *.c "$PREFIX"'
        toolchain.run = '! grep -q abort "$PREFIX"/*.c'
        toolchain.coverage = 'true'"#;
    let (report, _) = run(&desk, &commits[0], keys);
    assert_eq!(culprit(&report), commits[3]);
    assert!(report["notes"].to_string().contains("the instrumented build failed"), "{report:#}");
}
