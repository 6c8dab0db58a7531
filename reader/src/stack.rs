//! The reporter's whole stack: the part to bisect first, and every other version that the report gives.

use std::collections::BTreeSet;

use bisectrix_engine::job::LayerRequest;
use bisectrix_engine::releases::looks_like_version;
use bisectrix_engine::toolchain::same_package;

use crate::choice::{Choice, distinct};
use crate::components::{is_part_of, package_name};
use crate::gpu::vendor_of_package;
use crate::versions::{Ends, Versions};

/// What is often installed beside a repro that has no use for it, and is too large to install for nothing.
const FRAMEWORKS: [&str; 13] = [
    "torch",
    "tensorflow",
    "jax",
    "numba",
    "triton",
    "taichi",
    "warp-lang",
    "pyopencl",
    "Flux",
    "Lux",
    "Zygote",
    "Enzyme",
    "Reactant",
];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Stack {
    pub toolchain: Option<String>,
    pub good: Option<String>,
    pub bad: Option<String>,
    pub layers: Vec<LayerRequest>,
    pub packages: Vec<String>,
    pub has_lock: bool,
}

pub struct Clues<'a> {
    pub versions: &'a Versions,
    /// The repro's language, if that has packages. It is also the name of their host.
    pub host: Option<&'a str>,
    pub imports: &'a BTreeSet<String>,
    pub has_lock: bool,
    /// The repro runs to its end, and the report does not say what it should print.
    pub is_wrong_result: bool,
    /// The toolchain that a command names.
    pub chosen: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq)]
enum Held {
    Everything,
    /// The host, and the packages that the repro imports.
    WhatItImports,
    /// Only what the report says has changed.
    Nothing,
}

/// The first is what the text says.
pub fn choices(clues: &Clues) -> Vec<Choice<Stack>> {
    let rivals = clues.rivals();
    let Some(&first) = rivals.first() else { return vec![Choice::as_written(clues.stack(None, Held::Everything))] };
    let mut choices = vec![Choice::as_written(clues.stack(Some(first), Held::Everything))];
    for other in rivals.iter().skip(1).filter(|other| !clues.is_in_stack(other) || !clues.is_in_stack(first)) {
        choices.push(Choice::new(
            clues.stack(Some(other), Held::Everything),
            format!("assumed that {other} is what changed"),
        ));
    }
    let freed = "let the package manager choose the versions of the packages that the repro does not import";
    choices.push(Choice::new(clues.stack(Some(first), Held::WhatItImports), freed));
    choices.push(Choice::new(
        clues.stack(Some(first), Held::Nothing),
        "let the package manager choose all remaining versions",
    ));
    let stack = choices[0].value.clone();
    for bad in clues.versions.ends_of(first).iter().flat_map(|ends| &ends.other_bad) {
        choices.push(Choice::new(
            Stack { bad: Some(bad.clone()), ..stack.clone() },
            format!("used {bad} as the bad version"),
        ));
    }
    // A wrong result shows only beside a right one, so there is nothing to search back for.
    if let Some(good) =
        stack.bad.as_deref().filter(|_| stack.good.is_none() && clues.is_wrong_result).and_then(version_before)
    {
        let change = format!("used {good}, just before the bad version, as the good one");
        choices.insert(1, Choice::new(Stack { good: Some(good), ..stack.clone() }, change));
    }
    // A series means its last release, which may already have the fix.
    if let Some(series) = stack.bad.as_ref().filter(|bad| regex!(r"^\d+(?:\.\d+)?$").is_match(bad)) {
        let bad = Some(format!("{series}.0{}", if series.contains('.') { "" } else { ".0" }));
        choices.push(Choice::new(Stack { bad, ..stack.clone() }, format!("took the first release of {series}")));
    }
    // Versions that stand beside no name may be those of another part.
    if clues.chosen.is_none() && clues.versions.ends_of(first).is_some_and(|ends| !ends.is_named) {
        let may_be_julia = stack.bad.iter().chain(&stack.good).all(|version| version.starts_with("1."));
        let may_own =
            |other: &&String| *other != first && clues.is_in_stack(other) && (may_be_julia || *other != "julia");
        for other in clues.versions.hints.iter().filter(may_own).take(2) {
            let (good, bad) = (stack.good.clone(), stack.bad.clone());
            let mut moved = Stack { good, bad, ..clues.stack(Some(other), Held::Everything) };
            moved.layers.retain(|layer| layer.toolchain != first);
            choices.push(Choice::new(moved, format!("assumed that the versions are those of {other}")));
        }
    }
    distinct(choices)
}

