//! A recipe's build tools, from conda-forge as it was at the commit's date.
//!
//! They are installed into a folder of the prefix. Programs that they compile look for their libraries there, so those
//! libraries are kept, and the rest is removed after the build.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use bisectrix_conda::{Solution, Target, Unsolvable};
use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveTime, Utc};

use crate::sandbox::{SYSTEM_PATH, SandboxCommand};
use crate::source::conda;
use crate::{Worker, files};

const FOLDER: &str = ".tools";
const KEPT: &str = ".kept-libraries";

/// Copies the libraries that the prefix's programs take from the tools.
pub const KEEP_LIBRARIES: &str = r#"
find "$PREFIX" -path "$TOOLS" -prune -o -type f \( -perm -u+x -o -name '*.so*' \) -exec ldd {} + 2> /dev/null |
    sed -n 's/.* => \(.*\) (0x[0-9a-f]*)$/\1/p' | sort -u |
    while read -r library; do
        case $library in "$TOOLS"/*) install -D "$library" "$PREFIX/.kept-libraries/${library#"$TOOLS"/}" || exit ;; esac
    done
"#;

/// Tools change once a quarter, so that neighbouring commits have the same ones and can share a compiler's cache.
fn start_of_quarter(time: i64) -> Option<DateTime<Utc>> {
    let day = DateTime::from_timestamp(time, 0)?;
    Some(NaiveDate::from_ymd_opt(day.year(), day.month0() / 3 * 3 + 1, 1)?.and_time(NaiveTime::MIN).and_utc())
}

/// The newest versions at the start of the quarter. For a commit older than a tool, those of the first year with it.
pub async fn solve(worker: &Worker, specs: &[String], commit_time: i64) -> Result<Solution> {
    const FIRST_YEAR_OF_CONDA_FORGE: i64 = 1_451_606_400;
    let (conda, _entry) = conda::open(worker).await?;
    let mut date = start_of_quarter(commit_time.max(FIRST_YEAR_OF_CONDA_FORGE));
    loop {
        date = date.filter(|date| *date < Utc::now());
        let target = Target { published_by: date.map(|date| date.timestamp()), ..Target::default() };
        match (conda.solve(specs, &target).await?, date) {
            (Ok(solution), _) => return Ok(solution),
            (Err(_), Some(tried)) => date = tried.checked_add_months(Months::new(12)),
            (Err(Unsolvable(why)), None) => bail!("the toolchain's `tools` cannot be installed; correct them\n{why}"),
        }
    }
}

/// Installs them for a command that has `prefix` at `inside`, and puts them ahead of the machine's own.
pub async fn add(
    worker: &Worker,
    solution: Solution,
    command: &mut SandboxCommand<'_>,
    prefix: &Path,
    inside: &Path,
) -> Result<()> {
    let folder = prefix.join(FOLDER);
    // Read-only, since its files are hard links into the cache.
    let seen = command.mount(&folder, &inside.join(FOLDER), false);
    conda::install(worker, solution, &folder, &seen).await?;
    let (tools, path) = (seen.display(), command.env.get("PATH").map_or(SYSTEM_PATH, String::as_str));
    let variables = [
        ("TOOLS", tools.to_string()),
        ("PATH", format!("{tools}/bin:{path}")),
        // They are installed anew for each build, so their times say nothing.
        ("CCACHE_COMPILERCHECK", "content".into()),
    ];
    command.env.extend(variables.map(|(name, value)| (name.into(), value)));
    let compilers = [("CC", "gcc"), ("CXX", "g++"), ("FC", "gfortran")];
    for (variable, compiler) in compilers.into_iter().filter(|(_, name)| folder.join("bin").join(name).exists()) {
        command.set(variable, &seen.join("bin").join(compiler));
        // The machine's compiler keeps to the machine's libraries, and this one to the tools'.
        let search = [
            ("CMAKE_PREFIX_PATH", tools.to_string()),
            ("PKG_CONFIG_PATH", format!("{tools}/lib/pkgconfig")),
            ("CPPFLAGS", format!("-isystem {tools}/include")),
            ("LDFLAGS", format!("-L{tools}/lib -Wl,-rpath,{tools}/lib")),
        ];
        command.env.extend(search.map(|(name, value)| (name.into(), value)));
    }
    Ok(())
}

/// Leaves only what [`KEEP_LIBRARIES`] has copied.
pub async fn remove(prefix: &Path) -> Result<()> {
    let [tools, kept]: [PathBuf; 2] = [FOLDER, KEPT].map(|name| prefix.join(name));
    files::remove_tree_in_background(&tools).await?;
    if kept.is_dir() {
        std::fs::rename(kept, tools)?;
    }
    Ok(())
}
