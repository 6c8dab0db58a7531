//! This machine's worker, and its toolchains.

use anyhow::Result;
use bisectrix_engine::refuse;
use bisectrix_protocol::api::ToolchainView;
use bisectrix_worker::gpu::Gpus;
use bisectrix_worker::sandbox::Limits;
use bisectrix_worker::{Settings, Worker};
use bytesize::ByteSize;

use crate::FOUND;
use crate::arguments::{Machine, Toolchains};
use crate::home::Home;
use crate::text::{print, print_json};

pub async fn start_worker(home: &Home, machine: &Machine) -> Result<Worker> {
    start_worker_with(settings(home, machine)?, machine).await
}

pub fn settings(home: &Home, machine: &Machine) -> Result<Settings> {
    if let Some(missing) = machine.mounts.iter().find(|path| !path.exists()) {
        refuse!("--mount {}: there is no such file or folder", missing.display());
    }
    let (defaults, bytes) = (Limits::default(), |size: ByteSize| size.as_u64());
    Ok(Settings {
        folder: home.cache.clone(),
        cache_bytes: bytes(machine.cache.cache_size),
        limits: Limits {
            memory_bytes: machine.memory.map_or(defaults.memory_bytes, bytes),
            processes: machine.processes.map_or(defaults.processes, u64::from),
            disk_bytes: machine.disk.map_or(defaults.disk_bytes, bytes),
            output_bytes: machine.output.map_or(defaults.output_bytes, bytes),
        },
        no_sandbox: machine.no_sandbox,
        mounts: machine.mounts.iter().map(std::path::absolute).collect::<Result<_, _>>()?,
        private: vec![home.cache.clone(), home.toolchains.clone(), home.data.clone()],
        env: machine.env.iter().cloned().collect(),
        checkout: None,
    })
}

pub async fn start_worker_with(settings: Settings, machine: &Machine) -> Result<Worker> {
    let mut gpus = Gpus::detect(&machine.system_root, machine.gpus.as_deref())?;
    gpus.health_check = machine.health_check.clone();
    Worker::start(settings, gpus).await
}

pub fn toolchains(options: Toolchains) -> Result<u8> {
    let home = Home::find()?;
    let catalog = home.catalog();
    match (options.name, options.json) {
        (Some(name), true) => print_json(&catalog.get(&name)?.recipe)?,
        (Some(name), false) => print(&catalog.get(&name)?.recipe.to_toml())?,
        (None, true) => print_json(&ToolchainView::list(&catalog))?,
        (None, false) => {
            for toolchain in ToolchainView::list(&catalog) {
                let about = toolchain.error.map(|error| format!("broken: {error}")).or(toolchain.description);
                print(&format!("{:<16}{}", toolchain.name + " ", about.unwrap_or_default()))?;
            }
            eprintln!(
                "\nNAME.jl is any Julia package, and pypi:NAME any Python package.\nAdd your own as {}/NAME.toml.",
                home.toolchains.display()
            );
        }
    }
    Ok(FOUND)
}
