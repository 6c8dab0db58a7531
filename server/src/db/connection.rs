//! What is at the other end of a database's URL.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{PgConnection, PgPool, Row, raw_sql};

pub const TIME_TO_CONNECT: Duration = Duration::from_secs(5);

pub struct Description {
    pub major: u32,
    /// No server has started on it, and nothing has been restored into it.
    pub is_empty: bool,
}

pub fn options(url: &str) -> Result<PgConnectOptions> {
    let options: PgConnectOptions = url.parse().context("DATABASE_URL is not a Postgres URL")?;
    // PgBouncer refuses this parameter, and it only matters for floats that are sent as text.
    Ok(options.extra_float_digits(None))
}

/// Refuses a pooler that shares sessions: signals would be lost behind it, and the migrations' lock left held.
/// These statements are not prepared and set nothing, so they work there and leave no trace.
pub async fn describe(url: &str) -> Result<Description> {
    let pool = PgPoolOptions::new().acquire_timeout(TIME_TO_CONNECT).connect_with(options(url)?).await;
    let pool = pool.context("cannot connect to Postgres; check DATABASE_URL")?;
    ensure!(
        keeps_sessions_apart(&pool).await?,
        "DATABASE_URL leads to a pooler that shares Postgres's sessions, as PgBouncer does in transaction mode; \
         connect to Postgres directly, or set `pool_mode = session`"
    );
    let question = "SELECT current_setting('server_version_num')::int / 10000, to_regclass('_sqlx_migrations') IS NULL";
    let row = raw_sql(question).fetch_one(&pool).await?;
    pool.close().await;
    Ok(Description { major: row.try_get::<i32, _>(0)?.try_into()?, is_empty: row.try_get(1)? })
}

async fn keeps_sessions_apart(pool: &PgPool) -> sqlx::Result<bool> {
    async fn process(connection: &mut PgConnection) -> sqlx::Result<i32> {
        raw_sql("SELECT pg_backend_pid()").fetch_one(connection).await?.try_get(0)
    }
    let (mut one, mut other) = (pool.acquire().await?, pool.acquire().await?);
    // A pooler hands out the session that was freed last, or else each in turn.
    let first = process(&mut one).await?;
    Ok(process(&mut one).await? == first && process(&mut other).await? != first && process(&mut one).await? == first)
}
