//! Stores a difference whole, for a worker of a release that cannot apply one. No file of the build is unpacked.

use std::io::{self, Seek};

use anyhow::Context;
use axum::body::Body;
use axum::http::StatusCode;
use bisectrix_archive::Tar;
use bisectrix_protocol::work::StoredBuild;
use futures::TryStreamExt;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio_util::io::{ReaderStream, StreamReader};

use crate::artifacts::store_object;
use crate::db::artifacts::{Artifact, BuildOrigin};
use crate::problem::ApiResult;
use crate::{App, db};

/// If the build or one of its bases is damaged, it is forgotten instead.
pub async fn store(app: App, key: String, recipe: String) -> ApiResult<()> {
    // Each takes twice a build's size in temporary files.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());
    let _turn = ONE_AT_A_TIME.lock().await;
    let chain = db::artifacts::chain(&app.queue_db, &key, &recipe).await?;
    let [difference, _, ..] = &chain[..] else { return Ok(()) };
    let mut tar = None;
    for link in chain.iter().rev() {
        tar = restore(&app, link, tar).await?;
        if tar.is_none() {
            return Ok(db::artifacts::mark_for_deletion(&app.queue_db, &link.object).await?);
        }
    }
    let tar = tar.context("the chain is empty")?;
    let compress = move || {
        let mut file = tempfile::tempfile()?;
        tar.compress(&file).and_then(|()| file.rewind()).map(|()| file)
    };
    let file = spawn_blocking(compress).await.context("cannot compress a build")?.context("cannot compress a build")?;

    let origin = BuildOrigin { recipe, revision: difference.revision.clone(), builder: None };
    let body = Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), 1 << 18));
    let (object, hash) = store_object(&app, &difference.key, &origin, body).await?;
    let whole = StoredBuild { hash, base: None, ..difference.build.clone() };
    Ok(db::artifacts::replace_with_whole(&app.queue_db, difference, &object, &whole).await?)
}

/// Nothing, if it is lost or damaged.
async fn restore(app: &App, link: &Artifact, base: Option<Tar>) -> ApiResult<Option<Tar>> {
    let body = match app.store.get(&link.object).await {
        Err(error) if error.status == StatusCode::NOT_FOUND => return Ok(None),
        body => body?.into_data_stream().map_err(io::Error::other),
    };
    let limit_bytes = app.settings.store_bytes.max(100 << 30);
    let restored = async {
        let mut stored = tokio::fs::File::from_std(tempfile::tempfile()?);
        tokio::io::copy_buf(&mut StreamReader::new(body), &mut stored).await?;
        let (mut stored, file) = (stored.into_std().await, tempfile::tempfile()?);
        stored.rewind()?;
        match spawn_blocking(move || Tar::restore(stored, base.as_ref(), limit_bytes, file)).await? {
            Err(error) if error.raw_os_error().is_some() => Err(error),
            tar => Ok(tar.ok()),
        }
    };
    let tar = restored.await.context("cannot make a build whole")?;
    Ok(tar.filter(|tar| link.build.tar_hash.as_ref() == Some(&tar.hash)))
}
