//! Follows and their commits.

use bisectrix_engine::job::Job;
use bisectrix_protocol::follow::{FollowRequest, FollowView};
use chrono::{DateTime, Utc};
use sqlx::{PgConnection, PgExecutor, PgPool, Result, query, query_as, query_scalar};

use super::artifacts::recipe_of;
use super::{from_json, storable, to_json};

/// A commit that has failed this often is not built again.
pub const MOST_FAILURES: i32 = 2;
/// Nor is one whose build has been cut short this often by trouble with a machine or the store.
const MOST_FAULTS: i32 = 5;

pub async fn insert(db: &PgPool, request: &FollowRequest, job: &Job, submitter: &str) -> Result<i64> {
    query_scalar!(
        "WITH job AS (
             INSERT INTO jobs (spec, contents, recipe, toolchain, owner, submitter, is_follow)
             VALUES ($1, '{}', $2, $3, 'follows', $4, true) RETURNING id)
         INSERT INTO follows (job_id, request) SELECT id, $5 FROM job RETURNING id",
        to_json(job)?,
        recipe_of(&job.toolchain),
        job.toolchain.name,
        submitter,
        to_json(request)?
    )
    .fetch_one(db)
    .await
}

pub async fn going_on(db: &PgPool) -> Result<Vec<(i64, FollowRequest)>> {
    let rows = query!("SELECT id, request FROM follows WHERE stopped_at IS NULL").fetch_all(db).await?;
    rows.into_iter().map(|row| Ok((row.id, from_json(&row.request)?))).collect()
}

pub async fn is_any_building(db: &PgPool) -> Result<bool> {
    query_scalar!(r#"SELECT EXISTS (SELECT FROM follows JOIN tasks USING (job_id) WHERE state = 'leased') AS "any!""#)
        .fetch_one(db)
        .await
}

/// Its workers hear of it at their next heartbeat.
pub async fn stop(db: &PgPool, id: i64) -> Result<()> {
    let mut tx = db.begin().await?;
    let job = query_scalar!(
        "UPDATE jobs SET wake_at = NULL FROM follows WHERE jobs.id = job_id AND follows.id = $1 RETURNING jobs.id",
        id
    );
    let job = job.fetch_optional(&mut *tx).await?;
    query!(
        "WITH dropped AS (DELETE FROM tasks WHERE job_id = $2)
         UPDATE follows SET stopped_at = coalesce(stopped_at, now()) WHERE id = $1",
        id,
        job
    )
    .execute(&mut *tx)
    .await?;
    tx.commit().await
}

/// One, or those that are going on and then the latest that were stopped.
pub async fn views(db: &PgPool, id: Option<i64>) -> Result<Vec<FollowView>> {
    let rows = query!(
        "SELECT follows.id, request, toolchain, error, follows.created_at, stopped_at
         FROM follows JOIN jobs ON jobs.id = job_id WHERE $1::bigint IS NULL OR follows.id = $1
         ORDER BY stopped_at IS NOT NULL, follows.id DESC LIMIT 120",
        id
    )
    .fetch_all(db)
    .await?;
    let mut views = Vec::new();
    for row in rows {
        let FollowRequest { since, branch, paths, every, .. } = from_json(&row.request)?;
        let commits = commits(db, row.id).await?;
        let count = |is_counted: fn(&&Commit) -> bool| commits.iter().filter(is_counted).count() as i64;
        views.push(FollowView {
            id: row.id,
            toolchain: row.toolchain,
            since,
            branch,
            paths,
            every: every.unwrap_or(1),
            built: count(|commit| commit.bytes.is_some()),
            failed: count(|commit| commit.has_failed()),
            total: commits.len() as i64,
            bytes: commits.iter().filter_map(|commit| commit.bytes).sum(),
            error: row.error,
            created_at: row.created_at,
            stopped_at: row.stopped_at,
        });
    }
    Ok(views)
}

#[derive(Clone, Default)]
pub struct Commit {
    pub revision: String,
    pub committed_at: DateTime<Utc>,
    pub is_new: bool,
    pub was_built: bool,
    pub failures: i32,
    pub faults: i32,
    /// Absent if the store lacks it.
    pub bytes: Option<i64>,
}

impl Commit {
    pub fn has_failed(&self) -> bool {
        self.bytes.is_none() && (self.failures >= MOST_FAILURES || self.faults >= MOST_FAULTS)
    }

    pub fn failed_attempts(&self) -> i32 {
        self.failures + self.faults
    }
}

/// Oldest first. A build from a reused work tree does not count, since no proof may rest on it.
pub async fn commits(db: impl PgExecutor<'_>, follow: i64) -> Result<Vec<Commit>> {
    query_as!(
        Commit,
        r#"WITH stored AS MATERIALIZED (
             SELECT revision, sum(bytes)::bigint AS bytes FROM artifacts
             JOIN jobs USING (recipe, builder) JOIN follows ON job_id = jobs.id
             WHERE follows.id = $1 AND description LIKE '%"fresh":true%' GROUP BY revision)
         SELECT revision, committed_at, is_new, was_built, failures, faults, bytes AS "bytes?"
         FROM followed_commits LEFT JOIN stored USING (revision) WHERE follow_id = $1 ORDER BY ordinal"#,
        follow
    )
    .fetch_all(db)
    .await
}

