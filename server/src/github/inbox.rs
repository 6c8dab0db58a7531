//! Acts on stored webhooks, each once: what a delivery causes commits with its being marked as done.

use std::time::Duration;

use anyhow::{Context, Result};
use axum::http::StatusCode;

use super::client::Github;
use super::commands::{Action, Order, owner};
use super::refusal::CallError;
use super::replies;
use super::webhook::Event;
use crate::db::github::Delivery;
use crate::db::jobs::NewJob;
use crate::db::outbox::Kind;
use crate::{App, db, scheduler, submission, watches};

const HOLD: Duration = Duration::from_secs(60);

pub async fn run(app: App) {
    loop {
        match act_on_next(&app).await {
            Ok(true) => continue,
            Ok(false) => {}
            Err(error) => tracing::warn!("cannot work on the webhooks: {error:#}"),
        }
        let _ = tokio::time::timeout(Duration::from_secs(1), app.signals.inbox.notified()).await;
    }
}

async fn act_on_next(app: &App) -> Result<bool> {
    let Some(github) = app.github().await? else { return Ok(false) };
    let Some(delivery) = db::github::take_delivery(&app.db, HOLD).await? else { return Ok(false) };
    if let Err(error) = act(app, &github, &delivery).await {
        tracing::warn!(delivery = delivery.id, "cannot act on a webhook: {error:#}");
        let passing = CallError::Unavailable(String::new());
        let retry_in = error.downcast_ref().unwrap_or(&passing).retry_in(delivery.attempts);
        db::github::delivery_failed(&app.db, delivery.id, &format!("{error:#}"), retry_in).await?;
    }
    Ok(true)
}

async fn act(app: &App, github: &Github, delivery: &Delivery) -> Result<()> {
    let (issue, repository, comment) = match serde_json::from_str(&delivery.payload)? {
        Event::Created { issue, repository, comment } => (issue, repository, comment),
        Event::Transferred { issue, repository, changes } => {
            let mut tx = app.db.begin().await?;
            if let Some((from, to)) = repository.name_of(&issue).zip(changes.new_repository.name_of(&changes.new_issue))
            {
                db::github::move_issue(&mut tx, &from.to_string(), &to.to_string(), changes.new_repository.private)
                    .await?;
            }
            db::github::close_delivery(&mut tx, delivery).await?;
            return Ok(tx.commit().await?);
        }
    };
    let name = repository.name_of(&issue).context("the issue has no name")?;
    let (author, text) = comment.by_a_person().context("the comment has no author")?;
    let action = Order { app, github, name: &name, issue: &issue, comment: &comment }.decide(author, text).await?;
    if let Action::Cancel(jobs) = &action {
        for &job in jobs {
            scheduler::cancel(app, job).await?;
        }
    }
    if let Action::StopWatching(ids) = &action {
        for &watch in ids {
            watches::stop(app, watch).await?;
        }
    }

    let (mut tx, issue) = (app.db.begin().await?, name.to_string());
    if !db::github::close_delivery(&mut tx, delivery).await? {
        return Ok(());
    }
    let (submitter, private) = (&author.login, repository.private);
    let reply = match action {
        Action::Cancel(_) => None,
        Action::Reply(text) => Some((Kind::Reply, text)),
        Action::Ask(text, so_far) => {
            db::commands::remember(&mut tx, &issue, &so_far, None).await?;
            Some((Kind::Reply, text))
        }
        Action::WithdrawQuestion => {
            db::commands::forget(&mut tx, &issue).await?;
            Some((Kind::Reply, replies::question_withdrawn()))
        }
        Action::Dispute(job) => {
            db::jobs::dispute(&mut *tx, job, &author.login).await?;
            Some((Kind::Reply, replies::disputed(&submission::page_url(app, job))))
        }
        Action::Reopen(job, further) => {
            match crate::reopening::reopen(app, &mut tx, job, &further, Some(&owner(author))).await {
                Ok(()) => Some((Kind::Reply, replies::reopened(&further, &submission::page_url(app, job)))),
                Err(refusal) if refusal.status.is_client_error() => {
                    Some((Kind::Reply, replies::cannot_start(&refusal.detail)))
                }
                Err(error) => anyhow::bail!(error.detail),
            }
        }
        Action::StopWatching(_) => Some((Kind::Reply, replies::watch_stopped())),
        Action::Watch(job, earlier, options) => {
            let owner = &owner(author);
            let new = NewJob { job: &job, owner, submitter, issue: Some(&issue), private, idempotency: None };
            let text = match watches::store(app, &mut tx, new, earlier.as_deref(), &options, false).await {
                Ok(id) => replies::watching(&job, &options, &watches::page_url(app, id)),
                Err(refusal) if refusal.status.is_client_error() => replies::cannot_watch(&refusal.detail),
                Err(error) => anyhow::bail!(error.detail),
            };
            Some((Kind::Reply, text))
        }
        Action::Start(job, so_far) => {
            let owner = so_far.as_ref().map_or_else(|| owner(author), |so_far| so_far.owner.clone());
            let new = NewJob { job: &job, owner: &owner, submitter, issue: Some(&issue), private, idempotency: None };
            Some(match submission::store(app, &mut tx, new, false).await {
                Ok(id) => {
                    match &so_far {
                        Some(so_far) => db::commands::remember(&mut tx, &issue, so_far, Some(id)).await?,
                        None => db::commands::forget(&mut tx, &issue).await?,
                    }
                    (Kind::Progress(id), replies::understood(&job, &submission::page_url(app, id)))
                }
                Err(refusal) if [StatusCode::TOO_MANY_REQUESTS, StatusCode::FORBIDDEN].contains(&refusal.status) => {
                    (Kind::Reply, replies::cannot_start(&refusal.detail))
                }
                Err(error) => anyhow::bail!(error.detail),
            })
        }
    };
    if let Some((kind, text)) = reply {
        db::outbox::add(&mut tx, &issue, kind, &text).await?;
    }
    Ok(tx.commit().await?)
}
