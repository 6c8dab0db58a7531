//! Everything that a run depends on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::experiment::Experiment;
use crate::history::short;

/// A pin of this name has the commit whose date chooses a build's tools, in place of the build's own.
pub const TOOLS_PIN: &str = "build tools";
/// A pin of this name has a commit to revert before the build.
pub const REVERT_PIN: &str = "reverted commit";
/// A layer with a pin of this name is built with the job's patches.
pub const PATCHES_PIN: &str = "with patches";
/// A layer with a pin of this name is built with `$COVERAGE` set.
pub const COVERAGE_PIN: &str = "for coverage";

/// The stages choose the revisions, the flags and the control. The fields marked "planned" stay empty until the
/// stack goes into a task, and [`Stack::identity`] empties them again.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stack {
    /// The job's own toolchain, its layers, and then any packages that the search made layers of.
    pub layers: Vec<Layer>,
    /// Planned: the versions that `setup` should keep to, where the layers allow it.
    pub packages: BTreeMap<String, String>,
    pub flags: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Planned: the job's GPU, or the control's.
    pub gpu: Option<String>,
    /// Which of the job's controls supplies the repro and the packages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub experiment: Option<Experiment>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Layer {
    pub name: String,
    pub revision: String,
    /// Revisions of dependencies, in place of those that the commit pins.
    pub pins: BTreeMap<String, String>,
    /// Planned: the key of its build.
    pub build: String,
    /// Planned: it has a commit that is on no branch or tag.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub foreign: bool,
}

impl Stack {
    pub fn layer(&self, name: &str) -> Option<&Layer> {
        self.layers.iter().find(|layer| layer.name == name)
    }

    /// The stack without its planned fields. Runs are filed under this.
    pub fn identity(&self) -> Stack {
        let layers = self.layers.iter().map(Layer::identity).collect();
        Stack { layers, packages: BTreeMap::new(), gpu: None, ..self.clone() }
    }
}

impl Layer {
    /// The layer without its planned fields.
    pub fn identity(&self) -> Layer {
        Layer { build: String::new(), foreign: false, ..self.clone() }
    }
}

/// What caches list a build under. One with other pins must not pass for the plain revision.
pub fn build_name(revision: &str, pins: &BTreeMap<String, String>) -> String {
    pins.iter().fold(revision.to_owned(), |name, (pin, at)| format!("{name} {pin}={}", short(at)))
}
