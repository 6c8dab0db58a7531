//! Posts queued comments, each exactly once, and edits progress comments.

use std::time::Duration;

use anyhow::Result;
use axum::http::{Method, StatusCode};
use serde_json::{Value, json};

use super::client::{Called, Comment, Github, Reply};
use super::refusal::CallError;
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
    let mut posting = Posting { app, github: &github, pending: &pending, issue: &issue, moved_to: None };
    let attempt = tokio::time::timeout(TIME_FOR_AN_ATTEMPT, posting.attempt()).await;
    match attempt.unwrap_or(Err(CallError::Unavailable("it took too long".into()))) {
        Ok(comment) => db::outbox::sent(&app.db, &pending, comment).await?,
        Err(error) => {
            tracing::warn!(issue = pending.issue, "cannot post a comment: {error}");
            db::outbox::failed(&app.db, pending.id, &error.to_string(), error.retry_in(pending.attempts)).await?;
        }
    }
    if let Some(moved) = posting.moved_to {
        let private = github.may_be_private(&moved).await;
        db::github::move_issue(&mut *app.db.acquire().await?, &pending.issue, &moved.to_string(), private).await?;
    }
    Ok(true)
}

struct Posting<'a> {
    app: &'a App,
    github: &'a Github,
    pending: &'a PendingComment,
    issue: &'a IssueName,
    /// Where the issue turned out to be, after a transfer or under its repository's new name.
    moved_to: Option<IssueName>,
}

impl Posting<'_> {
    /// Returns the comment's id.
    async fn attempt(&mut self) -> Called<i64> {
        let posted = self.post_or_edit().await;
        let is_missing = matches!(posted, Err(CallError::Refused(StatusCode::NOT_FOUND | StatusCode::GONE, _)));
        if is_missing && self.pending.comment_id.is_none() {
            self.locate().await?;
        }
        posted
    }

    async fn post_or_edit(&mut self) -> Called<i64> {
        let Posting { app, github, pending, issue, .. } = *self;
        self.require_allowed(issue)?;
        let marker = format!("{MARKER}{} -->", pending.marker);
        let text = with_pull_request(app, github, pending, issue).await.unwrap_or_else(|| pending.body.clone());
        let paragraphs: Vec<&str> =
            [Some(text.as_str()), pending.status.as_deref(), Some(&marker)].into_iter().flatten().collect();
        let body = json!({ "body": paragraphs.join("\n\n") });
        if let Some(id) = pending.comment_id {
            let route = format!("/repos/{}/issues/comments/{id}", issue.repository);
            return self.write(Method::PATCH, &route, &body).await.map(|_| id);
        }
        // An earlier attempt may have got through though its reply did not.
        if pending.attempts > 1 {
            let has_marker = |comment: &Comment| comment.body.as_ref().is_some_and(|body| body.contains(&marker));
            if let Some(own) = github.comments(issue).await?.into_iter().find(has_marker) {
                return Ok(own.id);
            }
        }
        let posted = self.write(Method::POST, &format!("{}/comments", issue.route()), &body).await?;
        posted.read().map(|comment: Comment| comment.id)
    }

    /// A redirect names the repository by its number, so its name is asked for before anything is written there.
    async fn write(&mut self, method: Method, route: &str, body: &Value) -> Called<Reply> {
        let Posting { github, issue, .. } = *self;
        match github.call_once(&issue.repository, method.clone(), route, Some(body)).await {
            Err(CallError::Moved(route)) => {
                self.locate().await?;
                self.require_allowed(self.moved_to.as_ref().unwrap_or(issue))?;
                github.call(&issue.repository, method, &route, Some(body)).await
            }
            reply => reply,
        }
    }

    async fn locate(&mut self) -> Called<()> {
        let found = self.github.get(&self.issue.repository, &self.issue.route()).await?.body;
        let repository = found["repository_url"].as_str().and_then(|url| url.rsplit_once("/repos/"));
        let name = repository.map(|(_, repository)| format!("{repository}#{}", found["number"]));
        self.moved_to =
            name.filter(|name| !name.eq_ignore_ascii_case(&self.pending.issue)).and_then(|name| name.parse().ok());
        Ok(())
    }

    fn require_allowed(&self, IssueName { repository, .. }: &IssueName) -> Called<()> {
        if self.app.settings.github.allows(repository) {
            return Ok(());
        }
        Err(CallError::Refused(StatusCode::FORBIDDEN, format!("{repository} is not in BISECTRIX_GITHUB_ALLOW")))
    }
}

/// The answer again, with the pull request that GitHub knows its commit by. Any failure leaves the answer as it was.
async fn with_pull_request(app: &App, github: &Github, pending: &PendingComment, issue: &IssueName) -> Option<String> {
    let id = pending.job_id.filter(|_| pending.kind == "answer")?;
    let row = crate::submission::find(app, &Visibility::everything(), id).await.ok()?;
    let is_private = row.private;
    let view = crate::submission::views(app, vec![row]).await.ok()?.pop()?;
    let (job, mut report) = (db::jobs::load(&app.db, id).await.ok()?, view.report.or(view.report_so_far)?);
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
    let posted = answer::Posted { id, issue: &pending.issue, is_private, job: Some(&job) };
    posted.comment(app, &mut *app.db.acquire().await.ok()?, &report).await.ok()
}
