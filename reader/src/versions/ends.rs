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
    /// Other revisions that fail, should `bad` not do so here.
    pub other_bad: Vec<String>,
    /// The revision in the reporter's failing stack.
    pub in_use: Option<String>,
    /// Revisions that are said both to work and to fail.
    pub disputed: Vec<String>,
    /// The text does not tell which end fails, so the newer is taken to.
    pub is_guessed: bool,
    /// Some revision stands beside the component's name.
    pub is_named: bool,
    pub is_in_title: bool,
    /// Whether the text itself calls `bad` bad, as opposed to listing it as installed.
    bad_is_stated: bool,
}

/// A component's revisions by what is said of them, each list oldest first.
#[derive(Default)]
struct Sorted<'a> {
    good: Vec<&'a str>,
    bad: Vec<&'a str>,
    disputed: Vec<&'a str>,
    /// Named with no verdict.
    listed: Vec<&'a str>,
}

impl<'a> Sorted<'a> {
    fn of(claims: &[&'a Claim]) -> Self {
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
        let mut groups: Vec<_> = by_revision.into_iter().collect();
        // Hashes have no order but that of the text.
        groups.sort_by_key(|((kind, _, name), claims)| {
            (*kind, if *kind == 1 && !name.contains('-') { claims[0].sentence } else { 0 })
        });
        let mut sorted = Sorted::default();
        for (_, claims) in groups.iter().filter(|(_, claims)| !claims.iter().any(|claim| claim.has_fix)) {
            let weight = |side| {
                claims
                    .iter()
                    .filter(|claim| verdict(claim) == Some(side))
                    .map(|claim| (side == Verdict::Bad || !claim.conditional, claim.round))
                    .max()
            };
            let (works, fails) = (weight(Verdict::Good), weight(Verdict::Bad));
            let list = match works.cmp(&fails) {
                std::cmp::Ordering::Greater => &mut sorted.good,
                std::cmp::Ordering::Less => &mut sorted.bad,
                _ if works.is_some() => &mut sorted.disputed,
                _ => &mut sorted.listed,
            };
            list.extend(claims.iter().map(|claim| claim.revision.as_str()).max_by_key(|spelling| spelling.len()));
        }
        sorted.refine();
        sorted
    }

    /// "1.9" in a title and "1.9.1" below it are one revision.
    fn refine(&mut self) {
        for list in [&mut self.good, &mut self.bad, &mut self.listed] {
            let known = list.clone();
            list.retain(|series| !known.iter().any(|other| refines(other, series)));
        }
        for series in &mut self.bad {
            if let Some(at) = self.listed.iter().rposition(|listed| refines(listed, series)) {
                *series = self.listed.remove(at);
            }
        }
    }
}

impl Ends {
    pub const BOTH_STATED: u8 = 6;

