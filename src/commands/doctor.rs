//! `bisectrix doctor`.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use bisectrix_engine::toolchain::Toolchain;
use bisectrix_protocol::api::ToolchainView;
use bisectrix_worker::gpu::test_kernel::{self, RIGHT_FACTOR};
use bisectrix_worker::{Finding, Worker};
use serde_json::json;

use super::{machine, run};
use crate::arguments::{Doctor, JobArguments};
use crate::home::Home;
use crate::text::print;
use crate::{FOUND, MACHINE_ERROR, job_file};

const COMMITS: usize = 6;
const FIRST_BAD: usize = 4;

pub async fn doctor(options: Doctor) -> Result<u8> {
    let home = Home::find()?;
    let toolchains = options.toolchain.as_deref().map(|name| toolchains_of(&home, name)).transpose()?;
    let mut is_well = true;
    let mut show = |findings: Vec<Finding>| -> Result<()> {
        for (name, finding) in findings {
            is_well &= finding.is_ok();
            match finding {
                Ok(finding) => print(&format!("ok      {name:<12}{finding}"))?,
                Err(error) => print(&format!("FAILED  {name:<12}{error:#}"))?,
            }
        }
        Ok(())
    };
    match machine::start_worker(&home, &options.machine).await {
        Err(error) => show(vec![("sandbox", Err(error))])?,
        Ok(worker) if toolchains.is_none() && !options.gpu => show(worker.examine().await)?,
        Ok(worker) => {
            show(worker.examine_offline().await)?;
            for toolchain in toolchains.iter().flatten() {
                let named = |(check, finding): Finding| {
                    let name = &toolchain.name;
                    (check, finding.map(|found| format!("{name}: {found}")).context(name.clone()))
                };
                show(worker.examine_toolchain(toolchain).await.into_iter().map(named).collect())?;
            }
            if options.gpu {
                show(worker.examine_gpus().await)?;
                show(bisect_on_each_vendor(&home, worker).await)?;
            }
        }
    }
    if toolchains.is_none() && !options.gpu {
        show(vec![("toolchains", examine_catalog(&home))])?;
    }
    Ok(if is_well { FOUND } else { MACHINE_ERROR })
}

/// A toolchain by its name, or those of a job's file or folder.
fn toolchains_of(home: &Home, name: &str) -> Result<Vec<Toolchain>> {
    if !job_file::names_a_job(name) {
        return Ok(vec![home.catalog().get(name)?]);
    }
    let job =
        job_file::load(&JobArguments { path: name.into(), ..JobArguments::default() })?.freeze(&home.catalog())?;
    Ok(job.toolchains().map(|(_, toolchain)| toolchain.clone()).collect())
}

fn examine_catalog(home: &Home) -> Result<String> {
    let toolchains = ToolchainView::list(&home.catalog());
    let broken = toolchains.iter().find_map(|toolchain| toolchain.error.clone());
    let names = toolchains.iter().map(|toolchain| toolchain.name.as_str()).collect::<Vec<_>>().join(", ");
    broken.map_or(Ok(names), |error| Err(anyhow!(error)))
}

async fn bisect_on_each_vendor(home: &Home, worker: Worker) -> Vec<Finding> {
    let mut vendors: Vec<&str> = worker.gpus.all.iter().map(|gpu| gpu.vendor).collect();
    vendors.dedup();
    if vendors.is_empty() {
        return vec![("bisection", Err(anyhow!("there is no GPU to run it on")))];
    }
    let (worker, mut findings) = (worker.into(), Vec::new());
    for vendor in vendors {
        findings.push(("bisection", bisect_on(vendor, home, &worker).await));
    }
    findings
}

/// An ordinary job, on a history in which one commit makes the test kernel store wrong values.
async fn bisect_on(vendor: &str, home: &Home, worker: &std::sync::Arc<Worker>) -> Result<String> {
    let scratch = worker.cache.scratch().await?;
    let commits = make_history(scratch.path(), vendor)?;
    let request = json!({
        "toolchain": {
            "git": scratch.path(),
            "build": r#"cp kernel "$PREFIX""#,
            "run": format!(r#"set -- "$PREFIX/kernel"{}"#, test_kernel::SCRIPT),
        },
        "good": commits[0],
        "bad": commits[COMMITS - 1],
        "gpu": vendor,
        "timeout": "2m",
        // A driver takes a second to start, and this asks for fewer runs.
        "confidence": 0.9,
        "check": { "expect": "right" },
        "contents": { "right": test_kernel::right_output() },
    });
    let job = serde_json::from_value::<bisectrix_engine::job::JobRequest>(request)?.freeze(&home.catalog())?;
    let logs = run::new_log_folder(home)?;
    let (_, report) = run::drive(job.into(), worker, &logs, 1).await?;
    let found = report.changes.first().filter(|change| change.doubt.is_none()).map(|change| &change.after.id);
    ensure!(
        found == Some(&commits[FIRST_BAD]),
        "{vendor}: the planted commit was not found. {} The logs are in {}",
        report.reason.as_ref().map(|reason| format!("{}.", reason.trim_end_matches('.'))).unwrap_or_default(),
        logs.display()
    );
    let gpu = report.environment.gpu.unwrap_or_default();
    Ok(format!("{gpu}: found the commit whose kernel gives wrong values, in {} runs", report.stats.runs))
}

fn make_history(folder: &Path, vendor: &str) -> Result<Vec<String>> {
    let git = |arguments: &[&str]| -> Result<String> {
        let mut git = Command::new("git");
        // The user's own settings might sign commits or run hooks.
        git.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).env("GIT_CONFIG_NOSYSTEM", "1");
        git.args(["-c", "user.name=Bisectrix", "-c", "user.email=doctor@bisectrix.invalid"]).args(arguments);
        let output = git.current_dir(folder).stdin(Stdio::null()).output().context("cannot start git; install it")?;
        ensure!(output.status.success(), "git {} failed: {}", arguments[0], String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    git(&["init", "-q"])?;
    let commit = |number: usize| {
        let source = test_kernel::source(vendor, RIGHT_FACTOR + u32::from(number >= FIRST_BAD));
        fs::write(folder.join("kernel"), format!("// Version {number}\n{source}"))?;
        git(&["add", "kernel"])?;
        git(&["commit", "-q", "-m", &format!("Version {number}")])?;
        git(&["rev-parse", "HEAD"])
    };
    (0..COMMITS).map(commit).collect()
}
