//! Does a change still show when both of its sides are run another way, as without a flag or on another GPU?

use super::context::Context;
use super::culprit::{Culprit, GoodAndBad};
use super::judge::Judge;
use crate::answer::{Answer, Cause, NoAnswer};
use crate::bisect::SearchSpace;
use crate::report::{ErrorKind, Verdict};
use crate::task::Stack;
use crate::text::clipped;

/// It alters both sides alike. To try another revision, use a [`Judge`].
pub struct Variant {
    pub stacks: GoodAndBad<Stack>,
    titles: GoodAndBad<String>,
    judge: Judge,
}

pub struct Judgement {
    pub verdict: Verdict,
    /// How it failed, if it is neither good nor bad.
    pub detail: Option<String>,
}

impl Variant {
    /// `how` follows a revision's name in titles, as "without -O3". `alter` is applied to the stack of each side.
    pub fn new(culprit: &Culprit, how: &str, alter: impl Fn(&Stack) -> Stack) -> Self {
        Variant {
            stacks: culprit.stacks().map(alter),
            titles: culprit.titles().map(|title| clipped(&format!("{title} {how}"), 200)),
            // The report's trials are of the job as it was given.
            judge: Judge { in_report: false, ..Judge::by_sides_of(culprit) },
        }
    }

    /// Has `setup` solve the packages anew for its bad side, and not keep to the job's versions.
    pub fn solve_own_packages(&mut self) {
        self.judge.references.packages = self.stacks.bad.clone();
    }

    /// `Bad` means that the change still shows.
    pub fn bad_side(&self, cx: &mut Context) -> Answer<Judgement> {
        if cx.method.is_relative() {
            return Ok(Judgement { verdict: self.compare_sides(cx)?, detail: None });
        }
        let trial = self.judge.try_stack(cx, self.titles.bad.clone(), &self.stacks.bad)?;
        Ok(Judgement { verdict: trial.verdict, detail: trial.detail })
    }

    /// Nothing, if the two sides cannot be compared.
    pub fn good_side(&self, cx: &mut Context) -> Answer<Option<Judgement>> {
        if cx.method.is_relative() {
            // It is what the bad side is measured against, so it is good by definition.
            let is_measured = self.compare_sides(cx)? != Verdict::Other;
            return Ok(is_measured.then_some(Judgement { verdict: Verdict::Good, detail: None }));
        }
        let trial = self.judge.try_stack(cx, self.titles.good.clone(), &self.stacks.good)?;
        Ok(Some(Judgement { verdict: trial.verdict, detail: trial.detail }))
    }

    fn compare_sides(&self, cx: &mut Context) -> Answer<Verdict> {
        let (GoodAndBad { good, bad }, titles) = (self.stacks.clone(), self.titles.clone());
        let space = SearchSpace::side_by_side(vec![(titles.good, good), (titles.bad, bad)], &self.judge.references);
        cx.results.visit(&space).in_report = false;
        let method = cx.method;
        match cx.ask(&space, |bisection| method.compare_ends(bisection)) {
            Ok(()) => Ok(Verdict::Bad),
            Err(NoAnswer::Stopped(reason)) => match reason.cause {
                Cause::EndsAlike => Ok(Verdict::Good),
                Cause::Halted | Cause::NoWorker | Cause::Error(ErrorKind::Infrastructure) => Err(reason.into()),
                Cause::GoodEndUntestable | Cause::Error(ErrorKind::Input) | Cause::Other => Ok(Verdict::Other),
            },
            Err(needs_work) => Err(needs_work),
        }
    }
}
