//! The index of stored builds. A row is written before its object and deleted after it, so no object is lost track of.

use bisectrix_engine::toolchain::Toolchain;
use bisectrix_protocol::work::StoredBuild;
use sqlx::{PgExecutor, PgPool, Result};

use super::{from_json, to_json};

/// What a stored build is filed under, besides its key.
pub struct Shelf {
    pub recipe: String,
    pub revision: String,
    pub builder: Option<String>,
}

/// A hash of what the toolchain's builds are made from.
pub fn recipe_of(toolchain: &Toolchain) -> String {
    blake3::hash(toolchain.build_inputs().to_string().as_bytes()).to_hex().to_string()
}

pub async fn begin(db: &PgPool, object: &str, key: &str, shelf: &Shelf) -> Result<()> {
    let insert = "INSERT INTO artifacts (object, key, recipe, builder, revision) VALUES ($1, $2, $3, $4, $5)";
    sqlx::query(insert)
        .bind(object)
        .bind(key)
        .bind(&shelf.recipe)
        .bind(&shelf.builder)
        .bind(&shelf.revision)
        .execute(db)
        .await
        .map(drop)
}

pub async fn uploaded(db: &PgPool, object: &str, hash: &str, bytes: u64) -> Result<()> {
    let update = "UPDATE artifacts SET hash = $2, bytes = $3, used_at = now() WHERE object = $1";
    sqlx::query(update).bind(object).bind(hash).bind(bytes as i64).execute(db).await.map(drop)
}

/// A stored build never changes: if the key has one already, this upload is left to be deleted.
pub async fn confirm(db: &PgPool, key: &str, shelf: &Shelf, stored: &StoredBuild) -> Result<()> {
    let update = "UPDATE artifacts SET description = $5 WHERE object = (
                      SELECT object FROM artifacts WHERE key = $1 AND hash = $2 AND recipe = $3 AND revision = $4 LIMIT 1)";
    let query = sqlx::query(update).bind(key).bind(&stored.hash).bind(&shelf.recipe).bind(&shelf.revision);
    match query.bind(to_json(stored)?).execute(db).await {
        Err(sqlx::Error::Database(error)) if error.is_unique_violation() => Ok(()),
        confirmed => confirmed.map(drop),
    }
}

/// The build's object and its description, if it is on this shelf.
pub async fn find(db: &PgPool, key: &str, shelf: &Shelf) -> Result<Option<(String, StoredBuild)>> {
    let update = "UPDATE artifacts SET used_at = now()
                  WHERE key = $1 AND description IS NOT NULL AND recipe = $2 AND revision = $3 RETURNING object, description";
    let row: Option<(String, String)> =
        sqlx::query_as(update).bind(key).bind(&shelf.recipe).bind(&shelf.revision).fetch_optional(db).await?;
    row.map(|(object, description)| Ok((object, from_json(&description)?))).transpose()
}

pub async fn revisions(db: impl PgExecutor<'_>, recipe: &str, builder: Option<&str>) -> Result<Vec<String>> {
    let select = "SELECT revision FROM artifacts WHERE recipe = $1 AND builder = $2 AND description IS NOT NULL";
    sqlx::query_scalar(select).bind(recipe).bind(builder).fetch_all(db).await
}

pub async fn condemn(db: &PgPool, object: &str) -> Result<()> {
    let update = "UPDATE artifacts SET description = NULL, hash = NULL, used_at = '-infinity' WHERE object = $1";
    sqlx::query(update).bind(object).execute(db).await.map(drop)
}

/// The least recently used builds past the limit, and uploads that came to nothing.
pub async fn surplus(db: &PgPool, limit_bytes: u64) -> Result<Vec<String>> {
    let select = "SELECT object FROM (
                      SELECT object, sum(bytes) OVER (ORDER BY used_at DESC, object) AS total FROM artifacts WHERE description IS NOT NULL
                  ) AS ranked WHERE total > $1
                  UNION ALL SELECT object FROM artifacts WHERE description IS NULL
                      AND used_at < now() - CASE WHEN hash IS NULL THEN interval '1 day' ELSE interval '15 minutes' END";
    sqlx::query_scalar(select).bind(limit_bytes as i64).fetch_all(db).await
}

pub async fn forget(db: &PgPool, object: &str) -> Result<()> {
    sqlx::query("DELETE FROM artifacts WHERE object = $1").bind(object).execute(db).await.map(drop)
}
