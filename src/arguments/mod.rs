//! The command line. Its names are public: add options, and rename none.

mod job;
mod machine;
mod service;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::launch::arguments::Launch;
pub use job::{CheckArguments, JobArguments, SearchArguments};
pub use machine::{CacheSize, Machine};
pub use service::*;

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
    /// Bisect a job or a bug report on this machine, with no server or database
    Run(Box<Run>),
    /// Bisect the git checkout that you are in with a command, as `git bisect run` does
    Here(Box<Here>),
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
    /// Have a service run a repro on each new release or commit, or list, show or stop such watches
    Watch(Box<Watch>),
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

#[derive(Args)]
#[command(next_help_heading = "Output")]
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
    pub server: Server,
    #[command(flatten)]
    pub run: Run,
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
pub struct Run {
    #[command(flatten)]
    pub job: JobArguments,
    #[command(flatten)]
    pub local: LocalRun,
}

#[derive(Args)]
pub struct LocalRun {
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub machine: Machine,
    /// Tasks at once. More is sooner, and takes more builds
    #[arg(short, long, default_value = "1", value_name = "N")]
    pub jobs: NonZeroUsize,
}

#[derive(Args)]
#[command(mut_arg("bad", |bad| bad.help("A revision where it fails [default: HEAD]")))]
#[command(mut_arg("timeout", |timeout| timeout.help("The limit on one run [default: 10m with --build, else 2h]")))]
pub struct Here {
    /// A shell line that builds a revision. It runs once for each, with the network, and its result is cached
    #[arg(long, value_name = "SCRIPT")]
    pub build: Option<String>,
    /// A file or folder of the checkout to use as it is now, in every revision
    #[arg(long = "file", value_name = "PATH")]
    pub files: Vec<PathBuf>,
    /// Let the command reach the network
    #[arg(long)]
    pub network: bool,
    /// It exits 0 if a revision is good, 125 if it cannot be tested, and with another status below 128 if it is bad
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<String>,
    #[command(flatten)]
    pub search: SearchArguments,
    #[command(flatten)]
    pub local: LocalRun,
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
