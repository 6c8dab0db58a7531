//! Picks the error lines out of a run's output, and says whether two are the same error.

use std::collections::HashSet;

use lazy_regex::regex;

use super::output::without_colour;
use crate::task::Step;
use crate::text::clipped;

/// Bounds the work on an output that is nothing but errors.
const MOST_LINES: usize = 200;
const MOST_WORDS: usize = 60;

/// Words that rewording changes freely, and that tell no bug from another.
const FILLER: &str = "a an the to of in is was be for with at on failed error fatal loaderror reason";

#[derive(Debug, Clone, PartialEq)]
pub struct Line {
    pub text: String,
    /// What is compared: its words, without those that change from one revision to the next.
    pub words: Vec<String>,
}

impl Line {
    /// Masks paths, addresses, hashes and numbers, which change from one revision to the next.
    pub fn new(text: &str) -> Self {
        let masked = regex!(
            r"[\w.~+-]*(?:/[\w.+-]+){2,}|[\w./+-]+\.[A-Za-z]\w{0,3}[:(]\d+|[\w-]+\.(?:ptx|cubin|spv|ll|bc|o|s|tmp)\b|0x[0-9a-fA-F]+|\bg?[0-9a-f]{7,}\b|[0-9a-f]{16,}"
        );
        let text = clipped(text.trim(), 400);
        let negation = regex!(r"(?i)\b(?:can ?not|could not|\w+n't|unable to|failed to)\b");
        let plain = masked.replace_all(&text, " ");
        let plain = negation.replace_all(&plain, "not");
        let is_filler = |word: &String| FILLER.split(' ').any(|filler| filler == word);
        // A diagnostic's code, such as E0308, keeps its digits.
        let mut words: Vec<String> = regex!(r"\b([A-Z]\d{3,5})\b|\w+")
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

    /// A few added or dropped words are rewording. A replaced word, or an added "not", is another bug.
    pub fn resembles(&self, other: &Line) -> bool {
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

/// Whether the output has half of the reported words. That will do, since people trim what they paste.
pub fn has_reported_words(reported: &str, output: &str) -> bool {
    let words = |text: &str| -> HashSet<String> {
        text.lines().take(10 * MOST_LINES).flat_map(|line| Line::new(line).words).collect()
    };
    let (reported, printed) = (words(&clipped(reported, 1000)), words(output));
    let found = reported.iter().filter(|word| printed.iter().any(|other| same_word(word, other)));
    found.count() * 2 >= reported.len()
}

/// Equal, or but for a letter at either end: a plural, or `ijl_invoke` for `jl_invoke`.
pub fn same_word(a: &str, b: &str) -> bool {
    let (short, long) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    a == b || short.len() >= 5 && long.len() == short.len() + 1 && (long.starts_with(short) || long.ends_with(short))
}

/// The first frame, in the style of gdb, LLVM or Julia, that is not part of handling the crash.
pub fn top_frame(stderr: &str) -> Option<String> {
    let frame = regex!(
        r"(?m)^\s*#\d+\s+(?:0x\w+\s+)?(?:in\s+)?([A-Za-z_][\w:]*)|^([A-Za-z_][\w!]*) at \S+(?::\d+| \(unknown line\))$"
    );
    let crash_handling = regex!(
        r"(?i)stacktrace|backtrace|signal|handler|restore_rt|raise|abort|kill|assert|fatal|unreachable|terminate|^in$"
    );
    let names = frame.captures_iter(stderr).filter_map(|found| found.get(1).or(found.get(2)));
    names
        .map(|name| name.as_str())
        .find(|name| !crash_handling.is_match(name))
        .map(|name| name.replace(|c: char| c.is_ascii_digit(), ""))
}

pub fn error_lines(step: &Step) -> Vec<Line> {
    let error = regex!(
        r"(?i)error|fail|assert|reason:|panic|fatal|exception|cannot|unable|unsupported|unreachable|wrong|mismatch|invalid|illegal|undefined"
    );
    let context = regex!(
        r#"(?i)^\s*(?:\[\d+\] [^s]|\[\d+\] \w+!?\(|#\d+ |\d+: |\d+ \||at |@ |file "|\d+ errors? (?:detected|generated))|\b(?:warning|note|remark)\b[^:]{0,12}:| at \S+:\d+$"#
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
            let is_error = error.is_match(line) || previous.contains("panicked at");
            let is_context = context.is_match(line) && !line.to_lowercase().contains("error:");
            if is_error && !quotes_source && !is_context && found.len() < MOST_LINES {
                let line = Line::new(line);
                if !line.words.is_empty() && seen.insert(line.words.clone()) {
                    found.push(line);
                }
            }
        }
    }
    found
}
