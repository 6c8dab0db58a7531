//! Everything that a worker keeps on disk, bounded in size and shared safely between processes.
//!
//! An entry is a folder. It is complete once its manifest exists, so one that a killed process left
//! half made is never used. Whoever uses an entry holds its lock, and only unlocked entries are evicted.
//! Between its tasks, a job keeps what it needs by a [`Claim`].

mod claim;
mod entry;
mod evict;
mod lock;
#[cfg(test)]
mod tests;
mod usage;

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde::Serialize;

pub use claim::{Claim, revisions_of};
use entry::read_manifest;
pub use entry::{Draft, Entry, Manifest, Scratch, StoredBuild};
use evict::Shortages;
pub use evict::{Claims, Shortage};
pub use lock::Access;
use lock::{Lock, Watch};
use usage::MANIFEST;

/// The entry that holds conda-forge's index and its unpacked packages.
pub(crate) const CONDA: &str = "conda";
const SCRATCH: &str = "scratch-";
/// How often a waiter tries a lock again.
pub(crate) const RETRY_PAUSE: Duration = Duration::from_millis(10);

#[derive(Debug, Clone)]
pub struct Cache {
    entries: PathBuf,
    locks: PathBuf,
    pub limit_bytes: u64,
    shortages: Arc<Mutex<Shortages>>,
}

pub struct Listing {
    pub name: String,
    pub manifest: Option<Manifest>,
    pub used: SystemTime,
}

pub enum Lookup {
    /// Held shared.
    Complete(Entry),
    /// Held alone and empty, for the caller to fill and complete.
    Missing(Entry),
}

/// Tries one lock again and again.
pub struct Waiter<'a> {
    cache: &'a Cache,
    name: String,
    watch: Watch,
}

/// A name for a cache entry, from everything that makes it what it is.
pub fn key_of(inputs: &impl Serialize) -> String {
    blake3::hash(&serde_json::to_vec(inputs).unwrap_or_default()).to_hex()[..32].to_owned()
}

impl Cache {
    pub fn open(folder: &Path, limit_bytes: u64) -> Result<Self> {
        let (entries, locks) = (folder.join("store"), folder.join("locks"));
        let cache = Cache { entries, locks, limit_bytes, shortages: Arc::default() };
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
        let mut waiter = self.waiter(name);
        loop {
            if let Some(entry) = waiter.try_lock(access)? {
                return Ok(entry);
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    /// Waits until the entry is complete, or until no one else is making it.
    pub async fn find_or_claim(&self, name: &str) -> Result<Lookup> {
        let mut waiter = self.waiter(name);
        loop {
            if let Some(entry) = self.try_lock(name, Access::Shared)?.filter(|entry| entry.manifest().is_some()) {
                entry.mark_used();
                return Ok(Lookup::Complete(entry));
            }
            if let Some(entry) = waiter.try_lock(Access::Exclusive)?.filter(|entry| entry.manifest().is_none()) {
                return Ok(Lookup::Missing(entry.emptied().await?));
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    pub fn try_lock(&self, name: &str, access: Access) -> Result<Option<Entry>> {
        claim::note_use(name);
        Ok(Lock::try_new(&self.locks.join(name), access)?.map(|lock| Entry { path: self.entries.join(name), lock }))
    }

    pub fn waiter(&self, name: &str) -> Waiter<'_> {
        Waiter { cache: self, name: name.to_owned(), watch: Watch::new(self.locks.join(name)) }
    }

    /// A measurement holds the machine alone. While it waits it holds a second lock, so that no new task gets ahead.
    pub async fn lock_machine(&self, access: Access) -> Result<Entry> {
        let _turnstile = self.lock("turnstile", Access::Exclusive).await?;
        self.lock("machine", access).await
    }

    pub async fn scratch(&self) -> Result<Scratch> {
        let entry = self.lock(&scratch_name(), Access::Exclusive).await?;
        fs::create_dir(&entry.path).with_context(|| format!("cannot create {}", entry.path.display()))?;
        Ok(Scratch(Some(entry)))
    }

    /// What will be the entry's folder `name`.
    pub async fn draft<'a>(&self, entry: &'a Entry, name: &str) -> Result<Draft<'a>> {
        let scratch = self.scratch().await?;
        Ok(Draft {
            folder: scratch.path().join(name),
            entry,
            destination: entry.path.join(name),
            _scratch: Some(scratch),
        })
    }

    /// As [`Cache::draft`], but at its final path from the start.
    pub fn draft_in_place<'a>(&self, entry: &'a Entry, name: &str) -> Draft<'a> {
        Draft { folder: entry.path.join(name), entry, destination: entry.path.join(name), _scratch: None }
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

    /// What `du` would say, work in progress included. It walks the whole cache, and blocks.
    pub fn bytes_on_disk(&self) -> u64 {
        crate::files::disk_usage(&self.entries)
    }
}

fn scratch_name() -> String {
    format!("{SCRATCH}{:032x}", rand::random::<u128>())
}

impl Waiter<'_> {
    /// As [`Cache::try_lock`], but in the end it takes the lock from a holder that has stopped.
    pub fn try_lock(&mut self, access: Access) -> Result<Option<Entry>> {
        if let Some(entry) = self.cache.try_lock(&self.name, access)? {
            return Ok(Some(entry));
        }
        let entries = &self.cache.entries;
        self.watch.take_over_if_silent(|| {
            // Removing it would take long, so it is left to the next trim.
            let folder = entries.join(&self.name);
            if folder.exists() && read_manifest(&folder).is_none() {
                fs::rename(folder, entries.join(scratch_name()))?;
            }
            Ok(())
        })?;
        Ok(None)
    }
}
