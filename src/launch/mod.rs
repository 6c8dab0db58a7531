//! Has a cluster's scheduler start workers when the queue needs them.

pub mod arguments;
pub mod kubernetes;
pub mod plan;
pub mod pools;
mod record;
pub mod slurm;

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use pools::Pool;

const TIME_TO_ANSWER: Duration = Duration::from_secs(90);

pub trait Scheduler {
    /// The GPU of each pool that there is when no file lists them.
    const USUAL_GPUS: &[&str];

    /// Refuses a pool whose keys make no sense for this scheduler.
    fn check(&self, pool: &Pool) -> Result<()>;

    /// This launcher's workers, oldest first, with those that have ended lately.
    async fn list(&self) -> Result<Vec<Placed>>;

    /// A rehearsal asks whether the scheduler would accept the worker, and starts nothing.
    async fn start(&self, name: &str, pool: &Pool, is_rehearsal: bool) -> Result<()>;

    async fn withdraw(&self, worker: &Placed) -> Result<()>;
}

/// A worker as its scheduler knows it.
#[derive(Debug, Clone)]
pub struct Placed {
    pub id: String,
    /// The scheduler and the server both know it by this.
    pub name: String,
    pub state: State,
}

#[derive(Debug, Clone, PartialEq)]
pub enum State {
    /// With the scheduler's reason.
    Pending(String),
    Running,
    Ended {
        crashed: bool,
        how: String,
    },
}

pub fn new_name(launcher: &str, pool: &Pool) -> String {
    format!("{launcher}-{}-{:08x}", pool.name, rand::random::<u32>())
}

/// The launcher and the pool in a name that [`new_name`] made.
pub fn split_name(name: &str) -> Option<(&str, &str)> {
    let (start, random) = name.rsplit_once('-')?;
    start.split_once('-').filter(|_| random.len() == 8 && random.chars().all(|c| c.is_ascii_hexdigit()))
}

/// Runs one of a scheduler's commands, and returns its output.
async fn call(command: &mut Command, input: &str) -> Result<String> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().with_context(|| format!("cannot start {program}; is it on the PATH?"))?;
    let mut stdin = child.stdin.take().context("the child has no input")?;
    let feed = async move { stdin.write_all(input.as_bytes()).await };
    let ended = tokio::time::timeout(TIME_TO_ANSWER, futures::future::join(feed, child.wait_with_output())).await;
    let output = ended.with_context(|| format!("{program} did not answer"))?.1?;
    ensure!(output.status.success(), "{program} failed: {}", last_words(&String::from_utf8_lossy(&output.stderr)));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The end of a program's output, on one line.
fn last_words(output: &str) -> String {
    let lines: Vec<&str> = output.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    crate::text::printable(&lines[lines.len().saturating_sub(3)..].join(" | "))
}
