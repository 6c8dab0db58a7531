//! A private Postgres, for a server that is given no database. It listens only on a socket in a closed folder.

use std::fs::{self, File};
use std::ops::RangeInclusive;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::{User, geteuid};
use sqlx::{Connection, PgConnection};
use tokio::process::Command;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

pub const OLDEST_MAJOR: u32 = 14;
const FETCHED_MAJOR: u32 = 18;

/// Postgres reaches its folder through an open descriptor. That works where its user may not enter
/// the folders above, as in root's home, and keeps the socket's path under its limit of 107 bytes.
const INSIDE: &str = "/proc/self/fd/7";

/// Takes the folder and a command. When its input closes, as it does even if the server is killed
/// outright, the command gets SIGINT, which is Postgres's fast and clean shutdown.
const GUARDIAN: &str = r#"
exec 7<"$1" 8<&0
shift
cd /
"$@" </dev/null 8<&- &
child=$!
(read -r _ <&8; kill -INT "$child") >/dev/null 2>&1 &
watcher=$!
wait "$child"
status=$?
kill "$watcher" 2>/dev/null
exit "$status"
"#;

pub struct PrivatePostgres {
    /// Good for other processes of this user too, while this one lives.
    pub url: String,
    stop: CancellationToken,
    keeper: JoinHandle<()>,
    _folder: File,
}

#[derive(Clone)]
struct Cluster {
    folder: PathBuf,
    programs: PathBuf,
    /// The user and group to become, since Postgres refuses to be root.
    account: Option<(u32, u32)>,
}

impl PrivatePostgres {
    /// Starts the cluster in `folder`, or joins it if another process has. `tools` gets a Postgres if the machine has none.
    pub async fn start(folder: &Path, tools: &Path) -> Result<Self> {
        Self::start_with(OLDEST_MAJOR..=u32::MAX, folder, tools).await
    }

