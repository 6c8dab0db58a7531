//! Intel's GPUs, from their render nodes.

use std::path::{Path, PathBuf};

use super::{children, devices, pci_gpu, text};
use crate::gpu::Gpu;

/// The kernel drivers do not name an architecture, so it comes from the start of the PCI device id.
const ARCHITECTURES: [(&str, &str); 8] = [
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
    let describe = |(node, folder): (String, PathBuf)| {
        let device = folder.join("device");
        text(device.join("vendor")).filter(|vendor| node.starts_with("renderD") && vendor == "0x8086")?;
        let (gpu, id) = (pci_gpu(root, "intel", &device)?, text(device.join("device"))?);
        let cards = children(device.join("drm")).filter(|(name, _)| name.starts_with("card"));
        let by_path = format!("dri/by-path/pci-{}-render", gpu.pci_address);
        let shared = cards.map(|(card, _)| format!("dri/{card}")).chain([by_path]);
        Some(Gpu {
            architecture: ARCHITECTURES.iter().find(|(start, _)| id.starts_with(start)).map(|(_, name)| (*name).into()),
            devices: devices(root, format!("dri/{node}"), shared),
            ..gpu
        })
    };
    children(root.join("sys/class/drm")).filter_map(describe).collect()
}
