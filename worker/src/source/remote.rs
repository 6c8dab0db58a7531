//! Asks the repository that a mirror copies about itself.

use std::path::Path;

use anyhow::{Error, Result, anyhow};
use bisectrix_engine::refuse;
use lazy_regex::regex_is_match;

use super::address::{local_folder, without_credentials};
use super::git;
use crate::{Log, host};

/// The server answered, and has no such repository for this worker. It seldom says whether there is one at all.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Denied(String);

/// Git's name for the repository's kind of hash. It fails, with the cure, if the repository does not answer.
pub async fn object_format(url: &str, log: &Log) -> Result<&'static str> {
    let folder = local_folder(url);
    if folder.as_ref().is_some_and(|folder| !folder.exists()) {
        refuse!("the repository {url} does not exist; correct the toolchain's `git`");
    }
    // Neither a mirror, which may be damaged, nor a repository around the current folder has a say.
    let mut list = git::in_bare(Path::new("/dev/null"));
    let listed = git::transfer(list.args(["ls-remote", "--heads", "--tags", "--", url]), log).await?;
    if !listed.succeeded() {
        let why = host::last_lines(&listed.stderr, 12);
        if folder.is_some() {
            refuse!("cannot read the repository {url}; correct the toolchain's `git`\n{why}");
        }
        return Err(explain(&without_credentials(url), &why));
    }
    let hash = match (listed.stdout.split_whitespace().next(), folder) {
        (Some(hash), _) => hash.to_owned(),
        // A checkout of one commit, as CI makes, has no branch.
        (None, Some(folder)) => ask_clone(&folder, &["rev-parse", "HEAD"]).await?,
        (None, None) => String::new(),
    };
    Ok(if hash.len() == 64 { "sha256" } else { "sha1" })
}

fn explain(url: &str, why: &str) -> Error {
    if why.contains("Host key verification failed") {
        return anyhow!(
            "ssh does not know the host key of {url}; as the worker's user, run `git ls-remote {url}` once and check the key\n{why}"
        );
    }
    let is_denied = regex_is_match!(
        r"(?i)could not read (username|password)|authentication failed|permission denied \(|repository.* not found|could not be found|does not appear to be a git repository|not exported|returned error: 4(0[134]|10)",
        why
    );
    if is_denied {
        let cure =
            "check the address, and give git credentials that need no typing: a credential helper, or an ssh key";
        return Denied(format!("{url} does not exist or is private; {cure}\n{why}")).into();
    }
    anyhow!("cannot reach {url}; check the address, the network and git's credentials\n{why}")
}

/// What a local clone was cloned from.
pub async fn origin(url: &str) -> Result<Option<String>> {
    let Some(folder) = local_folder(url) else { return Ok(None) };
    address_of_remote(&folder, "origin").await
}

/// Where a local partial clone gets the files that it lacks.
pub async fn promisor(url: &str) -> Result<Option<String>> {
    let Some(folder) = local_folder(url) else { return Ok(None) };
    let promised =
        ask_clone(&folder, &["config", "--local", "--get-regexp", r"^remote\..*\.promisor$", "true"]).await?;
    match promised.strip_prefix("remote.").and_then(|rest| rest.split_once(".promisor ")) {
        Some((remote, _)) => address_of_remote(&folder, remote).await,
        None => Ok(None),
    }
}

async fn address_of_remote(folder: &Path, remote: &str) -> Result<Option<String>> {
    let url = ask_clone(folder, &["config", "--local", "--get", &format!("remote.{remote}.url")]).await?;
    let from_folder = |path| folder.join(path).to_string_lossy().into_owned();
    Ok(Some(url).filter(|url| !url.is_empty()).map(|url| match local_folder(&url) {
        Some(path) if path.is_relative() => from_folder(path),
        _ => url,
    }))
}

/// Empty if git has no answer.
async fn ask_clone(folder: &Path, arguments: &[&str]) -> Result<String> {
    Ok(host::run(git::command().arg("-C").arg(folder).args(arguments), "").await?.stdout.trim().to_owned())
}
