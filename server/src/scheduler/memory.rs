//! Keeps jobs' engines between decisions. One that is forgotten is rebuilt from its stored observations.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use bisectrix_engine::Investigation;
use quick_cache::Weighter;
use quick_cache::unsync::Cache;
use sqlx::PgConnection;

use crate::db;
use crate::db::decisions::{HeldJob, StoredObservation};

const MOST_BYTES: u64 = 40 << 20;
/// An engine takes about this many times the size of the JSON that it was read from.
const GROWTH: usize = 7;

pub struct Engine {
    pub investigation: Investigation,
    seen: i32,
    bytes: usize,
    /// Fetched and not yet given to the engine.
    unread: Vec<StoredObservation>,
}

/// Jobs take turns, so a cache that forgot the least recently used would always forget the next one needed.
/// This one keeps a steady set of them.
pub struct Memory(Mutex<Cache<i64, Kept, ByBytes>>);

struct Kept {
    /// Absent while a decision is using it.
    engine: Option<Engine>,
    bytes: usize,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<i64, Kept> for ByBytes {
    fn weight(&self, _job: &i64, kept: &Kept) -> u64 {
        // What has no weight is never evicted.
        kept.bytes.max(1024) as u64
    }
}

impl Memory {
    pub fn new() -> Self {
        Memory(Mutex::new(Cache::with_weighter(MOST_BYTES, ByBytes)))
    }

    fn engines(&self) -> MutexGuard<'_, Cache<i64, Kept, ByBytes>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The job's engine, with the observations that it has not seen yet.
    pub async fn recall(&self, db: &mut PgConnection, held: &HeldJob) -> Result<Engine> {
        let job = held.id;
        let kept = self.engines().get_mut(&job).and_then(|mut kept| kept.engine.take());
        // Another server may have gone on to another reading.
        let kept = kept.filter(|engine| held.restarted_after == 0 || engine.seen > held.restarted_after);
        let Some(mut engine) = kept else { return Engine::load(db, job, false).await };
        engine.unread = db::decisions::observations_after(db, job, engine.seen, false).await?;
        Ok(engine)
    }

    pub fn keep(&self, job: i64, engine: Engine) {
        self.engines().insert(job, Kept { bytes: engine.bytes, engine: Some(engine) });
    }

    pub fn forget(&self, job: i64) {
        self.engines().remove(&job);
    }
}

impl Engine {
    /// A report needs the job's history `in_full`, and a decision does not.
    pub async fn load(db: &mut PgConnection, id: i64, in_full: bool) -> Result<Self> {
        let job = db::jobs::load(&mut *db, id).await?;
        let bytes = job.contents.values().filter_map(|content| content.bytes().ok()).map(|bytes| bytes.len()).sum();
        let unread = db::decisions::observations_after(db, id, 0, in_full).await?;
        Ok(Engine { investigation: Investigation::new(Arc::new(job))?, seen: 0, bytes, unread })
    }

    /// Asks the engine, away from the threads that serve requests, once it has read what is new.
    pub async fn ask<T: Send + 'static>(
        mut self,
        question: impl FnOnce(&mut Investigation) -> T + Send + 'static,
    ) -> Result<(Self, T)> {
        let ask = move || {
            self.catch_up()?;
            let answer = question(&mut self.investigation);
            Ok((self, answer))
        };
        tokio::task::spawn_blocking(ask).await?
    }

    fn catch_up(&mut self) -> Result<()> {
        for observation in std::mem::take(&mut self.unread) {
            self.investigation.observe(observation.parse()?);
            self.seen = observation.number;
            self.bytes += observation.bytes() * GROWTH;
        }
        Ok(())
    }
}
