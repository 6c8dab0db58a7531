//! Finds one revision's prefix in a cache, or has it made and stores it.

mod conda_release;
mod error;
mod maker;
mod patches;
pub mod tools;
mod verify;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bisectrix_engine::job::Job;
use bisectrix_engine::task::{Build, Built, Fact, Layer, Source, build_name, short};
use bisectrix_engine::toolchain::Toolchain;
use bisectrix_protocol::work::Place;

use crate::agent::store::Store;
use crate::cache::{Access, Entry, Lookup, StoredBuild, key_of};
use crate::source::mirror::Mirror;
use crate::{Log, Worker, files};
pub use error::{BuildError, BuildResult, unbuildable};
use maker::{Ingredients, Maker, Method};
pub use verify::Verified;

/// The folder of a build's entry that holds its files.
pub const PREFIX: &str = "prefix";

pub fn entry_name(key: &str) -> String {
    format!("build-{key}")
}

pub fn prefix_of(entry: &Entry) -> PathBuf {
    entry.path.join(PREFIX)
}

/// Everything that goes into a build besides its revision and its solved packages.
pub fn family(worker: &Worker, toolchain: &Toolchain) -> String {
    key_of(&(toolchain.build_inputs(), worker.builder()))
}

/// Keeps a layer's build from eviction, after fetching it if this worker did not make it. Nothing, if it is gone.
pub async fn hold(worker: &Worker, layer: &Layer, log: &Log, store: Option<&Store>) -> Result<Option<Entry>> {
    ensure!(layer.build.bytes().all(|byte| byte.is_ascii_hexdigit()), "{:?} is not a build's key", layer.build);
    loop {
        let missing = match worker.cache.find_or_claim(&entry_name(&layer.build)).await? {
            Lookup::Complete(entry) => {
                if worker.verified.contains(&layer.build) || worker.verified.check(&entry, PREFIX, log).await? {
                    return Ok(Some(entry));
                }
                continue;
            }
            Lookup::Missing(entry) => entry,
        };
        let Some(store) = store else { return Ok(None) };
        if !store.download(&missing, layer, log).await? {
            return Ok(None);
        }
    }
}

pub async fn build(worker: &Worker, job: &Job, build: &Build, log: &Log, store: Option<&Store>) -> Result<Fact> {
    let layer = build.layer.as_ref().unwrap_or(&job.toolchain.name);
    let source = Source { git: build.git.clone(), ..Source::of_layer(layer) };
    let toolchain = job.toolchain_of(&source).with_context(|| format!("the job has no toolchain named {layer}"))?;
    let mut host = None;
    if let Some(layer) = &build.host {
        let Some(entry) = hold(worker, layer, log, store).await? else { return Ok(Fact::BuildGone) };
        host = Some(entry);
    }
    let maker = Maker { worker, job, toolchain: &toolchain, build, host, log, family: family(worker, &toolchain) };
    let made = find_or_make(&maker, store).await;
    worker.cache.trim().await?;
    match made {
        Ok(built) => Ok(Fact::Built(built)),
        Err(BuildError::Unbuildable(why)) => {
            log.line(&why);
            Ok(Fact::BuildFailed(why))
        }
        Err(BuildError::Fault(error)) => Err(error),
    }
}

