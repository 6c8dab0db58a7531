//! Says which option shows the sandbox something that a command needs.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bisectrix_engine::refuse;
use bisectrix_worker::Settings;
use bisectrix_worker::sandbox::is_shown;
use lazy_regex::{regex, regex_is_match};

use super::carried::Carried;
use super::checkout::Checkout;
use super::named::{Named, resolve, words_in};

/// Of each log, whose end has the error.
const BYTES_READ: u64 = 16 << 10;
const MOST_LINES_OF_ADVICE: usize = 8;

pub struct Hidden<'a> {
    checkout: &'a Checkout,
    settings: &'a Settings,
    carried: &'a Carried,
}

impl<'a> Hidden<'a> {
    pub fn new(checkout: &'a Checkout, settings: &'a Settings, carried: &'a Carried) -> Self {
        Hidden { checkout, settings, carried }
    }

    /// Before anything is built for a command that cannot start.
    pub fn require_program(&self, name: &str) -> Result<()> {
        let found = self.programs_named(name);
        // A folder of the checkout in PATH may get the program from the build.
        let mut folders = self.settings.env.get("PATH").into_iter().flat_map(std::env::split_paths);
        let may_be_built = folders.any(|folder| folder.is_relative() || folder.starts_with(&self.checkout.top));
        if name.contains('/') || found.iter().any(|program| self.is_seen(program)) {
            return Ok(());
        }
        match self.for_program(name) {
            Some(advice) if !may_be_built => refuse!("{advice}"),
            None if Path::new(name).is_file() => refuse!("there is no program `{name}` in PATH; write ./{name}"),
            None if self.checkout.commit(name).is_some() => {
                refuse!("`{name}` is a revision, and no program; write --good REVISION --bad REVISION -- COMMAND")
            }
            None if !may_be_built => refuse!("there is no program `{name}` in PATH; check its name"),
            _ => Ok(()),
        }
    }

    /// For a command that is a path, where there is no --build to make it. Every revision would fail alike.
    pub fn require_file(&self, name: &str, bad: &str) -> Result<()> {
        let path = resolve(name, &self.checkout.current_folder(), self.checkout);
        if path.metadata().is_ok_and(|file| file.permissions().mode() & 0o111 == 0) {
            refuse!("{name} is not executable; run `chmod +x {}`", self.checkout.typed(&path));
        }
        let is_given = self.carried.paths.contains(&path) || self.settings.mounts.iter().any(|at| path.starts_with(at));
        match path.strip_prefix(&self.checkout.top) {
            Ok(inside) if !is_given && !self.checkout.may_have(bad, inside) => {
                refuse!("{name} is not in the repository; add the line that builds it, as in --build make")
            }
            Err(_) if !path.exists() => refuse!("there is no file {name}; check the path"),
            _ => Ok(()),
        }
    }

    pub fn advice(&self, named: &Named) -> Vec<String> {
        let paths = named.paths.iter().filter_map(|path| self.for_outside_path(path));
        let programs = named.programs.iter().filter_map(|name| self.for_program(name));
        let variables = named.variables.iter().filter_map(|name| self.for_variable(name));
        programs.chain(paths).chain(variables).take(MOST_LINES_OF_ADVICE).collect()
    }

    /// For what the builds and the runs have said that they lack.
    pub fn advice_from_logs(&self, folder: &Path) -> Vec<String> {
        let logs = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let text: String = logs.filter_map(|log| end_of(&log.path()).ok()).collect();
        let lacks = regex!(r"(?im)^.*(?:not found|no such file|can(?:not|'t) (?:open|find|access)|does not exist).*$");
        let lines: BTreeSet<&str> = lacks.find_iter(&text).map(|line| line.as_str()).collect();
        let mut advice = BTreeSet::new();
        for line in lines {
            let program = regex!(r"([\w.+-]+)['’]?: (?:command not found|not found|No such file)").captures(line);
            advice.extend(program.and_then(|found| self.for_program(&found[1])));
            for word in words_in(line).filter(|word| word.contains(['/', '.'])) {
                let path = resolve(word, &self.checkout.current_folder(), self.checkout);
                advice.extend(self.for_outside_path(&path).or_else(|| self.for_ignored_path(&path)));
            }
        }
        if !self.settings.no_sandbox {
            let has_network = self.settings.checkout.as_ref().is_some_and(|checkout| checkout.has_network);
            let needs_network =
                regex_is_match!(r"(?i)(not|n't) resolve (host|proxy)|name resolution|network is unreachable", &text);
            let signs = [
                (needs_network && !has_network, "The command has no network. Add --network, or download in --build."),
                (
                    text.contains("Read-only file system"),
                    "The command can write only to its tree, /tmp and a home folder of its own. --no-sandbox lets it write anywhere.",
                ),
                (
                    regex_is_match!(r"(?i)no [\w-]+-capable device|/dev/(nvidia|kfd|dri)", &text),
                    "The command has a GPU only with --gpu, as in --gpu any.",
                ),
            ];
            advice.extend(signs.iter().filter(|(is_seen, _)| *is_seen).map(|(_, line)| line.to_string()));
        }
        advice.into_iter().take(MOST_LINES_OF_ADVICE).collect()
    }

