//! Webhooks that wait to be acted on, issues that move, and the App's credentials.

use std::time::Duration;

use serde::Deserialize;
use sqlx::{PgConnection, PgExecutor, PgPool, Result, query, query_as};

use super::storable;
use crate::signals::Signal;

#[derive(Debug)]
pub struct Delivery {
    pub id: i64,
    pub payload: String,
    /// This one included.
    pub attempts: i32,
}

/// A repeat changes nothing.
pub async fn store_delivery(db: &PgPool, guid: &str, comment: Option<i64>, issue: &str, payload: &str) -> Result<()> {
    query!(
        "INSERT INTO deliveries (guid, comment_id, issue, payload) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
        guid,
        comment,
        issue,
        payload
    )
    .execute(db)
    .await?;
    super::signal(db, &[Signal::Inbox]).await
}

/// Takes the oldest delivery that is due, keeping each issue's in order. No other server tries it for `hold`.
pub async fn take_delivery(db: &PgPool, hold: Duration) -> Result<Option<Delivery>> {
    query_as!(
        Delivery,
        r#"UPDATE deliveries SET attempts = attempts + 1, due_at = now() + $1::interval WHERE id = (
             SELECT id FROM deliveries AS own WHERE due_at <= now()
             AND NOT EXISTS (SELECT FROM deliveries WHERE due_at IS NOT NULL AND issue = own.issue AND id < own.id)
             ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
         RETURNING id, payload AS "payload!", attempts"#,
        hold as _
    )
    .fetch_optional(db)
    .await
}

/// Belongs in the transaction that acts on the delivery. False if a later attempt has taken it over.
pub async fn close_delivery(tx: &mut PgConnection, delivery: &Delivery) -> Result<bool> {
    let done = query!(
        "UPDATE deliveries SET due_at = NULL, error = NULL WHERE id = $1 AND attempts = $2 AND due_at IS NOT NULL",
        delivery.id,
        delivery.attempts
    )
    .execute(tx)
    .await?;
    Ok(done.rows_affected() == 1)
}

/// Without `retry_in`, the delivery is given up.
pub async fn delivery_failed(db: &PgPool, id: i64, error: &str, retry_in: Option<Duration>) -> Result<()> {
    query!(
        "UPDATE deliveries SET due_at = now() + make_interval(secs => $3), error = $2
         WHERE id = $1 AND due_at IS NOT NULL",
        id,
        storable(error),
        retry_in.map(|pause| pause.as_secs_f64())
    )
    .execute(db)
    .await?;
    Ok(())
}

/// The row stays, so that a replayed webhook is still known as a repeat.
pub async fn expire_deliveries(db: &PgPool) -> Result<()> {
    query!(
        "UPDATE deliveries SET payload = NULL
         WHERE payload IS NOT NULL AND due_at IS NULL AND received_at < now() - interval '7 days'"
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Points an issue's jobs and unposted comments at where it went. Comments that were posted moved under new ids, so they are left.
pub async fn move_issue(tx: &mut PgConnection, from: &str, to: &str, private: bool) -> Result<()> {
    query!("UPDATE jobs SET issue = $2, private = private OR $3 WHERE lower(issue) = lower($1)", from, to, private)
        .execute(&mut *tx)
        .await?;
    query!("UPDATE watches SET issue = $2, private = private OR $3 WHERE lower(issue) = lower($1)", from, to, private)
        .execute(&mut *tx)
        .await?;
    // The writer who let the reporter reply may have no rights where the issue went.
    super::commands::forget(tx, from).await?;
    query!(
        "UPDATE outbox SET issue = $2, send_at = CASE WHEN error IS NULL THEN send_at ELSE now() END, error = NULL
         WHERE lower(issue) = lower($1) AND comment_id IS NULL",
        from,
        to
    )
    .execute(tx)
    .await?;
    Ok(())
}

/// What GitHub answers when an App is made from a manifest.
#[derive(Debug, Deserialize)]
pub struct StoredApp {
    #[serde(rename = "id")]
    pub app_id: i64,
    pub html_url: String,
    pub pem: String,
    pub webhook_secret: Option<String>,
    pub client_id: String,
    pub client_secret: String,
}

pub async fn app(db: impl PgExecutor<'_>) -> Result<Option<StoredApp>> {
    query_as!(StoredApp, "SELECT app_id, html_url, pem, webhook_secret, client_id, client_secret FROM github_app")
        .fetch_optional(db)
        .await
}

pub async fn save_app(db: &PgPool, app: &StoredApp) -> Result<()> {
    query!(
        "INSERT INTO github_app (app_id, html_url, pem, webhook_secret, client_id, client_secret)
         VALUES ($1, $2, $3, $4, $5, $6)",
        app.app_id,
        app.html_url,
        app.pem,
        app.webhook_secret,
        app.client_id,
        app.client_secret
    )
    .execute(db)
    .await?;
    Ok(())
}
