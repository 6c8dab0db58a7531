//! Toolchain recipes: where revisions come from, and how to build and try one.

use std::collections::BTreeMap;

use lazy_regex::regex_is_match;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::input::{self, InputError};
use super::names::{check_environment, check_file_name, is_local_path, is_plain_name};
use crate::refuse;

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
    /// A script that lists the releases, where they are not on conda-forge or PyPI.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub releases: Option<String>,
    /// A script like `releases`, whose list takes the place of `conda` or `pypi` wherever it can be had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preferred_releases: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup: Option<String>,
    /// The part of `setup` that depends on the flags. It has no network.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub precompile: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pins: Vec<Pin>,
    /// The toolchain that becomes a layer, to install them, when a job has packages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub packages_from: Option<String>,
    /// Makes a toolchain of each package that `setup` can install.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub libraries: Option<Libraries>,
    /// This toolchain is such a package.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub library: Option<Library>,
    /// Packages of conda-forge that `build` runs with, as they were at the commit's date.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<String>>,
    /// A job has none: the one that serves it is already applied.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subsets: Vec<Subset>,
    /// A script that prints the code generated for the repro.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    /// A regex for the lines that a run prints under `$PASS_LIMIT`, with the groups `number`, `name` and perhaps `unit`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passes: Option<String>,
    /// A script that shrinks `$REPRO` in place, calling `$INTERESTING`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reduce: Option<String>,
    /// A script that prints how to run the repro by hand.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// A script that prints which lines the last run executed, on a build made with `$COVERAGE` set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coverage: Option<String>,
}

/// A dependency whose revision is written in a file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    /// Default: its toolchain's name.
    pub name: Option<String>,
    pub file: String,
    /// A regex whose first group is the revision.
    pub pattern: String,
    /// A name, or a table with `git`, `tag`, `conda` or `pypi`.
    pub toolchain: Value,
    /// A script that makes the checkout use `$PIN`.
    pub r#override: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Libraries {
    /// What they are called, as `{name}.jl`.
    pub name: String,
    /// A script that lists the releases of `$PACKAGE`.
    pub releases: String,
    /// Without it, a commit's prefix is its files.
    pub build: Option<String>,
    /// As a recipe's `coverage`, for the lines of `$PACKAGE`. It needs no build of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coverage: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Library {
    pub package: String,
    /// The toolchain whose `setup` installs it.
    pub host: String,
}

impl Pin {
    pub fn regex(&self) -> Result<regex::Regex, InputError> {
        match regex::RegexBuilder::new(&self.pattern).multi_line(true).build() {
            Ok(regex) if regex.captures_len() > 1 => Ok(regex),
            Ok(_) => refuse!("the `pattern` of the pin in {} needs a group in brackets around the revision", self.file),
            Err(error) => refuse!("the `pattern` of the pin in {} is not a valid regex\n{error}", self.file),
        }
    }

    /// Where its revisions come from. In a job, its toolchain is always a table.
    pub fn source(&self) -> Recipe {
        serde_json::from_value(self.toolchain.clone()).unwrap_or_default()
    }
}

impl Libraries {
    /// The package that a toolchain's name stands for.
    pub fn package_in<'a>(&self, toolchain: &'a str) -> Option<&'a str> {
        let (before, after) = self.name.split_once("{name}")?;
        toolchain.strip_prefix(before)?.strip_suffix(after).filter(|package| is_plain_name(package))
    }

    pub fn toolchain_for(&self, package: &str) -> String {
        self.name.replace("{name}", package)
    }
}

/// A smaller form of a toolchain, for repros that need only a part of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Subset {
    /// A regex for the names of the repros that it serves.
    pub repro: String,
    /// A regex for a flag, or for text in a repro, that needs more than it has.
    pub unless: Option<String>,
    /// In place of the recipe's.
    pub conda: Option<Names>,
    /// Added to the recipe's.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

