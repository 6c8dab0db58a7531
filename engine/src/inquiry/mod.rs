//! The order of a job's questions, from its two stacks to the deepest change and what it depends on.
//!
//! Each decision asks them all again from the start. Those that the evidence answers are passed
//! through, and the first that it does not answer says what to run.

mod back;
mod controls;
mod ends;
mod flags;
mod inside;
mod later;
mod minimal;
mod report;
mod sources;
mod split;

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, PoisonError};

use crate::conclusion::Conclusion;
use crate::course::{Asked, Course, Findings, Next, Terrain};
use crate::evidence::{Lens, Teachers, View};
use crate::investigation::{Record, Situation};
use crate::job::{Find, Job};
use crate::level::{Chart, Level, Track};
use crate::plan::{Assignment, Plan, Planner, Subject};
use crate::point::Point;
use crate::releases::Positions;
use crate::report::{Change, ChangeKind, Outcome, Report, Trial, Verdict};
use crate::search::{Finding, Means, Work};
use crate::task::{Source, Task};
pub use report::{Snapshot, Tried, Weighed};
pub use sources::Resolved;

/// What is derived from the record, and kept between decisions to save time.
#[derive(Default)]
pub struct Memory {
    lenses: BTreeMap<Teachers, Lens>,
    releases: BTreeMap<(Source, Positions), Arc<Chart>>,
}

pub struct Inquiry<'a> {
    record: &'a Record,
    job: &'a Job,
    memory: &'a mut Memory,
    situation: &'a Situation<'a>,
    in_flight: Vec<Subject>,
    /// Why no more work may be asked for.
    halt: Option<Conclusion>,
    teachers: Teachers,
    baseline: Point,
    visits: Vec<Visit>,
    /// Where the levels that are asked about now lie in time, against the job's own range.
    era: i32,
    /// A line for each level that is proved.
    proved: Vec<String>,
    /// It fills up as questions are answered.
    report: Report,
}

/// A level that some question was asked of.
struct Visit {
    level: Level,
    era: i32,
    /// Its trials go in the report.
    is_evidence: bool,
    /// The candidates of its search, if it had one.
    chances: Option<Vec<(u32, f64)>>,
}

/// Why a question has no answer.
enum Halt {
    Work(Plan),
    End(Conclusion),
}

type Step<T> = Result<T, Halt>;

/// Makes a dead end a value, so that the inquiry can go on from what it has.
fn attempt<T>(step: Step<T>) -> Step<Result<T, Conclusion>> {
    match step {
        Ok(answer) => Ok(Ok(answer)),
        Err(Halt::End(conclusion)) => Ok(Err(conclusion)),
        Err(work) => Err(work),
    }
}

fn stop<T>(reason: impl Into<String>) -> Step<T> {
    Err(Halt::End(Conclusion::new(Outcome::Inconclusive, reason)))
}

/// A change that a search found.
#[derive(Clone)]
struct Edge {
    track: Track,
    level: Level,
    finding: Finding,
    change: Change,
}

impl Edge {
    /// The stacks before and after the change.
    fn sides(&self) -> [Point; 2] {
        [self.finding.before, self.finding.after].map(|revision| self.level.point(revision))
    }

    /// Turns two things in the order of time into the good one and the bad one, or back.
    fn good_first<T>(&self, [before, after]: [T; 2]) -> [T; 2] {
        if self.change.kind == ChangeKind::Fix { [after, before] } else { [before, after] }
    }

    fn good_and_bad(&self) -> [Point; 2] {
        self.good_first(self.sides())
    }

    fn titles(&self) -> [String; 2] {
        let title = |revision| crate::task::short(&self.level.title(revision)).to_owned();
        self.good_first([self.finding.before, self.finding.after].map(title))
    }
}

impl<'a> Inquiry<'a> {
    pub fn new(record: &'a Record, memory: &'a mut Memory, situation: &'a Situation, halt: Option<Conclusion>) -> Self {
        Inquiry {
            record,
            job: &record.job,
            memory,
            situation,
            in_flight: situation.in_flight.iter().map(|task| Subject::of(&record.job, task)).collect(),
            halt,
            teachers: Teachers::default(),
            baseline: Point::default(),
            visits: Vec::new(),
            era: 0,
            proved: Vec::new(),
            report: Report::bare(Outcome::Found, None),
        }
    }

