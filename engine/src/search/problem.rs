//! What one search is given, and what it can answer.

use std::collections::HashSet;

use super::noise::{Noise, Tally};
use super::prior::Prior;
use super::resources::Resources;
use super::span::Span;
use super::stats::StatsByRevision;
use crate::history::History;

pub struct Search<'a> {
    pub history: &'a History,
    pub span: &'a Span,
    pub prior: &'a Prior,
    pub noise: &'a Noise,
    /// The symptom is on the old side.
    pub is_fix: bool,
    pub stats: &'a StatsByRevision,
    pub confidence: f64,
    pub resources: &'a Resources,
    /// Beside those that the history marks.
    pub reverts: &'a [Revert],
    /// Those that restore lines which the repro executes, so the symptom may be gone only between the two commits.
    pub undoings: &'a [Revert],
}

/// A later revision that may no longer have an earlier one's change.
#[derive(Debug, Clone, Copy)]
pub struct Revert {
    pub of: u32,
    pub at: u32,
}

pub enum Located {
    Change(Finding),
    NoChange,
    /// An ancestor of this revision has the change and it does not, so the search must start from it.
    RestartFrom(u32),
}

/// Where a change is, as far as is known. Revisions are indices into the history.
#[derive(Debug, Clone)]
pub struct Finding {
    pub before: u32,
    pub after: u32,
    pub candidates: Vec<u32>,
    /// The probability of each candidate that has one, in no order.
    pub chances: Vec<(u32, f64)>,
    pub confidence: f64,
    /// Why the one candidate is not proved, or why there are several.
    pub doubt: Option<Doubt>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Doubt {
    /// Revisions next to the change cannot be tested.
    Untestable,
    /// This parent of the merge already has the change, though older revisions beside it do not.
    InheritedFrom(u32),
    /// This later commit may undo the change, and cannot be tested.
    UntestableRevert(u32),
    /// A step in a measurement comes with a branch that forked before an earlier step.
    MergedBranch,
    /// A step in a measurement is little more than builds differ among themselves.
    WithinBuildNoise,
    TooNoisy,
    /// The budget ran out.
    Unfinished,
}

impl Search<'_> {
    pub(super) fn tally(&self, revision: u32) -> Tally {
        self.stats.of(revision).tally
    }

    pub(super) fn cannot_test(&self, revision: u32) -> bool {
        let stats = self.stats.of(revision);
        stats.is_untestable() || self.history.at(revision).skipped && stats.verdicts() == 0
    }
}

/// The other commits that may undo one of these: by the history's own marks, and by what has been `looked_up`.
pub fn reverts_of(history: &History, looked_up: &[Revert], commits: &[u32]) -> Vec<u32> {
    let revisions = history.revisions.iter().zip(0..);
    let marked = revisions.filter_map(|(revision, at)| Some(Revert { of: revision.reverts?, at }));
    let commits: HashSet<&u32> = commits.iter().collect();
    let undoes_one = |revert: &Revert| commits.contains(&revert.of) && !commits.contains(&revert.at);
    marked.chain(looked_up.iter().copied()).filter(undoes_one).map(|revert| revert.at).collect()
}
