//! Finds the lines of a toolchain that the repro executes and its smoke test does not.

mod tracefile;

use std::fs::File;
use std::io::BufReader;
use std::time::Duration;

use anyhow::{Context, Result};
use bisectrix_engine::layers::prefix_variable;
use bisectrix_engine::task::{Exit, Fact, Lines};
use bisectrix_engine::toolchain::Toolchain;

use crate::attempt::{LEAST_SMOKE_TIME, scripts_of_repro};
use crate::environment::{JobEnv, ReadyStack};
use crate::setup::{self, Prepared, SetupError};
use tracefile::Executed;

const TIME_TO_REPORT: Duration = Duration::from_secs(1800);

/// The first argument of [`KEEP_NOTES`].
pub const EXIT_ON_SIGNAL: &str = include_str!("exit_on_signal.c");

/// Runs after an instrumented build. gcov needs the notes that the compiler left in the work tree, and its own version.
pub const KEEP_NOTES: &str = r#"
kept=$PREFIX/.coverage
mkdir -p "$kept/notes" "$kept/bin"
pwd > "$kept/tree"
find . -name '*.gcno' -exec cp --parents -t "$kept/notes" {} +
if gcov=$(command -v gcov); then cp -L "$gcov" "$kept/bin"; fi
printf '%s' "$1" | "${CC:-cc}" -shared -fPIC -x c - -o "$kept/exit_on_signal.so" || true
"#;

/// Runs its first argument as a script. The counts land beside the notes, since `$COVERAGE_DATA` is where the work
/// tree was. Without a sandbox it is not, and gcov is told so.
const RUN: &str = r#"
kept=$COVERED/.coverage script=$1
shift
if [ -d "$kept" ]; then
    cp -Rsn "$kept/notes/." "$COVERAGE_DATA"
    if [ "$(cat "$kept/tree")" != "$COVERAGE_DATA" ]; then
        export GCOV_PREFIX="$COVERAGE_DATA" GCOV_PREFIX_STRIP="$(tr -cd / < "$kept/tree" | wc -c)"
    fi
    if [ -f "$kept/exit_on_signal.so" ]; then export LD_PRELOAD="$kept/exit_on_signal.so${LD_PRELOAD:+:$LD_PRELOAD}"; fi
fi
exec sh -c "$script" sh "$@"
"#;

/// A tracefile is far longer than the output that a run keeps.
const REPORT: &str = r#"
script=$1
shift
PATH=$COVERED/.coverage/bin:$PATH exec sh -c "$script" sh "$@" > "$TRACEFILE"
"#;

/// No lines, if the stack cannot be run.
pub async fn measure(ready: &ReadyStack<'_>, layer: &str) -> Result<Fact> {
    let job = ready.job;
    let toolchain = job.layer(layer).with_context(|| format!("the job has no toolchain named {layer}"))?;
    let mut prepared = None;
    if job.needs_setup() {
        match setup::prepare(ready).await {
            Ok(done) => prepared = Some(done),
            Err(SetupError::ScriptFailed(_)) => return Ok(Fact::Covered(Lines::new())),
            Err(SetupError::Fault(error)) => return Err(error),
        }
    }
    let tracer = Tracer { ready, layer, toolchain: &toolchain, prepared: prepared.as_ref() };
    let timeout = Duration::from_secs_f64(job.timeout_seconds);
    let smoke = if toolchain.recipe.library.is_some() { &toolchain.recipe.smoke } else { &job.runner().1.recipe.smoke };
    let mut baseline = Executed::default();
    if let Some(smoke) = smoke {
        baseline = tracer.trace(&[smoke], JobEnv::LeftOut, timeout.max(LEAST_SMOKE_TIME)).await?;
    }
    let scripts: Vec<&str> = scripts_of_repro(job).into_iter().map(|(_, script)| script).collect();
    let executed = tracer.trace(&scripts, JobEnv::Included, timeout).await?;
    ready.log.line(format_args!(
        "the repro executes {} lines, and the smoke test {}",
        executed.count(),
        baseline.count()
    ));
    Ok(Fact::Covered(executed.without(&baseline)))
}

struct Tracer<'a> {
    ready: &'a ReadyStack<'a>,
    layer: &'a str,
    toolchain: &'a Toolchain,
    prepared: Option<&'a Prepared>,
}

impl Tracer<'_> {
    /// Runs the scripts up to the first that fails, and then the recipe's `coverage` in the same folder.
    async fn trace(&self, scripts: &[&str], job_env: JobEnv, timeout: Duration) -> Result<Executed> {
        let (ReadyStack { worker, stack, log, .. }, recipe) = (*self.ready, &self.toolchain.recipe);
        let scratch = worker.cache.scratch().await?;
        let mut command = self.ready.command(scratch.path(), self.prepared, job_env).await?;
        command.writable("COVERAGE_DATA", &scratch.path().join("counts"), "source")?;
        let covered = command.env.get(&prefix_variable(self.layer)).cloned().unwrap_or_default();
        command.env.extend([("COVERAGE".into(), "1".into()), ("COVERED".into(), covered)]);
        command.env.extend(recipe.library.as_ref().map(|library| ("PACKAGE".into(), library.package.clone())));
        command.ends_gently = true;

        let flags = if job_env == JobEnv::Included { &stack.flags[..] } else { &[] };
        let arguments = |script: &str| [&[script.to_owned()], flags].concat();
        for script in scripts {
            if command.run(RUN, &arguments(script), timeout, log).await?.exit != Exit::SUCCESS {
                break;
            }
        }
        // The file itself is mounted, so that no script can put a link in its place.
        let path = scratch.path().join("tracefile");
        let tracefile = File::create_new(&path)?;
        std::os::unix::fs::fchown(&tracefile, command.user, command.user)?;
        let seen = command.mount(&path, &std::path::Path::new(crate::sandbox::INSIDE).join("tracefile"), true);
        command.set("TRACEFILE", &seen);
        let script = recipe.coverage.as_deref().context("the recipe has no `coverage`")?;
        log.line(format_args!("coverage {}", command.run(REPORT, &arguments(script), TIME_TO_REPORT, log).await?.exit));
        match tokio::task::spawn_blocking(move || Executed::read(BufReader::new(tracefile))).await? {
            Err(error) if error.kind() == std::io::ErrorKind::FileTooLarge => {
                log.line(format_args!("the tracefile is left out, since {error}"));
                Ok(Executed::default())
            }
            executed => Ok(executed?),
        }
    }
}
