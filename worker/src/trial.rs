//! Tries the repro on a stack of builds.

use std::time::Duration;

use anyhow::{Context, Result};
use bisectrix_engine::job::Job;
use bisectrix_engine::task::{Attempt, Exit, Experiment, Fact, Layer, Machine, Phase, Run, Stack};

use crate::agent::store::Store;
use crate::cache::{Access, Entry};
use crate::environment::ReadyStack;
use crate::gpu::Gpu;
use crate::setup::{self, Prepared, SetupError};
use crate::{Log, Worker, build, coverage, host, reduce};

/// Keeps the stack's builds from eviction. Nothing, if one of them is gone.
pub async fn hold_builds<'a>(
    worker: &Worker,
    stack: &'a Stack,
    log: &Log,
    store: Option<&Store>,
) -> Result<Option<Vec<(&'a Layer, Entry)>>> {
    let mut prefixes = Vec::new();
    for layer in &stack.layers {
        match build::hold(worker, layer, log, store).await? {
            Some(entry) => prefixes.push((layer, entry)),
            None => return Ok(None),
        }
    }
    Ok(Some(prefixes))
}

pub async fn hold_gpu<'a>(worker: &'a Worker, run: &Run) -> Result<Option<(&'a Gpu, Entry)>> {
    let Some(wanted) = &run.stack.gpu else { return Ok(None) };
    worker.gpus.hold(&worker.cache, wanted, run.machine.as_deref()).await.map(Some)
}

pub async fn run(worker: &Worker, job: &Job, run: &Run, log: &Log, store: Option<&Store>) -> Result<Fact> {
    let Some(prefixes) = hold_builds(worker, &run.stack, log, store).await? else { return Ok(Fact::BuildGone) };
    let held_gpu = hold_gpu(worker, run).await?;
    let gpu = held_gpu.as_ref().map(|(gpu, _)| *gpu);
    let machine_lock = worker.cache.lock_machine(if run.quiet { Access::Exclusive } else { Access::Shared }).await?;
    let ready = ReadyStack { worker, job, stack: &run.stack, prefixes: &prefixes, gpu, log };
    let fact = match (&run.reduction, &run.stack.experiment) {
        (Some(reduction), _) => reduce::reduce(&ready, reduction, store).await?,
        (_, Some(Experiment::Coverage(layer))) => coverage::measure(&ready, layer).await?,
        _ => try_repro(&ready, run.times).await?,
    };
    if let Fact::GpuSick { message, .. } = &fact {
        log.line(format_args!("the GPU is not healthy: {message}"));
        return Ok(fact);
    }
    // If this worker was stopped meanwhile, other work may have run beside these attempts.
    machine_lock.require_held()?;
    if let Some((_, gpu_lock)) = &held_gpu {
        gpu_lock.require_held()?;
    }
    Ok(fact)
}

async fn try_repro(ready: &ReadyStack<'_>, times: u32) -> Result<Fact> {
    let ReadyStack { worker, job, gpu, .. } = *ready;
    let (mut attempts, mut prepared): (_, Option<Prepared>) = (Vec::new(), None);
    // An experiment is made on a stack that has been run already.
    let needs_smoke_test = ready.stack.experiment.is_none();
    if needs_smoke_test {
        attempts.extend(ready.failed_smoke_test(job.runner().1, None).await?);
    }
    if attempts.is_empty() && job.needs_setup() {
        match setup::prepare(ready).await {
            Ok(done) => prepared = Some(done),
            Err(SetupError::ScriptFailed(step)) => {
                attempts.push(Attempt { steps: vec![step], seconds: 0.0, passes: None })
            }
            Err(SetupError::Fault(error)) => return Err(error),
        }
    }
    if attempts.is_empty() && needs_smoke_test && job.toolchain.recipe.library.is_some() {
        attempts.extend(ready.failed_smoke_test(&job.toolchain, prepared.as_ref()).await?);
    }
    loop {
        if let Some(last) = attempts.last() {
            let last = last.steps.last().context("the toolchain has neither `compile` nor `run`")?;
            let is_untestable = matches!(last.phase, Phase::Smoke | Phase::Setup) || last.exit == Exit::CANNOT_TEST;
            let is_done = is_untestable || attempts.len() >= times as usize;
            if let Some(gpu) = gpu
                && let Err(message) = check_gpu(worker, gpu, &attempts, is_done).await
            {
                return Ok(Fact::GpuSick { gpu: gpu.id.clone(), message });
            }
            if is_done {
                return Ok(Fact::Ran {
                    attempts,
                    machine: machine(gpu),
                    setup: prepared.map(|prepared| prepared.setup),
                });
            }
        }
        attempts.push(ready.attempt(prepared.as_ref(), Duration::from_secs_f64(job.timeout_seconds)).await?);
    }
}

/// The quick checks follow each failed attempt. The test kernel takes a second, so it runs once, before any failure is
/// reported.
async fn check_gpu(worker: &Worker, gpu: &Gpu, attempts: &[Attempt], is_done: bool) -> Result<(), String> {
    let failed = |attempt: &Attempt| attempt.steps.iter().any(|step| step.exit != Exit::SUCCESS);
    if attempts.last().is_some_and(failed) {
        worker.gpus.check_health(gpu).await?;
    }
    if is_done && attempts.iter().any(failed) {
        worker.prove(gpu).await.map_err(|error| worker.gpus.take_out(gpu, format!("{error:#}")))?;
    }
    Ok(())
}

pub fn machine(gpu: Option<&Gpu>) -> Machine {
    Machine { cpu: host::processor(), gpu: gpu.map(|gpu| gpu.model.clone()), driver: gpu.map(|gpu| gpu.driver.clone()) }
}

/// The kinds that a run may ask for: with the processor for a measurement, and without it for other runs.
pub fn machine_kinds(gpu: Option<&Gpu>) -> [String; 2] {
    let machine = machine(gpu);
    [machine.kind(true), machine.kind(false)]
}
