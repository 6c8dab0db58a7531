//! What a sandboxed script sees: its mounts, variables, user, network and GPU.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use bisectrix_engine::task::Exit;
use nix::unistd::{getegid, geteuid};
use tokio::process::Command;

use super::watch::{self, Ended, Limits, Output, TimeLimit};
use super::{INSIDE, PassLog, SYSTEM_PATH, Sandbox, bubblewrap};
use crate::gpu::Gpu;
use crate::{Log, files, host};

#[derive(Debug, Clone)]
pub struct Mount {
    pub host: PathBuf,
    pub inside: PathBuf,
    pub writable: bool,
}

/// It is set up once, and can then run several scripts.
pub struct SandboxCommand<'a> {
    pub(super) sandbox: &'a Sandbox,
    pub(super) scratch: PathBuf,
    /// The user that a root worker turns into.
    pub user: Option<u32>,
    pub(super) mounts: Vec<Mount>,
    pub env: BTreeMap<String, String>,
    pub folder: PathBuf,
    pub network: bool,
    pub gpu: Option<&'a Gpu>,
    pub pass_log: Option<PassLog>,
    /// At its time limit, its processes are asked to end before they are killed.
    pub ends_gently: bool,
}

impl<'a> SandboxCommand<'a> {
    pub(super) fn new(sandbox: &'a Sandbox, scratch: &Path, user: Option<u32>) -> Result<Self> {
        let mut command = SandboxCommand {
            sandbox,
            scratch: scratch.to_owned(),
            user,
            mounts: Vec::new(),
            env: BTreeMap::new(),
            folder: PathBuf::new(),
            network: false,
            gpu: None,
            pass_log: None,
            ends_gently: false,
        };
        files::own_folder(&scratch.join("tmp"), user)?;
        let tmp = command.mount(&scratch.join("tmp"), Path::new("/tmp"), true);
        let home = command.writable("HOME", &scratch.join("home"), "home")?;
        let (uid, gid) = (user.unwrap_or(geteuid().as_raw()), user.unwrap_or(getegid().as_raw()));
        let accounts = [
            ("passwd", format!("sandbox:x:{uid}:{gid}::{}:/bin/sh\n", home.display())),
            ("group", format!("sandbox:x:{gid}:\n")),
            ("hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n".to_owned()),
        ];
        files::write_folder(&scratch.join("etc"), accounts, None)?;
        let env = [("PATH", SYSTEM_PATH), ("LANG", "C.UTF-8"), ("USER", "sandbox"), ("TMPDIR", &tmp.to_string_lossy())];
        command.env.extend(env.map(|(name, value)| (name.to_owned(), value.to_owned())));
        if let Some(checkout) = &sandbox.settings.checkout {
            checkout.add_to(&mut command, &scratch.join("home"), &sandbox.settings.mounts)?;
        }
        command.env.extend(sandbox.settings.env.clone());
        command.folder = home;
        Ok(command)
    }

    /// Returns the path at which scripts see it.
    pub fn mount(&mut self, host: &Path, inside: &Path, writable: bool) -> PathBuf {
        self.mounts.retain(|mount| mount.inside != inside);
        self.mounts.push(Mount { host: host.to_owned(), inside: inside.to_owned(), writable });
        self.sandbox.seen_at(host, inside)
    }

    /// Mounts a folder that scripts may write to, and names it in `variable`.
    pub fn writable(&mut self, variable: &str, host: &Path, name: &str) -> Result<PathBuf> {
        files::own_folder(host, self.user)?;
        let as_the_user_has_it = self.sandbox.settings.checkout.as_ref().and_then(|checkout| checkout.place_of(name));
        let seen = self.mount(host, as_the_user_has_it.unwrap_or(&Path::new(INSIDE).join(name)), true);
        self.set(variable, &seen);
        Ok(seen)
    }

    pub fn read_only(&mut self, variable: &str, host: &Path, name: &str) {
        let seen = self.mount(host, &Path::new(INSIDE).join(name), false);
        self.set(variable, &seen);
    }

    pub fn set(&mut self, variable: &str, path: &Path) {
        self.env.insert(variable.to_owned(), path.to_string_lossy().into_owned());
    }

    /// Runs an `sh` script. Going over a limit is an [`Exit`]; only the machine's own trouble is an error.
    pub async fn run(&self, script: &str, arguments: &[String], timeout: Duration, log: &Log) -> Result<Ended> {
        let limits = self.sandbox.settings.limits;
        let limits = Limits { output_bytes: if self.network { u64::MAX } else { limits.output_bytes }, ..limits };
        let written = self.mounts.iter().filter(|mount| mount.writable).map(|mount| mount.host.clone()).collect();
        let (process, output) =
            (self.process(watch::ANNOUNCE_START, script, arguments), Output::new(self.pass_log.clone()));
        let time_limit = TimeLimit { length: timeout, ends_gently: self.ends_gently };
        let ended = watch::supervise(process, output, self.user, limits, written, time_limit, log).await?;
        if ended.exit != Exit::SUCCESS {
            host::require_free_disk(&self.scratch)?;
        }
        Ok(ended)
    }

    /// Runs a script on this process's own streams, with no limit on its time. Returns its exit status.
    pub async fn run_attached(&self, script: &str, arguments: &[String]) -> Result<i32> {
        let status = self.process(r#"exec "$@""#, script, arguments).kill_on_drop(true).status().await?;
        Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1))
    }

    /// `starter` is a script that ends by running its arguments.
    fn process(&self, starter: &str, script: &str, arguments: &[String]) -> Command {
        let limits = self.sandbox.settings.limits;
        let mut words: Vec<OsString> = Vec::new();
        if let Some(program) = &self.sandbox.bubblewrap {
            words.push(program.into());
            words.extend(bubblewrap::arguments(self));
        }
        words.extend(["prlimit".into(), "--core=0".into(), format!("--fsize={}", limits.disk_bytes).into()]);
        if self.sandbox.bubblewrap.is_some() {
            // A backstop for a fork bomb that outruns the watch.
            let (_, most) =
                nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NPROC).unwrap_or_default();
            words.push(format!("--nproc={}", (limits.processes * 2).min(most)).into());
        }
        // The job's variables are set last, so that LD_PRELOAD and its like never reach the steps before.
        words.extend(["--", "/bin/sh", "-c", starter, "sh", "env", "-i"].map(OsString::from));
        words.extend(self.env.iter().map(|(name, value)| format!("{name}={value}").into()));
        words.extend(["/bin/sh", "-c", script, "sh"].map(OsString::from));
        words.extend(arguments.iter().map(OsString::from));

        let mut process = Command::new(&words[0]);
        process.args(&words[1..]).env_clear().env("PATH", SYSTEM_PATH);
        process.current_dir(if self.sandbox.bubblewrap.is_some() { Path::new("/") } else { &self.folder });
        process
    }
}
