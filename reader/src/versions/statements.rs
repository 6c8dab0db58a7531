//! Rewrites tables, forms, transcripts and version dumps as short sentences, so that one reader serves them all.

use super::cues::{self, Verdict};
use crate::document::Part;
use crate::{lines, symptom};

const LONGEST_SENTENCE: usize = 1000;
const LONGEST_LABEL: usize = 100;
const MOST_STATEMENTS: usize = 5000;

#[derive(Default, Clone)]
pub struct Statement {
    pub text: String,
    /// Rises with each edit or comment. A later round overrules an earlier.
    pub round: usize,
    /// What its surroundings say, for when its own words say nothing.
    pub context: Option<Verdict>,
    pub seconds: Option<f64>,
    /// From a program's output, where only a named version means anything.
    pub printed: bool,
}

#[derive(Default)]
struct Collector<'a> {
    statements: Vec<Statement>,
    round: usize,
    /// The heading or lead-in that short lines below it answer.
    label: &'a str,
    header: Vec<&'a str>,
    /// The statement of the last install, which the next run puts to the test.
    installed: Option<usize>,
}

pub fn find(parts: &[Part]) -> Vec<Statement> {
    let mut all = Collector::default();
    let any_run_failed = parts
        .windows(2)
        .any(|pair| matches!(pair, [Part::Shell(_), Part::Output(text)] if symptom::shows_failure(text)));
    for (at, part) in parts.iter().enumerate() {
        let following = parts[at + 1..].iter().take(12);
        let output = match part {
            Part::Prose(_) => following
                .take_while(|part| !matches!(part, Part::Prose(_) | Part::Comment))
                .filter_map(Part::output)
                .last(),
            _ => parts.get(at + 1).and_then(Part::output),
        };
        let failed = output.is_some_and(symptom::shows_failure);
        match part {
            Part::Comment => (all.round, all.label) = (all.round + 1, ""),
            Part::Prose(line) if line.matches('|').count() >= 2 || line.contains(" | ") => all.add_row(line),
            Part::Prose(line) => all.add_prose(line, failed, output.and_then(symptom::seconds)),
            Part::Shell(command) => all.add_command(
                command,
                if failed { Some(Verdict::Bad) } else { any_run_failed.then_some(Verdict::Good) },
                output,
            ),
            Part::Output(text) => all.add_output(text),
            Part::Code(code) => {
                let remarks =
                    regex!(r"(?m)(?:#|//) (.*\b(?:on|in|with|since) (?:\w+ )?v?\d+\.\d.*)").captures_iter(&code.text);
                for remark in remarks {
                    all.push(&remark[1]);
                }
            }
        }
        if all.statements.len() > MOST_STATEMENTS {
            break;
        }
    }
    all.statements.truncate(MOST_STATEMENTS);
    all.statements
}

impl<'a> Collector<'a> {
    fn push(&mut self, text: &str) -> &mut Statement {
        let text = text[..text.floor_char_boundary(LONGEST_SENTENCE)].replace('`', "");
        let glued =
            regex!(r"(?i)\b(llvm|clang|julia|python|triton|numba|jax|pocl|cuda|rocm|igc|torch)(\d+\.\d|\d\d\b)");
        let text = glued.replace_all(&text, "$1 $2");
        // Markdown may hold the star of "14.*" with a backslash.
        let text = regex!(r"(\d)\.\\?\*").replace_all(&text, "$1.x").into_owned();
        self.statements.push_mut(Statement { text, round: self.round, ..Statement::default() })
    }

    fn add_prose(&mut self, line: &'a str, failed: bool, seconds: Option<f64>) {
        self.header.clear();
        self.round += usize::from(cues::is_correction(line));
        let has_version = regex!(r"\d\.\d").is_match(line);
        let is_label = line.starts_with('#')
            || line.ends_with([':', '?'])
            || line.split(' ').count() < 7 && !has_version && line.to_lowercase().contains("version");
        if !is_label && !self.label.is_empty() && line.split(' ').count() <= 5 && cues::verdict(line).is_none() {
            let answer =
                format!("{} {}", self.label.trim_end_matches([':', '?']), line.trim_start_matches(['-', '*', ' ']));
            self.push(&answer).seconds = symptom::seconds(line);
            return;
        }
        self.label = if is_label && !has_version && line.len() < LONGEST_LABEL { line } else { "" };
        // A code span with a call in it holds numbers and words that are not about versions.
        let line = regex!(r"`[^`]*[(\[][^`]*`|\b(?:e\.g|i\.e|vs)\.").replace_all(line, |span: &regex::Captures| {
            if span[0].matches('`').count() == 2
                && !span[0].starts_with("` ")
                && !span[0].starts_with("`]")
                && !span[0].ends_with(" `")
            {
                String::new()
            } else {
                span[0].trim_end_matches('.').to_owned()
            }
        });
        // In "In 2.3. It works fine" the first full stop ends no sentence.
        let fragment = regex!(r"(?i)((?:^|\. )(?:but |and )?(?:in|on|with) (?:[\w.]+ ){0,2}v?\d[\d.x ~-]*)\. +");
        let line = fragment.replace_all(&line, "$1 ");
        let mut sentences = regex!(r"[.!?]\s+").split(&line).peekable();
        while let Some(sentence) = sentences.next() {
            let is_last = sentences.peek().is_none();
            let statement = self.push(sentence);
            statement.seconds = symptom::seconds(sentence).or(seconds.filter(|_| is_last));
            statement.context = (is_last && failed).then_some(Verdict::Bad);
        }
    }

