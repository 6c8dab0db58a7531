//! A script that only defines things shows nothing.

use crate::document::{Part, code_spans};
use crate::missing_imports::without_strings_or_comments;
use crate::repro::Repro;
use crate::script_output::printed;
use crate::symptom;

const MOST_FUNCTIONS: usize = 100;

pub fn definitions(code: &str) -> impl Iterator<Item = &str> {
    let definition = regex!(r"(?m)^(?:(?:@\w+ )*(?:def|function) +([\w!]+)|([\w!]+)\([^=\n]*\)(?: where \S+)? *= )");
    definition.captures_iter(code).filter_map(|found| Some(found.get(1).or(found.get(2))?.as_str()))
}

/// The calls to add at the end, for the functions that nothing uses.
pub fn missing_calls(repro: &Repro, parts: &[Part]) -> Vec<String> {
    if !repro.language.is_script() {
        return Vec::new();
    }
    let code = without_strings_or_comments(repro.text());
    let mut counts: std::collections::HashMap<&str, usize> = Default::default();
    for word in regex!(r"[\w!]+").find_iter(&code) {
        *counts.entry(word.as_str()).or_default() += 1;
    }
    let defined: Vec<&str> = definitions(&code).take(MOST_FUNCTIONS).collect();
    let is_unused = |name: &str| counts.get(name) == Some(&defined.iter().filter(|other| **other == name).count());
    let spans = code_spans(parts);
    let calls_unused = |span: &&str| {
        let mut called = regex!(r"([\w!]+)(?:\[[^\]]*\])?\(").captures_iter(span);
        span.ends_with(')') && !regex!(r"\.\.\.|…|\(::").is_match(span) && called.any(|call| is_unused(&call[1]))
    };
    if let Some(call) = spans.map(str::trim).find(calls_unused) {
        let is_statement = regex!(r"^(?:@|print|display|assert |\w+ *=)").is_match(call);
        return vec![if is_statement { call.to_owned() } else { printed(repro, call) }];
    }
    // Where the script does call something, a function that is left over is there for contrast.
    let is_called_at_top = |name: &&str| {
        let mut top_level =
            code.lines().filter(|line| !regex!(r"^(?:\s|def |function |@\w+ function )").is_match(line));
        !is_unused(name) && (code.contains("__main__") || top_level.any(|line| line.contains(&format!("{name}("))))
    };
    if defined.iter().any(is_called_at_top) {
        return Vec::new();
    }
    let takes_nothing =
        |name: &&str| code.contains(&format!("def {name}()")) || code.contains(&format!("function {name}()"));
    defined
        .iter()
        .copied()
        .filter(|name| is_unused(name))
        .filter(takes_nothing)
        .map(|name| format!("{name}()"))
        .collect()
}

/// Whether running it would compile and compute nothing.
pub fn only_defines(repro: &Repro, parts: &[Part]) -> bool {
    let code = without_strings_or_comments(repro.text());
    let is_declaration = regex!(
        r"^(?:\s|$|\x22\x22$|[)\]]|end\b|(?:using|import|from|def|class|struct|mutable|const) |(?:@\w+ )*function |",
        r"[\w!]+\([^=]*\)(?: where \S+)? *= |\w+ *= *[^(]*$)"
    );
    let is_decorator = |line: &str| repro.language.name == "python" && line.starts_with('@');
    let declares_only = code.lines().all(|line| is_declaration.is_match(line) || is_decorator(line));
    // Given a signature, Numba compiles a function where it is defined. A macro of Julia's may fail there too.
    let may_fail_there = match repro.language.name {
        "python" => regex!(r#"(?m)^@(?:[\w.]*(?:cfunc|jitclass|vectorize)|[\w.]*jit\(\s*(?:["'\[(]|[\w.]+[(\[]))"#)
            .is_match(repro.text()),
        _ => code.contains('@') && symptom::quoted_error(parts).is_some(),
    };
    repro.language.is_script() && declares_only && definitions(&code).next().is_some() && !may_fail_there
}
