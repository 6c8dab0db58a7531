//! Several made-up projects that make one stack: with releases, pins, packages, flags and GPUs.

use std::collections::BTreeMap;
use std::sync::Arc;

use bisectrix_engine::history::{History, Revision};
use bisectrix_engine::input;
use bisectrix_engine::job::{Job, JobRequest};
use bisectrix_engine::releases::{Listing, Release};
use bisectrix_engine::report::{Change, Report};
use bisectrix_engine::task::{
    Attempt, Build, Built, Bump, Exit, Fact, Machine, Observation, Phase, Resolve, Run, Setup, Stack, Step, Task,
    is_hash,
};
use bisectrix_engine::toolchain::Catalog;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::driver::{Driver, Trace};
use super::{BUILD_COST, RUN_COST, fails, passes, ran};

/// Every project is a line of commits numbered from 0 to this.
pub const NEWEST: u32 = 60;
/// Release `1.N` is made from the commit numbered N times this.
pub const COMMITS_IN_A_RELEASE: u32 = 10;

pub const LOAD_ERROR: &str = "ERROR: LoadError: UndefVarError: `libhip` not defined";

/// The two ways in which a bug shows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Symptom {
    Failure,
    Slowdown,
}

pub const SYMPTOMS: [Symptom; 2] = [Symptom::Failure, Symptom::Slowdown];

/// All that a run depends on.
pub struct Conditions<'a> {
    commits: BTreeMap<String, u32>,
    stack: &'a Stack,
}

impl Conditions<'_> {
    /// The number of a project's commit, however it came into the stack.
    pub fn at(&self, project: &str) -> u32 {
        self.commits[project]
    }

    pub fn has_flag(&self, flag: &str) -> bool {
        self.stack.flags.iter().any(|own| own == flag)
    }

    pub fn flags(&self) -> &[String] {
        &self.stack.flags
    }

    pub fn has_layer(&self, name: &str) -> bool {
        self.stack.layer(name).is_some()
    }

    pub fn has_variable(&self, name: &str) -> bool {
        self.stack.env.contains_key(name)
    }

    pub fn gpu(&self) -> Option<&str> {
        self.stack.gpu.as_deref()
    }
}

/// A project that `kernelc` needs, and which of its commits each commit of `kernelc` asks for.
pub struct Dependency<'a> {
    pub name: &'a str,
    pub commit_for: Box<dyn Fn(u32) -> u32 + 'a>,
}

type Rule<'a> = Box<dyn Fn(&Conditions) -> bool + 'a>;

pub struct StackWorld<'a> {
    /// The job's keys. Its toolchain is `kernelc` unless they name one, and `@N` stands for the commit numbered N.
    pub keys: String,
    pub shows_bug: Rule<'a>,
    pub cannot_be_set_up: Rule<'a>,
    /// Its packages install, and then `setup` and the repro print [`LOAD_ERROR`].
    pub does_not_load: Rule<'a>,
    pub fails_otherwise: Rule<'a>,
    /// What the failure prints besides its error.
    pub backtrace: &'a str,
    /// Each commit between two releases is one too, as `1.2.3` for the commit numbered 23.
    pub has_patch_releases: bool,
    /// The layers whose releases cannot be listed.
    pub unlisted: Vec<&'a str>,
    pub submodules: Vec<Dependency<'a>>,
    /// What `setup` installs. Each is installed by release, so its commit must be that of one.
    pub packages: Vec<Dependency<'a>>,
    pub gpus: Vec<String>,
    pub workers: usize,
    /// The share of runs in which a failure shows.
    pub rate: f64,
}

const KERNELC: &str = "
    toolchain.git = 'kernelc'
    toolchain.build = 'make'
    toolchain.run = 'test'
    toolchain.releases = 'list'
    toolchain.setup = 'install'
    toolchain.libraries = { name = '{name}.jl', releases = 'list' }";

/// The same in every project.
pub fn hash(commit: u32) -> String {
    format!("{commit:04}{}", "c".repeat(36))
}

fn version(commit: u32) -> String {
    match (commit / COMMITS_IN_A_RELEASE, commit % COMMITS_IN_A_RELEASE) {
        (minor, 0) => format!("1.{minor}"),
        (minor, patch) => format!("1.{minor}.{patch}"),
    }
}

fn commit_of(revision: &str) -> u32 {
    match revision.strip_prefix("1.") {
        Some(rest) => {
            let (minor, patch) = rest.split_once('.').unwrap_or((rest, "0"));
            minor.parse::<u32>().unwrap() * COMMITS_IN_A_RELEASE + patch.parse::<u32>().unwrap()
        }
        None => revision[..4].parse().unwrap(),
    }
}

