//! Picks out of a run's output the lines that a person would quote.

use std::collections::HashSet;

use lazy_regex::{regex, regex_is_match};

use super::backtrace::{place_in_repro, place_of_exception};
use super::error_lines::Line;
use super::roles::{Classified, Role, classify};

/// Bounds the work on an output that is nothing but errors.
const MOST_LINES: usize = 200;

/// What one stream says about a failure.
#[derive(Debug, Default)]
pub struct Diagnostics {
    /// Lines that say what is wrong, in order.
    pub errors: Vec<Line>,
    /// Lines that only say that something is, and that come with many different errors.
    pub wrappers: Vec<Line>,
    /// The last line that sounds like neither, and is no noise.
    pub last_line: Option<Line>,
    /// The line of the repro whose check failed.
    pub place: Option<String>,
}

impl Diagnostics {
    /// `stream` must have no colours.
    pub fn of(stream: &str, is_stdout: bool, own_files: &[String]) -> Self {
        let lines: Vec<Classified> = classify(stream, is_stdout).collect();
        let (mut found, mut seen, mut plain) = (Diagnostics::default(), HashSet::new(), Vec::new());
        for (at, Classified { text, role, .. }) in lines.iter().enumerate() {
            let previous = at.checked_sub(1).map_or("", |before| lines[before].text);
            let next = lines.get(at + 1).map_or("", |after| after.text);
            if found.errors.len() + found.wrappers.len() >= MOST_LINES {
                break;
            }
            if is_filecheck_error(previous) {
                found.errors.push(Line::known_by(text, text));
                continue;
            }
            if *role == Role::Warning || is_context(text, previous, next) {
                continue;
            }
            if regex_is_match!(r"^AssertionError\b", text) {
                found.add_python_assertion(&lines[..at]);
            }
            if is_wrapper(text) {
                found.wrappers.push(Line::new(text));
            } else if sounds_like_an_error(text) || is_message(text, previous, next) {
                let line = Line::new(text);
                if !line.words.is_empty() && seen.insert(line.words.clone()) {
                    found.errors.push(line);
                }
            } else if !text.starts_with([' ', '\t']) && (!role.is_noise() || !is_stdout && *role == Role::Banner) {
                plain.push(*text);
                continue;
            } else {
                continue;
            }
            // A compiler may report one error at the start of a statement, and later at its end.
            if found.place.is_none() && !regex_is_match!(r"\d\)?: (?:\w+ )?error", text) {
                found.place = place_in_repro(text, own_files);
            }
        }
        found.place = place_of_exception(stream, own_files).filter(|_| !is_stdout).or(found.place);
        // LLVM's verifier exclaims what is wrong, and then prints the code that it is about.
        let is_verifier =
            |wrapper: &Line| found.errors.is_empty() || regex_is_match!("(?i)verif|broken", &wrapper.text);
        match plain.iter().find(|text| text.ends_with('!')).filter(|_| found.wrappers.iter().any(is_verifier)) {
            Some(text) => found.errors.insert(0, Line::new(text)),
            None => found.last_line = plain.last().map(|text| Line::with_all_numbers(text)),
        }
        found
    }

    /// Python's `AssertionError` often says nothing, and the statement is in the traceback above it.
    fn add_python_assertion(&mut self, above: &[Classified]) {
        let traceback = above.iter().rev().take_while(|line| line.text.starts_with(' '));
        let traceback: Vec<&str> = traceback.map(|line| line.text.trim()).collect();
        let statement = traceback.iter().take_while(|line| !line.starts_with("File \"")).last();
        if let Some(statement) = statement.filter(|statement| statement.starts_with("assert")) {
            self.errors.push(Line::known_by(statement, statement));
        }
    }
}

/// The message, without the tool and the place that it starts with.
pub fn without_location(line: &str) -> &str {
    let location =
        regex!(r"(?i)^(?:\S+: *)*?(?:fatal )?error[^:\s]*: +(?:LoadError: +)?|^\s*what\(\): +|^(?:E|>|={9}) +");
    &line[location.find(line).map_or(0, |found| found.end())..]
}

fn sounds_like_an_error(line: &str) -> bool {
    regex_is_match!(
        r"(?xi) error|fail|assert|reason:|panic|fatal|exception|cannot|unable|unsupported|unreachable|wrong|mismatch|invalid
        | illegal|undefined|incorrect|corrupt|difference | \bnot\ (?:equal|close)\b | \bexpected\b
        | ^\s*(?:what\(\)|Expression|Evaluated|left|right): | ^SUMMARY:\ \w+Sanitizer",
        line
    )
}

