//! Pages of Compiler Explorer: their sources, and how each is compiled.

mod command;
mod state;

use std::collections::HashMap;

use lazy_regex::regex_is_match;

use crate::failure::Failure;
use crate::files::{Files, Room};
use crate::http::Http;
use command::Compiler;
use state::{Source, State};

/// Each costs a request for its list of compilers.
const MOST_LANGUAGES: usize = 8;
const MOST_SOURCES: usize = 64;
const MOST_COMMANDS: usize = 64;

#[derive(PartialEq)]
pub enum Page {
    /// The id after `/z/`.
    Short(String),
    /// The base64 after `/clientstate/`.
    State(String),
    /// The site's own long links, which hold its window layout in a form that it does not document.
    Layout,
}

pub async fn fetch(http: &Http<'_>, page: &Page) -> Result<(Files, Vec<String>), Failure> {
    let api = format!("{}/api", http.hosts.compiler_explorer);
    let state: State = match page {
        Page::Short(id) => {
            let state = http.json(&format!("{api}/shortlinkinfo/{id}"), None).await;
            state.map_err(|failure| failure.if_missing("Compiler Explorer has no such link"))?
        }
        Page::State(encoded) => State::decode(encoded).ok_or(Failure::Other("the link is cut short or damaged"))?,
        Page::Layout => return Err(Failure::Other("Compiler Explorer's full links are not read; share a short link")),
    };
    let (mut files, mut commands) = (Files::within(Room::WHOLE), Vec::new());
    let mut compilers: HashMap<String, Vec<Compiler>> = HashMap::new();
    let sources: Vec<Source> = state.sources().take(MOST_SOURCES + 1).collect();
    if sources.len() > MOST_SOURCES {
        return Err(Failure::Other("the page has too many editors and files"));
    }
    for source in sources.into_iter().filter(|source| !source.text.trim().is_empty()) {
        let name = add(&source, &mut files)?;
        if source.panes.is_empty() {
            continue;
        }
        if !compilers.contains_key(&source.language) {
            // The language becomes a part of a URL.
            if !regex_is_match!(r"^[a-z0-9_+-]+$", &source.language) || compilers.len() == MOST_LANGUAGES {
                return Err(Failure::Other("the page has an unknown language, or too many"));
            }
            let url = format!("{api}/compilers/{}?fields={}", source.language, Compiler::FIELDS);
            compilers.insert(source.language.clone(), http.json(&url, None).await?);
        }
        for pane in source.panes.iter().take(MOST_COMMANDS - commands.len()) {
            let line = command::line(pane, &compilers[&source.language], &name);
            if !commands.contains(&line) {
                commands.push(line);
            }
        }
    }
    Ok((files, commands))
}

/// Returns the file's name. Editors with the same text share one, since people copy it to compare compilers.
fn add(source: &Source, files: &mut Files) -> Result<String, Failure> {
    let ending = ending(&source.language);
    let own = source.name.clone().filter(|name| name.contains('.'));
    let mut names =
        own.into_iter().chain([format!("example.{ending}")]).chain((2..).map(|n| format!("example{n}.{ending}")));
    let is_free = |name: &String| files.by_name.get(name).is_none_or(|bytes| bytes == source.text.as_bytes());
    let name = names.find(is_free).unwrap_or_default();
    if !files.by_name.contains_key(&name) {
        files.add(name.clone(), source.text.clone().into_bytes())?;
    }
    Ok(name)
}

fn ending(language: &str) -> &str {
    match language {
        "c++" => "cpp",
        "cuda" => "cu",
        "llvm" => "ll",
        "llvm_mir" => "mir",
        "openclc" => "cl",
        "cpp_for_opencl" => "clcpp",
        "python" | "triton" | "numba" | "cutedsl" | "helion" => "py",
        "julia" => "jl",
        "spirv" => "spvasm",
        "assembly" | "analysis" => "s",
        "fortran" => "f90",
        "rust" => "rs",
        "tablegen" => "td",
        "c" | "mlir" | "ptx" | "hlsl" | "glsl" | "slang" | "ispc" | "mojo" | "zig" => language,
        _ => "txt",
    }
}
