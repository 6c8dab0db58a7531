//! Real repositories, real processes and a real Postgres for the tests and benchmarks to use.
#![allow(dead_code, reason = "each test target uses a part")]

pub mod conversation;
pub mod github;
mod github_shapes;
pub mod gpus;
mod processes;
pub mod python_index;
pub mod service;

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

#[allow(unused_imports, reason = "each test target uses a part")]
pub use processes::processes_with;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_bisectrix");

/// A toy compiler is a script named `kernelc`. These are its good and its bad text.
pub const WORKS: &str = "echo ok";
pub const BREAKS: &str = "echo 'error: cannot select a barrier' >&2; exit 1";
pub const BUILD: &str = r#"cp kernelc "$PREFIX/""#;
pub const RUN: &str = r#"sh "$PREFIX/kernelc" "$@""#;

pub struct Repo {
    pub path: PathBuf,
    clock: Cell<u64>,
}

impl Repo {
    pub fn new(path: PathBuf) -> Self {
        fs::create_dir_all(&path).unwrap();
        let repo = Repo { path, clock: Cell::new(1_700_000_000) };
        repo.git(&["init", "-q", "-b", "main"]);
        repo
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        self.clock.set(self.clock.get() + 3600);
        let mut git = Command::new("git");
        git.current_dir(&self.path)
            .args(["-c", "protocol.file.allow=always"])
            .args(arguments)
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        for role in ["AUTHOR", "COMMITTER"] {
            git.env(format!("GIT_{role}_NAME"), "Test Author").env(format!("GIT_{role}_EMAIL"), "author@example.org");
            git.env(format!("GIT_{role}_DATE"), format!("{} +0000", self.clock.get()));
        }
        let output = git.output().unwrap();
        assert!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    pub fn commit(&self, subject: &str, files: &[(&str, &str)]) -> String {
        for (name, text) in files {
            fs::create_dir_all(self.path.join(name).parent().unwrap()).unwrap();
            fs::write(self.path.join(name), text).unwrap();
        }
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", subject]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// One commit for each text of the compiler.
    pub fn line<'a>(&self, texts: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        texts
            .into_iter()
            .enumerate()
            .map(|(number, text)| self.commit(&format!("Change {number}"), &[("kernelc", text)]))
            .collect()
    }

    /// `count` commits, of which those from `culprit` on are bad.
    pub fn broken_at(&self, culprit: usize, count: usize) -> Vec<String> {
        // Each changes a file, since the search passes over empty commits.
        let commit = |number: usize| {
            let compiler = if number < culprit { WORKS } else { BREAKS };
            self.commit(&format!("Change {number}"), &[("kernelc", compiler), ("number", &number.to_string())])
        };
        (0..count).map(commit).collect()
    }

    /// A long line of commits, made quickly. Each holds its own number in the file `number`.
    pub fn numbered(&self, count: usize) -> Vec<String> {
        let commit = |number: usize| {
            let text = number.to_string();
            format!(
                "commit refs/heads/main\ncommitter Test Author <author@example.org> {} +0000\ndata 6\nChange\nM 644 inline number\ndata {}\n{text}\n",
                1_700_000_000 + number,
                text.len()
            )
        };
        let stream = self.path.join(".git/stream");
        fs::write(&stream, (0..count).map(commit).collect::<String>()).unwrap();
        let import = Command::new("git")
            .args(["fast-import", "--quiet"])
            .current_dir(&self.path)
            .stdin(fs::File::open(stream).unwrap())
            .status();
        assert!(import.unwrap().success());
        self.git(&["reset", "-q", "--hard"]);
        self.git(&["rev-list", "--reverse", "main"]).lines().map(str::to_owned).collect()
    }
}

/// A folder with a toolchain's repository and a Bisectrix home in it.
pub struct Desk {
    folder: TempDir,
    pub repo: Repo,
}

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { status: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("status {}\n{}\n{}", self.status, self.stdout, self.stderr))
    }
}

/// The revision that a report names. It must be `found`.
#[track_caller]
pub fn culprit(report: &Value) -> &str {
    assert_eq!(report["outcome"], "found", "{report:#}");
    report["changes"][0]["after"]["id"].as_str().unwrap()
}

/// The toolchain and the revision of a `found` report's deepest level.
#[track_caller]
pub fn answer(report: &Value) -> (&str, &str) {
    assert_eq!(report["outcome"], "found", "{report:#}");
    let mut level = &report["changes"][0];
    while level["inside"].is_object() {
        level = &level["inside"];
    }
    assert!(level["doubt"].is_null(), "{report:#}");
    (level["toolchain"].as_str().unwrap(), level["after"]["id"].as_str().unwrap())
}

