//! Gathers what an inquiry learned, as a decision, a report or a snapshot.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Halt, Inquiry, Visit};
use crate::conclusion::Conclusion;
use crate::history::History;
use crate::investigation::Decision;
use crate::level::Level;
use crate::point::Point;
use crate::report::{Change, Outcome, Report, Stats, Trial};

pub struct Snapshot {
    /// In the order of their trials in the report.
    pub levels: Vec<Weighed>,
    pub symptom: Option<String>,
    /// Of the measurements.
    pub unit: String,
}

/// The evidence on one level.
pub struct Weighed {
    /// Absent where stacks were only compared.
    pub toolchain: Option<String>,
    pub history: Arc<History>,
    /// Oldest first.
    pub tried: Vec<Tried>,
    /// The candidates that are still credible, by their index in the history, each with its probability.
    /// Absent if it has not been searched.
    pub chances: Option<Vec<(u32, f64)>>,
}

pub struct Tried {
    pub index: u32,
    /// What its tasks are filed under.
    pub title: String,
    pub trial: Trial,
    pub values: Vec<f64>,
}

impl Inquiry<'_> {
    pub fn decide(mut self) -> Decision {
        match self.investigate() {
            Err(Halt::Work(mut plan)) => {
                plan.progress.proved = self.proved;
                Decision::Continue(plan)
            }
            Err(Halt::End(conclusion)) => Decision::Finish(self.finish(Some(conclusion))),
            Ok(()) => Decision::Finish(self.finish(None)),
        }
    }

    pub fn cancelled(mut self, conclusion: Conclusion) -> Box<Report> {
        let _ = self.investigate();
        let notes = self.proved.iter().map(|line| format!("Proved before it was cancelled: {line}")).collect();
        self.report = Report { notes, ..Report::bare(conclusion.outcome, None) };
        self.finish(Some(conclusion))
    }

    pub fn snapshot(mut self) -> Snapshot {
        let _ = self.investigate();
        let (symptom, unit) = self.symptom();
        let weigh = |inquiry: &mut Self, Visit { level, chances, .. }: Visit| Weighed {
            toolchain: level.track().map(|track| track.toolchain.clone()),
            history: level.chart.history.clone(),
            tried: inquiry.tried(&level),
            chances,
        };
        let levels = self.take_visits().into_iter().map(|visit| weigh(&mut self, visit)).collect();
        Snapshot { levels, symptom, unit }
    }

    /// In words, and the unit of its measurements.
    fn symptom(&mut self) -> (Option<String>, String) {
        let (bad, good) = (self.teachers.bad.clone(), self.teachers.good.clone());
        let ends = [good.unwrap_or(bad.clone()), bad].map(|end| (String::new(), end));
        match self.visits.is_empty() {
            true => Default::default(),
            false => {
                self.view(&Level::listed(ends.into()), |course| (course.symptom(), course.evidence.unit().to_owned()))
            }
        }
    }

    /// The levels of one toolchain's releases or commits come together, oldest first.
    fn take_visits(&mut self) -> Vec<Visit> {
        let kind = |visit: &Visit| {
            visit.level.track().map(|track| (track.toolchain.clone(), visit.level.history().is_releases()))
        };
        let kinds: Vec<_> = self.visits.iter().map(kind).collect();
        let mut visits = std::mem::take(&mut self.visits);
        // Stacks that were only compared come last, since many of them are the ends of a search as well.
        visits.sort_by_cached_key(|visit| {
            (kind(visit).is_none(), kinds.iter().position(|first| *first == kind(visit)), visit.era)
        });
        visits
    }

    fn tried(&mut self, level: &Level) -> Vec<Tried> {
        let toolchain = level.track().filter(|track| !track.is_own).map(|track| track.toolchain.clone());
        self.view(level, |course| {
            let tried = course.standings.iter().filter_map(|(&index, standing)| {
                let values = standing.values.iter().map(|(_, value)| *value).collect();
                let trial = Trial { toolchain: toolchain.clone(), ..course.trial(index)? };
                Some(Tried { index, title: level.title(index), trial, values })
            });
            tried.collect()
        })
    }

    fn finish(mut self, conclusion: Option<Conclusion>) -> Box<Report> {
        let (symptom, _) = self.symptom();
        let (mut trials, mut seen) = (Vec::new(), BTreeSet::<Point>::new());
        for Visit { level, .. } in self.take_visits().into_iter().filter(|visit| visit.is_evidence) {
            if let Some(track) = level.track().filter(|_| trials.is_empty() && self.report.changes.is_empty()) {
                self.report.environment.packages =
                    self.view(&level, |course| course.dependencies(track, course.history.bad));
            }
            let new = self.tried(&level).into_iter().filter(|tried| seen.insert(level.point(tried.index)));
            trials.extend(new.map(|tried| tried.trial));
        }
        let mut report = self.report;
        let doubt = report.changes.iter().map(Change::answer).find_map(|answer| answer.doubt.clone());
        match conclusion {
            Some(Conclusion { outcome, reason, error, .. }) => {
                (report.outcome, report.reason, report.error, report.changes) =
                    (outcome, Some(reason), error, Vec::new());
            }
            None if doubt.is_some() => (report.outcome, report.reason) = (Outcome::Narrowed, doubt),
            None => {}
        }
        let halt = self.record.halt.iter().map(|halt| &halt.reason);
        report.notes.extend(halt.filter(|why| report.reason.as_ref() != Some(why)).map(|why| format!("Later, {why}")));
        if let Some(machine) = self.record.machine.clone() {
            let environment = &mut report.environment;
            (environment.gpu, environment.driver) = (machine.gpu, machine.driver);
            environment.cpu = self.record.rules.metric.as_ref().map(|_| machine.cpu);
        }
        let stats =
            Stats { seconds: (self.situation.seconds_spent * 100.0).round() / 100.0, ..self.record.stats.clone() };
        Box::new(Report {
            symptom: symptom.filter(|_| report.outcome != Outcome::NotReproduced),
            trials,
            stats,
            ..report
        })
    }
}
