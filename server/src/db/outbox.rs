//! Comments that wait to be posted or edited.

use std::time::Duration;

use sqlx::{PgConnection, PgPool, Result, query, query_as, query_scalar};

use super::storable;
use crate::signals::Signal;

/// A progress comment is edited at most this often.
const BETWEEN_EDITS: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy)]
pub enum Kind {
    Progress(i64),
    Reply,
}

#[derive(Debug)]
pub struct PendingComment {
    pub id: i64,
    pub job_id: Option<i64>,
    pub kind: String,
    pub issue: String,
    pub body: String,
    pub status: Option<String>,
    pub marker: String,
    /// Present when it has been posted, and is now to be edited.
    pub comment_id: Option<i64>,
    /// This one included.
    pub attempts: i32,
}

pub async fn add(tx: &mut PgConnection, issue: &str, kind: Kind, body: &str) -> Result<()> {
    let (kind, job) = match kind {
        Kind::Progress(job) => ("progress", Some(job)),
        Kind::Reply => ("reply", None),
    };
    query!("INSERT INTO outbox (job_id, issue, kind, body) VALUES ($1, $2, $3, $4)", job, issue, kind, storable(body))
        .execute(&mut *tx)
        .await?;
    super::signal(tx, &[Signal::Outbox]).await
}

/// Queues the job's answer, or an edit of it. `status` is its last line, while it is not final.
pub async fn set_answer(tx: &mut PgConnection, job: i64, issue: &str, body: &str, status: Option<&str>) -> Result<()> {
    query!(
        "WITH edited AS (
             UPDATE outbox SET body = $3, status = $4, send_at = coalesce(send_at, now())
             WHERE job_id = $1 AND kind = 'answer' AND (body, status) IS DISTINCT FROM ($3, $4))
         INSERT INTO outbox (job_id, issue, kind, body, status) SELECT $1, $2, 'answer', $3, $4
         WHERE NOT EXISTS (SELECT FROM outbox WHERE job_id = $1 AND kind = 'answer')",
        job,
        issue,
        storable(body),
        status
    )
    .execute(&mut *tx)
    .await?;
    super::signal(tx, &[Signal::Outbox]).await
}

/// Notes the culprit that the job is about to post. Returns whether another job's answer has told the issue of it first.
pub async fn claim_culprit(tx: &mut PgConnection, job: i64, issue: &str, culprit: Option<&str>) -> Result<bool> {
    query!("SELECT pg_advisory_xact_lock(hashtextextended(lower($1), 0))", issue).execute(&mut *tx).await?;
    query_scalar!(
        r#"WITH noted AS (UPDATE jobs SET culprit = $3 WHERE id = $1),
         answers AS (SELECT jobs.id, culprit FROM jobs JOIN outbox ON job_id = jobs.id AND kind = 'answer'
                     WHERE lower(jobs.issue) = lower($2) AND jobs.issue IS NOT NULL)
         SELECT EXISTS (SELECT FROM answers WHERE culprit = $3) AND NOT EXISTS (SELECT FROM answers WHERE id = $1) AS "told!"
        "#,
        job,
        issue,
        culprit.map(storable)
    )
    .fetch_one(tx)
    .await
}

/// Changes the last line of the job's progress comment, if it has one that can still be edited.
pub async fn set_status(tx: &mut PgConnection, job: i64, status: &str) -> Result<()> {
    query!(
        "UPDATE outbox SET status = $2, send_at = coalesce(send_at, sent_at + $3::interval)
         WHERE job_id = $1 AND kind = 'progress' AND status IS DISTINCT FROM $2
         AND (send_at IS NOT NULL OR error IS NULL)",
        job,
        storable(status),
        BETWEEN_EDITS as _
    )
    .execute(tx)
    .await?;
    Ok(())
}

/// Takes the oldest comment that is due, keeping each issue's in order. No other server tries it for `hold`.
pub async fn take(db: &PgPool, hold: Duration) -> Result<Option<PendingComment>> {
    query_as!(
        PendingComment,
        "UPDATE outbox SET attempts = attempts + 1, send_at = now() + $1::interval WHERE id = (
             SELECT id FROM outbox AS own WHERE send_at <= now() AND NOT EXISTS (
                 SELECT FROM outbox
                 WHERE send_at IS NOT NULL AND comment_id IS NULL AND issue = own.issue AND id < own.id)
             ORDER BY comment_id IS NOT NULL, id LIMIT 1 FOR UPDATE SKIP LOCKED)
         RETURNING id, job_id, kind, issue, body, status, marker, comment_id, attempts",
        hold as _
    )
    .fetch_optional(db)
    .await
}

pub async fn sent(db: &PgPool, pending: &PendingComment, comment: i64) -> Result<()> {
    query!(
        "UPDATE outbox SET comment_id = $2, attempts = 0, error = NULL, sent_at = now(),
                           send_at = CASE WHEN (status, body) IS NOT DISTINCT FROM ($3, $5) THEN NULL
                                          WHEN kind = 'answer' THEN now() ELSE now() + $4::interval END
         WHERE id = $1",
        pending.id,
        comment,
        pending.status,
        BETWEEN_EDITS as _,
        pending.body
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Without `retry_in`, the comment is given up.
pub async fn failed(db: &PgPool, id: i64, error: &str, retry_in: Option<Duration>) -> Result<()> {
    query!(
        "UPDATE outbox SET send_at = now() + make_interval(secs => $3), error = $2 WHERE id = $1",
        id,
        storable(error),
        retry_in.map(|pause| pause.as_secs_f64())
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Why a job's answer has not reached its issue, if an attempt failed.
pub async fn trouble(db: &PgPool, job: i64) -> Result<Option<String>> {
    query_scalar!(
        r#"SELECT error AS "error!" FROM outbox WHERE job_id = $1 AND kind = 'answer' AND error IS NOT NULL"#,
        job
    )
    .fetch_optional(db)
    .await
}
