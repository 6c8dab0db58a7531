//! Releases from a Python package index, through pip and with pip's own settings.
//!
//! Only wheels are installed. Unpacking one runs none of its code, so pip can run outside the
//! sandbox, where the operator's settings and credentials are.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use bisectrix_engine::releases::{Release, version_key};
use bisectrix_engine::task::Package;
use futures::future::try_join_all;
use lazy_regex::{regex, regex_is_match};
use serde_json::Value;
use tokio::process::Command;

use crate::Log;
use crate::build::{BuildResult, unbuildable};
use crate::host::{self, Finished};
use crate::sandbox::SYSTEM_PATH;

/// The first pip with `install --dry-run --report`.
const OLDEST_PIP: &str = "22.2";
const DRY_RUN: [&str; 6] =
    ["install", "-q", "--dry-run", "--ignore-installed", "--only-binary=:all:", "--target=/nonexistent"];

/// The Python that scripts find in the sandbox. Wheels are chosen for it.
pub struct Python {
    pub interpreter: PathBuf,
    pub version: String,
    /// Its prefix, when it was fetched and is not the system's.
    pub fetched: Option<PathBuf>,
}

impl Python {
    pub(crate) async fn find(tools: &Path) -> Result<Self> {
        let system = which::which_in("python3", Some(SYSTEM_PATH), "/").ok();
        if let Some(interpreter) = system.filter(|path| path.canonicalize().is_ok_and(|real| real.starts_with("/usr")))
            && let Some(version) = version_with_pip(&interpreter).await?
        {
            return Ok(Python { interpreter, version, fetched: None });
        }
        let prefix = tools.join("python");
        let fetched = bisectrix_conda::ensure_tool(&prefix, &["python 3.12.*", "pip"], &prefix).await;
        fetched.context("the system has no python3 with pip, and one could not be fetched; install python3-pip")?;
        let interpreter = prefix.join("bin/python3");
        let version = version_with_pip(&interpreter).await?.context("the fetched Python has no pip")?;
        Ok(Python { interpreter, version, fetched: Some(prefix) })
    }

    async fn pip(&self, arguments: &[&str]) -> Result<Finished> {
        let mut pip = Command::new(&self.interpreter);
        pip.args(["-I", "-m", "pip", "--no-input", "--disable-pip-version-check"]).args(arguments);
        host::run(pip.env("PIP_REQUIRE_VIRTUALENV", "0").env("PIP_ONLY_BINARY", ":all:").env("PIP_USER", "0"), "").await
    }

    pub(crate) async fn releases(&self, packages: &[String]) -> Result<Vec<Release>> {
        Ok(try_join_all(packages.iter().map(|package| self.releases_of(package))).await?.concat())
    }

    async fn releases_of(&self, package: &str) -> Result<Vec<Release>> {
        let (offered, all) = futures::try_join!(self.versions_on_offer(package), self.all_versions(package))?;
        let release = |version: &String| Release {
            version: version.clone(),
            package: package.to_owned(),
            yanked: !offered.contains(version),
            ..Release::default()
        };
        Ok(all.union(&offered).map(release).collect())
    }

    /// Those that are not yanked.
    async fn versions_on_offer(&self, package: &str) -> Result<BTreeSet<String>> {
        // pip passes over an index that it cannot read, and says so only at this level of detail.
        let listed = self.pip(&["index", "versions", "-vv", "--pre", "--only-binary=:all:", "--", package]).await?;
        let unread =
            listed.stdout.lines().find(|line| line.starts_with("Could not fetch URL") && !line.contains(": 404 "));
        let versions = listed.stdout.lines().find_map(|line| line.strip_prefix("Available versions: "));
        match (versions, unread) {
            (None, Some(line)) => bail!("pip cannot reach its index; check the network and `pip config list`\n{line}"),
            (None, None) if !listed.stderr.contains("No matching distribution") => {
                bail!("pip cannot list {package}\n{}", host::last_lines(&listed.stderr, 4))
            }
            _ => Ok(versions.into_iter().flat_map(split_versions).collect()),
        }
    }

