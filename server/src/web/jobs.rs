//! The list of jobs.

use askama::Template;
use axum::extract::{Query, State};
use bisectrix_engine::report::Outcome;
use bisectrix_engine::task::short;
use bisectrix_protocol::api::{JobState, JobView};
use serde::{Deserialize, Serialize};

use super::format::{Badge, ago, range, time_left};
use super::session::{Frame, Visitor};
use super::{Page, render};
use crate::db::jobs::Filter;
use crate::{App, db, submission};

const PAGE: usize = 40;
const STATES: [(&str, &str); 12] = [
    ("", "Any state"),
    ("queued", "Queued"),
    ("running", "Running"),
    ("found", "Found"),
    ("narrowed", "Narrowed down"),
    ("not_reproduced", "Not reproduced"),
    ("never_worked", "Never worked"),
    ("not_fixed", "Not fixed"),
    ("inconclusive", "Inconclusive"),
    ("tested", "Tested"),
    ("cancelled", "Cancelled"),
    ("error", "Error"),
];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Search {
    q: String,
    state: String,
    toolchain: String,
    before: Option<i64>,
}

#[derive(Template)]
#[template(path = "jobs.html")]
struct JobsPage {
    frame: Frame,
    search: Search,
    toolchains: Vec<String>,
    rows: Vec<Row>,
    older: Option<String>,
    url: String,
}

struct Row {
    badge: Badge,
    /// The revision that it names, and words for the rest.
    culprit: Option<String>,
    summary: String,
    job: JobView,
}

fn row(job: JobView) -> Row {
    let found = job.report.as_ref().filter(|report| report.outcome == Outcome::Found && report.changes.len() == 1);
    let after = found.map(|report| &report.changes[0].answer().after);
    let summary = match (after, &job.report) {
        (Some(after), _) => after.subject.clone().unwrap_or_default(),
        (None, Some(report)) if report.changes.is_empty() && report.reason.is_some() => {
            report.reason.clone().unwrap_or_default()
        }
        (None, Some(report)) => report.headline(str::to_owned),
        (None, None) => [Some(job.activity()), time_left(&job)].into_iter().flatten().collect::<Vec<_>>().join(" · "),
    };
    Row { badge: Badge::of_job(&job), culprit: after.map(|after| short(&after.id).to_owned()), summary, job }
}

pub async fn list(State(app): State<App>, visitor: Visitor, Query(search): Query<Search>) -> Page {
    let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    let state = serde_json::from_value::<JobState>(search.state.as_str().into()).ok();
    let filter = Filter {
        before: search.before,
        state,
        outcome: given(&search.state).filter(|_| state.is_none()),
        toolchain: given(&search.toolchain),
        words: search.q.split_whitespace().take(8).map(str::to_owned).collect(),
        ..Filter::default()
    };
    let mut jobs = db::jobs::list(&app.db, &visitor.visibility(), &filter, PAGE as i64 + 1).await?;
    let before = (jobs.len() > PAGE).then(|| jobs[PAGE - 1].id);
    jobs.truncate(PAGE);
    let catalog = (app.settings.catalog)();
    let names = catalog.names().into_iter().map(str::to_owned).chain(jobs.iter().map(|job| job.toolchain.clone()));
    let toolchains = names.chain(filter.toolchain).collect::<std::collections::BTreeSet<_>>().into_iter().collect();
    render(JobsPage {
        frame: visitor.frame("jobs"),
        older: before.and_then(|_| serde_urlencoded::to_string(Search { before, ..search.clone() }).ok()),
        rows: submission::views(&app, jobs).await?.into_iter().map(row).collect(),
        url: app.settings.url.clone(),
        toolchains,
        search,
    })
}
