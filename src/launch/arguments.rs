//! The command line of `bisectrix launch`.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};

use crate::arguments::{Logging, Server};

#[derive(Subcommand)]
pub enum Launch {
    /// Start workers as batch jobs, with sbatch
    Slurm {
        #[command(flatten)]
        launcher: Launcher,
        #[command(flatten)]
        slurm: Slurm,
    },
    /// Start workers as Jobs, with kubectl
    Kubernetes {
        #[command(flatten)]
        launcher: Launcher,
        #[command(flatten)]
        kubernetes: Kubernetes,
    },
}

#[derive(Args)]
pub struct Launcher {
    #[command(flatten)]
    pub server: Server,
    /// The service as the workers reach it [default: --server]
    #[arg(long, value_name = "URL")]
    pub worker_server: Option<reqwest::Url>,
    /// Read the worker's token from this file, and not from BISECTRIX_TOKEN
    #[arg(long, env = "BISECTRIX_TOKEN_FILE", value_name = "PATH")]
    pub token_file: Option<PathBuf>,
    /// The most workers at once, waiting or running
    #[arg(long, default_value = "4", value_name = "N")]
    pub max_workers: NonZeroUsize,
    /// A TOML file of the kinds of worker to start [default: with no GPU, and with one]
    #[arg(long, value_name = "PATH")]
    pub pools: Option<PathBuf>,
    /// Marks this launcher's workers. Two launchers of one user or namespace need two names
    #[arg(long, default_value = "bisectrix", value_parser = name)]
    pub name: String,
    /// A worker leaves after this long without a task
    #[arg(long, default_value = "2m", value_parser = between("1s", "1day"), value_name = "TIME")]
    pub idle_limit: Duration,
    /// The time to ask the scheduler for. A worker takes no new task in the last quarter of it
    #[arg(long, default_value = "4h", value_parser = between("1m", "1year"), value_name = "TIME")]
    pub time_limit: Duration,
    /// How often to look at the queue and the scheduler
    #[arg(long, default_value = "15s", value_parser = between("100ms", "5m"), value_name = "TIME")]
    pub interval: Duration,
    /// How long a worker may wait to start before the next pool that suits is tried too
    #[arg(long, default_value = "10m", value_parser = between("1s", "1year"), value_name = "TIME")]
    pub patience: Duration,
    /// Stop asking a pool for a kind of task after this many useless workers in a row
    #[arg(long, default_value = "5", value_name = "N")]
    pub attempts: NonZeroU32,
    #[command(flatten)]
    pub logging: Logging,
    /// Options for every `bisectrix worker`
    #[arg(last = true, value_name = "WORKER_OPTION")]
    pub worker: Vec<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Slurm")]
#[group(skip)]
pub struct Slurm {
    /// An option for sbatch, as --sbatch=--partition=gpu
    #[arg(long, allow_hyphen_values = true, value_name = "OPTION")]
    pub sbatch: Vec<String>,
    /// Where the nodes find bisectrix [default: where this one is]
    #[arg(long, value_name = "PATH")]
    pub program: Option<String>,
    /// The workers' BISECTRIX_HOME, on each node's own disk [default: bisectrix-UID in its TMPDIR]
    #[arg(long, value_name = "PATH")]
    pub worker_home: Option<String>,
    /// A folder for the workers' output, which the nodes share [default: `launched` in the data folder]
    #[arg(long, value_name = "PATH")]
    pub logs: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Kubernetes")]
#[group(skip)]
pub struct Kubernetes {
    /// [default: kubectl's own]
    #[arg(long)]
    pub namespace: Option<String>,
    /// [default: kubectl's own]
    #[arg(long)]
    pub context: Option<String>,
    /// The workers' image, whose entry point is bisectrix
    #[arg(long, env = "BISECTRIX_IMAGE", default_value = "bisectrix")]
    pub image: String,
    /// The Secret that holds a worker's token under the key `token`
    #[arg(long, default_value = "bisectrix-worker", value_name = "NAME")]
    pub secret: String,
}

/// It has no hyphen, so that one launcher's name is never the start of another's.
fn name(text: &str) -> Result<String, &'static str> {
    let is_plain = (1..=20).contains(&text.len()) && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9'));
    is_plain.then(|| text.to_owned()).ok_or("use up to 20 lower-case letters and digits")
}

fn between(least: &'static str, most: &'static str) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    move |text| {
        let parse = |text| humantime::parse_duration(text).map_err(|error| error.to_string());
        let time = parse(text)?;
        (parse(least)?..=parse(most)?).contains(&time).then_some(time).ok_or(format!("give from {least} to {most}"))
    }
}
