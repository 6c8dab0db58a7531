//! Runs untrusted scripts under bubblewrap, seeing listed system folders and their own, and nothing else.

mod bubblewrap;
mod capture;
mod command;
mod out_of_memory;
mod pass_log;
mod processes;
mod watch;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::unistd::geteuid;
use tokio::process::Command;

use crate::cache::Cache;
use crate::{Log, Settings, host};
pub use bubblewrap::is_shown;
pub use command::{Mount, SandboxCommand};
pub use pass_log::PassLog;
pub use watch::{Ended, Limits};

/// Where the sandbox's own folders appear inside it.
pub const INSIDE: &str = "/opt/bisectrix";
pub const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The user ids that systemd keeps for services without an account.
const SPARE_USERS: std::ops::Range<u32> = 61_184..65_520;

const NO_SANDBOX_CURE: &str = "allow unprivileged user namespaces (on Ubuntu: sysctl kernel.apparmor_restrict_unprivileged_userns=0), or pass --no-sandbox to run builds and repros unconfined";

/// What a build depends on beyond its recipe.
pub struct Platform {
    /// The processor's architecture and the C library. A build runs wherever these are the same.
    pub system: String,
    pub compiler: String,
}

pub struct Sandbox {
    /// Absent when the operator chose to go without.
    pub bubblewrap: Option<PathBuf>,
    pub settings: Settings,
}

impl Sandbox {
    /// A sandbox that is known to work, and the platform as seen from inside it.
    pub async fn find(settings: Settings, tools: &Path, cache: &Cache) -> Result<(Self, Platform)> {
        let mut sandbox = Sandbox { bubblewrap: None, settings };
        if !sandbox.settings.no_sandbox {
            sandbox.bubblewrap = Some(find_bubblewrap(tools).await?);
        }
        let scratch = cache.scratch().await?;
        let command = sandbox.command(scratch.path(), 0)?;
        let script = r#"echo "$(uname -m), $(getconf GNU_LIBC_VERSION)"; cc --version | head -n 1"#;
        let probe = command.run(script, &[], Duration::from_secs(60), &Log::discard()).await;
        let probe = probe.with_context(|| format!("cannot make a sandbox here; {NO_SANDBOX_CURE}"))?;
        let mut lines = probe.stdout.lines().map(str::to_owned);
        let (system, compiler) = (lines.next().unwrap_or_default(), lines.next().unwrap_or("no C compiler".into()));
        let mut platform = Platform { system, compiler };
        if sandbox.bubblewrap.is_none() {
            // Without a sandbox a prefix has no fixed path, so builds are bound to this folder.
            platform.system += &format!(", unconfined in {}", cache.folder().display());
        }
        Ok((sandbox, platform))
    }

    /// A command that has only its home and `/tmp`, both under `scratch`. Equal `identity`s run as the same user.
    pub fn command(&self, scratch: &Path, identity: u32) -> Result<SandboxCommand<'_>> {
        let changes_user = self.bubblewrap.is_some() && geteuid().is_root();
        SandboxCommand::new(
            self,
            scratch,
            changes_user.then(|| SPARE_USERS.start + identity % SPARE_USERS.len() as u32),
        )
    }

    /// The path at which scripts see `host`, when it is mounted at `inside`.
    pub fn seen_at(&self, host: &Path, inside: &Path) -> PathBuf {
        if self.bubblewrap.is_some() { inside } else { host }.to_owned()
    }
}

/// The machine's own, if it has the options of version 0.8, and else conda-forge's.
async fn find_bubblewrap(tools: &Path) -> Result<PathBuf> {
    if let Ok(system) = which::which("bwrap") {
        let help = host::run(Command::new(&system).arg("--help"), "").await?;
        if help.stdout.contains("--disable-userns") {
            return Ok(system);
        }
    }
    let prefix = tools.join("bubblewrap");
    let fetched = bisectrix_conda::ensure_tool(&prefix, &["bubblewrap >=0.8"], &prefix).await;
    fetched.context("bubblewrap 0.8 or newer is missing and could not be fetched; install it, or pass --no-sandbox")?;
    Ok(prefix.join("bin/bwrap"))
}
