//! A damaged build behaves like a broken revision, so a kept one is checked against what was recorded of it.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;

use crate::cache::{Entry, StoredBuild};
use crate::{Log, files};

/// The keys of the builds that this process has checked. A power cut ends the process too.
#[derive(Default)]
pub struct Verified(Mutex<HashSet<String>>);

impl Verified {
    pub fn contains(&self, key: &str) -> bool {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).contains(key)
    }

    pub fn add(&self, key: &str) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(key.to_owned());
    }

    /// Whether the entry holds a sound build. A damaged one is marked as incomplete, so that it is made again.
    pub async fn check(&self, entry: &Entry, folder: &str, log: &Log) -> Result<bool> {
        let Some(manifest) = entry.manifest() else { return Ok(false) };
        let folder = entry.path.join(folder);
        let is_whole = move |stored: &StoredBuild| match &stored.content {
            Some(recorded) => files::content_hash(&folder).is_ok_and(|found| found == *recorded),
            None => folder.is_dir(),
        };
        let Some(stored) = tokio::task::spawn_blocking(move || manifest.build.filter(is_whole)).await? else {
            log.line("the cached build is damaged, and is thrown away");
            entry.require_held()?;
            entry.reopen();
            return Ok(false);
        };
        self.add(&stored.built.key);
        Ok(true)
    }
}