impl Clues<'_> {
    fn is_in_stack(&self, component: &str) -> bool {
        self.host.is_some_and(|host| is_part_of(host, component))
    }

    fn is_imported(&self, component: &str) -> bool {
        self.imports.iter().any(|name| same_package(name, package_name(component)))
    }

    /// What may be the job's own toolchain, likeliest first.
    fn rivals(&self) -> Vec<&str> {
        if let Some(chosen) = self.chosen {
            return vec![chosen];
        }
        let mut rivals: Vec<&str> = self.versions.suspects.iter().map(String::as_str).collect();
        // A script that loads no package cannot depend on one.
        if let Some(host) = self.host.filter(|_| self.imports.is_empty()) {
            let has_changed = |name: &str| self.versions.ends_of(name).is_some_and(|ends| ends.good.is_some());
            rivals.retain(|name| *name == host || !self.is_in_stack(name) || has_changed(name));
            rivals.extend(rivals.is_empty().then_some(host));
        }
        rivals
    }

    fn stack(&self, toolchain: Option<&str>, held: Held) -> Stack {
        let own = toolchain.map_or(self.versions.ends.get(""), |name| self.versions.ends_of(name));
        let mut stack = Stack {
            toolchain: toolchain.map(str::to_owned),
            good: own.and_then(|ends| ends.good.clone()),
            bad: own.and_then(|ends| ends.bad.clone()),
            has_lock: self.has_lock && held == Held::Everything,
            ..Stack::default()
        };
        let is_own = |name: &str| toolchain.is_some_and(|own| same_package(package_name(own), package_name(name)));
        // Only a host of packages, or one of them, has layers of these kinds.
        let takes_layers = toolchain.is_some_and(|own| self.is_in_stack(own));
        let mut placed = Vec::new();
        for (name, ends) in self.versions.ends.iter().filter(|(name, _)| self.is_in_stack(name) && !is_own(name)) {
            let is_host = Some(name.as_str()) == self.host;
            // It moves with the toolchain, and the engine tries the two apart where that can be done.
            if toolchain.is_some_and(|own| companion_of(package_name(name)) == Some(package_name(own)))
                && ends.has_changed()
            {
                placed.push(package_name(name));
                continue;
            }
            let has_changed = stack.good.is_some() && ends.has_changed() && (is_host || self.is_needed(name, true));
            let is_held = match held {
                Held::Everything if self.has_lock => is_host || self.is_imported(name),
                Held::Everything => is_host || self.is_needed(name, false),
                Held::WhatItImports => is_host || self.is_imported(name),
                Held::Nothing => false,
            };
            let layer =
                |good, bad, version| LayerRequest { name: None, toolchain: name.as_str().into(), good, bad, version };
            // In "CUDA 5.5 works on Julia 1.10, and fails on 1.11" the package stays as it is.
            let unchanged = ends.good.as_ref().filter(|_| stack.good.is_some() && stack.bad.is_some());
            match ends.in_use.as_ref().or(unchanged).cloned() {
                _ if has_changed && takes_layers => stack.layers.push(layer(ends.good.clone(), ends.bad.clone(), None)),
                Some(version) if is_held && is_host && takes_layers => {
                    stack.layers.push(layer(None, None, Some(version)))
                }
                Some(version) if is_held && !is_host => stack.packages.push(entry(package_name(name), &version)),
                _ => continue,
            }
            placed.push(package_name(name));
        }
        let unplaced =
            self.imports.iter().filter(|name| !is_own(name) && !placed.iter().any(|other| same_package(name, other)));
        stack.packages.extend(unplaced.cloned());
        stack.packages.sort();
        stack
    }

    /// Whether the repro may load the package, by itself or through another.
    fn is_needed(&self, component: &str, has_changed: bool) -> bool {
        let package = package_name(component);
        let is_apart = vendor_of_package(package).is_some() || FRAMEWORKS.contains(&package) && !has_changed;
        let is_apart = match companion_of(package) {
            Some(main) => !self.imports.contains(main),
            None => is_apart,
        };
        self.is_imported(component) || !self.imports.is_empty() && !is_apart
    }
}

/// 5.9.5 for 5.9.6, and the series 5.8 for 5.9.0. The engine finds the nearest release, if there is no such one.
fn version_before(version: &str) -> Option<String> {
    let mut numbers: Vec<u32> = version.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    numbers.truncate(numbers.iter().rposition(|number| *number > 0)? + 1);
    *numbers.last_mut()? -= 1;
    Some(numbers.iter().map(u32::to_string).collect::<Vec<_>>().join("."))
}

/// The package that this one is released with.
fn companion_of(package: &str) -> Option<&'static str> {
    match package {
        "jaxlib" => Some("jax"),
        "llvmlite" | "numba-cuda" => Some("numba"),
        _ => None,
    }
}

impl Ends {
    fn has_changed(&self) -> bool {
        self.good.is_some() && self.bad.is_some() && self.good != self.bad
    }
}

fn entry(package: &str, revision: &str) -> String {
    format!("{package}{}{revision}", if looks_like_version(revision) { '@' } else { '#' })
}
