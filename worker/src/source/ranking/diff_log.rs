//! Reads the diffs of many commits from one `git log`, a commit at a time.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use lazy_regex::regex_captures;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::source::mirror::Mirror;

const MOST_BYTES_OF_A_LINE: usize = 200;
/// A commit begins with a byte 1, and its message ends with a NUL.
const OPTIONS: &str = "-c core.bigFileThreshold=4m log --stdin --topo-order --format=%x01%H%x20%P%n%B%n%x00 --patch \
    --unified=0 --inter-hunk-context=0 --full-index --find-renames -l200 --no-ext-diff --no-textconv --no-notes \
    --src-prefix=a/ --dst-prefix=b/";

#[derive(Default)]
pub struct CommitDiff {
    pub id: String,
    pub is_merge: bool,
    pub message: Vec<u8>,
    pub files: Vec<FileDiff>,
}

#[derive(Default)]
pub struct FileDiff {
    pub path: String,
    pub old_blob: String,
    pub new_blob: String,
    pub hunks: Vec<Hunk>,
}

pub struct Hunk {
    /// The number of its first line on each side. On a side with none, that of the line after the change.
    pub old_start: u32,
    pub new_start: u32,
    pub removed: Vec<Vec<u8>>,
    pub added: Vec<Vec<u8>>,
}

/// Children come before their parents. `input` has the range, and perhaps a line `--` and paths, one to a line.
pub async fn read(mirror: &Mirror, options: &[&str], input: &str, mut each: impl FnMut(CommitDiff)) -> Result<()> {
    let mut git = mirror.command();
    git.args(OPTIONS.split_whitespace()).args(options).kill_on_drop(true);
    let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let (mut stdin, stdout) = git.stdin.take().zip(git.stdout.take()).context("git has no pipes")?;
    // Git reads all of this before it prints anything.
    stdin.write_all(input.as_bytes()).await?;
    drop(stdin);

    let (mut stdout, mut line) = (BufReader::with_capacity(1 << 16, stdout), Vec::new());
    let (mut commit, mut is_in_message) = (None::<CommitDiff>, false);
    while stdout.read_until(b'\n', &mut line).await? > 0 {
        match (line[0], &mut commit) {
            (0, _) => is_in_message = false,
            (_, Some(commit)) if is_in_message => commit.message.extend(&line),
            (1, _) => {
                let header = String::from_utf8_lossy(&line[1..]);
                let mut ids = header.split_whitespace();
                let id = ids.next().unwrap_or_default().to_owned();
                commit.replace(CommitDiff { id, is_merge: ids.count() > 1, ..CommitDiff::default() }).map(&mut each);
                is_in_message = true;
            }
            (_, Some(commit)) => add_line(&mut commit.files, &line),
            (_, None) => {}
        }
        line.clear();
    }
    commit.map(each);
    ensure!(git.wait().await?.success(), "git log failed");
    Ok(())
}

fn add_line(files: &mut Vec<FileDiff>, line: &[u8]) {
    if line.starts_with(b"diff ") {
        files.push(FileDiff::default());
    }
    let Some(file) = files.last_mut() else { return };
    let content = || line[1..line.len().min(MOST_BYTES_OF_A_LINE)].trim_ascii().to_vec();
    match (line[0], file.hunks.last_mut()) {
        (b'+', Some(hunk)) => hunk.added.push(content()),
        (b'-', Some(hunk)) => hunk.removed.push(content()),
        _ => add_header(file, String::from_utf8_lossy(line).trim_end()),
    }
}

fn add_header(file: &mut FileDiff, line: &str) {
    if let Some((_, old, no_old, new, no_new)) = regex_captures!(r"^@@ -(\d+)(,0)?\S* \+(\d+)(,0)?", line) {
        let start = |number: &str, is_empty: &str| number.parse().unwrap_or(0) + u32::from(!is_empty.is_empty());
        let (old_start, new_start) = (start(old, no_old), start(new, no_new));
        file.hunks.push(Hunk { old_start, new_start, removed: Vec::new(), added: Vec::new() });
    } else if let Some(path) = line.strip_prefix("--- a/").or(line.strip_prefix("+++ b/")) {
        path.clone_into(&mut file.path);
    } else if let Some((old, rest)) = line.strip_prefix("index ").and_then(|blobs| blobs.split_once("..")) {
        (file.old_blob, file.new_blob) = (old.to_owned(), rest.split(' ').next().unwrap_or(rest).to_owned());
    }
}
