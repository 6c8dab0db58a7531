//! The options that say what this machine's sandbox sees and may use.

use std::path::PathBuf;

use bytesize::ByteSize;
use clap::Args;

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

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}
