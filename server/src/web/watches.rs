//! The list of watches, and each one's history.

use askama::Template;
use axum::Form;
use axum::extract::{Path, State};
use bisectrix_engine::report::rounded;
use bisectrix_engine::task::short;
use bisectrix_protocol::watch::{WatchStatus, WatchView, WatchedRevision};

use super::format::{Badge, ago, issue_url};
use super::session::{Frame, Proof, Visitor};
use super::{Page, render, see};
use crate::{App, submission, watches};

/// Where the chart's highest and lowest values are drawn.
const TOP: f64 = 20.0;
const BOTTOM: f64 = 150.0;

#[derive(Template)]
#[template(path = "watches.html")]
struct WatchesPage {
    frame: Frame,
    watches: Vec<WatchView>,
}

#[derive(Template)]
#[template(path = "watch.html")]
struct WatchPage {
    frame: Frame,
    watch: WatchView,
    may_stop: bool,
    issue_url: Option<String>,
    /// What its present job is doing.
    activity: Option<String>,
    chart: Option<Chart>,
}

struct Chart {
    points: Vec<Point>,
    /// The heights of the lines across it, with their values.
    scale: Vec<(f64, f64)>,
}

struct Point {
    /// In percent.
    x: f64,
    y: f64,
    revision: String,
    value: f64,
    is_change: bool,
}

fn badge(watch: &WatchView) -> Badge {
    let (word, mark, tone) = match watch.status {
        _ if watch.stopped_at.is_some() => ("Stopped", "–", "quiet"),
        WatchStatus::Unknown if watch.checked_at.is_none() => ("Starting", "…", "quiet"),
        WatchStatus::Unknown => ("Untested", "?", "warn"),
        WatchStatus::Passing => ("Passing", "✓", "good"),
        WatchStatus::Failing => ("Failing", "✕", "bad"),
        WatchStatus::Measuring => ("Measuring", "▸", "live"),
    };
    Badge { word, mark, tone }
}

/// Nothing, unless the watch has a metric.
fn chart(history: &[WatchedRevision]) -> Option<Chart> {
    let measured: Vec<(&WatchedRevision, f64)> =
        history.iter().filter_map(|revision| Some((revision, revision.trial.value?))).collect();
    let values = || measured.iter().map(|(_, value)| *value);
    // From zero, so that noise does not look like a change.
    let (lowest, highest) = (values().reduce(f64::min)?.min(0.0), values().reduce(f64::max)?.max(0.0));
    let height = |value: f64| BOTTOM - (BOTTOM - TOP) * (value - lowest) / (highest - lowest).max(f64::MIN_POSITIVE);
    let point = |(at, (revision, value)): (usize, &(&WatchedRevision, f64))| Point {
        x: 100.0 * (at as f64 + 0.5) / measured.len() as f64,
        y: height(*value),
        revision: short(&revision.trial.revision).to_owned(),
        value: rounded(*value),
        is_change: revision.change.is_some(),
    };
    let mut scale = [highest, (highest + lowest) / 2.0, lowest].map(|value| (height(value), rounded(value))).to_vec();
    scale.dedup();
    Some(Chart { points: measured.iter().enumerate().map(point).collect(), scale })
}

pub async fn list(State(app): State<App>, visitor: Visitor) -> Page {
    render(WatchesPage { frame: visitor.frame("watches"), watches: watches::list(&app, &visitor.visibility()).await? })
}

pub async fn show(State(app): State<App>, visitor: Visitor, Path(id): Path<i64>) -> Page {
    let visibility = visitor.visibility();
    let row = watches::find(&app, &visibility, id).await?;
    let may_steer = visitor.person.as_ref().is_some_and(|person| person.may_steer(&row.owner, row.issue.as_deref()));
    let watch = watches::view_of(&app, row).await?;
    // A job that finds nothing new is gone as soon as it has finished.
    let job = match watch.job {
        Some(job) => submission::view(&app, &visibility, job).await.ok(),
        None => None,
    };
    render(WatchPage {
        frame: visitor.frame("watches"),
        may_stop: may_steer && watch.stopped_at.is_none(),
        issue_url: issue_url(watch.issue.as_deref(), &app.settings.github),
        activity: job.filter(|job| job.report.is_none()).map(|job| job.activity()),
        chart: chart(&watch.history),
        watch,
    })
}

pub async fn stop(State(app): State<App>, visitor: Visitor, Path(id): Path<i64>, Form(proof): Form<Proof>) -> Page {
    watches::stop_own(&app, visitor.sender(&proof.csrf)?, id).await?;
    see(&format!("/watches/{id}"))
}
