//! The evidence on one search space, by revision, as the job's symptom reads it.

use std::collections::BTreeMap;

use super::space::SearchSpace;
use crate::evidence::{BuildRecord, BuildTarget, Classifier, Evidence, RunRecord};
use crate::search::noise::Tally;
use crate::search::{Costs, MeasuredValue, RevisionStats, StatsByRevision};
use crate::task::{Built, Stack};
use crate::verdict::{Examples, MetricError, OtherBehaviour, Reading, Sample, Symptom, describe_failure};

pub struct View<'a> {
    pub evidence: &'a Evidence,
    pub classifier: &'a Classifier,
    by_revision: BTreeMap<u32, StackEvidence<'a>>,
    /// No revision has behaved differently when built again in a fresh work tree.
    pub trusts_reused_trees: bool,
    /// Whether [`Reading::OtherResult`] is a behaviour of its own, or as good as clean.
    minds_other_results: bool,
}

struct StackEvidence<'a> {
    stack: Stack,
    /// For each layer.
    builds: Vec<Option<&'a BuildRecord>>,
    /// The build of the layer that the space moves.
    own_build: Option<&'a Built>,
    runs: &'a [RunRecord],
    /// The revision that its one run is really of, whose build has the very same files.
    identical_to: Option<u32>,
}

impl<'a> StackEvidence<'a> {
    fn new(evidence: &'a Evidence, space: &SearchSpace, revision: u32) -> Self {
        let stack = space.stack(revision);
        let record = |layer| evidence.builds.get(&BuildTarget::in_stack(&evidence.job, &stack, layer));
        let builds: Vec<_> = stack.layers.iter().map(record).collect();
        let moved =
            space.dimension().and_then(|dimension| stack.layers.iter().position(|layer| layer.name == dimension.layer));
        let own_build = moved.and_then(|at| builds[at]?.built.as_ref());
        StackEvidence { builds, own_build, runs: evidence.runs.of(&stack), stack, identical_to: None }
    }

    fn had_fresh_builds(&self) -> bool {
        self.builds.iter().all(|record| record.is_some_and(|record| record.had_fresh_build))
    }

    fn counted_runs(&self, trust_reused_trees: bool) -> impl Iterator<Item = &'a RunRecord> + use<'a> {
        let counts_reused = trust_reused_trees && !self.had_fresh_builds();
        self.runs.iter().filter(move |run| run.fresh || counts_reused)
    }
}

impl<'a> View<'a> {
    pub fn new(evidence: &'a Evidence, classifier: &'a Classifier, space: &SearchSpace) -> Self {
        let revisions: Vec<u32> = match space.dimension() {
            Some(_) => evidence.builds.targets().filter_map(|target| space.revision_of_layer(&target.layer)).collect(),
            None => (0..space.history.revisions.len() as u32).collect(),
        };
        let by_revision = revisions.into_iter().map(|at| (at, StackEvidence::new(evidence, space, at))).collect();
        let mut view =
            View { evidence, classifier, by_revision, trusts_reused_trees: true, minds_other_results: false };
        // With other flags, on another GPU or after the job's range, another result tells nothing of this bug.
        let is_like_reference = view.first_run(space.history.good, |reading| *reading == Reading::Clean).is_some();
        view.minds_other_results = space.dimension().is_some() && space.period <= 0 && is_like_reference;
        view.trusts_reused_trees = view.by_revision.values().all(|known| view.agrees_with_fresh_build(known, space));
        view.share_runs_of_identical_builds(space);
        view
    }

    /// A probe that is built like another needs no run of its own, while runs are seen to be steady. A proof still does.
    /// So does a build from a reused work tree, which may be like its neighbour only because the tree is stale.
    fn share_runs_of_identical_builds(&mut self, space: &SearchSpace) {
        let classifier = self.classifier;
        let reading = |run: &RunRecord| classifier.reading(run);
        let is_steady = |known: &StackEvidence| known.runs.iter().all(|run| reading(run) == reading(&known.runs[0]));
        if !self.by_revision.values().all(is_steady) {
            return;
        }
        // Of the revisions with one build, the one that has been run most.
        let mut runs_by_content: BTreeMap<&String, (u32, &[RunRecord])> = BTreeMap::new();
        for (&revision, known) in &self.by_revision {
            if let Some((Built { content: Some(content), .. }, run)) = known.own_build.zip(known.runs.last())
                && known.runs.iter().all(|run| run.fresh)
                && matches!(reading(run), Reading::Shown | Reading::Clean)
                && runs_by_content.get(content).is_none_or(|(_, most)| most.len() < known.runs.len())
            {
                runs_by_content.insert(content, (revision, known.runs));
            }
        }
        let is_end = |revision| [space.history.good, space.history.bad, space.history.base].contains(revision);
        for (_, known) in self.by_revision.iter_mut().filter(|(at, known)| known.runs.is_empty() && !is_end(at)) {
            let twin = known.own_build.and_then(|built| runs_by_content.get(built.content.as_ref()?));
            if let Some(&(twin, runs)) = twin.filter(|_| known.had_fresh_builds()) {
                (known.runs, known.identical_to) = (runs, Some(twin));
            }
        }
    }

