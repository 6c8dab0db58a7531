//! Tasks that are done, as the dashboard tells of them.

use std::collections::HashMap;

use bisectrix_engine::task::{Fact, Task};
use chrono::{DateTime, Utc};
use sqlx::{PgPool, Result, query, query_as};

use super::from_json;

pub struct DoneTask {
    pub id: i64,
    pub worker_id: i64,
    pub spec: String,
    pub result: Option<String>,
    pub started_at: DateTime<Utc>,
    pub seconds: f64,
    pub job_id: i64,
    pub title: Option<String>,
    pub repro: Option<String>,
    pub toolchain: String,
    pub is_follow: bool,
    pub private: bool,
    pub owner: String,
    pub issue: Option<String>,
}

/// Up to `most` for each of the workers, the latest to start first.
pub async fn latest(db: &PgPool, workers: &[i64], most: i64) -> Result<Vec<DoneTask>> {
    query_as!(
        DoneTask,
        r#"SELECT done.id AS "id!", worker AS "worker_id!", done.spec AS "spec!", result, done.started_at AS "started_at!",
                seconds AS "seconds!", job_id AS "job_id!", title, repro, toolchain AS "toolchain!",
                is_follow AS "is_follow!", private AS "private!", owner AS "owner!", issue
         FROM unnest($1::bigint[]) AS worker CROSS JOIN LATERAL (
             SELECT id, job_id, spec, result, started_at, seconds FROM tasks
             WHERE worker_id = worker AND state = 'done' AND started_at IS NOT NULL AND seconds IS NOT NULL
             ORDER BY started_at DESC LIMIT $2) AS done
         JOIN jobs ON jobs.id = job_id ORDER BY done.started_at DESC"#,
        workers,
        most
    )
    .fetch_all(db)
    .await
}

/// A job's build tasks with what came of each, by their ids.
pub async fn builds(db: &PgPool, job: i64) -> Result<HashMap<i64, (Task, Fact)>> {
    let rows = query!(
        r#"SELECT id, spec, fact AS "fact!" FROM tasks WHERE job_id = $1 AND kind = 'build' AND fact IS NOT NULL"#,
        job
    )
    .fetch_all(db)
    .await?;
    rows.into_iter().map(|row| Ok((row.id, (from_json(&row.spec)?, from_json(&row.fact)?)))).collect()
}
