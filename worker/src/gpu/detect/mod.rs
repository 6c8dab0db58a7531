//! Finds GPUs through what their kernel drivers publish.

mod amd;
mod intel;
mod nvidia;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::{Device, Gpu};
pub use nvidia::nvml;

pub fn all(root: &Path) -> Vec<Gpu> {
    let vendors = [nvidia::all(root), amd::all(root), intel::all(root)].map(|mut gpus| {
        // A container or a scheduler's control group lists GPUs that it does not let us open.
        gpus.retain(|gpu| gpu.devices.first().is_some_and(|device| is_usable(&device.host)));
        gpus.sort_by(|a, b| a.pci_address.cmp(&b.pci_address));
        gpus.into_iter().enumerate().map(|(index, gpu)| Gpu { index, ..gpu })
    });
    vendors.into_iter().flatten().collect()
}

fn is_usable(node: &Path) -> bool {
    fs::File::open(node)
        .map_or_else(|error| ![ErrorKind::NotFound, ErrorKind::PermissionDenied].contains(&error.kind()), |_| true)
}

fn text(path: PathBuf) -> Option<String> {
    fs::read_to_string(path).ok().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}

fn children(folder: PathBuf) -> impl Iterator<Item = (String, PathBuf)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
}

/// The GPU's own node comes first, and counts even when it is missing.
fn devices(root: &Path, own: String, shared: impl IntoIterator<Item = String>) -> Vec<Device> {
    let device = |name: String| Device { host: root.join("dev").join(&name), inside: Path::new("/dev").join(name) };
    [device(own)].into_iter().chain(shared.into_iter().map(device).filter(|device| device.host.exists())).collect()
}

/// What AMD's and Intel's GPUs have in common. `device` is the PCI device's folder in sysfs.
fn pci_gpu(root: &Path, vendor: &'static str, device: &Path) -> Option<Gpu> {
    let uevent = text(device.join("uevent"))?;
    let (module, pci_address) = (field(&uevent, "DRIVER")?, field(&uevent, "PCI_SLOT_NAME")?);
    let kernel = || text(root.join("proc/sys/kernel/osrelease"));
    let version = text(root.join("sys/module").join(&module).join("version")).or_else(kernel).unwrap_or_default();
    let host = text(root.join("proc/sys/kernel/hostname")).unwrap_or_default();
    let by_number =
        || Some(format!("{} GPU {}", if vendor == "amd" { "AMD" } else { "Intel" }, text(device.join("device"))?));
    Some(Gpu {
        vendor,
        id: format!("{host}/{pci_address}"),
        model: text(device.join("product_name")).or_else(by_number)?,
        driver: format!("{module} {version}"),
        pci_address,
        ..Gpu::default()
    })
}

/// The value after `name` in a file of `name: value` or `name value` lines.
fn field(text: &str, name: &str) -> Option<String> {
    let rest =
        text.lines().filter_map(|line| line.strip_prefix(name)).find(|rest| rest.starts_with([':', ' ', '\t', '=']))?;
    Some(rest.trim_start_matches([':', ' ', '\t', '=']).trim().to_owned())
}
