//! A running `bisectrix launch`.

use std::path::PathBuf;
use std::process::Command;

use crate::support::service::spawn;
use crate::support::{Desk, Process, wait_for};

/// Short enough for a test to see workers come and go.
pub const QUICK: [&str; 2] = ["--interval=300ms", "--idle-limit=4s"];

pub struct Launcher {
    process: Process,
    log: PathBuf,
}

impl Launcher {
    pub fn start(desk: &Desk, command: &mut Command) -> Self {
        let log = desk.path(&format!("launcher-{}.log", rand::random::<u32>()));
        let mut launcher = Launcher { process: spawn(command, &log), log };
        launcher.says("watching");
        launcher
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub fn says(&mut self, text: &str) {
        wait_for(text, || {
            assert!(self.process.0.try_wait().unwrap().is_none(), "the launcher ended");
            self.log().contains(text).then_some(())
        });
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        eprintln!("{}", self.log());
    }
}
