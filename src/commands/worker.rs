//! `bisectrix worker`.

use anyhow::Result;
use bisectrix_engine::refuse;
use bisectrix_worker::agent::{self, Membership, Stop};

use super::{Interrupts, machine, start_logging};
use crate::FOUND;
use crate::arguments::Worker;
use crate::home::{Home, setting};
use crate::job_file::read_text;

pub async fn work(options: Worker) -> Result<u8> {
    start_logging(&options.logging);
    let token = options.token_file.as_deref().map(read_text).transpose()?.or_else(|| setting("BISECTRIX_TOKEN"));
    let Some(token) = token else {
        refuse!("a worker needs a token; make one with `bisectrix token create --role worker`, and set BISECTRIX_TOKEN")
    };
    let worker = machine::start_worker(&Home::find()?, &options.machine).await?;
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
        token: token.trim().to_owned(),
        name: options.name,
        labels: options.labels,
        cpu_slots: options.jobs,
        idle_limit: options.idle_limit,
    };
    agent::serve(&worker, &membership, &stop).await?;
    Ok(FOUND)
}
