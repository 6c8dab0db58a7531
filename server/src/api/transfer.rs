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
use crate::db::artifacts::{Artifact, BuildOrigin};
use crate::db::tasks::Fence;
use crate::problem::{ApiError, ApiResult};
use crate::{App, db};

/// A build that the lease may reach.
pub struct Granted {
    key: String,
    origin: BuildOrigin,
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
            scope.task.needed_builds().into_iter().find(|layer| layer.build == key).filter(|_| parts.method != "PUT");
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
            origin: BuildOrigin {
                recipe: db::artifacts::recipe_of(&toolchain),
                revision,
                builder: scope.builder.clone(),
            },
        })
    }
}

impl Granted {
    async fn find(&self, app: &App) -> ApiResult<Artifact> {
        db::artifacts::find(&app.queue_db, &self.key, &self.origin).await?.ok_or_else(|| ApiError::not_found("build"))
    }
}

pub async fn describe(State(app): State<App>, build: Granted) -> ApiResult<Json<StoredBuild>> {
    Ok(Json(build.find(&app).await?.build))
}

pub async fn download(State(app): State<App>, build: Granted) -> ApiResult<Body> {
    app.store.get(&build.find(&app).await?.object).await
}

pub async fn upload(State(app): State<App>, build: Granted, body: Body) -> ApiResult<Json<Upload>> {
    let object = format!("{}-{:016x}.tar.zst", build.key, rand::random::<u64>());
    db::artifacts::begin(&app.queue_db, &object, &build.key, &build.origin).await?;
    let (hash, bytes) = app.store.put(&object, body, app.settings.store_bytes).await?;
    db::artifacts::uploaded(&app.queue_db, &object, &hash, bytes).await?;
    Ok(Json(Upload { hash }))
}

pub async fn confirm(State(app): State<App>, build: Granted, Json(stored): Json<StoredBuild>) -> ApiResult<StatusCode> {
    db::artifacts::confirm(&app.queue_db, &build.key, &build.origin, &stored).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
pub struct Damaged {
    /// Keeps a late complaint from condemning the build that replaced the damaged one.
    hash: String,
}

pub async fn mark_for_deletion(
    State(app): State<App>,
    build: Granted,
    Query(damaged): Query<Damaged>,
) -> ApiResult<StatusCode> {
    if let Some(Artifact { object, .. }) = db::artifacts::find(&app.queue_db, &build.key, &build.origin)
        .await?
        .filter(|artifact| artifact.build.hash == damaged.hash)
    {
        tracing::warn!(object, "a stored build is damaged, and will be made again");
        db::artifacts::mark_for_deletion(&app.queue_db, &object).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}
