//! The options of the commands that are a service, or call one.

use std::net::SocketAddr;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use bisectrix_protocol::api::Role;
use bytesize::ByteSize;
use clap::{Args, Subcommand};
use humantime::parse_duration;

use super::{JobArguments, Machine, Output};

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
    /// Watches for each user. Admins have no limit
    #[arg(long, default_value_t = 10, value_name = "N")]
    pub watches: u32,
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
    /// Post the answer to this issue, as owner/repo#12
    #[arg(long)]
    pub issue: Option<String>,
    /// Follow the job and print its report
    #[arg(long)]
    pub wait: bool,
    #[command(flatten)]
    pub server: Server,
    #[command(flatten)]
    pub job: JobArguments,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct Status {
    pub id: Option<i64>,
    /// Follow the job and print its report
    #[arg(long, requires = "id")]
    pub wait: bool,
    #[command(flatten)]
    pub server: Server,
    #[command(flatten)]
    pub output: Output,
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
#[command(mut_arg("path", |path| path.required(false).default_value(Watch::NO_JOB).hide_default_value(true).help(
    "As for `submit`, or the number of a service's job [default: list the watches]"
)))]
pub struct Watch {
    /// How often to look for a new revision [default: 1h]
    #[arg(long, value_name = "TIME", requires = "path")]
    pub every: Option<String>,
    /// Watch this branch [default: the releases if the job is between releases, or else the default branch]
    #[arg(long, requires = "path")]
    pub branch: Option<String>,
    /// Post each change to this issue, as owner/repo#12
    #[arg(long, requires = "path")]
    pub issue: Option<String>,
    /// Show the watch with this number, and its history
    #[arg(long, value_name = "ID", conflicts_with_all = ["path", "stop"])]
    pub show: Option<i64>,
    /// Stop the watch with this number
    #[arg(long, value_name = "ID", conflicts_with = "path")]
    pub stop: Option<i64>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub server: Server,
    #[command(flatten)]
    pub job: JobArguments,
}

impl Watch {
    /// Stands for a JOB that was left out, which the other commands require.
    pub const NO_JOB: &str = "-";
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

fn whole_seconds(text: &str) -> Result<Duration, String> {
    let seconds = parse_duration(text).map_err(|error| error.to_string())?.as_secs();
    (1..=100 * 366 * 86_400)
        .contains(&seconds)
        .then(|| Duration::from_secs(seconds))
        .ok_or("give from a second to a century".into())
}
