//! `bisectrix explain`: the diagnosis of a job that has its answer.

use anyhow::Result;
use bisectrix_engine::job::Explain;
use bisectrix_protocol::api::{ExplainRequest, JobView};
use reqwest::Method;

use super::{remote, run};
use crate::arguments;
use crate::client::Client;

pub async fn explain(arguments::Explain { mut run, server }: arguments::Explain) -> Result<u8> {
    let steps = run.job.explain.get_or_insert("all".into()).clone();
    // On this machine the cache has the job's builds, so its search is soon repeated.
    let Some(id) = run.job.id_on_a_service() else { return run::run(run).await };
    let (client, request) = (Client::new(&server)?, ExplainRequest { explain: Some(Explain::Words(steps)) });
    let job: JobView = client.call(client.request(Method::POST, &format!("/jobs/{id}/explain")).json(&request)).await?;
    remote::wait(&client, job, &run.output).await
}
