//! The machine's GPUs: which there are, who holds each, and whether they still answer.

mod detect;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, bail};
use bisectrix_engine::refuse;
use tokio::process::Command;

use crate::cache::{Access, Cache, Entry, RETRY_PAUSE, key_of};
use crate::{host, trial};

const TIME_TO_ANSWER: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, PartialEq)]
pub struct Gpu {
    pub vendor: &'static str,
    /// Its place among the vendor's GPUs, in PCI order.
    pub index: usize,
    /// Tells it from every other GPU of every worker.
    pub id: String,
    pub model: String,
    pub architecture: Option<String>,
    pub driver: String,
    pub pci_address: String,
    pub devices: Vec<Device>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Device {
    pub host: PathBuf,
    pub inside: PathBuf,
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
        match self.vendor {
            "nvidia" => Some(("CUDA_VISIBLE_DEVICES".into(), self.id.clone())),
            "amd" if !sandboxed => Some(("ROCR_VISIBLE_DEVICES".into(), self.index.to_string())),
            "intel" if !sandboxed => Some(("ZE_AFFINITY_MASK".into(), self.index.to_string())),
            _ => None,
        }
    }
}

#[derive(Debug, Default)]
pub struct Gpus {
    pub all: Vec<Gpu>,
    /// The operator's own test of a GPU, which finds it in `$GPU_PCI_ADDRESS`.
    pub health_check: Option<String>,
    root: PathBuf,
    sick: Mutex<BTreeMap<String, String>>,
}

impl Gpus {
    /// `root` holds `sys`, `proc` and `dev`. `chosen` is a list of indices, ids or `vendor:index`es.
    pub fn detect(root: &Path, chosen: Option<&str>) -> Result<Self> {
        let mut all = detect::all(root);
        let is_named = |gpu: &Gpu, name: &str| {
            [gpu.index.to_string(), format!("{}:{}", gpu.vendor, gpu.index), gpu.pci_address.clone()]
                .contains(&name.to_owned())
                || name.starts_with("GPU-") && gpu.id.starts_with(name)
        };
        match chosen.map(str::trim) {
            Some("all") => {}
            Some("none") => all.clear(),
            Some(list) => {
                let names: Vec<&str> = list.split(',').map(str::trim).collect();
                if let Some(name) = names.iter().find(|name| !all.iter().any(|gpu| is_named(gpu, name))) {
                    refuse!("this machine has no GPU {name:?}; `bisectrix doctor` lists the ones that it has");
                }
                all.retain(|gpu| names.iter().any(|name| is_named(gpu, name)));
            }
            None => all.retain(|gpu| {
                allocation(gpu.vendor).is_none_or(|list| list.split(',').any(|name| is_named(gpu, name)))
            }),
        }
        Ok(Gpus { all, root: root.to_owned(), ..Gpus::default() })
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
                bail!("this machine has no healthy GPU that is \"{wanted}\"");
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
                anyhow::ensure!(checked.succeeded, "the health check failed. {}", host::last_lines(&checked.stderr, 2));
            }
            Ok(())
        };
        let why = match tokio::time::timeout(TIME_TO_ANSWER, checks).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => format!("{error:#}").trim().to_owned(),
            Err(_) => "its driver does not answer".to_owned(),
        };
        if let Ok(mut sick) = self.sick.lock() {
            sick.insert(gpu.id.clone(), why.clone());
        }
        Err(why)
    }
}

/// What a scheduler such as Slurm has granted. Its numbers start from the GPUs that the job can see.
fn allocation(vendor: &str) -> Option<String> {
    let variable = match vendor {
        "nvidia" => "CUDA_VISIBLE_DEVICES",
        "amd" => "ROCR_VISIBLE_DEVICES",
        _ => "ZE_AFFINITY_MASK",
    };
    std::env::var(variable).ok()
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
