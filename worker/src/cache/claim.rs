//! What running jobs need between their tasks, when they hold no locks.
//!
//! A claim is a list of names in a folder of the cache, so every process on the cache sees it. The folder is locked
//! and has no manifest, so the claim of a process that was killed goes with the next trim.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use bisectrix_engine::task::Task;

use super::{Access, Cache, Entry, SCRATCH};

const PREFIX: &str = "job-";
const LIST: &str = "needs.json";

/// The revisions that a task builds or runs on. A question about a source has none.
type Revisions = BTreeSet<String>;

tokio::task_local! {
    static COVERING: (Claim, Revisions);
}

/// Keeps the entries that one job's tasks have used from eviction, until they are released or it is dropped.
#[derive(Clone)]
pub struct Claim(Arc<Mutex<Needs>>);

struct Needs {
    cache: Cache,
    /// Absent until there is something to write.
    folder: Option<Entry>,
    entries: BTreeMap<Revisions, BTreeSet<String>>,
}

pub fn revisions_of(task: &Task) -> Revisions {
    let built = if let Task::Build(build) = task { Some(&build.revision) } else { None };
    task.needed_builds().into_iter().map(|layer| &layer.revision).chain(built).cloned().collect()
}

impl Claim {
    pub fn new(cache: &Cache) -> Self {
        Claim(Arc::new(Mutex::new(Needs { cache: cache.clone(), folder: None, entries: BTreeMap::new() })))
    }

    /// Claims every entry that `work` locks, from the moment that it does.
    pub async fn cover<T>(&self, task: &Task, work: impl Future<Output = T>) -> T {
        COVERING.scope((self.clone(), revisions_of(task)), work).await
    }

    /// Lets go of what only the tasks on these revisions have used.
    pub fn release(&self, spent: &BTreeSet<String>) {
        let mut needs = self.needs();
        let before = needs.entries.len();
        needs.entries.retain(|revisions, _| revisions.is_disjoint(spent));
        if needs.entries.len() < before {
            needs.publish();
        }
    }

    /// Whether another handle to it exists, as while it covers a task.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    fn needs(&self) -> MutexGuard<'_, Needs> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Adds an entry to the claim that covers this task, if one does.
pub fn note_use(name: &str) {
    if name.starts_with(SCRATCH) || is_claim(name) {
        return;
    }
    let _ = COVERING.try_with(|(claim, revisions)| {
        let mut needs = claim.needs();
        let is_known = needs.entries.values().any(|names| names.contains(name));
        needs.entries.entry(revisions.clone()).or_default().insert(name.to_owned());
        if !is_known {
            needs.publish();
        }
    });
}

fn is_claim(name: &str) -> bool {
    name.starts_with(PREFIX)
}

impl Needs {
    /// A disk that is too full for this fails the task soon enough, and with a better message.
    fn publish(&mut self) {
        if let Err(error) = self.write() {
            tracing::warn!("cannot record what a job needs of the cache: {error:#}");
        }
    }

    fn write(&mut self) -> Result<()> {
        if self.folder.is_none() {
            let name = format!("{PREFIX}{:032x}", rand::random::<u128>());
            self.folder = self.cache.try_lock(&name, Access::Exclusive)?;
        }
        let Some(Entry { path, .. }) = &self.folder else { return Ok(()) };
        let names: BTreeSet<&String> = self.entries.values().flatten().collect();
        fs::create_dir_all(path)?;
        fs::write(path.join("next"), serde_json::to_vec(&names)?)?;
        Ok(fs::rename(path.join("next"), path.join(LIST))?)
    }
}

impl Drop for Needs {
    fn drop(&mut self) {
        if let Some(folder) = self.folder.take() {
            let _ = folder.remove_with_lock();
        }
    }
}

impl Cache {
    /// The names in every claim.
    pub fn claimed(&self) -> BTreeSet<String> {
        let folders = fs::read_dir(&self.entries).into_iter().flatten().flatten();
        let claims = folders.filter(|folder| is_claim(&folder.file_name().to_string_lossy()));
        let read = |folder: fs::DirEntry| serde_json::from_slice(&fs::read(folder.path().join(LIST)).ok()?).ok();
        claims.filter_map(read).flat_map(|names: Vec<String>| names).collect()
    }
}
