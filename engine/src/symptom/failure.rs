//! Recognises one failure across revisions: the phase, how it ended, then its error lines.

use std::collections::HashSet;
use std::sync::OnceLock;

use regex::Regex;

use super::expect::Mismatch;
use super::{End, Rules, Sample, clipped, pattern, without_colour};
use crate::task::{Exit, Phase, Step};

const LINES_IN_A_SYMPTOM: usize = 3;
const MOST_CANDIDATES: usize = 6;
/// Bounds the work on an output that is nothing but errors.
const MOST_LINES: usize = 200;
const MOST_WORDS: usize = 60;

/// Words that rewording changes freely, and that tell no bug from another.
const FILLER: &str = "a an the to of in is was be for with at on failed error fatal loaderror reason";

/// A run that is not right.
#[derive(Debug)]
pub struct Wrong {
    phase: Phase,
    exit: Exit,
    errors: Vec<Line>,
    /// Stands in when no line sounds like an error.
    last_line: Option<Line>,
    /// The function that a crash's backtrace starts in.
    frame: Option<String>,
    mismatch: Option<Mismatch>,
}

#[derive(Debug, Clone, PartialEq)]
struct Line {
    text: String,
    words: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Failure {
    phase: Phase,
    exit: Exit,
    lines: Vec<Line>,
    /// Lines that sound like errors, but that right runs print too.
    harmless: Vec<Line>,
    frame: Option<String>,
    mismatch: Option<Mismatch>,
    /// The wording or the wrong value changes by itself, so it is not compared.
    erratic: bool,
}

impl Wrong {
    pub fn new(step: &Step, mismatch: Option<Mismatch>) -> Self {
        let last = |text: &str| without_colour(text).lines().rfind(|line| !line.trim().is_empty()).map(Line::new);
        Wrong {
            phase: step.phase,
            exit: step.exit.decoded(),
            errors: error_lines(step),
            last_line: last(&step.stderr).or_else(|| last(&step.stdout)).filter(|line| !line.words.is_empty()),
            frame: matches!(step.exit.decoded(), Exit::Signal(_)).then(|| top_frame(&step.stderr)).flatten(),
            mismatch,
        }
    }

    fn lines(&self) -> impl Iterator<Item = &Line> {
        self.errors.iter().chain(&self.last_line)
    }
}

impl Failure {
    /// One symptom for each different failure of the bad end.
    pub fn candidates(rules: &Rules, good: &End, bad: &End, between: &[&Sample]) -> Vec<Failure> {
        let wrong = |run| rules.wrong(run).filter(|_| !run.cannot_test());
        let wrongs: Vec<&Wrong> = bad.runs.iter().filter_map(|run| wrong(run)).collect();
        let right = good.runs.iter().find(|run| rules.is_right(run)).filter(|_| !wrongs.is_empty());
        let right = right.map(|run| Wrong::new(run.last(), None));
        let harmless: Vec<Line> =
            right.into_iter().flat_map(|right| right.errors.into_iter().chain(right.last_line)).collect();

        let mut candidates: Vec<Failure> = Vec::new();
        for wrong in &wrongs {
            if candidates.len() < MOST_CANDIDATES && !candidates.iter().any(|known| known.matches(wrong)) {
                candidates.push(Failure::new(wrong, &harmless));
            }
        }
        let recurs =
            |failure: &Failure| wrongs.iter().filter(|wrong| failure.matches(wrong)).count() * 2 > wrongs.len();
        if candidates.len() >= 3 && !candidates.iter().any(recurs) {
            // Hardly two failures read alike: keep what most of them have in common.
            let mut loose = candidates[0].clone();
            let is_common = |word: &String| {
                wrongs.iter().filter(|wrong| wrong.lines().any(|line| line.words.contains(word))).count() * 2
                    > wrongs.len()
            };
            loose.lines.iter_mut().for_each(|line| line.words.retain(is_common));
            loose.lines.retain(|line| !line.words.is_empty());
            (loose.frame, loose.erratic) = (None, true);
            candidates.push(loose);
        }
        for candidate in &mut candidates {
            candidate.erratic |= candidate.is_garbage(between.iter().filter_map(|run| wrong(run)));
        }
        candidates
    }

    /// Uninitialised memory gives each build its own wrong value in the same place.
    fn is_garbage<'a>(&self, others: impl Iterator<Item = &'a Wrong>) -> bool {
        let Some(own) = &self.mismatch else { return false };
        let mut values = vec![own];
        for other in others.filter_map(|other| other.mismatch.as_ref()).filter(|other| own.same_place(other)) {
            if !values.iter().any(|known| known.resembles(other)) {
                values.push(other);
            }
        }
        values.len() >= 4
    }

    pub fn alone(wrong: &Wrong) -> Self {
        Failure::new(wrong, &[])
    }

