//! What a worker can do beyond the first release. It declares each capability as a label on its slots.
//!
//! A worker refuses a recipe or a check with a key that it does not know, and ignores a task's new field. So every
//! new key, and every new kind of task, belongs to a capability. The server gives a task only to a worker with
//! the capabilities that it needs, and takes the keys of the others out of the job.

use bisectrix_engine::job::Job;
use bisectrix_engine::task::{REVERT_PIN, Resolve, TOOLS_PIN, Task};
use bisectrix_engine::toolchain::{Catalog, Recipe};

use crate::work::label;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Capability {
    /// Layers, pins and packages.
    Stacks,
    /// Reading a commit's patch, and finding its reverts.
    Inspection,
    /// A recipe's `tools` and `preferred_releases`, and the helpers of a layer.
    Tools,
    /// The steps that explain a culprit, and patches.
    Diagnosis,
    /// Coverage, and ranking commits by their diffs.
    Ranking,
    /// Listing the commits of a toolchain that is followed, and telling whether a watch names a branch.
    Follows,
}

impl Capability {
    pub const ALL: &[Capability] = &[
        Capability::Stacks,
        Capability::Inspection,
        Capability::Tools,
        Capability::Diagnosis,
        Capability::Ranking,
        Capability::Follows,
    ];

    pub fn label(self) -> &'static str {
        match self {
            Capability::Stacks => label::STACKS,
            Capability::Inspection => label::INSPECTION,
            Capability::Tools => label::TOOLS,
            Capability::Diagnosis => label::DIAGNOSIS,
            Capability::Ranking => label::RANKING,
            Capability::Follows => label::FOLLOWS,
        }
    }

    pub fn with_label(label: &str) -> Option<Self> {
        Capability::ALL.iter().copied().find(|capability| capability.label() == label)
    }

    /// It completes "a Bisectrix that knows …".
    pub fn description(self) -> &'static str {
        match self {
            Capability::Stacks => "layers and packages",
            Capability::Inspection => "how to look for reverts",
            Capability::Tools => "build tools, preferred releases and the helpers of layers",
            Capability::Diagnosis => "how to explain a culprit and apply patches",
            Capability::Ranking => "how to rank suspects",
            Capability::Follows => "how to follow a toolchain",
        }
    }

    pub fn is_needed(self, job: &Job, task: &Task) -> bool {
        match self {
            Capability::Stacks => !task.is_basic(job),
            Capability::Inspection => {
                matches!(task, Task::Resolve(query) if matches!(query.split(job).1, Resolve::Inspect { .. }))
            }
            Capability::Tools => needs_tools(job, task),
            Capability::Diagnosis => match task {
                Task::Resolve(query) => matches!(query.split(job).1, Resolve::Revert { .. }),
                Task::Build(build) => !build.patches.is_empty() || build.pins.contains_key(REVERT_PIN),
                Task::Run(run) => run.stack.experiment.is_some() || job.check.statistic().is_some(),
            },
            Capability::Ranking => task.is_for_ranking(job),
            Capability::Follows => match task {
                Task::Resolve(Resolve::Follow(_)) => true,
                Task::Resolve(_) => job.watch.as_ref().is_some_and(|watch| watch.state.repro.is_none()),
                _ => false,
            },
        }
    }

    /// A key is only left out of the JSON if its field has `skip_serializing_if`.
    fn remove_keys(self, job: &mut Job) {
        match self {
            Capability::Stacks => recipes(job).for_each(|recipe| *recipe = std::mem::take(recipe).basic()),
            Capability::Inspection | Capability::Follows => {}
            Capability::Ranking => recipes(job).for_each(|recipe| {
                recipe.coverage = None;
                recipe.libraries.iter_mut().for_each(|libraries| libraries.coverage = None);
            }),
            Capability::Diagnosis => recipes(job).for_each(|recipe| {
                (recipe.code, recipe.passes, recipe.reduce, recipe.command) = (None, None, None, None);
            }),
            Capability::Tools => recipes(job).for_each(|recipe| {
                (recipe.tools, recipe.preferred_releases, recipe.subsets) = (None, None, Vec::new());
            }),
        }
    }
}

fn needs_tools(job: &Job, task: &Task) -> bool {
    match task {
        Task::Resolve(_) => false,
        Task::Build(build) => {
            let toolchain = job.layer(build.layer.as_ref().unwrap_or(&job.toolchain.name));
            // Older workers have always built the built-in toolchains with their machines' own tools, and go on so.
            let has_own_tools = |recipe: &Recipe| recipe.tools.is_some() && !Catalog::has_built_in_build(recipe);
            let is_new = |recipe: &Recipe| match &build.package {
                Some(package) => recipe.releases.is_none() && recipe.is_archive(package),
                None => has_own_tools(recipe),
            };
            build.pins.contains_key(TOOLS_PIN) || toolchain.is_some_and(|toolchain| is_new(&toolchain.recipe))
        }
        Task::Run(_) => {
            let mut values = job.layers.iter().flat_map(|layer| layer.toolchain.recipe.env.values());
            values.any(|value| value.contains("$HELPERS"))
        }
    }
}

