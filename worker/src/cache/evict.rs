//! Keeps the cache to its size and the disk from filling, by evicting what is cheapest to get again.

use std::fmt;
use std::fs;
use std::sync::PoisonError;
use std::time::Duration;

use anyhow::Result;
use bisectrix_engine::task::is_hash;
use bytesize::ByteSize;
use tokio::task::spawn_blocking;

use super::usage::{self, Usage};
use super::{Access, CONDA, Cache, Listing, scratch_name};
use crate::host::free_disk_bytes;

/// What has not been used for this long goes first, whatever it cost.
const STALE_AFTER: Duration = Duration::from_secs(30 * 86_400);
/// This much of the disk is left free for work in progress, or a twentieth of a small one.
const RESERVE_BYTES: u64 = 1 << 30;
/// A build that leaves less than this free is taken to have met a full disk.
const MARGIN_BYTES: u64 = 16 << 20;

/// In the order of eviction.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Cost {
    Stale,
    Downloaded,
    Installed,
    Compiled,
}

impl Cost {
    fn of(Listing { name, manifest, used }: &Listing) -> Cost {
        if used.elapsed().is_ok_and(|idle| idle > STALE_AFTER) {
            return Cost::Stale;
        }
        if let Some(build) = manifest.as_ref().and_then(|manifest| manifest.build.as_ref()) {
            let is_commit = build.revision.split(' ').next().is_some_and(is_hash);
            return if is_commit && !build.built.prebuilt { Cost::Compiled } else { Cost::Installed };
        }
        match name.split('-').next() {
            Some(CONDA | "git") => Cost::Downloaded,
            Some("tree") => Cost::Compiled,
            _ => Cost::Installed,
        }
    }
}

/// Running jobs need more than the cache can give them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shortage {
    Size { needed: u64, limit: u64 },
    Disk { free: u64, needed: u64 },
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Shortage::Size { needed, limit } => write!(
                f,
                "The cache is too small: running jobs need {}, and its size is {}. It goes over that while they run; \
                 raise --cache-size or BISECTRIX_CACHE_SIZE.",
                ByteSize(needed),
                ByteSize(limit)
            ),
            Shortage::Disk { free, needed } => write!(
                f,
                "The cache's disk is too small: {} is free and the next build needs about {}, so builds that a job \
                 still needs are evicted and made again. Free some space, or move BISECTRIX_HOME.",
                ByteSize(free),
                ByteSize(needed)
            ),
        }
    }
}

/// So that a shortage is not told again after every task.
#[derive(Debug, Default)]
pub struct Shortages {
    untold: Vec<Shortage>,
    most_needed: u64,
    of_disk: bool,
}

/// Whether entries that running jobs have claimed may go. One that a task is using never does.
#[derive(Clone, Copy, PartialEq)]
pub enum Claims {
    Spare,
    Ignore,
}

impl Cache {
    /// Evicts down to the cache's size, and further if the disk is nearly full.
    pub async fn trim(&self) -> Result<()> {
        self.in_turn(|cache| cache.trim_leaving(0)).await
    }

    /// As [`Cache::trim`], before a build that is taken to be as large as the largest of its family. If the disk cannot
    /// hold it beside the ones that jobs need, those go too: making one again is better than failing.
    pub async fn make_room_for(&self, family: &str) -> Result<()> {
        let family = family.to_owned();
        self.in_turn(move |cache| {
            let size_if_kin = |listing: &Listing| {
                let manifest = listing.manifest.as_ref()?;
                (manifest.build.as_ref()?.family == family).then_some(manifest.bytes)
            };
            let coming = cache.list().iter().filter_map(size_if_kin).max().unwrap_or(0);
            let needed = coming + MARGIN_BYTES;
            cache.trim_leaving(needed)?;
            for listing in cache.list().iter().filter(|listing| size_if_kin(listing).is_some()) {
                let free = free_disk_bytes(&cache.entries)?;
                if free < needed && cache.evict(&listing.name, Claims::Ignore)? {
                    cache.note(Shortage::Disk { free, needed });
                }
            }
            Ok(())
        })
        .await
    }

    /// Two trims at once would each evict the whole excess.
    async fn in_turn(&self, work: impl FnOnce(&Cache) -> Result<()> + Send + 'static) -> Result<()> {
        let cache = self.clone();
        spawn_blocking(move || cache.remove_leftovers()).await??;
        let (cache, turn) = (self.clone(), self.lock("trim", Access::Exclusive).await?);
        spawn_blocking(move || {
            let _turn = turn;
            work(&cache)
        })
        .await?
    }