    fn new(wrong: &Wrong, harmless: &[Line]) -> Self {
        let telling = |line: &&Line| !harmless.iter().any(|known| known.words == line.words);
        let mut lines: Vec<Line> = wrong.errors.iter().filter(telling).take(LINES_IN_A_SYMPTOM).cloned().collect();
        match wrong.exit {
            _ if wrong.mismatch.is_some() => lines.clear(),
            Exit::Code(_) if lines.is_empty() => lines.extend(wrong.last_line.iter().filter(telling).cloned()),
            Exit::Code(_) | Exit::Signal(_) => {}
            // What was printed before a limit struck is an accident of timing.
            _ => lines.clear(),
        }
        let (harmless, mismatch) = (harmless.to_vec(), wrong.mismatch.clone());
        Failure {
            phase: wrong.phase,
            exit: wrong.exit,
            lines,
            harmless,
            frame: wrong.frame.clone(),
            mismatch,
            erratic: false,
        }
    }

    pub fn matches(&self, wrong: &Wrong) -> bool {
        // One bug can change its exit status between releases, so its words count for more.
        let both_fail = [self.exit, wrong.exit].iter().all(|exit| matches!(exit, Exit::Code(1..) | Exit::Signal(6)));
        if self.frame.as_ref().zip(wrong.frame.as_ref()).is_some_and(|(own, other)| !same_word(own, other)) {
            return false;
        }
        if self.phase != wrong.phase || self.exit != wrong.exit && (!both_fail || self.lines.is_empty()) {
            return false;
        }
        match (&self.mismatch, &wrong.mismatch) {
            (Some(own), Some(other)) => self.erratic || own.resembles(other),
            (None, None) if self.lines.is_empty() && matches!(self.exit, Exit::Code(_)) => {
                let own_words = Failure::new(wrong, &self.harmless).lines;
                own_words.is_empty() || self.erratic && own_words.iter().all(|line| !wrong.errors.contains(line))
            }
            (None, None) => self.lines.iter().all(|line| line.is_in(wrong)) || self.lacks_only_a_trailer(wrong),
            _ => false,
        }
    }

    /// A later revision may add a line after the error. Any error of the run's own makes it another failure.
    fn lacks_only_a_trailer(&self, wrong: &Wrong) -> bool {
        let is_known = |line: &Line| self.lines.iter().chain(&self.harmless).any(|known| known.resembles(line));
        self.lines[0].is_in(wrong) && wrong.lines().all(is_known)
    }

    pub fn describe(&self, passes_with: Option<&Regex>) -> String {
        static LOCATION: OnceLock<Regex> = OnceLock::new();
        let location = pattern(&LOCATION, r"(?i)^(?:\S+: *)*?(?:fatal )?error[^:\s]*: +(?:LoadError: +)?");
        let lines: Vec<String> = self.lines.iter().map(|line| location.replace(&line.text, "").into_owned()).collect();
        let (phase, exit, lines) = (self.phase, self.exit, lines.join(" / "));
        match (&self.mismatch, exit) {
            (Some(mismatch), _) => format!("{phase} gives a wrong result: it {}", mismatch.sentence),
            (None, Exit::SUCCESS) => {
                format!("{phase} exits 0 without printing: {}", passes_with.map_or("", Regex::as_str))
            }
            _ if lines.is_empty() => {
                format!("{phase} {exit}{}", self.frame.as_ref().map_or(String::new(), |name| format!(" in {name}")))
            }
            (None, Exit::Code(_)) => format!("{phase} fails with: {lines}"),
            _ => format!("{phase} {exit}: {lines}"),
        }
    }
}

impl Line {
    /// Masks paths, addresses, hashes and numbers, which change from one revision to the next.
    fn new(text: &str) -> Self {
        static MASKED: OnceLock<Regex> = OnceLock::new();
        static NEGATION: OnceLock<Regex> = OnceLock::new();
        static WORD: OnceLock<Regex> = OnceLock::new();
        let masked = pattern(
            &MASKED,
            r"[\w.~+-]*(?:/[\w.+-]+){2,}|[\w./+-]+\.[A-Za-z]\w{0,3}[:(]\d+|[\w-]+\.(?:ptx|cubin|spv|ll|bc|o|s|tmp)\b|0x[0-9a-fA-F]+|\bg?[0-9a-f]{7,}\b|[0-9a-f]{16,}",
        );
        let text = clipped(text.trim(), 400);
        let negation = pattern(&NEGATION, r"(?i)\b(?:can ?not|could not|\w+n't|unable to|failed to)\b");
        let plain = masked.replace_all(&text, " ");
        let plain = negation.replace_all(&plain, "not");
        let is_filler = |word: &String| FILLER.split(' ').any(|filler| filler == word);
        // A diagnostic's code, such as E0308, keeps its digits.
        let mut words: Vec<String> = pattern(&WORD, r"\b([A-Z]\d{3,5})\b|\w+")
            .captures_iter(&plain)
            .map(|word| match word.get(1) {
                Some(code) => code.as_str().to_owned(),
                None => word[0].to_lowercase().replace(|c: char| c.is_ascii_digit(), "").trim_matches('_').to_owned(),
            })
            .filter(|word| !word.is_empty())
            .take(MOST_WORDS)
            .collect();
        if words.iter().any(|word| !is_filler(word)) {
            words.retain(|word| !is_filler(word));
        }
        Line { text, words }
    }

