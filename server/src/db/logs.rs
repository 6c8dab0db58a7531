//! Tasks' logs, as numbered chunks.

use std::time::Duration;

use sqlx::{PgPool, Result, query, query_as, query_scalar};

use super::tasks::{Fence, fenced_query};

/// With the worker's limit on a log, this bounds what one attempt can store.
const MOST_BYTES: i64 = 65 << 20;

/// A chunk that is sent again replaces itself. Returns whether the lease held.
pub async fn append(db: &PgPool, fence: Fence, chunk: i32, bytes: &[u8]) -> Result<bool> {
    let insert = fenced_query!(
        fence,
        "WITH held AS (SELECT FROM tasks WHERE" LEASE_HOLDS r#"),
         stored AS (
             INSERT INTO logs (task_id, attempt, chunk, bytes) SELECT $1, $2, $4, $5 FROM held
             WHERE (SELECT coalesce(sum(octet_length(bytes)), 0) FROM logs WHERE task_id = $1 AND attempt = $2) < $6
             ON CONFLICT (task_id, attempt, chunk) DO UPDATE SET bytes = excluded.bytes)
         SELECT EXISTS (SELECT FROM held) AS "held!""#,
        chunk,
        bytes,
        MOST_BYTES
    );
    Ok(insert.fetch_one(db).await?.held)
}

pub struct Chunk {
    pub number: i32,
    pub bytes: Vec<u8>,
}

/// A few chunks of one attempt, from `first` on.
pub async fn read(db: &PgPool, task: i64, attempt: i32, first: i32) -> Result<Vec<Chunk>> {
    query_as!(
        Chunk,
        "SELECT chunk AS number, bytes FROM logs
         WHERE task_id = $1 AND attempt = $2 AND chunk >= $3 ORDER BY chunk LIMIT 8",
        task,
        attempt,
        first
    )
    .fetch_all(db)
    .await
}

/// Deletes a batch of old chunks of finished jobs, and says how many.
pub async fn expire(db: &PgPool, life: Duration) -> Result<u64> {
    let delete = query!(
        "DELETE FROM logs WHERE ctid = ANY(ARRAY(
             SELECT logs.ctid FROM logs JOIN tasks ON tasks.id = task_id JOIN jobs ON jobs.id = job_id
             WHERE logs.created_at < now() - $1::interval AND finished_at < now() - $1::interval LIMIT 1000))",
        life as _
    );
    Ok(delete.execute(db).await?.rows_affected())
}

pub async fn length(db: &PgPool, task: i64, attempt: i32) -> Result<i64> {
    query_scalar!(
        r#"SELECT coalesce(sum(octet_length(bytes)), 0) AS "length!" FROM logs WHERE task_id = $1 AND attempt = $2"#,
        task,
        attempt
    )
    .fetch_one(db)
    .await
}

/// Up to `length` bytes of one attempt's log, from `start` on.
pub async fn slice(db: &PgPool, task: i64, attempt: i32, start: i64, length: i64) -> Result<Vec<u8>> {
    let parts = query_scalar!(
        r#"SELECT substring(bytes FROM ($3::bigint - begins + 1)::int FOR $4::bigint::int) AS "part!" FROM (
             SELECT chunk, sum(octet_length(bytes)) OVER (ORDER BY chunk) - octet_length(bytes) AS begins
             FROM logs WHERE task_id = $1 AND attempt = $2) AS places
         JOIN logs USING (chunk)
         WHERE task_id = $1 AND attempt = $2 AND begins < $3 + $4 AND begins + octet_length(bytes) > $3
         ORDER BY chunk"#,
        task,
        attempt,
        start,
        length
    )
    .fetch_all(db)
    .await?;
    Ok(parts.concat())
}
