//! All that the bot says besides an answer, each as a function of its own.

use bisectrix_engine::export::shell_line;
use bisectrix_engine::job::{Find, Job};
use bisectrix_engine::report::markdown::{block, cell, code, folded};
use bisectrix_engine::report::{Outcome, Report, duration};
use bisectrix_protocol::watch::WatchOptions;
use serde_json::{Map, Value, json};

use crate::reopening::Further;
use crate::scheduler::JobStatus;

pub const FINISHED: &str = "Finished. The result is in a comment below.";
pub const WHO_MAY_REPLY: &str =
    "The reporter or someone with write access can reply with `/bisect`, and the bot goes on from there.";
const MOST_FILES_SHOWN: usize = 4;

pub fn is_an_answer(report: &Report) -> bool {
    !matches!(report.outcome, Outcome::Cancelled | Outcome::Error)
}

pub fn not_a_writer() -> String {
    "Only people with write access to this repository can give the bot commands. One of them can start this with `/bisect`.".into()
}

pub fn help(mistake: Option<&str>, toolchains: &[&str]) -> String {
    let commands = "\
/bisect                       read the job from this issue
/bisect TOOLCHAIN good=A bad=B -- FLAGS
/bisect fix                   find what fixed it
/bisect test REVISION         test one revision, such as a fix or pull/NUMBER
/bisect explain               find the pass, reduce the repro and try a revert
/bisect continue              go on from the first bad release to its commits
/bisect watch                 run the repro on new revisions, and say when it changes
/bisect watch stop
/bisect retry                 run the last job again
/bisect cancel
/bisect wrong                 mark the answer as disputed";
    let keys = "Any job key can be given as `key=value`, and overrides what is read from the issue. \
                In the command's own comment, a `toml` block is a job, a `diff` block is a patch, and any other code block is the repro.";
    let toolchains =
        format!("Toolchains: {}.", toolchains.iter().map(|name| code(name)).collect::<Vec<_>>().join(", "));
    let parts = [mistake.unwrap_or("These are the commands."), &block("text", commands, 2000), keys, &toolchains];
    parts.join("\n\n")
}

pub fn nothing_to(verb: &str) -> String {
    format!("This issue has no job to {verb}. `/bisect` starts one.")
}

/// It ends an answer until its diagnosis is complete.
pub const EXPLAINING: &str = "Still looking for the cause. This comment is edited as more is known.";

pub fn reopened(further: &Further, page: &str) -> String {
    let wanted = if matches!(further, Further::IntoCommits) { "commit" } else { "cause" };
    format!("Looking for the {wanted} in [the last job]({page}). Its answer is edited as more is known.")
}

pub fn already_running(page: &str) -> String {
    format!("[A job]({page}) is already running for this issue. To start over, send `/bisect cancel` first.")
}

pub fn watching(job: &Job, options: &WatchOptions, page: &str) -> String {
    let branch = options.branch.as_ref().map(|branch| format!(" on {}", code(branch))).unwrap_or_default();
    format!(
        "**Watching {}{branch}.** The bot looks for a new revision every {}, runs the repro on it, and comments here when \
         it is fixed or breaks again. [See its history]({page}), or end it with `/bisect watch stop`.\n\n{}",
        code(&job.toolchain.name),
        options.every.as_deref().map_or("hour".to_owned(), code),
        reading(&keys_of(job))
    )
}

/// It follows a question that `/bisect watch` has led to.
pub const WATCH_LATER: &str = "Once the job has run, send `/bisect watch` again.";

pub fn cannot_watch(why: &str) -> String {
    format!("**This watch cannot start.**\n\n{}", block("text", why, 2000))
}

pub fn already_watched(page: &str) -> String {
    format!("This issue already has [a watch]({page}). To replace it, send `/bisect watch stop` first.")
}

pub fn watch_stopped() -> String {
    "The watch is stopped. `/bisect watch` starts another.".into()
}

pub fn no_watch() -> String {
    "This issue has no watch to stop. `/bisect watch` starts one.".into()
}

pub fn question_withdrawn() -> String {
    "The question is withdrawn, with the keys that earlier commands gave. `/bisect` starts afresh.".into()
}

pub fn disputed(page: &str) -> String {
    format!(
        "[The answer]({page}) is now marked as disputed. `/bisect test REVISION` checks one revision, and `/bisect retry` searches again."
    )
}

pub fn cannot_start(why: &str) -> String {
    format!("**This job cannot start.**\n\n{}", block("text", why, 2000))
}

