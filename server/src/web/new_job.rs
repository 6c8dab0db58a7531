//! The page for a new job. Whatever happens to its form, it comes back with all that was typed and uploaded.

use std::collections::BTreeMap;

use askama::Template;
use axum::extract::{Multipart, Query, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::{Form, Json};
use bisectrix_engine::job::{Content, Explain, JobRequest};
use bisectrix_engine::releases::version_key;
use bisectrix_engine::spec::title;
use bisectrix_engine::toolchain::Catalog;
use bisectrix_protocol::api::ToolchainView;
use bisectrix_reader::{MOST_TEXT_BYTES, Reading, Thread, Topic, read_with_links};
use serde::Deserialize;
use serde_json::json;

use super::examples::EXAMPLES;
use super::job_form::{CHECK_FIELDS, FieldError, JobForm, field_of};
use super::session::{Frame, Visitor};
use super::source_builds::{self, Cause, SourceBuild};
use super::{Page, render, render_as, see};
use crate::problem::ApiError;
use crate::{App, db, submission};

const DEPTHS: [(&str, &str); 3] = [
    // It sends nothing, so that it overrides no `depth` among the other keys.
    ("", "full: down to a dependency"),
    ("commit", "commit: down to a commit"),
    ("release", "release: releases only"),
];

#[derive(Template)]
#[template(path = "new.html")]
struct NewJobPage {
    frame: Frame,
    catalog: Catalog,
    toolchains: Vec<ToolchainView>,
    form: JobForm,
    error: Option<FieldError>,
    was_read: bool,
    /// The name of the example that filled the form.
    example: String,
    warning: Warning,
}

#[derive(Template, Default)]
#[template(path = "new_warning.html")]
struct Warning {
    builds: Vec<SourceBuild>,
    /// The job was sent, and is not started until this is answered.
    asks: bool,
}

impl Warning {
    fn for_form(form: &JobForm, catalog: &Catalog) -> Self {
        let job = form.revisions().and_then(|request| request.freeze_for_builds(catalog).ok());
        Warning { builds: job.as_ref().map(source_builds::of).unwrap_or_default(), asks: false }
    }
}

impl NewJobPage {
    fn new(app: &App, visitor: &Visitor, form: JobForm) -> Self {
        let catalog = (app.settings.catalog)();
        NewJobPage {
            frame: visitor.frame("new"),
            toolchains: ToolchainView::list(&catalog),
            catalog,
            form,
            error: None,
            was_read: false,
            example: String::new(),
            warning: Warning::default(),
        }
    }

    fn show(mut self, status: StatusCode) -> Page {
        if !self.warning.asks {
            self.warning = Warning::for_form(&self.form, &self.catalog);
        }
        render_as(status, self)
    }

    fn value(&self, field: &str) -> &str {
        self.form.value(field)
    }

    fn error_at(&self, field: &str) -> Option<&str> {
        self.error.as_ref().filter(|(at, _)| *at == field).map(|(_, message)| message.as_str())
    }

    fn has_check(&self) -> bool {
        CHECK_FIELDS.iter().any(|field| !self.form.is_blank(field) || self.error_at(field).is_some())
    }

    fn kept(&self, name: &str, content: &Content) -> String {
        json!([name, content]).to_string()
    }

    fn fill_from(&mut self, reading: Reading) {
        let question = reading.rehearsed().err();
        self.form.fill(reading.job);
        self.was_read = true;
        self.error = question.map(|question| match question.about {
            Topic::Repro => ("code", question.text),
            Topic::Component => ("toolchain", question.text),
            Topic::Versions => ("good", question.text),
        });
    }

    /// The source builds of a job that is ready to start, unless the page that sent it had warned of them.
    async fn unseen_builds(&self, request: &JobRequest) -> anyhow::Result<Option<Vec<SourceBuild>>> {
        // A script, or a page of an earlier release, has no such field and could not answer a warning.
        let Some(seen) = self.form.fields.get("warned") else { return Ok(None) };
        let (request, catalog) = (request.clone(), self.catalog.clone());
        let job = tokio::task::spawn_blocking(move || request.freeze(&catalog)).await?;
        let builds = job.ok().as_ref().map(source_builds::of);
        Ok(builds.filter(|builds| !builds.is_empty() && source_builds::receipt(builds) != *seen))
    }
}

fn explained_in_full(request: JobRequest) -> JobRequest {
    JobRequest { explain: request.explain.clone().or(Some(Explain::all())), ..request }
}

/// Nothing, if no issue was pasted.
async fn read_issue(app: &App, page: &NewJobPage) -> anyhow::Result<Option<Reading>> {
    let text = page.value("issue").to_owned();
    if text.trim().is_empty() {
        return Ok(None);
    }
    let linked = bisectrix_links::open(&app.settings.links, &[&text]).await;
    let names: Vec<String> = page.toolchains.iter().map(|toolchain| toolchain.name.clone()).collect();
    let read = move || {
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        read_with_links(&Thread::from_file(&text), &linked, &names, None)
    };
    Ok(Some(tokio::task::spawn_blocking(read).await?))
}

#[derive(Deserialize)]
pub struct Start {
    example: Option<String>,
}

pub async fn blank(State(app): State<App>, visitor: Visitor, Query(start): Query<Start>) -> Page {
    visitor.signed_in()?.require_submitter()?;
    let mut page = NewJobPage::new(&app, &visitor, JobForm::default());
    if let Some(name) = start.example {
        let example = EXAMPLES.iter().find(|example| example.name == name);
        page.form.fill(example.ok_or_else(|| ApiError::not_found("example"))?.keys.clone());
        page.example = name;
    }
    page.show(StatusCode::OK)
}

pub async fn posted(State(app): State<App>, visitor: Visitor, sent: Multipart) -> Page {
    visitor.signed_in()?;
    let form = JobForm::receive(sent).await.map_err(|error| ApiError::new(error.status(), error.body_text()))?;
    let person = visitor.sender(form.value("csrf"))?;
    let mut page = NewJobPage::new(&app, &visitor, form);
    if page.value("issue").len() > MOST_TEXT_BYTES {
        page.error = Some(("issue", "This is over the limit of 1 MiB. Cut its logs short.".into()));
        return page.show(StatusCode::UNPROCESSABLE_ENTITY);
    }
    let reading = read_issue(&app, &page).await?;
    let is_untouched = ["toolchain", "code"].iter().all(|field| page.form.is_blank(field));
    if let Some(reading) = reading.clone().filter(|_| is_untouched || page.value("action") == "read") {
        page.fill_from(reading);
    }
    if page.form.is_blank("title")
        && let Some(title) = title::from_text(Thread::from_file(page.value("issue")).title)
    {
        page.form.set("title", title);
    }
    if page.value("action") == "releases" {
        page.form.set("depth", "release".into());
    }
    if page.value("action") == "read" || page.error.is_some() {
        return page.show(StatusCode::OK);
    }
    page.error = Some(match page.form.job(reading) {
        Err(error) => error,
        Ok(request) => {
            if let Some(builds) = page.unseen_builds(&request).await? {
                page.warning = Warning { builds, asks: true };
                return page.show(StatusCode::OK);
            }
            match submission::submit(&app, person, explained_in_full(request), None).await {
                Ok(id) => return see(&format!("/jobs/{id}")),
                Err(error) if error.status.is_client_error() && error.status != StatusCode::TOO_MANY_REQUESTS => {
                    (field_of(&error.detail), error.detail)
                }
                Err(error) => ("form", error.detail),
            }
        }
    });
    page.show(StatusCode::UNPROCESSABLE_ENTITY)
}

/// The warning alone, for the page's script to show while the form is filled in.
pub async fn warning(State(app): State<App>, visitor: Visitor, Form(fields): Form<BTreeMap<String, String>>) -> Page {
    let form = JobForm { fields, ..JobForm::default() };
    visitor.sender(form.value("csrf"))?;
    render(Warning::for_form(&form, &(app.settings.catalog)()))
}

#[derive(Deserialize)]
pub struct Wanted {
    toolchain: String,
}

/// Newest first. The server reaches no package index, so it knows what its workers have told it.
pub async fn versions(State(app): State<App>, visitor: Visitor, Query(wanted): Query<Wanted>) -> Page {
    visitor.signed_in()?;
    let mut versions = db::jobs::known_releases(&app.db, &wanted.toolchain).await?;
    versions.sort_by_cached_key(|version| std::cmp::Reverse(version_key(version)));
    versions.dedup();
    Ok(Json(versions).into_response())
}
