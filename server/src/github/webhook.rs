//! Takes webhooks in: checks, stores, answers. The work is done later, from the inbox.

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use bisectrix_reader::{MOST_TEXT_BYTES, parse_command};
use serde::Deserialize;

use super::client::{Comment, User};
use super::{IssueName, MARKER};
use crate::problem::{ApiError, ApiResult};
use crate::{App, db};

/// GitHub sends nothing larger.
pub const MOST_BYTES: usize = 25 << 20;

/// The parts of a payload that the bot acts on. Any other shape is not for it.
#[derive(Debug, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Event {
    Created { issue: Issue, repository: Repository, comment: Comment },
    Transferred { issue: Issue, repository: Repository, changes: Move },
}

#[derive(Debug, Deserialize)]
pub struct Issue {
    pub number: u32,
    #[serde(default)]
    pub title: String,
    pub body: Option<String>,
    pub user: Option<User>,
}

#[derive(Debug, Deserialize)]
pub struct Repository {
    pub full_name: String,
    pub private: bool,
}

#[derive(Debug, Deserialize)]
pub struct Move {
    pub new_issue: Issue,
    pub new_repository: Repository,
}

impl Repository {
    pub fn name_of(&self, issue: &Issue) -> Option<IssueName> {
        format!("{}#{}", self.full_name, issue.number).parse().ok()
    }
}

impl Comment {
    /// Its author and text, if a person wrote it. With a plain token, the bot's own comments look like a person's.
    pub fn by_a_person(&self) -> Option<(&User, &str)> {
        let is_own = |body: &&str| body.trim_end().lines().last().is_some_and(|line| line.starts_with(MARKER));
        let body = self.body.as_deref().filter(|body| body.len() <= MOST_TEXT_BYTES && !is_own(body));
        self.user.as_ref().filter(|user| user.kind != "Bot").zip(body)
    }
}

pub async fn receive(State(app): State<App>, headers: HeaderMap, body: Bytes) -> ApiResult<StatusCode> {
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let Some(secret) = app.github().await?.and_then(|github| github.credentials.webhook_secret.clone()) else {
        return Err(ApiError::forbidden(
            "this server takes no webhooks; it needs GitHub credentials and BISECTRIX_GITHUB_WEBHOOK_SECRET",
        ));
    };
    if octocrab::models::webhook_events::verify_signature(header("x-hub-signature-256"), secret, &body).is_err() {
        return Err(ApiError::new(
            StatusCode::UNAUTHORIZED,
            "X-Hub-Signature-256 is missing or wrong; check the webhook's secret",
        ));
    }

    #[derive(Deserialize)]
    struct Form {
        payload: String,
    }
    let payload = if header("content-type").starts_with("application/x-www-form-urlencoded") {
        serde_urlencoded::from_bytes(&body).map(|form: Form| form.payload).ok()
    } else {
        String::from_utf8(body.into()).ok()
    };
    let parsed = payload.and_then(|payload| Some((serde_json::from_str::<serde_json::Value>(&payload).ok()?, payload)));
    let (json, payload) = parsed.ok_or_else(|| ApiError::new(StatusCode::BAD_REQUEST, "the payload is not JSON"))?;
    let (issue, comment) = match (header("x-github-event"), serde_json::from_value(json)) {
        ("issue_comment" | "", Ok(Event::Created { issue, repository, comment })) => {
            let is_command = comment.by_a_person().is_some_and(|(_, body)| parse_command(body, &[]).is_some());
            (repository.name_of(&issue).filter(|_| is_command), Some(comment.id))
        }
        ("issues" | "", Ok(Event::Transferred { issue, repository, .. })) => (repository.name_of(&issue), None),
        _ => (None, None),
    };
    let Some(issue) = issue.filter(|issue| app.settings.github.allows(&issue.repository)) else {
        return Ok(StatusCode::OK);
    };
    let guid = Some(header("x-github-delivery")).filter(|guid| (1..=100).contains(&guid.len()));
    let guid = guid.map_or_else(|| blake3::hash(payload.as_bytes()).to_string(), str::to_owned);
    db::github::store_delivery(&app.db, &guid, comment, &issue.to_string(), &payload).await?;
    Ok(StatusCode::ACCEPTED)
}
