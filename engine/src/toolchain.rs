//! Toolchain recipes: where revisions come from, and how to build and try one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::input::{self, InputError};
use crate::job::{check_environment, check_file_name};
use crate::refuse;

/// The files of `toolchains/`, by name.
const BUILT_IN: &[(&str, &str)] = &[
    ("julia.toml", include_str!("../../toolchains/julia.toml")),
    ("nvrtc.toml", include_str!("../../toolchains/nvrtc.toml")),
    ("nvrtc_compile.py", include_str!("../../toolchains/nvrtc_compile.py")),
    ("pocl.toml", include_str!("../../toolchains/pocl.toml")),
    ("opencl_launch.py", include_str!("../../toolchains/opencl_launch.py")),
];

/// A toolchain as it is written: in a file of its own, or as a table in a job.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Recipe {
    pub description: Option<String>,
    pub extends: Option<String>,
    pub conda: Option<Names>,
    pub pypi: Option<Names>,
    pub git: Option<String>,
    pub tag: Option<String>,
    pub build: Option<String>,
    pub incremental: Option<bool>,
    pub prebuilt: Option<String>,
    pub smoke: Option<String>,
    pub compile: Option<String>,
    pub run: Option<String>,
    pub env: BTreeMap<String, String>,
    /// Files beside the recipe that its scripts find in `$HELPERS`.
    pub helpers: Vec<String>,
    /// The scripts need `python3`. Implied by `pypi`.
    pub python: Option<bool>,
}

/// One package name, or several that one toolchain has had.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a package name or a list of names")]
pub enum Names {
    One(String),
    Several(Vec<String>),
}

impl Names {
    pub fn as_slice(&self) -> &[String] {
        match self {
            Names::One(name) => std::slice::from_ref(name),
            Names::Several(names) => names,
        }
    }
}

/// A recipe with the text of its helpers. In a job, `extends` is already applied.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Toolchain {
    pub name: String,
    pub recipe: Recipe,
    pub helpers: BTreeMap<String, String>,
}

impl Recipe {
    /// The packages whose versions are the releases.
    pub fn packages(&self) -> &[String] {
        self.conda.as_ref().or(self.pypi.as_ref()).map_or(&[], Names::as_slice)
    }

    pub fn needs_python(&self) -> bool {
        self.python.unwrap_or(self.pypi.is_some())
    }

    /// The repository, when it is a path on this machine and not a URL.
    pub fn local_git(&self) -> Option<&str> {
        self.git.as_deref().filter(|git| is_local_path(git))
    }

    fn over(self, base: Recipe) -> Recipe {
        let own_releases = !self.packages().is_empty();
        Recipe {
            description: self.description.or(base.description),
            extends: None,
            conda: if own_releases { self.conda } else { base.conda },
            pypi: if own_releases { self.pypi } else { base.pypi },
            git: self.git.or(base.git),
            tag: self.tag.or(base.tag),
            build: self.build.or(base.build),
            incremental: self.incremental.or(base.incremental),
            prebuilt: self.prebuilt.or(base.prebuilt),
            smoke: self.smoke.or(base.smoke),
            compile: self.compile.or(base.compile),
            run: self.run.or(base.run),
            env: base.env.into_iter().chain(self.env).collect(),
            helpers: base.helpers.into_iter().chain(self.helpers).collect(),
            python: self.python.or(base.python),
        }
    }

    fn check(&self) -> Result<(), InputError> {
        if self.conda.is_some() && self.pypi.is_some() {
            refuse!("a toolchain takes its releases from `conda` or from `pypi`; remove one of them");
        }
        if self.packages().is_empty() && self.git.is_none() {
            refuse!("the toolchain has no revisions; give it `git`, `conda` or `pypi`");
        }
        if self.git.is_some() && self.build.is_none() && self.prebuilt.is_none() {
            refuse!("a toolchain with `git` needs `build`, a script that installs into $PREFIX");
        }
        if self.compile.is_none() && self.run.is_none() {
            refuse!("the toolchain cannot try a repro; give it `compile`, `run` or both");
        }
        if let Some(name) = self.packages().iter().find(|name| !is_plain_name(name)) {
            refuse!("`{name}` is not a package name; give the name alone, without a version");
        }
        if self.tag.as_ref().is_some_and(|tag| !tag.contains("{version}")) {
            refuse!("`tag` must contain {{version}}, as in \"v{{version}}\"");
        }
        if let Some(url) = &self.prebuilt {
            if !url.contains("{commit") {
                refuse!("`prebuilt` must contain {{commit}}, or {{commit:10}} for the first ten characters");
            }
            if !url.starts_with("https://") && !url.starts_with("http://") {
                refuse!("`prebuilt` must be an http or https URL");
            }
        }
        let texts = [&self.git, &self.tag, &self.build, &self.smoke, &self.compile, &self.run];
        if texts.into_iter().flatten().any(|text| text.contains('\0')) {
            refuse!("the toolchain contains a NUL character; remove it");
        }
        check_environment(&self.env)
    }
}

