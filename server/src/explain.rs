//! Takes a finished job up again, to work out more of its diagnosis. Its evidence stays, so no search is repeated.

use axum::http::StatusCode;
use bisectrix_engine::job::{Explain, Job};
use bisectrix_engine::report::{Outcome, Report};
use sqlx::PgConnection;

use crate::problem::{ApiError, ApiResult};
use crate::scheduler::JobStatus;
use crate::signals::Signal;
use crate::{App, db, submission};

pub fn can_be_explained(report: &Report) -> bool {
    matches!(report.outcome, Outcome::Found | Outcome::NeverWorked)
}

/// `asker` is the owner whose limit on active jobs applies. An admin has none.
pub async fn reopen(
    app: &App,
    tx: &mut PgConnection,
    id: i64,
    explain: &Explain,
    asker: Option<&str>,
) -> ApiResult<()> {
    let steps = explain.steps()?;
    if let Some(owner) = asker {
        submission::require_room(app, db::jobs::lock_owner(tx, owner).await?)?;
    }
    let conflict = |detail| ApiError::new(StatusCode::CONFLICT, detail);
    let report =
        db::jobs::hold_finished(tx, id).await?.ok_or_else(|| conflict("the job has not finished; wait for it"))?;
    if !can_be_explained(&report) {
        return Err(conflict("the job found no culprit to explain"));
    }
    let mut job: Job = db::jobs::load(&mut *tx, id).await?;
    job.explain.extend(steps);
    job.explain.sort();
    job.explain.dedup();
    let status = JobStatus { report_so_far: Some(report), ..JobStatus::default() };
    db::jobs::reopen(tx, id, &job, &db::to_json(&status)?).await?;
    Ok(db::signal(tx, &[Signal::JobChanged(id), Signal::Decide]).await?)
}