    fn is_in(&self, wrong: &Wrong) -> bool {
        wrong.lines().any(|line| self.resembles(line))
    }

    /// A few added or dropped words are rewording. A replaced word, or an added "not", is another bug.
    fn resembles(&self, other: &Line) -> bool {
        let (mut few, mut many) = (&self.words, &other.words);
        if few.len() > many.len() {
            std::mem::swap(&mut few, &mut many);
        }
        let denies = |words: &[String]| words.iter().any(|word| word == "not");
        denies(few) == denies(many)
            && few.len() * 5 >= many.len() * 3
            && few.iter().all(|word| many.iter().any(|other| same_word(word, other)))
    }
}

/// Half of the reported words will do, since people trim what they paste. A crash or a hang is
/// described by a shell or by the reporter, in words of their own, so it always passes.
pub fn echoes(reported: &str, exit: Exit, output: &str) -> bool {
    let words = |text: &str| -> HashSet<String> {
        text.lines().take(10 * MOST_LINES).flat_map(|line| Line::new(line).words).collect()
    };
    let (reported, printed) = (words(&clipped(reported, 1000)), words(output));
    let found = reported.iter().filter(|word| printed.iter().any(|other| same_word(word, other)));
    !matches!(exit, Exit::Code(_)) || found.count() * 2 >= reported.len()
}

/// Equal, or but for a letter at either end: a plural, or `ijl_invoke` for `jl_invoke`.
fn same_word(a: &str, b: &str) -> bool {
    let (short, long) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    a == b || short.len() >= 5 && long.len() == short.len() + 1 && (long.starts_with(short) || long.ends_with(short))
}

/// The first frame, in the style of gdb, LLVM or Julia, that is not part of dying.
fn top_frame(stderr: &str) -> Option<String> {
    static FRAME: OnceLock<Regex> = OnceLock::new();
    static DYING: OnceLock<Regex> = OnceLock::new();
    let frame = pattern(
        &FRAME,
        r"(?m)^\s*#\d+\s+(?:0x\w+\s+)?(?:in\s+)?([A-Za-z_][\w:]*)|^([A-Za-z_][\w!]*) at \S+(?::\d+| \(unknown line\))$",
    );
    let dying = pattern(
        &DYING,
        r"(?i)stacktrace|backtrace|signal|handler|restore_rt|raise|abort|kill|assert|fatal|unreachable|terminate|^in$",
    );
    let names = frame.captures_iter(stderr).filter_map(|found| found.get(1).or(found.get(2)));
    names
        .map(|name| name.as_str())
        .find(|name| !dying.is_match(name))
        .map(|name| name.replace(|c: char| c.is_ascii_digit(), ""))
}

fn error_lines(step: &Step) -> Vec<Line> {
    static ERROR: OnceLock<Regex> = OnceLock::new();
    static CONTEXT: OnceLock<Regex> = OnceLock::new();
    let error = pattern(
        &ERROR,
        r"(?i)error|fail|assert|reason:|panic|fatal|exception|cannot|unable|unsupported|unreachable|wrong|mismatch|invalid|illegal|undefined",
    );
    let context = pattern(
        &CONTEXT,
        r#"(?i)^\s*(?:\[\d+\] [^s]|\[\d+\] \w+!?\(|#\d+ |\d+: |\d+ \||at |@ |file "|\d+ errors? (?:detected|generated))|\b(?:warning|note|remark)\b[^:]{0,12}:| at \S+:\d+$"#,
    );
    let underlines = |line: &str| line.contains('^') && line.chars().all(|c| " \t^~|".contains(c));
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    for stream in [&step.stderr, &step.stdout] {
        let text = without_colour(stream);
        let lines: Vec<&str> = text.lines().collect();
        for (at, line) in lines.iter().enumerate() {
            let previous = at.checked_sub(1).map_or("", |before| lines[before]);
            let quotes_source =
                lines.get(at + 1).is_some_and(|next| underlines(next)) || previous.trim_start().starts_with("File \"");
            // Rust says where it panicked on one line, and why on the next.
            let tells = error.is_match(line) || previous.contains("panicked at");
            let is_context = context.is_match(line) && !line.to_lowercase().contains("error:");
            if tells && !quotes_source && !is_context && found.len() < MOST_LINES {
                let line = Line::new(line);
                if !line.words.is_empty() && seen.insert(line.words.clone()) {
                    found.push(line);
                }
            }
        }
    }
    found
}
