//! Keeps jobs' engines between decisions. One that is forgotten is rebuilt from its stored observations.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use bisectrix_engine::Investigation;
use sqlx::PgConnection;

use crate::db::{self, decisions::StoredObservation};

const MOST_BYTES: usize = 40 << 20;
/// An engine takes about this many times the size of the JSON that it was read from.
const GROWTH: usize = 7;

pub struct Engine {
    pub investigation: Investigation,
    seen: i32,
    bytes: usize,
    /// Fetched and not yet given to the engine.
    unread: Vec<StoredObservation>,
}

#[derive(Default)]
pub struct Memory(Mutex<HashMap<i64, Engine>>);

impl Memory {
    /// The job's engine, with the observations that it has not seen yet.
    pub async fn recall(&self, db: &mut PgConnection, job: i64) -> Result<Engine> {
        let Some(mut engine) = self.0.lock().ok().and_then(|mut engines| engines.remove(&job)) else {
            return Engine::load(db, job, false).await;
        };
        engine.unread = db::decisions::observations_after(db, job, engine.seen, false).await?;
        Ok(engine)
    }

    /// Jobs take turns, so forgetting the least recently used would always forget the next one needed.
    /// When memory is full, a newcomer mostly goes unkept instead.
    pub fn keep(&self, job: i64, engine: Engine) {
        let Ok(mut engines) = self.0.lock() else { return };
        if engines.values().map(|kept| kept.bytes).sum::<usize>() + engine.bytes <= MOST_BYTES {
            engines.insert(job, engine);
        } else if rand::random_ratio(1, 20) && !engines.is_empty() {
            // This clears out jobs that another server has finished.
            let victim = engines.keys().copied().nth(rand::random_range(0..engines.len()));
            engines.retain(|&kept, _| Some(kept) != victim);
        }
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
