//! The programs that a report may mean, each with the small repairs that a maintainer would make.

use crate::choice::{Choice, distinct};
use crate::document::{Part, title};
use crate::language::Language;
use crate::linked::{self, Linked};
use crate::repro::{self, Repro, Selection};
use crate::{inline_code, invocation, language, missing_imports, script_output, uncalled};

/// Later blocks are seldom the repro, and each one costs another pass over the text.
const MOST_BLOCKS_VARIED: usize = 4;

/// Likeliest first, and not yet repaired.
pub fn as_written(parts: &[Part], linked: &[Linked]) -> Vec<Choice<Repro>> {
    let find =
        |selection| linked::with_mentioned_files(in_its_dialect(repro::find_among(parts, selection)?, parts), linked);
    let blocks = repro::count_blocks(parts).min(MOST_BLOCKS_VARIED);
    let mut others = Vec::new();
    if blocks > 1 {
        others.push((Selection::Only(0), "took only the first block of code".to_owned()));
        for block in (1..blocks).rev() {
            others.push((Selection::Without(block), format!("left out block {} of the code", block + 1)));
        }
        others.push((Selection::All, "took every block of code".to_owned()));
        for block in 1..blocks {
            others.push((Selection::Only(block), format!("took only block {} of the code", block + 1)));
        }
    }
    let others = others.into_iter().filter_map(|(selection, change)| Some(Choice::new(find(selection)?, change)));
    let mut choices: Vec<Choice<Repro>> = find(Selection::Likeliest).map(Choice::as_written).into_iter().collect();
    for (repro, is_named) in linked.iter().filter_map(|link| linked::repro(link, parts)) {
        let change = format!("took the linked file {}", repro.main);
        match choices.first_mut() {
            // The text's own code is then an excerpt, or a copy.
            Some(first) if is_named && first.value.main != repro.main && first.changed.is_empty() => {
                first.changed.push("took the code in the text in place of the linked file".to_owned());
                choices.insert(0, Choice::as_written(repro));
            }
            Some(_) => choices.push(Choice::new(repro, change)),
            None => choices.push(Choice::as_written(repro)),
        }
    }
    choices.extend(others);
    if choices.is_empty() {
        choices.extend(inline_code::find(parts).map(|repro| Choice::new(repro, "took the code in a sentence")));
    }
    distinct(choices)
}

/// C, C++, CUDA, HIP and OpenCL look alike, and a compiler goes by the file's name. A command shows the reporter's.
fn in_its_dialect(mut repro: Repro, parts: &[Part]) -> Repro {
    let is_dialect = |language: &Language| ["c", "cpp", "cuda", "hip", "opencl"].contains(&language.name);
    if !is_dialect(repro.language) || !repro.main.starts_with("repro.") {
        return repro;
    }
    let runs = invocation::runs(parts, Some(&repro));
    let mut compiled = runs.iter().flat_map(|run| &run.command.inputs).filter_map(|name| language::of_file(name));
    let is_for_amd = |text: &str| regex!(r"hip/hip_runtime|\bHIP\b|\bgfx\d").is_match(text);
    let is_hip = repro.language.name == "cuda" && (is_for_amd(repro.text()) || title(parts).is_some_and(is_for_amd));
    if let Some(dialect) = compiled.find(|named| is_dialect(named)).or(language::named("hip").filter(|_| is_hip)) {
        let text = repro.text().to_owned();
        repro.files.remove(&repro.main);
        (repro.main, repro.language) = (format!("repro.{}", dialect.extensions[0]), dialect);
        repro.set_text(text);
    }
    repro
}

/// `subject` is the toolchain that the report is about.
pub fn with_imports(mut choice: Choice<Repro>, subject: Option<&str>) -> Choice<Repro> {
    let imports = missing_imports::find(&choice.value, subject);
    if !imports.is_empty() {
        choice.value.prepend(&imports.join("\n"));
        choice.changed.push(format!("added {}", listed(&imports)));
    }
    choice
}

/// Whether the likeliest program calls what it defines.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Call {
    InText,
    /// One has been added, which only a run can confirm.
    Guessed,
    /// No program does, and the report gives no call.
    Missing,
}

pub struct Repaired {
    pub choices: Vec<Choice<Repro>>,
    pub call: Call,
}

/// Makes each script run its functions and show its values. One that `is_whole` needs no call.
pub fn repaired(written: impl Iterator<Item = Choice<Repro>>, parts: &[Part], is_whole: bool) -> Repaired {
    let (mut choices, mut first_call) = (Vec::new(), None);
    for choice in written {
        let calls = if is_whole { Vec::new() } else { uncalled::missing_calls(&choice.value, parts) };
        let does_nothing = !is_whole && uncalled::only_defines(&choice.value, parts);
        if !calls.is_empty() {
            let mut called = choice.clone();
            called.value.append(&calls.join("\n"));
            called.changed.push(format!("added {} at the end", listed(&calls)));
            choices.push(script_output::repair(called, parts));
            first_call.get_or_insert(if does_nothing { Call::Guessed } else { Call::InText });
        }
        if does_nothing {
            first_call = first_call.or(choices.is_empty().then_some(Call::Missing));
            continue;
        }
        choices.push(script_output::repair(choice, parts));
    }
    let call = first_call.filter(|call| *call != Call::Missing || choices.is_empty()).unwrap_or(Call::InText);
    Repaired { choices: distinct(choices), call }
}

fn listed(lines: &[String]) -> String {
    lines.iter().map(|line| format!("`{line}`")).collect::<Vec<_>>().join(", ")
}
