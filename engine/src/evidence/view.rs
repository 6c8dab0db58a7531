//! The evidence on one level's revisions, under one symptom.

use std::collections::BTreeMap;

use super::{Evidence, Lens, Made, RunRecord, Teachers, Tried};
use crate::job::Job;
use crate::level::{Level, Shape};
use crate::point::Point;
use crate::search::noise::Tally;
use crate::search::{Costs, Standing, Standings};
use crate::symptom::{Measurement, MetricError, Reading, Rules, Sample, Symptom};
use crate::task::Built;

pub struct View<'a> {
    evidence: &'a Evidence,
    lens: &'a Lens,
    rules: &'a Rules,
    teachers: &'a Teachers,
    slots: BTreeMap<u32, Slot<'a>>,
    /// No revision has behaved differently when built again in a fresh work tree.
    pub reused_trees_are_sound: bool,
}

/// The evidence on one revision's stack.
struct Slot<'a> {
    point: Point,
    /// For each part.
    made: Vec<Option<&'a Made>>,
    /// That of the part which the level moves.
    own: Option<&'a Made>,
    tried: Option<&'a Tried>,
}

impl<'a> Slot<'a> {
    fn all_runs(&self) -> &'a [RunRecord] {
        self.tried.map_or(&[], |tried| &tried.runs)
    }

    fn had_fresh_builds(&self) -> bool {
        self.made.iter().all(|made| made.is_some_and(|made| made.had_fresh_build))
    }

    fn runs(&self, trust_reused_trees: bool) -> impl Iterator<Item = &'a RunRecord> + use<'a> {
        let counts_reused = trust_reused_trees && !self.had_fresh_builds();
        self.all_runs().iter().filter(move |run| run.fresh || counts_reused)
    }
}

impl<'a> View<'a> {
    pub fn new(
        job: &Job,
        rules: &'a Rules,
        evidence: &'a Evidence,
        lens: (&'a Teachers, &'a Lens),
        level: &Level,
    ) -> Self {
        let slot = |index: u32| {
            let point = level.point(index);
            let made: Vec<_> = point.parts.iter().map(|part| evidence.made(&point.target(job, part))).collect();
            let moved =
                level.track().and_then(|track| point.parts.iter().position(|part| part.layer == track.axis.layer));
            (index, Slot { own: moved.and_then(|at| made[at]), made, tried: evidence.tried(&point), point })
        };
        let slots = match &level.shape {
            Shape::Listed(points) => (0..points.len() as u32).map(slot).collect(),
            Shape::Along { .. } => {
                evidence.builds.keys().filter_map(|target| level.index_of_part(&target.part)).map(slot).collect()
            }
        };
        let mut view = View { evidence, lens: lens.1, rules, teachers: lens.0, slots, reused_trees_are_sound: true };
        view.reused_trees_are_sound = view.slots.values().all(|slot| view.agrees_with_fresh_build(slot, level));
        view
    }

