//! Fills one revision's prefix: from packages, from an archive, or by building a commit.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use bisectrix_conda::Solution;
use bisectrix_engine::job::Job;
use bisectrix_engine::task::{Build, COVERAGE_PIN, Exit, Package, TOOLS_PIN};
use bisectrix_engine::toolchain::Toolchain;

use super::error::{BuildResult, unbuildable};
use super::patches::{self, Patches};
use super::{conda_release, prefix_of, tools};
use crate::cache::{Access, Entry, key_of};
use crate::environment::{self, prefix_name};
use crate::sandbox::{Ended, INSIDE, SandboxCommand};
use crate::source::checkout::{self, Checkout};
use crate::source::mirror::Mirror;
use crate::source::{conda, pins, prebuilt};
use crate::{Log, Worker, coverage, files, host};

/// A library without a `build` is its files.
const COPY_FILES: &str = r#"tar --exclude=.git -cf - . | tar -xf - -C "$PREFIX""#;

pub struct Maker<'a> {
    pub worker: &'a Worker,
    pub job: &'a Job,
    pub toolchain: &'a Toolchain,
    pub build: &'a Build,
    /// The build that a library is compiled for.
    pub host: Option<Entry>,
    pub log: &'a Log,
    /// See [`super::family`].
    pub family: String,
}

pub struct Ingredients {
    pub method: Method,
    pub packages: BTreeMap<String, Package>,
}

pub enum Method {
    /// With the recipe's tools, if it has any.
    Commit(Option<Solution>),
    Conda(Solution),
    Wheels,
    /// Its address, which may end in `#sha256=SUM`.
    Archive(String),
    /// A library's release, which `setup` fetches for itself.
    Nothing,
}

pub struct Made {
    /// It is a commit that someone else had built already.
    pub prebuilt: bool,
}

