//! Takes a commit out of a later one, as `git revert` would, without writing to the mirror.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use git2::{DiffFormat, DiffOptions, FileMode, Repository};

use super::objects::{Objects, object_id};

pub struct Revert {
    /// For `git apply`. It leaves the files that conflict as they are.
    pub patch: Vec<u8>,
    pub conflicts: Vec<String>,
    /// The commits that submodules go back to, by path. `git apply` does not move those.
    pub submodules: BTreeMap<String, String>,
}

pub async fn revert(objects: &Objects<'_>, commit: &str, onto: &str) -> Result<Revert> {
    let (commit, onto) = (object_id(commit)?, object_id(onto)?);
    objects.read(move |repository| in_memory(repository, commit, onto)).await
}

fn in_memory(repository: &Repository, commit: git2::Oid, onto: git2::Oid) -> Result<Revert, git2::Error> {
    const BEFORE_ANY_ON_DISK: i32 = 1000;
    let database = repository.odb()?;
    let _merged_files = database.add_new_mempack_backend(BEFORE_ANY_ON_DISK)?;
    let (commit, onto) = (repository.find_commit(commit)?, repository.find_commit(onto)?);
    let index = repository.revert_commit(&commit, &onto, u32::from(commit.parent_count() > 1), None)?;
    let mut conflicts = Vec::new();
    for conflict in index.conflicts()? {
        let git2::IndexConflict { ancestor, our, their } = conflict?;
        conflicts.extend(
            [ancestor, our, their].into_iter().flatten().map(|side| String::from_utf8_lossy(&side.path).into_owned()),
        );
    }
    conflicts.sort();
    conflicts.dedup();
    let diff =
        repository.diff_tree_to_index(Some(&onto.tree()?), Some(&index), Some(DiffOptions::new().show_binary(true)))?;
    let (mut patch, mut submodules) = (Vec::new(), BTreeMap::new());
    diff.print(DiffFormat::Patch, |delta, _, line| {
        let file = delta.new_file();
        let path = file.path().map(Path::to_string_lossy).unwrap_or_default().into_owned();
        if !conflicts.contains(&path) {
            patch.extend(Some(line.origin() as u8).filter(|sign| b"+- ".contains(sign)));
            patch.extend(line.content());
            if file.mode() == FileMode::Commit {
                submodules.insert(path, file.id().to_string());
            }
        }
        true
    })?;
    Ok(Revert { patch, conflicts, submodules })
}
