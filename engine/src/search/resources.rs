//! What the search has to work with: workers, caches and time.

use std::collections::{BTreeMap, HashSet};

pub struct Resources {
    pub costs: Costs,
    /// Revisions that need no build.
    pub cached: HashSet<u32>,
    /// Revisions with a task in flight.
    pub busy: BTreeMap<u32, Activity>,
    pub free_workers: usize,
    /// How many revisions between the ends this job has compiled.
    pub builds_made: u32,
    /// The budget is spent: answer with what is known.
    pub must_stop: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Activity {
    Building,
    Running,
}

/// Seconds, as measured in this job.
#[derive(Debug, Clone, Copy)]
pub struct Costs {
    pub build: f64,
    /// Whether `build` is more than a guess.
    pub is_build_timed: bool,
    pub prebuilt: f64,
    pub clean_run: f64,
    pub shown_run: f64,
}

impl Costs {
    pub fn new(build: Option<f64>, prebuilt: Option<f64>, clean_run: Option<f64>, shown_run: Option<f64>) -> Self {
        /// Until one is timed, a build is taken to cost this many downloads.
        const DOWNLOADS_IN_A_BUILD: f64 = 50.0;
        let clean_run = clean_run.or(shown_run).unwrap_or(1.0).max(1e-3);
        let is_build_timed = build.is_some();
        let build = build.or(prebuilt.map(|seconds| seconds * DOWNLOADS_IN_A_BUILD)).unwrap_or(60.0).max(1e-3);
        Costs {
            build,
            is_build_timed,
            prebuilt: prebuilt.unwrap_or(build / DOWNLOADS_IN_A_BUILD),
            clean_run,
            shown_run: shown_run.unwrap_or(clean_run).max(1e-3),
        }
    }

    pub fn run(&self, chance_of_symptom: f64) -> f64 {
        chance_of_symptom * self.shown_run + (1.0 - chance_of_symptom) * self.clean_run
    }
}
