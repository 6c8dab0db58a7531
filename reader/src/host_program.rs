//! A C or C++ program that is miscompiled shows it only when it is run, and the `llvm` recipe by itself only compiles.

use crate::choice::Choice;
use crate::document::{Part, title};
use crate::invocation::Invocation;
use crate::repro::Repro;

/// The invocation as a `RUN` line that also runs the program, if the report does so.
pub fn with_run(invocation: &Invocation, repro: &Repro, parts: &[Part]) -> Option<Choice<Invocation>> {
    let compiler = match repro.language.name {
        "c" => "clang",
        "cpp" => "clang++",
        _ => return None,
    };
    let flags: Vec<&str> = invocation.flags.iter().flatten().map(String::as_str).collect();
    let gives_no_program = regex!(r"^(?:-[SE]$|-cc1|-fsyntax-only|-emit-|--?target|--offload|--cuda|-fopenmp-targets)");
    if repro.is_lit_test()
        || invocation.run_line.is_some()
        || !regex!(r"\bmain ?\(").is_match(repro.text())
        || flags.iter().any(|flag| gives_no_program.is_match(flag))
        || !is_run_in(parts)
    {
        return None;
    }
    let build_and_run = |flags: &[&str]| {
        let command = bisectrix_engine::export::shell_line([compiler].into_iter().chain(flags.iter().copied()));
        format!("{} %s -lm -o %t && %t", command.replace('%', "%%"))
    };
    let is_level = |flag: &&str| regex!(r"^-O[1-3sz]?$").is_match(flag);
    let (line, change) = if flags.iter().any(is_level) && says(parts).any(|text| text.contains("-O0")) {
        let unoptimised: Vec<&str> = flags.iter().map(|flag| if is_level(flag) { "-O0" } else { flag }).collect();
        let line = format!("{} > %t.right && {} | diff %t.right -", build_and_run(&unoptimised), build_and_run(&flags));
        (line, "ran the program, and compared what it prints with a build at -O0")
    } else {
        (build_and_run(&flags), "ran the program")
    };
    Some(Choice::new(Invocation { flags: Vec::new(), run_line: Some(line), ..invocation.clone() }, change))
}

fn says(parts: &[Part]) -> impl Iterator<Item = &str> {
    parts.iter().filter_map(|part| if let Part::Shell(command) = part { Some(command.as_str()) } else { part.prose() })
}

fn is_run_in(parts: &[Part]) -> bool {
    let is_titled = regex!(r"(?i)miscompil|(?:wrong|incorrect|bad) (?:code|result|output|value)");
    let runs = regex!(r"(?:^|&& *|; *|timeout [^;&]* )\./[\w-]+(?:\.out)?(?:$|[;` ])");
    title(parts).is_some_and(|title| is_titled.is_match(title)) || says(parts).any(|text| runs.is_match(text))
}
