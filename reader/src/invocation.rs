//! The flags and environment that the repro runs with.

use std::collections::BTreeMap;

use crate::document::Part;
use crate::lines::{CHORES, RUNNERS};
use crate::symptom::shows_failure;
use crate::versions::cues;

const MOST_FLAGS: usize = 64;

#[derive(Default)]
pub struct Invocation {
    /// Each flag with its value, where that is a word of its own.
    flags: Vec<Vec<String>>,
    pub env: BTreeMap<String, String>,
}

pub fn find(parts: &[Part]) -> Invocation {
    let mut found = Invocation::default();
    let runs = parts.iter().enumerate().filter_map(|(at, part)| {
        let Part::Shell(command) = part else { return None };
        let failed = matches!(parts.get(at + 1), Some(Part::Output(text)) if shows_failure(text));
        Some((failed, Invocation::of_command(command)?))
    });
    // The last failing run is the one to repeat; the others are often there for contrast.
    if let Some((_, run)) = runs.max_by_key(|(failed, run)| (*failed, !run.is_empty())) {
        found = run;
    }
    let mut corrects = false;
    for part in parts {
        match part {
            Part::Comment => corrects = true,
            Part::Prose(line) => found.add_prose(line, corrects || cues::is_correction(line)),
            Part::Shell(command) if command.starts_with("export ") => found.add_words(&words(command), false),
            _ => {}
        }
    }
    if found.is_empty() {
        let code = parts.iter().filter_map(|part| if let Part::Code(code) = part { Some(&code.text) } else { None });
        let advice = regex!(r"(?m)^(?:#|//|;).*?\b(?:RUN:|(?i:run|compile|start|build)\w* (?:\w+ )?with)(.*)");
        code.flat_map(|text| advice.captures_iter(text)).for_each(|line| found.add_prose(&line[1], false));
    }
    found
}

fn words(text: &str) -> Vec<String> {
    shlex::split(text).unwrap_or_else(|| text.split_whitespace().map(str::to_owned).collect())
}

impl Invocation {
    pub fn flags(&self) -> Vec<String> {
        self.flags.concat()
    }

    fn is_empty(&self) -> bool {
        self.flags.is_empty() && self.env.is_empty()
    }

    fn of_command(command: &str) -> Option<Self> {
        let runner = regex!(r"(?:^|[\s/])(?:", RUNNERS, r")[\d.-]*(?:\s|$)");
        let asks_version_or_installs = regex!(r"--version|-m pip|^\s*(?:pkg|", CHORES, r") ");
        let run = command.split("&&").find(|run| runner.is_match(run) && !asks_version_or_installs.is_match(run))?;
        let words = words(run);
        let start = words.iter().position(|word| runner.is_match(word))?;
        // What follows a script's name goes to the script, and what follows an operator to another program.
        let length = words[start..].iter().position(|word| regex!(r"^(?:[|;]|\d?>)|\.(?:jl|py);?$").is_match(word));
        let mut found = Invocation::default();
        let settings: Vec<String> = words[..start].iter().filter(|word| !word.starts_with('-')).cloned().collect();
        found.add_words(&settings, true);
        found.add_words(&words[start..length.map_or(words.len(), |length| start + length)], true);
        Some(found)
    }

