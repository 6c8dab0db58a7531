//! The commands about this machine: `toolchains` and `doctor`.

use anyhow::Result;
use bisectrix_engine::refuse;
use bisectrix_protocol::api::ToolchainView;
use bisectrix_worker::gpu::Gpus;
use bisectrix_worker::sandbox::Limits;
use bisectrix_worker::{Settings, Worker};
use bytesize::ByteSize;

use crate::arguments::{Machine, Toolchains};
use crate::home::Home;
use crate::text::{print, print_json};
use crate::{FOUND, MACHINE_ERROR};

pub async fn start_worker(home: &Home, machine: &Machine) -> Result<Worker> {
    if let Some(missing) = machine.mounts.iter().find(|path| !path.exists()) {
        refuse!("--mount {}: there is no such file or folder", missing.display());
    }
    let (defaults, bytes) = (Limits::default(), |size: ByteSize| size.as_u64());
    let settings = Settings {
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
    };
    let mut gpus = Gpus::detect(&machine.system_root, machine.gpus.as_deref())?;
    gpus.health_check = machine.health_check.clone();
    Worker::start(settings, gpus).await
}

pub fn toolchains(options: Toolchains) -> Result<u8> {
    let home = Home::find()?;
    let catalog = home.catalog();
    match (options.name, options.json) {
        (Some(name), true) => print_json(&catalog.get(&name)?.recipe)?,
        (Some(name), false) => print(&toml::to_string(&catalog.get(&name)?.recipe)?)?,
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

pub async fn doctor(machine: Machine) -> Result<u8> {
    let home = Home::find()?;
    let mut checks: Vec<(&str, Result<String>)> = Vec::new();
    match start_worker(&home, &machine).await {
        Ok(worker) => checks.extend(worker.examine().await),
        Err(error) => checks.push(("sandbox", Err(error))),
    }
    let toolchains = ToolchainView::list(&home.catalog());
    let broken = toolchains.iter().find_map(|toolchain| toolchain.error.clone());
    let names = toolchains.iter().map(|toolchain| toolchain.name.as_str()).collect::<Vec<_>>().join(", ");
    checks.push(("toolchains", broken.map_or(Ok(names), |error| Err(anyhow::anyhow!(error)))));
    for (name, check) in &checks {
        match check {
            Ok(finding) => print(&format!("ok      {name:<12}{finding}"))?,
            Err(error) => print(&format!("FAILED  {name:<12}{error:#}"))?,
        }
    }
    Ok(if checks.iter().all(|(_, check)| check.is_ok()) { FOUND } else { MACHINE_ERROR })
}
