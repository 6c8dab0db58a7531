//! The revisions around a job's two ends. A list of releases is a history without merges.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// Parents come before their children.
    pub revisions: Vec<Revision>,
    /// The files that [`Revision::paths`] point into.
    pub paths: Vec<String>,
    pub good: u32,
    pub bad: u32,
    /// The newest ancestor of both ends, which is the older end unless they are on different branches.
    pub base: u32,
    /// The source has nothing older than the base.
    pub base_is_oldest: bool,
    /// Older commits exist all the same, but the source is a shallow clone that ends at the base.
    #[serde(default, skip_serializing_if = "is_false")]
    pub is_cut_off: bool,
    /// The revision that the job's `test` names. If it is not between the ends, it comes last and has no parents.
    pub tested: Option<u32>,
    /// Its commits have submodules or pin files.
    #[serde(default, skip_serializing_if = "is_false")]
    pub has_pins: bool,
    /// The worker that listed it can also answer [`crate::task::Resolve::Inspect`].
    #[serde(default, skip_serializing_if = "is_false")]
    pub can_be_inspected: bool,
    /// The worker that listed it can also answer [`crate::task::Resolve::Weigh`].
    #[serde(default, skip_serializing_if = "is_false")]
    pub can_be_weighed: bool,
    /// It was asked for with one name for both ends, and that name is a branch's.
    #[serde(default, skip_serializing_if = "is_false")]
    pub is_tip_of_branch: bool,
    /// Among a commit's ancestors: the newest version that was tagged before that commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Revision {
    pub id: String,
    pub parents: Vec<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<u32>,
    /// An ancestor of both ends: never a candidate, and its own parents are not listed.
    #[serde(skip_serializing_if = "is_false")]
    pub boundary: bool,
    #[serde(skip_serializing_if = "is_false")]
    pub skipped: bool,
    #[serde(skip_serializing_if = "is_false")]
    pub prebuilt: bool,
    #[serde(skip_serializing_if = "is_false")]
    pub yanked: bool,
    /// On none of the toolchain's branches or tags.
    #[serde(skip_serializing_if = "is_false")]
    pub foreign: bool,
    /// It has the very files of one of its parents, so it changed nothing.
    #[serde(skip_serializing_if = "is_false")]
    pub same_tree: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
    /// Seconds since 1970.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cherry_picked_from: Option<String>,
    /// The revision that its message says it reverts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reverts: Option<u32>,
}

fn is_false(flag: &bool) -> bool {
    !flag
}

impl History {
    pub fn at(&self, index: u32) -> &Revision {
        &self.revisions[index as usize]
    }

    /// Whether one end is an ancestor of the other.
    pub(crate) fn is_one_branch(&self) -> bool {
        [self.good, self.bad].contains(&self.base)
    }

    /// Of two ends on one branch.
    pub fn newer_end(&self) -> u32 {
        if self.base == self.bad { self.good } else { self.bad }
    }

    /// The end that descends from a revision between the merge base and the ends.
    pub fn end_after(&self, revision: u32) -> u32 {
        match self.is_one_branch() {
            true => self.newer_end(),
            false if self.ancestors(self.bad)[revision as usize] => self.bad,
            false => self.good,
        }
    }

    pub fn is_releases(&self) -> bool {
        self.at(self.bad).package.is_some()
    }

    /// Whether every index points where it may. A history comes from a worker, so this is checked before use.
    pub fn is_well_formed(&self) -> bool {
        let ends = [self.good, self.bad, self.base, self.tested.unwrap_or(0)].map(|end| end as usize);
        ends.iter().all(|&end| end < self.revisions.len())
            && self.revisions.iter().zip(0..).all(|(revision, index)| {
                revision.parents.iter().all(|&parent| parent < index)
                    && revision.reverts.is_none_or(|reverted| (reverted as usize) < self.revisions.len())
                    && revision.paths.iter().all(|&path| (path as usize) < self.paths.len())
            })
    }

    /// For each revision, whether it is `tip` or an ancestor of it.
    pub fn ancestors(&self, tip: u32) -> Vec<bool> {
        let mut marked = vec![false; self.revisions.len()];
        marked[tip as usize] = true;
        for index in (0..=tip as usize).rev() {
            if marked[index] {
                self.revisions[index].parents.iter().for_each(|&parent| marked[parent as usize] = true);
            }
        }
        marked
    }

    /// For each revision, whether it is `root` or a descendant of it.
    pub fn descendants(&self, root: u32) -> Vec<bool> {
        let mut marked = vec![false; self.revisions.len()];
        marked[root as usize] = true;
        for index in root as usize + 1..marked.len() {
            marked[index] = self.revisions[index].parents.iter().any(|&parent| marked[parent as usize]);
        }
        marked
    }

    /// A line of commits from `old` to `new`, by first parents where it can. `new` must descend from `old`.
    pub fn line(&self, old: u32, new: u32) -> Vec<u32> {
        let descends = self.descendants(old);
        let parent = |&at: &u32| self.at(at).parents.iter().copied().find(|&parent| descends[parent as usize]);
        let mut line: Vec<u32> = std::iter::successors(Some(new), parent).collect();
        line.reverse();
        line
    }

    /// The pull request that GitHub's own wording names, in the commit or in the merge that brought it in.
    pub fn pull_request(&self, index: u32) -> Option<u64> {
        let merged = |subject: &str| subject.strip_prefix("Merge pull request #")?.split(' ').next()?.parse().ok();
        let squashed = |subject: &str| subject.strip_suffix(')')?.rsplit_once("(#")?.1.parse().ok();
        let subject = self.at(index).subject.as_deref()?;
        merged(subject).or_else(|| squashed(subject)).or_else(|| {
            let has_commit = self.descendants(index);
            let merge = self.revisions.iter().find(|revision| {
                let mut parents = revision.parents.iter().map(|&parent| has_commit[parent as usize]);
                parents.next() == Some(false) && parents.any(|has| has)
            })?;
            merged(merge.subject.as_deref()?)
        })
    }
}

pub fn is_hash(id: &str) -> bool {
    id.len() >= 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// A commit hash cut to twelve characters, or a version as it is.
pub fn short(id: &str) -> &str {
    if is_hash(id) { &id[..12] } else { id }
}
