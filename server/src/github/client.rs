//! Calls to GitHub. octocrab does the transport and an App's authentication. Answers are read
//! into small types of our own, because its models refuse some that GitHub really sends.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Context;
use axum::http::{Method, Request, StatusCode, header};
use chrono::{DateTime, Utc};
use futures::future::ready;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use octocrab::service::middleware::retry::RetryConfig;
use octocrab::{Octocrab, OctocrabBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::refusal::{CallError, Silence};
use super::{Credentials, IssueName, Settings};

const TIME_TO_ANSWER: Duration = Duration::from_secs(15);
/// Bounds the reading of a list that is too long to be of use.
const MOST_PAGES: usize = 30;
const MOST_REDIRECTS: usize = 3;

pub type Called<T> = Result<T, CallError>;

#[derive(Debug, Clone, Deserialize)]
pub struct User {
    pub id: i64,
    pub login: String,
    #[serde(rename = "type", default)]
    pub kind: String,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Comment {
    pub id: i64,
    pub body: Option<String>,
    pub user: Option<User>,
    pub created_at: Option<DateTime<Utc>>,
    pub updated_at: Option<DateTime<Utc>>,
}

pub struct Reply {
    pub body: Value,
    /// The route of the next page.
    pub next: Option<String>,
}

pub struct Github {
    root: Octocrab,
    api_url: String,
    pub credentials: Credentials,
    installations: Mutex<HashMap<String, Octocrab>>,
    silence: Mutex<Silence>,
}

impl Reply {
    pub fn read<T: DeserializeOwned>(self) -> Called<T> {
        serde_json::from_value(self.body)
            .map_err(|error| CallError::Unavailable(format!("its answer has an unknown form: {error}")))
    }
}

/// A client for `base`. octocrab's own retries are off, since they would repeat a POST and with it a comment.
pub fn connect(base: &str, credentials: &Credentials) -> anyhow::Result<Octocrab> {
    let builder = OctocrabBuilder::default().base_uri(base).with_context(|| format!("{base} is not a URL"))?;
    let builder = builder.add_retry_config(RetryConfig::None);
    let builder = match (&credentials.app, &credentials.token) {
        (Some((id, key)), _) => builder
            .app_from_rsa_pem((*id).into(), key)
            .context("the App's private key is not an RSA key in PEM form")?,
        (None, Some(token)) => builder.personal_token(token.clone()),
        (None, None) => builder,
    };
    // octocrab's own transport takes no proxy. reqwest would turn a redirected POST into a GET.
    let transport = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(TIME_TO_ANSWER);
    Ok(builder.build_with_reqwest(transport.build()?)?)
}

/// `base` is the client's own. A link that leaves it is never followed, since the credentials would go along.
pub async fn send(client: &Octocrab, base: &str, method: Method, route: &str, body: Option<&Value>) -> Called<Reply> {
    let request = Request::builder().method(method).uri(route).header(header::ACCEPT, "application/json");
    let response = client.execute(client.build_request(request, body)?).await?;
    let (status, headers) = (response.status(), response.headers().clone());
    let body: Value = serde_json::from_str(&client.body_to_string(response).await?).unwrap_or_default();
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let own_route = |url: &str| url.strip_prefix(base).filter(|route| route.starts_with('/')).map(str::to_owned);
    if let Some(route) = text(header::LOCATION).and_then(own_route).filter(|_| status.is_redirection()) {
        return Err(CallError::Moved(route));
    }
    if !status.is_success() {
        let details = body["errors"].as_array().map_or(&[][..], Vec::as_slice);
        return Err(CallError::of_reply(status, &headers, body["message"].as_str().unwrap_or_default(), details));
    }
    let next = text(header::LINK).and_then(|links| links.split(',').find(|link| link.contains("rel=\"next\"")));
    Ok(Reply { body, next: next.and_then(|link| own_route(link.split(['<', '>']).nth(1)?)) })
}

/// Repeats a call wherever it is redirected to, as every call about a renamed repository is.
pub async fn follow<Call: Future<Output = Called<Reply>>>(route: &str, call: impl Fn(String) -> Call) -> Called<Reply> {
    let mut reply = call(route.to_owned()).await;
    for _ in 0..MOST_REDIRECTS {
        let Err(CallError::Moved(route)) = reply else { break };
        reply = call(route).await;
    }
    reply
}

impl Github {
    pub fn new(settings: &Settings, credentials: Credentials) -> anyhow::Result<Self> {
        let (root, api_url) = (connect(&settings.api_url, &credentials)?, settings.api_url.clone());
        Ok(Github { root, api_url, credentials, installations: Mutex::default(), silence: Mutex::default() })
    }

    async fn send(&self, client: &Octocrab, method: Method, route: &str, body: Option<&Value>) -> Called<Reply> {
        let wait = self.silence.lock().map_or(Duration::ZERO, |silence| silence.left(Instant::now()));
        if !wait.is_zero() {
            return Err(CallError::Limited(wait));
        }
        let mut reply = send(client, &self.api_url, method, route, body).await;
        if let (Err(CallError::Limited(wait)), Ok(mut silence)) = (&mut reply, self.silence.lock()) {
            *wait = silence.keep(*wait, Instant::now());
        }
        reply
    }

    /// A call as the App itself.
    pub async fn call_as_app(&self, method: Method, route: &str) -> Called<Reply> {
        let method = &method;
        follow(route, |route| async move { self.send(&self.root, method.clone(), &route, None).await }).await
    }

    /// A call with the rights that the bot has in `repository`.
    pub async fn call(&self, repository: &str, method: Method, route: &str, body: Option<&Value>) -> Called<Reply> {
        let method = &method;
        follow(route, |route| async move { self.call_once(repository, method.clone(), &route, body).await }).await
    }

    /// The same, but a redirect is left to the caller.
    pub async fn call_once(
        &self,
        repository: &str,
        method: Method,
        route: &str,
        body: Option<&Value>,
    ) -> Called<Reply> {
        if self.credentials.app.is_none() {
            return self.send(&self.root, method, route, body).await;
        }
        let known = self.installations.lock().ok().and_then(|known| known.get(repository).cloned());
        let client = match known {
            Some(client) => client,
            None => self.installation(repository).await?,
        };
        let reply = self.send(&client, method, route, body).await;
        // After a refusal the installation is looked up again, since the App may have been reinstalled.
        if let Ok(mut known) = self.installations.lock() {
            match &reply {
                Err(CallError::Refused(..)) => known.remove(repository),
                _ => known.insert(repository.to_owned(), client),
            };
        }
        reply
    }

    async fn installation(&self, repository: &str) -> Called<Octocrab> {
        let found = match self.call_as_app(Method::GET, &format!("/repos/{repository}/installation")).await {
            Err(CallError::Refused(status @ StatusCode::NOT_FOUND, _)) => {
                return Err(CallError::Refused(status, format!("the App is not installed on {repository}")));
            }
            found => found?,
        };
        let id =
            found.body["id"].as_u64().ok_or_else(|| CallError::Unavailable("the installation has no id".into()))?;
        Ok(self.root.installation(id.into())?)
    }

    pub async fn get(&self, repository: &str, route: &str) -> Called<Reply> {
        self.call(repository, Method::GET, route, None).await
    }

    /// Oldest first.
    pub async fn comments(&self, issue: &IssueName) -> Called<Vec<Comment>> {
        let first = format!("{}/comments?per_page=100", issue.route());
        let pages = pages(first, MOST_PAGES, |route| async move { self.get(&issue.repository, &route).await });
        pages.and_then(|page| ready(page.read::<Vec<Comment>>())).try_concat().await
    }

    /// A comment's `author_association` says nothing of rights, so GitHub is asked.
    pub async fn is_writer(&self, repository: &str, login: &str) -> Called<bool> {
        if !login.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
            return Ok(false);
        }
        match self.get(repository, &format!("/repos/{repository}/collaborators/{login}/permission")).await {
            Ok(reply) => Ok(matches!(reply.body["permission"].as_str(), Some("admin" | "write"))),
            Err(CallError::Refused(StatusCode::NOT_FOUND, _)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// A repository counts as private unless GitHub says otherwise.
    pub async fn may_be_private(&self, issue: &IssueName) -> bool {
        let found = self.get(&issue.repository, &format!("/repos/{}", issue.repository)).await;
        !found.is_ok_and(|repository| repository.body["private"] == false)
    }
}

impl IssueName {
    pub fn route(&self) -> String {
        format!("/repos/{}/issues/{}", self.repository, self.number)
    }
}

/// Each page of a list, up to `most` of them.
pub fn pages<Fetch: Future<Output = Called<Reply>>>(
    first: String,
    most: usize,
    fetch: impl Fn(String) -> Fetch,
) -> impl Stream<Item = Called<Reply>> {
    let turn = move |next: Option<String>| {
        let fetching = next.map(&fetch);
        async move {
            let Some(fetching) = fetching else { return Ok(None) };
            let mut page = fetching.await?;
            let next = page.next.take();
            Ok(Some((page, next)))
        }
    };
    stream::try_unfold(Some(first), turn).take(most)
}