    pub fn symptom(&self) -> Option<&'a Symptom> {
        self.lens.symptom.as_ref()
    }

    pub fn unit(&self) -> &'a str {
        &self.lens.unit
    }

    /// Whether the symptom was learned from this revision.
    pub fn teaches(&self, revision: u32) -> bool {
        let point = self.slots.get(&revision).map(|slot| &slot.point);
        point.is_some() && [self.teachers.good.as_ref(), Some(&self.teachers.bad)].contains(&point)
    }

    /// The runs of the bad and of the good stack that the symptom was learned from.
    pub fn teachers_tallies(&self) -> [Tally; 2] {
        [Some(&self.teachers.bad), self.teachers.good.as_ref()].map(|point| {
            let runs = point.and_then(|point| self.evidence.tried(point)).into_iter().flat_map(|tried| &tried.runs);
            let count = |wanted| runs.clone().filter(|run| self.lens.readings[run.sample] == wanted).count() as u32;
            Tally { shown: count(Reading::Shown), clean: count(Reading::Clean) }
        })
    }

    /// The build of the part that the level moves.
    pub fn built(&self, revision: u32) -> Option<&'a Built> {
        self.slots.get(&revision)?.own?.built.as_ref()
    }

    pub fn tried(&self, revision: u32) -> Option<&'a Tried> {
        self.slots.get(&revision)?.tried
    }

    fn runs(&self, revision: u32) -> impl Iterator<Item = &'a RunRecord> + use<'a> {
        self.slots.get(&revision).map(|slot| slot.runs(true)).into_iter().flatten()
    }

    pub fn samples_of(&self, revision: u32) -> Vec<&'a Sample> {
        self.runs(revision).map(|run| &self.evidence.samples[run.sample]).collect()
    }

    /// A run of the revision that reads as `wanted`.
    pub fn sample_reading(&self, revision: u32, wanted: Reading) -> Option<&'a Sample> {
        let found = self.runs(revision).find(|run| self.lens.readings[run.sample] == wanted);
        found.map(|run| &self.evidence.samples[run.sample])
    }

    /// What the metric says of each of a revision's right runs.
    pub fn measurements_of(&self, revision: u32) -> impl Iterator<Item = &Result<Measurement, MetricError>> {
        let right = self.runs(revision).filter(|run| self.lens.readings[run.sample] == Reading::Clean);
        right.filter_map(|run| self.lens.measurements.get(run.sample))
    }

    /// One line on why a revision has no verdict.
    pub fn why_untestable(&self, revision: u32) -> String {
        let failure = self.slots.get(&revision).and_then(|slot| {
            let mut parts = slot.point.parts.iter().zip(&slot.made);
            let (part, failure) = parts.find_map(|(part, made)| Some((part, (*made)?.failure.as_ref()?)))?;
            Some(if slot.made.len() > 1 { format!("{}: {failure}", part.layer) } else { failure.clone() })
        });
        let run = self.sample_reading(revision, Reading::Other).or(self.sample_reading(revision, Reading::CannotTest));
        let unmeasured =
            || self.measurements_of(revision).find_map(|found| found.as_ref().err()).map(|error| format!("it {error}"));
        let why = run.map(|run| self.rules.describe_run(run)).or(failure).or_else(unmeasured);
        why.unwrap_or_else(|| format!("it {}", MetricError::MixedUnits))
    }

    fn agrees_with_fresh_build(&self, slot: &Slot, level: &Level) -> bool {
        if !slot.had_fresh_builds() || slot.all_runs().iter().all(|run| run.fresh) {
            return true;
        }
        let mean = |runs: &[&RunRecord]| {
            let values: Vec<f64> = runs.iter().filter_map(|run| self.lens.value(run)).collect();
            values.iter().sum::<f64>() / values.len() as f64
        };
        let end_mean = |end| mean(&self.runs(end).collect::<Vec<_>>());
        let whole_change = (end_mean(level.history().good) - end_mean(level.history().bad)).abs();
        let (fresh, reused): (Vec<_>, Vec<_>) = slot.all_runs().iter().partition(|run| run.fresh);
        let shows = |runs: &[&RunRecord]| runs.iter().any(|run| self.lens.readings[run.sample] == Reading::Shown);
        let moved = (mean(&fresh) - mean(&reused)).abs() > whole_change / 2.0;
        fresh.len() < reused.len() || shows(&fresh) == shows(&reused) && !moved
    }

    pub fn standings(&self) -> Standings {
        let trust = self.reused_trees_are_sound;
        let standing = |slot: &Slot| {
            let mut builds = slot.made.iter().map(|made| made.and_then(|made| made.built.as_ref()));
            let unbuilt = slot.made.iter().flatten().filter(|made| made.built.is_none());
            let mut standing = Standing {
                built: builds.all(|built| built.is_some_and(|built| built.fresh || trust)),
                fresh: slot.had_fresh_builds(),
                failed_builds: unbuilt.map(|made| made.failed_builds).max().unwrap_or(0),
                ..Standing::default()
            };
            for run in slot.runs(trust) {
                standing.seconds += run.seconds;
                match self.lens.readings[run.sample] {
                    Reading::Clean if self.rules.metric.is_some() => match self.lens.value(run) {
                        Some(value) => standing.values.push((run.order, value)),
                        None => standing.others += 1,
                    },
                    Reading::Clean => standing.tally.clean += 1,
                    Reading::Shown => standing.tally.shown += 1,
                    Reading::Other => standing.others += 1,
                    Reading::CannotTest => standing.refusals += 1,
                }
            }
            standing
        };
        Standings(self.slots.iter().map(|(&revision, slot)| (revision, standing(slot))).collect())
    }

    /// Medians, since one task that waited its turn behind a long build says nothing of the next.
    pub fn costs(&self) -> Costs {
        let median = |values: &mut dyn Iterator<Item = f64>| {
            let mut values: Vec<f64> = values.collect();
            let middle = values.len().checked_sub(1)? / 2;
            Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
        };
        let setup = median(&mut self.evidence.setup_seconds.iter().copied()).unwrap_or(0.0);
        let builds = || self.slots.values().filter_map(|slot| slot.own?.built.as_ref());
        let build = |wanted: &dyn Fn(&Built) -> bool| {
            median(&mut builds().filter(|built| wanted(built)).map(|built| built.seconds + setup))
        };
        let run = |reading| {
            let runs = self.slots.values().flat_map(Slot::all_runs);
            median(&mut runs.filter(|run| self.lens.readings[run.sample] == reading).map(|run| run.seconds))
        };
        Costs::new(
            build(&|built| !built.prebuilt && !built.fresh).or_else(|| build(&|built| !built.prebuilt)),
            build(&|built| built.prebuilt),
            run(Reading::Clean),
            run(Reading::Shown),
        )
    }
}
