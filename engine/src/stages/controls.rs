//! Tries both sides of a change on other GPUs.

use super::context::Context;
use super::culprit::Culprit;
use super::variant::Variant;
use crate::answer::{Answer, NoAnswer};
use crate::report::ControlResult;
use crate::spec::Job;
use crate::task::Stack;

pub fn try_all(cx: &mut Context, culprit: &Culprit) -> Answer<()> {
    let job = cx.job;
    for (index, control) in job.controls.iter().enumerate() {
        let mut variant = Variant::new(culprit, &format!("on {}", control.gpu), |stack| on_control(job, stack, index));
        if control.packages.is_some() {
            variant.solve_own_packages();
        }
        let machine = cx.evidence.runs.machine(&variant.stacks.bad).cloned().unwrap_or_default();
        let mut result = ControlResult {
            gpu: control.gpu.clone(),
            model: machine.gpu,
            driver: machine.driver,
            verdict: None,
            baseline: None,
            detail: None,
        };
        match try_both_sides(cx, &variant, &mut result) {
            Err(NoAnswer::Stopped(reason)) => result.detail = Some(reason.message),
            answer => answer?,
        }
        cx.results.report.controls.push(result);
    }
    Ok(())
}

/// The bad side's verdict stays in `result` even if the good side cannot be run.
fn try_both_sides(cx: &mut Context, variant: &Variant, result: &mut ControlResult) -> Answer<()> {
    let bad = variant.bad_side(cx)?;
    result.verdict = Some(bad.verdict);
    result.detail = bad.detail;
    if let Some(good) = variant.good_side(cx)? {
        result.baseline = Some(good.verdict);
        result.detail = result.detail.take().or(good.detail);
    }
    Ok(())
}

/// A control with packages of its own has none of the job's, even one at a commit.
fn on_control(job: &Job, stack: &Stack, index: usize) -> Stack {
    let mut stack = Stack { control: Some(index), ..stack.clone() };
    if job.controls[index].packages.is_some() {
        for package in job.layers.iter().filter(|layer| layer.implied && layer.toolchain.recipe.library.is_some()) {
            stack.layers.retain(|layer| layer.name != package.name);
        }
    }
    stack
}