    /// The same, but a cluster that has yet to be made gets one of the versions in `majors`.
    pub async fn start_with(majors: RangeInclusive<u32>, folder: &Path, tools: &Path) -> Result<Self> {
        fs::create_dir_all(folder.parent().unwrap_or(folder))
            .with_context(|| format!("cannot create {}", folder.display()))?;
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let major = fs::read_to_string(folder.join("data/PG_VERSION")).ok().and_then(|text| text.trim().parse().ok());
        let majors = major.map_or(majors, |major| major..=major);
        let programs = programs("postgres", majors, tools).await.context("without DATABASE_URL, Postgres is needed")?;
        let cluster = Cluster { folder: folder.to_owned(), programs, account: account(folder)? };
        let open = File::open(folder)?;
        let url = format!(
            "postgres:///postgres?user=bisectrix&host=/proc/{}/fd/{}&port=5432",
            std::process::id(),
            open.as_raw_fd()
        );

        let stop = CancellationToken::new();
        let keeper = tokio::spawn(cluster.keep_running(stop.clone()));
        let postgres = PrivatePostgres { url, stop, keeper, _folder: open };
        for _ in 0..2400 {
            if let Ok(connection) = PgConnection::connect(&postgres.url).await {
                connection.close().await?;
                return Ok(postgres);
            }
            if postgres.keeper.is_finished() {
                break;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let log = fs::read_to_string(folder.with_extension("log")).unwrap_or_default();
        let last: Vec<&str> = log.lines().rev().take(5).collect();
        bail!(
            "the private Postgres did not start; mend the cause below, or set DATABASE_URL\n{}",
            last.into_iter().rev().collect::<Vec<_>>().join("\n")
        )
    }

    pub async fn stop(mut self) {
        self.stop.cancel();
        let _ = (&mut self.keeper).await;
    }
}

impl Drop for PrivatePostgres {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

impl Cluster {
    /// Whichever process holds the lock runs Postgres, and starts it again if it dies.
    async fn keep_running(self, stop: CancellationToken) {
        let mut quick_failures = 0;
        while quick_failures < 20 && !stop.is_cancelled() {
            let started = std::time::Instant::now();
            if let Err(error) = self.run_if_free(&stop).await {
                tracing::warn!("the private Postgres stopped: {error:#}");
                quick_failures = if started.elapsed().as_secs() < 2 { quick_failures + 1 } else { 0 };
            }
            stop.run_until_cancelled(tokio::time::sleep(Duration::from_millis(500))).await;
        }
    }

    async fn run_if_free(&self, stop: &CancellationToken) -> Result<()> {
        let lock = File::create(self.folder.with_extension("lock"))?;
        if lock.try_lock().is_err() {
            return Ok(());
        }
        if !self.folder.join("data").exists() {
            // Made under another name, so that an interrupted start leaves no half of a cluster.
            let _ = fs::remove_dir_all(self.folder.join("new"));
            let options =
                ["--username=bisectrix", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-instructions"];
            self.run("initdb", &[&["-D", &format!("{INSIDE}/new")][..], &options].concat(), stop).await?;
            fs::rename(self.folder.join("new"), self.folder.join("data"))?;
        }
        self.run("postgres", &["-D", &format!("{INSIDE}/data"), "-k", INSIDE, "-c", "listen_addresses="], stop).await
    }

    async fn run(&self, program: &str, arguments: &[&str], stop: &CancellationToken) -> Result<()> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", GUARDIAN, "sh"]).arg(&self.folder);
        if let Some((user, group)) = self.account {
            command.args(["setpriv", &format!("--reuid={user}"), &format!("--regid={group}"), "--clear-groups", "--"]);
        }
        let log = File::options().create(true).append(true).open(self.folder.with_extension("log"))?;
        command.arg(self.programs.join(program)).args(arguments).env_clear().env("PATH", "/usr/bin:/bin");
        let mut child = command.stdin(Stdio::piped()).stdout(log.try_clone()?).stderr(log).process_group(0).spawn()?;
        let lifeline = child.stdin.take();
        let ended = stop.run_until_cancelled(child.wait()).await;
        drop(lifeline);
        let status = if let Some(status) = ended { status? } else { child.wait().await? };
        ensure!(status.success(), "{program} ended with {status}; see {}", self.folder.with_extension("log").display());
        Ok(())
    }
}

fn account(folder: &Path) -> Result<Option<(u32, u32)>> {
    if !geteuid().is_root() {
        return Ok(None);
    }
    if folder.metadata()?.uid() == 0 {
        let known = ["postgres", "nobody"].iter().find_map(|name| User::from_name(name).ok().flatten());
        let user = known.context("Postgres cannot run as root, and there is no `postgres` or `nobody` account")?;
        for entry in walkdir::WalkDir::new(folder) {
            std::os::unix::fs::lchown(entry?.path(), Some(user.uid.as_raw()), Some(user.gid.as_raw()))?;
        }
    }
    folder.metadata().map(|owner| Some((owner.uid(), owner.gid()))).map_err(Into::into)
}

/// A folder with Postgres's `program` in one of `majors`: the newest that is installed, or else conda-forge's.
pub async fn programs(program: &str, majors: RangeInclusive<u32>, tools: &Path) -> Result<PathBuf> {
    let debians =
        fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().map(|entry| entry.path().join("bin"));
    let beside = |name| Some(which::which(name).ok()?.canonicalize().ok()?.parent()?.to_owned());
    let on_path = ["initdb", program].into_iter().filter_map(beside);
    let mut installed = Vec::new();
    for folder in debians.chain(on_path).filter(|folder| !geteuid().is_root() || is_open_to_all(folder)) {
        let Ok(output) = Command::new(folder.join(program)).arg("--version").output().await else { continue };
        let text = String::from_utf8_lossy(&output.stdout);
        let version = text.split(|c: char| !c.is_ascii_digit()).find_map(|number| number.parse::<u32>().ok());
        installed.extend(version.filter(|version| majors.contains(version)).zip(Some(folder)));
    }
    if let Some((_, folder)) = installed.into_iter().max() {
        return Ok(folder);
    }
    let major = FETCHED_MAJOR.clamp(*majors.start(), *majors.end());
    // Postgres's own user must be able to run its programs.
    let tools =
        if geteuid().is_root() && !is_open_to_all(tools) { Path::new("/var/lib/bisectrix/tools") } else { tools };
    let prefix = tools.join(format!("postgresql-{major}"));
    tracing::info!("using PostgreSQL {major} from conda-forge, in {}", prefix.display());
    let fetched = bisectrix_conda::ensure_tool(&prefix, &[&format!("postgresql {major}.*")], &prefix).await;
    fetched.with_context(|| format!("`{program}` {major} is not installed and could not be fetched; install it"))?;
    Ok(prefix.join("bin"))
}

fn is_open_to_all(folder: &Path) -> bool {
    folder.ancestors().filter_map(|folder| folder.metadata().ok()).all(|folder| folder.mode() & 0o001 != 0)
}
