//! How a project's versions are written in the names of its tags and branches.

use bisectrix_engine::releases::{find_version, looks_like_version, version_key, without_label};
use bisectrix_engine::toolchain::{Recipe, Toolchain};
use lazy_regex::regex_captures;

#[derive(Clone, Copy)]
pub struct Tags<'a> {
    /// The recipe's `tag`.
    pattern: Option<&'a str>,
    /// Projects change their habits, so `PROJECT-1.2` is a version too, whatever the pattern.
    project: &'a str,
    /// A release that has no tag may be taken from the branch of its series.
    may_use_branches: bool,
}

impl<'a> Tags<'a> {
    pub fn of_toolchain(Toolchain { name, recipe, .. }: &'a Toolchain) -> Self {
        Tags { pattern: recipe.tag.as_deref(), project: name, may_use_branches: recipe.has_releases() }
    }

    /// A pinned revision is known by the build of the commit that pins it, so nothing may stand in for it.
    pub fn of_pin(name: &'a str, source: &'a Recipe) -> Self {
        Tags { pattern: source.tag.as_deref(), project: name, may_use_branches: false }
    }

    pub fn version_of<'t>(&self, tag: &'t str) -> Option<&'t str> {
        self.by_pattern(tag).or_else(|| version_in(tag.strip_prefix(self.project)?.strip_prefix('-')?))
    }

    fn by_pattern<'t>(&self, tag: &'t str) -> Option<&'t str> {
        let (prefix, suffix) = self.pattern.and_then(|pattern| pattern.split_once("{version}")).unwrap_or(("", ""));
        version_in(tag.strip_prefix(prefix)?.strip_suffix(suffix)?)
    }

    /// The name of a version, or of the newest in a series.
    pub fn find<'t>(&self, version: &str, names: &[&'t str]) -> Option<&'t str> {
        let mut tagged: Vec<_> = names.iter().filter_map(|&tag| Some((tag, self.version_of(tag)?))).collect();
        tagged.sort_by_key(|(tag, _)| self.by_pattern(tag).is_none());
        let (tags, versions): (Vec<&str>, Vec<&str>) = tagged.into_iter().unzip();
        // The variants of a release are made from one commit.
        let of_variant = || versions.iter().position(|own| version_key(own) == version_key(without_label(version)));
        find_version(version, &versions).or_else(of_variant).map(|at| tags[at])
    }

    /// The branch of its series, such as `release/2.2.x`, if the version may be the last that was made from it.
    pub fn branch_in_place_of<'t>(&self, version: &str, names: &[&'t str]) -> Option<&'t str> {
        let (series, patch) = series_and_patch(version).filter(|_| self.may_use_branches)?;
        let tagged = names.iter().filter_map(|tag| series_and_patch(self.version_of(tag)?));
        let last = tagged.filter(|(other, _)| *other == series).filter_map(|(_, patch)| patch).max();
        if last.is_some_and(|last| patch != last.checked_add(1)) {
            return None;
        }
        names.iter().copied().find(|name| {
            regex_captures!(r"^releases?[/-]v?(\d+\.\d+)(?:\.x)?$", name).is_some_and(|(_, own)| own == series)
        })
    }
}

fn version_in(text: &str) -> Option<&str> {
    Some(text.trim_start_matches('v')).filter(|version| looks_like_version(version))
}

fn series_and_patch(version: &str) -> Option<(&str, Option<u32>)> {
    regex_captures!(r"^v?(\d+\.\d+)(?:\.(\d+))?$", version).map(|(_, series, patch)| (series, patch.parse().ok()))
}

#[cfg(test)]
mod tests {
    use super::Tags;

    const TAGS: Tags = Tags { pattern: Some("v{version}"), project: "igc", may_use_branches: true };

    #[test]
    fn a_tag_may_begin_with_the_name_of_its_own_project_only() {
        let names = ["igc-1.0.17537.20", "igc-1.0.17537.24", "igc-2.1.12", "v2.1.12", "opencl-clang-3.0"];
        let found = ["1.0.17537.20", "1.0", "2.1.12", "3.0"].map(|version| TAGS.find(version, &names));
        assert_eq!(found, [Some(names[0]), Some(names[1]), Some("v2.1.12"), None]);
        assert_eq!(TAGS.find("2.1.12+cu118", &names), Some("v2.1.12"));
    }

    #[test]
    fn a_branch_stands_only_for_a_release_that_can_be_its_last() {
        let names = ["release/2.2.x", "release/3.3.x", "v3.3.1", "release/3.5.x", "v3.5.0"];
        let found =
            ["2.2.0", "3.5.1", "3.3.0", "3.5.7", "2.3.0"].map(|version| TAGS.branch_in_place_of(version, &names));
        assert_eq!(found, [Some("release/2.2.x"), Some("release/3.5.x"), None, None, None]);
        assert_eq!(Tags { may_use_branches: false, ..TAGS }.branch_in_place_of("2.2.0", &names), None);
    }
}
