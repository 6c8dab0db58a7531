//! The kinds of worker that a launcher can start, and which tasks each might serve.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::Path;
use std::time::Duration;

use bisectrix_engine::input::{self, InputError};
use bisectrix_engine::refuse;
use bisectrix_protocol::capability::Capability;
use bisectrix_protocol::work::label;
use bytesize::ByteSize;
use clap::{Args, FromArgMatches};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::arguments::Launcher;
use crate::arguments::Worker;
use crate::job_file::read_text;

/// A worker is gone this long before the scheduler's own limit.
const MARGIN: Duration = Duration::from_secs(20);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    pools: Vec<Pool>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pool {
    pub name: String,
    /// As a job writes it.
    pub gpu: Option<String>,
    /// The scheduler's own name for that GPU.
    pub resource: Option<String>,
    pub max_workers: Option<NonZeroUsize>,
    pub cpus: Option<NonZeroU32>,
    pub memory: Option<ByteSize>,
    /// The worker's options. [`load`] adds the launcher's.
    pub worker: Vec<String>,
    pub sbatch: Vec<String>,
    pub pod: Map<String, Value>,
    pub container: Map<String, Value>,
    /// The labels that its options give a worker.
    #[serde(skip)]
    pub labels: Vec<String>,
}

pub fn load(options: &Launcher, usual_gpus: &[&str]) -> Result<Vec<Pool>, InputError> {
    let usual = |gpu: Option<&str>| Pool {
        name: gpu.map_or("cpu", |gpu| if gpu == "any" { "gpu" } else { gpu }).to_owned(),
        gpu: gpu.map(str::to_owned),
        ..Pool::default()
    };
    let mut pools = match &options.pools {
        Some(file) => read(file)?,
        None => [None].into_iter().chain(usual_gpus.iter().copied().map(Some)).map(usual).collect(),
    };
    for pool in &mut pools {
        pool.complete(options).map_err(|error| InputError(format!("the pool `{}`: {error}", pool.name)))?;
    }
    Ok(pools)
}

fn read(file: &Path) -> Result<Vec<Pool>, InputError> {
    let File { pools } =
        input::from_toml(&read_text(file)?).map_err(|error| InputError(format!("{}: {error}", file.display())))?;
    if pools.is_empty() {
        refuse!("{} lists no pool; add a [[pools]] table", file.display());
    }
    for (at, Pool { name, .. }) in pools.iter().enumerate() {
        if !(1..=30).contains(&name.len()) || !name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-')) {
            refuse!("a pool's `name` is {name:?}; use up to 30 lower-case letters, digits and hyphens");
        }
        if pools[..at].iter().any(|earlier| earlier.name == *name) {
            refuse!("two pools are named `{name}`; rename one");
        }
    }
    Ok(pools)
}

impl Pool {
    pub fn vendor(&self) -> Option<&str> {
        self.gpu.as_deref()?.split(':').next()
    }

    /// Reads the options as a worker will, so that a mistake shows here and not on a node.
    fn complete(&mut self, options: &Launcher) -> Result<(), InputError> {
        const VENDORS: [&str; 4] = ["nvidia", "amd", "intel", "any"];
        self.gpu = self.gpu.as_deref().map(str::to_lowercase);
        match self.vendor() {
            Some(vendor) if !VENDORS.contains(&vendor) => {
                refuse!("unknown `gpu` {vendor:?}; {}", input::suggest(vendor, &VENDORS))
            }
            None if self.resource.is_some() => refuse!("`resource` names a GPU, so say which with `gpu`"),
            _ => {}
        }
        if self.memory.is_some_and(|memory| memory < ByteSize::mib(64)) {
            refuse!("`memory` is too little; give it with its unit, as \"16GiB\"");
        }
        let server = options.worker_server.as_ref().unwrap_or(&options.server.server);
        self.worker.extend(options.worker.iter().cloned());
        self.worker.extend([
            format!("--server={server}"),
            format!("--idle-limit={}s", options.idle_limit.as_secs()),
            format!("--time-limit={}s", (options.time_limit - MARGIN).as_secs()),
        ]);
        let parser = Worker::augment_args(clap::Command::new("worker").no_binary_name(true).disable_help_flag(true));
        let parsed = parser.try_get_matches_from(&self.worker).and_then(|matches| Worker::from_arg_matches(&matches));
        let worker = parsed.map_err(|error| {
            let text = error.to_string();
            let cause = text.lines().next().unwrap_or_default().trim_start_matches("error: ");
            InputError(format!("a worker would refuse its options: {cause}"))
        })?;
        if worker.name.is_some() {
            refuse!("the launcher names its workers; remove --name from their options");
        }
        if self.gpu.is_none() && worker.jobs == 0 {
            refuse!("with no `gpu` and --jobs=0, its workers could do nothing");
        }
        // A node may show a job GPUs and memory that it was not granted.
        if self.gpu.is_none() && worker.machine.gpus.is_none() {
            self.worker.push("--gpus=none".into());
        }
        if let (Some(granted), None) = (self.memory, worker.machine.memory) {
            self.worker.push(format!("--memory={}", granted.as_u64() / 4 * 3));
        }
        self.labels = worker.labels;
        self.labels.extend((worker.jobs > 0).then(|| label::CPU.to_owned()));
        self.labels.extend(worker.machine.no_sandbox.then(|| label::UNSANDBOXED.to_owned()));
        Ok(())
    }

    /// What the pool does not say, such as its compiler, is only learned from a worker that has joined.
    fn might_have(&self, wanted: &str) -> bool {
        if let Some(wanted) = wanted.strip_prefix(label::GPU) {
            self.gpu.as_deref().is_some_and(|own| is_kind_of(own, wanted) || is_kind_of(wanted, own))
        } else if wanted.starts_with(label::BUILDER) {
            self.might_have(label::CPU)
        } else {
            [label::PLATFORM, label::MACHINE].iter().any(|kind| wanted.starts_with(kind))
                || Capability::with_label(wanted).is_some()
                || self.labels.iter().any(|own| own == wanted)
        }
    }
}

fn is_kind_of(gpu: &str, kind: &str) -> bool {
    kind == "any" || gpu == kind || gpu.split(':').next() == Some(kind)
}

/// The pools that might serve a task. Those with a GPU that it does not need, or may not suit it, come last.
pub fn candidates<'a>(pools: &'a [Pool], requires: &[String]) -> Vec<&'a Pool> {
    let wanted = requires.iter().find_map(|label| label.strip_prefix(label::GPU));
    let mut able: Vec<&Pool> =
        pools.iter().filter(|pool| requires.iter().all(|label| pool.might_have(label))).collect();
    able.sort_by_key(|pool| pool.gpu.as_deref().is_some_and(|own| wanted.is_none_or(|kind| !is_kind_of(own, kind))));
    able
}
