//! Calls to GitHub. octocrab does the transport and an App's authentication. Answers are read
//! into small types of our own, because its models refuse some that GitHub really sends.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Context;
use axum::http::{HeaderMap, Method, Request, StatusCode, header};
use chrono::{DateTime, Utc};
use futures::future::ready;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use octocrab::service::middleware::retry::RetryConfig;
use octocrab::{Octocrab, OctocrabBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Credentials, IssueName, Settings};

const TIME_TO_ANSWER: Duration = Duration::from_secs(15);
/// Bounds the reading of a list that is too long to be of use.
const MOST_PAGES: usize = 30;

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("GitHub's rate limit was reached")]
    Limited(Duration),
    /// With the route that it moved to.
    #[error("it has moved")]
    Moved(String),
    #[error("GitHub answered {0}: {1}")]
    Refused(StatusCode, String),
    #[error("GitHub did not answer: {0}")]
    Unavailable(String),
}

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
    /// Going on past a rate limit can get an App banned.
    silent_until: Mutex<Instant>,
}

impl CallError {
    /// When to try again, if that could help.
    pub fn retry_in(&self, attempts: i32) -> Option<Duration> {
        const MOST_ATTEMPTS: i32 = 30;
        let backoff = (attempts < MOST_ATTEMPTS).then(|| Duration::from_secs(1 << attempts.clamp(0, 12)));
        match self {
            CallError::Limited(wait) => Some(*wait),
            // The operator may yet mend the credentials.
            CallError::Unavailable(_) | CallError::Refused(StatusCode::UNAUTHORIZED, _) => backoff,
            CallError::Moved(_) | CallError::Refused(..) => None,
        }
    }
}

impl Reply {
    pub fn read<T: DeserializeOwned>(self) -> Called<T> {
        serde_json::from_value(self.body)
            .map_err(|error| CallError::Unavailable(format!("its answer has an unknown form: {error}")))
    }
}

/// A client for `base`. octocrab's own retries are off, since they would repeat a POST and with it a comment.
pub fn connect(base: &str, credentials: &Credentials) -> anyhow::Result<Octocrab> {
    let patience = Some(TIME_TO_ANSWER);
    let builder = OctocrabBuilder::default().base_uri(base).with_context(|| format!("{base} is not a URL"))?;
    let builder = builder
        .add_retry_config(RetryConfig::None)
        .set_connect_timeout(patience)
        .set_read_timeout(patience)
        .set_write_timeout(patience);
    let builder = match (&credentials.app, &credentials.token) {
        (Some((id, key)), _) => builder
            .app_from_rsa_pem((*id).into(), key)
            .context("the App's private key is not an RSA key in PEM form")?,
        (None, Some(token)) => builder.personal_token(token.clone()),
        (None, None) => builder,
    };
    Ok(builder.build()?)
}

/// GitHub's three ways to say "wait", in the order that it asks for them to be heeded.
fn rate_limit(status: StatusCode, headers: &HeaderMap, message: &str) -> Option<Duration> {
    let number = |name: &str| headers.get(name)?.to_str().ok()?.parse::<i64>().ok();
    let until_reset = || {
        number("x-ratelimit-reset")
            .filter(|_| number("x-ratelimit-remaining") == Some(0))
            .map(|reset| reset - Utc::now().timestamp())
    };
    let unsaid =
        (status == StatusCode::TOO_MANY_REQUESTS || message.to_lowercase().contains("rate limit")).then_some(60);
    let seconds =
        number("retry-after").or_else(until_reset).or(unsaid).filter(|_| [403, 429].contains(&status.as_u16()));
    seconds.map(|seconds| Duration::from_secs(seconds.clamp(1, 7200) as u64))
}

fn refusal(status: StatusCode, headers: &HeaderMap, message: &str) -> CallError {
    match rate_limit(status, headers, message) {
        Some(wait) => CallError::Limited(wait),
        None if status.is_server_error() => CallError::Unavailable(status.to_string()),
        None => CallError::Refused(status, message.chars().take(200).collect()),
    }
}

impl From<octocrab::Error> for CallError {
    fn from(error: octocrab::Error) -> Self {
        match error {
            octocrab::Error::GitHub { source, .. } => refusal(source.status_code, &HeaderMap::new(), &source.message),
            other => CallError::Unavailable(other.to_string().lines().next().unwrap_or_default().to_owned()),
        }
    }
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
        return Err(refusal(status, &headers, body["message"].as_str().unwrap_or_default()));
    }
    let next = text(header::LINK).and_then(|links| links.split(',').find(|link| link.contains("rel=\"next\"")));
    Ok(Reply { body, next: next.and_then(|link| own_route(link.split(['<', '>']).nth(1)?)) })
}

impl Github {
    pub fn new(settings: &Settings, credentials: Credentials) -> anyhow::Result<Self> {
        let (root, api_url) = (connect(&settings.api_url, &credentials)?, settings.api_url.clone());
        Ok(Github {
            root,
            api_url,
            credentials,
            installations: Mutex::default(),
            silent_until: Mutex::new(Instant::now()),
        })
    }

    async fn send(&self, client: &Octocrab, method: Method, route: &str, body: Option<&Value>) -> Called<Reply> {
        let wait =
            self.silent_until.lock().map_or(Duration::ZERO, |until| until.saturating_duration_since(Instant::now()));
        if !wait.is_zero() {
            return Err(CallError::Limited(wait));
        }
        let reply = send(client, &self.api_url, method, route, body).await;
        if let (Err(CallError::Limited(wait)), Ok(mut until)) = (&reply, self.silent_until.lock()) {
            *until = Instant::now() + *wait;
        }
        reply
    }

    /// A call as the App itself.
    pub async fn call_as_app(&self, method: Method, route: &str) -> Called<Reply> {
        self.send(&self.root, method, route, None).await
    }

    /// A call with the rights that the bot has in `repository`.
    pub async fn call(&self, repository: &str, method: Method, route: &str, body: Option<&Value>) -> Called<Reply> {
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
            Err(CallError::Moved(route)) => self.call_as_app(Method::GET, &route).await,
            found => found,
        };
        let id =
            found?.body["id"].as_u64().ok_or_else(|| CallError::Unavailable("the installation has no id".into()))?;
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
