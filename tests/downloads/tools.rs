//! Builds with tools from conda-forge.

use std::process::Command;

use serde_json::Value;

use crate::support::{BREAKS, Desk, FEW_RUNS, WORKS, culprit};

/// Ninja was at 1.10 in the spring of 2021, and at 1.12 in that of 2025.
const WITH_NINJA: &str = r#"
toolchain.tools = ["ninja"]
toolchain.build = 'cp kernelc "$PREFIX/" && ninja --version > "$PREFIX/ninja"'
"#;

/// Two commits of 2021, and two of 2025.
fn history(desk: &Desk, texts: [&str; 4]) -> Vec<String> {
    let commit = |(text, date): (&str, &str)| {
        desk.repo.commit(date, &[("kernelc", text), ("date", date)]);
        let mut amend = Command::new("git");
        amend.args(["-c", "user.name=a", "-c", "user.email=a@example.org", "commit", "-q", "--amend", "--no-edit"]);
        amend.current_dir(&desk.repo.path).env("GIT_COMMITTER_DATE", format!("{date}T12:00:00Z"));
        assert!(amend.status().unwrap().success());
        desk.repo.git(&["rev-parse", "HEAD"])
    };
    texts.into_iter().zip(["2021-05-01", "2021-05-02", "2025-05-01", "2025-05-02"]).map(commit).collect()
}

fn bisect(desk: &Desk, commits: &[String]) -> Value {
    desk.bisect(&commits[0], &commits[3], &format!("{FEW_RUNS}{WITH_NINJA}"))
}

#[test]
fn tools_go_by_the_commit_s_date_and_a_commit_is_blamed_only_with_the_same_tools_as_its_parent() {
    let desk = Desk::new();
    let show = |text: &str| format!("echo $(cat $PREFIX/ninja) $(ls -A $PREFIX) >&2; {text}");
    let (works, breaks) = (show(WORKS), show(BREAKS));
    let commits = history(&desk, [&works, &works, &breaks, &breaks]);
    let report = bisect(&desk, &commits);
    assert_eq!(culprit(&report), commits[2]);
    let output = |side: &str| report["changes"][0][side]["output"].as_str().unwrap();
    assert!(output("before").contains("1.10.2 kernelc ninja\n") || output("before").ends_with("1.10.2 kernelc ninja"));
    assert!(output("after").starts_with("1.12."), "{report:#}");

    let breaks_with_new_ninja = format!("grep -q 1.10 $PREFIX/ninja && exit; {BREAKS}");
    let report = bisect(&desk, &history(&desk, [&breaks_with_new_ninja; 4]));
    assert_eq!(report["outcome"], "narrowed", "{report:#}");
    let reason = report["reason"].as_str().unwrap();
    assert!(reason.contains("comes with newer build tools") && reason.contains("ninja 1.10.2 → 1.12."), "{reason}");

    let doctor = desk.call(&["doctor", "."]);
    assert!(doctor.status == 0 && doctor.stdout.contains("its tools install (ninja 1."), "{}", doctor.stdout);
    desk.job(&commits[0], "main", "toolchain.build = 'bazel build //...'\ntoolchain.tools = ['ninja']");
    let doctor = desk.call(&["doctor", "bisect.toml"]);
    assert!(doctor.status == 3 && doctor.stdout.contains("the sandbox lacks bazel"), "{}", doctor.stdout);
}

#[test]
fn a_program_keeps_the_libraries_that_it_takes_from_the_tools() {
    let desk = Desk::new();
    let program = "#include <stdio.h>\n#include <zlib.h>\nint main(void) { puts(zlibVersion()); return STATUS; }";
    let commits = ["0", "1"].map(|status| desk.repo.commit(status, &[("main.c", &program.replace("STATUS", status))]));
    let keys = r#"
        toolchain.tools = ["zlib 1.2.11"]
        toolchain.build = 'cc main.c -I$TOOLS/include -L$TOOLS/lib -Wl,-rpath,$TOOLS/lib -lz -o "$PREFIX/main"'
        toolchain.run = 'find "$PREFIX" -type f -printf "%P " | tr " " "\n" | sort | xargs; "$PREFIX/main"'
    "#;
    let report = desk.bisect(&commits[0], &commits[1], &format!("{FEW_RUNS}{keys}"));
    assert_eq!(report["changes"][0]["after"]["output"], ".tools/lib/libz.so.1 main\n1.2.11", "{report:#}");
}
