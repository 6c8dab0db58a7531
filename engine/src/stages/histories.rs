//! Gets the releases and commits that the stages search, by asking workers for what is not known yet.

use std::sync::Arc;

use super::context::Context;
use crate::answer::{Answer, stop};
use crate::bisect::Dimension;
use crate::evidence::{IndexedHistory, Resolved};
use crate::history::releases::{Listing, Positions, is_like_release};
use crate::spec::{Job, Source};
use crate::task::Resolve;

/// Revisions as someone named them. An absent end is the newest revision.
#[derive(Clone, Copy, Default)]
pub struct NamedEnds<'a> {
    pub good: Option<&'a str>,
    pub bad: Option<&'a str>,
    pub test: Option<&'a str>,
}

impl<'a> NamedEnds<'a> {
    pub fn new(good: &'a str, bad: &'a str) -> Self {
        NamedEnds { good: Some(good), bad: Some(bad), test: None }
    }

    fn all(self) -> impl Iterator<Item = &'a str> {
        [self.good, self.bad, self.test].into_iter().flatten()
    }
}

/// Releases where the toolchain has them and the ends are written like releases, and else commits.
pub fn between(cx: &mut Context, dimension: &Dimension, ends: NamedEnds) -> Answer<Arc<IndexedHistory>> {
    if !are_releases(cx.job, dimension, ends) && may_have_commits(cx.job, dimension) {
        return list_commits(cx, dimension, ends, skips(cx.job, dimension).to_vec());
    }
    let listing = listing(cx, dimension)?;
    let toolchain = &dimension.toolchain;
    let locate = |key, name: Option<&str>| name.map(|name| listing.locate(toolchain, key, name)).transpose();
    let (tested, good, bad) = (locate("test", ends.test)?, locate("good", ends.good)?, locate("bad", ends.bad)?);
    let end = |named: Option<usize>, other| named.map_or_else(|| listing.open_end(toolchain, other), Ok);
    releases(cx, dimension, Positions { good: end(good, bad)?, bad: end(bad, good)?, tested })
}

pub fn are_releases(job: &Job, dimension: &Dimension, ends: NamedEnds) -> bool {
    let is_patched = dimension.is_main && job.patches_each_commit();
    !is_patched && has_releases(job, dimension) && ends.all().all(|name| is_like_release(job, name))
}

/// With no name, the newest.
pub fn one_commit(cx: &Context, dimension: &Dimension, name: Option<&str>) -> Answer<Arc<IndexedHistory>> {
    list_commits(cx, dimension, NamedEnds { good: name, bad: name, test: None }, Vec::new())
}

/// From a revision, which is its bad end, to the newest, which is its good end.
pub fn up_to_newest(cx: &mut Context, dimension: &Dimension, from: &str) -> Answer<Arc<IndexedHistory>> {
    between(cx, dimension, NamedEnds { bad: Some(from), ..NamedEnds::default() })
}

pub fn listing<'a>(cx: &Context<'a>, dimension: &Dimension) -> Answer<&'a Listing> {
    match cx.resolve(&dimension.source, Resolve::Releases)? {
        Resolved::Releases(listing) => Ok(listing),
        _ => stop("its releases were not listed"),
    }
}

pub fn releases(cx: &mut Context, dimension: &Dimension, positions: Positions) -> Answer<Arc<IndexedHistory>> {
    let key = (dimension.source.clone(), positions);
    if let Some(known) = cx.caches.releases.get(&key) {
        return Ok(known.clone());
    }
    let mut skip = skips(cx.job, dimension).to_vec();
    if may_have_commits(cx.job, dimension) {
        skip.retain(|entry| skips_releases(cx.job, entry));
    }
    let history = listing(cx, dimension)?.history(&dimension.toolchain, positions, &skip)?;
    let history = IndexedHistory::new(history.into(), dimension.source.clone());
    cx.caches.releases.insert(key, history.clone());
    Ok(history)
}

/// The commits between two revisions, which may be releases.
pub fn commits(cx: &Context, dimension: &Dimension, ends: NamedEnds) -> Answer<Arc<IndexedHistory>> {
    let skip = skips(cx.job, dimension).iter().filter(|entry| !skips_releases(cx.job, entry));
    list_commits(cx, dimension, ends, skip.cloned().collect())
}

/// The commits up to `bad`, from the one that is `count` first parents before it.
pub fn ancestors(cx: &Context, dimension: &Dimension, bad: &str, count: u32) -> Answer<Arc<IndexedHistory>> {
    let query = Resolve::Ancestors { bad: bad.to_owned(), count, skip: skips(cx.job, dimension).to_vec() };
    resolve_history(cx, &repository(cx, dimension, NamedEnds::default())?, query)
}

pub fn has_releases(job: &Job, dimension: &Dimension) -> bool {
    job.toolchain_of(&dimension.source).is_some_and(|toolchain| toolchain.recipe.has_releases())
}

pub fn may_have_commits(job: &Job, dimension: &Dimension) -> bool {
    job.toolchain_of(&dimension.source).is_some_and(|toolchain| toolchain.recipe.may_have_commits())
}

/// The job's `skip` names revisions of its own toolchain only.
fn skips<'a>(job: &'a Job, dimension: &Dimension) -> &'a [String] {
    if dimension.is_main { &job.skip } else { &[] }
}

fn skips_releases(job: &Job, entry: &str) -> bool {
    entry.split("..").all(|name| is_like_release(job, name.trim()))
}

fn list_commits(
    cx: &Context,
    dimension: &Dimension,
    ends: NamedEnds,
    skip: Vec<String>,
) -> Answer<Arc<IndexedHistory>> {
    let [good, bad, test] = [ends.good, ends.bad, ends.test].map(|name| name.map(str::to_owned));
    resolve_history(cx, &repository(cx, dimension, ends)?, Resolve::Commits { good, bad, skip, test })
}

fn resolve_history(cx: &Context, source: &Source, query: Resolve) -> Answer<Arc<IndexedHistory>> {
    match cx.resolve(source, query)? {
        Resolved::Commits(history) => Ok(history.clone()),
        _ => stop("its commits were not listed"),
    }
}

/// A library's index says where its repository is, and which tree each release was made from.
fn repository(cx: &Context, dimension: &Dimension, ends: NamedEnds) -> Answer<Source> {
    if cx.job.toolchain_of(&dimension.source).is_some_and(|toolchain| toolchain.recipe.git.is_some()) {
        return Ok(dimension.source.clone());
    }
    if may_have_commits(cx.job, dimension) {
        let Listing { releases, git, tag } = listing(cx, dimension)?;
        if git.is_some() {
            let named = releases.iter().filter(|release| ends.all().any(|name| name == release.version));
            let trees = named.filter_map(|release| Some((release.version.clone(), release.tree.clone()?))).collect();
            return Ok(Source { git: git.clone(), tag: tag.clone(), trees, ..dimension.source.clone() });
        }
    }
    stop(format!("{} has no source repository", dimension.toolchain))
}
