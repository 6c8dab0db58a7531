//! Puts the pieces of code together into the repro's files.

use std::collections::{BTreeMap, HashSet};

use bisectrix_engine::job::Content;

use crate::document::{Code, Part};
use crate::language::{self, Language};
use crate::own_modules::Imported;
use crate::symptom;

const MOST_FILES: usize = 50;
const LONGEST_CAPTION: usize = 200;

#[derive(Debug, Clone, PartialEq)]
pub struct Repro {
    pub main: String,
    pub language: &'static Language,
    pub files: BTreeMap<String, Content>,
}

/// Which of the report's blocks of code to use. They are counted from 0, and a transcript is one block.
#[derive(Clone, Copy, PartialEq)]
pub enum Selection {
    /// Those that the words around them do not set aside.
    Likeliest,
    All,
    Without(usize),
    Only(usize),
}

impl Repro {
    /// Of the main file.
    pub fn text(&self) -> &str {
        match self.files.get(&self.main) {
            Some(Content::Text(text)) => text,
            _ => "",
        }
    }

    /// The toolchain that runs a script, and installs its packages.
    pub fn host(&self) -> Option<&'static str> {
        self.language.is_script().then_some(self.language.name)
    }

    /// Whether its `RUN` lines check something, and do not merely say how to compile it.
    pub fn is_lit_test(&self) -> bool {
        !self.language.is_script()
            && regex!(r"(?m)^\s*(?:;|//|#).*\bRUN:.*(?:FileCheck|\bnot |\\$|\|)").is_match(self.text())
    }

    pub fn prepend(&mut self, lines: &str) {
        // Python wants this import before any other.
        let start = regex!(r"(?m)^from __future__ .*\n").find_iter(self.text()).last().map_or(0, |import| import.end());
        let (before, after) = self.text().split_at(start);
        self.set_text(format!("{before}{lines}\n{after}"));
    }

    pub fn append(&mut self, lines: &str) {
        self.set_text(format!("{}\n\n{lines}\n", self.text().trim_end()));
    }

    pub fn set_text(&mut self, text: String) {
        self.files.insert(self.main.clone(), Content::Text(text));
    }
}

struct File {
    name: Option<String>,
    language: Option<&'static Language>,
    text: String,
    /// The pieces so far, because people paste a statement again to show its whole error.
    pieces: HashSet<String>,
}

/// Each part after the title, with the number of the block that it is or would be in.
fn numbered(parts: &[Part]) -> impl Iterator<Item = (usize, &Part)> {
    parts.iter().skip(1).scan((0, false), |(block, is_open), part| {
        match part {
            Part::Code(code) if *is_open && !code.is_typed() => *block += 1,
            Part::Code(_) => *is_open = true,
            Part::Prose(_) | Part::Comment => *block += usize::from(std::mem::take(is_open)),
            Part::Shell(_) | Part::Output(_) => {}
        }
        Some((*block, part))
    })
}

pub fn count_blocks(parts: &[Part]) -> usize {
    numbered(parts).filter(|(_, part)| matches!(part, Part::Code(_))).last().map_or(0, |(block, _)| block + 1)
}

