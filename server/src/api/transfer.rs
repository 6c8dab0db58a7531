//! Builds on their way between workers. A lease reaches only the builds of its own task, and their bases.

use axum::Json;
use axum::body::Body;
use axum::extract::{FromRequestParts, Path, Query, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use bisectrix_engine::task::{Task, build_name};
use bisectrix_protocol::work::{Chain, Place, StoredBuild, Upload};
use serde::Deserialize;

use super::whole_build;
use super::work::lease_is_over;
use crate::artifacts::store_object;
use crate::db::artifacts::{Artifact, BuildOrigin};
use crate::db::tasks::Fence;
use crate::problem::{ApiError, ApiResult};
use crate::{App, db};

/// A build that the lease may reach.
pub struct Granted {
    key: String,
    origin: BuildOrigin,
    fence: Fence,
    /// The key of the build that the lease was offered as a base.
    base: Option<String>,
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
        let is_upload = parts.method == "PUT" || parts.method == "POST";
        let needed = scope.task.needed_builds().into_iter().find(|layer| layer.build == key).filter(|_| !is_upload);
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
            fence,
            base: scope.base.clone(),
            origin: BuildOrigin {
                recipe: db::artifacts::recipe_of(&toolchain),
                revision,
                builder: scope.builder.clone(),
            },
        })
    }
}

impl Granted {
    async fn chain(&self, app: &App) -> ApiResult<Vec<Artifact>> {
        let chain = db::artifacts::chain(&app.queue_db, &self.key, &self.origin.recipe).await?;
        let is_own = chain.first().is_some_and(|build| build.revision == db::storable(&self.origin.revision));
        Ok(if is_own { chain } else { Vec::new() })
    }

    /// The build itself, one of its bases, or one of the chain that the lease was offered.
    async fn link(&self, app: &App, key: Option<&String>) -> ApiResult<Option<Artifact>> {
        let mut links = self.chain(app).await?;
        if let Some(base) = &self.base {
            links.extend(db::artifacts::chain(&app.queue_db, base, &self.origin.recipe).await?);
        }
        Ok(links.into_iter().find(|link| link.key == *key.unwrap_or(&self.key)))
    }
}

#[derive(Deserialize)]
pub struct Wanted {
    /// The worker can apply differences.
    #[serde(default)]
    deltas: bool,
    link: Option<String>,
    /// Keeps a late complaint from condemning the build that replaced the damaged one.
    hash: Option<String>,
}

pub async fn describe(State(app): State<App>, build: Granted, Query(wanted): Query<Wanted>) -> ApiResult<Json<Chain>> {
    let mut chain = build.chain(&app).await?;
    if chain.len() > 1 && !wanted.deltas {
        // It goes on if the worker tires of waiting, and the worker's next try finds it done.
        tokio::spawn(whole_build::store(app.clone(), build.key.clone(), build.origin.recipe.clone()))
            .await
            .map_err(anyhow::Error::from)??;
        chain = build.chain(&app).await?;
    }
    db::artifacts::describe(chain).map(Json).ok_or_else(|| ApiError::not_found("build"))
}

pub async fn offer_base(State(app): State<App>, build: Granted, Json(place): Json<Place>) -> ApiResult<Json<Chain>> {
    let none = || ApiError::not_found("base");
    let base = db::artifacts::nearest_base(&app.queue_db, &build.origin, &place).await?.ok_or_else(none)?;
    db::tasks::offer_base(&app.queue_db, build.fence, &base).await?;
    let chain = db::artifacts::chain(&app.queue_db, &base, &build.origin.recipe).await?;
    db::artifacts::describe(chain).map(Json).ok_or_else(none)
}

pub async fn download(State(app): State<App>, build: Granted, Query(wanted): Query<Wanted>) -> ApiResult<Body> {
    let link = build.link(&app, wanted.link.as_ref()).await?.ok_or_else(|| ApiError::not_found("build"))?;
    app.store.get(&link.object).await
}

pub async fn upload(State(app): State<App>, build: Granted, body: Body) -> ApiResult<Json<Upload>> {
    let (_, hash) = store_object(&app, &build.key, &build.origin, body).await?;
    Ok(Json(Upload { hash }))
}

pub async fn confirm(State(app): State<App>, build: Granted, Json(stored): Json<StoredBuild>) -> ApiResult<StatusCode> {
    if stored.base.is_some() && stored.base != build.base {
        return Err(ApiError::forbidden("this base was not offered to the lease"));
    }
    db::artifacts::confirm(&app.queue_db, &build.key, &build.origin, &stored).await?;
    app.signals.store_grew.notify_one();
    Ok(StatusCode::NO_CONTENT)
}

pub async fn mark_for_deletion(
    State(app): State<App>,
    build: Granted,
    Query(damaged): Query<Wanted>,
) -> ApiResult<StatusCode> {
    let link = build.link(&app, damaged.link.as_ref()).await?;
    if let Some(Artifact { object, .. }) = link.filter(|link| damaged.hash.as_ref() == Some(&link.build.hash)) {
        tracing::warn!(object, "a stored build is damaged, and will be made again");
        db::artifacts::mark_for_deletion(&app.queue_db, &object).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}
