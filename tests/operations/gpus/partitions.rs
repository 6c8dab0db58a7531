//! Parts of GPUs, and the names that schedulers give to GPUs.

use crate::support::gpus::Machine;
use crate::support::{Desk, Ran, WORKS};

/// Prints a run's devices, and the variables that choose its GPU.
const SHOW: &str = "echo $(cd /dev; find . -type f | grep -E 'nvidia|dri|kfd|dxg' | sort | cut -c3-) \
     $CUDA_VISIBLE_DEVICES $ZE_AFFINITY_MASK $GPU_ARCH; exit 1";

/// The GPU's model, and what a run on it sees, under a scheduler's grant.
#[track_caller]
fn granted(machine: &Machine, variable: &str, grant: &str) -> (String, String) {
    let desk = Desk::new();
    desk.job(&desk.repo.line([WORKS, SHOW])[0], "main", "gpu = 'any'\nconfidence = 0.7");
    let ran: Ran =
        desk.command(&["run", ".", "--json", &machine.option()]).env(variable, grant).output().unwrap().into();
    let report = ran.json();
    let text = |value: &serde_json::Value| value.as_str().unwrap_or_else(|| panic!("{report:#}")).to_owned();
    (text(&report["environment"]["gpu"]), text(&report["changes"][0]["after"]["output"]))
}

#[test]
fn a_mig_instance_is_a_gpu_with_its_own_two_nodes() {
    let desk = Desk::new();
    let machine = Machine(desk.path("machine"));
    machine.two_a100s_one_split();
    let uuid = "MIG-dddddddd-0000-5000-8000-000000000000";
    let seen = "nvidia-caps/nvidia-cap183 nvidia-caps/nvidia-cap184 nvidia-uvm nvidia-uvm-tools nvidia1 nvidiactl";
    for grant in [uuid, "MIG-GPU-bbbbbbbb-0000-4000-8000-000000000000/5/0"] {
        let (model, output) = granted(&machine, "CUDA_VISIBLE_DEVICES", grant);
        assert_eq!((model.as_str(), output), ("NVIDIA A100-SXM4-40GB MIG 2g.10gb", format!("{seen} {uuid} sm_80")));
    }
    let all = bisectrix_worker::gpu::Gpus::detect(&machine.0, Some("all")).unwrap().all;
    let models: Vec<&str> = all.iter().map(|gpu| gpu.model.trim_start_matches("NVIDIA A100-SXM4-")).collect();
    assert_eq!(models, ["40GB", "40GB MIG 3g.20gb", "40GB MIG 2g.10gb"]);
}

#[test]
fn under_wsl_a_gpu_is_reached_through_dxg() {
    let desk = Desk::new();
    let machine = Machine(desk.path("machine"));
    machine.wsl();
    assert_eq!(granted(&machine, "CUDA_VISIBLE_DEVICES", "0").1, "dxg GPU-aaaaaaaa-0000-4000-8000-000000000000 sm_80");
}

#[test]
fn amd_s_partitions_and_uuids_and_intel_s_tiles_are_found() {
    let desk = Desk::new();
    let amd = Machine(desk.path("amd"));
    amd.amd(128, "Instinct MI300X", 90_402).amd_partition(128, 129, 0xa1b2_c3d4);
    let (model, output) = granted(&amd, "ROCR_VISIBLE_DEVICES", "GPU-00000000A1B2C3D4");
    assert_eq!((model.as_str(), output.as_str()), ("Instinct MI300X DPX partition", "dri/renderD129 kfd gfx942"));

    let intel = Machine(desk.path("intel"));
    intel.intel(128, "0x0bd5").intel(129, "0x0bd5");
    assert_eq!(granted(&intel, "ZE_AFFINITY_MASK", "1.1").1, "dri/card1 dri/renderD129 0.1 pvc");
}

#[test]
fn a_grant_that_fits_no_gpu_is_named() {
    let desk = Desk::new();
    let machine = Machine(desk.path("machine"));
    desk.job(&desk.repo.broken_at(1, 2)[0], "main", "gpu = 'nvidia'");
    let mut run = desk.command(&["run", ".", &machine.nvidia(0, "Tesla T4").option()]);
    let ran: Ran = run.env("CUDA_VISIBLE_DEVICES", "MIG-1234").output().unwrap().into();
    assert!(ran.status == 3 && ran.stderr.contains("CUDA_VISIBLE_DEVICES names MIG-1234"), "{}", ran.stderr);
}
