//! The queue: leasing tasks, and taking their results. Every write by a worker is fenced by the attempt number.

use std::time::Duration;

use bisectrix_engine::job::Job;
use bisectrix_engine::task::{Fact, Task};
use bisectrix_protocol::api::TaskView;
use bisectrix_protocol::work::Lease;
use chrono::{DateTime, Utc};
use sqlx::{FromRow, PgExecutor, PgPool, Result};

use super::outline::Outline;
use super::{from_json, jobs, storable, to_json};
use crate::signals::{CHANNEL, Queued, Signal};

/// How long a task waits for a worker that has its build.
pub const HEAD_START: Duration = Duration::from_millis(50);
/// How long a task waits for a worker other than one that it has just failed on.
const AVOIDANCE: Duration = Duration::from_secs(60);

/// A lease as its worker names it.
#[derive(Debug, Clone, Copy)]
pub struct Fence {
    pub task: i64,
    pub attempt: i32,
    pub token: i64,
}

/// The condition that a [`Fence`], bound as the first three parameters, is still the task's lease.
macro_rules! fenced {
    () => {
        "tasks.id = $1 AND tasks.attempt = $2 AND tasks.state = 'leased'
         AND EXISTS (SELECT FROM workers WHERE workers.id = tasks.worker_id AND token_id = $3)"
    };
}
pub(super) use fenced;

/// The lease, and the seconds that its task spent in the queue.
pub async fn claim(db: &PgPool, worker: i64, labels: &[String], term: Duration) -> Result<Option<(Lease, f64)>> {
    let row: Option<(i64, i32, String, String, String, f64)> = sqlx::query_as(
        "UPDATE tasks SET state = 'leased', attempt = attempt + 1, worker_id = $1, lease_until = now() + $3, started_at = now()
         FROM jobs WHERE jobs.id = tasks.job_id AND tasks.id = (
             SELECT id FROM tasks WHERE state = 'queued' AND requires <@ $2
             AND (prefers = '{}' OR $1 = ANY(prefers) OR queued_at <= now() - $4)
             AND ($1 <> ALL(avoids) OR queued_at <= now() - $5)
             AND EXISTS (SELECT FROM workers WHERE id = $1 AND NOT draining AND NOT has_left)
             ORDER BY speculative, turn LIMIT 1 FOR UPDATE SKIP LOCKED)
         RETURNING tasks.id, attempt, tasks.spec, jobs.spec, CASE WHEN kind = 'run' THEN contents ELSE '{}' END,
                   extract(epoch FROM now() - queued_at)::float8",
    )
    .bind(worker)
    .bind(labels)
    .bind(term)
    .bind(HEAD_START)
    .bind(AVOIDANCE)
    .fetch_optional(db)
    .await?;
    let Some((id, attempt, task, spec, contents, waited)) = row else { return Ok(None) };
    Ok(Some((Lease { id, attempt, task: from_json(&task)?, job: jobs::assemble(&spec, &contents)? }, waited)))
}

pub async fn heartbeat(db: &PgPool, fence: Fence, term: Duration) -> Result<bool> {
    let update = concat!(
        "WITH kept AS (UPDATE tasks SET lease_until = now() + $4 WHERE ",
        fenced!(),
        " RETURNING worker_id)
         UPDATE workers SET last_seen = now() FROM kept WHERE id = worker_id"
    );
    Ok(sqlx::query(update)
        .bind(fence.task)
        .bind(fence.attempt)
        .bind(fence.token)
        .bind(term)
        .execute(db)
        .await?
        .rows_affected()
        == 1)
}

pub struct Outcome<'a> {
    pub fact: &'a Fact,
    pub seconds: f64,
    pub last_chunk: Option<(i32, &'a [u8])>,
}

/// Records the observation and wakes the job, in one statement. Returns the task's kind, if the lease held.
pub async fn finish(db: impl PgExecutor<'_>, fence: Fence, outcome: Outcome<'_>) -> Result<Option<String>> {
    let (chunk, bytes) = outcome.last_chunk.unzip();
    let outline = if let Fact::Commits(history) = outcome.fact { Outline::of(history) } else { None };
    let gpu = if let Fact::Ran { machine, .. } = outcome.fact { machine.gpu.as_deref().map(storable) } else { None };
    sqlx::query_scalar(concat!(
        "WITH job AS (
             UPDATE jobs SET observations = observations + 1, wake_at = least(wake_at, now()),
                             started_at = coalesce(started_at, now() - make_interval(secs => $5))
             WHERE finished_at IS NULL AND id = (SELECT job_id FROM tasks WHERE ", fenced!(), ") RETURNING observations),
         done AS (
             UPDATE tasks SET state = 'done', observation = observations, fact = $4, seconds = $5, result = $6, gpu = $7, faulted = $8,
                              outline = $13
             FROM job WHERE ", fenced!(), " RETURNING kind),
         logged AS (
             INSERT INTO logs (task_id, attempt, chunk, bytes) SELECT $1, $2, $9, $10 FROM done WHERE $9 IS NOT NULL
             ON CONFLICT (task_id, attempt, chunk) DO UPDATE SET bytes = excluded.bytes)
         SELECT kind, pg_notify($11, $12) FROM done"
    ))
    .bind(fence.task)
    .bind(fence.attempt)
    .bind(fence.token)
    .bind(to_json(outcome.fact)?)
    .bind(outcome.seconds)
    .bind(storable(&outcome.fact.to_string()))
    .bind(gpu)
    .bind(matches!(outcome.fact, Fact::Fault(_) | Fact::GpuSick { .. } | Fact::BuildGone))
    .bind(chunk)
    .bind(bytes)
    .bind(CHANNEL)
    .bind(Signal::Decide.payload())
    .bind(outline.as_ref().map(to_json).transpose()?)
    .fetch_optional(db)
    .await
}

