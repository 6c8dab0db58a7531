//! The options that stand for a job's keys.

use std::path::PathBuf;

use clap::Args;

#[derive(Args, Default, PartialEq)]
pub struct JobArguments {
    /// A job file, a folder that holds bisect.toml, or a bug report as a .md file or an issue's URL. With
    /// --toolchain, any other file is the repro
    #[arg(value_name = "JOB")]
    pub path: PathBuf,
    /// Make the job from these options, with no job file
    #[arg(short, long)]
    pub toolchain: Option<String>,
    /// What to call the job on a service
    #[arg(long)]
    pub title: Option<String>,
    /// A library that the repro imports, as NAME, NAME@VERSION or NAME#REVISION
    #[arg(long = "package", value_name = "PACKAGE")]
    pub packages: Vec<String>,
    /// A Manifest.toml or requirements.txt that fixes the packages' versions
    #[arg(long, value_name = "PATH")]
    pub lock: Option<String>,
    /// Another file or folder that the repro needs
    #[arg(long = "file", value_name = "PATH")]
    pub files: Vec<String>,
    /// How long to reduce the repro for [default: 5m]
    #[arg(long, value_name = "TIME")]
    pub reduce_time: Option<String>,
    /// The repro's flags
    #[arg(last = true)]
    pub flags: Vec<String>,
    #[command(flatten)]
    pub search: SearchArguments,
}

impl JobArguments {
    pub fn is_only_a_path(&self) -> bool {
        *self == JobArguments { path: self.path.clone(), ..JobArguments::default() }
    }

    /// A number that names no file.
    pub fn id_on_a_service(&self) -> Option<i64> {
        self.path.to_str()?.parse().ok().filter(|_| !self.path.exists())
    }
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "The search")]
pub struct SearchArguments {
    /// A revision where the repro works [default: search back for one]
    #[arg(long, value_name = "REVISION")]
    pub good: Option<String>,
    /// A revision where it fails [default: the newest]
    #[arg(long, value_name = "REVISION")]
    pub bad: Option<String>,
    /// Give a verdict on this one revision, in place of a search
    #[arg(long, value_name = "REVISION")]
    pub test: Option<String>,
    /// What to look for: cause, fix or all
    #[arg(long)]
    pub find: Option<String>,
    /// Stop at a release, at a commit, or go on into the dependency that it updates: release, commit or full
    #[arg(long)]
    pub depth: Option<String>,
    /// The GPU that the repro needs, as nvidia, amd:gfx908 or any
    #[arg(long)]
    pub gpu: Option<String>,
    /// The limit on one run [default: 10m]
    #[arg(long, value_name = "TIME")]
    pub timeout: Option<String>,
    /// The limit on the job [default: 12h]
    #[arg(long, value_name = "TIME")]
    pub budget: Option<String>,
    /// How sure the answer must be. Less takes fewer runs [default: 0.999]
    #[arg(long, value_name = "NUMBER")]
    pub confidence: Option<f64>,
    /// A revision or an A..B range not to test
    #[arg(long)]
    pub skip: Vec<String>,
    /// What to find out about the culprit: all, none, or some of code,pass,reduce,revert,newest [default: code,pass]
    #[arg(long, value_name = "STEPS")]
    pub explain: Option<String>,
    /// A patch to apply to each commit that is built, or with --test, to that one
    #[arg(long = "patch", value_name = "PATH")]
    pub patches: Vec<String>,
    #[command(flatten)]
    pub check: CheckArguments,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "What counts as the bug [default: learned by running the good and the bad revision]")]
pub struct CheckArguments {
    /// A run is bad if its output matches this
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    pub fails_with: Option<String>,
    /// A run is good only if its output matches this
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    pub passes_with: Option<String>,
    /// A run is good only if it prints this file's text
    #[arg(long, value_name = "PATH")]
    pub expect: Option<PathBuf>,
    /// How far a printed number may be from the right one, as a share of it
    #[arg(long, value_name = "NUMBER")]
    pub rtol: Option<f64>,
    /// How far a printed number may be from the right one
    #[arg(long, value_name = "NUMBER")]
    pub atol: Option<f64>,
    /// Find where a number changed: a regex with a group around it, or a count in the code such as `registers`
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    pub metric: Option<String>,
    /// Which match of --metric counts: first, last, min, max, mean, median, or its number
    #[arg(long)]
    pub pick: Option<String>,
    /// The error as someone reported it. The job stops if the bad revision fails in another way
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub reported: Option<String>,
}
