//! The `/bisect` command in a comment.

use bisectrix_engine::input::{from_toml, suggest};
use bisectrix_engine::job::{Content, Explain};
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use serde_json::{Map, Value, json};

use crate::components::{Vocabulary, is_platform};
use crate::overrides::{Overrides, merge};
use crate::question::quoted;
use crate::{Thread, document, repro};

const VERBS: [&str; 9] = ["fix", "test", "explain", "continue", "watch", "cancel", "retry", "wrong", "help"];
const KEYS: [&str; 22] = [
    "toolchain",
    "title",
    "repro",
    "files",
    "flags",
    "env",
    "good",
    "bad",
    "find",
    "depth",
    "packages",
    "lock",
    "gpu",
    "labels",
    "skip",
    "timeout",
    "budget",
    "confidence",
    "explain",
    "reduce_time",
    "patches",
    "check",
];
/// Keys that only a `toml` block can express.
const TABLE_KEYS: [&str; 3] = ["contents", "layers", "controls"];
const CHECK_KEYS: [&str; 8] = ["fails_with", "passes_with", "expect", "rtol", "atol", "metric", "pick", "reported"];
const LIST_KEYS: [&str; 6] = ["skip", "files", "patches", "packages", "labels", "flags"];
const NUMBER_KEYS: [&str; 3] = ["confidence", "check.rtol", "check.atol"];

#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    Bisect(Overrides),
    Fix(Overrides),
    Test { revision: String, overrides: Overrides },
    Explain(Explain),
    Continue,
    Watch { every: Option<String>, branch: Option<String>, overrides: Overrides },
    StopWatching,
    Cancel,
    Retry,
    Wrong,
    Help,
}

struct Block {
    tag: String,
    text: String,
}

/// `None` if the comment holds no command. The error is one sentence that is safe to post.
pub fn parse_command(comment: &str, toolchains: &[&str]) -> Option<Result<Command, String>> {
    let comment = document::clean(comment);
    let (mut line, mut blocks) = (None, Vec::<Block>::new());
    let (mut quoted_until, mut code_until) = (0, 0);
    for (event, at) in Parser::new(&comment).into_offset_iter() {
        match event {
            _ if at.start < quoted_until => {}
            Event::Start(Tag::BlockQuote(_)) => quoted_until = at.end,
            Event::Start(Tag::CodeBlock(kind)) => {
                let tag = if let CodeBlockKind::Fenced(tag) = kind { tag.to_lowercase() } else { String::new() };
                blocks.push(Block { tag, text: String::new() });
                code_until = at.end;
            }
            Event::Text(text) if at.start < code_until => blocks.last_mut()?.text.push_str(&text),
            Event::Text(_) if line.is_none() && regex!(r"^(?i:/bisect)(?:\s|$)").is_match(&comment[at.start..]) => {
                let before = comment[..at.start].trim_end_matches(' ');
                if before.is_empty() || before.ends_with('\n') {
                    line = comment[at.start + "/bisect".len()..].split('\n').next();
                }
            }
            _ => {}
        }
    }
    Some(parse_line(line?, &blocks, toolchains))
}

