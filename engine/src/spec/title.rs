//! What a job is called. A title is one short line of plain text.

use super::input::InputError;
use crate::refuse;
use crate::text::clipped;

const MOST_CHARACTERS: usize = 200;

/// It would break the line, or turn the text beside it around.
fn is_unfit(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A title that someone gave. A blank one is none.
pub(super) fn checked(title: Option<&str>) -> Result<Option<String>, InputError> {
    let title = title.unwrap_or_default().trim();
    if title.contains(is_unfit) || title.chars().count() > MOST_CHARACTERS {
        refuse!("`title` must be one line of up to {MOST_CHARACTERS} printable characters");
    }
    Ok(Some(title.to_owned()).filter(|title| !title.is_empty()))
}

/// Any text made fit to be a title, since an issue's own title is no reason to refuse its job.
pub fn from_text(text: &str) -> Option<String> {
    let words: Vec<&str> = text.split(|c: char| c.is_whitespace() || is_unfit(c)).filter(|w| !w.is_empty()).collect();
    let line = words.join(" ");
    match line.chars().count() {
        0 => None,
        1..=MOST_CHARACTERS => Some(line),
        _ => Some(clipped(&line, MOST_CHARACTERS - 1)),
    }
}

/// For a job that was given none.
pub fn default_for(repro: Option<&str>, toolchain: &str) -> String {
    let file = repro.and_then(|path| path.rsplit('/').next()).unwrap_or("A job");
    from_text(&format!("{} on {toolchain}", clipped(file, 100))).unwrap_or_default()
}
