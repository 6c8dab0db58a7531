//! `bisectrix read`: the job in an issue's text.

use anyhow::Result;
use bisectrix_engine::refuse;
use bisectrix_reader::{MOST_TEXT_BYTES, Thread};
use serde_json::json;

use crate::arguments::Read;
use crate::home::Home;
use crate::job_file::read_text;
use crate::text::{print, print_json};
use crate::{FOUND, OTHER_ANSWER};

pub fn read(options: Read) -> Result<u8> {
    let text = read_text(&options.issue)?;
    if text.len() > MOST_TEXT_BYTES {
        refuse!("{} is over the limit of {} MiB; cut its logs short", options.issue.display(), MOST_TEXT_BYTES >> 20);
    }
    let reading = bisectrix_reader::read(&Thread::from_file(&text), &Home::find()?.catalog().names(), None);
    let question = reading.question();
    match (&question, options.json) {
        (None, true) => print_json(&json!({ "outcome": "job", "job": reading.job }))?,
        (None, false) => print(&toml::to_string(&reading.job)?)?,
        (Some(asked), true) => print_json(&json!({
            "outcome": "ask", "question": asked.text, "about": asked.about, "command": asked.command, "so_far": reading.job,
        }))?,
        (Some(asked), false) => print(&format!("{}\n\n{}", asked.text, asked.command))?,
    }
    Ok(if question.is_none() { FOUND } else { OTHER_ANSWER })
}
