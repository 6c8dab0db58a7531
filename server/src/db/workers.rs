//! The workers that have joined.

use std::time::Duration;

use bisectrix_protocol::work::{Hello, Status, Usage};
use chrono::{DateTime, Utc};
use sqlx::{PgExecutor, PgPool, Result, query, query_scalar};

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
    pub usage: Usage,
}

pub async fn register(db: &PgPool, token: i64, hello: &Hello) -> Result<i64> {
    query_scalar!(
        "INSERT INTO workers (token_id, instance, name, hello) VALUES ($1, $2, $3, $4)
         ON CONFLICT (token_id, instance) DO UPDATE SET last_seen = now() RETURNING id",
        token,
        hello.instance,
        hello.name,
        to_json(hello)?
    )
    .fetch_one(db)
    .await
}

pub struct CheckedIn {
    pub hello: Hello,
    /// It had been sick or silent.
    pub has_returned: bool,
}

/// Notes that a worker is asking for work, and so is well.
pub async fn check_in(db: &PgPool, id: i64, token: i64, usage: Option<Usage>) -> Result<Option<CheckedIn>> {
    // A busy worker claims many times a second, and its row need not be written each time.
    let row = query!(
        r#"WITH known AS (SELECT hello, last_seen, sickness FROM workers WHERE id = $1 AND token_id = $2),
         seen AS (UPDATE workers SET last_seen = now(), sickness = NULL, usage = coalesce($4, usage) FROM known WHERE id = $1
                  AND (known.last_seen < now() - interval '5 seconds' OR known.sickness IS NOT NULL
                       OR usage IS NULL AND $4::text IS NOT NULL))
         SELECT hello, sickness IS NOT NULL OR last_seen < now() - $3::interval AS "has_returned!" FROM known"#,
        id,
        token,
        SILENCE as _,
        usage.as_ref().map(to_json).transpose()?
    )
    .fetch_optional(db)
    .await?;
    row.map(|row| Ok(CheckedIn { hello: from_json(&row.hello)?, has_returned: row.has_returned })).transpose()
}

pub async fn set_status(db: &PgPool, id: i64, token: i64, status: &Status) -> Result<bool> {
    let done = query!(
        "UPDATE workers SET sickness = $3, has_left = $4, usage = coalesce($5, usage), last_seen = now()
         WHERE id = $1 AND token_id = $2",
        id,
        token,
        status.sickness.as_deref().map(storable),
        status.leaving,
        status.usage.as_ref().map(to_json).transpose()?
    )
    .execute(db)
    .await?;
    Ok(done.rows_affected() == 1)
}

pub async fn set_draining(db: &PgPool, id: i64, draining: bool) -> Result<bool> {
    let done = query!("UPDATE workers SET draining = $2 WHERE id = $1", id, draining).execute(db).await?;
    Ok(done.rows_affected() == 1)
}

/// Those that were heard from within `age` and have not said goodbye, or said it because they were sick.
pub async fn list(db: impl PgExecutor<'_>, age: Duration) -> Result<Vec<WorkerRow>> {
    let rows = query!(
        r#"SELECT id, hello, sickness, draining, last_seen, usage,
                NOT has_left AND last_seen > now() - $2::interval AS "connected!"
         FROM workers WHERE last_seen > now() - $1::interval AND (NOT has_left OR sickness IS NOT NULL)
         ORDER BY name, id"#,
        age as _,
        SILENCE as _
    )
    .fetch_all(db)
    .await?;
    let workers = rows.into_iter().map(|row| {
        Ok(WorkerRow {
            id: row.id,
            hello: from_json(&row.hello)?,
            sickness: row.sickness,
            draining: row.draining,
            connected: row.connected,
            last_seen: row.last_seen,
            usage: row.usage.as_deref().map(from_json).transpose()?.unwrap_or_default(),
        })
    });
    workers.collect()
}

/// The jobs that have not finished.
pub async fn active_job_count(db: impl PgExecutor<'_>) -> Result<i64> {
    query_scalar!(r#"SELECT count(*) AS "count!" FROM jobs WHERE finished_at IS NULL AND NOT is_follow"#)
        .fetch_one(db)
        .await
}
