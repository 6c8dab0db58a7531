//! What the report says goes wrong.

use crate::document::{Part, code_spans, title};
use crate::lines;

const LONGEST_LINE: usize = 300;

/// What a run prints when the repro is incomplete, or is started wrongly.
pub const MISTAKES: &str = concat!(
    r"NameError|ModuleNotFoundError|SyntaxError|IndentationError|FileNotFoundError|UndefVarError|ParseError|",
    r"LoadError: syntax:|not found in current path|No such file or directory|",
    r"(?i:unknown|unrecognized|unsupported) (?:command.line )?(?:option|argument)|",
    r#"undeclared identifier|identifier "\w+" is undefined|unknown type name|file not found|open source file|"#,
    r"use of undefined (?:value|metadata|type)|expected top-level entity"
);

/// The error in a block of output, or else in a sentence.
pub fn quoted_error(parts: &[Part]) -> Option<String> {
    let in_prose = || {
        let mut spans = code_spans(parts);
        spans.find(|span| lines::is_error(span)).filter(|_| !is_slowdown(parts)).map(|span| shorten(span).to_owned())
    };
    parts.iter().filter_map(Part::output).find_map(telling_lines).or_else(in_prose)
}

pub fn is_slowdown(parts: &[Part]) -> bool {
    let words = regex!(r"(?i)\bslow|performance|times as long|longer than|faster|\d ?(?:[nμµum]s|seconds)\b");
    parts
        .iter()
        .any(|part| part.prose().is_some_and(|line| words.is_match(line)) || part.output().and_then(seconds).is_some())
}

/// Whether a slowdown is the whole subject of the report.
pub fn is_titled_slowdown(parts: &[Part]) -> bool {
    title(parts).is_some_and(|title| regex!(r"(?i)\bslow|performance|\bspeed\b").is_match(title))
}

/// Whether it may be the imports themselves that fail.
pub fn is_failure_to_load(parts: &[Part]) -> bool {
    let in_title = regex!(r"(?i)\b(?:load(?:s|ing|ed)?|precompil\w+|import(?:s|ing|ed)?)\b|`using ");
    let in_output = regex!(r"ImportError|InitError|[Ff]ailed to precompile");
    let follows_import = |pair: &[Part]| match pair {
        [Part::Code(code), Part::Output(text)] => code.is_typed() && shows_failure(text),
        _ => false,
    };
    title(parts).is_some_and(|title| in_title.is_match(title))
        || parts.iter().filter_map(Part::output).any(|text| in_output.is_match(text))
        || parts.windows(2).any(follows_import)
}

/// The words of a warning that the report is about. Any other warning is noise to the engine.
pub fn quoted_warning(parts: &[Part]) -> Option<&str> {
    title(parts).filter(|title| regex!(r"(?i)warn").is_match(title))?;
    let mut outputs = parts.iter().filter_map(Part::output);
    let warning = outputs.find_map(|text| regex!(r"(?i)warning: ([^\d\n/`'\x22]{10,80})").captures(text))?;
    Some(warning.get(1)?.as_str().trim_end())
}

pub fn is_wrong_result(parts: &[Part]) -> bool {
    let words = regex!(r"(?i)\bwrong|correct|miscompil|differ|garbage|\bnan\b|instead of|allocat|inaccura|precision");
    parts.iter().filter_map(Part::prose).any(|line| words.is_match(line))
}

fn telling_lines(output: &str) -> Option<String> {
    // A line cut short by the reporter would never match, and an interrupt is how a hang was ended.
    let is_telling = |line: &&str| lines::is_error(line) && !regex!(r"(?:\.\.\.|…)\s*$|Interrupt").is_match(line);
    let mut errors = output.lines().filter(is_telling).map(shorten);
    if output.contains("Traceback (most") {
        return errors.next_back().map(str::to_owned);
    }
    let first = errors.next()?;
    let reason = errors
        .next()
        .filter(|line| regex!(r"^(?:Reason:|internal error)").is_match(line) && !first.starts_with("Reason:"));
    Some([first].into_iter().chain(reason).collect::<Vec<_>>().join("\n"))
}

fn shorten(line: &str) -> &str {
    let line = line.trim();
    &line[..line.floor_char_boundary(LONGEST_LINE)]
}

/// The first duration in a text.
pub fn seconds(text: &str) -> Option<f64> {
    let found = regex!(r"(\d+(?:\.\d+)?) ?([nμµum]?)s(?:ec|econds)?(?:[\s,.|)]|$)").captures(text)?;
    let scale = match &found[2] {
        "" => 1.0,
        "m" => 1e-3,
        "n" => 1e-9,
        _ => 1e-6,
    };
    Some(found[1].parse::<f64>().ok()? * scale)
}

/// Whether what a run printed shows that it failed.
pub fn shows_failure(output: &str) -> bool {
    output.lines().any(lines::is_error)
        || regex!(r"\^C|Traceback|Stacktrace|\bFAIL|Killed|core dumped|(?i:mismatch|timed out)").is_match(output)
}
