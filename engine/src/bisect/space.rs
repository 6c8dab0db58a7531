//! What a question is asked over: a history, and the stack that each of its revisions stands for.

use std::sync::Arc;

use super::dimension::Dimension;
use crate::evidence::{IndexedHistory, ReferencePair, Subject};
use crate::history::{History, Revision};
use crate::spec::Source;
use crate::task::{Layer, Stack};

#[derive(Clone)]
pub struct SearchSpace {
    pub history: Arc<IndexedHistory>,
    pub references: References,
    pub period: Period,
    shape: Shape,
}

#[derive(Clone)]
enum Shape {
    /// The revisions of one dimension, with the rest of the stack held.
    Along { dimension: Box<Dimension>, held: Stack },
    /// The good stack, the bad one, and perhaps one more to judge by them.
    SideBySide(Vec<Stack>),
}

/// What the stacks of a space are measured against.
#[derive(Clone)]
pub struct References {
    pub symptom: ReferencePair,
    /// This stack's packages are solved first, and the other stacks keep to those versions.
    pub packages: Stack,
}

/// Where a space lies in time against the job's own range, which is 0. It orders the report's trials.
pub type Period = i32;

impl References {
    pub fn new(good: Option<Stack>, bad: Stack) -> Self {
        References { packages: bad.clone(), symptom: ReferencePair { good, bad } }
    }
}

impl SearchSpace {
    pub fn along(dimension: &Dimension, history: &Arc<IndexedHistory>, held: &Stack, references: &References) -> Self {
        let shape = Shape::Along { dimension: Box::new(dimension.clone()), held: held.clone() };
        SearchSpace { history: history.clone(), references: references.clone(), period: 0, shape }
    }

    /// Each stack comes with its title. The first is the good end, and the second is the bad end.
    pub fn side_by_side(stacks: Vec<(String, Stack)>, references: &References) -> Self {
        let (titles, stacks): (Vec<String>, Vec<Stack>) = stacks.into_iter().unzip();
        let revisions = titles.into_iter().map(|id| Revision { id, ..Revision::default() }).collect();
        let history =
            IndexedHistory::new(Arc::new(History { revisions, bad: 1, ..History::default() }), Source::default());
        SearchSpace { history, references: references.clone(), period: 0, shape: Shape::SideBySide(stacks) }
    }

    pub fn in_period(self, period: Period) -> Self {
        SearchSpace { period, ..self }
    }

    /// Absent where stacks are only compared.
    pub fn dimension(&self) -> Option<&Dimension> {
        match &self.shape {
            Shape::Along { dimension, .. } => Some(dimension),
            Shape::SideBySide(_) => None,
        }
    }

    /// Which of the job's controls it runs on.
    pub fn control(&self) -> Option<usize> {
        match &self.shape {
            Shape::Along { held, .. } => held.control,
            Shape::SideBySide(stacks) => stacks.iter().find_map(|stack| stack.control),
        }
    }

    pub fn title(&self, revision: u32) -> String {
        let id = &self.history.at(revision).id;
        self.dimension().map_or(id.clone(), |dimension| dimension.title(id))
    }

    pub fn stack(&self, revision: u32) -> Stack {
        match &self.shape {
            Shape::SideBySide(stacks) => stacks[revision as usize].clone(),
            Shape::Along { dimension, held } => {
                let mut stack = held.clone();
                dimension.set(&mut stack, &self.history.at(revision).id);
                stack
            }
        }
    }

    pub fn good_stack(&self) -> Stack {
        self.stack(self.history.good)
    }

    /// Whether one of the layers that the space holds fixed, or compares, is this one.
    pub fn holds(&self, layer: &Layer) -> bool {
        match &self.shape {
            Shape::SideBySide(stacks) => stacks.iter().any(|stack| stack.layers.contains(layer)),
            Shape::Along { dimension, held } => layer.name != dimension.layer && held.layers.contains(layer),
        }
    }

    /// The revision that a build of this layer is for. Nothing for a layer that is held, which all revisions need.
    pub fn revision_of_layer(&self, layer: &Layer) -> Option<u32> {
        let Shape::Along { dimension, held } = &self.shape else { return None };
        if layer.name != dimension.layer {
            return None;
        }
        let id = dimension.revision_in_layer(layer);
        let revision = self.history.index_of(id)?;
        let mut expected =
            held.layer(&layer.name).cloned().unwrap_or(Layer { name: layer.name.clone(), ..Layer::default() });
        dimension.set_in_layer(&mut expected, id);
        (expected == *layer).then_some(revision)
    }

    pub fn revision_of_stack(&self, stack: &Stack) -> Option<u32> {
        match &self.shape {
            Shape::SideBySide(stacks) => stacks.iter().position(|listed| listed == stack).map(|index| index as u32),
            Shape::Along { dimension, .. } => {
                let revision = self.history.index_of(dimension.revision_in(stack))?;
                (self.stack(revision) == *stack).then_some(revision)
            }
        }
    }

    pub fn revision_of_task(&self, subject: &Subject) -> Option<u32> {
        match subject {
            Subject::Resolve(_) => None,
            Subject::Build(target) => self.revision_of_layer(&target.layer),
            Subject::Run(stack) => self.revision_of_stack(stack),
        }
    }

    pub fn has_same_stacks(&self, other: &SearchSpace) -> bool {
        match (&self.shape, &other.shape) {
            (Shape::SideBySide(own), Shape::SideBySide(others)) => own == others,
            _ => Arc::ptr_eq(&self.history, &other.history) && self.good_stack() == other.good_stack(),
        }
    }
}