impl Subset {
    pub(super) fn regexes(&self) -> Result<(regex::Regex, Option<regex::Regex>), InputError> {
        let compile = |pattern: &str| match regex::RegexBuilder::new(pattern).multi_line(true).build() {
            Ok(regex) => Ok(regex),
            Err(error) => refuse!("{pattern:?} in `subsets` is not a valid regex\n{error}"),
        };
        Ok((compile(&self.repro)?, self.unless.as_deref().map(compile).transpose()?))
    }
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

    pub fn has_releases(&self) -> bool {
        !self.packages().is_empty() || self.releases.is_some()
    }

    /// Whether it names a repository, or its list of releases may.
    pub fn may_have_commits(&self) -> bool {
        self.git.is_some() || self.library.is_some()
    }

    /// Whether a release's `package` is the address of an archive.
    pub fn is_archive(&self, package: &str) -> bool {
        self.releases.is_some() || self.preferred_releases.is_some() && package.contains("://")
    }

    /// Without the keys that a worker of the first release refuses. Its tasks never need them.
    pub fn basic(self) -> Recipe {
        Recipe {
            releases: None,
            setup: None,
            precompile: None,
            pins: Vec::new(),
            packages_from: None,
            libraries: None,
            library: None,
            ..self
        }
    }

    pub fn needs_python(&self) -> bool {
        self.python.unwrap_or(self.pypi.is_some())
    }

    /// The repository, when it is a path on this machine and not a URL.
    pub fn local_git(&self) -> Option<&str> {
        self.git.as_deref().filter(|git| is_local_path(git))
    }

    /// This recipe, with whatever it leaves out taken from the one that it extends.
    pub(crate) fn over(self, base: Recipe) -> Recipe {
        let own_releases = self.has_releases();
        // The base's tools suit its own `build`, and its subsets its own releases and scripts.
        let keeps_subsets = self.subsets.is_empty()
            && !own_releases
            && [&self.build, &self.smoke, &self.compile, &self.run].iter().all(|script| script.is_none());
        // These describe how the base runs a repro.
        let runs_alike = self.compile.is_none() && self.run.is_none();
        let inherited = |script: Option<String>| script.filter(|_| runs_alike);
        // The base's coverage needs the base's `build`, unless it is a library's.
        let builds_alike = self.build.is_none() || base.library.is_some();
        Recipe {
            coverage: self.coverage.or(base.coverage.filter(|_| builds_alike)),
            code: self.code.or(inherited(base.code)),
            passes: self.passes.or(inherited(base.passes)),
            reduce: self.reduce.or(inherited(base.reduce)),
            command: self.command.or(inherited(base.command)),
            tools: self.tools.or(base.tools.filter(|_| self.build.is_none())),
            subsets: if keeps_subsets { base.subsets } else { self.subsets },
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
            releases: if own_releases { self.releases } else { base.releases },
            preferred_releases: self.preferred_releases.or(base.preferred_releases.filter(|_| !own_releases)),
            setup: self.setup.or(base.setup),
            precompile: self.precompile.or(base.precompile),
            pins: if self.pins.is_empty() { base.pins } else { self.pins },
            packages_from: self.packages_from.or(base.packages_from),
            libraries: self.libraries.or(base.libraries),
            library: self.library.or(base.library),
        }
    }

