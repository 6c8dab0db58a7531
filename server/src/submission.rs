//! Accepting a job from a person, and showing one to them.

use std::borrow::Cow;

use axum::http::StatusCode;
use bisectrix_engine::job::{Job, JobRequest};
use bisectrix_engine::task::Task;
use bisectrix_engine::toolchain::same_package;
use bisectrix_protocol::api::{JobState, JobView};
use sqlx::PgConnection;

use crate::access::Person;
use crate::db::jobs::{Filter, JobRow, NewJob, Visibility};
use crate::db::{self, from_json};
use crate::github::IssueName;
use crate::problem::{ApiError, ApiResult};
use crate::reopening::{self, Further};
use crate::scheduler::JobStatus;
use crate::signals::Signal;
use crate::similar::{self, Answered};
use crate::{App, follows};

pub fn page_url(app: &App, job: i64) -> String {
    format!("{}/jobs/{job}", app.settings.url)
}

/// A request that is valid, and that its sender may make.
pub struct Accepted {
    job: Job,
    /// Of the request.
    hash: String,
    issue: Option<String>,
    private: bool,
}

impl Accepted {
    pub fn new_job<'a>(&'a self, person: &'a Person) -> NewJob<'a> {
        person.new_job(&self.job, self.issue.as_deref(), self.private)
    }
}

pub async fn submit(app: &App, person: &Person, request: JobRequest, key: Option<&str>) -> ApiResult<i64> {
    let accepted = accept(app, person, request).await?;
    let new = NewJob { idempotency: key.map(|key| (key, accepted.hash.as_str())), ..accepted.new_job(person) };
    let mut tx = app.db.begin().await?;
    let id = store(app, &mut tx, new, person.is_admin).await?;
    tx.commit().await?;
    Ok(id)
}

pub async fn accept(app: &App, person: &Person, request: JobRequest) -> ApiResult<Accepted> {
    if request.has_recipe() && !person.is_admin {
        return Err(ApiError::forbidden("only admins may send a recipe; name one of the server's toolchains"));
    }
    person.require_submitter()?;
    let issue = request.issue.as_deref().map(str::parse::<IssueName>).transpose()?;
    let catalog = follows::catalog(app).await?;
    let check = move || {
        let hash = blake3::hash(&serde_json::to_vec(&request).unwrap_or_default()).to_hex();
        request.freeze(&catalog).map(|job| (job, hash))
    };
    let (job, hash) = tokio::task::spawn_blocking(check).await.map_err(anyhow::Error::from)??;
    let private = match (&issue, app.github().await?) {
        (None, _) => false,
        (Some(issue), _)
            if person.github.as_ref().is_some_and(|rights| !rights.writes_to(Some(&issue.to_string()))) =>
        {
            return Err(ApiError::forbidden(format!("`issue`: you do not have write access to {}", issue.repository)));
        }
        (Some(issue), Some(github)) if app.settings.github.allows(&issue.repository) => {
            github.may_be_private(issue).await
        }
        (Some(issue), Some(_)) => {
            return Err(ApiError::forbidden(format!(
                "{} is not in this server's BISECTRIX_GITHUB_ALLOW",
                issue.repository
            )));
        }
        (Some(_), None) => return Err(ApiError::invalid("this server is not connected to GitHub; remove `issue`")),
    };
    Ok(Accepted { job, hash: hash.to_string(), issue: issue.map(|issue| issue.to_string()), private })
}

/// A new job with the same frozen recipe and files.
pub async fn retry(app: &App, person: &Person, earlier: &JobRow) -> ApiResult<i64> {
    person.require_submitter()?;
    if earlier.finished_at.is_none() {
        return Err(ApiError::new(StatusCode::CONFLICT, "the job has not finished; cancel it first"));
    }
    let job: Job = db::jobs::load(&app.db, earlier.id).await?.rewound();
    let new = person.new_job(&job, earlier.issue.as_deref(), earlier.private);
    let mut tx = app.db.begin().await?;
    let id = store(app, &mut tx, new, person.is_admin).await?;
    tx.commit().await?;
    Ok(id)
}

pub async fn reopen(app: &App, person: &Person, id: i64, further: &Further) -> ApiResult<()> {
    person.require_submitter()?;
    find_own(app, person, id).await?;
    let mut tx = app.db.begin().await?;
    reopening::reopen(app, &mut tx, id, further, (!person.is_admin).then_some(&person.owner)).await?;
    Ok(tx.commit().await?)
}

/// The report as an issue for the toolchain's own tracker.
pub async fn markdown(app: &App, visibility: &Visibility, id: i64) -> ApiResult<String> {
    let report = view(app, visibility, id).await?.report;
    let report = report.ok_or_else(|| ApiError::new(StatusCode::CONFLICT, "the job has not finished; wait for it"))?;
    Ok(report.to_markdown(&db::jobs::load(&app.db, id).await?))
}

pub async fn dispute(app: &App, person: &Person, id: i64) -> ApiResult<()> {
    find_own(app, person, id).await?;
    if db::jobs::dispute(&app.db, id, &person.name).await? {
        Ok(())
    } else {
        Err(ApiError::new(StatusCode::CONFLICT, "the job has no answer to dispute"))
    }
}

pub async fn store(app: &App, tx: &mut PgConnection, new: NewJob<'_>, unlimited: bool) -> ApiResult<i64> {
    let mut job = Cow::Borrowed(new.job);
    if app.settings.packages.is_some() {
        require_allowed_packages(app, &job)?;
        job.to_mut().retain_readings(|reading| require_allowed_packages(app, reading).is_ok());
    }
    let active = db::jobs::lock_owner(tx, new.owner).await?;
    if let Some((key, hash)) = new.idempotency
        && let Some(earlier) = db::jobs::with_key(tx, new.owner, key).await?
    {
        let reused = || ApiError::invalid("this Idempotency-Key was used for a different job; use a new key");
        return if earlier.request_hash == hash { Ok(earlier.id) } else { Err(reused()) };
    }
    if !unlimited {
        require_room(app, active)?;
    }
    let id = db::jobs::insert(tx, NewJob { job: &job, ..new }).await?;
    db::signal(tx, &[Signal::Decide]).await?;
    Ok(id)
}

