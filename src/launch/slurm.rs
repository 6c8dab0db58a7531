//! Workers as Slurm batch jobs.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use bisectrix_engine::refuse;
use tokio::process::Command;

use super::arguments::{self, Launcher};
use super::pools::Pool;
use super::{Placed, Scheduler, State, call, last_words, split_name};
use crate::home::Home;

const LOG_LIFE: Duration = Duration::from_secs(7 * 86_400);

/// Takes the worker's home, which may be empty, and its command. Others can make folders in /tmp too.
const SCRIPT: &str = r#"#!/bin/sh
set -e
export BISECTRIX_HOME="${1:-${TMPDIR:-/tmp}/bisectrix-$(id -u)}"
mkdir -p -m 700 "$BISECTRIX_HOME"
if [ -z "$(find "$BISECTRIX_HOME" -prune -user "$(id -u)")" ]; then
    echo "$BISECTRIX_HOME belongs to another user; choose a folder with --worker-home" >&2
    exit 1
fi
shift
exec "$@"
"#;

pub struct Slurm {
    launcher: String,
    options: arguments::Slurm,
    program: PathBuf,
    logs: PathBuf,
    minutes: u64,
    /// How a worker gets its token. Slurm lists a job's command and script, and not its environment.
    credential: (&'static str, String),
}

impl Slurm {
    pub fn new(launcher: &Launcher, options: arguments::Slurm, token: &str) -> Result<Self> {
        let logs = options.logs.clone().map_or_else(|| Home::find().map(|home| home.data.join("launched")), Ok)?;
        fs::create_dir_all(&logs).with_context(|| format!("cannot create {}", logs.display()))?;
        let credential = match &launcher.token_file {
            Some(file) => ("BISECTRIX_TOKEN_FILE", std::path::absolute(file)?.to_string_lossy().into_owned()),
            None => ("BISECTRIX_TOKEN", token.to_owned()),
        };
        Ok(Slurm {
            launcher: launcher.name.clone(),
            program: options.program.as_ref().map_or_else(std::env::current_exe, |program| Ok(program.into()))?,
            logs: std::path::absolute(logs)?,
            minutes: launcher.time_limit.as_secs().div_ceil(60),
            credential,
            options,
        })
    }

    fn is_own(&self, name: &str) -> bool {
        split_name(name).is_some_and(|(launcher, _)| launcher == self.launcher)
    }

    fn log(&self, name: &str) -> PathBuf {
        self.logs.join(format!("{name}.log"))
    }

    fn delete_old_logs(&self) {
        let is_own = |log: &Path| log.file_name()?.to_str()?.strip_suffix(".log").map(|name| self.is_own(name));
        let age = |log: &Path| log.metadata().ok()?.modified().ok()?.elapsed().ok();
        for log in fs::read_dir(&self.logs).into_iter().flatten().flatten().map(|entry| entry.path()) {
            if is_own(&log) == Some(true) && age(&log) > Some(LOG_LIFE) {
                let _ = fs::remove_file(log);
            }
        }
    }

    fn state(&self, name: &str, state: &str, reason: &str) -> State {
        match state {
            "PENDING" => State::Pending(reason.to_owned()),
            "COMPLETED" | "CANCELLED" | "PREEMPTED" | "TIMEOUT" | "DEADLINE" | "NODE_FAIL" | "BOOT_FAIL" | "FAILED"
            | "OUT_OF_MEMORY" => {
                let log = self.log(name);
                let said = match fs::read(&log) {
                    Ok(bytes) => format!("ends: {}", last_words(&String::from_utf8_lossy(&bytes))),
                    Err(_) => "was not written; the nodes must share the --logs folder".to_owned(),
                };
                let how = format!("Slurm says {state}, and {} {said}", log.display());
                State::Ended { crashed: matches!(state, "FAILED" | "OUT_OF_MEMORY"), how }
            }
            _ => State::Running,
        }
    }
}

/// A command without the variables that would hide jobs from it, or that a worker must not inherit.
fn command(program: &str) -> Command {
    let is_withheld = |name: &str| {
        ["BISECTRIX_", "DATABASE_URL", "AWS_", "SQUEUE_", "SCANCEL_"].iter().any(|start| name.starts_with(start))
    };
    let mut command = Command::new(program);
    command.env_clear().envs(std::env::vars_os().filter(|(name, _)| !name.to_str().is_some_and(is_withheld)));
    command
}

impl Scheduler for Slurm {
    const USUAL_GPUS: &[&str] = &["any"];

    fn check(&self, pool: &Pool) -> Result<()> {
        if !pool.pod.is_empty() || !pool.container.is_empty() {
            refuse!("the pool `{}`: `pod` and `container` are for Kubernetes; use `sbatch`", pool.name);
        }
        // The launcher counts its workers by their names, and one job must be one worker.
        let is_reserved = |option: &&String| {
            let name = option.split('=').next().unwrap_or_default();
            ["--job-name", "--array", "--clusters", "--wait", "--wrap"].contains(&name)
                || ["-J", "-a", "-M", "-W"].iter().any(|short| name.starts_with(short))
        };
        if let Some(option) = self.options.sbatch.iter().chain(&pool.sbatch).find(is_reserved) {
            refuse!("with sbatch's {option} the launcher could not count its workers; remove it");
        }
        Ok(())
    }

    async fn list(&self) -> Result<Vec<Placed>> {
        let options = ["--me", "--all", "--states=all", "--noheader", "--sort=i", "--format=%i|%j|%T|%r"];
        let listing = call(command("squeue").args(options), "").await?;
        let worker = |line: &str| {
            let [id, name, state, reason] = line.splitn(4, '|').collect::<Vec<_>>().try_into().ok()?;
            self.is_own(name).then(|| Placed {
                id: id.into(),
                name: name.into(),
                state: self.state(name, state, reason),
            })
        };
        Ok(listing.lines().filter_map(worker).collect())
    }

    async fn start(&self, name: &str, pool: &Pool, is_rehearsal: bool) -> Result<()> {
        self.delete_old_logs();
        let mut sbatch = command("sbatch");
        sbatch.env(self.credential.0, &self.credential.1).args(is_rehearsal.then_some("--test-only"));
        sbatch.args(["--nodes=1", "--ntasks=1", "--no-requeue", "--export=ALL"]).args([
            format!("--job-name={name}"),
            format!("--time={}", self.minutes),
            format!("--output={}", self.log(name).to_string_lossy().replace('%', "%%")),
        ]);
        sbatch.args(pool.gpu.as_ref().map(|_| format!("--gres={}:1", pool.resource.as_deref().unwrap_or("gpu"))));
        sbatch.args(pool.cpus.map(|cpus| format!("--cpus-per-task={cpus}")));
        sbatch.args(pool.memory.map(|memory| format!("--mem={}M", memory.as_u64().div_ceil(1 << 20))));
        sbatch.args(&self.options.sbatch).args(&pool.sbatch);
        sbatch.args(["/dev/stdin", self.options.worker_home.as_deref().unwrap_or_default()]).arg(&self.program);
        sbatch.args(["worker", "--leave-on-sigcont", "--name", name]).args(&pool.worker);
        call(&mut sbatch, SCRIPT).await.map(drop)
    }

    async fn withdraw(&self, worker: &Placed) -> Result<()> {
        call(command("scancel").args(["--state=PENDING", &worker.id]), "").await.map(drop)
    }
}
