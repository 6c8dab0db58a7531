//! Fetches the files that a commit keeps in Git LFS into its mirror. The checkout copies them from there.

use anyhow::{Result, bail};
use lazy_regex::regex_is_match;
use reqwest::Url;

use super::address::{local_folder, without_credentials};
use super::mirror::Mirror;
use super::{git, remote};
use crate::{Log, host};

pub async fn is_used(mirror: &Mirror, commit: &str) -> Result<bool> {
    let files = mirror.grep(&["--files-with-matches"], commit, "filter=lfs\n").await?;
    Ok(files.split('\0').any(|file| file.ends_with(".gitattributes")))
}

/// Only an outage is an error. A file that is not to be had is left for the checkout, which may not need it.
pub async fn fetch(mirror: &Mirror, commit: &str, log: &Log) -> Result<()> {
    // A clone has only the files of the commits that were checked out in it.
    for source in [mirror.url.clone()].into_iter().chain(remote::origin(&mirror.url).await?) {
        let name = without_credentials(&source);
        let url = local_folder(&source).and_then(|folder| Url::from_file_path(folder).ok());
        let url = url.map_or(source, String::from);
        let mut fetch = mirror.command();
        // This file may name any server, and a repository that came over https gets no use of the ssh keys.
        if url.starts_with("http") && mirror.try_git(&["cat-file", "-e", "HEAD:.lfsconfig"], "").await?.succeeded() {
            fetch.env("GIT_SSH_COMMAND", "false");
        }
        fetch.args(["-c", "lfs.storage=lfs", "lfs", "fetch", "--include=", "--exclude=", "--", &url, commit]);
        log.line(format_args!("fetching LFS files from {name}"));
        let _writing = mirror.lock_for_writing().await?;
        let fetched = git::transfer(&mut fetch, log).await?;
        if fetched.succeeded() {
            return mirror.record_size().await;
        }
        let why = host::last_lines(&fetched.stderr, 5);
        if !regex_is_match!(
            r"'lfs' is not a git command|\[4(04|10)\]|missing object|LFS budget|data quota",
            &fetched.stderr
        ) {
            host::require_free_disk(&mirror.path())?;
            bail!("cannot fetch the LFS files of {name}; check the network and git's credentials\n{why}");
        }
        log.line(why);
    }
    Ok(())
}
