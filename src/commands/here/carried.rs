//! Copies the files that a command needs and no commit has. `git bisect` would leave them in the work tree.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use bisectrix_engine::refuse;
use bisectrix_worker::Settings;
use bisectrix_worker::sandbox::{Mount, is_shown};
use bisectrix_worker::user_checkout::{ADDED, FOR_BUILD, FOR_RUN, REPLACING};
use tempfile::TempDir;

use super::checkout::Checkout;
use super::named::{Named, resolve};

/// Of the untracked files that nothing names.
const MOST_FILES: usize = 5000;
const MOST_BYTES: u64 = 200 << 20;
const MOST_NAMES_IN_A_NOTE: usize = 5;

pub struct Carried {
    copies: TempDir,
    /// Scripts, and files in the command's own words, from outside the checkout.
    pub outside: Vec<Mount>,
    /// The originals of the copies that a run has.
    pub paths: BTreeSet<PathBuf>,
    pub notes: Vec<String>,
}

struct WorkTree {
    tracked: BTreeSet<PathBuf>,
    changed: BTreeSet<PathBuf>,
    untracked: BTreeSet<PathBuf>,
}

impl Carried {
    /// `named` is what the build and the command name. `asked` are the files of `--file`.
    pub fn gather(checkout: &Checkout, named: [&Named; 2], asked: &[PathBuf], settings: &Settings) -> Result<Self> {
        let copies = tempfile::tempdir()?;
        fs::set_permissions(copies.path(), Permissions::from_mode(0o755))?;
        let mut carried = Carried { copies, outside: Vec::new(), paths: BTreeSet::new(), notes: Vec::new() };
        let is_elsewhere =
            |path: &PathBuf| {
                settings.mounts.iter().chain(&settings.private).any(|folder| {
                    path.starts_with(folder) && folder.starts_with(&checkout.top) && *folder != checkout.top
                })
            };
        let tree = WorkTree::of(checkout)?;
        let asked = files_in(asked, checkout)?;

        let mut unnamed: Vec<&PathBuf> =
            tree.untracked.iter().filter(|path| !is_elsewhere(path) && !path.is_dir()).collect();
        let bytes =
            || unnamed.iter().filter_map(|path| path.symlink_metadata().ok()).map(|file| file.len()).sum::<u64>();
        if unnamed.len() > MOST_FILES || bytes() > MOST_BYTES {
            let note = format!(
                "The untracked files are over {MOST_FILES} or {} MiB, so the command has only those that it names. Give it others with --file.",
                MOST_BYTES >> 20
            );
            carried.notes.push(note);
            unnamed.clear();
        }
        // A program that was compiled here belongs to one revision.
        unnamed.retain(|path| !is_compiled(path));

        let mut replaced = BTreeSet::new();
        for (purpose, named, unnamed) in [(FOR_BUILD, named[0], &[][..]), (FOR_RUN, named[1], &unnamed[..])] {
            let in_checkout = named.paths.iter().chain(&named.needed).filter(|path| path.starts_with(&checkout.top));
            let files: BTreeSet<&PathBuf> = in_checkout.filter(|path| path.is_file() && !is_elsewhere(path)).collect();
            // The script that is started may be younger than some revisions. Any other tracked file is under test.
            let is_added = |path: &&PathBuf| {
                named.script.as_ref() == Some(*path) && !is_compiled(path)
                    || tree.untracked.contains(*path)
                    || named.needed.contains(*path) && !tree.tracked.contains(*path) && !is_compiled(path)
            };
            let added = files.iter().copied().filter(is_added).chain(unnamed.iter().copied());
            let edited_script = named.script.iter().filter(|script| tree.changed.contains(*script));
            let replacing: BTreeSet<&PathBuf> = edited_script.chain(&asked).collect();
            carried.copy(checkout, purpose, ADDED, added.collect())?;
            carried.copy(checkout, purpose, REPLACING, replacing.clone())?;
            replaced.extend(replacing);
            if !settings.no_sandbox {
                let is_hidden = |path: &&PathBuf| !path.starts_with(&checkout.top) && !is_shown(path, &settings.mounts);
                named.needed.iter().filter(is_hidden).try_for_each(|path| carried.copy_outside(path, purpose))?;
            }
        }
        let left_out: Vec<String> =
            tree.changed.iter().filter(|path| !replaced.contains(path)).map(|path| checkout.typed(path)).collect();
        if !left_out.is_empty() {
            let more = left_out.get(MOST_NAMES_IN_A_NOTE).map_or("", |_| " and others");
            let names = left_out[..left_out.len().min(MOST_NAMES_IN_A_NOTE)].join(", ");
            let note =
                format!("Your uncommitted changes to {names}{more} are not used. --file uses a file as it is now.");
            carried.notes.push(note);
        }
        Ok(carried)
    }

