//! Storing jobs, and reading them for people.

use bisectrix_engine::job::Job;
use bisectrix_engine::releases::Listing;
use bisectrix_engine::task::Fact;
use chrono::{DateTime, Utc};
use sqlx::{FromRow, PgConnection, PgPool, Postgres, QueryBuilder, Result};

use super::{from_json, to_json};

/// Which jobs of private repositories a reader may see.
#[derive(Debug, Clone, Default)]
pub struct Reach {
    pub everything: bool,
    pub owner: Option<String>,
    /// As `owner/repo`, in lower case.
    pub repositories: Vec<String>,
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
    pub disputed_by: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub id: Option<i64>,
    pub before: Option<i64>,
    pub state: Option<bisectrix_protocol::api::JobState>,
    pub toolchain: Option<String>,
    pub outcome: Option<String>,
    pub issue: Option<String>,
    /// Each must be in the job's names, ends or answer.
    pub words: Vec<String>,
}

/// The repository of `owner/repo#12`, in lower case.
pub fn repository_of(issue: Option<&str>) -> String {
    issue.and_then(|issue| issue.split('#').next()).unwrap_or_default().to_lowercase()
}

impl Reach {
    pub fn covers(&self, private: bool, owner: &str, issue: Option<&str>) -> bool {
        !private
            || self.everything
            || self.owner.as_deref() == Some(owner)
            || self.repositories.contains(&repository_of(issue))
    }
}

/// Marks a finished job's answer as wrong. Returns whether it had one.
pub async fn dispute(db: impl sqlx::PgExecutor<'_>, id: i64, by: &str) -> Result<bool> {
    let update = "UPDATE jobs SET disputed_by = coalesce(disputed_by, $2) WHERE id = $1 AND outcome NOT IN ('cancelled', 'error')";
    Ok(sqlx::query(update).bind(id).bind(by).execute(db).await?.rows_affected() == 1)
}

/// The versions that the latest job to list a toolchain's releases was told of.
pub async fn known_releases(db: &PgPool, toolchain: &str) -> Result<Vec<String>> {
    let select = r#"SELECT fact FROM tasks WHERE kind = 'resolve' AND spec = '{"resolve":"releases"}' AND state = 'done' AND NOT faulted
                    AND job_id IN (SELECT id FROM jobs WHERE toolchain = $1 ORDER BY id DESC LIMIT 20) ORDER BY id DESC LIMIT 1"#;
    let fact: Option<String> = sqlx::query_scalar(select).bind(toolchain).fetch_optional(db).await?;
    let Some(Fact::Releases(releases) | Fact::Listed(Listing { releases, .. })) =
        fact.as_deref().map(from_json).transpose()?
    else {
        return Ok(Vec::new());
    };
    Ok(releases.into_iter().map(|release| release.version).collect())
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
        "WITH job AS (INSERT INTO jobs (spec, contents, recipe, toolchain, good, bad, owner, submitter, issue, private, idempotency_key, request_hash)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) RETURNING id)
         INSERT INTO job_words SELECT id, lower(concat_ws(' ', '#' || id, $4, $5, $6, $8, $9)) FROM job RETURNING job_id",
    )
    .bind(to_json(&Job { contents: Default::default(), ..job.clone() })?)
    .bind(to_json(&job.contents)?)
    .bind(super::artifacts::recipe_of(&job.toolchain))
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
        "SELECT id, toolchain, good, bad, owner, submitter, issue, private, progress, report, created_at, started_at, finished_at,
                disputed_by
         FROM jobs WHERE true",
    );
    if !reach.everything {
        query.push(" AND (NOT private OR owner = ").push_bind(&reach.owner);
        query.push(" OR lower(split_part(issue, '#', 1)) = ANY(").push_bind(&reach.repositories).push("))");
    }
    if !filter.words.is_empty() {
        query.push(" AND id IN (SELECT job_id FROM job_words WHERE true");
        filter
            .words
            .iter()
            .for_each(|word| _ = query.push(" AND strpos(words, ").push_bind(word.to_lowercase()).push(") > 0"));
        query.push(")");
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
    query
        .push(" ORDER BY id DESC LIMIT ")
        .push_bind(limit)
        .build_query_as()
        .persistent(filter.words.is_empty())
        .fetch_all(db)
        .await
}
