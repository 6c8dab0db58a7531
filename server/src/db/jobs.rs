//! Storing jobs, and reading them for people.

use bisectrix_engine::job::Job;
use chrono::{DateTime, Utc};
use sqlx::{FromRow, PgConnection, PgPool, Postgres, QueryBuilder, Result};

use super::{from_json, to_json};

/// Which jobs of private repositories a reader may see.
#[derive(Debug, Clone, Default)]
pub struct Reach {
    pub everything: bool,
    pub owner: Option<String>,
}

pub struct NewJob<'a> {
    pub job: &'a Job,
    pub owner: &'a str,
    pub submitter: &'a str,
    pub issue: Option<&'a str>,
    pub private: bool,
    /// The key, and a hash of the request that it came with.
    pub idempotency: Option<(&'a str, &'a str)>,
}

#[derive(Debug, Clone, FromRow)]
pub struct JobRow {
    pub id: i64,
    pub toolchain: String,
    pub good: Option<String>,
    pub bad: Option<String>,
    pub owner: String,
    pub submitter: String,
    pub issue: Option<String>,
    pub private: bool,
    pub progress: Option<String>,
    pub report: Option<String>,
    pub created_at: DateTime<Utc>,
    pub started_at: Option<DateTime<Utc>>,
    pub finished_at: Option<DateTime<Utc>>,
}

#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub id: Option<i64>,
    pub before: Option<i64>,
    pub state: Option<bisectrix_protocol::api::JobState>,
    pub toolchain: Option<String>,
    pub outcome: Option<String>,
    pub issue: Option<String>,
}

impl Reach {
    pub fn covers(&self, private: bool, owner: &str) -> bool {
        !private || self.everything || self.owner.as_deref() == Some(owner)
    }
}

/// Until the transaction ends, no other can add a job for this owner. Returns how many are active.
pub async fn lock_owner(tx: &mut PgConnection, owner: &str) -> Result<i64> {
    sqlx::query("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))").bind(owner).execute(&mut *tx).await?;
    sqlx::query_scalar("SELECT count(*) FROM jobs WHERE owner = $1 AND finished_at IS NULL")
        .bind(owner)
        .fetch_one(tx)
        .await
}

/// The job that was made with this key, and the hash of its request.
pub async fn with_key(tx: &mut PgConnection, owner: &str, key: &str) -> Result<Option<(i64, String)>> {
    let select = "SELECT id, request_hash FROM jobs WHERE owner = $1 AND idempotency_key = $2";
    sqlx::query_as(select).bind(owner).bind(key).fetch_optional(tx).await
}

pub async fn insert(tx: &mut PgConnection, new: NewJob<'_>) -> Result<i64> {
    let job = new.job;
    let (key, request_hash) = new.idempotency.unzip();
    sqlx::query_scalar(
        "INSERT INTO jobs (spec, contents, recipe, toolchain, good, bad, owner, submitter, issue, private, idempotency_key, request_hash)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) RETURNING id",
    )
    .bind(to_json(&Job { contents: Default::default(), ..job.clone() })?)
    .bind(to_json(&job.contents)?)
    .bind(blake3::hash(job.toolchain.build_inputs().to_string().as_bytes()).to_hex().as_str())
    .bind(&job.toolchain.name)
    .bind(&job.good)
    .bind(&job.bad)
    .bind(new.owner)
    .bind(new.submitter)
    .bind(new.issue)
    .bind(new.private)
    .bind(key)
    .bind(request_hash)
    .fetch_one(tx)
    .await
}

pub fn assemble(spec: &str, contents: &str) -> Result<Job> {
    Ok(Job { contents: from_json(contents)?, ..from_json(spec)? })
}

pub async fn load(db: impl sqlx::PgExecutor<'_>, id: i64) -> Result<Job> {
    let select = "SELECT spec, contents FROM jobs WHERE id = $1";
    let (spec, contents): (String, String) = sqlx::query_as(select).bind(id).fetch_one(db).await?;
    assemble(&spec, &contents)
}

/// Newest first.
pub async fn list(db: &PgPool, reach: &Reach, filter: &Filter, limit: i64) -> Result<Vec<JobRow>> {
    use bisectrix_protocol::api::JobState;
    const HAS_STARTED: &str =
        "(started_at IS NOT NULL OR EXISTS (SELECT FROM tasks WHERE job_id = jobs.id AND state = 'leased'))";
    let mut query: QueryBuilder<Postgres> = QueryBuilder::new(
        "SELECT id, toolchain, good, bad, owner, submitter, issue, private, progress, report, created_at, started_at, finished_at
         FROM jobs WHERE true",
    );
    if !reach.everything {
        query.push(" AND (NOT private OR owner = ").push_bind(&reach.owner).push(")");
    }
    for (test, value) in [(" AND id = ", filter.id), (" AND id < ", filter.before)] {
        if let Some(value) = value {
            query.push(test).push_bind(value);
        }
    }
    let issue = filter.issue.as_ref().map(|issue| issue.to_lowercase());
    for (test, value) in [
        (" AND toolchain = ", &filter.toolchain),
        (" AND outcome = ", &filter.outcome),
        (" AND lower(issue) = ", &issue),
    ] {
        if let Some(value) = value {
            query.push(test).push_bind(value.clone());
        }
    }
    match filter.state {
        Some(JobState::Finished) => query.push(" AND finished_at IS NOT NULL"),
        Some(JobState::Running) => query.push(" AND finished_at IS NULL AND ").push(HAS_STARTED),
        Some(JobState::Queued) => query.push(" AND finished_at IS NULL AND NOT ").push(HAS_STARTED),
        None => &mut query,
    };
    query.push(" ORDER BY id DESC LIMIT ").push_bind(limit).build_query_as().fetch_all(db).await
}
