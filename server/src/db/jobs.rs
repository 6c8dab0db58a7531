//! Storing jobs, and reading them for people.

use bisectrix_engine::job::Job;
use bisectrix_engine::releases::Listing;
use bisectrix_engine::report::Report;
use bisectrix_engine::spec::title;
use bisectrix_engine::task::Fact;
use chrono::{DateTime, Utc};
use sqlx::{FromRow, PgConnection, PgPool, Postgres, QueryBuilder, Result, query, query_as, query_scalar};

use super::{from_json, to_json};

/// Which jobs a reader may see.
#[derive(Debug, Clone, Default)]
pub struct Visibility {
    pub everything: bool,
    pub owner: Option<String>,
    /// Those whose private jobs are seen too, as `owner/repo` in lower case.
    pub repositories: Vec<String>,
    /// Hides all but the public jobs of this issue, which is in lower case.
    pub only_issue: Option<String>,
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
    pub title: Option<String>,
    pub repro: Option<String>,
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
    pub watch_id: Option<i64>,
}

#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub id: Option<i64>,
    pub before: Option<i64>,
    pub state: Option<bisectrix_protocol::api::JobState>,
    pub toolchain: Option<String>,
    pub outcome: Option<String>,
    pub issue: Option<String>,
    /// As [`Report::culprit`] gives it.
    pub culprit: Option<String>,
    pub symptom: Option<String>,
    pub is_undisputed: bool,
    pub has_issue: bool,
    pub other_than_issue: Option<String>,
    /// Each must be in the job's title, names, ends or answer.
    pub words: Vec<String>,
}

/// What a job is called, from its columns.
pub fn title_of(given: Option<String>, repro: Option<&str>, toolchain: &str) -> String {
    given.unwrap_or_else(|| title::default_for(repro, toolchain))
}

/// The repository of `owner/repo#12`, in lower case.
pub fn repository_of(issue: Option<&str>) -> String {
    issue.and_then(|issue| issue.split('#').next()).unwrap_or_default().to_lowercase()
}

impl JobRow {
    /// Nothing, until it has finished.
    pub fn parsed_report(&self) -> Result<Option<Report>> {
        self.report.as_deref().map(from_json).transpose()
    }
}

impl Visibility {
    pub fn everything() -> Self {
        Visibility { everything: true, ..Visibility::default() }
    }

    pub fn covers(&self, private: bool, owner: &str, issue: Option<&str>) -> bool {
        if let Some(only) = &self.only_issue {
            return !private && issue.is_some_and(|issue| issue.eq_ignore_ascii_case(only));
        }
        !private
            || self.everything
            || self.owner.as_deref() == Some(owner)
            || self.repositories.contains(&repository_of(issue))
    }
}

/// Marks a finished job's answer as wrong. Returns whether it had one.
pub async fn dispute(db: impl sqlx::PgExecutor<'_>, id: i64, by: &str) -> Result<bool> {
    let done = query!(
        "UPDATE jobs SET disputed_by = coalesce(disputed_by, $2)
         WHERE id = $1 AND outcome NOT IN ('cancelled', 'error')",
        id,
        by
    )
    .execute(db)
    .await?;
    Ok(done.rows_affected() == 1)
}

/// The versions that the latest job to list a toolchain's releases was told of.
pub async fn known_releases(db: &PgPool, toolchain: &str) -> Result<Vec<String>> {
    let fact = query_scalar!(
        r#"SELECT fact AS "fact!" FROM tasks
         WHERE kind = 'resolve' AND spec = '{"resolve":"releases"}' AND state = 'done' AND NOT faulted
         AND job_id IN (SELECT id FROM jobs WHERE toolchain = $1 AND NOT is_follow ORDER BY id DESC LIMIT 20)
         ORDER BY id DESC LIMIT 1"#,
        toolchain
    )
    .fetch_optional(db)
    .await?;
    match fact.as_deref().map(from_json).transpose()? {
        Some(Fact::Releases(releases) | Fact::Listed(Listing { releases, .. })) => {
            Ok(releases.into_iter().map(|release| release.version).collect())
        }
        _ => Ok(Vec::new()),
    }
}

/// Until the transaction ends, no other can add a job for this owner. Returns how many are active, watches aside.
pub async fn lock_owner(tx: &mut PgConnection, owner: &str) -> Result<i64> {
    query!("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", owner).execute(&mut *tx).await?;
    query_scalar!(
        r#"SELECT count(*) AS "count!" FROM jobs WHERE owner = $1 AND finished_at IS NULL AND watch_id IS NULL"#,
        owner
    )
    .fetch_one(tx)
    .await
}

pub struct Submitted {
    pub id: i64,
    pub request_hash: String,
}

/// The job that was made with this idempotency key.
pub async fn with_key(tx: &mut PgConnection, owner: &str, key: &str) -> Result<Option<Submitted>> {
    query_as!(
        Submitted,
        r#"SELECT id, request_hash AS "request_hash!" FROM jobs WHERE owner = $1 AND idempotency_key = $2"#,
        owner,
        key
    )
    .fetch_optional(tx)
    .await
}

