//! The service itself: its workers, toolchains and tokens.

use std::collections::BTreeSet;
use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use bisectrix_engine::task::Task;
use bisectrix_protocol::api::{RecentTask, TokenRequest, TokenView, ToolchainView, WorkerTask, WorkerView};

use super::json_body;
use crate::access::{Admin, Reader};
use crate::db::done_tasks::DoneTask;
use crate::db::jobs::Visibility;
use crate::problem::{ApiError, ApiResult};
use crate::signals::Signal;
use crate::{App, db};

/// A worker that vanished stays in the list this long.
const LISTED_FOR: Duration = Duration::from_secs(3600);
const RECENT_TASKS: i64 = 5;

/// List the workers
#[utoipa::path(
    get, path = "/api/v1/workers", tag = "service", operation_id = "list_workers",
    responses((status = 200, body = Vec<WorkerView>, description = "Workers heard from in the last hour")),
)]
pub async fn workers(State(app): State<App>, reader: Reader) -> ApiResult<Json<Vec<WorkerView>>> {
    Ok(Json(worker_views(&app, &reader.visibility()).await?))
}

pub async fn worker_views(app: &App, visibility: &Visibility) -> ApiResult<Vec<WorkerView>> {
    let (workers, leased) = (db::workers::list(&app.db, LISTED_FOR).await?, db::tasks::leased(&app.db).await?);
    let ids: Vec<i64> = workers.iter().map(|worker| worker.id).collect();
    let done = db::done_tasks::latest(&app.db, &ids, RECENT_TASKS).await?;
    let describe = |lease: &db::tasks::Leased| match db::from_json::<Task>(&lease.spec) {
        Ok(task) if lease.is_follow => WorkerTask { job: None, doing: format!("{task}, for a follow") },
        Ok(task) if visibility.covers(lease.private, &lease.owner, lease.issue.as_deref()) => {
            WorkerTask { job: Some(lease.job_id), doing: task.to_string() }
        }
        _ => WorkerTask { job: None, doing: "a private job".into() },
    };
    let view = |worker: db::workers::WorkerRow| WorkerView {
        id: worker.id,
        labels: worker
            .hello
            .slots
            .into_iter()
            .flat_map(|slot| slot.labels)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect(),
        name: worker.hello.name,
        version: worker.hello.version,
        platform: worker.hello.platform,
        gpus: worker.hello.gpus,
        connected: worker.connected,
        draining: worker.draining,
        sickness: worker.sickness,
        last_seen: worker.last_seen,
        tasks: leased.iter().filter(|lease| lease.worker_id == worker.id).map(describe).collect(),
        load: worker.usage.load,
        cores: worker.usage.cores,
        free_disk_bytes: worker.usage.free_disk_bytes,
        recent_tasks: done
            .iter()
            .filter(|task| task.worker_id == worker.id)
            .map(|task| recent(task, visibility))
            .collect(),
    };
    Ok(workers.into_iter().map(view).collect())
}

fn recent(done: &DoneTask, visibility: &Visibility) -> RecentTask {
    let (doing, started_at, seconds) = ("a private job".to_owned(), done.started_at, done.seconds);
    let hidden = RecentTask { id: None, job: None, title: None, doing, result: None, started_at, seconds };
    match db::from_json::<Task>(&done.spec) {
        Ok(task) if done.is_follow => {
            RecentTask { doing: format!("{task}, for a follow"), result: done.result.clone(), ..hidden }
        }
        Ok(task) if visibility.covers(done.private, &done.owner, done.issue.as_deref()) => RecentTask {
            id: Some(done.id),
            job: Some(done.job_id),
            title: Some(db::jobs::title_of(done.title.clone(), done.repro.as_deref(), &done.toolchain)),
            doing: task.to_string(),
            result: done.result.clone(),
            ..hidden
        },
        _ => hidden,
    }
}

/// Drain a worker: it finishes its tasks and is given no more
#[utoipa::path(
    post, path = "/api/v1/workers/{id}/drain", tag = "service", operation_id = "drain_worker",
    params(("id" = i64, Path)),
    responses((status = 204, description = "It is draining")),
)]
pub async fn drain(State(app): State<App>, _: Admin, Path(id): Path<i64>) -> ApiResult<StatusCode> {
    set_draining(&app, id, true).await
}

/// Give a drained worker tasks again
#[utoipa::path(
    delete, path = "/api/v1/workers/{id}/drain", tag = "service", operation_id = "resume_worker",
    params(("id" = i64, Path)),
    responses((status = 204, description = "It takes tasks")),
)]
pub async fn resume(State(app): State<App>, _: Admin, Path(id): Path<i64>) -> ApiResult<StatusCode> {
    set_draining(&app, id, false).await
}

pub async fn set_draining(app: &App, id: i64, draining: bool) -> ApiResult<StatusCode> {
    if !db::workers::set_draining(&app.db, id, draining).await? {
        return Err(ApiError::not_found("worker"));
    }
    db::signal(&app.db, &[Signal::FleetChanged]).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List the toolchains that a job can name
#[utoipa::path(
    get, path = "/api/v1/toolchains", tag = "service", operation_id = "list_toolchains",
    responses((status = 200, body = Vec<ToolchainView>, description = "The toolchains")),
)]
pub async fn toolchains(State(app): State<App>, _: Reader) -> Json<Vec<ToolchainView>> {
    Json(ToolchainView::list(&(app.settings.catalog)()))
}

/// List the tokens
#[utoipa::path(
    get, path = "/api/v1/tokens", tag = "tokens", operation_id = "list_tokens",
    responses((status = 200, body = Vec<TokenView>, description = "The tokens, without their secrets")),
)]
pub async fn tokens(State(app): State<App>, _: Admin) -> ApiResult<Json<Vec<TokenView>>> {
    Ok(Json(db::tokens::list(&app.db).await?))
}

/// Make a token
#[utoipa::path(
    post, path = "/api/v1/tokens", tag = "tokens",
    request_body = TokenRequest,
    responses((status = 201, body = TokenView, description = "The token, with its secret")),
)]
pub async fn create_token(State(app): State<App>, _: Admin, body: Bytes) -> ApiResult<(StatusCode, Json<TokenView>)> {
    Ok((StatusCode::CREATED, Json(new_token(&app, json_body(&body)?).await?)))
}

pub async fn new_token(app: &App, request: TokenRequest) -> ApiResult<TokenView> {
    let name = request.name.as_deref().map(str::trim).filter(|name| !name.is_empty()).unwrap_or(request.role.as_str());
    if name.chars().count() > 100 || name.contains(char::is_control) {
        return Err(ApiError::invalid("a token's name is up to 100 printable characters"));
    }
    Ok(db::tokens::create(&app.db, request.role, name, false).await?)
}

/// Revoke a token
#[utoipa::path(
    post, path = "/api/v1/tokens/{id}/revoke", tag = "tokens",
    params(("id" = i64, Path)),
    responses((status = 200, body = TokenView, description = "The revoked token")),
)]
pub async fn revoke_token(State(app): State<App>, _: Admin, Path(id): Path<i64>) -> ApiResult<Json<TokenView>> {
    db::tokens::revoke(&app.db, id).await?.map(Json).ok_or_else(|| ApiError::not_found("token"))
}
