//! A toolchain's releases, and the ones that a job names.

use serde::{Deserialize, Serialize};

use super::graph::{History, Revision};
use super::version::series_of;
pub use super::version::{
    Part, end_of_day, find_version, is_preview, label_of, looks_like_version, version_key, without_label,
};
use crate::refuse;
use crate::spec::input::InputError;
use crate::spec::{Depth, Job};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Release {
    pub version: String,
    /// The package's name, or the address of its archive.
    pub package: String,
    /// When it was published, in seconds since 1970, where the source says.
    pub time: Option<i64>,
    /// The git tree that it was made from, where the source says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tree: Option<String>,
    /// Its authors have withdrawn it. That is often for the very bug that is sought, so it is searched all the same.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub yanked: bool,
    /// For a library: the oldest and the newest series of its host that it comes built for, where the source says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hosts: Option<[String; 2]>,
}

impl Release {
    pub(crate) fn is_built_for(&self, host: &str) -> bool {
        self.hosts
            .as_ref()
            .is_none_or(|[oldest, newest]| (series_of(oldest)..=series_of(newest)).contains(&series_of(host)))
    }
}

/// A toolchain's releases, and its repository if their source knows it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Listing {
    pub releases: Vec<Release>,
    pub git: Option<String>,
    pub tag: Option<String>,
}

/// Whether the job takes this name for a release's, and not for a commit's.
pub fn is_like_release(job: &Job, name: &str) -> bool {
    looks_like_version(name) || job.depth == Depth::Release && end_of_day(name).is_some()
}

impl Listing {
    /// Oldest first. Where two packages have one version, the one named later in `packages` wins.
    pub(crate) fn sort(&mut self, packages: &[String]) {
        let rank = |release: &Release| packages.iter().position(|name| *name == release.package);
        self.releases.sort_by_cached_key(|release| (version_key(&release.version), std::cmp::Reverse(rank(release))));
        self.releases.dedup_by_key(|release| version_key(&release.version));
    }

    /// The position of the release that the job's `key` names.
    pub(crate) fn locate(&self, toolchain: &str, key: &str, wanted: &str) -> Result<usize, InputError> {
        let versions = self.versions();
        let newest = self.newest(toolchain)?;
        if let Some(time) = end_of_day(wanted) {
            match self.releases.iter().rposition(|release| release.time.is_some_and(|published| published <= time)) {
                Some(at) => return Ok(at),
                None => refuse!(
                    "`{key}`: no release of {toolchain} is known to date from {wanted} or before; give a version"
                ),
            }
        }
        find_version(wanted, &versions).ok_or_else(|| {
            let near = self.count_before(wanted);
            let nearest = versions[near.saturating_sub(3)..(near + 3).min(versions.len())].join(", ");
            InputError(format!(
                "`{key}`: {toolchain} has no release {wanted}; use one from {} to {} (nearest: {nearest})",
                versions[0], versions[newest],
            ))
        })
    }

    /// The position of an end that the job leaves open: the newest release that is neither a preview nor yanked. If
    /// the other end is no older than that, it is the newest of all.
    pub(crate) fn open_end(&self, toolchain: &str, other_end: Option<usize>) -> Result<usize, InputError> {
        let stable = self.releases.iter().rposition(|release| !release.yanked && !is_preview(&release.version));
        stable.filter(|_| stable > other_end).map_or_else(|| self.newest(toolchain), Ok)
    }

    fn newest(&self, toolchain: &str) -> Result<usize, InputError> {
        match self.releases.len().checked_sub(1) {
            Some(newest) => Ok(newest),
            None => refuse!("{toolchain} has no releases for this platform; check its package name"),
        }
    }

    /// The release to use for a version that is not among them: its neighbour in the same series, or else on the
    /// given side. Nothing, if it is among them, or is too far from any to be one of this toolchain's.
    pub(crate) fn stand_in_for(&self, version: &str, side: Side) -> Option<&str> {
        let versions = self.versions();
        if find_version(version, &versions).is_some() {
            return None;
        }
        let (older, newer) = versions.split_at(self.count_before(version));
        let neighbours = match side {
            Side::Older => [older.last(), newer.first()],
            Side::Newer => [newer.first(), older.last()],
        };
        let major = |version: &str| match series_of(version).first() {
            Some(Part::Number(major)) => *major,
            _ => 0,
        };
        let near = neighbours.into_iter().flatten().filter(|other| major(other).abs_diff(major(version)) <= 1);
        near.min_by_key(|other| (series_of(other) != series_of(version), major(other) != major(version))).copied()
    }

    /// The first release after `version` that is the last of its series.
    pub(crate) fn next_end_of_series(&self, version: &str) -> Option<&str> {
        let versions = self.versions();
        let key = version_key(versions[find_version(version, &versions)?]);
        let ends = self.series().into_iter().map(|release| release.version.as_str());
        ends.rev().find(|end| version_key(end) > key)
    }

    fn versions(&self) -> Vec<&str> {
        self.releases.iter().map(|release| release.version.as_str()).collect()
    }

    fn count_before(&self, version: &str) -> usize {
        let key = version_key(version);
        self.releases.partition_point(|release| version_key(&release.version) < key)
    }

    pub(crate) fn newest_up_to(&self, version: &str) -> Option<&Release> {
        let key = version_key(version);
        self.releases.iter().rfind(|release| version_key(&release.version) <= key)
    }

    /// The last stable release of each X.Y series, newest first.
    pub(crate) fn series(&self) -> Vec<&Release> {
        let mut stable: Vec<&Release> = self.releases.iter().rev().filter(|one| !is_preview(&one.version)).collect();
        stable.dedup_by_key(|release| series_of(&release.version));
        stable
    }

    /// The releases from one end to the other.
    pub(crate) fn history(&self, toolchain: &str, ends: Positions, skip: &[String]) -> Result<History, InputError> {
        let Positions { good, bad, tested } = ends;
        let releases = &self.releases;
        let (first, last) = (good.min(bad), good.max(bad));
        let locate = |name: &str| self.locate(toolchain, "skip", name.trim());
        let mut skipped = vec![false; releases.len()];
        for entry in skip {
            // As in git, `A..B` leaves A out.
            let (from, to) = match entry.split_once("..") {
                Some((from, to)) => (locate(from)? + 1, locate(to)?),
                None => locate(entry).map(|at| (at, at))?,
            };
            if from > to {
                refuse!("the `skip` range {entry} is empty; put the older release first");
            }
            skipped[from..=to].fill(true);
        }
        let listed: Vec<usize> = (first..=last).chain(tested.filter(|at| !(first..=last).contains(at))).collect();
        let revisions = listed.iter().map(|&at| Revision {
            id: releases[at].version.clone(),
            parents: if at > first && at <= last { vec![(at - first - 1) as u32] } else { Vec::new() },
            boundary: at <= first || at > last,
            skipped: skipped[at],
            yanked: releases[at].yanked,
            package: Some(releases[at].package.clone()),
            ..Revision::default()
        });
        Ok(History {
            revisions: revisions.collect(),
            good: (good - first) as u32,
            bad: (bad - first) as u32,
            base_is_oldest: first == 0,
            tested: listed.iter().position(|&at| Some(at) == tested).map(|index| index as u32),
            ..History::default()
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Older,
    Newer,
}

/// Places in a sorted [`Listing`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Positions {
    pub good: usize,
    pub bad: usize,
    pub tested: Option<usize>,
}
