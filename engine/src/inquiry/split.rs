//! Of several parts that differ between a good stack and a bad one: which bring the symptom?

use super::minimal::{Minimal, minimal};
use super::{Inquiry, Step, stop};
use crate::level::Track;
use crate::point::Point;
use crate::report::Verdict;
use crate::task::short;

#[derive(Clone, Copy)]
pub struct Suspects<'a> {
    pub tracks: &'a [&'a Track],
    /// The good stack and the bad one, which differ in these tracks alone.
    pub stacks: [&'a Point; 2],
    /// The same two as they were run, which may leave the tracks to the solver.
    pub known: [&'a Point; 2],
}

impl Suspects<'_> {
    /// The good stack with these tracks as they are in the bad one.
    pub fn mix(&self, taken: &[usize]) -> Point {
        let mut stack = self.stacks[0].clone();
        taken.iter().for_each(|&at| stack.follow(&self.tracks[at].axis, self.stacks[1]));
        stack
    }

    pub fn names(&self, chosen: impl IntoIterator<Item = usize>) -> Vec<String> {
        chosen.into_iter().map(|at| self.tracks[at].axis.name().to_owned()).collect()
    }
}

pub fn title(tracks: &[&Track], stack: &Point) -> String {
    let parts = tracks.iter().map(|track| format!("{} {}", track.axis.name(), short(stack.revision(&track.axis))));
    parts.collect::<Vec<_>>().join(" + ")
}

impl Inquiry<'_> {
    fn shows(&mut self, suspects: Suspects, taken: &[usize]) -> Step<Option<bool>> {
        if taken.is_empty() || taken.len() == suspects.tracks.len() {
            return Ok(Some(!taken.is_empty()));
        }
        let stack = suspects.mix(taken);
        Ok(match self.judge(suspects.known, title(suspects.tracks, &stack), stack, true)?.verdict {
            Verdict::Bad => Some(true),
            Verdict::Good => Some(false),
            Verdict::Other | Verdict::Unbuildable => None,
        })
    }

    /// The fewest of `groups` that show the symptom, and those of them that are proved to be needed.
    pub(super) fn fewest(&mut self, suspects: Suspects, groups: Vec<Vec<usize>>) -> Step<(Vec<usize>, Vec<usize>)> {
        let Minimal { kept, undecided } = minimal(groups, |taken| self.shows(suspects, taken))?;
        let needed: Vec<usize> = kept.iter().copied().filter(|at| !undecided.contains(at)).collect();
        if needed.is_empty() {
            return stop(format!(
                "{} changed together, and cannot be tested apart",
                suspects.names(kept).join(" and ")
            ));
        }
        if needed.len() > 1 {
            self.report.together.extend(suspects.names(needed.clone()));
        }
        for name in suspects.names(undecided) {
            self.note(format!(
                "The stack cannot be tested with {name} as it is in the good one, so it was held as in the bad one."
            ));
        }
        Ok((kept, needed))
    }

    /// Each guilty track, with a bad stack that turns good when that track alone goes back.
    pub(super) fn guilty_layers(&mut self, suspects: Suspects) -> Step<Vec<(usize, Point)>> {
        let (mut guilty, mut rest) = (Vec::new(), (0..suspects.tracks.len()).collect::<Vec<usize>>());
        // The others are cleared only once they are shown not to bring the symptom by themselves.
        while self.shows(suspects, &rest)? == Some(true) {
            let (kept, needed) = self.fewest(suspects, rest.iter().map(|&at| vec![at]).collect())?;
            guilty.extend(needed.into_iter().map(|at| (at, suspects.mix(&kept))));
            rest.retain(|at| !kept.contains(at));
        }
        self.clear(suspects.names(rest));
        Ok(guilty)
    }

    pub(super) fn clear(&mut self, names: Vec<String>) {
        for name in names {
            self.report.cleared.extend((!self.report.cleared.contains(&name)).then_some(name));
        }
    }
}
