//! Watches, and the revisions that they have run.

use std::time::Duration;

use bisectrix_engine::report::Trial;
use bisectrix_engine::spec::WatchState;
use bisectrix_protocol::watch::WatchedRevision;
use chrono::{DateTime, Utc};
use sqlx::{PgConnection, PgExecutor, PgPool, Result, query, query_as, query_scalar};

use super::jobs::{NewJob, Visibility, title_of};
use super::{from_json, storable, to_json};

pub struct WatchRow {
    pub id: i64,
    pub title: String,
    pub toolchain: String,
    pub every_seconds: f64,
    pub owner: String,
    pub submitter: String,
    pub issue: Option<String>,
    pub state: String,
    pub status: String,
    pub error: Option<String>,
    pub job_id: Option<i64>,
    pub created_at: DateTime<Utc>,
    pub checked_at: Option<DateTime<Utc>>,
    pub stopped_at: Option<DateTime<Utc>>,
}

pub async fn insert(tx: &mut PgConnection, new: NewJob<'_>, state: &WatchState, every: Duration) -> Result<i64> {
    let job = new.job;
    query_scalar!(
        "INSERT INTO watches (spec, contents, title, toolchain, every_seconds, owner, submitter, issue, private, state)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) RETURNING id",
        super::jobs::without_files(job)?,
        to_json(&job.contents)?,
        title_of(job.title.clone(), job.repro.as_deref(), &job.toolchain.name),
        job.toolchain.name,
        every.as_secs_f64(),
        new.owner,
        new.submitter,
        new.issue,
        new.private,
        to_json(state)?
    )
    .fetch_one(tx)
    .await
}

pub async fn count_going_on(tx: &mut PgConnection, owner: &str) -> Result<i64> {
    query_scalar!(r#"SELECT count(*) AS "count!" FROM watches WHERE owner = $1 AND stopped_at IS NULL"#, owner)
        .fetch_one(tx)
        .await
}

pub async fn going_on_for_issue(db: &PgPool, issue: &str) -> Result<Vec<i64>> {
    query_scalar!("SELECT id FROM watches WHERE lower(issue) = lower($1) AND stopped_at IS NULL ORDER BY id", issue)
        .fetch_all(db)
        .await
}

/// Those that are going on come first, and then the newest.
pub async fn list(db: &PgPool, visibility: &Visibility, id: Option<i64>, limit: i64) -> Result<Vec<WatchRow>> {
    query_as!(
        WatchRow,
        "SELECT id, title, toolchain, every_seconds, owner, submitter, issue, state, status, error, job_id,
                created_at, checked_at, stopped_at
         FROM watches WHERE ($1::bigint IS NULL OR id = $1) AND CASE
             WHEN $2::text IS NOT NULL THEN NOT private AND lower(issue) = $2
             ELSE $3 OR NOT private OR owner = $4 OR lower(split_part(issue, '#', 1)) = ANY($5) END
         ORDER BY stopped_at IS NOT NULL, id DESC LIMIT $6",
        id,
        visibility.only_issue,
        visibility.everything,
        visibility.owner,
        &visibility.repositories,
        limit
    )
    .fetch_all(db)
    .await
}

/// The last `most` of each watch, oldest first, each after its watch's id.
pub async fn histories(db: &PgPool, watches: &[i64], most: i64) -> Result<Vec<(i64, WatchedRevision)>> {
    let rows = query!(
        r#"SELECT watch AS "watch!", trial AS "trial!", change, job_id, checked_at AS "checked_at!"
         FROM unnest($1::bigint[]) AS watch CROSS JOIN LATERAL (
             SELECT * FROM watched_revisions WHERE watch_id = watch ORDER BY id DESC LIMIT $2) AS latest
         ORDER BY latest.id"#,
        watches,
        most
    );
    let mut revisions = Vec::new();
    for row in rows.fetch_all(db).await? {
        let (trial, checked_at) = (from_json(&row.trial)?, row.checked_at);
        revisions.push((row.watch, WatchedRevision { trial, checked_at, change: row.change, job: row.job_id }));
    }
    Ok(revisions)
}

/// Returns the job that it was running.
pub async fn stop(db: &PgPool, id: i64) -> Result<Option<i64>> {
    let stop = query_scalar!(
        "UPDATE watches SET stopped_at = coalesce(stopped_at, now()), due_at = NULL WHERE id = $1 RETURNING job_id",
        id
    );
    Ok(stop.fetch_optional(db).await?.flatten())
}

/// An admin's watches outlive their token, which is replaced as a matter of course.
pub async fn of_revoked_users(db: &PgPool) -> Result<Vec<i64>> {
    query_scalar!(
        "SELECT watches.id FROM watches JOIN tokens ON owner = 'token:' || tokens.id
         WHERE stopped_at IS NULL AND role = 'user' AND revoked_at IS NOT NULL"
    )
    .fetch_all(db)
    .await
}

pub struct Due {
    pub id: i64,
    pub spec: String,
    pub contents: String,
    pub state: String,
    pub owner: String,
    pub submitter: String,
    pub issue: Option<String>,
    pub private: bool,
}

/// No other server can take it until the transaction ends.
pub async fn hold_due(tx: &mut PgConnection) -> Result<Option<Due>> {
    query_as!(
        Due,
        "SELECT id, spec, contents, state, owner, submitter, issue, private FROM watches
         WHERE due_at <= now() ORDER BY due_at LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED"
    )
    .fetch_optional(tx)
    .await
}

pub async fn begin_job(tx: &mut PgConnection, watch: i64, job: i64) -> Result<()> {
    query!(
        "WITH marked AS (UPDATE jobs SET watch_id = $1, is_check = true WHERE id = $2)
         UPDATE watches SET job_id = $2, due_at = NULL WHERE id = $1",
        watch,
        job
    )
    .execute(tx)
    .await?;
    Ok(())
}

pub struct EndOfJob<'a> {
    /// Absent values stay as they were.
    pub state: Option<&'a WatchState>,
    pub status: Option<&'a str>,
    pub error: Option<&'a str>,
    /// The job had nothing to run, so an error about the newest revision still holds.
    pub keeps_error: bool,
    pub is_due_again: bool,
}

