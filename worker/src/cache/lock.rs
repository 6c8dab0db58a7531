//! File locks that a stopped process cannot hold for ever.
//!
//! The kernel frees a dead process's locks, but not those of one that is suspended or frozen. So a holder renews its
//! lock files every second, and a waiter takes over a lock that has gone without renewal for [`SILENCE`]. It does so by
//! deleting the file, which the old holder notices if it ever wakes.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError, Weak};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};

const RENEW_EVERY: Duration = Duration::from_millis(if cfg!(test) { 50 } else { 1000 });
const SILENCE: Duration = Duration::from_secs(if cfg!(test) { 2 } else { 10 });
/// A holder that renews its lock gives the file this length. Older versions of Bisectrix empty it, and are waited for.
const LENGTH_WHEN_RENEWING: u64 = 1;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Access {
    Shared,
    Exclusive,
}

pub struct Lock {
    pub path: PathBuf,
    file: Arc<File>,
}

impl Lock {
    pub fn try_new(path: &Path, access: Access) -> Result<Option<Lock>> {
        let opened = File::options().read(true).write(true).create(true).truncate(false).open(path);
        let file = opened.with_context(|| format!("cannot create {}", path.display()))?;
        match if access == Access::Shared { file.try_lock_shared() } else { file.try_lock() } {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => {
                return Err(error).with_context(|| format!("cannot lock {}", path.display()));
            }
        }
        let lock = Lock { path: path.to_owned(), file: Arc::new(file) };
        // An eviction may have removed the file while it was being opened.
        if lock.require_held().is_err() {
            return Ok(None);
        }
        if lock.file.metadata()?.len() != LENGTH_WHEN_RENEWING {
            lock.file.set_len(LENGTH_WHEN_RENEWING)?;
        }
        keep_renewing(&lock.file);
        Ok(Some(lock))
    }

    pub fn require_held(&self) -> Result<()> {
        let current = fs::metadata(&self.path).ok().map(|file| file.ino());
        ensure!(
            current == Some(self.file.metadata()?.ino()),
            "this worker was stopped for so long that another took over its part of the cache"
        );
        Ok(())
    }
}

/// Renewal has a thread of its own, so that a busy worker is never taken for a stopped one.
fn keep_renewing(file: &Arc<File>) {
    static RENEWER: Once = Once::new();
    fn held() -> MutexGuard<'static, Vec<Weak<File>>> {
        static HELD: Mutex<Vec<Weak<File>>> = Mutex::new(Vec::new());
        HELD.lock().unwrap_or_else(PoisonError::into_inner)
    }
    held().push(Arc::downgrade(file));
    RENEWER.call_once(|| {
        std::thread::spawn(|| {
            loop {
                std::thread::sleep(RENEW_EVERY);
                held().retain(|file| file.strong_count() > 0);
                let files = held().clone();
                for file in files.iter().filter_map(Weak::upgrade) {
                    // Setting the length also sets the time, and needs no free disk.
                    let _ = file.set_len(LENGTH_WHEN_RENEWING);
                }
            }
        });
    });
}

/// Watches a lock that someone else holds for signs of life.
pub struct Watch {
    pub path: PathBuf,
    last_seen: Option<Renewal>,
    looked_at: Instant,
    silent_for: Duration,
}

#[derive(PartialEq)]
struct Renewal {
    inode: u64,
    time: SystemTime,
}

impl Watch {
    pub fn new(path: PathBuf) -> Self {
        Watch { path, last_seen: None, looked_at: Instant::now(), silent_for: Duration::ZERO }
    }

    /// Call it after each failure to get the lock. `clear_up` runs before anyone else can get one that is taken over.
    pub fn take_over_if_silent(&mut self, clear_up: impl FnOnce() -> io::Result<()>) -> Result<()> {
        let renewal = self.last_renewal();
        if renewal.is_some() && renewal == self.last_seen {
            // A long gap means that this process was stopped as well.
            self.silent_for += self.looked_at.elapsed().min(RENEW_EVERY);
        } else {
            self.silent_for = Duration::ZERO;
        }
        self.last_seen = renewal;
        self.looked_at = Instant::now();
        if self.silent_for < SILENCE {
            return Ok(());
        }
        // Of two waiters, the second must not delete the lock that the first has just made.
        let Some(_alone) = Lock::try_new(&self.path.with_file_name("takeover"), Access::Exclusive)? else {
            return Ok(());
        };
        if self.last_renewal() == self.last_seen {
            tracing::warn!("taking over {} from a process that has stopped", self.path.display());
            clear_up()?;
            fs::remove_file(&self.path)?;
        }
        Ok(())
    }

    fn last_renewal(&self) -> Option<Renewal> {
        let file = fs::metadata(&self.path).ok().filter(|file| file.len() == LENGTH_WHEN_RENEWING)?;
        Some(Renewal { inode: file.ino(), time: file.modified().ok()? })
    }
}