async fn find_or_make(maker: &Maker<'_>, store: Option<&Store>) -> BuildResult<Built> {
    let Maker { worker, build, toolchain, .. } = *maker;
    let started = Instant::now();
    let ingredients = maker.solve().await?;
    let key = key_of_build(maker, &ingredients, build.fresh).await?;
    // A fresh build serves wherever one from a reused tree would.
    if !build.fresh
        && let Some(built) = find(maker, &key_of_build(maker, &ingredients, true).await?, store).await?
    {
        return Ok(built);
    }
    let entry = loop {
        if let Some(built) = find(maker, &key, store).await? {
            return Ok(built);
        }
        // If another worker completes it meanwhile, it is found on the next turn.
        if let Lookup::Missing(entry) = worker.cache.find_or_claim(&entry_name(&key)).await? {
            break entry;
        }
    };

    worker.cache.make_room_for(&maker.family).await?;
    let machine = worker.cache.lock_machine(Access::Shared).await?;
    let prefix = worker.draft_for_scripts(&entry, PREFIX).await?;
    files::own_folder(&prefix.folder, None)?;
    let mut packages = ingredients.packages.clone();
    let made = maker.make(ingredients, &prefix.folder).await;
    // If this worker was stopped meanwhile, a failure or a time-out says nothing of the revision.
    entry.require_held()?;
    let prebuilt = made?.prebuilt;
    if prebuilt {
        // The recipe's tools had no part in it.
        packages.clear();
    }
    let content = Some(prefix.publish().await?);
    worker.verified.add(&key);
    let seconds = started.elapsed().as_secs_f64();
    // The releases of a library all have an empty prefix, so only those of commits can be compared.
    let of_commit = content.clone().filter(|_| build.package.is_none());
    let is_release = build.package.is_some();
    let built =
        Built { key, cached: false, prebuilt, is_release, fresh: build.fresh, seconds, packages, content: of_commit };
    let revision = build_name(&build.revision, &build.pins);
    let stored = StoredBuild { family: maker.family.clone(), revision, built: built.clone(), content };
    entry.complete(format!("{} {}", toolchain.name, short(&build.revision)), Some(stored)).await?;
    drop(machine);
    if let Some(store) = store {
        upload(maker, store, &entry, &built).await?;
    }
    Ok(built)
}

/// Stored builds are found by this key, so what it gives for the same inputs must never change.
async fn key_of_build(maker: &Maker<'_>, ingredients: &Ingredients, fresh: bool) -> Result<String> {
    let Build { revision, pins, host, package, .. } = maker.build;
    let python = match ingredients.method {
        Method::Wheels => Some(&maker.worker.python().await?.version),
        _ => None,
    };
    let archive = package.as_ref().filter(|_| matches!(ingredients.method, Method::Archive(_)));
    let mut revision = revision.clone();
    if !pins.is_empty() || host.is_some() || archive.is_some() {
        let overrides = if pins.is_empty() { &[][..] } else { &maker.toolchain.recipe.pins };
        revision += &key_of(&(pins, overrides, host.as_ref().map(|host| &host.build), archive));
    }
    if !maker.build.patches.is_empty() {
        revision += &key_of(&maker.build.patches);
    }
    Ok(key_of(&(&maker.family, &revision, &ingredients.packages, python, fresh)))
}

/// A build that this worker or the service has. The service is sent one that it lacks.
async fn find(maker: &Maker<'_>, key: &str, store: Option<&Store>) -> Result<Option<Built>> {
    let entry = maker.worker.cache.lock(&entry_name(key), Access::Shared).await?;
    entry.mark_used();
    let is_sound = maker.worker.verified.check(&entry, PREFIX, maker.log).await?;
    let own = entry.manifest().and_then(|manifest| manifest.build).filter(|_| is_sound).map(|stored| stored.built);
    let mut shared = None;
    if let Some(store) = store {
        shared = store.find(key).await?;
        if let (Some(built), None) = (&own, &shared) {
            upload(maker, store, &entry, built).await?;
        }
    }
    let Some(built) = own.or(shared) else { return Ok(None) };
    maker.log.line("found in the cache");
    Ok(Some(Built { cached: true, ..built }))
}

async fn upload(maker: &Maker<'_>, store: &Store, entry: &Entry, built: &Built) -> Result<()> {
    let is_plain = !maker.build.foreign && maker.build.pins.is_empty();
    store.upload(entry, built, place_of(maker, built).await?, is_plain, maker.log).await
}

/// Releases are in the order of their versions, and commits in that of their times.
async fn place_of(maker: &Maker<'_>, built: &Built) -> Result<Option<Place>> {
    let Build { revision, package, .. } = maker.build;
    if package.is_some() {
        let numbers = revision.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse::<i64>().ok());
        let position = numbers.chain([0; 3]).take(3).fold(0, |sum, number| sum * 1_000_000 + number.min(999_999));
        return Ok(Some(Place { series: "releases".into(), position }));
    }
    let Some(url) = &maker.toolchain.recipe.git else { return Ok(None) };
    let mirror = Mirror::open(&maker.worker.cache, url).await?;
    if !mirror.has(revision).await? {
        return Ok(None);
    }
    let series = if built.prebuilt { "prebuilt commits" } else { "commits" };
    Ok(Some(Place { series: series.into(), position: mirror.objects().commit_time(revision).await? }))
}