    pub(crate) fn check(&self) -> Result<(), InputError> {
        self.check_source()?;
        if self.git.is_some() && self.build.is_none() && self.prebuilt.is_none() && self.library.is_none() {
            refuse!("a toolchain with `git` needs `build`, a script that installs into $PREFIX");
        }
        if self.setup.is_none() && (self.precompile.is_some() || self.libraries.is_some()) {
            refuse!("`precompile` and `libraries` need `setup`, a script that installs packages into $DEPS");
        }
        if self.libraries.as_ref().is_some_and(|libraries| !libraries.name.contains("{name}")) {
            refuse!("`libraries.name` must contain {{name}}, as in \"{{name}}.jl\"");
        }
        for tool in self.tools.iter().flatten() {
            if !regex_is_match!(r"^\w[\w.-]*(?:[ =<>!~][\w .*,|=<>!~]+)?$", tool) {
                refuse!("`tools` has {tool:?}; write each as a package of conda-forge, as \"ninja\" or \"cmake <4\"");
            }
        }
        if let Some(pattern) = &self.passes {
            let regex = regex::Regex::new(pattern)
                .map_err(|error| InputError(format!("`passes` is not a valid regex\n{error}")))?;
            if ["number", "name"].iter().any(|group| regex.capture_names().all(|name| name != Some(group))) {
                refuse!("`passes` needs the groups `number` and `name`, as in 'pass (?<number>\\d+): (?<name>.+)'");
            }
        }
        for subset in &self.subsets {
            subset.regexes()?;
            Recipe { conda: subset.conda.clone().or(self.conda.clone()), ..self.clone() }.check_source()?;
            check_environment(&subset.env)?;
        }
        for pin in &self.pins {
            check_file_name(&pin.file)?;
            pin.regex()?;
            pin.source().check_source()?;
        }
        // A script may hold a backslash and then "u0000", which JSON writes with two backslashes.
        if serde_json::json!(self).to_string().replace(r"\\", "").contains(r"\u0000") {
            refuse!("the toolchain contains a NUL character; remove it");
        }
        check_environment(&self.env)
    }

    fn check_source(&self) -> Result<(), InputError> {
        if [self.conda.is_some(), self.pypi.is_some(), self.releases.is_some()].iter().filter(|has| **has).count() > 1 {
            refuse!("a toolchain takes its releases from `conda`, `pypi` or `releases`; keep one of them");
        }
        if self.preferred_releases.is_some() && self.packages().is_empty() {
            refuse!("`preferred_releases` needs `conda` or `pypi` to fall back on; alone, name it `releases`");
        }
        if !self.has_releases() && self.git.is_none() {
            refuse!("the toolchain has no revisions; give it `git`, `conda` or `pypi`");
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
        Ok(())
    }
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum ToolchainChoice {
    Name(String),
    Recipe(Box<Recipe>),
}

impl ToolchainChoice {
    pub fn read(value: &Value) -> Result<Self, InputError> {
        #[derive(Deserialize)]
        struct Table {
            toolchain: Box<Recipe>,
        }
        match value {
            Value::String(name) => Ok(ToolchainChoice::Name(name.trim().to_owned())),
            Value::Object(_) => input::from_json(serde_json::json!({ "toolchain": value }))
                .map(|table: Table| ToolchainChoice::Recipe(table.toolchain)),
            _ => refuse!("`toolchain` must be a name or a table"),
        }
    }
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
        let inputs = serde_json::json!([self.name, conda, pypi, scripted]);
        self.recipe.tools.as_ref().map_or(inputs.clone(), |tools| serde_json::json!([inputs, tools]))
    }

    /// One of the packages that its `setup` installs, as a toolchain of its own.
    pub fn library(&self, name: &str) -> Option<Toolchain> {
        let libraries = self.recipe.libraries.as_ref()?;
        let recipe = Recipe {
            library: Some(Library { package: libraries.package_in(name)?.to_owned(), host: self.name.clone() }),
            releases: Some(libraries.releases.clone()),
            build: libraries.build.clone(),
            coverage: libraries.coverage.clone(),
            helpers: self.recipe.helpers.clone(),
            ..Recipe::default()
        };
        Some(Toolchain { name: name.to_owned(), recipe, helpers: self.helpers.clone() })
    }

    /// What to call a toolchain that a job spells out: its base, its repository or its package.
    pub(crate) fn name_for(recipe: &Recipe) -> String {
        let repository = recipe.git.as_deref().and_then(|git| {
            let last = git.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
            last.rsplit(['/', ':']).next()
        });
        let names = [recipe.extends.as_deref(), repository, recipe.packages().first().map(String::as_str)];
        let usable =
            names.into_iter().flatten().find(|name| is_plain_name(&name.replace(':', "-")) && name.len() <= 64);
        usable.unwrap_or("toolchain").to_owned()
    }
}
