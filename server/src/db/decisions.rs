//! What one decision reads and writes, while it holds its job's row.

use std::time::Duration;

use bisectrix_engine::job::Job;
use bisectrix_engine::report::{Change, Report};
use bisectrix_engine::task::{Fact, Observation, Task};
use chrono::{DateTime, Utc};
use sqlx::{PgConnection, PgPool, Result, query, query_as};

use super::outline::Outline;
use super::{from_json, storable, to_json};
use crate::signals::Queued;

#[derive(Debug)]
pub struct HeldJob {
    pub id: i64,
    pub issue: Option<String>,
    pub builder: Option<String>,
    pub platform: Option<String>,
    /// Absent until a worker has reported on it.
    pub seconds_spent: Option<f64>,
    pub is_another_due: bool,
    /// The last observation of an earlier reading, or 0.
    pub restarted_after: i32,
    pub is_follow: bool,
    pub private: bool,
    pub watch_id: Option<i64>,
}

/// A task of the job, without its fact.
#[derive(Debug)]
pub struct TaskRow {
    pub id: i64,
    pub kind: String,
    pub revision: Option<String>,
    /// Present while it is in flight.
    pub spec: Option<String>,
    pub speculative: bool,
    pub worker_id: Option<i64>,
    pub observation: Option<i32>,
    pub faulted: bool,
    pub seconds: Option<f64>,
    pub turn: DateTime<Utc>,
}

macro_rules! hold {
    ($condition:literal $(, $argument:expr)*) => {
        query_as!(
            HeldJob,
            r#"SELECT id, issue, builder, platform, restarted_after, is_follow, private, watch_id,
                   extract(epoch FROM now() - started_at)::float8 AS seconds_spent,
                   EXISTS (SELECT FROM jobs AS other WHERE other.wake_at <= now() AND other.id <> jobs.id)
                       AS "is_another_due!"
               FROM jobs WHERE "# + $condition
            $(, $argument)*
        )
    };
}

/// The job that has waited longest for a decision, among those that no one else is deciding.
pub async fn hold_next(tx: &mut PgConnection) -> Result<Option<HeldJob>> {
    hold!("wake_at <= now() ORDER BY wake_at LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED").fetch_optional(tx).await
}

pub async fn hold_unfinished(tx: &mut PgConnection, id: i64) -> Result<Option<HeldJob>> {
    hold!("id = $1 AND finished_at IS NULL FOR NO KEY UPDATE", id).fetch_optional(tx).await
}

pub async fn tasks(tx: &mut PgConnection, job: i64) -> Result<Vec<TaskRow>> {
    query_as!(
        TaskRow,
        "SELECT id, kind, revision, CASE WHEN state <> 'done' THEN spec END AS spec, speculative, worker_id,
                observation, faulted, seconds, turn
         FROM tasks WHERE job_id = $1 AND state <> 'dropped' ORDER BY id",
        job
    )
    .fetch_all(tx)
    .await
}

pub struct StoredObservation {
    pub number: i32,
    task: String,
    fact: String,
    seconds: f64,
}

impl StoredObservation {
    pub fn bytes(&self) -> usize {
        self.task.len() + self.fact.len()
    }

    pub fn parse(&self) -> Result<Observation> {
        let fact = if self.fact.starts_with(Outline::START) {
            Fact::Commits(from_json::<Outline>(&self.fact)?.into_history().into())
        } else {
            from_json(&self.fact)?
        };
        Ok(Observation { task: from_json(&self.task)?, fact, seconds: self.seconds })
    }
}

/// Unless they are wanted `in_full`, histories come as their outlines.
pub async fn observations_after(
    db: &mut PgConnection,
    job: i64,
    seen: i32,
    in_full: bool,
) -> Result<Vec<StoredObservation>> {
    query_as!(
        StoredObservation,
        r#"SELECT observation AS "number!", spec AS task, seconds AS "seconds!",
                CASE WHEN $3 THEN fact ELSE coalesce(outline, fact) END AS "fact!"
         FROM tasks WHERE job_id = $1 AND observation > (SELECT greatest($2, restarted_after) FROM jobs WHERE id = $1)
         ORDER BY observation"#,
        job,
        seen,
        in_full
    )
    .fetch_all(db)
    .await
}

pub struct NewTask<'a> {
    pub task: &'a Task,
    pub routing: &'a Queued,
    pub speculative: bool,
    /// Its place in the queue.
    pub turn: DateTime<Utc>,
    pub expected_seconds: Option<f64>,
}

