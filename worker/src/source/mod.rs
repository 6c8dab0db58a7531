//! Where revisions come from.

pub mod checkout;
mod commits;
pub mod conda;
pub mod mirror;
pub mod prebuilt;
pub mod pypi;

use anyhow::{Context, Result};
use bisectrix_engine::input::InputError;
use bisectrix_engine::task::{Fact, Resolve};
use bisectrix_engine::toolchain::Toolchain;

use crate::{Log, Worker};
use mirror::Mirror;

pub async fn resolve(worker: &Worker, toolchain: &Toolchain, query: &Resolve, log: &Log) -> Result<Fact> {
    match answer(worker, toolchain, query, log).await {
        Err(error) if error.is::<InputError>() => Ok(Fact::Refused(format!("{error:#}"))),
        answered => answered,
    }
}

async fn answer(worker: &Worker, toolchain: &Toolchain, query: &Resolve, log: &Log) -> Result<Fact> {
    let recipe = &toolchain.recipe;
    let mirror =
        || async { Mirror::open(&worker.cache, recipe.git.as_deref().context("the toolchain has no `git`")?).await };
    Ok(match query {
        Resolve::Releases if recipe.conda.is_some() => {
            Fact::Releases(conda::releases(worker, recipe.packages()).await?)
        }
        Resolve::Releases => Fact::Releases(worker.python().await?.releases(recipe.packages()).await?),
        Resolve::Commits { good, bad, skip, test } => {
            let mirror = mirror().await?;
            mirror.update(log).await?;
            let mut history = commits::history(&mirror, recipe, good.as_deref(), bad.as_deref(), skip).await?;
            if let Some(name) = test {
                commits::add_tested(&mirror, recipe, name, &mut history).await?;
            }
            if let Some(template) = &recipe.prebuilt {
                prebuilt::mark_available(worker.http().await?, template, &mut history).await;
            }
            Fact::Commits(history.into())
        }
        Resolve::Symbols { revision, symbols } => {
            let mirror = mirror().await?;
            mirror.require(revision, log).await?;
            Fact::Symbols(commits::files_holding(&mirror, revision, symbols).await?)
        }
    })
}
