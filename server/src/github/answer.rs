//! A report as a comment.

use bisectrix_engine::job::Job;
use bisectrix_engine::report::{Change, Report, Side, rounded};
use bisectrix_engine::task::short;

use super::markdown::{block, cell, code, folded};

/// With the limits on each text, these keep a comment well under GitHub's 65,536 characters.
const MOST_CHANGES: usize = 4;
const MOST_TRIALS: usize = 60;

pub fn comment(report: &Report, job: Option<&Job>, page: &str) -> String {
    let mut parts = vec![format!("**{}**", report.headline(code))];
    parts.extend(report.reason.as_deref().map(|reason| block("text", reason, 2000)));
    parts.extend(report.changes.iter().take(MOST_CHANGES).map(facts));
    let environment = &report.environment;
    let facts = [("Symptom", &report.symptom), ("GPU", &environment.gpu), ("Driver", &environment.driver)];
    let facts = facts.into_iter().filter_map(|(name, value)| Some(format!("- {name}: {}", code(value.as_ref()?))));
    parts.push(
        facts.chain(report.notes.iter().map(|note| format!("- Note: {}", code(note)))).collect::<Vec<_>>().join("\n"),
    );
    if !report.trials.is_empty() {
        parts.push(folded(&format!("{} revisions tried", report.trials.len()), &trials(report)));
    }
    if let Some(job) = job {
        parts.push(folded("To repeat it", &block("sh", &job.command(), 4000)));
    }
    parts.push(format!("[Logs and evidence]({page})"));
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n")
}

fn facts(change: &Change) -> String {
    let describe = |side: &Side| {
        let value = side.value.map(|value| {
            format!("{} ± {} {}", rounded(value), side.spread.unwrap_or(0.0), side.unit.as_deref().unwrap_or(""))
        });
        let parts = [Some(&side.id), side.subject.as_ref(), value.as_ref()];
        parts.into_iter().flatten().map(|text| code(text)).collect::<Vec<_>>().join(" ")
    };
    let mut lines = vec![format!("- After: {}", describe(&change.after))];
    lines.extend(change.after.author.as_ref().map(|author| format!("- Author: {}", code(author))));
    lines.push(format!("- Before: {}", describe(&change.before)));
    lines.push(format!("- Confidence: {}", change.confidence_text()));
    lines.join("\n")
}

fn trials(report: &Report) -> String {
    let rows = report.trials.iter().take(MOST_TRIALS).map(|trial| {
        let detail = trial.detail.as_deref().map(cell).unwrap_or_default();
        format!(
            "| {} | {} | {} of {} | {detail} |\n",
            cell(short(&trial.revision)),
            trial.verdict,
            trial.showed,
            trial.runs
        )
    });
    format!(
        "| revision | verdict | runs with the symptom | |\n| --- | --- | --- | --- |\n{}",
        rows.collect::<String>().trim_end()
    )
}
