//! What a task is about, without the details of how it is done.

use crate::history::is_hash;
use crate::spec::Job;
use crate::task::{Build, Layer, Resolve, Stack, Task};

/// Two tasks with one subject are the same work.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Resolve(Resolve),
    Build(BuildTarget),
    Run(Stack),
}

/// What one build makes.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct BuildTarget {
    pub layer: Layer,
    /// The layer that a library is compiled for.
    pub host: Option<Layer>,
}

impl Subject {
    pub fn of(job: &Job, task: &Task) -> Self {
        match task {
            Task::Resolve(query) => Subject::Resolve(query.clone()),
            Task::Build(build) => Subject::Build(BuildTarget::of_task(job, build)),
            Task::Run(run) => Subject::Run(run.stack.identity()),
        }
    }
}

impl BuildTarget {
    pub fn of_task(job: &Job, build: &Build) -> Self {
        let name = build.layer.as_ref().unwrap_or(&job.toolchain.name).clone();
        let layer = Layer { name, revision: build.revision.clone(), pins: build.pins.clone(), ..Layer::default() };
        BuildTarget { layer, host: build.host.as_deref().map(Layer::identity) }
    }

    pub fn in_stack(job: &Job, stack: &Stack, layer: &Layer) -> Self {
        let is_compiled_library = is_hash(&layer.revision)
            && job.layer(&layer.name).is_some_and(|own| own.recipe.library.is_some() && own.recipe.build.is_some());
        let host = match job.host() {
            Some((name, _)) if is_compiled_library => stack.layer(name).map(Layer::identity),
            _ => None,
        };
        BuildTarget { layer: layer.identity(), host }
    }
}
