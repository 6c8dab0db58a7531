//! Takes one shell command apart: the program, its flags, its files, and what its output is piped to.

use std::collections::BTreeMap;

use crate::lines::{BUILD_SUFFIX, CHORES, RUNNERS};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ShellCommand {
    /// Without its folder and its version.
    pub program: String,
    /// Each flag with its value, where that is a word of its own.
    pub flags: Vec<Vec<String>>,
    /// The words after a script's name.
    pub arguments: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// The files that it reads, without their folders.
    pub inputs: Vec<String>,
    /// The commands that its output goes through, each as its words.
    pub piped_to: Vec<Vec<String>>,
}

/// Nothing, unless the line runs or compiles a repro.
pub fn parse(line: &str) -> Option<ShellCommand> {
    // `<YOUR_BUILD>` would read as two redirections.
    let line =
        regex!(r"<[A-Za-z][\w -]*\w>|\[[A-Za-z][\w -]*\w(?:\.\.\.)?\]( |$)").replace_all(line, "$${PLACEHOLDER}$1");
    let prepares = regex!(r"--version|^\S+ -v(?:ersion)?$|-m pip|^\s*(?:pkg|", CHORES, r") ");
    let words = words(&line);
    let mut commands = words.split(|word| matches!(word.as_str(), "&&" | "||" | ";" | "do" | "then"));
    commands.find_map(|command| {
        let mut stages = command.split(|word| word == "|" || word == "|&");
        let first = stages.by_ref().find(|stage| !prepares.is_match(&stage.join(" ")))?;
        let start = first.iter().position(|word| program(word).is_some())?;
        let mut found = ShellCommand { program: program(&first[start])?.to_owned(), ..ShellCommand::default() };
        found.env = first[..start].iter().filter_map(|word| setting(word)).collect();
        found.add_words(&first[start + 1..]);
        found.piped_to = stages.map(<[String]>::to_vec).collect();
        Some(found)
    })
}

pub fn words(text: &str) -> Vec<String> {
    // A bar or a semicolon outside quotes is an operator, with or without spaces around it.
    let spaced =
        regex!(r#"'[^']*'|"(?:[^"\\]|\\.)*"|\\.|(\|\||\|&?|&&|;)"#).replace_all(text, |found: &regex::Captures| {
            found.get(1).map_or(found[0].to_owned(), |operator| format!(" {} ", operator.as_str()))
        });
    shlex::split(&spaced).unwrap_or_else(|| spaced.split_whitespace().map(str::to_owned).collect())
}

pub fn program(word: &str) -> Option<&str> {
    Some(regex!(r"(?:^%?|[/\\])(", RUNNERS, ")", BUILD_SUFFIX, r"(?:\.exe)?$").captures(word)?.get(1)?.as_str())
}

/// A variable that is set for the repro, and is not a path of the reporter's machine.
pub fn setting(word: &str) -> Option<(String, String)> {
    let setting = regex!(r"^([A-Z][A-Z0-9]*_[A-Z0-9_]+)=(.+)$").captures(word)?;
    let is_local = regex!(r"PATH$|_HOME$|_DIR$|_PROJECT$|_VISIBLE_DEVICES$|^CMAKE_").is_match(&setting[1]);
    (!is_local && !is_placeholder(&setting[2])).then(|| (setting[1].to_owned(), setting[2].to_owned()))
}

/// What the reader of a report is meant to fill in.
pub fn is_placeholder(word: &str) -> bool {
    regex!(r"\$[{(A-Za-z_]|%[A-Z_]+%|<\w[^<>]*>$|\.\.\.|…|(?i:path[/_-]to|your[_-])|=(?:X+|sm_[xX]+|gfx[xX]+)$")
        .is_match(word)
}

/// Whether the next word is this flag's value, even if it looks like a flag or a file.
pub fn always_takes_value(flag: &str) -> bool {
    regex!(r"^-(?:mllvm|Xptxas|Xclang|Xcompiler|options|internal_options|main-file-name|target-feature|include)$")
        .is_match(flag)
}

impl ShellCommand {
    pub fn runs_a_script(&self) -> bool {
        matches!(self.program.as_str(), "julia" | "python" | "ipython" | "pytest")
    }

    fn add_words(&mut self, words: &[String]) {
        let mut words = words.iter().map(String::as_str).peekable();
        while let Some(word) = words.next() {
            if let Some(redirection) = regex!(r"^[\d&]?([<>])[>&]?(.*)").captures(word) {
                let file = if redirection[2].is_empty() { words.next().unwrap_or("") } else { &redirection[2] };
                self.inputs.extend((&redirection[1] == "<").then(|| file_name(file)));
            } else if self.runs_a_script() && self.program != "pytest" && !self.inputs.is_empty() {
                self.arguments.extend((!is_placeholder(word) && word != "&").then(|| word.to_owned()));
            } else if word.starts_with('-') && !matches!(word, "-" | "--") {
                let names_a_file = matches!(word, "-o" | "-file" | "-output" | "-out_dir");
                let is_inline_script = self.runs_a_script() && matches!(word, "-e" | "-c");
                let takes_any = names_a_file || is_inline_script || always_takes_value(word);
                let value = words.next_if(|next| takes_any || self.may_be_value(word, next));
                if word == "-file" {
                    self.inputs.extend(value.map(file_name));
                } else if !names_a_file && !is_inline_script {
                    self.add_flag(word, value);
                }
            } else if is_file(word) {
                self.inputs.push(file_name(word));
            }
        }
    }

    fn may_be_value(&self, flag: &str, word: &str) -> bool {
        let is_whole = flag.contains('=') || regex!(r"^-(?:[OgD].+|[cSEvu])$").is_match(flag);
        !is_whole && !regex!(r"^(?:-[^\d]|-$|[\d&]?[<>]|&$)").is_match(word) && !is_file(word)
    }

    fn add_flag(&mut self, flag: &str, value: Option<&str>) {
        if (flag, value) == ("-m", Some("pytest")) {
            self.program = "pytest".to_owned();
            return;
        }
        // These name the reporter's own files, or only start the program.
        let is_plumbing = match self.program.as_str() {
            "julia" | "python" | "ipython" => {
                regex!(r"^(?:-[iq]|--(?:project|startup-file|banner|color|sysimage)(?:=.*)?|-J.*)$").is_match(flag)
            }
            _ => regex!(r"^(?:-c|-o=.*|--(?:cuda|rocm|hip)-path=.*)$").is_match(flag),
        };
        if !is_plumbing && !is_placeholder(flag) && !value.is_some_and(is_placeholder) {
            self.flags.push([flag].into_iter().chain(value).map(str::to_owned).collect());
        }
    }
}

fn is_file(word: &str) -> bool {
    let ending = regex!(r"^[^=]*\.([A-Za-z+]{1,6})(?:::\S+)?$").captures(word);
    word == "%s" || ending.is_some_and(|ending| crate::language::named(&ending[1]).is_some())
}

fn file_name(path: &str) -> String {
    path.split("::").next().unwrap_or(path).rsplit(['/', '\\']).next().unwrap_or(path).to_owned()
}
