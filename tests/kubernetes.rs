//! deploy/kubernetes and `bisectrix launch kubernetes` on a real control plane. The test stands in for the kubelet.

#[path = "support/control_plane.rs"]
mod control_plane;
#[path = "support/launcher.rs"]
mod launcher;
mod support;

use std::collections::BTreeMap;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use control_plane::ControlPlane;
use launcher::{Launcher, QUICK};
use serde_json::{Value, json};
use support::service::{ADMIN, Server, api_job, spawn};
use support::{Desk, Process, bisectrix, culprit, gpus, processes_with, wait_for};

const WORKERS: &str = "--namespace=bisectrix-workers";
const LAUNCHED: &str = "--selector=bisectrix/launcher";

struct Site {
    plane: ControlPlane,
    server: Server,
    token: String,
    /// The process of each pod that has been started.
    containers: BTreeMap<String, Process>,
    desk: Desk,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn container(pod: &Value) -> &Value {
    &pod["spec"]["containers"][0]
}

fn arguments(pod: &Value) -> impl Iterator<Item = &str> {
    container(pod)["args"].as_array().unwrap().iter().map(text)
}

impl Site {
    fn items(&self, options: &str) -> Vec<Value> {
        self.plane.items(&format!("{WORKERS} {options}"))
    }

    fn add_node(&self, name: &str, gpus: u32) {
        let room = json!({ "cpu": 64, "memory": "256Gi", "pods": 100, "nvidia.com/gpu": gpus });
        let taint = (gpus > 0).then(|| json!({ "key": "nvidia.com/gpu", "effect": "NoSchedule" }));
        let node = json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": name, "labels": { "example.org/kind": name } },
            "spec": { "taints": Vec::from_iter(taint) }, "status": { "capacity": room, "allocatable": room } });
        self.desk.write("node.json", node.to_string());
        self.plane.kubectl(&format!("create --filename={}", self.desk.path("node.json").display()));
    }

    fn store_token(&self, secret: &str, token: &str) {
        self.plane.script(&format!(
            "echo {token} | kubectl {WORKERS} create secret generic {secret} --from-file=token=/dev/stdin"
        ));
    }

    /// The launcher as its manifest starts it, with its own service account. The NVIDIA pool is made privileged.
    fn launch_command(&self, options: &[&str]) -> Command {
        let pod = &self.items("pods --selector=app=launcher")[0];
        let pools = self.plane.kubectl(&format!(
            "{WORKERS} get configmap {} -o json",
            text(&pod["spec"]["volumes"][0]["configMap"]["name"])
        ));
        let pools: Value = serde_json::from_str(&pools).unwrap();
        self.desk.write("pools.toml", text(&pools["data"]["pools.toml"]).replace("#container.", "container."));
        let account =
            self.plane.kubectl(&format!("{WORKERS} create token {}", text(&pod["spec"]["serviceAccountName"])));
        let mut command = self.desk.command(&[]);
        command.args(arguments(pod).map(|argument| argument.replace("/etc/bisectrix/", ""))).args(QUICK).args(options);
        command.env("BISECTRIX_URL", &self.server.url).env("BISECTRIX_TOKEN", &self.token);
        self.plane.authorize(&mut command, account.trim());
        command
    }

    /// The variables that a pod takes from Secrets, which must exist.
    fn secrets_of(&self, pod: &Value) -> Vec<(String, String)> {
        let namespace = text(&pod["metadata"]["namespace"]);
        let read = |variable: &Value| {
            let source = variable["valueFrom"].get("secretKeyRef")?;
            let selector = format!("--field-selector=metadata.name={}", text(&source["name"]));
            let secret = &self.plane.items(&format!("--namespace={namespace} secrets {selector}"))[0];
            let value = BASE64_STANDARD.decode(text(&secret["data"][text(&source["key"])])).unwrap();
            Some((text(&variable["name"]).to_owned(), String::from_utf8(value).unwrap()))
        };
        container(pod)["env"].as_array().unwrap().iter().filter_map(read).collect()
    }

    fn start_container(&self, name: &str, pod: &Value) -> Process {
        let mut command = bisectrix(&self.desk.path(name));
        command.envs(self.secrets_of(pod));
        let machine = gpus::Machine(self.desk.path(&format!("{name}-machine")));
        if container(pod)["resources"]["limits"]["nvidia.com/gpu"] == "1" {
            machine.nvidia(0, "NVIDIA H100");
        }
        spawn(command.args(arguments(pod)).arg(machine.option()), &self.desk.path(&format!("{name}.log")))
    }

    /// Starts the launched pods that have been given a node, and reports those that have ended.
    fn be_the_kubelet(&mut self) {
        for pod in self.items(&format!("pods {LAUNCHED} --field-selector=spec.nodeName!=")) {
            let name = text(&pod["metadata"]["name"]);
            let status = match (text(&pod["status"]["phase"]), self.containers.get_mut(name)) {
                ("Pending", None) => {
                    self.containers.insert(name.to_owned(), self.start_container(name, &pod));
                    json!({ "phase": "Running" })
                }
                ("Running", Some(process)) => {
                    let Some(exit) = process.0.try_wait().unwrap() else { continue };
                    let log = std::fs::read_to_string(self.desk.path(&format!("{name}.log"))).unwrap();
                    let ended = json!({ "terminated": { "exitCode": exit.code(), "message": log } });
                    let phase = if exit.success() { "Succeeded" } else { "Failed" };
                    json!({ "phase": phase, "containerStatuses": [{ "name": "worker", "state": ended }] })
                }
                _ => continue,
            };
            self.desk.write("status.json", json!({ "status": status }).to_string());
            let patch = format!("--type=merge --patch-file={}", self.desk.path("status.json").display());
            self.plane.kubectl(&format!("{WORKERS} patch pod {name} --subresource=status {patch}"));
        }
    }

    #[track_caller]
    fn run_pods_until(&mut self, what: &str, is_done: impl Fn(&Self) -> bool) {
        wait_for(what, || {
            self.be_the_kubelet();
            std::thread::sleep(std::time::Duration::from_millis(200));
            is_done(self).then_some(())
        });
    }
}