/// Whether the lines around it make it part of an error, whatever it says.
fn is_message(line: &str, previous: &str, next: &str) -> bool {
    // Triton gives a place, quotes the kernel down to it, and only then says what is wrong.
    let is_triton_source = regex_is_match!(r"Error: at \d+:\d+:$", previous);
    let is_triton_message = underlines(previous) && !line.starts_with([' ', '\t']);
    let is_announced = previous.trim_end().ends_with(':') && sounds_like_an_error(previous) && !is_triton_source;
    let is_sanitizer_kernel = regex_is_match!(r"^={9} +at ", line);
    is_announced
        || is_triton_message
        || is_sanitizer_kernel
        || previous.contains("panicked at")
        || next.contains("UNREACHABLE executed")
}

/// FileCheck words all its failures alike, and quotes the directive on the next line.
pub fn is_filecheck_error(line: &str) -> bool {
    regex_is_match!(r"error: [\w-]+: (?:expected string not found|excluded string found|is not on the)", line)
}

fn underlines(line: &str) -> bool {
    line.contains('^') && line.chars().all(|c| " \t^~|".contains(c))
}

/// A frame of a backtrace, quoted source, one of pytest's headings, or what any crash prints.
fn is_context(line: &str, previous: &str, next: &str) -> bool {
    let is_heading = regex_is_match!(r"^(?:={3,} .* ={3,}|_{3,} .* _{3,})$", line) && line.len() >= 60;
    let is_frame = regex_is_match!(
        r#"(?i)^\s*(?:\[\d+\] [^s]|\[\d+\] \w+!?\(|#\d+ |\d+: |\d+\.\t|\d+ +\S+ +0x|\d+ \||at |@ |file ")| at \S+(?::\d+| \(unknown line\))$"#,
        line
    );
    let is_check = regex_is_match!(r"(?i)error:|^\S*(?: \S+){0,4} (?:failed|error \S+) at ", line);
    let comes_with_any_crash = regex_is_match!(
        r"(?xi) ^\W*(?:\d+\W+)?(?:please\ (?:submit|report|attach|share)|stack\ ?(?:dump|trace)|traceback\ \(|signal\ \(?\d|allocations:\ \d
            |in\ expression\ starting|during\ handling\ of|the\ above\ exception|fatal\ python\ error:\ (?:seg|abort))
        | (?:^|\d\ )\ *(?:segmentation\ fault|aborted|illegal\ instruction|bus\ error|floating\ point\ exception)(?:\ \(core\ dumped\)|\ \ .*)?$",
        line
    );
    is_frame && !is_check
        || comes_with_any_crash
        || is_heading
        || underlines(line)
        || underlines(next) && !is_check
        || previous.trim_start().starts_with("File \"") && line.starts_with(' ')
}

fn is_wrapper(line: &str) -> bool {
    regex_is_match!(
        r"(?xi) ^(?:\S+\ *:\ +)* (?:
            input\ module\ (?:is\ broken|cannot\ be\ verified) | (?:llvm\ error:\ )?broken\ \w+\ found.*
            | in\ (?:function|kernel|file|module|instantiation)\ [^:]*
            | (?:\w+\ ){0,2}(?:compil\w+|build|assembly|linking|verification|codegen|tests?)\ (?:failed|aborted|terminated)(?:\ due\ to\ .*)?
            | aborting(?:\ due\ to\ .*)? | \d+\ (?:\w+\ )?errors?\ (?:generated|detected).* | .*\ command\ failed\ (?:with|due\ to)\ .*
            | terminate\ called\ .* | there\ was\ an\ error\ during\ testing | some\ tests\ did\ not\ pass.*
            | .*returned\ non-zero\ exit\ status.* | (?:\w+\ ){0,3}(?:exited|failed)\ with\ (?:exit\ )(?:code|status)\ \d+
            | passmanager::run\ failed | make(?:\[\d+\])?:\ \*\*\*.* | assertionerror
            | ={9}\ error\ summary:.* | ==\d+==(?:aborting|error:\ \w+sanitizer.*)
            | cuda\ kernel\ errors\ might\ be.* | compile\ with\ .*\ to\ enable\ .* | search\ for\ .*\ in\ https:.*
        ) [.:!\ ]*$",
        line.trim()
    )
}