/// Takes out of the job all that a slot with these labels would refuse.
pub fn restrict(job: &mut Job, labels: &[String]) {
    (job.rehearsal, job.title, job.watch) = (None, None, None);
    for capability in Capability::ALL {
        if !labels.iter().any(|label| label == capability.label()) {
            capability.remove_keys(job);
        }
    }
}

fn recipes(job: &mut Job) -> impl Iterator<Item = &mut Recipe> {
    job.layers.iter_mut().map(|layer| &mut layer.toolchain.recipe).chain([&mut job.toolchain.recipe])
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use bisectrix_engine::input;
    use bisectrix_engine::job::{Check, JobRequest, Pick};
    use bisectrix_engine::toolchain::{Libraries, Library, Names, Pin, Subset};

    use super::*;

    /// It names every field, so that a new key does not compile until it is set here.
    fn recipe_with_every_key() -> Recipe {
        let (text, script) = (String::new, || Some(String::new()));
        Recipe {
            description: script(),
            extends: script(),
            conda: Some(Names::One(text())),
            pypi: Some(Names::One(text())),
            git: script(),
            tag: script(),
            build: script(),
            incremental: Some(true),
            prebuilt: script(),
            smoke: script(),
            compile: script(),
            run: script(),
            env: [(text(), text())].into(),
            helpers: vec![text()],
            python: Some(true),
            releases: script(),
            preferred_releases: script(),
            setup: script(),
            precompile: script(),
            pins: vec![Pin { name: None, file: text(), pattern: text(), toolchain: text().into(), r#override: text() }],
            packages_from: script(),
            libraries: Some(Libraries { name: text(), releases: text(), build: None, coverage: script() }),
            library: Some(Library { package: text(), host: text() }),
            tools: Some(vec![text()]),
            code: script(),
            passes: script(),
            reduce: script(),
            command: script(),
            coverage: script(),
            subsets: vec![Subset { repro: text(), unless: None, conda: None, env: Default::default() }],
        }
    }

    /// It too names every field.
    fn check_with_every_key() -> Check {
        let text = || Some(String::new());
        let (rtol, atol, pick) = (Some(0.0), Some(0.0), Some(Pick::Number(1)));
        Check {
            fails_with: text(),
            passes_with: text(),
            expect: text(),
            rtol,
            atol,
            metric: text(),
            pick,
            reported: text(),
            judges_itself: true,
        }
    }

    fn keys(table: &impl serde::Serialize) -> BTreeSet<String> {
        serde_json::to_value(table).unwrap().as_object().unwrap().keys().cloned().collect()
    }

    #[test]
    fn an_older_worker_is_given_the_builds_that_it_has_always_made_and_no_others() {
        let needs_tools = |toolchain: &str, package: Option<&str>| {
            let request = format!("toolchain = {toolchain}\nrepro = 'r'\ncontents.r = ''");
            let job = input::from_toml::<JobRequest>(&request).unwrap().freeze(&Catalog::built_in()).unwrap();
            let build = serde_json::json!({ "revision": "1", "package": package, "fresh": true, "foreign": false });
            Capability::Tools.is_needed(&job, &Task::Build(serde_json::from_value(build).unwrap()))
        };
        assert!(!needs_tools("'julia'", None) && !needs_tools("'julia'", Some("julia")));
        assert!(needs_tools("'julia'", Some("https://example.org/julia.tar.gz")));
        assert!(needs_tools("{ extends = 'julia', build = 'ninja', tools = ['ninja'] }", None));
    }

    /// Released workers keep these keys for ever: add a row for a new capability, and change none.
    #[test]
    fn a_released_worker_gets_exactly_the_keys_that_it_knows() {
        let first =
            "description extends conda pypi git tag build incremental prebuilt smoke compile run env helpers python";
        let with_stacks = format!("{first} releases setup precompile pins packages_from libraries library");
        let of_check = "fails_with passes_with expect rtol atol metric pick reported";
        let words = |text: &str| text.split(' ').map(str::to_owned).collect();
        for (labels, of_recipe) in [(vec![], first), (vec![label::STACKS.to_owned()], &with_stacks)] {
            let request = "toolchain = 'CUDA.jl'\nrepro = 'r.jl'\ncontents.'r.jl' = ''";
            let mut job = input::from_toml::<JobRequest>(request).unwrap().freeze(&Catalog::built_in()).unwrap();
            recipes(&mut job).for_each(|recipe| *recipe = recipe_with_every_key());
            job.check = check_with_every_key();
            restrict(&mut job, &labels);
            assert_eq!(keys(&job.toolchain.recipe), words(of_recipe), "with {labels:?}");
            assert_eq!(keys(&job.layers[0].toolchain.recipe), words(of_recipe), "with {labels:?}");
            let of_libraries = job.toolchain.recipe.libraries.as_ref().map(keys);
            assert_eq!(of_libraries, (!labels.is_empty()).then(|| words("name releases build")));
            assert_eq!(keys(&job.check), words(of_check), "with {labels:?}");
        }
    }
}
