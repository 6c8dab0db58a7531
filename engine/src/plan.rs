//! Turns the revisions that a question wants to see run into tasks.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::course::Course;
use crate::evidence::Evidence;
use crate::job::Job;
use crate::level::Level;
use crate::point::{Part, Point, Target};
use crate::search::{Want, Work};
use crate::task::{Build, Layer, Resolve, Run, Stack, Task, short};

#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub start: Vec<Assignment>,
    /// Indices into [`crate::Situation::in_flight`] of tasks that no longer matter.
    pub cancel: Vec<usize>,
    pub progress: Progress,
}

#[derive(Debug, Clone)]
pub struct Assignment {
    pub task: Task,
    /// Another task may make it pointless, so other jobs' needs come first.
    pub speculative: bool,
}

/// Absent values are not known yet.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    /// In the level that is being searched.
    pub revisions_left: Option<usize>,
    pub seconds_left: Option<f64>,
    /// A line for each level that is proved already.
    #[serde(default)]
    pub proved: Vec<String>,
}

/// What a task is about. Two tasks with one subject are the same work.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    Resolve(Resolve),
    Build(Target),
    Run(Point),
}

impl Subject {
    pub fn of(job: &Job, task: &Task) -> Self {
        match task {
            Task::Resolve(query) => Subject::Resolve(query.clone()),
            Task::Build(build) => Subject::Build(Target::of(job, build)),
            Task::Run(run) => Subject::Run(Point::of(&run.stack)),
        }
    }

    pub fn revision_in(&self, level: &Level) -> Option<u32> {
        match self {
            Subject::Resolve(_) => None,
            Subject::Build(target) => level.index_of_part(&target.part),
            Subject::Run(point) => level.index_of(point),
        }
    }
}

pub(crate) struct Planner<'a> {
    pub course: &'a Course<'a>,
    pub level: &'a Level,
    pub evidence: &'a Evidence,
    /// The stack whose packages are solved first, and which all the others keep to.
    pub baseline: &'a Point,
    pub machine: Option<String>,
}

impl Planner<'_> {
    /// The builds that a want still lacks, or else its run.
    pub fn tasks(&self, want: &Want) -> Vec<Task> {
        let (job, point) = (self.course.job, self.level.point(want.revision));
        let moved = self.level.track().map(|track| track.axis.layer.as_str());
        let title = self.level.title(want.revision);
        let layers = self.layers(&point, moved.map(|layer| (layer, title.as_str())), want.fresh);
        let awaits_baseline =
            job.needs_setup() && point != *self.baseline && self.evidence.tried(self.baseline).is_none();
        match layers {
            Err(builds) => builds,
            Ok(_) if awaits_baseline && !self.has_failed_to_build(self.baseline) => {
                let title = self.level.index_of(self.baseline).map(|index| self.level.title(index));
                let run = |layers| vec![self.run(self.baseline, layers, 1, title.unwrap_or("the bad end".into()))];
                self.layers(self.baseline, None, true).map_or_else(|builds| builds, run)
            }
            Ok(layers) => vec![self.run(&point, layers, want.times, title)],
        }
    }

    fn has_failed_to_build(&self, point: &Point) -> bool {
        let mut made = point.parts.iter().filter_map(|part| self.evidence.made(&point.target(self.course.job, part)));
        made.any(|made| made.built.is_none() && made.failed_builds > 0)
    }

    /// `moved` is the layer that the level moves, and its title there.
    fn layers(&self, point: &Point, moved: Option<(&str, &str)>, fresh: bool) -> Result<Vec<Layer>, Vec<Task>> {
        let job = self.course.job;
        let (mut layers, mut builds) = (Vec::new(), Vec::new());
        for part in &point.parts {
            let (target, title) = (point.target(job, part), moved.filter(|(layer, _)| *layer == part.layer));
            let made = self.evidence.made(&target);
            let may_reuse_tree = title.is_some()
                && !fresh
                && !part.origin.foreign
                && part.origin.package.is_none()
                && job.layer(&part.layer).is_some_and(|toolchain| toolchain.recipe.incremental == Some(true))
                && made.is_none_or(|made| !made.needs_fresh_build && !made.had_fresh_build)
                && self.course.evidence.reused_trees_are_sound;
            match made.and_then(|made| made.built.as_ref()).filter(|built| built.fresh || may_reuse_tree) {
                Some(built) => layers.push(layer(part, &built.key)),
                None => builds.extend(self.build(point, &target, !may_reuse_tree, title.map(|(_, title)| title))),
            }
        }
        if layers.len() == point.parts.len() { Ok(layers) } else { Err(builds) }
    }

    /// Nothing, while the host that it is compiled for is not built.
    fn build(&self, point: &Point, target: &Target, fresh: bool, title: Option<&str>) -> Option<Task> {
        let (job, part) = (self.course.job, &target.part);
        let host = match &target.host {
            Some(host) => Some(layer(host, &self.evidence.made(&point.target(job, host))?.built.as_ref()?.key).into()),
            None => None,
        };
        let layer = Some(part.layer.clone()).filter(|layer| *layer != job.toolchain.name);
        let plain = || Some(format!("{} {}", job.layer(layer.as_ref()?)?.name, short(&part.revision)));
        Some(Task::Build(Build {
            revision: part.revision.clone(),
            package: part.origin.package.clone(),
            foreign: part.origin.foreign,
            fresh,
            git: part.origin.git.clone(),
            pins: part.pins.clone(),
            host,
            title: title.map(str::to_owned).or_else(plain).filter(|title| *title != part.revision),
            layer,
        }))
    }

    fn run(&self, point: &Point, layers: Vec<Layer>, times: u32, title: String) -> Task {
        let job = self.course.job;
        let control = point.control.and_then(|at| job.controls.get(at));
        let title = Some(title).filter(|title| *title != point.parts[0].revision);
        let stack = Stack {
            layers,
            packages: self.evidence.tried(self.baseline).and_then(|tried| tried.versions.clone()).unwrap_or_default(),
            flags: point.flags.clone(),
            env: point.env.clone(),
            gpu: control.map(|control| control.gpu.clone()).or(job.gpu.clone()),
            control: point.control,
        };
        let machine = self.machine.clone().filter(|_| control.is_none());
        Task::Run(Run { stack, times, quiet: self.course.rules.metric.is_some(), machine, title })
    }

    pub fn progress(&self, work: &Work, workers: usize) -> Progress {
        /// The runs that it takes to confirm an answer, in probes' worth.
        const CONFIRMATION: f64 = 6.0;
        let Course { history, standings, means, .. } = *self.course;
        if self.level.track().is_none() || !self.level.chart.has_range() {
            return Progress::default();
        }
        let left = work.candidates_left.unwrap_or(history.revisions.len() - 1).max(1);
        let rounds = ((left as f64).log2() / (workers.max(1) as f64 + 1.0).log2()).ceil();
        let runs = work.runs_per_probe.max(1.0) * means.costs.run(0.5);
        let is_measured = standings.values().any(|standing| standing.attempts() > 0);
        let seconds = rounds * (means.costs.build + runs) + CONFIRMATION * runs;
        Progress { revisions_left: Some(left), seconds_left: is_measured.then(|| seconds.ceil()), proved: Vec::new() }
    }
}

fn layer(part: &Part, key: &str) -> Layer {
    let (name, revision, pins) = (part.layer.clone(), part.revision.clone(), part.pins.clone());
    Layer { name, revision, pins, build: key.to_owned(), foreign: part.origin.foreign }
}
