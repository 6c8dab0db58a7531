//! The runs that lead to a culprit or explain it. They are kept apart, so that none of them is a verdict.

use std::collections::BTreeMap;

use crate::task::{Attempt, Lines, Shrunk, Stack};

#[derive(Default)]
pub struct Experiments {
    attempts: BTreeMap<Stack, Vec<Attempt>>,
    /// With the seconds that it took.
    reductions: BTreeMap<Stack, (Shrunk, f64)>,
    coverage: BTreeMap<Stack, Lines>,
}

impl Experiments {
    pub fn of(&self, stack: &Stack) -> &[Attempt] {
        self.attempts.get(stack).map_or(&[], Vec::as_slice)
    }

    pub fn add(&mut self, stack: Stack, attempts: Vec<Attempt>) {
        self.attempts.entry(stack).or_default().extend(attempts);
    }

    pub fn reduction(&self, stack: &Stack) -> Option<&(Shrunk, f64)> {
        self.reductions.get(stack)
    }

    pub fn add_reduction(&mut self, stack: Stack, shrunk: Shrunk, seconds: f64) {
        self.reductions.entry(stack).or_insert((shrunk, seconds));
    }

    pub fn coverage(&self, stack: &Stack) -> Option<&Lines> {
        self.coverage.get(stack)
    }

    pub fn has_empty_coverage(&self) -> bool {
        self.coverage.values().any(Lines::is_empty)
    }

    pub fn add_coverage(&mut self, stack: Stack, lines: Lines) {
        self.coverage.entry(stack).or_insert(lines);
    }

    /// What the runs of these stacks under a limit on passes have taken.
    pub fn seconds_on_passes(&self, of: &[&Stack]) -> f64 {
        let limited = self.attempts.iter().filter(|(stack, _)| {
            stack.experiment.as_ref().is_some_and(|how| how.pass_limit().is_some())
                && of.iter().any(|own| own.layers == stack.layers)
        });
        limited.flat_map(|(_, attempts)| attempts).map(|attempt| attempt.seconds).sum()
    }
}
