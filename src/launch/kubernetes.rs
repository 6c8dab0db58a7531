//! Workers as Kubernetes Jobs.

use anyhow::{Context, Result, ensure};
use bisectrix_engine::refuse;
use bisectrix_protocol::work::label;
use serde_json::{Value, json};
use tokio::process::Command;

use super::arguments::{self, Launcher};
use super::pools::Pool;
use super::{Placed, Scheduler, State, call, last_words};

const LAUNCHER_LABEL: &str = "bisectrix/launcher";
const WORKER_LABEL: &str = "bisectrix/worker";
/// The image's own user, and that user's home.
const USER: u32 = 10001;
const HOME: &str = "/var/lib/bisectrix";

pub struct Kubernetes {
    launcher: String,
    options: arguments::Kubernetes,
    seconds: u64,
}

impl Kubernetes {
    pub fn new(launcher: &Launcher, options: arguments::Kubernetes) -> Self {
        Kubernetes { launcher: launcher.name.clone(), options, seconds: launcher.time_limit.as_secs() }
    }

    fn kubectl(&self) -> Command {
        let mut kubectl = Command::new("kubectl");
        kubectl.args(self.options.namespace.as_ref().map(|namespace| format!("--namespace={namespace}")));
        kubectl.args(self.options.context.as_ref().map(|context| format!("--context={context}")));
        kubectl
    }

    fn container(&self, name: &str, pool: &Pool) -> Value {
        let arguments = ["worker", "--name", name].into_iter().chain(pool.worker.iter().map(String::as_str));
        let token = json!({ "secretKeyRef": { "name": self.options.secret, "key": "token" } });
        let mut container = json!({
            "name": "worker",
            "image": self.options.image,
            "imagePullPolicy": "IfNotPresent",
            // The kubelet would fill in $(NAME).
            "args": arguments.map(|argument| argument.replace('$', "$$")).collect::<Vec<_>>(),
            "env": [{ "name": "BISECTRIX_TOKEN", "valueFrom": token }],
            "volumeMounts": [{ "name": "home", "mountPath": HOME }],
            "terminationMessagePolicy": "FallbackToLogsOnError",
        });
        if !is_privileged(pool) {
            container["securityContext"] =
                json!({ "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } });
        }
        if let Some(gpu) = gpu_resource(pool) {
            container["resources"]["limits"][gpu] = json!(1);
        }
        if let Some(memory) = pool.memory {
            container["resources"]["limits"]["memory"] = json!(memory.as_u64());
        }
        if let Some(cpus) = pool.cpus {
            container["resources"]["limits"]["cpu"] = json!(cpus);
        }
        container
    }

    fn job(&self, name: &str, pool: &Pool) -> Value {
        let mut container = self.container(name, pool);
        let tolerations =
            gpu_resource(pool).map(|gpu| json!({ "key": gpu, "operator": "Exists", "effect": "NoSchedule" }));
        let mut pod = json!({
            "restartPolicy": "Never",
            // A Job's own deadline would count the time spent waiting for a node.
            "activeDeadlineSeconds": self.seconds,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            // The pod's own first process then reaps what a killed sandbox leaves.
            "shareProcessNamespace": true,
            "securityContext": { "runAsNonRoot": true, "runAsUser": USER, "runAsGroup": USER },
            "tolerations": Vec::from_iter(tolerations),
            "volumes": [{ "name": "home", "emptyDir": {} }],
        });
        if needs_a_user_namespace(pool) {
            // The sandbox makes namespaces and mounts its own /proc, which a container's defaults forbid.
            let unconfined = json!({ "type": "Unconfined" });
            let room = json!({ "procMount": "Unmasked", "seccompProfile": unconfined, "appArmorProfile": unconfined });
            merge(&mut container["securityContext"], room);
            pod["hostUsers"] = json!(false);
        }
        merge(&mut container, pool.container.clone().into());
        pod["containers"] = json!([container]);
        merge(&mut pod, pool.pod.clone().into());
        let labels = json!({ LAUNCHER_LABEL: self.launcher, WORKER_LABEL: name });
        json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": { "name": name, "labels": labels },
            "spec": {
                "backoffLimit": 0,
                "ttlSecondsAfterFinished": 600,
                "template": { "metadata": { "labels": labels }, "spec": pod },
            },
        })
    }
}

fn is_privileged(pool: &Pool) -> bool {
    pool.container.get("securityContext").is_some_and(|context| context["privileged"] == true)
}

/// The sandbox needs an unmasked /proc. Kubernetes gives one only to a privileged pod, or to one with a user namespace.
fn needs_a_user_namespace(pool: &Pool) -> bool {
    !is_privileged(pool) && !pool.labels.iter().any(|own| own == label::UNSANDBOXED)
}

