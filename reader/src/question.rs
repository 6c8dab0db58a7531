//! The one thing to ask when the job is not complete.

use bisectrix_engine::export::shell_line;
use serde::Serialize;
use serde_json::Value;

use crate::Reading;
use crate::components::is_part_of;
use crate::repro_choices::Call;
use crate::versions::Ends;

const NEVER_CALLED: &str =
    "The code defines a function and never calls it. Can you put a whole program in a code block under this command?";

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
    /// What the text leaves open. `None` when the job is complete. Runs may settle it: see [`Reading::rehearsed`].
    pub fn question(&self) -> Option<Question> {
        self.gap().or_else(|| self.doubt()).map(|(about, text)| self.ask(about, text))
    }

    /// For a report of which no reading can be run.
    pub(crate) fn question_for_a_person(&self) -> Question {
        let (about, text) = self.gap().unwrap_or_else(|| {
            let named = quoted(self.job.get("toolchain").and_then(Value::as_str).unwrap_or_default());
            (
                Topic::Component,
                format!("The issue points at {named}, which I have no toolchain for. What should I bisect?"),
            )
        });
        self.ask(about, text)
    }

    pub(crate) fn ends(&self) -> Option<&Ends> {
        self.versions.ends_of(self.job.get("toolchain").and_then(Value::as_str).unwrap_or_default())
    }

    fn ask(&self, about: Topic, text: String) -> Question {
        let is_known = |key| match key {
            "toolchain" => about != Topic::Component,
            _ => about != Topic::Versions,
        };
        let known = |key| self.job.get(key).and_then(Value::as_str).filter(|value| is_plain(value) && is_known(key));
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
        Question { about, text, command: shell_line(words.iter().map(String::as_str)) }
    }

    /// What the job lacks altogether.
    fn gap(&self) -> Option<(Topic, String)> {
        let has_recipe = self.job.get("toolchain").is_some_and(Value::is_object);
        if self.call == Call::Missing {
            return Some((Topic::Repro, NEVER_CALLED.to_owned()));
        }
        if !self.job.contains_key("repro") && !has_recipe {
            let unopened = self.source.linked.iter().find_map(|link| link.error.as_deref());
            let found = match unopened {
                Some(why) => format!("I found no complete program, and could not open a link ({})", sentence(why)),
                None => "I found no complete program in the text, its attachments, or a gist or Compiler Explorer page that it links to".to_owned(),
            };
            return Some((
                Topic::Repro,
                format!("{found}. Can you put one that shows the problem in a code block under this command?"),
            ));
        }
        match self.job.get("toolchain") {
            None => Some((Topic::Component, "Which compiler or package should I bisect?".to_owned())),
            Some(Value::String(name)) if self.is_unsuited(name) => {
                let finding = format!("The issue points at {}, whose toolchain cannot run this script", quoted(name));
                let request = "Can you put the kernel that it compiles in a code block under this command?";
                Some((Topic::Repro, format!("{finding}. {request}")))
            }
            Some(_) => None,
        }
    }

    /// What the job only guesses.
    fn doubt(&self) -> Option<(Topic, String)> {
        let is_given = |key| self.overrides.keys.contains_key(key);
        if self.call == Call::Guessed {
            return Some((Topic::Repro, NEVER_CALLED.to_owned()));
        }
        // Parts of one stack are for the engine to tell apart.
        let suspects = &self.versions.suspects;
        let is_one_stack =
            self.language.as_deref().is_some_and(|host| suspects.iter().all(|name| is_part_of(host, name)));
        if suspects.len() > 1 && !is_given("toolchain") && !is_one_stack {
            return Some((
                Topic::Component,
                format!("The issue gives versions of {}. Which one should I bisect?", list(suspects)),
            ));
        }
        let ends = self
            .ends()
            .filter(|ends| !ends.disputed.is_empty() && ends.is_guessed && !is_given("good") && !is_given("bad"))?;
        let finding = format!("The issue describes {} both as working and as failing", list(&ends.disputed));
        Some((Topic::Versions, format!("{finding}. Which version works, and which fails?")))
    }
}

/// An error's words, which may hold a file's name, with nothing left that could mention or link.
fn sentence(text: &str) -> String {
    let words = text.split_whitespace().take(40).map(|word| {
        let is_word = regex!(r"^[A-Za-z0-9']+[,;.]?$").is_match(word);
        if is_word { word.to_owned() } else { quoted(word) }
    });
    words.collect::<Vec<_>>().join(" ").trim_end_matches('.').to_owned()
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
