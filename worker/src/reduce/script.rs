//! Runs a recipe's `reduce`, and answers its calls of `$INTERESTING`.
//!
//! Each revision needs a sandbox of its own, so `$INTERESTING` only sends the text to the worker, through a named pipe.
//! The worker never opens a file that the script can write to.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use bisectrix_engine::job::MAX_FILE_BYTES;
use bisectrix_engine::task::Exit;
use nix::sys::stat::Mode;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe::{OpenOptions, Receiver, Sender};

use super::{Side, Tester};
use crate::environment::JobEnv;
use crate::files;

/// A reducer may kill a test halfway, so each request starts a new line, and each answer names its request.
const INTERESTING: &str = r#"#!/bin/sh
folder=$(dirname "$INTERESTING")
file=${1:-$REPRO}
[ -f "$file" ] || file=${REPRO##*/}
[ -f "$file" ] || exit 1
exec 9< "$INTERESTING"
flock 9
{ printf '\n%s ' $$; base64 -w 0 < "$file"; echo ' end'; } > "$folder/requests"
while read -r request status; do
    [ "$request" != $$ ] || exit "$status"
done < "$folder/answers"
"#;

pub async fn run(script: &str, side: &Side<'_>, tester: &mut Tester<'_>, timeout: Duration) -> Result<Exit> {
    let ready = &side.ready;
    let scratch = ready.worker.cache.scratch().await?;
    let mut command = ready.command(scratch.path(), side.prepared.as_ref(), JobEnv::Included).await?;
    let folder = scratch.path().join("reduce");
    files::write_folder(&folder, [("interesting", INTERESTING)], None)?;
    let (requests, answers) = (folder.join("requests"), folder.join("answers"));
    for pipe in [&requests, &answers] {
        nix::unistd::mkfifo(pipe, Mode::S_IRUSR | Mode::S_IWUSR)?;
        std::os::unix::fs::chown(pipe, command.user, command.user)?;
    }
    // Open both ways, neither ends when a test closes it.
    let mut both_ways = OpenOptions::new();
    both_ways.read_write(true);
    let (requests, answers) = (both_ways.open_receiver(requests)?, both_ways.open_sender(answers)?);
    command.read_only("INTERESTING", &folder, "reduce");
    command.set("INTERESTING", &Path::new(&command.env["INTERESTING"]).join("interesting"));

    let reduce_and_offer = async {
        let exit = command.run(script, &ready.stack.flags, timeout, ready.log).await?.exit;
        // It may have tidied the file after its last test.
        command.run(r#"exec "$INTERESTING""#, &[], timeout, ready.log).await?;
        Ok(exit)
    };
    tokio::select! {
        exit = reduce_and_offer => exit,
        Err(error) = answer_requests(requests, answers, tester) => Err(error),
    }
}

async fn answer_requests(requests: Receiver, mut answers: Sender, tester: &mut Tester<'_>) -> Result<()> {
    let mut requests = BufReader::new(requests);
    loop {
        let mut line = Vec::new();
        (&mut requests).take(2 * MAX_FILE_BYTES as u64).read_until(b'\n', &mut line).await?;
        let line = String::from_utf8_lossy(&line);
        let Some((request, encoded)) = line.strip_suffix(" end\n").and_then(|line| line.split_once(' ')) else {
            continue;
        };
        let is_interesting = match BASE64.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok()) {
            Some(text) => tester.is_interesting(&text).await?,
            None => false,
        };
        answers.write_all(format!("{request} {}\n", u8::from(!is_interesting)).as_bytes()).await?;
    }
}
