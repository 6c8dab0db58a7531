//! Tries both sides of a change on other GPUs.

use super::{Edge, Inquiry, Step, attempt};
use crate::job::Control;
use crate::plan::Subject;
use crate::point::Point;
use crate::report::{ControlResult, Verdict};

impl Inquiry<'_> {
    pub(super) fn try_controls(&mut self, edge: &Edge) -> Step<()> {
        for (at, control) in self.job.controls.iter().enumerate() {
            let gpu = control.gpu.clone();
            let mut result =
                ControlResult { gpu, model: None, driver: None, verdict: None, baseline: None, detail: None };
            let stacks = edge.good_and_bad().map(|stack| self.on_control(stack, at, control));
            // What has been run counts, even if its worker has left since.
            let is_served = self.situation.gpus.contains(&control.gpu);
            let absent =
                crate::conclusion::Conclusion::new(crate::report::Outcome::Inconclusive, "no worker has such a GPU");
            let halt = self.halt.clone();
            self.halt = halt.clone().or((!is_served).then_some(absent));
            let tried = attempt(self.try_control(edge, control, &stacks, &mut result));
            self.halt = halt;
            result.detail = tried?.err().map(|end| end.reason).or(result.detail);
            let machine = self.record.evidence.tried(&stacks[1]).map(|tried| tried.machine.clone()).unwrap_or_default();
            self.report.controls.push(ControlResult { model: machine.gpu, driver: machine.driver, ..result });
        }
        Ok(())
    }

    /// A control with packages of its own has none of the job's, even one at a commit.
    fn on_control(&self, mut stack: Point, at: usize, control: &Control) -> Point {
        let from_packages =
            self.job.layers.iter().filter(|layer| layer.implied && layer.toolchain.recipe.library.is_some());
        for layer in from_packages.filter(|_| control.packages.is_some()) {
            stack.parts.retain(|part| part.layer != layer.name);
        }
        Point { control: Some(at), ..stack }
    }

    fn try_control(
        &mut self,
        edge: &Edge,
        control: &Control,
        stacks: &[Point; 2],
        result: &mut ControlResult,
    ) -> Step<()> {
        if control.packages.is_some() {
            self.baseline = stacks[1].clone();
        } else {
            self.baseline = self.teachers.bad.clone();
        }
        let how = format!("on {}", control.gpu);
        if self.record.rules.metric.is_some() {
            result.verdict = Some(self.still_shows(edge, stacks.clone(), &how)?);
            result.baseline = result.verdict.filter(|verdict| *verdict != Verdict::Other).map(|_| Verdict::Good);
            return Ok(());
        }
        let (known, titles) = (edge.good_and_bad(), edge.titles());
        for (side, verdict) in [(1, &mut result.verdict), (0, &mut result.baseline)] {
            let trial = self.judge(known.each_ref(), format!("{} {how}", titles[side]), stacks[side].clone(), false)?;
            (*verdict, result.detail) = (Some(trial.verdict), result.detail.take().or(trial.detail));
        }
        Ok(())
    }

    /// Whether it is the run of a control whose worker has left.
    pub(super) fn is_unserved_control(&self, subject: &Subject) -> bool {
        let Subject::Run(Point { control: Some(at), .. }) = subject else { return false };
        self.job.controls.get(*at).is_some_and(|control| !self.situation.gpus.contains(&control.gpu))
    }
}
