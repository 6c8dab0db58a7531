//! A report as a comment.

use bisectrix_engine::job::Job;
use bisectrix_engine::report::markdown::{block, cell, code, folded};
use bisectrix_engine::report::{Behaviour, Change, Report, Side, rounded};
use bisectrix_engine::spec::Try;
use bisectrix_engine::task::short;
use bisectrix_engine::watch::{self, News};
use bisectrix_protocol::api::SimilarJob;
use sqlx::PgConnection;

use super::replies::WHO_MAY_REPLY;
use super::{IssueName, Settings};
use crate::App;
use crate::similar::{self, Answered};
use crate::submission::page_url;
use crate::web::format::output_difference;

/// GitHub takes 65,536 characters. This leaves room for the link and the marker.
const MOST_CHARACTERS: usize = 60_000;
const MOST_TRIALS: usize = 60;
const MOST_PACKAGES: usize = 12;

/// A repository as `owner/repo`, if it is on this GitHub.
pub fn source_repository(git: Option<&str>, github: &Settings) -> Option<String> {
    let path = git?.strip_prefix(&github.web_url)?.strip_prefix('/')?;
    let name: IssueName = format!("{}#1", path.trim_end_matches('/').trim_end_matches(".git")).parse().ok()?;
    Some(name.repository)
}

/// A job whose answer goes to an issue.
pub struct Posted<'a> {
    pub id: i64,
    pub issue: &'a str,
    pub is_private: bool,
    /// Absent if it could not be read.
    pub job: Option<&'a Job>,
}

impl Posted<'_> {
    pub async fn comment(&self, app: &App, db: &mut PgConnection, report: &Report) -> sqlx::Result<String> {
        let toolchain = self.job.map_or("", |job| &job.toolchain.name);
        let answered = Answered { id: self.id, toolchain, report };
        let similar = similar::for_comment(app, db, &answered, self.issue, self.is_private).await?;
        Ok(comment(report, self.job, &similar, &page_url(app, self.id), &app.settings.github))
    }
}

