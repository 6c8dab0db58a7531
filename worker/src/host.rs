//! The worker's own machine: its trusted programs, and the signs that it is in trouble.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::TryStreamExt;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, setsid};
use procfs::{CpuInfo, Current};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio_util::io::ReaderStream;

/// With less free space than this, a failure is put down to the disk.
const LOW_DISK_BYTES: u64 = 16 << 20;

pub struct Finished {
    /// Absent if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.status == Some(0)
    }

    pub fn stdout_or_error(self) -> Result<String> {
        if !self.succeeded() {
            bail!("{}", last_lines(&self.stderr, 6));
        }
        Ok(self.stdout)
    }
}

/// Kills a process group when dropped.
pub struct Group(pub Option<u32>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = killpg(Pid::from_raw(leader as i32), Signal::SIGKILL);
        }
    }
}

/// Runs a trusted program outside the sandbox. It has a process group of its own, so that Ctrl-C
/// reaches only Bisectrix and is never mistaken for the program's failure.
pub async fn run(command: &mut Command, input: &str) -> Result<Finished> {
    finish(command.process_group(0), input, |_| {}).await
}

/// As [`run`], but with no terminal, so that a question for the user fails at once and does not wait for ever.
/// `on_stderr` gets that stream piece by piece.
pub async fn run_unattended(command: &mut Command, on_stderr: impl FnMut(&str)) -> Result<Finished> {
    // SAFETY: setsid is async-signal-safe, and the closure allocates nothing.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
    finish(command, "", on_stderr).await
}

async fn finish(command: &mut Command, input: &str, mut on_stderr: impl FnMut(&str)) -> Result<Finished> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().with_context(|| format!("cannot start {program}; install it"))?;
    let mut group = Group(child.id());
    let (mut stdin, pipe) = child.stdin.take().zip(child.stderr.take()).context("the child has no pipes")?;
    let mut stderr = Vec::new();
    let read_stderr = ReaderStream::new(pipe).try_for_each(|piece| {
        on_stderr(&String::from_utf8_lossy(&piece));
        stderr.extend(piece);
        std::future::ready(Ok(()))
    });
    let write_stdin = async move { stdin.write_all(input.as_bytes()).await };
    let (_, read, output) = tokio::join!(write_stdin, read_stderr, child.wait_with_output());
    group.0 = None;
    let output = read.and(output)?;
    Ok(Finished {
        status: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&stderr).into_owned(),
    })
}

pub fn last_lines(text: &str, count: usize) -> String {
    let lines: Vec<&str> = text.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
    let last = lines[lines.len().saturating_sub(count)..].iter();
    last.map(|line| line.chars().take(300).collect::<String>()).collect::<Vec<_>>().join("\n")
}

pub fn http_client() -> Result<reqwest::Client> {
    let builder = reqwest::Client::builder().user_agent(concat!("bisectrix/", env!("CARGO_PKG_VERSION")));
    Ok(builder.connect_timeout(Duration::from_secs(15)).read_timeout(Duration::from_secs(120)).build()?)
}

pub fn processor() -> String {
    let info = CpuInfo::current().ok();
    let model = ["model name", "CPU part"].into_iter().find_map(|name| info.as_ref()?.get_field(0, name));
    format!("{} × {}", cores(), model.unwrap_or(std::env::consts::ARCH))
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub fn free_disk_bytes(folder: &Path) -> Result<u64> {
    let disk = nix::sys::statvfs::statvfs(folder)?;
    Ok(disk.blocks_available() * disk.fragment_size())
}

pub fn require_free_disk(folder: &Path) -> Result<()> {
    if free_disk_bytes(folder)? < LOW_DISK_BYTES {
        bail!("the disk that holds {} is full; free some space", folder.display());
    }
    Ok(())
}
