//! Gives a sandboxed command what a toolchain's scripts may rely on: prefixes, helpers and variables.

use std::path::Path;

use anyhow::{Context, Result};
use bisectrix_engine::job::{Control, Job};
use bisectrix_engine::layers::prefix_variable;
use bisectrix_engine::task::{Layer, Stack};
use bisectrix_engine::toolchain::Toolchain;

use crate::build::prefix_of;
use crate::cache::Entry;
use crate::gpu::Gpu;
use crate::sandbox::{INSIDE, SYSTEM_PATH, SandboxCommand};
use crate::{Log, Worker, files};

/// Builds bake their own path in, so a toolchain's prefix is always mounted at the same one.
pub fn prefix_name(toolchain: &str) -> String {
    // A colon would split the path in a variable such as `PATH`.
    format!("prefix/{}", toolchain.replace(':', "-"))
}

pub fn add_helpers(command: &mut SandboxCommand, toolchains: &[&Toolchain], scratch: &Path) -> Result<()> {
    let (folder, helpers) = (scratch.join("helpers"), toolchains.iter().flat_map(|toolchain| &toolchain.helpers));
    files::write_folder(&folder, helpers.map(|(name, text)| (name.as_str(), text)), None)?;
    command.read_only("HELPERS", &folder, "helpers");
    Ok(())
}

pub async fn add_python(worker: &Worker, command: &mut SandboxCommand<'_>) -> Result<()> {
    if let Some(python) = &worker.python().await?.fetched {
        let path = command.env.get("PATH").map_or(SYSTEM_PATH, String::as_str).to_owned();
        let python = command.mount(python, python, false);
        command.env.insert("PATH".into(), format!("{}/bin:{path}", python.display()));
    }
    Ok(())
}

/// `$GPU_VENDOR` is set even with no GPU, so that a script can tell that from a worker which does not know it.
pub async fn add_gpu<'a>(worker: &Worker, command: &mut SandboxCommand<'a>, gpu: Option<&'a Gpu>) -> Result<()> {
    command.gpu = gpu;
    command.env.insert("GPU_VENDOR".into(), gpu.map_or("", |gpu| gpu.vendor).into());
    let Some(gpu) = gpu else { return Ok(()) };
    command.env.insert("GPU_ARCH".into(), gpu.architecture.clone().unwrap_or_default());
    command.env.extend(gpu.selection(worker.sandbox.bubblewrap.is_some()));
    if let Some(libraries) = worker.gpus.libraries() {
        let seen = command.mount(&libraries, &Path::new(INSIDE).join("driver"), false);
        let earlier = command.env.get("LD_LIBRARY_PATH").map(|path| format!("{path}:")).unwrap_or_default();
        command.env.insert("LD_LIBRARY_PATH".into(), format!("{earlier}{}", seen.display()));
    }
    command.read_only("BISECTRIX", &worker.gpus.launcher(&worker.cache).await?, "bisectrix");
    Ok(())
}

/// In the toolchain's `env`, `$PREFIX` is its own prefix, which the command has in the variable `prefix`.
pub async fn add_environment(
    worker: &Worker,
    command: &mut SandboxCommand<'_>,
    toolchain: &Toolchain,
    prefix: &str,
) -> Result<()> {
    if toolchain.recipe.needs_python() {
        add_python(worker, command).await?;
    }
    let prefix = command.env.get(prefix).cloned().unwrap_or_default();
    if toolchain.recipe.pypi.is_some() {
        let earlier = command.env.get("PYTHONPATH").map(|path| format!(":{path}")).unwrap_or_default();
        command.env.insert("PYTHONPATH".into(), format!("{prefix}{earlier}"));
    }
    let mut known = command.env.clone();
    known.insert("PREFIX".into(), prefix);
    for (name, value) in &toolchain.recipe.env {
        let value =
            shellexpand::env_with_context_no_errors(value, |name| Some(known.get(name).map_or("", String::as_str)));
        command.env.insert(name.clone(), value.into_owned());
    }
    Ok(())
}

/// Whether a script sees the variables in the job's `env`.
#[derive(Clone, Copy, PartialEq)]
pub enum JobEnv {
    Included,
    LeftOut,
}

/// A stack whose builds and GPU are held, ready for scripts to run on.
#[derive(Clone, Copy)]
pub struct ReadyStack<'a> {
    pub worker: &'a Worker,
    pub job: &'a Job,
    pub stack: &'a Stack,
    pub prefixes: &'a [(&'a Layer, Entry)],
    pub gpu: Option<&'a Gpu>,
    pub log: &'a Log,
}

impl<'a> ReadyStack<'a> {
    pub fn control(&self) -> Option<&'a Control> {
        self.job.controls.get(self.stack.control?)
    }

    /// Adds the stack's prefixes, helpers, variables and GPU. `owner` is the layer whose script is to run.
    pub async fn add_to(
        &self,
        command: &mut SandboxCommand<'a>,
        owner: (&str, &Toolchain),
        job_env: JobEnv,
        scratch: &Path,
    ) -> Result<()> {
        let mut toolchains = Vec::new();
        for (layer, entry) in self.prefixes {
            let toolchain = self
                .job
                .layer(&layer.name)
                .with_context(|| format!("the job has no toolchain named {}", layer.name))?;
            command.read_only(&prefix_variable(&layer.name), &prefix_of(entry), &prefix_name(&toolchain.name));
            if layer.name == owner.0 {
                command.read_only("PREFIX", &prefix_of(entry), &prefix_name(&toolchain.name));
            }
            toolchains.push((prefix_variable(&layer.name), toolchain));
        }
        // Of two helpers with one name, the later one is kept.
        let layers = toolchains.iter().skip(1).map(|(_, toolchain)| toolchain.as_ref());
        add_helpers(command, &layers.chain([owner.1, &self.job.toolchain]).collect::<Vec<_>>(), scratch)?;
        // The job's own toolchain comes last, so that its variables win.
        for (prefix, toolchain) in toolchains.iter().skip(1).chain(toolchains.first()) {
            add_environment(self.worker, command, toolchain, prefix).await?;
        }
        if job_env == JobEnv::Included {
            for (name, value) in &self.stack.env {
                let is_fixed = ["PREFIX", "HELPERS", "DEPS", "COMPILED"].contains(&name.as_str());
                if !(is_fixed && command.env.contains_key(name)) {
                    command.env.insert(name.clone(), value.clone());
                }
            }
        }
        add_gpu(self.worker, command, self.gpu).await
    }
}