pub fn question(question: &str, command: &str, so_far: &Map<String, Value>) -> String {
    let parts = [format!("**{question}**"), block("text", command, 2000), WHO_MAY_REPLY.to_owned(), reading(so_far)];
    parts.join("\n\n").trim_end().to_owned()
}

/// A job that was read whole, and that the engine refuses.
pub fn invalid(why: &str, keys: &Map<String, Value>) -> String {
    format!(
        "{}\n\nA key can be corrected in the command, as in `/bisect good=1.8.5`.\n\n{}",
        cannot_start(why),
        reading(keys)
    )
}

pub fn understood(job: &Job, page: &str) -> String {
    let task = match (&job.test, job.find) {
        (Some(revision), _) => format!("Testing {} of", code(revision)),
        (None, Find::Fix) => "Looking for the fix in".into(),
        (None, _) => "Bisecting".into(),
    };
    let mut parts = vec![
        format!(
            "**{task} {}.** [Follow it here]({page}). If this is not what you meant, send `/bisect cancel`.",
            code(&job.toolchain.name)
        ),
        reading(&keys_of(job)),
    ];
    if let Some(rehearsal) = &job.rehearsal {
        parts.extend(rehearsal.changed.iter().map(|change| format!("Adjusted: {}", code(change))));
        if !rehearsal.later.is_empty() {
            parts.push("If that does not do what the issue says, the bot tries other ways to read the issue.".into());
        }
    }
    parts.join("\n\n")
}

/// It names the levels that are proved, and no mere candidate.
pub fn status(job_status: &JobStatus) -> String {
    let proved = job_status.progress.proved.iter().map(|line| format!("Proved so far: {}", code(line)));
    let now = match (&job_status.waiting_for, job_status.progress.revisions_left, job_status.progress.seconds_left) {
        (Some(lack), ..) => format!("Waiting for {}.", code(lack)),
        (None, Some(1), _) => "Confirming the result.".into(),
        (None, Some(left), Some(seconds)) => format!("{left} revisions left, about {} to go.", duration(seconds)),
        _ if job_status.progress.steps_explained.is_some() => "Looking for the cause.".into(),
        _ if job_status.progress.proved.is_empty() => "Starting.".into(),
        _ => "Looking further.".into(),
    };
    proved.chain([now]).collect::<Vec<_>>().join("\n\n")
}

fn keys_of(job: &Job) -> Map<String, Value> {
    let mut keys = json!(job.to_request());
    (keys["toolchain"], keys["contents"]) = (json!(job.toolchain.name), json!(job.contents));
    keys.as_object().cloned().unwrap_or_default()
}

/// What was understood, so that a misreading is seen at once.
fn reading(keys: &Map<String, Value>) -> String {
    let text = |value: &Value| match value {
        Value::String(text) => text.clone(),
        Value::Array(tables) if tables.iter().any(Value::is_object) => {
            let told = |table: &Value| {
                let name = table["name"].as_str().or(table["toolchain"].as_str());
                let rest = ["gpu", "good", "bad", "version"].map(|key| table[key].as_str());
                shell_line(name.into_iter().chain(rest.into_iter().flatten()))
            };
            tables.iter().map(told).collect::<Vec<_>>().join(", ")
        }
        Value::Array(words) => shell_line(words.iter().filter_map(Value::as_str)),
        Value::Object(table) => table
            .iter()
            .filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?)))
            .collect::<Vec<_>>()
            .join(" "),
        _ => String::new(),
    };
    let row = |key: &str| {
        Some(text(keys.get(key)?)).filter(|text| !text.is_empty()).map(|text| format!("| {key} | {} |\n", cell(&text)))
    };
    let rows: String = [
        "toolchain",
        "good",
        "bad",
        "flags",
        "env",
        "packages",
        "lock",
        "layers",
        "gpu",
        "controls",
        "skip",
        "check",
        "repro",
    ]
    .into_iter()
    .filter_map(row)
    .collect();
    let files = keys.get("contents").and_then(Value::as_object).into_iter().flatten().take(MOST_FILES_SHOWN);
    let files: Vec<String> = files
        .filter_map(|(name, content)| Some(format!("{}\n\n{}", code(name), block("", content.as_str()?, 3000))))
        .collect();
    let table = (!rows.is_empty()).then(|| format!("| understood | as |\n| --- | --- |\n{}", rows.trim_end()));
    let parts = [table, (!files.is_empty()).then(|| folded("The repro", &files.join("\n\n")))];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}
