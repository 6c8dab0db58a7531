//! Everything that a worker keeps on disk, bounded in size and shared safely between processes.
//!
//! An entry is a folder. It is complete once its manifest exists, so one that a killed process left
//! half made is never used. Whoever uses an entry holds its lock, and only unlocked entries are evicted.

mod entry;
mod lock;
#[cfg(test)]
mod tests;

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde::Serialize;

pub use entry::{Draft, Entry, Manifest, Scratch, StoredBuild};
use entry::{MANIFEST, read_manifest};
pub use lock::Access;
use lock::{Lock, Watch};

/// How often a waiter tries a lock again.
pub(crate) const RETRY_PAUSE: Duration = Duration::from_millis(10);

#[derive(Debug, Clone)]
pub struct Cache {
    entries: PathBuf,
    locks: PathBuf,
    pub limit_bytes: u64,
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
            if listing.manifest.is_none() && entry.manifest().is_some() {
                continue;
            }
            match entry.remove_with_lock() {
                Ok(()) => freed += size(listing),
                // The build of a stopped worker may still be writing to it.
                Err(error) if listing.manifest.is_none() => tracing::warn!("{error:#}"),
                Err(error) => return Err(error),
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

fn scratch_name() -> String {
    format!("scratch-{:032x}", rand::random::<u128>())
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
