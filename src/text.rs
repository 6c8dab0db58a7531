//! A report as text that a person can paste.

use std::io::{self, Write};

use anyhow::Result;
use bisectrix_engine::input::InputError;
use bisectrix_engine::report::{
    Behaviour, Change, Code, Diagnosis, ErrorKind, GuiltyPass, Outcome, Report, Revert, Side, Trial,
};
use bisectrix_engine::task::short;

use lazy_regex::{Captures, regex};

use crate::{FOUND, OTHER_ANSWER};

const RESET: &str = "\x1b[0m";
const MOST_DIFF_LINES_SHOWN: usize = 16;
const MOST_LINES_OF_A_LISTING: usize = 60;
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
    let footer = fields(footer);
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

pub fn fields(named: &[(&str, String)]) -> String {
    named.iter().map(|(name, value)| field(name, value)).collect()
}

pub fn field(name: &str, value: &str) -> String {
    format!("{:<13} {}\n", format!("{name}:"), value.replace('\n', &format!("\n{:14}", "")))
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
    text += &fields(&report.stack_facts());
    text.extend(report.notes.iter().map(|note| field("Note", note)));
    text += &output_differences(report);
    text += &diagnosis(&report.diagnosis);
    text.extend(report.changes.iter().flat_map(Change::levels).filter_map(patch));
    if !report.tries_to_show().is_empty() {
        text += "\nWays of reading the issue that were tried:\n";
    }
    for (at, tried) in report.tries_to_show().iter().enumerate() {
        text += &format!("  {}. {}: {}\n", at + 1, tried.title(), tried.result);
        text.extend(tried.output.as_deref().map(indented));
    }
    if !report.behaviours_to_show().is_empty() {
        text += "\nWhat the revisions do, oldest first:\n";
        text.extend(report.behaviours_to_show().iter().map(behaviour));
    }
    text + &evidence(&report.trials) + &format!("\n{}\n", report.stats)
}

fn output_differences(report: &Report) -> String {
    let section = |from: &str, to: &str, diff: &str| {
        format!("\nThe difference in output, from {from} to {to}:\n{}", start_of(diff, MOST_LINES_OF_A_LISTING))
    };
    let of_changes = report.changes.iter().map(Change::answer).filter_map(|change| {
        Some(section(short(&change.before.id), short(&change.after.id), &report.difference_across(change)?))
    });
    report.difference.iter().map(|diff| section("the good revision", "the bad one", diff)).chain(of_changes).collect()
}

fn evidence(trials: &[Trial]) -> String {
    let Some(width) = trials.iter().map(|trial| trial.title().len()).max() else { return String::new() };
    let verdict_width = trials.iter().map(|trial| trial.verdict.to_string().len()).max().unwrap_or(0);
    let row =
        |trial: &Trial| format!("  {:width$}  {:verdict_width$}  {}\n", trial.title(), trial.verdict, trial.summary());
    format!("\nEvidence, oldest first:\n{}", trials.iter().map(row).collect::<String>())
}

fn diagnosis(Diagnosis { code, pass, reduced, revert, command, .. }: &Diagnosis) -> String {
    let mut text = code.as_ref().map(generated_code).unwrap_or_default();
    if let Some(GuiltyPass { name, diff: Some(diff), .. }) = pass
        && !diff.is_empty()
    {
        text += &format!("\nWhat {name} does:\n{}", indented(diff));
    }
    if let Some(reduced) = reduced {
        text += &format!("\nThe reduced {}:\n{}", reduced.name, start_of(&reduced.text, MOST_LINES_OF_A_LISTING));
    }
    text.extend(command.iter().map(|command| format!("\nTo run it by hand:\n{}", indented(command))));
    if let Some(Revert { onto, patch: Some(patch), .. }) = revert {
        text += &format!("\nThe revert, as a patch for {}:\n{}", short(onto), indented(patch));
    }
    text
}

fn generated_code(code: &Code) -> String {
    let mut text = String::new();
    for statistic in &code.statistics {
        let figures = [(statistic.good, "good"), (statistic.bad, "bad")];
        let figures = figures.into_iter().filter_map(|(figure, side)| Some(format!("{} ({side})", figure?)));
        text += &format!("  {}: {}\n", statistic.title(), figures.collect::<Vec<_>>().join(", "));
    }
    match (&code.good, &code.bad) {
        (Some(only), None) | (None, Some(only)) => {
            text += &format!("  Only {} makes code for this repro:\n{}", only.revision, indented(&only.text));
        }
        _ => text.extend(code.diff.as_deref().map(indented)),
    }
    if text.is_empty() { text } else { format!("\nThe generated code:\n{text}") }
}

fn patch(change: &Change) -> Option<String> {
    Some(format!("\nWhat {} changes:\n{}", short(&change.after.id), indented(change.patch.as_ref()?)))
}

fn change(change: &Change) -> String {
    let (before, after) = change.side_names();
    let linked = |own: &Side, in_full| {
        side(own, in_full) + &change.commit_url(own).map_or(String::new(), |url| format!("\n{url}"))
    };
    let mut text = field(after, &linked(&change.after, true));
    if !change.files.is_empty() {
        text += &field("It changes", &change.files.join("\n"));
    }
    text += &field(before, &linked(&change.before, false));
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
    text.extend(side.measurement().map(|measurement| format!("\nmeasured {measurement}")));
    if in_full {
        text.extend(side.author.iter().zip(&side.date).map(|(author, date)| format!("\nby {author}, {date}")));
        text.extend(side.pull_request.map(|number| format!(", pull request #{number}")));
        text.extend(side.cherry_picked_from.iter().map(|origin| format!("\ncherry-picked from {origin}")));
    }
    text
}
