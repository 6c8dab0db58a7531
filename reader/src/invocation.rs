//! The flags and environment that the repro runs with.

use std::collections::{BTreeMap, BTreeSet};

use crate::choice::{Choice, distinct};
use crate::document::Part;
use crate::lines::{BUILD_SUFFIX, RUNNERS};
use crate::prose_flags::Reader;
use crate::repro::Repro;
use crate::shell_command::{self, ShellCommand};
use crate::symptom::shows_failure;
use crate::versions::cues;

const MOST_COMMANDS: usize = 200;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Invocation {
    /// Each flag with its value, where that is a word of its own.
    pub flags: Vec<Vec<String>>,
    /// For the script, and not for the program that runs it.
    pub arguments: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// A pipeline of LLVM's tools, which flags cannot express, as a lit test's `RUN` line.
    pub run_line: Option<String>,
}

/// A command of the report, and what it printed.
pub struct Run<'a> {
    pub command: ShellCommand,
    pub output: Option<&'a str>,
}

/// The commands that may be the repro's, likeliest first.
pub fn runs<'a>(parts: &'a [Part], repro: Option<&Repro>) -> Vec<Run<'a>> {
    let mut lines: Vec<(Source, &str, Option<&str>)> = Vec::new();
    for (at, part) in parts.iter().enumerate() {
        let output = parts.get(at + 1).and_then(Part::output);
        match part {
            Part::Shell(line) => lines.push((Source::Typed, line, output)),
            Part::Output(text) => {
                let repeated = regex!(r"Program arguments: (.*)").captures(text).and_then(|dump| dump.get(1));
                lines.extend(repeated.map(|line| (Source::StackDump, line.as_str(), Some(text.as_str()))));
            }
            // A script has few flags, which its sentences are read for one by one.
            Part::Prose(line) if repro.is_some_and(|repro| !repro.language.is_script()) => {
                let source = if cues::says_it_works(line) { Source::SentenceThatWorks } else { Source::Sentence };
                lines.extend(
                    command_span().captures_iter(line).filter_map(|span| Some((source, span.get(1)?.as_str(), output))),
                );
            }
            _ => {}
        }
    }
    let mut runs = Vec::new();
    for (at, (source, line, output)) in lines.into_iter().take(MOST_COMMANDS).enumerate() {
        let suits = |command: &ShellCommand| repro.is_none_or(|repro| repro.language.is_run_by(&command.program));
        let Some(command) = shell_command::parse(line).filter(suits) else { continue };
        let names_repro = repro.is_some_and(|repro| command.inputs.contains(&repro.main));
        let has_settings = !command.flags.is_empty() || !command.env.is_empty();
        // The last failing run of a transcript is the one to repeat. Sentences begin with what matters.
        let turn = if source == Source::Typed { at } else { MOST_COMMANDS - at };
        // A build at -O0 is usually there to show the right result.
        let is_optimised = !command.flags.iter().any(|flag| flag[0] == "-O0");
        runs.push((
            (source, names_repro, output.is_some_and(shows_failure), has_settings && is_optimised, has_settings, turn),
            Run { command, output },
        ));
    }
    runs.sort_by_key(|(rank, _)| std::cmp::Reverse(*rank));
    runs.into_iter().map(|(_, run)| run).collect()
}

/// Where a command stands, from the least to the most telling.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    SentenceThatWorks,
    /// LLVM's repeats the command.
    StackDump,
    Sentence,
    Typed,
}

fn command_span() -> &'static regex::Regex {
    regex!(r"`(?:\$ )?((?:\S*/)?(?:", RUNNERS, ")", BUILD_SUFFIX, r" [^`]+)`")
}

/// The first is what the text says.
pub fn choices(parts: &[Part], repro: Option<&Repro>) -> Vec<Choice<Invocation>> {
    let language = repro.map(|repro| repro.language.name);
    let mut commands: Vec<Invocation> = runs(parts, repro).iter().take(3).map(|run| of_command(&run.command)).collect();
    let is_lit_test = repro.is_some_and(Repro::is_lit_test);
    if is_lit_test {
        // The recipe runs the test's own lines when the job has no flags.
        let others =
            commands.into_iter().map(|command| Choice::new(command, "ran the command in place of the RUN lines"));
        return distinct([Choice::as_written(Invocation::default())].into_iter().chain(others));
    }
    commands.extend(repro.and_then(command_in_comment));
    let is_test_module = |repro: &Repro| {
        repro.text().contains("\ndef test_") && repro.text().contains("@pytest.") && !repro.text().contains("__main__")
    };
    if commands.is_empty() && repro.is_some_and(is_test_module) {
        commands.push(of_command(&ShellCommand { program: "pytest".to_owned(), ..ShellCommand::default() }));
    }
    let constants = repro.map(constants).unwrap_or_default();
    let with_prose = |command: &Invocation, takes_all| {
        let mut found = add_prose(command.clone(), parts, Reader { language, takes_all });
        found.env.retain(|name, _| command.env.contains_key(name) || !constants.contains(name.as_str()));
        found
    };
    let command = commands.first().cloned().unwrap_or_default();
    let mut choices = vec![Choice::as_written(with_prose(&command, false))];
    for other in commands.iter().skip(1).filter(|other| !other.flags.is_empty()) {
        choices.push(Choice::new(with_prose(other, false), "took the flags of another of its commands"));
    }
    choices.push(Choice::new(with_prose(&command, true), "added the flags that the text only mentions"));
    choices.push(Choice::new(command, "left out the flags and variables that only its sentences give"));
    distinct(choices)
}

