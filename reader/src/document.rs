//! Cuts a thread into prose, code, shell commands and output.
//!
//! This goes line by line and not through a Markdown parser, because much of what people paste is not the Markdown
//! that they meant: unfenced code, or a fence right under `<summary>`.

use bisectrix_engine::input::without_bom_or_crlf;

use crate::lines::{self, Kind};
use crate::{Thread, transcript};

#[derive(Debug)]
pub enum Part {
    /// The start of a later comment.
    Comment,
    Prose(String),
    Code(Code),
    Shell(String),
    Output(String),
}

impl Part {
    pub fn prose(&self) -> Option<&str> {
        if let Part::Prose(line) = self { Some(line) } else { None }
    }

    pub fn output(&self) -> Option<&str> {
        if let Part::Output(text) = self { Some(text) } else { None }
    }
}

#[derive(Debug, Default)]
pub struct Code {
    pub name: Option<String>,
    /// The fence's language, which may be wrong.
    pub tag: String,
    pub text: String,
}

impl Code {
    /// Whether it is one statement of a transcript.
    pub fn is_typed(&self) -> bool {
        matches!(self.tag.as_str(), "julia-repl" | "pycon")
    }
}

pub fn parts(thread: &Thread) -> Vec<Part> {
    let mut parts = vec![Part::Prose(prose(&clean(thread.title)))];
    read_post(&clean(thread.body), false, &mut parts);
    for comment in &thread.comments {
        parts.push(Part::Comment);
        read_post(&clean(comment), true, &mut parts);
    }
    parts
}

pub fn title(parts: &[Part]) -> Option<&str> {
    parts.first()?.prose()
}

/// What the sentences hold in backticks.
pub fn code_spans(parts: &[Part]) -> impl Iterator<Item = &str> {
    parts.iter().filter_map(Part::prose).flat_map(|line| line.split('`').skip(1).step_by(2))
}

pub fn clean(text: &str) -> String {
    let text = without_bom_or_crlf(text).replace(['\u{a0}', '\u{202f}'], " ").replace(['\u{200b}', '\0'], "");
    // LLVM's issues from Bugzilla have the entity after each `@` and `#`, so that GitHub links none of them.
    regex!(r"\x1b\[[0-9;]*m|&#8203;").replace_all(&text, "").into_owned()
}

/// Undoes what word processors and phones do to quotes and to `--`.
pub fn plain_punctuation(text: &str) -> String {
    let text = text.replace(['‘', '’'], "'").replace(['“', '”'], "\"");
    regex!(r"(^|[\s`(])[—–]([a-z])").replace_all(&text, "$1--$2").into_owned()
}

fn prose(line: &str) -> String {
    let markup = regex!(
        r"~~[^~]+~~|<(?:del|s|strike)>[^<]*</(?:del|s|strike)>|\*\*|^\s*[-*] \[ \].*|",
        r"</?(?:details|summary|p|b|i|em|strong|code|br|div|sub)(?: [^<>]*)?/?>",
    );
    markup.replace_all(&plain_punctuation(line), "").trim().to_owned()
}

