//! All of the service's SQL. The compiler checks it against `.sqlx`: after changing a query, run `.ci/prepare-sql`.
//!
//! A statement that changes both a job and its tasks locks the job first, so that none can deadlock.

pub(crate) mod artifacts;
pub(crate) mod commands;
pub mod connection;
pub(crate) mod decisions;
pub(crate) mod done_tasks;
pub(crate) mod follows;
pub(crate) mod github;
pub(crate) mod jobs;
pub(crate) mod logs;
pub(crate) mod outbox;
mod outline;
pub(crate) mod queue;
pub(crate) mod sessions;
pub(crate) mod tasks;
pub mod tokens;
pub(crate) mod watches;
pub(crate) mod workers;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::postgres::PgPoolOptions;
use sqlx::{PgExecutor, PgPool, Result, query, query_as};

use crate::signals::{CHANNEL, Signal};

pub static MIGRATIONS: Migrator = sqlx::migrate!("../migrations");

/// A bitmap scan never marks dead index entries, so each claim would read every task that was ever queued.
const SETTINGS: &str = "SET enable_bitmapscan = off; SET jit = off";
/// Each of the queue's statements has an index. A plan that was cached while a table was small would not use it.
const QUEUE_SETTINGS: &str = "SET enable_bitmapscan = off; SET jit = off; SET enable_seqscan = off";

fn with_settings(options: PgPoolOptions, settings: &'static str) -> PgPoolOptions {
    options.after_connect(move |connection, _| {
        Box::pin(async move { sqlx::raw_sql(settings).execute(connection).await.map(drop) })
    })
}

/// A second pool, for workers and decisions alone.
pub(crate) fn for_the_queue(db: &PgPool) -> PgPool {
    with_settings(db.options().clone(), QUEUE_SETTINGS).connect_lazy_with((*db.connect_options()).clone())
}

/// Connects, and applies the migrations that the database lacks.
pub async fn open(url: &str) -> anyhow::Result<PgPool> {
    connection::describe(url).await?;
    let options = PgPoolOptions::new().max_connections(9).acquire_timeout(connection::TIME_TO_CONNECT);
    // A connection that has just been used is not pinged again.
    let options = options.test_before_acquire(false).before_acquire(|connection, age| {
        Box::pin(async move { Ok(age.idle_for.as_secs() < 1 || sqlx::Connection::ping(connection).await.is_ok()) })
    });
    let options = with_settings(options, SETTINGS);
    let pool = options.connect_lazy_with(connection::options(url)?);
    match MIGRATIONS.run(&pool).await {
        Ok(()) => Ok(pool),
        Err(MigrateError::VersionMissing(_)) => {
            anyhow::bail!("a newer Bisectrix has used this database; upgrade, or restore a backup from before that")
        }
        Err(error) => anyhow::bail!("cannot migrate the database: {error}"),
    }
}

/// Inside a transaction, the signals leave when it commits.
pub(crate) async fn signal(db: impl PgExecutor<'_>, signals: &[Signal]) -> Result<()> {
    let payloads: Vec<String> = signals.iter().map(Signal::payload).collect();
    query!("SELECT pg_notify($1, unnest($2::text[]))", CHANNEL, &payloads).execute(db).await?;
    Ok(())
}

pub(crate) async fn is_up(db: &PgPool) -> Result<()> {
    query!("SELECT 1 AS one").fetch_one(db).await?;
    Ok(())
}

pub(crate) struct Gauge {
    pub name: String,
    pub value: f64,
}

/// For the metrics.
pub(crate) async fn gauges(db: &PgPool) -> Result<Vec<Gauge>> {
    query_as!(
        Gauge,
        r#"WITH connected AS (SELECT * FROM workers WHERE NOT has_left AND last_seen > now() - $1::interval)
         SELECT 'jobs_active' AS "name!", count(*)::float8 AS "value!" FROM jobs
             WHERE finished_at IS NULL AND NOT is_follow AND NOT is_check
         UNION ALL SELECT 'tasks_queued', count(*) FROM tasks WHERE state = 'queued'
         UNION ALL SELECT 'tasks_leased', count(*) FROM tasks WHERE state = 'leased'
         UNION ALL SELECT 'workers_connected', count(*) FROM connected
         UNION ALL SELECT 'workers_sick', count(sickness) FROM connected
         UNION ALL SELECT 'artifact_bytes', coalesce(sum(bytes), 0) FROM artifacts
         UNION ALL SELECT 'comments_pending', count(*) FROM outbox WHERE send_at IS NOT NULL AND comment_id IS NULL
         UNION ALL SELECT 'deliveries_pending', count(*) FROM deliveries WHERE due_at IS NOT NULL"#,
        workers::SILENCE as _
    )
    .fetch_all(db)
    .await
}

/// Whether the same statement may work if it is tried again later.
pub(crate) fn may_pass(error: &sqlx::Error) -> bool {
    /// Postgres's classes for connections, rolled-back transactions, resources, locks, shutdowns and I/O.
    const CLASSES: [&str; 6] = ["08", "40", "53", "55", "57", "58"];
    const READ_ONLY_AFTER_FAILOVER: &str = "25006";
    match error {
        sqlx::Error::Database(error) => error.code().is_some_and(|code| {
            code == READ_ONLY_AFTER_FAILOVER || CLASSES.iter().any(|class| code.starts_with(class))
        }),
        sqlx::Error::Encode(_) | sqlx::Error::Decode(_) | sqlx::Error::ColumnDecode { .. } => false,
        _ => true,
    }
}

pub(crate) fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| sqlx::Error::Encode(error.into()))
}

pub(crate) fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| sqlx::Error::Decode(error.into()))
}

/// Text that Postgres can store.
pub(crate) fn storable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
