//! With no good stack known: steps back through each layer in turn, further each time, until one is found.

use super::ends::Ends;
use super::sources::Names;
use super::{Edge, Halt, Inquiry, Step, attempt};
use crate::conclusion::{Conclusion, Lack};
use crate::level::{Level, Track};
use crate::point::Point;
use crate::releases::Positions;
use crate::report::Outcome;
use crate::task::{is_hash, short};

/// The first stride, and how it grows. Growing faster costs a longer search afterwards, and fewer builds in all.
const BY_RELEASES: (u32, u32) = (1, 2);
const BY_COMMITS: (u32, u32) = (2, 4);

impl Inquiry<'_> {
    /// `alike` is how the job's own good end turned out, if it has one.
    pub(super) fn search_back(&mut self, ends: &Ends, alike: Option<Conclusion>) -> Step<Vec<Edge>> {
        let mut dead_ends: Vec<(&Track, Conclusion)> = Vec::new();
        for (track, chart) in &ends.layers {
            if let Some(oldest) = alike.clone().filter(|end| end.outcome == Outcome::NeverWorked && chart.has_range()) {
                dead_ends.push((track, oldest));
                continue;
            }
            match attempt(self.step_back(track, ends.good.clone()))? {
                Ok(edges) => {
                    if let Some(alike) = alike {
                        self.note(format!(
                            "The good end fails too, so the search went further back: {}.",
                            alike.reason
                        ));
                    }
                    for (other, end) in dead_ends {
                        self.note(format!("No older {} works either: {}.", other.toolchain, end.reason));
                    }
                    return Ok(edges);
                }
                Err(end) if end.lack.is_some() => dead_ends.push((track, end)),
                Err(end) if self.halt.is_some() => return Err(Halt::End(end)),
                Err(end) => {
                    let known = alike.clone().or(dead_ends.first().map(|(_, known)| known.clone()));
                    let Some(known) = known else { return Err(Halt::End(end)) };
                    let reason = format!(
                        "{}; older revisions of {} were not searched: {}",
                        known.reason, track.toolchain, end.reason
                    );
                    dead_ends.push((track, Conclusion::new(Outcome::Inconclusive, reason)));
                }
            }
        }
        let unsure = dead_ends.iter().position(|(_, end)| end.lack.is_none()).unwrap_or(0);
        let (_, end) = dead_ends.remove(unsure);
        for (other, end) in dead_ends {
            self.note(format!("No older {} was seen to work: {}.", other.toolchain, end.reason));
        }
        Err(Halt::End(end))
    }

    fn step_back(&mut self, track: &Track, mut bad: Point) -> Step<Vec<Edge>> {
        self.era = -1;
        if is_hash(bad.revision(&track.axis)) && self.has_releases(track) {
            match attempt(self.try_last_release(track, &bad))? {
                Ok(Ok(edges)) => return Ok(edges),
                Ok(Err(release)) => bad = release,
                Err(_) => {}
            }
        }
        let by_releases = bad.part(&track.axis.layer).is_some_and(|part| part.origin.package.is_some());
        let (mut stride, growth) = if by_releases { BY_RELEASES } else { BY_COMMITS };
        let mut distance = stride;
        loop {
            self.era -= 1;
            let from = bad.revision(&track.axis);
            let chart = match by_releases {
                false => self.ancestors(track, from, distance)?,
                true => {
                    let bad = self.listing(track)?.locate(&track.toolchain, "bad", Some(from))?;
                    self.releases(track, Positions { good: bad.saturating_sub(distance as usize), bad, tested: None })?
                }
            };
            if !chart.has_range() {
                let reason = format!("{} is the oldest revision, and shows the symptom", short(from));
                return Err(Halt::End(Conclusion::new(Outcome::NeverWorked, reason).lacking(Lack::Change)));
            }
            let (level, is_last) = (Level::along(track, &chart, &bad), chart.history.base_is_oldest);
            self.teachers.good = Some(level.good());
            let usable = if is_last { Ok(()) } else { self.ask(&level, |course, _| course.require_usable_good_end()) };
            stride = stride.saturating_mul(growth);
            match attempt(usable.and_then(|()| self.find_all_if_asked(track, &chart, &bad)))? {
                Ok(edges) => return Ok(edges),
                Err(end) if is_last || end.lack.is_none() => return Err(Halt::End(end)),
                Err(end) if end.lack == Some(Lack::Change) => (bad, distance) = (level.good(), stride),
                Err(_) => distance = distance.saturating_add(stride),
            }
        }
    }

    /// A release costs a download, so the last one before a bad commit is tried first.
    /// If it is good, the changes since it. If it is bad too, its stack.
    fn try_last_release(&mut self, track: &Track, bad: &Point) -> Step<Result<Vec<Edge>, Point>> {
        let commit = bad.revision(&track.axis);
        let tagged = self.ancestors(track, commit, BY_COMMITS.0)?.history.release.clone();
        let listing = if tagged.is_some() { Some(self.listing(track)?) } else { None };
        let Some(release) = listing.zip(tagged).and_then(|(listing, tagged)| listing.newest_up_to(&tagged)) else {
            return super::stop("no release is older");
        };
        let chart = self.range(track, Names::between(&release.version, &release.version))?;
        let released = Level::along(track, &chart, bad).bad();
        self.visit(&Level::along(track, &chart, bad));
        self.teachers.good = Some(released.clone());
        let titles = [&release.version, commit].map(|id| track.title(id));
        let level = Level::listed(titles.into_iter().zip([released.clone(), bad.clone()]).collect());
        match attempt(self.ask(&level, |course, _| course.require_usable_good_end().and_then(|()| course.compare())))? {
            Ok(()) => {
                let chart = self.commits_between(track, Names::between(&release.version, commit))?;
                self.find_all_if_asked(track, &chart, bad).map(Ok)
            }
            Err(end) if end.lack == Some(Lack::Change) => Ok(Err(released)),
            Err(end) => Err(Halt::End(end)),
        }
    }
}
