//! The command line. Its names are public: add options, and rename none.

use std::net::SocketAddr;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use bisectrix_protocol::api::Role;
use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand};
use humantime::parse_duration;

use crate::launch::arguments::Launch;

/// Finds the commit or release that broke a GPU kernel.
#[derive(Parser)]
#[command(name = "bisectrix", version)]
#[command(
    after_help = "Exit status: 0 found, 1 any other answer, 2 bad input, 3 an error of the machine or the service."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Bisect on this machine, with no server or database
    Run(Box<Run>),
    /// Find the pass, reduce the repro and try a revert. JOB may be the number of a service's finished job
    Explain(Box<Further>),
    /// Go on from a guilty release into its commits. JOB may be the number of a service's finished job
    Continue(Box<Further>),
    /// Open a shell, or run a command, in the sandbox of one revision's run
    Exec(Box<Exec>),
    /// Show the job in an issue's text, or the question to ask about it
    Read(Read),
    /// Start the service
    Serve(Box<Serve>),
    /// Join a service and do its builds and runs
    Worker(Box<Worker>),
    /// Have a cluster start workers when a service needs them
    #[command(subcommand)]
    Launch(Box<Launch>),
    /// Send a job to a service
    Submit(Box<Submit>),
    /// Show a job of a service, or list its latest
    Status(Status),
    /// Print a job's logs
    Logs(Logs),
    /// Cancel a job
    Cancel(Cancel),
    /// Have a service build a toolchain's commits before any job needs them, or list or stop such follows
    Follow(Follow),
    /// Make, list and revoke a service's tokens
    Token(Token),
    /// List the toolchains that a job can name, or show one
    Toolchains(Toolchains),
    /// Show or empty this machine's cache
    Cache(Cache),
    /// Check that this machine can run jobs
    Doctor(Box<Doctor>),
    /// Back up or restore the service's database
    #[command(subcommand)]
    Database(Database),
    /// Print the script that lets a shell complete these commands
    Completions { shell: clap_complete::Shell },
    /// Launch a kernel as a JSON file says. Recipes call this inside the sandbox
    #[command(hide = true)]
    LaunchKernel { request: PathBuf },
}

#[derive(Args, Default)]
pub struct JobArguments {
    /// A job file, a folder that holds bisect.toml, or a bug report as a .md file or an issue's URL. With
    /// --toolchain, any other file is the repro
    #[arg(value_name = "JOB")]
    pub path: PathBuf,
    /// Make the job from these options, with no job file
    #[arg(short, long)]
    pub toolchain: Option<String>,
    /// A revision where the repro works [default: search back for one]
    #[arg(long)]
    pub good: Option<String>,
    /// A revision where it fails [default: the newest]
    #[arg(long)]
    pub bad: Option<String>,
    /// Give a verdict on this one revision, in place of a search
    #[arg(long, value_name = "REVISION")]
    pub test: Option<String>,
    /// What to look for: cause, fix or all
    #[arg(long)]
    pub find: Option<String>,
    /// How deep to go: release, commit or full
    #[arg(long)]
    pub depth: Option<String>,
    /// The GPU that the repro needs, as nvidia, amd:gfx908 or any
    #[arg(long)]
    pub gpu: Option<String>,
    /// The limit on one run [default: 10m]
    #[arg(long)]
    pub timeout: Option<String>,
    /// The limit on the job [default: 12h]
    #[arg(long)]
    pub budget: Option<String>,
    /// A revision or an A..B range not to test
    #[arg(long)]
    pub skip: Vec<String>,
    /// A library that the repro imports, as NAME, NAME@VERSION or NAME#REVISION
    #[arg(long = "package", value_name = "PACKAGE")]
    pub packages: Vec<String>,
    /// A Manifest.toml or requirements.txt that fixes the packages' versions
    #[arg(long, value_name = "PATH")]
    pub lock: Option<String>,
    /// Another file or folder that the repro needs
    #[arg(long = "file", value_name = "PATH")]
    pub files: Vec<String>,
    /// What to find out about the culprit: all, none, or some of code,pass,reduce,revert,newest [default: code,pass]
    #[arg(long, value_name = "STEPS")]
    pub explain: Option<String>,
    /// How long to reduce the repro for [default: 5m]
    #[arg(long, value_name = "TIME")]
    pub reduce_time: Option<String>,
    /// A patch to apply to each commit that is built, or with --test, to that one
    #[arg(long = "patch", value_name = "PATH")]
    pub patches: Vec<String>,
    /// The repro's flags
    #[arg(last = true)]
    pub flags: Vec<String>,
}

