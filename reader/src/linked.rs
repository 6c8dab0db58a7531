//! What a report's links lead to. The reader does no I/O, so its caller opens them.

use std::collections::BTreeMap;

use bisectrix_engine::job::Content;

use crate::document::{self, Part};
use crate::repro::Repro;
use crate::{MOST_TEXT_BYTES, language, shell_command, transcript};

/// An attachment, a gist or a page of Compiler Explorer.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Linked {
    /// As the text has it.
    pub link: String,
    /// By their names in a job. An archive is unpacked.
    pub files: BTreeMap<String, Content>,
    /// How a page compiles its file, once for each compiler, as `clang-18.1.0 -O2 example.cu`.
    pub commands: Vec<String>,
    /// Why it could not be opened.
    pub error: Option<String>,
}

impl Linked {
    fn texts(&self) -> impl Iterator<Item = (&String, &String)> {
        self.files.iter().filter_map(|(name, content)| match content {
            Content::Text(text) => Some((name, text)),
            Content::Binary { .. } => None,
        })
    }
}

/// The commands, logs and lock files among them, as if they were pasted at the end of the report.
pub(crate) fn parts(linked: &[Linked]) -> Vec<Part> {
    let (mut parts, mut room) = (Vec::new(), MOST_TEXT_BYTES);
    for link in linked {
        for command in &link.commands {
            parts.push(Part::Shell(command.replacen("-trunk ", " ", 1)));
        }
        for (name, text) in link.texts().filter(|(name, _)| language::of_file(name).is_none()) {
            let Some(left) = room.checked_sub(text.len()) else { continue };
            let text = document::clean(text);
            if name.ends_with(".sh") {
                let mut script = Vec::new();
                transcript::read_block("sh", &text.lines().collect::<Vec<_>>(), &mut script);
                parts.extend(script.into_iter().filter(|part| !matches!(part, Part::Code(_))));
            } else if regex!(r"(?:Manifest[\w.-]*\.toml|\.(?:log|txt|out|err))$").is_match(name)
                && !name.contains("CMake")
            {
                parts.extend([Part::Prose(String::new()), Part::Output(text)]);
            } else {
                continue;
            }
            room = left;
        }
    }
    parts
}

/// The program among a link's files, and whether a command of the report names it.
pub(crate) fn repro(link: &Linked, parts: &[Part]) -> Option<(Repro, bool)> {
    const MOST_COMPARED: usize = 20;
    let commands =
        parts.iter().filter_map(|part| if let Part::Shell(line) = part { shell_command::parse(line) } else { None });
    let named: Vec<String> = commands.flat_map(|command| command.inputs).collect();
    let is_named = |name: &str| named.iter().any(|input| name.rsplit('/').next() == Some(input));
    let programs = link.files.keys().filter(|name| !regex!(r"\.(?:h|hpp|cuh)$").is_match(name));
    let mut programs: Vec<_> = programs.filter_map(|name| Some((name, language::of_file(name)?))).collect();
    programs.sort_by_key(|(name, language)| (!is_named(name), !language.is_script(), name.matches('/').count()));
    programs.truncate(MOST_COMPARED);
    let is_loaded =
        |name: &str| link.texts().any(|(other, text)| other != name && !other.ends_with(".md") && mentions(text, name));
    let &(main, language) = programs.iter().find(|(name, _)| is_named(name) || !is_loaded(name)).or(programs.first())?;
    Some((Repro { main: main.clone(), language, files: link.files.clone() }, is_named(main)))
}

/// Adds the linked files that the text's own program opens. Nothing, if it includes a file that is nowhere.
pub(crate) fn with_mentioned_files(mut repro: Repro, linked: &[Linked]) -> Option<Repro> {
    for link in linked {
        if link.files.keys().take(50).any(|name| !repro.files.contains_key(name) && mentions(repro.text(), name)) {
            for (name, content) in &link.files {
                repro.files.entry(name.clone()).or_insert_with(|| content.clone());
            }
        }
    }
    let mut included = regex!(r#"(?m)^include\("(?:\./)?([^"]+)"\)"#).captures_iter(repro.text());
    let is_whole = included.all(|name| repro.files.contains_key(&name[1]));
    is_whole.then_some(repro)
}

fn mentions(text: &str, path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let imports = |module| text.contains(&format!("import {module}")) || text.contains(&format!("from {module} "));
    text.contains(&format!("{name}\""))
        || text.contains(&format!("{name}'"))
        || name.strip_suffix(".py").is_some_and(imports)
}
