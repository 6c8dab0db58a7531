//! A history, with what is worth computing from it only once.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError};

use crate::history::History;
use crate::search::hints::Hints;
use crate::search::span::{Bounds, Span};
use crate::search::{Prior, Weighting};
use crate::spec::Source;

pub struct IndexedHistory {
    pub history: Arc<History>,
    pub source: Source,
    /// The hash of each revision's id, with its index, sorted. A map of the ids would take ten times the memory.
    by_hash: Vec<(u32, u32)>,
    cache: Mutex<CandidateCache>,
}

/// The revisions that may have made a change, and how likely each is before any is run.
pub struct Candidates {
    pub span: Span,
    pub prior: Prior,
    pub weighting: Arc<Weighting>,
}

#[derive(Default)]
struct CandidateCache {
    hints: Option<Hints>,
    weighting: Arc<Weighting>,
    by_bounds: HashMap<Bounds, Arc<Candidates>>,
}

impl IndexedHistory {
    pub fn new(history: Arc<History>, source: Source) -> Arc<Self> {
        let mut by_hash: Vec<(u32, u32)> =
            history.revisions.iter().map(|revision| hash(&revision.id)).zip(0..).collect();
        by_hash.sort_unstable();
        Arc::new(IndexedHistory { history, source, by_hash, cache: Mutex::default() })
    }

    pub fn index_of(&self, id: &str) -> Option<u32> {
        let wanted = hash(id);
        let from = self.by_hash.partition_point(|(hash, _)| *hash < wanted);
        let alike = self.by_hash[from..].iter().take_while(|(hash, _)| *hash == wanted);
        alike.map(|(_, index)| *index).find(|&index| self.at(index).id == id)
    }

    /// Whether its two ends are different revisions.
    pub fn has_range(&self) -> bool {
        self.good != self.bad
    }

    /// It takes a pass over the history, so the result is kept for as long as the hints stay the same.
    pub fn candidates(&self, bounds: Bounds, hints: &Hints) -> Arc<Candidates> {
        let cache = &mut *self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if cache.hints.as_ref() != Some(hints) {
            let weighting = Arc::new(Weighting::new(self, hints, |id| self.index_of(id)));
            *cache = CandidateCache { hints: Some(hints.clone()), weighting, by_bounds: HashMap::new() };
        }
        let candidates = cache.by_bounds.entry(bounds).or_insert_with(|| {
            let span = Span::new(self, bounds);
            Arc::new(Candidates { prior: cache.weighting.prior(&span), span, weighting: cache.weighting.clone() })
        });
        candidates.clone()
    }
}

impl Deref for IndexedHistory {
    type Target = History;

    fn deref(&self) -> &History {
        &self.history
    }
}

fn hash(id: &str) -> u32 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(id) as u32
}
