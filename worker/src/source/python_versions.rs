//! Chooses among the versions of a Python index, which has previews and variants such as `2.1.0+cu118` beside releases.

use std::collections::{BTreeMap, BTreeSet};

use bisectrix_engine::releases::{Part, Release, is_preview, label_of, version_key, without_label};

/// `named` has the versions that the job names, its bad end first.
///
/// The previews of a version are kept if one of them is named. Each version is kept in one variant, since a search that
/// went back and forth between two would blame a release for their difference.
pub fn choose(mut releases: Vec<Release>, named: &[&str]) -> Vec<Release> {
    let is_named = |version: &str| named.iter().any(|name| version_key(name) == version_key(version));
    let previewed: BTreeSet<_> = named.iter().filter(|name| is_preview(name)).map(|name| numbers(name)).collect();
    if releases.iter().any(|release| !is_preview(&release.version)) {
        releases.retain(|release| !is_preview(&release.version) || previewed.contains(&numbers(&release.version)));
    }
    let label = named.iter().find_map(|name| label_of(name)).or_else(|| usual_label(&releases)).map(str::to_owned);
    releases.retain(|release| label_of(&release.version) == label.as_deref() || is_named(&release.version));
    releases
}

/// The version that a preview leads up to.
fn numbers(version: &str) -> Vec<Part> {
    version_key(version).into_iter().take_while(|part| matches!(part, Part::Number(_))).collect()
}

/// Of the variants that the newest version comes in: the plain one, or else the one that the most versions have.
fn usual_label(releases: &[Release]) -> Option<&str> {
    let key = |release: &Release| version_key(without_label(&release.version));
    let newest = releases.iter().map(key).max()?;
    let mut counts: BTreeMap<Option<&str>, usize> = BTreeMap::new();
    for release in releases {
        *counts.entry(label_of(&release.version)).or_default() += 1;
    }
    let labels = releases.iter().filter(|release| key(release) == newest).map(|release| label_of(&release.version));
    labels.max_by_key(|label| (label.is_none(), counts[label], *label))?
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(versions: &str, named: &[&str]) -> String {
        let releases = versions.split(' ').map(|version| Release { version: version.into(), ..Release::default() });
        choose(releases.collect(), named).into_iter().map(|release| release.version).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn previews_are_searched_only_for_a_version_whose_preview_is_named() {
        let versions = "1.3rc1 1.3 1.4.0.dev1 1.4.0rc1 1.4.0rc2 1.4.0 1.5a1";
        assert_eq!(chosen(versions, &["1.4"]), "1.3 1.4.0");
        assert_eq!(chosen(versions, &["1.4rc2", "1.3"]), "1.3 1.4.0.dev1 1.4.0rc1 1.4.0rc2 1.4.0");
        assert_eq!(chosen("0.1a1 0.1a2", &[]), "0.1a1 0.1a2");
    }

    #[test]
    fn a_search_keeps_to_one_variant() {
        let versions = "1.0 2.0+cpu 2.0+cu118 2.1+cu118 2.1+cu121";
        assert_eq!(chosen(versions, &[]), "2.0+cu118 2.1+cu118");
        assert_eq!(chosen(versions, &["2.1.0+cu121", "2.0+cu118"]), "2.0+cu118 2.1+cu121");
        assert_eq!(chosen(&format!("{versions} 2.1"), &[]), "1.0 2.1");
    }
}
