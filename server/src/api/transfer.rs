//! Builds on their way between workers. A lease reaches only the builds of its own task.

use axum::Json;
use axum::body::Body;
use axum::extract::{FromRequestParts, Path, Query, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use bisectrix_engine::task::{Task, build_name};
use bisectrix_protocol::work::{StoredBuild, Upload};
use serde::Deserialize;

use super::work::lease_is_over;
use crate::db::artifacts::Shelf;
use crate::db::tasks::Fence;
use crate::problem::{ApiError, ApiResult};
use crate::{App, db};

pub struct Granted {
    key: String,
    shelf: Shelf,
}

impl FromRequestParts<App> for Granted {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> ApiResult<Self> {
        let fence = Fence::from_request_parts(parts, app).await?;
        let path = Path::<(i64, i32, String)>::from_request_parts(parts, app).await;
        let key = path
            .map(|Path((_, _, key))| key)
            .ok()
            .filter(|key| key.len() <= 64 && key.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let key = key.ok_or_else(|| ApiError::not_found("build"))?;
        let scope = db::tasks::scope(&app.queue_db, fence).await?.ok_or_else(lease_is_over)?;
        let needed =
            scope.task.needed_builds().iter().find(|layer| layer.build == key).filter(|_| parts.method != "PUT");
        let (layer, revision) = match (needed, &scope.task) {
            (Some(layer), _) => (&layer.name, build_name(&layer.revision, &layer.pins)),
            (None, Task::Build(build)) => {
                (build.layer.as_ref().unwrap_or(&scope.job.toolchain.name), build_name(&build.revision, &build.pins))
            }
            _ => return Err(ApiError::forbidden("this build is not the lease's own")),
        };
        let toolchain = scope.job.layer(layer).ok_or_else(|| ApiError::not_found("layer"))?;
        Ok(Granted {
            key,
            shelf: Shelf { recipe: db::artifacts::recipe_of(&toolchain), revision, builder: scope.builder.clone() },
        })
    }
}

impl Granted {
    async fn find(&self, app: &App) -> ApiResult<(String, StoredBuild)> {
        db::artifacts::find(&app.queue_db, &self.key, &self.shelf).await?.ok_or_else(|| ApiError::not_found("build"))
    }
}

pub async fn describe(State(app): State<App>, build: Granted) -> ApiResult<Json<StoredBuild>> {
    Ok(Json(build.find(&app).await?.1))
}

pub async fn download(State(app): State<App>, build: Granted) -> ApiResult<Body> {
    app.store.get(&build.find(&app).await?.0).await
}

pub async fn upload(State(app): State<App>, build: Granted, body: Body) -> ApiResult<Json<Upload>> {
    let object = format!("{}-{:016x}.tar.zst", build.key, rand::random::<u64>());
    db::artifacts::begin(&app.queue_db, &object, &build.key, &build.shelf).await?;
    let (hash, bytes) = app.store.put(&object, body, app.settings.store_bytes).await?;
    db::artifacts::uploaded(&app.queue_db, &object, &hash, bytes).await?;
    Ok(Json(Upload { hash }))
}

pub async fn confirm(State(app): State<App>, build: Granted, Json(stored): Json<StoredBuild>) -> ApiResult<StatusCode> {
    db::artifacts::confirm(&app.queue_db, &build.key, &build.shelf, &stored).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
pub struct Damaged {
    /// Keeps a late complaint from condemning the build that replaced the damaged one.
    hash: String,
}

pub async fn condemn(State(app): State<App>, build: Granted, Query(damaged): Query<Damaged>) -> ApiResult<StatusCode> {
    if let Some((object, _)) = db::artifacts::find(&app.queue_db, &build.key, &build.shelf)
        .await?
        .filter(|(_, stored)| stored.hash == damaged.hash)
    {
        tracing::warn!(object, "a stored build is damaged, and will be made again");
        db::artifacts::condemn(&app.queue_db, &object).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}
