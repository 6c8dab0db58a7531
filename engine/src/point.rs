//! A stack as the engine knows it: which revision of each part, with which flags. Evidence is filed by these.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use crate::job::Job;
use crate::task::{Build, Layer, Stack, is_hash};

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    /// The job's toolchain, its layers, and then the packages that the search made layers of.
    pub parts: Vec<Part>,
    pub flags: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub control: Option<usize>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Part {
    pub layer: String,
    pub revision: String,
    pub pins: BTreeMap<String, String>,
    pub origin: Origin,
}

/// How to get a part. All origins compare equal, since this has no say in which part it is.
#[derive(Debug, Clone, Default)]
pub struct Origin {
    pub package: Option<String>,
    pub git: Option<String>,
    pub foreign: bool,
}

impl PartialEq for Origin {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Origin {}

impl PartialOrd for Origin {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Origin {
    fn cmp(&self, _: &Self) -> Ordering {
        Ordering::Equal
    }
}

/// What one build makes.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub part: Part,
    pub host: Option<Part>,
}

/// One thing in a stack that can change: a layer's revision, or a dependency that the layer pins.
#[derive(Debug, Clone, PartialEq)]
pub struct Axis {
    pub layer: String,
    pub pin: Option<Pinned>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Pinned {
    pub name: String,
    /// What the layer's commit pins by itself, which needs no build of its own.
    pub natural: String,
}

impl Axis {
    pub fn name(&self) -> &str {
        self.pin.as_ref().map_or(&self.layer, |pin| &pin.name)
    }

    pub fn revision_in<'a>(&'a self, part: &'a Part) -> &'a str {
        self.pin.as_ref().map_or(&part.revision, |pin| part.pins.get(&pin.name).unwrap_or(&pin.natural))
    }
}

impl Part {
    fn of(layer: &Layer) -> Self {
        Part {
            layer: layer.name.clone(),
            revision: layer.revision.clone(),
            pins: layer.pins.clone(),
            ..Part::default()
        }
    }
}

impl Target {
    pub fn of(job: &Job, build: &Build) -> Self {
        let layer = build.layer.as_ref().unwrap_or(&job.toolchain.name).clone();
        let part = Part { layer, revision: build.revision.clone(), pins: build.pins.clone(), ..Part::default() };
        Target { part, host: build.host.as_deref().map(Part::of) }
    }
}

impl Point {
    pub fn of(stack: &Stack) -> Self {
        let parts = stack.layers.iter().map(Part::of).collect();
        Point { parts, flags: stack.flags.clone(), env: stack.env.clone(), control: stack.control }
    }

    pub fn part(&self, layer: &str) -> Option<&Part> {
        self.parts.iter().find(|part| part.layer == layer)
    }

    pub fn revision<'a>(&'a self, axis: &'a Axis) -> &'a str {
        self.part(&axis.layer).map_or("", |part| axis.revision_in(part))
    }

    /// Moves along one axis. A layer that the stack lacks is added.
    pub fn set(&mut self, axis: &Axis, revision: &str, origin: Origin) {
        let at = self.parts.iter().position(|part| part.layer == axis.layer).unwrap_or_else(|| {
            self.parts.push(Part { layer: axis.layer.clone(), ..Part::default() });
            self.parts.len() - 1
        });
        let part = &mut self.parts[at];
        let Some(pin) = &axis.pin else {
            (part.revision, part.origin) = (revision.to_owned(), origin);
            return;
        };
        part.origin.foreign |= origin.foreign;
        match revision == pin.natural {
            true => part.pins.remove(&pin.name),
            false => part.pins.insert(pin.name.clone(), revision.to_owned()),
        };
    }

    /// Moves along one axis to where `other` is.
    pub fn follow(&mut self, axis: &Axis, other: &Point) {
        let origin = other.part(&axis.layer).map(|part| part.origin.clone()).unwrap_or_default();
        self.set(axis, other.revision(axis), origin);
    }

    pub fn target(&self, job: &Job, part: &Part) -> Target {
        let is_compiled_library = || {
            let recipe = &job.layer(&part.layer)?.recipe;
            Some(recipe.library.is_some() && recipe.build.is_some())
        };
        let host = job.host().filter(|_| is_hash(&part.revision) && is_compiled_library() == Some(true));
        Target { part: part.clone(), host: host.and_then(|(name, _)| self.part(name)).cloned() }
    }
}
