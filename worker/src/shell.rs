//! Lets a person into the sandbox of a run.

use std::io::IsTerminal;

use anyhow::{Context, Result};
use bisectrix_engine::export::shell_line;
use bisectrix_engine::job::Job;
use bisectrix_engine::task::Run;

use crate::attempt::scripts_of_repro;
use crate::environment::{JobEnv, ReadyStack};
use crate::{Log, Worker, files, setup, trial};

/// Takes the command. The sandbox is kept from the user's terminal, so `script` gives it one of its own.
const ENTER: &str = r#"
PATH=$HOME/bin:${DEPS:+$DEPS/bin:}$PREFIX/bin:$PATH
[ -z "$ON_TERMINAL" ] || ! command -v script > /dev/null || SHELL=/bin/sh exec script -qec "$ON_TERMINAL" /dev/null
exec "$@"
"#;

impl Worker {
    /// Runs `words`, or a shell if there are none, with this process's own streams. Returns the exit status.
    pub async fn enter(&self, job: &Job, run: &Run, words: &[String], log: &Log) -> Result<i32> {
        let prefixes =
            trial::hold_builds(self, &run.stack, log, None).await?.context("its build is no longer in the cache")?;
        let gpu = trial::hold_gpu(self, run).await?;
        let gpu = gpu.as_ref().map(|(gpu, _)| *gpu);
        let ready = ReadyStack { worker: self, job, stack: &run.stack, prefixes: &prefixes, gpu, log };
        let (prepared, scratch) = (setup::require(&ready).await?, self.cache.scratch().await?);
        let mut command = ready.command(scratch.path(), prepared.as_ref(), JobEnv::Included).await?;

        let flags = shell_line(run.stack.flags.iter().map(String::as_str));
        let steps = scripts_of_repro(job)
            .into_iter()
            .map(|(_, script)| shell_line(["sh", "-c", script, "sh"]) + " \"$@\" || exit\n");
        let path = shell_line([command.env.get("PATH").map_or("", String::as_str)]);
        let run_repro = format!("#!/bin/sh\nPATH={path}\n[ $# != 0 ] || set -- {flags}\n{}", steps.collect::<String>());
        files::write_folder(&scratch.path().join("home/bin"), [("run-repro", run_repro)], command.user)?;

        let shell = ["sh", "-c", "exec $(command -v bash || echo sh)"].map(str::to_owned);
        let words = if words.is_empty() { &shell } else { words };
        if std::io::stdin().is_terminal() && std::io::stdout().is_terminal() {
            command.env.insert("ON_TERMINAL".into(), shell_line(words.iter().map(String::as_str)));
            command.env.extend(std::env::var("TERM").map(|name| ("TERM".into(), name)));
        }
        command.run_attached(ENTER, words).await
    }
}
