//! Tells whether the kernel killed one of a script's own processes for want of memory.
//!
//! The kernel counts its kills for the whole machine, and only root may read whom it killed. So a kill is put down to
//! the script when the script shows a sign of it.

use std::collections::BTreeSet;
use std::time::Duration;

use bisectrix_engine::task::Exit;
use nix::sys::signal::Signal;

use super::processes::Usage;

/// The kernel kills the largest process that it finds, and a smaller one than this is not worth its while.
const LARGE_BYTES: u64 = 64 << 20;
/// A large process takes a moment to die.
const SAME_MOMENT: Duration = Duration::from_secs(1);
/// How shells, make, compiler drivers, Python and Julia say that a child died of SIGKILL.
const WORDS_FOR_A_KILL: [&str; 4] = ["Killed", "SIGKILL", "signal 9", "ProcessSignaled(9)"];

/// Times are from the script's start.
pub struct KillWatch {
    kills: u64,
    large_processes: BTreeSet<u32>,
    last_kill: Option<Duration>,
    last_large_exit: Option<Duration>,
    have_coincided: bool,
}

/// How many processes the kernel has killed for want of memory since it started.
pub fn kills_on_machine() -> u64 {
    procfs::vmstat().ok().and_then(|counts| counts.get("oom_kill").copied()).unwrap_or(0) as u64
}

impl KillWatch {
    pub fn new(kills: u64) -> Self {
        KillWatch {
            kills,
            large_processes: BTreeSet::new(),
            last_kill: None,
            last_large_exit: None,
            have_coincided: false,
        }
    }

    pub fn observe(&mut self, now: Duration, kills: u64, processes: &[Usage]) {
        if kills != self.kills {
            self.kills = kills;
            self.last_kill = Some(now);
        }
        let large = processes.iter().filter(|process| process.memory_bytes >= LARGE_BYTES);
        let large: BTreeSet<u32> = large.map(|process| process.pid).collect();
        if !self.large_processes.is_subset(&large) {
            self.last_large_exit = Some(now);
        }
        self.large_processes = large;
        if let (Some(kill), Some(exit)) = (self.last_kill, self.last_large_exit) {
            self.have_coincided |= kill.abs_diff(exit) <= SAME_MOMENT;
        }
    }

    /// Whether a kill explains why the script failed.
    pub fn explains(&self, exit: Exit, output: [&str; 2]) -> bool {
        if self.last_kill.is_none() || matches!(exit, Exit::SUCCESS | Exit::MemoryLimit) {
            return false;
        }
        self.have_coincided
            || exit.decoded() == Exit::Signal(Signal::SIGKILL as i32)
            || output.iter().any(|text| WORDS_FOR_A_KILL.iter().any(|words| text.contains(words)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A script of ten seconds, with a large process until `large_until`. The kernel kills something at `killed_at`.
    fn watch(killed_at: u64, large_until: u64) -> KillWatch {
        let mut watch = KillWatch::new(7);
        for second in 0..=10 {
            let memory_bytes = if second < large_until { 1 << 30 } else { 0 };
            let kills = if second < killed_at { 7 } else { 8 };
            watch.observe(Duration::from_secs(second), kills, &[Usage { pid: 2, memory_bytes, threads: 1 }]);
        }
        watch
    }

    #[test]
    fn a_kill_elsewhere_on_the_machine_leaves_a_failure_a_failure() {
        for exit in [Exit::Code(1), Exit::Signal(11), Exit::TimedOut] {
            assert!(!watch(3, 0).explains(exit, ["", "error: cannot select"]));
            assert!(!watch(3, 10).explains(exit, ["", "error: cannot select"]));
        }
        assert!(!watch(99, 3).explains(Exit::Code(137), ["", "Killed"]));
    }

    #[test]
    fn a_kill_of_the_script_or_of_its_child_is_noticed() {
        assert!(watch(3, 0).explains(Exit::Code(137), ["", ""]));
        assert!(
            watch(3, 0).explains(Exit::Code(2), ["", "c++: fatal error: Killed signal terminated program cc1plus"])
        );
        assert!(watch(3, 4).explains(Exit::Code(1), ["", ""]));
        assert!(!watch(3, 4).explains(Exit::SUCCESS, ["", ""]));
    }
}