    fn investigate(&mut self) -> Step<()> {
        let ends = self.ends()?;
        if self.job.test.is_some() {
            return self.test(&ends);
        }
        let mut edges = self.first_edges(&ends)?;
        if self.job.find == Find::All {
            edges.extend(self.later_edges(&edges, &ends.bad)?);
        }
        self.era = 0;
        let mut first = None;
        for edge in edges {
            let (change, deepest) = self.descend(edge)?;
            self.report.changes.push(change);
            first.get_or_insert(deepest);
        }
        let Some(edge) = first else { return stop("no change was found") };
        self.report.environment.packages =
            self.view(&edge.level, |course| course.dependencies(&edge.track, edge.finding.after));
        self.find_needed_flags(&edge)?;
        self.try_controls(&edge)
    }

    /// The level's changes.
    fn find(&mut self, track: &Track, chart: &Arc<Chart>, held: &Point) -> Step<Vec<Edge>> {
        self.search(track, &Level::along(track, chart, held), |course, terrain| course.find(terrain))
    }

    fn search(
        &mut self,
        track: &Track,
        level: &Level,
        how: impl Fn(&Course, &mut Terrain) -> Asked<Findings>,
    ) -> Step<Vec<Edge>> {
        let git = self.job.toolchain_of(&level.chart.source).and_then(|toolchain| toolchain.recipe.git.clone());
        // An address with an `@` may hold a password.
        let is_public = |git: &String| git.starts_with("http") && !git.contains('@') && !level.history().is_releases();
        let repository = git.filter(is_public);
        let (edges, notes) = self.ask(level, |course, terrain| {
            let findings = how(course, terrain)?;
            let notes = findings.first().map(|(_, kind)| course.notes(*kind)).unwrap_or_default();
            let edge = |(finding, kind): (Finding, ChangeKind)| Edge {
                change: Change { repository: repository.clone(), ..course.change(track, &finding, kind) },
                track: track.clone(),
                level: level.clone(),
                finding,
            };
            Ok((findings.into_iter().map(edge).collect::<Vec<Edge>>(), notes))
        })?;
        self.visit(level).chances = Some(edges.iter().flat_map(|edge| edge.finding.chances.clone()).collect());
        notes.into_iter().for_each(|note| self.note(note));
        edges.iter().filter(|edge| edge.level.history().is_releases()).for_each(|edge| self.announce(&edge.change));
        Ok(edges)
    }

    fn announce(&mut self, change: &Change) {
        let line = change.headline(str::to_owned);
        self.proved.extend((change.doubt.is_none() && !self.proved.contains(&line)).then_some(line));
    }

    fn note(&mut self, note: String) {
        self.report.notes.extend((!self.report.notes.contains(&note)).then_some(note));
    }

    /// The verdict on a stack, between two that are known to be good and bad.
    fn judge(&mut self, [good, bad]: [&Point; 2], title: String, stack: Point, is_evidence: bool) -> Step<Trial> {
        let known = |title: &str, point: &Point| (title.to_owned(), point.clone());
        let level = Level::listed(vec![known("the good end", good), known("the bad end", bad), (title, stack)]);
        let odds = 1.0 / (1.0 - self.job.confidence);
        self.visit(&level).is_evidence = is_evidence;
        let trial = self.ask(&level, |course, _| {
            let verdict = course.is_bad(2, odds)?.map(|is_bad| if is_bad { Verdict::Bad } else { Verdict::Good });
            Ok(course.trial(2).map(|trial| Trial { verdict: verdict.unwrap_or(trial.verdict), ..trial }))
        })?;
        trial.map_or_else(|| stop("a stack has no verdict"), Ok)
    }

    fn visit(&mut self, level: &Level) -> &mut Visit {
        let at = self.visits.iter().position(|visit| visit.level.is_same_as(level)).unwrap_or_else(|| {
            self.visits.push(Visit { level: level.clone(), era: self.era, is_evidence: true, chances: None });
            self.visits.len() - 1
        });
        &mut self.visits[at]
    }

    /// Looks at a level's evidence, and asks for no work.
    fn view<T>(&mut self, level: &Level, look: impl FnOnce(&Course) -> T) -> T {
        self.with_course(level, true, |_, course| look(course))
    }

