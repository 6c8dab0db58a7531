//! One try of the repro, or of a script that explains it, on a stack that is ready.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bisectrix_engine::CODE_HEADING;
use bisectrix_engine::job::Job;
use bisectrix_engine::report::code_statistics;
use bisectrix_engine::task::{Attempt, Exit, Experiment, Phase, Step};
use bisectrix_engine::toolchain::Toolchain;
use lazy_regex::Regex;

use crate::environment::{JobEnv, ReadyStack};
use crate::files;
use crate::sandbox::{PassLog, SandboxCommand};
use crate::setup::Prepared;

/// A job may set a tight time-out to catch a hang, which should not fail the toolchain's own test.
pub const LEAST_SMOKE_TIME: Duration = Duration::from_secs(120);

/// The job's keys that a recipe may go by. One that only compiles prints its code only for a check that searches it.
fn keys_in_use(job: &Job) -> String {
    let keys = [
        ("flags", !job.flags.is_empty()),
        ("fails_with", job.check.fails_with.is_some()),
        ("passes_with", job.check.passes_with.is_some()),
        ("metric", job.check.metric.is_some()),
    ];
    keys.iter().filter(|(_, is_used)| *is_used).map(|(key, _)| *key).collect::<Vec<_>>().join(" ")
}

pub fn scripts_of_repro(job: &Job) -> Vec<(Phase, &str)> {
    let own = &job.toolchain.recipe;
    let recipe = if own.compile.is_some() || own.run.is_some() { own } else { &job.runner().1.recipe };
    let scripts = [(Phase::Compile, &recipe.compile), (Phase::Run, &recipe.run)];
    scripts.iter().filter_map(|(phase, script)| Some((*phase, script.as_deref()?))).collect()
}

impl<'a> ReadyStack<'a> {
    pub async fn failed_smoke_test(
        &self,
        toolchain: &Toolchain,
        prepared: Option<&Prepared>,
    ) -> Result<Option<Attempt>> {
        let Some(script) = &toolchain.recipe.smoke else { return Ok(None) };
        let timeout = Duration::from_secs_f64(self.job.timeout_seconds).max(LEAST_SMOKE_TIME);
        let smoke = self.steps(&[(Phase::Smoke, script)], prepared, timeout).await?;
        Ok(smoke.steps.iter().any(|step| step.exit != Exit::SUCCESS).then_some(smoke))
    }

    pub async fn attempt(&self, prepared: Option<&Prepared>, timeout: Duration) -> Result<Attempt> {
        let job = self.job;
        if let Some(checkout) = &self.worker.sandbox.settings.checkout {
            return checkout.attempt(self, timeout).await;
        }
        let code = job.script(|recipe| &recipe.code);
        let own_script = match self.stack.experiment {
            Some(Experiment::Code | Experiment::CodeBeforePass(_) | Experiment::CodeAfterPass(_)) => Some(code),
            Some(Experiment::Command) => Some(job.script(|recipe| &recipe.command)),
            _ => None,
        };
        if let Some(script) = own_script {
            return self
                .steps(&[(Phase::Run, script.context("the recipe has no such script")?)], prepared, timeout)
                .await;
        }
        let mut attempt = self.steps(&scripts_of_repro(job), prepared, timeout).await?;
        if let Some((name, script)) = job.check.statistic().zip(code)
            && let Some(last) = attempt.steps.last_mut().filter(|last| last.exit == Exit::SUCCESS)
        {
            let printed = self.steps(&[(Phase::Run, script)], prepared, timeout).await?.steps;
            let counted =
                printed.iter().filter(|step| step.exit == Exit::SUCCESS).flat_map(|step| code_statistics(&step.stdout));
            for (_, value) in counted.filter(|(own, _)| *own == name) {
                last.stdout += &format!("\n{CODE_HEADING}counted {name}: {value}\n");
            }
        }
        Ok(attempt)
    }