    /// pip names yanked versions only in its complaint about a version that does not exist.
    async fn all_versions(&self, package: &str) -> Result<BTreeSet<String>> {
        let refused = self.pip(&[&DRY_RUN[..], &["--pre", "--", &format!("{package}==0+none")]].concat()).await?;
        let lists = regex!(r"(?:from versions|yanked versions): (\d[^)\n]*)").captures_iter(&refused.stderr);
        Ok(lists.flat_map(|list| split_versions(list.extract::<1>().1[0])).collect())
    }

    pub(crate) async fn solve(&self, package: &str, version: &str) -> BuildResult<BTreeMap<String, Package>> {
        let wanted = exactly(package, version);
        let solved = self.pip(&[&DRY_RUN[..], &["--report=-", "--", wanted.as_str()]].concat()).await?;
        if !solved.succeeded() {
            let why = host::last_lines(&solved.stderr, 4);
            let is_conflict =
                ["No matching distribution", "ResolutionImpossible"].iter().any(|sign| solved.stderr.contains(sign));
            self.versions_on_offer(package).await?;
            if is_conflict {
                return unbuildable(format!("it cannot be installed: {why}"));
            }
            return Err(anyhow!("pip cannot fetch {wanted}\n{why}").into());
        }
        let report: Value = serde_json::from_str(&solved.stdout).context("pip's report is not JSON")?;
        let package = |item: &Value| {
            let (metadata, download) = (&item["metadata"], &item["download_info"]);
            let wheel = download["url"].as_str()?.rsplit('/').next()?;
            let hash = download["archive_info"]["hash"].as_str().unwrap_or("");
            let build = format!("{wheel} {}", hash.get(..23).unwrap_or(hash)).trim_end().to_owned();
            let name = metadata["name"].as_str()?.to_lowercase().replace(['_', '.'], "-");
            Some((name, Package { version: metadata["version"].as_str()?.to_owned(), build }))
        };
        let packages = report["install"].as_array().and_then(|items| items.iter().map(package).collect());
        Ok(packages.context("pip's report has an unknown form")?)
    }

    pub(crate) async fn install(&self, packages: &BTreeMap<String, Package>, prefix: &Path, log: &Log) -> Result<()> {
        let wanted: Vec<String> = packages.iter().map(|(name, package)| exactly(name, &package.version)).collect();
        let target = format!("--target={}", prefix.display());
        let options = ["install", "--no-deps", "--only-binary=:all:", "--progress-bar=off", &target, "--"];
        let installed =
            self.pip(&options.into_iter().chain(wanted.iter().map(String::as_str)).collect::<Vec<_>>()).await?;
        log.line(format_args!("pip install {}", wanted.join(" ")));
        installed.stdout_or_error().context("pip could not install")?;
        Ok(())
    }
}

fn split_versions(list: &str) -> impl Iterator<Item = String> {
    list.split(',').map(|version| version.trim().to_owned())
}

/// `==2.1` would also take `2.1+cu118`. `===` compares text, so it serves only for a version in its normal form.
fn exactly(package: &str, version: &str) -> String {
    let sign = if regex_is_match!(r"^(0|[1-9]\d*)(\.(0|[1-9]\d*))*$", version) { "===" } else { "==" };
    format!("{package}{sign}{version}")
}

async fn version_with_pip(interpreter: &Path) -> Result<Option<String>> {
    let script = "import pip, sys; print(pip.__version__, '%d.%d' % sys.version_info[:2])";
    let found = host::run(Command::new(interpreter).args(["-I", "-c", script]), "").await?;
    let versions = found.stdout.trim().split_once(' ');
    Ok(versions.filter(|(pip, _)| version_key(pip) >= version_key(OLDEST_PIP)).map(|(_, python)| python.to_owned()))
}
