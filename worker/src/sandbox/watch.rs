//! Holds a process tree to its limits. Control groups are often out of reach, so it is watched instead.

use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use bisectrix_engine::task::Exit;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::{Current, Meminfo};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::Command;
use tokio::time::sleep;

use super::capture::Capture;
use super::out_of_memory::{KillWatch, kills_on_machine};
use super::pass_log::PassLog;
use super::processes::{ask_to_end, descendants, usage};
use crate::files::disk_usage;
use crate::{Log, host};

/// A sandbox that fails to start exits 1, as a repro may. This byte shows that it did start.
const STARTED: u8 = 1;
pub const ANNOUNCE_START: &str = r#"printf '\001' >&2; exec "$@""#;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub memory_bytes: u64,
    /// Threads count too.
    pub processes: u64,
    pub disk_bytes: u64,
    /// For a repro. A build may print without end, and only its log is cut.
    pub output_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        let memory = Meminfo::current().map_or(u64::MAX, |memory| memory.mem_total);
        Limits { memory_bytes: memory / 4 * 3, processes: 4096, disk_bytes: 100 << 30, output_bytes: 64 << 20 }
    }
}

pub struct TimeLimit {
    pub length: Duration,
    pub ends_gently: bool,
}

pub struct Ended {
    pub exit: Exit,
    pub stdout: String,
    pub stderr: String,
    /// The command's own, with what it has read since.
    pub pass_log: Option<PassLog>,
}

/// Kills a process and all that descend from it when dropped.
struct Tree {
    root: Option<u32>,
    _group: host::Group,
}

impl Tree {
    fn kill(&self) {
        for process in self.root.map(descendants).unwrap_or_default() {
            let _ = kill(Pid::from_raw(process as i32), Signal::SIGKILL);
        }
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.kill();
    }
}

#[derive(Default)]
pub struct Output {
    stdout: Capture,
    stderr: Capture,
    started: bool,
    pass_log: Option<PassLog>,
}

impl Output {
    pub fn new(pass_log: Option<PassLog>) -> Self {
        Output { pass_log, ..Output::default() }
    }

    fn push(&mut self, is_stderr: bool, bytes: &[u8], log: &Log) {
        let filtered = self.pass_log.as_mut().map(|passes| passes.filter(usize::from(is_stderr), bytes));
        let bytes = filtered.as_deref().unwrap_or(bytes);
        if is_stderr { &mut self.stderr } else { &mut self.stdout }.push(bytes);
        log.bytes(bytes);
    }
}

pub async fn supervise(
    mut command: Command,
    mut output: Output,
    user: Option<u32>,
    limits: Limits,
    written: Vec<PathBuf>,
    time_limit: TimeLimit,
    log: &Log,
) -> Result<Ended> {
    let ((mut stdout, stdout_end), (mut stderr, stderr_end)) = (pipe(user)?, pipe(user)?);
    command.stdin(Stdio::null()).stdout(stdout_end).stderr(stderr_end).process_group(0);
    let (started, mut kill_watch) = (Instant::now(), KillWatch::new(kills_on_machine()));
    let mut child = command.spawn().with_context(|| format!("cannot start {:?}", command.as_std().get_program()))?;
    drop(command);
    let root = child.id().context("the sandbox has no process id")?;
    let mut tree = Tree { root: Some(root), _group: host::Group(Some(root)) };

    let exit = {
        let reading = read(&mut stdout, &mut stderr, &mut output, limits.output_bytes, log);
        tokio::pin!(reading);
        let (mut drained, mut flooded) = (false, false);
        let exit = tokio::select! {
            status = child.wait() => {
                tree.root = None;
                let status = status?;
                status.code().map(Exit::Code).or(status.signal().map(Exit::Signal)).unwrap_or(Exit::Code(1))
            }
            () = async {
                flooded = !(&mut reading).await;
                drained = true;
                if !flooded {
                    std::future::pending::<()>().await;
                }
            } => Exit::OutputLimit,
            () = async {
                sleep(time_limit.length).await;
                if time_limit.ends_gently {
                    ask_to_end(root).await;
                }
            } => Exit::TimedOut,
            exit = watch_processes(root, limits, started, &mut kill_watch) => exit,
            () = watch_disk(&written, limits.disk_bytes) => Exit::DiskLimit,
        };
        drop(tree);
        child.wait().await?;
        // The pipes close when the last process is gone. One stuck in a driver is not waited for.
        if !drained {
            flooded = tokio::time::timeout(Duration::from_secs(5), reading).await == Ok(false);
        }
        if flooded { Exit::OutputLimit } else { exit }
    };

    let (stdout, stderr) = (output.stdout.into_text(), output.stderr.into_text());
    if !output.started && exit != Exit::TimedOut {
        bail!("the sandbox did not start: {}", host::last_lines(&stderr, 4));
    }
    let exit = match exit.decoded() {
        Exit::Signal(signal) if signal == Signal::SIGXFSZ as i32 => Exit::DiskLimit,
        _ => exit,
    };
    if exit != Exit::SUCCESS {
        kill_watch.observe(started.elapsed(), kills_on_machine(), &[]);
    }
    if kill_watch.explains(exit, [&stdout, &stderr]) {
        bail!("the machine ran out of memory; run fewer tasks at once, or lower --memory");
    }
    Ok(Ended { exit, stdout, stderr, pass_log: output.pass_log })
}

