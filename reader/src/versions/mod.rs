//! Which component changed, and between which revisions.

mod claims;
pub mod cues;
mod ends;
mod mentions;
mod statements;

use std::collections::BTreeMap;

use claims::Claim;
pub use ends::Ends;

use crate::components::{Vocabulary, is_platform};
use crate::document::Part;

#[derive(Debug, Clone, Default)]
pub struct Versions {
    /// The likeliest components. More than one is a tie.
    pub suspects: Vec<String>,
    /// By component. The empty name holds revisions that belong to no known one.
    pub ends: BTreeMap<String, Ends>,
}

/// Where the text names no component, the one `chosen` by a command is assumed, or else the first of `hints`.
pub fn find(parts: &[Part], vocabulary: &Vocabulary, chosen: Option<&str>, hints: &[String]) -> Versions {
    let mut claims = claims::find(&statements::find(parts), vocabulary);
    // Julia has been 1.x for years, and few of its GPU packages have come as far in that series.
    let looks_like_julia =
        |claim: &Claim| vocabulary.is_julia && regex!(r"^1\.(?:[6-9]|\d\d)\b").is_match(&claim.revision);
    for at in 0..claims.len() {
        if claims[at].component.is_none() && (claims[at].verdict.is_some() || claims[at].seconds.is_some()) {
            let cannot_be_julia = regex!(r"^(?:[02-9]|\d\d)\.").is_match(&claims[at].revision);
            let hint = hints.iter().map(String::as_str).find(|hint| !(cannot_be_julia && *hint == "julia"));
            let assumed = chosen.or(looks_like_julia(&claims[at]).then_some("julia")).or(hint);
            claims[at].component = owner(&claims[at], &claims).or(assumed.map(str::to_owned));
        }
    }
    let mut groups: BTreeMap<String, Vec<&Claim>> = BTreeMap::new();
    for claim in claims.iter().filter(|claim| claim.component.is_some() || claim.verdict.is_some()) {
        groups.entry(claim.component.clone().unwrap_or_default()).or_default().push(claim);
    }
    groups.retain(|name, _| !is_platform(name));
    let ends: BTreeMap<String, Ends> = groups.into_iter().map(|(name, claims)| (name, Ends::of(&claims))).collect();
    let best = ends.values().map(Ends::strength).max().unwrap_or(0);
    let mut suspects: Vec<String> = ends
        .iter()
        .filter(|(name, ends)| !name.is_empty() && ends.strength() == best)
        .map(|(name, _)| name.clone())
        .collect();
    // Without both ends, several versions are a description of the set-up and not rival suspects.
    if best < Ends::BOTH_STATED && (suspects.len() != 1 || best == 0) {
        let hinted = hints.iter().find(|hint| best == 0 || suspects.contains(hint));
        if hinted.is_some() || best == 0 {
            suspects = hinted.into_iter().cloned().collect();
        }
    }
    Versions { suspects, ends }
}

/// The component of the named revision that an unnamed one most resembles.
fn owner(claim: &Claim, claims: &[Claim]) -> Option<String> {
    let likeness = |other: &Claim| {
        let shared = claim.revision.split('.').zip(other.revision.split('.')).take_while(|(a, b)| a == b).count();
        let is_near = other.sentence == claim.sentence;
        let is_judged = other.verdict.is_some();
        let is_number = |claim: &Claim| claim.revision.contains('.');
        let on_platform = other.component.as_deref().is_some_and(is_platform);
        let related = shared > 0 && (is_near || !on_platform)
            || is_judged
                && (other.sentence.abs_diff(claim.sentence) <= 1
                    || !is_number(claim)
                    || other.verdict != claim.verdict);
        let score = 8 * usize::from(other.revision == claim.revision)
            + 4 * shared.min(1)
            + shared
            + 3 * usize::from(is_near)
            + 3 * usize::from(is_judged);
        related.then_some((score, std::cmp::Reverse(other.sentence.abs_diff(claim.sentence))))
    };
    let named = claims.iter().rev().filter_map(|other| Some((other.component.as_ref()?, likeness(other)?)));
    named.max_by_key(|(_, likeness)| *likeness).map(|(name, _)| name.clone())
}
