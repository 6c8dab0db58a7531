//! The toolchains that a job can name.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::json;

use super::input::{self, InputError};
use super::toolchain::{Pin, Recipe, Toolchain, ToolchainChoice};
use crate::refuse;

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../../toolchains/", $name)))),*] };
}

/// The files of `toolchains/`, by name.
const BUILT_IN: &[(&str, &str)] = files![
    "gpu_code.sh",
    "gpu_launch.py",
    "hip_builtins.h",
    "igc.toml",
    "igc_build.sh",
    "igc_try.sh",
    "julia-official.toml",
    "julia.toml",
    "julia_build.sh",
    "julia_code.jl",
    "julia_coverage.sh",
    "julia_download.sh",
    "julia_install.jl",
    "julia_load.jl",
    "julia_registry.jl",
    "julia_releases.py",
    "julia_run.sh",
    "julia_setup.sh",
    "kernel_accesses.py",
    "kernel_parameters.py",
    "launch_comments.py",
    "llvm.toml",
    "llvm_cc1.py",
    "llvm_code.sh",
    "llvm_compile.sh",
    "llvm_filecheck.sh",
    "llvm_for_gpu.sh",
    "llvm_generate.sh",
    "llvm_lit.py",
    "llvm_reduce.sh",
    "llvm_run_lines.py",
    "llvm_tool.sh",
    "llvm_try.sh",
    "neo.toml",
    "nvrtc.toml",
    "nvrtc_compile.py",
    "opencl_code.py",
    "opencl_launch.py",
    "pocl.toml",
    "pocl_cpu.c",
    "pocl_cpu.sh",
    "print_command.sh",
    "ptxas.sh",
    "ptxas.toml",
    "ptxas_assemble.sh",
    "python.toml",
    "python_coverage.py",
    "python_releases.py",
    "python_setup.py",
    "reduce_c.sh",
    "triton.toml",
    "triton_llvm.sh",
    "with_script.sh",
];

/// A broken file fails only the jobs that use it.
#[derive(Debug, Clone)]
pub struct Catalog {
    built_in: BTreeMap<String, Result<Toolchain, InputError>>,
    added: BTreeMap<String, Result<Toolchain, InputError>>,
    /// The build inputs of the toolchains whose subsets are not used.
    whole: Vec<serde_json::Value>,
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
        Catalog { built_in: toolchains.collect(), added: BTreeMap::new(), whole: Vec::new() }
    }

    /// Whether the recipe's `build` and `tools` are those of a built-in toolchain.
    pub fn has_built_in_build(recipe: &Recipe) -> bool {
        static CATALOG: LazyLock<Catalog> = LazyLock::new(Catalog::built_in);
        let mut known = CATALOG.built_in.values().flatten().map(|toolchain| &toolchain.recipe);
        known.any(|known| (&known.build, &known.tools) == (&recipe.build, &recipe.tools))
    }

    /// Adds a toolchain. It hides a built-in of the same name, which it may extend.
    pub fn add(&mut self, name: &str, toolchain: Result<Toolchain, InputError>) {
        self.added.insert(name.to_owned(), toolchain);
    }

    /// Jobs then use the whole of this toolchain, as they must to share builds that were made for no repro.
    pub fn keep_whole(&mut self, toolchain: &Toolchain) {
        self.whole.push(toolchain.build_inputs());
    }

    pub(super) fn is_kept_whole(&self, toolchain: &Toolchain) -> bool {
        self.whole.contains(&toolchain.build_inputs())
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

    /// Applies `extends`, spells out the pins, and checks the result.
    pub fn complete(&self, toolchain: Toolchain) -> Result<Toolchain, InputError> {
        let mut toolchain = self.extended(toolchain)?;
        for pin in &mut toolchain.recipe.pins {
            self.spell_out(pin)?;
        }
        toolchain.recipe.check()?;
        Ok(toolchain)
    }

    fn extended(&self, mut toolchain: Toolchain) -> Result<Toolchain, InputError> {
        let mut seen: Vec<String> = Vec::new();
        while let Some(name) = toolchain.recipe.extends.take() {
            let added = self.added.get(&name).filter(|_| !seen.contains(&name));
            let base = match added.or(self.built_in.get(&name)).cloned().or_else(|| self.library(&name).map(Ok)) {
                Some(base) => base?,
                None if seen.contains(&name) => refuse!("the toolchain `{name}` extends itself; remove the loop"),
                None => refuse!("unknown toolchain `{name}`; {}", self.suggest(&name)),
            };
            seen.push(name);
            let next = base.recipe.extends.clone();
            toolchain.recipe = Recipe { extends: next, ..toolchain.recipe.over(base.recipe) };
            toolchain.helpers = base.helpers.into_iter().chain(toolchain.helpers).collect();
        }
        Ok(toolchain)
    }

    /// A name that is no toolchain's is often a package's.
    fn suggest(&self, name: &str) -> String {
        let nearest = input::suggest(name, &self.names());
        let hosts = self.added.values().chain(self.built_in.values()).flatten();
        let as_package = |host: &Toolchain| {
            let spelled = host.recipe.libraries.as_ref()?.toolchain_for(name);
            host.library(&spelled).map(|_| format!("`{spelled}` for a package of {}", host.name))
        };
        let packages: Vec<String> = hosts.filter_map(as_package).collect();
        if packages.is_empty() { nearest } else { format!("{nearest}\nWrite {}.", packages.join(", or ")) }
    }

    /// A name such as `CUDA.jl` belongs to the toolchain whose `libraries` it fits.
    fn library(&self, name: &str) -> Option<Toolchain> {
        self.added.values().chain(self.built_in.values()).flatten().find_map(|host| host.library(name))
    }

    /// A pin keeps only where its toolchain's revisions come from, since the pinning commit builds it.
    fn spell_out(&self, pin: &mut Pin) -> Result<(), InputError> {
        let recipe = match ToolchainChoice::read(&pin.toolchain)? {
            ToolchainChoice::Name(name) => Recipe { extends: Some(name), ..Recipe::default() },
            ToolchainChoice::Recipe(recipe) => *recipe,
        };
        let name = pin.name.get_or_insert_with(|| Toolchain::name_for(&recipe)).clone();
        let Recipe { git, tag, conda, pypi, .. } =
            self.extended(Toolchain { name, recipe, helpers: BTreeMap::new() })?.recipe;
        pin.toolchain = json!({ "git": git, "tag": tag, "conda": conda, "pypi": pypi });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_built_in_toolchain_is_whole() {
        let catalog = super::Catalog::built_in();
        for name in catalog.names().into_iter().chain(["CUDA.jl", "pypi:numba"]) {
            assert_eq!(catalog.get(name).map(|toolchain| toolchain.name), Ok(name.to_owned()));
        }
    }
}
