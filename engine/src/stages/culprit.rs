//! A change that a search found, and the stacks on its two sides.

use crate::bisect::{Dimension, SearchSpace};
use crate::history::short;
use crate::report::{Change, ChangeKind};
use crate::search::Finding;
use crate::task::Stack;

#[derive(Clone)]
pub struct Culprit {
    pub dimension: Dimension,
    pub space: SearchSpace,
    pub finding: Finding,
    /// As the report shows it.
    pub change: Change,
}

#[derive(Clone)]
pub struct GoodAndBad<T> {
    pub good: T,
    pub bad: T,
}

impl<T> GoodAndBad<T> {
    pub fn map<U>(&self, convert: impl Fn(&T) -> U) -> GoodAndBad<U> {
        GoodAndBad { good: convert(&self.good), bad: convert(&self.bad) }
    }
}

impl Culprit {
    pub fn stack_before(&self) -> Stack {
        self.space.stack(self.finding.before)
    }

    pub fn stack_after(&self) -> Stack {
        self.space.stack(self.finding.after)
    }

    /// Which of two things is on the good side: the earlier for a regression, and the later for a fix.
    pub fn good_and_bad<T>(&self, before: T, after: T) -> GoodAndBad<T> {
        match self.change.kind {
            ChangeKind::Regression => GoodAndBad { good: before, bad: after },
            ChangeKind::Fix => GoodAndBad { good: after, bad: before },
        }
    }

    pub fn stacks(&self) -> GoodAndBad<Stack> {
        self.good_and_bad(self.stack_before(), self.stack_after())
    }

    pub fn titles(&self) -> GoodAndBad<String> {
        let revisions = self.good_and_bad(self.finding.before, self.finding.after);
        revisions.map(|&revision| short(&self.space.title(revision)).to_owned())
    }
}
