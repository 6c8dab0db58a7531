//! A job's tasks and their logs.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use bisectrix_protocol::api::TaskView;
use futures::{Stream, StreamExt, stream};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::access::Reader;
use crate::problem::{ApiError, ApiResult};
use crate::{App, db, submission};

/// List a job's builds and runs, oldest first
#[utoipa::path(
    get, path = "/api/v1/jobs/{id}/tasks", tag = "jobs", operation_id = "list_tasks",
    params(("id" = i64, Path)),
    responses((status = 200, body = Vec<TaskView>, description = "The tasks")),
)]
pub async fn tasks(State(app): State<App>, reader: Reader, Path(id): Path<i64>) -> ApiResult<Json<Vec<TaskView>>> {
    submission::find(&app, &reader.visibility(), id).await?;
    Ok(Json(db::tasks::of_job(&app.db, id).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Selection {
    /// Only one trial's logs: a version, or a commit's hash or the start of it.
    revision: Option<String>,
    /// Only this task's log.
    task: Option<i64>,
}

/// Read a job's logs
#[utoipa::path(
    get, path = "/api/v1/jobs/{id}/logs", tag = "jobs", operation_id = "read_logs",
    params(("id" = i64, Path), Selection),
    responses((status = 200, body = String, content_type = "text/plain", description = "Each task's log under a heading")),
)]
pub async fn text(
    State(app): State<App>,
    reader: Reader,
    Path(id): Path<i64>,
    Query(only): Query<Selection>,
) -> ApiResult<Response> {
    submission::find(&app, &reader.visibility(), id).await?;
    let mut tasks = db::tasks::of_job(&app.db, id).await?;
    let is_revision = |task: &TaskView, wanted: &str| {
        task.revision.as_deref().is_some_and(|own| own == wanted || own.len() >= 40 && own.starts_with(wanted))
    };
    tasks.retain(|task| {
        only.task.is_none_or(|id| id == task.id) && only.revision.as_ref().is_none_or(|id| is_revision(task, id))
    });
    if tasks.is_empty() && (only.task.is_some() || only.revision.is_some()) {
        return Err(ApiError::not_found("trial in this job"));
    }
    let logs = stream::iter(tasks.into_iter().filter(|task| task.attempt > 0)).flat_map(move |task| {
        let subject =
            [Some(&task.kind), task.revision.as_ref()].into_iter().flatten().cloned().collect::<Vec<_>>().join(" ");
        let heading = format!("=== task {}: {subject}, on {}\n", task.id, task.worker.as_deref().unwrap_or_default());
        stream::iter([Ok(heading.into_bytes())]).chain(chunks(app.clone(), task.id, task.attempt))
    });
    Ok(([(header::CONTENT_TYPE, "text/plain; charset=utf-8")], Body::from_stream(logs)).into_response())
}

/// Reads a few chunks at a time, so that a slow reader holds neither memory nor a connection.
fn chunks(app: App, task: i64, attempt: i32) -> impl Stream<Item = sqlx::Result<Vec<u8>>> {
    stream::try_unfold(0, move |first| {
        let app = app.clone();
        async move {
            let chunks = db::logs::read(&app.db, task, attempt, first).await?;
            let Some(next) = chunks.last().and_then(|last| last.number.checked_add(1)) else { return Ok(None) };
            Ok(Some((chunks.into_iter().flat_map(|chunk| chunk.bytes).collect(), next)))
        }
    })
}
