//! Tries the repro on a stack of builds.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bisectrix_engine::job::Job;
use bisectrix_engine::task::{Attempt, Exit, Fact, Layer, Machine, Phase, Run, Step};

use crate::agent::store::Store;
use crate::build::{entry_name, furnish, prefix_name, prefix_of};
use crate::cache::{Access, Entry};
use crate::gpu::Gpu;
use crate::{Log, Worker, files, host};

/// A job may set a tight time-out to catch a hang, which should not fail the toolchain's own test.
const LEAST_SMOKE_TIME: Duration = Duration::from_secs(120);

pub async fn run(worker: &Worker, job: &Job, run: &Run, log: &Log, store: Option<&Store>) -> Result<Fact> {
    let mut prefixes = Vec::new();
    for layer in &run.stack.layers {
        match hold_build(worker, layer, log, store).await? {
            Some(entry) => prefixes.push((layer, entry)),
            None => return Ok(Fact::BuildGone),
        }
    }
    let held_gpu = match &run.stack.gpu {
        Some(wanted) => Some(worker.gpus.hold(&worker.cache, wanted, run.machine.as_deref()).await?),
        None => None,
    };
    let gpu = held_gpu.as_ref().map(|(gpu, _)| *gpu);
    let _machine = worker.cache.lock_machine(if run.quiet { Access::Exclusive } else { Access::Shared }).await?;

    let trial = Trial { worker, job, run, prefixes: &prefixes, gpu, log };
    let mut attempts: Vec<Attempt> = Vec::new();
    while attempts.len() < run.times as usize {
        let attempt = trial.attempt(attempts.is_empty()).await?;
        let last = attempt.steps.last().context("the toolchain has neither `compile` nor `run`")?;
        let is_untestable = last.phase == Phase::Smoke || last.exit == Exit::CANNOT_TEST;
        if let Some(gpu) = gpu.filter(|_| last.exit != Exit::SUCCESS)
            && let Err(message) = worker.gpus.check_health(gpu).await
        {
            log.line(format_args!("the GPU is not healthy: {message}"));
            return Ok(Fact::GpuSick { gpu: gpu.id.clone(), message });
        }
        attempts.push(attempt);
        if is_untestable {
            break;
        }
    }
    Ok(Fact::Ran { attempts, machine: machine(gpu) })
}

pub fn machine(gpu: Option<&Gpu>) -> Machine {
    Machine { cpu: host::processor(), gpu: gpu.map(|gpu| gpu.model.clone()), driver: gpu.map(|gpu| gpu.driver.clone()) }
}

/// Keeps a layer's build from eviction, after fetching it if this worker did not make it.
async fn hold_build(worker: &Worker, layer: &Layer, log: &Log, store: Option<&Store>) -> Result<Option<Entry>> {
    anyhow::ensure!(layer.build.bytes().all(|byte| byte.is_ascii_hexdigit()), "{:?} is not a build's key", layer.build);
    let name = entry_name(&layer.build);
    loop {
        let entry = worker.cache.lock(&name, Access::Shared).await?;
        if entry.manifest().is_some() {
            entry.mark_used();
            return Ok(Some(entry));
        }
        drop(entry);
        let Some(store) = store else { return Ok(None) };
        if let Some(entry) = worker.cache.try_lock(&name, Access::Exclusive)?.filter(|entry| entry.manifest().is_none())
        {
            worker.cache.trim().await?;
            if !store.download(&entry, layer, log).await? {
                return Ok(None);
            }
        }
    }
}

struct Trial<'a> {
    worker: &'a Worker,
    job: &'a Job,
    run: &'a Run,
    prefixes: &'a [(&'a Layer, Entry)],
    gpu: Option<&'a Gpu>,
    log: &'a Log,
}

impl Trial<'_> {
    async fn attempt(&self, with_smoke: bool) -> Result<Attempt> {
        let recipe = &self.job.toolchain.recipe;
        let timeout = Duration::from_secs_f64(self.job.timeout_seconds);
        if let Some(script) = recipe.smoke.as_deref().filter(|_| with_smoke) {
            let smoke = self.steps(&[(Phase::Smoke, script)], timeout.max(LEAST_SMOKE_TIME)).await?;
            if smoke.steps.iter().any(|step| step.exit != Exit::SUCCESS) {
                return Ok(smoke);
            }
        }
        let scripts = [(Phase::Compile, &recipe.compile), (Phase::Run, &recipe.run)];
        let scripts: Vec<_> = scripts.iter().filter_map(|(phase, script)| Some((*phase, script.as_deref()?))).collect();
        self.steps(&scripts, timeout).await
    }

    /// Runs the scripts in turn in a new scratch copy of the job's files, so that no kernel cache outlives them.
    async fn steps(&self, scripts: &[(Phase, &str)], timeout: Duration) -> Result<Attempt> {
        let (job, stack) = (self.job, &self.run.stack);
        let is_smoke = scripts.iter().all(|(phase, _)| *phase == Phase::Smoke);
        let scratch = self.worker.cache.scratch().await?;
        let mut room = self.worker.sandbox.room(scratch.path(), rand::random())?;
        room.gpu = self.gpu;
        let work = scratch.path().join("work");
        let contents = job.contents.iter().map(|(name, content)| Ok((name.as_str(), content.bytes()?)));
        files::write_folder(&work, contents.collect::<Result<Vec<_>>>()?, room.user)?;
        room.folder = room.writable("PWD", &work, "work")?;
        for (at, (layer, entry)) in self.prefixes.iter().enumerate() {
            let own =
                format!("PREFIX_{}", layer.name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
            room.read_only(if at == 0 { "PREFIX" } else { &own }, &prefix_of(entry), &prefix_name(&layer.name));
        }
        furnish(self.worker, &mut room, &job.toolchain, scratch.path()).await?;
        // The smoke test judges the revision alone, without the job's flags or environment.
        let fixed: Vec<_> = ["PREFIX", "HELPERS"].iter().filter_map(|name| room.env.remove_entry(*name)).collect();
        room.env.extend(stack.env.clone().into_iter().filter(|_| !is_smoke).chain(fixed));
        room.env.extend(self.gpu.iter().flat_map(|gpu| gpu.selection(self.worker.sandbox.bubblewrap.is_some())));
        // A name that starts with a dash would be read as an option.
        let repro =
            job.repro.as_ref().map(|name| if name.starts_with('-') { format!("./{name}") } else { name.clone() });
        room.env.extend(repro.map(|name| ("REPRO".to_owned(), name)));

        let (started, mut steps) = (Instant::now(), Vec::new());
        for &(phase, script) in scripts {
            self.log.line(phase);
            let flags = if is_smoke { &[][..] } else { &stack.flags };
            let ended = room.run(script, flags, timeout.saturating_sub(started.elapsed()), self.log).await?;
            self.log.line(format_args!("{phase} {} after {:.2} s", ended.exit, started.elapsed().as_secs_f64()));
            steps.push(Step { phase, exit: ended.exit, stdout: ended.stdout, stderr: ended.stderr });
            if ended.exit != Exit::SUCCESS {
                break;
            }
        }
        Ok(Attempt { steps, seconds: started.elapsed().as_secs_f64() })
    }
}
