//! Checks the rest of a job's stack: its layers, its packages and its controls.

use super::catalog::Catalog;
use super::input::InputError;
use super::job::{Control, Job, JobLayer};
use super::names::{gpu_request, is_plain_name, package_name, prefix_variable, revision_name, same_package};
use super::request::{JobRequest, LayerRequest};
use super::toolchain::Toolchain;
use crate::refuse;

const MOST_LAYERS: usize = 32;
const MOST_PACKAGES: usize = 300;
const MOST_CONTROLS: usize = 16;

impl JobRequest {
    /// The layers that the job lists, and then those that its packages imply.
    pub(super) fn freeze_layers(&self, own: &Toolchain, catalog: &Catalog) -> Result<Vec<JobLayer>, InputError> {
        if self.layers.len() > MOST_LAYERS {
            refuse!("`layers` has {} entries; the limit is {MOST_LAYERS}", self.layers.len());
        }
        check_packages(&self.packages)?;
        let mut layers =
            self.layers.iter().map(|layer| self.freeze_layer(layer, catalog)).collect::<Result<Vec<_>, _>>()?;
        if let Some(host) = self.missing_host(&toolchains(own, &layers)) {
            layers.push(implied_layer(catalog.get(&host)?, None));
        }
        let at_commits = self.packages_at_commits(&toolchains(own, &layers), catalog)?;
        layers.extend(at_commits);
        Ok(layers)
    }

    /// The toolchain that must join the stack to install its libraries or packages, if none in it can.
    fn missing_host(&self, stack: &[&Toolchain]) -> Option<String> {
        if stack.iter().any(|toolchain| toolchain.recipe.libraries.is_some()) {
            return None;
        }
        if let Some(library) = stack.iter().find_map(|toolchain| toolchain.recipe.library.as_ref()) {
            return Some(library.host.clone());
        }
        let has_packages = !self.packages.is_empty() || self.lock.is_some();
        if has_packages { stack[0].recipe.packages_from.clone() } else { None }
    }

    /// A layer for each package given as `NAME#REVISION`, so that it is resolved once and fetched like any commit.
    fn packages_at_commits(&self, stack: &[&Toolchain], catalog: &Catalog) -> Result<Vec<JobLayer>, InputError> {
        let Some((host, libraries)) = stack.iter().find_map(|host| Some((host, host.recipe.libraries.as_ref()?)))
        else {
            return Ok(Vec::new());
        };
        let bisected: Vec<_> = stack.iter().filter_map(|toolchain| toolchain.recipe.library.as_ref()).collect();
        for library in &bisected {
            let fits = |expected: Toolchain| expected.recipe.libraries.is_some_and(|own| own.name == libraries.name);
            if library.host != host.name && catalog.get(&library.host).is_ok_and(|expected| !fits(expected)) {
                refuse!("{} is a package of {}, and the job's are of {}", library.package, library.host, host.name);
            }
        }
        let mut layers = Vec::new();
        for (package, revision) in self.packages.iter().filter_map(|entry| entry.trim().split_once('#')) {
            let package = libraries.package_in(package).unwrap_or(package);
            if bisected.iter().any(|library| same_package(&library.package, package)) {
                continue;
            }
            let name = libraries.toolchain_for(package);
            if let Some(toolchain) = catalog.get(&name).ok().or_else(|| host.library(&name)) {
                layers.push(implied_layer(toolchain, Some(revision)));
            }
        }
        Ok(layers)
    }

    fn freeze_layer(&self, layer: &LayerRequest, catalog: &Catalog) -> Result<JobLayer, InputError> {
        let stated = layer.name.as_deref().map(str::trim);
        if let Some(name) = stated.filter(|name| !is_plain_name(&name.replace(':', "-")) || name.len() > 64) {
            refuse!("{name:?} cannot name a layer; use up to 64 letters, digits, dots, dashes and underscores");
        }
        let toolchain = self.toolchain_from(&layer.toolchain, stated, catalog)?;
        let name = stated.unwrap_or(&toolchain.name).to_owned();
        match (&layer.good, &layer.bad, &layer.version) {
            (Some(_), _, None) | (None, None, _) => {}
            _ => refuse!(
                "the layer `{name}` takes `good` and `bad` if it changed, or `version` to keep it at one version"
            ),
        }
        let revision = |key, name: Option<&String>| name.map(|name| revision_name(key, name)).transpose();
        let bad = revision("bad", layer.bad.as_ref())?.or(revision("version", layer.version.as_ref())?);
        Ok(JobLayer { name, toolchain, good: revision("good", layer.good.as_ref())?, bad, implied: false })
    }

    pub(super) fn freeze_controls(&self) -> Result<Vec<Control>, InputError> {
        if self.controls.len() > MOST_CONTROLS {
            refuse!("`controls` has {} entries; the limit is {MOST_CONTROLS}", self.controls.len());
        }
        let freeze = |control: &Control| {
            let packages = control.packages.as_deref().unwrap_or_default();
            check_packages(packages)?;
            if let Some(entry) = packages.iter().find(|entry| entry.contains('#')) {
                refuse!("the packages in `controls` must be releases; write {entry:?} as \"NAME\" or \"NAME@VERSION\"");
            }
            Ok(Control { gpu: gpu_request(&control.gpu)?, ..control.clone() })
        };
        self.controls.iter().map(freeze).collect()
    }
}

fn toolchains<'a>(own: &'a Toolchain, layers: &'a [JobLayer]) -> Vec<&'a Toolchain> {
    [own].into_iter().chain(layers.iter().map(|layer| &layer.toolchain)).collect()
}

fn implied_layer(toolchain: Toolchain, revision: Option<&str>) -> JobLayer {
    JobLayer { name: toolchain.name.clone(), toolchain, good: None, bad: revision.map(str::to_owned), implied: true }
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

pub fn check_stack(job: &Job) -> Result<(), InputError> {
    let all: Vec<(&str, &Toolchain)> = job.toolchains().collect();
    for (at, (name, toolchain)) in all.iter().enumerate() {
        if all[..at].iter().any(|(other, _)| prefix_variable(other) == prefix_variable(name)) {
            refuse!("two of the job's toolchains are named `{name}`; give each layer a `name` of its own");
        }
        if all[..at].iter().any(|(_, other)| other.name == toolchain.name) {
            refuse!(
                "the job has {} twice, as its `toolchain` or in `layers`; remove one, or give the layer its recipe as a table",
                toolchain.name
            );
        }
    }
    if job.host().is_none() && (job.lock.is_some() || job.wanted_packages().next().is_some()) {
        refuse!("{} has no `setup` to install packages with; remove `packages` and `lock`", job.toolchain.name);
    }
    let (own, runner) = (&job.toolchain.recipe, &job.runner().1.recipe);
    let mut scripts = [&own.compile, &own.run, &runner.compile, &runner.run].into_iter().flatten().peekable();
    if scripts.peek().is_none() {
        refuse!("the toolchain cannot try a repro; give it `compile`, `run` or both");
    }
    if job.repro.is_none() && scripts.any(|script| script.contains("REPRO")) {
        refuse!("the key `repro` is missing; name the file to run");
    }
    Ok(())
}