/// The pipe belongs to the sandbox's user, or `/dev/stderr` could not be opened inside.
fn pipe(user: Option<u32>) -> Result<(Receiver, OwnedFd)> {
    let (reader, writer) = std::io::pipe()?;
    std::os::unix::fs::fchown(&writer, user, user)?;
    Ok((Receiver::from_owned_fd(reader.into())?, writer.into()))
}

/// Reads both streams to their end, or returns false once they pass the limit.
async fn read(stdout: &mut Receiver, stderr: &mut Receiver, output: &mut Output, limit: u64, log: &Log) -> bool {
    let (mut out_buffer, mut err_buffer) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    let (mut out_open, mut err_open) = (true, true);
    while output.stdout.total + output.stderr.total <= limit {
        tokio::select! {
            count = stdout.read(&mut out_buffer), if out_open => {
                let bytes = &out_buffer[..count.unwrap_or(0)];
                out_open = !bytes.is_empty();
                output.push(false, bytes, log);
            }
            count = stderr.read(&mut err_buffer), if err_open => {
                let mut bytes = &err_buffer[..count.unwrap_or(0)];
                err_open = !bytes.is_empty();
                if let Some(at) = bytes.iter().position(|&byte| byte == STARTED).filter(|_| !output.started) {
                    output.started = true;
                    bytes = &bytes[at + 1..];
                }
                output.push(true, bytes, log);
            }
            else => return true,
        }
    }
    false
}

async fn watch_processes(root: u32, limits: Limits, started: Instant, kill_watch: &mut KillWatch) -> Exit {
    loop {
        sleep(Duration::from_millis(100)).await;
        let Ok((processes, kills)) = tokio::task::spawn_blocking(move || (usage(root), kills_on_machine())).await
        else {
            continue;
        };
        kill_watch.observe(started.elapsed(), kills, &processes);
        if processes.iter().map(|process| process.threads).sum::<u64>() > limits.processes {
            return Exit::ProcessLimit;
        }
        if processes.iter().map(|process| process.memory_bytes).sum::<u64>() > limits.memory_bytes {
            return Exit::MemoryLimit;
        }
    }
}

async fn watch_disk(folders: &[PathBuf], limit: u64) {
    let mut pause = Duration::ZERO;
    loop {
        sleep(pause.max(Duration::from_millis(250))).await;
        let (folders, started) = (folders.to_vec(), Instant::now());
        let used = tokio::task::spawn_blocking(move || folders.iter().map(|folder| disk_usage(folder)).sum::<u64>());
        if used.await.unwrap_or(0) > limit {
            return;
        }
        // Measuring a large work tree must not slow its build.
        pause = started.elapsed() * 50;
    }
}
