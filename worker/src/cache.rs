//! Everything that a worker keeps on disk, bounded in size and shared safely between processes.
//!
//! An entry is a folder. It is complete once its manifest exists, so one that a killed process left
//! half made is never used. Whoever uses an entry holds its lock, and only unlocked entries are evicted.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use bisectrix_engine::task::Built;
use serde::{Deserialize, Serialize};

use crate::files::{disk_usage, remove_tree};

const MANIFEST: &str = "manifest.json";

#[derive(Debug, Clone)]
pub struct Cache {
    entries: PathBuf,
    locks: PathBuf,
    pub limit_bytes: u64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Access {
    Shared,
    Exclusive,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub label: String,
    pub bytes: u64,
    pub build: Option<StoredBuild>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredBuild {
    /// Builds of one family differ only in their revision.
    pub family: String,
    pub revision: String,
    pub built: Built,
}

pub struct Listing {
    pub name: String,
    pub manifest: Option<Manifest>,
    pub used: SystemTime,
}

pub struct Entry {
    pub path: PathBuf,
    _lock: File,
}

/// A folder that is removed when dropped, or by the next trim if the process is killed first.
pub struct Scratch(Option<Entry>);

/// A name for a cache entry, from everything that makes it what it is.
pub fn key_of(inputs: &impl Serialize) -> String {
    blake3::hash(&serde_json::to_vec(inputs).unwrap_or_default()).to_hex()[..32].to_owned()
}

impl Cache {
    pub fn open(folder: &Path, limit_bytes: u64) -> Result<Self> {
        let cache = Cache { entries: folder.join("store"), locks: folder.join("locks"), limit_bytes };
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}; set BISECTRIX_HOME", folder.display()))?;
        for folder in [&cache.entries, &cache.locks] {
            let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
            made.with_context(|| format!("cannot create {}; set BISECTRIX_HOME", folder.display()))?;
        }
        Ok(cache)
    }

    pub fn folder(&self) -> &Path {
        &self.entries
    }

    /// Waits for the lock of `name`, which need not exist as a folder.
    pub async fn lock(&self, name: &str, access: Access) -> Result<Entry> {
        loop {
            if let Some(entry) = self.try_lock(name, access)? {
                return Ok(entry);
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    pub fn try_lock(&self, name: &str, access: Access) -> Result<Option<Entry>> {
        let path = self.locks.join(name);
        let lock = File::create(&path).with_context(|| format!("cannot create {}", path.display()))?;
        match if access == Access::Shared { lock.try_lock_shared() } else { lock.try_lock() } {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => {
                return Err(error).with_context(|| format!("cannot lock {}", path.display()));
            }
        }
        // An eviction may have removed this lock's file while it was being opened.
        let is_current = fs::metadata(&path).ok().map(|now| now.ino()) == Some(lock.metadata()?.ino());
        Ok(is_current.then(|| Entry { path: self.entries.join(name), _lock: lock }))
    }

    /// A measurement holds the machine alone. Passing a turnstile first keeps it from being starved.
    pub async fn lock_machine(&self, access: Access) -> Result<Entry> {
        let _turnstile = self.lock("turnstile", Access::Exclusive).await?;
        self.lock("machine", access).await
    }

    pub async fn scratch(&self) -> Result<Scratch> {
        let entry = self.lock(&format!("scratch-{:032x}", rand::random::<u128>()), Access::Exclusive).await?;
        fs::create_dir(&entry.path).with_context(|| format!("cannot create {}", entry.path.display()))?;
        Ok(Scratch(Some(entry)))
    }

    /// Least recently used first.
    pub fn list(&self) -> Vec<Listing> {
        let listing = |folder: fs::DirEntry| {
            let used = fs::metadata(folder.path().join(MANIFEST)).and_then(|manifest| manifest.modified());
            let name = folder.file_name().to_string_lossy().into_owned();
            Listing { name, manifest: read_manifest(&folder.path()), used: used.unwrap_or(SystemTime::UNIX_EPOCH) }
        };
        let mut listings: Vec<Listing> =
            fs::read_dir(&self.entries).into_iter().flatten().flatten().map(listing).collect();
        listings.sort_by_key(|listing| listing.used);
        listings
    }

    /// Evicts down to `limit_bytes`, sparing what is in use or was in the last `grace`. Returns the bytes freed.
    pub fn trim_to(&self, limit_bytes: u64, grace: Duration) -> Result<u64> {
        let size = |listing: &Listing| listing.manifest.as_ref().map_or(0, |manifest| manifest.bytes);
        let listings = self.list();
        let (total, mut freed) = (listings.iter().map(size).sum::<u64>(), 0);
        for listing in &listings {
            let is_surplus = total - freed > limit_bytes && listing.used.elapsed().unwrap_or_default() >= grace;
            if !is_surplus && listing.manifest.is_some() {
                continue;
            }
            let Some(entry) = self.try_lock(&listing.name, Access::Exclusive)? else { continue };
            // It may have been completed since it was listed.
            if listing.manifest.is_some() || entry.manifest().is_none() {
                entry.remove()?;
                fs::remove_file(self.locks.join(&listing.name))?;
                freed += size(listing);
            }
        }
        Ok(freed)
    }

    /// A build that was just made is about to be run, so it gets a moment's grace.
    pub async fn trim(&self) -> Result<u64> {
        let cache = self.clone();
        tokio::task::spawn_blocking(move || cache.trim_to(cache.limit_bytes, Duration::from_secs(5))).await?
    }
}

fn read_manifest(folder: &Path) -> Option<Manifest> {
    serde_json::from_slice(&fs::read(folder.join(MANIFEST)).ok()?).ok()
}

impl Entry {
    pub fn manifest(&self) -> Option<Manifest> {
        read_manifest(&self.path)
    }

    pub fn mark_used(&self) {
        let _ = File::open(self.path.join(MANIFEST)).and_then(|manifest| manifest.set_modified(SystemTime::now()));
    }

    /// Takes the manifest first, so that an interrupted removal leaves nothing that looks whole.
    pub fn remove(&self) -> Result<()> {
        self.reopen();
        remove_tree(&self.path).with_context(|| format!("cannot remove {}", self.path.display()))
    }

    /// Marks the entry as incomplete.
    pub fn reopen(&self) {
        let _ = fs::remove_file(self.path.join(MANIFEST));
    }

    pub async fn complete(&self, label: String, build: Option<StoredBuild>) -> Result<()> {
        let path = self.path.clone();
        tokio::task::spawn_blocking(move || {
            let mut file = tempfile::NamedTempFile::new_in(&path)?;
            serde_json::to_writer(&mut file, &Manifest { label, bytes: disk_usage(&path), build })?;
            file.persist(path.join(MANIFEST))?;
            Ok(())
        })
        .await?
    }
}

impl Scratch {
    pub fn path(&self) -> &Path {
        self.0.as_ref().map_or(Path::new(""), |entry| &entry.path)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let Some(entry) = self.0.take() else { return };
        // A work tree can take seconds to remove, and no task should wait for that.
        tokio::task::spawn_blocking(move || {
            if let (Ok(()), Some(root), Some(name)) =
                (entry.remove(), entry.path.ancestors().nth(2), entry.path.file_name())
            {
                let _ = fs::remove_file(root.join("locks").join(name));
            }
        });
    }
}
