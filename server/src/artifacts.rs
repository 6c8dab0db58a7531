//! The store of builds: a folder or an S3 bucket. Archives pass through, and are never held whole.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use axum::body::Body;
use axum::http::StatusCode;
use futures::StreamExt;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientConfigKey, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::io::AsyncWriteExt;

use crate::db::artifacts::BuildOrigin;
use crate::problem::{ApiError, ApiResult};
use crate::{App, db};

/// S3 takes at most 10,000 parts, so this allows a build of 80 GB.
const PART_BYTES: usize = 8 << 20;
const TIME_FOR_A_PROBE: Duration = Duration::from_secs(30);

/// Stores a build that is yet to be confirmed. Returns its object's name and its hash.
pub async fn store_object(app: &App, key: &str, origin: &BuildOrigin, body: Body) -> ApiResult<(String, String)> {
    // Each upload has its own, so that no two write to one object.
    let object = format!("{key}-{:016x}.tar.zst", rand::random::<u64>());
    db::artifacts::begin(&app.queue_db, &object, key, origin).await?;
    let (hash, bytes) = app.store.put(&object, body, app.settings.store_bytes).await?;
    db::artifacts::uploaded(&app.queue_db, &object, &hash, bytes).await?;
    Ok((object, hash))
}

pub struct Store(Arc<dyn ObjectStore>);

impl Store {
    /// A bucket is tried, so that a wrong setting shows now and not when a worker has a build to hand over.
    pub async fn open(place: &str) -> Result<Self> {
        if let Some(rest) = place.strip_prefix("s3://") {
            return Self::in_s3(rest).await.with_context(|| format!("cannot use the store {place}; {}", s3_advice()));
        }
        ensure!(!place.contains("://"), "BISECTRIX_STORE is {place}; give a folder or s3://BUCKET/PREFIX");
        std::fs::create_dir_all(place).with_context(|| format!("cannot create the store {place}"))?;
        Ok(Store(Arc::new(LocalFileSystem::new_with_prefix(place)?)))
    }

    async fn in_s3(place: &str) -> Result<Self> {
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        // The default limit on a whole request, 30 seconds, would cut off any large download.
        let timeout = AmazonS3ConfigKey::Client(ClientConfigKey::Timeout);
        let s3 = AmazonS3Builder::from_env().with_bucket_name(bucket).with_config(timeout, "6h");
        let impatient = s3.clone().with_retry(RetryConfig { max_retries: 2, ..RetryConfig::default() });
        probe(&PrefixStore::new(impatient.build()?, prefix)).await?;
        Ok(Store(Arc::new(PrefixStore::new(s3.build()?, prefix))))
    }

    /// Returns the hash and the size of what was stored.
    pub async fn put(&self, object: &str, body: Body, limit_bytes: u64) -> ApiResult<(String, u64)> {
        let mut writer =
            BufWriter::with_capacity(self.0.clone(), Path::from(object), PART_BYTES).with_max_concurrency(2);
        let (mut hasher, mut chunks) = (blake3::Hasher::new(), body.into_data_stream());
        let copy = async {
            while let Some(chunk) = chunks.next().await {
                let chunk = chunk.map_err(|_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the upload broke off"))?;
                if hasher.update(&chunk).count() > limit_bytes {
                    let detail = format!("the build is larger than the whole store, which is {limit_bytes} bytes");
                    return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
                }
                writer.put(chunk).await?;
            }
            Ok(())
        };
        if let Err(error) = copy.await {
            let _ = writer.abort().await;
            return Err(error);
        }
        writer.shutdown().await.context("cannot store a build")?;
        Ok((hasher.finalize().to_hex().to_string(), hasher.count()))
    }

    pub async fn get(&self, object: &str) -> ApiResult<Body> {
        Ok(Body::from_stream(self.0.get(&Path::from(object)).await?.into_stream()))
    }

    pub async fn delete(&self, object: &str) -> object_store::Result<()> {
        match self.0.delete(&Path::from(object)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            deleted => deleted,
        }
    }
}

async fn probe(store: &impl ObjectStore) -> Result<()> {
    let object = Path::from(format!("probe-{:016x}", rand::random::<u64>()));
    // These errors print their own causes.
    let round_trip = async {
        store.put(&object, "probe".into()).await.map_err(|error| anyhow!("writing failed: {error}"))?;
        store.get(&object).await.map_err(|error| anyhow!("reading failed: {error}"))?;
        if let Err(error) = store.delete(&object).await {
            tracing::warn!("cannot delete from the store, so it will grow past its size: {error}");
        }
        Ok(())
    };
    tokio::time::timeout(TIME_FOR_A_PROBE, round_trip).await.context("it did not answer")?
}

fn s3_advice() -> &'static str {
    let variable = |name| std::env::var(name).unwrap_or_default();
    let is_plain = ["AWS_ENDPOINT", "AWS_ENDPOINT_URL"].into_iter().any(|name| variable(name).starts_with("http://"));
    if is_plain && variable("AWS_ALLOW_HTTP").is_empty() {
        "an http:// endpoint needs AWS_ALLOW_HTTP=true"
    } else if variable("AWS_ACCESS_KEY_ID").is_empty() {
        "AWS_PROFILE and ~/.aws are not read, so set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION, \
         or give this machine a role that may use the bucket"
    } else {
        "check that the bucket exists, that the keys may read and write there, and AWS_REGION and AWS_ENDPOINT"
    }
}
