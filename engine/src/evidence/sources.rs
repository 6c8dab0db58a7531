//! What workers found in repositories and package indexes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::indexed_history::IndexedHistory;
use crate::history::Revision;
use crate::history::releases::Listing;
use crate::search::Revert;
use crate::spec::{Job, Source};
use crate::task::{Bump, Clues, Fact, Inspection, Layer, PATCHES_PIN, Resolve, Reverted, Scores};

#[derive(Default)]
pub struct Sources {
    answers: BTreeMap<Resolve, Resolved>,
}

/// The answer to a [`Resolve`].
pub enum Resolved {
    Releases(Listing),
    Commits(Arc<IndexedHistory>),
    Symbols(BTreeMap<String, Vec<String>>),
    Bumps(Vec<Bump>),
    Inspection(Inspection),
    Reverted(Reverted),
    Scores(Arc<Scores>),
}

/// Where a worker gets a layer's revision. The fields are those of [`crate::task::Build`].
#[derive(Default)]
pub struct Origin {
    pub package: Option<String>,
    pub git: Option<String>,
    pub foreign: bool,
    pub prebuilt: bool,
}

impl Resolved {
    /// Nothing, if the fact does not answer the query.
    pub fn new(job: &Job, query: &Resolve, fact: Fact) -> Option<Self> {
        let (source, question) = query.split(job);
        let sorted = |mut listing: Listing| {
            listing.sort(job.toolchain_of(&source)?.recipe.packages());
            Some(Resolved::Releases(listing))
        };
        match (question, fact) {
            (Resolve::Releases, Fact::Releases(releases)) => sorted(Listing { releases, ..Listing::default() }),
            (Resolve::Releases, Fact::Listed(listing)) => sorted(listing),
            (Resolve::Commits { .. } | Resolve::Ancestors { .. }, Fact::Commits(history))
                if history.is_well_formed() =>
            {
                Some(Resolved::Commits(IndexedHistory::new(history, Source { trees: BTreeMap::new(), ..source })))
            }
            (Resolve::Symbols { .. }, Fact::Symbols(holders)) => Some(Resolved::Symbols(holders)),
            (Resolve::Bumps { .. }, Fact::Bumps(bumps)) => Some(Resolved::Bumps(bumps)),
            (Resolve::Inspect { .. }, Fact::Inspected(commit)) => Some(Resolved::Inspection(commit)),
            (Resolve::Revert { .. }, Fact::Reverted(reverted)) => Some(Resolved::Reverted(reverted)),
            (Resolve::Weigh { .. }, Fact::Scored(scores)) => Some(Resolved::Scores(scores)),
            _ => None,
        }
    }
}

impl Sources {
    pub fn get(&self, query: &Resolve) -> Option<&Resolved> {
        self.answers.get(query)
    }

    /// The first answer to each question stands, so a job's histories are frozen.
    pub fn add(&mut self, query: Resolve, answer: Resolved) {
        self.answers.entry(query).or_insert(answer);
    }

    pub fn inspection(&self, commit: &str) -> Option<&Inspection> {
        self.answers.values().find_map(|answer| match answer {
            Resolved::Inspection(inspection) if inspection.commit == commit => Some(inspection),
            _ => None,
        })
    }

    /// All that was found for a history's commits. Those for fewer clues come first.
    pub fn scores<'a>(&'a self, job: &Job, history: &IndexedHistory) -> Vec<(&'a Clues, &'a Arc<Scores>)> {
        let is_end = |id: &String| [history.good, history.bad].iter().any(|&end| history.at(end).id == *id);
        let of_history = |(query, answer): (&'a Resolve, &'a Resolved)| match (answer, query.split(job).1) {
            (Resolved::Scores(scores), Resolve::Weigh { older, newer, clues, .. })
                if is_end(older) && is_end(newer) =>
            {
                Some((clues.as_ref(), scores))
            }
            _ => None,
        };
        let mut found: Vec<_> = self.answers.iter().filter_map(of_history).collect();
        found.sort_by_key(|(clues, _)| clues.words.as_ref().map(Vec::len));
        found
    }

    /// Each inspected commit of a history, with each later one that may have undone it.
    pub fn reverts(&self, history: &IndexedHistory) -> Vec<Revert> {
        let mut reverts = Vec::new();
        for answer in self.answers.values() {
            if let Resolved::Inspection(Inspection { commit, undone_at, .. }) = answer
                && let Some(of) = history.index_of(commit)
            {
                reverts.extend(undone_at.iter().filter_map(|id| Some(Revert { of, at: history.index_of(id)? })));
            }
        }
        reverts
    }

    pub fn origin(&self, job: &Job, layer: &Layer) -> Origin {
        let is_foreign = |pin, id| self.commits(&layer.name, pin, id).any(|(_, commit)| commit.foreign);
        let foreign = layer.pins.contains_key(PATCHES_PIN)
            || is_foreign(None, &layer.revision)
            || layer.pins.iter().any(|(pin, id)| is_foreign(Some(pin.as_str()), id));
        match self.commits(&layer.name, None, &layer.revision).next() {
            Some((source, commit)) => {
                Origin { package: commit.package.clone(), git: source.git.clone(), foreign, prebuilt: commit.prebuilt }
            }
            None => Origin { package: self.package_of_release(job, layer), foreign, ..Origin::default() },
        }
    }

    /// A commit of a layer, or of a dependency that it pins, as each history that has it lists it.
    fn commits<'a>(
        &'a self,
        layer: &'a str,
        pin: Option<&'a str>,
        id: &'a str,
    ) -> impl Iterator<Item = (&'a Source, &'a Revision)> {
        self.answers.values().filter_map(move |answer| match answer {
            Resolved::Commits(history) if history.source.layer == layer && history.source.pin.as_deref() == pin => {
                Some((&history.source, history.at(history.index_of(id)?)))
            }
            _ => None,
        })
    }

    fn package_of_release(&self, job: &Job, layer: &Layer) -> Option<String> {
        if let Some(Resolved::Releases(listing)) =
            self.get(&Resolve::Releases.about(&Source::of_layer(&layer.name), job))
            && let Some(release) = listing.releases.iter().find(|release| release.version == layer.revision)
        {
            return Some(release.package.clone());
        }
        // `setup` reported this version of a library, so its releases may never have been listed.
        Some(job.layer(&layer.name)?.recipe.library.as_ref()?.package.clone())
    }
}