/// A sentence's `BLOCK_SIZE=128` is about the code, if that has such a constant and does not take it from outside.
fn constants(repro: &Repro) -> BTreeSet<&str> {
    if regex!(r"environ|getenv|\bENV\b").is_match(repro.text()) {
        return BTreeSet::new();
    }
    let assignments = regex!(r"\b([A-Z][A-Z0-9_]+) *(?:=[^=]|:)").captures_iter(repro.text());
    assignments.filter_map(|assignment| Some(assignment.get(1)?.as_str())).collect()
}

fn of_command(command: &ShellCommand) -> Invocation {
    let ShellCommand { program, flags, arguments, env, piped_to, .. } = command.clone();
    let mut found = Invocation { flags, arguments, env, run_line: None };
    let later_tools: Vec<ShellCommand> = piped_to.iter().map_while(|words| llvm_stage(words)).collect();
    if !later_tools.is_empty() {
        let stage = |command: &ShellCommand, input: &str| {
            let words = [vec![command.program.clone()], command.flags.concat()].concat();
            format!("{} {input} -o -", bisectrix_engine::export::shell_line(words.iter().map(String::as_str)))
        };
        let stages = [stage(command, "%s")].into_iter().chain(later_tools.iter().map(|tool| stage(tool, "-")));
        found.run_line = Some(stages.collect::<Vec<_>>().join(" | "));
        found.flags.clear();
    } else if program == "pytest" {
        found.flags = vec![vec!["-m".to_owned(), "pytest".to_owned()]];
    } else if program == "opt"
        && !found.flags.iter().any(|flag| regex!(r"^(?:-S|--?p(?:asses)?(?:=.*)?)$").is_match(&flag[0]))
    {
        // It is how the recipe tells opt from llc.
        found.flags.push(vec!["-S".to_owned()]);
    }
    found
}

fn llvm_stage(words: &[String]) -> Option<ShellCommand> {
    let stage = shell_command::parse(&bisectrix_engine::export::shell_line(words.iter().map(String::as_str)))?;
    matches!(stage.program.as_str(), "opt" | "llc").then_some(stage)
}

/// A comment of the repro that says how to run it.
fn command_in_comment(repro: &Repro) -> Option<Invocation> {
    let advice = regex!(r"(?m)^(?:#|//|;) *(?:.*?\b(?:RUN:|(?i:run|compile|start|build)\w* (?:\w+ )?with:?)|\$)(.*)");
    let line = advice.captures(repro.text())?[1].replace('`', "");
    if let Some(command) = shell_command::parse(&line) {
        return Some(of_command(&command));
    }
    let mut found = Invocation::default();
    Reader { language: Some(repro.language.name), takes_all: true }.add_line(&mut found, &line, false);
    Some(found)
}

fn add_prose(mut found: Invocation, parts: &[Part], reader: Reader) -> Invocation {
    let mut corrects = false;
    for part in parts {
        match part {
            Part::Comment => corrects = true,
            Part::Prose(line) if found.run_line.is_none() => {
                let is_script = matches!(reader.language, Some("julia" | "python") | None);
                let rest = if is_script { line.into() } else { command_span().replace_all(line, "") };
                reader.add_line(&mut found, &rest, corrects || cues::is_correction(line));
            }
            Part::Shell(command) if command.starts_with("export ") => {
                for (name, value) in
                    shell_command::words(command).iter().filter_map(|word| shell_command::setting(word))
                {
                    found.env.entry(name).or_insert(value);
                }
            }
            _ => {}
        }
    }
    found
}

impl Invocation {
    /// As a job has them.
    pub fn flags(&self) -> Vec<String> {
        let separator = (!self.arguments.is_empty()).then(|| "--".to_owned());
        self.flags.iter().flatten().cloned().chain(separator).chain(self.arguments.clone()).collect()
    }

    pub fn uses_pytest(&self) -> bool {
        self.flags.iter().any(|flag| *flag == ["-m", "pytest"])
    }
}
