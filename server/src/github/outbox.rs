//! Posts queued comments, each exactly once, and edits progress comments.

use std::time::Duration;

use anyhow::Result;
use axum::http::{Method, StatusCode};
use bisectrix_engine::report::Report;
use serde_json::{Value, json};

use super::client::{CallError, Called, Comment, Github};
use super::{IssueName, MARKER, answer};
use crate::App;
use crate::db::jobs::Visibility;
use crate::db::{self, outbox::PendingComment};

const TIME_FOR_AN_ATTEMPT: Duration = Duration::from_secs(50);
/// Longer than an attempt, so that two servers never post one comment at once.
const HOLD: Duration = Duration::from_secs(60);
/// What GitHub asks for.
const BETWEEN_WRITES: Duration = Duration::from_secs(1);

pub async fn run(app: App) {
    loop {
        match send_next(&app).await {
            Ok(true) => tokio::time::sleep(BETWEEN_WRITES).await,
            Ok(false) => _ = tokio::time::timeout(Duration::from_secs(1), app.signals.outbox.notified()).await,
            Err(error) => {
                tracing::warn!("cannot work on the outbox: {error:#}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

async fn send_next(app: &App) -> Result<bool> {
    let Some(github) = app.github().await? else { return Ok(false) };
    let Some(pending) = db::outbox::take(&app.db, HOLD).await? else { return Ok(false) };
    let issue: IssueName = pending.issue.parse()?;
    let attempt = tokio::time::timeout(TIME_FOR_AN_ATTEMPT, deliver(app, &github, &pending, &issue)).await;
    let mut error = match attempt.unwrap_or(Err(CallError::Unavailable("it took too long".into()))) {
        Ok(comment) => return Ok(db::outbox::sent(&app.db, &pending, comment).await.map(|()| true)?),
        Err(error) => error,
    };
    tracing::warn!(issue = pending.issue, "cannot post a comment: {error}");
    let may_have_moved =
        matches!(error, CallError::Moved(_) | CallError::Refused(StatusCode::NOT_FOUND | StatusCode::GONE, _));
    let mut moved = None;
    if may_have_moved && pending.comment_id.is_none() {
        match new_place(&github, &issue).await {
            Ok(place) => moved = place,
            Err(later) => error = later,
        }
    }
    db::outbox::failed(&app.db, pending.id, &error.to_string(), error.retry_in(pending.attempts)).await?;
    if let Some(moved) = moved {
        let private = github.may_be_private(&moved).await;
        db::github::move_issue(&mut *app.db.acquire().await?, &pending.issue, &moved.to_string(), private).await?;
    }
    Ok(true)
}

/// Returns the comment's id.
async fn deliver(app: &App, github: &Github, pending: &PendingComment, issue: &IssueName) -> Called<i64> {
    let repository = &issue.repository;
    if !app.settings.github.allows(repository) {
        return Err(CallError::Refused(
            StatusCode::FORBIDDEN,
            format!("{repository} is not in BISECTRIX_GITHUB_ALLOW"),
        ));
    }
    let marker = format!("{MARKER}{} -->", pending.marker);
    let text = with_pull_request(app, github, pending, issue).await.unwrap_or_else(|| pending.body.clone());
    let paragraphs: Vec<&str> =
        [Some(text.as_str()), pending.status.as_deref(), Some(&marker)].into_iter().flatten().collect();
    let body = json!({ "body": paragraphs.join("\n\n") });
    if let Some(id) = pending.comment_id {
        return github
            .call(repository, Method::PATCH, &format!("/repos/{repository}/issues/comments/{id}"), Some(&body))
            .await
            .map(|_| id);
    }
    // An earlier attempt may have got through though its reply did not.
    if pending.attempts > 1 {
        let has_marker = |comment: &Comment| comment.body.as_ref().is_some_and(|body| body.contains(&marker));
        if let Some(own) = github.comments(issue).await?.into_iter().find(has_marker) {
            return Ok(own.id);
        }
    }
    let posted = github.call(repository, Method::POST, &format!("{}/comments", issue.route()), Some(&body)).await?;
    posted.read().map(|comment: Comment| comment.id)
}

/// Where a transferred issue is now.
async fn new_place(github: &Github, issue: &IssueName) -> Called<Option<IssueName>> {
    let moved = match github.get(&issue.repository, &issue.route()).await {
        Err(CallError::Moved(route)) => github.get(&issue.repository, &route).await?.body,
        found => return found.map(|_| None),
    };
    let repository = moved["repository_url"].as_str().and_then(|url| url.rsplit_once("/repos/"));
    let name = repository.and_then(|(_, repository)| format!("{repository}#{}", moved["number"]).parse().ok());
    Ok(name.filter(|name| name != issue))
}

/// The answer again, with the pull request that GitHub knows its commit by. Any failure leaves the answer as it was.
async fn with_pull_request(app: &App, github: &Github, pending: &PendingComment, issue: &IssueName) -> Option<String> {
    let id = pending.job_id.filter(|_| pending.kind == "answer")?;
    let row = crate::submission::find(app, &Visibility { everything: true, ..Visibility::default() }, id).await.ok()?;
    let (job, mut report) = (db::jobs::load(&app.db, id).await.ok()?, db::from_json::<Report>(&row.report?).ok()?);
    let first = report.changes.first_mut()?;
    let depth = first.levels().position(|level| std::ptr::eq(level, first.answer()))?;
    let change = (0..depth).try_fold(first, |level, _| level.inside.as_deref_mut())?;
    let (source, culprit) =
        (answer::source_repository(change.repository.as_deref(), &app.settings.github)?, &mut change.after);
    culprit.subject.as_ref().filter(|_| culprit.pull_request.is_none())?;
    let pulls =
        github.get(&issue.repository, &format!("/repos/{source}/commits/{}/pulls", culprit.id)).await.ok()?.body;
    let merged = pulls.as_array()?.iter().find(|pull| pull["merged_at"] != Value::Null)?;
    culprit.pull_request = merged["number"].as_u64();
    Some(answer::comment(&report, Some(&job), &crate::submission::page_url(app, id), &app.settings.github))
}
