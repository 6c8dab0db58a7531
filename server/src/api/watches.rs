//! Repros that are run on each new release or commit.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::response::Response;
use bisectrix_engine::input;
use bisectrix_protocol::watch::{WatchOptions, WatchRequest, WatchView};
use serde_json::{Map, Value};

use super::{created_in, json_body, optional_json_body};
use crate::access::{Person, Reader};
use crate::problem::ApiResult;
use crate::{App, watches};

/// List the watches
#[utoipa::path(
    get, path = "/api/v1/watches", tag = "watches", operation_id = "list_watches",
    responses((status = 200, body = Vec<WatchView>, description = "Up to 200: those that are going on, newest first, and then those that were stopped")),
)]
pub async fn list(State(app): State<App>, reader: Reader) -> ApiResult<Json<Vec<WatchView>>> {
    Ok(Json(watches::list(&app, &reader.visibility()).await?))
}

/// Watch a repro
///
/// It is run on each new release or commit. When it changes, a job finds the commit and tells the issue.
#[utoipa::path(
    post, path = "/api/v1/watches", tag = "watches", operation_id = "start_watch",
    request_body = WatchRequest,
    responses((status = 201, body = WatchView, description = "The watch")),
)]
pub async fn create(State(app): State<App>, person: Person, body: Bytes) -> ApiResult<Response> {
    let mut job: Map<String, Value> = json_body(&body)?;
    let options = WatchOptions::KEYS.into_iter().filter_map(|key| job.remove_entry(key)).collect();
    let request =
        WatchRequest { options: input::from_json(Value::Object(options))?, job: input::from_json(job.into())? };
    created(&app, &person, watches::start(&app, &person, request).await?).await
}

/// Watch a job's repro
///
/// The watch has the job's recipe, files and issue. The body may be left out.
#[utoipa::path(
    post, path = "/api/v1/jobs/{id}/watch", tag = "watches", operation_id = "watch_job",
    params(("id" = i64, Path)),
    request_body = Option<WatchOptions>,
    responses((status = 201, body = WatchView, description = "The watch")),
)]
pub async fn create_from_job(
    State(app): State<App>,
    person: Person,
    Path(id): Path<i64>,
    body: Bytes,
) -> ApiResult<Response> {
    created(&app, &person, watches::start_from_job(&app, &person, id, &optional_json_body(&body)?).await?).await
}

async fn created(app: &App, person: &Person, id: i64) -> ApiResult<Response> {
    let watch = watches::view(app, &person.visibility(), id).await?;
    Ok(created_in("watches", id, watch))
}

/// Read a watch, with its history
#[utoipa::path(
    get, path = "/api/v1/watches/{id}", tag = "watches", operation_id = "get_watch",
    params(("id" = i64, Path)),
    responses((status = 200, body = WatchView, description = "The watch")),
)]
pub async fn get(State(app): State<App>, reader: Reader, Path(id): Path<i64>) -> ApiResult<Json<WatchView>> {
    Ok(Json(watches::view(&app, &reader.visibility(), id).await?))
}

/// Stop a watch
///
/// Its history stays, and the job that it was running is cancelled.
#[utoipa::path(
    post, path = "/api/v1/watches/{id}/stop", tag = "watches", operation_id = "stop_watch",
    params(("id" = i64, Path)),
    responses((status = 200, body = WatchView, description = "The stopped watch")),
)]
pub async fn stop(State(app): State<App>, person: Person, Path(id): Path<i64>) -> ApiResult<Json<WatchView>> {
    watches::stop_own(&app, &person, id).await?;
    Ok(Json(watches::view(&app, &person.visibility(), id).await?))
}
