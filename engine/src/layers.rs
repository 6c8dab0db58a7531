//! The rest of a job's stack: its layers, its packages and its controls.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::input::InputError;
use crate::job::{Job, JobRequest, ToolchainChoice, gpu_request, revision_name};
use crate::refuse;
use crate::task::Source;
use crate::toolchain::{Catalog, Pin, Toolchain, is_plain_name, same_package};

const MOST_LAYERS: usize = 32;
const MOST_PACKAGES: usize = 300;
const MOST_CONTROLS: usize = 16;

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

/// The name in `NAME`, `NAME[EXTRA]`, `NAME@VERSION` or `NAME#REVISION`.
pub fn package_name(entry: &str) -> &str {
    entry.split(['@', '#', '[', '=', '<', '>', '~', '!']).next().unwrap_or_default()
}

fn check_packages(entries: &[String]) -> Result<(), InputError> {
    if entries.len() > MOST_PACKAGES {
        refuse!("`packages` has {} entries; the limit is {MOST_PACKAGES}, so put the rest in a `lock`", entries.len());
    }
    for entry in entries.iter().map(|entry| entry.trim()) {
        let (spec, revision) = entry.split_once('#').unwrap_or((entry, "none"));
        let is_plain = spec.chars().all(|c| c.is_ascii_alphanumeric() || "._-@[],=<>~!*+".contains(c));
        if !is_plain_name(package_name(entry)) || !is_plain || entry.ends_with(['@', '#']) || entry.len() > 300 {
            refuse!("`packages` has {entry:?}; write each as \"NAME\", \"NAME@VERSION\" or \"NAME#REVISION\"");
        }
        revision_name("packages", revision)?;
    }
    Ok(())
}

impl JobRequest {
    pub(crate) fn freeze_layers(&self, own: &Toolchain, catalog: &Catalog) -> Result<Vec<JobLayer>, InputError> {
        if self.layers.len() > MOST_LAYERS {
            refuse!("the job has {} layers; the limit is {MOST_LAYERS}", self.layers.len());
        }
        check_packages(&self.packages)?;
        let mut layers =
            self.layers.iter().map(|layer| self.freeze_layer(layer, catalog)).collect::<Result<Vec<_>, _>>()?;
        let implied = |toolchain: Toolchain, bad: Option<&str>| JobLayer {
            name: toolchain.name.clone(),
            toolchain,
            good: None,
            bad: bad.map(str::to_owned),
            implied: true,
        };
        let all = |layers: &[JobLayer]| -> Vec<Toolchain> {
            [own].into_iter().chain(layers.iter().map(|layer| &layer.toolchain)).cloned().collect()
        };
        let has_host = all(&layers).iter().any(|toolchain| toolchain.recipe.libraries.is_some());
        let has_packages = !self.packages.is_empty() || self.lock.is_some();
        let host = all(&layers).into_iter().find_map(|toolchain| Some(toolchain.recipe.library?.host));
        if let Some(host) = host.or(own.recipe.packages_from.clone().filter(|_| has_packages)).filter(|_| !has_host) {
            layers.push(implied(catalog.get(&host)?, None));
        }
        let stated = all(&layers);
        let Some((host, libraries)) = stated.iter().find_map(|host| Some((host, host.recipe.libraries.as_ref()?)))
        else {
            return Ok(layers);
        };
        let bisected: Vec<_> = stated.iter().filter_map(|toolchain| toolchain.recipe.library.as_ref()).collect();
        for library in &bisected {
            let fits = |expected: Toolchain| expected.recipe.libraries.is_some_and(|own| own.name == libraries.name);
            if library.host != host.name && catalog.get(&library.host).is_ok_and(|expected| !fits(expected)) {
                refuse!("{} is a package of {}, and the job's are of {}", library.package, library.host, host.name);
            }
        }
        // A package at a commit is resolved once and fetched like any other commit.
        for (package, revision) in self.packages.iter().filter_map(|entry| entry.trim().split_once('#')) {
            let package = libraries.package_in(package).unwrap_or(package);
            if !bisected.iter().any(|library| same_package(&library.package, package)) {
                let name = libraries.toolchain_for(package);
                let toolchain = catalog.get(&name).ok().or_else(|| host.library(&name));
                layers.extend(toolchain.map(|toolchain| implied(toolchain, Some(revision))));
            }
        }
        Ok(layers)
    }

