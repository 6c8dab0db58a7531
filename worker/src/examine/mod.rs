//! Tries each thing that jobs need of this machine.

mod toolchain;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bisectrix_engine::task::Exit;
use bytesize::ByteSize;

use crate::gpu::Gpu;
use crate::source::conda;
use crate::{Log, Worker, host};

/// A check's name, and what it found or what is wrong.
pub type Finding = (&'static str, Result<String>);

impl Worker {
    pub async fn examine(&self) -> Vec<Finding> {
        let (mut checks, python, conda) =
            tokio::join!(self.examine_offline(), self.examine_python(), self.examine_conda());
        checks.extend([("pip", python), ("conda-forge", conda)]);
        checks.extend(self.examine_gpus().await);
        checks
    }

    /// The checks that need no network.
    pub async fn examine_offline(&self) -> Vec<Finding> {
        let sandbox =
            self.sandbox.bubblewrap.as_ref().map_or("none, by your choice".into(), |path| path.display().to_string());
        vec![
            ("sandbox", Ok(sandbox)),
            ("platform", Ok(format!("{}, {}", self.platform.system, self.platform.compiler))),
            ("disk", self.examine_disk()),
            ("git", self.examine_git().await),
        ]
    }

    pub async fn examine_gpus(&self) -> Vec<Finding> {
        let mut checks: Vec<Finding> = self.gpus.not_found.iter().map(|why| ("GPU", Err(anyhow!("{why}")))).collect();
        for gpu in &self.gpus.all {
            checks.push(("GPU", self.examine_gpu(gpu).await));
        }
        if checks.is_empty() {
            checks.push(("GPU", Ok("none; jobs without `gpu` need none".into())));
        }
        checks
    }

    fn examine_disk(&self) -> Result<String> {
        host::require_free_disk(self.cache.folder())?;
        Ok(format!(
            "{} free in {}",
            ByteSize(host::free_disk_bytes(self.cache.folder())?),
            self.cache.folder().display()
        ))
    }

    async fn examine_git(&self) -> Result<String> {
        let scratch = self.cache.scratch().await?;
        let ended = self
            .sandbox
            .command(scratch.path(), 0)?
            .run("git --version", &[], Duration::from_secs(30), &Log::discard())
            .await?;
        ensure!(ended.exit == Exit::SUCCESS, "there is no git under /usr, where the sandbox can see it; install git");
        Ok(ended.stdout.trim().to_owned())
    }

    async fn examine_python(&self) -> Result<String> {
        let python = self.python().await?;
        ensure!(
            !python.releases(&["pip".into()]).await?.is_empty(),
            "pip's index does not list pip itself; see `pip config list`"
        );
        Ok(format!("Python {} ({}) reaches its package index", python.version, python.interpreter.display()))
    }

    async fn examine_conda(&self) -> Result<String> {
        ensure!(!conda::releases(self, &["zlib".into()]).await?.is_empty(), "it has no packages for this platform");
        Ok("its index can be read".into())
    }

    async fn examine_gpu(&self, gpu: &Gpu) -> Result<String> {
        self.gpus.check_health(gpu).await.map_err(|why| anyhow!("{gpu}: {why}"))?;
        let proof = self.prove_when_free(gpu).await.with_context(|| gpu.to_string())?;
        Ok(format!("{gpu}: {proof}"))
    }
}
