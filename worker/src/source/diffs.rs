//! What single commits change, against their first parents.

use std::collections::HashMap;

use anyhow::Result;
use bisectrix_engine::history::paths::is_built;
use git2::{Diff, DiffFormat, DiffOptions, ErrorCode, Oid, Repository};

use super::objects::{Objects, object_id};

const MOST_PATCH_BYTES: usize = 100_000;
const MOST_PATHS: usize = 50;
const LEAST_SHARE_UNDONE: f64 = 0.03;
/// A larger file is compared as a whole, like a binary one.
const MOST_FILE_BYTES: i64 = 4 << 20;

/// For each file, how many times each line was added, less how many times it was removed.
type Edits = HashMap<Vec<u8>, HashMap<Vec<u8>, i32>>;

fn diff<'a>(repository: &'a Repository, commit: Oid, options: &mut DiffOptions) -> Result<Diff<'a>, git2::Error> {
    let commit = repository.find_commit(commit)?;
    let before = commit.parents().next().map(|parent| parent.tree()).transpose()?;
    repository.diff_tree_to_tree(before.as_ref(), Some(&commit.tree()?), Some(options.max_size(MOST_FILE_BYTES)))
}

/// The start of the commit's patch.
pub async fn patch(objects: &Objects<'_>, commit: &str) -> Result<String> {
    let commit = object_id(commit)?;
    let read = move |repository: &Repository| {
        let mut text = Vec::new();
        let printed = diff(repository, commit, &mut DiffOptions::new())?.print(DiffFormat::Patch, |_, _, line| {
            let fits = text.len() + line.content().len() < MOST_PATCH_BYTES;
            if fits {
                text.extend(Some(line.origin() as u8).filter(|sign| b"+- ".contains(sign)));
                text.extend(line.content());
            }
            fits
        });
        match printed {
            Err(error) if error.code() == ErrorCode::User => text.extend(b"[more lines left out]"),
            printed => printed?,
        }
        Ok(String::from_utf8_lossy(&text).trim_end().to_owned())
    };
    objects.read(read).await
}

/// The first few.
pub async fn changed_paths(objects: &Objects<'_>, commit: &str) -> Result<Vec<String>> {
    let commit = object_id(commit)?;
    let read = move |repository: &Repository| {
        let diff = diff(repository, commit, &mut DiffOptions::new())?;
        let paths = diff.deltas().filter_map(|delta| Some(delta.new_file().path()?.to_str()?.to_owned()));
        Ok(paths.take(MOST_PATHS).collect())
    };
    objects.read(read).await
}

/// Those of `later` that take back all that `commit` did to some of these files. A revert often keeps the tests.
///
/// A large commit's few lines in one file are often changed back in passing, which is no revert.
pub async fn inverses(objects: &Objects<'_>, commit: &str, paths: Vec<String>, later: &[&str]) -> Result<Vec<String>> {
    let commit = object_id(commit)?;
    let later = later.iter().map(|id| object_id(id)).collect::<Result<Vec<Oid>>>()?;
    let read = move |repository: &Repository| {
        let made = edits(repository, commit, &paths)?;
        let size = |path: &Vec<u8>| {
            made.get(path).filter(|_| is_built(&String::from_utf8_lossy(path))).map_or(0, HashMap::len)
        };
        let (whole_size, mut inverses) = (made.keys().map(size).sum::<usize>(), Vec::new());
        for other in later {
            let undoes = |(path, theirs): (&Vec<u8>, &HashMap<Vec<u8>, i32>)| {
                let is_undone =
                    |(line, count): (&Vec<u8>, &i32)| theirs.get(line).is_some_and(|other| other * count < 0);
                made.get(path).is_some_and(|own| own.iter().all(is_undone))
            };
            let theirs = edits(repository, other, &paths)?;
            let undone: Vec<usize> = theirs.iter().filter(|file| undoes(*file)).map(|(path, _)| size(path)).collect();
            if !undone.is_empty()
                && undone.iter().sum::<usize>() as f64 >= (whole_size as f64 * LEAST_SHARE_UNDONE).floor()
            {
                inverses.push(other.to_string());
            }
        }
        Ok(inverses)
    };
    objects.read(read).await
}

fn edits(repository: &Repository, commit: Oid, paths: &[String]) -> Result<Edits, git2::Error> {
    let mut options = DiffOptions::new();
    options.context_lines(0).disable_pathspec_match(true);
    for path in paths {
        options.pathspec(path)?;
    }
    let (diff, mut edits) = (diff(repository, commit, &mut options)?, Edits::new());
    diff.print(DiffFormat::Patch, |delta, _, line| {
        if let Some(count) =
            [('+', 1), ('-', -1)].iter().find(|(sign, _)| *sign == line.origin()).map(|(_, count)| count)
        {
            let lines = edits.entry(delta.new_file().path_bytes().unwrap_or_default().to_vec()).or_default();
            *lines.entry(line.content().trim_ascii().to_vec()).or_default() += count;
        }
        true
    })?;
    for delta in diff.deltas() {
        let lines = edits.entry(delta.new_file().path_bytes().unwrap_or_default().to_vec()).or_default();
        lines.retain(|_, count| *count != 0);
        // A binary or an empty file has no lines, and neither has a change of their order, so its versions stand in.
        if lines.is_empty() {
            lines.insert(delta.old_file().id().as_bytes().to_vec(), -1);
            lines.insert(delta.new_file().id().as_bytes().to_vec(), 1);
        }
    }
    Ok(edits)
}
