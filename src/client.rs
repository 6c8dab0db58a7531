//! Calls to the REST API.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use bisectrix_engine::input::InputError;
use bisectrix_protocol::api::Problem;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;

use crate::arguments::Server;
use crate::home::setting;

pub struct Client {
    http: reqwest::Client,
    server: String,
    token: Option<String>,
}

impl Server {
    pub fn base(&self) -> String {
        self.server.as_str().trim_end_matches('/').to_owned()
    }
}

impl Client {
    pub fn new(server: &Server) -> Result<Self> {
        let http =
            reqwest::Client::builder().connect_timeout(Duration::from_secs(15)).read_timeout(Duration::from_secs(60));
        let token = setting("BISECTRIX_TOKEN").or_else(|| setting("BISECTRIX_ADMIN_TOKEN"));
        Ok(Client { http: http.build()?, server: server.base(), token })
    }

    pub fn with_token(self, token: &str) -> Self {
        Client { token: Some(token.to_owned()), ..self }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}/api/v1{path}", self.server));
        self.token.iter().fold(request, RequestBuilder::bearer_auth)
    }

    /// A refusal that the user can mend is an [`InputError`].
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let unreachable = || format!("cannot reach {}; start `bisectrix serve`, or set BISECTRIX_URL", self.server);
        let reply = request.send().await.with_context(unreachable)?;
        let status = reply.status();
        if status.is_success() {
            return Ok(reply);
        }
        let detail = reply
            .json::<Problem>()
            .await
            .map_or_else(|_| format!("the server answered {status}"), |problem| problem.detail);
        match status {
            StatusCode::UNAUTHORIZED if self.token.is_none() => {
                Err(InputError("this needs a token; set BISECTRIX_TOKEN".into()).into())
            }
            _ if status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS => Err(InputError(detail).into()),
            _ => bail!(detail),
        }
    }

    pub async fn call<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        self.send(request)
            .await?
            .json()
            .await
            .with_context(|| format!("{} did not answer as Bisectrix does", self.server))
    }
}
