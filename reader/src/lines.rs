//! What one line looks like on its own.

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Blank,
    /// Typed at a prompt, or a shell command without one.
    Input,
    Output,
    Code,
    Prose,
    Unsure,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Prompt {
    Julia,
    Python,
    Shell,
    /// Julia's package and help modes, whose input is no part of a script.
    Aside,
}

/// Programs that run or compile a repro, as a regex.
pub const RUNNERS: &str = concat!(
    r"julia|i?python|pytest|llc|opt|lli|llvm-mc|clang\+\+|clang|nvcc|nvrtc|hipcc|icpx|gcc|g\+\+|",
    r"ptxas|naga|tint|dxc|slangc|glslc|glslangValidator|spirv-opt|mlir-opt|triton-opt|",
    r"ocloc"
);
/// What follows a program's name on a machine that has several builds of it, as a regex.
pub const BUILD_SUFFIX: &str = r"(?:-?(?:tk|trunk|dev|main|tot)|[\d.-]*)";
/// Programs that only prepare for a repro, as a regex.
pub const CHORES: &str = concat!(
    "pip3?|uv|conda|mamba|juliaup|git|cmake|make|ninja|cargo|apt|apt-get|docker|unzip|tar|wget|curl|cd|ls|",
    "mkdir|cat|echo|sudo|source|nvidia-smi|rocminfo|clinfo"
);

pub fn kind(line: &str) -> Kind {
    let text = line.trim();
    if text.is_empty() {
        Kind::Blank
    } else if prompt(text).is_some() || is_command(text) {
        Kind::Input
    } else if is_output(text) {
        Kind::Output
    } else if regex!(r"^(?:#+ |[-*•+] |\d+[.)] |\||!?\[[^\]]*\](?:\(|$)|</?[a-z]+[ >]|\*\*|`|~~|https?:|", r"_\w.*_$)")
        .is_match(text)
    {
        Kind::Prose
    } else if is_code(text) {
        Kind::Code
    } else if text.split_whitespace().nth(2).is_some() && regex!(r"[A-Za-z]{2} [a-zA-Z]|\d\.\d").is_match(text)
        || regex!(r"^[A-Z][\w .]*[:.!?](?: |$)").is_match(text)
    {
        Kind::Prose
    } else {
        Kind::Unsure
    }
}

/// The prompt that starts a line, and what was typed after it.
pub fn prompt(line: &str) -> Option<(Prompt, &str)> {
    let prompts = [
        (Prompt::Julia, regex!(r"^\s*julia>(?: |$)")),
        (Prompt::Python, regex!(r"^\s*(?:>>>|In \[\d+\]:)(?: |$)")),
        (
            Prompt::Aside,
            regex!(r"^\s*(?:(?:\([^()]*\) )?pkg>|help\?>)(?: |$)|^\]\s*(?:add|st|status|up|pin|activate)\b"),
        ),
        (
            Prompt::Shell,
            regex!(
                r"^\s*(?:\([\w.-]+\) )?(?:\[?[\w.-]+@[\w.-]+[: ][^$#%]{0,80}[$#%]|(?:~[\w/.-]* ?)?\$|",
                r"(?:\[\d+\] ?)?[%❯➜]|\[\d+\] ?\$|[(\[][^=$]{0,80}\w@\w[^=$]{0,120}\$|shell>|PS [^>]{1,80}>)(?: +|$)"
            ),
        ),
    ];
    let is_glued = regex!(r"^\$(?:\./|(?:", RUNNERS, "|", CHORES, ")", BUILD_SUFFIX, " )").is_match(line);
    let spaced = prompts.iter().find_map(|(prompt, pattern)| Some((*prompt, &line[pattern.find(line)?.end()..])));
    spaced.or_else(|| is_glued.then(|| (Prompt::Shell, &line[1..])))
}

/// A shell command that was pasted without its prompt.
pub fn is_command(line: &str) -> bool {
    let command = regex!(
        r"^\s*(?:export [A-Z_]+=|\./\w[\w./-]*(?: |$)|(?:pip3?|conda|cargo|uv pip) install |",
        r"git (?:clone|checkout) |cat (?:>|<<)|",
        r"(?:[A-Z_][A-Z0-9_]*=\S* +)*(?:time )?\x22?(?:(?:<[\w -]+>|[\w.~/${}-])*/)?(?:",
        RUNNERS,
        ")",
        BUILD_SUFFIX,
        r"\x22? +(?:\x22?[-+][-\w]|compile -|(?:< ?)?[\w./~-]+\.[a-z]+(?: |$)))",
    );
    command.is_match(line) && (!has_sentence(line) || line.contains(" install "))
}

