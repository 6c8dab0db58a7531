//! Gets the histories that questions are asked over, by asking workers for what is not known yet.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Halt, Inquiry, Step, stop};
use crate::conclusion::Conclusion;
use crate::input::InputError;
use crate::job::{Depth, Job};
use crate::level::{Chart, Track};
use crate::point::Axis;
use crate::releases::{self, Listing, Positions};
use crate::report::ErrorKind;
use crate::task::{Bump, Fact, Resolve, Source, Task};

/// The answer to a [`Resolve`].
pub enum Resolved {
    Releases(Listing),
    Commits(Arc<Chart>),
    Symbols(BTreeMap<String, Vec<String>>),
    Bumps(Vec<Bump>),
}

impl Resolved {
    /// Nothing, if the fact does not answer the query.
    pub fn new(job: &Job, query: &Resolve, fact: Fact) -> Option<Self> {
        let (source, query) = match query {
            Resolve::Of(source, query) => (Source::clone(source), query.as_ref()),
            _ => (own_source(job), query),
        };
        let sorted = |mut listing: Listing| {
            listing.sort(job.toolchain_of(&source)?.recipe.packages());
            Some(Resolved::Releases(listing))
        };
        match (query, fact) {
            (Resolve::Releases, Fact::Releases(releases)) => sorted(Listing { releases, ..Listing::default() }),
            (Resolve::Releases, Fact::Listed(listing)) => sorted(listing),
            (Resolve::Commits { .. } | Resolve::Ancestors { .. }, Fact::Commits(history))
                if history.is_well_formed() =>
            {
                Some(Resolved::Commits(Chart::new(history, Source { trees: BTreeMap::new(), ..source })))
            }
            (Resolve::Symbols { .. }, Fact::Symbols(holders)) => Some(Resolved::Symbols(holders)),
            (Resolve::Bumps { .. }, Fact::Bumps(bumps)) => Some(Resolved::Bumps(bumps)),
            _ => None,
        }
    }
}

fn own_source(job: &Job) -> Source {
    Source { layer: job.toolchain.name.clone(), ..Source::default() }
}

impl From<InputError> for Halt {
    fn from(error: InputError) -> Self {
        Halt::End(Conclusion::error(ErrorKind::Input, error.0))
    }
}

/// Revisions as someone named them. An absent end is the newest.
#[derive(Clone, Copy, Default)]
pub struct Names<'a> {
    pub good: Option<&'a str>,
    pub bad: Option<&'a str>,
    pub test: Option<&'a str>,
}

impl<'a> Names<'a> {
    pub fn between(good: &'a str, bad: &'a str) -> Self {
        Names { good: Some(good), bad: Some(bad), test: None }
    }

    fn all(self) -> impl Iterator<Item = &'a str> {
        [self.good, self.bad, self.test].into_iter().flatten()
    }
}

impl<'a> Inquiry<'a> {
    pub(super) fn track(&self, layer: &str) -> Track {
        Track {
            axis: Axis { layer: layer.to_owned(), pin: None },
            toolchain: self.job.layer(layer).map_or(layer.to_owned(), |toolchain| toolchain.name.clone()),
            source: Source { layer: layer.to_owned(), ..Source::default() },
            is_own: layer == self.job.toolchain.name,
        }
    }

