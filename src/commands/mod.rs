//! One module for each group of commands. Each command returns its exit status.

pub mod cache;
pub mod completions;
#[cfg(feature = "service")]
pub mod database;
pub mod doctor;
pub mod exec;
pub mod follow;
pub mod further;
pub mod here;
pub mod launch;
pub mod machine;
pub mod read;
pub mod remote;
pub mod run;
#[cfg(feature = "service")]
pub mod serve;
pub mod watch;
pub mod worker;

use std::io::IsTerminal;

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::arguments::Logging;

/// Ctrl-C and SIGTERM, from the moment that this is made.
pub struct Interrupts([Signal; 2]);

impl Interrupts {
    pub fn new() -> Result<Self> {
        Ok(Interrupts([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    }
}

fn start_logging(logging: &Logging) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("error,bisectrix=info"));
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    if logging.log_json {
        logger.json().flatten_event(true).init()
    } else {
        logger.with_ansi(std::io::stderr().is_terminal()).init()
    }
}
