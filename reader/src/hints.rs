//! The components that an issue is probably about, whatever it says of versions.

use crate::components::{Vocabulary, is_platform};
use crate::document::Part;
use crate::repro::Repro;
use crate::shell_command;

/// These are named in most reports, whatever is at fault.
const BYSTANDERS: [&str; 8] =
    ["julia", "rocm", "gcc", "pypi:numpy", "pypi:torch", "pypi:jaxlib", "pypi:llvmlite", "BenchmarkTools.jl"];
const MOST_WORDS: usize = 5000;

/// The likeliest first.
pub fn find(parts: &[Part], repro: Option<&Repro>, vocabulary: &Vocabulary, repository: Option<&str>) -> Vec<String> {
    let language = repro.map(|repro| repro.language.name);
    let texts = parts
        .iter()
        .filter_map(|part| if let Part::Prose(text) | Part::Shell(text) = part { Some(text) } else { None });
    let words = texts.flat_map(|text| regex!(r"[A-Za-z][\w-]*(?:\.jl)?").find_iter(text)).take(MOST_WORDS);
    let words = words.map(|word| shell_command::program(word.as_str()).unwrap_or(word.as_str()));
    let frames =
        parts.iter().filter_map(Part::output).flat_map(|text| regex!(r"site-packages[/\\](\w+)").captures_iter(text));
    let in_traceback = frames.filter_map(|frame| Some(frame.get(1)?.as_str())).last().filter(|_| repro.is_none());
    let home = repository.and_then(|repository| repository.rsplit('/').next());
    let names = home.into_iter().chain(words).chain(vocabulary.imports.iter().map(String::as_str)).chain(in_traceback);
    let mut hints: Vec<String> = Vec::new();
    let by_language = match language {
        Some("llvm-ir" | "mlir" | "assembly") => Some("llvm"),
        Some("julia") => Some("julia"),
        Some("ptx") => Some("ptxas"),
        _ => repro.is_some_and(Repro::is_lit_test).then_some("llvm"),
    };
    for name in names.chain(by_language).filter_map(|name| vocabulary.component(name)) {
        if !is_platform(&name) && name != "cuda" && name != "python" && !hints.contains(&name) {
            hints.push(name);
        }
    }
    hints.sort_by_key(|hint| BYSTANDERS.contains(&hint.as_str()));
    if language == Some("julia") && vocabulary.imports.is_empty() {
        hints.sort_by_key(|hint| hint != "julia");
    }
    hints
}
