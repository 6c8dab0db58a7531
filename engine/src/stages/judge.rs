//! Says whether one stack is good or bad, by comparing it with two that are known.

use super::context::Context;
use super::culprit::{Culprit, GoodAndBad};
use crate::answer::{Answer, stop};
use crate::bisect::{References, SearchSpace, summary};
use crate::report::{Trial, Verdict};
use crate::task::Stack;

pub struct Judge {
    pub known: GoodAndBad<Stack>,
    pub references: References,
    /// The report lists the stacks that are judged among its trials.
    pub in_report: bool,
}

impl Judge {
    pub fn by_sides_of(culprit: &Culprit) -> Self {
        Judge { known: culprit.stacks(), references: culprit.space.references.clone(), in_report: true }
    }

    /// Runs the stack until its verdict has the job's confidence.
    pub fn try_stack(&self, cx: &mut Context, title: String, stack: &Stack) -> Answer<Trial> {
        const INDEX_OF_STACK: u32 = 2;
        let stacks = vec![
            ("the good versions".to_owned(), self.known.good.clone()),
            ("the bad versions".to_owned(), self.known.bad.clone()),
            (title, stack.clone()),
        ];
        let space = SearchSpace::side_by_side(stacks, &self.references);
        cx.results.visit(&space).in_report = self.in_report;
        let (method, odds) = (cx.method, 1.0 / (1.0 - cx.job.confidence));
        cx.ask(&space, |bisection| {
            let is_bad = method.is_bad(bisection, INDEX_OF_STACK, odds)?;
            let Some(mut trial) = summary::trial(bisection, INDEX_OF_STACK) else {
                return stop("a combination of versions gave no result");
            };
            if let Some(is_bad) = is_bad {
                trial.verdict = if is_bad { Verdict::Bad } else { Verdict::Good };
            }
            Ok(trial)
        })
    }

    /// Nothing, if the stack cannot be tested.
    pub fn is_bad(&self, cx: &mut Context, title: String, stack: &Stack) -> Answer<Option<bool>> {
        Ok(match self.try_stack(cx, title, stack)?.verdict {
            Verdict::Bad => Some(true),
            Verdict::Good => Some(false),
            Verdict::Other | Verdict::Unbuildable => None,
        })
    }
}
