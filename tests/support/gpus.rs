//! Stand-in GPUs: the files that each vendor's kernel driver publishes, written in the drivers' own formats.

use std::fs;
use std::path::PathBuf;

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

    pub fn nvidia(&self, minor: u32, model: &str) -> &Self {
        let address = format!("0000:{:02x}:00.0", 0x17 + minor);
        let uuid = format!("GPU-{:08x}-0000-4000-8000-000000000000", rand::random::<u32>());
        let information = format!(
            "Model: \t\t {model}\nIRQ:   \t\t 188\nGPU UUID: \t {uuid}\nVideo BIOS: \t 96.00.74.00.01\nBus Type: \t PCIe\n\
             DMA Size: \t 52 bits\nDMA Mask: \t 0xfffffffffffff\nBus Location: \t {address}\nDevice Minor: \t {minor}\nGPU Excluded:\t No\n"
        );
        self.write(&format!("proc/driver/nvidia/gpus/{address}/information"), information)
            .write("sys/module/nvidia/version", "550.54.15\n");
        self.node(&format!("nvidia{minor}")).node("nvidiactl").node("nvidia-uvm").node("nvidia-uvm-tools")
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

    pub fn intel(&self, minor: u32, device: &str) -> &Self {
        self.render_node(minor, "i915", "0x8086", device);
        self
    }
}
