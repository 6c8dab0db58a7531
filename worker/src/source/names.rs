//! Finds the commit that someone means by a release, tag, hash, branch, date or pull request.

use std::collections::BTreeMap;

use anyhow::Result;
use bisectrix_engine::input::suggest;
use bisectrix_engine::refuse;
use bisectrix_engine::releases::{end_of_day, version_key};

use super::address::without_credentials;
use super::mirror::{Mirror, PERSONAL_BRANCHES};
use super::tags::Tags;
use crate::Log;

pub struct NameResolver<'a> {
    pub mirror: &'a Mirror,
    pub tags: Tags<'a>,
    /// The tree that a version was released from, where a package index says.
    pub trees: &'a BTreeMap<String, String>,
    pub log: &'a Log,
}

impl NameResolver<'_> {
    /// `key` is the job's key that holds the name.
    pub async fn find(&self, key: &str, name: &str) -> Result<String> {
        let (mirror, source) = (self.mirror, without_credentials(&self.mirror.url));
        if let Some(number) =
            name.strip_prefix("pull/").and_then(|rest| rest.trim_end_matches("/head").parse::<u64>().ok())
        {
            let reference = format!("refs/pull/{number}/head");
            let exists = mirror.fetch(&[&format!("+{reference}:{reference}")], self.log).await?;
            match mirror.commit(&reference).await?.filter(|_| exists) {
                Some(commit) => return Ok(commit),
                None => refuse!("`{key}`: {source} has no pull request {number}; check its number"),
            }
        }
        if let Some(tree) = self.trees.get(name)
            && let Some(commit) = self.first_holding(tree).await?
        {
            return Ok(commit);
        }
        if name.trim_start_matches("refs/").trim_start_matches("heads/").starts_with(PERSONAL_BRANCHES) {
            mirror.fetch_personal_branches(self.log).await?;
        }
        if let Some(commit) = mirror.commit(name).await? {
            return Ok(commit);
        }
        if let Some(time) = end_of_day(name) {
            let before =
                mirror.git(&["rev-list", "-1", "--first-parent", &format!("--min-age={time}"), "HEAD", "--"]).await?;
            if before.is_empty() {
                let cure = mirror.cure_if_shallow().unwrap_or("give a later date".into());
                refuse!("`{key}`: {source} has no commit from {name} or before; {cure}");
            }
            return Ok(before.trim().to_owned());
        }

        let names = mirror.objects().branches_and_tags().await?;
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        if let Some(commit) = self.release(name, &names).await? {
            return Ok(commit);
        }
        if let Some(commit) = self.fetch_by_hash(name).await? {
            return Ok(commit);
        }
        // A mirror that has lost commits fails here, and is not taken for the user's mistake.
        mirror.git(&["rev-list", "--all", "--quiet"]).await?;
        let near = Some(suggest(name, &names)).filter(|hint| hint.starts_with("did"));
        let cure = mirror.cure_if_shallow().or(near);
        let cure = cure.unwrap_or("give a tag, a branch, a date, or a commit's hash".into());
        refuse!("`{key}`: {source} has no revision {name}; {cure}")
    }

    /// Git takes a tag before a branch of the same name.
    pub async fn is_branch(&self, name: &str) -> Result<bool> {
        let exists = async |kind: &str| anyhow::Ok(self.mirror.commit(&format!("refs/{kind}/{name}")).await?.is_some());
        let is_plain = !name.contains(['~', '^', '@', ':']);
        Ok(name == "HEAD"
            || is_plain && !exists("tags").await? && (exists("heads").await? || exists("remotes").await?))
    }

    /// The first commit that has the tree at its root or, for a package that shares its repository, in a folder.
    async fn first_holding(&self, tree: &str) -> Result<Option<String>> {
        if !self.mirror.objects().has(tree).await? {
            return Ok(None);
        }
        let log = async |options: &[&str]| {
            let oldest_first = ["log", "--branches", "--tags", "--remotes", "--date-order", "--reverse"];
            self.mirror.git(&[&oldest_first, options].concat()).await
        };
        let roots = log(&["--format=%T %H"]).await?;
        if let Some(commit) = roots.lines().find_map(|line| line.strip_prefix(tree)?.strip_prefix(' ')) {
            return Ok(Some(commit.to_owned()));
        }
        // These are the commits that add or remove it, so the first adds it. A merge can make a tree too.
        let wanted = format!("--find-object={tree}");
        let changes = log(&[&wanted, "-t", "-m", "--root", "--no-renames", "--no-patch", "--format=%H"]).await?;
        Ok(changes.lines().next().map(str::to_owned))
    }

    async fn release(&self, version: &str, names: &[&str]) -> Result<Option<String>> {
        if let Some(tag) = self.tags.find(version, names) {
            return self.mirror.commit(tag).await;
        }
        let Some(branch) = self.tags.branch_in_place_of(version, names) else { return Ok(None) };
        self.log.line(format_args!("{version} has no tag, so the newest commit of {branch} stands for it"));
        self.mirror.commit(branch).await
    }

    /// A commit that is on none of the branches that the mirror keeps.
    async fn fetch_by_hash(&self, name: &str) -> Result<Option<String>> {
        if name.len() < 7 || !name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(None);
        }
        let is_whole = [40, 64].contains(&name.len());
        if !is_whole || !self.mirror.fetch(&[name], self.log).await? {
            self.mirror.fetch_personal_branches(self.log).await?;
        }
        self.mirror.commit(name).await
    }

    /// The highest version that was tagged before the commit was made. Releases are often cut on branches
    /// of their own, so it need not be an ancestor.
    pub async fn release_before(&self, commit: &str) -> Result<Option<String>> {
        let made = self.mirror.objects().commit_time(commit).await?;
        let format = "--format=%(creatordate:unix) %(refname:lstrip=2)";
        let tags = self.mirror.git(&["for-each-ref", format, "--no-contains", commit, "refs/tags"]).await?;
        let older = tags
            .lines()
            .filter_map(|line| line.split_once(' '))
            .filter(|(time, _)| time.parse().is_ok_and(|time: i64| time <= made));
        let versions = older.filter_map(|(_, tag)| self.tags.version_of(tag));
        Ok(versions.max_by_key(|version| version_key(version)).map(str::to_owned))
    }

    /// The commits that an entry of `skip` covers, one to a line. As in git, `A..B` leaves A out.
    pub async fn skipped(&self, entry: &str) -> Result<String> {
        let Some((from, to)) = entry.split_once("..") else { return self.find("skip", entry).await };
        let (from, to) = (self.find("skip", from.trim()).await?, self.find("skip", to.trim()).await?);
        let commits = self.mirror.git(&["rev-list", &to, "--not", &from, "--"]).await?;
        if commits.is_empty() {
            refuse!("the `skip` range {entry} is empty; put the older revision first");
        }
        Ok(commits)
    }
}
