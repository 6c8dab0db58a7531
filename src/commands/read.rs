//! `bisectrix read`: the job in an issue's text.

use anyhow::Result;
use serde_json::{Value, json};

use crate::arguments::Read;
use crate::home::Home;
use crate::text::{print, print_json};
use crate::{FOUND, OTHER_ANSWER, report_file};

pub async fn read(options: Read) -> Result<u8> {
    let catalog = Home::find()?.catalog();
    let (reading, _) = report_file::read(&options.issue, &catalog.names()).await?;
    let rehearsal = reading.rehearsed().map_or(Value::Null, |job| job["rehearsal"].clone());
    let question = reading.question();
    match (&question, options.json) {
        (None, true) => print_json(&json!({ "outcome": "job", "job": reading.job, "rehearsal": rehearsal }))?,
        (None, false) => print(&toml::to_string(&reading.job)?)?,
        (Some(question), as_json) => report_file::print_question(question, &reading, as_json)?,
    }
    if !options.json && !rehearsal.is_null() {
        eprintln!("\n`bisectrix run` tries these ways to read the issue, until the repro does what the issue says:");
        let others = rehearsal["readings"].as_array().into_iter().flatten();
        for (at, reading) in [&rehearsal].into_iter().chain(others).enumerate() {
            let changed: Vec<&str> =
                reading["changed"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
            let title = if changed.is_empty() { "as written".to_owned() } else { changed.join("; ") };
            eprintln!("  {}. {}", at + 1, crate::text::printable(&title));
        }
    }
    Ok(if question.is_none() { FOUND } else { OTHER_ANSWER })
}