    pub fn folder(&self) -> &Path {
        self.copies.path()
    }

    fn copy(&mut self, checkout: &Checkout, purpose: &str, kind: &str, paths: BTreeSet<&PathBuf>) -> Result<()> {
        let folder = self.folder().join(purpose).join(kind);
        fs::create_dir_all(&folder)?;
        for path in paths {
            let copy = folder.join(path.strip_prefix(&checkout.top)?);
            fs::create_dir_all(copy.parent().unwrap_or(&folder))?;
            match path.read_link().ok().filter(|target| target.is_relative()) {
                Some(target) => symlink(target, copy)?,
                None if path.is_file() => copy_file(path, &copy)?,
                None => continue,
            }
            self.paths.insert(path.clone());
        }
        Ok(())
    }

    fn copy_outside(&mut self, path: &Path, purpose: &str) -> Result<()> {
        if self.paths.insert(path.to_owned()) {
            let copy = self.folder().join(purpose).join(format!("outside-{}", self.outside.len()));
            copy_file(path, &copy)?;
            self.outside.push(Mount { host: copy, inside: path.to_owned(), writable: false });
        }
        Ok(())
    }
}

impl WorkTree {
    fn of(checkout: &Checkout) -> Result<Self> {
        let list = |arguments: &[&str]| checkout.list(arguments).map(BTreeSet::from_iter);
        let mut untracked = list(&["ls-files", "--others", "--exclude-standard"])?;
        let mut changed = list(&["ls-files", "--modified"])?;
        changed.extend(list(&["diff", "--cached", "--name-only"])?);
        // A file that is only staged is in no commit either.
        let staged = list(&["diff", "--cached", "--name-only", "--no-renames", "--diff-filter=A"])?;
        changed.retain(|path| path.is_file() && !staged.contains(path));
        untracked.extend(staged);
        Ok(WorkTree { tracked: list(&["ls-files"])?, changed, untracked })
    }
}

fn files_in(asked: &[PathBuf], checkout: &Checkout) -> Result<BTreeSet<PathBuf>> {
    let mut files = BTreeSet::new();
    for typed in asked {
        let path = resolve(&typed.to_string_lossy(), &checkout.current_folder(), checkout);
        if !path.exists() {
            refuse!("--file {}: there is no such file or folder", typed.display());
        }
        if !path.starts_with(&checkout.top) {
            refuse!("--file {0}: it is outside the checkout; use --mount {0}", typed.display());
        }
        for entry in walkdir::WalkDir::new(path).into_iter().filter_entry(|entry| entry.file_name() != ".git") {
            files.extend(Some(entry?).filter(|entry| !entry.file_type().is_dir()).map(|entry| entry.into_path()));
        }
    }
    Ok(files)
}

/// The copy is older than any source, so that `make` never takes it for up to date.
fn copy_file(path: &Path, copy: &Path) -> Result<()> {
    const IN_1990: Duration = Duration::from_secs(20 * 366 * 86_400);
    fs::copy(path, copy).with_context(|| format!("cannot copy {}", path.display()))?;
    let is_executable = copy.metadata()?.permissions().mode() & 0o111 != 0;
    fs::set_permissions(copy, Permissions::from_mode(if is_executable { 0o755 } else { 0o644 }))?;
    Ok(File::open(copy)?.set_modified(SystemTime::UNIX_EPOCH + IN_1990)?)
}

fn is_compiled(path: &Path) -> bool {
    let mut start = [0; 4];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && [b"\x7fELF", b"!<ar"].contains(&&start)
}
