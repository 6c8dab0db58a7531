//! `bisectrix worker`.

use std::path::Path;

use anyhow::Result;
use bisectrix_engine::refuse;
use bisectrix_worker::agent::{self, Membership, Stop};
use nix::sys::signal::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep_until};

use super::{Interrupts, machine, start_logging};
use crate::FOUND;
use crate::arguments::Worker;
use crate::home::{Home, setting};
use crate::job_file::read_text;

pub fn token(file: Option<&Path>) -> Result<String> {
    let token = file.map(read_text).transpose()?.or_else(|| setting("BISECTRIX_TOKEN"));
    let Some(token) = token else {
        refuse!("a worker needs a token; make one with `bisectrix token create --role worker`, and set BISECTRIX_TOKEN")
    };
    Ok(token.trim().to_owned())
}

pub async fn work(options: Worker) -> Result<u8> {
    let started = Instant::now();
    start_logging(&options.logging);
    let token = token(options.token_file.as_deref())?;
    let mut worker = machine::start_worker(&Home::find()?, &options.machine).await?;
    for failure in worker.keep_proved_gpus(|_| true).await.iter().chain(&worker.gpus.not_found) {
        tracing::error!("{failure}");
    }
    let (stop, mut interrupts) = (Stop::default(), Interrupts::new()?);

    let (signalled, grace) = (stop.clone(), options.grace);
    tokio::spawn(async move {
        interrupts.next().await;
        tracing::info!(
            "stopping: tasks have {} to finish, or signal again to hand them back now",
            humantime::format_duration(grace)
        );
        signalled.drain.cancel();
        let _ = tokio::time::timeout(grace, interrupts.next()).await;
        signalled.abort.cancel();
    });
    if let Some(limit) = options.time_limit {
        let late = stop.clone();
        tokio::spawn(async move {
            sleep_until(started + limit / 4 * 3).await;
            tracing::info!("taking no more tasks: the time limit is near");
            late.drain.cancel();
            sleep_until(started + limit).await;
            late.abort.cancel();
        });
    }
    if options.tied_to_parent {
        let orphaned = stop.clone();
        std::thread::spawn(move || {
            let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
            orphaned.drain.cancel();
            orphaned.abort.cancel();
        });
    }
    let membership = Membership {
        server: options.server.base(),
        token,
        name: options.name,
        labels: options.labels,
        cpu_slots: options.jobs,
        idle_limit: options.idle_limit,
    };
    // Slurm's SIGTERM reaches builds and repros too, and their deaths must not be reported as results. Its SIGCONT
    // reaches every process first, so that is heeded before any task is looked at again.
    let mut continued = signal(SignalKind::from_raw(Signal::SIGCONT as i32))?;
    let evicted = async {
        continued.recv().await;
        tracing::info!("stopping: the scheduler is ending this worker, so its tasks are handed back");
        stop.drain.cancel();
        stop.abort.cancel();
        std::future::pending().await
    };
    tokio::select! {
        biased;
        never = evicted, if options.leave_on_sigcont => never,
        served = agent::serve(&worker, &membership, &stop) => served?,
    }
    Ok(FOUND)
}
