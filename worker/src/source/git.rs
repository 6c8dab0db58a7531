//! Starts git on the host, with the user's own settings apart from those that would change its output.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use lazy_regex::regex_is_match;
use tokio::process::Command;

use crate::Log;
use crate::host::{self, Finished};

const TIME_BETWEEN_REPORTS: Duration = Duration::from_secs(3);

const SETTINGS: [&str; 8] = [
    // Objects must stay while a build borrows them.
    "gc.auto=0",
    "maintenance.auto=false",
    // A stalled server must not hold a job for ever. One that is packing may send next to nothing for minutes.
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=900",
    "log.showSignature=false",
    "log.diffMerges=separate",
    "core.quotePath=false",
    "color.ui=false",
];

pub fn command() -> Command {
    let mut git = Command::new("git");
    git.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
    // A hook, or `git bisect run`, sets these for its own repository.
    for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"] {
        git.env_remove(variable);
    }
    git.env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C");
    git
}

pub fn in_bare(repository: &Path) -> Command {
    let mut git = command();
    git.arg("--git-dir").arg(repository);
    git
}

/// Runs a command that talks to a server. Its progress goes to the log, and only its complaints are returned.
pub async fn transfer(git: &mut Command, log: &Log) -> Result<Finished> {
    // Without a terminal, ssh would put its question in a window.
    if std::env::var_os("SSH_ASKPASS_REQUIRE").is_none() {
        git.env("SSH_ASKPASS_REQUIRE", "never");
    }
    let mut reported = Instant::now();
    let report = |piece: &str| {
        if reported.elapsed() >= TIME_BETWEEN_REPORTS
            && let Some(line) = piece.rsplit(['\r', '\n']).find(|line| is_progress(line))
        {
            log.line(format_args!("fetching: {}", line.trim()));
            reported = Instant::now();
        }
    };
    let finished = host::run_unattended(git, report).await?;
    let is_routine = |line: &str| is_progress(line) || regex_is_match!(r"^(From | [-+*t= ] )", line);
    let lines: Vec<&str> = finished.stderr.split(['\r', '\n']).filter(|line| !is_routine(line)).collect();
    Ok(Finished { stderr: lines.join("\n"), ..finished })
}

fn is_progress(line: &str) -> bool {
    regex_is_match!(r"^(remote: )?([A-Z][A-Za-z ]+: +\d+(%|,| *$)|Total \d)", line)
}
