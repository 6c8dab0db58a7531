//! Finds the job in an issue's text, and the command in a comment.
//!
//! Nothing here does I/O. A thread is cut into prose, code, shell commands and output, and each key of the job is
//! then looked for in the parts where it can be trusted. Where the text allows several answers, all are kept as
//! readings, which the engine rehearses.

/// A regex that is compiled once.
macro_rules! regex {
    ($($piece:expr),+ $(,)?) => {{
        static REGEX: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new(&[$($piece),+].concat()).expect("a valid regex"));
        &*REGEX
    }};
}

mod check;
mod choice;
mod command;
mod components;
mod document;
mod gpu;
mod hints;
mod host_program;
mod inline_code;
mod invocation;
mod language;
mod lines;
mod linked;
mod missing_imports;
mod overrides;
mod own_modules;
mod packages;
mod prose_flags;
mod question;
mod reading;
mod rehearsal;
mod repro;
mod repro_choices;
mod script_output;
mod shell_command;
mod stack;
mod symptom;
mod target;
mod transcript;
mod uncalled;
mod versions;

pub use command::{Command, parse_command};
pub use linked::Linked;
pub use overrides::Overrides;
pub use question::{Question, Topic};
pub use reading::{Reading, read, read_with_links};

/// Callers refuse longer threads. Below it, reading takes linear time.
pub const MOST_TEXT_BYTES: usize = 1 << 20;

/// An issue, with the comments that may be trusted, oldest first.
#[derive(Debug, Clone, Default)]
pub struct Thread<'a> {
    pub title: &'a str,
    pub body: &'a str,
    pub comments: Vec<&'a str>,
}

impl<'a> Thread<'a> {
    /// A first line `# …` is the title.
    pub fn from_file(text: &'a str) -> Self {
        let text = text.trim_start_matches('\u{feff}');
        let heading = text.strip_prefix('#').filter(|rest| rest.starts_with([' ', '\u{a0}']));
        let (title, body) = heading.map_or(("", text), |rest| rest.split_once('\n').unwrap_or((rest, "")));
        Thread { title: title.trim(), body, comments: Vec::new() }
    }
}
