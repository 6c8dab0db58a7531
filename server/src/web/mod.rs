//! The dashboard: pages rendered on the server, which a little script keeps up to date.

mod admin;
mod examples;
mod follows;
pub mod format;
mod github_rights;
mod github_setup;
mod job;
mod job_form;
mod jobs;
mod log;
mod new_job;
mod picture;
mod session;
mod sign_in;
mod source_builds;
mod trial_times;
mod watches;

use askama::Template;
use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};

use crate::App;
use crate::problem::ApiError;
use session::Frame;

pub fn router(app: &App) -> Router<App> {
    let asset = |kind: &'static str, text: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/", get(jobs::list))
        .route("/jobs/{id}", get(job::show))
        .route("/jobs/{id}/events", get(job::events))
        .route("/jobs/{id}/bisect.toml", get(job::file))
        .route("/jobs/{id}/report.md", get(job::markdown))
        .route("/jobs/{id}/{action}", post(job::act))
        .route("/jobs/{id}/tasks/{task}", get(log::show))
        .route("/new", get(new_job::blank).post(new_job::posted))
        .route("/new/versions", get(new_job::versions))
        .route("/new/warning", post(new_job::warning))
        .route("/watches", get(watches::list))
        .route("/watches/{id}", get(watches::show))
        .route("/watches/{id}/stop", post(watches::stop))
        .route("/follows", get(follows::show).post(follows::start))
        .route("/follows/{id}/stop", post(follows::stop))
        .route("/workers", get(admin::workers))
        .route("/workers/{id}/{action}", post(admin::steer_worker))
        .route("/tokens", get(admin::tokens).post(admin::create_token))
        .route("/tokens/{id}/revoke", post(admin::revoke_token))
        .route("/login", get(sign_in::form).post(sign_in::with_token))
        .route("/login/github", get(sign_in::leave_for_github))
        .route("/login/github/done", get(sign_in::return_from_github))
        .route("/logout", post(sign_in::sign_out))
        .route("/setup/github", get(github_setup::show))
        .route("/setup/github/done", get(github_setup::done))
        .route("/assets/style.css", asset("text/css; charset=utf-8", include_str!("../../assets/style.css")))
        .route("/assets/script.js", asset("text/javascript; charset=utf-8", include_str!("../../assets/script.js")))
        .route("/assets/icon.svg", asset("image/svg+xml", include_str!("../../assets/icon.svg")))
        .route_layer(middleware::from_fn_with_state(app.clone(), guard))
}

/// Refuses a form that another site sent, the sign-in form included, and sends the content security policy.
async fn guard(State(app): State<App>, request: Request, next: Next) -> Response {
    let sent = request.headers();
    let text = |name: &str| sent.get(name).and_then(|value| value.to_str().ok());
    let is_foreign = match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => !["same-origin", "none"].contains(&site),
        (None, Some(origin)) => {
            origin != app.settings.url && origin.split_once("://").map(|(_, host)| host) != text("host")
        }
        (None, None) => false,
    };
    let mut response = if request.method() == Method::POST && is_foreign {
        PageError::from(ApiError::forbidden("this form was sent from another site")).into_response()
    } else {
        next.run(request).await
    };
    let policy = format!(
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self' {}; base-uri 'none'; frame-ancestors 'none'",
        app.settings.github.web_url
    );
    let headers = response.headers_mut();
    headers.extend(HeaderValue::from_str(&policy).map(|policy| (header::CONTENT_SECURITY_POLICY, policy)));
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("private, no-cache"));
    response
}

type Page = Result<Response, PageError>;

pub enum PageError {
    /// With the page to come back to.
    SignIn(String),
    Failed(ApiError),
}

impl<Error: Into<ApiError>> From<Error> for PageError {
    fn from(error: Error) -> Self {
        PageError::Failed(error.into())
    }
}

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage {
    frame: Frame,
    title: &'static str,
    detail: String,
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        match self {
            PageError::SignIn(next) => {
                Redirect::to(&format!("/login?{}", serde_urlencoded::to_string([("next", next)]).unwrap_or_default()))
                    .into_response()
            }
            PageError::Failed(ApiError { status, detail }) => {
                let page =
                    ErrorPage { frame: Frame::bare(), title: status.canonical_reason().unwrap_or_default(), detail };
                (status, Html(page.render().unwrap_or_default())).into_response()
            }
        }
    }
}

fn render(page: impl Template) -> Page {
    render_as(StatusCode::OK, page)
}

fn render_as(status: StatusCode, page: impl Template) -> Page {
    Ok((status, Html(page.render().map_err(anyhow::Error::from)?)).into_response())
}

fn see(path: &str) -> Page {
    Ok(Redirect::to(path).into_response())
}
