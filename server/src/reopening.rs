//! Takes a finished job up again, to go further with it. Its evidence stays, so no search is repeated.

use axum::http::StatusCode;
use bisectrix_engine::job::{Depth, Explain, Job};
use bisectrix_engine::report::{Outcome, Report};
use sqlx::PgConnection;

use crate::problem::{ApiError, ApiResult};
use crate::scheduler::JobStatus;
use crate::signals::Signal;
use crate::{App, db, submission};

pub enum Further {
    Explain(Explain),
    /// From the guilty release into its commits.
    IntoCommits,
}

impl Further {
    pub fn is_possible(&self, report: &Report) -> bool {
        match self {
            Further::Explain(_) => matches!(report.outcome, Outcome::Found | Outcome::NeverWorked),
            Further::IntoCommits => report.can_continue_into_commits(),
        }
    }
}

/// `asker` is the owner whose limit on active jobs applies. An admin has none.
pub async fn reopen(
    app: &App,
    tx: &mut PgConnection,
    id: i64,
    further: &Further,
    asker: Option<&str>,
) -> ApiResult<()> {
    if let Some(owner) = asker {
        submission::require_room(app, db::jobs::lock_owner(tx, owner).await?)?;
    }
    let conflict = |detail| ApiError::new(StatusCode::CONFLICT, detail);
    let report =
        db::jobs::hold_finished(tx, id).await?.ok_or_else(|| conflict("the job has not finished; wait for it"))?;
    let (mut job, mut status): (Job, _) = (db::jobs::load(&mut *tx, id).await?, JobStatus::default());
    match (further, further.is_possible(&report)) {
        (Further::Explain(explain), true) => {
            job.explain.extend(explain.steps()?);
            job.explain.sort();
            job.explain.dedup();
            status.report_so_far = Some(report);
        }
        (Further::IntoCommits, true) => job.depth = Depth::Full,
        (Further::Explain(_), false) => return Err(conflict("the job found no culprit to explain")),
        (Further::IntoCommits, false) => {
            return Err(conflict("the job did not stop at a release that has commits to search"));
        }
    }
    db::jobs::reopen(tx, id, &job, &db::to_json(&status)?).await?;
    Ok(db::signal(tx, &[Signal::JobChanged(id), Signal::Decide]).await?)
}
