//! Finds the commit that someone means by a release, tag, hash, branch, date or pull request.

use std::collections::BTreeMap;

use anyhow::Result;
use bisectrix_engine::input::suggest;
use bisectrix_engine::refuse;
use bisectrix_engine::releases::{end_of_day, find_version, looks_like_version, version_key};
use bisectrix_engine::toolchain::Recipe;

use super::mirror::{Mirror, without_credentials};

pub struct NameResolver<'a> {
    pub mirror: &'a Mirror,
    pub recipe: &'a Recipe,
    /// The tree that a version was released from, where a package index says.
    pub trees: &'a BTreeMap<String, String>,
}

impl NameResolver<'_> {
    /// `key` is the job's key that holds the name.
    pub async fn find(&self, key: &str, name: &str) -> Result<String> {
        let (mirror, source) = (self.mirror, without_credentials(&self.mirror.url));
        if let Some(number) =
            name.strip_prefix("pull/").and_then(|rest| rest.trim_end_matches("/head").parse::<u64>().ok())
        {
            let reference = format!("refs/pull/{number}/head");
            let fetched = mirror.fetch(&[&format!("+{reference}:{reference}")]).await?;
            match mirror.commit(&reference).await?.filter(|_| fetched.succeeded) {
                Some(commit) => return Ok(commit),
                None => refuse!("`{key}`: {source} has no pull request {number}; check its number"),
            }
        }
        if let Some(tree) = self.trees.get(name) {
            let commits = mirror.git(&["log", "--branches", "--tags", "--remotes", "--format=%T %H"]).await?;
            if let Some(commit) = commits.lines().rev().find_map(|line| line.strip_prefix(tree)?.strip_prefix(' ')) {
                return Ok(commit.to_owned());
            }
        }
        if let Some(commit) = mirror.commit(name).await? {
            return Ok(commit);
        }
        if let Some(time) = end_of_day(name) {
            let before =
                mirror.git(&["rev-list", "-1", "--first-parent", &format!("--min-age={time}"), "HEAD", "--"]).await?;
            match before.trim() {
                "" => refuse!("`{key}`: {source} has no commit from {name} or before; give a later date"),
                commit => return Ok(commit.to_owned()),
            }
        }

        let names = mirror.objects().branches_and_tags().await?;
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        let (tags, versions): (Vec<&str>, Vec<&str>) =
            names.iter().filter_map(|&tag| Some((tag, self.version_of(tag)?))).unzip();
        let is_full_hash = name.len() == 40 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let found = match find_version(name, &versions) {
            Some(at) => mirror.commit(tags[at]).await?,
            None if is_full_hash && mirror.fetch(&[name]).await?.succeeded => mirror.commit(name).await?,
            None => None,
        };
        match found {
            Some(commit) => Ok(commit),
            None => {
                let near = Some(suggest(name, &names)).filter(|hint| hint.starts_with("did"));
                let cure = near.unwrap_or("give a tag, a branch, a date, or a commit's hash".into());
                refuse!("`{key}`: {source} has no revision {name}; {cure}")
            }
        }
    }

    fn version_of<'a>(&self, tag: &'a str) -> Option<&'a str> {
        let (prefix, suffix) =
            self.recipe.tag.as_deref().and_then(|tag| tag.split_once("{version}")).unwrap_or(("", ""));
        Some(tag.strip_prefix(prefix)?.strip_suffix(suffix)?.trim_start_matches('v'))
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
        let versions = older.filter_map(|(_, tag)| self.version_of(tag)).filter(|version| looks_like_version(version));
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
