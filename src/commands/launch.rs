//! `bisectrix launch`.

use std::time::Instant;

use anyhow::{Result, bail};
use bisectrix_engine::input::InputError;
use bisectrix_engine::refuse;
use bisectrix_protocol::queue::QueueView;
use reqwest::Method;

use super::{Interrupts, start_logging, worker};
use crate::FOUND;
use crate::client::Client;
use crate::launch::arguments::{Launch, Launcher};
use crate::launch::kubernetes::Kubernetes;
use crate::launch::plan::Planner;
use crate::launch::pools::{self, Pool};
use crate::launch::slurm::Slurm;
use crate::launch::{Scheduler, new_name};

pub async fn launch(command: Launch) -> Result<u8> {
    let (Launch::Slurm { launcher, .. } | Launch::Kubernetes { launcher, .. }) = &command;
    start_logging(&launcher.logging);
    let token = worker::token(launcher.token_file.as_deref())?;
    let client = Client::new(&launcher.server)?.with_token(&token);
    match command {
        Launch::Slurm { launcher, slurm } => watch(&Slurm::new(&launcher, slurm, &token)?, &client, &launcher).await,
        Launch::Kubernetes { launcher, kubernetes } => {
            watch(&Kubernetes::new(&launcher, kubernetes), &client, &launcher).await
        }
    }
}

async fn watch<S: Scheduler>(scheduler: &S, client: &Client, options: &Launcher) -> Result<u8> {
    let pools = pools::load(options, S::USUAL_GPUS)?;
    pools.iter().try_for_each(|pool| scheduler.check(pool))?;
    read_queue(client).await?;
    if client.send(client.request(Method::GET, "/tokens")).await.is_ok() {
        refuse!("an admin's token must not be handed to workers; use a worker's token");
    }
    scheduler.list().await?;
    rehearse(scheduler, &pools, options).await?;
    tracing::info!("watching {}, with up to {} workers", options.server.base(), options.max_workers);

    let (mut planner, mut interrupts) = (Planner::new(options, &pools), Interrupts::new()?);
    let rounds = async {
        loop {
            match round(scheduler, client, &mut planner, options).await {
                Err(error) if error.is::<InputError>() => return Err(error),
                Err(error) => tracing::warn!("will try again: {error:#}"),
                Ok(()) => {}
            }
            tokio::time::sleep(options.interval).await;
        }
    };
    tokio::select! {
        ended = rounds => ended,
        () = interrupts.next() => {
            tracing::info!("stopping; the workers carry on until they are idle");
            Ok(FOUND)
        }
    }
}

async fn read_queue(client: &Client) -> Result<QueueView> {
    client.call(client.request(Method::GET, "/queue")).await
}

/// One pool's nodes may be down for now, so it takes the refusal of all to stop the launcher.
async fn rehearse(scheduler: &impl Scheduler, pools: &[Pool], options: &Launcher) -> Result<()> {
    let mut refusals = Vec::new();
    for pool in pools {
        if let Err(error) = scheduler.start(&new_name(&options.name, pool), pool, true).await {
            refusals.push(format!("the scheduler refuses the pool `{}`: {error:#}", pool.name));
        }
    }
    if refusals.len() == pools.len() {
        bail!(refusals.join("\n"));
    }
    refusals.iter().for_each(|refusal| tracing::warn!("{refusal}"));
    Ok(())
}

async fn round(
    scheduler: &impl Scheduler,
    client: &Client,
    planner: &mut Planner<'_>,
    options: &Launcher,
) -> Result<()> {
    let placed = scheduler.list().await?;
    let queue = read_queue(client).await?;
    let plan = planner.plan(&placed, &queue, Instant::now());
    for (pool, need) in plan.start {
        if !planner.record.may_ask(&pool.name, need, Instant::now()) {
            continue;
        }
        let name = new_name(&options.name, pool);
        match scheduler.start(&name, pool, false).await {
            Ok(()) => {
                tracing::info!("started {name} for {:?}", need.requires);
                planner.record.started(&name, &pool.name, need);
            }
            Err(error) => {
                tracing::warn!("cannot start a worker of the pool `{}`: {error:#}", pool.name);
                planner.record.refused(&pool.name, need, Instant::now());
            }
        }
    }
    for worker in plan.withdraw {
        scheduler.withdraw(worker).await?;
        tracing::info!("withdrew {}, which no task waits for", worker.name);
        planner.record.withdrawn(&worker.name);
    }
    Ok(())
}
