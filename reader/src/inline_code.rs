//! A repro of one line, which a sentence holds in backticks.

use bisectrix_engine::job::Content;

use crate::document::{Part, code_spans};
use crate::missing_imports::{self, without_strings_or_comments};
use crate::repro::Repro;
use crate::{language, symptom};

const MOST_SPANS: usize = 100;

/// The first that a known library could run as it stands.
pub fn find(parts: &[Part]) -> Option<Repro> {
    let spans = code_spans(parts);
    let is_about_loading = symptom::is_failure_to_load(parts);
    spans.map(str::trim).take(MOST_SPANS).find_map(|span| {
        if let Some(import) = regex!(r"^(?:(using) [A-Za-z]\w+|import [a-z][\w.]+)$").captures(span) {
            return script(if import.get(1).is_some() { "julia" } else { "python" }, span).filter(|_| is_about_loading);
        }
        let scripts = ["julia", "python"].into_iter().filter_map(|name| script(name, span));
        scripts.filter(|_| is_whole_call(span)).find(|repro| !missing_imports::find(repro, None).is_empty())
    })
}

fn script(name: &str, line: &str) -> Option<Repro> {
    let language = language::named(name)?;
    let main = format!("repro.{}", language.extensions[0]);
    Some(Repro { files: [(main.clone(), Content::Text(format!("{line}\n")))].into(), main, language })
}

/// It has data of its own, and no variable. `sum(x)`, `sum()` and `sum(::CuArray)` only name a function.
fn is_whole_call(span: &str) -> bool {
    let code = without_strings_or_comments(span);
    let has_variable = regex!(r"(?:^|[^\w.:@])([a-z_]\w*|[A-Z]\d*)\s*(?:$|[^\w\s(.!=])")
        .captures_iter(&code)
        .any(|name| !["true", "false", "undef", "im"].contains(&&name[1]));
    span.ends_with(')')
        && regex!(r"\(.*\b\d").is_match(&code)
        && !regex!(r"::|\.\.\.|…").is_match(&code)
        && !has_variable
}
