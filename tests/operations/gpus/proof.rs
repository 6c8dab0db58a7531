//! A GPU is used only after a kernel has run on it in the sandbox.

use std::fs;

use serde_json::json;

use crate::support::gpus::Machine;
use crate::support::service::{Server, api_job};
use crate::support::{Desk, Ran, WORKS, culprit};

fn doctor(desk: &Desk, machine: &Machine) -> Ran {
    desk.call(&["doctor", "--gpu", &machine.option()])
}

#[test]
fn doctor_bisects_a_kernel_on_each_vendor_s_gpu() {
    let desk = Desk::new();
    let machine = Machine(desk.path("machine"));
    machine.nvidia(0, "Tesla T4").amd(128, "Instinct MI210", 90_010).rocm("6.2.0").intel(129, "0x56a0").opencl();
    let ran = doctor(&desk, &machine);
    assert_eq!(ran.status, 0, "{}{}", ran.stdout, ran.stderr);
    assert_eq!(ran.stdout.matches("a test kernel ran in the sandbox").count(), 3, "{}", ran.stdout);
    for model in ["Tesla T4", "Instinct MI210", "Intel GPU 0x56a0"] {
        assert!(ran.stdout.contains(&format!("{model}: found the commit")), "{}", ran.stdout);
    }
    assert!(ran.stdout.contains("amdgpu 6.7.0, ROCm 6.2.0") && !ran.stdout.contains("conda-forge"), "{}", ran.stdout);

    let without_a_gpu = doctor(&desk, &Machine(desk.path("nothing")));
    assert!(without_a_gpu.status == 3 && without_a_gpu.stdout.contains("no GPU to run it on"));
}

#[test]
fn a_gpu_that_cannot_run_a_kernel_is_an_error_of_the_machine_before_any_build() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(1, 2);
    desk.job(&commits[0], "main", "gpu = 'nvidia'");
    let break_down: [(&str, &dyn Fn(&Machine)); 4] = [
        ("nvidia-modprobe -u -c=0", &|machine| fs::remove_file(machine.0.join("dev/nvidia-uvm")).unwrap()),
        ("install the driver's libcuda", &|machine| fs::remove_dir_all(machine.0.join("usr")).unwrap()),
        ("CUDA_ERROR_ECC_UNCORRECTABLE", &|machine| _ = machine.write("dev/nvidiactl", "failing")),
        ("gives wrong values", &|machine| _ = machine.write("dev/nvidiactl", "miscounting")),
    ];
    for (number, (message, damage)) in break_down.into_iter().enumerate() {
        let machine = Machine(desk.path(&format!("machine-{number}")));
        damage(machine.nvidia(0, "Tesla T4"));
        let ran = desk.call(&["run", ".", &machine.option()]);
        assert!(ran.status == 3 && ran.stderr.contains(message), "{message}: {}", ran.stderr);
    }
    assert_eq!(desk.logs(), "");
    let ran = doctor(&desk, &Machine(desk.path("machine-0")));
    assert!(ran.status == 3 && ran.stdout.contains("FAILED  GPU") && ran.stdout.contains("FAILED  bisection"));
}

#[test]
fn nvidia_s_helper_is_asked_for_the_node_that_it_makes_on_first_use() {
    let desk = Desk::new();
    let machine = Machine(desk.path("machine"));
    let node = machine.nvidia(0, "Tesla T4").0.join("dev/nvidia-uvm");
    fs::remove_file(&node).unwrap();
    let helper = format!("#!/bin/sh\n[ \"$*\" = '-u -c=0' ] && install -m 666 /dev/null '{}'\n", node.display());
    desk.write("bin/nvidia-modprobe", helper);
    fs::set_permissions(desk.path("bin/nvidia-modprobe"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    desk.job(&desk.repo.broken_at(1, 2)[0], "main", "gpu = 'nvidia'");
    let path = format!("{}:{}", desk.path("bin").display(), std::env::var("PATH").unwrap());
    let ran: Ran = desk.command(&["run", ".", &machine.option()]).env("PATH", path).output().unwrap().into();
    assert_eq!(ran.status, 0, "{}", ran.stderr);
}

#[test]
fn a_gpu_that_fails_during_a_job_gives_no_verdict() {
    let desk = Desk::new();
    let machine = Machine(desk.path("machine"));
    machine.nvidia(0, "Tesla T4");
    // It still opens, and is still on the bus, so only a kernel shows what is wrong.
    let commits = desk.repo.line([WORKS, "printf failing > /dev/nvidiactl; exit 1"]);
    desk.job(&commits[0], "main", "gpu = 'nvidia'");
    let ran = desk.call(&["run", ".", "--json", &machine.option()]);
    let report = ran.json();
    assert!(ran.status == 3 && report["error"] == "infrastructure", "{report:#}");
    assert!(report["reason"].as_str().unwrap().contains("CUDA_ERROR_ECC_UNCORRECTABLE"), "{report:#}");
    assert!(report["trials"].as_array().unwrap().iter().all(|trial| trial["verdict"] != "bad"), "{report:#}");
}

#[test]
fn a_worker_offers_only_the_gpus_that_it_has_proved() {
    let desk = Desk::new();
    let machine = Machine(desk.path("machine"));
    // The AMD card has no ROCm, which jobs may bring for themselves.
    machine.nvidia(0, "Tesla T4").write("dev/nvidiactl", "failing").amd(128, "Instinct MI210", 90_010);
    let server = Server::start(&desk.path("service"), &["--workers", "0"], &[]);
    let _worker = server.worker(&desk, "mixed", &[&machine.option()]);
    let offered = server.workers()[0]["gpus"].clone();
    assert!(offered.as_array().unwrap().len() == 1 && offered[0]["model"] == "Instinct MI210", "{offered}");
    let log = fs::read_to_string(desk.path("mixed.log")).unwrap();
    assert!(log.contains("Tesla T4") && log.contains("cannot be used") && log.contains("no kernel was run"), "{log}");
    let commits = desk.repo.broken_at(1, 2);
    let id = server.submit(&api_job(&desk, &commits[0], "main", json!({ "gpu": "any" })));
    assert_eq!(culprit(&server.report(id)), commits[1]);
}