impl JobArguments {
    /// A number that names no file.
    pub fn id_on_a_service(&self) -> Option<i64> {
        self.path.to_str()?.parse().ok().filter(|_| !self.path.exists())
    }
}

#[derive(Args)]
pub struct Output {
    /// Print JSON: the report, or without --wait, a service's job
    #[arg(long)]
    pub json: bool,
    /// Print the report as an issue for the toolchain's own tracker
    #[arg(long, conflicts_with = "json")]
    pub markdown: bool,
}

#[derive(Args)]
pub struct Further {
    #[command(flatten)]
    pub run: Run,
    #[command(flatten)]
    pub server: Server,
}

#[derive(Args)]
pub struct Exec {
    /// As for `run`, or the number of a service's job
    pub job: PathBuf,
    /// A revision of the job's toolchain, or `good` or `bad`
    pub revision: String,
    /// Make the job from this toolchain, with JOB as its repro
    #[arg(short, long)]
    pub toolchain: Option<String>,
    /// [default: a shell]
    #[arg(last = true)]
    pub command: Vec<String>,
    #[command(flatten)]
    pub server: Server,
    #[command(flatten)]
    pub machine: Machine,
}

#[derive(Args)]
#[command(next_help_heading = "This machine")]
pub struct Machine {
    /// Run builds and repros unconfined, with all your files in their reach
    #[arg(long)]
    pub no_sandbox: bool,
    /// Show the sandbox a folder, read-only, such as /opt/rocm
    #[arg(long = "mount", value_name = "PATH")]
    pub mounts: Vec<PathBuf>,
    /// Set a variable in the sandbox
    #[arg(long = "env", value_name = "K=V", value_parser = variable)]
    pub env: Vec<(String, String)>,
    /// The GPUs to use, as 0,2 or amd:1 or none [default: the scheduler's allocation, else all]
    #[arg(long, value_name = "LIST")]
    pub gpus: Option<String>,
    /// A script that must succeed after a failed run, or the GPU is taken out
    #[arg(long, value_name = "SCRIPT")]
    pub health_check: Option<String>,
    /// The memory that a task may use [default: three quarters of the machine's]
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<ByteSize>,
    /// The processes and threads that a task may have [default: 4096]
    #[arg(long, value_name = "N")]
    pub processes: Option<u32>,
    /// The disk that a task may fill [default: 100GiB]
    #[arg(long, value_name = "SIZE")]
    pub disk: Option<ByteSize>,
    /// The output that a run may print [default: 64MiB]
    #[arg(long, value_name = "SIZE")]
    pub output: Option<ByteSize>,
    #[command(flatten)]
    pub cache: CacheSize,
    /// Where to find sys, proc and dev when looking for GPUs
    #[arg(long, default_value = "/", hide = true)]
    pub system_root: PathBuf,
}

#[derive(Args)]
pub struct CacheSize {
    /// The size that the cache is kept to
    #[arg(long, env = "BISECTRIX_CACHE_SIZE", default_value = "50GiB", value_name = "SIZE")]
    pub cache_size: ByteSize,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub job: JobArguments,
    #[command(flatten)]
    pub output: Output,
    /// Tasks at once. More is sooner, and takes more builds
    #[arg(short, long, default_value = "1", value_name = "N")]
    pub jobs: NonZeroUsize,
    #[command(flatten)]
    pub machine: Machine,
}

