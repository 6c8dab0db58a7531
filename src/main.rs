//! The `bisectrix` command.

mod arguments;
mod client;
mod commands;
mod home;
mod job_file;
mod job_text;
mod launch;
mod progress;
mod report_file;
mod text;

use std::process::ExitCode;

use bisectrix_engine::input::InputError;
use clap::Parser;

use arguments::{Arguments, Command};

pub const FOUND: u8 = 0;
pub const OTHER_ANSWER: u8 = 1;
pub const BAD_INPUT: u8 = 2;
pub const MACHINE_ERROR: u8 = 3;

/// Left to itself, glibc keeps the buffers of each thread that has packed a build, and it is slow to free a history's
/// many small parts through its fast bins.
#[cfg(target_env = "gnu")]
fn tune_allocator() {
    use nix::libc::{M_MMAP_THRESHOLD, M_MXFAST, M_TRIM_THRESHOLD, mallopt};
    for (parameter, bytes) in [(M_MMAP_THRESHOLD, 4 << 20), (M_TRIM_THRESHOLD, 8 << 20), (M_MXFAST, 0)] {
        // SAFETY: it takes no pointer, and no other thread has begun any work.
        unsafe { mallopt(parameter, bytes) };
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    // What a build or a run makes must be readable by the user that the next sandbox runs as.
    nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));
    #[cfg(target_env = "gnu")]
    tune_allocator();
    let ended = match Arguments::parse().command {
        Command::Run(options) => commands::run::run(*options).await,
        Command::Here(options) => commands::here::here(*options).await,
        Command::Explain(options) => commands::further::explain(*options).await,
        Command::Continue(options) => commands::further::continue_into_commits(*options).await,
        Command::Exec(options) => commands::exec::exec(*options).await,
        Command::Read(options) => commands::read::read(options).await,
        #[cfg(feature = "service")]
        Command::Serve(options) => commands::serve::serve(*options).await,
        Command::Worker(options) => commands::worker::work(*options).await,
        Command::Launch(scheduler) => commands::launch::launch(*scheduler).await,
        Command::Submit(options) => commands::remote::submit(*options).await,
        Command::Status(options) => commands::remote::status(options).await,
        Command::Logs(options) => commands::remote::logs(options).await,
        Command::Cancel(options) => commands::remote::cancel(options).await,
        Command::Watch(options) => commands::watch::watch(*options).await,
        Command::Follow(options) => commands::follow::follow(options).await,
        Command::Token(options) => commands::remote::token(options).await,
        Command::Toolchains(options) => commands::machine::toolchains(options),
        Command::Cache(options) => commands::cache::cache(options),
        Command::Doctor(options) => commands::doctor::doctor(*options).await,
        Command::LaunchKernel { request } => bisectrix_worker::gpu::launch::launch_kernel(&request),
        #[cfg(feature = "service")]
        Command::Database(action) => commands::database::database(action).await,
        #[cfg(not(feature = "service"))]
        Command::Serve(_) | Command::Database(_) => {
            Err(InputError("this build has no service; build it again without --no-default-features".into()).into())
        }
        Command::Completions { shell } => commands::completions::completions(shell),
    };
    ExitCode::from(ended.unwrap_or_else(|error| {
        // A reader such as `head` has seen all that it wants.
        if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
            return OTHER_ANSWER;
        }
        eprintln!("error: {}", text::printable(&format!("{error:#}")));
        if error.is::<InputError>() { BAD_INPUT } else { MACHINE_ERROR }
    }))
}
