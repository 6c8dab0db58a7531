//! A worker in a service: it dials out, says what it has, and takes tasks until it is told to stop.

mod client;
mod lease;
mod recent_jobs;
pub(crate) mod store;
mod usage;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use bisectrix_protocol::capability::Capability;
use bisectrix_protocol::work::{Claim, GpuInfo, Hello, Lease, Slot, Status, VERSION, Welcome, label};
use futures::future::try_join_all;
use reqwest::StatusCode;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::cache::Claims;
use crate::gpu::Gpu;
use crate::{Worker, host, trial};
use client::{CallError, Client, retry, send};
use recent_jobs::RecentJobs;
use usage::UsageMeter;

/// A worker with less free disk than this takes no tasks.
const LEAST_FREE_BYTES: u64 = 32 << 20;
/// Longer than the server holds a claim open.
const CLAIM_TIME: Duration = Duration::from_secs(40);

pub struct Membership {
    pub server: String,
    pub token: String,
    pub name: Option<String>,
    pub labels: Vec<String>,
    /// Tasks at once that need no GPU. Each GPU has a slot of its own besides.
    pub cpu_slots: usize,
    /// Leave after this long without a task.
    pub idle_limit: Option<Duration>,
}

/// A worker stops in two stages.
#[derive(Clone, Default)]
pub struct Stop {
    /// Take no new task.
    pub drain: CancellationToken,
    /// Hand the tasks in hand back to the queue.
    pub abort: CancellationToken,
}

struct Agent<'a> {
    worker: &'a Worker,
    server: Client,
    /// For the routes under this worker's id.
    own: Client,
    lease_length: Duration,
    stop: &'a Stop,
    started: Instant,
    /// Seconds from the start to the last moment at which a task was in hand.
    busy_at: AtomicU64,
    jobs: RecentJobs,
    usage: UsageMeter,
}

pub async fn serve(worker: &Worker, membership: &Membership, stop: &Stop) -> Result<()> {
    let server = Client::new(&membership.server, &membership.token)?;
    let hello = hello(worker, membership)?;
    let greeting = retry(membership.idle_limit.unwrap_or(Duration::MAX), || send(server.post("/hello").json(&hello)));
    let Some(reply) = stop.drain.run_until_cancelled(greeting).await else { return Ok(()) };
    let welcome: Welcome =
        reply?.json().await.with_context(|| format!("{} is not a Bisectrix server", membership.server))?;
    tracing::info!(worker = welcome.worker, name = hello.name, gpus = hello.gpus.len(), "joined {}", membership.server);

    let (own, lease_length) =
        (server.under(&format!("/{}", welcome.worker)), Duration::from_secs_f64(welcome.lease_seconds));
    let (started, jobs) = (Instant::now(), RecentJobs::new(&worker.cache, hello.slots.len()));
    let usage = UsageMeter::new(worker.cache.folder());
    let agent = Agent { worker, server, own, lease_length, stop, started, busy_at: AtomicU64::new(0), jobs, usage };
    let served = tokio::select! {
        served = try_join_all((0..hello.slots.len()).map(|slot| agent.run_slot(slot))) => served.map(drop),
        never = agent.watch_idleness(membership.idle_limit) => never,
        never = agent.jobs.forget_quiet_ones() => never,
        never = agent.usage.keep_measuring() => never,
    };
    let farewell = Status { sickness: worker.gpus.sickness(), leaving: true, usage: agent.usage.latest() };
    let _ = send(agent.own.post("/status").json(&farewell).timeout(Duration::from_secs(3))).await;
    served
}

