//! How long it takes to rank the suspects among 20,000 commits, by their words and by the lines that a repro executes.

#[path = "../tests/support/mod.rs"]
mod support;

use std::io::{BufWriter, Write};
use std::process::{Command, ExitCode, Stdio};

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use serde_json::json;
use support::service::{Server, api_job};
use support::{Desk, culprit};

const COMMITS: usize = 20_000;
const FILES: usize = 2000;
const LINES: usize = 500;
/// The repro executes 100 lines in each of so many files.
const COVERED_FILES: usize = 500;
const GUILTY: usize = 12_345;
const MOST_SECONDS: f64 = 60.0;

/// Each commit rewrites ten lines in each of two files.
fn make_history(desk: &Desk) {
    let mut rng = SmallRng::seed_from_u64(1);
    let line = |rng: &mut SmallRng| {
        format!("    value{} = fold{}(operand{});\n", rng.random::<u8>(), rng.random::<u16>(), rng.random::<u8>())
    };
    let mut files: Vec<Vec<String>> = (0..FILES).map(|_| (0..LINES).map(|_| line(&mut rng)).collect()).collect();
    let mut git = Command::new("git");
    let mut git =
        git.args(["fast-import", "--quiet"]).current_dir(&desk.repo.path).stdin(Stdio::piped()).spawn().unwrap();
    let mut stream = BufWriter::new(git.stdin.take().unwrap());
    for number in 0..=COMMITS {
        let time = 1_700_000_000 + number;
        write!(
            stream,
            "commit refs/heads/main\ncommitter Test Author <author@example.org> {time} +0000\ndata 6\nChange\n"
        )
        .unwrap();
        let mut changed = if number == 0 {
            (0..FILES).collect()
        } else {
            vec![rng.random_range(1..FILES), rng.random_range(1..FILES)]
        };
        for &file in changed.iter().filter(|_| number > 0) {
            let start = rng.random_range(0..LINES - 10);
            files[file][start..start + 10].fill_with(|| line(&mut rng));
        }
        if number == GUILTY {
            files[0][50] = "broken\n".into();
            changed.push(0);
        }
        for file in changed {
            let text = files[file].concat();
            writeln!(stream, "M 644 inline lib/part{}/pass{file}.c\ndata {}\n{text}", file % 40, text.len()).unwrap();
        }
    }
    drop(stream);
    assert!(git.wait().unwrap().success());
}

fn main() -> ExitCode {
    let desk = Desk::new();
    make_history(&desk);
    let toolchain = json!({
        "build": "cp lib/part0/pass0.c \"$PREFIX\"",
        "run": "! grep -q broken \"$PREFIX/pass0.c\"",
        "coverage": format!("for n in $(seq 0 {COVERED_FILES}); do echo SF:lib/part$((n % 40))/pass$n.c; seq -f DA:%g,1 100; done"),
    });
    let server = Server::start(&desk.path("service"), &[], &[]);
    let id = server.submit(&api_job(&desk, &format!("main~{COMMITS}"), "main", json!({ "toolchain": toolchain })));
    assert_eq!(culprit(&server.report(id)), desk.repo.git(&["rev-parse", &format!("main~{}", COMMITS - GUILTY)]));

    let tasks = server.tasks(id);
    let rankings =
        tasks.iter().filter(|task| task["result"].as_str().is_some_and(|result| result.starts_with("ranked")));
    let seconds: Vec<f64> = rankings.map(|task| task["seconds"].as_f64().unwrap()).collect();
    println!("| on 20,000 commits | seconds | target |\n| --- | --- | --- |");
    for (name, seconds) in [("Words and sizes", seconds[0]), ("50,000 lines in 500 files", seconds[1])] {
        println!("| {name} | {seconds:.1} | {MOST_SECONDS} |");
    }
    ExitCode::from(u8::from(seconds.iter().any(|seconds| *seconds > MOST_SECONDS)))
}
