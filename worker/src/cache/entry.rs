//! One folder of the cache, with its lock held.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use bisectrix_engine::task::Built;
use nix::unistd::syncfs;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use super::lock::Lock;
use super::usage::{self, MANIFEST};
use crate::files::{Footprint, content_hash, remove_tree, seal};
use crate::host::require_free_disk;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub label: String,
    /// With the files that it shares with other entries.
    pub bytes: u64,
    pub build: Option<StoredBuild>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredBuild {
    /// Builds of one family differ only in their revision.
    pub family: String,
    pub revision: String,
    pub built: Built,
    /// The [`content_hash`] of its files. Absent if an earlier release stored it.
    #[serde(default)]
    pub content: Option<String>,
}

pub struct Entry {
    pub path: PathBuf,
    pub(super) lock: Lock,
}

/// A folder that is removed when dropped, or by the next trim if the process is killed first.
pub struct Scratch(pub(super) Option<Entry>);

pub fn read_manifest(folder: &Path) -> Option<Manifest> {
    serde_json::from_slice(&fs::read(folder.join(MANIFEST)).ok()?).ok()
}

impl Entry {
    pub fn manifest(&self) -> Option<Manifest> {
        read_manifest(&self.path)
    }

    pub fn mark_used(&self) {
        let _ = File::open(self.path.join(MANIFEST)).and_then(|manifest| manifest.set_modified(SystemTime::now()));
    }

    /// Fails if another process has taken the entry over, so that what was seen in it cannot be trusted.
    pub fn require_held(&self) -> Result<()> {
        self.lock.require_held()
    }

    /// Marks the entry as incomplete.
    pub fn reopen(&self) {
        let _ = fs::remove_file(self.path.join(MANIFEST));
    }

    /// Takes the manifest first, so that an interrupted removal leaves nothing that looks whole. It blocks.
    pub fn remove(&self) -> Result<()> {
        self.require_held()?;
        self.reopen();
        remove_tree(&self.path).with_context(|| format!("cannot remove {}", self.path.display()))
    }

    /// As [`Entry::remove`], without holding up other tasks. The lock is held until that is done, even if this is dropped.
    pub async fn emptied(self) -> Result<Entry> {
        spawn_blocking(move || self.remove().map(|()| self)).await?
    }

    /// As [`Entry::remove`], and its lock's file goes too.
    pub(super) fn remove_with_lock(self) -> Result<()> {
        self.remove()?;
        self.require_held()?;
        Ok(fs::remove_file(&self.lock.path)?)
    }

    pub async fn complete(&self, label: String, build: Option<StoredBuild>) -> Result<()> {
        let path = self.path.clone();
        let footprint = spawn_blocking(move || usage::measure(&path)).await?;
        self.describe(label, build, &footprint).map(drop)
    }

    pub(super) fn describe(&self, label: String, build: Option<StoredBuild>, size: &Footprint) -> Result<Manifest> {
        let manifest = Manifest { label, bytes: size.bytes(), build };
        self.require_held()?;
        usage::record(&self.path, size, manifest.bytes)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
        serde_json::to_writer(&mut file, &manifest)?;
        // A takeover after this check moves the folder away with the file in it, so the rename then fails.
        self.require_held()?;
        file.persist(self.path.join(MANIFEST))?;
        Ok(manifest)
    }
}

/// A folder that is filled apart from its entry, and then moved in. If the entry is taken over meanwhile, whatever
/// is still writing to the folder cannot reach the new owner's.
pub struct Draft<'a> {
    pub folder: PathBuf,
    pub(super) entry: &'a Entry,
    pub(super) destination: PathBuf,
    pub(super) _scratch: Option<Scratch>,
}

impl Draft<'_> {
    /// Makes its files plain and readable, and moves them into the entry. Returns their [`content_hash`].
    pub async fn publish(self) -> Result<String> {
        let folder = self.folder.clone();
        let sealed = spawn_blocking(move || seal(&folder).and_then(|()| content_hash(&folder))).await?;
        let content = sealed.with_context(|| format!("cannot store {}", self.folder.display()))?;
        // A script that ignored a full disk may have left half of its files behind.
        require_free_disk(&self.folder)?;
        self.entry.require_held()?;
        fs::create_dir_all(&self.entry.path)?;
        fs::rename(&self.folder, &self.destination)?;
        // The files reach the disk before the manifest does, so a power cut leaves them whole or incomplete.
        let stored = File::open(&self.destination)?;
        spawn_blocking(move || syncfs(&stored)).await?.context("cannot write the cache to its disk")?;
        Ok(content)
    }
}

impl Scratch {
    pub fn path(&self) -> &Path {
        self.0.as_ref().map_or(Path::new(""), |entry| &entry.path)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // A work tree can take seconds to remove, and no task should wait for that.
        if let Some(entry) = self.0.take() {
            spawn_blocking(move || entry.remove_with_lock());
        }
    }
}
