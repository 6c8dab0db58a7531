//! The processes that the tests have started, and no others of the host.

use std::sync::Once;
use std::time::Duration;

use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;
use procfs::process::Process;

/// Makes orphans pass to this process, so that one which the program leaves behind is still seen.
pub fn adopt_orphans() {
    static ADOPTING: Once = Once::new();
    ADOPTING.call_once(|| {
        nix::sys::prctl::set_child_subreaper(true).unwrap();
        // Each sandbox ends as an orphan, and thousands of zombies would use up the process ids.
        std::thread::spawn(|| {
            loop {
                for child in children(&Process::myself().unwrap()) {
                    if child.stat().is_ok_and(|stat| stat.state == 'Z' && stat.comm == "bwrap") {
                        let _ = waitpid(Pid::from_raw(child.pid), Some(WaitPidFlag::WNOHANG));
                    }
                }
                std::thread::sleep(Duration::from_secs(1));
            }
        });
    });
}

/// How many have this text in their command line.
pub fn processes_with(text: &str) -> usize {
    let mut count = 0;
    let mut pending = children(&Process::myself().unwrap());
    while let Some(process) = pending.pop() {
        count += usize::from(process.cmdline().is_ok_and(|words| words.join(" ").contains(text)));
        pending.extend(children(&process));
    }
    count
}

fn children(parent: &Process) -> Vec<Process> {
    let pids = parent.tasks().into_iter().flatten().flatten().flat_map(|thread| thread.children().unwrap_or_default());
    pids.filter_map(|pid| Process::new(pid as i32).ok()).collect()
}
