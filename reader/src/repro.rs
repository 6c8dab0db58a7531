//! Puts the pieces of code together into the repro's files.

use std::collections::{BTreeMap, HashSet};

use crate::document::{Code, Part};
use crate::language::{self, Language};

const MOST_FILES: usize = 50;
const LONGEST_CAPTION: usize = 200;

#[derive(Debug, Clone)]
pub struct Repro {
    pub main: String,
    pub language: &'static Language,
    pub files: BTreeMap<String, String>,
}

struct File {
    name: Option<String>,
    language: Option<&'static Language>,
    text: String,
    /// The pieces so far, because people paste a statement again to show its whole error.
    pieces: HashSet<String>,
}

pub fn find(parts: &[Part]) -> Option<Repro> {
    let mut files: Vec<File> = Vec::new();
    let (mut caption, mut in_reply) = ("", false);
    for part in parts.iter().skip(1) {
        match part {
            Part::Comment => (caption, in_reply) = ("", true),
            Part::Prose(line) => caption = &line[line.ceil_char_boundary(line.len().saturating_sub(LONGEST_CAPTION))..],
            Part::Code(code) if files.is_empty() || !is_aside(caption) => {
                add(&mut files, code, std::mem::take(&mut caption), in_reply);
            }
            Part::Code(_) => {}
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
    if is_fragment(file) {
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
    let mut included = regex!(r#"(?m)^include\("(?:\./)?([^"]+)"\)"#).captures_iter(&file.text);
    included.all(|name| contents.contains_key(&name[1])).then_some(Repro { main: main_name, language, files: contents })
}

/// Whether the words before a block say that it is something other than the repro.
fn is_aside(caption: &str) -> bool {
    regex!(
        r"(?i)work.?around|(?:possible|proposed|suggested) fix|\bpatch\b|(?:generated|emitted|",
        r"resulting) (?:code|IR|PTX|LLVM)|culprit|\bwork(?:s|ed)? (?:fine )?(?:if|when|",
        r"instead)\b|^#* *(?:(?:expected|actual) )?(?:output|result):?$"
    )
    .is_match(caption)
}

/// Code that cannot run: only imports, with parts left out, or using names that nothing defines.
fn is_fragment(file: &File) -> bool {
    let is_import = |line: &str| line.trim().is_empty() || regex!(r"^(?:using|import|from) [^;]*$").is_match(line);
    let elided = regex!(r"(?m)^\s*(?:\.\.\.|…)\s*$|= *(?:\.\.\.|…)\s*(?:#.*)?$|^[^#\x22/@\n]*\w\((?:\.\.\.|…)\)");
    let defines = regex!(r"=|\b(?:using|import|include|function|def|for|do)\b|->|[{]").is_match(&file.text);
    let passes_a_name = regex!(r"\w!?\([a-z_]\w*(?:, ?[a-z_]\w*)*\)").is_match(&file.text);
    passes_a_name && !defines || file.text.lines().all(is_import) || elided.is_match(&file.text)
}

fn add(files: &mut Vec<File>, code: &Code, caption: &str, in_reply: bool) {
    let name = code.name.clone().or_else(|| name_of(code, caption));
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
    let is_typed = matches!(code.tag.as_str(), "julia-repl" | "pycon");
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