impl Maker<'_> {
    pub async fn solve(&self) -> BuildResult<Ingredients> {
        let (recipe, version) = (&self.toolchain.recipe, &self.build.revision);
        let without_packages = |method| Ok(Ingredients { method, packages: BTreeMap::new() });
        let Some(package) = &self.build.package else { return self.solve_tools().await };
        if recipe.library.is_some() {
            return without_packages(Method::Nothing);
        }
        if recipe.is_archive(package) {
            return without_packages(Method::Archive(package.clone()));
        }
        if recipe.conda.is_some() {
            let solution = conda_release::solve(self, package, version).await?;
            return Ok(Ingredients { packages: packages_of(&solution), method: Method::Conda(solution) });
        }
        Ok(Ingredients { method: Method::Wheels, packages: self.worker.python().await?.solve(package, version).await? })
    }

    async fn solve_tools(&self) -> BuildResult<Ingredients> {
        let (recipe, commit) = (&self.toolchain.recipe, self.build.pins.get(TOOLS_PIN).unwrap_or(&self.build.revision));
        let (Some(specs @ [_, ..]), Some(url)) = (recipe.tools.as_deref(), &recipe.git) else {
            return Ok(Ingredients { method: Method::Commit(None), packages: BTreeMap::new() });
        };
        let mirror = Mirror::open(&self.worker.cache, url).await?;
        mirror.require(commit, self.log).await?;
        let solution = tools::solve(self.worker, specs, mirror.objects().commit_time(commit).await?).await?;
        Ok(Ingredients { packages: packages_of(&solution), method: Method::Commit(Some(solution)) })
    }

    /// Where the sandbox has the prefix.
    fn inside(&self) -> PathBuf {
        Path::new(INSIDE).join(prefix_name(&self.toolchain.name))
    }

    pub async fn make(&self, Ingredients { method, packages }: Ingredients, prefix: &Path) -> BuildResult<Made> {
        for (name, package) in &packages {
            self.log.line(format_args!("{name} {} ({})", package.version, package.build));
        }
        match method {
            Method::Conda(solution) => {
                let seen_at = self.worker.sandbox.seen_at(prefix, &self.inside());
                conda::install(self.worker, solution, prefix, &seen_at).await?;
            }
            Method::Wheels => self.worker.python().await?.install(&packages, prefix, self.log).await?,
            Method::Archive(url) => {
                let scratch = self.worker.cache.scratch().await?;
                if !self.unpack(&url, &mut self.command(scratch.path(), prefix)?, scratch.path(), prefix).await? {
                    return unbuildable("its archive is missing or damaged");
                }
            }
            Method::Nothing => {}
            Method::Commit(tools) => return self.make_commit(tools, prefix).await,
        }
        Ok(Made { prebuilt: false })
    }

    fn command(&self, scratch: &Path, prefix: &Path) -> Result<SandboxCommand<'_>> {
        // One user for the whole family, since `$CACHE` and work trees outlive a build.
        let mut command = self.worker.sandbox.command(scratch, u32::from_str_radix(&self.family[..8], 16)?)?;
        command.network = true;
        command.writable("PREFIX", prefix, &prefix_name(&self.toolchain.name))?;
        Ok(command)
    }

    async fn make_commit(&self, tools: Option<Solution>, prefix: &Path) -> BuildResult<Made> {
        let Maker { worker, toolchain, build, .. } = *self;
        let scratch = worker.cache.scratch().await?;
        let mut command = self.command(scratch.path(), prefix)?;
        let url = toolchain.recipe.git.as_ref().context("the toolchain has no `git`")?;
        if build.pins.is_empty() && self.unpack_prebuilt(url, &mut command, scratch.path(), prefix).await? {
            return Ok(Made { prebuilt: true });
        }
        let script = match &toolchain.recipe.build {
            Some(script) => script,
            None if toolchain.recipe.library.is_some() => COPY_FILES,
            None => return unbuildable("it has no prebuilt archive, and the toolchain has no `build`"),
        };
        let patches = Patches::of(build, &worker.cache, url, self.log).await?;
        let has_patches = patches.mount(&mut command, scratch.path())?;
        let checkout = Checkout::gather(&worker.cache, url, &build.revision, &patches.pins, self.log).await?;

        // A foreign commit gets its `$CACHE` and its work tree in its scratch folder, so that it leaves no trace.
        let (mut shared_cache, mut tree) = (None, None);
        if !build.foreign {
            shared_cache = Some(worker.cache.lock(&format!("shared-{}", self.family), Access::Shared).await?);
            if !build.fresh {
                tree = Some(self.idle_tree(tools.as_ref()).await?);
            } else if toolchain.recipe.incremental == Some(true) && build.pins.is_empty() {
                tree = self.first_tree(tools.as_ref()).await?;
            }
        }
        let folder_of = |entry: &Option<Entry>| entry.as_ref().map_or(scratch.path(), |entry| &entry.path).to_owned();
        command.writable("CACHE", &folder_of(&shared_cache).join("cache"), "cache")?;
        command.folder = command.writable("PWD", &folder_of(&tree).join("source"), "source")?;
        command.env.insert("JOBS".into(), host::cores().to_string());
        let is_instrumented = build.pins.contains_key(COVERAGE_PIN);
        command.env.extend(is_instrumented.then(|| ("COVERAGE".into(), "1".into())));
        if let Some((entry, (_, host))) = self.host.as_ref().zip(self.job.host()) {
            command.read_only("HOST", &prefix_of(entry), &prefix_name(&host.name));
        }
        environment::add_helpers(&mut command, &[toolchain], scratch.path())?;
        let has_tools = tools.is_some();
        if let Some(tools) = tools {
            tools::add(worker, tools, &mut command, prefix, &self.inside()).await?;
        }
        environment::add_environment(worker, &mut command, toolchain, "PREFIX").await?;

        let compiled = self.check_out_and_compile(&mut command, &checkout, has_patches, script).await;
        if let Some(shared_cache) = &shared_cache {
            shared_cache.complete(format!("{} $CACHE", toolchain.name), None).await?;
        }
        compiled?;
        if is_instrumented {
            self.run_step(&command, coverage::KEEP_NOTES, &[coverage::EXIT_ON_SIGNAL.to_owned()]).await?;
        }
        if has_tools {
            self.run_step(&command, tools::KEEP_LIBRARIES, &[]).await?;
            tools::remove(prefix).await?;
        }
        // A tree is kept only after a build that worked, so that one failure cannot spoil the next.
        if let Some(tree) = tree {
            tree.complete(format!("{} work tree", toolchain.name), None).await?;
        }
        Ok(Made { prebuilt: false })
    }

    async fn check_out_and_compile(
        &self,
        command: &mut SandboxCommand<'_>,
        checkout: &Checkout,
        has_patches: bool,
        script: &str,
    ) -> BuildResult<()> {
        let repositories = checkout.mount(command);
        let Build { revision, pins, .. } = self.build;
        let overrides = pins::overrides(checkout.mirror(), &self.toolchain.recipe, revision, pins).await?;
        if !has_patches && overrides.is_empty() {
            // One sandbox does for both, since a second would show in the time of a quick build.
            let both =
                r#"checkout=$1 build=$2; shift 2; /bin/sh -c "$checkout" sh "$@" && exec /bin/sh -c "$build" sh"#;
            let arguments = [vec![checkout::SCRIPT.to_owned(), script.to_owned()], repositories].concat();
            return self.run_step(command, both, &arguments).await;
        }
        self.run_step(command, checkout::SCRIPT, &repositories).await?;
        if has_patches {
            self.run_step(command, patches::APPLY, &[]).await?;
        }
        for (pin, revision) in overrides {
            command.env.insert("PIN".into(), revision.clone());
            self.run_step(command, &pin.r#override, &[]).await?;
            command.env.remove("PIN");
        }
        self.run_step(command, script, &[]).await
    }

    async fn run_step(&self, command: &SandboxCommand<'_>, script: &str, arguments: &[String]) -> BuildResult<()> {
        let limit = self.build.limit_seconds.filter(|&limit| limit < self.job.budget_seconds);
        let timeout = Duration::from_secs_f64(limit.unwrap_or(self.job.budget_seconds));
        let ended = command.run(script, arguments, timeout, self.log).await?;
        match (ended.exit, limit) {
            (Exit::SUCCESS, _) => Ok(()),
            (Exit::TimedOut, Some(seconds)) => unbuildable(format!(
                "the build hangs: it was stopped after {seconds} s, far longer than the job's other builds took"
            )),
            _ => unbuildable(describe_failure(&ended)),
        }
    }

    async fn unpack_prebuilt(
        &self,
        git: &str,
        command: &mut SandboxCommand<'_>,
        scratch: &Path,
        prefix: &Path,
    ) -> Result<bool> {
        let (recipe, commit) = (&self.toolchain.recipe, self.build.revision.as_str());
        let Some(template) = &recipe.prebuilt else { return Ok(false) };
        let mirror = Mirror::open(&self.worker.cache, git).await?;
        if template.contains("{series:") {
            mirror.require(commit, self.log).await?;
        }
        match self.unpack(&prebuilt::urls(&mirror, template, &[commit]).await?.concat(), command, scratch, prefix).await
        {
            Err(error) if recipe.build.is_some() => {
                self.log.line(format_args!("{error:#}"));
                Ok(false)
            }
            unpacked => unpacked,
        }
    }

    /// False if there is no sound archive at the address.
    async fn unpack(&self, url: &str, command: &mut SandboxCommand<'_>, scratch: &Path, prefix: &Path) -> Result<bool> {
        let (url, sum) = url.split_once("#sha256=").unwrap_or((url, ""));
        let archive = scratch.join("archive");
        let limit = self.worker.sandbox.settings.limits.disk_bytes;
        if !prebuilt::download(self.worker.http().await?, url, &archive, limit).await? {
            return Ok(false);
        }
        std::fs::set_permissions(&archive, std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
        self.log.line("unpacking the archive");
        let archive = command.mount(&archive, &Path::new(INSIDE).join("archive"), false).to_string_lossy().into_owned();
        let timeout = Duration::from_secs_f64(self.job.budget_seconds);
        let ended = command.run(prebuilt::UNPACK, &[archive, sum.to_owned()], timeout, self.log).await;
        let unpacked = ended.map(|ended| ended.exit == Exit::SUCCESS);
        // A build from source may follow, in the same prefix.
        if !matches!(unpacked, Ok(true)) {
            files::remove_tree_in_background(prefix).await?;
            files::own_folder(prefix, command.user)?;
        }
        unpacked
    }

    /// Nothing, if another build is using it. Each set of tools has its own trees, since others would not notice what to rebuild.
    fn try_tree(&self, tools: Option<&Solution>, number: u32) -> Result<Option<Entry>> {
        let family = tools.map_or(self.family.clone(), |tools| key_of(&(&self.family, packages_of(tools))));
        self.worker.cache.try_lock(&format!("tree-{family}-{number}"), Access::Exclusive)
    }

    /// An empty tree to keep, so that the probes after this fresh build start from it. Nothing, if they have one already.
    async fn first_tree(&self, tools: Option<&Solution>) -> Result<Option<Entry>> {
        match self.try_tree(tools, 0)?.filter(|tree| tree.manifest().is_none()) {
            Some(tree) => tree.emptied().await.map(Some),
            None => Ok(None),
        }
    }

    /// The first of the family's work trees that no other build is using.
    async fn idle_tree(&self, tools: Option<&Solution>) -> Result<Entry> {
        let mut number = 0;
        let tree = loop {
            match self.try_tree(tools, number)? {
                Some(tree) => break tree,
                None => number += 1,
            }
        };
        if tree.manifest().is_none() {
            return tree.emptied().await;
        }
        tree.reopen();
        Ok(tree)
    }
}

fn packages_of(solution: &Solution) -> BTreeMap<String, Package> {
    solution.packages().map(|(name, version, build)| (name.into(), Package { version, build: build.into() })).collect()
}

/// The first error is the cause, and the last line usually only says that make gave up.
fn describe_failure(ended: &Ended) -> String {
    let mut lines = ended.stderr.lines().chain(ended.stdout.lines());
    let first_error = lines.find(|line| line.to_lowercase().contains("error:") || line.starts_with("CMake Error"));
    let last_words = if ended.stderr.trim().is_empty() { &ended.stdout } else { &ended.stderr };
    match host::last_lines(first_error.unwrap_or(last_words), 1).as_str() {
        "" => format!("the build {}", ended.exit),
        line => format!("the build {}: {line}", ended.exit),
    }
}