pub async fn queue(tx: &mut PgConnection, job: i64, new: NewTask<'_>) -> Result<()> {
    query!(
        "INSERT INTO tasks (job_id, kind, revision, spec, requires, prefers, avoids, speculative, turn, expected_seconds)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
        job,
        new.task.kind(),
        new.task.revision().map(storable),
        to_json(new.task)?,
        &new.routing.requires,
        &new.routing.prefers,
        &new.routing.avoids,
        new.speculative,
        new.turn,
        new.expected_seconds
    )
    .execute(tx)
    .await?;
    Ok(())
}

/// Their workers hear of it at the next heartbeat.
pub async fn drop_tasks(tx: &mut PgConnection, ids: &[i64]) -> Result<()> {
    query!("UPDATE tasks SET state = 'dropped' WHERE id = ANY($1) AND state IN ('queued', 'leased')", ids)
        .execute(tx)
        .await?;
    Ok(())
}

pub async fn make_essential(tx: &mut PgConnection, task: i64) -> Result<()> {
    query!("UPDATE tasks SET speculative = false WHERE id = $1", task).execute(tx).await?;
    Ok(())
}

/// This commit does not wait for the disk. If it is lost the job is still due, and the first lease of one of its tasks does wait.
pub async fn save_progress(tx: &mut PgConnection, job: &HeldJob, progress: &str, wake_in_seconds: f64) -> Result<()> {
    query!(
        "UPDATE jobs SET progress = $2, builder = $3, platform = $4, wake_at = now() + make_interval(secs => $5)
         WHERE id = $1 RETURNING set_config('synchronous_commit', 'off', true)",
        job.id,
        progress,
        job.builder,
        job.platform,
        wake_in_seconds
    )
    .fetch_one(tx)
    .await?;
    Ok(())
}

pub async fn progress(tx: &mut PgConnection, job: i64) -> Result<Option<String>> {
    sqlx::query_scalar!("SELECT progress FROM jobs WHERE id = $1", job).fetch_one(tx).await
}

/// Makes another reading, or the next step of a watch, the job. It is decided again at once, with none of the observations so far.
pub async fn restart_with(tx: &mut PgConnection, id: i64, job: &Job) -> Result<()> {
    query!(
        "WITH dropped AS (UPDATE tasks SET state = 'dropped' WHERE job_id = $1 AND state IN ('queued', 'leased')),
         indexed AS (UPDATE job_words SET words = lower(concat_ws(' ', words, $5::text, $6::text, $7::text, $8::text))
                     WHERE job_id = $1)
         UPDATE jobs SET spec = $2, contents = $3, recipe = $4, toolchain = $5, good = $6, bad = $7, repro = $8,
                         is_check = $9, restarted_after = observations, wake_at = now() WHERE id = $1",
        id,
        super::jobs::without_files(job)?,
        to_json(&job.contents)?,
        super::artifacts::recipe_of(&job.toolchain),
        job.toolchain.name,
        job.good,
        job.bad,
        job.repro,
        job.is_check()
    )
    .execute(tx)
    .await?;
    Ok(())
}

pub async fn finish(tx: &mut PgConnection, job: i64, report: &Report) -> Result<()> {
    let culprits = report.changes.iter().flat_map(Change::levels).map(|change| &change.after);
    let words: Vec<&str> =
        culprits.flat_map(|after| [Some(&after.id), after.subject.as_ref()]).flatten().map(String::as_str).collect();
    query!(
        "WITH dropped AS (UPDATE tasks SET state = 'dropped' WHERE job_id = $1 AND state IN ('queued', 'leased')),
         indexed AS (UPDATE job_words SET words = words || ' ' || lower($4) WHERE job_id = $1)
         UPDATE jobs SET report = $2, outcome = $3, finished_at = now(), wake_at = NULL, progress = NULL,
                         culprit = $5, symptom = $6 WHERE id = $1",
        job,
        to_json(report)?,
        report.outcome.as_str(),
        storable(&words.join(" ")),
        report.culprit().as_deref().map(storable),
        report.symptom.as_deref().map(storable)
    )
    .execute(tx)
    .await?;
    Ok(())
}

/// Leaves a job alone for a while, so that the others are decided first.
pub async fn postpone(db: &PgPool, job: i64, by: Duration) -> Result<()> {
    query!("UPDATE jobs SET wake_at = now() + $2::interval WHERE id = $1 AND finished_at IS NULL", job, by as _)
        .execute(db)
        .await?;
    Ok(())
}

/// A new worker may be what a job was waiting for, or room for it to do more at once.
pub async fn wake_idle_jobs(db: impl sqlx::PgExecutor<'_>) -> Result<()> {
    query!(
        "UPDATE jobs SET wake_at = now() WHERE id IN (
             SELECT id FROM jobs WHERE wake_at > now()
             AND NOT EXISTS (SELECT FROM tasks WHERE job_id = jobs.id AND state = 'queued')
             FOR NO KEY UPDATE SKIP LOCKED)"
    )
    .execute(db)
    .await?;
    Ok(())
}
