//! Works out what a `/bisect` comment asks for. It reads, and changes nothing.

use anyhow::Result;
use axum::http::Method;
use bisectrix_engine::job::Job;
use bisectrix_engine::report::Report;
use bisectrix_engine::spec::KEYS_OF_A_READING;
use bisectrix_engine::toolchain::Catalog;
use bisectrix_protocol::watch::WatchOptions;
use bisectrix_reader::{Command, Overrides, parse_command};
use serde_json::{Value, json};

use super::client::{Comment, Github, User};
use super::webhook::Issue;
use super::{IssueName, replies};
use crate::db::commands::SoFar;
use crate::db::jobs::{Filter, JobRow, Visibility};
use crate::reopening::Further;
use crate::{App, db};

/// After this many, a writer must look again.
const MOST_REPLIES: i32 = 3;

pub enum Action {
    Reply(String),
    /// A reply that the next command goes on from.
    Ask(String, SoFar),
    /// With what a later command goes on from, should the job end in a question.
    Start(Box<Job>, Option<SoFar>),
    Cancel(Vec<i64>),
    WithdrawQuestion,
    Dispute(i64),
    Reopen(i64, Further),
    /// With the report of the job that it is made from.
    Watch(Box<Job>, Option<Box<Report>>, WatchOptions),
    StopWatching(Vec<i64>),
}

pub struct Order<'a> {
    pub app: &'a App,
    pub github: &'a Github,
    pub name: &'a IssueName,
    /// As the command's own event carried it. It is never read again, since it may have been edited since.
    pub issue: &'a Issue,
    pub comment: &'a Comment,
}

pub fn owner(author: &User) -> String {
    format!("github:{}", author.id)
}

