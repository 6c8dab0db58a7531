//! Submitting, reading and steering jobs.

use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use bisectrix_engine::job::{Explain, JobRequest};
use bisectrix_engine::report::Outcome;
use bisectrix_protocol::api::{ExplainRequest, JobPage, JobState, JobView};
use futures::{Stream, StreamExt, stream};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{created_in, json_body, optional_json_body};
use crate::access::{Person, Reader};
use crate::db::jobs::{Filter, Visibility};
use crate::problem::{ApiError, ApiResult};
use crate::reopening::Further;
use crate::{App, db, scheduler, submission};

const LARGEST_PAGE: i64 = 200;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
    #[param(minimum = 1, maximum = 200, default = 50)]
    limit: Option<i64>,
    #[param(inline)]
    state: Option<JobState>,
    #[param(inline)]
    outcome: Option<Outcome>,
    toolchain: Option<String>,
    /// As `owner/repo#12`.
    issue: Option<String>,
}

/// List jobs, newest first
#[utoipa::path(
    get, path = "/api/v1/jobs", tag = "jobs", operation_id = "list_jobs",
    params(Listing),
    responses((status = 200, body = JobPage, description = "A page of jobs")),
)]
pub async fn list(State(app): State<App>, reader: Reader, Query(query): Query<Listing>) -> ApiResult<Json<JobPage>> {
    let limit = query.limit.unwrap_or(50);
    if !(1..=LARGEST_PAGE).contains(&limit) {
        return Err(ApiError::invalid(format!("`limit` must be from 1 to {LARGEST_PAGE}")));
    }
    let before = query.cursor.map(|cursor| cursor.parse()).transpose();
    let before = before.map_err(|_| ApiError::invalid("`cursor` must be the `next_cursor` of an earlier page"))?;
    let outcome = query.outcome.map(|outcome| outcome.as_str().to_owned());
    let filter = Filter {
        before,
        state: query.state,
        toolchain: query.toolchain,
        outcome,
        issue: query.issue,
        ..Filter::default()
    };
    let mut rows = db::jobs::list(&app.db, &reader.visibility(), &filter, limit + 1).await?;
    let has_more = rows.len() as i64 > limit;
    rows.truncate(limit as usize);
    let next_cursor = rows.last().filter(|_| has_more).map(|last| last.id.to_string());
    Ok(Json(JobPage { jobs: submission::views(&app, rows).await?, next_cursor }))
}

async fn created(app: &App, person: &Person, id: i64) -> ApiResult<Response> {
    let job = submission::view(app, &person.visibility(), id).await?;
    Ok(created_in("jobs", id, job))
}

/// Submit a job
#[utoipa::path(
    post, path = "/api/v1/jobs", tag = "jobs", operation_id = "submit_job",
    request_body = JobRequest,
    params(("Idempotency-Key" = Option<String>, Header, nullable = false, description = "Sending the same job with the same key again returns the first")),
    responses((status = 201, body = JobView, description = "The job")),
)]
pub async fn create(State(app): State<App>, person: Person, headers: HeaderMap, body: Bytes) -> ApiResult<Response> {
    let key = headers.get("idempotency-key").filter(|key| !key.is_empty());
    let unusable = || ApiError::invalid("an Idempotency-Key is up to 255 ASCII characters");
    let key = key.map(|key| key.to_str().ok().filter(|key| key.len() <= 255).ok_or_else(unusable)).transpose()?;
    let id = submission::submit(&app, &person, json_body(&body)?, key).await?;
    created(&app, &person, id).await
}

/// Read a job, with its report once it has finished
#[utoipa::path(
    get, path = "/api/v1/jobs/{id}", tag = "jobs", operation_id = "get_job",
    params(("id" = i64, Path)),
    responses((status = 200, body = JobView, description = "The job")),
)]
pub async fn get(State(app): State<App>, reader: Reader, Path(id): Path<i64>) -> ApiResult<Json<JobView>> {
    Ok(Json(submission::view(&app, &reader.visibility(), id).await?))
}

/// Cancel a job
///
/// A job that has finished is left as it is.
#[utoipa::path(
    post, path = "/api/v1/jobs/{id}/cancel", tag = "jobs", operation_id = "cancel_job",
    params(("id" = i64, Path)),
    responses((status = 200, body = JobView, description = "The finished job")),
)]
pub async fn cancel(State(app): State<App>, person: Person, Path(id): Path<i64>) -> ApiResult<Json<JobView>> {
    submission::find_own(&app, &person, id).await?;
    scheduler::cancel(&app, id).await?;
    Ok(Json(submission::view(&app, &person.visibility(), id).await?))
}

/// Run a finished job again, as a new job
#[utoipa::path(
    post, path = "/api/v1/jobs/{id}/retry", tag = "jobs", operation_id = "retry_job",
    params(("id" = i64, Path)),
    responses((status = 201, body = JobView, description = "The new job")),
)]
pub async fn retry(State(app): State<App>, person: Person, Path(id): Path<i64>) -> ApiResult<Response> {
    let earlier = submission::find_own(&app, &person, id).await?;
    created(&app, &person, submission::retry(&app, &person, &earlier).await?).await
}

