//! The work that a search asks for.

use super::outlook::Outlook;
use crate::answer::{Answer, NoAnswer};

/// A revision to run, after building it if need be.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Probe {
    pub revision: u32,
    pub times: u32,
    /// A build from a reused work tree will not do.
    pub fresh: bool,
    /// Another probe under way may make it pointless.
    pub speculative: bool,
}

impl Probe {
    pub fn new(revision: u32, times: u32) -> Self {
        Probe { revision, times, fresh: false, speculative: false }
    }

    /// For runs that an answer will rest on.
    pub fn fresh(revision: u32, times: u32) -> Self {
        Probe { fresh: true, ..Probe::new(revision, times) }
    }
}

#[derive(Debug, Default)]
pub struct Probes {
    /// Most useful first.
    pub wanted: Vec<Probe>,
    /// Revisions in flight that no longer matter.
    pub pointless: Vec<u32>,
    pub candidates_left: Option<usize>,
    pub outlook: Option<Outlook>,
    /// How many runs it takes to settle a new probe.
    pub runs_per_probe: f64,
}

/// No answer until these have run.
pub fn needs<T>(wanted: impl IntoIterator<Item = Probe>) -> Answer<T, Probes> {
    Err(NoAnswer::NeedsWork(Probes { wanted: wanted.into_iter().collect(), ..Probes::default() }))
}