pub fn find_among(parts: &[Part], selection: Selection) -> Option<Repro> {
    let mut files: Vec<File> = Vec::new();
    let (mut caption, mut in_reply) = ("", false);
    let imported = Imported::of(parts);
    for (block, part) in numbered(parts) {
        match part {
            Part::Comment => (caption, in_reply) = ("", true),
            Part::Prose(line) => caption = &line[line.ceil_char_boundary(line.len().saturating_sub(LONGEST_CAPTION))..],
            Part::Code(code) => {
                let is_likely =
                    files.is_empty() || !is_aside(caption) && !is_printed(code, caption) && !is_from_elsewhere(code);
                let is_taken = match selection {
                    Selection::Likeliest => is_likely,
                    Selection::All => true,
                    Selection::Without(other) => is_likely && block != other,
                    Selection::Only(only) => {
                        block == only && !regex!(r"(?i)^\W*outputs? (?:from|of|for)\b").is_match(caption)
                    }
                };
                if is_taken {
                    let caption = std::mem::take(&mut caption);
                    let name = code.name.clone().or_else(|| name_of(code, caption)).or_else(|| imported.file_of(code));
                    add(&mut files, code, name, caption, in_reply && selection != Selection::All);
                }
            }
            Part::Shell(_) | Part::Output(_) => caption = "",
        }
    }
    let ranked = files.iter().enumerate().rev().filter_map(|(at, file)| Some((at, file, file.language?)));
    let is_loaded = |file: &File| {
        let stem = file.name.as_deref().and_then(|name| name.split('.').next());
        let loads = |stem| [format!("{stem}."), format!("import {stem}"), format!("from {stem} ")];
        let others = || files.iter().filter(|other| !std::ptr::eq(*other, file));
        stem.is_some_and(|stem| loads(stem).iter().any(|load| others().any(|other| other.text.contains(load))))
    };
    let (main, file, language) = ranked.max_by_key(|(_, file, language)| (language.is_script(), !is_loaded(file)))?;
    if is_fragment(file) || only_imports(file) && !symptom::is_failure_to_load(parts) {
        return None;
    }
    let main_name = file.name.clone().unwrap_or_else(|| format!("repro.{}", language.extensions[0]));
    let mut contents = BTreeMap::from([(main_name.clone(), file.text.clone())]);
    for (_, other) in files.iter().enumerate().filter(|(at, _)| *at != main) {
        // An unnamed block in another language is a file only if the repro opens one of its kind.
        let mut opened = regex!(r#"["']([\w-]+\.\w+)["']"#).captures_iter(&file.text).map(|name| name[1].to_owned());
        let name = other
            .name
            .clone()
            .or_else(|| opened.find(|name| other.language.is_some() && language::of_file(name) == other.language));
        if let Some(name) = name {
            contents.entry(name).or_insert_with(|| other.text.clone());
        }
    }
    let files = contents.into_iter().map(|(name, text)| (name, Content::Text(text))).collect();
    Some(Repro { main: main_name, language, files })
}

/// Whether the words before a block say that it is something other than the repro.
fn is_aside(caption: &str) -> bool {
    regex!(
        r"(?i)work(?:s|ed|ing)?.?around|(?:g[eo]t|way) around|\bavoid(?:s|ed)? (?:it|this)|(?:possible|proposed|suggested) fix|\bpatch\b|(?:generated|emitted|",
        r"resulting) (?:code|IR|PTX|LLVM)|culprit|\bwork(?:s|ed)? (?:fine )?(?:if|when|",
        r"instead)\b|^#* *(?:(?:expected|actual) )?(?:output|result):?$"
    )
    .is_match(caption)
}

/// A printed value, such as `array([1, 2])`, looks like code.
fn is_printed(code: &Code, caption: &str) -> bool {
    let announces =
        regex!(r"(?i)\b(?:outputs?|results?|gives|prints|returns|yields|produces|(?:I|we) get)\b[^.]*(?:\.\d[^.]*)*:$");
    !code.is_typed()
        && announces.is_match(caption)
        && !regex!(r"(?m)^(?:using|import|from|def|function|print\w*|@\w+)\b|^[\w, ]+ = ").is_match(&code.text)
}

/// A few lines out of a method, which is never part of a repro.
fn is_from_elsewhere(code: &Code) -> bool {
    code.text.contains("self.") && !regex!(r"\(self\b").is_match(&code.text)
        || regex!(r"(?m)^return\b").is_match(&code.text)
}

fn only_imports(file: &File) -> bool {
    file.text.lines().all(|line| line.trim().is_empty() || regex!(r"^(?:using|import|from) [^;]*$").is_match(line))
}

/// Code that cannot run: with parts left out, or using names that nothing defines.
fn is_fragment(file: &File) -> bool {
    let elided = regex!(r"(?m)^\s*(?:\.\.\.|…)\s*$|= *(?:\.\.\.|…)\s*(?:#.*)?$|^[^#\x22/@\n]*\w\((?:\.\.\.|…)\)");
    let defines = regex!(r"=|\b(?:using|import|include|function|def|for|do)\b|->|[{]").is_match(&file.text);
    let passes_a_name = regex!(r"\w!?\([a-z_]\w*(?:, ?[a-z_]\w*)*\)|\b(?:main|test|run)\(\)").is_match(&file.text);
    passes_a_name && !defines || elided.is_match(&file.text)
}

fn add(files: &mut Vec<File>, code: &Code, name: Option<String>, caption: &str, in_reply: bool) {
    let by_name = name.as_deref().and_then(language::of_file);
    let language = by_name.or_else(|| language::of_code(&code.text, &code.tag));
    // Replaying `include("repro.jl")` would run the file twice.
    let included = regex!(r#"^include\("([^"]+)"\);?\s*$"#).captures(&code.text);
    if included
        .is_some_and(|included| files.is_empty() || files.iter().any(|file| file.name.as_deref() == Some(&included[1])))
    {
        return;
    }
    let stands_alone =
        regex!(r"(?m)^(?:using|import|from|define|#include|__global__|(?:__)?kernel) ").is_match(&code.text);
    let earlier = files.iter().rposition(|file| match &name {
        Some(_) => file.name == name,
        None => {
            (language.is_none() || file.language.is_none() || file.language == language)
                && (file.name.is_none() || !stands_alone || in_reply)
        }
    });
    let Some(file) = earlier.map(|at| &mut files[at]) else {
        if files.len() < MOST_FILES {
            files.push(File { name, language, text: code.text.clone(), pieces: HashSet::from([code.text.clone()]) });
        }
        return;
    };
    let supersedes = regex!(
        r"(?i)smaller|shorter|simpler|reduced|minimi[sz]ed|corrected|updated|instead|\bedit\b|",
        r"\bMWE\b|more minimal"
    )
    .is_match(caption);
    let is_typed = code.is_typed();
    let repeats_start =
        !is_typed && code.text.split_inclusive('\n').next().is_some_and(|first| file.text.starts_with(first));
    if stands_alone && (supersedes || repeats_start && in_reply) || name.is_some() && in_reply {
        file.text.clear();
        file.pieces = HashSet::new();
    } else if stands_alone && repeats_start || in_reply && !is_typed && !supersedes && !stands_alone && !is_short(file)
    {
        return;
    }
    let is_new = file.pieces.insert(code.text.clone());
    if is_new || is_typed && caption.is_empty() && !stands_alone && !file.text.ends_with(&code.text) {
        file.text.push_str(&code.text);
    }
    file.language = file.language.or(language);
}

fn is_short(file: &File) -> bool {
    file.text.len() < 80
}

/// The name in a first-line comment, or in the words just before the block.
fn name_of(code: &Code, caption: &str) -> Option<String> {
    let commented = regex!(r"^(?:#|//|;) *(?:(?i:file(?:name)?): *)?([\w-]+\.[a-z]+) *\n").captures(&code.text);
    if let Some(name) = commented.filter(|name| language::of_file(&name[1]).is_some()) {
        return Some(name[1].to_owned());
    }
    let shown = language::of_code(&code.text, &code.tag).filter(|language| language.is_script());
    let fits = |name: &&str| {
        let named = language::of_file(name);
        // `CUDA.jl` is a package.
        let is_package = name.ends_with(".jl") && name.contains(char::is_uppercase);
        named.is_some() && !is_package && (named == shown || shown.is_none() && !named.is_some_and(Language::is_script))
    };
    let names = regex!(r"(?:^|[\s`(\x22])([\w-]+\.[a-z]+)\b").captures_iter(caption);
    names.filter_map(|name| Some(name.get(1)?.as_str())).filter(fits).last().map(str::to_owned)
}