    fn with_course<T>(&mut self, level: &Level, must_stop: bool, action: impl FnOnce(&Self, &Course) -> T) -> T {
        let Record { rules, evidence, .. } = self.record;
        if !self.memory.lenses.contains_key(&self.teachers) {
            self.memory.lenses.insert(self.teachers.clone(), Lens::default());
        }
        self.memory
            .lenses
            .get_mut(&self.teachers)
            .into_iter()
            .for_each(|lens| lens.focus(evidence, rules, &self.teachers));
        let view = View::new(self.job, rules, evidence, (&self.teachers, &self.memory.lenses[&self.teachers]), level);
        let standings = view.standings();
        let at_hand = standings.iter().filter(|(_, standing)| standing.built).map(|(revision, _)| *revision);
        let in_caches = self.situation.cached.iter().filter_map(|id| level.chart.index_of(id));
        let cached: HashSet<u32> = in_caches.chain(at_hand).collect();
        let busy = |subject: &Subject| Some((subject.revision_in(level)?, matches!(subject, Subject::Build(_))));
        let busy = self.in_flight.iter().filter_map(busy).collect();
        let means = Means { costs: view.costs(), cached: &cached, busy: &busy, free: self.situation.free, must_stop };
        let history = level.history();
        action(self, &Course { job: self.job, rules, history, evidence: &view, standings: &standings, means: &means })
    }

    /// When time is up, a question that still wants some is asked again for what it knows.
    fn ask<T>(&mut self, level: &Level, question: impl Fn(&Course, &mut Terrain) -> Asked<T>) -> Step<T> {
        self.visit(level);
        let mut terrain = level.chart.terrain.lock().unwrap_or_else(PoisonError::into_inner);
        let mut must_stop = false;
        loop {
            let asked = self.with_course(level, must_stop, |inquiry, course| match question(course, &mut terrain) {
                Ok(answer) => Ok(Ok(answer)),
                Err(Next::Resolve(query)) => Err(query),
                Err(Next::Conclude(conclusion)) => Ok(Err(Halt::End(conclusion))),
                Err(Next::Work(work)) => Ok(Err(inquiry.plan(level, course, work))),
            });
            match asked {
                Ok(Err(Halt::End(_))) if self.halt.is_some() && self.record.halt.is_none() && !must_stop => {
                    must_stop = true
                }
                Ok(step) => return step,
                // Hints are a saving, so the search goes on without them.
                Err(query) => terrain.add_holders(match attempt(self.resolve(&level.chart.source, query))? {
                    Ok(Resolved::Symbols(holders)) => holders.clone(),
                    _ => BTreeMap::new(),
                }),
            }
        }
    }

    fn plan(&self, level: &Level, course: &Course, work: Work) -> Halt {
        let machine = self.record.machine.as_ref().map(|machine| machine.kind(self.record.rules.metric.is_some()));
        let (evidence, baseline) = (&self.record.evidence, &self.baseline);
        let planner = Planner { course, level, evidence, baseline, machine: machine.filter(|kind| !kind.is_empty()) };
        let idle = work.wants.iter().filter(|want| !course.means.busy.contains_key(&want.revision));
        let tasks = idle.flat_map(|want| planner.tasks(want).into_iter().map(|task| (task, want.speculative)));
        let is_pointless = |subject: &Subject| match subject.revision_in(level) {
            Some(revision) => work.pointless.contains(&revision),
            None => self.is_left_behind(subject, level) || self.is_unserved_control(subject),
        };
        let cancel = (0..self.in_flight.len()).filter(|&at| is_pointless(&self.in_flight[at])).collect();
        match self.assign(tasks, cancel) {
            Halt::Work(plan) => Halt::Work(Plan {
                progress: planner.progress(&work, self.in_flight.len() + self.situation.free),
                ..plan
            }),
            end => end,
        }
    }

    /// Whether it is a build that a finished search started, and that this level's stacks do not have.
    fn is_left_behind(&self, subject: &Subject, level: &Level) -> bool {
        let Subject::Build(target) = subject else { return false };
        let mut finished = self.visits.iter().filter(|visit| visit.chances.is_some());
        let mut stacks = (0..level.history().revisions.len().min(3) as u32).map(|revision| level.point(revision));
        finished.any(|visit| subject.revision_in(&visit.level).is_some())
            && !self.baseline.parts.contains(&target.part)
            && !stacks.any(|stack| stack.parts.contains(&target.part))
    }

    fn assign(&self, tasks: impl Iterator<Item = (Task, bool)>, cancel: Vec<usize>) -> Halt {
        if let Some(halt) = &self.halt {
            return Halt::End(halt.clone());
        }
        let (mut start, mut started) = (Vec::new(), Vec::new());
        for (task, speculative) in tasks {
            let subject = Subject::of(self.job, &task);
            if let Some(conclusion) = self.record.given_up.get(&subject) {
                return Halt::End(conclusion.clone());
            }
            if start.len() >= self.situation.free + cancel.len() {
                break;
            }
            if !self.in_flight.contains(&subject) && !started.contains(&subject) {
                start.push(Assignment { task, speculative });
                started.push(subject);
            }
        }
        Halt::Work(Plan { start, cancel, ..Plan::default() })
    }
}
