//! The index of stored builds. A row is written before its object and deleted after it, so no object is lost track of.

use bisectrix_engine::job::Job;
use bisectrix_engine::toolchain::Toolchain;
use bisectrix_protocol::work::StoredBuild;
use sqlx::{PgExecutor, PgPool, Result, query, query_scalar};

use super::{from_json, storable, to_json};

/// What a stored build is filed under, besides its key.
pub struct BuildOrigin {
    pub recipe: String,
    pub revision: String,
    pub builder: Option<String>,
}

/// A hash of what the toolchain's builds are made from.
pub fn recipe_of(toolchain: &Toolchain) -> String {
    blake3::hash(toolchain.build_inputs().to_string().as_bytes()).to_hex().to_string()
}

pub async fn begin(db: &PgPool, object: &str, key: &str, origin: &BuildOrigin) -> Result<()> {
    query!(
        "INSERT INTO artifacts (object, key, recipe, builder, revision) VALUES ($1, $2, $3, $4, $5)",
        object,
        key,
        origin.recipe,
        origin.builder,
        storable(&origin.revision)
    )
    .execute(db)
    .await?;
    Ok(())
}

pub async fn uploaded(db: &PgPool, object: &str, hash: &str, bytes: u64) -> Result<()> {
    query!("UPDATE artifacts SET hash = $2, bytes = $3, used_at = now() WHERE object = $1", object, hash, bytes as i64)
        .execute(db)
        .await?;
    Ok(())
}

/// A stored build never changes: if the key has one already, this upload is left to be deleted.
pub async fn confirm(db: &PgPool, key: &str, origin: &BuildOrigin, stored: &StoredBuild) -> Result<()> {
    let update = query!(
        "UPDATE artifacts SET description = $5 WHERE object = (
             SELECT object FROM artifacts WHERE key = $1 AND hash = $2 AND recipe = $3 AND revision = $4 LIMIT 1)",
        key,
        stored.hash,
        origin.recipe,
        storable(&origin.revision),
        to_json(stored)?
    );
    match update.execute(db).await {
        Err(sqlx::Error::Database(error)) if error.is_unique_violation() => Ok(()),
        confirmed => confirmed.map(drop),
    }
}

pub struct Artifact {
    /// Its name in the store.
    pub object: String,
    pub build: StoredBuild,
}

pub async fn find(db: &PgPool, key: &str, origin: &BuildOrigin) -> Result<Option<Artifact>> {
    let row = query!(
        r#"UPDATE artifacts SET used_at = now()
         WHERE key = $1 AND description IS NOT NULL AND recipe = $2 AND revision = $3
         RETURNING object, description AS "description!""#,
        key,
        origin.recipe,
        storable(&origin.revision)
    )
    .fetch_optional(db)
    .await?;
    row.map(|row| Ok(Artifact { object: row.object, build: from_json(&row.description)? })).transpose()
}

/// Those of any of the job's layers that need no build.
pub async fn revisions(db: impl PgExecutor<'_>, job: &Job, builder: Option<&str>) -> Result<Vec<String>> {
    let recipes: Vec<String> = job.toolchains().map(|(_, toolchain)| recipe_of(toolchain)).collect();
    query_scalar!(
        "SELECT revision FROM artifacts WHERE recipe = ANY($1) AND builder = $2 AND description IS NOT NULL",
        &recipes,
        builder
    )
    .fetch_all(db)
    .await
}

/// The build is no longer found, and the next sweep deletes its object.
pub async fn mark_for_deletion(db: &PgPool, object: &str) -> Result<()> {
    query!("UPDATE artifacts SET description = NULL, hash = NULL, used_at = '-infinity' WHERE object = $1", object)
        .execute(db)
        .await?;
    Ok(())
}

/// The least recently used builds past the limit, and uploads that came to nothing.
pub async fn surplus(db: &PgPool, limit_bytes: u64) -> Result<Vec<String>> {
    query_scalar!(
        r#"SELECT object AS "object!" FROM (
             SELECT object, sum(bytes) OVER (ORDER BY used_at DESC, object) AS total
             FROM artifacts WHERE description IS NOT NULL
         ) AS ranked WHERE total > $1::bigint
         UNION ALL SELECT object FROM artifacts WHERE description IS NULL
             AND used_at < now() - CASE WHEN hash IS NULL THEN interval '1 day' ELSE interval '15 minutes' END"#,
        limit_bytes as i64
    )
    .fetch_all(db)
    .await
}

pub async fn forget(db: &PgPool, object: &str) -> Result<()> {
    query!("DELETE FROM artifacts WHERE object = $1", object).execute(db).await?;
    Ok(())
}
