//! The dependencies that a commit pins: its submodules, and those that the recipe's `pins` find in its files.

use std::collections::BTreeMap;

use anyhow::Result;
use bisectrix_engine::history::History;
use bisectrix_engine::refuse;
use bisectrix_engine::task::Bump;
use bisectrix_engine::toolchain::{Pin, Recipe};

use super::mirror::Mirror;
use super::names::NameResolver;
use super::submodules::{self, Need, Parent};
use super::tags::Tags;
use crate::build::{BuildError, BuildResult};
use crate::{Log, Worker};

pub async fn has_any(mirror: &Mirror, recipe: &Recipe, history: &History) -> Result<bool> {
    let ends = [history.good, history.bad].map(|end| history.at(end).id.as_str());
    Ok(!recipe.pins.is_empty()
        || mirror.objects().file_in_each(".gitmodules", &ends).await?.iter().any(Option::is_some))
}

/// For each name, the first of the recipe's pins that the commit has, and the revision in it.
async fn pinned<'a>(mirror: &Mirror, recipe: &'a Recipe, commit: &str) -> Result<BTreeMap<&'a str, (&'a Pin, String)>> {
    let mut found = BTreeMap::new();
    for pin in recipe.pins.iter().rev() {
        let text = mirror.objects().file(&pin.file, commit).await?.unwrap_or_default();
        let revision = pin.regex()?.captures(&text).and_then(|groups| groups.get(1));
        if let (Some(name), Some(revision)) = (&pin.name, revision) {
            found.insert(name.as_str(), (pin, revision.as_str().trim().to_owned()));
        }
    }
    Ok(found)
}

/// The recipe's pins that put these revisions into the commit's checkout.
pub async fn overrides<'a>(
    mirror: &Mirror,
    recipe: &'a Recipe,
    commit: &str,
    wanted: &'a BTreeMap<String, String>,
) -> Result<Vec<(&'a Pin, &'a String)>> {
    let pinned = if wanted.is_empty() { BTreeMap::new() } else { pinned(mirror, recipe, commit).await? };
    Ok(wanted.iter().filter_map(|(name, revision)| Some((pinned.get(name.as_str())?.0, revision))).collect())
}

pub async fn bumps(
    worker: &Worker,
    mirror: &Mirror,
    recipe: &Recipe,
    commits: [&String; 2],
    log: &Log,
) -> Result<Vec<Bump>> {
    for commit in commits {
        mirror.require(commit, log).await?;
    }
    let mut bumps = match submodule_bumps(worker, mirror, commits, log).await {
        Ok(bumps) => bumps,
        Err(BuildError::Unbuildable(why)) => refuse!("{why}"),
        Err(BuildError::Fault(error)) => return Err(error),
    };
    let earlier = pinned(mirror, recipe, commits[0]).await?;
    for (name, (pin, mut after)) in pinned(mirror, recipe, commits[1]).await? {
        let Some(mut before) = earlier.get(name).map(|(_, before)| before.clone()).filter(|before| *before != after)
        else {
            continue;
        };
        let source = pin.source();
        if let Some(url) = &source.git {
            let mirror = Mirror::open(&worker.cache, url).await?;
            mirror.update(log).await?;
            let tags = Tags::of_pin(name, &source);
            let names = NameResolver { mirror: &mirror, tags, trees: &BTreeMap::new(), log };
            (before, after) = (names.find(&pin.file, &before).await?, names.find(&pin.file, &after).await?);
        }
        if before != after {
            bumps.push(Bump { name: name.to_owned(), before, after, git: None });
        }
    }
    Ok(bumps)
}

async fn submodule_bumps(worker: &Worker, mirror: &Mirror, commits: [&String; 2], log: &Log) -> BuildResult<Vec<Bump>> {
    let mut bumps = Vec::new();
    let earlier = submodules::list(mirror, commits[0]).await?;
    for later in submodules::list(mirror, commits[1]).await? {
        let Some(earlier) = earlier.iter().find(|one| one.path == later.path && one.commit != later.commit) else {
            continue;
        };
        let parent = Parent { url: &mirror.url, mirror };
        let git = Some(later.fetch(&worker.cache, &parent, Need::History, log).await?.mirror.url);
        bumps.push(Bump { name: later.path, before: earlier.commit.clone(), after: later.commit, git });
    }
    Ok(bumps)
}
