//! Releases that a recipe's own script lists.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bisectrix_engine::releases::{Listing, Release};
use bisectrix_engine::task::Exit;
use bisectrix_engine::toolchain::Toolchain;
use serde::Deserialize;

use super::python_versions;
use crate::{Log, Worker, environment, host, setup};

const TIME_TO_LIST: Duration = Duration::from_secs(600);

#[derive(Deserialize)]
struct Printed {
    releases: Vec<Entry>,
    /// Previews and variants. They are apart so that an older worker, which cannot choose among them, ignores them.
    #[serde(default)]
    others: Vec<Entry>,
    git: Option<String>,
    tag: Option<String>,
}

#[derive(Deserialize)]
struct Entry {
    version: String,
    url: Option<String>,
    sha256: Option<String>,
    time: Option<i64>,
    tree: Option<String>,
    #[serde(default)]
    yanked: bool,
    hosts: Option<[String; 2]>,
}

pub async fn list(worker: &Worker, toolchain: &Toolchain, script: &str, named: &[&str], log: &Log) -> Result<Listing> {
    let scratch = worker.cache.scratch().await?;
    let mut command = worker.sandbox.command(scratch.path(), rand::random())?;
    command.network = true;
    let package = toolchain.recipe.library.as_ref().map(|library| library.package.clone());
    if let Some(package) = &package {
        command.env.insert("PACKAGE".into(), package.clone());
    }
    environment::add_helpers(&mut command, &[toolchain], scratch.path())?;
    environment::add_python(worker, &mut command).await?;
    environment::add_environment(worker, &mut command, toolchain, "PREFIX").await?;
    let ended = command.run(script, &[], TIME_TO_LIST, log).await?;
    setup::check_exit(&ended)?;
    ensure!(ended.exit == Exit::SUCCESS, "`releases` {}: {}", ended.exit, host::last_lines(&ended.stderr, 1));
    let printed: Printed =
        serde_json::from_str(&ended.stdout).context("`releases` did not print a list of releases")?;
    let release = |Entry { version, url, sha256, time, tree, yanked, hosts }: Entry| {
        let archive = match (url, sha256) {
            (Some(url), Some(sum)) => Some(format!("{url}#sha256={sum}")),
            (url, _) => url,
        };
        let package = package.clone().or(archive).with_context(|| format!("`releases` gives {version} no `url`"))?;
        Ok(Release { version, package, time, tree, yanked, hosts })
    };
    // A package's author chooses this address, so it may reach no file that the sandbox could not.
    let is_mounted = |path: &Path| worker.sandbox.settings.mounts.iter().any(|mount| path.starts_with(mount));
    let is_open = |git: &String| {
        git.starts_with("https://")
            || Path::new(git.trim_start_matches("file://")).canonicalize().is_ok_and(|path| is_mounted(&path))
    };
    let has_others = !printed.others.is_empty();
    let mut releases = printed.releases.into_iter().chain(printed.others).map(release).collect::<Result<_>>()?;
    if has_others {
        releases = python_versions::choose(releases, named);
    }
    Ok(Listing { releases, git: printed.git.filter(is_open), tag: printed.tag })
}
