//! The one thing to ask when the job is not complete.

use bisectrix_engine::export::shell_line;
use serde::Serialize;
use serde_json::Value;

use crate::Reading;

#[derive(Debug, Clone, PartialEq)]
pub struct Question {
    pub about: Topic,
    /// Safe to post as Markdown.
    pub text: String,
    /// A `/bisect` line to paste, with capitals for what is not known.
    pub command: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Repro,
    Component,
    Versions,
}

impl Reading {
    /// `None` when the job is complete.
    pub fn question(&self) -> Option<Question> {
        let (about, text) = self.doubt()?;
        let known = |key| self.job.get(key).and_then(Value::as_str).filter(|value| is_plain(value));
        let mut words = vec!["/bisect".to_owned(), known("toolchain").unwrap_or("TOOLCHAIN").to_owned()];
        for key in ["good", "bad"] {
            let value = known(key).or((about != Topic::Repro).then_some("VERSION"));
            words.extend(value.map(|value| format!("{key}={value}")));
        }
        let flags = self.job.get("flags").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
        let flags: Vec<&str> = flags.collect();
        // Flags that are left out here are read from the issue again.
        if !flags.is_empty() && flags.iter().all(|flag| is_plain(flag)) {
            words.extend(["--"].into_iter().chain(flags).map(str::to_owned));
        }
        Some(Question { about, text, command: shell_line(words.iter().map(String::as_str)) })
    }

    fn doubt(&self) -> Option<(Topic, String)> {
        let has_recipe = self.job.get("toolchain").is_some_and(Value::is_object);
        if !self.job.contains_key("repro") && !has_recipe {
            let text = "I found no complete program in the text, and I do not open attachments or links. Can you put one that shows the problem in a code block under this command?";
            return Some((Topic::Repro, text.to_owned()));
        }
        if !self.job.contains_key("toolchain") {
            let text = match &self.versions.suspects[..] {
                [] => "Which compiler or package should I bisect?".to_owned(),
                several => format!("The report gives versions of {}. Which one should I bisect?", list(several)),
            };
            return Some((Topic::Component, text));
        }
        if ["good", "bad"].iter().any(|key| self.overrides.keys.contains_key(*key)) {
            return None;
        }
        let ends = self.ends()?;
        let finding = match &ends.unjudged {
            Some((old, new)) => format!("The report names {} and {}", quoted(old), quoted(new)),
            None if ends.disputed.is_empty() => return None,
            None => format!("The report describes {} both as working and as failing", list(&ends.disputed)),
        };
        Some((Topic::Versions, format!("{finding}. Which version works, and which fails?")))
    }
}

fn list(names: &[String]) -> String {
    names.iter().take(5).map(|name| quoted(name)).collect::<Vec<_>>().join(" and ")
}

fn is_safe(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-+/=:".contains(c)
}

fn is_plain(text: &str) -> bool {
    text.len() <= 100 && text.chars().all(is_safe) && !text.contains("//")
}

/// A user's word in backticks, with nothing left in it that could mention, link or end the span.
pub(crate) fn quoted(text: &str) -> String {
    let safe: String = text.chars().filter(|c| is_safe(*c)).take(60).collect();
    let safe = regex!(r"[a-z]*:/+|www\.").replace_all(&safe, "");
    format!("`{}`", if safe.is_empty() { "..." } else { &safe })
}
