//! Of several things that differ between a good stack and a bad one: which bring the symptom?

use super::context::Context;
use super::culprit::GoodAndBad;
use super::judge::Judge;
use super::minimal::{Minimal, minimal};
use crate::answer::{Answer, stop};
use crate::bisect::Dimension;
use crate::history::short;
use crate::task::Stack;

/// A suspect goes by its index in `dimensions`.
pub struct Suspects {
    pub dimensions: Vec<Dimension>,
    /// They differ in these dimensions alone.
    pub stacks: GoodAndBad<Stack>,
    pub judge: Judge,
}

/// A smallest set of suspects that shows the symptom.
pub struct Sufficient {
    pub kept: Vec<usize>,
    /// Those of them that are proved to be needed. There is at least one.
    pub needed: Vec<usize>,
}

pub struct Guilty {
    pub suspect: usize,
    /// A bad stack that turns good when this suspect alone goes back.
    pub held: Stack,
}

/// A stack by the revisions of some dimensions, as "julia 1.9.1 + llvm 15.0.7".
pub fn stack_title(dimensions: &[Dimension], stack: &Stack) -> String {
    let parts =
        dimensions.iter().map(|dimension| format!("{} {}", dimension.name(), short(dimension.revision_in(stack))));
    parts.collect::<Vec<_>>().join(" + ")
}

impl Suspects {
    /// The good stack, with the `taken` suspects as they are in the bad one.
    pub fn mix(&self, taken: &[usize]) -> Stack {
        let mut stack = self.stacks.good.clone();
        for dimension in taken.iter().map(|&at| &self.dimensions[at]) {
            dimension.set(&mut stack, dimension.revision_in(&self.stacks.bad));
        }
        stack
    }

    pub fn find_guilty(&self, cx: &mut Context) -> Answer<Vec<Guilty>> {
        let mut guilty = Vec::new();
        let mut rest: Vec<usize> = (0..self.dimensions.len()).collect();
        // The rest are cleared only once they are shown not to bring the symptom by themselves.
        while self.shows_symptom(cx, &rest)? == Some(true) {
            let Sufficient { kept, needed } = self.smallest_set(cx, rest.iter().map(|&at| vec![at]).collect())?;
            guilty.extend(needed.into_iter().map(|suspect| Guilty { suspect, held: self.mix(&kept) }));
            rest.retain(|at| !kept.contains(at));
        }
        if self.shows_symptom(cx, &rest)?.is_none() {
            let names = self.names(&rest).join(" and ");
            cx.results.note(format!("The change in {names} could not be tested by itself, so it is not ruled out."));
            return Ok(guilty);
        }
        for name in self.names(&rest) {
            cx.results.record_cleared(name);
        }
        Ok(guilty)
    }

    /// All the `groups` together show the symptom. Each is first left out whole.
    pub fn smallest_set(&self, cx: &mut Context, groups: Vec<Vec<usize>>) -> Answer<Sufficient> {
        let Minimal { kept, undecided } = minimal(groups, |taken| self.shows_symptom(cx, taken))?;
        let needed: Vec<usize> = kept.iter().copied().filter(|at| !undecided.contains(at)).collect();
        if needed.is_empty() {
            return stop(format!(
                "{} changed together, and cannot be tested separately",
                self.names(&kept).join(" and ")
            ));
        }
        if needed.len() > 1 {
            cx.results.report.together.extend(self.names(&needed).into_iter().map(str::to_owned));
        }
        for name in self.names(&undecided) {
            cx.results.note(format!(
                "The good version of {name} cannot be tested in this combination, so {name} was kept at its bad version."
            ));
        }
        Ok(Sufficient { kept, needed })
    }

    fn shows_symptom(&self, cx: &mut Context, taken: &[usize]) -> Answer<Option<bool>> {
        if taken.is_empty() {
            return Ok(Some(false));
        }
        if taken.len() == self.dimensions.len() {
            return Ok(Some(true));
        }
        let stack = self.mix(taken);
        self.judge.is_bad(cx, stack_title(&self.dimensions, &stack), &stack)
    }

    fn names(&self, suspects: &[usize]) -> Vec<&str> {
        suspects.iter().map(|&at| self.dimensions[at].name()).collect()
    }
}
