//! A job that has been checked and frozen.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::check::Check;
use super::content::{Content, text_of};
use super::explain::ExplainStep;
use super::input::without_bom_or_crlf;
use super::names::package_name;
use super::rehearsal::{Certainty, Try};
use super::toolchain::{Libraries, Pin, Recipe, Toolchain};
use super::watch::{WatchStep, Watched};

pub const DEFAULT_TIMEOUT_SECONDS: f64 = 600.0;
pub const DEFAULT_BUDGET_SECONDS: f64 = 12.0 * 3600.0;
pub const DEFAULT_CONFIDENCE: f64 = 0.999;
pub const DEFAULT_REDUCE_SECONDS: f64 = 300.0;

/// A checked job that holds everything it needs, so that later edits elsewhere cannot change it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub toolchain: Toolchain,
    /// Present if it was given one. It is for people, and is not sent to workers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    pub repro: Option<String>,
    pub contents: BTreeMap<String, Content>,
    pub flags: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Absent: search back for one, or for a fix, the newest revision.
    pub good: Option<String>,
    /// Absent: the newest revision.
    pub bad: Option<String>,
    pub test: Option<String>,
    pub find: Find,
    pub depth: Depth,
    pub gpu: Option<String>,
    pub labels: Vec<String>,
    pub skip: Vec<String>,
    pub timeout_seconds: f64,
    pub budget_seconds: f64,
    pub confidence: f64,
    pub check: Check,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub layers: Vec<JobLayer>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub controls: Vec<Control>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub explain: Vec<ExplainStep>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reduce_seconds: Option<f64>,
    /// The names of files in `contents`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<String>,
    /// Present if the job was read from a report. Workers have no use for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rehearsal: Option<Box<Rehearsal>>,
    /// Present if a watch started the job. Workers have no use for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watch: Option<Box<Watched>>,
}

/// A job's place among its readings. Those in `earlier` and `later` have no others of their own.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rehearsal {
    pub changed: Vec<String>,
    pub ends: Certainty,
    pub mistakes: Option<String>,
    /// One for each of `tries`, until the job is settled.
    pub earlier: Vec<Job>,
    pub later: Vec<Job>,
    pub tries: Vec<Try>,
    /// This reading is the one to search.
    pub is_settled: bool,
    /// What the earlier readings cost.
    pub builds: u32,
    pub runs: u32,
}

impl Rehearsal {
    /// The present reading, without the others or what they cost.
    pub(crate) fn alone(&self) -> Self {
        Rehearsal { changed: self.changed.clone(), ends: self.ends, mistakes: self.mistakes.clone(), ..Self::default() }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Find {
    #[default]
    Cause,
    Fix,
    All,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Depth {
    Release,
    Commit,
    #[default]
    Full,
}

/// Another GPU to try the culprit on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Control {
    pub gpu: String,
    pub repro: Option<String>,
    /// In place of the job's packages and its lock.
    pub packages: Option<Vec<String>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobLayer {
    pub name: String,
    pub toolchain: Toolchain,
    /// Absent: the layer is held at `bad`.
    pub good: Option<String>,
    /// Absent: the newest revision, or for a held host of libraries, the newest that suits them.
    pub bad: Option<String>,
    /// The job did not list it: it is a library's host, or one of `packages` at a commit.
    pub implied: bool,
}

/// Where the revisions of a layer, or of a dependency that it pins, come from.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Source {
    pub layer: String,
    pub pin: Option<String>,
    /// The repository and its tag pattern, where a list of releases or a submodule gives them and the recipe does not.
    pub git: Option<String>,
    pub tag: Option<String>,
    /// The git tree of a version, for when it has no tag.
    pub trees: BTreeMap<String, String>,
}

impl Source {
    /// The layer's own revisions, from where its recipe says.
    pub fn of_layer(layer: &str) -> Self {
        Source { layer: layer.to_owned(), ..Source::default() }
    }
}

impl Job {
    /// Whether it is a watch's, and has seen no change to search for.
    pub fn is_check(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.step != WatchStep::Search)
    }

    /// Each layer's name and toolchain, the job's own first.
    pub fn toolchains(&self) -> impl Iterator<Item = (&str, &Toolchain)> {
        let layers = self.layers.iter().map(|layer| (layer.name.as_str(), &layer.toolchain));
        [(self.toolchain.name.as_str(), &self.toolchain)].into_iter().chain(layers)
    }

    /// The layer that installs the packages.
    pub fn host(&self) -> Option<(&str, &Toolchain)> {
        self.toolchains().find(|(_, toolchain)| toolchain.recipe.setup.is_some())
    }

    /// How the host makes a toolchain of each of its packages.
    pub(crate) fn libraries(&self) -> Option<&Libraries> {
        self.host()?.1.recipe.libraries.as_ref()
    }

    /// The layer whose prefix the repro's scripts see as `$PREFIX`. A library has none to run.
    pub fn runner(&self) -> (&str, &Toolchain) {
        let host = self.host().filter(|_| self.toolchain.recipe.library.is_some());
        host.unwrap_or((&self.toolchain.name, &self.toolchain))
    }

    /// One of the keys that explain a culprit. A library that lacks it has its host's.
    pub fn script<'a>(&'a self, key: impl Fn(&'a Recipe) -> &'a Option<String>) -> Option<&'a str> {
        key(&self.toolchain.recipe).as_deref().or(key(&self.runner().1.recipe).as_deref())
    }

