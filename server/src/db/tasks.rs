//! The queue: leasing tasks, and taking their results. Every write by a worker is fenced by the attempt number.

use std::time::Duration;

use bisectrix_engine::job::Job;
use bisectrix_engine::task::{Fact, Task};
use bisectrix_protocol::api::TaskView;
use bisectrix_protocol::work::{Lease, Usage};
use sqlx::{PgExecutor, PgPool, Result, query, query_as};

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

/// `query!`, where `LEASE_HOLDS` stands for the condition that a [`Fence`] is still its task's lease.
/// The fence is bound as $1 to $3, and the other arguments follow.
macro_rules! fenced_query {
    ($fence:expr, $first:literal $(LEASE_HOLDS $rest:literal)+ $(, $($argument:tt)*)?) => {
        sqlx::query!(
            $first $(+ " tasks.id = $1 AND tasks.attempt = $2 AND tasks.state = 'leased'
                AND EXISTS (SELECT FROM workers WHERE workers.id = tasks.worker_id AND token_id = $3) " + $rest)+,
            $fence.task, $fence.attempt, $fence.token, $($($argument)*)?
        )
    };
}
pub(super) use fenced_query;

pub struct Claimed {
    pub lease: Lease,
    pub seconds_in_queue: f64,
}

/// A worker that is measuring time gets no task of a follow.
pub async fn claim(db: &PgPool, worker: i64, labels: &[String], lease_length: Duration) -> Result<Option<Claimed>> {
    let row = query!(
        r#"UPDATE tasks SET state = 'leased', attempt = attempt + 1, worker_id = $1, started_at = now(),
                          lease_until = now() + $3::interval
         FROM jobs WHERE jobs.id = tasks.job_id AND tasks.id = (
             SELECT id FROM tasks WHERE state = 'queued' AND requires <@ $2
             AND (prefers = '{}' OR $1 = ANY(prefers) OR queued_at <= now() - $4::interval)
             AND ($1 <> ALL(avoids) OR queued_at <= now() - $5::interval)
             AND EXISTS (SELECT FROM workers WHERE id = $1 AND NOT draining AND NOT has_left)
             AND NOT (speculative AND job_id IN (SELECT job_id FROM follows) AND EXISTS (
                 SELECT FROM tasks WHERE state = 'leased' AND worker_id = $1 AND spec LIKE '%"quiet":true%'))
             ORDER BY speculative, turn, id LIMIT 1 FOR UPDATE SKIP LOCKED)
         RETURNING tasks.id, attempt, tasks.spec AS task, jobs.spec AS job, is_follow,
                   CASE WHEN kind = 'run' THEN contents ELSE '{}' END AS "contents!",
                   extract(epoch FROM now() - queued_at)::float8 AS "seconds_in_queue!""#,
        worker,
        labels,
        lease_length as _,
        HEAD_START as _,
        AVOIDANCE as _
    )
    .fetch_optional(db)
    .await?;
    let Some(row) = row else { return Ok(None) };
    let (task, job) = (from_json(&row.task)?, jobs::assemble(&row.job, &row.contents)?);
    let lease = Lease { id: row.id, attempt: row.attempt, task, job, gives_way: row.is_follow };
    Ok(Some(Claimed { lease, seconds_in_queue: row.seconds_in_queue }))
}

pub async fn heartbeat(db: &PgPool, fence: Fence, lease_length: Duration, usage: Option<Usage>) -> Result<bool> {
    let update = fenced_query!(
        fence,
        "WITH kept AS (UPDATE tasks SET lease_until = now() + $4::interval WHERE" LEASE_HOLDS "RETURNING worker_id)
         UPDATE workers SET last_seen = now(), usage = coalesce($5, usage) FROM kept WHERE id = worker_id",
        lease_length as _,
        usage.as_ref().map(to_json).transpose()?
    );
    Ok(update.execute(db).await?.rows_affected() == 1)
}

pub struct Outcome<'a> {
    pub fact: &'a Fact,
    pub seconds: f64,
    pub last_chunk: Option<(i32, &'a [u8])>,
}

pub struct Finished {
    pub job_id: i64,
    pub kind: String,
    /// Tasks of other jobs are queued.
    pub do_others_wait: bool,
}

/// Records the observation and wakes the job, in one statement. Nothing, if the lease is over.
pub async fn finish(db: impl PgExecutor<'_>, fence: Fence, outcome: Outcome<'_>) -> Result<Option<Finished>> {
    let (chunk, bytes) = outcome.last_chunk.unzip();
    let outline = if let Fact::Commits(history) = outcome.fact { Outline::of(history) } else { None };
    let gpu = if let Fact::Ran { machine, .. } = outcome.fact { machine.gpu.as_deref().map(storable) } else { None };
    let update = fenced_query!(
        fence,
        "WITH job AS (
             UPDATE jobs SET observations = observations + 1, wake_at = least(wake_at, now()),
                             started_at = coalesce(started_at, now() - make_interval(secs => $5))
             WHERE finished_at IS NULL AND id = (SELECT job_id FROM tasks WHERE" LEASE_HOLDS ") RETURNING observations),
         done AS (
             UPDATE tasks SET state = 'done', observation = observations, fact = $4, seconds = $5, result = $6,
                              gpu = $7, faulted = $8, outline = $13
             FROM job WHERE" LEASE_HOLDS "RETURNING kind, job_id),
         logged AS (
             INSERT INTO logs (task_id, attempt, chunk, bytes)
             SELECT $1, $2, $9::int, $10 FROM done WHERE $9 IS NOT NULL
             ON CONFLICT (task_id, attempt, chunk) DO UPDATE SET bytes = excluded.bytes)
         SELECT kind, job_id, pg_notify($11, $12),
                EXISTS (SELECT FROM tasks WHERE state = 'queued' AND job_id <> done.job_id) AS do_others_wait
         FROM done",
        to_json(outcome.fact)?,
        outcome.seconds,
        storable(&outcome.fact.to_string()),
        gpu,
        matches!(outcome.fact, Fact::Fault(_) | Fact::GpuSick { .. } | Fact::BuildGone),
        chunk,
        bytes,
        CHANNEL,
        Signal::Decide.payload(),
        outline.as_ref().map(to_json).transpose()?
    );
    let row = update.fetch_optional(db).await?;
    Ok(row.map(|row| Finished { job_id: row.job_id, kind: row.kind, do_others_wait: row.do_others_wait == Some(true) }))
}

