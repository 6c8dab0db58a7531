//! The builds and runs so far, filed by what was built and by the stack that was run.

mod lens;
mod view;

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use crate::job::Job;
use crate::point::{Point, Target};
use crate::symptom::Sample;
use crate::task::{Attempt, Built, Machine, Setup, Stack, Step};
pub use lens::{Lens, Teachers};
pub use view::View;

#[derive(Default)]
pub struct Evidence {
    builds: BTreeMap<Target, Made>,
    stacks: BTreeMap<Point, Tried>,
    samples: Vec<Sample>,
    sample_by_hash: HashMap<u64, usize>,
    runs: usize,
    setup_seconds: Vec<f64>,
}

#[derive(Default)]
pub struct Made {
    /// The build to run now.
    pub built: Option<Built>,
    /// Runs count only on the best kind of build that the revision has had.
    pub had_fresh_build: bool,
    /// A reused work tree failed to build it.
    pub needs_fresh_build: bool,
    pub failed_builds: u32,
    pub failure: Option<String>,
}

#[derive(Default)]
pub struct Tried {
    runs: Vec<RunRecord>,
    /// What `setup` installed.
    pub versions: Option<BTreeMap<String, String>>,
    pub machine: Machine,
}

struct RunRecord {
    sample: usize,
    seconds: f64,
    fresh: bool,
    order: usize,
}

impl Evidence {
    pub fn made(&self, target: &Target) -> Option<&Made> {
        self.builds.get(target)
    }

    pub fn tried(&self, point: &Point) -> Option<&Tried> {
        self.stacks.get(point)
    }

    pub fn add_build(&mut self, target: Target, built: Built) {
        let made = self.builds.entry(target).or_default();
        if built.fresh || !made.had_fresh_build {
            made.had_fresh_build |= built.fresh;
            made.built = Some(built);
        }
    }

    pub fn add_failed_build(&mut self, target: Target, was_fresh: bool, message: String) {
        let made = self.builds.entry(target).or_default();
        made.needs_fresh_build = true;
        if was_fresh {
            made.failed_builds += 1;
            made.built = None;
            made.had_fresh_build = true;
            made.failure = Some(message);
        }
    }

    /// A worker does not say which of a stack's builds is gone. Those that are not will be found in a cache.
    pub fn forget_builds<'a>(&mut self, keys: impl Iterator<Item = &'a String> + Clone) {
        for made in self.builds.values_mut() {
            made.built.take_if(|built| keys.clone().any(|key| *key == built.key));
        }
    }

    /// `seconds` is what the task cost the job, which includes the worker's own overhead.
    pub fn add_runs(&mut self, job: &Job, stack: &Stack, ran: (Vec<Attempt>, Machine, Option<Setup>), seconds: f64) {
        let ((attempts, machine, setup), point) = (ran, Point::of(stack));
        let fresh = point.parts.iter().zip(&stack.layers).all(|(part, layer)| {
            let built = self.made(&point.target(job, part)).and_then(|made| made.built.as_ref());
            built.is_some_and(|built| built.fresh && built.key == layer.build)
        });
        let each = (seconds - setup.as_ref().map_or(0.0, |setup| setup.seconds)).max(0.0) / attempts.len() as f64;
        self.setup_seconds.extend(setup.iter().filter(|setup| !setup.cached).map(|setup| setup.seconds));
        let samples: Vec<usize> = attempts.into_iter().map(|attempt| self.intern(attempt.steps)).collect();
        let tried = self.stacks.entry(point).or_default();
        for sample in samples {
            tried.runs.push(RunRecord { sample, seconds: each, fresh, order: self.runs });
            self.runs += 1;
        }
        // The first solution stands, since every other stack is held to it.
        tried.versions = tried.versions.take().or(setup.map(|setup| setup.versions));
        tried.machine = machine;
    }

    fn intern(&mut self, steps: Vec<Step>) -> usize {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&steps);
        self.sample_by_hash.get(&hash).copied().filter(|&known| self.samples[known].steps == steps).unwrap_or_else(
            || {
                self.samples.push(Sample::new(steps));
                self.sample_by_hash.insert(hash, self.samples.len() - 1);
                self.samples.len() - 1
            },
        )
    }
}
