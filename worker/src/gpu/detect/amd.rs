//! AMD's GPUs and their partitions, from the compute driver's topology, and the ROCm that goes with them.

use std::path::{Path, PathBuf};

use super::{children, devices, field, pci_gpu, text};
use crate::gpu::{Device, Gpu};

pub fn all(root: &Path) -> Vec<Gpu> {
    let mut nodes: Vec<_> = children(root.join("sys/class/kfd/kfd/topology/nodes")).collect();
    nodes.sort_by_key(|(number, _)| number.parse::<u32>().ok());
    let (folders, release) = rocm(root);
    let with_rocm = |gpu: Gpu| Gpu {
        // Results may differ between releases of ROCm, as they may between drivers.
        driver: release.as_ref().map_or(gpu.driver.clone(), |release| format!("{}, ROCm {release}", gpu.driver)),
        folders: folders.clone(),
        ..gpu
    };
    nodes.iter().filter_map(|(_, node)| describe(root, &text(node.join("properties"))?)).map(with_rocm).collect()
}

fn describe(root: &Path, properties: &str) -> Option<Gpu> {
    let number = |name| field(properties, name)?.parse::<u64>().ok();
    // Processors are nodes too, with version 0. 90010 is gfx90a.
    let target = number("gfx_target_version").filter(|&target| target > 0)?;
    let node = format!("renderD{}", number("drm_render_minor")?);
    let mut device = root.join("sys/class/drm").join(&node).join("device");
    let is_later_partition = !device.join("vendor").exists();
    if is_later_partition {
        // Its render node is a platform device. The location is its card's, with its own number for the function.
        let (domain, location) = (number("domain")?, number("location_id")?);
        let card = format!("{domain:04x}:{:02x}:{:02x}.0", (location >> 8) & 0xff, (location >> 3) & 0x1f);
        device = root.join("sys/bus/pci/devices").join(card);
    }
    let mut gpu = pci_gpu(root, "amd", &device)?;
    if is_later_partition {
        gpu.id += &format!("/{node}");
    }
    if let Some(mode) = text(device.join("current_compute_partition")).filter(|mode| mode != "SPX") {
        gpu.model += &format!(" {mode} partition");
    }
    Some(Gpu {
        architecture: Some(format!("gfx{}{:x}{:x}", target / 10_000, target / 100 % 100, target % 100)),
        aliases: number("unique_id").filter(|&id| id != 0).map(|id| format!("GPU-{id:016x}")).into_iter().collect(),
        devices: devices(root, format!("dri/{node}"), ["kfd".into()]),
        ..gpu
    })
}

/// The folders that AMD's packages install into, and the release of ROCm that programs find there.
fn rocm(root: &Path) -> (Vec<Device>, Option<String>) {
    let is_amd_s = |(name, path): &(String, PathBuf)| (name.starts_with("rocm") || name == "amdgpu") && path.is_dir();
    let folder = |(name, host)| Device { host, inside: Path::new("/opt").join::<String>(name) };
    let folders = children(root.join("opt")).filter(is_amd_s).map(folder).collect();
    (folders, text(root.join("opt/rocm/.info/version")))
}
