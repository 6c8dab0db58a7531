//! One thing in a stack that can change.

use crate::history::short;
use crate::spec::{Job, Source};
use crate::task::{Layer, Stack};

/// A layer's revision, or the revision of a dependency that the layer pins.
#[derive(Debug, Clone)]
pub struct Dimension {
    pub layer: String,
    pub pin: Option<Pinned>,
    /// What the report calls it.
    pub toolchain: String,
    pub source: Source,
    /// It is the job's own toolchain, whose revisions are shown without its name.
    pub is_main: bool,
}

#[derive(Debug, Clone)]
pub struct Pinned {
    pub name: String,
    /// The revision that the layer's commit pins by itself, which needs no override.
    pub committed: String,
}

impl Dimension {
    pub fn of_layer(job: &Job, layer: &str) -> Self {
        Dimension {
            layer: layer.to_owned(),
            pin: None,
            toolchain: job.layer(layer).map_or(layer.to_owned(), |toolchain| toolchain.name.clone()),
            source: Source::of_layer(layer),
            is_main: layer == job.toolchain.name,
        }
    }

    pub fn name(&self) -> &str {
        self.pin.as_ref().map_or(&self.layer, |pin| &pin.name)
    }

    pub fn title(&self, id: &str) -> String {
        if self.is_main { id.to_owned() } else { format!("{} {}", self.toolchain, short(id)) }
    }

    pub fn revision_in_layer<'a>(&'a self, layer: &'a Layer) -> &'a str {
        match &self.pin {
            Some(pin) => layer.pins.get(&pin.name).unwrap_or(&pin.committed),
            None => &layer.revision,
        }
    }

    pub fn revision_in<'a>(&'a self, stack: &'a Stack) -> &'a str {
        stack.layer(&self.layer).map_or("", |layer| self.revision_in_layer(layer))
    }

    /// Moves the stack along this dimension. A layer that it lacks is added.
    pub fn set(&self, stack: &mut Stack, revision: &str) {
        if stack.layer(&self.layer).is_none() {
            stack.layers.push(Layer { name: self.layer.clone(), ..Layer::default() });
        }
        for layer in stack.layers.iter_mut().filter(|layer| layer.name == self.layer) {
            self.set_in_layer(layer, revision);
        }
    }

    pub fn set_in_layer(&self, layer: &mut Layer, revision: &str) {
        let Some(pin) = &self.pin else {
            layer.revision = revision.to_owned();
            return;
        };
        if revision == pin.committed {
            layer.pins.remove(&pin.name);
        } else {
            layer.pins.insert(pin.name.clone(), revision.to_owned());
        }
    }
}
