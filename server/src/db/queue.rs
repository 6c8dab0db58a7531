//! What waits for a worker, and which workers have come.

use std::time::Duration;

use bisectrix_engine::job::Job;
use bisectrix_protocol::queue::Joined;
use bisectrix_protocol::work::Hello;
use sqlx::{PgConnection, Result, query};

use super::{from_json, jobs};

/// Jobs that have been decided on and given no task, as happens until workers could both build and run for them.
pub async fn unplaced_jobs(db: &mut PgConnection) -> Result<Vec<(i64, Job)>> {
    let rows = query!(
        "SELECT id, spec FROM jobs WHERE finished_at IS NULL AND builder IS NULL AND progress IS NOT NULL
         AND NOT EXISTS (SELECT FROM tasks WHERE job_id = jobs.id AND state IN ('queued', 'leased'))"
    )
    .fetch_all(db)
    .await?;
    rows.into_iter().map(|row| Ok((row.id, jobs::assemble(&row.spec, "{}")?))).collect()
}

pub async fn joined(db: &mut PgConnection, heard_within: Duration) -> Result<Vec<Joined>> {
    let rows = query!(
        "SELECT hello, sickness FROM workers WHERE last_seen > now() - $1::interval ORDER BY id",
        heard_within as _
    )
    .fetch_all(db)
    .await?;
    let mut joined = Vec::new();
    for row in rows {
        let Hello { name, slots, .. } = from_json(&row.hello)?;
        joined.push(Joined {
            name,
            slots: slots.into_iter().map(|slot| slot.labels).collect(),
            sickness: row.sickness,
        });
    }
    Ok(joined)
}