    fn trim_leaving(&self, coming_bytes: u64) -> Result<()> {
        let disk = nix::sys::statvfs::statvfs(&self.entries)?;
        let reserve = RESERVE_BYTES.min(disk.blocks() * disk.fragment_size() / 20);
        let lacking = (reserve + coming_bytes).saturating_sub(free_disk_bytes(&self.entries)?);
        let listings = self.list();
        // This counts shared files more than once, so it can only be too high.
        let at_most: u64 = listings.iter().flat_map(|listing| &listing.manifest).map(|manifest| manifest.bytes).sum();
        if lacking == 0 && at_most <= self.limit_bytes {
            return Ok(());
        }
        let mut usage = self.usage(&listings);
        let target = self.limit_bytes.min(usage.bytes.saturating_sub(lacking));
        self.evict_down_to(target, listings, &mut usage, Claims::Spare)?;
        if usage.bytes > self.limit_bytes {
            self.note(Shortage::Size { needed: usage.bytes, limit: self.limit_bytes });
        }
        Ok(())
    }

    /// Evicts down to `limit_bytes`. It blocks.
    pub fn trim_to(&self, limit_bytes: u64, claims: Claims) -> Result<()> {
        self.remove_leftovers()?;
        let listings = self.list();
        let mut usage = self.usage(&listings);
        self.evict_down_to(limit_bytes, listings, &mut usage, claims)
    }

    /// Removes what killed processes left half made, and their claims.
    fn remove_leftovers(&self) -> Result<()> {
        for listing in self.list().iter().filter(|listing| listing.manifest.is_none()) {
            // It may have been completed since it was listed.
            let entry = self.try_lock(&listing.name, Access::Exclusive)?.filter(|entry| entry.manifest().is_none());
            // The build of a stopped worker may still be writing to it.
            if let Some(Err(error)) = entry.map(|entry| entry.remove_with_lock()) {
                tracing::warn!("{error:#}");
            }
        }
        Ok(())
    }

    fn usage(&self, listings: &[Listing]) -> Usage {
        let mut usage = Usage::default();
        for Listing { name, manifest, .. } in listings {
            if let Some(manifest) = manifest {
                usage.add(name, usage::recorded(&self.entries.join(name), manifest.bytes));
            }
        }
        usage
    }

    fn evict_down_to(&self, target: u64, mut listings: Vec<Listing>, usage: &mut Usage, claims: Claims) -> Result<()> {
        listings.retain(|listing| listing.manifest.is_some());
        if usage.bytes > target && listings.iter().any(|listing| listing.name == CONDA) {
            self.evict_conda_packages(usage)?;
        }
        let claimed = self.claimed();
        listings.retain(|listing| claims == Claims::Ignore || !claimed.contains(&listing.name));
        // The sort is stable, so of equals the least recently used stays first.
        listings.sort_by_cached_key(Cost::of);
        for Listing { name, .. } in listings {
            if usage.bytes > target && self.evict(&name, claims)? {
                usage.remove(&name);
            }
        }
        Ok(())
    }

    fn evict(&self, name: &str, claims: Claims) -> Result<bool> {
        let Some(entry) = self.try_lock(name, Access::Exclusive)? else { return Ok(false) };
        // A job may have used it since the claims were read.
        if claims == Claims::Spare && self.claimed().contains(name) {
            return Ok(false);
        }
        entry.remove_with_lock()?;
        Ok(true)
    }

    /// No job needs these once they are installed, and until they go, evicting a prefix that links to them frees
    /// nothing. The channel's index stays, since every install reads it.
    fn evict_conda_packages(&self, usage: &mut Usage) -> Result<()> {
        usage.remove(CONDA);
        // An install that holds them trims when it ends, so no build should go in their place.
        let Some(conda) = self.try_lock(CONDA, Access::Exclusive)? else { return Ok(()) };
        let Some(mut manifest) = conda.manifest() else { return Ok(()) };
        let packages = conda.path.join("packages");
        if packages.exists()
            && let Some(aside) = self.try_lock(&scratch_name(), Access::Exclusive)?
        {
            // Moved first, so that an interrupted removal leaves no half of a package.
            fs::rename(packages, &aside.path)?;
            aside.remove_with_lock()?;
            manifest = conda.describe(manifest.label, None, &usage::measure(&conda.path))?;
        }
        usage.add(CONDA, usage::recorded(&conda.path, manifest.bytes));
        Ok(())
    }

    fn note(&self, shortage: Shortage) {
        let mut all = self.shortages.lock().unwrap_or_else(PoisonError::into_inner);
        match shortage {
            Shortage::Size { needed, .. } if needed > all.most_needed + all.most_needed / 4 => all.most_needed = needed,
            Shortage::Disk { .. } if !all.of_disk => all.of_disk = true,
            _ => return,
        }
        all.untold.push(shortage);
    }

    /// Those that this process has met since it last asked. One comes again only when it is much worse.
    pub fn new_shortages(&self) -> Vec<Shortage> {
        std::mem::take(&mut self.shortages.lock().unwrap_or_else(PoisonError::into_inner).untold)
    }
}
