//! Tasks' logs, as numbered chunks.

use std::time::Duration;

use sqlx::{PgPool, Result};

use super::tasks::{Fence, fenced};

/// With the worker's limit on a log, this bounds what one attempt can store.
const MOST_BYTES: i64 = 65 << 20;

/// A chunk that is sent again replaces itself. Returns whether the lease held.
pub async fn append(db: &PgPool, fence: Fence, chunk: i32, bytes: &[u8]) -> Result<bool> {
    let insert = concat!(
        "WITH held AS (SELECT FROM tasks WHERE ",
        fenced!(),
        "),
         stored AS (
             INSERT INTO logs (task_id, attempt, chunk, bytes) SELECT $1, $2, $4, $5 FROM held
             WHERE (SELECT coalesce(sum(octet_length(bytes)), 0) FROM logs WHERE task_id = $1 AND attempt = $2) < $6
             ON CONFLICT (task_id, attempt, chunk) DO UPDATE SET bytes = excluded.bytes)
         SELECT EXISTS (SELECT FROM held)"
    );
    sqlx::query_scalar(insert)
        .bind(fence.task)
        .bind(fence.attempt)
        .bind(fence.token)
        .bind(chunk)
        .bind(bytes)
        .bind(MOST_BYTES)
        .fetch_one(db)
        .await
}

/// A few chunks of one attempt, from `first` on, each with its number.
pub async fn read(db: &PgPool, task: i64, attempt: i32, first: i32) -> Result<Vec<(i32, Vec<u8>)>> {
    let select =
        "SELECT chunk, bytes FROM logs WHERE task_id = $1 AND attempt = $2 AND chunk >= $3 ORDER BY chunk LIMIT 8";
    sqlx::query_as(select).bind(task).bind(attempt).bind(first).fetch_all(db).await
}

/// Deletes a batch of old chunks of finished jobs, and says how many.
pub async fn expire(db: &PgPool, life: Duration) -> Result<u64> {
    let delete = "DELETE FROM logs WHERE ctid = ANY(ARRAY(
                      SELECT logs.ctid FROM logs JOIN tasks ON tasks.id = task_id JOIN jobs ON jobs.id = job_id
                      WHERE logs.created_at < now() - $1 AND finished_at < now() - $1 LIMIT 1000))";
    Ok(sqlx::query(delete).bind(life).execute(db).await?.rows_affected())
}

pub async fn length(db: &PgPool, task: i64, attempt: i32) -> Result<i64> {
    let select = "SELECT coalesce(sum(octet_length(bytes)), 0) FROM logs WHERE task_id = $1 AND attempt = $2";
    sqlx::query_scalar(select).bind(task).bind(attempt).fetch_one(db).await
}

/// Up to `length` bytes of one attempt's log, from `start` on.
pub async fn slice(db: &PgPool, task: i64, attempt: i32, start: i64, length: i64) -> Result<Vec<u8>> {
    let select = "SELECT substring(bytes FROM ($3 - begins + 1)::int FOR $4::int) FROM (
                      SELECT chunk, sum(octet_length(bytes)) OVER (ORDER BY chunk) - octet_length(bytes) AS begins
                      FROM logs WHERE task_id = $1 AND attempt = $2) AS places
                  JOIN logs USING (chunk)
                  WHERE task_id = $1 AND attempt = $2 AND begins < $3 + $4 AND begins + octet_length(bytes) > $3 ORDER BY chunk";
    let parts: Vec<Vec<u8>> =
        sqlx::query_scalar(select).bind(task).bind(attempt).bind(start).bind(length).fetch_all(db).await?;
    Ok(parts.concat())
}