/// `active` is how many unfinished jobs a user has.
pub fn require_room(app: &App, active: i64) -> ApiResult<()> {
    let limit = app.settings.active_jobs_per_user;
    if active >= limit {
        let detail = format!("the limit is {limit} active jobs for each user; wait for one to finish, or cancel one");
        return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, detail));
    }
    Ok(())
}

pub fn require_allowed_packages(app: &App, job: &Job) -> ApiResult<()> {
    let Some(allowed) = &app.settings.packages else { return Ok(()) };
    let names = allowed.join(", ");
    if job.lock.is_some() {
        return Err(ApiError::forbidden(format!(
            "this server installs only {names}, and a `lock` may name anything; use `packages`"
        )));
    }
    match job.wanted_packages().find(|wanted| !allowed.iter().any(|name| same_package(name, wanted))) {
        Some(package) => Err(ApiError::forbidden(format!("this server does not install {package}; it allows {names}"))),
        None => Ok(()),
    }
}

/// A job that the reader may not see does not exist for them.
pub async fn find(app: &App, visibility: &Visibility, id: i64) -> ApiResult<JobRow> {
    let mut found = db::jobs::list(&app.db, visibility, &Filter { id: Some(id), ..Filter::default() }, 1).await?;
    found.pop().ok_or_else(|| ApiError::not_found("job"))
}

/// The job, if this person may cancel it or run it again.
pub async fn find_own(app: &App, person: &Person, id: i64) -> ApiResult<JobRow> {
    let job = find(app, &person.visibility(), id).await?;
    if person.may_steer(&job.owner, job.issue.as_deref()) {
        return Ok(job);
    }
    Err(ApiError::forbidden("only the job's submitter, its repository's writers and admins may do that"))
}

pub async fn view(app: &App, visibility: &Visibility, id: i64) -> ApiResult<JobView> {
    view_of(app, visibility, find(app, visibility, id).await?).await
}

pub async fn view_of(app: &App, visibility: &Visibility, row: JobRow) -> ApiResult<JobView> {
    let mut job = views(app, vec![row]).await?.pop().ok_or_else(|| ApiError::not_found("job"))?;
    if let Some(report) = job.report.as_ref().or(job.report_so_far.as_ref()) {
        let answered = Answered { id: job.id, toolchain: &job.toolchain, report };
        job.similar = similar::for_reader(app, &mut *app.db.acquire().await?, &answered, visibility).await?;
    }
    Ok(job)
}

pub async fn views(app: &App, rows: Vec<JobRow>) -> ApiResult<Vec<JobView>> {
    let active: Vec<i64> = rows.iter().filter(|row| row.finished_at.is_none()).map(|row| row.id).collect();
    let (mut in_flight, mut fleet) = (Vec::new(), None);
    if !active.is_empty() {
        in_flight = db::tasks::in_flight(&app.db, &active).await?;
        fleet = Some(app.fleet.get(&mut *app.db.acquire().await?).await?);
    }
    let view = |row: JobRow| {
        let (leased, queued): (Vec<_>, Vec<_>) =
            in_flight.iter().filter(|task| task.job_id == row.id).partition(|task| task.leased);
        let mut job_status: Option<JobStatus> = row.progress.as_deref().map(from_json).transpose()?;
        let report_so_far = job_status.as_mut().and_then(|job_status| job_status.report_so_far.take());
        let (mut progress, waiting_for) =
            job_status.map(|job_status| (job_status.progress, job_status.waiting_for)).unzip();
        let lack = fleet.as_ref().and_then(|fleet| queued.iter().find_map(|task| fleet.lack(&task.requires)));
        let wait = fleet
            .as_ref()
            .and_then(|fleet| fleet.waits.get(&row.id))
            .filter(|_| leased.is_empty() && !queued.is_empty());
        // In steps, so that the job does not seem to change every second.
        let wait_seconds = wait.filter(|seconds| **seconds >= 1.0).map(|seconds| (seconds / 5.0).ceil() * 5.0);
        if let Some(seconds) = progress.as_mut().and_then(|progress| progress.seconds_left.as_mut()) {
            *seconds += wait_seconds.unwrap_or(0.0);
        }
        Ok(JobView {
            report: row.parsed_report()?,
            wait_seconds,
            id: row.id,
            title: db::jobs::title_of(row.title, row.repro.as_deref(), &row.toolchain),
            state: match row.finished_at {
                Some(_) => JobState::Finished,
                None if row.started_at.is_some() || !leased.is_empty() => JobState::Running,
                None => JobState::Queued,
            },
            url: page_url(app, row.id),
            toolchain: row.toolchain,
            good: row.good,
            bad: row.bad,
            issue: row.issue,
            submitter: row.submitter,
            created_at: row.created_at,
            finished_at: row.finished_at,
            progress,
            doing: leased
                .iter()
                .map(|task| from_json::<Task>(&task.spec).map(|task| task.to_string()))
                .collect::<Result<_, _>>()?,
            waiting_for: waiting_for.flatten().or(lack),
            queue_position: queued.iter().filter_map(|task| task.place).min().filter(|_| leased.is_empty()),
            disputed_by: row.disputed_by,
            report_so_far,
            watch: row.watch_id,
            similar: Vec::new(),
        })
    };
    rows.into_iter().map(view).collect()
}
