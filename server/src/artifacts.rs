//! The store of builds: a folder or an S3 bucket. Archives pass through, and are never held whole.

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::body::Body;
use axum::http::StatusCode;
use futures::StreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientConfigKey, ObjectStore, ObjectStoreExt};
use tokio::io::AsyncWriteExt;

use crate::problem::{ApiError, ApiResult};

/// S3 takes at most 10,000 parts, so this allows a build of 80 GB.
const PART_BYTES: usize = 8 << 20;

pub struct Store(Arc<dyn ObjectStore>);

impl Store {
    pub fn open(place: &str) -> Result<Self> {
        if let Some(rest) = place.strip_prefix("s3://") {
            let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
            // The default limit on a whole request, 30 seconds, would cut off any large download.
            let timeout = object_store::aws::AmazonS3ConfigKey::Client(ClientConfigKey::Timeout);
            let s3 = AmazonS3Builder::from_env().with_bucket_name(bucket).with_config(timeout, "6h").build();
            return Ok(Store(Arc::new(PrefixStore::new(
                s3.context("cannot use the S3 store; check the AWS_* variables")?,
                prefix,
            ))));
        }
        anyhow::ensure!(!place.contains("://"), "BISECTRIX_STORE is {place}; give a folder or s3://BUCKET/PREFIX");
        std::fs::create_dir_all(place).with_context(|| format!("cannot create the store {place}"))?;
        Ok(Store(Arc::new(LocalFileSystem::new_with_prefix(place)?)))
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
