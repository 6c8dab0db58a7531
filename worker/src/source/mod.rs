//! Where revisions come from.

pub mod address;
pub mod checkout;
mod commits;
pub mod conda;
mod diffs;
mod followed;
mod git;
mod lfs;
mod listing;
pub mod mirror;
mod names;
mod objects;
pub mod pins;
pub mod prebuilt;
pub mod pypi;
mod python_versions;
mod ranking;
pub mod remote;
pub mod revert;
mod reverts;
mod submodules;
mod tags;

use anyhow::{Context, Result, bail};
use bisectrix_engine::history::History;
use bisectrix_engine::job::Job;
use bisectrix_engine::refuse;
use bisectrix_engine::releases::Listing;
use bisectrix_engine::task::{Fact, Inspection, KEPT_OUTPUT_BYTES, Resolve, Reverted, Source};
use bisectrix_engine::toolchain::{Recipe, Toolchain, same_package};

use crate::{Log, Worker};
use mirror::Mirror;
use names::NameResolver;
use tags::Tags;

pub async fn resolve(worker: &Worker, job: &Job, query: &Resolve, log: &Log) -> Result<Fact> {
    let (source, query) = query.split(job);
    let toolchain =
        job.toolchain_of(&source).with_context(|| format!("the job has no toolchain named {}", source.layer))?;
    let recipe = &toolchain.recipe;
    let tags = Tags::of_toolchain(&toolchain);
    Ok(match query {
        Resolve::Releases => match releases(worker, &toolchain, &named_versions(job, &source.layer), log).await? {
            listing if recipe.releases.is_some() => Fact::Listed(listing),
            listing => Fact::Releases(listing.releases),
        },
        Resolve::Commits { good, bad, skip, test } => {
            let mirror = mirror_of(worker, recipe).await?;
            mirror.update(log).await?;
            let names = NameResolver { mirror: &mirror, tags, trees: &source.trees, log };
            let is_tip_of_branch = match bad {
                Some(name) if good == bad => names.is_branch(name).await?,
                _ => false,
            };
            let good = names.find("good", good.as_deref().unwrap_or("HEAD")).await?;
            let bad = names.find("bad", bad.as_deref().unwrap_or("HEAD")).await?;
            let mut history = History { is_tip_of_branch, ..commits::history(&names, &good, &bad, skip).await? };
            if let Some(name) = test {
                commits::add_tested(&mirror, &names.find("test", name).await?, &mut history).await?;
            }
            with_hints(worker, recipe, &mirror, history).await?
        }
        Resolve::Ancestors { bad, count, skip } => {
            let mirror = mirror_of(worker, recipe).await?;
            mirror.require(bad, log).await?;
            let names = NameResolver { mirror: &mirror, tags, trees: &source.trees, log };
            let line =
                mirror.git(&["rev-list", "--first-parent", &format!("-{}", u64::from(*count) + 1), bad, "--"]).await?;
            let history = commits::history(&names, line.lines().last().unwrap_or(bad), bad, skip).await?;
            with_hints(worker, recipe, &mirror, History { release: names.release_before(bad).await?, ..history })
                .await?
        }
        Resolve::Symbols { revision, symbols } => {
            let mirror = mirror_of(worker, recipe).await?;
            mirror.require(revision, log).await?;
            Fact::Symbols(commits::files_holding(&mirror, revision, symbols).await?)
        }
        Resolve::Bumps { before, after } => {
            Fact::Bumps(pins::bumps(worker, &mirror_of(worker, recipe).await?, recipe, [before, after], log).await?)
        }
        Resolve::Inspect { commit, until } => {
            let mirror = mirror_of(worker, recipe).await?;
            mirror.require(until, log).await?;
            Fact::Inspected(Inspection {
                commit: commit.clone(),
                patch: diffs::patch(&mirror.objects(), commit).await?,
                files: diffs::changed_paths(&mirror.objects(), commit).await?,
                undone_at: reverts::undone_at(&mirror, commit, until).await?,
            })
        }
        Resolve::Revert { commit, onto } => {
            let mirror = mirror_of(worker, recipe).await?;
            mirror.require(onto, log).await?;
            let revert::Revert { patch, conflicts, .. } = revert::revert(&mirror.objects(), commit, onto).await?;
            if patch.len() > KEPT_OUTPUT_BYTES {
                refuse!("its patch is over the limit of 1 MiB");
            }
            let patch = Some(String::from_utf8_lossy(&patch).into_owned()).filter(|patch| !patch.is_empty());
            Fact::Reverted(Reverted { patch, conflicts })
        }
        Resolve::Weigh { base, older, newer, clues } => {
            let mirror = mirror_of(worker, recipe).await?;
            mirror.require(newer, log).await?;
            mirror.require(older, log).await?;
            Fact::Scored(ranking::score(&mirror, &ranking::Range { base, older, newer }, clues, log).await?.into())
        }
        Resolve::Follow(wanted) => {
            let mirror = mirror_of(worker, recipe).await?;
            mirror.update(log).await?;
            Fact::Followed(
                followed::list(&NameResolver { mirror: &mirror, tags, trees: &source.trees, log }, wanted).await?,
            )
        }
        Resolve::Of(..) => bail!("a question names two sources"),
    })
}

/// The bad end comes first.
fn named_versions<'a>(job: &'a Job, layer: &str) -> Vec<&'a str> {
    let ends = match job.layers.iter().find(|other| other.name == layer) {
        Some(layer) => vec![&layer.bad, &layer.good],
        None if layer == job.toolchain.name => vec![&job.bad, &job.good, &job.test],
        None => Vec::new(),
    };
    let library = job.toolchain_of(&Source::of_layer(layer)).and_then(|toolchain| toolchain.recipe.library.clone());
    let is_own = |name: &str| library.as_ref().is_some_and(|library| same_package(&library.package, name));
    let stated = job.packages.iter().filter_map(|entry| entry.trim().split_once('@')).filter(|(name, _)| is_own(name));
    ends.into_iter().flatten().map(String::as_str).chain(stated.map(|(_, version)| version)).collect()
}

/// Some versions are listed only if they are `named`.
pub async fn releases(worker: &Worker, toolchain: &Toolchain, named: &[&str], log: &Log) -> Result<Listing> {
    let recipe = &toolchain.recipe;
    if let Some(script) = &recipe.releases {
        return listing::list(worker, toolchain, script, named, log).await;
    }
    if let Some(script) = &recipe.preferred_releases {
        match listing::list(worker, toolchain, script, named, log).await {
            Ok(listing) if !listing.releases.is_empty() => return Ok(listing),
            Ok(_) => {}
            Err(error) => log.line(format_args!("the preferred releases are out of reach: {error:#}")),
        }
    }
    let releases = match recipe.conda {
        Some(_) => conda::releases_for(worker, named, recipe).await?,
        None => python_versions::choose(worker.python().await?.releases(recipe.packages()).await?, named),
    };
    Ok(Listing { releases, ..Listing::default() })
}

async fn mirror_of(worker: &Worker, recipe: &Recipe) -> Result<Mirror> {
    Mirror::open(&worker.cache, recipe.git.as_deref().context("the toolchain has no `git`")?).await
}

async fn with_hints(worker: &Worker, recipe: &Recipe, mirror: &Mirror, mut history: History) -> Result<Fact> {
    (history.can_be_inspected, history.can_be_weighed) = (true, true);
    history.has_pins = pins::has_any(mirror, recipe, &history).await?;
    if let Some(template) = &recipe.prebuilt {
        prebuilt::mark_available(worker.http().await?, mirror, template, &mut history).await?;
    }
    Ok(Fact::Commits(history.into()))
}
