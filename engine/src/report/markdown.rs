//! Puts outside text in a comment as text. GitHub leaves code alone: no mention, link or markup works there.

use crate::text::clipped;

fn longest_run_of_backticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

/// A code span, on one line.
pub fn code(text: &str) -> String {
    let text = clipped(
        &text
            .split(|c: char| c.is_whitespace() || c.is_control())
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join(" "),
        600,
    );
    let fence = "`".repeat(longest_run_of_backticks(&text) + 1);
    let pad = if text.is_empty() || text.starts_with('`') || text.ends_with('`') { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
}

/// A code span inside a table, where a bare bar would end the cell even so.
pub fn cell(text: &str) -> String {
    code(&clipped(text, 160).replace('|', "¦"))
}

/// A fenced block of at most `limit` characters of the text.
pub fn block(language: &str, text: &str, limit: usize) -> String {
    let text = clipped(text.trim_end(), limit).replace(|c: char| c.is_control() && c != '\n' && c != '\t', "");
    let fence = "`".repeat(longest_run_of_backticks(&text).max(2) + 1);
    format!("{fence}{language}\n{text}\n{fence}")
}

/// `summary` is the bot's own text.
pub fn folded(summary: &str, body: &str) -> String {
    format!("<details><summary>{summary}</summary>\n\n{body}\n\n</details>")
}
