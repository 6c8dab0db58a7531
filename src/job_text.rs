//! A service's job as text: what its page shows.

use bisectrix_protocol::api::{JobState, JobView};

use crate::progress::{suspect_lines, verdict_line};
use crate::text::{self, field};

pub fn activity(job: &JobView) -> String {
    match &job.report {
        Some(report) => report.headline(str::to_owned),
        // A task is queued for a moment between any two steps.
        None if job.doing.is_empty() && job.waiting_for.is_none() && job.wait_seconds.is_none() => String::new(),
        None => job.activity(),
    }
}

/// One line of a list.
pub fn summary(job: &JobView) -> String {
    let state = match job.state {
        JobState::Queued => "queued",
        JobState::Running if job.is_waiting() => "waiting",
        JobState::Running => "running",
        JobState::Finished => "finished",
    };
    let parts = [format!("{:>6}  {state:<8}  {:<10}", job.id, job.toolchain), activity(job)];
    let title = Some(format!("({})", job.title)).filter(|_| !job.title.is_empty());
    parts.into_iter().chain(title).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("  ")
}

pub fn describe(job: &JobView) -> String {
    let body = match (&job.report, &job.report_so_far) {
        (Some(report), _) => text::describe(report),
        (None, Some(report)) => format!("{}\nStill looking for the cause: {}\n", text::describe(report), activity(job)),
        (None, None) => under_way(job),
    };
    format!("{body}\n{}", text::fields(&footer(job)))
}

fn under_way(job: &JobView) -> String {
    let mut text = format!("{}\n", summary(job).trim_start());
    let Some(progress) = &job.progress else { return text };
    let left = progress.bar().into_iter().chain([progress.estimates().join(", ")]).collect::<Vec<_>>().join(" ");
    text.extend(progress.proved.iter().map(|line| field("Proved so far", line)));
    text.extend((!left.is_empty()).then(|| field("Progress", &left)));
    text.extend(suspect_lines(&progress.suspects).map(|lines| format!("\n{lines}\n")));
    if !progress.tested.is_empty() {
        text += "\nTested so far, oldest first:\n";
        text.extend(progress.tested.iter().map(|tested| format!("  {}\n", verdict_line(tested, None))));
    }
    text
}

/// What the service knows beside the report.
pub fn footer(job: &JobView) -> Vec<(&'static str, String)> {
    let similar = job.similar.iter().map(|other| {
        let issue = other.issue.as_ref().map(|issue| format!(", for {issue},")).unwrap_or_default();
        format!("job {} ({}){issue} has {}", other.id, other.title, other.likeness())
    });
    let can_continue = job.report.as_ref().is_some_and(|report| report.can_continue_into_commits());
    let fields = [
        ("Title", Some(job.title.clone())),
        ("Issue", job.issue.clone()),
        ("Disputed", job.disputed_by.as_ref().map(|name| format!("{name} has marked this answer as wrong"))),
        ("Similar jobs", Some(similar.collect::<Vec<_>>().join("\n"))),
        ("Watch", job.watch.map(|watch| format!("bisectrix watch --show {watch}"))),
        ("Page", Some(job.url.clone())),
        ("Logs", Some(format!("bisectrix logs {}", job.id))),
        ("Find the commit with", can_continue.then(|| format!("bisectrix continue {}", job.id))),
    ];
    fields.into_iter().filter_map(|(name, value)| Some((name, value.filter(|value| !value.is_empty())?))).collect()
}
