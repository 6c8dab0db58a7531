//! `bisectrix watch`: starts, lists, shows and stops a service's watches.

use std::path::Path;

use anyhow::Result;
use bisectrix_engine::refuse;
use bisectrix_engine::task::short;
use bisectrix_protocol::watch::{WatchOptions, WatchRequest, WatchView, WatchedRevision};
use reqwest::Method;

use super::remote;
use crate::arguments::Watch;
use crate::client::Client;
use crate::text::{field, print, print_json};
use crate::{FOUND, OTHER_ANSWER};

pub async fn watch(arguments: Watch) -> Result<u8> {
    let client = Client::new(&arguments.server)?;
    let Watch { job, issue, every, branch, show, stop, json, .. } = arguments;
    let options = WatchOptions { every, branch };
    let call = match (show, stop, job.id_on_a_service()) {
        (Some(id), ..) => client.request(Method::GET, &format!("/watches/{id}")),
        (_, Some(id), _) => client.request(Method::POST, &format!("/watches/{id}/stop")),
        _ if job.path == Path::new(Watch::NO_JOB) => return list(&client, json).await,
        _ if job.path == Path::new("stop") && !job.path.exists() => refuse!("to stop a watch, write --stop ID"),
        (.., Some(_)) if issue.is_some() || !job.is_only_a_path() => {
            refuse!("the watch of a service's job has that job's keys and issue; to change them, give its job file")
        }
        (.., Some(id)) => client.request(Method::POST, &format!("/jobs/{id}/watch")).json(&options),
        (.., None) => {
            let Some(mut job) = remote::load_request(&client, &job, json).await? else { return Ok(OTHER_ANSWER) };
            job.issue = issue.or(job.issue);
            client.request(Method::POST, "/watches").json(&WatchRequest { job, options })
        }
    };
    let watch: WatchView = client.call(call).await?;
    if json {
        print_json(&watch)?
    } else {
        print(&describe(&watch))?
    }
    Ok(FOUND)
}

async fn list(client: &Client, json: bool) -> Result<u8> {
    let watches: Vec<WatchView> = client.call(client.request(Method::GET, "/watches")).await?;
    let line = |watch: &WatchView| {
        let change = watch.last_change().map(|change| format!(": {change}")).unwrap_or_default();
        format!("{:>4}  {:<9}  {}{change}\n", watch.id, watch.state(), watch.title)
    };
    match json {
        true => print_json(&watches)?,
        false if watches.is_empty() => eprintln!("Nothing is watched; start with `bisectrix watch JOB`."),
        false => print(&watches.iter().map(line).collect::<String>())?,
    }
    Ok(FOUND)
}

fn describe(watch: &WatchView) -> String {
    let branch = watch.branch.as_ref().map(|branch| format!(" on {branch}")).unwrap_or_default();
    let facts = [
        ("State", Some(watch.state().to_owned())),
        ("Watching", Some(format!("{}{branch}, every {}", watch.toolchain, watch.every))),
        ("Issue", watch.issue.clone()),
        ("Problem", watch.error.clone()),
        ("Page", Some(watch.url.clone())),
    ];
    let mut text = format!("Watch {}: {}\n\n", watch.id, watch.title);
    text.extend(facts.into_iter().filter_map(|(name, value)| Some(field(name, &value?))));
    if !watch.history.is_empty() {
        text += "\nHistory, oldest first, with times in UTC:\n";
    }
    let width = watch.history.iter().map(|revision| revision.result().len()).max().unwrap_or(0);
    let line = |revision: &WatchedRevision| {
        let (time, name) = (revision.checked_at.format("%F %R"), short(&revision.trial.revision));
        let remark = revision.change.as_ref().or(revision.trial.detail.as_ref()).map(|text| text.replace('\n', " "));
        let remarks: Vec<String> = revision.job.map(|job| format!("job {job}")).into_iter().chain(remark).collect();
        format!("  {time}  {name:<12}  {:width$}  {}\n", revision.result(), remarks.join(": "))
    };
    text + &watch.history.iter().map(line).collect::<String>()
}
