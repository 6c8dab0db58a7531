//! Compares the packages of two stacks.

use std::collections::{BTreeMap, BTreeSet};

use crate::report::PackageChange;

/// New major versions come first, and packages that came or went last.
pub fn changes(old: &BTreeMap<String, String>, new: &BTreeMap<String, String>) -> Vec<PackageChange> {
    let names: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
    let change = |name: &String| PackageChange {
        name: name.clone(),
        before: old.get(name).cloned(),
        after: new.get(name).cloned(),
    };
    let mut changes: Vec<PackageChange> = Vec::new();
    for change in names.into_iter().map(change).filter(|change| change.before != change.after) {
        // conda-forge puts a library's major version in its name, so libllvm14 giving way to libllvm15 is one change.
        let replaces = |other: &&mut PackageChange| {
            stem(&change).is_some() && stem(other) == stem(&change) && other.before.is_some() != change.before.is_some()
        };
        match changes.iter_mut().find(replaces) {
            Some(other) => {
                let name = stem(&change).unwrap_or_default().to_owned();
                let (before, after) = (other.before.take().or(change.before), other.after.take().or(change.after));
                *other = PackageChange { name, before, after };
            }
            None => changes.push(change),
        }
    }
    changes.sort_by_key(|change| match (&change.before, &change.after) {
        (Some(before), Some(after)) => u8::from(major(before) == major(after)),
        _ => 2,
    });
    changes.dedup();
    changes
}

fn major(version: &str) -> &str {
    version.split('.').next().unwrap_or_default()
}

/// The name of a package that came or went, without the major version that it ends in.
fn stem(change: &PackageChange) -> Option<&str> {
    let version = change.before.as_ref().xor(change.after.as_ref())?;
    Some(change.name.strip_suffix(major(version))?.trim_end_matches('-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_named_for_its_version_is_one_change() {
        let stack = |packages: &[(&str, &str)]| packages.iter().map(|&(name, at)| (name.into(), at.into())).collect();
        let old = stack(&[("hwloc", "2.8.0"), ("libllvm14", "14.0.6"), ("zlib", "1.3"), ("bzip2", "2.0")]);
        let new = stack(&[("hwloc", "2.9.3"), ("libllvm15", "15.0.7"), ("zlib", "1.3")]);
        let told: Vec<String> = changes(&old, &new).iter().map(ToString::to_string).collect();
        assert_eq!(told, ["libllvm 14.0.6 → 15.0.7", "hwloc 2.8.0 → 2.9.3", "bzip2 2.0 → none"]);
    }
}
