//! The stages of a job, from its two ends to the deepest change and what that change depends on.
//!
//! Every decision runs them all again from the start. A stage that the evidence answers returns at once, and the
//! first one that it does not answer says what to run.

mod behaviours;
mod changes;
mod context;
mod controls;
mod coverage;
mod culprit;
mod descend;
mod ends;
mod explain;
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
mod prepare_run;
mod rehearsal;
mod report;
mod results;
mod scheduler;
mod search_back;
mod snapshot;
mod step_back;
mod suspects;
mod test_revision;
mod tools;
mod try_reading;
mod variant;
mod watch;

pub use context::{Caches, Context};
pub use prepare_run::prepare_run;
pub use report::report;
pub use snapshot::{RevisionSnapshot, Snapshot, SpaceSnapshot, snapshot};

use crate::answer::{Answer, NoAnswer, stop};
use crate::spec::{Find, WatchStep, Watched};

/// Runs the stages in order. Each writes what it learns into `cx.results`.
pub fn run(cx: &mut Context) -> Answer<()> {
    match cx.job.watch.as_deref() {
        Some(Watched { step: WatchStep::FindNewest, state }) => return watch::find_newest(cx, state),
        Some(Watched { step: WatchStep::Check, state }) => return watch::check(cx, state),
        _ => rehearsal::rehearse(cx)?,
    }
    let ends = ends::resolve(cx)?;
    if cx.job.test.is_some() {
        return test_revision::test(cx, &ends);
    }
    let mut culprits = match first_changes::find(cx, &ends) {
        Err(NoAnswer::Stopped(reason)) => {
            explain::explain_bad_end(cx, &ends, reason.outcome)?;
            return Err(reason.into());
        }
        found => found?,
    };
    if cx.job.find == Find::All {
        let later = later::find(cx, &culprits, &ends.stacks.bad)?;
        culprits.extend(later);
    }
    let mut first = None;
    let mut listed: Vec<_> = culprits.iter().map(|culprit| culprit.space.clone()).collect();
    for culprit in &culprits {
        let descent = descend::descend(cx, culprit.clone())?;
        cx.results.report.changes.push(descent.change);
        first.get_or_insert((descent.deepest, descent.levels));
        // Several changes are seen together only in the outermost history.
        if culprits.len() == 1 {
            listed = vec![descent.innermost];
        }
    }
    behaviours::record(cx, &listed)?;
    let Some((culprit, levels)) = &first else { return stop("no change was found") };
    report::record_packages(cx, &culprit.space, culprit.finding.after);

    // These stages explain the first change, at its deepest: it may be in a pin or a package. None may pass a stop on.
    if culprit.change.doubt.is_none() {
        explain::announce(cx);
    }
    flags::find_needed(cx, culprit)?;
    controls::try_all(cx, culprit)?;
    explain::explain_change(cx, &ends, levels)
}
