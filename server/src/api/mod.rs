//! The HTTP routes, and the OpenAPI document that is generated from them.

pub mod admin;
mod follows;
pub mod jobs;
mod logs;
mod queue;
mod transfer;
mod watches;
mod whole_build;
mod work;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use bisectrix_engine::input;
use bisectrix_protocol::api::Problem;
use serde::Serialize;
use serde::de::DeserializeOwned;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, ContentBuilder, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use utoipa_swagger_ui::SwaggerUi;

use crate::github::webhook;
use crate::problem::{self, ApiError, ApiResult};
use crate::{App, db};

/// Room for a job's files at their limit, in base64.
pub const MOST_BODY_BYTES: usize = 48 << 20;

#[derive(OpenApi)]
#[openapi(
    info(title = "Bisectrix", description = "Finds the commit or release that broke a GPU kernel."),
    components(schemas(Problem)),
    security(("token" = [])),
)]
struct Document;

pub fn router(app: App) -> Router {
    let (api, mut document) = OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(jobs::list, jobs::create))
        .routes(routes!(jobs::get))
        .routes(routes!(jobs::events))
        .routes(routes!(jobs::cancel))
        .routes(routes!(jobs::retry))
        .routes(routes!(jobs::explain))
        .routes(routes!(jobs::continue_into_commits))
        .routes(routes!(jobs::markdown))
        .routes(routes!(jobs::file))
        .routes(routes!(jobs::dispute))
        .routes(routes!(logs::tasks))
        .routes(routes!(logs::text))
        .routes(routes!(follows::list, follows::create))
        .routes(routes!(follows::get))
        .routes(routes!(follows::stop))
        .routes(routes!(watches::list, watches::create))
        .routes(routes!(watches::create_from_job))
        .routes(routes!(watches::get))
        .routes(routes!(watches::stop))
        .routes(routes!(admin::workers))
        .routes(routes!(admin::drain, admin::resume))
        .routes(routes!(queue::read))
        .routes(routes!(admin::toolchains))
        .routes(routes!(admin::tokens, admin::create_token))
        .routes(routes!(admin::revoke_token))
        .split_for_parts();
    add_common_parts(&mut document);
    api.nest(bisectrix_protocol::work::ROOT, work::router())
        .merge(SwaggerUi::new("/api/docs").url("/api/openapi.json", document))
        .merge(crate::web::router(&app))
        .route("/webhooks/github", post(webhook::receive).layer(DefaultBodyLimit::max(webhook::MOST_BYTES)))
        .route("/healthz", get(health))
        .route("/metrics", get(metrics))
        .layer(DefaultBodyLimit::max(MOST_BODY_BYTES))
        .layer(middleware::from_fn_with_state(app.clone(), around))
        .with_state(app)
}

/// Any route can refuse a request in these ways.
fn add_common_parts(document: &mut openapi::OpenApi) {
    let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", scheme);
    let refusals = [
        ("400", "The request is malformed"),
        ("401", "No token, or an unknown one"),
        ("403", "The token may not do this"),
        ("404", "No such thing, or the caller may not see it"),
        ("409", "The job is not in a state that allows this"),
        ("413", "The body is over the limit"),
        ("422", "The content is not valid"),
        ("429", "Over the limit on requests, active jobs or watches"),
        ("503", "The database is unavailable"),
    ];
    let operations =
        document.paths.paths.values_mut().flat_map(|path| [&mut path.get, &mut path.post, &mut path.delete]);
    for operation in operations.flatten() {
        for (status, meaning) in refusals {
            let content = ContentBuilder::new().schema(Some(Ref::from_schema_name("Problem"))).build();
            let response = ResponseBuilder::new().description(meaning).content(problem::CONTENT_TYPE, content);
            operation.responses.responses.insert(status.into(), response.build().into());
        }
    }
}

/// Refuses a body that announces itself as too large, and words axum's own refusals as problems.
async fn around(State(app): State<App>, request: Request, next: Next) -> Response {
    let (method, path) = (request.method().clone(), request.uri().path().to_owned());
    let is_workers = path.starts_with(bisectrix_protocol::work::ROOT);
    let too_large = || {
        ApiError::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the limit on a request's body is {} MiB", MOST_BODY_BYTES >> 20),
        )
    };
    let length =
        request.headers().get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
    let mut response = match length {
        Some(length) if length > MOST_BODY_BYTES && !is_workers => too_large().into_response(),
        _ => next.run(request).await,
    };

    let status = response.status();
    let is_bare =
        response.headers().get(header::CONTENT_TYPE).is_none_or(|kind| kind.as_bytes().starts_with(b"text/plain"));
    if status.is_client_error() && is_bare {
        let (parts, body) = response.into_parts();
        let text = axum::body::to_bytes(body, 4096).await.unwrap_or_default();
        let detail = if text.is_empty() {
            format!("there is no route {method} {path}")
        } else {
            String::from_utf8_lossy(&text).into()
        };
        let error = if status == StatusCode::PAYLOAD_TOO_LARGE && !is_workers {
            too_large()
        } else {
            ApiError::new(status, detail)
        };
        response = error.into_response();
        response.headers_mut().extend(parts.headers.get(header::ALLOW).map(|methods| (header::ALLOW, methods.clone())));
    }
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    app.metrics.requests.get_or_create(&[("status", status.as_str().to_owned())]).inc();
    tracing::debug!(%method, path, status = status.as_u16(), "request");
    response
}

/// Reads a JSON body whatever its stated type, with the same messages as for a job file.
fn json_body<T: DeserializeOwned>(body: &Bytes) -> ApiResult<T> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let malformed = |error| ApiError::new(StatusCode::BAD_REQUEST, format!("the body is not JSON: {error}"));
    let value: serde_json::Value = serde_json::from_slice(body).map_err(malformed)?;
    if !value.is_object() {
        return Err(ApiError::invalid("the body must be a JSON object"));
    }
    Ok(input::from_json(value)?)
}

fn optional_json_body<T: DeserializeOwned + Default>(body: &Bytes) -> ApiResult<T> {
    if body.is_empty() || body == "null" { Ok(T::default()) } else { json_body(body) }
}

/// The reply to a request that made the item `id` of a collection, such as `jobs`.
fn created_in(collection: &str, id: i64, item: impl Serialize) -> Response {
    (StatusCode::CREATED, [(header::LOCATION, format!("/api/v1/{collection}/{id}"))], Json(item)).into_response()
}

async fn health(State(app): State<App>) -> ApiResult<Json<serde_json::Value>> {
    db::is_up(&app.db).await?;
    Ok(Json(serde_json::json!({ "status": "ok" })))
}

async fn metrics(State(app): State<App>) -> ApiResult<Response> {
    for db::Gauge { name, value } in db::gauges(&app.db).await? {
        app.metrics.levels.iter().filter(|(known, _)| *known == name).for_each(|(_, gauge)| _ = gauge.set(value));
    }
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], app.metrics.text())
        .into_response())
}
