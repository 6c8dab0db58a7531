//! What a worker can do beyond the first release. It declares each capability as a label on its slots.
//!
//! A worker refuses a recipe with a key that it does not know, and would do a task wrongly if it ignored one. So every
//! new recipe key, and every new kind of task, belongs to a capability. The server gives a task only to a worker with
//! the capabilities that it needs, and takes the keys of the others out of the job.

use bisectrix_engine::job::Job;
use bisectrix_engine::task::Task;
use bisectrix_engine::toolchain::Recipe;

use crate::work::label;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Capability {
    /// Layers, pins and packages.
    Stacks,
}

impl Capability {
    pub const ALL: &[Capability] = &[Capability::Stacks];

    pub fn label(self) -> &'static str {
        match self {
            Capability::Stacks => label::STACKS,
        }
    }

    pub fn with_label(label: &str) -> Option<Self> {
        Capability::ALL.iter().copied().find(|capability| capability.label() == label)
    }

    /// It completes "a Bisectrix that knows …".
    pub fn description(self) -> &'static str {
        match self {
            Capability::Stacks => "layers and packages",
        }
    }

    pub fn is_needed(self, job: &Job, task: &Task) -> bool {
        match self {
            Capability::Stacks => !task.is_basic(job),
        }
    }

    fn remove_keys(self, recipe: Recipe) -> Recipe {
        match self {
            Capability::Stacks => recipe.basic(),
        }
    }
}

/// Takes out of the job's recipes all that a slot with these labels would refuse.
pub fn restrict(job: &mut Job, labels: &[String]) {
    let layers = job.layers.iter_mut().map(|layer| &mut layer.toolchain);
    for toolchain in layers.chain([&mut job.toolchain]) {
        toolchain.recipe = known_part(std::mem::take(&mut toolchain.recipe), labels);
    }
}

fn known_part(mut recipe: Recipe, labels: &[String]) -> Recipe {
    for capability in Capability::ALL {
        if !labels.iter().any(|label| label == capability.label()) {
            recipe = capability.remove_keys(recipe);
        }
    }
    recipe
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use bisectrix_engine::toolchain::{Libraries, Library, Names, Pin};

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
            setup: script(),
            precompile: script(),
            pins: vec![Pin { name: None, file: text(), pattern: text(), toolchain: text().into(), r#override: text() }],
            packages_from: script(),
            libraries: Some(Libraries { name: text(), releases: text(), build: None }),
            library: Some(Library { package: text(), host: text() }),
        }
    }

    /// Released workers keep these keys for ever: add a row for a new capability, and change none.
    #[test]
    fn a_released_worker_gets_exactly_the_recipe_keys_that_it_knows() {
        let first =
            "description extends conda pypi git tag build incremental prebuilt smoke compile run env helpers python";
        let with_stacks = format!("{first} releases setup precompile pins packages_from libraries library");
        for (labels, known) in [(vec![], first), (vec![label::STACKS.to_owned()], &with_stacks)] {
            let sent = serde_json::to_value(known_part(recipe_with_every_key(), &labels)).unwrap();
            let sent: BTreeSet<&str> = sent.as_object().unwrap().keys().map(String::as_str).collect();
            assert_eq!(sent, known.split(' ').collect(), "with {labels:?}");
        }
    }
}
