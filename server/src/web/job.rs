//! A job's page: the answer, the search, and the proof.

use std::collections::HashMap;

use askama::Template;
use axum::Form;
use axum::extract::{Path, State};
use axum::http::header;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use bisectrix_engine::export::shell_line;
use bisectrix_engine::job::{Content, Explain, ExplainStep, Job};
use bisectrix_engine::report::{Change, Report, Row, Trial, code_rows, duration, rounded};
use bisectrix_engine::task::{Fact, Task, short};
use bisectrix_engine::{Investigation, Snapshot};
use bisectrix_protocol::api::{JobView, TaskView};
use futures::StreamExt;

use super::format::{Badge, ago, issue_url, output_difference, range};
use super::picture::{self, Picture};
use super::session::{Frame, Proof, Visitor};
use super::{Page, render, see};
use crate::github::{Settings, answer, replies};
use crate::problem::ApiError;
use crate::reopening::Further;
use crate::scheduler::memory::Engine;
use crate::{App, db, scheduler, submission, watches};

const MOST_CHARACTERS_OF_A_FILE: usize = 40_000;
const MOST_FILES: usize = 20;

#[derive(Template)]
#[template(path = "job.html")]
struct JobPage<'a> {
    frame: Frame,
    job: &'a JobView,
    spec: &'a Job,
    /// The report, or what there is of it while the diagnosis goes on.
    shown: Option<&'a Report>,
    code_rows: Vec<Row<'a>>,
    may_explain: bool,
    may_continue: bool,
    badge: Badge,
    may_steer: bool,
    may_watch: bool,
    may_dispute: bool,
    issue_url: Option<String>,
    github: &'a Settings,
    /// Why the answer has not reached the issue.
    trouble: Option<String>,
    symptom: Option<String>,
    pictures: Vec<Picture>,
    groups: Vec<Group>,
    builds: HashMap<i64, (Task, Fact)>,
    settings: Vec<(&'static str, String)>,
    files: Vec<(&'a str, String)>,
}

/// A revision's verdict and its tasks. The tasks that list the history have no revision.
struct Group {
    revision: Option<String>,
    subject: String,
    trial: Option<Trial>,
    tasks: Vec<TaskView>,
}

pub async fn show(State(app): State<App>, visitor: Visitor, Path(id): Path<i64>) -> Page {
    let row = submission::find(&app, &visitor.visibility(), id).await?;
    let may_steer = visitor.person.as_ref().is_some_and(|person| person.may_steer(&row.owner, row.issue.as_deref()));
    let job = submission::view_of(&app, &visitor.visibility(), row).await?;
    let engine = Engine::load(&mut *app.db.acquire().await?, id, true).await?;
    let (engine, snapshot) = engine.ask(Investigation::snapshot).await?;
    let (spec, github) = (engine.investigation.job(), &app.settings.github);
    let shown = job.report.as_ref().or(job.report_so_far.as_ref());
    let listings = shown
        .and_then(|report| report.diagnosis.code.as_ref())
        .and_then(|code| code.good.as_ref().zip(code.bad.as_ref()));
    let rows = listings.map(|(good, bad)| tokio::task::block_in_place(|| code_rows(&good.text, &bad.text)));
    let may = |further: Further| may_steer && job.report.as_ref().is_some_and(|report| further.is_possible(report));
    let changes = shown.iter().flat_map(|report| &report.changes).flat_map(Change::levels);
    let changes = changes.filter(|change| change.candidates.len() == 1 && change.doubt.is_none());
    let answers: Vec<&str> = changes.map(|change| change.after.id.as_str()).collect();
    let tasks = db::tasks::of_job(&app.db, id).await?;
    let trouble = db::outbox::trouble(&app.db, id).await?;
    let has_answer = job.report.as_ref().is_some_and(replies::is_an_answer);
    render(JobPage {
        frame: visitor.frame("jobs"),
        badge: Badge::of_job(&job),
        shown,
        code_rows: rows.unwrap_or_default(),
        may_steer,
        may_explain: spec.explain != ExplainStep::ALL && may(Further::Explain(Explain::all())),
        may_continue: may(Further::IntoCommits),
        may_watch: may_steer && has_answer && job.watch.is_none() && spec.patches.is_empty(),
        may_dispute: may_steer && has_answer && job.disputed_by.is_none(),
        issue_url: issue_url(job.issue.as_deref(), github),
        github,
        trouble,
        symptom: job.report.as_ref().map_or(snapshot.symptom.clone(), |report| report.symptom.clone()),
        pictures: pictures(&snapshot, &answers),
        groups: groups(tasks, &snapshot),
        builds: db::done_tasks::builds(&app.db, id).await?,
        settings: settings(spec),
        files: spec.contents.iter().take(MOST_FILES).map(|(name, content)| (name.as_str(), preview(content))).collect(),
        job: &job,
        spec,
    })
}

impl JobPage<'_> {
    fn times(&self, group: &Group) -> String {
        super::trial_times::describe(&group.tasks, &self.builds)
    }

    fn source_url(&self, change: &Change) -> Option<String> {
        // Older reports name no repository, and have only the job's own toolchain.
        let own = self.spec.toolchain.recipe.git.as_deref().filter(|_| change.toolchain == self.spec.toolchain.name);
        answer::source_repository(change.repository.as_deref().or(own), self.github)
            .map(|source| format!("{}/{source}", self.github.web_url))
    }
}