/// Work out more of a finished job's diagnosis
///
/// The job runs again until that is done, and meanwhile has its answer in `report_so_far`. The body may be left out.
#[utoipa::path(
    post, path = "/api/v1/jobs/{id}/explain", tag = "jobs", operation_id = "explain_job",
    params(("id" = i64, Path)),
    request_body = Option<ExplainRequest>,
    responses((status = 200, body = JobView, description = "The job")),
)]
pub async fn explain(
    State(app): State<App>,
    person: Person,
    Path(id): Path<i64>,
    body: Bytes,
) -> ApiResult<Json<JobView>> {
    let request: ExplainRequest = optional_json_body(&body)?;
    submission::reopen(&app, &person, id, &Further::Explain(request.explain.unwrap_or_else(Explain::all))).await?;
    Ok(Json(submission::view(&app, &person.visibility(), id).await?))
}

/// Go on from a finished job's guilty release into its commits
///
/// It is for a job whose `depth` was `release`. The job keeps its evidence, and runs again.
#[utoipa::path(
    post, path = "/api/v1/jobs/{id}/continue", tag = "jobs", operation_id = "continue_job",
    params(("id" = i64, Path)),
    responses((status = 200, body = JobView, description = "The job")),
)]
pub async fn continue_into_commits(
    State(app): State<App>,
    person: Person,
    Path(id): Path<i64>,
) -> ApiResult<Json<JobView>> {
    submission::reopen(&app, &person, id, &Further::IntoCommits).await?;
    Ok(Json(submission::view(&app, &person.visibility(), id).await?))
}

/// Read a finished job's report as an issue for the toolchain's own tracker
#[utoipa::path(
    get, path = "/api/v1/jobs/{id}/report.md", tag = "jobs", operation_id = "get_markdown",
    params(("id" = i64, Path)),
    responses((status = 200, content_type = "text/plain", body = String, description = "Markdown")),
)]
pub async fn markdown(State(app): State<App>, reader: Reader, Path(id): Path<i64>) -> ApiResult<String> {
    submission::markdown(&app, &reader.visibility(), id).await
}

/// Read a job as a job file that holds its own files
#[utoipa::path(
    get, path = "/api/v1/jobs/{id}/bisect.toml", tag = "jobs", operation_id = "get_job_file",
    params(("id" = i64, Path)),
    responses((status = 200, content_type = "text/plain", body = String, description = "TOML")),
)]
pub async fn file(State(app): State<App>, reader: Reader, Path(id): Path<i64>) -> ApiResult<String> {
    submission::find(&app, &reader.visibility(), id).await?;
    Ok(db::jobs::load(&app.db, id).await?.to_toml())
}

/// Mark a job's answer as wrong
#[utoipa::path(
    post, path = "/api/v1/jobs/{id}/dispute", tag = "jobs", operation_id = "dispute_job",
    params(("id" = i64, Path)),
    responses((status = 200, body = JobView, description = "The job")),
)]
pub async fn dispute(State(app): State<App>, person: Person, Path(id): Path<i64>) -> ApiResult<Json<JobView>> {
    submission::dispute(&app, &person, id).await?;
    Ok(Json(submission::view(&app, &person.visibility(), id).await?))
}

/// Follow a job as it changes
///
/// Each event holds the whole job as JSON: the first at once, then one for each change. The stream ends when the job has.
#[utoipa::path(
    get, path = "/api/v1/jobs/{id}/events", tag = "jobs", operation_id = "follow_job",
    params(("id" = i64, Path)),
    responses((status = 200, content_type = "text/event-stream", description = "Server-sent events")),
)]
pub async fn events(State(app): State<App>, reader: Reader, Path(id): Path<i64>) -> ApiResult<Response> {
    submission::find(&app, &reader.visibility(), id).await?;
    let events = changes(app, reader.visibility(), id).map(|job| Event::default().json_data(job));
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}

/// The job as it is, and again whenever it differs. It ends early if the server or its database goes away.
pub fn changes(app: App, visibility: Visibility, id: i64) -> impl Stream<Item = JobView> {
    let stopping = app.stopping.clone().cancelled_owned();
    let start = (app.signals.jobs.subscribe(), None::<JobView>);
    let changes = stream::unfold(start, move |(mut signals, last)| {
        let (app, visibility) = (app.clone(), visibility.clone());
        async move {
            if last.as_ref().is_some_and(|last| last.state == JobState::Finished) {
                return None;
            }
            loop {
                if last.is_some() {
                    let signalled = async { while !matches!(signals.recv().await, Ok(job) if job == id) {} };
                    // Leasing a task sends no signal.
                    let _ = tokio::time::timeout(Duration::from_secs(1), signalled).await;
                }
                let job = submission::view(&app, &visibility, id).await.ok()?;
                if last.as_ref() != Some(&job) {
                    return Some((job.clone(), (signals, Some(job))));
                }
            }
        }
    });
    changes.take_until(stopping)
}