fn comment(report: &Report, job: Option<&Job>, similar: &[SimilarJob], page: &str, github: &Settings) -> String {
    let headline = match job.and_then(|job| watch::news(job, report)) {
        Some(news @ News::Fixed) => format!("The watched repro was {}", news.describe(report, code)),
        Some(news) => format!("The watched repro {}", news.describe(report, code)),
        None => report.headline(code),
    };
    let mut parts = vec![format!("**{headline}**")];
    parts.extend(report.reason.as_deref().map(|reason| block("text", reason, 2000)));
    parts.extend(report.question().map(|question| format!("{question} {WHO_MAY_REPLY}")));
    let environment = &report.environment;
    let detail = report.tested.as_ref().and_then(|trial| trial.detail.clone());
    let earlier = job.and_then(|job| watch::earlier_symptom(job, report)).map(str::to_owned);
    let facts = [
        ("How", &detail),
        ("Symptom", &report.symptom),
        ("The symptom before the fix", &earlier),
        ("GPU", &environment.gpu),
        ("Driver", &environment.driver),
    ];
    let facts = facts.into_iter().filter_map(|(name, value)| Some(format!("- {name}: {}", code(value.as_ref()?))));
    let facts =
        facts.chain(report.stack_facts().into_iter().map(|(name, value)| format!("- {name}: {}", code(&value))));
    let levels = report.changes.iter().flat_map(|change| change.levels().enumerate());
    let changes = levels.flat_map(|(depth, level)| {
        let heading = report.heading(level, depth, code).map(|heading| format!("- {heading}"));
        let indent = if heading.is_some() { "  " } else { "" };
        heading.into_iter().chain(describe(level, github).into_iter().map(move |line| format!("{indent}{line}")))
    });
    let notes = report.notes.iter().map(|note| format!("- Note: {}", code(note)));
    parts.push(changes.chain(facts).chain(notes).collect::<Vec<_>>().join("\n"));
    if !similar.is_empty() {
        let lines: Vec<String> = similar.iter().map(similar_job).collect();
        parts.push(format!("This may be a duplicate:\n\n{}", lines.join("\n")));
    }
    parts.extend(report.diagnosis.reduced_in_markdown());
    parts.extend(report.diagnosis.command.as_ref().map(|command| block("sh", command, 2000)));
    let shown = report.behaviours_to_show();
    let repository = report.changes.first().and_then(|change| change.levels().last()?.repository.as_deref());
    let source = source_repository(repository, github);
    if !shown.is_empty() {
        let lines = shown.iter().take(MOST_TRIALS).map(|own| behaviour(own, source.as_deref(), github));
        parts.push(format!("What the revisions do, oldest first:\n\n{}", lines.collect::<Vec<_>>().join("\n")));
    }
    parts.extend(report.diagnosis.folded_parts(repository.is_some()));
    if !report.tries_to_show().is_empty() {
        let tries = report.tries_to_show().iter().enumerate().map(|(at, tried)| reading_tried(at + 1, tried));
        parts.push(folded("Ways of reading the issue that were tried", &tries.collect::<Vec<_>>().join("\n\n")));
    }
    if !report.trials.is_empty() {
        parts.push(folded("Revisions tried", &trials(report)));
    }
    let answer = report.changes.first().map(Change::answer).filter(|answer| report.shows_output_of(answer));
    let difference = answer.map(output_difference).filter(|lines| !lines.is_empty());
    let difference =
        difference.map(|lines| lines.iter().map(|(sign, line)| format!("{sign}{line}\n")).collect::<String>());
    let difference = difference.or(report.difference.clone());
    parts.extend(difference.map(|lines| folded("The difference in output", &block("diff", &lines, 6000))));
    parts.extend(differences(shown, repository.is_some()));
    if let Some(job) = job.filter(|_| !report.trials.is_empty()) {
        let repeat = format!(
            "{}\n\n[This job file]({page}/bisect.toml) has the repro in it.",
            block("sh", &job.command(), 2000)
        );
        parts.push(folded("To repeat it", &repeat));
    }
    // A part that does not fit is left out whole, so that no fence is cut open.
    let mut room = MOST_CHARACTERS;
    parts.retain(|part| !part.is_empty() && room.checked_sub(part.len() + 2).inspect(|left| room = *left).is_some());
    parts.push(format!("[Logs and evidence]({page})"));
    parts.join("\n\n")
}

/// The other issue is named as code, which leaves no mention on it.
fn similar_job(job: &SimilarJob) -> String {
    let issue = job.issue.as_ref().map(|issue| format!(", for {},", code(issue))).unwrap_or_default();
    format!("- [Job {}]({}){issue} has {}.", job.id, job.url, job.likeness())
}

fn reading_tried(number: usize, tried: &Try) -> String {
    let output = tried.output.as_ref().map(|output| format!("\n\n{}", block("text", output, 2000)));
    format!("Attempt {number}, {}: {}{}", code(&tried.title()), code(&tried.result), output.unwrap_or_default())
}

/// `source` is the repository to link a commit to.
fn revision(side: &Side, source: Option<&str>, github: &Settings) -> String {
    let is_hash = side.subject.is_some() && side.id.bytes().all(|byte| byte.is_ascii_hexdigit());
    let id = match source.filter(|_| is_hash) {
        Some(source) => format!("[{}]({}/{source}/commit/{})", code(short(&side.id)), github.web_url, side.id),
        None => code(&side.id),
    };
    let measured = side.measurement().map(|measurement| format!("measured {measurement}"));
    [side.subject.clone(), measured].iter().flatten().fold(id, |text, more| format!("{text} {}", code(more)))
}

fn behaviour(behaviour: &Behaviour, source: Option<&str>, github: &Settings) -> String {
    let mut text = format!("- {}, {}: {}", behaviour.range(code), behaviour.verdict, code(&behaviour.summary));
    if let Some((first, author)) = behaviour.first.as_ref().and_then(|first| Some((first, first.author.as_ref()?))) {
        text += &format!("\n  - Begins with {}, by {}", revision(first, source, github), code(author));
    }
    text
}

