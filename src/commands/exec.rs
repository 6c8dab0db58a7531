//! `bisectrix exec`: a shell, or one command, in the sandbox of a revision's run.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use bisectrix_engine::input;
use bisectrix_engine::job::{Job, JobRequest};
use bisectrix_engine::task::{Observation, Run};
use bisectrix_engine::{Investigation, Preparation};
use bisectrix_worker::{Log, Worker};
use reqwest::Method;

use super::{Interrupts, machine, run};
use crate::OTHER_ANSWER;
use crate::arguments::{Exec, JobArguments};
use crate::client::Client;
use crate::home::Home;
use crate::progress::Meter;

pub async fn exec(options: Exec) -> Result<u8> {
    let home = Home::find()?;
    let arguments = JobArguments { path: options.job, toolchain: options.toolchain, ..JobArguments::default() };
    let mut request: JobRequest = match arguments.id_on_a_service() {
        Some(id) => {
            let client = Client::new(&options.server)?;
            input::from_toml(
                &client.send(client.request(Method::GET, &format!("/jobs/{id}/bisect.toml"))).await?.text().await?,
            )?
        }
        None => match run::load_request(&arguments, &home.catalog(), false).await? {
            Some(request) => request,
            None => return Ok(OTHER_ANSWER),
        },
    };
    let is_an_end = ["good", "bad"].contains(&options.revision.as_str());
    if is_an_end && request.test.take().is_some() {
        // Those were for the tested revision alone.
        request.patches.clear();
    }
    if options.revision == "good" && request.good.is_none() {
        bisectrix_engine::refuse!("the job has no `good`; name a revision");
    }
    if !is_an_end {
        request.test = Some(options.revision.clone());
    }
    let job = Arc::new(request.freeze(&home.catalog())?);
    let mut worker = machine::start_worker(&home, &options.machine).await?;
    run::prove_gpus(&mut worker, &job).await?;
    let (logs, mut interrupts) = (run::new_log_folder(&home)?, Interrupts::new()?);
    let log = run::open_log(&logs.join("exec.log"))?;
    let enter = async {
        let ready = prepare(&job, &worker, options.revision == "good", &log).await;
        let ready = ready.with_context(|| format!("see {}", logs.display()))?;
        if options.command.is_empty() {
            eprintln!(
                "The revision is in $PREFIX. `run-repro` runs the repro. What you change here is lost when you leave."
            );
        }
        Ok(worker.enter(&job, &ready, &options.command, &log).await? as u8)
    };
    tokio::select! {
        status = enter => status,
        () = interrupts.next() => Ok(130),
    }
}

/// Builds all that the run needs.
async fn prepare(job: &Arc<Job>, worker: &Worker, of_good_end: bool, log: &Log) -> Result<Run> {
    let (mut investigation, mut meter) = (Investigation::new(job.clone())?, Meter::new());
    loop {
        let plan = match investigation.prepare_run(of_good_end)? {
            Preparation::Ready(run) => return Ok(run),
            Preparation::Fails(why) => bail!("{why}"),
            Preparation::Needs(plan) => plan,
        };
        let task = plan.start.into_iter().next().context("there is nothing left to try")?.task;
        meter.show(&[task.to_string()], &Default::default());
        let started = Instant::now();
        let fact = worker.perform(job, &task, log).await;
        investigation.observe(Observation { task, fact, seconds: started.elapsed().as_secs_f64() });
    }
}
