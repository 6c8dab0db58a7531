//! NVIDIA's GPUs and their MIG instances, from NVML or else from the kernel driver alone.

use std::path::{Path, PathBuf};
use std::process::Command;

use nvml_wrapper::Nvml;

use super::{children, devices, field, is_usable, text};
use crate::gpu::Gpu;

const SHARED_NODES: [&str; 3] = ["nvidiactl", "nvidia-uvm", "nvidia-uvm-tools"];
/// Under WSL, every GPU is reached through this node.
const WSL_NODE: &str = "dxg";

pub fn all(root: &Path) -> Vec<Gpu> {
    make_memory_node(root);
    match nvml(root) {
        Some(nvml) => {
            (0..nvml.device_count().unwrap_or(0)).filter_map(|at| from_nvml(root, &nvml, at)).flatten().collect()
        }
        None => children(root.join("proc/driver/nvidia/gpus")).filter_map(|gpu| from_kernel(root, gpu)).collect(),
    }
}

/// A tree other than the real machine's has its own library.
pub fn nvml(root: &Path) -> Option<Nvml> {
    let signs = ["proc/driver/nvidia", "dev/nvidiactl", "dev/dxg"];
    signs.iter().find(|sign| root.join(sign).exists())?;
    let folder = if root == Path::new("/") { PathBuf::new() } else { root.join("usr/lib") };
    Nvml::builder().lib_path(folder.join("libnvidia-ml.so.1").as_os_str()).init().ok()
}

/// CUDA has a setuid helper make this node on first use, which cannot work from inside a sandbox.
fn make_memory_node(root: &Path) {
    if root.join("proc/driver/nvidia").exists() && !root.join("dev/nvidia-uvm").exists() {
        // If this fails, so does the GPU's test kernel, with a message that names the node.
        let _ = Command::new("nvidia-modprobe").args(["-u", "-c=0"]).output();
    }
}

/// The GPU, or in MIG mode its instances, since only they can run kernels.
fn from_nvml(root: &Path, nvml: &Nvml, index: u32) -> Option<Vec<Gpu>> {
    let device = nvml.device_by_index(index).ok()?;
    let is_wsl = root.join("dev").join(WSL_NODE).exists();
    let node = if is_wsl { WSL_NODE.into() } else { format!("nvidia{}", device.minor_number().ok()?) };
    let capability = device.cuda_compute_capability().ok();
    let gpu = Gpu {
        architecture: capability.map(|capability| format!("sm_{}{}", capability.major, capability.minor)),
        id: device.uuid().ok()?,
        model: device.name().ok()?,
        driver: nvml.sys_driver_version().ok()?,
        ..at_address(root, &device.pci_info().map(|pci| pci.bus_id).unwrap_or_default(), node)
    };
    if !device.mig_mode().is_ok_and(|mode| mode.current == 1) {
        return Some(vec![gpu]);
    }
    let minor = device.minor_number().ok()?;
    let instances = (0..device.mig_device_count().ok()?).filter_map(|at| device.mig_device_by_index(at).ok());
    Some(instances.filter_map(|instance| mig_instance(root, &gpu, minor, &instance)).collect())
}

fn mig_instance(root: &Path, whole: &Gpu, minor: u32, instance: &nvml_wrapper::Device) -> Option<Gpu> {
    let (library, mut gpu_instance, mut compute_instance) = (instance.nvml().lib(), 0, 0);
    let get_gpu_instance = library.nvmlDeviceGetGpuInstanceId.as_ref().ok()?;
    let get_compute_instance = library.nvmlDeviceGetComputeInstanceId.as_ref().ok()?;
    // SAFETY: the handle lives as long as `instance`, and each call writes one number.
    let statuses = unsafe {
        let handle = instance.handle();
        [get_gpu_instance(handle, &mut gpu_instance), get_compute_instance(handle, &mut compute_instance)]
    };
    if statuses != [0, 0] {
        return None;
    }
    // An instance is open to whoever can read the two nodes that these files name.
    let folder = root.join(format!("proc/driver/nvidia/capabilities/gpu{minor}/mig/gi{gpu_instance}"));
    let mut gpu = whole.clone();
    for access in [folder.join("access"), folder.join(format!("ci{compute_instance}/access"))] {
        let node = format!("nvidia-caps/nvidia-cap{}", field(&text(access)?, "DeviceFileMinor")?);
        gpu.devices.push(devices(root, node, []).pop().filter(|node| is_usable(&node.host))?);
    }
    Some(Gpu {
        id: instance.uuid().ok()?,
        model: instance.name().ok()?,
        // Drivers before 470 name an instance so, and Slurm does if it does not ask NVML.
        aliases: vec![format!("MIG-{}/{gpu_instance}/{compute_instance}", whole.id)],
        ..gpu
    })
}

/// The kernel driver does not tell the architecture.
fn from_kernel(root: &Path, (address, folder): (String, PathBuf)) -> Option<Gpu> {
    let about = text(folder.join("information"))?;
    Some(Gpu {
        id: field(&about, "GPU UUID")?,
        model: field(&about, "Model")?,
        driver: text(root.join("sys/module/nvidia/version"))?,
        ..at_address(root, &address, format!("nvidia{}", field(&about, "Device Minor")?))
    })
}

fn at_address(root: &Path, pci_address: &str, node: String) -> Gpu {
    Gpu {
        vendor: "nvidia",
        // NVML writes the domain with eight digits, and the kernel with four.
        pci_address: pci_address[pci_address.len().saturating_sub(12)..].to_lowercase(),
        devices: devices(root, node, SHARED_NODES.map(String::from)),
        ..Gpu::default()
    }
}