/// An issue may be more public than the source, so a patch is quoted only from a repository with a web address.
fn differences(behaviours: &[Behaviour], with_patches: bool) -> Option<String> {
    const MOST_STEPS: usize = 8;
    let mut parts = Vec::new();
    for behaviour in behaviours.iter().skip(1).take(MOST_STEPS) {
        let patch = behaviour.patch.as_ref().filter(|_| with_patches);
        for (title, diff) in [("The output at", behaviour.difference.as_ref()), ("The commit", patch)] {
            let name = code(short(&behaviour.from));
            parts.extend(diff.map(|diff| format!("{title} {name}:\n\n{}", block("diff", diff, 2000))));
        }
    }
    (!parts.is_empty()).then(|| folded("The difference at each step", &parts.join("\n\n")))
}

fn describe(change: &Change, github: &Settings) -> Vec<String> {
    let source = source_repository(change.repository.as_deref(), github);
    let source = source.as_deref();
    let side = |side: &Side| revision(side, source, github);
    let (before, after) = change.side_names();
    let mut lines = vec![format!("- {after}: {}", side(&change.after))];
    // Under a commit that is only known to be bad, an author would read as the one to blame.
    let culprit = Some(&change.after).filter(|_| change.doubt.is_none());
    let author = culprit.and_then(|culprit| culprit.author.as_ref());
    lines.extend(author.map(|author| format!("- Author: {}", code(author))));
    lines.extend(culprit.and_then(|culprit| culprit.pull_request).map(|number| match source {
        // This host's links leave no mention on the pull request, which would notify its author.
        Some(source) if github.web_url == "https://github.com" => {
            format!("- Pull request: [`{source}#{number}`](https://redirect.github.com/{source}/pull/{number})")
        }
        _ => format!("- Pull request: `{}#{number}`", source.unwrap_or_default()),
    }));
    lines.push(format!("- {before}: {}", side(&change.before)));
    if let Some(stretch) = &change.untestable {
        let which = match stretch.count {
            1 => side(&stretch.first),
            count => format!("{count} revisions, from {} to {}", side(&stretch.first), side(&stretch.last)),
        };
        lines.push(format!("- In between: {which}: {}", code(&stretch.why)));
    }
    if !change.also_changed.is_empty() {
        let packages = change.also_changed.iter().take(MOST_PACKAGES).map(|package| code(&package.to_string()));
        let more = if change.also_changed.len() > MOST_PACKAGES { ", and more" } else { "" };
        lines.push(format!("- Also changed: {}{more}", packages.collect::<Vec<_>>().join(", ")));
    }
    lines.extend(change.confidence_if_proved().map(|confidence| format!("- Confidence: {confidence}")));
    lines.extend(change.remarks().map(|(name, text)| format!("- {name}: {}", code(text))));
    lines
}

fn trials(report: &Report) -> String {
    let is_measured = report.trials.iter().any(|trial| trial.value.is_some());
    let rows = report.trials.iter().take(MOST_TRIALS).map(|trial| {
        let detail = trial.detail.as_deref().map(cell).unwrap_or_default();
        let runs = match (trial.runs, trial.value) {
            (0, _) => "not run".to_owned(),
            (_, Some(value)) => format!("{} ({})", rounded(value), trial.basis_of_value()),
            (_, None) if is_measured => "nothing".to_owned(),
            (runs, None) => format!("{} of {runs}", trial.showed),
        };
        format!("| {} | {} | {runs} | {detail} |\n", cell(&trial.title()), trial.verdict)
    });
    format!(
        "| revision | verdict | {} | |\n| --- | --- | --- | --- |\n{}",
        if is_measured { "measured" } else { "runs with the symptom" },
        rows.collect::<String>().trim_end()
    )
}