/// One test, because a control plane is slow to start.
#[test]
fn the_manifests_apply_and_their_launcher_works() {
    let desk = Desk::new();
    let server = Server::start(&desk.path("service"), &["--workers=0"], &[]);
    let plane = ControlPlane::start(&desk.path("plane"));
    let mut site = Site { plane, token: server.token("worker"), server, containers: BTreeMap::new(), desk };
    let commits = site.desk.repo.broken_at(3, 6);
    let job = api_job(&site.desk, &commits[0], "main", json!({ "gpu": "nvidia" }));
    every_workload_gets_a_pod(&site);
    an_nvidia_pool_is_refused_until_it_says_how_its_pods_start(&site);
    the_cap_holds_while_there_is_no_node(&site, &job);
    a_gpu_job_reaches_its_culprit(&mut site, &job, &commits[3]);
    a_pool_has_its_own_settings_and_is_given_up_when_it_fails(&mut site, &job);
}

fn every_workload_gets_a_pod(site: &Site) {
    let (_, steps) = include_str!("../docs/clusters.md").split_once("```sh\nkubectl apply").unwrap();
    site.plane.script(&format!("kubectl apply --warnings-as-errors{}", steps.split_once("```").unwrap().0));
    site.store_token("bisectrix-worker", &site.token);
    site.plane.kubectl(&format!("{WORKERS} scale statefulset worker-nvidia --replicas=1"));
    let pods = wait_for("the pods", || Some(site.plane.items("pods --all-namespaces")).filter(|pods| pods.len() == 4));
    assert!(pods.iter().all(|pod| !site.secrets_of(pod).is_empty()));
    assert!(pods.iter().all(|pod| pod["spec"]["hostUsers"].is_null()));
    let ours: Vec<&Value> = pods.iter().filter(|pod| container(pod)["image"] == "bisectrix").collect();
    assert_eq!(ours.len(), 3);
    for pod in ours {
        let ran = site.desk.call(&arguments(pod).chain(["--help"]).collect::<Vec<_>>());
        assert_eq!(ran.status, 0, "{}", ran.stderr);
    }
    for (request, answer) in [("list secrets", "no"), ("create pods", "no"), ("create jobs", "yes")] {
        let ask = |namespace| {
            let account = "--as=system:serviceaccount:bisectrix-workers:launcher";
            site.plane.try_kubectl(&format!("{namespace} auth can-i {request} {account}")).stdout
        };
        assert_eq!([ask(WORKERS).trim(), ask("--namespace=bisectrix").trim()], [answer, "no"], "{request}");
    }
}

