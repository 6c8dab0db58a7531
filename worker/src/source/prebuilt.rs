//! Archives of commits that someone else has built already.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use bisectrix_engine::history::History;
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::{Client, StatusCode};
use tokio::io::AsyncReadExt;
use tokio_util::io::StreamReader;

use super::mirror::Mirror;

/// A longer history is sampled evenly. A build still tries its own archive first.
const MOST_LOOKUPS: usize = 4096;
const LOOKUPS_AT_ONCE: usize = 16;
const TIME_TO_LOOK: Duration = Duration::from_secs(60);

/// Takes the archive, and its SHA-256 sum if that is known. One that holds a single folder, such as `julia-1a2b3c`, is that folder's contents.
pub const UNPACK: &str = r#"
set -e
if [ -n "$2" ]; then echo "$2  $1" | sha256sum --check --quiet; fi
mkdir "$PREFIX/.unpacked"
tar -xf "$1" -C "$PREFIX/.unpacked" --no-same-owner
cd "$PREFIX/.unpacked"
top=$(ls -A)
case $top in bin | lib | lib64 | include | share) ;; *) if [ -d "$top" ]; then cd "./$top"; fi ;; esac
find . -mindepth 1 -maxdepth 1 -exec mv -t "$PREFIX" -- {} +
rm -r "$PREFIX/.unpacked"
"#;

/// The address of each commit's archive. `{series:FILE}` is the first X.Y in that file of the commit.
pub async fn urls(mirror: &Mirror, template: &str, commits: &[&str]) -> Result<Vec<String>> {
    let template = template.replace("{arch}", std::env::consts::ARCH);
    let file = template.split_once("{series:").and_then(|(_, rest)| rest.split_once('}')).map(|(file, _)| file);
    let mut texts = match file {
        Some(file) => mirror.objects().file_in_each(file, commits).await?,
        None => Vec::new(),
    }
    .into_iter();
    let url = |commit: &&str| {
        let text = texts.next().flatten().unwrap_or_default();
        let numbers: Vec<&str> =
            text.split(|c: char| !c.is_ascii_digit()).filter(|part| !part.is_empty()).take(2).collect();
        let whole = template.replace(&format!("{{series:{}}}", file.unwrap_or_default()), &numbers.join("."));
        let whole = whole.replace("{commit}", commit);
        (1..=commit.len()).fold(whole, |url, length| url.replace(&format!("{{commit:{length}}}"), &commit[..length]))
    };
    Ok(commits.iter().map(url).collect())
}

/// Knowing which commits are prebuilt only saves builds, so a failed look-up counts as a "no".
pub async fn mark_available(http: &Client, mirror: &Mirror, template: &str, history: &mut History) -> Result<()> {
    let stride = history.revisions.len().div_ceil(MOST_LOOKUPS);
    let sample: Vec<_> = history.revisions.iter_mut().rev().step_by(stride).collect();
    let urls = urls(mirror, template, &sample.iter().map(|revision| revision.id.as_str()).collect::<Vec<_>>()).await?;
    let lookups =
        stream::iter(sample.into_iter().zip(urls)).for_each_concurrent(LOOKUPS_AT_ONCE, |(revision, url)| async {
            revision.prebuilt = http.head(url).send().await.is_ok_and(|reply| reply.status().is_success());
        });
    let _ = tokio::time::timeout(TIME_TO_LOOK, lookups).await;
    Ok(())
}

/// False if there is no such archive. Object stores answer 403 for one that is missing.
pub async fn download(http: &Client, url: &str, file: &Path, limit_bytes: u64) -> Result<bool> {
    let reply = http.get(url).send().await.map_err(reqwest::Error::without_url).context("cannot fetch the archive")?;
    if matches!(reply.status(), StatusCode::NOT_FOUND | StatusCode::FORBIDDEN | StatusCode::GONE) {
        return Ok(false);
    }
    let reply = reply.error_for_status().map_err(reqwest::Error::without_url)?;
    let mut body = StreamReader::new(reply.bytes_stream().map_err(std::io::Error::other)).take(limit_bytes);
    tokio::io::copy(&mut body, &mut tokio::fs::File::create(file).await?).await?;
    Ok(true)
}
