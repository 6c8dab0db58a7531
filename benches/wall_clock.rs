//! Real time beside `git bisect run`, and through the service, with one build script that takes a second.
//!
//! git-bayesect joins the comparison on a flaky bug if it is on the path.

#[path = "../tests/support/mod.rs"]
mod support;

use std::process::{Command, ExitCode};
use std::time::Instant;

use serde_json::json;
use support::service::{ADMIN, Server};
use support::{Desk, Ran, culprit};

const COMMITS: usize = 2049;
const CULPRITS: [usize; 3] = [300, 1111, 1900];
const BUILD: &str = r#"sleep 1; cp number "$PREFIX/""#;

fn repro(guilty: usize, percent: u32) -> String {
    let dice = if percent < 100 {
        format!(" || [ $(($(od -An -N2 -tu2 /dev/urandom) % 100)) -ge {percent} ]")
    } else {
        String::new()
    };
    format!(r#"[ "$(cat "$PREFIX/number")" -lt {guilty} ]{dice}"#)
}

fn timed<T>(total: &mut f64, action: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let result = action();
    *total += started.elapsed().as_secs_f64() / CULPRITS.len() as f64;
    result
}

/// Runs a peer's commands in the repository, where `../try` builds the checkout and runs the repro.
fn peer(desk: &Desk, repro: &str, commands: &str) -> String {
    desk.write("try", format!("PREFIX=../prefix; mkdir -p $PREFIX; echo >> ../builds; {BUILD}; {repro}"));
    desk.write("builds", "");
    let ran: Ran = Command::new("sh").args(["-c", commands]).current_dir(&desk.repo.path).output().unwrap().into();
    desk.repo.git(&["checkout", "-q", "main"]);
    ran.stdout + &ran.stderr
}

fn main() -> ExitCode {
    let [mut git, mut one, mut again, mut seven, mut served, mut flaky, mut bayesect] = [0.0; 7];
    let (mut flaky_builds, mut bayesect_builds, mut bayesect_right) = (0, 0, 0);
    let has_bayesect = which::which("git-bayesect").is_ok();
    for guilty in CULPRITS {
        let desk = Desk::new();
        let commits = desk.repo.numbered(COMMITS);
        let (good, right) = (&commits[0], commits[guilty].as_str());
        let keys = |percent| format!("toolchain.build = '{BUILD}'\ntoolchain.run = {}", json!(repro(guilty, percent)));
        let forget = || assert_eq!(desk.call(&["cache", "clear"]).status, 0);

        let script = format!(
            "! sh ../try && git checkout -q {good} && sh ../try && git bisect start main {good} && git bisect run sh ../try; git bisect reset"
        );
        assert!(
            timed(&mut git, || peer(&desk, &repro(guilty, 100), &script))
                .contains(&format!("{right} is the first bad commit"))
        );
        assert_eq!(culprit(&timed(&mut one, || desk.bisect(good, "main", &keys(100)))), right);
        assert_eq!(culprit(&timed(&mut again, || desk.bisect(good, "main", &keys(100)))), right);
        forget();
        assert_eq!(culprit(&timed(&mut seven, || desk.bisect_with(good, "main", &keys(100), &["--jobs", "7"]))), right);

        let server = Server::start(&desk.path("service"), &[], &[]);
        support::wait_for("the worker", || server.workers().pop());
        assert_eq!(
            culprit(&timed(&mut served, || server.client(&desk, ADMIN, &["submit", ".", "--wait", "--json"])).json()),
            right
        );
        server.stop();

        if has_bayesect {
            forget();
            let report = timed(&mut flaky, || desk.bisect(good, "main", &keys(50)));
            assert_eq!(culprit(&report), right);
            flaky_builds += report["stats"]["builds"].as_u64().unwrap() as usize;
            let script =
                format!("git bayesect start --old {good} --new main && git bayesect run --confidence 0.999 sh ../try");
            let said = timed(&mut bayesect, || peer(&desk, &repro(guilty, 50), &script));
            bayesect_builds += std::fs::read_to_string(desk.path("builds")).unwrap().len();
            bayesect_right += usize::from(said.contains(&format!("converged to {}", &right[..8])));
        }
    }

    println!(
        "| on 2,048 commits | seconds | ratio | target |\n| --- | --- | --- | --- |\n| git bisect run, both ends checked | {git:.1} | | |"
    );
    let rows = [
        ("run", one, git, "git", 1.10),
        ("run --jobs 7", seven, git, "git", 0.55),
        ("run, repeated", again, git, "git", 0.15),
        ("submit --wait", served, one, "run", 1.10),
    ];
    for (name, seconds, base, of, target) in rows {
        println!("| bisectrix {name} | {seconds:.1} | {:.2} of {of} | {target} |", seconds / base);
    }
    match (has_bayesect, CULPRITS.len()) {
        (true, jobs) => println!(
            "\nA bug that shows in half of the runs: Bisectrix takes {flaky:.0} s and {} builds, and is right in {jobs} of {jobs}. \
             git-bayesect takes {bayesect:.0} s and {} builds, and is right in {bayesect_right}.",
            flaky_builds / jobs,
            bayesect_builds / jobs
        ),
        (false, _) => println!("\ngit-bayesect is not installed, so the flaky case was left out."),
    }
    ExitCode::from(u8::from(rows.iter().any(|(_, seconds, base, _, target)| seconds / base > *target)))
}
