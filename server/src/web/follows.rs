//! The page of follows, with how much of each one's history is built.

use askama::Template;
use axum::Form;
use axum::extract::{Path, State};
use bisectrix_engine::task::short;
use bisectrix_protocol::api::ToolchainView;
use bisectrix_protocol::follow::{FollowRequest, FollowView};
use bytesize::ByteSize;
use serde::Deserialize;

use super::format::Badge;
use super::session::{Frame, Proof, Visitor};
use super::{Page, render, see};
use crate::db::follows::Commit;
use crate::problem::ApiError;
use crate::{App, db, follows};

const MOST_BARS: usize = 60;

#[derive(Template)]
#[template(path = "follows.html")]
struct FollowsPage {
    frame: Frame,
    follows: Vec<Shown>,
    toolchains: Vec<String>,
}

struct Shown {
    follow: FollowView,
    badge: Badge,
    size: String,
    /// Oldest first.
    bars: Vec<Bar>,
}

/// A stretch of commits. Its place and its heights are in percent.
struct Bar {
    x: f64,
    width: f64,
    built: f64,
    failed: f64,
    first_day: String,
    last_day: String,
    title: String,
}

fn bars(commits: &[Commit]) -> Vec<Bar> {
    let size = commits.len().div_ceil(MOST_BARS).max(1);
    let width = 100.0 / commits.len().div_ceil(size) as f64;
    let bar = |(at, stretch): (usize, &[Commit])| {
        let built = stretch.iter().filter(|commit| commit.bytes.is_some()).count();
        let failed = stretch.iter().filter(|commit| commit.has_failed()).count();
        let [first_day, last_day] = [0, stretch.len() - 1].map(|at| stretch[at].committed_at.date_naive().to_string());
        let title = format!("{first_day} to {last_day}: {built} of {} built", stretch.len());
        let [built, failed] = [built, failed].map(|count| 100.0 * count as f64 / stretch.len() as f64);
        Bar { x: at as f64 * width, width: width * 0.85, built, failed, first_day, last_day, title }
    };
    commits.chunks(size).enumerate().map(bar).collect()
}

fn badge(follow: &FollowView) -> Badge {
    let (word, mark, tone) = match follow {
        FollowView { stopped_at: Some(_), .. } => ("Stopped", "–", "quiet"),
        FollowView { total: 0, error: Some(_), .. } => ("Error", "✕", "bad"),
        FollowView { total: total @ 1.., built, failed, .. } if built + failed == *total => ("Up to date", "✓", "good"),
        _ => ("Following", "▸", "live"),
    };
    Badge { word, mark, tone }
}

pub async fn show(State(app): State<App>, visitor: Visitor) -> Page {
    let mut follows = Vec::new();
    for follow in db::follows::views(&app.db, None).await? {
        let bars = bars(&db::follows::commits(&app.db, follow.id).await?);
        follows.push(Shown { badge: badge(&follow), size: ByteSize(follow.bytes as u64).to_string(), bars, follow });
    }
    let catalog = (app.settings.catalog)();
    let can_be_followed = |name: &String| {
        follows::job_of(&FollowRequest { toolchain: name.as_str().into(), ..FollowRequest::default() }, &catalog)
            .is_ok()
    };
    let toolchains = ToolchainView::list(&catalog).into_iter().map(|toolchain| toolchain.name).filter(can_be_followed);
    render(FollowsPage { frame: visitor.frame("follows"), follows, toolchains: toolchains.collect() })
}

#[derive(Deserialize)]
pub struct NewFollow {
    csrf: String,
    toolchain: String,
    since: String,
    branch: String,
    paths: String,
    every: String,
}

pub async fn start(State(app): State<App>, visitor: Visitor, Form(form): Form<NewFollow>) -> Page {
    let person = visitor.admin()?.sender(&form.csrf)?;
    let given = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
    let every = given(&form.every).map(|every| every.parse()).transpose();
    let request = FollowRequest {
        toolchain: form.toolchain.into(),
        since: form.since,
        branch: given(&form.branch),
        paths: form.paths.split(',').filter_map(given).collect(),
        every: every.map_err(|_| ApiError::invalid("`every` must be a whole number"))?,
        ..FollowRequest::default()
    };
    follows::start(&app, &person.name, request).await?;
    see("/follows")
}

pub async fn stop(State(app): State<App>, visitor: Visitor, Path(id): Path<i64>, Form(proof): Form<Proof>) -> Page {
    visitor.admin()?.sender(&proof.csrf)?;
    follows::stop(&app, id).await?;
    see("/follows")
}
