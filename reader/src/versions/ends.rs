//! Sums up what is claimed about one component.

use std::collections::BTreeMap;

use bisectrix_engine::releases::{Part, looks_like_version, version_key};

use super::claims::Claim;
use super::cues::Verdict;

/// Timings closer than this are noise.
const SLOWDOWN: f64 = 1.15;

#[derive(Debug, Clone, Default)]
pub struct Ends {
    pub good: Option<String>,
    pub bad: Option<String>,
    /// Revisions that are said both to work and to fail.
    pub disputed: Vec<String>,
    /// The revision in use, where the text gives only one.
    pub fixed: Option<String>,
    /// The text gives two versions and does not say which one fails.
    pub unjudged: Option<(String, String)>,
    /// Whether the text itself calls `bad` bad, as opposed to listing it as installed.
    bad_is_stated: bool,
}

impl Ends {
    pub const BOTH_STATED: u8 = 6;

    pub(super) fn of(claims: &[&Claim]) -> Self {
        let timings = || claims.iter().filter_map(|claim| claim.seconds);
        let (fastest, slowest) = (timings().fold(f64::MAX, f64::min), timings().fold(0.0, f64::max));
        let verdict = |claim: &Claim| {
            let timed = claim.seconds.filter(|_| slowest > SLOWDOWN * fastest);
            timed
                .map(|seconds| if seconds * seconds > fastest * slowest { Verdict::Bad } else { Verdict::Good })
                .or(claim.verdict)
        };
        let mut by_revision: BTreeMap<_, Vec<&Claim>> = BTreeMap::new();
        for claim in claims {
            by_revision.entry(order(&claim.revision)).or_default().push(claim);
        }
        let (mut good, mut bad, mut listed, mut disputed) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for claims in by_revision.values() {
            let weight = |side| {
                claims
                    .iter()
                    .filter(|claim| verdict(claim) == Some(side))
                    .map(|claim| (side == Verdict::Bad || !claim.conditional, claim.round))
                    .max()
            };
            let (works, fails) = (weight(Verdict::Good), weight(Verdict::Bad));
            let list = match works.cmp(&fails) {
                std::cmp::Ordering::Greater => &mut good,
                std::cmp::Ordering::Less => &mut bad,
                _ if works.is_some() => &mut disputed,
                _ => &mut listed,
            };
            list.extend(claims.iter().map(|claim| claim.revision.as_str()).max_by_key(|spelling| spelling.len()));
        }
        // "1.9" in a title and "1.9.1" below it are one revision.
        let all: Vec<&str> = [&good[..], &bad, &listed].concat();
        for list in [&mut good, &mut bad, &mut listed] {
            let known = list.clone();
            list.retain(|series| !known.iter().any(|other| refines(other, series)));
        }
        let finest: Vec<&&str> = all.iter().filter(|series| !all.iter().any(|other| refines(other, series))).collect();
        let is_before = |a: &str, b: &str| !looks_like_version(a) && !is_branch(a) || order(a) < order(b);
        let first_good = good.first().copied();
        let stated = bad.iter().find(|bad| first_good.is_some_and(|good| is_before(good, bad))).or(bad.first());
        let installed = listed.iter().rfind(|listed| {
            looks_like_version(listed) && good.iter().all(|good| is_before(good, listed) && !refines(listed, good))
        });
        let last = stated.or(installed).copied();
        let older = good.iter().rfind(|good| last.is_none_or(|bad| is_before(good, bad)));
        Ends {
            good: older.or(good.first()).filter(|good| **good != "nightly").map(|good| (*good).to_owned()),
            // No revision is called "nightly", and a job without `bad` takes the newest.
            bad: last.filter(|bad| *bad != "nightly").map(str::to_owned),
            fixed: match finest[..] {
                [only] if disputed.is_empty() => Some((*only).to_owned()),
                [] if disputed.len() == 1 => Some(disputed[0].to_owned()),
                _ => finest.iter().find(|revision| revision.starts_with("pull/")).map(|pull| (**pull).to_owned()),
            },
            unjudged: match listed[..] {
                [old, new]
                    if good.is_empty() && bad.is_empty() && looks_like_version(old) && looks_like_version(new) =>
                {
                    Some((old.to_owned(), new.to_owned()))
                }
                _ => None,
            },
            disputed: disputed.into_iter().map(str::to_owned).collect(),
            bad_is_stated: stated.is_some(),
        }
    }

    /// How strongly the text points at this component.
    pub(super) fn strength(&self) -> u8 {
        match (self.good.is_some(), self.bad.is_some(), self.bad_is_stated) {
            (true, _, true) if self.disputed.is_empty() => Self::BOTH_STATED,
            (true, true, _) => 5,
            _ if self.disputed.len() > 1 => 4,
            (true, ..) => 3,
            _ if self.unjudged.is_some() || !self.disputed.is_empty() => 2,
            (.., true) => 1,
            _ => 0,
        }
    }
}

fn is_branch(revision: &str) -> bool {
    revision.chars().all(char::is_alphabetic)
}

/// Versions by number, then hashes, dates and pull requests, then branches.
fn order(revision: &str) -> (u8, Vec<Part>, &str) {
    if looks_like_version(revision) {
        (0, version_key(revision), "")
    } else {
        (1 + u8::from(is_branch(revision)), Vec::new(), revision)
    }
}

fn refines(version: &str, series: &str) -> bool {
    version.strip_prefix(series).is_some_and(|rest| rest.starts_with('.'))
}