/// Each way round this gives something up, so the operator chooses.
fn require_a_pod_that_can_start(pool: &Pool) -> Result<()> {
    let is_nvidia = pool.vendor() == Some("nvidia") || gpu_resource(pool).is_some_and(|gpu| gpu.starts_with("nvidia."));
    ensure!(
        !is_nvidia || !needs_a_user_namespace(pool) || pool.pod.get("hostUsers") == Some(&json!(false)),
        "the sandbox needs a pod with a user namespace, and NVIDIA's container toolkit cannot start one. In the file \
         of --pools, give this pool `container.securityContext.privileged = true` if its nodes' GPUs are all its own, \
         `worker = [\"--no-sandbox\"]` if you trust every repro, or `pod.hostUsers = false` if your cluster can start it"
    );
    Ok(())
}

/// The names that the vendors' device plugins use.
fn gpu_resource(pool: &Pool) -> Option<&str> {
    pool.resource.as_deref().or(match pool.vendor() {
        Some("nvidia") => Some("nvidia.com/gpu"),
        Some("amd") => Some("amd.com/gpu"),
        Some("intel") => Some("gpu.intel.com/i915"),
        _ => None,
    })
}

/// Tables merge, lists grow, and anything else is replaced. A JSON merge patch would replace the lists.
fn merge(base: &mut Value, extra: Value) {
    match (base, extra) {
        (Value::Object(base), Value::Object(extra)) => {
            extra.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value))
        }
        (Value::Array(base), Value::Array(extra)) => base.extend(extra),
        (base, extra) => *base = extra,
    }
}

fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    let mut conditions = object["status"]["conditions"].as_array()?.iter();
    conditions.find(|condition| condition["type"] == kind && condition["status"] == status)
}

/// The reason and the message that a status, a condition or a container's state may have.
fn explanation(status: &Value) -> Option<String> {
    let parts: Vec<&str> = ["reason", "message"].iter().filter_map(|key| status[key].as_str()).collect();
    (!parts.is_empty()).then(|| parts.into_iter().map(last_words).collect::<Vec<_>>().join(": "))
}

fn state(name: &str, job: &Value, pod: &Value) -> State {
    let container = &pod["status"]["containerStatuses"][0]["state"];
    if condition(job, "Complete", "True").is_some() {
        return State::Ended { crashed: false, how: "its Job is complete".into() };
    }
    if let Some(failure) = condition(job, "Failed", "True") {
        let cause = [&pod["status"], &container["terminated"], failure].into_iter().find_map(explanation);
        let crashed = !container["terminated"].is_null() && condition(pod, "DisruptionTarget", "True").is_none();
        return State::Ended { crashed, how: format!("its Job failed: {}", cause.unwrap_or_default()) };
    }
    match pod["status"]["phase"].as_str() {
        None => State::Pending(format!("it has no pod; `kubectl describe job {name}` says why")),
        Some("Pending") => {
            let cause = explanation(condition(pod, "PodScheduled", "False").unwrap_or(&container["waiting"]));
            State::Pending(cause.unwrap_or("its pod has not started".into()))
        }
        Some(_) => State::Running,
    }
}

impl Scheduler for Kubernetes {
    const USUAL_GPUS: &[&str] = &["nvidia", "amd", "intel"];

    fn check(&self, pool: &Pool) -> Result<()> {
        if !pool.sbatch.is_empty() {
            refuse!("the pool `{}`: `sbatch` is for Slurm; use `pod` and `container`", pool.name);
        }
        if pool.gpu.is_some() && gpu_resource(pool).is_none() {
            refuse!("the pool `{}`: name the GPU's vendor in `gpu`, or its `resource`", pool.name);
        }
        Ok(())
    }

    async fn list(&self) -> Result<Vec<Placed>> {
        let selector = format!("--selector={LAUNCHER_LABEL}={}", self.launcher);
        let listing = call(self.kubectl().args(["get", "jobs.batch,pods", &selector, "--output=json"]), "").await?;
        let listing: Value = serde_json::from_str(&listing).context("kubectl did not print JSON")?;
        let items = listing["items"].as_array().context("kubectl did not print a list")?;
        let (mut jobs, pods): (Vec<_>, Vec<_>) = items.iter().partition(|item| item["kind"] == "Job");
        jobs.sort_by_key(|job| job["metadata"]["creationTimestamp"].as_str());
        let worker = |job: &Value| {
            let name = job["metadata"]["name"].as_str()?;
            let pod = pods.iter().find(|pod| pod["metadata"]["labels"][WORKER_LABEL] == name);
            Some(Placed { id: name.into(), name: name.into(), state: state(name, job, pod.unwrap_or(&&Value::Null)) })
        };
        Ok(jobs.into_iter().filter_map(worker).collect())
    }

    async fn start(&self, name: &str, pool: &Pool, is_rehearsal: bool) -> Result<()> {
        // It is refused here and not in `check`, so that the other pools go on working.
        require_a_pod_that_can_start(pool)?;
        let mut kubectl = self.kubectl();
        kubectl.args(["create", "--filename=-"]).args(is_rehearsal.then_some("--dry-run=server"));
        call(&mut kubectl, &self.job(name, pool).to_string()).await.map(drop)
    }

    async fn withdraw(&self, worker: &Placed) -> Result<()> {
        let delete = ["delete", "jobs.batch", &worker.id, "--wait=false", "--ignore-not-found"];
        call(self.kubectl().args(delete), "").await.map(drop)
    }
}
