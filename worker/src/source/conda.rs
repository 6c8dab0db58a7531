//! Releases from conda-forge.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use bisectrix_conda::{Conda, Solution};
use bisectrix_engine::releases::{Release, find_version};
use bisectrix_engine::toolchain::Recipe;
use tokio::sync::Mutex;

use crate::Worker;
use crate::cache::{Access, CONDA, Entry};

/// The channel's index is read again after this long, so that a long-lived worker sees new releases.
const INDEX_LIFE: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Index(Mutex<Option<(Instant, Arc<Conda>)>>);

/// The entry keeps the downloads from being evicted while they are used.
pub async fn open(worker: &Worker) -> Result<(Arc<Conda>, Entry)> {
    let entry = worker.cache.lock(CONDA, Access::Shared).await?;
    let mut index = worker.conda.0.lock().await;
    index.take_if(|(read, _)| read.elapsed() > INDEX_LIFE || entry.manifest().is_none());
    if entry.manifest().is_none() {
        std::fs::create_dir_all(&entry.path)?;
        record_size(&entry).await?;
    }
    entry.mark_used();
    Ok((index.get_or_insert_with(|| (Instant::now(), Arc::new(Conda::new(&entry.path)))).1.clone(), entry))
}

async fn record_size(entry: &Entry) -> Result<()> {
    entry.complete("conda-forge downloads".into(), None).await
}

pub async fn releases(worker: &Worker, packages: &[String]) -> Result<Vec<Release>> {
    let (conda, entry) = open(worker).await?;
    let mut first_built: BTreeMap<(String, String), Option<i64>> = BTreeMap::new();
    for build in conda.list(packages).await? {
        let time = first_built.entry((build.package, build.version)).or_insert(build.time);
        *time = build.time.min(*time);
    }
    record_size(&entry).await?;
    Ok(first_built
        .into_iter()
        .map(|((package, version), time)| Release { version, package, time, ..Release::default() })
        .collect())
}

/// The recipe's releases, and from the packages in its `CONDA_FALLBACK`, those that the job names and they lack. No
/// others are taken from there: such a package is only a part of the toolchain, and may not serve the repro.
pub async fn releases_for(worker: &Worker, named: &[&str], recipe: &Recipe) -> Result<Vec<Release>> {
    let mut listed = releases(worker, recipe.packages()).await?;
    let lacking: Vec<&&str> = named.iter().filter(|name| find(name, &listed).is_none()).collect();
    // A variable and not a key, which an older worker would refuse.
    let fallbacks = recipe.env.get("CONDA_FALLBACK").map_or("", String::as_str);
    for name in lacking {
        for package in fallbacks.split_whitespace() {
            if let Some(release) = find(name, &releases(worker, &[package.to_owned()]).await?) {
                listed.push(release.clone());
                break;
            }
        }
    }
    Ok(listed)
}

fn find<'a>(name: &str, releases: &'a [Release]) -> Option<&'a Release> {
    let versions: Vec<&str> = releases.iter().map(|release| release.version.as_str()).collect();
    find_version(name, &versions).map(|at| &releases[at])
}

pub async fn install(worker: &Worker, solution: Solution, prefix: &Path, seen_at: &Path) -> Result<()> {
    let (conda, entry) = open(worker).await?;
    let installed = conda.install(solution, prefix, seen_at).await;
    // An install that failed has downloaded some packages too.
    let recorded = record_size(&entry).await;
    installed.and(recorded)
}
