//! Separates what was typed from what was printed, inside one block.

use std::borrow::Cow;

use crate::document::{Code, Part};
use crate::language;
use crate::lines::{self, Kind, Prompt};

pub fn read_block(info: &str, block: &[&str], parts: &mut Vec<Part>) {
    let text = lines::dedent(block);
    // Numba's errors mark a signature as Python marks its prompt.
    let text = regex!(r"(for signature:\s+)>>> ").replace_all(&text, "$1");
    let block: Vec<&str> = text.lines().collect();
    let tag = info.split([' ', ':', ',', '{']).next().unwrap_or("").to_lowercase();
    let is_shell = matches!(tag.as_str(), "sh" | "bash" | "shell" | "zsh" | "console");
    let first = block.iter().find(|line| !line.trim().is_empty() && !lines::is_comment(line));
    let starts_with_command = first.is_some_and(|line| is_bare_command(line));
    // Prompts inside a docstring are part of the code.
    let prompted =
        block.iter().take_while(|line| !line.contains("\"\"\"")).position(|line| lines::prompt(line).is_some());
    // The script that clang writes beside a crash reproducer names the compiler in a comment.
    if let Some(origin) = regex!(r"(?m)^# Crash reproducer for .*").find(&text) {
        parts.push(Part::Output(origin.as_str().to_owned()));
    }
    if starts_with_command || is_shell && prompted.is_none() && language::of_code(&text, "").is_none() {
        read_session(&block, true, parts);
    } else {
        let (plain, session) = block.split_at(prompted.unwrap_or(block.len()));
        let name = regex!(r"[\w-]+\.[a-z]+\b").find(info).map(|name| name.as_str().to_owned());
        read_plain(name, tag, plain, parts);
        read_session(session, false, parts);
    }
}

fn is_bare_command(line: &str) -> bool {
    lines::is_command(line) || regex!(r"^(?:", lines::CHORES, r") [^=(]").is_match(line)
}

/// Code, output, or code with its output under it.
fn read_plain(name: Option<String>, tag: String, block: &[&str], parts: &mut Vec<Part>) {
    let mut in_string = false;
    let output_start = block.iter().position(|line| {
        in_string ^= line.matches("\"\"\"").count() % 2 == 1;
        let is_timing = regex!(r"^\s*[\d.]+ \S+ \(.*alloc").is_match(line);
        !in_string && (is_timing || lines::indent(line) < 2 && !lines::is_comment(line) && lines::is_output(line))
    });
    let (mut code, mut output) = block.split_at(output_start.unwrap_or(block.len()));
    let is_data = matches!(tag.as_str(), "toml" | "diff" | "yaml" | "json" | "asm");
    let statements = code.iter().filter(|line| lines::kind(line) == Kind::Code).count();
    let filled = code.iter().filter(|line| !line.trim().is_empty() && !lines::is_comment(line)).count();
    let is_settings =
        code.iter().filter(|line| regex!(r#"^[\w-]+ ?= ?"?v?[\d.]+"?$|^\[\w+\]$"#).is_match(line)).count() == filled;
    // People tag a script's output as the script, and seldom a compiler's as its source.
    let is_tagged_source = language::named(&tag).is_some_and(|language| !language.is_script()) && statements > 0;
    let enough = if is_tagged_source || language::of_code(&code.join("\n"), "").is_some() {
        8 * statements + 3 > filled
    } else {
        2 * statements >= filled
    };
    if is_data || is_settings || !enough || code.first().is_some_and(|line| lines::is_output(line)) {
        (code, output) = (&[], block);
    }
    let code = without_preparations(code, parts);
    if code.iter().any(|line| !line.trim().is_empty()) {
        let code: Vec<&str> = code.iter().map(AsRef::as_ref).collect();
        parts.push(Part::Code(Code { name, tag, text: lines::dedent(&code) }));
    }
    push_output(output, parts);
}

/// A notebook's magics and calls to Pkg install things, which a job does by itself. They become commands.
fn without_preparations<'a>(code: &[&'a str], parts: &mut Vec<Part>) -> Vec<Cow<'a, str>> {
    let mut kept = Vec::new();
    for &line in code {
        if let Some(magic) = regex!(r"^[%!](pip3?|uv|conda|mamba|apt|nvidia-smi|env|python3?)(?: +([^= ].*))?$").captures(line) {
            let program = if &magic[1] == "env" { "export" } else { &magic[1] };
            parts.push(Part::Shell(format!("{program} {}", magic.get(2).map_or("", |rest| rest.as_str()))));
        } else if regex!(r"^(?:(?:using|import) Pkg; *)?(?:Pkg\.(?:add|activate|pin|update|status|instantiate|develop)\(.*\);?|pkg\x22.*)\s*(?:#.*)?$").is_match(line) {
            parts.push(Part::Shell(format!("pkg {}", line.replace(['"', ','], " ").replace("name=", "").replace("version=", ""))));
        } else if !regex!(r"^%(?:%\w+|matplotlib|load_ext|autoreload)\b").is_match(line) {
            kept.push(without_timing_magic(line));
        }
    }
    // What is left of a template's request for versions.
    let is_request = |line: &Cow<str>| regex!(r"^\s*(?:#.*|(?:\w+\.)?versioninfo\(\))?\s*$").is_match(line);
    if kept.iter().all(is_request) { Vec::new() } else { kept }
}

