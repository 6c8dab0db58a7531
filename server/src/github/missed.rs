//! GitHub never sends a failed webhook again by itself. As an App, the bot asks for those it missed.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use axum::http::Method;
use chrono::{DateTime, TimeDelta, Utc};
use futures::TryStreamExt;
use serde::Deserialize;

use super::client::{self, Called, Github};
use crate::App;

const LOOK_EVERY: Duration = Duration::from_secs(300);
/// GitHub keeps deliveries for three days.
const KEPT_FOR: TimeDelta = TimeDelta::days(3);
const MOST_TRIES: usize = 4;
const MOST_PAGES: usize = 100;

#[derive(Deserialize)]
struct Attempt {
    id: i64,
    guid: String,
    event: String,
    action: Option<String>,
    status_code: u16,
    delivered_at: DateTime<Utc>,
}

pub async fn run(app: App) {
    let mut since = Utc::now() - KEPT_FOR;
    loop {
        if let Some(github) = app.github().await.ok().flatten().filter(|github| github.credentials.app.is_some()) {
            let started = Utc::now();
            match ask_again(&github, since).await {
                // Deliveries can be listed late, so each look overlaps the last.
                Ok(()) => since = started - TimeDelta::hours(1),
                Err(error) => tracing::warn!("cannot look for missed webhooks: {error}"),
            }
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

async fn ask_again(github: &Github, since: DateTime<Utc>) -> Called<()> {
    let mut by_event: HashMap<String, Vec<Attempt>> = HashMap::new();
    let fetch = |route: String| async move { github.call_as_app(Method::GET, &route).await };
    let mut pages = pin!(client::pages("/app/hook/deliveries?per_page=100".into(), MOST_PAGES, fetch));
    let mut is_past = false;
    while !is_past && let Some(page) = pages.try_next().await? {
        for attempt in page.read::<Vec<Attempt>>()? {
            match (attempt.event.as_str(), attempt.action.as_deref()) {
                _ if attempt.delivered_at < since => is_past = true,
                ("issue_comment", Some("created")) | ("issues", Some("transferred")) => {
                    by_event.entry(attempt.guid.clone()).or_default().push(attempt)
                }
                _ => {}
            }
        }
    }
    let is_missed = |attempts: &&Vec<Attempt>| {
        attempts.len() < MOST_TRIES && attempts.iter().all(|attempt| !(200..300).contains(&attempt.status_code))
    };
    let mut missed: Vec<i64> = by_event
        .values()
        .filter(is_missed)
        .filter_map(|attempts| attempts.iter().map(|attempt| attempt.id).min())
        .collect();
    missed.sort_unstable();
    for id in missed {
        github.call_as_app(Method::POST, &format!("/app/hook/deliveries/{id}/attempts")).await?;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}
