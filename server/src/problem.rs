//! Errors as `application/problem+json`.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bisectrix_engine::input::InputError;
use bisectrix_protocol::api::Problem;

pub const CONTENT_TYPE: &str = "application/problem+json";

#[derive(Debug)]
pub struct ApiError {
    pub status: StatusCode,
    pub detail: String,
}

pub type ApiResult<T> = Result<T, ApiError>;

impl ApiError {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        ApiError { status, detail: detail.into() }
    }

    pub fn forbidden(detail: impl Into<String>) -> Self {
        ApiError::new(StatusCode::FORBIDDEN, detail)
    }

    pub fn invalid(detail: impl Into<String>) -> Self {
        ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    }

    pub fn not_found(what: &str) -> Self {
        ApiError::new(StatusCode::NOT_FOUND, format!("there is no such {what}"))
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let title = self.status.canonical_reason().unwrap_or_default().to_owned();
        let problem = Problem { title, status: self.status.as_u16(), detail: self.detail };
        let mut response = (self.status, [(header::CONTENT_TYPE, CONTENT_TYPE)], Json(problem)).into_response();
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

impl From<InputError> for ApiError {
    fn from(error: InputError) -> Self {
        ApiError::invalid(error.0)
    }
}

impl From<sqlx::Error> for ApiError {
    fn from(error: sqlx::Error) -> Self {
        const BAD_DATA: &str = "22";
        match error.as_database_error().and_then(|error| error.code()) {
            Some(code) if code.starts_with(BAD_DATA) => {
                ApiError::invalid("the request holds a value that cannot be stored, such as a NUL character")
            }
            _ if crate::db::may_pass(&error) && !matches!(error, sqlx::Error::RowNotFound) => {
                tracing::warn!("the database is unavailable: {error}");
                ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "the database is unavailable; try again")
            }
            _ => anyhow::Error::from(error).into(),
        }
    }
}

impl From<anyhow::Error> for ApiError {
    fn from(error: anyhow::Error) -> Self {
        tracing::error!("{error:#}");
        ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "the server failed; its log says how")
    }
}

impl From<object_store::Error> for ApiError {
    fn from(error: object_store::Error) -> Self {
        if matches!(error, object_store::Error::NotFound { .. }) {
            return ApiError::not_found("build");
        }
        tracing::error!("the artifact store failed: {error}");
        ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "the artifact store failed; the server's log says how")
    }
}

impl From<crate::github::refusal::CallError> for ApiError {
    fn from(error: crate::github::refusal::CallError) -> Self {
        ApiError::new(StatusCode::BAD_GATEWAY, error.to_string())
    }
}
