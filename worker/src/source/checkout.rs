//! Checks a commit and its submodules out, inside the sandbox.
//!
//! A build can write to its work tree's `.git`, so the host's git never looks at one. Each tree
//! borrows its objects from a mirror that is mounted read-only.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use bisectrix_engine::toolchain::is_local_path;

use super::mirror::{Mirror, without_credentials};
use crate::Log;
use crate::build::{BuildResult, unbuildable};
use crate::cache::Cache;
use crate::sandbox::{INSIDE, SandboxCommand};

const MOST_REPOSITORIES: usize = 500;

/// Takes a folder, a mirror and a commit for each repository. Files that a build made are left in place.
pub const SCRIPT: &str = r#"
set -e
while [ $# -gt 0 ]; do
    git -c init.defaultRefFormat=files init -q --template= -- "$1"
    mkdir -p -- "$1/.git/objects/info"
    printf '%s/objects\n' "$2" > "$1/.git/objects/info/alternates"
    for file in packed-refs shallow; do
        if [ -f "$2/$file" ]; then cat "$2/$file" > "$1/.git/$file"; fi
    done
    git -C "$1" checkout -q --force --detach "$3"
    shift 3
done
"#;

/// The repositories of one work tree, parents first. Holding it keeps their mirrors in the cache.
pub struct Checkout(Vec<Repository>);

struct Repository {
    folder: String,
    /// Where it belongs, which its submodules' addresses are relative to. The mirror may be of a copy.
    url: String,
    mirror: Mirror,
    commit: String,
}

impl Checkout {
    /// `pins` has other commits for submodules, by path.
    pub async fn gather(
        cache: &Cache,
        url: &str,
        commit: &str,
        pins: &BTreeMap<String, String>,
        log: &Log,
    ) -> BuildResult<Self> {
        let mirror = Mirror::open(cache, url).await?;
        mirror.require(commit, log).await?;
        let may_be_local = is_local(url);
        let mut repositories =
            vec![Repository { folder: ".".into(), url: url.to_owned(), mirror, commit: commit.to_owned() }];
        let mut next = 0;
        while let Some(parent) = repositories.get(next) {
            let mut found = Vec::new();
            for mut submodule in submodules(&parent.mirror, &parent.commit).await? {
                let folder = format!("{}/{}", parent.folder, submodule.path);
                submodule.commit = pins.get(&folder[2..]).cloned().unwrap_or(submodule.commit);
                let Fetched { url, mirror } =
                    submodule.fetch(cache, &parent.url, &parent.mirror, may_be_local, log).await?;
                found.push(Repository { folder, url, mirror, commit: submodule.commit });
            }
            repositories.extend(found);
            if repositories.len() > MOST_REPOSITORIES {
                return unbuildable(format!("the commit has more than {MOST_REPOSITORIES} submodules"));
            }
            next += 1;
        }
        Ok(Checkout(repositories))
    }

    /// That of the outermost repository.
    pub fn mirror(&self) -> &Mirror {
        &self.0[0].mirror
    }

    /// Mounts the mirrors, and returns the arguments of [`SCRIPT`].
    pub fn mount(&self, command: &mut SandboxCommand) -> Vec<String> {
        let arguments = self.0.iter().flat_map(|Repository { folder, mirror, commit, .. }| {
            let seen = command.mount(&mirror.path(), &Path::new(INSIDE).join("git").join(&mirror.key), false);
            [folder.clone(), seen.to_string_lossy().into_owned(), commit.clone()]
        });
        arguments.collect()
    }
}

pub fn is_local(url: &str) -> bool {
    is_local_path(url) || url.starts_with("file://")
}

pub struct Submodule {
    pub path: String,
    url: String,
    pub commit: String,
}

pub struct Fetched {
    /// The submodule's own address. The mirror may be of a local copy.
    url: String,
    pub mirror: Mirror,
}

impl Submodule {
    /// Old commits often name addresses that are gone, so one that cannot be reached makes the commit unbuildable.
    pub async fn fetch(
        &self,
        cache: &Cache,
        parent_url: &str,
        parent_mirror: &Mirror,
        may_be_local: bool,
        log: &Log,
    ) -> BuildResult<Fetched> {
        let Submodule { path, url, commit } = self;
        let Some(url) = locate(parent_url, url, may_be_local) else {
            return unbuildable(format!("the submodule {path} is at {}, which is not https", without_credentials(url)));
        };
        // A local clone's own copy of the submodule saves the network, and may be the only one.
        let copy = format!("{}/{path}", parent_mirror.url);
        let copy = (may_be_local && Path::new(&copy).join(".git").exists()).then_some(copy);
        for source in copy.into_iter().chain([url.clone()]) {
            let mirror = Mirror::open(cache, &source).await?;
            match mirror.obtain(commit, log).await {
                Ok(true) => return Ok(Fetched { url, mirror }),
                Ok(false) => {}
                Err(error) => log.line(format_args!("{error:#}")),
            }
        }
        crate::host::require_free_disk(cache.folder())?;
        unbuildable(format!("the commit {commit} of the submodule {path} cannot be fetched"))
    }
}

pub async fn submodules(mirror: &Mirror, commit: &str) -> Result<Vec<Submodule>> {
    if mirror.objects().file(".gitmodules", commit).await?.is_none() {
        return Ok(Vec::new());
    }
    // libgit2 would follow an `include` in this file, which the commit's author wrote, to the worker's own files.
    let settings =
        mirror.try_git(&["config", "--blob", &format!("{commit}:.gitmodules"), "-z", "--list"], "").await?.stdout;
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

/// Where to fetch a submodule from. A commit chooses this address, so it may not reach the worker's
/// own files or its ssh keys.
fn locate(parent: &str, url: &str, may_be_local: bool) -> Option<String> {
    let mut url = url.to_owned();
    if url.starts_with("./") || url.starts_with("../") {
        let mut parts: Vec<&str> = parent.trim_end_matches('/').split('/').collect();
        for part in url.split('/').filter(|part| *part != ".") {
            match part {
                ".." => _ = parts.pop()?,
                _ => parts.push(part),
            }
        }
        url = parts.join("/");
    }
    if url.starts_with('/') || url.starts_with("file://") {
        return may_be_local.then_some(url);
    }
    let address = match url.split_once("://") {
        Some(("https" | "http" | "git", address)) => address.to_owned(),
        Some(("ssh", address)) => address.strip_prefix("git@")?.to_owned(),
        Some(_) => return None,
        None => url.strip_prefix("git@")?.replacen(':', "/", 1),
    };
    Some(format!("https://{address}"))
}

#[cfg(test)]
mod tests {
    use super::locate;

    #[test]
    fn a_remote_toolchain_gets_submodules_over_https_only() {
        let from = |url| locate("https://example.org/gpu/kernelc.git", url, false);
        assert_eq!(from("../llvm.git").as_deref(), Some("https://example.org/gpu/llvm.git"));
        assert_eq!(from("git@example.org:gpu/llvm.git").as_deref(), Some("https://example.org/gpu/llvm.git"));
        assert_eq!(from("git://example.org/llvm").as_deref(), Some("https://example.org/llvm"));
        for refused in ["/srv/private", "file:///srv/private", "ext::sh -c id", "../../../../../../srv/private"] {
            assert_eq!(from(refused), None, "{refused}");
        }
    }

    #[test]
    fn a_local_toolchain_may_have_local_submodules() {
        assert_eq!(locate("/src/kernelc", "../runtime", true).as_deref(), Some("/src/runtime"));
    }
}
