//! Posts queued comments, each exactly once.

use std::time::Duration;

use anyhow::Result;
use axum::http::StatusCode;
use serde::Deserialize;

use super::{Github, IssueName};
use crate::App;
use crate::db::{self, outbox::Letter};

/// Longer than an attempt can take, so that two servers never post one letter at once.
const HOLD: Duration = Duration::from_secs(90);
const MOST_ATTEMPTS: i32 = 40;

#[derive(Deserialize)]
struct Comment {
    id: i64,
    #[serde(default)]
    body: Option<String>,
}

pub async fn run(app: App) {
    loop {
        match send_next(&app).await {
            // GitHub asks for a second between writes.
            Ok(true) => tokio::time::sleep(Duration::from_secs(1)).await,
            Ok(false) => _ = tokio::time::timeout(Duration::from_secs(1), app.signals.outbox.notified()).await,
            Err(error) => {
                tracing::warn!("cannot work on the outbox: {error:#}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

async fn send_next(app: &App) -> Result<bool> {
    let Some(github) = &app.github else { return Ok(false) };
    let Some(letter) = db::outbox::take(&app.db, HOLD).await? else { return Ok(false) };
    match post(github, &letter, &letter.issue.parse()?).await {
        Ok(comment) => db::outbox::sent(&app.db, letter.id, comment).await?,
        Err(error) => {
            let status =
                if let octocrab::Error::GitHub { source, .. } = &error { Some(source.status_code) } else { None };
            let is_final =
                matches!(status, Some(StatusCode::NOT_FOUND | StatusCode::GONE | StatusCode::UNPROCESSABLE_ENTITY));
            let least =
                if matches!(status, Some(StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS)) { 60 } else { 1 };
            let pause = Duration::from_secs((1 << letter.attempts.min(12)).max(least));
            let why = status.map_or_else(|| error.to_string(), |status| format!("GitHub answered {status}"));
            tracing::warn!(issue = letter.issue, "cannot post a comment: {why}");
            db::outbox::failed(
                &app.db,
                letter.id,
                &why,
                (!is_final && letter.attempts < MOST_ATTEMPTS).then_some(pause),
            )
            .await?;
        }
    }
    Ok(true)
}

async fn post(github: &Github, letter: &Letter, issue: &IssueName) -> octocrab::Result<i64> {
    let route = format!("/repos/{}/issues/{}/comments", issue.repository, issue.number);
    let marker = format!("<!-- bisectrix {} -->", letter.marker);
    // An earlier attempt may have got through though its reply did not.
    for page in (1..).take_while(|_| letter.attempts > 1) {
        let comments: Vec<Comment> = github.0.get(&route, Some(&[("per_page", 100), ("page", page)])).await?;
        if let Some(own) =
            comments.iter().find(|comment| comment.body.as_ref().is_some_and(|body| body.contains(&marker)))
        {
            return Ok(own.id);
        }
        if comments.len() < 100 {
            break;
        }
    }
    let body = serde_json::json!({ "body": format!("{}\n\n{marker}", letter.body) });
    github.0.post(route, Some(&body)).await.map(|comment: Comment| comment.id)
}
