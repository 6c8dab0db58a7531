//! A job as it is asked for, before it is checked.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::catalog::Catalog;
use super::check::Check;
use super::content::{Content, text_of};
use super::explain::Explain;
use super::input::InputError;
use super::job::{Control, Depth, Find};
use super::rehearsal::RehearsalRequest;
use super::toolchain::{Toolchain, ToolchainChoice};

/// A job as a file or the API gives it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JobRequest {
    /// A toolchain's name or, from admins only, a recipe.
    #[schema(value_type = ToolchainChoice)]
    pub toolchain: Value,
    /// What to call the job: one line of up to 200 characters. Default: its repro's name and its toolchain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    pub repro: Option<String>,
    #[serde(default)]
    pub files: Vec<String>,
    #[serde(default)]
    pub flags: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    pub good: Option<String>,
    pub bad: Option<String>,
    /// Give a verdict on this one revision, in place of a search.
    pub test: Option<String>,
    #[serde(default)]
    pub find: Find,
    #[serde(default)]
    pub depth: Depth,
    /// Libraries that the repro imports, as `NAME`, `NAME@VERSION` or `NAME#REVISION`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<String>,
    /// A file that fixes their versions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub layers: Vec<LayerRequest>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub controls: Vec<Control>,
    pub gpu: Option<String>,
    /// Labels that a worker must have to run the repro.
    #[serde(default)]
    pub labels: Vec<String>,
    #[serde(default)]
    pub skip: Vec<String>,
    pub timeout: Option<String>,
    pub budget: Option<String>,
    pub confidence: Option<f64>,
    #[serde(default)]
    pub check: Check,
    /// What to find out about the culprit. Default: `code` and `pass`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub explain: Option<Explain>,
    /// How long the repro is reduced for. Default: 5 minutes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reduce_time: Option<String>,
    /// Files that are applied to each commit before it is built, or with `test`, to that one alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<String>,
    /// The job's files, by name.
    #[serde(default)]
    pub contents: BTreeMap<String, Content>,
    /// Where to post the answer, as `owner/repo#12`.
    pub issue: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rehearsal: Option<RehearsalRequest>,
}

/// Another part of the stack: with `good` and `bad` if it changed too, or held at `version`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LayerRequest {
    /// Default: its toolchain's name.
    pub name: Option<String>,
    #[schema(value_type = ToolchainChoice)]
    pub toolchain: Value,
    pub good: Option<String>,
    pub bad: Option<String>,
    pub version: Option<String>,
}

impl JobRequest {
    /// Whether it brings scripts of its own, here, in a layer or in another reading.
    pub fn has_recipe(&self) -> bool {
        self.toolchain.is_object()
            || self.layers.iter().any(|layer| layer.toolchain.is_object())
            || self.rehearsal.as_ref().is_some_and(RehearsalRequest::has_recipe)
    }

    /// The toolchain that a `toolchain` key names or spells out. One that is spelled out is called `name`, if given.
    pub(super) fn toolchain_from(
        &self,
        value: &Value,
        name: Option<&str>,
        catalog: &Catalog,
    ) -> Result<Toolchain, InputError> {
        match ToolchainChoice::read(value)? {
            ToolchainChoice::Name(name) => catalog.get(&name),
            ToolchainChoice::Recipe(recipe) => {
                let name = name.map_or_else(|| Toolchain::name_for(&recipe), str::to_owned);
                let read = |file: &str| text_of(&self.contents, file).map(str::to_owned);
                catalog.complete(Toolchain::new(&name, *recipe, read)?)
            }
        }
    }
}
