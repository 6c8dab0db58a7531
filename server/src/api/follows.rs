//! Toolchains that are built ahead.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::response::Response;
use bisectrix_protocol::follow::{FollowRequest, FollowView};

use super::{created_in, json_body};
use crate::access::{Admin, Person, Reader};
use crate::problem::ApiResult;
use crate::{App, db, follows};

/// List the follows, newest first
#[utoipa::path(
    get, path = "/api/v1/follows", tag = "follows", operation_id = "list_follows",
    responses((status = 200, body = Vec<FollowView>, description = "Those that are going on, and the latest that were stopped")),
)]
pub async fn list(State(app): State<App>, _: Reader) -> ApiResult<Json<Vec<FollowView>>> {
    Ok(Json(db::follows::views(&app.db, None).await?))
}

/// Follow a toolchain: idle workers build its commits before any job needs them
#[utoipa::path(
    post, path = "/api/v1/follows", tag = "follows", operation_id = "start_follow",
    request_body = FollowRequest,
    responses((status = 201, body = FollowView, description = "The follow")),
)]
pub async fn create(State(app): State<App>, _: Admin, person: Person, body: Bytes) -> ApiResult<Response> {
    let follow = follows::start(&app, &person.name, json_body(&body)?).await?;
    Ok(created_in("follows", follow.id, follow))
}

/// Read a follow
#[utoipa::path(
    get, path = "/api/v1/follows/{id}", tag = "follows", operation_id = "get_follow",
    params(("id" = i64, Path)),
    responses((status = 200, body = FollowView, description = "The follow")),
)]
pub async fn get(State(app): State<App>, _: Reader, Path(id): Path<i64>) -> ApiResult<Json<FollowView>> {
    Ok(Json(follows::view(&app, id).await?))
}

/// Stop a follow
///
/// Its builds stay in the store until their room is needed.
#[utoipa::path(
    post, path = "/api/v1/follows/{id}/stop", tag = "follows", operation_id = "stop_follow",
    params(("id" = i64, Path)),
    responses((status = 200, body = FollowView, description = "The stopped follow")),
)]
pub async fn stop(State(app): State<App>, _: Admin, Path(id): Path<i64>) -> ApiResult<Json<FollowView>> {
    Ok(Json(follows::stop(&app, id).await?))
}