    /// With `test`, the patches are for that one revision alone.
    pub(crate) fn patches_each_commit(&self) -> bool {
        !self.patches.is_empty() && self.test.is_none()
    }

    pub fn patch_texts(&self) -> Vec<String> {
        // A patch of a file with CRLF has those only in its hunks, so in its headers they came from an editor.
        let as_made = |text: &str| {
            let was_converted = lazy_regex::regex_is_match!(r"(?m)^\+\+\+ .*\r$", text);
            let text =
                if was_converted { without_bom_or_crlf(text) } else { text.trim_start_matches('\u{feff}').to_owned() };
            if text.ends_with('\n') { text } else { text + "\n" }
        };
        self.patches.iter().filter_map(|name| text_of(&self.contents, name).ok()).map(as_made).collect()
    }

    /// Whether `setup` runs. For a toolchain with `libraries`, it does only if the job asks for a package.
    pub fn needs_setup(&self) -> bool {
        self.host().is_some_and(|(_, host)| {
            host.recipe.libraries.is_none() || self.lock.is_some() || self.wanted_packages().next().is_some()
        })
    }

    /// The names of all that the job asks `setup` for, its lock aside.
    pub fn wanted_packages(&self) -> impl Iterator<Item = &str> {
        let of_controls = self.controls.iter().flat_map(|control| control.packages.iter().flatten());
        let libraries = self.toolchains().filter_map(|(_, toolchain)| toolchain.recipe.library.as_ref());
        let listed = self.packages.iter().chain(of_controls).map(|entry| package_name(entry));
        listed.chain(libraries.map(|library| library.package.as_str()))
    }

    /// A layer's toolchain. A package that the search made a layer of is not listed in the job.
    pub fn layer(&self, name: &str) -> Option<Cow<'_, Toolchain>> {
        let listed = self.toolchains().find(|(known, _)| *known == name).map(|(_, toolchain)| Cow::Borrowed(toolchain));
        listed.or_else(|| self.host()?.1.library(name).map(Cow::Owned))
    }

    /// The toolchain that has a source's revisions.
    pub fn toolchain_of(&self, source: &Source) -> Option<Cow<'_, Toolchain>> {
        let mut toolchain = self.layer(&source.layer)?;
        if let Some(name) = &source.pin {
            let pin = toolchain.recipe.pins.iter().find(|pin| pin.name.as_ref() == Some(name));
            let recipe = pin.filter(|_| source.git.is_none()).map(Pin::source).unwrap_or_default();
            toolchain = Cow::Owned(Toolchain { name: name.clone(), recipe, helpers: Default::default() });
        }
        if source.git.is_some() {
            let recipe = &mut toolchain.to_mut().recipe;
            recipe.git = source.git.clone();
            recipe.tag = recipe.tag.take().or(source.tag.clone());
        }
        Some(toolchain)
    }
}
