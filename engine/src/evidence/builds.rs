//! The job's builds, and how long the next one may take.

use std::collections::BTreeMap;

use super::subject::BuildTarget;
use crate::task::{Build, Built, COVERAGE_PIN, Layer};

#[derive(Default)]
pub struct Builds {
    by_target: BTreeMap<BuildTarget, BuildRecord>,
}

#[derive(Default)]
pub struct BuildRecord {
    /// The build to run now.
    pub built: Option<Built>,
    /// Once a revision has been built in a fresh work tree, runs on its other builds no longer count.
    pub had_fresh_build: bool,
    /// A reused work tree failed to build it.
    pub needs_fresh_build: bool,
    pub failed_builds: u32,
    pub failure: Option<String>,
    /// What its failed builds took.
    pub failed_seconds: f64,
    /// The longest that it took to compile. Absent if it was only downloaded, or never finished.
    compile_seconds: Option<f64>,
}

impl Builds {
    pub fn get(&self, target: &BuildTarget) -> Option<&BuildRecord> {
        self.by_target.get(target)
    }

    pub fn built(&self, target: &BuildTarget) -> Option<&Built> {
        self.get(target)?.built.as_ref()
    }

    pub fn targets(&self) -> impl Iterator<Item = &BuildTarget> {
        self.by_target.keys()
    }

    pub fn add(&mut self, target: BuildTarget, task: &Build, built: Built) {
        let record = self.by_target.entry(target).or_default();
        if task.package.is_none() && !built.prebuilt {
            record.compile_seconds = Some(record.compile_seconds.unwrap_or(0.0).max(built.seconds));
        }
        if built.fresh || !record.had_fresh_build {
            record.had_fresh_build |= built.fresh;
            record.built = Some(built);
        }
    }

    pub fn add_failure(&mut self, target: BuildTarget, task: &Build, message: String, seconds: f64) {
        let record = self.by_target.entry(target).or_default();
        record.failed_seconds += seconds;
        record.needs_fresh_build = true;
        if task.fresh {
            record.failed_builds += 1;
            record.built = None;
            record.had_fresh_build = true;
            record.failure = Some(message);
        }
    }

    /// A worker does not say which of a stack's builds is gone. Those that are not will be found in a cache.
    pub fn forget(&mut self, layers: &[&Layer]) {
        for record in self.by_target.values_mut() {
            record.built.take_if(|built| layers.iter().any(|layer| layer.build == built.key));
        }
    }

    /// After how many seconds a build of the target is taken to hang. Absent until one like it has been timed.
    pub fn time_limit(&self, target: &BuildTarget) -> Option<f64> {
        // Overriding a pin can mean compiling a dependency that is otherwise downloaded.
        let is_alike = |other: &Layer| {
            other.name == target.layer.name
                && other.pins.keys().eq(target.layer.pins.keys().filter(|pin| *pin != COVERAGE_PIN))
        };
        let alike = self.by_target.iter().filter(|(other, _)| is_alike(&other.layer)).map(|(_, record)| record);
        let timed: Vec<&BuildRecord> = alike.filter(|record| record.compile_seconds.is_some()).collect();
        // A build in a reused work tree says nothing of how long a whole one takes.
        if !timed.iter().any(|record| record.had_fresh_build) {
            return None;
        }
        let slowest = timed.iter().filter_map(|record| record.compile_seconds).fold(0.0, f64::max);
        // A cold compiler cache or a busy machine makes a healthy build several times slower.
        let limit = 20.0 + f64::min(10.0 * slowest, 3.0 * slowest + 3600.0);
        let is_retry = self.get(target).is_some_and(|record| record.failed_builds > 0);
        Some(if is_retry || target.layer.pins.contains_key(COVERAGE_PIN) { 2.0 * limit } else { limit }.ceil())
    }
}
