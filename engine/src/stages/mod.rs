//! The stages of a job, from its two ends to the deepest change and what that change depends on.
//!
//! Every decision runs them all again from the start. A stage that the evidence answers returns at once, and the
//! first one that it does not answer says what to run.

mod behaviours;
mod changes;
mod context;
mod controls;
mod culprit;
mod descend;
mod ends;
mod first_changes;
mod flags;
mod histories;
mod judge;
mod later;
mod layers;
mod minimal;
mod nearest_releases;
mod packages;
mod pins;
mod rehearsal;
mod report;
mod results;
mod scheduler;
mod search_back;
mod snapshot;
mod step_back;
mod test_revision;
mod tools;
mod try_reading;
mod variant;

pub use context::{Caches, Context};
pub use report::report;
pub use snapshot::{RevisionSnapshot, Snapshot, SpaceSnapshot, snapshot};

use crate::answer::{Answer, stop};
use crate::spec::Find;

/// Runs the stages in order. Each writes what it learns into `cx.results`.
pub fn run(cx: &mut Context) -> Answer<()> {
    rehearsal::rehearse(cx)?;
    let ends = ends::resolve(cx)?;
    if cx.job.test.is_some() {
        return test_revision::test(cx, &ends);
    }
    let mut culprits = first_changes::find(cx, &ends)?;
    if cx.job.find == Find::All {
        let later = later::find(cx, &culprits, &ends.stacks.bad)?;
        culprits.extend(later);
    }
    let mut deepest = Vec::new();
    let mut listed: Vec<_> = culprits.iter().map(|culprit| culprit.space.clone()).collect();
    for culprit in &culprits {
        let descent = descend::descend(cx, culprit.clone())?;
        cx.results.report.changes.push(descent.change);
        deepest.push(descent.deepest);
        // Several changes are seen together only in the outermost history.
        if culprits.len() == 1 {
            listed = vec![descent.innermost];
        }
    }
    behaviours::record(cx, &listed)?;
    let Some(culprit) = deepest.first() else { return stop("no change was found") };
    report::record_packages(cx, &culprit.space, culprit.finding.after);

    // These stages explain the first change, at its deepest: it may be in a pin or a package. None may pass a stop on.
    flags::find_needed(cx, culprit)?;
    controls::try_all(cx, culprit)
}