/// IPython's magics are not Python, so the timing ones are spelled out.
fn without_timing_magic(line: &str) -> Cow<'_, str> {
    let timed = r#"import timeit; print(f"{min(timeit.repeat(lambda: $1, number=1)) * 1e3:.6f} ms per loop")"#;
    match line.strip_prefix("%time ").filter(|rest| !rest.starts_with('=')) {
        Some(statement) => statement.into(),
        None => regex!(r"^%timeit (?:-\w ?\d+ )*(.*)").replace(line, timed),
    }
}

fn push_output(output: &[&str], parts: &mut Vec<Part>) {
    if output.iter().any(|line| !line.trim().is_empty()) {
        parts.push(Part::Output(output.join("\n")));
    }
}

fn read_session(mut block: &[&str], bare_commands: bool, parts: &mut Vec<Part>) {
    let input = |line| {
        lines::prompt(line).or_else(|| (bare_commands && is_bare_command(line)).then_some((Prompt::Shell, line)))
    };
    while let Some((line, after)) = block.split_first() {
        let Some((prompt, typed)) = input(line) else {
            let length = block.iter().position(|line| input(line).is_some()).unwrap_or(block.len());
            push_output(&block[..length], parts);
            block = &block[length..];
            continue;
        };
        let until_prompt = || &after[..after.iter().position(|line| input(line).is_some()).unwrap_or(after.len())];
        let used = match prompt {
            Prompt::Julia => read_julia(typed, until_prompt(), parts),
            Prompt::Python => read_python(typed, until_prompt(), parts),
            Prompt::Aside => {
                parts.push(Part::Shell(format!("pkg {typed}")));
                0
            }
            Prompt::Shell => match regex!(r"^cat +(?:\S*/)?([\w.-]+)\s*$").captures(typed) {
                Some(file) => {
                    push_file(Some(&file[1]), until_prompt(), parts);
                    until_prompt().len()
                }
                None => read_shell(typed, after, parts),
            },
        };
        block = &after[used..];
        if block.first().is_some_and(|line| {
            input(line).is_none() && !line.trim().is_empty() && !lines::is_error(line) && !line.starts_with("Traceback")
        }) {
            show_value(prompt, typed, parts);
        }
    }
}

/// A prompt prints the value of an expression and a script does not, which would hide a wrong result.
fn show_value(prompt: Prompt, typed: &str, parts: &mut [Part]) {
    let printer = match prompt {
        Prompt::Julia => "display",
        Prompt::Python => "print",
        Prompt::Shell | Prompt::Aside => return,
    };
    let is_statement = regex!(
        r"^(?:[@%]|(?:using|import|from|assert|for|if|while|function|print\w*|display|show|",
        r"include)\b)|[#;]|^[^(]*[^=!<>]=[^=]|\) *=[^=]"
    );
    if let Some(Part::Code(code)) = parts.last_mut()
        && code.text.trim_end() == typed.trim()
        && !is_statement.is_match(typed)
    {
        code.text = format!("{printer}({})\n", typed.trim());
    }
}

fn push_file(name: Option<&str>, text: &[&str], parts: &mut Vec<Part>) {
    if name.is_some_and(|name| {
        name.ends_with(".toml") || name.starts_with("requirements") || name.ends_with(".log") || !name.contains('.')
    }) {
        push_output(text, parts);
    } else {
        parts.push(Part::Code(Code { name: name.map(str::to_owned), tag: String::new(), text: lines::dedent(text) }));
    }
}