    /// The revision that was run in place of this one.
    pub fn identical_to(&self, revision: u32) -> Option<u32> {
        self.by_revision.get(&revision)?.identical_to
    }

    /// How many revisions the job has compiled or failed to, apart from these.
    pub fn builds_made(&self, ends: [u32; 2]) -> u32 {
        let inner = self.by_revision.iter().filter(|(revision, _)| !ends.contains(revision));
        inner.filter(|(_, known)| known.own_build.is_none_or(|built| !built.cached && !built.prebuilt)).count() as u32
    }

    /// What a probe has lost, on average, on failed builds and on runs that fail or hang in other ways.
    pub fn seconds_lost_by_a_probe(&self) -> f64 {
        let lost = |known: &StackEvidence| {
            let runs = known.runs.iter().filter(|run| matches!(self.classifier.reading(run), Reading::Other));
            let builds = known.builds.iter().flatten().map(|record| record.failed_seconds);
            runs.map(|run| run.seconds).chain(builds).sum::<f64>()
        };
        self.by_revision.values().map(lost).sum::<f64>() / self.by_revision.len().max(1) as f64
    }

    /// Whether the symptom was learned from this revision.
    pub fn is_reference(&self, revision: u32) -> bool {
        self.by_revision.get(&revision).is_some_and(|known| self.classifier.reference.contains(&known.stack))
    }

