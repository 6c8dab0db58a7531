//! A report as text that a person can paste.

use std::io::{self, Write};

use anyhow::Result;
use bisectrix_engine::input::InputError;
use bisectrix_engine::report::{Behaviour, Change, Diagnosis, ErrorKind, Outcome, Report, Side, duration, rounded};
use bisectrix_engine::task::short;

use lazy_regex::{Captures, regex};

use crate::{FOUND, OTHER_ANSWER};

const RESET: &str = "\x1b[0m";
const MOST_DIFF_LINES_SHOWN: usize = 16;
const MOST_LINES_OF_A_REPRO: usize = 60;
const MOST_CANDIDATES_SHOWN: usize = 8;
const MOST_PACKAGES_SHOWN: usize = 12;

/// Keeps outside text from moving the cursor or recolouring the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

/// As [`printable`], but text keeps its colours, up to the end of its line.
pub fn printable_in_colour(line: &str) -> String {
    let line = line.replace("\r\n", "\n").replace('\r', "\n");
    // GCC clears to the end of the line after each colour, which would only show as litter.
    let safe = regex!(r"(?<colour>\x1b\[[0-9;]*m)(?:\x1b\[K)?|[\p{Cc}--\n\t]")
        .replace_all(&line, |found: &Captures| {
            found.name("colour").map_or("\u{fffd}", |colour| colour.as_str()).to_owned()
        });
    let text = safe.trim_end_matches('\n');
    let reset = if text.contains('\x1b') && !text.ends_with(RESET) { RESET } else { "" };
    format!("{text}{reset}{}", &safe[text.len()..])
}

/// Writes a result to standard output.
pub fn print(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(text.trim_end()))
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    // JSON lets the control codes above ASCII through, and terminals obey them.
    let json = serde_json::to_string_pretty(value)?;
    let escaped = regex!("[\x7f-\u{9f}]").replace_all(&json, |code: &Captures| {
        code[0].chars().map(|code| format!("\\u{:04x}", u32::from(code))).collect::<String>()
    });
    Ok(writeln!(io::stdout(), "{escaped}")?)
}

#[derive(PartialEq)]
pub enum Form {
    Text,
    Json,
    Markdown(String),
}

/// Prints a report with `footer` under it, and returns the exit status that it calls for.
pub fn deliver(report: &Report, footer: &[(&str, String)], form: Form) -> Result<u8> {
    let footer: String = footer.iter().map(|(name, value)| field(name, value)).collect();
    if form == Form::Json {
        print_json(report)?;
    }
    let reason = report.reason.clone().unwrap_or_default();
    match report.error {
        Some(ErrorKind::Input) => return Err(InputError(reason).into()),
        Some(ErrorKind::Infrastructure) => anyhow::bail!("{reason}\n{}", footer.trim_end()),
        None => {}
    }
    match &form {
        Form::Text => print(&format!("{}\n{footer}", describe(report)))?,
        Form::Markdown(text) => print(text)?,
        Form::Json => {}
    }
    if form != Form::Text {
        eprint!("{}", printable(&footer));
    }
    Ok(if report.outcome == Outcome::Found { FOUND } else { OTHER_ANSWER })
}

fn field(name: &str, value: &str) -> String {
    format!("{:<14}{}\n", format!("{name}:"), value.replace('\n', &format!("\n{:14}", "")))
}

pub fn describe(report: &Report) -> String {
    let mut text = format!("{}\n\n", report.headline(str::to_owned));
    for (depth, level) in report.changes.iter().flat_map(|change| change.levels().enumerate()) {
        let heading = report.heading(level, depth, str::to_owned);
        text += &heading.map_or_else(|| change(level), |heading| format!("{heading}\n{}\n", change(level)));
    }
    let environment = &report.environment;
    let facts = [
        ("Why", &report.reason),
        ("Symptom", &report.symptom),
        ("GPU", &environment.gpu),
        ("Driver", &environment.driver),
        ("Processor", &environment.cpu),
    ];
    text.extend(facts.into_iter().filter_map(|(name, value)| Some(field(name, value.as_ref()?))));
    text.extend(report.question().map(|question| field("Question", question)));
    text.extend(report.stack_facts().iter().map(|(name, value)| field(name, value)));
    text.extend(report.notes.iter().map(|note| field("Note", note)));
    text.extend(
        report
            .difference
            .iter()
            .map(|diff| format!("\nFrom the good end's output to the bad end's:\n{}", indented(diff))),
    );
    text += &diagnosis(&report.diagnosis);
    if !report.tries_to_show().is_empty() {
        text += "\nReadings tried:\n";
    }
    for (at, tried) in report.tries_to_show().iter().enumerate() {
        text += &format!("  {}. {}: {}\n", at + 1, tried.title(), tried.result);
        text.extend(tried.output.iter().filter(|_| report.question().is_some()).map(|output| indented(output)));
    }
    if !report.behaviours_to_show().is_empty() {
        text += "\nBehaviours, oldest first:\n";
        text.extend(report.behaviours_to_show().iter().map(behaviour));
    }

    let width = report.trials.iter().map(|trial| trial.title().len()).max().unwrap_or(0);
    if !report.trials.is_empty() {
        text += "\nEvidence, oldest first:\n";
    }
    for trial in &report.trials {
        let runs = if trial.runs == 1 { "run" } else { "runs" };
        let detail = match (&trial.detail, trial.value) {
            (Some(detail), _) => detail.replace('\n', " "),
            (None, Some(value)) => format!("{} in {} {runs}", rounded(value), trial.runs),
            (None, None) => format!("symptom in {} of {} {runs}", trial.showed, trial.runs),
        };
        text += &format!("  {:width$}  {:<11}  {detail}\n", trial.title(), trial.verdict);
    }
    let stats = &report.stats;
    text + &format!(
        "\n{} built, {} from the cache, {} runs, {}\n",
        stats.builds,
        stats.cached,
        stats.runs,
        duration(stats.seconds)
    )
}

