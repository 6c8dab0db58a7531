//! What waits for a worker, and which workers have come.

use std::time::Duration;

use bisectrix_engine::job::Job;
use bisectrix_protocol::queue::Joined;
use bisectrix_protocol::work::Hello;
use sqlx::{PgConnection, Result};

use super::{from_json, jobs};

/// Jobs that have been decided on and given no task, as happens until workers could both build and run for them.
pub async fn unplaced_jobs(db: &mut PgConnection) -> Result<Vec<(i64, Job)>> {
    let select = "SELECT id, spec FROM jobs WHERE finished_at IS NULL AND builder IS NULL AND progress IS NOT NULL
                  AND NOT EXISTS (SELECT FROM tasks WHERE job_id = jobs.id AND state IN ('queued', 'leased'))";
    let rows: Vec<(i64, String)> = sqlx::query_as(select).fetch_all(db).await?;
    rows.into_iter().map(|(id, spec)| Ok((id, jobs::assemble(&spec, "{}")?))).collect()
}

pub async fn joined(db: &mut PgConnection, heard_within: Duration) -> Result<Vec<Joined>> {
    let select = "SELECT hello, sickness FROM workers WHERE last_seen > now() - $1 ORDER BY id";
    let worker = |(hello, sickness): (String, Option<String>)| {
        let Hello { name, slots, .. } = from_json(&hello)?;
        Ok(Joined { name, slots: slots.into_iter().map(|slot| slot.labels).collect(), sickness })
    };
    sqlx::query_as(select).bind(heard_within).fetch_all(db).await?.into_iter().map(worker).collect()
}