impl Order<'_> {
    pub async fn decide(&self, author: &User, text: &str) -> Result<Action> {
        let catalog = crate::follows::catalog(self.app).await?;
        let command = parse_command(text, &catalog.names()).unwrap_or(Ok(Command::Help));
        let unanswered = db::commands::unanswered(&self.app.db, &self.name.to_string()).await?;
        if self.github.is_writer(&self.name.repository, &author.login).await? {
            self.react().await;
            return match command {
                Ok(command) => self.for_a_writer(author, command, unanswered, &catalog).await,
                Err(mistake) => Ok(Action::Reply(replies::help(Some(&mistake), &catalog.names()))),
            };
        }
        let is_reporter = self.issue.user.as_ref().is_some_and(|reporter| reporter.id == author.id);
        match (unanswered.filter(|so_far| is_reporter && so_far.replies < MOST_REPLIES), command) {
            (Some(so_far), Ok(Command::Bisect(overrides))) => self.for_the_reporter(so_far, overrides, &catalog).await,
            (Some(_), Err(mistake)) => Ok(Action::Reply(replies::help(Some(&mistake), &catalog.names()))),
            _ => Ok(Action::Reply(replies::not_a_writer())),
        }
    }

    /// The reaction is a courtesy, and nothing depends on it.
    async fn react(&self) {
        let repository = &self.name.repository;
        let route = format!("/repos/{repository}/issues/comments/{}/reactions", self.comment.id);
        let _ = self.github.call(repository, Method::POST, &route, Some(&json!({ "content": "eyes" }))).await;
    }

    /// Newest first.
    async fn jobs(&self) -> Result<Vec<JobRow>> {
        let filter = Filter { issue: Some(self.name.to_string()), ..Filter::default() };
        Ok(db::jobs::list(&self.app.db, &Visibility::everything(), &filter, 100).await?)
    }

    fn already_running(&self, job: i64) -> Action {
        Action::Reply(replies::already_running(&crate::submission::page_url(self.app, job)))
    }

    async fn for_the_reporter(&self, so_far: SoFar, overrides: Overrides, catalog: &Catalog) -> Result<Action> {
        // The reporter may say what fails. Where that runs, and for how long, stays the writer's choice.
        if let Some(key) = overrides.keys.keys().find(|key| !KEYS_OF_A_READING.contains(&key.as_str())) {
            return Ok(Action::Reply(replies::cannot_start(&format!(
                "only someone with write access can set `{key}`"
            ))));
        }
        self.react().await;
        if let Some(running) = self.jobs().await?.iter().find(|job| job.finished_at.is_none()) {
            return Ok(self.already_running(running.id));
        }
        self.read_issue(catalog, SoFar { replies: so_far.replies + 1, ..so_far }, overrides).await
    }

    async fn for_a_writer(
        &self,
        author: &User,
        command: Command,
        unanswered: Option<SoFar>,
        catalog: &Catalog,
    ) -> Result<Action> {
        let jobs = self.jobs().await?;
        let active: Vec<i64> = jobs.iter().filter(|job| job.finished_at.is_none()).map(|job| job.id).collect();
        let reply = |text| Ok(Action::Reply(text));
        let keys = unanswered.as_ref().map(|so_far| so_far.keys.clone()).unwrap_or_default();
        let so_far = SoFar { keys, owner: owner(author), replies: 0 };
        // A job that ended in a question settled nothing to build on.
        let earlier = jobs.first().filter(|_| unanswered.is_none());
        let follow_up = match command {
            Command::Help => return reply(replies::help(None, &catalog.names())),
            Command::Cancel if !active.is_empty() => return Ok(Action::Cancel(active)),
            Command::Cancel if unanswered.is_some() => return Ok(Action::WithdrawQuestion),
            Command::Cancel => return reply(replies::nothing_to("cancel")),
            Command::Wrong => {
                let has_answer = |job: &&JobRow| report_of(job).is_some_and(|report| replies::is_an_answer(&report));
                return match jobs.iter().find(has_answer) {
                    Some(job) => Ok(Action::Dispute(job.id)),
                    None => reply(replies::nothing_to("dispute")),
                };
            }
            Command::Bisect(_) | Command::Retry | Command::Explain(_) | Command::Continue if !active.is_empty() => {
                return Ok(self.already_running(active[0]));
            }
            Command::StopWatching => {
                let watches = db::watches::going_on_for_issue(&self.app.db, &self.name.to_string()).await?;
                return if watches.is_empty() { reply(replies::no_watch()) } else { Ok(Action::StopWatching(watches)) };
            }
            Command::Watch { every, branch, overrides } => {
                // An earlier watch's search has commits of its own for `good` and `bad`.
                let earlier = earlier.and(jobs.iter().find(|job| job.watch_id.is_none()));
                let as_job = self.go_on_from(catalog, earlier, so_far, overrides).await?;
                return self.watch(WatchOptions { every, branch }, earlier, as_job).await;
            }
            Command::Explain(steps) => return Ok(reopen(&jobs, Further::Explain(steps), "explain")),
            Command::Continue => return Ok(reopen(&jobs, Further::IntoCommits, "continue")),
            Command::Retry => {
                let Some(latest) = jobs.first() else { return reply(replies::nothing_to("retry")) };
                let job = db::jobs::load(&self.app.db, latest.id).await?.rewound();
                return Ok(Action::Start(Box::new(job), Some(so_far)));
            }
            Command::Bisect(overrides) => return self.read_issue(catalog, so_far, overrides).await,
            Command::Fix(mut overrides) => {
                overrides.keys.extend([("find".into(), json!("fix")), ("test".into(), Value::Null)]);
                overrides
            }
            Command::Test { revision, mut overrides } => {
                overrides.keys.insert("test".into(), json!(revision));
                overrides
            }
        };
        self.go_on_from(catalog, earlier, so_far, follow_up).await
    }

    async fn go_on_from(
        &self,
        catalog: &Catalog,
        earlier: Option<&JobRow>,
        so_far: SoFar,
        overrides: Overrides,
    ) -> Result<Action> {
        match earlier {
            Some(earlier) => self.follow_up(catalog, earlier.id, overrides).await,
            None => self.read_issue(catalog, so_far, overrides).await,
        }
    }

    async fn watch(&self, options: WatchOptions, earlier: Option<&JobRow>, as_job: Action) -> Result<Action> {
        if let Some(&watch) = db::watches::going_on_for_issue(&self.app.db, &self.name.to_string()).await?.first() {
            return Ok(Action::Reply(replies::already_watched(&crate::watches::page_url(self.app, watch))));
        }
        Ok(match as_job {
            Action::Start(job, _) => Action::Watch(job, earlier.and_then(report_of).map(Box::new), options),
            Action::Ask(question, so_far) => Action::Ask(format!("{question}\n\n{}", replies::WATCH_LATER), so_far),
            other => other,
        })
    }
}

fn report_of(job: &JobRow) -> Option<Report> {
    job.parsed_report().ok()?
}

/// The latest job that can go further.
fn reopen(jobs: &[JobRow], further: Further, verb: &str) -> Action {
    let can_go_further = |job: &&JobRow| report_of(job).is_some_and(|report| further.is_possible(&report));
    match jobs.iter().find(can_go_further) {
        Some(job) => Action::Reopen(job.id, further),
        None => Action::Reply(replies::nothing_to(verb)),
    }
}