#[derive(Args)]
pub struct Doctor {
    /// Check what this toolchain needs: its releases, its repository and its build tools. A job's file or folder
    /// stands for its toolchains
    pub toolchain: Option<String>,
    /// Bisect a small history whose kernel runs on the GPU. It needs no network
    #[arg(long)]
    pub gpu: bool,
    #[command(flatten)]
    pub machine: Machine,
}

#[derive(Args)]
pub struct Read {
    /// An issue's URL, or a file with its Markdown. A first line `# …` is its title
    pub issue: PathBuf,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Serve {
    #[arg(long, env = "BISECTRIX_LISTEN", default_value = "127.0.0.1:8080", value_name = "ADDR")]
    pub listen: SocketAddr,
    /// Built-in workers
    #[arg(long, default_value_t = 1, value_name = "N")]
    pub workers: usize,
    /// Let anyone read jobs, except those of private repositories
    #[arg(long, env = "BISECTRIX_PUBLIC", value_parser = clap::builder::BoolishValueParser::new())]
    pub public: bool,
    /// The address that links to this service use [default: the one that it listens on]
    #[arg(long, env = "BISECTRIX_PUBLIC_URL", value_name = "URL")]
    pub public_url: Option<String>,
    /// Let the built-in workers run builds and repros unconfined
    #[arg(long)]
    pub no_sandbox: bool,
    /// The size that the store of builds is kept to
    #[arg(long, env = "BISECTRIX_STORE_SIZE", default_value = "200GiB", value_name = "SIZE")]
    pub store_size: ByteSize,
    /// How long a finished job's logs are kept
    #[arg(long, env = "BISECTRIX_KEEP_LOGS", default_value = "90days", value_parser = whole_seconds, value_name = "TIME")]
    pub keep_logs: Duration,
    /// How long a silent worker keeps its task
    #[arg(long, default_value = "30s", value_parser = whole_seconds, value_name = "TIME")]
    pub lease: Duration,
    /// Unfinished jobs for each user. Admins have no limit
    #[arg(long, default_value_t = 50, value_name = "N")]
    pub active_jobs: u32,
    /// Requests a second for each token or address, with bursts of ten times as many
    #[arg(long, default_value = "100", value_name = "N")]
    pub rate: NonZeroU32,
    /// The most tasks that one job may have at once
    #[arg(long, default_value = "7", value_name = "N")]
    pub tasks_per_job: NonZeroUsize,
    #[command(flatten)]
    pub logging: Logging,
}

#[derive(Args)]
pub struct Logging {
    /// Write the log as JSON, an object to a line
    #[arg(long, env = "BISECTRIX_LOG_JSON", value_parser = clap::builder::FalseyValueParser::new())]
    pub log_json: bool,
}

#[derive(Args)]
pub struct Server {
    /// The service. The token comes from BISECTRIX_TOKEN
    #[arg(long, env = "BISECTRIX_URL", default_value = "http://127.0.0.1:8080", value_name = "URL", global = true)]
    pub server: reqwest::Url,
}

#[derive(Args)]
pub struct Worker {
    #[command(flatten)]
    pub server: Server,
    /// Read the token from this file, and not from BISECTRIX_TOKEN
    #[arg(long, env = "BISECTRIX_TOKEN_FILE", value_name = "PATH")]
    pub token_file: Option<PathBuf>,
    /// [default: the host's name]
    #[arg(long)]
    pub name: Option<String>,
    /// A label that jobs can ask for
    #[arg(long = "label", value_name = "LABEL")]
    pub labels: Vec<String>,
    /// Builds and other tasks at once. Each GPU takes one run besides
    #[arg(short, long, default_value_t = 1, value_name = "N")]
    pub jobs: usize,
    /// After SIGTERM, how long tasks get to finish before they are handed back
    #[arg(long, default_value = "20s", value_parser = parse_duration, value_name = "TIME")]
    pub grace: Duration,
    /// Leave after this long without a task, or without reaching the service at the start
    #[arg(long, value_parser = parse_duration, value_name = "TIME")]
    pub idle_limit: Option<Duration>,
    /// Leave by this long after the start. No new task is taken in the last quarter of it
    #[arg(long, value_parser = whole_seconds, value_name = "TIME")]
    pub time_limit: Option<Duration>,
    /// Hand tasks back and leave on SIGCONT, which Slurm sends just before it kills all of a job's processes
    #[arg(long)]
    pub leave_on_sigcont: bool,
    /// Leave when standard input closes, as it does when the parent dies
    #[arg(long, hide = true)]
    pub tied_to_parent: bool,
    #[command(flatten)]
    pub logging: Logging,
    #[command(flatten)]
    pub machine: Machine,
}

#[derive(Args)]
pub struct Submit {
    #[command(flatten)]
    pub job: JobArguments,
    /// Post the answer to this issue, as owner/repo#12
    #[arg(long)]
    pub issue: Option<String>,
    /// Follow the job and print its report
    #[arg(long)]
    pub wait: bool,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub server: Server,
}

#[derive(Args)]
pub struct Status {
    pub id: Option<i64>,
    /// Follow the job and print its report
    #[arg(long, requires = "id")]
    pub wait: bool,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub server: Server,
}

#[derive(Args)]
pub struct Logs {
    pub id: i64,
    /// Only this trial: a version, or the start of a commit's hash
    pub revision: Option<String>,
    #[command(flatten)]
    pub server: Server,
}

#[derive(Args)]
pub struct Cancel {
    pub id: i64,
    #[command(flatten)]
    pub server: Server,
}

#[derive(Args)]
pub struct Follow {
    /// One of the service's toolchains, or a job file or folder with a recipe [default: list the follows]
    #[arg(requires = "since")]
    pub toolchain: Option<String>,
    /// The first revision to build, or a date as 2026-01-31
    #[arg(long, value_name = "REVISION", requires = "toolchain")]
    pub since: Option<String>,
    /// [default: the repository's own]
    #[arg(long, requires = "toolchain")]
    pub branch: Option<String>,
    /// Build only the commits that change this file or folder
    #[arg(long = "path", alias = "paths", value_name = "PATH", value_delimiter = ',', requires = "toolchain")]
    pub paths: Vec<String>,
    /// Build each nth commit
    #[arg(long, value_name = "N", requires = "toolchain")]
    pub every: Option<u32>,
    /// Stop the follow with this number
    #[arg(long, value_name = "ID", conflicts_with = "toolchain")]
    pub stop: Option<i64>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub server: Server,
}

#[derive(Args)]
pub struct Token {
    #[command(subcommand)]
    pub action: TokenAction,
    #[command(flatten)]
    pub server: Server,
}

#[derive(Subcommand)]
pub enum TokenAction {
    /// Print a new token
    Create {
        /// admin, user or worker
        #[arg(long)]
        role: Role,
        /// Who or what it is for
        #[arg(long)]
        name: Option<String>,
    },
    /// List the tokens, with their ids
    List,
    /// Make a token stop working
    Revoke { id: i64 },
}

#[derive(Args)]
pub struct Toolchains {
    pub name: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Cache {
    #[command(subcommand)]
    pub action: Option<CacheAction>,
    #[command(flatten)]
    pub size: CacheSize,
}

#[derive(Subcommand)]
pub enum CacheAction {
    /// List what is cached (the default)
    List,
    /// Evict down to the size limit
    Trim,
    /// Evict everything that is not in use
    #[command(alias = "clean")]
    Clear,
}

#[derive(Subcommand)]
pub enum Database {
    /// Write the database to a file. The service may be running
    Backup { file: PathBuf },
    /// Fill an empty database from such a file, before the service first starts on it
    Restore { file: PathBuf },
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn whole_seconds(text: &str) -> Result<Duration, String> {
    let seconds = parse_duration(text).map_err(|error| error.to_string())?.as_secs();
    (1..=100 * 366 * 86_400)
        .contains(&seconds)
        .then(|| Duration::from_secs(seconds))
        .ok_or("give from a second to a century".into())
}
