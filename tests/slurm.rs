//! `bisectrix launch slurm` on a real cluster of one node, whose GPU is a stand-in.

#[path = "support/launcher.rs"]
mod launcher;
mod support;

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Duration;

use launcher::{Launcher, QUICK};
use nix::sys::stat::{Mode, SFlag, makedev, mknod};
use serde_json::{Value, json};
use support::service::{ADMIN, Server, api_job, spawn};
use support::{Desk, Process, RUN, Ran, culprit, gpus, processes_with, reserved_port, wait_for};

/// The daemons and their jobs all end with the first process of their namespace.
const DAEMONS: &str = r#"
hostname localhost
munged --foreground --force --key-file=munge.key --socket="$PWD/munge.socket" --pid-file=munge.pid --seed-file=munge.seed &
until [ -S munge.socket ]; do sleep 0.1; done
slurmctld -D &
slurmd -D &
wait
"#;

struct Cluster {
    _daemons: Process,
    server: Server,
    token: String,
    desk: Desk,
}

impl Cluster {
    fn start() -> Self {
        assert!(nix::unistd::geteuid().is_root(), "slurmd needs root");
        let desk = Desk::new();
        let server = Server::start(&desk.path("service"), &["--workers=0", "--lease=1h"], &[]);
        let (controller, node) = (reserved_port(), reserved_port());
        let folder = desk.path("slurm").display().to_string();
        let settings = format!(
            "ClusterName=test
            SlurmctldHost=localhost
            SlurmctldPort={controller}
            SlurmdPort={node}
            CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
            AuthInfo=socket={folder}/munge.socket
            StateSaveLocation={folder}/state
            SlurmdSpoolDir={folder}/spool
            SlurmctldPidFile={folder}/slurmctld.pid
            SlurmdPidFile={folder}/slurmd.pid
            ProctrackType=proctrack/linuxproc
            SelectType=select/cons_tres
            SelectTypeParameters=CR_CPU
            SchedulerParameters=batch_sched_delay=0,sched_interval=1
            SlurmdParameters=config_overrides
            PreemptType=preempt/partition_prio
            PreemptMode=CANCEL
            GresTypes=gpu
            NodeName=localhost CPUs=4 RealMemory=4000 Gres=gpu:fake:1
            PartitionName=open Nodes=localhost Default=YES
            PartitionName=urgent Nodes=localhost PriorityTier=2
            PartitionName=closed Nodes=localhost State=DOWN\n"
        );
        desk.write("slurm/slurm.conf", settings);
        desk.write("slurm/gres.conf", format!("Name=gpu Type=fake File={folder}/gpu0\n"));
        mknod(&desk.path("slurm/gpu0"), SFlag::S_IFCHR, Mode::S_IRWXU, makedev(1, 3)).unwrap();
        desk.write("slurm/munge.key", rand::random::<[u8; 32]>());
        std::fs::set_permissions(desk.path("slurm/munge.key"), PermissionsExt::from_mode(0o600)).unwrap();
        let mut daemons = Command::new("unshare");
        daemons.args(["--uts", "--pid", "--mount-proc", "--kill-child", "sh", "-c", DAEMONS]).current_dir(&folder);
        let daemons = spawn(daemons.env("SLURM_CONF", desk.path("slurm/slurm.conf")), &desk.path("slurm/log"));

        let cluster = Cluster { _daemons: daemons, token: server.token("worker"), server, desk };
        wait_for("the node", || cluster.try_call("sinfo --noheader --format=%T").stdout.contains("idle").then_some(()));
        cluster
    }

    fn try_call(&self, line: &str) -> Ran {
        let words: Vec<&str> = line.split(' ').collect();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).env("SLURM_CONF", self.desk.path("slurm/slurm.conf")).output().unwrap().into()
    }

    #[track_caller]
    fn call(&self, line: &str) -> String {
        let ran = self.try_call(line);
        assert_eq!(ran.status, 0, "{line}: {}", ran.stderr);
        ran.stdout
    }

    /// One field of each job in these states.
    fn jobs(&self, states: &str, field: &str) -> Vec<String> {
        let listing = self.call(&format!("squeue --noheader --sort=i --states={states} --format={field}"));
        listing.lines().map(str::to_owned).collect()
    }

    fn launch_command(&self, options: &[&str]) -> Command {
        let mut command = self.desk.command(&["launch", "slurm", "--server", &self.server.url]);
        command.args(QUICK).args(options).env("BISECTRIX_TOKEN", &self.token).env("TMPDIR", self.desk.path("node"));
        command.env("SLURM_CONF", self.desk.path("slurm/slurm.conf"));
        command
    }

    fn launch(&self, options: &[&str]) -> Launcher {
        Launcher::start(&self.desk, &mut self.launch_command(options))
    }

    fn submit(&self, good: &str, keys: Value) -> i64 {
        self.server.submit(&api_job(&self.desk, good, "main", keys))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        eprintln!("{}", std::fs::read_to_string(self.desk.path("slurm/log")).unwrap());
    }
}

