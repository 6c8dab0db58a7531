//! Repairs after which a script prints what its report is about, and the same in each run.

use crate::choice::Choice;
use crate::document::Part;
use crate::missing_imports::without_strings_or_comments;
use crate::repro::Repro;
use crate::{check, symptom};

/// What a script that has been given a timer prints before its seconds.
pub const TIMER_LABEL: &str = "seconds in all:";

/// A language, a regex for drawing random numbers in it, and the line that seeds them.
const SEEDS: [(&str, &str, &str); 4] = [
    ("julia", r"(?:^|[^.\w])(?:sp)?randn?!?\(", "import Random; Random.seed!(0)"),
    ("python", r"\b(?:np|numpy)\.random\.[a-z]", "import numpy; numpy.random.seed(0)"),
    ("python", r"\btorch\.rand", "import torch; torch.manual_seed(0)"),
    ("python", r"(?m)^import random$", "import random; random.seed(0)"),
];

pub fn repair(mut choice: Choice<Repro>, parts: &[Part]) -> Choice<Repro> {
    if !choice.value.language.is_script() || symptom::quoted_error(parts).is_some() {
        return choice;
    }
    let Choice { value: repro, changed } = &mut choice;
    if show_benchmarks(repro) {
        changed.push("printed the results of `@benchmark`".to_owned());
    }
    if symptom::is_titled_slowdown(parts) {
        if check::timed(parts, repro).is_none() {
            add_timer(repro);
            changed.push("timed the whole script".to_owned());
        }
    } else if symptom::is_wrong_result(parts) {
        if print_values(repro) {
            changed.push("printed the values of its expressions".to_owned());
        }
        if seed(repro) {
            changed.push("seeded its random numbers".to_owned());
        }
    }
    choice
}

pub fn printed(repro: &Repro, expression: &str) -> String {
    format!("{}({})", if repro.language.name == "julia" { "display" } else { "print" }, expression.trim_end())
}

/// Prints each whole line at the top level that `is_wanted`. Returns whether there was one.
fn print_lines(repro: &mut Repro, is_wanted: impl Fn(&str) -> bool) -> bool {
    let (mut text, mut in_string, mut depth) = (String::new(), false, 0);
    for whole_line in repro.text().lines() {
        let line = regex!(r#"^([^#"']*?)\s+#.*"#).captures(whole_line).and_then(|code| code.get(1));
        let (line, comment) = whole_line.split_at(line.map_or(whole_line.len(), |code| code.end()));
        let opened = line.matches(['(', '[']).count().cast_signed() - line.matches([')', ']']).count().cast_signed();
        let is_whole =
            !in_string && depth <= 0 && opened == 0 && !regex!(r"[;:,]\s*$|#|\b(?:do|begin)\b").is_match(line);
        text += &if is_whole && is_wanted(line) { printed(repro, line) } else { line.to_owned() };
        text.extend([comment, "\n"]);
        depth = if in_string { 0 } else { depth.max(0) + opened };
        in_string ^= regex!(r#""""|'{3}"#).find_iter(line).count() % 2 == 1;
    }
    let is_changed = text.trim_end() != repro.text().trim_end();
    if is_changed {
        repro.set_text(text);
    }
    is_changed
}

/// Unlike `@btime`, it prints only at a prompt.
fn show_benchmarks(repro: &mut Repro) -> bool {
    print_lines(repro, |line| line.starts_with("@benchmark "))
}

/// A script that was copied from a prompt relies on the prompt to show its values.
fn print_values(repro: &mut Repro) -> bool {
    let is_statement = regex!(
        r"^(?:(?:using|import|from|def|class|struct|mutable|const|function|end|for|while|if|elif|else|elseif|let|",
        r"try|except|catch|with|return|module|del|pass)\b)|^[^(]*[^=!<>]=[^=]|\) *=[^=]|->"
    );
    !regex!(r"print|assert|show|display|@test|@info|error\(|raise ").is_match(repro.text())
        && print_lines(repro, |line| line.starts_with(char::is_alphabetic) && !is_statement.is_match(line))
}

/// Values that are new in each run cannot be compared between the ends.
fn seed(repro: &mut Repro) -> bool {
    static DRAWS: std::sync::LazyLock<regex::RegexSet> =
        std::sync::LazyLock::new(|| regex::RegexSet::new(SEEDS.map(|(_, draw, _)| draw)).expect("valid regexes"));
    // A script that checks itself needs no seed, and one may hide a bug that only some values show.
    if regex!(r"(?i)seed|rng|assert|@test").is_match(repro.text()) {
        return false;
    }
    let drawn = DRAWS.matches(&without_strings_or_comments(repro.text())).into_iter().map(|at| SEEDS[at]);
    let lines: Vec<&str> =
        drawn.filter(|(language, ..)| *language == repro.language.name).map(|(.., line)| line).collect();
    if !lines.is_empty() {
        repro.prepend(&lines.join("\n"));
    }
    !lines.is_empty()
}

fn add_timer(repro: &mut Repro) {
    repro.prepend(&match repro.language.name {
        "julia" => format!("let start = time(); atexit(() -> println(\"{TIMER_LABEL} \", time() - start)); end"),
        _ => format!(
            "import atexit, time; atexit.register(lambda now=time.time, start=time.time(): print('{TIMER_LABEL}', now() - start))"
        ),
    });
}