/// Puts a task back in the queue, if the lease held. `lost` counts against its ceiling.
pub async fn requeue(db: &PgPool, fence: Fence, lost: bool) -> Result<bool> {
    let update = fenced_query!(
        fence,
        "UPDATE tasks SET state = 'queued', losses = losses + $4::bool::int, prefers = '{}'
         WHERE" LEASE_HOLDS "AND (NOT $4 OR lease_until < now()) RETURNING requires, avoids",
        lost
    );
    let Some(row) = update.fetch_optional(db).await? else { return Ok(false) };
    let queued = Queued { requires: row.requires, prefers: Vec::new(), avoids: row.avoids };
    super::signal(db, &[Signal::Queued(queued)]).await?;
    Ok(true)
}

#[derive(Debug)]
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
    pub is_follow: bool,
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
    query_as!(
        Leased,
        r#"SELECT tasks.id, job_id, attempt, token_id, worker_id AS "worker_id!", losses, speculative, requires,
                tasks.spec, is_follow, private, owner, issue, lease_until < now() AS "expired!"
         FROM tasks JOIN workers ON workers.id = worker_id JOIN jobs ON jobs.id = job_id
         WHERE state = 'leased' ORDER BY tasks.started_at DESC"#
    )
    .fetch_all(db)
    .await
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Waiting {
    pub job_id: i64,
    pub requires: Vec<String>,
}

