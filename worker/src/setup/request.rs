//! All that `setup` is asked for and sees of a job.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use bisectrix_engine::job::Job;
use bisectrix_engine::layers::{package_name, prefix_variable};
use bisectrix_engine::task::{Layer, is_hash};
use bisectrix_engine::toolchain::{Recipe, Toolchain, same_package};

use super::{SECONDS_IN_A_DAY, Versions};
use crate::cache::key_of;
use crate::environment::ReadyStack;
use crate::files;
use crate::sandbox::SandboxCommand;

pub struct Request<'a> {
    packages: Vec<&'a str>,
    /// The lock file's name and contents.
    lock: Option<(&'a str, Vec<u8>)>,
    /// The job's files that the recipe asks for, by name.
    files: BTreeMap<&'a str, Vec<u8>>,
    pub flags: Vec<String>,
    /// The versions to keep to. The bad end has none, and its packages are solved anew.
    pub held: Option<Versions>,
    /// Packages run their own code here, so only requests with the same key share a `$CACHE` or a result.
    pub key: String,
    /// Days since 1970. A new solution is kept for the day.
    pub day: u64,
}

/// The layers that are packages, each with its package's name.
pub fn libraries<'a>(ready: &ReadyStack<'a>) -> Vec<(String, &'a Layer)> {
    let library = |layer: &'a Layer| Some((ready.job.layer(&layer.name)?.recipe.library.clone()?.package, layer));
    ready.stack.layers.iter().filter_map(library).collect()
}

fn is_a_layer(ready: &ReadyStack, package: &str) -> bool {
    libraries(ready).iter().any(|(library, _)| same_package(library, package))
}

pub fn without_layers(ready: &ReadyStack, mut versions: Versions) -> Versions {
    versions.retain(|name, _| !is_a_layer(ready, name));
    versions
}

impl<'a> Request<'a> {
    /// The job's packages and its lock, or those of the control that is run. `recipe` has the `setup`.
    pub fn new(ready: &ReadyStack<'a>, recipe: &'a Recipe) -> Result<Self> {
        let ReadyStack { worker, job, stack, .. } = *ready;
        let of_control = ready.control().and_then(|control| control.packages.as_ref());
        let is_a_layer = |entry: &str| {
            let name = package_name(entry);
            is_a_layer(ready, name) || entry.contains('#') && stack.layer(name).is_some()
        };
        let entries = of_control.unwrap_or(&job.packages).iter().map(|entry| entry.trim());
        let packages: Vec<&str> = entries.filter(|entry| !is_a_layer(entry)).collect();
        let lock = if of_control.is_none() { lock_file(job)? } else { None };
        // With `precompile`, one install serves every set of flags, so it goes by the job's and not the stack's.
        let flags = if recipe.precompile.is_some() { wanted_flags(job, recipe) } else { stack.flags.clone() };
        let files = wanted_files(job, recipe)?;
        let recipes: Vec<&Toolchain> = job.toolchains().map(|(_, toolchain)| toolchain).collect();
        let mut key = key_of(&(recipes, &packages, &lock, &flags, worker.builder()));
        if !files.is_empty() {
            key = key_of(&(key, &files));
        }
        let held = (!stack.packages.is_empty()).then(|| without_layers(ready, stack.packages.clone()));
        let day = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs() / SECONDS_IN_A_DAY;
        Ok(Request { packages, lock, files, flags, held, key, day })
    }

    /// Adds its files, and the variables that tell `setup` what to install, with one package to a line.
    pub fn add_to(&self, command: &mut SandboxCommand, ready: &ReadyStack, scratch: &Path) -> Result<()> {
        if let Some((name, bytes)) = &self.lock {
            files::write_folder(&scratch.join("lock"), [(*name, bytes)], None)?;
            command.read_only("LOCK", &scratch.join("lock").join(name), &format!("lock/{name}"));
        }
        files::write_folder(&scratch.join("wanted"), self.files.iter().map(|(name, bytes)| (*name, bytes)), None)?;
        command.read_only("FILES", &scratch.join("wanted"), "files");

        let (mut installed, mut forced) = (Vec::new(), Vec::new());
        for (package, layer) in libraries(ready) {
            if is_hash(&layer.revision) {
                installed.push(format!("{package} commit {}", command.env[&prefix_variable(&layer.name)]));
            } else {
                installed.push(format!("{package} release {}", layer.revision));
            }
            if ready.job.toolchains().all(|(name, _)| name != layer.name) {
                forced.push(package);
            }
        }
        let held: Vec<String> = self.held.iter().flatten().map(|(name, version)| format!("{name} {version}")).collect();
        command.env.insert("PACKAGES".into(), self.packages.join("\n"));
        command.env.insert("LIBRARIES".into(), installed.join("\n"));
        command.env.insert("FORCED".into(), forced.join("\n"));
        command.env.insert("HELD".into(), held.join("\n"));
        if self.held.is_some() {
            command.env.insert("IS_HELD".into(), "yes".into());
        }
        Ok(())
    }
}

fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn lock_file(job: &Job) -> Result<Option<(&str, Vec<u8>)>> {
    let Some(path) = &job.lock else { return Ok(None) };
    Ok(Some((last_part(path), job.contents[path].bytes()?.to_vec())))
}

/// These are variables and not keys, which an older worker would refuse.
fn words_of<'a>(recipe: &'a Recipe, variable: &str) -> impl Iterator<Item = &'a str> {
    recipe.env.get(variable).into_iter().flat_map(|words| words.split_whitespace())
}

/// Only whole words are matched, since other flags could run the job's own code with the network.
fn wanted_flags(job: &Job, recipe: &Recipe) -> Vec<String> {
    let own = job.flags.iter().take_while(|flag| *flag != "--");
    own.filter(|flag| words_of(recipe, "SETUP_FLAGS").any(|word| word == *flag)).cloned().collect()
}

/// Of several files with one name, the one nearest the top of the job's folder.
fn wanted_files<'a>(job: &Job, recipe: &'a Recipe) -> Result<BTreeMap<&'a str, Vec<u8>>> {
    let mut files = BTreeMap::new();
    for name in words_of(recipe, "SETUP_FILES") {
        let named = job.contents.iter().filter(|(path, _)| last_part(path) == name);
        if let Some((_, content)) = named.min_by_key(|(path, _)| path.matches('/').count()) {
            files.insert(name, content.bytes()?.to_vec());
        }
    }
    Ok(files)
}
