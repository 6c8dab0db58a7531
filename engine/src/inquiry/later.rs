//! `find = "all"`: after the cause, the fix and any relapse.

use std::sync::Arc;

use super::sources::Names;
use super::{Edge, Inquiry, Step, attempt, stop};
use crate::conclusion::Lack;
use crate::job::Find;
use crate::level::{Chart, Level, Track};
use crate::point::Point;
use crate::report::ChangeKind;
use crate::task::short;

impl Inquiry<'_> {
    /// The symptom may come and go between a job's own ends as well.
    pub(super) fn find_all_if_asked(&mut self, track: &Track, chart: &Arc<Chart>, held: &Point) -> Step<Vec<Edge>> {
        let history = &chart.history;
        let is_line = [history.good, history.bad].contains(&history.base);
        if self.job.find != Find::All || self.record.rules.metric.is_some() || !is_line {
            return self.find(track, chart, held);
        }
        self.search(track, &Level::along(track, chart, held), |course, terrain| {
            course.compare()?;
            let findings = course.find_every_edge(terrain, None)?;
            if findings.is_empty() { course.find(terrain) } else { Ok(findings) }
        })
    }

    /// The changes after the range that `earlier` were found in.
    pub(super) fn later_edges(&mut self, earlier: &[Edge], bad: &Point) -> Step<Vec<Edge>> {
        let Some(last) = earlier.last() else { return Ok(Vec::new()) };
        self.era = 1;
        let later = attempt(self.search_forward(last, bad))?.unwrap_or_else(|end| {
            self.note(format!("Later revisions were not searched: {}.", end.reason));
            Vec::new()
        });
        if later.last().unwrap_or(last).change.kind == ChangeKind::Regression {
            self.note(format!("No later revision of {} was seen to fix it.", last.track.toolchain));
        }
        self.note(
            "Revisions were sampled for other changes, so one that was undone between two samples is missed.".into(),
        );
        Ok(later)
    }

    fn search_forward(&mut self, last: &Edge, bad: &Point) -> Step<Vec<Edge>> {
        let (track, history) = (&last.track, last.level.history());
        let from = if history.base == history.bad { history.good } else { history.bad };
        let (id, held) = (&history.at(from).id, last.level.point(from));
        let chart = self.range(track, Names { bad: Some(id), ..Names::default() })?;
        if !chart.has_range() {
            return Ok(Vec::new());
        }
        if chart.history.base != chart.history.bad {
            return stop(format!("{} is not on the default branch", short(id)));
        }
        if self.record.rules.metric.is_none() {
            let known = chart.index_of(bad.revision(&track.axis));
            let level = Level::along(track, &chart, &held);
            return self.search(track, &level, |course, terrain| course.find_every_edge(terrain, known));
        }
        let mut steps = match attempt(self.find(track, &chart, &held))? {
            Err(end) if end.lack == Some(Lack::Change) => Vec::new(),
            found => found.map_err(super::Halt::End)?,
        };
        // The newest revision may be worse still, so each step is named by the way that the first one went.
        let rises = |edge: &Edge| edge.change.after.value > edge.change.before.value;
        let is_worse_when_it_rises = rises(last) == (last.change.kind == ChangeKind::Regression);
        for step in &mut steps {
            step.change.kind =
                if rises(step) == is_worse_when_it_rises { ChangeKind::Regression } else { ChangeKind::Fix };
        }
        Ok(steps)
    }
}
