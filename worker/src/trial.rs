//! Tries the repro on a stack of builds.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bisectrix_engine::job::Job;
use bisectrix_engine::task::{Attempt, Exit, Fact, Machine, Phase, Run, Step};
use bisectrix_engine::toolchain::Toolchain;

use crate::agent::store::Store;
use crate::cache::Access;
use crate::environment::{JobEnv, ReadyStack};
use crate::gpu::Gpu;
use crate::setup::{self, Prepared, SetupError};
use crate::{Log, Worker, build, files, host};

/// A job may set a tight time-out to catch a hang, which should not fail the toolchain's own test.
const LEAST_SMOKE_TIME: Duration = Duration::from_secs(120);

pub async fn run(worker: &Worker, job: &Job, run: &Run, log: &Log, store: Option<&Store>) -> Result<Fact> {
    let mut prefixes = Vec::new();
    for layer in &run.stack.layers {
        match build::hold(worker, layer, log, store).await? {
            Some(entry) => prefixes.push((layer, entry)),
            None => return Ok(Fact::BuildGone),
        }
    }
    let held_gpu = match &run.stack.gpu {
        Some(wanted) => Some(worker.gpus.hold(&worker.cache, wanted, run.machine.as_deref()).await?),
        None => None,
    };
    let gpu = held_gpu.as_ref().map(|(gpu, _)| *gpu);
    let machine_lock = worker.cache.lock_machine(if run.quiet { Access::Exclusive } else { Access::Shared }).await?;

    let ready = ReadyStack { worker, job, stack: &run.stack, prefixes: &prefixes, gpu, log };
    let (mut attempts, mut prepared) = (Vec::new(), None);
    attempts.extend(ready.failed_smoke_test(job.runner().1, None).await?);
    if attempts.is_empty() && job.needs_setup() {
        match setup::prepare(&ready).await {
            Ok(done) => prepared = Some(done),
            Err(SetupError::ScriptFailed(step)) => attempts.push(Attempt { steps: vec![step], seconds: 0.0 }),
            Err(SetupError::Fault(error)) => return Err(error),
        }
    }
    if attempts.is_empty() && job.toolchain.recipe.library.is_some() {
        attempts.extend(ready.failed_smoke_test(&job.toolchain, prepared.as_ref()).await?);
    }
    loop {
        if let Some(last) = attempts.last() {
            let last = last.steps.last().context("the toolchain has neither `compile` nor `run`")?;
            let is_untestable = matches!(last.phase, Phase::Smoke | Phase::Setup) || last.exit == Exit::CANNOT_TEST;
            let is_done = is_untestable || attempts.len() >= run.times as usize;
            if let Some(gpu) = gpu
                && let Err(message) = check_gpu(worker, gpu, &attempts, is_done).await
            {
                log.line(format_args!("the GPU is not healthy: {message}"));
                return Ok(Fact::GpuSick { gpu: gpu.id.clone(), message });
            }
            if is_done {
                // If this worker was stopped meanwhile, other work may have run beside these attempts.
                machine_lock.require_held()?;
                if let Some((_, gpu_lock)) = &held_gpu {
                    gpu_lock.require_held()?;
                }
                return Ok(Fact::Ran {
                    attempts,
                    machine: machine(gpu),
                    setup: prepared.map(|prepared| prepared.setup),
                });
            }
        }
        attempts.push(ready.attempt(prepared.as_ref()).await?);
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

/// The job's keys that a recipe may go by. One that only compiles prints its code only for a check that searches it.
fn keys_in_use(job: &Job) -> String {
    let keys = [
        ("flags", !job.flags.is_empty()),
        ("fails_with", job.check.fails_with.is_some()),
        ("passes_with", job.check.passes_with.is_some()),
        ("metric", job.check.metric.is_some()),
    ];
    keys.iter().filter(|(_, is_used)| *is_used).map(|(key, _)| *key).collect::<Vec<_>>().join(" ")
}

impl ReadyStack<'_> {
    async fn failed_smoke_test(&self, toolchain: &Toolchain, prepared: Option<&Prepared>) -> Result<Option<Attempt>> {
        let Some(script) = &toolchain.recipe.smoke else { return Ok(None) };
        let timeout = Duration::from_secs_f64(self.job.timeout_seconds).max(LEAST_SMOKE_TIME);
        let smoke = self.steps(&[(Phase::Smoke, script)], prepared, timeout).await?;
        Ok(smoke.steps.iter().any(|step| step.exit != Exit::SUCCESS).then_some(smoke))
    }

    async fn attempt(&self, prepared: Option<&Prepared>) -> Result<Attempt> {
        let job = self.job;
        let own = &job.toolchain.recipe;
        let recipe = if own.compile.is_some() || own.run.is_some() { own } else { &job.runner().1.recipe };
        let scripts = [(Phase::Compile, &recipe.compile), (Phase::Run, &recipe.run)];
        let scripts: Vec<_> = scripts.iter().filter_map(|(phase, script)| Some((*phase, script.as_deref()?))).collect();
        self.steps(&scripts, prepared, Duration::from_secs_f64(job.timeout_seconds)).await
    }

    /// Runs the scripts in turn in a new scratch copy of the job's files, so that no kernel cache outlives them.
    async fn steps(
        &self,
        scripts: &[(Phase, &str)],
        prepared: Option<&Prepared>,
        timeout: Duration,
    ) -> Result<Attempt> {
        let ReadyStack { worker, job, stack, log, .. } = *self;
        // The smoke test judges the revision alone, without the job's flags or environment.
        let is_smoke = scripts.iter().all(|(phase, _)| *phase == Phase::Smoke);
        let scratch = worker.cache.scratch().await?;
        let mut command = worker.sandbox.command(scratch.path(), rand::random())?;
        let work = scratch.path().join("work");
        let contents = job.contents.iter().map(|(name, content)| Ok((name.as_str(), content.bytes()?)));
        files::write_folder(&work, contents.collect::<Result<Vec<_>>>()?, command.user)?;
        command.folder = command.writable("PWD", &work, "work")?;
        if let Some(prepared) = prepared {
            prepared.mount(&mut command);
        }
        let job_env = if is_smoke { JobEnv::LeftOut } else { JobEnv::Included };
        self.add_to(&mut command, job.runner(), job_env, scratch.path()).await?;
        if let Some(name) = self.control().and_then(|control| control.repro.as_ref()).or(job.repro.as_ref()) {
            // A name that starts with a dash would be read as an option.
            command.env.insert("REPRO".into(), if name.starts_with('-') { format!("./{name}") } else { name.clone() });
        }
        if !is_smoke {
            command.env.insert("JOB_HAS".into(), keys_in_use(job));
        }

        let (started, mut steps) = (Instant::now(), Vec::new());
        for &(phase, script) in scripts {
            log.line(phase);
            let flags = if is_smoke { &[][..] } else { &stack.flags };
            let ended = command.run(script, flags, timeout.saturating_sub(started.elapsed()), log).await?;
            log.line(format_args!("{phase} {} after {:.2} s", ended.exit, started.elapsed().as_secs_f64()));
            steps.push(Step { phase, exit: ended.exit, stdout: ended.stdout, stderr: ended.stderr });
            if ended.exit != Exit::SUCCESS {
                break;
            }
        }
        Ok(Attempt { steps, seconds: started.elapsed().as_secs_f64() })
    }
}
