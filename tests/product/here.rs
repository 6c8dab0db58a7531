//! `bisectrix here`, beside real `git bisect run`.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use crate::support::{Desk, PROGRAM, Ran, culprit};

const MAKEFILE: &str =
    "app: app.sh\n\tsh -n app.sh\n\tcp app.sh app\n\tchmod +x app\n\ntest: app\n\ttest \"$$(./app)\" = 4\n";
const RIGHT: &str = "echo 4";
const WRONG: &str = "echo 5";
const DOES_NOT_BUILD: &str = "if";

/// One commit for each text of the program.
fn project(desk: &Desk, texts: &[&str]) -> Vec<String> {
    let commit = |(number, text): (usize, &&str)| {
        let source = format!("#!/bin/sh\n# {number}\n{text}\n");
        let files = [("Makefile", MAKEFILE), ("app.sh", &source), (".gitignore", "app\n")];
        desk.repo.commit(&format!("Change {number}"), &files)
    };
    texts.iter().enumerate().map(commit).collect()
}

/// The desk is the user's home folder.
fn script(desk: &Desk, name: &str, text: &str) -> String {
    desk.write(name, format!("#!/bin/sh\n{text}\n"));
    fs::set_permissions(desk.path(name), fs::Permissions::from_mode(0o700)).unwrap();
    desk.path(name).display().to_string()
}

fn here_command(desk: &Desk, options: &[&str], command: &[&str]) -> Command {
    let mut here = desk.command(&[&["here", "--confidence=0.7"], options, &["--"], command].concat());
    here.current_dir(&desk.repo.path).env("HOME", desk.path(""));
    here
}

fn here(desk: &Desk, options: &[&str], command: &[&str]) -> Ran {
    here_command(desk, options, command).output().unwrap().into()
}

fn files_with_times(folder: &Path) -> BTreeMap<String, std::time::SystemTime> {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    entries.map(|entry| (entry.path().display().to_string(), entry.metadata().unwrap().modified().unwrap())).collect()
}

/// Returns the commit, once both tools have named it.
#[track_caller]
fn agrees_with_git(desk: &Desk, good: &str, command: &[&str]) -> String {
    let before = files_with_times(&desk.repo.path);
    let ran = here(desk, &["--json", "--good", good, "--bad", "HEAD"], command);
    assert_eq!(ran.status, 0, "{}{}", ran.stdout, ran.stderr);
    assert_eq!(files_with_times(&desk.repo.path), before);

    desk.repo.git(&["config", "user.name", "Test Author"]);
    desk.repo.git(&["config", "user.email", "author@example.org"]);
    desk.repo.git(&["bisect", "start", "HEAD", good]);
    let mut git = Command::new("git");
    git.current_dir(&desk.repo.path).env("HOME", desk.path("")).args(["bisect", "run"]).args(command);
    let of_git = git.output().unwrap();
    assert!(of_git.status.success(), "{of_git:?}");
    let first_bad = desk.repo.git(&["rev-parse", "refs/bisect/bad"]);
    assert_eq!(culprit(&ran.json()), first_bad);
    first_bad
}

#[test]
fn make_finds_the_commit_that_broke_the_build() {
    let desk = Desk::new();
    let commits = project(&desk, &[RIGHT, WRONG, RIGHT, DOES_NOT_BUILD, DOES_NOT_BUILD, DOES_NOT_BUILD]);
    assert_eq!(agrees_with_git(&desk, "HEAD~5", &["make"]), commits[3]);
}