/// A layer that is bisected by its commits.
pub fn layer(name: &str, ends: &str) -> String {
    format!("\n[[layers]]\nname = '{name}'\ntoolchain = {{ git = '{name}', build = 'make' }}\n{ends}\n")
}

/// A change and each one inside it, as `kernelc 1.3 > kernelc @24`. One that is not proved ends in `?`.
pub fn describe(change: &Change) -> String {
    let level = |change: &Change| {
        let id = &change.after.id;
        let revision = if is_hash(id) { format!("@{}", commit_of(id)) } else { id.clone() };
        format!("{} {revision}{}", change.toolchain, if change.doubt.is_some() { "?" } else { "" })
    };
    change.levels().map(level).collect::<Vec<_>>().join(" > ")
}

pub fn changes(report: &Report) -> Vec<String> {
    report.changes.iter().map(describe).collect()
}

impl<'a> StackWorld<'a> {
    pub fn new(keys: impl Into<String>, shows_bug: impl Fn(&Conditions) -> bool + 'a) -> Self {
        StackWorld {
            keys: keys.into(),
            shows_bug: Box::new(shows_bug),
            cannot_be_set_up: Box::new(|_| false),
            does_not_load: Box::new(|_| false),
            fails_otherwise: Box::new(|_| false),
            backtrace: "",
            has_patch_releases: false,
            unlisted: Vec::new(),
            submodules: Vec::new(),
            packages: Vec::new(),
            gpus: Vec::new(),
            workers: 1,
            rate: 1.0,
        }
    }

    pub fn job(&self, symptom: Symptom) -> Arc<Job> {
        let mut keys = self.keys.clone();
        for commit in 0..=NEWEST {
            keys = keys.replace(&format!("'@{commit}'"), &format!("'{}'", hash(commit)));
        }
        let toolchain = if keys.starts_with("toolchain = ") { "" } else { KERNELC };
        let check = if symptom == Symptom::Slowdown { r"check.metric = 'took (\S+)'" } else { "" };
        let request: JobRequest = input::from_toml(&format!("{check}\n{toolchain}\n{keys}")).unwrap();
        Arc::new(request.freeze(&Catalog::built_in()).unwrap())
    }

    pub fn bisect(&self, symptom: Symptom, seed: u64) -> Trace {
        let job = self.job(symptom);
        let mut rng = SmallRng::seed_from_u64(seed);
        let driver = Driver { job: &job, workers: self.workers, cached: &[], gpus: &self.gpus };
        driver.run(|task| {
            let (fact, seconds) = match &task {
                Task::Resolve(query) => (self.resolve(&job.toolchain.name, query), 0.0),
                Task::Build(build) => (built(build), BUILD_COST),
                Task::Run(run) => (self.run(&job, run, symptom, &mut rng), f64::from(run.times) * RUN_COST),
            };
            Observation { task, fact, seconds }
        })
    }

    fn resolve(&self, project: &str, query: &Resolve) -> Fact {
        let end = |name: &Option<String>| name.as_deref().map_or(NEWEST, commit_of);
        let has_pins = project == "kernelc" && !self.submodules.is_empty();
        match query {
            Resolve::Weigh { .. } | Resolve::Follow(_) => panic!("no history here can be weighed or followed"),
            Resolve::Revert { .. } => unreachable!("no simulated job asks for a revert"),
            Resolve::Of(source, query) => self.resolve(source.pin.as_ref().unwrap_or(&source.layer), query),
            Resolve::Releases if self.unlisted.contains(&project) => Fact::Fault("the index does not answer".into()),
            Resolve::Releases => Fact::Listed(releases(project, self.has_patch_releases)),
            Resolve::Commits { good, bad, test, .. } => {
                let history = commits(end(good), end(bad), test.as_deref().map(commit_of));
                Fact::Commits(Arc::new(History { has_pins, ..history }))
            }
            Resolve::Ancestors { bad, count, .. } => {
                let bad = commit_of(bad);
                let release = bad.checked_sub(1).map(version);
                Fact::Commits(Arc::new(History { has_pins, release, ..commits(bad.saturating_sub(*count), bad, None) }))
            }
            Resolve::Symbols { .. } => Fact::Symbols(BTreeMap::new()),
            Resolve::Inspect { .. } => unreachable!("no history here says that it can be inspected"),
            Resolve::Bumps { before, after } => {
                let bump = |submodule: &Dependency| Bump {
                    name: submodule.name.to_owned(),
                    before: hash((submodule.commit_for)(commit_of(before))),
                    after: hash((submodule.commit_for)(commit_of(after))),
                    git: Some(submodule.name.to_owned()),
                };
                Fact::Bumps(self.submodules.iter().map(bump).filter(|bump| bump.before != bump.after).collect())
            }
        }
    }

