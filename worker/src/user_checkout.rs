//! Builds and runs for `bisectrix here`. A build is a whole work tree, and a run has a copy of it.
//!
//! Scripts written for `git bisect run` name the checkout and the home folder, and builds record their own paths. So the
//! sandbox has the tree and an empty home at the paths of the user's own, which it never sees.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bisectrix_engine::export::shell_line;
use bisectrix_engine::refuse;
use bisectrix_engine::task::{Attempt, Exit, Layer, Phase, Step, short};
use nix::sys::signal::Signal;

use crate::build::BuildError;
use crate::cache::Scratch;
use crate::environment::{JobEnv, ReadyStack};
use crate::sandbox::{Mount, SandboxCommand};
use crate::source::checkout::Checkout;
use crate::{files, host};

/// Enough for the revisions that a search goes back and forth between.
const MOST_KEPT_TREES: usize = 4;
/// After this many failures in used trees, and no pass in one, each run gets a new tree.
const FAILURES_TO_STOP_REUSE: u32 = 2;

/// Takes the arguments of the checkout's own script. A cached build may predate a branch that the command merges.
const COPY_BUILD: &str = r#"
set -e
cp -a --reflink=auto "$PREFIX/." .
[ ! -f "$2/packed-refs" ] || cat "$2/packed-refs" > .git/packed-refs
git update-index -q --refresh || true
"#;

/// The folders of [`UserCheckout::files`].
pub const FOR_BUILD: &str = "build";
pub const FOR_RUN: &str = "run";
/// In each of those: files that a revision gets only if it lacks them, and files that take the place of its own.
pub const ADDED: &str = "added";
pub const REPLACING: &str = "replacing";

#[derive(Debug, Clone)]
pub struct UserCheckout {
    pub folder: PathBuf,
    pub home: Option<PathBuf>,
    /// Copies of the checkout's files that no commit has.
    pub files: PathBuf,
    /// Copies of scripts from elsewhere, each with the path of its original.
    pub outside_files: Vec<Mount>,
    /// Variables that are no part of a build's key.
    pub env: BTreeMap<String, String>,
    pub has_network: bool,
}

/// Trees whose last run passed. A command that also builds then has nothing to compile again.
#[derive(Default)]
pub struct RunTrees(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    /// Oldest first.
    trees: VecDeque<RunTree>,
    /// Until the command has passed in a used tree, a failure there may come from its own leftovers.
    has_passed_in_used_tree: bool,
    failures_in_used_trees: u32,
}

struct RunTree {
    build: String,
    scratch: Scratch,
    repositories: Checkout,
}