fn an_nvidia_pool_is_refused_until_it_says_how_its_pods_start(site: &Site) {
    let mut command = site.launch_command(&[]);
    let pools = r#"pools = [
        { name = "silent", gpu = "nvidia" },
        { name = "slice", gpu = "any", resource = "nvidia.com/mig-1g.10gb" },
        { name = "trusting", gpu = "nvidia", worker = ["--no-sandbox"] },
        { name = "insistent", gpu = "nvidia", pod.hostUsers = false },
        { name = "amd", gpu = "amd" },
    ]"#;
    site.desk.write("pools.toml", pools);
    let log = Launcher::start(&site.desk, &mut command).log();
    let refused: Vec<&str> = log.lines().filter_map(|line| line.split("refuses the pool `").nth(1)).collect();
    assert_eq!(refused.iter().map(|line| line.split('`').next().unwrap()).collect::<Vec<_>>(), ["silent", "slice"]);
    assert!(refused[0].contains("container.securityContext.privileged = true"), "{log}");
}

fn the_cap_holds_while_there_is_no_node(site: &Site, job: &Value) {
    let jobs = [(); 5].map(|()| site.server.submit(job));
    let mut first = Launcher::start(&site.desk, &mut site.launch_command(&[]));
    first.says("waits to start: Unschedulable");
    wait_for("four workers", || (site.items("jobs").len() == 4).then_some(()));
    drop(first);
    let mut second = Launcher::start(&site.desk, &mut site.launch_command(&[]));
    second.says("waits to start");
    assert_eq!(site.items("jobs").len(), 4);
    for id in jobs {
        site.server.post(&format!("/api/v1/jobs/{id}/cancel"), ADMIN, &json!({}));
    }
    wait_for("them to be withdrawn", || site.items(&format!("jobs,pods {LAUNCHED}")).is_empty().then_some(()));
}

fn a_gpu_job_reaches_its_culprit(site: &mut Site, job: &Value, first_bad: &str) {
    site.add_node("plain", 0);
    site.add_node("gpu", 1);
    let _launcher = Launcher::start(&site.desk, &mut site.launch_command(&[]));
    let id = site.server.submit(job);
    site.run_pods_until("the report", |site| {
        assert_eq!(processes_with(&site.token), 0);
        site.server.job(id)["state"] == "finished"
    });
    assert_eq!(culprit(&site.server.report(id)), first_bad);
    site.run_pods_until("the workers to leave", |site| {
        site.items("jobs").iter().all(|job| job["status"]["succeeded"] == 1)
    });

    let pods = site.items(&format!("pods {LAUNCHED}"));
    let kinds = [
        ("bisectrix-cpu", "plain", json!([false, "Unmasked", null])),
        ("bisectrix-nvidia", "gpu", json!([null, null, true])),
    ];
    for (pool, node, room) in kinds {
        let pod = pods.iter().find(|pod| text(&pod["metadata"]["name"]).starts_with(pool)).unwrap();
        assert_eq!((text(&pod["spec"]["nodeName"]), &pod["spec"]["activeDeadlineSeconds"]), (node, &json!(14_400)));
        let context = &container(pod)["securityContext"];
        assert_eq!(json!([pod["spec"]["hostUsers"], context["procMount"], context["privileged"]]), room);
    }
    assert!(!json!(site.items("jobs,pods")).to_string().contains(&site.token));
}

fn a_pool_has_its_own_settings_and_is_given_up_when_it_fails(site: &mut Site, job: &Value) {
    site.store_token("stale", "a-token-of-another-server");
    let mut command = site.launch_command(&["--name=stale", "--secret=stale", "--attempts=1"]);
    let pool = r#"[[pools]]
        name = "own"
        worker = ["--no-sandbox", "--env=A=$(B)"]
        container.resources.limits.cpu = 3
        pod.nodeSelector = { "example.org/kind" = "gpu" }
        pod.tolerations = [{ operator = "Exists" }]"#;
    site.desk.write("pools.toml", pool);
    let launcher = Launcher::start(&site.desk, &mut command);
    site.server.submit(job);
    site.run_pods_until("the launcher to give up", |_| launcher.log().contains("giving up"));
    assert!(launcher.log().contains("the token is unknown or revoked"));
    std::thread::sleep(std::time::Duration::from_secs(2));
    let [pod] = site.items("pods --selector=bisectrix/launcher=stale").try_into().unwrap();
    assert_eq!([&pod["spec"]["nodeName"], &container(&pod)["resources"]["limits"]["cpu"]], ["gpu", "3"]);
    assert!(pod["spec"]["hostUsers"].is_null() && arguments(&pod).any(|argument| argument == "--env=A=$$(B)"));
}