/// What the builds of all follows that are going on take.
pub async fn bytes_of_all(db: &mut PgConnection) -> Result<u64> {
    let sum = query_scalar!(
        r#"SELECT coalesce(sum(bytes), 0)::bigint AS "bytes!" FROM artifacts
         WHERE description IS NOT NULL AND (recipe, builder, revision) IN (
             SELECT recipe, builder, revision FROM follows JOIN jobs ON jobs.id = job_id
             JOIN followed_commits ON follow_id = follows.id WHERE stopped_at IS NULL)"#
    );
    Ok(sum.fetch_one(db).await? as u64)
}

pub struct Follow {
    pub id: i64,
    pub request: FollowRequest,
    pub recipe: String,
    pub seconds_to_listing: f64,
    pub is_stopped: bool,
}

pub async fn of_job(tx: &mut PgConnection, job: i64) -> Result<Follow> {
    let row = query!(
        r#"SELECT follows.id, request, recipe, stopped_at, extract(epoch FROM list_at - now())::float8 AS "seconds!"
         FROM follows JOIN jobs ON jobs.id = job_id WHERE job_id = $1"#,
        job
    )
    .fetch_one(tx)
    .await?;
    Ok(Follow {
        id: row.id,
        request: from_json(&row.request)?,
        recipe: row.recipe,
        seconds_to_listing: row.seconds,
        is_stopped: row.stopped_at.is_some(),
    })
}

/// Starts its builds over, with another recipe or on another kind of builder.
pub async fn renew(tx: &mut PgConnection, follow: i64, job_id: i64, job: &Job, builder: &str) -> Result<()> {
    query!(
        "WITH dropped AS (DELETE FROM tasks WHERE job_id = $2),
         reset AS (UPDATE followed_commits SET was_built = false, failures = 0, faults = 0 WHERE follow_id = $1)
         UPDATE jobs SET spec = $3, recipe = $4, builder = $5 WHERE id = $2",
        follow,
        job_id,
        to_json(job)?,
        recipe_of(&job.toolchain),
        builder
    )
    .execute(tx)
    .await?;
    Ok(())
}

/// A follow never ends, so it keeps what its tasks found and not the tasks.
pub async fn forget_done_tasks(tx: &mut PgConnection, job: i64) -> Result<()> {
    query!("DELETE FROM tasks WHERE job_id = $1 AND state = 'done'", job).execute(tx).await.map(drop)
}

/// Each commit with its time in seconds since 1970, oldest first.
pub async fn set_commits(tx: &mut PgConnection, follow: i64, commits: &[(String, i64)]) -> Result<()> {
    let (revisions, times): (Vec<String>, Vec<i64>) = commits.iter().map(|(id, time)| (storable(id), *time)).unzip();
    query!(
        "WITH listed AS (
             SELECT DISTINCT ON (revision) * FROM unnest($2::text[], $3::bigint[]) WITH ORDINALITY AS one (revision, time, ordinal)),
         gone AS (DELETE FROM followed_commits WHERE follow_id = $1
                  AND NOT EXISTS (SELECT FROM listed WHERE listed.revision = followed_commits.revision))
         INSERT INTO followed_commits (follow_id, revision, ordinal, committed_at, is_new)
         SELECT $1, revision, ordinal, to_timestamp(greatest(0, least(time, 1e11))),
                EXISTS (SELECT FROM followed_commits WHERE follow_id = $1) FROM listed
         ON CONFLICT (follow_id, revision) DO UPDATE SET ordinal = excluded.ordinal
         WHERE followed_commits.ordinal <> excluded.ordinal",
        follow,
        &revisions,
        &times
    )
    .execute(tx)
    .await?;
    Ok(())
}

pub async fn record_build(tx: &mut PgConnection, follow: i64, revision: &str, has_worked: bool) -> Result<()> {
    query!(
        "UPDATE followed_commits SET was_built = was_built OR $3, failures = failures + (NOT $3)::int
         WHERE follow_id = $1 AND revision = $2",
        follow,
        revision,
        has_worked
    )
    .execute(tx)
    .await?;
    Ok(())
}

pub async fn record_fault(tx: &mut PgConnection, follow: i64, revision: &str) -> Result<()> {
    query!("UPDATE followed_commits SET faults = faults + 1 WHERE follow_id = $1 AND revision = $2", follow, revision)
        .execute(tx)
        .await
        .map(drop)
}

pub async fn set_error(tx: &mut PgConnection, follow: i64, error: Option<&str>) -> Result<()> {
    query!("UPDATE follows SET error = $2 WHERE id = $1", follow, error.map(storable)).execute(tx).await.map(drop)
}

pub async fn list_again_in(tx: &mut PgConnection, follow: i64, seconds: f64) -> Result<()> {
    query!("UPDATE follows SET list_at = now() + make_interval(secs => $2) WHERE id = $1", follow, seconds)
        .execute(tx)
        .await
        .map(drop)
}

/// Or never.
pub async fn wake_in(tx: &mut PgConnection, job: i64, seconds: Option<f64>) -> Result<()> {
    query!("UPDATE jobs SET wake_at = now() + make_interval(secs => $2) WHERE id = $1", job, seconds)
        .execute(tx)
        .await
        .map(drop)
}