fn parse_line(line: &str, blocks: &[Block], toolchains: &[&str]) -> Result<Command, String> {
    let line = document::plain_punctuation(line);
    let line = regex!(r"(\s)[—–](\s|$)").replace(&line, "$1--$2");
    // To a shell, `#665` would start a comment.
    let line = regex!(r"^(\s*test\s+)#(\d+)").replace(&line, "${1}pull/$2");
    // What follows is the reason, in free text.
    if line
        .split_whitespace()
        .next()
        .is_some_and(|verb| verb.trim_end_matches([',', ':', '.']).eq_ignore_ascii_case("wrong"))
    {
        return Ok(Command::Wrong);
    }
    let words = shlex::split(&line).ok_or("The command has a quote that is never closed.")?;
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let overrides = |words| overrides(words, blocks, toolchains);
    let verb = words.first().map(|word| word.to_lowercase()).unwrap_or_default();
    match (verb.as_str(), words.get(1..).unwrap_or_default()) {
        ("cancel", []) => Ok(Command::Cancel),
        ("retry", []) => Ok(Command::Retry),
        ("continue", []) => Ok(Command::Continue),
        ("cancel" | "retry" | "continue", _) => Err(format!("`{verb}` takes nothing after it.")),
        ("help" | "--help", _) => Ok(Command::Help),
        ("explain", []) => Ok(Command::Explain(Explain::all())),
        ("explain", steps) => {
            let steps = Explain::Words(steps.join(","));
            let advice = "`explain` takes nothing, or some of `code`, `pass`, `reduce`, `revert` and `newest`.";
            steps.steps().map(|_| Command::Explain(steps)).map_err(|_| advice.to_owned())
        }
        ("watch", [word]) if word.eq_ignore_ascii_case("stop") => Ok(Command::StopWatching),
        ("unwatch", []) => Ok(Command::StopWatching),
        ("watch", rest) => {
            let (keys, flags) = rest.split_at(rest.iter().position(|word| *word == "--").unwrap_or(rest.len()));
            let is_own = |word: &&str| word.starts_with("every=") || word.starts_with("branch=");
            let (own, mut of_job): (Vec<&str>, Vec<&str>) = keys.iter().copied().partition(is_own);
            of_job.extend(flags);
            let value = |key: &str| own.iter().rev().find_map(|word| word.strip_prefix(key)).map(str::to_owned);
            let overrides = self::overrides(&of_job, blocks, toolchains)?;
            Ok(Command::Watch { every: value("every="), branch: value("branch="), overrides })
        }
        ("fix", rest) => overrides(rest).map(Command::Fix),
        ("test", [revision, rest @ ..]) if !revision.contains('=') && !revision.starts_with('-') => {
            Ok(Command::Test { revision: (*revision).to_owned(), overrides: overrides(rest)? })
        }
        ("test", _) => Err("`test` needs a revision, as in `/bisect test pull/665`.".to_owned()),
        _ => overrides(&words).map(Command::Bisect),
    }
}

fn overrides(words: &[&str], blocks: &[Block], toolchains: &[&str]) -> Result<Overrides, String> {
    let mut typed = Map::new();
    for (at, word) in words.iter().enumerate() {
        match word.split_once('=') {
            _ if *word == "--" => {
                typed.insert("flags".to_owned(), json!(words[at + 1..]));
                break;
            }
            _ if word.starts_with('-') => {
                return Err(format!(
                    "{} looks like a flag; put flags after `--`, and write keys as `good=1.8.5`.",
                    quoted(word)
                ));
            }
            Some((key, value)) => set(&mut typed, key, value)?,
            None if at == 0 => drop(typed.insert("toolchain".to_owned(), json!(toolchain(word, toolchains)?))),
            None => return Err(format!("{} is not a `key=value` pair, such as `good=1.8.5`.", quoted(word))),
        }
    }
    let mut keys = Map::new();
    let (jobs, code): (Vec<&Block>, Vec<&Block>) = blocks.iter().partition(|block| block.tag == "toml");
    for job in jobs {
        let job: Map<String, Value> = from_toml(&job.text)
            .map_err(|_| "The `toml` block is not valid TOML; text needs straight quotes, as in `good = \"1.9.1\"`.")?;
        if let Some(key) = job.keys().find(|key| !KEYS.contains(&key.as_str()) && !TABLE_KEYS.contains(&key.as_str())) {
            return Err(unknown("key", key, &KEYS));
        }
        merge(&mut keys, &job);
    }
    merge(&mut keys, &typed);
    let (patches, code): (Vec<&Block>, Vec<&Block>) =
        code.iter().partition(|block| ["diff", "patch"].contains(&&*block.tag));
    if !patches.is_empty() {
        let names: Vec<String> = (1..=patches.len()).map(|number| format!("{number}.patch")).collect();
        let files: Map<String, Value> =
            names.iter().cloned().zip(patches.iter().map(|block| json!(block.text))).collect();
        merge(
            &mut keys,
            &Map::from_iter([("patches".to_owned(), json!(names)), ("contents".to_owned(), json!(files))]),
        );
    }
    add_repro(&mut keys, &code);
    Ok(Overrides { keys })
}

