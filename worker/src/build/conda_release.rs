//! Chooses among conda-forge's builds of a release, which may differ by the processor and the GPU driver they need.

use bisectrix_conda::{Solution, Target, Unsolvable};

use super::error::{BuildResult, unbuildable};
use super::maker::Maker;
use crate::source::conda;

/// The worker that installs may not be the one that runs, so the driver is assumed. Every one since 525 runs CUDA 12.
const ASSUMED_CUDA: &str = "12.9";
const ANY_CUDA: &str = "999";

/// The build that runs on the most machines, and for a job on an NVIDIA GPU, uses it.
pub async fn solve(maker: &Maker<'_>, package: &str, version: &str) -> BuildResult<Solution> {
    let variable = "CONDA_OVERRIDE_CUDA";
    let stated = maker.toolchain.recipe.env.get(variable).or(maker.worker.sandbox.settings.env.get(variable));
    let is_on_nvidia = maker.job.gpu.as_ref().is_some_and(|gpu| gpu.starts_with("nvidia"));
    let first = is_on_nvidia.then_some(ASSUMED_CUDA);
    let (conda, _entry) = conda::open(maker.worker).await?;
    let mut first_error = None;
    for (cuda, has_own_processor) in [(first, false), (Some(ASSUMED_CUDA), true), (Some(ANY_CUDA), true)] {
        let cuda = stated.map(String::as_str).or(cuda).filter(|version| !version.is_empty()).map(str::to_owned);
        let target = Target { cuda, has_own_processor, ..Target::default() };
        match conda.solve(&[format!("{package} =={version}")], &target).await? {
            Ok(solution) => return Ok(solution),
            Err(Unsolvable(why)) => _ = first_error.get_or_insert(why),
        }
    }
    unbuildable(format!("it cannot be installed: {}", first_error.unwrap_or_default()))
}
