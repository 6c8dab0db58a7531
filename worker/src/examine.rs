//! Tries each thing that jobs need of this machine.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use bisectrix_engine::task::Exit;
use bytesize::ByteSize;

use crate::gpu::Gpu;
use crate::source::conda;
use crate::{Log, Worker, host};

impl Worker {
    /// Each check's name, and what it found or what is wrong.
    pub async fn examine(&self) -> Vec<(&'static str, Result<String>)> {
        let sandbox =
            self.sandbox.bubblewrap.as_ref().map_or("none, by your choice".into(), |path| path.display().to_string());
        let (git, python, conda) = tokio::join!(self.examine_git(), self.examine_python(), self.examine_conda());
        let mut checks = vec![
            ("sandbox", Ok(sandbox)),
            ("platform", Ok(format!("{}, {}", self.platform.system, self.platform.compiler))),
            ("disk", self.examine_disk()),
            ("git", git),
            ("pip", python),
            ("conda-forge", conda),
        ];
        for gpu in &self.gpus.all {
            checks.push(("GPU", self.examine_gpu(gpu).await));
        }
        if self.gpus.all.is_empty() {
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
        let about =
            format!("{}: {} ({}), driver {}", gpu.index, gpu.model, gpu.names().pop().unwrap_or_default(), gpu.driver);
        self.gpus.check_health(gpu).await.map_err(|why| anyhow!("{about}: {why}"))?;
        Ok(about)
    }
}
