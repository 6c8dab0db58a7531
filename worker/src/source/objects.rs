//! Reads names and objects out of a mirror, in this process.
//!
//! Fetching, walks over a whole history and searches of a whole tree are left to the git command.

use std::collections::hash_map::{Entry, HashMap};
use std::path::Path;

use anyhow::{Error, Result};
use git2::{ErrorClass, ErrorCode, FileMode, ObjectFormat, ObjectType, Oid, Repository, TreeEntry};

use super::mirror::Mirror;

pub struct Objects<'a>(pub(super) &'a Mirror);

pub enum Named {
    Commit(String),
    /// It is the start of more than one object's hash.
    Ambiguous,
    Nothing,
}

impl Objects<'_> {
    pub(super) async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Repository) -> Result<T, git2::Error> + Send + 'static,
    ) -> Result<T> {
        let path = self.0.path();
        match tokio::task::spawn_blocking(move || read(&Repository::open_bare(path)?)).await? {
            Ok(answer) => Ok(answer),
            Err(error) => {
                let error = Error::new(error).context(format!("cannot read {}", self.0.path().display()));
                Err(self.0.suspect_damage(error).await)
            }
        }
    }

    /// What a name means, in git's own syntax.
    pub async fn find_commit(&self, name: &str) -> Result<Named> {
        let name = name.to_owned();
        self.read(move |repository| {
            match repository.revparse_single(&name).and_then(|object| object.peel_to_commit()) {
                Ok(commit) => Ok(Named::Commit(commit.id().to_string())),
                Err(error) => match error.code() {
                    ErrorCode::Ambiguous => Ok(Named::Ambiguous),
                    ErrorCode::NotFound | ErrorCode::InvalidSpec | ErrorCode::Peel | ErrorCode::UnbornBranch => {
                        Ok(Named::Nothing)
                    }
                    // What libgit2 cannot parse, such as a bad date in `main@{…}`, has no code of its own.
                    _ if matches!(error.class(), ErrorClass::Invalid | ErrorClass::Regex | ErrorClass::Reference) => {
                        Ok(Named::Nothing)
                    }
                    _ => Err(error),
                },
            }
        })
        .await
    }

    /// Without `refs/heads/` and `refs/tags/`.
    pub async fn branches_and_tags(&self) -> Result<Vec<String>> {
        self.read(|repository| {
            let mut names = Vec::new();
            for prefix in ["refs/heads/", "refs/tags/"] {
                for reference in repository.references_glob(&format!("{prefix}*"))? {
                    names.push(String::from_utf8_lossy(&reference?.name_bytes()[prefix.len()..]).into_owned());
                }
            }
            Ok(names)
        })
        .await
    }

    /// In seconds since 1970.
    pub async fn commit_time(&self, commit: &str) -> Result<i64> {
        let commit = object_id(commit)?;
        self.read(move |repository| Ok(repository.find_commit(commit)?.time().seconds())).await
    }

    /// Whether the commit names parents, which git hides where a shallow clone ends.
    pub async fn names_parents(&self, commit: &str) -> Result<bool> {
        let commit = object_id(commit)?;
        self.read(move |repository| {
            let commit = repository.find_commit(commit)?;
            Ok(commit.raw_header_bytes().split(|byte| *byte == b'\n').any(|line| line.starts_with(b"parent ")))
        })
        .await
    }

    pub async fn has(&self, id: &str) -> Result<bool> {
        let id = object_id(id)?;
        self.read(
            move |repository| Ok(repository.object_format() == id.object_format() && repository.odb()?.exists(id)),
        )
        .await
    }

    /// The text of one file in each commit that has it.
    pub async fn file_in_each(&self, path: &str, commits: &[&str]) -> Result<Vec<Option<String>>> {
        let path = path.to_owned();
        let commits = commits.iter().map(|commit| object_id(commit)).collect::<Result<Vec<Oid>>>()?;
        self.read(move |repository| {
            let (mut texts, mut by_blob) = (Vec::new(), HashMap::new());
            for commit in commits {
                let entry = tree_entry(repository, commit, &path)?;
                let Some(blob) = entry.filter(|entry| entry.kind() == Some(ObjectType::Blob)).map(|entry| entry.id())
                else {
                    texts.push(None);
                    continue;
                };
                let text = match by_blob.entry(blob) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => {
                        new.insert(String::from_utf8_lossy(repository.find_blob(blob)?.content()).into_owned())
                    }
                };
                texts.push(Some(text.clone()));
            }
            Ok(texts)
        })
        .await
    }

    pub async fn file(&self, path: &str, commit: &str) -> Result<Option<String>> {
        Ok(self.file_in_each(path, &[commit]).await?.pop().flatten())
    }

    /// The commit of the submodule at `path`. Nothing, if there is no submodule there.
    pub async fn submodule_commit(&self, path: &str, commit: &str) -> Result<Option<String>> {
        let (path, commit) = (path.to_owned(), object_id(commit)?);
        self.read(move |repository| {
            let entry = tree_entry(repository, commit, &path)?;
            Ok(entry
                .filter(|entry| entry.filemode() == i32::from(FileMode::Commit))
                .map(|entry| entry.id().to_string()))
        })
        .await
    }
}

pub(super) fn object_id(hash: &str) -> Result<Oid> {
    Ok(Oid::from_str_ext(hash, if hash.len() == 64 { ObjectFormat::Sha256 } else { ObjectFormat::Sha1 })?)
}

/// Nothing, if the commit lacks the path.
fn tree_entry(repository: &Repository, commit: Oid, path: &str) -> Result<Option<TreeEntry<'static>>, git2::Error> {
    if_found(repository.find_commit(commit)?.tree()?.get_path(Path::new(path.trim_start_matches("./"))))
}

/// An object that is missing on the way is an error, and no answer.
fn if_found<T>(result: Result<T, git2::Error>) -> Result<Option<T>, git2::Error> {
    match result {
        Err(error) if error.code() == ErrorCode::NotFound && error.class() != ErrorClass::Odb => Ok(None),
        result => result.map(Some),
    }
}
