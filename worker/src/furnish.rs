//! Gives a room what a toolchain's scripts may rely on: prefixes, helpers and variables.

use std::path::Path;

use anyhow::{Context, Result};
use bisectrix_engine::job::{Control, Job};
use bisectrix_engine::layers::prefix_variable;
use bisectrix_engine::task::{Layer, Stack};
use bisectrix_engine::toolchain::Toolchain;

use crate::build::prefix_of;
use crate::cache::Entry;
use crate::gpu::Gpu;
use crate::sandbox::{Room, SYSTEM_PATH};
use crate::{Log, Worker, files};

/// Builds bake their own path in, so a toolchain's prefix is always mounted at the same one.
pub fn prefix_name(toolchain: &str) -> String {
    // A colon would split the path in a variable such as `PATH`.
    format!("prefix/{}", toolchain.replace(':', "-"))
}

pub fn add_helpers(room: &mut Room, toolchains: &[&Toolchain], scratch: &Path) -> Result<()> {
    let (folder, helpers) = (scratch.join("helpers"), toolchains.iter().flat_map(|toolchain| &toolchain.helpers));
    files::write_folder(&folder, helpers.map(|(name, text)| (name.as_str(), text)), None)?;
    room.read_only("HELPERS", &folder, "helpers");
    Ok(())
}

pub async fn add_python(worker: &Worker, room: &mut Room<'_>) -> Result<()> {
    if let Some(python) = &worker.python().await?.fetched {
        let path = room.env.get("PATH").map_or(SYSTEM_PATH, String::as_str).to_owned();
        let python = room.mount(python, python, false);
        room.env.insert("PATH".into(), format!("{}/bin:{path}", python.display()));
    }
    Ok(())
}

/// In the toolchain's `env`, `$PREFIX` is its own prefix, which the room has in the variable `prefix`.
pub async fn add_environment(worker: &Worker, room: &mut Room<'_>, toolchain: &Toolchain, prefix: &str) -> Result<()> {
    if toolchain.recipe.needs_python() {
        add_python(worker, room).await?;
    }
    let prefix = room.env.get(prefix).cloned().unwrap_or_default();
    if toolchain.recipe.pypi.is_some() {
        let earlier = room.env.get("PYTHONPATH").map(|path| format!(":{path}")).unwrap_or_default();
        room.env.insert("PYTHONPATH".into(), format!("{prefix}{earlier}"));
    }
    let mut known = room.env.clone();
    known.insert("PREFIX".into(), prefix);
    for (name, value) in &toolchain.recipe.env {
        let value =
            shellexpand::env_with_context_no_errors(value, |name| Some(known.get(name).map_or("", String::as_str)));
        room.env.insert(name.clone(), value.into_owned());
    }
    Ok(())
}

/// A stack whose builds and GPU are held, ready for scripts to run on.
#[derive(Clone, Copy)]
pub struct Stage<'a> {
    pub worker: &'a Worker,
    pub job: &'a Job,
    pub stack: &'a Stack,
    pub prefixes: &'a [(&'a Layer, Entry)],
    pub gpu: Option<&'a Gpu>,
    pub log: &'a Log,
}

impl<'a> Stage<'a> {
    pub fn control(&self) -> Option<&'a Control> {
        self.job.controls.get(self.stack.control?)
    }

    /// `owner` is the layer whose script is to run.
    pub async fn furnish(
        &self,
        room: &mut Room<'a>,
        owner: (&str, &Toolchain),
        with_job_env: bool,
        scratch: &Path,
    ) -> Result<()> {
        room.gpu = self.gpu;
        let mut toolchains = Vec::new();
        for (layer, entry) in self.prefixes {
            let toolchain =
                self.job.layer(&layer.name).with_context(|| format!("the job has no layer {}", layer.name))?;
            for variable in
                [Some(prefix_variable(&layer.name)), (layer.name == owner.0).then(|| "PREFIX".into())].iter().flatten()
            {
                room.read_only(variable, &prefix_of(entry), &prefix_name(&toolchain.name));
            }
            toolchains.push((prefix_variable(&layer.name), toolchain));
        }
        add_helpers(room, &[owner.1, &self.job.toolchain], scratch)?;
        // The job's own toolchain comes last, so that it has the last word.
        for (prefix, toolchain) in toolchains.iter().skip(1).chain(toolchains.first()) {
            add_environment(self.worker, room, toolchain, prefix).await?;
        }
        let is_fixed = |name: &str| ["PREFIX", "HELPERS", "DEPS", "COMPILED"].contains(&name);
        let own =
            self.stack.env.iter().filter(|(name, _)| with_job_env && !(is_fixed(name) && room.env.contains_key(*name)));
        room.env.extend(own.map(|(name, value)| (name.clone(), value.clone())).collect::<Vec<_>>());
        room.env.extend(self.gpu.iter().flat_map(|gpu| gpu.selection(self.worker.sandbox.bubblewrap.is_some())));
        Ok(())
    }
}