#[test]
fn a_gpu_job_reaches_its_culprit_through_preemptions_and_then_its_workers_leave() {
    let cluster = Cluster::start();
    let (desk, server) = (&cluster.desk, &cluster.server);
    let commits = desk.repo.broken_at(3, 6);
    let machine = gpus::Machine(desk.path("machine"));
    machine.nvidia(0, "NVIDIA H100").nvidia(1, "NVIDIA A100");
    desk.write("the gate/closed", "");
    desk.write(
        "pools.toml",
        "pools = [{ name = 'cpu' }, { name = 'h100', gpu = 'nvidia', resource = 'gpu:fake', cpus = 2, memory = '1GiB' }]",
    );
    let gate = desk.path("the gate").display().to_string();
    let _launcher =
        cluster.launch(&["--pools=pools.toml", "--time-limit=90m", "--", &machine.option(), "--mount", &gate]);
    assert!(cluster.jobs("all", "%i").is_empty());

    let run = format!("while [ -e '{gate}/closed' ]; do sleep 0.0861; done; {RUN}");
    let id = cluster.submit(&commits[0], json!({ "gpu": "nvidia", "toolchain": { "run": run } }));
    // Both ends may be queued, and which of them the next worker takes depends on how long their builds took.
    let leased_run = || server.tasks(id).into_iter().find(|task| task["kind"] == "run" && task["state"] == "leased");
    for attempt in 1..=2 {
        let task = wait_for("a run", leased_run);
        wait_for("its process", || (processes_with("sleep 0.0861") > 0).then_some(()));
        let name = task["worker"].as_str().unwrap();
        let job = cluster.call(&format!("squeue --noheader --name={name} --format=%i")).trim().to_owned();
        let shown = cluster.call(&format!("scontrol show job {job}"));
        for request in ["gpu:fake:1", "CPUs/Task=2", "MinMemoryNode=1G", "TimeLimit=01:30:00"] {
            assert!(shown.contains(request), "{shown}");
        }
        let script = cluster.call(&format!("scontrol write batch_script {job} -"));
        assert!(!(shown + &script).contains(&cluster.token) && processes_with(&cluster.token) == 0);

        // The lease lasts an hour, so only a worker that hands the task back lets it move.
        match attempt {
            1 => cluster.call(&format!("scancel {job}")),
            _ => cluster.call("sbatch --partition=urgent --gres=gpu:1 --output=/dev/null --wrap=true"),
        };
        let is_moved = |now: &Value| now["id"] == task["id"] && *now != task;
        let task = wait_for("the task to move", || server.tasks(id).into_iter().find(is_moved));
        assert!(task["result"].is_null(), "the killed run was reported: {task}");
    }
    std::fs::remove_file(desk.path("the gate/closed")).unwrap();
    let report = server.report(id);
    assert_eq!(culprit(&report), commits[3]);
    assert!(report["environment"]["gpu"].as_str().unwrap().contains("H100"), "{report}");
    assert!(report["trials"].as_array().unwrap().iter().all(|trial| trial["verdict"] != "other"), "{report}");

    wait_for("the workers to leave", || cluster.jobs("pending,running,completing", "%i").is_empty().then_some(()));
    assert_eq!((cluster.jobs("preempted", "%i").len(), cluster.jobs("failed", "%i").len()), (1, 0));
    assert_eq!(
        cluster.jobs("all", "%j|%b")[0].split_once('|').map(|(name, gres)| (&name[..13], gres)),
        Some(("bisectrix-cpu", "N/A"))
    );
}

#[test]
fn the_cap_outlasts_a_restart_and_unwanted_workers_are_withdrawn() {
    let cluster = Cluster::start();
    let refused: Ran = cluster.launch_command(&["--sbatch=--partition=absent"]).output().unwrap().into();
    assert!(refused.status == 3 && refused.stderr.contains("invalid partition"), "{}", refused.stderr);

    cluster.call("sbatch --partition=closed --job-name=bisectrix-notes --wrap=true");
    let jobs = [(); 3].map(|()| cluster.submit("main", json!({})));
    let options = ["--max-workers=2", "--sbatch=--partition=closed"];
    let mut first = cluster.launch(&options);
    first.says("waits to start: PartitionDown");
    wait_for("two workers", || (cluster.jobs("pending", "%i").len() == 3).then_some(()));
    drop(first);
    let mut second = cluster.launch(&options);
    second.says("waits to start");
    assert_eq!(cluster.jobs("all", "%i").len(), 3);

    for id in jobs {
        cluster.server.post(&format!("/api/v1/jobs/{id}/cancel"), ADMIN, &json!({}));
    }
    wait_for("them to be withdrawn", || (cluster.jobs("pending", "%j") == ["bisectrix-notes"]).then_some(()));
}

#[test]
fn workers_that_fail_or_lack_the_gpu_are_not_started_for_ever() {
    let cluster = Cluster::start();
    let commits = cluster.desk.repo.broken_at(1, 3);
    cluster.desk.write("worker.token", format!("{}\n", cluster.token));
    cluster.submit(&commits[0], json!({ "gpu": "amd" }));
    for (name, option, cause, pool) in [
        ("broken", "--mount=/absent", "--mount /absent: there is no such file", "`cpu`"),
        ("bare", "--gpus=none", r#"joined without ["gpu=amd"]"#, "`gpu`"),
    ] {
        let mut command =
            cluster.launch_command(&["--name", name, "--attempts=2", "--token-file=worker.token", "--", option]);
        let mut launcher = Launcher::start(&cluster.desk, command.env_remove("BISECTRIX_TOKEN"));
        launcher.says(cause);
        launcher.says(&format!("giving up on the pool {pool}"));
        launcher.says("giving up on the pool `gpu`");
        std::thread::sleep(Duration::from_secs(3));
        let names = cluster.jobs("all", "%j");
        assert_eq!(names.iter().filter(|job| job.starts_with(&format!("{name}-gpu"))).count(), 2, "{names:?}");
    }
}