fn read_post(text: &str, is_reply: bool, parts: &mut Vec<Part>) {
    let text = regex!(r"(?s)<pre[^<>]*>(?:\s*<code[^<>]*>)?(.*?)(?:(?:</code>\s*)?</pre>|\z)").replace_all(
        text,
        |found: &regex::Captures| {
            let code = found[1].replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", "\"");
            format!("\n```\n{}\n```\n", code.replace("&amp;", "&"))
        },
    );
    let mut loose = Vec::new();
    let mut in_comment = false;
    let mut rest = text.lines().peekable();
    while let Some(line) = rest.next() {
        let line = without_comments(line, &mut in_comment);
        let quote = regex!(r"^ {0,3}>(?: |$)");
        let quoted = quote.is_match(&line);
        // A reply quotes what it answers, and that must not count as said again.
        if quoted && is_reply || line.trim_start().starts_with("/bisect") {
            continue;
        }
        let line = quote.replace(&line, "");
        // `> f(1)` with its value right below is a prompt of no language, and no quotation.
        let is_value = |next: &&str| !next.trim().is_empty() && !next.starts_with(['>', '`']);
        if quoted && regex!(r"^[\w.!]+\(.*\)\s*$").is_match(&line) && rest.peek().is_some_and(is_value) {
            read_loose(&std::mem::take(&mut loose), parts);
            let value: Vec<&str> = std::iter::from_fn(|| rest.next_if(is_value)).collect();
            parts.extend([Part::Prose(format!("`{}`", line.trim())), Part::Output(value.join("\n"))]);
            continue;
        }
        let Some(fence) = regex!(r"^\s*(?:[-*] |\d+\. )?(`{3,}|~{3,})\s*([^`]*)$").captures(&line) else {
            loose.push(line.into_owned());
            continue;
        };
        read_loose(&std::mem::take(&mut loose), parts);
        let mut block = Vec::new();
        for line in rest.by_ref().take_while(|line| !quoted || line.trim_start().starts_with('>')) {
            let line = if quoted { quote.find(line).map_or(line, |mark| &line[mark.end()..]) } else { line };
            if line.trim_end().ends_with(&fence[1]) {
                block.push(line.trim_end().trim_end_matches(['`', '~']));
                break;
            }
            block.push(line);
        }
        transcript::read_block(&fence[2], &block, parts);
    }
    read_loose(&loose, parts);
}

fn without_comments(mut line: &str, in_comment: &mut bool) -> String {
    let mut kept = String::new();
    loop {
        let split = line.split_once(if *in_comment { "-->" } else { "<!--" });
        if !*in_comment {
            kept.push_str(split.map_or(line, |(before, _)| before));
        }
        let Some((_, after)) = split else { return kept };
        *in_comment = !*in_comment;
        line = after;
    }
}

/// Finds the blocks in text that has no fences.
fn read_loose(text: &[String], parts: &mut Vec<Part>) {
    let mut kinds: Vec<Kind> = text.iter().map(|line| lines::kind(line)).collect();
    // `@name` is a decorator right above code, and otherwise calls a person.
    for at in (0..text.len()).rev() {
        if regex!(r"^(?:@[\w-]+[, ]*)+$").is_match(&text[at]) && kinds.get(at + 1) != Some(&Kind::Code) {
            kinds[at] = Kind::Prose;
        }
    }
    // Right above code, `# …` is a comment and not a heading.
    for at in (1..text.len()).rev() {
        if kinds[at] == Kind::Code && lines::is_comment(&text[at - 1]) {
            kinds[at - 1] = Kind::Code;
        }
    }
    let mut at = 0;
    while at < text.len() {
        if matches!(kinds[at], Kind::Code | Kind::Input | Kind::Output) {
            let length = block_length(&text[at..], &kinds[at..]);
            let block: Vec<&str> = text[at..at + length].iter().map(String::as_str).collect();
            transcript::read_block("", &block, parts);
            at += length;
        } else {
            let line = prose(&text[at]);
            if !line.is_empty() {
                parts.push(Part::Prose(line));
            }
            at += 1;
        }
    }
}

fn block_length(text: &[String], kinds: &[Kind]) -> usize {
    let margin = lines::indent(&text[0]);
    let (mut length, mut in_string, mut in_output) = (0, false, false);
    for (at, line) in text.iter().enumerate() {
        let adjacent = at == length;
        let belongs = match kinds[at] {
            Kind::Blank => continue,
            _ if at == 0 || in_string => true,
            _ if margin >= 4 => lines::indent(line) >= 4,
            Kind::Code => adjacent || !in_output,
            Kind::Input | Kind::Output => true,
            _ if lines::is_comment(line) => adjacent,
            Kind::Unsure => adjacent || lines::indent(line) > margin,
            Kind::Prose => lines::indent(line) > margin + 1,
        };
        if !belongs {
            break;
        }
        in_string ^= line.matches("\"\"\"").count() % 2 == 1;
        in_output |= kinds[at] == Kind::Output;
        length = at + 1;
    }
    length
}
