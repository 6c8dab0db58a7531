//! The index of stored builds. A row is written before its object and deleted after it, so no object is lost track of.

use bisectrix_engine::job::Job;
use bisectrix_engine::task::is_hash;
use bisectrix_engine::toolchain::Toolchain;
use bisectrix_protocol::work::{Chain, Place, StoredBuild};
use sqlx::{PgExecutor, PgPool, Result, query, query_as, query_scalar};

use super::{from_json, storable, to_json};

/// The most differences that lie between a build and one that is whole.
const MOST_DEPTH: i32 = 16;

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
        "UPDATE artifacts SET description = $5, base = $6, series = $7, position = $8, seconds = $9,
             depth = coalesce((SELECT depth + 1 FROM artifacts WHERE key = $6 AND description IS NOT NULL), 0)
         WHERE object = (
             SELECT object FROM artifacts WHERE key = $1 AND hash = $2 AND recipe = $3 AND revision = $4 LIMIT 1)",
        key,
        stored.hash,
        origin.recipe,
        storable(&origin.revision),
        to_json(stored)?,
        stored.base,
        stored.place.as_ref().map(|place| storable(&place.series)),
        stored.place.as_ref().map(|place| place.position),
        (is_hash(&origin.revision) && !stored.built.prebuilt).then_some(stored.built.seconds)
    );
    match update.execute(db).await {
        Err(sqlx::Error::Database(error)) if error.is_unique_violation() => Ok(()),
        confirmed => confirmed.map(drop),
    }
}

pub struct Artifact {
    /// Its name in the store.
    pub object: String,
    pub key: String,
    pub revision: String,
    pub bytes: i64,
    pub build: StoredBuild,
}

/// A build and then its bases, all marked as used. None, if one of them is lost.
pub async fn chain(db: &PgPool, key: &str, recipe: &str) -> Result<Vec<Artifact>> {
    let mut rows = query!(
        r#"WITH RECURSIVE chain AS (
             SELECT object, base, 0 AS step FROM artifacts WHERE key = $1 AND description IS NOT NULL AND recipe = $2
             UNION ALL SELECT artifacts.object, artifacts.base, step + 1 FROM chain JOIN artifacts ON key = chain.base
             WHERE description IS NOT NULL AND recipe = $2 AND step < $3),
         used AS (UPDATE artifacts SET used_at = now() WHERE object IN (
             SELECT object FROM artifacts JOIN chain USING (object) FOR NO KEY UPDATE OF artifacts SKIP LOCKED))
         SELECT object AS "object!", key, revision, bytes, description AS "description!", step AS "step!"
         FROM chain JOIN artifacts USING (object)"#,
        key,
        recipe,
        MOST_DEPTH
    )
    .fetch_all(db)
    .await?;
    rows.sort_by_key(|row| row.step);
    let mut chain = Vec::new();
    for row in rows {
        let build = from_json(&row.description)?;
        chain.push(Artifact { object: row.object, key: row.key, revision: row.revision, bytes: row.bytes, build });
    }
    if let Some(orphan) = chain.last().filter(|last| last.build.base.is_some()) {
        mark_for_deletion(db, &orphan.object).await?;
        chain.clear();
    }
    Ok(chain)
}

/// Nothing, for no artifacts.
pub fn describe(chain: Vec<Artifact>) -> Option<Chain> {
    let whole_bytes = chain.last()?.bytes as u64;
    let mut builds = chain.into_iter().map(|artifact| artifact.build);
    Some(Chain { build: builds.next()?, bases: builds.collect(), whole_bytes })
}

/// The key of the nearest build. Nothing if its chain is full, since a farther base would only grow staler.
pub async fn nearest_base(db: &PgPool, origin: &BuildOrigin, place: &Place) -> Result<Option<String>> {
    let nearest = query!(
        "SELECT key, depth FROM artifacts WHERE recipe = $1 AND builder = $2 AND series = $3 AND description IS NOT NULL
         ORDER BY abs(position::numeric - $4::bigint), depth LIMIT 1",
        origin.recipe,
        origin.builder,
        storable(&place.series),
        place.position
    );
    Ok(nearest.fetch_optional(db).await?.filter(|row| row.depth < MOST_DEPTH).map(|row| row.key))
}