    fn conditions<'s>(&self, stack: &'s Stack) -> Conditions<'s> {
        let own = &stack.layers[0];
        let mut commits = BTreeMap::new();
        for dependency in self.submodules.iter().chain(&self.packages) {
            commits.insert(dependency.name.to_owned(), (dependency.commit_for)(commit_of(&own.revision)));
        }
        for (name, revision) in &own.pins {
            commits.insert(name.clone(), commit_of(revision));
        }
        for layer in &stack.layers {
            commits.insert(layer.name.trim_end_matches(".jl").to_owned(), commit_of(&layer.revision));
        }
        Conditions { commits, stack }
    }

    fn run(&self, job: &Job, run: &Run, symptom: Symptom, rng: &mut SmallRng) -> Fact {
        let conditions = self.conditions(&run.stack);
        let machine =
            Machine { gpu: run.stack.gpu.as_ref().map(|gpu| format!("a card by {gpu}")), ..Machine::default() };
        let attempt = |step| Attempt { steps: vec![step], seconds: RUN_COST, passes: None };
        if (self.cannot_be_set_up)(&conditions) {
            let failed = Step { phase: Phase::Setup, ..ran(Exit::Code(1), "", "error: unsatisfiable requirements") };
            return Fact::Ran { attempts: vec![attempt(failed)], machine, setup: None };
        }
        let shows_bug = (self.shows_bug)(&conditions);
        let load_error = (self.does_not_load)(&conditions).then(|| LOAD_ERROR.to_owned());
        let step = |_| match symptom {
            _ if load_error.is_some() => ran(Exit::Code(1), "", LOAD_ERROR),
            _ if (self.fails_otherwise)(&conditions) => ran(Exit::Code(1), "", "error: no such keyword as `groupsize`"),
            Symptom::Failure if shows_bug && rng.random_bool(self.rate) => {
                Step { stderr: fails().stderr + self.backtrace, ..fails() }
            }
            Symptom::Failure => passes(),
            Symptom::Slowdown => {
                let time = if shows_bug { 150.0 } else { 100.0 } * rng.random_range(0.98..1.02);
                ran(Exit::SUCCESS, &format!("took {time:.2}\n"), "")
            }
        };
        let installed = |package: &Dependency| (package.name.to_owned(), version(conditions.at(package.name)));
        let attempts = (0..run.times).map(step).map(attempt).collect();
        let versions = self.packages.iter().map(installed).collect();
        let setup = Setup { versions, seconds: 0.0, cached: true, load_error };
        Fact::Ran { attempts, machine, setup: job.needs_setup().then_some(setup) }
    }
}

fn releases(project: &str, with_patches: bool) -> Listing {
    let release = |commit| Release { version: version(commit), package: project.to_owned(), ..Release::default() };
    let releases =
        (0..=NEWEST).step_by(if with_patches { 1 } else { COMMITS_IN_A_RELEASE as usize }).map(release).collect();
    Listing { releases, git: Some(project.to_owned()), tag: None }
}

fn commits(good: u32, bad: u32, tested: Option<u32>) -> History {
    let (oldest, newest) = (good.min(bad), good.max(bad));
    let revision = |commit: u32| Revision {
        id: hash(commit),
        parents: if commit == oldest { Vec::new() } else { vec![commit - oldest - 1] },
        boundary: commit == oldest,
        ..Revision::default()
    };
    History {
        revisions: (oldest..=newest).map(revision).collect(),
        good: good - oldest,
        bad: bad - oldest,
        base_is_oldest: oldest == 0,
        tested: tested.map(|commit| commit - oldest),
        ..History::default()
    }
}

fn built(build: &Build) -> Fact {
    Fact::Built(Built {
        content: None,
        key: format!("{:?} {} {:?} {}", build.layer, build.revision, build.pins, build.fresh),
        cached: false,
        prebuilt: false,
        is_release: build.package.is_some(),
        fresh: build.fresh,
        seconds: BUILD_COST,
        packages: BTreeMap::new(),
    })
}