fn push_statement(tag: &str, statement: &[&str], parts: &mut Vec<Part>) {
    let text = lines::dedent(statement);
    let housekeeping = regex!(
        r"^(?:using Pkg; *)?(?:(?:\w+\.)?versioninfo\(|\w+\.version\(\)\s*$|Pkg\.(?:status|add|activate|pin|",
        r"update)\(|using Pkg\s*$|VERSION\s*$|(?:print\()?\w+\.(?:__version__|show_config)|",
        r"exit\(\)|[\]?!]|%pip)"
    );
    if housekeeping.is_match(&text) {
        parts.push(Part::Shell(format!("pkg {text}")));
    } else if !text.trim().is_empty() {
        parts.push(Part::Code(Code { name: None, tag: tag.to_owned(), text }));
    }
}

/// Returns how many of the following lines continue the statement.
fn read_julia(typed: &str, after: &[&str], parts: &mut Vec<Part>) -> usize {
    const PROMPT_WIDTH: &str = "       ";
    let mut statement = vec![typed];
    let mut depth = julia_depth(typed);
    for line in after {
        let last = statement[statement.len() - 1].trim_end();
        let dangles = last.ends_with(['=', '+', '*', ',', '?', '&', '|'])
            || last.ends_with(" :")
            || last.ends_with("|>")
            || last.ends_with("->");
        let aligned_code = line.starts_with(PROMPT_WIDTH) && lines::kind(line) == Kind::Code;
        if !(depth > 0 || dangles || aligned_code) || !line.starts_with(PROMPT_WIDTH) && lines::is_output(line) {
            break;
        }
        depth += julia_depth(line);
        statement.push(line.strip_prefix(PROMPT_WIDTH).unwrap_or(line));
    }
    push_statement("julia-repl", &statement, parts);
    statement.len() - 1
}

/// The blocks and brackets that a line opens, less those that it closes.
fn julia_depth(line: &str) -> isize {
    let tokens = regex!(r#""(?:[^"\\]|\\.)*"?|#.*|[:.]?[\w!]+|[()\[\]{}]"#);
    let (mut blocks, mut brackets) = (0, 0);
    for token in tokens.find_iter(line) {
        match token.as_str() {
            "(" | "[" | "{" => brackets += 1,
            ")" | "]" | "}" => brackets -= 1,
            // Inside brackets these words index or filter, and open nothing.
            _ if brackets > 0 => {}
            "function" | "for" | "while" | "if" | "let" | "begin" | "do" | "try" | "struct" | "module" | "macro"
            | "quote" => blocks += 1,
            "end" => blocks -= 1,
            _ => {}
        }
    }
    blocks + brackets
}

fn read_python(typed: &str, after: &[&str], parts: &mut Vec<Part>) -> usize {
    let continued = after.iter().map_while(|line| Some(&line[regex!(r"^\s*\.\.\.:?(?: |$)").find(line)?.end()..]));
    let first = without_timing_magic(typed);
    let statement: Vec<&str> = [first.as_ref()].into_iter().chain(continued).collect();
    push_statement("pycon", &statement, parts);
    statement.len() - 1
}

fn read_shell(typed: &str, after: &[&str], parts: &mut Vec<Part>) -> usize {
    let mut command = typed.trim_end().to_owned();
    let mut used = 0;
    let mut quotes = command.matches('\'').count();
    let has_script = regex!(r#" -[ec] ['"]"#).is_match(&command);
    while let Some(line) = after.get(used).filter(|_| command.ends_with('\\') || has_script && quotes % 2 == 1) {
        if command.ends_with('\\') {
            command.pop();
        } else {
            command.push('\n');
        }
        command.push_str(line.trim_start_matches("> ").trim_end());
        quotes += line.matches('\'').count();
        used += 1;
    }
    if let Some(heredoc) = regex!(r#"(?:^|[^<])<<-? *['"]?(\w+)"#).captures(&command) {
        let lines = after[used..].iter().map(|line| line.strip_prefix("> ").unwrap_or(line));
        let text: Vec<&str> = lines.take_while(|line| line.trim() != &heredoc[1]).collect();
        let name = regex!(r"(?:>|tee) *(?:\S*/)?(\w[\w.-]*)").captures(&command);
        push_file(name.as_ref().map(|name| &name[1]), &text, parts);
        used = after.len().min(used + text.len() + 1);
    }
    if let Some(inline) = regex!(r#"(?s)\b(julia|python)[\d.]* (?:[^'"]* )?-[ec] +(['"].*)"#).captures(&command)
        && let Some(script) = shlex::Shlex::new(&inline[2]).next()
    {
        push_statement(&inline[1], &script.lines().collect::<Vec<_>>(), parts);
    }
    parts.push(Part::Shell(command));
    used
}
