//! Small pieces of wording that pages and comments share.

use bisectrix_engine::report::{Change, Outcome, duration};
use bisectrix_engine::task::short;
use bisectrix_protocol::api::{JobState, JobView, TaskView};
use chrono::{DateTime, Utc};
use similar::{ChangeTag, TextDiff};

use crate::github::{IssueName, Settings};

/// A state as a word, a mark that does not rely on colour, and the colour's class.
pub struct Badge {
    pub word: &'static str,
    pub mark: &'static str,
    pub tone: &'static str,
}

impl Badge {
    pub fn of_job(job: &JobView) -> Badge {
        let (word, mark, tone) = match (job.state, job.report.as_ref().map(|report| report.outcome)) {
            _ if job.disputed_by.is_some() => ("Disputed", "!", "warn"),
            (_, Some(Outcome::Found)) => ("Found", "✓", "good"),
            (_, Some(Outcome::Narrowed)) => ("Narrowed down", "≈", "warn"),
            (_, Some(Outcome::NotReproduced)) => ("Not reproduced", "∅", "quiet"),
            (_, Some(Outcome::NeverWorked)) => ("Never worked", "∞", "warn"),
            (_, Some(Outcome::NotFixed)) => ("Not fixed", "✕", "warn"),
            (_, Some(Outcome::Inconclusive)) => ("Inconclusive", "?", "warn"),
            (_, Some(Outcome::Tested)) => ("Tested", "✓", "quiet"),
            (_, Some(Outcome::Cancelled)) => ("Cancelled", "–", "quiet"),
            (_, Some(Outcome::Error)) => ("Error", "✕", "bad"),
            (JobState::Running, None) if job.is_waiting() => ("Waiting", "…", "quiet"),
            (JobState::Running, None) => ("Running", "▸", "live"),
            (_, None) => ("Queued", "…", "quiet"),
        };
        Badge { word, mark, tone }
    }
}

pub fn ago(time: &DateTime<Utc>) -> String {
    match (Utc::now() - time).num_seconds() {
        ..60 => "just now".into(),
        seconds @ ..3600 => format!("{} min ago", seconds / 60),
        seconds @ ..172_800 => format!("{} h ago", seconds / 3600),
        _ => time.date_naive().to_string(),
    }
}

/// The job's two ends, or its bad one alone.
pub fn range(job: &JobView) -> String {
    let bad = short(job.bad.as_deref().unwrap_or("newest"));
    job.good.as_deref().map_or(bad.to_owned(), |good| format!("{} → {bad}", short(good)))
}

pub fn issue_url(issue: Option<&str>, github: &Settings) -> Option<String> {
    let issue: IssueName = issue?.parse().ok()?;
    Some(format!("{}/{}/issues/{}", github.web_url, issue.repository, issue.number))
}

pub fn time_left(job: &JobView) -> Option<String> {
    job.progress.as_ref()?.seconds_left.map(|seconds| format!("about {} to go", duration(seconds)))
}

/// What to call a task's log.
pub fn log_name(task: &TaskView) -> &str {
    // A task's title may have more words than its revision.
    let is_commit = |word: &str| word.len() >= 12 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_of_release = task.revision.as_ref().is_some_and(|title| !title.split(' ').any(is_commit));
    match (task.kind.as_str(), task.result.as_deref()) {
        ("resolve", _) => "lookup",
        ("build", Some("downloaded")) => "download",
        ("build", _) if is_of_release => "download",
        (kind, _) => kind,
    }
}

/// The lines of output around what differs across a change, each with `-`, `+` or a space.
pub fn output_difference(change: &Change) -> Vec<(char, String)> {
    let (Some(before), Some(after)) = (&change.before.output, &change.after.output) else { return Vec::new() };
    let (before, after): (Vec<&str>, Vec<&str>) = (before.lines().collect(), after.lines().collect());
    let difference = TextDiff::from_slices(&before, &after);
    let groups = difference.grouped_ops(3);
    let lines = groups.iter().flatten().flat_map(|operation| difference.iter_changes(operation));
    let sign = |tag| match tag {
        ChangeTag::Delete => '-',
        ChangeTag::Insert => '+',
        ChangeTag::Equal => ' ',
    };
    lines.map(|line| (sign(line.tag()), line.value().to_owned())).collect()
}
