//! Reads a job from a bug report: a Markdown file, or an issue's URL.

use std::path::Path;

use anyhow::Result;
use bisectrix_engine::input;
use bisectrix_engine::job::JobRequest;
use bisectrix_engine::refuse;
use bisectrix_engine::spec::title;
use bisectrix_links::Hosts;
use bisectrix_reader::{MOST_TEXT_BYTES, Overrides, Question, Reading, Thread, read_with_links};
use serde_json::{Map, Value, json};

use crate::arguments::JobArguments;
use crate::job_file::{self, read_text};
use crate::text::{print, print_json};

fn url(path: &Path) -> Option<&str> {
    path.to_str().filter(|text| text.starts_with("https://") || text.starts_with("http://"))
}

pub fn is_report(arguments: &JobArguments) -> bool {
    let path = &arguments.path;
    let is_markdown =
        |ending: &std::ffi::OsStr| ["md", "markdown"].iter().any(|known| ending.eq_ignore_ascii_case(known));
    url(path).is_some() || path.extension().is_some_and(is_markdown) && !path.is_dir()
}

/// `toolchains` are the names that a job can use where it will run. The report's title comes with its reading.
pub async fn read(path: &Path, toolchains: &[&str]) -> Result<(Reading, Option<String>)> {
    let hosts = Hosts::from_env();
    let (issue, text);
    let (thread, repository) = match url(path) {
        Some(url) => {
            issue = bisectrix_links::issue(&hosts, url).await?;
            let comments = issue.comments.iter().map(String::as_str).collect();
            (Thread { title: &issue.title, body: &issue.body, comments }, Some(issue.repository.as_str()))
        }
        None => {
            text = read_text(path)?;
            if text.len() > MOST_TEXT_BYTES {
                refuse!("{} is over the limit of {} MiB; cut its logs short", path.display(), MOST_TEXT_BYTES >> 20);
            }
            (Thread::from_file(&text), None)
        }
    };
    let linked = bisectrix_links::open(&hosts, &[&[thread.body], &thread.comments[..]].concat()).await;
    Ok((read_with_links(&thread, &linked, toolchains, repository), title::from_text(thread.title)))
}

/// Options override what is read. Nothing, if the report leaves a question, which is then printed.
pub async fn load(arguments: &JobArguments, toolchains: &[&str], as_json: bool) -> Result<Option<JobRequest>> {
    let (mut reading, title) = read(&arguments.path, toolchains).await?;
    reading.apply(&overrides(arguments)?);
    match reading.rehearsed() {
        Ok(keys) => {
            let title = arguments.title.clone().or(title);
            Ok(Some(JobRequest { title, ..input::from_json(Value::Object(keys))? }))
        }
        Err(question) => print_question(&question, &reading, as_json).map(|()| None),
    }
}

fn overrides(arguments: &JobArguments) -> Result<Overrides> {
    let is_given = |value: &mut Value| ![Value::Null, json!(""), json!([]), json!({})].contains(value);
    let mut keys: Map<String, Value> = serde_json::from_value(json!(job_file::of_options(arguments)?))?;
    // These two have defaults, which must not replace what is read.
    keys.insert("find".into(), json!(arguments.search.find));
    keys.insert("depth".into(), json!(arguments.search.depth));
    if let Some(Value::Object(check)) = keys.get_mut("check") {
        check.retain(|_, value| is_given(value));
    }
    keys.retain(|_, value| is_given(value));
    Ok(Overrides { keys })
}

pub fn print_question(question: &Question, reading: &Reading, as_json: bool) -> Result<()> {
    if !as_json {
        return Ok(print(&format!("{}\n\n{}", question.text, question.command))?);
    }
    print_json(&json!({
        "outcome": "ask", "question": question.text, "about": question.about, "command": question.command,
        "so_far": reading.job, "rehearsal": reading.rehearsed().ok().map(|job| job["rehearsal"].clone()),
    }))
}