fn hello(worker: &Worker, membership: &Membership) -> Result<Hello> {
    let mut common = membership.labels.clone();
    common.push(format!("{}{}", label::PLATFORM, worker.platform.system));
    common.extend(Capability::ALL.iter().map(|capability| capability.label().to_owned()));
    if worker.sandbox.bubblewrap.is_none() {
        common.push(label::UNSANDBOXED.to_owned());
    }
    let slot = |gpu: Option<&Gpu>| {
        let mut labels = common.clone();
        match gpu {
            Some(gpu) => labels.extend(gpu.names().iter().map(|name| format!("{}{name}", label::GPU))),
            None => labels.extend([label::CPU.to_owned(), format!("{}{}", label::BUILDER, worker.builder())]),
        }
        let kinds = trial::machine_kinds(gpu).into_iter().filter(|kind| !kind.is_empty());
        labels.extend(kinds.map(|kind| format!("{}{kind}", label::MACHINE)));
        Slot { labels }
    };
    let gpus = &worker.gpus.all;
    let slots: Vec<Slot> =
        (0..membership.cpu_slots).map(|_| slot(None)).chain(gpus.iter().map(|gpu| slot(Some(gpu)))).collect();
    if slots.is_empty() {
        bail!("this worker has no GPU and --jobs is 0, so it could do nothing");
    }
    let info = |gpu: &Gpu| GpuInfo {
        vendor: gpu.vendor.to_owned(),
        model: gpu.model.clone(),
        architecture: gpu.architecture.clone(),
        driver: gpu.driver.clone(),
    };
    Ok(Hello {
        protocol: VERSION,
        version: env!("CARGO_PKG_VERSION").to_owned(),
        name: membership.name.clone().unwrap_or(nix::unistd::gethostname()?.to_string_lossy().into_owned()),
        instance: format!("{:032x}", rand::random::<u128>()),
        platform: worker.platform.system.clone(),
        gpus: gpus.iter().map(info).collect(),
        slots,
    })
}

impl Agent<'_> {
    /// Keeps one slot busy until the worker drains.
    async fn run_slot(&self, slot: usize) -> Result<()> {
        let mut faults: u32 = 0;
        while let Some(claimed) = self.stop.drain.run_until_cancelled(self.claim(slot, faults)).await {
            let Some(lease) = claimed? else { continue };
            let needs = self.jobs.claim_for(&lease);
            let work = lease::work_on(
                self.worker,
                &self.server,
                lease,
                &needs,
                &self.usage,
                self.lease_length,
                &self.stop.abort,
            );
            let is_fault = tokio::select! { is_fault = work => is_fault, never = self.note_busy() => never };
            faults = if is_fault { faults + 1 } else { 0 };
        }
        Ok(())
    }

    async fn claim(&self, slot: usize, faults: u32) -> Result<Option<Lease>> {
        // A machine that keeps failing leaves the tasks to others for longer and longer.
        if faults > 0 {
            sleep(Duration::from_millis(500 << faults.min(6))).await;
        }
        while let Some(sickness) = self.sickness().await {
            tracing::warn!("taking no tasks: {sickness}");
            let status = Status { sickness: Some(sickness), leaving: false, usage: self.usage.latest() };
            let _ = send(self.own.post("/status").json(&status)).await;
            sleep(self.lease_length / 3).await;
        }
        let claim = || async {
            let claim = Claim { slot, usage: self.usage.latest() };
            let reply = send(self.own.post("/claim").json(&claim).timeout(CLAIM_TIME)).await?;
            if reply.status() == StatusCode::NO_CONTENT {
                return Ok(None);
            }
            reply.json().await.map_err(|error| CallError::Unreachable(error.to_string()))
        };
        Ok(retry(Duration::MAX, claim).await?)
    }

    /// A sick GPU lasts until the worker is restarted. A full disk is looked at again.
    async fn sickness(&self) -> Option<String> {
        let cache = &self.worker.cache;
        let is_full = || host::free_disk_bytes(cache.folder()).is_ok_and(|free| free < LEAST_FREE_BYTES);
        if is_full() {
            let cache = cache.clone();
            let _ = tokio::task::spawn_blocking(move || cache.trim_to(0, Claims::Ignore)).await;
        }
        self.worker.gpus.sickness().or_else(|| is_full().then(|| "its disk is full".to_owned()))
    }

    async fn note_busy(&self) -> ! {
        loop {
            self.busy_at.store(self.started.elapsed().as_secs() + 1, Ordering::Relaxed);
            sleep(Duration::from_millis(500)).await;
        }
    }

    async fn watch_idleness(&self, limit: Option<Duration>) -> ! {
        loop {
            sleep(Duration::from_secs(1)).await;
            let idle = self.started.elapsed().saturating_sub(Duration::from_secs(self.busy_at.load(Ordering::Relaxed)));
            if limit.is_some_and(|limit| idle >= limit) {
                self.stop.drain.cancel();
            }
        }
    }
}