/// One for each level that was searched, or if none was, for the first that has two ends.
fn pictures(snapshot: &Snapshot, answers: &[&str]) -> Vec<Picture> {
    let ranges = snapshot.levels.iter().filter(|level| level.history.good != level.history.bad);
    let ranges = ranges.filter_map(|level| Some((level, level.toolchain.as_ref()?)));
    let mut drawn: Vec<_> = ranges.clone().filter(|(level, _)| level.chances.is_some()).collect();
    drawn.extend(ranges.take(usize::from(drawn.is_empty())));
    drawn.into_iter().map(|(level, toolchain)| picture::draw(level, toolchain, &snapshot.unit, answers)).collect()
}

/// Level by level, oldest revision first.
fn groups(tasks: Vec<TaskView>, snapshot: &Snapshot) -> Vec<Group> {
    let levels = || snapshot.levels.iter().enumerate();
    let tried = |title: &String| {
        levels().find_map(|(at, level)| Some((at, level.tried.iter().find(|tried| tried.title == *title)?)))
    };
    let listed = |id: &String| {
        levels().find_map(|(at, level)| Some((at, level.history.revisions.iter().position(|one| one.id == *id)?)))
    };
    let mut groups: Vec<(Option<(usize, usize)>, Group)> = Vec::new();
    for task in tasks.into_iter().filter(|task| task.attempt > 0 || task.state == "queued") {
        if let Some((_, group)) = groups.iter_mut().find(|(_, group)| group.revision == task.revision) {
            group.tasks.push(task);
            continue;
        }
        let (revision, known) = (task.revision.clone(), task.revision.as_ref().and_then(tried));
        let place = known.map(|(at, tried)| (at, tried.index as usize)).or_else(|| listed(revision.as_ref()?));
        let subject = place.and_then(|(at, index)| snapshot.levels[at].history.revisions[index].subject.clone());
        let (place, trial) =
            (revision.as_ref().map(|_| place.unwrap_or((usize::MAX, 0))), known.map(|(_, tried)| tried.trial.clone()));
        groups.push((place, Group { revision, subject: subject.unwrap_or_default(), trial, tasks: vec![task] }));
    }
    groups.sort_by_key(|(place, _)| *place);
    groups.into_iter().map(|(_, group)| group).collect()
}

fn settings(job: &Job) -> Vec<(&'static str, String)> {
    let words = |words: &[String]| Some(shell_line(words.iter().map(String::as_str)));
    let env: Vec<String> = job.env.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let layers = job.layers.iter().map(|layer| {
        let ends = layer.good.iter().map(String::as_str).chain([layer.bad.as_deref().unwrap_or("newest")]);
        format!("{} {}", layer.name, ends.map(short).collect::<Vec<_>>().join(" → "))
    });
    let check = &job.check;
    let settings = [
        ("Flags", words(&job.flags)),
        ("Environment", words(&env)),
        ("Packages", words(&job.packages)),
        ("Lock file", job.lock.clone()),
        ("Also uses", Some(layers.collect::<Vec<_>>().join(", "))),
        ("GPU", job.gpu.clone()),
        ("Skipped", words(&job.skip)),
        ("Patches", words(&job.patches)),
        ("Fails with", check.fails_with.clone()),
        ("Passes with", check.passes_with.clone()),
        ("Right output", check.expect.clone()),
        ("Metric", check.metric.clone()),
        ("Time-out", Some(duration(job.timeout_seconds))),
    ];
    settings.into_iter().filter_map(|(name, value)| Some((name, value.filter(|value| !value.is_empty())?))).collect()
}

fn preview(content: &Content) -> String {
    match content {
        Content::Text(text) if text.len() <= MOST_CHARACTERS_OF_A_FILE => text.clone(),
        Content::Text(text) => {
            text.chars().take(MOST_CHARACTERS_OF_A_FILE).chain("\n… the rest is in the job file".chars()).collect()
        }
        Content::Binary { .. } => "This file is not text. It is in the job file.".into(),
    }
}

/// An event for each change. The page then fetches itself again.
pub async fn events(State(app): State<App>, visitor: Visitor, Path(id): Path<i64>) -> Page {
    submission::find(&app, &visitor.visibility(), id).await?;
    let events =
        crate::api::jobs::changes(app, visitor.visibility(), id).map(|job| Event::default().json_data(job.state));
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}

pub async fn file(State(app): State<App>, visitor: Visitor, Path(id): Path<i64>) -> Page {
    submission::find(&app, &visitor.visibility(), id).await?;
    let headers = [
        (header::CONTENT_TYPE, "application/toml"),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"bisect.toml\""),
    ];
    Ok((headers, db::jobs::load(&app.db, id).await?.to_toml()).into_response())
}

pub async fn markdown(State(app): State<App>, visitor: Visitor, Path(id): Path<i64>) -> Page {
    Ok(submission::markdown(&app, &visitor.visibility(), id).await?.into_response())
}

pub async fn act(
    State(app): State<App>,
    visitor: Visitor,
    Path((id, action)): Path<(i64, String)>,
    Form(proof): Form<Proof>,
) -> Page {
    let person = visitor.sender(&proof.csrf)?;
    let job = submission::find_own(&app, person, id).await?;
    match action.as_str() {
        "cancel" => scheduler::cancel(&app, id).await?,
        "dispute" => submission::dispute(&app, person, id).await?,
        "explain" => submission::reopen(&app, person, id, &Further::Explain(Explain::all())).await?,
        "continue" => submission::reopen(&app, person, id, &Further::IntoCommits).await?,
        "retry" => return see(&format!("/jobs/{}", submission::retry(&app, person, &job).await?)),
        "watch" => {
            return see(&format!("/watches/{}", watches::start_from_job(&app, person, id, &Default::default()).await?));
        }
        _ => return Err(ApiError::not_found("action").into()),
    }
    see(&format!("/jobs/{id}"))
}
