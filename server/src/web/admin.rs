//! The pages of workers and of tokens.

use askama::Template;
use axum::Form;
use axum::extract::{Path, State};
use bisectrix_engine::report::duration;
use bisectrix_protocol::api::{Role, TokenRequest, TokenView, WorkerView};
use bisectrix_protocol::capability::Capability;
use bisectrix_protocol::work::label;
use bytesize::ByteSize;
use serde::Deserialize;

use super::format::{Badge, ago};
use super::session::{Frame, Proof, Visitor};
use super::{Page, render, see};
use crate::api::admin::{new_token, set_draining, worker_views};
use crate::problem::ApiError;
use crate::{App, db};

#[derive(Template)]
#[template(path = "workers.html")]
struct WorkersPage {
    frame: Frame,
    workers: Vec<(Badge, WorkerView)>,
    url: String,
}

fn health(worker: &WorkerView) -> Badge {
    let (word, mark, tone) = match worker {
        WorkerView { sickness: Some(_), .. } => ("Out of order", "✕", "bad"),
        WorkerView { connected: false, .. } => ("Offline", "?", "warn"),
        WorkerView { draining: true, .. } => ("Draining", "–", "warn"),
        WorkerView { tasks, .. } if tasks.is_empty() => ("Idle", "✓", "good"),
        _ => ("Busy", "▸", "live"),
    };
    Badge { word, mark, tone }
}

/// Whether a label tells people anything. Most are there for the scheduler.
fn is_given(name: &str) -> bool {
    !name.contains('=') && name != label::CPU && Capability::with_label(name).is_none()
}

/// Its load and its free disk.
fn usage(worker: &WorkerView) -> String {
    let cores = worker.cores.map(|cores| format!(" on {cores} core{}", if cores == 1 { "" } else { "s" }));
    let load = worker.load.map(|load| format!("Load {load:.2}{}", cores.unwrap_or_default()));
    let disk = worker.free_disk_bytes.map(|bytes| format!("{} of disk free", ByteSize(bytes)));
    match [load, disk].into_iter().flatten().collect::<Vec<_>>().join(" · ") {
        none if none.is_empty() => "It has not reported its load or disk.".into(),
        stale if !worker.connected => format!("{stale}, when last seen"),
        current => current,
    }
}

pub async fn workers(State(app): State<App>, visitor: Visitor) -> Page {
    let workers =
        worker_views(&app, &visitor.visibility()).await?.into_iter().map(|worker| (health(&worker), worker)).collect();
    render(WorkersPage { frame: visitor.frame("workers"), workers, url: app.settings.url.clone() })
}

pub async fn steer_worker(
    State(app): State<App>,
    visitor: Visitor,
    Path((id, action)): Path<(i64, String)>,
    Form(proof): Form<Proof>,
) -> Page {
    visitor.admin()?.sender(&proof.csrf)?;
    match action.as_str() {
        "drain" | "resume" => set_draining(&app, id, action == "drain").await?,
        _ => return Err(ApiError::not_found("action").into()),
    };
    see("/workers")
}

#[derive(Template)]
#[template(path = "tokens.html")]
struct TokensPage {
    frame: Frame,
    tokens: Vec<TokenView>,
    /// The secret of the one just made.
    secret: Option<String>,
}

#[derive(Deserialize)]
pub struct NewToken {
    csrf: String,
    role: Role,
    name: String,
}

async fn tokens_page(app: &App, visitor: &Visitor, secret: Option<String>) -> Page {
    render(TokensPage { frame: visitor.frame("tokens"), tokens: db::tokens::list(&app.db).await?, secret })
}

pub async fn tokens(State(app): State<App>, visitor: Visitor) -> Page {
    tokens_page(&app, visitor.admin()?, None).await
}

pub async fn create_token(State(app): State<App>, visitor: Visitor, Form(form): Form<NewToken>) -> Page {
    visitor.admin()?.sender(&form.csrf)?;
    let made = new_token(&app, TokenRequest { role: form.role, name: Some(form.name) }).await?;
    tokens_page(&app, &visitor, made.token).await
}

pub async fn revoke_token(
    State(app): State<App>,
    visitor: Visitor,
    Path(id): Path<i64>,
    Form(proof): Form<Proof>,
) -> Page {
    visitor.admin()?.sender(&proof.csrf)?;
    db::tokens::revoke(&app.db, id).await?.ok_or_else(|| ApiError::not_found("token"))?;
    see("/tokens")
}
