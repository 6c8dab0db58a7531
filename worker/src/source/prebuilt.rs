//! Archives of commits that someone else has built already.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use bisectrix_engine::history::History;
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::{Client, StatusCode};
use tokio::io::AsyncReadExt;
use tokio_util::io::StreamReader;

/// A longer history is sampled evenly. A build still tries its own archive first.
const MOST_LOOKUPS: usize = 4096;
const LOOKUPS_AT_ONCE: usize = 16;
const TIME_TO_LOOK: Duration = Duration::from_secs(60);

/// Takes the archive. One that holds a single folder, such as `julia-1a2b3c`, is that folder's contents.
pub const UNPACK: &str = r#"
set -e
mkdir "$PREFIX/.unpacked"
tar -xf "$1" -C "$PREFIX/.unpacked" --no-same-owner
cd "$PREFIX/.unpacked"
top=$(ls -A)
case $top in bin | lib | lib64 | include | share) ;; *) if [ -d "$top" ]; then cd "./$top"; fi ;; esac
find . -mindepth 1 -maxdepth 1 -exec mv -t "$PREFIX" -- {} +
rm -r "$PREFIX/.unpacked"
"#;

pub fn url(template: &str, commit: &str) -> String {
    let whole = template.replace("{commit}", commit);
    (1..=commit.len()).fold(whole, |url, length| url.replace(&format!("{{commit:{length}}}"), &commit[..length]))
}

/// Knowing which commits are prebuilt only saves builds, so a failed look-up counts as a "no".
pub async fn mark_available(http: &Client, template: &str, history: &mut History) {
    let stride = history.revisions.len().div_ceil(MOST_LOOKUPS);
    let sample = stream::iter(history.revisions.iter_mut().rev().step_by(stride));
    let lookups = sample.for_each_concurrent(LOOKUPS_AT_ONCE, |revision| async {
        let reply = http.head(url(template, &revision.id)).send().await;
        revision.prebuilt = reply.is_ok_and(|reply| reply.status().is_success());
    });
    let _ = tokio::time::timeout(TIME_TO_LOOK, lookups).await;
}

/// False if there is no such archive. Object stores answer 403 for one that is missing.
pub async fn download(http: &Client, url: &str, file: &Path, limit_bytes: u64) -> Result<bool> {
    let reply =
        http.get(url).send().await.map_err(reqwest::Error::without_url).context("cannot fetch the prebuilt archive")?;
    if matches!(reply.status(), StatusCode::NOT_FOUND | StatusCode::FORBIDDEN | StatusCode::GONE) {
        return Ok(false);
    }
    let reply = reply.error_for_status().map_err(reqwest::Error::without_url)?;
    let mut body = StreamReader::new(reply.bytes_stream().map_err(std::io::Error::other)).take(limit_bytes);
    tokio::io::copy(&mut body, &mut tokio::fs::File::create(file).await?).await?;
    Ok(true)
}
