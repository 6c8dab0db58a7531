//! A bare copy of a git repository. Git runs on the host only here, where no build can write.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use bisectrix_engine::refuse;
use bisectrix_engine::toolchain::is_local_path;
use tokio::process::Command;

use super::objects::{Named, Objects};
use crate::cache::{Access, Cache, Entry, key_of};
use crate::host::{self, Finished};
use crate::{Log, files};

const REFSPECS: [&str; 3] =
    ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", "+refs/remotes/*:refs/remotes/*"];
const SOURCE_HEAD: &str = "refs/bisectrix/head";

pub struct Mirror {
    pub url: String,
    pub key: String,
    cache: Cache,
    entry: Entry,
}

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

    pub async fn try_git(&self, arguments: &[&str], input: &str) -> Result<Finished> {
        let mut git = Command::new("git");
        git.arg("--git-dir").arg(self.path());
        // Objects must stay while a build borrows them, and a stalled server must not hold a job for ever.
        let settings = ["gc.auto=0", "maintenance.auto=false", "http.lowSpeedLimit=1", "http.lowSpeedTime=120"];
        for setting in settings.iter().chain(&["log.showSignature=false", "core.quotePath=false", "color.ui=false"]) {
            git.args(["-c", setting]);
        }
        for variable in ["GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"] {
            git.env_remove(variable);
        }
        host::run(git.args(arguments).env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C"), input).await
    }

    pub async fn git(&self, arguments: &[&str]) -> Result<String> {
        self.try_git(arguments, "").await?.stdout_or_error().with_context(|| format!("git {} failed", arguments[0]))
    }

    pub fn objects(&self) -> Objects {
        Objects { repository: self.path() }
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
                Ok(found.succeeded.then(|| found.stdout.trim().to_owned()))
            }
        }
    }

    /// Fetches the source's branches and tags.
    pub async fn update(&self, log: &Log) -> Result<()> {
        if is_local_path(&self.url) && !Path::new(&self.url).exists() {
            refuse!("the repository {} does not exist; correct the toolchain's `git`", self.url);
        }
        log.line(format_args!("fetching {}", without_credentials(&self.url)));
        let head = format!("+HEAD:{SOURCE_HEAD}");
        let fetched = self.fetch(&[&REFSPECS[..], &[head.as_str()]].concat()).await?;
        // A bare repository's HEAD may name a branch that was never pushed.
        let fetched = if fetched.stderr.contains("remote ref HEAD") { self.fetch(&REFSPECS).await? } else { fetched };
        if !fetched.succeeded {
            let (url, why) = (without_credentials(&self.url), host::last_lines(&fetched.stderr, 5));
            host::require_free_disk(&self.entry.path)?;
            if is_local_path(&self.url) {
                refuse!("cannot read the repository {url}; correct the toolchain's `git`\n{why}");
            }
            bail!("cannot reach {url}; check the address, the network and git's credentials\n{why}");
        }
        Ok(())
    }

    pub async fn fetch(&self, refspecs: &[&str]) -> Result<Finished> {
        let writing = self.cache.lock(&format!("fetch-{}", self.key), Access::Exclusive).await?;
        if self.entry.manifest().is_none() {
            files::remove_tree_in_background(&self.entry.path).await?;
            files::own_folder(&self.path(), None)?;
            // Builds read it as another user.
            self.git(&["-c", "init.defaultRefFormat=files", "init", "-q", "--bare", "--shared=0644", "--template="])
                .await?;
        }
        self.remove_stale_locks();
        let options =
            ["fetch", "-q", "--prune", "--update-shallow", "--no-write-fetch-head", "--no-recurse-submodules", "--"];
        let fetched = self.try_git(&[&options[..], &[self.url.as_str()], refspecs].concat(), "").await?;
        writing.require_held()?;
        if fetched.succeeded {
            self.git(&["pack-refs", "--all"]).await?;
            self.try_git(&["update-ref", "--no-deref", "HEAD", SOURCE_HEAD], "").await?;
            self.entry.complete(format!("git {}", without_credentials(&self.url)), None).await?;
        }
        Ok(fetched)
    }

    /// The fetch lock is held, so any of git's own locks was left by a fetch that was killed or whose worker has stopped.
    fn remove_stale_locks(&self) {
        let entries =
            walkdir::WalkDir::new(self.path()).into_iter().filter_entry(|entry| entry.file_name() != "objects");
        for lock in entries.flatten().filter(|entry| entry.path().extension().is_some_and(|ending| ending == "lock")) {
            let _ = std::fs::remove_file(lock.path());
        }
    }

    /// Whether the commit is here, after fetching it if need be.
    pub async fn obtain(&self, commit: &str, log: &Log) -> Result<bool> {
        if self.has(commit).await? {
            return Ok(true);
        }
        self.update(log).await?;
        if self.has(commit).await? {
            return Ok(true);
        }
        // It is on no branch or tag, but a server may still give it out by its hash.
        Ok(self.fetch(&[commit]).await?.succeeded && self.has(commit).await?)
    }

    async fn has(&self, commit: &str) -> Result<bool> {
        Ok(self.entry.manifest().is_some() && self.commit(commit).await?.is_some())
    }

    pub async fn require(&self, commit: &str, log: &Log) -> Result<()> {
        if !self.obtain(commit, log).await? {
            bail!("{} no longer has the commit {commit}", without_credentials(&self.url));
        }
        Ok(())
    }
}

pub fn without_credentials(url: &str) -> String {
    let Ok(mut parsed) = reqwest::Url::parse(url) else { return url.to_owned() };
    let has_secret =
        parsed.scheme().starts_with("http") && parsed.set_password(None).and(parsed.set_username("")).is_ok();
    if has_secret { parsed.into() } else { url.to_owned() }
}
