//! Helpers for the text of messages.

/// `text` cut to a length that fits in a sentence.
pub fn clipped(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Words as a shell would need them typed.
pub fn shell_line<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let is_plain =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_=./:,+@".contains(c));
    let quoted = words
        .into_iter()
        .map(|word| if is_plain(word) { word.into() } else { shlex::try_quote(word).unwrap_or_default() });
    quoted.collect::<Vec<_>>().join(" ")
}
