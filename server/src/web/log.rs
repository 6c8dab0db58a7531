//! One task's log, a page at a time, with its colours.

use anstream::adapter::WinconBytes;
use anstyle::{Color, Effects, Style};
use askama::Template;
use axum::extract::{Path, Query, State};
use bisectrix_engine::report::duration;
use bisectrix_protocol::api::TaskView;
use serde::Deserialize;

use super::session::{Frame, Visitor};
use super::{Page, render};
use crate::problem::ApiError;
use crate::{App, db, submission};

const PAGE_BYTES: i64 = 256 << 10;

#[derive(Template)]
#[template(path = "log.html")]
struct LogPage {
    frame: Frame,
    job: i64,
    task: TaskView,
    /// As "running 1.9.4".
    doing: String,
    /// Runs of text, each with its classes.
    pieces: Vec<(String, String)>,
    page: i64,
    pages: i64,
    /// It is the end of a log that is still being written.
    follows: bool,
}

#[derive(Deserialize)]
pub struct Place {
    /// From 1. Without it, the last.
    page: Option<i64>,
}

pub async fn show(
    State(app): State<App>,
    visitor: Visitor,
    Path((job, task)): Path<(i64, i64)>,
    Query(place): Query<Place>,
) -> Page {
    submission::find(&app, &visitor.visibility(), job).await?;
    let task = db::tasks::of_job(&app.db, job)
        .await?
        .into_iter()
        .find(|own| own.id == task)
        .ok_or_else(|| ApiError::not_found("task"))?;
    let pages = (db::logs::length(&app.db, task.id, task.attempt).await? - 1).max(0) / PAGE_BYTES + 1;
    let page = place.page.unwrap_or(pages).clamp(1, pages);
    let bytes = db::logs::slice(&app.db, task.id, task.attempt, (page - 1) * PAGE_BYTES, PAGE_BYTES).await?;
    let follows = place.page.is_none() && ["queued", "leased"].contains(&task.state.as_str());
    let doing = db::tasks::load(&app.db, task.id).await?.to_string();
    render(LogPage { frame: visitor.frame("jobs"), job, task, doing, pieces: pieces(&bytes), page, pages, follows })
}

fn pieces(bytes: &[u8]) -> Vec<(String, String)> {
    // A progress bar redraws its line after a carriage return, and only its last state is of interest.
    let text = String::from_utf8_lossy(bytes);
    let lines: Vec<&str> =
        text.split('\n').map(|line| line.trim_end_matches('\r').rsplit('\r').next().unwrap_or(line)).collect();
    WinconBytes::new().extract_next(lines.join("\n").as_bytes()).map(|(style, text)| (classes(style), text)).collect()
}

fn classes(style: Style) -> String {
    let colour = match style.get_fg_color() {
        Some(Color::Ansi(colour)) => Some(colour),
        Some(Color::Ansi256(colour)) => colour.into_ansi(),
        _ => None,
    };
    let colour = colour.map(|colour| format!("ansi{}", anstyle::Ansi256Color::from_ansi(colour).index() % 8));
    let bold = style.get_effects().contains(Effects::BOLD).then(|| "bold".to_owned());
    colour.into_iter().chain(bold).collect::<Vec<_>>().join(" ")
}
