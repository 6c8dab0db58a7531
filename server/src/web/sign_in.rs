//! Signing in, with a token or with GitHub.

use askama::Template;
use axum::Form;
use axum::extract::{Query, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Redirect};
use bisectrix_protocol::api::Role;
use serde::Deserialize;
use serde_json::json;

use super::github_rights::Account;
use super::session::{Frame, Proof, SESSION, TRIP, Visitor, is_same_secret, read_cookie, set_cookie};
use super::{Page, render_as};
use crate::github::{Credentials, client};
use crate::problem::{ApiError, ApiResult};
use crate::{App, access, db};

const NO_ACCESS: &str = "Your GitHub account has no access to a repository that this server works for. \
                         To see the job of a public issue that you opened, follow the link in the bot's comment.";

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage {
    frame: Frame,
    next: String,
    has_github: bool,
    error: Option<&'static str>,
}

#[derive(Deserialize)]
pub struct Entry {
    #[serde(default)]
    token: String,
    #[serde(default)]
    next: String,
}

/// Only a page of this site, so that a link to the form cannot lead elsewhere.
fn local(next: &str) -> &str {
    let is_plain = next.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/?=&%+._-".contains(&byte));
    if next.starts_with('/') && !next.starts_with("//") && is_plain { next } else { "/" }
}

async fn client_keys(app: &App) -> ApiResult<Option<(String, String)>> {
    Ok(app.github().await?.and_then(|github| github.credentials.sign_in.clone()))
}

async fn page(app: &App, next: &str, error: Option<&'static str>) -> Page {
    let page = SignInPage {
        frame: Frame::bare(),
        next: local(next).to_owned(),
        has_github: client_keys(app).await?.is_some(),
        error,
    };
    render_as(if error.is_some() { StatusCode::UNAUTHORIZED } else { StatusCode::OK }, page)
}

pub async fn form(State(app): State<App>, Query(entry): Query<Entry>) -> Page {
    page(&app, &entry.next, None).await
}

pub async fn with_token(State(app): State<App>, parts: Parts, Form(entry): Form<Entry>) -> Page {
    app.rate.check(&access::address(&parts))?;
    match db::tokens::find(&app.db, entry.token.trim()).await? {
        None => page(&app, &entry.next, Some("This token is unknown or revoked.")).await,
        Some(token) if token.role == Role::Worker => {
            page(&app, &entry.next, Some("This is a worker's token. Use a user's or an admin's.")).await
        }
        Some(token) => {
            let secret = db::sessions::start_with_token(&app.db, token.id).await?;
            Ok((set_cookie(&app, SESSION, &secret), Redirect::to(local(&entry.next))).into_response())
        }
    }
}

pub async fn sign_out(State(app): State<App>, visitor: Visitor, headers: HeaderMap, Form(proof): Form<Proof>) -> Page {
    visitor.sender(&proof.csrf)?;
    db::sessions::end(&app.db, &read_cookie(&headers, SESSION).unwrap_or_default()).await?;
    Ok((set_cookie(&app, SESSION, ""), Redirect::to("/login")).into_response())
}

pub fn callback_url(app: &App) -> String {
    format!("{}/login/github/done", app.settings.url)
}

pub async fn leave_for_github(State(app): State<App>, Query(entry): Query<Entry>) -> Page {
    let (client_id, _) = client_keys(&app).await?.ok_or_else(|| ApiError::not_found("GitHub App"))?;
    let state = db::tokens::new_secret();
    let query = serde_urlencoded::to_string([
        ("client_id", &client_id),
        ("state", &state),
        ("redirect_uri", &callback_url(&app)),
    ]);
    let url = format!("{}/login/oauth/authorize?{}", app.settings.github.web_url, query.map_err(anyhow::Error::from)?);
    Ok((set_cookie(&app, TRIP, &format!("{state}:{}", local(&entry.next))), Redirect::to(&url)).into_response())
}

/// What GitHub sends a browser back with.
#[derive(Deserialize)]
pub struct Return {
    #[serde(default)]
    pub code: String,
    #[serde(default)]
    pub state: String,
}

pub async fn return_from_github(State(app): State<App>, headers: HeaderMap, Query(back): Query<Return>) -> Page {
    let trip = read_cookie(&headers, TRIP).unwrap_or_default();
    let (state, next) = trip.split_once(':').unwrap_or_default();
    let Some((client_id, client_secret)) = client_keys(&app).await?.filter(|_| is_same_secret(state, &back.state))
    else {
        return page(&app, next, Some("That sign-in did not start in this browser. Try again.")).await;
    };
    let settings = &app.settings.github;
    let exchange = json!({ "client_id": client_id, "client_secret": client_secret, "code": back.code });
    let web = client::connect(&settings.web_url, &Credentials::default())?;
    let granted =
        client::send(&web, &settings.web_url, Method::POST, "/login/oauth/access_token", Some(&exchange)).await?.body;
    let Some(token) = granted["access_token"].as_str().map(str::to_owned) else {
        return page(&app, next, Some("GitHub did not confirm the sign-in. Try again.")).await;
    };
    let account = Account::new(&app, token)?;
    let (user, mut rights) = (account.user().await?, account.rights().await?);
    // On a public server, a guest would see less than someone who has not signed in.
    if rights.reads.is_empty() && !app.settings.public {
        let issue = account.own_public_issue(&user, local(next)).await?;
        rights.guest_of = issue.map(|issue| issue.to_string().to_lowercase());
    }
    if rights.reads.is_empty() && rights.guest_of.is_none() {
        return page(&app, next, Some(NO_ACCESS)).await;
    }
    let secret = db::sessions::start_with_github(&app.db, user.id, &user.login, &rights).await?;
    Ok((set_cookie(&app, SESSION, &secret), Redirect::to(local(next))).into_response())
}
