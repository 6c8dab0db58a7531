//! How one script of a run ended, and what it printed.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::spec::KEPT_OUTPUT_BYTES;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Step {
    pub phase: Phase,
    pub exit: Exit,
    pub stdout: String,
    pub stderr: String,
}

impl Step {
    /// Whether the worker left out the middle of an output that was too long.
    pub fn was_cut(&self) -> bool {
        let is_cut = |text: &String| text.len() > KEPT_OUTPUT_BYTES && text.contains(" bytes left out, digest ");
        is_cut(&self.stdout) || is_cut(&self.stderr)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Smoke,
    Setup,
    Compile,
    Run,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Phase::Smoke => "the smoke test",
            Phase::Setup => "setup",
            Phase::Compile => "compile",
            Phase::Run => "run",
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut,
    MemoryLimit,
    ProcessLimit,
    DiskLimit,
    OutputLimit,
}

impl Exit {
    pub const SUCCESS: Exit = Exit::Code(0);
    pub const CANNOT_TEST: Exit = Exit::Code(125);

    /// Shells and the sandbox both report death by a signal as 128 plus its number.
    pub fn decoded(self) -> Exit {
        match self {
            Exit::Code(code @ 129..=159) => Exit::Signal(code - 128),
            other => other,
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.decoded() {
            Exit::Code(code) => write!(f, "exits with status {code}"),
            Exit::Signal(4) => write!(f, "crashes with SIGILL"),
            Exit::Signal(5) => write!(f, "crashes with SIGTRAP"),
            Exit::Signal(6) => write!(f, "crashes with SIGABRT"),
            Exit::Signal(7) => write!(f, "crashes with SIGBUS"),
            Exit::Signal(8) => write!(f, "crashes with SIGFPE"),
            Exit::Signal(11) => write!(f, "crashes with SIGSEGV"),
            Exit::Signal(signal) => write!(f, "crashes with signal {signal}"),
            Exit::TimedOut => write!(f, "hangs (timed out)"),
            Exit::MemoryLimit => write!(f, "goes over the memory limit"),
            Exit::ProcessLimit => write!(f, "goes over the process limit"),
            Exit::DiskLimit => write!(f, "goes over the disk limit"),
            Exit::OutputLimit => write!(f, "goes over the output limit"),
        }
    }
}
