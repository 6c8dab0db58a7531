//! Makes the job that a command asks for, from the issue's text or from its last job.

use std::collections::hash_map::{Entry, HashMap};

use anyhow::Result;
use bisectrix_engine::input;
use bisectrix_engine::job::{Explain, JobRequest};
use bisectrix_engine::spec::title;
use bisectrix_engine::toolchain::Catalog;
use bisectrix_reader::{MOST_TEXT_BYTES, Overrides, Thread, parse_command, read_with_links};
use serde_json::{Map, Value, json};

use super::commands::{Action, Order};
use super::replies;
use crate::db;
use crate::db::commands::SoFar;

impl Order<'_> {
    /// Reads the issue, with the keys of the commands so far and then those of this one.
    pub async fn read_issue(&self, catalog: &Catalog, mut so_far: SoFar, overrides: Overrides) -> Result<Action> {
        if let Some(refusal) = refuse_recipes(&overrides) {
            return Ok(refusal);
        }
        let comments = self.trusted_comments().await?;
        let body = self.issue.body.as_deref().unwrap_or_default();
        if body.len() + comments.iter().map(String::len).sum::<usize>() > MOST_TEXT_BYTES {
            let why = "the issue and its comments are over the limit of 1 MiB of text";
            return Ok(Action::Reply(replies::cannot_start(why)));
        }
        let thread = Thread { title: &self.issue.title, body, comments: comments.iter().map(String::as_str).collect() };
        let texts = [&[body], &thread.comments[..], &[self.comment.body.as_deref().unwrap_or_default()]].concat();
        let linked = bisectrix_links::open(&self.app.settings.links, &texts).await;
        let overrides = Overrides { keys: so_far.keys }.then(&overrides);
        let (reading, job) = tokio::task::block_in_place(|| {
            let mut reading = read_with_links(&thread, &linked, &catalog.names(), Some(&self.name.repository));
            reading.apply(&overrides);
            let job = reading.rehearsed();
            (reading, job)
        });
        so_far.keys = overrides.keys;
        Ok(match job {
            Ok(keys) => start(&keys, &self.issue.title, catalog, Some(so_far)),
            Err(question) => Action::Ask(replies::question(&question.text, &question.command, &reading.job), so_far),
        })
    }

    /// Builds on the `earlier` job, so that what was settled for it need not be said again.
    pub async fn follow_up(&self, catalog: &Catalog, earlier: i64, overrides: Overrides) -> Result<Action> {
        if let Some(refusal) = refuse_recipes(&overrides) {
            return Ok(refusal);
        }
        let stored = db::jobs::load(&self.app.db, earlier).await?;
        // The frozen recipe goes by its name, where no key of the command can alter it.
        let (toolchain, labels, contents) =
            (json!(stored.toolchain.name), stored.labels.clone(), stored.contents.clone());
        let mut keys = json!(JobRequest { toolchain, labels, contents, ..stored.to_request() });
        let mut catalog = catalog.clone();
        catalog.add(&stored.toolchain.name, Ok(stored.toolchain.clone()));
        json_patch::merge(&mut keys, &Value::Object(overrides.keys));
        Ok(start(&keys.as_object().cloned().unwrap_or_default(), &self.issue.title, &catalog, None))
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

fn refuse_recipes(overrides: &Overrides) -> Option<Action> {
    let layers = overrides.keys.get("layers").and_then(Value::as_array).into_iter().flatten();
    // A layer can be written as a list of its values too.
    let has_recipe = layers.into_iter().any(|layer| layer.is_array() || layer["toolchain"].is_object())
        || overrides.keys.get("toolchain").is_some_and(Value::is_object);
    let why = "only the server's admins may send a recipe; name one of its toolchains";
    has_recipe.then(|| Action::Reply(replies::cannot_start(why)))
}

fn start(keys: &Map<String, Value>, issue_title: &str, catalog: &Catalog, so_far: Option<SoFar>) -> Action {
    let freeze = |mut request: JobRequest| {
        request.explain.get_or_insert_with(Explain::all);
        request.title = request.title.or_else(|| title::from_text(issue_title));
        request.freeze(catalog)
    };
    match input::from_json(Value::Object(keys.clone())).and_then(freeze) {
        Ok(job) => Action::Start(Box::new(job), so_far),
        Err(error) => Action::Reply(replies::invalid(&error.0, keys)),
    }
}
