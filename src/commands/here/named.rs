//! Finds the files, programs and variables that a command names, and that the scripts which it calls name.
//!
//! It reads words and runs nothing, so it misses a name that a script puts together.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use bisectrix_worker::sandbox::is_shown;
use lazy_regex::{regex, regex_captures, regex_is_match};

use super::checkout::Checkout;

const MOST_SCRIPTS: usize = 100;
const LARGEST_SCRIPT_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct Named {
    /// Those that exist.
    pub paths: BTreeSet<PathBuf>,
    /// The paths that are the command's own words, or scripts.
    pub needed: BTreeSet<PathBuf>,
    /// The script that the command starts, if it does.
    pub script: Option<PathBuf>,
    /// Those that are looked for in `PATH`.
    pub programs: BTreeSet<String>,
    pub variables: BTreeSet<String>,
    written: BTreeSet<PathBuf>,
    read_scripts: BTreeSet<PathBuf>,
}

impl Named {
    pub fn by_command(words: &[&str], checkout: &Checkout) -> Self {
        let mut named = Named::default();
        let file =
            |word: &&str| Some(resolve(word, &checkout.current_folder(), checkout)).filter(|path| path.is_file());
        let is_interpreted = regex_is_match!(r"(^|/)((ba|da|z)?sh|python[\d.]*|perl|ruby)$", words[0]);
        named.script = words.get(usize::from(is_interpreted)).and_then(file);
        named.needed = words.iter().filter_map(file).collect();
        // A shell's own line is one of the words.
        named.read_text(&words.join(" "), &checkout.current_folder(), checkout);
        if let [_, "-c", line, ..] = words {
            named.programs.extend(programs_in(line));
        }
        named.paths.extend(named.needed.clone());
        named.script.clone().iter().for_each(|script| named.read_script(script, checkout));
        named.without_outputs()
    }

    pub fn by_line(line: &Option<String>, checkout: &Checkout) -> Self {
        line.as_ref().map(|line| Named::by_command(&["sh", "-c", line], checkout)).unwrap_or_default()
    }

    /// What an earlier run by hand has left behind is no input.
    fn without_outputs(mut self) -> Self {
        self.paths.retain(|path| !self.written.contains(path));
        self.needed.retain(|path| !self.written.contains(path));
        self
    }

    fn read_script(&mut self, script: &Path, checkout: &Checkout) {
        let is_small = script.metadata().is_ok_and(|file| file.len() <= LARGEST_SCRIPT_BYTES);
        if !is_small || self.read_scripts.len() >= MOST_SCRIPTS || !self.read_scripts.insert(script.to_owned()) {
            return;
        }
        let Ok(text) = std::fs::read_to_string(script) else { return };
        self.needed.insert(script.to_owned());
        let interpreter = regex_captures!(r"\A#!\s*(?:\S*/env\s+)?(\S+)", &text).map(|(_, program)| program);
        let code: Vec<&str> =
            text.lines().filter(|line| !line.trim_start().starts_with('#')).chain(interpreter).collect();
        let is_shell =
            interpreter.map_or(script.extension().is_none_or(|ending| ending == "sh"), |name| name.ends_with("sh"));
        let programs = self.programs.clone();
        self.read_text(&code.join("\n"), script.parent().unwrap_or(script), checkout);
        if !is_shell {
            self.programs = programs;
            self.programs.extend(interpreter.into_iter().flat_map(programs_in));
        }
    }

    /// `own_folder` is that of the script.
    fn read_text(&mut self, text: &str, own_folder: &Path, checkout: &Checkout) {
        let here = checkout.current_folder();
        self.programs.extend(programs_in(text));
        self.variables.extend(regex!(r"\$\{?([A-Za-z_]\w*)").captures_iter(text).map(|found| found[1].to_owned()));
        for output in regex!(r#"(?:>|\s-o|\btee(?:\s+-a)?\s)\s*["']?([^\s"';|&)]+)"#).captures_iter(text) {
            self.written.insert(resolve(&output[1], &here, checkout));
        }
        for word in words_in(text) {
            // In `$DIR/check.sh` and `"$(dirname "$0")"/check.sh`, the folder is nearly always the script's own.
            let in_own_folder = regex_captures!(r"^(?:\$\{?\w+\}?)?/(.+)", word).map(|(_, rest)| rest);
            let mut paths = vec![resolve(word, &here, checkout)];
            paths.extend(in_own_folder.map(|rest| resolve(rest, own_folder, checkout)));
            if let Some(path) = paths.into_iter().find(|path| path.exists()) {
                let is_of_the_system = is_shown(&path, &[]) && !path.starts_with(&checkout.top);
                if is_script(&path) && !is_of_the_system {
                    self.read_script(&path, checkout);
                }
                self.paths.insert(path);
            }
        }
    }
}

/// All that may be a path. Text in quotes counts whole too, since a path may have a space.
pub fn words_in(text: &str) -> impl Iterator<Item = &str> {
    let quoted =
        regex!(r#""([^"\n]+)"|'([^'\n]+)'"#).captures_iter(text).filter_map(|found| found.get(1).or(found.get(2)));
    regex!(r#"[^\s"'`‘’;|&<>()=:,]+"#).find_iter(text).chain(quoted).map(|word| word.as_str())
}

fn programs_in(shell: &str) -> impl Iterator<Item = String> {
    let at_a_command =
        regex!(r"(?m)(?:^|[;&|(`])\s*(?:(?:if|then|else|do|while|exec|env|time|!|\w+=\S*)\s+)*([\w.+-]+)(?:\s|$)");
    at_a_command.captures_iter(shell).map(|found| found[1].to_owned())
}

fn is_script(path: &Path) -> bool {
    let has_ending =
        path.extension().is_some_and(|ending| ["sh", "bash", "py", "pl", "mk"].iter().any(|known| ending == *known));
    path.metadata().is_ok_and(|file| file.is_file() && (has_ending || file.permissions().mode() & 0o111 != 0))
}

/// The path that a shell would make of a word. Links are not followed, since the sandbox has the path as it is written.
pub fn resolve(word: &str, folder: &Path, checkout: &Checkout) -> PathBuf {
    let in_home = regex_captures!(r"^(?:~|\$HOME|\$\{HOME\})/(.*)", word).zip(checkout.home.as_ref());
    let joined = in_home.map_or_else(|| folder.join(word), |((_, rest), home)| home.join(rest));
    let mut path = PathBuf::new();
    for part in joined.components() {
        match part {
            Component::ParentDir => _ = path.pop(),
            part => path.push(part),
        }
    }
    path
}