#[test]
fn a_script_in_the_home_folder_calls_another_and_skips_what_does_not_build() {
    let desk = Desk::new();
    let commits = project(&desk, &[RIGHT, RIGHT, RIGHT, DOES_NOT_BUILD, RIGHT, WRONG, WRONG]);
    script(&desk, "check.sh", r#"[ "$(./app)" = 4 ]"#);
    let test = script(&desk, "test.sh", "make -B || exit 125\n~/check.sh");
    assert_eq!(agrees_with_git(&desk, &commits[0], &[&test]), commits[5]);
}

#[test]
fn a_script_merges_a_branch_with_a_fix() {
    let desk = Desk::new();
    let base = project(&desk, &[RIGHT]).remove(0);
    desk.repo.git(&["checkout", "-q", "-b", "hot-fix"]);
    desk.repo.commit("Add what the tests need", &[("answer", "4\n")]);
    desk.repo.git(&["checkout", "-q", "main"]);
    let commits = project(&desk, &[RIGHT, RIGHT, WRONG, WRONG, WRONG]);
    let text =
        "if git merge --no-commit --no-ff hot-fix && make -B\nthen ./app | cmp - answer; status=$?\nelse status=125\nfi
        git reset --hard\nexit $status";
    assert_eq!(agrees_with_git(&desk, &base, &[&script(&desk, "test.sh", text)]), commits[2]);
}

#[test]
fn an_untracked_script_has_its_files_and_the_checkout_s_own_path() {
    let desk = Desk::new();
    let commits = project(&desk, &[RIGHT, RIGHT, WRONG, WRONG]);
    desk.write("kernelc/data/right.txt", "4\n");
    let checkout = desk.repo.path.display();
    script(&desk, "kernelc/test.sh", &format!("cd {checkout} && make -sB && ./app | cmp - data/r*.txt"));
    assert_eq!(agrees_with_git(&desk, &commits[0], &["./test.sh"]), commits[2]);
}

#[test]
fn a_script_that_older_revisions_lack_is_added_and_uncommitted_sources_are_not() {
    let desk = Desk::new();
    let commits = project(&desk, &[RIGHT, WRONG, WRONG]);
    desk.repo.commit("Add a test", &[("test.sh", "make test")]);
    desk.write("kernelc/app.sh", RIGHT);
    let ran = here(&desk, &["--json", "--good", &commits[0]], &["sh", "test.sh"]);
    assert_eq!(culprit(&ran.json()), commits[1]);
    assert!(ran.stderr.contains("uncommitted changes to app.sh are not used"), "{}", ran.stderr);
    assert!(ran.stderr.contains("add --build 'make -j $JOBS'"), "{}", ran.stderr);

    let ran = here(&desk, &["--json", "--good", &commits[0], "--file", "app.sh"], &["sh", "test.sh"]);
    assert_eq!(ran.json()["outcome"], "not_reproduced");
}

#[test]
fn builds_are_cached_until_their_script_changes_and_verdicts_show_as_they_come() {
    let desk = Desk::new();
    let commits = project(&desk, &[RIGHT, RIGHT, DOES_NOT_BUILD, RIGHT, WRONG]);
    script(&desk, "kernelc/build.sh", "make");
    desk.write("right.txt", "4\n");
    let options = ["--good", &commits[0], "--build", "./build.sh", "--jobs=2", "--expect", "../right.txt"];
    // `make -q` fails unless the copy of the tree is up to date.
    let command = ["make -q app || exit 125; ./app"];
    let ran = here(&desk, &options, &command);
    assert!(ran.status == 0 && ran.stdout.contains(&commits[4]), "{}{}", ran.stdout, ran.stderr);
    assert!(ran.stdout.contains("-4\n") && ran.stdout.contains("+5\n"), "{}", ran.stdout);
    let line = ran.stderr.lines().find(|line| line.starts_with(&format!("good  {}", &commits[3][..12])));
    assert!(line.is_some_and(|line| line.contains("·██████]") && line.ends_with("1 left  Change 3")), "{}", ran.stderr);

    let cached = || here(&desk, &[&options[..], &["--json"]].concat(), &command).json()["stats"]["cached"].clone();
    assert!(cached().as_u64() >= Some(3));
    script(&desk, "kernelc/build.sh", "make -s");
    assert_eq!(cached(), 0);
}

#[test]
fn a_passing_test_may_print_anything_and_a_status_of_128_or_more_ends_the_search() {
    let desk = Desk::new();
    let fails = "echo 'test 3 failed'; exit 1";
    let commits = project(&desk, &["echo 2 tests", "echo 3 tests", "echo 3 tests", fails, fails]);
    let ran = here(&desk, &["--json", "--good", &commits[0]], &["sh", "app.sh"]);
    assert_eq!(ran.json()["changes"].as_array().unwrap().len(), 1);
    assert_eq!(culprit(&ran.json()), commits[3]);

    let later = project(&desk, &[RIGHT, "kill -SEGV $$", "echo no licence >&2; exit 255"]);
    let crash = here(&desk, &["--json", "--good", &later[0], "--bad", &later[1]], &["sh", "app.sh"]);
    assert_eq!(culprit(&crash.json()), later[1]);
    let ran = here(&desk, &["--good", &later[0]], &["sh", "app.sh"]);
    assert!(
        ran.status == 2 && ran.stderr.contains("status 255") && ran.stderr.contains("no licence"),
        "{}",
        ran.stderr
    );
}

#[test]
fn any_status_from_1_to_127_is_bad_but_another_error_is_not_the_bug() {
    let desk = Desk::new();
    let commits =
        project(&desk, &["echo linking", "echo linking a; exit 3", "echo stripping; exit 2", "echo done; exit 1"]);
    assert_eq!(agrees_with_git(&desk, &commits[0], &["sh", "app.sh"]), commits[1]);
    desk.repo.git(&["bisect", "reset"]);

    let (unrelated, wrong) = ("echo 'error: no such header' >&2; exit 1", "echo \"error: $$ is not 4\" >&2; exit 1");
    let commits = project(&desk, &[RIGHT, RIGHT, unrelated, unrelated, RIGHT, wrong, wrong]);
    assert_eq!(culprit(&here(&desk, &["--json", "--good", &commits[0]], &["sh", "app.sh"]).json()), commits[5]);
}

#[test]
fn what_a_run_leaves_behind_does_not_fail_the_next() {
    let desk = Desk::new();
    let commits = project(&desk, &[RIGHT, RIGHT, WRONG, WRONG]);
    let line = r#"sh app.sh >> log; [ "$(cat log)" = 4 ]"#;
    let report = here(&desk, &["--json", "--good", &commits[0]], &[line]).json();
    assert_eq!(culprit(&report), commits[2]);
    let trials = report["trials"].as_array().unwrap();
    assert!(trials.iter().all(|trial| trial["verdict"] == "bad" || trial["showed"] == 0), "{report:#}");
}

#[test]
fn what_the_sandbox_hides_is_named_with_the_option_that_shows_it() {
    let desk = Desk::new();
    let commits = project(&desk, &[RIGHT, WRONG]);
    script(&desk, "sdk/bin/compare", r#"cmp - "$1/right.txt""#);
    desk.write("data/right.txt", "4\n");
    desk.write("kernelc/.git/info/exclude", "tables\n");
    desk.write("kernelc/tables/one", "");
    fs::set_permissions(desk.path("sdk/bin/compare"), fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", desk.path("sdk/bin").display(), std::env::var("PATH").unwrap());
    let line = r#"[ -n "$MODE" ] && [ -f tables/one ] && sh app.sh | compare ~/data"#;
    let run = |options: &[&str]| -> Ran {
        let mut command = here_command(&desk, &[&["--json", "--good", &commits[0]], options].concat(), &[line]);
        command.env("PATH", &path).env("MODE", "strict").output().unwrap().into()
    };
    let (sdk, data) = (desk.path("sdk").display().to_string(), desk.path("data").display().to_string());
    let notes = run(&[]).json()["notes"].to_string();
    for option in [format!("--mount {sdk}\""), format!("--mount {data}\""), "--env MODE=".to_owned()] {
        assert!(notes.contains(&option), "{option} in {notes}");
    }
    let ran = run(&["--mount", &sdk, "--mount", &data, "--mount", "tables", "--env", "MODE=strict"]);
    assert_eq!(culprit(&ran.json()), commits[1]);
    assert!(!ran.stderr.contains("hides"), "{}", ran.stderr);

    desk.write("kernelc/app", "");
    let notes =
        here(&desk, &["--json", "--good", &commits[0]], &["cat", "./app", "tables/two"]).json()["notes"].to_string();
    assert!(notes.contains("--build"), "{notes}");
}

#[test]
fn bad_input_is_refused_before_anything_is_built() {
    let desk = Desk::new();
    project(&desk, &[RIGHT, WRONG]);
    desk.write("kernelc/test.sh", "true");
    for (options, command, cause) in [
        (&["--good", "HEAD~1"][..], "test.sh", "write ./test.sh"),
        (&["--good", "HEAD~1"], "no-such-program", "no program `no-such-program`"),
        (&["--good", "HEAD~1"], "./test.sh", "chmod +x test.sh"),
        (&["--good", "HEAD~1"], "./app", "as in --build make"),
        (&[], "HEAD", "is a revision"),
        (&["--good", "v9"], "true", "no revision v9"),
        (&["--file", "/etc/passwd"], "true", "use --mount"),
        (&["--rtol", "NaN"], "true", "rtol"),
    ] {
        let ran = here(&desk, options, &[command]);
        assert!(ran.status == 2 && ran.stderr.contains(cause), "{cause}: {}", ran.stderr);
    }
    let outside = desk.call(&["here", "--good", "HEAD~1", "--", "true"]);
    assert!(outside.status == 2 && outside.stderr.contains("must start in a git checkout"), "{}", outside.stderr);
    let package = desk.call(&["run", "-t", "numba", "kernelc/test.sh"]);
    assert!(package.status == 2 && package.stderr.contains("`pypi:numba`"), "{}", package.stderr);
}

#[test]
fn the_walkthrough_runs_as_written() {
    let (desk, page) = (Desk::new(), include_str!("../../docs/walkthroughs.md"));
    let (_, section) = page.split_once("## Your own repository").unwrap();
    let blocks = section.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap());
    let script: String = blocks.collect();
    let mut shell = Command::new("sh");
    shell.env("TMPDIR", desk.path(""));
    let script = format!("bisectrix() {{ '{PROGRAM}' \"$@\"; }}\n{script}");
    shell.args(["-ec", &script]).envs(desk.command(&[]).get_envs().filter_map(|(name, value)| Some((name, value?))));
    let ran = Ran::from(shell.output().unwrap());
    let first_bad = ran.stdout.lines().find(|line| line.starts_with("First bad:"));
    assert!(first_bad.is_some_and(|line| line.ends_with("Change 27")), "{}{}", ran.stdout, ran.stderr);
    assert!(ran.stdout.contains("-sum = 55\n") && ran.stdout.contains("+sum = 45\n"), "{}", ran.stdout);
}