pub async fn insert(tx: &mut PgConnection, new: NewJob<'_>) -> Result<i64> {
    let job = new.job;
    let (key, request_hash) = new.idempotency.unzip();
    query_scalar!(
        "WITH job AS (
             INSERT INTO jobs (spec, contents, recipe, toolchain, good, bad, owner, submitter, issue, private,
                               idempotency_key, request_hash, title, repro)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14) RETURNING id)
         INSERT INTO job_words
         SELECT id, lower(concat_ws(' ', '#' || id, $4::text, $5::text, $6::text, $8::text, $9::text, $13::text, $14::text))
         FROM job RETURNING job_id",
        without_files(job)?,
        to_json(&job.contents)?,
        super::artifacts::recipe_of(&job.toolchain),
        job.toolchain.name,
        job.good,
        job.bad,
        new.owner,
        new.submitter,
        new.issue,
        new.private,
        key,
        request_hash,
        job.title,
        job.repro
    ).fetch_one(tx).await
}

/// What the column `spec` holds.
pub fn without_files(job: &Job) -> Result<String> {
    to_json(&Job { contents: Default::default(), ..job.clone() })
}

pub fn assemble(spec: &str, contents: &str) -> Result<Job> {
    Ok(Job { contents: from_json(contents)?, ..from_json(spec)? })
}

pub async fn load(db: impl sqlx::PgExecutor<'_>, id: i64) -> Result<Job> {
    let row = query!("SELECT spec, contents FROM jobs WHERE id = $1", id).fetch_one(db).await?;
    assemble(&row.spec, &row.contents)
}

/// Newest first. It is the one query that is put together at run time, so that each filter can use its index.
pub async fn list(
    db: impl sqlx::PgExecutor<'_>,
    visibility: &Visibility,
    filter: &Filter,
    limit: i64,
) -> Result<Vec<JobRow>> {
    use bisectrix_protocol::api::JobState;
    const HAS_STARTED: &str =
        "(started_at IS NOT NULL OR EXISTS (SELECT FROM tasks WHERE job_id = jobs.id AND state = 'leased'))";
    let mut query: QueryBuilder<Postgres> = QueryBuilder::new(
        "SELECT id, toolchain, good, bad, owner, submitter, issue, private, progress, report, created_at, started_at, finished_at,
                disputed_by, title, repro, watch_id
         FROM jobs WHERE NOT is_follow",
    );
    if filter.id.is_none() {
        query.push(" AND NOT is_check");
    }
    if filter.has_issue {
        query.push(" AND issue IS NOT NULL");
    }
    if filter.is_undisputed {
        query.push(" AND disputed_by IS NULL");
    }
    if let Some(issue) = &visibility.only_issue {
        query.push(" AND NOT private AND lower(issue) = ").push_bind(issue);
    } else if !visibility.everything {
        query.push(" AND (NOT private OR owner = ").push_bind(&visibility.owner);
        query.push(" OR lower(split_part(issue, '#', 1)) = ANY(").push_bind(&visibility.repositories).push("))");
    }
    if !filter.words.is_empty() {
        query.push(" AND id IN (SELECT job_id FROM job_words WHERE true");
        for word in &filter.words {
            query.push(" AND strpos(words, ").push_bind(word.to_lowercase()).push(") > 0");
        }
        query.push(")");
    }
    for (test, value) in [(" AND id = ", filter.id), (" AND id < ", filter.before)] {
        if let Some(value) = value {
            query.push(test).push_bind(value);
        }
    }
    let [issue, other] = [&filter.issue, &filter.other_than_issue].map(|issue| issue.as_deref().map(str::to_lowercase));
    for (test, value) in [
        (" AND toolchain = ", &filter.toolchain),
        (" AND outcome = ", &filter.outcome),
        (" AND lower(issue) = ", &issue),
        (" AND lower(issue) IS DISTINCT FROM ", &other),
        (" AND culprit = ", &filter.culprit),
        (" AND symptom = ", &filter.symptom),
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

/// The report of a job that has finished. No one else can take the job up again until the transaction ends.
pub async fn hold_finished(tx: &mut PgConnection, id: i64) -> Result<Option<Report>> {
    let report =
        query_scalar!("SELECT report FROM jobs WHERE id = $1 FOR NO KEY UPDATE", id).fetch_optional(tx).await?;
    report.flatten().as_deref().map(from_json).transpose()
}

/// The time since it finished does not count against its budget.
pub async fn reopen(tx: &mut PgConnection, id: i64, job: &Job, progress: &str) -> Result<()> {
    query!(
        "UPDATE jobs SET spec = $2, progress = $3, started_at = started_at + (now() - finished_at),
                         finished_at = NULL, report = NULL, outcome = NULL, wake_at = now() WHERE id = $1",
        id,
        without_files(job)?,
        progress
    )
    .execute(tx)
    .await?;
    Ok(())
}