fn has_sentence(text: &str) -> bool {
    let bare = regex!(r#""[^"]*"|'[^']*'|(?:#|//).*"#).replace_all(text, "\"\"");
    let words = regex!(
        r"(?:^| )[A-Za-z]+,? [a-z]+,? [a-z]+,? [a-z]+(?:[ .,:]|$)|`|[a-z)]\.$|(?:^| )(?:the|",
        r"gives|fails|works|crashes|throws|returns|is fine) "
    );
    words.is_match(&bare)
}

fn is_code(text: &str) -> bool {
    let certain = regex!(
        r"^(?:(?:using|import) [\w.]+(?: as \w+)?(?:\s*,\s*[\w.]+(?: as \w+)?)*\s*(?:$|[;#]|",
        r": *[@\w])|from [\w.]+ import |",
        r"#\s*(?:include\s*[<\x22]|define [A-Z_]|pragma |version \d)|(?:def|function|fn|",
        r"macro) [\w.!]+\s*[({<]|",
        r"(?:define|declare) .*@|target (?:triple|datalayout) =|%[\w.]+ = |(?:__global__|",
        r"__device__|__kernel|kernel void|extern \x22C\x22|template ?<)|",
        r"(?:end|else:?|try:?|begin|[})\]]+[;,]?)$|for [\w, ()]+ (?:in|=) \S*[(:\[]|",
        r"(?:mutable )?(?:struct|class|module) [A-Z]\S*(?: ?[{<].*)?$)",
    );
    let likely = regex!(
        r"^(?:(?:const |let |var |local |global )?[\w.]+(?:\[[^\]]*\]|\([^=]*\)|",
        r"::\S+)?(?:, *\w+)* *\.?[-+*/|&]?= *[^=\s]|",
        r"[\w.!]+(?:\{.*\}|\[.*\]|<<<.*>>>)?\(.*(?:[)\](,;]|\d| do(?: \w+)?)\s*(?:#.*)?$|",
        r"(?:\w+\.)?@[\w.]+(?:\(| .*[(=\[]| begin|$)|",
        r"(?:assert|return|if|elif|elseif|while|with|for|raise|store|call) .*[(=\[<>%]|",
        r"[a-z_].*(?:[{]|[)\]\w];)$)",
    );
    let setting = regex!(r"^(?:[A-Z][A-Z0-9]*_\w+=\S+|(?i:good|bad) ?=.*)$");
    certain.is_match(text) || likely.is_match(text) && !has_sentence(text) && !setting.is_match(text)
}

/// The line of a message that says what went wrong.
pub fn is_error(line: &str) -> bool {
    regex!(
        r"^\s*(?:ERROR:|LLVM ERROR|(?:[\w.]+\.)?[A-Z]\w*(?:Error|Exception)(?::\s+\S|$)|",
        r"(?:fatal |internal )?error(?:\[\w+\])?: |",
        r"(?:\S+|[A-Z]:\\[^:]+)[:(]\d+\)?:(?:\d+:)? (?:\w+ )?error\b|thread '.*panicked|",
        r"(?:\[\d+\] )?signal \(?\d+|Segmentation fault|Aborted\b|",
        r"Reason: |.*Assertion .* failed|UNREACHABLE executed|(?:ptxas|nvrtc|",
        r"nvcc)\b.*(?:fatal|error) *:|(?:\w+: )?Test Failed|CUDA error|Memory access fault)",
    )
    .is_match(line)
}

pub fn is_output(line: &str) -> bool {
    let other = regex!(
        r#"^\s*(?:Stacktrace:|Stack dump:|Traceback \(most|File ".*", line \d|\[\d+\] \S|"#,
        r#"@ \S+.*:\d|#\d+ +0x|caused by:|in expression starting|\^C|"#,
        r"Julia Version \d|Platform Info:|Status `|[⌃⌅]? *\[[0-9a-f]{8}\] |\d+-element |",
        r"\d+×\d+\S* \w+\{|BenchmarkTools\.Trial|[┌│└] |",
        r"[\d.]+ (?:[nμµum]?s|seconds) (?:\(.*alloc|±)|\d+ loops?, best of|",
        r"\S+ \(generic function|\[\[deps\.|(?:julia_version|manifest_format) = \x22|Out\[\d+\]:|[\w.-]+==\d[\w.+]*$)",
    );
    is_error(line) || other.is_match(line)
}

pub fn is_comment(line: &str) -> bool {
    regex!(r"^\s*(?:#(?: |$|!)|//|/\*|; )").is_match(line)
}

pub fn indent(line: &str) -> usize {
    line.bytes()
        .map_while(|byte| [(b' ', 1), (b'\t', 4)].iter().find(|blank| blank.0 == byte).map(|blank| blank.1))
        .sum()
}

/// The lines as a file, less their common indent and the blank lines around them.
pub fn dedent(lines: &[&str]) -> String {
    let filled = lines.iter().filter(|line| !line.trim().is_empty());
    let margin = filled.map(|line| line.len() - line.trim_start_matches([' ', '\t']).len()).min().unwrap_or(0);
    let lines: Vec<&str> = lines.iter().map(|line| line.get(margin..).unwrap_or("")).collect();
    format!("{}\n", lines.join("\n").trim_start_matches('\n').trim_end())
}