/// Essential tasks that have waited at least this long, up to `most` of them.
pub async fn starved(db: impl PgExecutor<'_>, waited: Duration, most: Option<i64>) -> Result<Vec<Waiting>> {
    query_as!(
        Waiting,
        "SELECT job_id, requires FROM tasks
         WHERE state = 'queued' AND NOT speculative AND queued_at < now() - $1::interval
         ORDER BY speculative, turn LIMIT $2",
        waited as _,
        most
    )
    .fetch_all(db)
    .await
}

/// The first tasks of jobs that no idle slot has taken, whether or not they are essential.
pub async fn untaken(db: &PgPool) -> Result<Vec<Waiting>> {
    query_as!(
        Waiting,
        "SELECT job_id, requires FROM tasks JOIN jobs ON jobs.id = job_id
         WHERE state = 'queued' AND NOT is_follow AND queued_at < now() - 2 * $1::interval
         ORDER BY speculative, turn LIMIT 100",
        HEAD_START as _
    )
    .fetch_all(db)
    .await
}

/// A task of a job that is not done.
pub struct Pending {
    pub job_id: i64,
    pub requires: Vec<String>,
    pub expected_seconds: Option<f64>,
    /// Absent while it is queued.
    pub seconds_so_far: Option<f64>,
}

/// Those that are leased, and then the queue in its order.
pub async fn pending(db: impl PgExecutor<'_>) -> Result<Vec<Pending>> {
    query_as!(
        Pending,
        r#"SELECT job_id AS "job_id!", requires AS "requires!", expected_seconds,
                CASE WHEN state = 'leased' THEN extract(epoch FROM now() - tasks.started_at)::float8 END AS seconds_so_far
         FROM (SELECT * FROM tasks WHERE state = 'leased' UNION ALL SELECT * FROM tasks WHERE state = 'queued') AS tasks
         WHERE job_id NOT IN (SELECT job_id FROM follows) ORDER BY state, speculative, turn, id"#
    )
    .fetch_all(db)
    .await
}

#[derive(Debug)]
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
    query_as!(
        InFlight,
        r#"SELECT job_id, state = 'leased' AS "leased!", spec, requires, array_position(
                    ARRAY(SELECT id FROM tasks WHERE state = 'queued' ORDER BY speculative, turn, id), id)::bigint AS place
         FROM tasks WHERE job_id = ANY($1) AND state IN ('queued', 'leased') ORDER BY id"#,
        jobs
    )
    .fetch_all(db)
    .await
}

/// What decides which builds a lease may reach in the store.
pub struct Scope {
    pub task: Task,
    /// Without its files.
    pub job: Job,
    pub builder: Option<String>,
    pub base: Option<String>,
}

pub async fn scope(db: &PgPool, fence: Fence) -> Result<Option<Scope>> {
    let select = fenced_query!(
        fence,
        "SELECT tasks.spec AS task, jobs.spec AS job, builder, base
         FROM tasks JOIN jobs ON jobs.id = job_id WHERE" LEASE_HOLDS ""
    );
    let Some(row) = select.fetch_optional(db).await? else { return Ok(None) };
    Ok(Some(Scope { task: from_json(&row.task)?, job: from_json(&row.job)?, builder: row.builder, base: row.base }))
}

pub async fn offer_base(db: &PgPool, fence: Fence, key: &str) -> Result<()> {
    fenced_query!(fence, "UPDATE tasks SET base = $4 WHERE" LEASE_HOLDS "", key).execute(db).await.map(drop)
}

pub async fn load(db: &PgPool, id: i64) -> Result<Task> {
    from_json(&sqlx::query_scalar!("SELECT spec FROM tasks WHERE id = $1", id).fetch_one(db).await?)
}

pub async fn of_job(db: &PgPool, job: i64) -> Result<Vec<TaskView>> {
    query_as!(
        TaskView,
        r#"SELECT tasks.id AS "id!", kind AS "kind!", revision, state AS "state!", attempt AS "attempt!",
                name AS "worker?", gpu, queued_at AS "queued_at!", started_at, seconds, result
         FROM tasks LEFT JOIN workers ON workers.id = worker_id WHERE job_id = $1 ORDER BY tasks.id"#,
        job
    )
    .fetch_all(db)
    .await
}