    pub(super) fn resolve(&self, source: &Source, query: Resolve) -> Step<&'a Resolved> {
        let query =
            if *source == own_source(self.job) { query } else { Resolve::Of(source.clone().into(), query.into()) };
        let answer = self.record.resolved.get(&query);
        answer.ok_or_else(|| self.assign([(Task::Resolve(query), false)].into_iter(), Vec::new()))
    }

    pub(super) fn has_releases(&self, track: &Track) -> bool {
        self.job.toolchain_of(&track.source).is_some_and(|toolchain| toolchain.recipe.has_releases())
    }

    /// Whether the recipe names a repository, or its list of releases may.
    fn may_have_commits(&self, track: &Track) -> bool {
        let toolchain = self.job.toolchain_of(&track.source);
        toolchain.is_some_and(|toolchain| toolchain.recipe.git.is_some() || toolchain.recipe.library.is_some())
    }

    pub(super) fn listing(&self, track: &Track) -> Step<&'a Listing> {
        match self.resolve(&track.source, Resolve::Releases)? {
            Resolved::Releases(listing) => Ok(listing),
            _ => stop("its releases were not listed"),
        }
    }

    fn is_like_release(&self, name: &str) -> bool {
        releases::looks_like_version(name) || self.job.depth == Depth::Release && releases::end_of_day(name).is_some()
    }

    /// Releases where the toolchain has them and the ends are written like releases, and else commits.
    pub(super) fn range(&mut self, track: &Track, names: Names) -> Step<Arc<Chart>> {
        let are_releases = self.has_releases(track) && names.all().all(|name| self.is_like_release(name));
        if !are_releases && self.may_have_commits(track) {
            return self.commits(track, names, self.skips(track, |_| true));
        }
        let listing = self.listing(track)?;
        let locate = |key, name| listing.locate(&track.toolchain, key, name);
        let tested = names.test.map(|name| locate("test", Some(name))).transpose()?;
        self.releases(track, Positions { good: locate("good", names.good)?, bad: locate("bad", names.bad)?, tested })
    }

    fn skips(&self, track: &Track, wanted: impl Fn(bool) -> bool) -> Vec<String> {
        let is_of_releases = |entry: &str| entry.split("..").all(|name| self.is_like_release(name.trim()));
        self.job.skip.iter().filter(|entry| track.is_own && wanted(is_of_releases(entry))).cloned().collect()
    }

    pub(super) fn releases(&mut self, track: &Track, positions: Positions) -> Step<Arc<Chart>> {
        let key = (track.source.clone(), positions);
        if let Some(chart) = self.memory.releases.get(&key) {
            return Ok(chart.clone());
        }
        let skip = self.skips(track, |is_of_releases| is_of_releases || !self.may_have_commits(track));
        let history = self.listing(track)?.history(&track.toolchain, positions, &skip)?;
        Ok(self.memory.releases.entry(key).or_insert(Chart::new(history.into(), track.source.clone())).clone())
    }

    /// The commits between two revisions, which may be releases.
    pub(super) fn commits_between(&mut self, track: &Track, names: Names) -> Step<Arc<Chart>> {
        self.commits(track, names, self.skips(track, |is_of_releases| !is_of_releases))
    }

    fn commits(&mut self, track: &Track, names: Names, skip: Vec<String>) -> Step<Arc<Chart>> {
        let [good, bad, test] = [names.good, names.bad, names.test].map(|name| name.map(str::to_owned));
        self.chart(&self.repository(track, names)?, Resolve::Commits { good, bad, skip, test })
    }

    pub(super) fn ancestors(&mut self, track: &Track, bad: &str, count: u32) -> Step<Arc<Chart>> {
        let query = Resolve::Ancestors { bad: bad.to_owned(), count, skip: self.skips(track, |_| true) };
        self.chart(&self.repository(track, Names::default())?, query)
    }

    fn chart(&self, source: &Source, query: Resolve) -> Step<Arc<Chart>> {
        match self.resolve(source, query)? {
            Resolved::Commits(chart) => Ok(chart.clone()),
            _ => stop("its commits were not listed"),
        }
    }

    /// A library's index says where its repository is, and which tree each release was made from.
    fn repository(&self, track: &Track, names: Names) -> Step<Source> {
        if self.job.toolchain_of(&track.source).is_some_and(|toolchain| toolchain.recipe.git.is_some()) {
            return Ok(track.source.clone());
        }
        let listing = if self.may_have_commits(track) { Some(self.listing(track)?) } else { None };
        let Some(Listing { releases, git: git @ Some(_), tag }) = listing else {
            return stop(format!("{} has no source repository", track.toolchain));
        };
        let named = releases.iter().filter(|release| names.all().any(|name| name == release.version));
        let trees = named.filter_map(|release| Some((release.version.clone(), release.tree.clone()?))).collect();
        Ok(Source { git: git.clone(), tag: tag.clone(), trees, ..track.source.clone() })
    }
}