fn add_repro(keys: &mut Map<String, Value>, blocks: &[&Block]) {
    let Some(first) = blocks.first() else { return };
    let body: String = blocks.iter().map(|block| format!("``````{}\n{}\n``````\n", block.tag, block.text)).collect();
    let parts = document::parts(&Thread { body: &body, ..Thread::default() });
    let (main, mut files) = match repro::find_among(&parts, repro::Selection::Likeliest) {
        Some(repro) => (repro.main, repro.files),
        None => {
            let extension =
                crate::language::of_code(&first.text, &first.tag).map_or("txt", |language| language.extensions[0]);
            let name = format!("repro.{extension}");
            (name.clone(), [(name, Content::Text(first.text.clone()))].into())
        }
    };
    let name = keys.entry("repro").or_insert(json!(main)).as_str().unwrap_or(&main).to_owned();
    if !files.contains_key(&name)
        && let Some(text) = files.remove(&main)
    {
        files.insert(name, text);
    }
    merge(keys, &Map::from_iter([("contents".to_owned(), json!(files))]));
}

fn toolchain(word: &str, toolchains: &[&str]) -> Result<String, String> {
    if regex!(r"^(?:\w+\.jl|pypi:[\w.-]+)$").is_match(word) {
        return Ok(word.to_owned());
    }
    if word == "TOOLCHAIN" {
        return Err("Replace `TOOLCHAIN` with the name of what to bisect.".to_owned());
    }
    let vocabulary = Vocabulary { toolchains, imports: &Default::default(), is_julia: false };
    let known = vocabulary.component(word).filter(|name| !is_platform(name));
    known.ok_or_else(|| unknown("command or toolchain", word, &[&VERBS[..], toolchains].concat()))
}

fn unknown(what: &str, word: &str, known: &[&str]) -> String {
    let advice = suggest(word, known);
    format!("Unknown {what} {}; {advice}{}", quoted(word), if advice.ends_with('?') { "" } else { "." })
}

fn set(keys: &mut Map<String, Value>, key: &str, text: &str) -> Result<(), String> {
    if text == "VERSION" && matches!(key, "good" | "bad") {
        return Err(format!("Replace `VERSION` after `{key}=` with a release, commit or date."));
    }
    let value = if NUMBER_KEYS.contains(&key) {
        let number = text.parse().ok().and_then(serde_json::Number::from_f64);
        Value::Number(number.ok_or_else(|| format!("`{key}` takes a number, not {}.", quoted(text)))?)
    } else {
        json!(text)
    };
    match key.split_once('.') {
        Some(("check", inner)) if !CHECK_KEYS.contains(&inner) => {
            return Err(unknown("`check` key", inner, &CHECK_KEYS));
        }
        Some((table @ ("check" | "env"), inner)) => keys.entry(table).or_insert(json!({}))[inner] = value,
        None if matches!(key, "check" | "env") => return Err(format!("`{key}` is a table; write `{key}.NAME=value`.")),
        None if LIST_KEYS.contains(&key) => {
            if let Value::Array(list) = keys.entry(key).or_insert(json!([])) {
                list.extend(text.split(',').filter(|item| !item.is_empty()).map(Value::from));
            }
        }
        None if KEYS.contains(&key) => drop(keys.insert(key.to_owned(), value)),
        _ => return Err(unknown("key", key.split('.').next().unwrap_or(key), &KEYS)),
    }
    Ok(())
}
