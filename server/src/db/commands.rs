//! The last command that read each issue, which a reply to the bot's question goes on from.

use bisectrix_engine::report::Report;
use serde_json::{Map, Value};
use sqlx::{PgConnection, PgPool, Result, query};

use super::{from_json, to_json};

#[derive(Debug, Clone)]
pub struct SoFar {
    /// The job keys that it and the commands before it gave.
    pub keys: Map<String, Value>,
    /// The writer who began it.
    pub owner: String,
    /// How often the reporter has replied since.
    pub replies: i32,
}

/// The issue's last command, if it ended in a question.
pub async fn unanswered(db: &PgPool, issue: &str) -> Result<Option<SoFar>> {
    let row = query!(
        r#"SELECT keys, commands.owner, replies, job_id, report AS "report?"
         FROM commands LEFT JOIN jobs ON jobs.id = job_id WHERE commands.issue = lower($1)"#,
        issue
    )
    .fetch_optional(db)
    .await?;
    let Some(row) = row else { return Ok(None) };
    let report: Option<Report> = row.report.as_deref().map(from_json).transpose()?;
    if row.job_id.is_some() && report.is_none_or(|report| report.question().is_none()) {
        return Ok(None);
    }
    Ok(Some(SoFar { keys: from_json(&row.keys)?, owner: row.owner, replies: row.replies }))
}

/// `job` is the one that the command started.
pub async fn remember(tx: &mut PgConnection, issue: &str, so_far: &SoFar, job: Option<i64>) -> Result<()> {
    query!(
        "INSERT INTO commands (issue, keys, owner, replies, job_id) VALUES (lower($1), $2, $3, $4, $5)
         ON CONFLICT (issue) DO UPDATE SET keys = $2, owner = $3, replies = $4, job_id = $5",
        issue,
        to_json(&so_far.keys)?,
        so_far.owner,
        so_far.replies,
        job
    )
    .execute(tx)
    .await?;
    Ok(())
}

pub async fn forget(tx: &mut PgConnection, issue: &str) -> Result<()> {
    query!("DELETE FROM commands WHERE issue = lower($1)", issue).execute(tx).await?;
    Ok(())
}
