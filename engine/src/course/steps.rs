//! Finds each step of a measurement.

use super::{Asked, Course, Findings, Terrain, conclude, work};
use crate::history::History;
use crate::report::{ChangeKind, Outcome};
use crate::search::levels::{Between, Comparison, Levels};
use crate::search::noise::MEASUREMENTS;
use crate::search::span::Bounds;
use crate::search::{Doubt, Finding};

impl Course<'_> {
    pub(super) fn find_steps(&self, terrain: &mut Terrain) -> Asked<Findings> {
        let History { good, bad, .. } = *self.history;
        let levels = Levels::new(self.standings, [good, bad]);
        let (bounds, _) = self.direction(|revision| self.ln_odds_of_bad(revision))?;
        let mut steps = self.steps_within(terrain, &levels, bounds)?;
        // A change that was undone again is not why the ends differ.
        let undone = steps.iter().rposition(|step| levels.same_level(step.after, bounds.old));
        steps.drain(..undone.map_or(0, |last| last + 1));
        if steps.is_empty() {
            let reason = "the ends measure differently, but no one step between them accounts for a quarter of it: the change is gradual, or the machine drifts";
            return conclude(Outcome::Inconclusive, reason);
        }
        let kind = |step: &Finding| match levels.rise(step.before, step.after) * levels.rise(good, bad) > 0.0 {
            true => ChangeKind::Regression,
            false => ChangeKind::Fix,
        };
        Ok(steps.into_iter().map(|step| (step.clone(), kind(&step))).collect())
    }

    /// A branch that forked before an earlier step is on a level of its own, so a step at its merge may lie anywhere in it.
    fn with_merged_branch(&self, mut step: Finding, earlier: u32) -> Finding {
        let history = self.history;
        let (before, after, merged) =
            (history.ancestors(earlier), history.descendants(earlier), history.ancestors(step.after));
        let already = history.ancestors(
            *history.at(step.after).parents.iter().find(|&&parent| after[parent as usize]).unwrap_or(&earlier),
        );
        let is_in_branch = |at: &usize| {
            merged[*at] && !before[*at] && !after[*at] && !already[*at] && !history.revisions[*at].boundary
        };
        let branch: Vec<u32> = (0..merged.len()).filter(is_in_branch).map(|at| at as u32).collect();
        if !branch.is_empty() {
            step.candidates.retain(|candidate| !branch.contains(candidate));
            step.candidates.splice(..0, branch);
            step.doubt = Some(Doubt::MergedBranch);
        }
        step
    }

    /// Each level found between two others splits the search in two.
    fn steps_within(&self, terrain: &mut Terrain, levels: &Levels, bounds: Bounds) -> Asked<Vec<Finding>> {
        let span = &terrain.span(self.history, bounds).0;
        match levels.between(span) {
            Between::Level(middle) => {
                let mut steps = self.steps_within(terrain, levels, Bounds { new: middle, ..bounds })?;
                let later =
                    self.steps_within(terrain, levels, Bounds { old: middle, descendants_only: true, ..bounds })?;
                steps.extend(later.into_iter().map(|step| self.with_merged_branch(step, middle)));
                return Ok(steps);
            }
            Between::Run(want) if !self.means.must_stop => return work([want]),
            _ => {}
        }
        let tallied = levels.tallied(bounds.old, bounds.new);
        let Some(finding) = self.search(terrain, bounds, false, &MEASUREMENTS, &tallied)? else {
            return Ok(Vec::new());
        };
        if finding.doubt == Some(Doubt::Unfinished) {
            return Ok(vec![finding]);
        }
        match levels.confirm(&terrain.span(self.history, bounds).0, &finding) {
            Comparison::Run(wants) => work(wants),
            Comparison::Alike => Ok(Vec::new()),
            Comparison::Differ => Ok(vec![finding]),
        }
    }
}
