//! Finding GPUs, and keeping jobs to the right ones. The GPUs here are stand-ins.

mod partitions;
mod proof;

use bisectrix_worker::gpu::Gpus;
use serde_json::json;

use crate::support::gpus::Machine;
use crate::support::service::{Server, api_job};
use crate::support::{BREAKS, Desk, WORKS, culprit, wait_for};

fn mixed_machine(desk: &Desk) -> Machine {
    let machine = Machine(desk.path("machine"));
    machine.nvidia(0, "NVIDIA H100 PCIe").nvidia(1, "Tesla T4").amd(128, "Instinct MI210", 90_010).amd(
        129,
        "Radeon RX 7800 XT",
        110_001,
    );
    machine.intel(130, "0x56a0");
    machine
}

#[test]
fn all_three_vendors_are_found() {
    let desk = Desk::new();
    let machine = mixed_machine(&desk);
    let found = |chosen| -> Vec<String> {
        let gpus = Gpus::detect(&machine.0, Some(chosen)).unwrap().all;
        gpus.iter().map(|gpu| format!("{}, {}, {}", gpu.model, gpu.names().pop().unwrap(), gpu.driver)).collect()
    };
    let all = [
        "NVIDIA H100 PCIe, nvidia, 550.54.15",
        "Tesla T4, nvidia, 550.54.15",
        "Instinct MI210, amd:gfx90a, amdgpu 6.7.0",
        "Radeon RX 7800 XT, amd:gfx1101, amdgpu 6.7.0",
        "Intel GPU 0x56a0, intel:dg2, i915 6.8.0",
    ];
    assert_eq!(found("all"), all);
    assert_eq!(found("nvidia:1, amd:0"), all[1..3]);
    assert!(Gpus::detect(&machine.0, Some("7")).is_err());
}

#[test]
fn a_run_sees_only_its_own_gpu_s_devices() {
    let desk = Desk::new();
    let machine = mixed_machine(&desk);
    let list =
        "echo devices: $(cd /dev; find . -name 'nvidia*' -o -name kfd -o -path './dri/*' | sort | cut -c3-); exit 1";
    let commits = desk.repo.line([WORKS, list]);
    for (gpu, chosen, devices) in [
        ("gpu = 'nvidia'", "nvidia:1", "nvidia-uvm nvidia-uvm-tools nvidia1 nvidiactl"),
        ("gpu = 'amd:gfx1101'", "all", "dri/renderD129 kfd"),
        ("gpu = 'intel'", "all", "dri/card2 dri/renderD130"),
        ("", "all", ""),
    ] {
        let report = desk.bisect_with(&commits[0], "main", gpu, &[&machine.option(), "--gpus", chosen]);
        assert_eq!(report["changes"][0]["after"]["output"], format!("devices: {devices}").trim_end());
    }
    desk.job(&commits[0], "main", "gpu = 'amd:gfx942'");
    let lacking = desk.call(&["run", ".", &machine.option()]);
    assert!(lacking.status == 3 && lacking.stderr.contains("amd:gfx942"), "{}", lacking.stderr);
}

#[test]
fn jobs_go_to_a_matching_gpu_one_run_at_a_time_and_stay_on_its_model() {
    let desk = Desk::new();
    // Two runs on one GPU would meet at the lock on its device.
    let alone = |text| format!("exec 9< $(ls /dev/dri/renderD*); flock -n 9 || exit 125; sleep 0.05; {text}");
    let commits = desk.repo.line([alone(WORKS), alone(WORKS), alone(BREAKS), alone(BREAKS)].iter().map(String::as_str));
    let server = Server::start(&desk.path("service"), &["--workers", "2"], &[]);
    let job = |gpu: &str| api_job(&desk, &commits[0], "main", json!({ "gpu": gpu }));
    let ids = ["amd:gfx90a", "amd:gfx90a", "amd:gfx1101", "amd", "any"].map(|gpu| server.submit(&job(gpu)));
    server.job_when(ids[0], |job| job["waiting_for"] == "a worker with a GPU that is amd:gfx90a");

    let _workers = [("Instinct MI210", 90_010), ("Radeon RX 7800 XT", 110_001)].map(|(model, target)| {
        let machine = Machine(desk.path(&target.to_string()));
        server.worker(&desk, model, &[&machine.amd(128, model, target).option(), "--jobs", "0"])
    });
    for (id, wanted) in
        ids.into_iter().zip([Some("Instinct MI210"), Some("Instinct MI210"), Some("Radeon RX 7800 XT"), None, None])
    {
        let report = server.report(id);
        let (model, tasks) = (&report["environment"]["gpu"], server.tasks(id));
        assert_eq!((culprit(&report), &report["environment"]["driver"]), (commits[2].as_str(), &json!("amdgpu 6.7.0")));
        assert!(wanted.is_none_or(|wanted| model == wanted));
        assert!(tasks.iter().all(|task| !task["result"].as_str().unwrap_or("").contains("125")), "{tasks:?}");
        assert!(
            tasks.iter().all(|task| task["kind"] != "build"
                || task["worker"].as_str().is_none_or(|name| name.starts_with("built-in")))
        );
        assert!(tasks.iter().filter(|task| task["gpu"].is_string() && task["gpu"] != *model).count() <= 1);
    }
}

#[test]
fn a_sick_gpu_gives_no_verdict_and_takes_its_worker_out_and_a_second_ends_the_job() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(2, 4);
    let server = Server::start(&desk.path("service"), &[], &[]);
    let worker = |name: &str, is_sick: bool| {
        let machine = Machine(desk.path(&format!("{name}-machine")));
        machine
            .nvidia(0, "Tesla T4")
            .write("sys/bus/pci/devices/0000:17:00.0/config", if is_sick { [0xff, 0xff] } else { [0xde, 0x10] });
        server.worker(&desk, name, &[&machine.option(), "--jobs", "0"])
    };
    let job = api_job(&desk, &commits[0], "main", json!({ "gpu": "nvidia" }));
    let (_first, id) = (worker("first", true), server.submit(&job));
    let sickness = wait_for("the worker to go sick", || {
        server.workers().into_iter().find_map(|worker| worker["sickness"].as_str().map(str::to_owned))
    });
    assert!(sickness.contains("fallen off the PCI bus"));
    let _second = worker("second", true);
    let report = server.report(id);
    assert!(report["outcome"] == "inconclusive" && report["reason"].as_str().unwrap().contains("two GPUs"), "{report}");
    assert!(report["trials"].as_array().unwrap().iter().all(|trial| trial["verdict"] == "good"));

    let _third = worker("third", false);
    assert_eq!(culprit(&server.report(server.submit(&job))), commits[2]);
}