    fn add_row(&mut self, line: &'a str) {
        let cells: Vec<&str> = line
            .trim_matches('|')
            .split('|')
            .map(str::trim)
            .map(|cell| &cell[..cell.floor_char_boundary(LONGEST_LABEL)])
            .take(20)
            .collect();
        if self.header.is_empty() {
            self.header = cells;
            return;
        }
        let header = self.header.clone();
        let has_version = |text: &&str| regex!(r"\d\.\d").is_match(text);
        let opposed = [Verdict::Good, Verdict::Bad]
            .iter()
            .all(|side| header.iter().any(|title| cues::verdict(title) == Some(*side)));
        if opposed || header.iter().any(has_version) {
            let corner = if has_version(&header[0]) { "" } else { header[0] };
            for (title, cell) in header.iter().zip(&cells) {
                let text =
                    if opposed { format!("{} {cell} {title}", cells[0]) } else { format!("{corner} {title} {cell}") };
                if !opposed || *cell != cells[0] {
                    self.push(&text).seconds = symptom::seconds(cell);
                }
            }
            return;
        }
        let phrases = header.iter().zip(&cells).map(|(title, cell)| match cell.to_lowercase().as_str() {
            "yes" => (*title).to_owned(),
            "no" => format!("not {title}"),
            _ if regex!(r"^[`v]*\d|^`?[0-9a-f]{7}").is_match(cell) && cues::verdict(title).is_none() => {
                format!("{title} {cell}")
            }
            _ => (*cell).to_owned(),
        });
        let text = phrases.collect::<Vec<_>>().join(" ");
        self.push(&text).seconds = symptom::seconds(line);
    }

    fn add_command(&mut self, command: &str, verdict: Option<Verdict>, output: Option<&str>) {
        let seconds = output.and_then(symptom::seconds);
        let installs = regex!(r"\b(?:install|add|pin|checkout|default)\b").is_match(command);
        let runs = regex!(r"(?:^|&& |/|=\S* )(?:", lines::RUNNERS, r")[\d.-]* [^&]*\.[a-z]").is_match(command)
            && !command.contains("-m pip");
        if runs
            && !installs
            && let Some(at) = self.installed.take()
        {
            (self.statements[at].context, self.statements[at].seconds) = (verdict, seconds);
        }
        if installs && !runs {
            self.installed = Some(self.statements.len());
        }
        let statement = self.push(&regex!(r"\s--?[a-zA-Z]\S*").replace_all(command, ""));
        statement.printed = true;
        if runs {
            (statement.context, statement.seconds) = (verdict, seconds);
        }
    }

    fn add_output(&mut self, text: &str) {
        let context = cues::verdict(self.label).filter(|_| !symptom::shows_failure(text));
        // The paths in a backtrace or a package listing tell which Julia or Python printed it.
        let in_path = regex!(r"(?:stdlib|environments)[/\\]v(?P<julia>1\.\d+)\b|/python(?P<python>3\.\d+)/");
        if let Some(found) = in_path.captures(text) {
            for host in ["julia", "python"] {
                if let Some(series) = found.name(host) {
                    self.push(&format!("{host} {}", series.as_str())).printed = true;
                }
            }
        }
        let mut package = "";
        for line in text.lines() {
            if let Some(name) = line.strip_prefix("[[deps.").or(line.strip_prefix("Name: ")) {
                package = &name[..name.floor_char_boundary(LONGEST_LABEL)];
            }
            if !regex!(r"\d\.\d|\b[0-9a-f]{7}|(?i:llvm|clang) \d\d\b").is_match(line)
                || lines::is_error(line)
                || regex!(r"[/\\].*:\d|File \x22|^\s*Commit |sha1|uuid").is_match(line)
            {
                continue;
            }
            // A build from between two releases already has the number of the next one.
            if let Some(build) =
                regex!(r"clang version \d+\.0\.0\w* \(\S+/llvm-project\S* ([0-9a-f]{7,40})\)").captures(line)
            {
                self.push(&format!("llvm {}", &build[1])).printed = true;
            }
            let is_entry = regex!(r"^[vV]ersion ?[=:]").is_match(line);
            let text = if is_entry {
                format!("{} {}", package.trim_end_matches(']'), line.replace('"', ""))
            } else {
                line.replace(['"', '_'], " ")
            };
            let is_result = regex!(r"^\W*v?\d+\.\d").is_match(line) && cues::verdict(line).is_some();
            let statement = self.push(&text);
            (statement.printed, statement.context) = (!is_result, context);
        }
    }
}
