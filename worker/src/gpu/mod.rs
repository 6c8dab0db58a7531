//! The machine's GPUs: which there are, who holds each, and whether they still answer.

mod choice;
mod detect;
pub mod launch;
mod proof;
pub mod test_kernel;

use std::collections::BTreeMap;
use std::fmt;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::cache::{Access, Cache, Entry, RETRY_PAUSE, Scratch, key_of};
use crate::{host, trial};

const TIME_TO_ANSWER: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Gpu {
    pub vendor: &'static str,
    /// Its place among the vendor's GPUs, in PCI order.
    pub index: usize,
    /// Tells it from every other GPU of every worker.
    pub id: String,
    /// Other names that a scheduler may know it by.
    pub aliases: Vec<String>,
    /// The one tile of an Intel GPU that may be used.
    pub tile: Option<u32>,
    pub model: String,
    pub architecture: Option<String>,
    pub driver: String,
    pub pci_address: String,
    pub devices: Vec<Device>,
    /// The vendor's libraries, where they are outside `/usr`.
    pub folders: Vec<Device>,
}

/// Something of the host's, and its path in the sandbox.
#[derive(Debug, Clone, PartialEq)]
pub struct Device {
    pub host: PathBuf,
    pub inside: PathBuf,
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} ({}), driver {}", self.index, self.model, self.names().pop().unwrap_or_default(), self.driver)
    }
}

impl Gpu {
    fn lock_name(&self) -> String {
        format!("gpu-{}", key_of(&self.id))
    }

    /// The values of a job's `gpu` that it meets.
    pub fn names(&self) -> Vec<String> {
        let exact = self.architecture.iter().map(|architecture| format!("{}:{architecture}", self.vendor));
        ["any".to_owned(), self.vendor.to_owned()].into_iter().chain(exact).collect()
    }

    /// Variables that point a runtime at this GPU. A sandbox shows no other, so little is needed there.
    pub(crate) fn selection(&self, sandboxed: bool) -> Option<(String, String)> {
        let index = if sandboxed { 0 } else { self.index };
        let value = match self.tile {
            _ if self.vendor == "nvidia" => self.id.clone(),
            Some(tile) => format!("{index}.{tile}"),
            None if sandboxed => return None,
            None => index.to_string(),
        };
        Some((choice::variable(self.vendor).into(), value))
    }
}

#[derive(Default)]
pub struct Gpus {
    pub all: Vec<Gpu>,
    /// What a scheduler has granted and this machine does not have.
    pub not_found: Vec<String>,
    /// The operator's own test of a GPU, which finds it in `$GPU_PCI_ADDRESS`.
    pub health_check: Option<String>,
    root: PathBuf,
    sick: Mutex<BTreeMap<String, String>>,
    launcher: OnceCell<Scratch>,
}

impl Gpus {
    /// `root` holds `sys`, `proc` and `dev`. `chosen` is a list of indices, ids or `vendor:index`es.
    pub fn detect(root: &Path, chosen: Option<&str>) -> Result<Self> {
        let (all, not_found) = match chosen {
            Some(list) => (choice::listed(detect::all(root), list)?, Vec::new()),
            None => choice::granted(detect::all(root)),
        };
        Ok(Gpus { all, not_found, root: root.to_owned(), ..Gpus::default() })
    }

    /// The libraries of a tree that is not the machine's own root, which the sandbox would not otherwise see.
    pub(crate) fn libraries(&self) -> Option<PathBuf> {
        Some(self.root.join("usr/lib")).filter(|folder| self.root != Path::new("/") && folder.exists())
    }

    /// A copy of this program, for the sandbox to launch kernels with. The original may be closed to the sandbox's
    /// user, or be replaced by an upgrade.
    pub(crate) async fn launcher(&self, cache: &Cache) -> Result<PathBuf> {
        let file = |scratch: &Scratch| scratch.path().join("bisectrix");
        let copy = async || -> Result<Scratch> {
            let scratch = cache.scratch().await?;
            tokio::fs::copy("/proc/self/exe", file(&scratch)).await?;
            std::fs::set_permissions(file(&scratch), PermissionsExt::from_mode(0o755))?;
            Ok(scratch)
        };
        Ok(file(self.launcher.get_or_try_init(copy).await?))
    }

