//! Webhooks that wait to be acted on, issues that move, and the App's credentials.

use std::time::Duration;

use serde::Deserialize;
use sqlx::{FromRow, PgConnection, PgExecutor, PgPool, Result};

use super::storable;
use crate::signals::Signal;

#[derive(Debug, FromRow)]
pub struct Delivery {
    pub id: i64,
    pub payload: String,
    /// This one included.
    pub attempts: i32,
}

/// A repeat changes nothing.
pub async fn store_delivery(db: &PgPool, guid: &str, comment: Option<i64>, issue: &str, payload: &str) -> Result<()> {
    let insert =
        "INSERT INTO deliveries (guid, comment_id, issue, payload) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
    sqlx::query(insert).bind(guid).bind(comment).bind(issue).bind(payload).execute(db).await?;
    super::signal(db, &[Signal::Inbox]).await
}

/// Takes the oldest delivery that is due, keeping each issue's in order. No other server tries it for `hold`.
pub async fn take_delivery(db: &PgPool, hold: Duration) -> Result<Option<Delivery>> {
    let update = "UPDATE deliveries SET attempts = attempts + 1, due_at = now() + $1 WHERE id = (
                      SELECT id FROM deliveries AS own WHERE due_at <= now()
                      AND NOT EXISTS (SELECT FROM deliveries WHERE due_at IS NOT NULL AND issue = own.issue AND id < own.id)
                      ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
                  RETURNING id, payload, attempts";
    sqlx::query_as(update).bind(hold).fetch_optional(db).await
}

/// Belongs in the transaction that acts on the delivery. False if a later attempt has taken it over.
pub async fn close_delivery(tx: &mut PgConnection, delivery: &Delivery) -> Result<bool> {
    let update =
        "UPDATE deliveries SET due_at = NULL, error = NULL WHERE id = $1 AND attempts = $2 AND due_at IS NOT NULL";
    Ok(sqlx::query(update).bind(delivery.id).bind(delivery.attempts).execute(tx).await?.rows_affected() == 1)
}

/// Without `retry_in`, the delivery is given up.
pub async fn delivery_failed(db: &PgPool, id: i64, error: &str, retry_in: Option<Duration>) -> Result<()> {
    let update = "UPDATE deliveries SET due_at = now() + make_interval(secs => $3), error = $2 WHERE id = $1 AND due_at IS NOT NULL";
    let retry_in = retry_in.map(|pause| pause.as_secs_f64());
    sqlx::query(update).bind(id).bind(storable(error)).bind(retry_in).execute(db).await.map(drop)
}

/// The row stays, so that a replayed webhook is still known as a repeat.
pub async fn expire_deliveries(db: &PgPool) -> Result<()> {
    let update = "UPDATE deliveries SET payload = NULL WHERE payload IS NOT NULL AND due_at IS NULL AND received_at < now() - interval '7 days'";
    sqlx::query(update).execute(db).await.map(drop)
}

/// Points an issue's jobs and unposted comments at where it went. Comments that were posted moved under new ids, so they are left.
pub async fn move_issue(tx: &mut PgConnection, from: &str, to: &str, private: bool) -> Result<()> {
    let jobs = "UPDATE jobs SET issue = $2, private = private OR $3 WHERE lower(issue) = lower($1)";
    sqlx::query(jobs).bind(from).bind(to).bind(private).execute(&mut *tx).await?;
    let letters =
        "UPDATE outbox SET issue = $2, send_at = CASE WHEN error IS NULL THEN send_at ELSE now() END, error = NULL
                   WHERE lower(issue) = lower($1) AND comment_id IS NULL";
    sqlx::query(letters).bind(from).bind(to).execute(tx).await.map(drop)
}

/// What GitHub answers when an App is made from a manifest.
#[derive(Debug, FromRow, Deserialize)]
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
    sqlx::query_as("SELECT * FROM github_app").fetch_optional(db).await
}

pub async fn save_app(db: &PgPool, app: &StoredApp) -> Result<()> {
    let insert = "INSERT INTO github_app (app_id, html_url, pem, webhook_secret, client_id, client_secret) VALUES ($1, $2, $3, $4, $5, $6)";
    let query = sqlx::query(insert).bind(app.app_id).bind(&app.html_url).bind(&app.pem).bind(&app.webhook_secret);
    query.bind(&app.client_id).bind(&app.client_secret).execute(db).await.map(drop)
}