/// Git's own rule: without `://`, a colon before the first slash means ssh.
pub fn is_local_path(git: &str) -> bool {
    git.split('/').next().is_some_and(|first| !first.contains(':'))
}

fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

impl Toolchain {
    /// Gathers the recipe's helpers through `read`.
    pub fn new(
        name: &str,
        recipe: Recipe,
        read: impl Fn(&str) -> Result<String, InputError>,
    ) -> Result<Self, InputError> {
        let mut helpers = BTreeMap::new();
        for helper in &recipe.helpers {
            check_file_name(helper)?;
            helpers.insert(helper.clone(), input::without_bom_or_crlf(&read(helper)?));
        }
        Ok(Toolchain { name: name.to_owned(), recipe, helpers })
    }

    /// All of the recipe that can change what a build makes.
    pub fn build_inputs(&self) -> serde_json::Value {
        let Recipe { conda, pypi, git, build, prebuilt, env, python, .. } = &self.recipe;
        let scripted = git.as_ref().map(|git| (git, build, prebuilt, env, python, &self.helpers));
        serde_json::json!([self.name, conda, pypi, scripted])
    }

    /// What to call a toolchain that a job spells out: its base, its repository or its package.
    pub(crate) fn name_for(recipe: &Recipe) -> String {
        let repository = recipe.git.as_deref().and_then(|git| {
            let last = git.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
            last.rsplit(['/', ':']).next()
        });
        let names = [recipe.extends.as_deref(), repository, recipe.packages().first().map(String::as_str)];
        let usable = names.into_iter().flatten().find(|name| is_plain_name(name) && name.len() <= 64);
        usable.unwrap_or("toolchain").to_owned()
    }
}

/// The toolchains that a job can name. A broken file fails only the jobs that use it.
#[derive(Debug, Clone)]
pub struct Catalog {
    built_in: BTreeMap<String, Result<Toolchain, InputError>>,
    added: BTreeMap<String, Result<Toolchain, InputError>>,
}

impl Catalog {
    pub fn built_in() -> Self {
        let read = |wanted: &str| match BUILT_IN.iter().find(|(file, _)| *file == wanted) {
            Some((_, text)) => Ok((*text).to_owned()),
            None => refuse!("no built-in file is named {wanted}"),
        };
        let toolchains = BUILT_IN.iter().filter_map(|(file, text)| {
            let name = file.strip_suffix(".toml")?;
            let toolchain = input::from_toml(text).and_then(|recipe| Toolchain::new(name, recipe, read));
            Some((name.to_owned(), toolchain))
        });
        Catalog { built_in: toolchains.collect(), added: BTreeMap::new() }
    }

    /// Adds a toolchain. It hides a built-in of the same name, which it may extend.
    pub fn add(&mut self, name: &str, toolchain: Result<Toolchain, InputError>) {
        self.added.insert(name.to_owned(), toolchain);
    }

    pub fn names(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self.built_in.keys().chain(self.added.keys()).map(String::as_str).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    pub fn is_built_in(&self, name: &str) -> bool {
        self.built_in.contains_key(name) && !self.added.contains_key(name)
    }

    pub fn get(&self, name: &str) -> Result<Toolchain, InputError> {
        let recipe = Recipe { extends: Some(name.to_owned()), ..Recipe::default() };
        self.complete(Toolchain { name: name.to_owned(), recipe, helpers: BTreeMap::new() })
    }

    /// Applies `extends` and checks the result.
    pub fn complete(&self, mut toolchain: Toolchain) -> Result<Toolchain, InputError> {
        let mut seen: Vec<String> = Vec::new();
        while let Some(name) = toolchain.recipe.extends.take() {
            let added = self.added.get(&name).filter(|_| !seen.contains(&name));
            let base = match added.or(self.built_in.get(&name)) {
                Some(base) => base.clone()?,
                None if seen.contains(&name) => refuse!("the toolchain `{name}` extends itself; remove the loop"),
                None => refuse!("unknown toolchain `{name}`; {}", input::suggest(&name, &self.names())),
            };
            seen.push(name);
            let next = base.recipe.extends.clone();
            toolchain.recipe = Recipe { extends: next, ..toolchain.recipe.over(base.recipe) };
            toolchain.helpers = base.helpers.into_iter().chain(toolchain.helpers).collect();
        }
        toolchain.recipe.check()?;
        Ok(toolchain)
    }
}