    fn is_seen(&self, path: &Path) -> bool {
        self.settings.no_sandbox || is_shown(path, &self.settings.mounts) || self.carried.paths.contains(path)
    }

    fn for_outside_path(&self, path: &Path) -> Option<String> {
        let Checkout { top, home, .. } = self.checkout;
        let is_the_sandbox_s_own = ["/dev", "/proc"].iter().any(|folder| path.starts_with(folder))
            || [top.as_path(), Path::new("/tmp")].into_iter().chain(home.as_deref()).any(|own| own.starts_with(path))
            || path.starts_with(top);
        let path = Some(path).filter(|path| path.exists() && !is_the_sandbox_s_own && !self.is_seen(path))?;
        Some(format!("The sandbox hides {0}. If the command needs it, add --mount {0}", self.checkout.typed(path)))
    }

    fn for_ignored_path(&self, path: &Path) -> Option<String> {
        let name = path.strip_prefix(&self.checkout.top).ok()?.to_str().filter(|_| path.is_file())?;
        let is_tracked = !self.checkout.list(&["ls-files", "--", &format!(":(literal){name}")]).ok()?.is_empty();
        let path = Some(path).filter(|path| !is_tracked && !self.carried.paths.contains(*path))?;
        Some(format!("No commit has {0}. Make it with --build, or add --file {0}", self.checkout.typed(path)))
    }

    fn programs_named(&self, name: &str) -> Vec<PathBuf> {
        which::which_in_global(name, self.settings.env.get("PATH")).into_iter().flatten().collect()
    }

    fn for_program(&self, name: &str) -> Option<String> {
        let program = self.programs_named(name).into_iter().next().filter(|program| !self.is_seen(program))?;
        let options =
            self.folders_of(&program).into_iter().map(|folder| format!("--mount {}", self.checkout.typed(&folder)));
        let options = options.collect::<Vec<_>>().join(" ");
        Some(format!("Your `{name}` is {}, which the sandbox hides. To use it, add {options}", program.display()))
    }

    /// What a program needs to run: the folder that it was installed in, and that of the file which it is a link to.
    fn folders_of(&self, program: &Path) -> BTreeSet<PathBuf> {
        let home = self.checkout.home.clone().unwrap_or_default();
        let of_file = |file: &Path| {
            let folder = file.parent().unwrap_or(file);
            if folder.join("rustup").exists() {
                let toolchains = std::env::var_os("RUSTUP_HOME").map_or(home.join(".rustup"), PathBuf::from);
                return vec![folder.to_owned(), toolchains];
            }
            let is_in_prefix = ["bin", "shims"].iter().any(|name| folder.ends_with(name));
            // These hold far more than the program.
            let is_shared =
                |prefix: &Path| home.join(".local").starts_with(prefix) || self.checkout.top.starts_with(prefix);
            vec![folder.parent().filter(|prefix| is_in_prefix && !is_shared(prefix)).unwrap_or(folder).to_owned()]
        };
        let files = [program.to_owned()].into_iter().chain(program.canonicalize());
        files.filter(|file| !self.is_seen(file)).flat_map(|file| of_file(&file)).collect()
    }

    fn for_variable(&self, name: &str) -> Option<String> {
        let is_given = regex_is_match!("^(HOME|USER|LANG|TMPDIR|PWD|OLDPWD|JOBS|_)$", name)
            || self.settings.no_sandbox
            || self.settings.env.contains_key(name);
        std::env::var_os(name).filter(|_| !is_given)?;
        Some(format!("The sandbox hides the variable {name}. If the command needs it, add --env {name}=\"${name}\""))
    }
}

fn end_of(log: &Path) -> std::io::Result<String> {
    let (mut file, mut bytes) = (File::open(log)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(BYTES_READ)))?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
