//! The git checkout that the user is in. It is only ever read.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use bisectrix_engine::refuse;

pub struct Checkout {
    pub top: PathBuf,
    /// The user's folder within it, which the command starts in.
    pub start: String,
    pub home: Option<PathBuf>,
}

impl Checkout {
    pub fn find() -> Result<Self> {
        let found = git(Path::new(".")).args(["rev-parse", "--show-toplevel", "--show-prefix"]).output();
        let found = found.context("cannot run git; install it")?;
        let text = String::from_utf8_lossy(&found.stdout);
        let Some((top, start)) = text.split_once('\n').filter(|_| found.status.success()) else {
            refuse!("`bisectrix here` must start in a git checkout\n{}", String::from_utf8_lossy(&found.stderr).trim());
        };
        let home = dirs::home_dir().and_then(|home| home.canonicalize().ok()).filter(|home| home.parent().is_some());
        Ok(Checkout { top: top.into(), start: start.trim_end_matches('\n').to_owned(), home })
    }

    pub fn current_folder(&self) -> PathBuf {
        self.top.join(&self.start)
    }

    /// Names such as `@{1}` and `ORIG_HEAD` mean something only in the checkout itself.
    pub fn commit(&self, name: &str) -> Option<String> {
        let wanted = format!("{}^{{commit}}", name.trim());
        let found = git(&self.top).args(["rev-parse", "--verify", "-q", "--end-of-options", &wanted]).output().ok()?;
        found.status.success().then(|| String::from_utf8_lossy(&found.stdout).trim().to_owned())
    }

    /// False only if the revision is known, and has nothing at the path or at a submodule or link on the way to it.
    pub fn may_have(&self, revision: &str, path: &Path) -> bool {
        let Some(commit) = self.commit(revision) else { return true };
        let mut parts = path.ancestors().filter_map(Path::to_str).filter(|part| !part.is_empty());
        parts.any(|part| {
            let listed = git(&self.top).args(["ls-tree", &commit, "--", part]).output();
            listed.map_or(true, |entry| !entry.stdout.is_empty() && !entry.stdout.starts_with(b"040000"))
        })
    }

    /// The files that `git ls-files` or `git diff` lists with these arguments.
    pub fn list(&self, arguments: &[&str]) -> Result<Vec<PathBuf>> {
        let listed = git(&self.top).arg(arguments[0]).arg("-z").args(&arguments[1..]).output()?;
        if !listed.status.success() {
            refuse!("git {} failed: {}", arguments[0], String::from_utf8_lossy(&listed.stderr).trim());
        }
        let names = listed.stdout.split(|&byte| byte == 0).filter(|name| !name.is_empty());
        Ok(names.map(|name| self.top.join(OsStr::from_bytes(name))).collect())
    }

    /// As the user would type it here.
    pub fn typed(&self, path: &Path) -> String {
        let shortest = path.strip_prefix(self.current_folder()).unwrap_or(path);
        bisectrix_engine::export::shell_line([shortest.to_string_lossy().as_ref()])
    }
}

fn git(folder: &Path) -> Command {
    let mut git = Command::new("git");
    // Or else `git diff` would write to the index.
    git.current_dir(folder).args(["--no-optional-locks", "-c", "diff.autoRefreshIndex=false"]);
    git
}
