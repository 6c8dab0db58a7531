//! Creates the bot's GitHub App from a manifest, so that no key is copied by hand.

use askama::Template;
use axum::extract::{Query, State};
use axum::http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::json;

use super::session::{Frame, Visitor, is_same_secret};
use super::sign_in::{Return, callback_url};
use super::{Page, render, see};
use crate::github::{Credentials, client};
use crate::problem::ApiError;
use crate::{App, db};

#[derive(Template)]
#[template(path = "github.html")]
struct SetupPage {
    frame: Frame,
    is_connected: bool,
    takes_webhooks: bool,
    install_url: Option<String>,
    allowed: Vec<String>,
    url: String,
    organization: String,
    is_private: bool,
    action: String,
    manifest: String,
}

#[derive(Deserialize)]
pub struct Owner {
    #[serde(default)]
    organization: String,
    /// Only its owner can install a private App, and only the owner's members can sign in through it.
    #[serde(default)]
    private: bool,
}

/// Ties GitHub's answer to the admin's session, without showing GitHub the session's own proof.
fn state(visitor: &Visitor) -> String {
    if visitor.csrf.is_empty() { String::new() } else { blake3::hash(visitor.csrf.as_bytes()).to_string() }
}

pub async fn show(State(app): State<App>, visitor: Visitor, Query(owner): Query<Owner>) -> Page {
    visitor.admin()?;
    let (settings, url) = (&app.settings.github, app.settings.url.clone());
    let organization = owner.organization.trim().to_owned();
    if !organization.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        return Err(ApiError::invalid("an organization's name has only letters, digits and hyphens").into());
    }
    let account = if organization.is_empty() { String::new() } else { format!("/organizations/{organization}") };
    let manifest = json!({
        "name": "Bisectrix",
        "url": url,
        "hook_attributes": { "url": format!("{url}/webhooks/github") },
        "redirect_url": format!("{url}/setup/github/done"),
        "callback_urls": [callback_url(&app)],
        "public": !owner.private,
        "default_permissions": { "issues": "write", "pull_requests": "write", "metadata": "read" },
        "default_events": ["issue_comment", "issues"],
    });
    let github = app.github().await?;
    render(SetupPage {
        frame: visitor.frame("github"),
        is_connected: github.is_some(),
        takes_webhooks: github.is_some_and(|github| github.credentials.webhook_secret.is_some()),
        install_url: db::github::app(&app.db).await?.map(|stored| format!("{}/installations/new", stored.html_url)),
        allowed: settings.allow.iter().filter(|name| !name.trim().is_empty()).cloned().collect(),
        action: format!("{}{account}/settings/apps/new?state={}", settings.web_url, state(&visitor)),
        manifest: manifest.to_string(),
        organization,
        is_private: owner.private,
        url,
    })
}

pub async fn done(State(app): State<App>, visitor: Visitor, Query(back): Query<Return>) -> Page {
    if !is_same_secret(&state(visitor.admin()?), &back.state) || !back.code.chars().all(|c| c.is_ascii_alphanumeric()) {
        return Err(ApiError::forbidden(
            "this App was not asked for in this session; start again from the GitHub page",
        )
        .into());
    }
    if app.github().await?.is_some() {
        return Err(ApiError::new(StatusCode::CONFLICT, "this server is already connected to GitHub").into());
    }
    let api = &app.settings.github.api_url;
    let route = format!("/app-manifests/{}/conversions", back.code);
    let created =
        client::send(&client::connect(api, &Credentials::default())?, api, Method::POST, &route, None).await?;
    db::github::save_app(&app.db, &created.read()?).await?;
    see("/setup/github")
}
