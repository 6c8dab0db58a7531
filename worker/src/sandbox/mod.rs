//! Runs untrusted scripts under bubblewrap, seeing listed system folders and their own, and nothing else.

mod capture;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bisectrix_engine::task::Exit;
use nix::unistd::{getegid, geteuid};
use tokio::process::Command;

use crate::cache::Cache;
use crate::gpu::Gpu;
use crate::{Log, Settings, files, host};

/// Where the sandbox's own folders appear inside it.
pub const INSIDE: &str = "/opt/bisectrix";
pub const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

const SYSTEM: [&str; 7] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];
const SETTINGS: [&str; 9] = [
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/ld.so.conf",
    "/etc/ld.so.conf.d",
    "/etc/localtime",
    "/etc/os-release",
    "/etc/debian_version",
    "/etc/nsswitch.conf",
    "/sys/devices/system",
];
const NETWORK_SETTINGS: [&str; 9] = [
    "/etc/resolv.conf",
    "/etc/hosts",
    "/etc/services",
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/openssl.cnf",
    "/etc/ca-certificates",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
];
const GPU_SETTINGS: [&str; 3] = ["/sys", "/etc/OpenCL", "/etc/vulkan"];

/// The user ids that systemd keeps for services without an account.
const SPARE_USERS: std::ops::Range<u32> = 61_184..65_520;

const NO_SANDBOX_CURE: &str = "allow unprivileged user namespaces (on Ubuntu: sysctl kernel.apparmor_restrict_unprivileged_userns=0), or pass --no-sandbox to run builds and repros unconfined";

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub memory_bytes: u64,
    /// Threads count too.
    pub processes: u64,
    pub disk_bytes: u64,
    /// For a repro. A build may print without end, and only its log is cut.
    pub output_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        let memory = host::kilobytes(host::proc_field("/proc/meminfo", "MemTotal"));
        Limits { memory_bytes: memory / 4 * 3, processes: 4096, disk_bytes: 100 << 30, output_bytes: 64 << 20 }
    }
}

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

#[derive(Clone)]
pub struct Mount {
    pub host: PathBuf,
    pub inside: PathBuf,
    pub writable: bool,
}

/// The place where a task's scripts run.
pub struct Room<'a> {
    sandbox: &'a Sandbox,
    scratch: PathBuf,
    /// The user that a root worker turns into.
    pub user: Option<u32>,
    mounts: Vec<Mount>,
    pub env: BTreeMap<String, String>,
    pub folder: PathBuf,
    pub network: bool,
    pub gpu: Option<&'a Gpu>,
}

