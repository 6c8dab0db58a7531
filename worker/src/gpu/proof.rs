//! Proves a GPU by running a kernel on it from inside the sandbox, as a job would.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use bisectrix_engine::task::Exit;
use futures::future::join_all;

use super::launch::NO_RUNTIME;
use super::{Gpu, test_kernel};
use crate::cache::Access;
use crate::{Log, Worker, environment, files, host};

/// A driver's first start after a boot can take most of a minute.
const TIME_TO_PROVE: Duration = Duration::from_secs(120);
const OPEN_DEVICE: &str = r#"(exec 3<> "$1")"#;

pub enum Proof {
    KernelRan,
    /// The host has only AMD's or Intel's kernel driver, which is enough for packages that bring their own runtime.
    DeviceOpens {
        missing: String,
    },
}

impl fmt::Display for Proof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Proof::KernelRan => write!(f, "a test kernel ran in the sandbox"),
            Proof::DeviceOpens { missing } => write!(
                f,
                "it opens in the sandbox, but no kernel was run, and jobs must bring their own runtime ({missing})"
            ),
        }
    }
}

impl Worker {
    /// Proves the GPUs that are `wanted`, and forgets all the others. Returns why each one that failed did.
    pub async fn keep_proved_gpus(&mut self, wanted: impl Fn(&Gpu) -> bool) -> Vec<String> {
        let mut gpus = std::mem::take(&mut self.gpus.all);
        gpus.retain(wanted);
        let proofs = join_all(gpus.iter().map(|gpu| self.prove_when_free(gpu))).await;
        let mut failures = Vec::new();
        for (gpu, proof) in gpus.into_iter().zip(proofs) {
            match proof {
                Ok(proof) => {
                    tracing::info!("GPU {gpu}: {proof}");
                    self.gpus.all.push(gpu);
                }
                Err(error) => failures.push(format!("GPU {gpu} cannot be used: {error:#}")),
            }
        }
        failures
    }

    pub(crate) async fn prove_when_free(&self, gpu: &Gpu) -> Result<Proof> {
        let _held = self.cache.lock(&gpu.lock_name(), Access::Exclusive).await?;
        self.prove(gpu).await
    }

    /// The caller holds the GPU.
    pub(crate) async fn prove(&self, gpu: &Gpu) -> Result<Proof> {
        let scratch = self.cache.scratch().await?;
        let mut command = self.sandbox.command(scratch.path(), rand::random())?;
        environment::add_gpu(self, &mut command, Some(gpu)).await?;
        let (work, kernel) = (scratch.path().join("work"), test_kernel::source(gpu.vendor, test_kernel::RIGHT_FACTOR));
        files::write_folder(&work, [("kernel", kernel)], command.user)?;
        command.folder = command.writable("PWD", &work, "work")?;
        let ended = command.run(test_kernel::SCRIPT, &["kernel".into()], TIME_TO_PROVE, &Log::discard()).await?;
        let said = host::last_lines(&ended.stderr, 3).trim_start_matches("error: ").to_owned();
        let has_no_runtime = ended.exit == Exit::Code(NO_RUNTIME.into());
        if has_no_runtime && gpu.vendor != "nvidia" {
            let own = gpu.devices.first().ok_or_else(|| anyhow!("it has no device"))?;
            let device = self.sandbox.seen_at(&own.host, &own.inside).display().to_string();
            let opened = command.run(OPEN_DEVICE, &[device], TIME_TO_PROVE, &Log::discard()).await?;
            ensure!(opened.exit == Exit::SUCCESS, "{}{}", host::last_lines(&opened.stderr, 1), cure(gpu, false));
            return Ok(Proof::DeviceOpens { missing: said });
        }
        if ended.exit != Exit::SUCCESS {
            let why = if said.is_empty() { format!("it {}", ended.exit) } else { said };
            bail!("a test kernel does not run in the sandbox: {why}{}", cure(gpu, has_no_runtime));
        }
        ensure!(ended.stdout == test_kernel::right_output(), "a test kernel gives wrong values");
        Ok(Proof::KernelRan)
    }
}

fn cure(gpu: &Gpu, has_no_runtime: bool) -> &'static str {
    let lacks = |node: &str| !gpu.devices.iter().any(|device| device.inside.ends_with(node));
    match gpu.vendor {
        "nvidia" if has_no_runtime => {
            "; install the driver's libcuda, or show it with --mount FOLDER --env LD_LIBRARY_PATH=FOLDER"
        }
        "nvidia" if lacks("nvidia-uvm") && lacks("dxg") => {
            "; /dev/nvidia-uvm is missing, so run `nvidia-modprobe -u -c=0` as root"
        }
        "nvidia" => "; see whether nvidia-smi works, and whether another program holds the GPU",
        _ => "; the user needs the groups of /dev/dri and /dev/kfd, and a runtime that supports the GPU",
    }
}
