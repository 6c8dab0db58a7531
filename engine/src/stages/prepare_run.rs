//! The run of one revision, for someone who wants to look at it by hand.

use super::context::Context;
use super::{ends, test_revision};
use crate::answer::{Answer, stop};
use crate::bisect::tasks_for_stack;
use crate::evidence::BuildTarget;
use crate::task::{Run, Task};

/// Answers once all is built. It is of the job's `test`, or without that, of one of its ends.
pub fn prepare_run(cx: &mut Context, of_good_end: bool) -> Answer<Run> {
    let ends = ends::resolve(cx)?;
    let (title, stack) = match &cx.job.test {
        Some(_) => test_revision::tested_stack(cx, &ends)?,
        None => {
            let stack = if of_good_end { &ends.stacks.good } else { &ends.stacks.bad };
            (stack.layers[0].revision.clone(), stack.clone())
        }
    };
    let records =
        stack.layers.iter().filter_map(|layer| cx.evidence.builds.get(&BuildTarget::in_stack(cx.job, &stack, layer)));
    if let Some(why) = records.filter(|record| record.built.is_none()).find_map(|record| record.failure.as_ref()) {
        return stop(format!("{title} cannot be built or downloaded: {why}"));
    }
    match &tasks_for_stack(cx.evidence, &stack, title, 1, &ends.stacks.bad)[..] {
        [Task::Run(run)] if run.stack.identity() == stack => Ok(run.clone()),
        tasks => Err(cx.scheduler.request_only(tasks.to_vec())),
    }
}