pub struct Ended {
    pub exit: Exit,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    /// A sandbox that is known to work, and the platform as seen from inside it.
    pub async fn find(settings: Settings, tools: &Path, cache: &Cache) -> Result<(Self, Platform)> {
        let mut sandbox = Sandbox { bubblewrap: None, settings };
        if !sandbox.settings.no_sandbox {
            sandbox.bubblewrap = Some(find_bubblewrap(tools).await?);
        }
        let scratch = cache.scratch().await?;
        let room = sandbox.room(scratch.path(), 0)?;
        let script = r#"echo "$(uname -m), $(getconf GNU_LIBC_VERSION)"; cc --version | head -n 1"#;
        let probe = room.run(script, &[], Duration::from_secs(60), &Log::discard()).await;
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

    /// An empty room, with its home and `/tmp` under `scratch`. Equal `identity`s get the same user.
    pub fn room(&self, scratch: &Path, identity: u32) -> Result<Room<'_>> {
        let changes_user = self.bubblewrap.is_some() && geteuid().is_root();
        let user = changes_user.then(|| SPARE_USERS.start + identity % SPARE_USERS.len() as u32);
        let mut room = Room {
            sandbox: self,
            scratch: scratch.to_owned(),
            user,
            mounts: Vec::new(),
            env: BTreeMap::new(),
            folder: PathBuf::new(),
            network: false,
            gpu: None,
        };
        files::own_folder(&scratch.join("tmp"), user)?;
        let tmp = room.mount(&scratch.join("tmp"), Path::new("/tmp"), true);
        let home = room.writable("HOME", &scratch.join("home"), "home")?;
        let (uid, gid) = (user.unwrap_or(geteuid().as_raw()), user.unwrap_or(getegid().as_raw()));
        let accounts = [
            ("passwd", format!("sandbox:x:{uid}:{gid}::{}:/bin/sh\n", home.display())),
            ("group", format!("sandbox:x:{gid}:\n")),
            ("hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n".to_owned()),
        ];
        files::write_folder(&scratch.join("etc"), accounts, None)?;
        let env = [("PATH", SYSTEM_PATH), ("LANG", "C.UTF-8"), ("USER", "sandbox"), ("TMPDIR", &tmp.to_string_lossy())];
        room.env.extend(env.map(|(name, value)| (name.to_owned(), value.to_owned())));
        room.env.extend(self.settings.env.clone());
        room.folder = home;
        Ok(room)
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

impl Room<'_> {
    /// Returns the path at which scripts see it.
    pub fn mount(&mut self, host: &Path, inside: &Path, writable: bool) -> PathBuf {
        self.mounts.retain(|mount| mount.inside != inside);
        self.mounts.push(Mount { host: host.to_owned(), inside: inside.to_owned(), writable });
        self.sandbox.seen_at(host, inside)
    }

    /// Mounts a folder that scripts may write to, and names it in `variable`.
    pub fn writable(&mut self, variable: &str, host: &Path, name: &str) -> Result<PathBuf> {
        files::own_folder(host, self.user)?;
        let seen = self.mount(host, &Path::new(INSIDE).join(name), true);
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
        let kills_before = host::out_of_memory_kills();
        let ended = watch::supervise(self.command(script, arguments), self.user, limits, written, timeout, log).await?;
        if ended.exit != Exit::SUCCESS {
            host::require_free_disk(&self.scratch)?;
            if ended.exit != Exit::MemoryLimit && host::out_of_memory_kills() != kills_before {
                bail!("the machine ran out of memory; run fewer tasks at once, or lower --memory");
            }
        }
        Ok(ended)
    }

    fn command(&self, script: &str, arguments: &[String]) -> Command {
        let limits = self.sandbox.settings.limits;
        let mut words: Vec<OsString> = Vec::new();
        if let Some(bubblewrap) = &self.sandbox.bubblewrap {
            words.push(bubblewrap.into());
            words.extend(self.confinement());
        }
        words.extend(["prlimit".into(), "--core=0".into(), format!("--fsize={}", limits.disk_bytes).into()]);
        if self.sandbox.bubblewrap.is_some() {
            // A backstop for a fork bomb that outruns the watch.
            let (_, most) =
                nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NPROC).unwrap_or_default();
            words.push(format!("--nproc={}", (limits.processes * 2).min(most)).into());
        }
        // The job's variables are set last, so that LD_PRELOAD and its like never reach the steps before.
        words.extend(["--", "/bin/sh", "-c", watch::ANNOUNCE_START, "sh", "env", "-i"].map(OsString::from));
        words.extend(self.env.iter().map(|(name, value)| format!("{name}={value}").into()));
        words.extend(["/bin/sh", "-c", script, "sh"].map(OsString::from));
        words.extend(arguments.iter().map(OsString::from));

        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).env_clear().env("PATH", SYSTEM_PATH);
        command.current_dir(if self.sandbox.bubblewrap.is_some() { Path::new("/") } else { &self.folder });
        command
    }

    fn confinement(&self) -> Vec<OsString> {
        let settings = &self.sandbox.settings;
        let mut words: Vec<OsString> = Vec::new();
        let mut folders = BTreeSet::new();
        let mut add = |option: &str, paths: &[&Path]| {
            // The folders that bubblewrap makes on the way to a mount would be closed to the sandbox's user.
            let above = paths.get(1).into_iter().flat_map(|inside| inside.ancestors().skip(1));
            let above: Vec<&Path> = above.filter(|folder| folder.parent().is_some()).collect();
            for folder in above.into_iter().rev().filter(|folder| folders.insert(folder.to_path_buf())) {
                words.extend(["--perms".into(), "0755".into(), "--dir".into(), folder.into()]);
            }
            words.extend(option.split(' ').map(OsString::from));
            words.extend(paths.iter().map(OsString::from));
        };
        add("--die-with-parent --new-session --unshare-pid --unshare-ipc --unshare-uts --unshare-cgroup-try", &[]);
        add("--hostname sandbox", &[]);
        match self.user {
            // Mounting as root reaches folders closed to other users. The user changes right after.
            Some(_) => add("--cap-drop ALL --cap-add CAP_SETUID --cap-add CAP_SETGID", &[]),
            None => add("--unshare-user --disable-userns", &[]),
        }
        for folder in SYSTEM.map(Path::new) {
            match folder.read_link() {
                Ok(target) => add("--symlink", &[&target, folder]),
                Err(_) => add("--ro-bind-try", &[folder, folder]),
            }
        }
        let own_files = if self.network { &["passwd", "group"][..] } else { &["passwd", "group", "hosts"] };
        for name in own_files {
            add("--ro-bind", &[&self.scratch.join("etc").join(name), &Path::new("/etc").join(name)]);
        }
        let network = NETWORK_SETTINGS.iter().filter(|_| self.network);
        for path in SETTINGS.iter().chain(network).chain(GPU_SETTINGS.iter().filter(|_| self.gpu.is_some())) {
            add("--ro-bind-try", &[Path::new(path), Path::new(path)]);
        }
        if !self.network {
            add("--unshare-net", &[]);
        }
        add(
            &format!(
                "--proc /proc --dev /dev --perms 1777 --size {} --tmpfs /dev/shm",
                settings.limits.memory_bytes / 2
            ),
            &[],
        );
        let devices = self.gpu.iter().flat_map(|gpu| &gpu.devices);
        for device in devices.clone() {
            add("--dev-bind", &[&device.host, &device.inside]);
        }
        // `/tmp` comes before the operator's mounts, which may lie under it.
        let (tmp, own) = self.mounts.split_at(1);
        let operators: Vec<Mount> = settings
            .mounts
            .iter()
            .map(|path| Mount { host: path.clone(), inside: path.clone(), writable: false })
            .collect();
        let bind = |mount: &Mount| if mount.writable { "--bind" } else { "--ro-bind" };
        tmp.iter().chain(&operators).for_each(|mount| add(bind(mount), &[&mount.host, &mount.inside]));
        let exposed =
            |path: &&PathBuf| path.starts_with("/usr") || settings.mounts.iter().any(|mount| path.starts_with(mount));
        settings.private.iter().filter(exposed).filter(|path| path.is_dir()).for_each(|path| add("--tmpfs", &[path]));
        own.iter().for_each(|mount| add(bind(mount), &[&mount.host, &mount.inside]));
        add("--remount-ro /dev --remount-ro / --chdir", &[&self.folder]);
        add("--", &[]);
        if let Some(user) = self.user {
            let groups =
                devices.filter_map(|device| device.host.metadata().ok()).map(|node| node.gid()).filter(|&gid| gid != 0);
            let groups: Vec<String> = groups.chain([user]).map(|gid| gid.to_string()).collect();
            add(
                &format!("setpriv --reuid={user} --regid={user} --groups={} --inh-caps=-all --", groups.join(",")),
                &[],
            );
        }
        words
    }
}
