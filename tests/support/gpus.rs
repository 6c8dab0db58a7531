//! Stand-in GPUs: the files that each vendor's kernel driver publishes, written in the drivers' own formats, and
//! the libraries of `drivers/`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Machine(pub PathBuf);

impl Machine {
    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.0.join(name).parent().unwrap()).unwrap();
        fs::write(self.0.join(name), text).unwrap();
        self
    }

    pub fn option(&self) -> String {
        format!("--system-root={}", self.0.display())
    }

    fn node(&self, name: &str) -> &Self {
        self.write(&format!("dev/{name}"), "");
        fs::set_permissions(self.0.join("dev").join(name), std::os::unix::fs::PermissionsExt::from_mode(0o666))
            .unwrap();
        self
    }

    /// Compiles one of the stand-in libraries to this path of the machine's.
    fn library(&self, driver: &str, path: &str) -> &Self {
        let (source, library) = (format!("tests/support/drivers/{driver}.c"), self.0.join(path));
        if !library.exists() {
            fs::create_dir_all(library.parent().unwrap()).unwrap();
            let mut cc = Command::new("cc");
            cc.args(["-shared", "-fPIC"])
                .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join(source))
                .arg("-o")
                .arg(library);
            assert!(cc.status().unwrap().success());
        }
        self
    }

    pub fn nvidia(&self, minor: u32, model: &str) -> &Self {
        let address = format!("0000:{:02x}:00.0", 0x17 + minor);
        let uuid = format!("GPU-{:08x}-0000-4000-8000-000000000000", rand::random::<u32>());
        let information = format!(
            "Model: \t\t {model}\nIRQ:   \t\t 188\nGPU UUID: \t {uuid}\nVideo BIOS: \t 96.00.74.00.01\nBus Type: \t PCIe\n\
             DMA Size: \t 52 bits\nDMA Mask: \t 0xfffffffffffff\nBus Location: \t {address}\nDevice Minor: \t {minor}\nGPU Excluded:\t No\n"
        );
        self.write(&format!("proc/driver/nvidia/gpus/{address}/information"), information)
            .write("sys/module/nvidia/version", "550.54.15\n");
        self.node(&format!("nvidia{minor}")).node("nvidiactl").node("nvidia-uvm").node("nvidia-uvm-tools");
        self.library("cuda", "usr/lib/libcuda.so.1")
    }

    /// As the stand-in for NVML describes them.
    pub fn two_a100s_one_split(&self) -> &Self {
        self.nvidia(0, "NVIDIA A100-SXM4-40GB").nvidia(1, "NVIDIA A100-SXM4-40GB");
        for (instance, minor) in [("gi1", 147), ("gi1/ci0", 148), ("gi5", 183), ("gi5/ci0", 184)] {
            let access = format!("DeviceFileMinor: {minor}\nDeviceFileMode: 292\nDeviceFileModify: 1\n");
            self.write(&format!("proc/driver/nvidia/capabilities/gpu1/mig/{instance}/access"), access);
            self.node(&format!("nvidia-caps/nvidia-cap{minor}"));
        }
        self.library("nvml", "usr/lib/libnvidia-ml.so.1")
    }

    pub fn wsl(&self) -> &Self {
        self.node("dxg").library("cuda", "usr/lib/libcuda.so.1").library("nvml", "usr/lib/libnvidia-ml.so.1")
    }

    fn render_node(&self, minor: u32, driver: &str, vendor: &str, device: &str) -> String {
        let (folder, card) = (format!("sys/class/drm/renderD{minor}/device"), minor - 128);
        let uevent = format!("DRIVER={driver}\nPCI_CLASS=38000\nPCI_SLOT_NAME=0000:{minor:02x}:00.0\n");
        self.write(&format!("{folder}/uevent"), uevent)
            .write(&format!("{folder}/drm/card{card}/dev"), format!("226:{card}\n"));
        self.write(&format!("{folder}/vendor"), format!("{vendor}\n"))
            .write(&format!("{folder}/device"), format!("{device}\n"));
        self.write("proc/sys/kernel/osrelease", "6.8.0\n")
            .write("proc/sys/kernel/hostname", self.0.file_name().unwrap().as_encoded_bytes());
        self.node(&format!("dri/renderD{minor}")).node(&format!("dri/card{card}"));
        folder
    }

    pub fn amd(&self, minor: u32, model: &str, target: u32) -> &Self {
        let folder = self.render_node(minor, "amdgpu", "0x1002", "0x740f");
        let properties = |cores, target, minor| {
            format!(
                "cpu_cores_count {cores}\nsimd_count 416\nmax_waves_per_simd 8\ngfx_target_version {target}\nvendor_id 4098\ndrm_render_minor {minor}\n"
            )
        };
        self.write("sys/class/kfd/kfd/topology/nodes/0/properties", properties(64, 0, 0));
        self.write(
            &format!("sys/class/kfd/kfd/topology/nodes/{}/properties", minor - 127),
            properties(0, target, minor),
        );
        self.write(&format!("{folder}/product_name"), format!("{model}\n"))
            .write("sys/module/amdgpu/version", "6.7.0\n")
            .node("kfd")
    }

    /// Splits the card of one render node in two, and gives the second half another.
    pub fn amd_partition(&self, card: u32, minor: u32, unique_id: u64) -> &Self {
        let (own, pci) = (format!("sys/class/drm/renderD{card}/device"), format!("0000:{card:02x}:00.0"));
        self.write(&format!("{own}/current_compute_partition"), "DPX\n");
        fs::create_dir_all(self.0.join("sys/bus/pci/devices")).unwrap();
        std::os::unix::fs::symlink(self.0.join(own), self.0.join("sys/bus/pci/devices").join(pci)).unwrap();
        let location = (card << 8) | 1;
        let properties = format!(
            "gfx_target_version 90402\nlocation_id {location}\ndomain 0\ndrm_render_minor {minor}\nunique_id {unique_id}\n"
        );
        self.write(&format!("sys/class/kfd/kfd/topology/nodes/{}/properties", minor - 127), properties)
            .write(&format!("sys/class/drm/renderD{minor}/device/uevent"), "MODALIAS=platform:amdgpu_xcp_0\n")
            .node(&format!("dri/renderD{minor}"))
    }

    /// As AMD's packages install it, with only the library names that have a version.
    pub fn rocm(&self, release: &str) -> &Self {
        let folder = format!("opt/rocm-{release}");
        self.write(&format!("{folder}/.info/version"), format!("{release}\n"));
        self.library("hip", &format!("{folder}/lib/libamdhip64.so.6"));
        std::os::unix::fs::symlink("libamdhip64.so.6", self.0.join(&folder).join("lib/libhiprtc.so.6")).unwrap();
        std::os::unix::fs::symlink(self.0.join(folder), self.0.join("opt/rocm")).unwrap();
        self
    }

    pub fn opencl(&self) -> &Self {
        self.library("opencl", "usr/lib/libOpenCL.so.1")
    }

    pub fn intel(&self, minor: u32, device: &str) -> &Self {
        self.render_node(minor, "i915", "0x8086", device);
        self
    }
}
