//! The form for a new job. Whatever happens to it, it comes back with all that was typed and uploaded.

use std::collections::BTreeMap;

use askama::Template;
use axum::Json;
use axum::extract::multipart::MultipartError;
use axum::extract::{Multipart, Query, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use bisectrix_engine::export::shell_line;
use bisectrix_engine::input::{self, InputError};
use bisectrix_engine::job::{Content, Explain, JobRequest};
use bisectrix_engine::releases::version_key;
use bisectrix_protocol::api::ToolchainView;
use bisectrix_reader::{MOST_TEXT_BYTES, Overrides, Reading, Thread, Topic, read_with_links};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::session::{Frame, Visitor};
use super::{Page, render, render_as, see};
use crate::problem::ApiError;
use crate::{App, db, submission};

/// The job's keys that have a field of the same name, as plain text.
const PLAIN_FIELDS: [&str; 6] = ["toolchain", "good", "bad", "gpu", "timeout", "repro"];

#[derive(Template, Default)]
#[template(path = "new.html")]
struct NewJobPage {
    frame: Frame,
    toolchains: Vec<ToolchainView>,
    fields: BTreeMap<String, String>,
    /// Uploaded, or read from the issue beside the repro.
    files: BTreeMap<String, Content>,
    /// The field that it belongs beside, and the message.
    error: Option<(&'static str, String)>,
    was_read: bool,
}

impl NewJobPage {
    fn new(app: &App, visitor: &Visitor) -> Self {
        NewJobPage {
            frame: visitor.frame("new"),
            toolchains: ToolchainView::list(&(app.settings.catalog)()),
            ..Self::default()
        }
    }

    fn value(&self, field: &str) -> &str {
        self.fields.get(field).map_or("", String::as_str)
    }

    fn error_at(&self, field: &str) -> Option<&str> {
        self.error.as_ref().filter(|(at, _)| *at == field).map(|(_, message)| message.as_str())
    }

    fn kept(&self, name: &str, content: &Content) -> String {
        json!([name, content]).to_string()
    }

    async fn receive(&mut self, mut form: Multipart) -> Result<(), MultipartError> {
        while let Some(field) = form.next_field().await? {
            match (field.name().unwrap_or_default().to_owned(), field.file_name().map(str::to_owned)) {
                (_, Some(file)) if file.is_empty() => {}
                (_, Some(file)) => _ = self.files.insert(file, Content::from_bytes(field.bytes().await?.into())),
                (name, None) if name == "kept" => {
                    self.files.extend(serde_json::from_str::<(String, Content)>(&field.text().await?))
                }
                // A browser sends every line break as CRLF.
                (name, None) => _ = self.fields.insert(name, input::without_bom_or_crlf(&field.text().await?)),
            }
        }
        Ok(())
    }

    /// Fills the fields from the pasted issue. What the issue does not say is left as it was typed.
    fn fill_from(&mut self, reading: Reading) {
        let question = reading.rehearsed().err();
        let mut job = reading.job;
        let mut files: BTreeMap<String, Content> =
            job.remove("contents").and_then(|files| serde_json::from_value(files).ok()).unwrap_or_default();
        self.fields.extend(
            PLAIN_FIELDS.iter().filter_map(|key| Some(((*key).to_owned(), job.remove(*key)?.as_str()?.to_owned()))),
        );
        if let Some(Content::Text(code)) = files.remove(self.value("repro")) {
            self.fields.insert("code".into(), code);
        }
        if let Some(Value::Array(flags)) = job.remove("flags") {
            self.fields.insert("flags".into(), shell_line(flags.iter().filter_map(Value::as_str)));
        }
        job.remove("files");
        self.fields
            .extend(toml::to_string(&job).ok().filter(|_| !job.is_empty()).map(|more| ("more".to_owned(), more)));
        self.files.extend(files);
        self.was_read = true;
        self.error = question.map(|question| match question.about {
            Topic::Repro => ("code", question.text),
            Topic::Component => ("toolchain", question.text),
            Topic::Versions => ("good", question.text),
        });
    }

    /// The job as it was typed. If it came from an issue, what was typed overrides the issue's readings.
    fn job(&self, reading: Option<Reading>) -> Result<JobRequest, (&'static str, String)> {
        let typed = self.request()?;
        let Some(mut reading) = reading.filter(|_| !typed.has_recipe()) else { return Ok(typed) };
        let as_read: Result<JobRequest, _> = input::from_json(Value::Object(reading.job.clone()));
        let (as_read, keys) = (json!(as_read.unwrap_or_default()), json!(typed));
        let mut changed = merge_patch(&as_read, &keys);
        // A repro that was edited is run as it is, with none of the issue's other blocks.
        if changed.contains_key("contents") || changed.contains_key("repro") {
            return Ok(typed);
        }
        changed.remove("files");
        reading.apply(&Overrides { keys: changed });
        let rehearsed = reading.rehearsed().ok().and_then(|keys| input::from_json(Value::Object(keys)).ok());
        Ok(rehearsed.unwrap_or(typed))
    }

    fn request(&self) -> Result<JobRequest, (&'static str, String)> {
        let in_more = |error: InputError| ("more", error.0);
        let mut keys: Map<String, Value> = input::from_toml(self.value("more")).map_err(in_more)?;
        let given =
            PLAIN_FIELDS.iter().map(|key| (*key, self.value(key).trim())).filter(|(_, value)| !value.is_empty());
        for (key, value) in given {
            match keys.get_mut(key).and_then(Value::as_object_mut) {
                Some(recipe) => recipe.insert("extends".into(), json!(value)),
                None => keys.insert(key.to_owned(), json!(value)),
            };
        }
        if !keys.contains_key("toolchain") {
            return Err(("toolchain", "Choose the toolchain whose versions differ.".into()));
        }
        let mut request: JobRequest = input::from_json(Value::Object(keys)).map_err(in_more)?;
        request.flags.extend(shlex::split(self.value("flags")).ok_or(("flags", "A quote is not closed.".to_owned()))?);
        request.contents.extend(self.files.clone());
        if !self.value("code").trim().is_empty() {
            let name = request
                .repro
                .clone()
                .ok_or(("repro", "Name the repro's file, with the ending that its language has.".to_owned()))?;
            request.contents.insert(name, Content::Text(self.value("code").to_owned()));
        } else if request.repro.is_none() && self.files.len() == 1 {
            request.repro = self.files.keys().next().cloned();
        }
        Ok(request)
    }
}

/// The keys that, merged into `from`, give `to`.
fn merge_patch(from: &Value, to: &Value) -> Map<String, Value> {
    let names = [from, to].into_iter().flat_map(|table| table.as_object().into_iter().flat_map(Map::keys));
    let change = |name: &String| match (&from[name], &to[name]) {
        (old @ Value::Object(_), new @ Value::Object(_)) => Value::Object(merge_patch(old, new)),
        (_, new) => new.clone(),
    };
    names.filter(|name| from[*name] != to[*name]).map(|name| (name.clone(), change(name))).collect()
}

/// The field that one of the engine's messages is about.
fn field_of(message: &str) -> &'static str {
    let named =
        ["good", "bad", "gpu", "timeout", "flags"].into_iter().find(|key| message.contains(&format!("`{key}`")));
    named.unwrap_or(match message {
        _ if message.starts_with("unknown toolchain") => "toolchain",
        _ if message.contains("`repro`") || message.starts_with("the file `") => "code",
        _ if message.contains("file") => "files",
        _ => "more",
    })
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

pub async fn blank(State(app): State<App>, visitor: Visitor) -> Page {
    visitor.signed_in()?.require_submitter()?;
    render(NewJobPage::new(&app, &visitor))
}

pub async fn posted(State(app): State<App>, visitor: Visitor, form: Multipart) -> Page {
    visitor.signed_in()?;
    let mut page = NewJobPage::new(&app, &visitor);
    page.receive(form).await.map_err(|error| ApiError::new(error.status(), error.body_text()))?;
    let person = visitor.sender(page.value("csrf"))?;
    if page.value("issue").len() > MOST_TEXT_BYTES {
        page.error = Some(("issue", "This is over the limit of 1 MiB. Cut its logs short.".into()));
        return render_as(StatusCode::UNPROCESSABLE_ENTITY, page);
    }
    let reading = read_issue(&app, &page).await?;
    let is_untouched = ["toolchain", "code"].iter().all(|field| page.value(field).trim().is_empty());
    if let Some(reading) = reading.clone().filter(|_| is_untouched || page.value("action") == "read") {
        page.fill_from(reading);
    }
    if page.value("action") == "read" || page.error.is_some() {
        return render(page);
    }
    page.error = Some(match page.job(reading) {
        Err(error) => error,
        Ok(request) => match submission::submit(&app, person, explained_in_full(request), None).await {
            Ok(id) => return see(&format!("/jobs/{id}")),
            Err(error) if error.status.is_client_error() && error.status != StatusCode::TOO_MANY_REQUESTS => {
                (field_of(&error.detail), error.detail)
            }
            Err(error) => ("form", error.detail),
        },
    });
    render_as(StatusCode::UNPROCESSABLE_ENTITY, page)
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
