//! `bisectrix follow`: starts, lists and stops a service's follows.

use anyhow::Result;
use bisectrix_protocol::follow::{FollowRequest, FollowView};
use bytesize::ByteSize;
use reqwest::Method;

use crate::arguments::{Follow, JobArguments};
use crate::client::Client;
use crate::text::{print, print_json};
use crate::{FOUND, job_file};

pub async fn follow(options: Follow) -> Result<u8> {
    let client = Client::new(&options.server)?;
    let Follow { toolchain, since, branch, paths, every, stop, json, .. } = options;
    let call = match (toolchain.zip(since), stop) {
        (Some((toolchain, since)), _) => {
            let request = FollowRequest { since, branch, paths, every, ..request_for(toolchain)? };
            client.request(Method::POST, "/follows").json(&request)
        }
        (None, Some(id)) => client.request(Method::POST, &format!("/follows/{id}/stop")),
        (None, None) => return list(&client, json).await,
    };
    let follow: FollowView = client.call(call).await?;
    if json {
        print_json(&follow)?
    } else {
        print(summary(&follow).trim_start())?
    }
    Ok(FOUND)
}

fn request_for(toolchain: String) -> Result<FollowRequest> {
    if !job_file::names_a_job(&toolchain) {
        return Ok(FollowRequest { toolchain: toolchain.into(), ..FollowRequest::default() });
    }
    let job = job_file::load(&JobArguments { path: toolchain.into(), ..JobArguments::default() })?;
    Ok(FollowRequest { toolchain: job.toolchain, contents: job.contents, ..FollowRequest::default() })
}

async fn list(client: &Client, json: bool) -> Result<u8> {
    let follows: Vec<FollowView> = client.call(client.request(Method::GET, "/follows")).await?;
    match json {
        true => print_json(&follows)?,
        false if follows.is_empty() => {
            eprintln!("Nothing is followed; start with `bisectrix follow TOOLCHAIN --since REVISION`.")
        }
        false => print(&follows.iter().map(summary).collect::<Vec<_>>().join("\n"))?,
    }
    Ok(FOUND)
}

fn summary(follow: &FollowView) -> String {
    let FollowView { id, toolchain, since, built, failed, total, .. } = follow;
    let mut parts = vec![match total {
        0 => "no commits are listed yet".to_owned(),
        _ => format!("{built} of {total} built, in {}", ByteSize(follow.bytes as u64)),
    }];
    parts.extend((*failed > 0).then(|| format!("{failed} failed")));
    parts.extend(follow.error.as_ref().map(|error| format!("last error: {}", error.replace('\n', " "))));
    let state = if follow.stopped_at.is_some() { "stopped" } else { "following" };
    format!("{id:>4}  {state:<9}  {toolchain} since {}: {}", bisectrix_engine::task::short(since), parts.join("; "))
}