    /// The sandbox of a run, with a new copy of the job's files in `scratch`, so that no kernel cache outlives it.
    pub async fn command(
        &self,
        scratch: &Path,
        prepared: Option<&Prepared>,
        job_env: JobEnv,
    ) -> Result<SandboxCommand<'a>> {
        let ReadyStack { worker, job, stack, .. } = *self;
        let repro = self.control().and_then(|control| control.repro.as_ref()).or(job.repro.as_ref());
        let mut command = worker.sandbox.command(scratch, rand::random())?;
        let contents = job.contents.iter().map(|(name, content)| match &stack.experiment {
            Some(Experiment::Repro(text)) if Some(name) == repro => Ok((name.as_str(), text.as_bytes().into())),
            _ => Ok((name.as_str(), content.bytes()?)),
        });
        files::write_folder(&scratch.join("work"), contents.collect::<Result<Vec<_>>>()?, command.user)?;
        command.folder = command.writable("PWD", &scratch.join("work"), "work")?;
        if let Some(prepared) = prepared {
            prepared.mount(&mut command);
        }
        self.add_to(&mut command, job.runner(), job_env, scratch).await?;
        if let Some(name) = repro {
            // A name that starts with a dash would be read as an option.
            command.env.insert("REPRO".into(), if name.starts_with('-') { format!("./{name}") } else { name.clone() });
        }
        if job_env == JobEnv::Included {
            command.env.insert("JOB_HAS".into(), keys_in_use(job));
            stack.experiment.iter().try_for_each(|experiment| add_passes(&mut command, job, experiment))?;
        }
        Ok(command)
    }

    /// Runs the scripts in turn, up to the first that fails.
    async fn steps(
        &self,
        scripts: &[(Phase, &str)],
        prepared: Option<&Prepared>,
        timeout: Duration,
    ) -> Result<Attempt> {
        let ReadyStack { worker, stack, log, .. } = *self;
        // The smoke test judges the revision alone, without the job's flags or environment.
        let is_smoke = scripts.iter().all(|(phase, _)| *phase == Phase::Smoke);
        let (job_env, flags) = if is_smoke { (JobEnv::LeftOut, &[][..]) } else { (JobEnv::Included, &stack.flags[..]) };
        let scratch = worker.cache.scratch().await?;
        let mut command = self.command(scratch.path(), prepared, job_env).await?;

        let (started, mut steps) = (Instant::now(), Vec::new());
        for &(phase, script) in scripts {
            log.line(phase);
            let ended = command.run(script, flags, timeout.saturating_sub(started.elapsed()), log).await?;
            log.line(format_args!("{phase} {} after {:.2} s", ended.exit, started.elapsed().as_secs_f64()));
            steps.push(Step { phase, exit: ended.exit, stdout: ended.stdout, stderr: ended.stderr });
            command.pass_log = ended.pass_log;
            if ended.exit != Exit::SUCCESS {
                break;
            }
        }
        Ok(Attempt { steps, seconds: started.elapsed().as_secs_f64(), passes: command.pass_log.map(|log| log.passes) })
    }
}

fn add_passes(command: &mut SandboxCommand, job: &Job, experiment: &Experiment) -> Result<()> {
    let variable = match experiment {
        Experiment::WithoutPass(name) => Some(("WITHOUT_PASS", name.clone())),
        Experiment::CodeBeforePass(number) => Some(("BEFORE_PASS", number.to_string())),
        Experiment::CodeAfterPass(number) => Some(("AFTER_PASS", number.to_string())),
        _ => None,
    };
    command.env.extend(variable.map(|(name, value)| (name.to_owned(), value)));
    if let Some((limit, pattern)) = experiment.pass_limit().zip(job.script(|recipe| &recipe.passes)) {
        command.env.insert("PASS_LIMIT".into(), limit.to_string());
        command.pass_log = Some(PassLog::new(Regex::new(pattern)?, limit));
    }
    Ok(())
}