fn diagnosis(Diagnosis { code, reduced, command, .. }: &Diagnosis) -> String {
    let mut text = String::new();
    let diff = code.as_ref().and_then(|code| code.diff.as_ref()).filter(|diff| !diff.is_empty());
    text.extend(diff.map(|diff| format!("\nThe generated code:\n{}", indented(diff))));
    if let Some(reduced) = reduced {
        text += &format!("\nThe reduced {}:\n{}", reduced.name, start_of(&reduced.text, MOST_LINES_OF_A_REPRO));
    }
    text.extend(command.iter().map(|command| format!("\nTo run it by hand:\n{}", indented(command))));
    text
}

fn change(change: &Change) -> String {
    let (before, after) = change.side_names();
    let mut text = field(after, &side(&change.after, true)) + &field(before, &side(&change.before, false));
    if let Some(stretch) = &change.untestable {
        let edges = if stretch.count == 1 {
            side(&stretch.first, false)
        } else {
            format!("{}\n{}", side(&stretch.first, false), side(&stretch.last, false))
        };
        let which = if stretch.count == 1 {
            "one revision".to_owned()
        } else {
            format!("{} revisions; the first and the last are", stretch.count)
        };
        text += &field("In between", &format!("{which}\n{edges}\n{}", stretch.why));
    }
    if (2..=MOST_CANDIDATES_SHOWN).contains(&change.candidates.len()) {
        text += &field("Candidates", &change.candidates.iter().map(|id| short(id)).collect::<Vec<_>>().join(" "));
    }
    if !change.also_changed.is_empty() {
        let shown = change.also_changed.iter().take(MOST_PACKAGES_SHOWN);
        let mut lines: Vec<String> = shown.map(ToString::to_string).collect();
        let more = change.also_changed.len() - lines.len();
        lines.extend((more > 0).then(|| format!("and {more} more, which --json lists")));
        text += &field("Also changed", &lines.join("\n"));
    }
    text.extend(change.confidence_if_proved().map(|confidence| field("Confidence", &confidence)));
    text.extend(change.remarks().map(|(name, remark)| field(name, remark)));
    text
}

fn behaviour(behaviour: &Behaviour) -> String {
    let mut text = format!("  {}  {}: {}\n", behaviour.range(str::to_owned), behaviour.verdict, behaviour.summary);
    let first = behaviour.first.as_ref().filter(|first| first.subject.is_some());
    text.extend(first.map(|first| indented(&format!("Begins with {}", side(first, true)))));
    for (name, diff) in [("The output changes", &behaviour.difference), ("The commit changes", &behaviour.patch)] {
        text.extend(diff.iter().map(|diff| format!("    {name}:\n{}", indented(diff))));
    }
    text
}

/// The start of a text, set in. `--json` has the rest.
fn indented(text: &str) -> String {
    start_of(text, MOST_DIFF_LINES_SHOWN)
}

fn start_of(text: &str, lines: usize) -> String {
    let more = text.lines().nth(lines).map(|_| "[more with --json]");
    text.lines().take(lines).chain(more).map(|line| format!("    {line}\n")).collect()
}

fn side(side: &Side, in_full: bool) -> String {
    let mut text = if in_full { side.id.clone() } else { short(&side.id).to_owned() };
    text.extend(side.subject.iter().map(|subject| format!("  {subject}")));
    text.extend(side.measurement().map(|measurement| format!("\nmeasures {measurement}")));
    if in_full {
        text.extend(side.author.iter().zip(&side.date).map(|(author, date)| format!("\nby {author}, {date}")));
        text.extend(side.pull_request.map(|number| format!(", pull request #{number}")));
        text.extend(side.cherry_picked_from.iter().map(|origin| format!("\ncherry-picked from {origin}")));
    }
    text
}
