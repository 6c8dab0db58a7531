//! What every stage is given: the job, the evidence, ways to ask for more, and a place for results.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use super::results::Results;
use super::scheduler::Scheduler;
use crate::answer::{Answer, Cause, NoAnswer, StopReason};
use crate::bisect::{Bisection, Method, SearchSpace, View, method_for};
use crate::evidence::{Classifier, Evidence, IndexedHistory, ReferencePair, Resolved};
use crate::history::releases::Positions;
use crate::report::code_difference;
use crate::search::Probes;
use crate::spec::{Job, Source};
use crate::task::{Resolve, Situation, Task};

/// It lasts for one decision.
pub struct Context<'a> {
    pub job: &'a Job,
    pub evidence: &'a Evidence,
    pub method: &'static dyn Method,
    pub results: Results,
    pub scheduler: Scheduler<'a>,
    pub caches: &'a mut Caches,
}

/// Derived from the evidence, and kept from one decision to the next only to save time.
#[derive(Default)]
pub struct Caches {
    classifiers: BTreeMap<ReferencePair, Classifier>,
    pub releases: BTreeMap<(Source, Positions), Arc<IndexedHistory>>,
    /// By the hash of what was compared.
    code_differences: BTreeMap<u64, String>,
}

impl Caches {
    pub fn code_difference(&mut self, titles: [&str; 2], before: &str, after: &str) -> String {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one((titles, before, after));
        self.code_differences.entry(hash).or_insert_with(|| code_difference(titles, before, after)).clone()
    }

    fn classifier(&mut self, evidence: &Evidence, reference: &ReferencePair) -> &Classifier {
        let classifier =
            self.classifiers.entry(reference.clone()).or_insert_with(|| Classifier::new(reference.clone()));
        classifier.update(evidence);
        classifier
    }
}

impl<'a> Context<'a> {
    /// With a `halt`, no work is planned, and the stages answer with what is known.
    pub fn new(
        evidence: &'a Evidence,
        caches: &'a mut Caches,
        situation: &'a Situation<'a>,
        halt: Option<StopReason>,
    ) -> Self {
        Context {
            job: &evidence.job,
            evidence,
            method: method_for(&evidence.check),
            results: Results::new(),
            scheduler: Scheduler::new(evidence, situation, halt),
            caches,
        }
    }

    /// Asks a question of a search space. The probes that it needs become builds and runs.
    /// The report lists the space's trials, and takes its symptom from the last space that is asked.
    pub fn ask<T>(&mut self, space: &SearchSpace, question: impl Fn(&Bisection) -> Answer<T, Probes>) -> Answer<T> {
        self.results.visit(space);
        self.results.references = Some(space.references.clone());
        let mut bisection = bisection(self.evidence, self.caches, &self.scheduler, space);
        let answer_or_plan = |bisection: &Bisection| match question(bisection) {
            Ok(answer) => Ok(answer),
            Err(NoAnswer::Stopped(reason)) => Err(NoAnswer::Stopped(reason)),
            Err(NoAnswer::NeedsWork(probes)) => Err(self.scheduler.request_probes(bisection, &probes, &self.results)),
        };
        let has_harmed_gpus = self.evidence.faults.halt.is_some();
        match answer_or_plan(&bisection) {
            // The budget is spent or the job is cancelled, so ask again for the best answer so far.
            Err(NoAnswer::Stopped(reason)) if reason.cause == Cause::Halted && !has_harmed_gpus => {
                bisection.resources.must_stop = true;
                answer_or_plan(&bisection)
            }
            answer => answer,
        }
    }

    /// Reads the evidence on a search space, and asks for no work.
    pub fn look<T>(&mut self, space: &SearchSpace, read: impl FnOnce(&Bisection) -> T) -> T {
        read(&bisection(self.evidence, self.caches, &self.scheduler, space))
    }

    /// Asks a worker about a repository or a package index.
    pub fn resolve(&self, source: &Source, query: Resolve) -> Answer<&'a Resolved> {
        let query = query.about(source, self.job);
        self.evidence.sources.get(&query).ok_or_else(|| self.scheduler.request(Task::Resolve(query)))
    }

    /// The symptom that the last question went by. Absent if none has been asked.
    pub fn classifier(&mut self) -> Option<&Classifier> {
        Some(self.caches.classifier(self.evidence, &self.results.references.as_ref()?.symptom))
    }
}

fn bisection<'b>(
    evidence: &'b Evidence,
    caches: &'b mut Caches,
    scheduler: &Scheduler,
    space: &'b SearchSpace,
) -> Bisection<'b> {
    let view = View::new(evidence, caches.classifier(evidence, &space.references.symptom), space);
    let stats = view.stats();
    let resources = scheduler.resources(space, &view, &stats);
    Bisection { job: &evidence.job, space, history: &space.history, view, stats, resources }
}
