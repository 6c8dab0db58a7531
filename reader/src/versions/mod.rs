//! Which component changed, and between which revisions.

mod claims;
pub mod cues;
mod ends;
mod mentions;
mod statements;

use std::collections::BTreeMap;

use claims::Claim;
pub use ends::Ends;

use crate::components::{Vocabulary, is_part_of, is_platform, package_name};
use crate::document::Part;

#[derive(Debug, Clone, Default)]
pub struct Versions {
    /// The components that the versions point at, likeliest first. More than one is a tie.
    pub suspects: Vec<String>,
    /// By component. The empty name holds revisions that belong to no known one.
    pub ends: BTreeMap<String, Ends>,
    /// The components that the report names at all, likeliest first.
    pub hints: Vec<String>,
}

impl Versions {
    /// Those of another component never carry over.
    pub fn ends_of(&self, toolchain: &str) -> Option<&Ends> {
        let own = self.ends.iter().find(|(name, _)| package_name(name).eq_ignore_ascii_case(package_name(toolchain)));
        own.map(|(_, ends)| ends).or(self.ends.get(""))
    }
}

/// Where the text names no component, the one `chosen` by a command is assumed, or else the first of `hints`.
/// `host` runs the repro, if that is a script.
pub fn find(
    parts: &[Part],
    vocabulary: &Vocabulary,
    chosen: Option<&str>,
    hints: Vec<String>,
    host: Option<&str>,
) -> Versions {
    let mut claims = claims::find(&statements::find(parts), vocabulary);
    // Julia has been 1.x for years, and few of its GPU packages have come as far in that series.
    let cannot_be_julia = |claim: &Claim| regex!(r"^(?:[02-9]|\d\d)(?:\.|$)").is_match(&claim.revision);
    let is_of_a_package =
        claims.iter().any(|claim| claim.component.is_none() && claim.verdict.is_some() && cannot_be_julia(claim));
    let looks_like_julia = |claim: &Claim| {
        vocabulary.is_julia && !is_of_a_package && regex!(r"^1\.(?:[6-9]|\d\d)\b").is_match(&claim.revision)
    };
    for at in 0..claims.len() {
        if claims[at].component.is_none() && (claims[at].verdict.is_some() || claims[at].seconds.is_some()) {
            let hint =
                hints.iter().map(String::as_str).find(|hint| !(cannot_be_julia(&claims[at]) && *hint == "julia"));
            let assumed = chosen.or(looks_like_julia(&claims[at]).then_some("julia")).or(hint);
            claims[at].component = owner(&claims[at], &claims).or(assumed.map(str::to_owned));
        }
    }
    let mut groups: BTreeMap<String, Vec<&Claim>> = BTreeMap::new();
    for claim in claims.iter().filter(|claim| claim.component.is_some() || claim.verdict.is_some()) {
        groups.entry(claim.component.clone().unwrap_or_default()).or_default().push(claim);
    }
    groups.retain(|name, _| !is_platform(name));
    let mut ends: BTreeMap<String, Ends> = groups.into_iter().map(|(name, claims)| (name, Ends::of(&claims))).collect();
    // These have the version of the CUDA toolkit that they ship in.
    for tool in ["ptxas", "nvrtc"] {
        if (chosen == Some(tool) || hints.iter().any(|hint| hint == tool)) && !ends.contains_key(tool) {
            let of_toolkit = ends.remove("cuda");
            ends.extend(of_toolkit.map(|ends| (tool.to_owned(), ends)));
        }
    }
    // "jax/jaxlib 0.4.31" gives the version of both. Before 0.3 they were numbered apart.
    if let Some(of_jaxlib) = ends.get("pypi:jaxlib").filter(|own| {
        !own.in_use.as_ref().is_some_and(|version| version.starts_with("0.1."))
            && ends.get("pypi:jax").is_none_or(|jax| jax.strength() < own.strength() && jax.in_use == own.in_use)
    }) {
        ends.insert("pypi:jax".to_owned(), of_jaxlib.clone());
    }
    Versions { suspects: suspects(&ends, &hints, host), ends, hints }
}

fn suspects(ends: &BTreeMap<String, Ends>, hints: &[String], host: Option<&str>) -> Vec<String> {
    // Beside a script, these are what its stack was built with, or runs on.
    let is_outside = |name: &str| host.is_some() && ["llvm", "gcc", "cuda", "rocm", "nvcc"].contains(&name);
    let strength = |(name, ends): (&String, &Ends)| match ends.strength() {
        _ if name.is_empty() => 0,
        strength if is_outside(name) => {
            if strength == Ends::BOTH_STATED {
                strength - 1
            } else {
                0
            }
        }
        strength => strength,
    };
    let best = ends.iter().map(strength).max().unwrap_or(0);
    let rank = |name: &String| {
        let is_in_stack = host.is_some_and(|host| is_part_of(host, name));
        (!ends[name].is_in_title, hints.iter().position(|hint| hint == name).unwrap_or(hints.len()), !is_in_stack)
    };
    if best == 0 {
        return hints.iter().find(|hint| !is_outside(hint)).into_iter().cloned().collect();
    }
    let mut suspects: Vec<String> =
        ends.iter().filter(|entry| strength(*entry) == best).map(|(name, _)| name.clone()).collect();
    suspects.sort_by_key(rank);
    // Without both ends, several versions are a description of the set-up and not rival suspects.
    if best < Ends::BOTH_STATED && hints.contains(&suspects[0]) {
        suspects.truncate(1);
    }
    suspects
}

/// As 1.5 is to 1.4, and not to 1.2.1.
fn is_next_to(one: &str, other: &str) -> bool {
    let split = |version: &'_ str| {
        version.rsplit_once('.').and_then(|(series, last)| Some((series.to_owned(), last.parse::<u32>().ok()?)))
    };
    split(one).zip(split(other)).is_some_and(|(one, other)| one.0 == other.0 && one.1.abs_diff(other.1) == 1)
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
        let score = 16 * usize::from(other.revision == claim.revision)
            + 7 * shared.min(1)
            + shared
            + usize::from(is_next_to(&claim.revision, &other.revision))
            + 3 * usize::from(is_near)
            + 3 * usize::from(is_judged);
        related.then_some((score, std::cmp::Reverse(other.sentence.abs_diff(claim.sentence))))
    };
    let named = claims.iter().rev().filter_map(|other| Some((other.component.as_ref()?, likeness(other)?)));
    named.max_by_key(|(_, likeness)| *likeness).map(|(name, _)| name.clone())
}