/// A recipe's `build`, which runs the user's `script` in the tree's folder `start`. `mounted` are paths in the tree.
pub fn build_script(script: Option<&str>, start: &str, mounted: &[&Path]) -> String {
    let build = script.map(|script| format!("(unset PREFIX; {})\n", run_script(&["sh", "-c", script], start)));
    let left_out: Vec<String> = mounted.iter().map(|path| format!("--exclude=./{}", path.display())).collect();
    let left_out = shell_line(left_out.iter().map(String::as_str));
    // This format keeps the fractions of a second by which make tells what is up to date.
    let keep = format!(r#"tar --format=posix --anchored --no-wildcards {left_out} -cf - . | tar -xf - -C "$PREFIX""#);
    format!("set -e\n{}{}{keep}", add_files(FOR_BUILD), build.unwrap_or_default())
}

/// A recipe's `run`.
pub fn run_script(words: &[&str], start: &str) -> String {
    let start = shell_line([format!("./{start}").as_str()]);
    format!("mkdir -p {start} && cd {start} && exec {}", shell_line(words.iter().copied()))
}

fn add_files(purpose: &str) -> String {
    let files = format!("\"$CHECKOUT_FILES\"/{purpose}");
    format!("tar -C {files}/{ADDED} -cf - . | tar -xf - --skip-old-files\ncp -Rf {files}/{REPLACING}/. .\n")
}

impl UserCheckout {
    /// Where the sandbox has its own folder of this name.
    pub(crate) fn place_of(&self, name: &str) -> Option<&Path> {
        match name {
            "source" | "work" => Some(&self.folder),
            "home" => self.home.as_deref(),
            _ => None,
        }
    }

    /// `home` is the folder that the command has as its home.
    pub(crate) fn add_to(&self, command: &mut SandboxCommand, home: &Path, mounts: &[PathBuf]) -> Result<()> {
        // Tools write beside what is mounted, as in ~/.cargo, and the sandbox would make such folders as root.
        for in_home in mounts.iter().filter_map(|mount| mount.strip_prefix(self.home.as_ref()?).ok()) {
            in_home.ancestors().skip(1).try_for_each(|folder| files::own_folder(&home.join(folder), command.user))?;
        }
        command.env.extend(self.env.clone());
        command.read_only("CHECKOUT_FILES", &self.files, "files");
        for file in &self.outside_files {
            command.mount(&file.host, &file.inside, false);
        }
        Ok(())
    }

    pub(crate) async fn attempt(&self, ready: &ReadyStack<'_>, timeout: Duration) -> Result<Attempt> {
        let (trees, layer) = (&ready.worker.run_trees, &ready.stack.layers[0]);
        if let Some(used) = trees.take(&layer.build) {
            let attempt = self.run_in(used, false, ready, timeout).await?;
            if trees.counts(attempt.steps.iter().all(|step| step.exit == Exit::SUCCESS)) {
                return Ok(attempt);
            }
            ready.log.line("that may be due to what the last run left behind, so it is run again in a new tree");
        }
        self.run_in(self.new_tree(ready, layer).await?, true, ready, timeout).await
    }

    async fn run_in(&self, tree: RunTree, is_new: bool, ready: &ReadyStack<'_>, timeout: Duration) -> Result<Attempt> {
        let ReadyStack { worker, job, stack, log, .. } = *ready;
        let layer = &stack.layers[0];
        let scratch = worker.cache.scratch().await?;
        let mut command = worker.sandbox.command(scratch.path(), u32::from_str_radix(&layer.build[..8], 16)?)?;
        command.folder = command.writable("PWD", &tree.scratch.path().join("work"), "work")?;
        ready.add_to(&mut command, job.runner(), JobEnv::Included, scratch.path()).await?;
        let repositories = tree.repositories.mount(&mut command);
        if is_new {
            let (script, limit) = (format!("{COPY_BUILD}{}", add_files(FOR_RUN)), job.budget_seconds);
            let copied = command.run(&script, &repositories, Duration::from_secs_f64(limit), log).await?;
            let why = host::last_lines(&copied.stderr, 3);
            ensure!(copied.exit == Exit::SUCCESS, "copying the work tree {}: {why}", copied.exit);
        }

        command.network = self.has_network;
        // Many makefiles have a variable of this name.
        command.env.remove("PREFIX");
        let (script, started) = (job.toolchain.recipe.run.as_deref().context("there is no command")?, Instant::now());
        log.line(Phase::Run);
        let ended = command.run(script, &[], timeout, log).await?;
        let seconds = started.elapsed().as_secs_f64();
        log.line(format_args!("{} {} after {seconds:.2} s", Phase::Run, ended.exit));
        if let Some(status) = status_that_aborts(ended.exit) {
            refuse!(
                "the command exits with status {status} on {}, which ends the search, as in `git bisect run`; have it exit 1 for a bad revision, or 125 to skip one\n{}",
                short(&layer.revision),
                host::last_lines(&ended.stderr, 5)
            );
        }
        // What a failure leaves behind, such as half an output file, could make the next run pass.
        if ended.exit == Exit::SUCCESS {
            worker.run_trees.keep(tree);
        }
        let step = Step { phase: Phase::Run, exit: ended.exit, stdout: ended.stdout, stderr: ended.stderr };
        Ok(Attempt { steps: vec![step], seconds, passes: None })
    }

    async fn new_tree(&self, ready: &ReadyStack<'_>, layer: &Layer) -> Result<RunTree> {
        let (cache, url) = (&ready.worker.cache, self.folder.to_string_lossy());
        let repositories = match Checkout::gather(cache, &url, &layer.revision, &BTreeMap::new(), ready.log).await {
            Ok(repositories) => repositories,
            Err(BuildError::Unbuildable(why)) => anyhow::bail!(why),
            Err(BuildError::Fault(error)) => return Err(error),
        };
        Ok(RunTree { build: layer.build.clone(), scratch: cache.scratch().await?, repositories })
    }
}

/// Git gives up at 128 and above. Of those, a crash is the commonest bug, so it counts as a failure here.
fn status_that_aborts(exit: Exit) -> Option<i32> {
    use Signal::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
    let status = match exit {
        Exit::Code(status) => status,
        Exit::Signal(signal) => 128 + signal,
        _ => return None,
    };
    let crashes = [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP].map(|signal| 128 + signal as i32);
    (status >= 128 && !crashes.contains(&status)).then_some(status)
}

impl RunTrees {
    fn kept(&self) -> MutexGuard<'_, Kept> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self, build: &str) -> Option<RunTree> {
        let mut kept = self.kept();
        let is_reused = kept.has_passed_in_used_tree || kept.failures_in_used_trees < FAILURES_TO_STOP_REUSE;
        let at = kept.trees.iter().position(|tree| tree.build == build).filter(|_| is_reused)?;
        kept.trees.remove(at)
    }

    fn keep(&self, tree: RunTree) {
        let trees = &mut self.kept().trees;
        trees.push_back(tree);
        if trees.len() > MOST_KEPT_TREES {
            trees.pop_front();
        }
    }

    /// Takes note of a run in a used tree, and says whether its result can be trusted.
    fn counts(&self, has_passed: bool) -> bool {
        let mut kept = self.kept();
        kept.has_passed_in_used_tree |= has_passed;
        kept.failures_in_used_trees += u32::from(!has_passed);
        kept.has_passed_in_used_tree
    }
}
