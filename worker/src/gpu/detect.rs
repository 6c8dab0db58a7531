//! Finds GPUs through what their kernel drivers publish.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use nvml_wrapper::Nvml;

use super::{Device, Gpu};

/// Intel's kernel drivers do not name an architecture, so it comes from the start of the PCI device id.
const INTEL_ARCHITECTURES: [(&str, &str); 8] = [
    ("0x0bd", "pvc"),
    ("0x46", "adl"),
    ("0x490", "dg1"),
    ("0x56", "dg2"),
    ("0x64", "lnl"),
    ("0x7d", "mtl"),
    ("0x9a", "tgl"),
    ("0xe2", "bmg"),
];

pub fn all(root: &Path) -> Vec<Gpu> {
    let vendors = [nvidia(root), amd(root), intel(root)].map(|mut gpus| {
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

/// NVIDIA's library speaks for the real machine only.
pub fn nvml(root: &Path) -> Option<Nvml> {
    (root == Path::new("/") && Path::new("/dev/nvidiactl").exists()).then(Nvml::init)?.ok()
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

fn nvidia(root: &Path) -> Vec<Gpu> {
    let gpu = |id, model, minor: String, pci_address: String, architecture, driver| Gpu {
        vendor: "nvidia",
        index: 0,
        id,
        model,
        architecture,
        driver,
        pci_address: pci_address[pci_address.len().saturating_sub(12)..].to_lowercase(),
        devices: devices(
            root,
            format!("nvidia{minor}"),
            ["nvidiactl", "nvidia-uvm", "nvidia-uvm-tools"].map(String::from),
        ),
    };
    if let Some(nvml) = nvml(root) {
        let describe = |index| {
            let device = nvml.device_by_index(index).ok()?;
            let capability = device.cuda_compute_capability().ok();
            let architecture = capability.map(|capability| format!("sm_{}{}", capability.major, capability.minor));
            let address = device.pci_info().map(|pci| pci.bus_id).unwrap_or_default();
            let minor = device.minor_number().ok()?.to_string();
            Some(gpu(
                device.uuid().ok()?,
                device.name().ok()?,
                minor,
                address,
                architecture,
                nvml.sys_driver_version().ok()?,
            ))
        };
        return (0..nvml.device_count().unwrap_or(0)).filter_map(describe).collect();
    }
    // The kernel driver alone does not tell the architecture.
    let describe = |(address, folder): (String, PathBuf)| {
        let about = text(folder.join("information"))?;
        let (id, model, minor) = (field(&about, "GPU UUID")?, field(&about, "Model")?, field(&about, "Device Minor")?);
        Some(gpu(id, model, minor, address, None, text(root.join("sys/module/nvidia/version"))?))
    };
    children(root.join("proc/driver/nvidia/gpus")).filter_map(describe).collect()
}

/// What AMD's and Intel's GPUs have in common: a render node with a PCI device behind it.
fn render_gpu(root: &Path, vendor: &'static str, node: &str, shared: Vec<String>) -> Option<Gpu> {
    let device = root.join("sys/class/drm").join(node).join("device");
    let uevent = text(device.join("uevent"))?;
    let (module, pci_address) = (field(&uevent, "DRIVER")?, field(&uevent, "PCI_SLOT_NAME")?);
    let kernel = || text(root.join("proc/sys/kernel/osrelease"));
    let version = text(root.join("sys/module").join(&module).join("version")).or_else(kernel).unwrap_or_default();
    let host = text(root.join("proc/sys/kernel/hostname")).unwrap_or_default();
    let by_number =
        || Some(format!("{} GPU {}", if vendor == "amd" { "AMD" } else { "Intel" }, text(device.join("device"))?));
    Some(Gpu {
        vendor,
        index: 0,
        id: format!("{host}/{pci_address}"),
        model: text(device.join("product_name")).or_else(by_number)?,
        architecture: None,
        driver: format!("{module} {version}"),
        pci_address,
        devices: devices(root, format!("dri/{node}"), shared),
    })
}

fn amd(root: &Path) -> Vec<Gpu> {
    let describe = |(_, node): (String, PathBuf)| {
        let properties = text(node.join("properties"))?;
        // Processors are nodes too, with version 0. 90010 is gfx90a.
        let target = field(&properties, "gfx_target_version")?.parse::<u32>().ok().filter(|&target| target > 0)?;
        let architecture = format!("gfx{}{:x}{:x}", target / 10_000, target / 100 % 100, target % 100);
        let render_node = format!("renderD{}", field(&properties, "drm_render_minor")?);
        Some(Gpu { architecture: Some(architecture), ..render_gpu(root, "amd", &render_node, vec!["kfd".into()])? })
    };
    children(root.join("sys/class/kfd/kfd/topology/nodes")).filter_map(describe).collect()
}

fn intel(root: &Path) -> Vec<Gpu> {
    let describe = |(node, folder): (String, PathBuf)| {
        text(folder.join("device/vendor")).filter(|vendor| node.starts_with("renderD") && vendor == "0x8086")?;
        let address = field(&text(folder.join("device/uevent"))?, "PCI_SLOT_NAME")?;
        let cards = children(folder.join("device/drm")).filter(|(name, _)| name.starts_with("card"));
        let shared = cards.map(|(card, _)| format!("dri/{card}")).chain([format!("dri/by-path/pci-{address}-render")]);
        let id = text(folder.join("device/device"))?;
        let architecture =
            INTEL_ARCHITECTURES.iter().find(|(start, _)| id.starts_with(start)).map(|(_, name)| (*name).to_owned());
        Some(Gpu { architecture, ..render_gpu(root, "intel", &node, shared.collect())? })
    };
    children(root.join("sys/class/drm")).filter_map(describe).collect()
}

/// The value after `name` in a file of `name: value` or `name value` lines.
fn field(text: &str, name: &str) -> Option<String> {
    let rest =
        text.lines().filter_map(|line| line.strip_prefix(name)).find(|rest| rest.starts_with([':', ' ', '\t', '=']))?;
    Some(rest.trim_start_matches([':', ' ', '\t', '=']).trim().to_owned())
}