/// The kind of each of a report's changes, and the revision that it names.
pub fn changes(report: &Value) -> Vec<(&str, &str)> {
    let changes = report["changes"].as_array().unwrap().iter();
    changes.map(|change| (change["kind"].as_str().unwrap(), change["after"]["id"].as_str().unwrap())).collect()
}

/// Tools that had to be fetched are shared by all the tests.
pub fn tools() -> PathBuf {
    let tools = Path::new(env!("CARGO_TARGET_TMPDIR")).join("tools");
    fs::create_dir_all(&tools).unwrap();
    tools
}

pub fn bisectrix(home: &Path) -> Command {
    processes::adopt_orphans();
    fs::create_dir_all(home.join("cache")).unwrap();
    let _ = std::os::unix::fs::symlink(tools(), home.join("cache/tools"));
    let mut command = Command::new(PROGRAM);
    for (name, _) in
        std::env::vars().filter(|(name, _)| name.starts_with("BISECTRIX_") || name.ends_with("_VISIBLE_DEVICES"))
    {
        command.env_remove(name);
    }
    command.env_remove("DATABASE_URL").env("BISECTRIX_HOME", home).stdin(Stdio::null());
    command
}

impl Desk {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Desk { repo: Repo::new(folder.path().join("kernelc")), folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// Writes bisect.toml. `keys` may set the toolchain's own `build` and `run` as `toolchain.build`.
    pub fn job(&self, good: &str, bad: &str, keys: &str) {
        let default =
            |key: &str, script| if keys.contains(key) { String::new() } else { format!("{key} = '{script}'\n") };
        let (build, run) = (default("toolchain.build", BUILD), default("toolchain.run", RUN));
        self.write(
            "bisect.toml",
            format!("good = '{good}'\nbad = '{bad}'\ntoolchain.git = 'kernelc'\n{build}{run}{keys}\n"),
        );
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = bisectrix(&self.path("home"));
        command.current_dir(self.folder.path()).args(arguments);
        command
    }

    pub fn call(&self, arguments: &[&str]) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    #[track_caller]
    pub fn bisect(&self, good: &str, bad: &str, keys: &str) -> Value {
        self.bisect_with(good, bad, keys, &[])
    }

    #[track_caller]
    pub fn bisect_with(&self, good: &str, bad: &str, keys: &str, options: &[&str]) -> Value {
        self.job(good, bad, keys);
        let ran = self.call(&[&["run", ".", "--json"], options].concat());
        let report = ran.json();
        assert_eq!(ran.status, i32::from(report["outcome"] != "found"), "{}", ran.stderr);
        report
    }

    /// All that the tasks of this desk's jobs have logged.
    pub fn logs(&self) -> String {
        let files = walkdir::WalkDir::new(self.path("home/logs")).sort_by_file_name().into_iter().flatten();
        files.filter_map(|file| fs::read_to_string(file.path()).ok()).collect()
    }
}

/// A child that is killed when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id() as i32), signal).unwrap();
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        wait_for("the process to end", || self.0.try_wait().unwrap()).code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// An option that keeps to one set of Julia's builds, whether or not the official ones are in reach.
pub const JULIA_FROM_CONDA: &str = "--env=JULIA_VERSIONS_URL=";

pub const PATIENCE: Duration = Duration::from_secs(180);

/// A job's key for steady bugs in toolchains that are slow to run. A culprit's parent gets 10 runs, in place of 35.
pub const FEW_RUNS: &str = "confidence=0.7";

#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        // Looking costs a request or a read of the logs, so a long wait looks less often.
        std::thread::sleep((started.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_millis(200)));
    }
}

/// A port on loopback that stays this test's, and refuses connections until a server is told to listen on it.
///
/// Its socket is bound for as long as the tests run, so the kernel gives the port to no one else. It never listens,
/// so a server that sets SO_REUSEADDR can still bind it.
pub fn reserved_port() -> u16 {
    let socket = Box::leak(Box::new(tokio::net::TcpSocket::new_v4().unwrap()));
    socket.set_reuseaddr(true).unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    socket.local_addr().unwrap().port()
}

/// Serves a router on loopback from a thread of its own, for as long as the tests run.
pub fn serve_in_background(router: axum::Router) -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    listener.set_nonblocking(true).unwrap();
    let serve = async move { axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), router).await };
    std::thread::spawn(|| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(serve));
    url
}
