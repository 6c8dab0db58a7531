//! Each kind of failure, as real processes show it.

use crate::support::{Desk, culprit, processes_with};

/// Bisects three good and three bad commits, and returns the symptom.
#[track_caller]
fn symptom(good: &str, bad: &str, keys: &str) -> String {
    let desk = Desk::new();
    desk.write("right.txt", "\u{feff}sum 1.0\r\n");
    desk.write("data/input.txt", "7");
    let commits = desk.repo.line([good, good, good, bad, bad, bad]);
    let report = desk.bisect(&commits[0], "main", keys);
    assert_eq!(culprit(&report), commits[3]);
    report["symptom"].as_str().unwrap().to_owned()
}

#[test]
fn a_compile_error() {
    let keys = "toolchain.compile = 'sh \"$PREFIX/kernelc\" > kernel'\ntoolchain.run = 'sh kernel'";
    assert_eq!(
        symptom("echo true", "echo 'k.c:3: error: no such type' >&2; exit 1", keys),
        "compile fails with: no such type"
    );
}

#[test]
fn a_crash() {
    assert_eq!(symptom("true", "kill -SEGV $$", ""), "run crashes with SIGSEGV");
}

#[test]
fn a_hang_whose_whole_process_tree_is_ended() {
    assert_eq!(
        symptom("true", "setsid sleep 86399 & (sleep 86399 &); sleep 86399", "timeout = '2s'"),
        "run hangs (timed out)"
    );
    assert_eq!(processes_with("sleep 86399"), 0);
}

#[test]
fn a_wrong_result_among_output_that_varies() {
    let output = |sum| format!("date +%s%N; od -An -N4 -tu4 /dev/urandom; cat \"$PREFIX/hash\"; echo sum {sum}");
    let keys = r#"toolchain.build = 'cp kernelc "$PREFIX"; git rev-parse --short HEAD > "$PREFIX/hash"'"#;
    assert!(
        symptom(&output(15), &output(-1), keys).contains("prints `sum -1` where the good revision prints `sum 15`")
    );
}

#[test]
fn a_wrong_result_against_expected_output() {
    let keys = "check = { expect = 'right.txt', rtol = 0.01 }";
    assert!(symptom("echo sum 1.001", "echo sum 1.1", keys).contains("prints `sum 1.1` where `sum 1.0` is expected"));
}

#[test]
fn flags_environment_and_files_reach_the_repro_as_they_are_and_never_the_build() {
    let keys = r#"
        files = ["data"]
        flags = ["a b", "$(id) '; exit"]
        env = { LEVEL = 3 }
        toolchain.env = { TOOLS = "$PREFIX/bin" }
        toolchain.build = '[ $# = 0 ] && [ -z "$LEVEL" ] && cp kernelc "$PREFIX"'"#;
    let bad = r#"[ "$TOOLS" = "$PREFIX/bin" ] && echo "$1|$2|$LEVEL|$(cat data/input.txt)" > /dev/stderr; exit 1"#;
    assert_eq!(symptom("true", bad, keys), "run fails with: a b|$(id) '; exit|3|7");
}

#[test]
fn a_flaky_failure() {
    let bad = "[ $(od -An -N1 -tu1 /dev/urandom) -lt 128 ] || { echo error: race; exit 1; }";
    assert_eq!(symptom("true", bad, "confidence = 0.999999"), "run fails with: race");
}

#[test]
fn a_slowdown() {
    let timing = |base| format!("echo took $(({base} + $(od -An -N1 -tu1 /dev/urandom) % 5)) ms");
    assert!(
        symptom(&timing(100), &timing(150), r"check.metric = 'took (\d+) (?<unit>\w+)'")
            .starts_with("the metric goes from 10")
    );
}
