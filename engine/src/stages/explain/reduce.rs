//! A smaller repro. A worker shrinks it, and ordinary runs then check the result.

use super::case::{Case, Side};
use super::code::printed;
use crate::answer::{Answer, NoAnswer, optional, stop};
use crate::report::{Reduced, Verdict};
use crate::spec::{Content, DEFAULT_REDUCE_SECONDS, KEPT_OUTPUT_BYTES};
use crate::stages::context::Context;
use crate::task::{Experiment, Reduction, Task};

pub fn reduce(cx: &mut Context, case: &Case) -> Answer<()> {
    let job = cx.job;
    if job.script(|recipe| &recipe.command).is_some() {
        let command = optional(printed(cx, case, &case.bad.with(Experiment::Command)))?.flatten();
        cx.results.report.diagnosis.command = command.map(|command| command.trim().to_owned());
    }
    case.require_symptom()?;
    let Some((name, Content::Text(original))) = job.repro.as_ref().and_then(|name| job.contents.get_key_value(name))
    else {
        return stop("it is not text");
    };
    let reducing = case.bad.with(Experiment::Reduce);
    let Some((shrunk, seconds)) = cx.evidence.experiments.reduction(&reducing.stack) else {
        return Err(request(cx, case, &reducing));
    };
    let Some(text) = shrunk.text.as_ref().filter(|text| text.len() <= KEPT_OUTPUT_BYTES) else {
        return stop(if shrunk.timed_out {
            "the time ran out first; raise `reduce_time`"
        } else {
            "no smaller text still works on the good revision and shows the symptom on the bad one"
        });
    };
    if text.trim().is_empty() {
        return stop("the symptom shows even when the file is empty");
    }
    if !still_shows(cx, case, text)? {
        return stop("its smaller form did not show the symptom again");
    }
    cx.results.report.diagnosis.reduced = Some(Reduced {
        name: name.clone(),
        text: text.clone(),
        original_lines: original.lines().count(),
        possibly_undefined: case.symptom.is_wrong_result(),
        timed_out: shrunk.timed_out,
        seconds: seconds.round(),
    });
    Ok(())
}

fn request(cx: &Context, case: &Case, reducing: &Side) -> NoAnswer {
    let job = cx.job;
    let mut tasks = case.tasks(cx, reducing, 1);
    let mut good = None;
    if let Some(side) = &case.good {
        match &case.tasks(cx, &side.with(Experiment::Reduce), 1)[..] {
            [Task::Run(run)] => good = Some(run.stack.clone()),
            builds => tasks = builds.to_vec(),
        }
    }
    if let [Task::Run(run)] = &mut tasks[..] {
        let sides = case.good.iter().chain([&case.bad]);
        let slowest =
            sides.flat_map(|side| cx.evidence.runs.of(&side.stack)).map(|run| run.seconds).fold(0.0, f64::max);
        // Some of the budget is kept for checking the result.
        let left = 0.8 * (job.budget_seconds - cx.scheduler.situation.seconds_spent);
        run.reduction = Some(Box::new(Reduction {
            good,
            good_is_older: case.good_is_older,
            known: case.runs.clone(),
            seconds: job.reduce_seconds.unwrap_or(DEFAULT_REDUCE_SECONDS).min(left).max(0.0),
            // Taking out a line often makes an endless loop.
            timeout_seconds: (5.0 + 3.0 * slowest).min(job.timeout_seconds),
        }));
    }
    cx.scheduler.request_only(tasks)
}

fn still_shows(cx: &Context, case: &Case, text: &str) -> Answer<bool> {
    let reduced = |side: &Side| side.with(Experiment::Repro(text.to_owned()));
    let (good, bad, runs) = (case.good.as_ref().map(reduced), reduced(&case.bad), case.runs_to_prove(cx));
    match good {
        Some(good) if case.symptom.is_measured() => {
            let values = case.measure(cx, &good)?.zip(case.measure(cx, &bad)?);
            Ok(values.is_some_and(|(good, bad)| case.symptom.keeps_gap(good, bad)))
        }
        Some(good) => {
            Ok(case.verdict(cx, &bad, runs)? == Verdict::Bad && case.verdict(cx, &good, runs)? == Verdict::Good)
        }
        None => Ok(case.verdict(cx, &bad, runs)? == Verdict::Bad),
    }
}
