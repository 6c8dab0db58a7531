//! The worker's line to the server.

use std::time::{Duration, Instant};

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
    let passes =
        status.is_server_error() || [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status);
    Err(if passes { CallError::Unreachable(detail) } else { CallError::Refused(status, detail) })
}

/// Repeats a call for as long as the server is away, up to `patience`.
pub async fn persist<T, Call: Future<Output = Result<T, CallError>>>(
    patience: Duration,
    call: impl Fn() -> Call,
) -> Result<T, CallError> {
    let (started, mut pause) = (Instant::now(), Duration::from_millis(100));
    loop {
        match call().await {
            Err(CallError::Unreachable(why)) if started.elapsed() < patience => {
                tracing::warn!("cannot reach the server, and will try again: {why}");
                tokio::time::sleep(pause.mul_f64(rand::random_range(0.5..1.0))).await;
                pause = (pause * 2).min(Duration::from_secs(3));
            }
            answer => return answer,
        }
    }
}