/// Puts a task back in the queue, if the lease held. `lost` counts against its ceiling.
pub async fn requeue(db: &PgPool, fence: Fence, lost: bool) -> Result<bool> {
    let update = concat!(
        "UPDATE tasks SET state = 'queued', losses = losses + $4::int, prefers = '{}' WHERE ",
        fenced!(),
        " AND (NOT $4 OR lease_until < now()) RETURNING requires, avoids"
    );
    let row = sqlx::query_as(update)
        .bind(fence.task)
        .bind(fence.attempt)
        .bind(fence.token)
        .bind(lost)
        .fetch_optional(db)
        .await?;
    let Some((requires, avoids)) = row else { return Ok(false) };
    super::signal(db, &[Signal::Queued(Queued { requires, prefers: Vec::new(), avoids })]).await?;
    Ok(true)
}

#[derive(Debug, FromRow)]
pub struct Leased {
    pub id: i64,
    pub job_id: i64,
    pub attempt: i32,
    pub token_id: i64,
    pub worker_id: i64,
    pub losses: i32,
    pub speculative: bool,
    pub requires: Vec<String>,
    pub expired: bool,
    pub spec: String,
    pub private: bool,
    pub owner: String,
    pub issue: Option<String>,
}

impl Leased {
    pub fn fence(&self) -> Fence {
        Fence { task: self.id, attempt: self.attempt, token: self.token_id }
    }
}

/// Latest first.
pub async fn leased(db: &PgPool) -> Result<Vec<Leased>> {
    let select = "SELECT tasks.id, job_id, attempt, token_id, worker_id, losses, speculative, requires, tasks.spec, private, owner, issue,
                         lease_until < now() AS expired
                  FROM tasks JOIN workers ON workers.id = worker_id JOIN jobs ON jobs.id = job_id
                  WHERE state = 'leased' ORDER BY tasks.started_at DESC";
    sqlx::query_as(select).fetch_all(db).await
}

/// The job and the requirements of essential tasks that have waited at least this long, up to `most` of them.
pub async fn starved(db: impl PgExecutor<'_>, waited: Duration, most: Option<i64>) -> Result<Vec<(i64, Vec<String>)>> {
    let select =
        "SELECT job_id, requires FROM tasks WHERE state = 'queued' AND NOT speculative AND queued_at < now() - $1
                  ORDER BY speculative, turn LIMIT $2";
    sqlx::query_as(select).bind(waited).bind(most).fetch_all(db).await
}

#[derive(Debug, FromRow)]
pub struct InFlight {
    pub job_id: i64,
    pub leased: bool,
    pub spec: String,
    pub requires: Vec<String>,
    /// Its place in the queue, from 1, unless it is leased.
    pub place: Option<i64>,
}

pub async fn in_flight(db: &PgPool, jobs: &[i64]) -> Result<Vec<InFlight>> {
    // As a join, the whole queue may be numbered again for each task.
    let select = "SELECT job_id, state = 'leased' AS leased, spec, requires,
                         array_position(ARRAY(SELECT id FROM tasks WHERE state = 'queued' ORDER BY speculative, turn), id)::bigint AS place
                  FROM tasks WHERE job_id = ANY($1) AND state IN ('queued', 'leased') ORDER BY id";
    sqlx::query_as(select).bind(jobs).fetch_all(db).await
}

/// What decides which builds a lease may reach in the store.
pub struct Scope {
    pub task: Task,
    /// Without its files.
    pub job: Job,
    pub builder: Option<String>,
}

pub async fn scope(db: &PgPool, fence: Fence) -> Result<Option<Scope>> {
    let select =
        concat!("SELECT tasks.spec, jobs.spec, builder FROM tasks JOIN jobs ON jobs.id = job_id WHERE ", fenced!());
    let row: Option<(String, String, Option<String>)> =
        sqlx::query_as(select).bind(fence.task).bind(fence.attempt).bind(fence.token).fetch_optional(db).await?;
    row.map(|(task, job, builder)| Ok(Scope { task: from_json(&task)?, job: from_json(&job)?, builder })).transpose()
}

pub async fn of_job(db: &PgPool, job: i64) -> Result<Vec<TaskView>> {
    type Time = DateTime<Utc>;
    type Text = Option<String>;
    type Row = (i64, String, Text, String, i32, Text, Text, Time, Option<Time>, Option<f64>, Text);
    let select = "SELECT tasks.id, kind, revision, state, attempt, name, gpu, queued_at, started_at, seconds, result
                  FROM tasks LEFT JOIN workers ON workers.id = worker_id WHERE job_id = $1 ORDER BY tasks.id";
    let view = |(id, kind, revision, state, attempt, worker, gpu, queued_at, started_at, seconds, result): Row| {
        TaskView { id, kind, revision, state, attempt, worker, gpu, queued_at, started_at, seconds, result }
    };
    Ok(sqlx::query_as(select).bind(job).fetch_all(db).await?.into_iter().map(view).collect())
}
