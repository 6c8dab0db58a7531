//! The REST API from a shell: `submit`, `status`, `logs`, `cancel` and `token`.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bisectrix_engine::input::InputError;
use bisectrix_engine::job::{Explain, JobRequest};
use bisectrix_engine::report::Report;
use bisectrix_protocol::api::{JobPage, JobView, TokenRequest, TokenView, ToolchainView};
use eventsource_stream::Eventsource;
use futures::StreamExt;
use reqwest::Method;

use crate::arguments::{Cancel, JobArguments, Logs, Output, Status, Submit, Token, TokenAction};
use crate::client::Client;
use crate::job_text::{self, activity, summary};
use crate::progress::Meter;
use crate::text::{self, Form, print, print_json};
use crate::{FOUND, OTHER_ANSWER, job_file, report_file};

/// How long `--wait` waits for a server that is away.
const PATIENCE: Duration = Duration::from_secs(300);

pub async fn submit(options: Submit) -> Result<u8> {
    let client = Client::new(&options.server)?;
    let Some(mut request) = load_request(&client, &options.job, options.output.json).await? else {
        return Ok(OTHER_ANSWER);
    };
    request.issue = options.issue.or(request.issue);
    if options.output.markdown {
        request.explain.get_or_insert_with(Explain::all);
    }
    let job: JobView = client.call(client.request(Method::POST, "/jobs").json(&request)).await?;
    eprintln!("Job {}: {}", job.id, job.url);
    match (options.wait || options.output.markdown, options.output.json) {
        (true, _) => return wait(&client, job, &options.output).await,
        (false, true) => print_json(&job)?,
        (false, false) => print(&job.id.to_string())?,
    }
    Ok(FOUND)
}

/// Nothing, if it is a bug report that leaves a question, which is then printed.
pub async fn load_request(client: &Client, job: &JobArguments, as_json: bool) -> Result<Option<JobRequest>> {
    if !report_file::is_report(job) {
        return job_file::load(job).map(Some);
    }
    let toolchains: Vec<ToolchainView> = client.call(client.request(Method::GET, "/toolchains")).await?;
    let names: Vec<&str> = toolchains.iter().map(|toolchain| toolchain.name.as_str()).collect();
    report_file::load(job, &names, as_json).await
}

pub async fn wait(client: &Client, job: JobView, output: &Output) -> Result<u8> {
    let (mut meter, mut heard) = (Meter::new(), Instant::now());
    let (job, report) = loop {
        match follow(client, job.id, &mut meter, &mut heard).await {
            Ok(finished) => break finished,
            Err(error) if error.is::<InputError>() || heard.elapsed() > PATIENCE => return Err(error),
            Err(_) => {
                meter.show(&["waiting for the server to come back".into()], &Default::default());
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    };
    drop(meter);
    let form = match (output.json, output.markdown) {
        (true, _) => Form::Json,
        (_, true) => Form::Markdown(markdown(client, job.id).await?),
        _ => Form::Text,
    };
    text::deliver(&report, &job_text::footer(&job), form)
}

async fn markdown(client: &Client, id: i64) -> Result<String> {
    Ok(client.send(client.request(Method::GET, &format!("/jobs/{id}/report.md"))).await?.text().await?)
}

async fn follow(client: &Client, id: i64, meter: &mut Meter, heard: &mut Instant) -> Result<(JobView, Report)> {
    let reply = client.send(client.request(Method::GET, &format!("/jobs/{id}/events"))).await?;
    let mut events = reply.bytes_stream().inspect(|_| *heard = Instant::now()).eventsource();
    loop {
        let job: JobView = serde_json::from_str(&events.next().await.context("the server hung up")??.data)?;
        match job.report.clone() {
            Some(report) => return Ok((job, report)),
            None => meter.show(&[activity(&job)], &job.progress.unwrap_or_default()),
        }
    }
}

pub async fn status(options: Status) -> Result<u8> {
    let client = Client::new(&options.server)?;
    let Some(id) = options.id else {
        let page: JobPage = client.call(client.request(Method::GET, "/jobs?limit=20")).await?;
        match options.output.json {
            true => print_json(&page)?,
            false if page.jobs.is_empty() => eprintln!("There are no jobs yet; send one with `bisectrix submit`."),
            false => print(&page.jobs.iter().map(summary).collect::<Vec<_>>().join("\n"))?,
        }
        return Ok(FOUND);
    };
    let job: JobView = client.call(client.request(Method::GET, &format!("/jobs/{id}"))).await?;
    match options.output {
        _ if options.wait => return wait(&client, job, &options.output).await,
        Output { markdown: true, .. } => print(&markdown(&client, id).await?)?,
        Output { json: true, .. } => print_json(&job)?,
        _ => print(&job_text::describe(&job))?,
    }
    Ok(FOUND)
}

pub async fn logs(options: Logs) -> Result<u8> {
    let client = Client::new(&options.server)?;
    let request =
        client.request(Method::GET, &format!("/jobs/{}/logs", options.id)).query(&[("revision", options.revision)]);
    let mut reply = client.send(request).await?;
    // Whole lines are printed, since a chunk may end inside a character or a colour.
    let mut pending = Vec::new();
    let print_line =
        |line: &[u8]| write!(std::io::stdout(), "{}", text::printable_in_colour(&String::from_utf8_lossy(line)));
    while let Some(chunk) = reply.chunk().await? {
        for part in chunk.split_inclusive(|&byte| byte == b'\n') {
            pending.extend_from_slice(part);
            if part.ends_with(b"\n") {
                print_line(&std::mem::take(&mut pending))?;
            }
        }
    }
    print_line(&pending)?;
    Ok(FOUND)
}

pub async fn cancel(options: Cancel) -> Result<u8> {
    let client = Client::new(&options.server)?;
    let job: JobView = client.call(client.request(Method::POST, &format!("/jobs/{}/cancel", options.id))).await?;
    print(summary(&job).trim_start())?;
    Ok(FOUND)
}

pub async fn token(options: Token) -> Result<u8> {
    let client = Client::new(&options.server)?;
    let tokens: Vec<TokenView> = match options.action {
        TokenAction::Create { role, name } => {
            vec![client.call(client.request(Method::POST, "/tokens").json(&TokenRequest { role, name })).await?]
        }
        TokenAction::List => client.call(client.request(Method::GET, "/tokens")).await?,
        TokenAction::Revoke { id } => {
            vec![client.call(client.request(Method::POST, &format!("/tokens/{id}/revoke"))).await?]
        }
    };
    for token in tokens {
        let state = if token.revoked_at.is_some() { "revoked" } else { "active" };
        let line = format!(
            "{:>4}  {:<6}  {state:<7}  {}  {}",
            token.id,
            token.role.as_str(),
            token.created_at.date_naive(),
            token.name
        );
        print(&token.token.unwrap_or(line))?;
    }
    Ok(FOUND)
}
