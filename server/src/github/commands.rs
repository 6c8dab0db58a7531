//! Works out what a `/bisect` comment asks for. It reads, and changes nothing.

use std::collections::hash_map::{Entry, HashMap};

use anyhow::Result;
use axum::http::Method;
use bisectrix_engine::input::{self, InputError};
use bisectrix_engine::job::{Job, JobRequest};
use bisectrix_engine::toolchain::Catalog;
use bisectrix_reader::{Command, MOST_TEXT_BYTES, Overrides, Thread, parse_command};
use serde_json::{Map, Value, json};

use super::client::{Comment, Github, User};
use super::webhook::Issue;
use super::{IssueName, replies};
use crate::db::jobs::{Filter, JobRow, Visibility};
use crate::{App, db};

pub enum Action {
    Reply(String),
    Start(Box<Job>),
    Cancel(Vec<i64>),
    Dispute(i64),
}

pub struct Order<'a> {
    pub app: &'a App,
    pub github: &'a Github,
    pub name: &'a IssueName,
    /// As the command's own event carried it. It is never read again, since it may have been edited since.
    pub issue: &'a Issue,
    pub comment: &'a Comment,
}

impl Order<'_> {
    pub async fn decide(&self, author: &User, text: &str) -> Result<Action> {
        let (repository, catalog) = (&self.name.repository, (self.app.settings.catalog)());
        if !self.github.is_writer(repository, &author.login).await? {
            return Ok(Action::Reply(replies::not_a_writer()));
        }
        // The reaction is a courtesy, and nothing depends on it.
        let route = format!("/repos/{repository}/issues/comments/{}/reactions", self.comment.id);
        let _ = self.github.call(repository, Method::POST, &route, Some(&json!({ "content": "eyes" }))).await;

        let filter = Filter { issue: Some(self.name.to_string()), ..Filter::default() };
        let jobs =
            db::jobs::list(&self.app.db, &Visibility { everything: true, ..Visibility::default() }, &filter, 100)
                .await?;
        let active: Vec<i64> = jobs.iter().filter(|job| job.finished_at.is_none()).map(|job| job.id).collect();
        let reply = |text| Ok(Action::Reply(text));
        match parse_command(text, &catalog.names()).unwrap_or(Ok(Command::Help)) {
            Err(mistake) => reply(replies::help(Some(&mistake), &catalog.names())),
            Ok(Command::Help) => reply(replies::help(None, &catalog.names())),
            Ok(Command::Cancel) if active.is_empty() => reply(replies::nothing_to("cancel")),
            Ok(Command::Cancel) => Ok(Action::Cancel(active)),
            Ok(Command::Wrong) => {
                let has_answer = |job: &&JobRow| {
                    job.report
                        .as_deref()
                        .and_then(|report| db::from_json(report).ok())
                        .is_some_and(replies::is_an_answer)
                };
                Ok(jobs
                    .iter()
                    .find(has_answer)
                    .map_or(Action::Reply(replies::nothing_to("dispute")), |job| Action::Dispute(job.id)))
            }
            Ok(Command::Bisect(_) | Command::Retry) if !active.is_empty() => {
                reply(replies::already_running(&crate::submission::page_url(self.app, active[0])))
            }
            Ok(Command::Retry) => match jobs.first() {
                Some(latest) => Ok(Action::Start(Box::new(db::jobs::load(&self.app.db, latest.id).await?))),
                None => reply(replies::nothing_to("retry")),
            },
            Ok(Command::Bisect(overrides)) => self.start(&catalog, None, overrides).await,
            Ok(Command::Fix(mut overrides)) => {
                overrides.keys.extend([("find".into(), json!("fix")), ("test".into(), Value::Null)]);
                self.start(&catalog, jobs.first(), overrides).await
            }
            Ok(Command::Test { revision, mut overrides }) => {
                overrides.keys.insert("test".into(), json!(revision));
                self.start(&catalog, jobs.first(), overrides).await
            }
        }
    }

    /// A follow-up builds on the `earlier` job, so that what was settled for it need not be said again.
    async fn start(&self, catalog: &Catalog, earlier: Option<&JobRow>, overrides: Overrides) -> Result<Action> {
        let layers = overrides.keys.get("layers").and_then(Value::as_array).into_iter().flatten();
        if layers.map(|layer| &layer["toolchain"]).chain(overrides.keys.get("toolchain")).any(Value::is_object) {
            return Ok(Action::Reply(replies::cannot_start(
                "only the server's admins may send a recipe; name one of its toolchains",
            )));
        }
        let mut catalog = catalog.clone();
        let keys = match earlier {
            Some(earlier) => {
                let stored = db::jobs::load(&self.app.db, earlier.id).await?;
                // The frozen recipe goes by its name, where no key of the command can alter it.
                let (toolchain, labels, contents) =
                    (json!(stored.toolchain.name), stored.labels.clone(), stored.contents.clone());
                let mut keys = json!(JobRequest { toolchain, labels, contents, ..stored.to_request() });
                catalog.add(&stored.toolchain.name, Ok(stored.toolchain.clone()));
                json_patch::merge(&mut keys, &Value::Object(overrides.keys));
                keys.as_object().cloned().unwrap_or_default()
            }
            None => {
                let comments = self.trusted_comments().await?;
                let body = self.issue.body.as_deref().unwrap_or_default();
                if body.len() + comments.iter().map(String::len).sum::<usize>() > MOST_TEXT_BYTES {
                    return Ok(Action::Reply(replies::cannot_start(
                        "the issue and its comments are over the limit of 1 MiB of text",
                    )));
                }
                let thread =
                    Thread { title: &self.issue.title, body, comments: comments.iter().map(String::as_str).collect() };
                let reading = tokio::task::block_in_place(|| {
                    let mut reading = bisectrix_reader::read(&thread, &catalog.names(), Some(&self.name.repository));
                    reading.apply(&overrides);
                    reading
                });
                if let Some(question) = reading.question() {
                    return Ok(Action::Reply(replies::question(&question.text, &question.command, &reading.job)));
                }
                reading.job
            }
        };
        Ok(match freeze(&keys, &catalog) {
            Ok(job) => Action::Start(Box::new(job)),
            Err(error) => Action::Reply(replies::invalid(&error.0, &keys)),
        })
    }

    /// What the reporter and writers had written when the command was given.
    async fn trusted_comments(&self) -> Result<Vec<String>> {
        let mut trusted: HashMap<i64, bool> = self.issue.user.iter().map(|reporter| (reporter.id, true)).collect();
        let mut texts = Vec::new();
        for comment in self.github.comments(self.name).await? {
            // Times are in whole seconds, so an edit in the command's own second may have come after it.
            let is_unchanged = comment.updated_at == comment.created_at || comment.updated_at < self.comment.created_at;
            let Some((author, text)) = comment.by_a_person().filter(|_| comment.id < self.comment.id && is_unchanged)
            else {
                continue;
            };
            if let Entry::Vacant(unknown) = trusted.entry(author.id) {
                unknown.insert(self.github.is_writer(&self.name.repository, &author.login).await?);
            }
            if trusted[&author.id] && parse_command(text, &[]).is_none() {
                texts.push(text.to_owned());
            }
        }
        Ok(texts)
    }
}

fn freeze(keys: &Map<String, Value>, catalog: &Catalog) -> Result<Job, InputError> {
    input::from_json::<JobRequest>(Value::Object(keys.clone()))?.freeze(catalog)
}
