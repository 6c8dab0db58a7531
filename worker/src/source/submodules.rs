//! Lists a commit's submodules, and finds a repository that has each.

use anyhow::anyhow;
use bisectrix_engine::input::InputError;

use super::address::{local_folder, locate, without_credentials};
use super::mirror::Mirror;
use super::remote::{self, Denied};
use crate::build::{BuildError, BuildResult, unbuildable};
use crate::cache::Cache;
use crate::{Log, host};

pub struct Submodule {
    pub path: String,
    url: String,
    pub commit: String,
}

pub struct Parent<'a> {
    /// Where it belongs, which its submodules' addresses are relative to. The mirror may be of a copy.
    pub url: &'a str,
    pub mirror: &'a Mirror,
}

pub struct Fetched {
    /// The submodule's own address. The mirror may be of a local copy.
    pub url: String,
    pub mirror: Mirror,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Commit,
    /// A shallow copy is the last resort.
    History,
}

pub async fn list(mirror: &Mirror, commit: &str) -> BuildResult<Vec<Submodule>> {
    if mirror.objects().file(".gitmodules", commit).await?.is_none() {
        return Ok(Vec::new());
    }
    // The commit's author wrote this file, and an `include` in it would read the worker's own files.
    let blob = format!("{commit}:.gitmodules");
    let read = mirror.try_git(&["config", "--no-includes", "--blob", &blob, "-z", "--list"], "").await?;
    if read.stderr.contains("bad config line") {
        return unbuildable("git cannot read its .gitmodules");
    }
    let settings = read.stdout_or_error()?;
    let settings: Vec<(&str, &str)> = settings.split('\0').filter_map(|setting| setting.split_once('\n')).collect();
    let mut submodules = Vec::new();
    for (name, path) in settings.iter().filter_map(|(key, path)| Some((key.strip_suffix(".path")?, *path))) {
        let setting =
            |what: &str| settings.iter().find(|(key, _)| *key == format!("{name}.{what}")).map(|(_, value)| *value);
        if let Some(url) = setting("url")
            && setting("update") != Some("none")
            && let Some(pinned) = mirror.objects().submodule_commit(path, commit).await?
        {
            submodules.push(Submodule { path: path.to_owned(), url: url.to_owned(), commit: pinned });
        }
    }
    Ok(submodules)
}

impl Submodule {
    /// The commit is unbuildable only if every repository that may have the submodule answers that it does not.
    pub async fn fetch(&self, cache: &Cache, parent: &Parent<'_>, need: Need, log: &Log) -> BuildResult<Fetched> {
        let Submodule { path, commit, .. } = self;
        let addresses = self.addresses(parent).await?;
        // A local clone's own copy of the submodule saves the network, and may be the only one.
        let copy = local_folder(&parent.mirror.url).map(|folder| folder.join(path));
        let copy = copy.filter(|copy| copy.join(".git").exists()).map(|copy| copy.to_string_lossy().into_owned());
        let Some(own_address) = addresses.first().or(copy.as_ref()) else {
            let url = without_credentials(&self.url);
            return unbuildable(format!(
                "the submodule {path} is at {url}, which is neither https nor beside its parent"
            ));
        };
        let copy = copy.iter().map(|copy| (copy, own_address));
        let (mut shallow, mut outage, mut denial) = (None, None, None);
        for (source, url) in copy.chain(addresses.iter().map(|url| (url, url))) {
            let mirror = Mirror::open(cache, source).await?;
            match mirror.obtain(commit, log).await {
                Ok(true) if need == Need::History && mirror.is_shallow() => {
                    shallow = Some(Fetched { url: url.clone(), mirror });
                }
                Ok(true) => return Ok(Fetched { url: url.clone(), mirror }),
                Ok(false) => {}
                Err(error) => {
                    log.line(format_args!("{error:#}"));
                    if error.is::<Denied>() {
                        denial.get_or_insert(error);
                    } else if !error.is::<InputError>() {
                        outage.get_or_insert(error);
                    }
                }
            }
        }
        host::require_free_disk(cache.folder())?;
        match (shallow, outage, denial) {
            (Some(fetched), ..) => Ok(fetched),
            (None, Some(error), _) => Err(anyhow!("the submodule {path}: {error:#}").into()),
            (None, None, Some(error)) => unbuildable(format!("the submodule {path}: {error:#}")),
            (None, None, None) => unbuildable(format!("the commit {commit} of the submodule {path} cannot be fetched")),
        }
    }

    /// Old commits often name addresses that are gone, so the one that the newest commit names comes after.
    async fn addresses(&self, parent: &Parent<'_>) -> BuildResult<Vec<String>> {
        let mut urls = vec![self.url.clone()];
        if let Some(head) = parent.mirror.commit("HEAD").await? {
            match list(parent.mirror, &head).await {
                Ok(newest) => urls.extend(newest.into_iter().filter(|new| new.path == self.path).map(|new| new.url)),
                Err(BuildError::Unbuildable(_)) => {}
                Err(fault) => return Err(fault),
            }
        }
        // To git, a clone's submodules lie beside the repository that it was cloned from.
        let origin = remote::origin(parent.url).await?;
        let mut addresses = Vec::new();
        for url in urls {
            let by_origin = origin.as_ref().and_then(|origin| locate(origin, &url));
            let by_parent = locate(parent.url, &url).filter(|own| by_origin.is_none() || local_folder(own).is_some());
            for address in by_origin.into_iter().chain(by_parent) {
                if !addresses.contains(&address) {
                    addresses.push(address);
                }
            }
        }
        Ok(addresses)
    }
}
