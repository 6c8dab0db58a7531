//! The workers that have joined.

use std::time::Duration;

use bisectrix_protocol::work::{Hello, Status};
use chrono::{DateTime, Utc};
use sqlx::{PgExecutor, PgPool, Result};

use super::{from_json, storable, to_json};

/// A worker that has been silent this long is no longer counted on.
pub const SILENCE: Duration = Duration::from_secs(45);

#[derive(Debug, Clone)]
pub struct WorkerRow {
    pub id: i64,
    pub hello: Hello,
    pub sickness: Option<String>,
    pub draining: bool,
    pub connected: bool,
    pub last_seen: DateTime<Utc>,
}

pub async fn register(db: &PgPool, token: i64, hello: &Hello) -> Result<i64> {
    let insert = "INSERT INTO workers (token_id, instance, name, hello) VALUES ($1, $2, $3, $4)
                  ON CONFLICT (token_id, instance) DO UPDATE SET last_seen = now() RETURNING id";
    sqlx::query_scalar(insert)
        .bind(token)
        .bind(&hello.instance)
        .bind(&hello.name)
        .bind(to_json(hello)?)
        .fetch_one(db)
        .await
}

/// Notes that a worker is asking for work, and so is well. Returns its hello, and whether it had been counted out.
pub async fn check_in(db: &PgPool, id: i64, token: i64) -> Result<Option<(Hello, bool)>> {
    // A busy worker claims many times a second, and its row need not be written each time.
    let update = "WITH known AS (SELECT hello, last_seen, sickness FROM workers WHERE id = $1 AND token_id = $2),
                  seen AS (UPDATE workers SET last_seen = now(), sickness = NULL FROM known WHERE id = $1
                           AND (known.last_seen < now() - interval '5 seconds' OR known.sickness IS NOT NULL))
                  SELECT hello, sickness IS NOT NULL OR last_seen < now() - $3 FROM known";
    let row: Option<(String, bool)> =
        sqlx::query_as(update).bind(id).bind(token).bind(SILENCE).fetch_optional(db).await?;
    row.map(|(hello, returned)| Ok((from_json(&hello)?, returned))).transpose()
}

pub async fn set_status(db: &PgPool, id: i64, token: i64, status: &Status) -> Result<bool> {
    let update = "UPDATE workers SET sickness = $3, has_left = $4, last_seen = now() WHERE id = $1 AND token_id = $2";
    let sickness = status.sickness.as_deref().map(storable);
    Ok(sqlx::query(update).bind(id).bind(token).bind(sickness).bind(status.leaving).execute(db).await?.rows_affected()
        == 1)
}

pub async fn set_draining(db: &PgPool, id: i64, draining: bool) -> Result<bool> {
    let update = "UPDATE workers SET draining = $2 WHERE id = $1";
    Ok(sqlx::query(update).bind(id).bind(draining).execute(db).await?.rows_affected() == 1)
}

/// Those that were heard from within `age` and have not said goodbye, or said it because they were sick.
pub async fn list(db: impl PgExecutor<'_>, age: Duration) -> Result<Vec<WorkerRow>> {
    let select = "SELECT id, hello, sickness, draining, NOT has_left AND last_seen > now() - $2, last_seen FROM workers
                  WHERE last_seen > now() - $1 AND (NOT has_left OR sickness IS NOT NULL) ORDER BY name, id";
    let rows = sqlx::query_as(select).bind(age).bind(SILENCE).fetch_all(db).await?;
    let worker = |(id, hello, sickness, draining, connected, last_seen): (_, String, _, _, _, _)| {
        Ok(WorkerRow { id, hello: from_json(&hello)?, sickness, draining, connected, last_seen })
    };
    rows.into_iter().map(worker).collect()
}

/// The jobs that have not finished.
pub async fn demand(db: impl PgExecutor<'_>) -> Result<i64> {
    sqlx::query_scalar("SELECT count(*) FROM jobs WHERE finished_at IS NULL").fetch_one(db).await
}
