//! `bisectrix completions`.

use std::io::Write;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::FOUND;
use crate::arguments::Arguments;

pub fn completions(shell: Shell) -> Result<u8> {
    // The generator panics if its reader goes away, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "bisectrix", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(FOUND)
}
