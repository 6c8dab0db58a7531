//! The worker's calls to the server.

use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};
use bisectrix_protocol::api::Problem;
use bisectrix_protocol::work::ROOT;
use reqwest::{Method, RequestBuilder, Response, StatusCode};

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: String,
    token: String,
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// Worth trying again.
    #[error("cannot reach the server: {0}")]
    Unreachable(String),
    #[error("the server answered {0}: {1}")]
    Refused(StatusCode, String),
    /// The answer could not be saved, which trying again would not mend.
    #[error("cannot save the build: {0}")]
    Disk(std::io::Error),
}

impl CallError {
    pub fn is(&self, status: StatusCode) -> bool {
        matches!(self, CallError::Refused(own, _) if *own == status)
    }
}

impl Client {
    pub fn new(server: &str, token: &str) -> anyhow::Result<Self> {
        let base = format!("{}{ROOT}", server.trim_end_matches('/'));
        Ok(Client { http: crate::host::http_client()?, base, token: token.to_owned() })
    }

    /// A client whose paths start below `path`.
    pub fn under(&self, path: &str) -> Self {
        Client { base: format!("{}{path}", self.base), ..self.clone() }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.base)).bearer_auth(&self.token)
    }

    pub fn post(&self, path: &str) -> RequestBuilder {
        self.request(Method::POST, path)
    }
}

pub async fn send(request: RequestBuilder) -> Result<Response, CallError> {
    let reply =
        request.send().await.map_err(|error| CallError::Unreachable(format!("{:#}", anyhow::Error::from(error))))?;
    let status = reply.status();
    if status.is_success() {
        return Ok(reply);
    }
    let detail = reply.json::<Problem>().await.map_or_else(|_| status.to_string(), |problem| problem.detail);
    let may_pass =
        status.is_server_error() || [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status);
    Err(if may_pass { CallError::Unreachable(detail) } else { CallError::Refused(status, detail) })
}

/// Repeats a call for as long as the server is away, up to `patience`.
pub async fn retry<T, Call: Future<Output = Result<T, CallError>>>(
    patience: Duration,
    call: impl Fn() -> Call,
) -> Result<T, CallError> {
    let pauses = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(50))
        .with_max_delay(Duration::from_millis(1500))
        .with_jitter()
        .without_max_times();
    let started = Instant::now();
    call.retry(pauses)
        .when(|error| matches!(error, CallError::Unreachable(_)) && started.elapsed() < patience)
        .notify(|error, _| tracing::warn!("{error}; trying again"))
        .await
}