    /// The build of the layer that the space moves.
    pub fn built(&self, revision: u32) -> Option<&'a Built> {
        self.by_revision.get(&revision)?.own_build
    }

    /// Each run of the revision, with what the symptom says of it.
    pub fn runs(&self, revision: u32) -> impl Iterator<Item = (&'a Sample, &'a Reading)> + use<'a> {
        let (evidence, classifier) = (self.evidence, self.classifier);
        let runs = self.by_revision.get(&revision).map(|known| known.counted_runs(true));
        runs.into_iter().flatten().map(move |run| (evidence.runs.sample(run), classifier.reading(run)))
    }

    pub fn first_run(&self, revision: u32, is_wanted: impl Fn(&Reading) -> bool) -> Option<&'a Sample> {
        self.runs(revision).find(|(_, reading)| is_wanted(reading)).map(|(sample, _)| sample)
    }

    /// Why right runs of the revision gave no measurement.
    pub fn metric_errors(&self, revision: u32) -> impl Iterator<Item = &'a MetricError> + use<'a> {
        self.runs(revision).filter_map(|(_, reading)| match reading {
            Reading::Unmeasured(error) => Some(error),
            _ => None,
        })
    }

    /// What the symptom was learned from.
    pub fn examples(&self) -> Examples<'a> {
        self.classifier.reference.examples(self.evidence)
    }

    /// What the revision does in those runs that are neither good nor bad.
    pub fn other_behaviour(&self, revision: u32) -> Option<OtherBehaviour<'a>> {
        let others =
            self.runs(revision).filter(|(_, reading)| matches!(reading, Reading::Other | Reading::OtherResult));
        let runs: Vec<&Sample> = others.map(|(run, _)| run).collect();
        runs.first()?;
        OtherBehaviour::of(&runs, &self.classifier.symptom, &self.examples())
    }

    /// One line on why a revision has no verdict.
    pub fn why_untestable(&self, revision: u32) -> String {
        let check = &self.evidence.check;
        if let Some(other) = self.other_behaviour(revision) {
            return other.describe(check);
        }
        let load_failure =
            self.by_revision.get(&revision).and_then(|known| self.evidence.runs.load_failure(&known.stack));
        let stopped_short = self.first_run(revision, |reading| *reading == Reading::CannotTest);
        let stopped_short = stopped_short.map(|run| load_failure.unwrap_or(run));
        if let Some(failure) =
            stopped_short.and_then(|run| describe_failure(check, run)).or(self.build_failure(revision))
        {
            return failure;
        }
        match self.metric_errors(revision).next() {
            Some(error) => format!("it {error}"),
            None => "none of its runs gave a usable result".to_owned(),
        }
    }

    fn build_failure(&self, revision: u32) -> Option<String> {
        let known = self.by_revision.get(&revision)?;
        let mut layers = known.stack.layers.iter().zip(&known.builds);
        let (layer, failure) = layers.find_map(|(layer, record)| Some((layer, (*record)?.failure.as_ref()?)))?;
        Some(if known.builds.len() > 1 { format!("{}: {failure}", layer.name) } else { failure.clone() })
    }

    fn agrees_with_fresh_build(&self, known: &StackEvidence, space: &SearchSpace) -> bool {
        if !known.had_fresh_builds() || known.runs.iter().all(|run| run.fresh) {
            return true;
        }
        let readings = |fresh: bool| -> Vec<&Reading> {
            known.runs.iter().filter(|run| run.fresh == fresh).map(|run| self.classifier.reading(run)).collect()
        };
        let (fresh, reused) = (readings(true), readings(false));
        if fresh.len() < reused.len() {
            return true;
        }
        let end_mean = |end| mean(self.runs(end).map(|(_, reading)| reading));
        let whole_change = (end_mean(space.history.good) - end_mean(space.history.bad)).abs();
        let has_moved = (mean(fresh.iter().copied()) - mean(reused.iter().copied())).abs() > whole_change / 2.0;
        fresh.contains(&&Reading::Shown) == reused.contains(&&Reading::Shown) && !has_moved
    }

    pub fn stats(&self) -> StatsByRevision {
        let stats = self.by_revision.iter().map(|(&revision, known)| (revision, self.stats_of(known)));
        let mut stats = StatsByRevision(stats.collect());
        let is_flaky = stats.values().any(|own| own.tally.shown >= 2 && own.tally.clean >= 2);
        if (is_flaky || matches!(self.classifier.symptom, Symptom::Difference(_)))
            && !self.has_end_that_fails_otherwise()
        {
            // Another flaky failure may be the same race in an earlier form, so clean runs beside it prove nothing.
            let often_fails_otherwise =
                |own: &&mut RevisionStats| own.tally.shown == 0 && own.other_failures >= (own.attempts() / 20).max(2);
            stats.0.values_mut().filter(often_fails_otherwise).for_each(|own| own.tally = Tally::default());
        }
        stats
    }

    fn has_end_that_fails_otherwise(&self) -> bool {
        let reference = &self.classifier.reference;
        let mut runs = reference.good.iter().chain([&reference.bad]).flat_map(|end| self.evidence.runs.of(end));
        runs.any(|run| *self.classifier.reading(run) == Reading::Other)
    }

    fn stats_of(&self, known: &StackEvidence) -> RevisionStats {
        let is_usable =
            |record: &BuildRecord| record.built.as_ref().is_some_and(|built| built.fresh || self.trusts_reused_trees);
        let unbuilt = known.builds.iter().flatten().filter(|record| record.built.is_none());
        let mut stats = RevisionStats {
            built: known.builds.iter().all(|record| record.is_some_and(is_usable)),
            fresh: known.had_fresh_builds() && known.identical_to.is_none(),
            failed_builds: unbuilt.map(|record| record.failed_builds).max().unwrap_or(0),
            ..RevisionStats::default()
        };
        for run in known.counted_runs(self.trusts_reused_trees) {
            stats.seconds += run.seconds;
            match *self.classifier.reading(run) {
                Reading::Shown => stats.tally.shown += 1,
                Reading::OtherResult if self.minds_other_results => stats.other_failures += 1,
                Reading::Clean | Reading::OtherResult => stats.tally.clean += 1,
                Reading::Measured(value) => stats.values.push(MeasuredValue { run_number: run.number, value }),
                Reading::Unmeasured(_) | Reading::Other => stats.other_failures += 1,
                Reading::CannotTest => stats.cannot_test += 1,
            }
        }
        stats
    }

    pub fn costs(&self, usual_build_seconds: Option<f64>) -> Costs {
        let setup = typical(self.evidence.runs.setup_seconds.iter().copied()).unwrap_or(0.0);
        let build = |is_wanted: fn(&Built) -> bool| {
            let builds = self.by_revision.values().filter_map(|known| known.own_build);
            typical(builds.filter(|built| is_wanted(built)).map(|built| built.seconds + setup))
        };
        let run = |is_wanted: fn(&Reading) -> bool| {
            let runs = self.by_revision.values().flat_map(|known| known.runs);
            typical(runs.filter(|run| is_wanted(self.classifier.reading(run))).map(|run| run.seconds))
        };
        Costs::new(
            build(|built| !built.prebuilt && !built.fresh)
                .or_else(|| build(|built| !built.prebuilt))
                .or(usual_build_seconds),
            build(|built| built.prebuilt),
            run(Reading::is_right),
            run(|reading| *reading == Reading::Shown),
        )
    }
}

/// Not a number if nothing was measured, so that every comparison with it is false.
fn mean<'a>(readings: impl Iterator<Item = &'a Reading>) -> f64 {
    let values: Vec<f64> = readings.filter_map(Reading::value).collect();
    values.iter().sum::<f64>() / values.len() as f64
}

/// The lower median, since one task that waited its turn behind a long build says nothing of the next.
fn typical(seconds: impl Iterator<Item = f64>) -> Option<f64> {
    let mut seconds: Vec<f64> = seconds.collect();
    let middle = seconds.len().checked_sub(1)? / 2;
    Some(*seconds.select_nth_unstable_by(middle, f64::total_cmp).1)
}