/// Returns whether it was the watch's present job. One that finishes again, after `explain`, is not.
pub async fn end_job(tx: &mut PgConnection, watch: i64, job: i64, end: EndOfJob<'_>) -> Result<bool> {
    let done = query!(
        "UPDATE watches SET state = coalesce($3, state), status = coalesce($4, status), job_id = NULL, checked_at = now(),
             error = CASE WHEN $6 THEN error ELSE $5 END,
             due_at = CASE WHEN stopped_at IS NOT NULL THEN NULL WHEN $7 THEN now()
                           ELSE now() + make_interval(secs => every_seconds) END
         WHERE id = $1 AND job_id = $2",
        watch,
        job,
        end.state.map(to_json).transpose()?,
        end.status,
        end.error.map(storable),
        end.keeps_error,
        end.is_due_again
    );
    Ok(done.execute(tx).await?.rows_affected() == 1)
}

pub async fn has_history(db: impl PgExecutor<'_>, watch: i64) -> Result<bool> {
    query_scalar!(r#"SELECT EXISTS (SELECT FROM watched_revisions WHERE watch_id = $1) AS "has!""#, watch)
        .fetch_one(db)
        .await
}

/// A revision that is checked twice in a row, as after an error, is listed once.
pub async fn add_revision(
    tx: &mut PgConnection,
    watch: i64,
    job: i64,
    trial: &Trial,
    change: Option<&str>,
) -> Result<()> {
    query!(
        "WITH earlier AS (
             DELETE FROM watched_revisions WHERE id = (SELECT max(id) FROM watched_revisions WHERE watch_id = $1)
             AND revision = $5 RETURNING change, job_id)
         INSERT INTO watched_revisions (watch_id, job_id, trial, change, revision)
         SELECT $1, coalesce((SELECT job_id FROM earlier WHERE change IS NOT NULL), $2), $3,
                coalesce($4, (SELECT change FROM earlier)), $5",
        watch,
        job,
        to_json(trial)?,
        change.map(storable),
        storable(&trial.revision)
    )
    .execute(tx)
    .await?;
    Ok(())
}

/// Deletes the job `idle`, and of the watch's other finished checks, all but the last `kept`.
pub async fn delete_checks(tx: &mut PgConnection, watch: i64, idle: Option<i64>, kept: i64) -> Result<()> {
    query!(
        "DELETE FROM jobs WHERE id = $2 OR id IN (
             SELECT id FROM jobs WHERE watch_id = $1 AND is_check AND finished_at IS NOT NULL AND id IS DISTINCT FROM $2
             ORDER BY id DESC OFFSET $3)",
        watch,
        idle,
        kept
    )
    .execute(tx)
    .await?;
    Ok(())
}
