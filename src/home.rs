//! Where Bisectrix keeps things: all under `BISECTRIX_HOME`, or else in the XDG folders.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bisectrix_engine::input::{self, InputError};
use bisectrix_engine::toolchain::{Catalog, Recipe, Toolchain};

use crate::job_file::{anchor_git, read_text};

#[derive(Debug, Clone)]
pub struct Home {
    /// What can be made again.
    pub cache: PathBuf,
    /// The private database, stored builds and logs.
    pub data: PathBuf,
    pub toolchains: PathBuf,
}

/// A setting from the environment. An empty one counts as unset.
pub fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Home {
    pub fn find() -> Result<Self> {
        if let Some(home) = setting("BISECTRIX_HOME") {
            let home = std::path::absolute(home)?;
            return Ok(Home { cache: home.join("cache"), toolchains: home.join("toolchains"), data: home });
        }
        let ours = |folder: Option<PathBuf>| {
            folder.map(|folder| folder.join("bisectrix")).context("there is no home folder; set BISECTRIX_HOME")
        };
        Ok(Home {
            cache: ours(dirs::cache_dir())?,
            data: ours(dirs::data_dir())?,
            toolchains: ours(dirs::config_dir())?.join("toolchains"),
        })
    }

    #[cfg(feature = "service")]
    pub fn postgres(&self) -> PathBuf {
        self.data.join("postgres")
    }

    #[cfg(feature = "service")]
    pub fn tools(&self) -> PathBuf {
        self.cache.join("tools")
    }

    pub fn catalog(&self) -> Catalog {
        let mut catalog = Catalog::built_in();
        for file in std::fs::read_dir(&self.toolchains).into_iter().flatten().flatten().map(|entry| entry.path()) {
            if let Some(name) = file.file_name().and_then(|name| name.to_str()?.strip_suffix(".toml")) {
                let toolchain = read_toolchain(name, &file, &self.toolchains);
                catalog.add(name, toolchain.map_err(|error| InputError(format!("{}: {error}", file.display()))));
            }
        }
        catalog
    }
}

fn read_toolchain(name: &str, file: &Path, folder: &Path) -> Result<Toolchain, InputError> {
    let mut recipe: Recipe = input::from_toml(&read_text(file)?)?;
    anchor_git(&mut recipe, folder);
    Toolchain::new(name, recipe, |helper| read_text(&folder.join(helper)))
}
