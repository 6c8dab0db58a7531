//! The job's runs, by the stack that was run.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use crate::spec::CompiledCheck;
use crate::task::{Attempt, Exit, Machine, Phase, Setup, Stack, Step};
use crate::verdict::Sample;

#[derive(Default)]
pub struct Runs {
    by_stack: BTreeMap<Stack, StackRuns>,
    /// Each distinct outcome of a run.
    pub samples: Vec<Sample>,
    sample_by_hash: HashMap<u64, usize>,
    count: usize,
    /// How many times a stack has done something that it had not done before.
    pub surprises: usize,
    /// For each time that packages were really installed.
    pub setup_seconds: Vec<f64>,
}

#[derive(Default)]
struct StackRuns {
    runs: Vec<RunRecord>,
    packages: Option<BTreeMap<String, String>>,
    load_failure: Option<Sample>,
    machine: Machine,
}

pub struct RunRecord {
    /// An index into [`Runs::samples`].
    pub sample: usize,
    pub seconds: f64,
    /// Every layer was built in a fresh work tree.
    pub fresh: bool,
    /// `setup` found no package that fails to load.
    pub loaded: bool,
    /// Its place among all the job's runs.
    pub number: usize,
}

/// What one run task brought back.
pub struct Batch {
    pub attempts: Vec<Attempt>,
    pub machine: Machine,
    pub setup: Option<Setup>,
    /// What the task cost the job, which includes the worker's own overhead.
    pub seconds: f64,
    pub fresh: bool,
}

/// Those of a fresh build, if there are any.
pub fn counted_runs(runs: &[RunRecord]) -> impl Iterator<Item = &RunRecord> {
    let has_fresh = runs.iter().any(|run| run.fresh);
    runs.iter().filter(move |run| run.fresh || !has_fresh)
}

impl Runs {
    pub fn of(&self, stack: &Stack) -> &[RunRecord] {
        self.by_stack.get(stack).map_or(&[], |known| &known.runs)
    }

    /// Each stack that has been run.
    pub fn stacks(&self) -> impl Iterator<Item = (&Stack, &[RunRecord])> {
        self.by_stack.iter().map(|(stack, known)| (stack, known.runs.as_slice()))
    }

    /// The versions that `setup` installed for the stack.
    pub fn packages(&self, stack: &Stack) -> Option<&BTreeMap<String, String>> {
        self.by_stack.get(stack)?.packages.as_ref()
    }

    /// How one of the stack's packages failed to load in `setup`.
    pub fn load_failure(&self, stack: &Stack) -> Option<&Sample> {
        self.by_stack.get(stack)?.load_failure.as_ref()
    }

    pub fn machine(&self, stack: &Stack) -> Option<&Machine> {
        self.by_stack.get(stack).map(|known| &known.machine)
    }

    pub fn sample(&self, run: &RunRecord) -> &Sample {
        &self.samples[run.sample]
    }

    pub fn add(&mut self, stack: Stack, batch: Batch, check: &CompiledCheck) {
        let setup_seconds = batch.setup.as_ref().map_or(0.0, |setup| setup.seconds);
        if batch.setup.as_ref().is_some_and(|setup| !setup.cached) {
            self.setup_seconds.push(setup_seconds);
        }
        let seconds = (batch.seconds - setup_seconds).max(0.0) / batch.attempts.len() as f64;
        let samples: Vec<usize> = batch.attempts.into_iter().map(|attempt| self.intern(attempt.steps, check)).collect();
        let loaded = batch.setup.as_ref().is_none_or(|setup| setup.load_error.is_none());
        let known = self.by_stack.entry(stack).or_default();
        for sample in samples {
            self.surprises += usize::from(known.runs.iter().all(|run| run.sample != sample));
            known.runs.push(RunRecord { sample, seconds, fresh: batch.fresh, loaded, number: self.count });
            self.count += 1;
        }
        // The first solution stands, since every other stack is held to it.
        if let Some(setup) = batch.setup.filter(|_| known.packages.is_none()) {
            let failed = |stderr| Step { phase: Phase::Setup, exit: Exit::Code(1), stdout: String::new(), stderr };
            known.packages = Some(setup.versions);
            known.load_failure = setup.load_error.map(|error| Sample::new(vec![failed(error)], check));
        }
        known.machine = batch.machine;
    }

    fn intern(&mut self, steps: Vec<Step>, check: &CompiledCheck) -> usize {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&steps);
        if let Some(&known) = self.sample_by_hash.get(&hash)
            && self.samples[known].steps == steps
        {
            return known;
        }
        self.sample_by_hash.insert(hash, self.samples.len());
        self.samples.push(Sample::new(steps, check));
        self.samples.len() - 1
    }
}
