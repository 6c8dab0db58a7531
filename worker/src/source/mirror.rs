//! A bare copy of a git repository. No build can write to one, so git may run in it on the host.

use std::path::PathBuf;

use anyhow::{Error, Result, anyhow, bail};
use bisectrix_engine::refuse;
use lazy_regex::regex_is_match;
use tokio::process::Command;

use super::address::{local_folder, without_credentials};
use super::objects::{Named, Objects};
use super::{git, remote};
use crate::cache::{Access, Cache, Entry, key_of};
use crate::host::{self, Finished};
use crate::{Log, files};

const REFSPECS: [&str; 3] =
    ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", "+refs/remotes/*:refs/remotes/*"];
const SOURCE_HEAD: &str = "refs/bisectrix/head";
/// Work in progress, of which LLVM has thousands of branches. A server is asked for them only when one is named.
pub const PERSONAL_BRANCHES: &str = "users/";

pub struct Mirror {
    pub url: String,
    pub key: String,
    cache: Cache,
    entry: Entry,
}

/// The mirror has been thrown away, so the next attempt starts from a new one.
#[derive(Debug, thiserror::Error)]
#[error("the cached copy of {0} was damaged, and is fetched again")]
struct Damaged(String);

impl Mirror {
    pub async fn open(cache: &Cache, url: &str) -> Result<Self> {
        let key = key_of(&url);
        let entry = cache.lock(&format!("git-{key}"), Access::Shared).await?;
        entry.mark_used();
        Ok(Mirror { url: url.to_owned(), key, cache: cache.clone(), entry })
    }

    pub fn path(&self) -> PathBuf {
        self.entry.path.join("repository")
    }

    pub fn command(&self) -> Command {
        git::in_bare(&self.path())
    }

    pub async fn try_git(&self, arguments: &[&str], input: &str) -> Result<Finished> {
        host::run(self.command().args(arguments), input).await
    }

    pub async fn git(&self, arguments: &[&str]) -> Result<String> {
        self.git_with_input(arguments, "").await
    }

    pub async fn git_with_input(&self, arguments: &[&str], input: &str) -> Result<String> {
        match self.try_git(arguments, input).await?.stdout_or_error() {
            Err(error) => Err(self.suspect_damage(error.context(format!("git {} failed", arguments[0]))).await),
            output => output,
        }
    }

    /// For a command whose status is 1 when it finds nothing.
    pub async fn search(&self, arguments: &[&str], input: &str) -> Result<String> {
        let found = self.try_git(arguments, input).await?;
        // It may go on past an object that it cannot read.
        if !matches!(found.status, Some(0 | 1)) || regex_is_match!("(?m)^error:", &found.stderr) {
            let error = anyhow!("git {} failed: {}", arguments[0], host::last_lines(&found.stderr, 3));
            return Err(self.suspect_damage(error).await);
        }
        Ok(found.stdout)
    }

    /// Searches all of a commit's files for any of the lines of `texts`. A NUL ends each file's name.
    pub async fn grep(&self, options: &[&str], commit: &str, texts: &str) -> Result<String> {
        self.search(&[&["grep", "-F", "-z", "-f", "-"], options, &["--end-of-options", commit]].concat(), texts).await
    }

    pub fn objects(&self) -> Objects<'_> {
        Objects(self)
    }

    /// The commit that `name` means here, in git's own syntax.
    pub async fn commit(&self, name: &str) -> Result<Option<String>> {
        match self.objects().find_commit(name).await? {
            Named::Commit(id) => Ok(Some(id)),
            Named::Nothing => Ok(None),
            // Only git itself passes over the trees and blobs that share a short hash with a commit.
            Named::Ambiguous => {
                let found = self
                    .try_git(&["rev-parse", "--verify", "-q", "--end-of-options", &format!("{name}^{{commit}}")], "")
                    .await?;
                Ok(found.succeeded().then(|| found.stdout.trim().to_owned()))
            }
        }
    }

    /// Whether the commit is on none of the source's branches or tags.
    pub async fn is_foreign(&self, commit: &str) -> Result<bool> {
        Ok(!self.foreign_commits(&["-1", commit]).await?.is_empty())
    }

    /// Those that `rev-list` gives for these arguments and that are on no branch or tag, one to a line.
    pub async fn foreign_commits(&self, arguments: &[&str]) -> Result<String> {
        self.git(&[&["rev-list"], arguments, &["--not", "--branches", "--tags", "--remotes", "--"]].concat()).await
    }

    pub fn is_shallow(&self) -> bool {
        self.path().join("shallow").exists()
    }

    pub fn cure_if_shallow(&self) -> Option<String> {
        let url = without_credentials(&self.url);
        self.is_shallow().then(|| format!("{url} is a shallow clone; run `git fetch --unshallow --tags` in it"))
    }

    /// Fetches the source's branches and tags.
    pub async fn update(&self, log: &Log) -> Result<()> {
        log.line(format_args!("fetching {}", without_credentials(&self.url)));
        let (head, not_personal) = (format!("+HEAD:{SOURCE_HEAD}"), format!("^refs/heads/{PERSONAL_BRANCHES}*"));
        let mut refspecs = REFSPECS.to_vec();
        refspecs.extend(local_folder(&self.url).is_none().then_some(not_personal.as_str()));
        // A bare repository's HEAD may name a branch that was never pushed.
        if !self.fetch(&[&refspecs[..], &[head.as_str()]].concat(), log).await? {
            self.fetch(&refspecs, log).await?;
        }
        Ok(())
    }

    pub async fn fetch_personal_branches(&self, log: &Log) -> Result<()> {
        let branches = format!("refs/heads/{PERSONAL_BRANCHES}*");
        self.fetch(&[&format!("+{branches}:{branches}")], log).await.map(drop)
    }

    /// False if the source answers that it lacks one of them.
    pub async fn fetch(&self, refspecs: &[&str], log: &Log) -> Result<bool> {
        let writing = self.lock_for_writing().await?;
        let is_new = !self.exists();
        if is_new {
            self.create(log).await?;
        }
        self.remove_stale_locks();
        let mut fetched = self.fetch_from(&self.url, refspecs, log).await?;
        let url = without_credentials(&self.url);
        let mut failure = format!("the fetch of {url} broke off");
        if !fetched.succeeded() && !says_it_lacks_one(&fetched) {
            // A source that does not answer at all has its own explanation.
            remote::object_format(&self.url, log).await?;
            if let Some(promisor) = remote::promisor(&self.url).await? {
                fetched = self.fetch_from_partial_clone(&promisor, refspecs, log).await?;
                failure = format!(
                    "{url} is a partial clone, and the files that it lacks cannot be fetched from {}; give a full clone as `git`",
                    without_credentials(&promisor)
                );
            } else if is_new && local_folder(&self.url).is_some() {
                host::require_free_disk(&self.entry.path)?;
                let why = host::last_lines(&fetched.stderr, 5);
                refuse!("cannot read the repository {url}; check it with `git fsck`, or give a new clone\n{why}");
            }
        }
        writing.require_held()?;
        if says_it_lacks_one(&fetched) {
            return Ok(false);
        }
        // Another repository has taken the source's place.
        if fetched.stderr.contains("mismatched algorithms") {
            return Err(self.discard());
        }
        let finished = if fetched.succeeded() { self.try_git(&["pack-refs", "--all"], "").await? } else { fetched };
        if !finished.succeeded() {
            drop(writing);
            host::require_free_disk(&self.entry.path)?;
            return Err(self.suspect_damage(anyhow!("{failure}\n{}", host::last_lines(&finished.stderr, 5))).await);
        }
        self.try_git(&["update-ref", "--no-deref", "HEAD", SOURCE_HEAD], "").await?;
        self.record_size().await?;
        Ok(true)
    }

    async fn fetch_from(&self, url: &str, refspecs: &[&str], log: &Log) -> Result<Finished> {
        let mut fetch = self.command();
        fetch.args(["fetch", "--progress", "--prune", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"]);
        // The source may have been deepened since. With this option, a fetch that matches nothing fails.
        let deepens = self.is_shallow() && refspecs.starts_with(&REFSPECS);
        fetch.arg("--update-shallow").args(deepens.then_some("--unshallow"));
        git::transfer(fetch.args(["--", url]).args(refspecs), log).await
    }

    /// A partial clone can give only its own commits, so all else is fetched first from where the clone gets it.
    async fn fetch_from_partial_clone(&self, promisor: &str, refspecs: &[&str], log: &Log) -> Result<Finished> {
        log.line(format_args!("it is a partial clone, so the rest is fetched from {}", without_credentials(promisor)));
        let promised = ["+refs/heads/*:refs/promised/heads/*", "+refs/tags/*:refs/promised/tags/*"];
        let fetched = self.fetch_from(promisor, &promised, log).await?;
        if fetched.succeeded() { self.fetch_from(&self.url, refspecs, log).await } else { Ok(fetched) }
    }

    pub async fn lock_for_writing(&self) -> Result<Entry> {
        self.cache.lock(&format!("fetch-{}", self.key), Access::Exclusive).await
    }

    pub async fn record_size(&self) -> Result<()> {
        self.entry.complete(format!("git {}", without_credentials(&self.url)), None).await
    }

    fn exists(&self) -> bool {
        self.entry.manifest().is_some()
    }

    async fn create(&self, log: &Log) -> Result<()> {
        let format = remote::object_format(&self.url, log).await?;
        files::remove_tree_in_background(&self.entry.path).await?;
        files::own_folder(&self.path(), None)?;
        let mut init = self.command();
        init.env("GIT_DEFAULT_HASH", format).env("GIT_DEFAULT_REF_FORMAT", "files");
        // Builds read it as another user.
        host::run(init.args(["init", "-q", "--bare", "--shared=0644", "--template="]), "").await?.stdout_or_error()?;
        Ok(())
    }

    /// The fetch lock is held, so any of git's own locks was left by a fetch that was killed or whose worker has stopped.
    fn remove_stale_locks(&self) {
        let entries =
            walkdir::WalkDir::new(self.path()).into_iter().filter_entry(|entry| entry.file_name() != "objects");
        for lock in entries.flatten().filter(|entry| entry.path().extension().is_some_and(|ending| ending == "lock")) {
            let _ = std::fs::remove_file(lock.path());
        }
    }

    /// After a failure, has git check the whole mirror. Returns the error to pass on.
    pub(super) async fn suspect_damage(&self, error: Error) -> Error {
        let Ok(_writing) = self.lock_for_writing().await else { return error };
        if self.exists() && self.try_git(&["fsck", "--no-dangling"], "").await.is_ok_and(|check| !check.succeeded()) {
            return self.discard();
        }
        error
    }

    fn discard(&self) -> Error {
        self.entry.reopen();
        Damaged(without_credentials(&self.url)).into()
    }

    /// Whether the commit is here, after fetching it if need be.
    pub async fn obtain(&self, commit: &str, log: &Log) -> Result<bool> {
        match self.try_to_obtain(commit, log).await {
            // One build may meet many damaged submodules, and has only a few attempts.
            Err(error) if error.is::<Damaged>() => {
                log.line(error);
                self.try_to_obtain(commit, log).await
            }
            obtained => obtained,
        }
    }

    async fn try_to_obtain(&self, commit: &str, log: &Log) -> Result<bool> {
        if self.has(commit).await? {
            return Ok(true);
        }
        self.update(log).await?;
        if self.has(commit).await? {
            return Ok(true);
        }
        // It is on no branch or tag, but a server may still give it out by its hash.
        Ok(self.fetch(&[commit], log).await? && self.has(commit).await?)
    }

    pub async fn has(&self, commit: &str) -> Result<bool> {
        Ok(self.exists() && self.commit(commit).await?.is_some())
    }

    pub async fn require(&self, commit: &str, log: &Log) -> Result<()> {
        if !self.obtain(commit, log).await? {
            bail!("{} no longer has the commit {commit}", without_credentials(&self.url));
        }
        Ok(())
    }
}

fn says_it_lacks_one(fetched: &Finished) -> bool {
    regex_is_match!(
        r"couldn't find remote ref|no such remote ref|not our ref|unadvertised object|want \w+ not valid|Cannot obtain needed",
        &fetched.stderr
    )
}
