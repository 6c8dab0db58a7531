//! What the stages have learned so far in one decision.

use crate::bisect::{References, SearchSpace};
use crate::report::{Behaviour, Change, Outcome, Report};
use crate::search::hints::Hints;
use crate::spec::ExplainStep;

pub struct Results {
    pub report: Report,
    /// A line for each change that is proved, to show while the job goes on.
    pub proved: Vec<String>,
    /// See [`crate::task::Progress::steps_explained`].
    pub steps_explained: Option<u32>,
    /// The step of the diagnosis that could start no more work.
    pub unfinished_step: Option<ExplainStep>,
    pub visits: Vec<Visit>,
    /// The references of the space that was asked last. The report reads every trial by their symptom.
    pub references: Option<References>,
}

/// A search space that some question was asked of.
pub struct Visit {
    pub space: SearchSpace,
    /// The report lists its trials.
    pub in_report: bool,
    /// The probability of each candidate. Absent until its search has ended.
    pub chances: Option<Vec<(u32, f64)>>,
    /// Empty until its search has ended.
    pub behaviours: Vec<Behaviour>,
    /// What its search goes by. Absent if it is not to be searched.
    pub hints: Option<Hints>,
}

impl Results {
    pub fn new() -> Self {
        Results {
            report: Report::bare(Outcome::Found, None),
            proved: Vec::new(),
            steps_explained: None,
            unfinished_step: None,
            visits: Vec::new(),
            references: None,
        }
    }

    pub fn visit(&mut self, space: &SearchSpace) -> &mut Visit {
        let at = self.visits.iter().position(|visit| visit.space.has_same_stacks(space)).unwrap_or(self.visits.len());
        if at == self.visits.len() {
            self.visits.push(Visit {
                space: space.clone(),
                in_report: true,
                chances: None,
                behaviours: Vec::new(),
                hints: None,
            });
        }
        &mut self.visits[at]
    }

    pub fn hints_for(&self, space: &SearchSpace) -> Option<&Hints> {
        self.visits.iter().find(|visit| visit.space.has_same_stacks(space))?.hints.as_ref()
    }

    /// The visits in the order that readers see: each toolchain's releases or commits together, oldest first.
    pub fn take_visits(&mut self) -> Vec<Visit> {
        let group_of =
            |visit: &Visit| Some((visit.space.dimension()?.toolchain.clone(), visit.space.history.is_releases()));
        let mut visits = std::mem::take(&mut self.visits);
        let groups: Vec<_> = visits.iter().map(group_of).collect();
        visits.sort_by_cached_key(|visit| {
            let group = group_of(visit);
            // Stacks that were only compared come last, since many of them are the ends of a search as well.
            (group.is_none(), groups.iter().position(|first| *first == group), visit.space.period)
        });
        visits
    }

    pub fn note(&mut self, note: impl Into<String>) {
        add_once(&mut self.report.notes, note.into());
    }

    /// Records a layer or a package that changed, and was shown not to matter.
    pub fn record_cleared(&mut self, name: &str) {
        add_once(&mut self.report.cleared, name.to_owned());
    }

    pub fn announce(&mut self, change: &Change) {
        if change.doubt.is_none() {
            add_once(&mut self.proved, change.headline(str::to_owned));
        }
    }
}

fn add_once(list: &mut Vec<String>, entry: String) {
    if !list.contains(&entry) {
        list.push(entry);
    }
}
