//! `explain` and `continue`: going further with a job that has its answer.
//!
//! On this machine the cache has the job's builds, so its search is soon repeated.

use anyhow::Result;
use bisectrix_engine::job::Explain;
use bisectrix_protocol::api::{ExplainRequest, JobView};
use reqwest::Method;

use super::{remote, run};
use crate::arguments::Further;
use crate::client::Client;

pub async fn explain(Further { mut run, server }: Further) -> Result<u8> {
    let steps = run.job.search.explain.get_or_insert("all".into()).clone();
    let Some(id) = run.job.id_on_a_service() else { return run::run(run).await };
    let (client, request) = (Client::new(&server)?, ExplainRequest { explain: Some(Explain::Words(steps)) });
    let job: JobView = client.call(client.request(Method::POST, &format!("/jobs/{id}/explain")).json(&request)).await?;
    remote::wait(&client, job, &run.local.output).await
}

pub async fn continue_into_commits(Further { mut run, server }: Further) -> Result<u8> {
    let Some(id) = run.job.id_on_a_service() else {
        run.job.search.depth.take_if(|depth| depth == "release");
        run.job.search.depth.get_or_insert("full".into());
        return run::run(run).await;
    };
    let client = Client::new(&server)?;
    let job: JobView = client.call(client.request(Method::POST, &format!("/jobs/{id}/continue"))).await?;
    remote::wait(&client, job, &run.local.output).await
}