    fn add_prose(&mut self, line: &str, corrects: bool) {
        for clause in regex!(r"[,;.!?](?: |$)|[()]| but | while | whereas | and (?:it |is )").split(line) {
            if !regex!(r"(?:^|[\s`\x22'])-+[A-Za-z]|[A-Z]=").is_match(clause)
                || regex!(r"(?:^|`)(?:", CHORES, r") |pip install|-m pip").is_match(clause)
            {
                continue;
            }
            let clause = clause.replace(['`', '"'], " ");
            let is_irrelevant = regex!(
                r"(?i)no (?:difference|effect)|(?:not|n't) (?:matter|help|needed|necessary|required)|",
                r"irrelevant|regardless|with or without|work.?around|goes away|disappears"
            )
            .is_match(&clause);
            let (wanted, unwanted) = regex!(
                r"(?i)\b(?:without|not|unless|instead of|rather than|dropping|",
                r"removing)\s+(?:with\s+)?(?:-|[A-Z]+_)"
            )
            .find(&clause)
            .map_or((clause.as_str(), ""), |cut| clause.split_at(cut.start()));
            let cures = cues::says_it_works(wanted) && !regex!(r"\d\.\d").is_match(wanted);
            let split = |text: &str| -> Vec<String> {
                text.split_whitespace().map(|word| word.trim_end_matches([':', '.']).to_owned()).collect()
            };
            if corrects && (is_irrelevant || !unwanted.is_empty() && !cues::says_it_works(&clause)) {
                for word in split(if is_irrelevant { &clause } else { unwanted }) {
                    self.flags.retain(|flag| flag[0] != word);
                    self.env.remove(key(&word));
                }
            }
            if !is_irrelevant && !cures {
                self.add_words(&split(wanted), corrects);
            }
            // "Works without X" names X as the trigger.
            if !is_irrelevant
                && cues::says_it_works(&clause)
                && regex!(r"^(?i:without|unless|dropping|removing)").is_match(unwanted)
            {
                self.add_words(&split(unwanted), false);
            }
        }
    }

    fn add_words(&mut self, words: &[String], replaces: bool) {
        for (at, word) in words.iter().enumerate() {
            if let Some(setting) = regex!(r"^([A-Z][A-Z0-9]*_[A-Z0-9_]+)=(.+)$").captures(word) {
                let is_local = regex!(r"PATH$|_HOME$|_DIR$|_VISIBLE_DEVICES$|^CMAKE_").is_match(&setting[1]);
                if !is_local && (replaces || !self.env.contains_key(&setting[1])) {
                    self.env.insert(setting[1].to_owned(), setting[2].to_owned());
                }
            }
            // These name the reporter's own files, or only start the program.
            let is_plumbing =
                regex!(r"^(?:-[oecmiq]|--project(?:=.*)?|--version|--startup-file=.*|--banner=.*)$").is_match(word);
            if !regex!(r"^--?[A-Za-z][\w+.-]*(?:=\S+)?$").is_match(word) || is_plumbing {
                continue;
            }
            let value = words.get(at + 1).filter(|value| {
                regex!(
                    r"^(?:-[tpOgx]|--?(?:threads|procs|arch|gpu-architecture|std|target|mcpu|march|",
                    r"mtriple|check-bounds|inline))$"
                )
                .is_match(word)
                    && regex!(r"^(?:\d[\d,]*|auto|yes|no|cl|cuda|hip|[a-z]+[\d_+-][\w+-]*)$").is_match(value)
                    || regex!(r"^-(?:[XWDTE]|mllvm|Xptxas|Xclang)$").is_match(word)
            });
            let flag: Vec<String> = [word].into_iter().chain(value).cloned().collect();
            let is_value = at > 0 && regex!(r"^-(?:mllvm|Xptxas|Xclang)$").is_match(&words[at - 1]);
            let repeatable = regex!(r"^-(?:[XWD]|mllvm|Xptxas|Xclang)$").is_match(word);
            match self
                .flags
                .iter()
                .position(|known| if repeatable { *known == flag } else { key(&known[0]) == key(word) })
            {
                _ if is_value => {}
                Some(known) if replaces => self.flags[known] = flag,
                None if self.flags.len() < MOST_FLAGS => self.flags.push(flag),
                _ => {}
            }
        }
    }
}

/// The part of a flag that its other values share.
fn key(flag: &str) -> &str {
    regex!(r"^-[Ogt]\d|^[^=]*").find(flag).map_or(flag, |name| {
        if name.len() == 3 { name.as_str().trim_end_matches(|c: char| c.is_ascii_digit()) } else { name.as_str() }
    })
}
