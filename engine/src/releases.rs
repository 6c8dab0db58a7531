//! Orders releases, and finds the ones that a job names.

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use crate::history::{History, Revision};
use crate::input::InputError;
use crate::refuse;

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
}

/// A toolchain's releases, and its repository if their source knows it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Listing {
    pub releases: Vec<Release>,
    pub git: Option<String>,
    pub tag: Option<String>,
}

/// A piece of a version. The order of the variants is the order of `1.0rc1`, `1.0`, `1.0.post1`, `1.0.1`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Development,
    Preview(String),
    End,
    Post,
    Number(u64),
}

/// Sorts versions as numbers. `1.2` and `1.2.0` are equal.
pub fn version_key(version: &str) -> Vec<Part> {
    let mut parts = parts(version);
    let numbers = parts.iter().take_while(|part| matches!(part, Part::Number(_))).count();
    let zeros = parts[..numbers].iter().rev().take_while(|part| **part == Part::Number(0)).count();
    parts.drain(numbers - zeros..numbers);
    parts.push(Part::End);
    parts
}

fn parts(version: &str) -> Vec<Part> {
    let version = version.trim_start_matches(['v', 'V']).to_lowercase();
    let pieces = version.as_bytes().chunk_by(|a, b| {
        a.is_ascii_digit() && b.is_ascii_digit() || a.is_ascii_alphabetic() && b.is_ascii_alphabetic()
    });
    pieces
        .filter(|piece| piece[0].is_ascii_alphanumeric())
        .map(|piece| match String::from_utf8_lossy(piece).as_ref() {
            "dev" => Part::Development,
            "post" => Part::Post,
            text => text.parse().map_or_else(|_| Part::Preview(text.to_owned()), Part::Number),
        })
        .collect()
}

/// A version, as opposed to a hash that happens to be all digits, a branch or a tag with a name.
pub fn looks_like_version(name: &str) -> bool {
    let name = name.trim_start_matches(['v', 'V']);
    name.starts_with(|c: char| c.is_ascii_digit())
        && (name.contains('.') || name.len() < 7 && name.bytes().all(|byte| byte.is_ascii_digit()))
        && !name.contains(['~', '^', '/'])
}

fn is_preview(version: &str) -> bool {
    parts(version).iter().any(|part| *part < Part::End)
}

/// The last second of a `YYYY-MM-DD` day, in UTC.
pub fn end_of_day(name: &str) -> Option<i64> {
    let day = NaiveDate::parse_from_str(name, "%Y-%m-%d").ok()?;
    Some(day.and_hms_opt(23, 59, 59)?.and_utc().timestamp())
}

/// The position of the version that `name` means: itself, or the newest of its series.
pub fn find_version(name: &str, versions: &[&str]) -> Option<usize> {
    let bare = name.trim_start_matches(['v', 'V']);
    let wanted = parts(name);
    if !looks_like_version(name) {
        return None;
    }
    let exact = versions.iter().position(|version| *version == bare);
    let newest_of_series = (0..versions.len())
        .filter(|&at| parts(versions[at]).starts_with(&wanted))
        .max_by_key(|&at| (!is_preview(versions[at]), version_key(versions[at])));
    exact.or(newest_of_series).or_else(|| versions.iter().position(|version| version_key(version) == version_key(name)))
}

impl Listing {
    /// Oldest first. Where two packages have one version, the one named later in `packages` wins.
    pub(crate) fn sort(&mut self, packages: &[String]) {
        let rank = |release: &Release| packages.iter().position(|name| *name == release.package);
        self.releases.sort_by_cached_key(|release| (version_key(&release.version), std::cmp::Reverse(rank(release))));
        self.releases.dedup_by_key(|release| version_key(&release.version));
    }

    /// The position of the release that the job's `key` names. Without a name, the newest.
    pub(crate) fn locate(&self, toolchain: &str, key: &str, wanted: Option<&str>) -> Result<usize, InputError> {
        let versions: Vec<&str> = self.releases.iter().map(|release| release.version.as_str()).collect();
        let Some(newest) = versions.len().checked_sub(1) else {
            refuse!("{toolchain} has no releases for this platform; check its package name");
        };
        let Some(wanted) = wanted else { return Ok(newest) };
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
        stable.dedup_by_key(|release| parts(&release.version).into_iter().take(2).collect::<Vec<_>>());
        stable
    }

    /// The releases from one end to the other.
    pub(crate) fn history(&self, toolchain: &str, ends: Positions, skip: &[String]) -> Result<History, InputError> {
        let (Positions { good, bad, tested }, releases) = (ends, &self.releases);
        let (first, last) = (good.min(bad), good.max(bad));
        let locate = |name: &str| self.locate(toolchain, "skip", Some(name.trim()));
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
            parents: (at > first && at <= last).then(|| (at - first - 1) as u32).into_iter().collect(),
            boundary: at <= first || at > last,
            skipped: skipped[at],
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

/// Places in a sorted [`Listing`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Positions {
    pub good: usize,
    pub bad: usize,
    pub tested: Option<usize>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_as_numbers() {
        let ordered = ["0.9", "1.0.dev1", "1.0a1", "1.0.0rc2", "1.0", "1.0.post1", "1.0.1", "1.9.4", "1.10.0"];
        assert!(ordered.windows(2).all(|pair| version_key(pair[0]) < version_key(pair[1])));
        assert_eq!(version_key("v1.2"), version_key("1.2.0"));
    }

    #[test]
    fn a_series_means_its_newest_release() {
        let versions = ["1.1.1", "1.9.1", "1.9.4", "1.10.0", "1.10.4", "1.10.5rc1", "5.0"];
        let find = |name| find_version(name, &versions).map(|at| versions[at]);
        assert_eq!(find("1.9"), Some("1.9.4"));
        assert_eq!(find("1.1"), Some("1.1.1"));
        assert_eq!(find("v1.10"), Some("1.10.4"));
        assert_eq!(find("5.0.0"), Some("5.0"));
        assert_eq!(find("1.9.0"), None);
        assert_eq!(find("main"), None);
    }
}