    pub(super) fn of(claims: &[&Claim]) -> Self {
        let Sorted { mut good, mut bad, disputed, mut listed } = Sorted::of(claims);
        let is_before = |a: &str, b: &str| !looks_like_version(a) && !is_branch(a) || order(a) < order(b);
        let mut is_guessed = false;
        if good.is_empty() {
            // An older version that the text sets beside the bad one is taken to work. A run will tell if it does not.
            let is_singled_out = |old: &str| claims.iter().all(|claim| claim.revision != old || claim.is_singled_out);
            let is_older = |old: &str| {
                bad.first().is_some_and(|new| {
                    looks_like_version(old)
                        && order(old) < order(new)
                        && !refines(new, old)
                        && (looks_like_version(new) || is_branch(new))
                })
            };
            let implied = listed.iter().rposition(|old| is_singled_out(old) && is_older(old));
            good.extend(implied.map(|at| listed.remove(at)));
        }
        // Runs can tell which of two versions fails.
        let unjudged: Vec<&str> = if disputed.is_empty() { listed.clone() } else { disputed.clone() };
        match unjudged[..] {
            [old, .., new]
                if good.is_empty() && bad.is_empty() && looks_like_version(old) && looks_like_version(new) =>
            {
                (good, bad, is_guessed) = (vec![old], vec![new], true);
            }
            [only] if !disputed.is_empty() && (good.is_empty() || bad.is_empty()) => {
                let is_oldest = bad.first().is_some_and(|bad| is_before(only, bad));
                if is_oldest {
                    good.push(only)
                } else {
                    bad.insert(0, only)
                }
                is_guessed = true;
            }
            _ => {}
        }
        let first_good = good.first().copied();
        let installed = listed.iter().rfind(|listed| {
            looks_like_version(listed) && good.iter().all(|good| is_before(good, listed) && !refines(listed, good))
        });
        let pull = listed.iter().chain(&bad).find(|revision| revision.starts_with("pull/"));
        let newest_bad = bad.iter().rfind(|bad| looks_like_version(bad)).or(bad.last());
        let is_past_bad =
            |installed: &&&str| newest_bad.is_none_or(|bad| !looks_like_version(bad) || is_before(bad, installed));
        let in_use = pull.or(installed.filter(is_past_bad)).or(newest_bad).or(listed.last()).copied();
        // A version that works beside an older host may still be the one that a listing shows as installed.
        let in_listing =
            claims.iter().rfind(|claim| claim.verdict.is_none() && !claim.is_singled_out && !claim.has_fix);
        let in_use = in_use.or(in_listing.map(|claim| claim.revision.as_str()));
        let stated = match first_good {
            Some(good) => bad.iter().find(|bad| is_before(good, bad)).or(bad.first()),
            // With nothing to narrow, the search starts from what the reporter has now.
            None => installed.filter(is_past_bad).filter(|_| newest_bad.is_some()).or(newest_bad),
        };
        // A release costs a download, and a branch hours of building.
        let released = installed.filter(|_| first_good.is_some() && stated.is_some_and(|bad| is_branch(bad)));
        let last = released.or(stated).or(installed).or(pull).copied();
        let is_like_bad = |good: &str| last.is_none_or(|bad| looks_like_version(bad) == looks_like_version(good));
        let older =
            good.iter().filter(|good| last.is_none_or(|bad| is_before(good, bad))).max_by_key(|good| is_like_bad(good));
        // No revision is called "nightly", and a job without `bad` takes the newest.
        let named =
            |revision: &str| Some(revision).filter(|name| *name != "nightly").map(|name| name.replace("trunk", "main"));
        let is_other = |other: &&&str| Some(**other) != last && first_good.is_none_or(|good| is_before(good, other));
        let judged = installed.into_iter().chain(bad.iter().rev()).find(is_other);
        // The bug of the reporter's own commit may be in no release.
        let unreleased = listed.iter().filter(|listed| !looks_like_version(listed)).find(is_other);
        Ends {
            good: older.or(good.first()).and_then(|good| named(good)),
            bad: last.and_then(named),
            other_bad: judged.into_iter().chain(unreleased).filter_map(|other| named(other)).collect(),
            in_use: in_use.and_then(named),
            disputed: disputed.into_iter().map(str::to_owned).collect(),
            is_guessed,
            is_named: claims.iter().any(|claim| claim.is_named),
            is_in_title: claims.iter().any(|claim| claim.sentence == 0),
            bad_is_stated: stated.is_some(),
        }
    }

    /// How strongly the text points at this component.
    pub(super) fn strength(&self) -> u8 {
        match (self.good.is_some(), self.bad.is_some(), self.bad_is_stated) {
            _ if self.is_guessed && self.disputed.len() > 1 => 4,
            _ if self.is_guessed => 1 + u8::from(!self.disputed.is_empty()),
            (true, _, true) => Self::BOTH_STATED,
            (true, true, _) => 5,
            (true, ..) => 3,
            (.., true) => 2,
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