    fn freeze_layer(&self, layer: &LayerRequest, catalog: &Catalog) -> Result<JobLayer, InputError> {
        let stated = layer.name.as_deref().map(str::trim);
        if let Some(name) = stated.filter(|name| !is_plain_name(&name.replace(':', "-")) || name.len() > 64) {
            refuse!("{name:?} cannot name a layer; use up to 64 letters, digits, dots, dashes and underscores");
        }
        let toolchain = self.choose(&layer.toolchain, stated, catalog)?;
        let name = stated.unwrap_or(&toolchain.name).to_owned();
        match (&layer.good, &layer.bad, &layer.version) {
            (Some(_), _, None) | (None, None, _) => {}
            _ => refuse!("the layer `{name}` takes `good` and `bad` if it changed, or `version` if it is held fixed"),
        }
        let revision = |key, name: Option<&String>| name.map(|name| revision_name(key, name)).transpose();
        let bad = revision("bad", layer.bad.as_ref())?.or(revision("version", layer.version.as_ref())?);
        Ok(JobLayer { name, toolchain, good: revision("good", layer.good.as_ref())?, bad, implied: false })
    }

    pub(crate) fn freeze_controls(&self) -> Result<Vec<Control>, InputError> {
        if self.controls.len() > MOST_CONTROLS {
            refuse!("the job has {} controls; the limit is {MOST_CONTROLS}", self.controls.len());
        }
        let freeze = |control: &Control| {
            let packages = control.packages.as_deref().unwrap_or_default();
            check_packages(packages)?;
            if let Some(entry) = packages.iter().find(|entry| entry.contains('#')) {
                refuse!("a control's packages are releases; write {entry:?} as \"NAME\" or \"NAME@VERSION\"");
            }
            Ok(Control { gpu: gpu_request(&control.gpu)?, ..control.clone() })
        };
        self.controls.iter().map(freeze).collect()
    }
}

impl Job {
    /// Each layer's name and toolchain, the job's own first.
    pub fn toolchains(&self) -> impl Iterator<Item = (&str, &Toolchain)> {
        let layers = self.layers.iter().map(|layer| (layer.name.as_str(), &layer.toolchain));
        [(self.toolchain.name.as_str(), &self.toolchain)].into_iter().chain(layers)
    }

    /// The layer that installs the packages.
    pub fn host(&self) -> Option<(&str, &Toolchain)> {
        self.toolchains().find(|(_, toolchain)| toolchain.recipe.setup.is_some())
    }

    /// The layer whose prefix the repro's scripts see as `$PREFIX`. A library has none to run.
    pub fn runner(&self) -> (&str, &Toolchain) {
        let host = self.host().filter(|_| self.toolchain.recipe.library.is_some());
        host.unwrap_or((&self.toolchain.name, &self.toolchain))
    }

    /// A host of libraries has nothing to set up until it is given some.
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
            (recipe.git, recipe.tag) = (source.git.clone(), recipe.tag.take().or(source.tag.clone()));
        }
        Some(toolchain)
    }

    pub(crate) fn check_stack(&self) -> Result<(), InputError> {
        let all: Vec<(&str, &Toolchain)> = self.toolchains().collect();
        for (at, (name, toolchain)) in all.iter().enumerate() {
            if all[..at].iter().any(|(other, _)| prefix_variable(other) == prefix_variable(name)) {
                refuse!("two parts of the stack are named `{name}`; give each layer a `name` of its own");
            }
            if all[..at].iter().any(|(_, other)| other.name == toolchain.name) {
                refuse!(
                    "{} is in the stack twice; remove one, or give the layer its recipe as a table",
                    toolchain.name
                );
            }
        }
        if self.host().is_none() && (self.lock.is_some() || self.wanted_packages().next().is_some()) {
            refuse!("{} has no `setup` to install packages with; remove `packages` and `lock`", self.toolchain.name);
        }
        let (own, runner) = (&self.toolchain.recipe, &self.runner().1.recipe);
        let mut scripts = [&own.compile, &own.run, &runner.compile, &runner.run].into_iter().flatten().peekable();
        if scripts.peek().is_none() {
            refuse!("the toolchain cannot try a repro; give it `compile`, `run` or both");
        }
        if self.repro.is_none() && scripts.any(|script| script.contains("REPRO")) {
            refuse!("the key `repro` is missing; name the file to run");
        }
        Ok(())
    }
}

/// The variable that holds a layer's prefix.
pub fn prefix_variable(layer: &str) -> String {
    format!("PREFIX_{}", layer.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}
