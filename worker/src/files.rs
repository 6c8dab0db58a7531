//! Walks over trees that untrusted code has written. None of them follows a link.

use std::collections::HashMap;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bisectrix_engine::job::check_file_name;
use nix::unistd::{getegid, geteuid};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

/// The disk that a tree takes. A file with several names counts once.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Footprint {
    /// Of the files that have all their names in the tree.
    pub own_bytes: u64,
    /// The inode and the bytes of each of the others.
    pub linked: Vec<(u64, u64)>,
}

impl Footprint {
    pub fn of(folder: &Path, left_out: &[PathBuf]) -> Self {
        let (mut own_bytes, mut names_to_come) = (0, HashMap::new());
        let entries = WalkDir::new(folder).into_iter().flatten();
        let counted = entries.filter(|entry| left_out.iter().all(|path| path != entry.path()));
        for file in counted.filter_map(|entry| entry.metadata().ok()) {
            if file.is_dir() || file.nlink() <= 1 {
                own_bytes += file.blocks() * 512;
            } else {
                let (names, _) = names_to_come.entry(file.ino()).or_insert((file.nlink(), file.blocks() * 512));
                *names = names.saturating_sub(1);
            }
        }
        let mut linked = Vec::new();
        for (inode, (names, bytes)) in names_to_come {
            if names == 0 { own_bytes += bytes } else { linked.push((inode, bytes)) }
        }
        Footprint { own_bytes, linked }
    }

    pub fn bytes(&self) -> u64 {
        self.own_bytes + self.linked.iter().map(|(_, bytes)| bytes).sum::<u64>()
    }
}

pub fn disk_usage(folder: &Path) -> u64 {
    Footprint::of(folder, &[]).bytes()
}

/// Covers every name, link, file's bytes, and whether it can be executed. It is stored, so it must never change.
pub fn content_hash(folder: &Path) -> io::Result<String> {
    let mut all = blake3::Hasher::new();
    for entry in WalkDir::new(folder).sort_by_file_name() {
        let entry = entry?;
        let (path, metadata) = (entry.path(), entry.metadata()?);
        let mut own = blake3::Hasher::new();
        if metadata.is_symlink() {
            own.update(b"link").update(fs::read_link(path)?.as_os_str().as_bytes());
        } else if metadata.is_file() {
            own.update(if metadata.mode() & 0o111 == 0 { b"file" } else { b"tool" })
                .update_reader(File::open(path)?)?;
        }
        let name = path.strip_prefix(folder).unwrap_or(path);
        all.update(name.as_os_str().as_bytes()).update(&[0]).update(own.finalize().as_bytes());
    }
    Ok(all.finalize().to_hex().to_string())
}

/// Removes a tree even where a build has made its folders read-only.
pub fn remove_tree(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            open_folders(folder)?;
            fs::remove_dir_all(folder)
        }
        result => result,
    }
}

/// As [`remove_tree`], without holding up other tasks.
pub async fn remove_tree_in_background(folder: &Path) -> Result<()> {
    let owned = folder.to_owned();
    let removed = tokio::task::spawn_blocking(move || remove_tree(&owned)).await?;
    removed.with_context(|| format!("cannot remove {}", folder.display()))
}

fn open_folders(root: &Path) -> io::Result<()> {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            }
        }
    }
    Ok(())
}

/// Takes a finished prefix from the build's user, and makes it plain files that any run can read.
pub fn seal(prefix: &Path) -> io::Result<()> {
    open_folders(prefix)?;
    for entry in WalkDir::new(prefix) {
        let entry = entry?;
        let (path, metadata) = (entry.path(), entry.metadata()?);
        if metadata.uid() != geteuid().as_raw() {
            lchown(path, Some(geteuid().as_raw()), Some(getegid().as_raw()))?;
        }
        let mode = if metadata.mode() & 0o111 == 0 { 0o644 } else { 0o755 };
        if metadata.is_file() && metadata.mode() & 0o7777 != mode {
            fs::set_permissions(path, Permissions::from_mode(mode))?;
        } else if !metadata.is_file() && !metadata.is_dir() && !metadata.is_symlink() {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

/// Writes files, all executable, into a new folder that belongs to `owner`.
pub fn write_folder<'a, Bytes: AsRef<[u8]>>(
    folder: &Path,
    files: impl IntoIterator<Item = (&'a str, Bytes)>,
    owner: Option<u32>,
) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    for (name, bytes) in files {
        check_file_name(name)?;
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(&path, bytes).with_context(|| format!("cannot write {}", path.display()))?;
    }
    for entry in WalkDir::new(folder) {
        let entry = entry?;
        fs::set_permissions(entry.path(), Permissions::from_mode(0o755))?;
        lchown(entry.path(), owner, owner)?;
    }
    Ok(())
}

/// Makes sure that a folder exists and belongs to `owner`, without looking inside.
pub fn own_folder(folder: &Path, owner: Option<u32>) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    fs::set_permissions(folder, Permissions::from_mode(0o755))?;
    Ok(lchown(folder, owner, owner)?)
}
