//! Comments that wait to be posted.

use std::time::Duration;

use sqlx::{FromRow, PgConnection, PgPool, Result};

use super::storable;
use crate::signals::Signal;

#[derive(Debug, FromRow)]
pub struct Letter {
    pub id: i64,
    pub issue: String,
    pub body: String,
    pub marker: String,
    /// This one included.
    pub attempts: i32,
}

pub async fn add(tx: &mut PgConnection, job: Option<i64>, issue: &str, body: &str) -> Result<()> {
    let insert = "INSERT INTO outbox (job_id, issue, body) VALUES ($1, $2, $3)";
    sqlx::query(insert).bind(job).bind(issue).bind(storable(body)).execute(&mut *tx).await?;
    super::signal(tx, &[Signal::Outbox]).await
}

/// Takes the oldest letter that is due. No other server tries it for `hold`.
pub async fn take(db: &PgPool, hold: Duration) -> Result<Option<Letter>> {
    let update = "UPDATE outbox SET attempts = attempts + 1, send_at = now() + $1
                  WHERE id = (SELECT id FROM outbox WHERE send_at <= now() ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
                  RETURNING id, issue, body, marker, attempts";
    sqlx::query_as(update).bind(hold).fetch_optional(db).await
}

pub async fn sent(db: &PgPool, id: i64, comment: i64) -> Result<()> {
    let update = "UPDATE outbox SET send_at = NULL, error = NULL, comment_id = $2 WHERE id = $1";
    sqlx::query(update).bind(id).bind(comment).execute(db).await.map(drop)
}

/// Without `retry_in`, the letter is given up.
pub async fn failed(db: &PgPool, id: i64, error: &str, retry_in: Option<Duration>) -> Result<()> {
    let update = "UPDATE outbox SET send_at = now() + $3, error = $2 WHERE id = $1";
    sqlx::query(update).bind(id).bind(storable(error)).bind(retry_in).execute(db).await.map(drop)
}
