//! Lists, solves and installs conda-forge packages, with no conda on the machine.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rattler::install::Installer;
use rattler::package_cache::PackageCache;
use rattler_conda_types::{
    Channel, ChannelConfig, GenericVirtualPackage, MatchSpec, ParseStrictness, RepoDataRecord, Subdir,
};
use rattler_repodata_gateway::{Gateway, RepoData};
use rattler_solve::{SolverImpl, SolverTask, resolvo};
use rattler_virtual_packages::{Archspec, Override, VirtualPackageOverrides, VirtualPackages};

const CHANNEL: &str = "conda-forge";

pub struct Conda {
    gateway: Gateway,
    packages: PathBuf,
}

pub struct Listed {
    pub package: String,
    pub version: String,
    /// Seconds since 1970.
    pub time: Option<i64>,
}

/// The machine and the time that packages are solved for. The default gives the same packages on every worker.
#[derive(Clone, Default)]
pub struct Target {
    /// The newest version of CUDA that the driver runs.
    pub cuda: Option<String>,
    /// Packages may need what this machine's processor has, and not only what all of its architecture have.
    pub has_own_processor: bool,
    /// Leaves out the packages published later. It is in seconds since 1970.
    pub published_by: Option<i64>,
}

/// Packages that can be installed together.
pub struct Solution(Vec<RepoDataRecord>);

/// No set of the channel's packages meets the request. Other errors are the network's or the disk's.
#[derive(Debug)]
pub struct Unsolvable(pub String);

impl Solution {
    /// Each package's name, version and build.
    pub fn packages(&self) -> impl Iterator<Item = (&str, String, &str)> {
        let packages = self.0.iter().map(|record| &record.package_record);
        packages.map(|package| (package.name.as_normalized(), package.version.to_string(), package.build.as_str()))
    }
}

impl Target {
    fn virtual_packages(&self) -> Result<Vec<GenericVirtualPackage>> {
        let baseline = (!self.has_own_processor).then(|| Override::String(std::env::consts::ARCH.into()));
        let mut overrides = VirtualPackageOverrides::default();
        overrides.archspec = baseline;
        // An empty version means no driver, and keeps the machine's own from being asked.
        overrides.cuda = Some(Override::String(self.cuda.clone().unwrap_or_default()));
        let is_kept = |package: &GenericVirtualPackage| {
            ["__unix", "__linux", "__glibc", "__archspec", "__cuda"].contains(&package.name.as_normalized())
        };
        let machine = VirtualPackages::detect(&overrides, None)?;
        // A package may name only a level, such as x86_64_v2, and not each processor that has it.
        let mut older = Vec::new();
        if let Some(Archspec::Microarchitecture(processor)) = &machine.archspec {
            older.extend(processor.ancestors().iter().map(|older| Archspec::Microarchitecture(older.clone()).into()));
        }
        Ok(machine.into_generic_virtual_packages().filter(is_kept).chain(older).collect())
    }
}

impl Conda {
    /// Keeps the channel's index and the unpacked packages under `cache`.
    pub fn new(cache: &Path) -> Self {
        Conda {
            gateway: Gateway::builder().with_cache_dir(cache.join("index")).finish(),
            packages: cache.join("packages"),
        }
    }

    async fn query(&self, specs: &[MatchSpec], recursive: bool) -> Result<Vec<RepoData>> {
        let channel = Channel::from_str(CHANNEL, &ChannelConfig::default_with_root_dir(PathBuf::from("/")))?;
        let platform = Subdir::current().context("conda-forge has no packages for this platform")?;
        let query = self.gateway.query([channel], [platform, Subdir::NoArch], specs.to_vec()).recursive(recursive);
        let found =
            query.execute().await.context("cannot read conda-forge's index; check the network and any proxy")?;
        Ok(found.into_iter().collect())
    }

    /// Every build of these packages.
    pub async fn list(&self, packages: &[String]) -> Result<Vec<Listed>> {
        let found = self.query(&parse(packages)?, false).await?;
        let listed = found.iter().flat_map(RepoData::iter).map(|record| &record.package_record).map(|package| Listed {
            package: package.name.as_normalized().to_owned(),
            version: package.version.to_string(),
            time: package.timestamp.map(|time| time.timestamp()),
        });
        Ok(listed.collect())
    }

    pub async fn solve(&self, specs: &[String], target: &Target) -> Result<Result<Solution, Unsolvable>> {
        let (specs, target) = (parse(specs)?, target.clone());
        let found = self.query(&specs, true).await?;
        let solve = move || {
            let is_out = |record: &&RepoDataRecord| {
                let time = record.package_record.timestamp.map(|time| time.timestamp());
                target.published_by.is_none() || time <= target.published_by
            };
            let available = found.iter().map(|records| records.iter().filter(is_out).collect::<Vec<_>>());
            let virtual_packages = target.virtual_packages()?;
            let solved =
                resolvo::Solver.solve(SolverTask { specs, virtual_packages, ..SolverTask::from_iter(available) });
            Ok(solved.map(|solved| Solution(solved.records)).map_err(|error| Unsolvable(error.to_string())))
        };
        tokio::task::spawn_blocking(solve).await?
    }

    /// Installs into `folder`, for use at the path `seen_at`. No package's own scripts are run.
    pub async fn install(&self, solution: Solution, folder: &Path, seen_at: &Path) -> Result<()> {
        let installer = Installer::new()
            .with_package_cache(PackageCache::new(&self.packages))
            .with_execute_link_scripts(false)
            .with_alternative_target_prefix(seen_at);
        installer.install(folder, solution.0).await.context("cannot install from conda-forge")?;
        Ok(())
    }
}

/// Makes `folder` a prefix with these packages, unless it is one already.
pub async fn ensure_tool(folder: &Path, specs: &[&str], seen_at: &Path) -> Result<()> {
    let (complete, parent) = (folder.join(".complete"), folder.parent().context("a tool needs a folder")?);
    if complete.exists() {
        return Ok(());
    }
    std::fs::create_dir_all(parent).with_context(|| format!("cannot create {}", parent.display()))?;
    let lock = File::create(folder.with_extension("lock"))?;
    let _lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
    if complete.exists() {
        return Ok(());
    }
    if folder.exists() {
        std::fs::remove_dir_all(folder)?;
    }
    let downloads = tempfile::tempdir_in(parent)?;
    let conda = Conda::new(downloads.path());
    let specs: Vec<String> = specs.iter().map(|spec| (*spec).to_owned()).collect();
    let solution = conda.solve(&specs, &Target::default()).await?.map_err(|Unsolvable(why)| anyhow::anyhow!(why))?;
    conda.install(solution, folder, seen_at).await?;
    File::create(complete)?;
    Ok(())
}

fn parse(specs: &[String]) -> Result<Vec<MatchSpec>> {
    let parse = |spec: &String| {
        MatchSpec::from_str(spec, ParseStrictness::Lenient).with_context(|| format!("`{spec}` is not a conda package"))
    };
    specs.iter().map(parse).collect()
}