/// Puts a whole archive, which is uploaded already, in the place of a difference. The builds that depend on it stay.
pub async fn replace_with_whole(db: &PgPool, difference: &Artifact, object: &str, whole: &StoredBuild) -> Result<()> {
    let mut tx = db.begin().await?;
    let replaced = query!(
        "UPDATE artifacts SET description = NULL, used_at = now() WHERE object = $1 AND description IS NOT NULL
         RETURNING builder, series, position, seconds",
        difference.object
    );
    let Some(old) = replaced.fetch_optional(&mut *tx).await? else { return Ok(()) };
    query!(
        "UPDATE artifacts SET description = $2, builder = $3, series = $4, position = $5, seconds = $6 WHERE object = $1",
        object,
        to_json(whole)?,
        old.builder,
        old.series,
        old.position,
        old.seconds
    )
    .execute(&mut *tx)
    .await?;
    tx.commit().await
}

#[derive(Clone, Default)]
pub struct Stock {
    /// Those of any of a job's layers that need no build.
    pub revisions: Vec<String>,
    /// The median for a commit of its own toolchain.
    pub usual_seconds: Option<f64>,
}

pub async fn stock(db: impl PgExecutor<'_>, job: &Job, builder: Option<&str>) -> Result<Stock> {
    let recipes: Vec<String> = job.toolchains().map(|(_, toolchain)| recipe_of(toolchain)).collect();
    query_as!(
        Stock,
        r#"SELECT coalesce(array_agg(revision), '{}') AS "revisions!",
                percentile_disc(0.5) WITHIN GROUP (ORDER BY seconds) FILTER (WHERE recipe = $3) AS usual_seconds
         FROM artifacts WHERE recipe = ANY($1) AND builder = $2 AND description IS NOT NULL"#,
        &recipes,
        builder,
        recipes[0]
    )
    .fetch_one(db)
    .await
}

/// The build is no longer found, nor are those that depend on it, and the next sweep deletes their objects.
pub async fn mark_for_deletion(db: &PgPool, object: &str) -> Result<()> {
    query!(
        "WITH RECURSIVE lost AS (
             SELECT object, key, description FROM artifacts WHERE object = $1
             UNION SELECT artifacts.object, artifacts.key, artifacts.description FROM lost JOIN artifacts ON base = lost.key
             WHERE lost.description IS NOT NULL AND artifacts.description IS NOT NULL)
         UPDATE artifacts SET description = NULL, hash = NULL, used_at = '-infinity' WHERE object IN (SELECT object FROM lost)",
        object
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Those that are marked for deletion, and uploads that came to nothing.
pub async fn abandoned(db: &PgPool) -> Result<Vec<String>> {
    query_scalar!(
        "SELECT object FROM artifacts WHERE description IS NULL
         AND used_at < now() - CASE WHEN hash IS NULL THEN interval '1 day' ELSE interval '15 minutes' END"
    )
    .fetch_all(db)
    .await
}

pub async fn total_bytes(db: impl PgExecutor<'_>) -> Result<u64> {
    let total = query_scalar!(
        r#"SELECT coalesce(sum(bytes), 0)::bigint AS "bytes!" FROM artifacts WHERE description IS NOT NULL"#
    );
    Ok(total.fetch_one(db).await? as u64)
}

pub struct Kept {
    pub object: String,
    pub key: String,
    pub base: Option<String>,
    pub bytes: i64,
    pub idle_seconds: f64,
    /// A follow that is going on and has it, and its place among that one's commits.
    pub follow: Option<i64>,
    pub ordinal: Option<i32>,
}

pub async fn all(db: &PgPool) -> Result<Vec<Kept>> {
    query_as!(
        Kept,
        r#"SELECT DISTINCT ON (object) object, key, base, bytes, follows.id AS "follow?", ordinal AS "ordinal?",
                extract(epoch FROM now() - used_at)::float8 AS "idle_seconds!"
         FROM artifacts LEFT JOIN (follows JOIN jobs ON jobs.id = job_id JOIN followed_commits ON follow_id = follows.id)
             ON stopped_at IS NULL AND jobs.recipe = artifacts.recipe AND jobs.builder = artifacts.builder
             AND followed_commits.revision = artifacts.revision
         WHERE description IS NOT NULL ORDER BY object, follows.id"#
    )
    .fetch_all(db)
    .await
}

pub async fn forget(db: &PgPool, object: &str) -> Result<()> {
    query!("DELETE FROM artifacts WHERE object = $1", object).execute(db).await?;
    Ok(())
}
