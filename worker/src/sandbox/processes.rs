//! A tree of processes, as /proc shows it.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::{Process, all_processes};

pub struct Usage {
    pub pid: u32,
    /// Mapped files are left out: the kernel can drop them, and processes share them.
    pub memory_bytes: u64,
    pub threads: u64,
}

/// A process and everything under it. Inside a sandbox, orphans pass to its own first process.
pub fn descendants(root: u32) -> Vec<u32> {
    // A kernel without CONFIG_PROC_CHILDREN lists no children, and then every process of the host must be read.
    let mut by_parent = (!Path::new("/proc/thread-self/children").exists()).then(all_by_parent);
    let mut found = vec![root];
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        match &mut by_parent {
            Some(by_parent) => found.extend(by_parent.remove(&parent).unwrap_or_default()),
            None => found.extend(children(parent)),
        }
        next += 1;
    }
    found
}

/// Sends each a SIGTERM and waits for it, children first, since the end of the first process kills all the rest.
pub async fn ask_to_end(root: u32) {
    const PATIENCE: Duration = Duration::from_secs(30);
    let is_running = |pid| Process::new(pid).and_then(|process| process.stat()).is_ok_and(|stat| stat.state != 'Z');
    let started = Instant::now();
    for pid in descendants(root).into_iter().rev().map(|pid| pid as i32) {
        let _ = kill(Pid::from_raw(pid), Signal::SIGTERM);
        while is_running(pid) && started.elapsed() < PATIENCE {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

fn children(parent: u32) -> Vec<u32> {
    let Ok(threads) = Process::new(parent as i32).and_then(|process| process.tasks()) else { return Vec::new() };
    threads.flatten().flat_map(|thread| thread.children().unwrap_or_default()).collect()
}

fn all_by_parent() -> HashMap<u32, Vec<u32>> {
    let mut by_parent: HashMap<u32, Vec<u32>> = HashMap::new();
    for stat in all_processes().into_iter().flatten().filter_map(|process| process.ok()?.stat().ok()) {
        by_parent.entry(stat.ppid as u32).or_default().push(stat.pid as u32);
    }
    by_parent
}

pub fn usage(root: u32) -> Vec<Usage> {
    let usage_of = |pid: u32| {
        let status = Process::new(pid as i32).ok()?.status().ok()?;
        let kilobytes: u64 = [status.rssanon, status.rssshmem, status.vmswap].into_iter().flatten().sum();
        Some(Usage { pid, memory_bytes: kilobytes * 1024, threads: status.threads })
    };
    descendants(root).into_iter().filter_map(usage_of).collect()
}
