//! Checks a commit and its submodules out, inside the sandbox.
//!
//! A build can write to its work tree's `.git`, so the host's git never looks at one. Each tree
//! borrows its objects from a mirror that is mounted read-only.

use std::collections::BTreeMap;
use std::path::Path;

use super::lfs;
use super::mirror::Mirror;
use super::submodules::{self, Fetched, Need, Parent};
use crate::Log;
use crate::build::{BuildResult, unbuildable};
use crate::cache::Cache;
use crate::sandbox::{INSIDE, SandboxCommand};

const MOST_REPOSITORIES: usize = 500;

/// Takes a folder, a mirror, a commit and whether it uses LFS, for each repository. Files that a build made are left in place.
pub const SCRIPT: &str = r#"
set -e
from_lfs='
store=$1
shift
for file; do
    [ -f "$file" ] && [ ! -L "$file" ] || continue
    id=$(head -c 1024 -- "$file" | sed -n "s/^oid sha256:\([0-9a-f]\{64\}\).*/\1/p")
    [ -z "$id" ] || cat "$store/$(echo "$id" | sed "s,\(..\)\(..\).*,\1/\2/&,")" 2> /dev/null > "$file" || {
        echo "error: $file is kept in Git LFS and was not fetched; the worker needs git-lfs, and access to the file" >&2
        exit 1
    }
done
'
while [ $# -gt 0 ]; do
    if [ ${#3} = 64 ]; then hash=sha256; else hash=sha1; fi
    GIT_DEFAULT_HASH=$hash GIT_DEFAULT_REF_FORMAT=files git init -q --template= -- "$1"
    [ -d "$1/.git/objects/info" ] || mkdir -p -- "$1/.git/objects/info"
    printf '%s/objects\n' "$2" > "$1/.git/objects/info/alternates"
    for file in packed-refs shallow; do
        if [ -f "$2/$file" ]; then cat "$2/$file" > "$1/.git/$file"; elif [ -e "$1/.git/$file" ]; then rm -- "$1/.git/$file"; fi
    done
    git -C "$1" checkout -q --force --detach "$3"
    if [ "$4" = true ] && [ "$GIT_LFS_SKIP_SMUDGE" != 1 ]; then
        (cd -- "$1" && git ls-files -z ':(attr:filter=lfs)' | xargs -0 -r sh -c "$from_lfs" sh "$2/lfs/objects")
    fi
    shift 4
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
    uses_lfs: bool,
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
        let mut repositories = vec![Repository {
            folder: ".".into(),
            url: url.to_owned(),
            mirror,
            commit: commit.to_owned(),
            uses_lfs: false,
        }];
        let mut next = 0;
        while let Some(Repository { folder, url, mirror, commit, .. }) = repositories.get(next) {
            // This reads every file, so a damaged mirror is met here, as a fault, and never by the build.
            let uses_lfs = lfs::is_used(mirror, commit).await?;
            if uses_lfs {
                lfs::fetch(mirror, commit, log).await?;
            }
            let (parent, mut found) = (Parent { url, mirror }, Vec::new());
            for mut submodule in submodules::list(mirror, commit).await? {
                let folder = format!("{folder}/{}", submodule.path);
                submodule.commit = pins.get(&folder[2..]).cloned().unwrap_or(submodule.commit);
                let Fetched { url, mirror } = submodule.fetch(cache, &parent, Need::Commit, log).await?;
                found.push(Repository { folder, url, mirror, commit: submodule.commit, uses_lfs: false });
            }
            repositories[next].uses_lfs = uses_lfs;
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
        let arguments = self.0.iter().flat_map(|Repository { folder, mirror, commit, uses_lfs, .. }| {
            let seen = command.mount(&mirror.path(), &Path::new(INSIDE).join("git").join(&mirror.key), false);
            [folder.clone(), seen.to_string_lossy().into_owned(), commit.clone(), uses_lfs.to_string()]
        });
        arguments.collect()
    }
}
