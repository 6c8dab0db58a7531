//! What is applied to a checkout before its build: the revert of a commit, and a job's own patches.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use bisectrix_engine::task::{Build, REVERT_PIN};

use crate::cache::Cache;
use crate::sandbox::SandboxCommand;
use crate::source::mirror::Mirror;
use crate::source::revert::revert;
use crate::{Log, files};

/// A revision may have a patch already, as when it is a later commit's fix.
pub const APPLY: &str = r#"
for patch in "$PATCHES"/*; do
    git apply "$patch" 2> "$HOME/refusal" || git apply --reverse --check "$patch" 2> /dev/null ||
        git apply -C1 --ignore-whitespace "$patch" 2> /dev/null || {
        echo "error: a patch does not apply: $(head -n 1 "$HOME/refusal" | sed 's/^error: //')" >&2
        exit 1
    }
done
"#;

pub struct Patches {
    texts: Vec<Vec<u8>>,
    /// The build's own, and the submodules that a revert moves.
    pub pins: BTreeMap<String, String>,
}

impl Patches {
    pub async fn of(build: &Build, cache: &Cache, url: &str, log: &Log) -> Result<Self> {
        let mut patches = Patches { texts: Vec::new(), pins: build.pins.clone() };
        if let Some(commit) = build.pins.get(REVERT_PIN) {
            let mirror = Mirror::open(cache, url).await?;
            mirror.require(&build.revision, log).await?;
            let revert = revert(&mirror.objects(), commit, &build.revision).await?;
            patches.texts.push(revert.patch);
            patches.pins.extend(revert.submodules);
        }
        patches.texts.extend(build.patches.iter().map(|text| text.clone().into_bytes()));
        Ok(patches)
    }

    /// Whether there are any for [`APPLY`].
    pub fn mount(&self, command: &mut SandboxCommand, scratch: &Path) -> Result<bool> {
        if self.texts.is_empty() {
            return Ok(false);
        }
        let names: Vec<String> = (0..self.texts.len()).map(|number| format!("{number:04}.patch")).collect();
        files::write_folder(&scratch.join("patches"), names.iter().map(String::as_str).zip(&self.texts), None)?;
        command.read_only("PATCHES", &scratch.join("patches"), "patches");
        Ok(true)
    }
}