    pub fn matching<'a>(&'a self, wanted: &str) -> impl Iterator<Item = &'a Gpu> {
        self.all.iter().filter(move |gpu| gpu.names().iter().any(|name| name == wanted))
    }

    /// Why a GPU was taken out, if any was.
    pub fn sickness(&self) -> Option<String> {
        self.sick.lock().ok()?.iter().next().map(|(id, why)| format!("{id}: {why}"))
    }

    /// Waits for a healthy GPU of the wanted kind that no other run, in any process, is using.
    pub(crate) async fn hold(&self, cache: &Cache, wanted: &str, kind: Option<&str>) -> Result<(&Gpu, Entry)> {
        let is_kind =
            |gpu: &&Gpu| kind.is_none_or(|kind| trial::machine_kinds(Some(gpu)).iter().any(|own| own == kind));
        let with_waiter = |gpu| (gpu, cache.waiter(&Gpu::lock_name(gpu)));
        let mut usable: Vec<_> = self.matching(wanted).filter(is_kind).map(with_waiter).collect();
        loop {
            usable.retain(|(gpu, _)| self.sick.lock().is_ok_and(|sick| !sick.contains_key(&gpu.id)));
            if usable.is_empty() {
                let why = self.sickness().map(|why| format!(" ({why})")).unwrap_or_default();
                bail!("this machine has no healthy GPU that is \"{wanted}\"{why}");
            }
            for (gpu, waiter) in &mut usable {
                if let Some(lock) = waiter.try_lock(Access::Exclusive)? {
                    return Ok((gpu, lock));
                }
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    /// A GPU that fails this is not used again by this process.
    pub async fn check_health(&self, gpu: &Gpu) -> Result<(), String> {
        let (root, probed) = (self.root.clone(), gpu.clone());
        let checks = async {
            tokio::task::spawn_blocking(move || probe(&root, &probed)).await??;
            if let Some(script) = &self.health_check {
                let mut check = Command::new("sh");
                check.args(["-c", script]).env("GPU_PCI_ADDRESS", &gpu.pci_address).envs(gpu.selection(false));
                let checked = host::run(&mut check, "").await?;
                anyhow::ensure!(
                    checked.succeeded(),
                    "the health check failed. {}",
                    host::last_lines(&checked.stderr, 2)
                );
            }
            Ok(())
        };
        let why = match tokio::time::timeout(TIME_TO_ANSWER, checks).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => format!("{error:#}").trim().to_owned(),
            Err(_) => "its driver does not answer".to_owned(),
        };
        Err(self.take_out(gpu, why))
    }

    /// Stops using the GPU, and returns the reason.
    pub(crate) fn take_out(&self, gpu: &Gpu, why: String) -> String {
        if let Ok(mut sick) = self.sick.lock() {
            sick.insert(gpu.id.clone(), why.clone());
        }
        why
    }
}

fn probe(root: &Path, gpu: &Gpu) -> Result<()> {
    // A device that has fallen off the bus reads as all ones.
    let mut vendor = [0; 2];
    let config = root.join("sys/bus/pci/devices").join(&gpu.pci_address).join("config");
    if std::fs::File::open(config).and_then(|mut config| config.read_exact(&mut vendor)).is_ok() && vendor == [0xff; 2]
    {
        bail!("it has fallen off the PCI bus");
    }
    if let Some(device) = gpu.devices.first()
        && let Err(error) = std::fs::File::options().read(true).write(true).open(&device.host)
    {
        bail!("{} cannot be opened: {error}", device.inside.display());
    }
    if let Some(nvml) = detect::nvml(root).filter(|_| gpu.vendor == "nvidia") {
        nvml.device_by_uuid(gpu.id.as_str())?.memory_info()?;
    }
    Ok(())
}
