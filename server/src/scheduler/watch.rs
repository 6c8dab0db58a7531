//! Starts each watch's next job when it is due, and stores what that job has shown.

use std::time::Duration;

use bisectrix_engine::job::Job;
use bisectrix_engine::report::{Outcome, Report, Verdict};
use bisectrix_engine::spec::{ReproStatus, WatchStep};
use bisectrix_engine::watch::{self, Learned};
use sqlx::PgConnection;

use crate::db::jobs::NewJob;
use crate::db::watches::EndOfJob;
use crate::signals::Signal;
use crate::{App, db};

/// For their logs. A search is kept for good, like any job.
const KEPT_CHECKS: i64 = 20;

pub async fn run(app: App) {
    loop {
        match start_next(&app).await {
            Ok(true) => continue,
            Ok(false) => {}
            Err(error) => tracing::warn!("cannot start a watch's next job: {error}"),
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

/// Returns whether one was due.
async fn start_next(app: &App) -> sqlx::Result<bool> {
    let mut tx = app.db.begin().await?;
    let Some(due) = db::watches::hold_due(&mut tx).await? else { return Ok(false) };
    let job = watch::next_job(db::jobs::assemble(&due.spec, &due.contents)?, db::from_json(&due.state)?);
    let (owner, submitter, issue) = (&due.owner, &due.submitter, due.issue.as_deref());
    let new = NewJob { job: &job, owner, submitter, issue, private: due.private, idempotency: None };
    let id = db::jobs::insert(&mut tx, new).await?;
    db::watches::begin_job(&mut tx, due.id, id).await?;
    db::signal(&mut *tx, &[Signal::Decide]).await?;
    tx.commit().await?;
    Ok(true)
}

/// In the transaction that finishes the job `id`, so that a restart neither loses a change nor finds it twice.
pub async fn record(
    tx: &mut PgConnection,
    watch: i64,
    id: i64,
    job: Option<&Job>,
    report: &Report,
) -> sqlx::Result<()> {
    let learned = job.and_then(|job| watch::learn(job, report));
    let ran_nothing = job.and_then(|job| job.watch.as_ref()).is_some_and(|own| own.step == WatchStep::FindNewest);
    let end = EndOfJob {
        state: learned.as_ref().map(|learned| &learned.state),
        status: learned.as_ref().and_then(status),
        error: learned.as_ref().map_or(report.reason.as_deref(), |learned| learned.trouble.as_deref()),
        keeps_error: report.outcome == Outcome::Cancelled || ran_nothing && report.outcome == Outcome::Tested,
        is_due_again: learned.as_ref().is_some_and(|learned| learned.check_again),
    };
    if !db::watches::end_job(tx, watch, id, end).await? {
        return Ok(());
    }
    if let (Some(job), Some(newest)) = (job, learned.and_then(|learned| learned.trial)) {
        if !db::watches::has_history(&mut *tx, watch).await? {
            // The history begins with what the newest revision was first compared with.
            let is_end = |revision: &String| [&job.good, &job.bad].contains(&&Some(revision.clone()));
            let ends =
                report.trials.iter().filter(|trial| trial.revision != newest.revision && is_end(&trial.revision));
            for trial in ends {
                db::watches::add_revision(tx, watch, id, trial, None).await?;
            }
        }
        let change = watch::news(job, report).map(|news| news.describe(report, str::to_owned));
        db::watches::add_revision(tx, watch, id, &newest, change.as_deref()).await?;
    }
    db::watches::delete_checks(tx, watch, ran_nothing.then_some(id), KEPT_CHECKS).await
}

/// The JSON name of its [`bisectrix_protocol::watch::WatchStatus`]. Nothing, if no run has told.
fn status(learned: &Learned) -> Option<&'static str> {
    let trial = learned.trial.as_ref()?;
    match (trial.verdict, &learned.state.repro) {
        (_, Some(ReproStatus::Passing { .. })) if trial.value.is_some() => Some("measuring"),
        (Verdict::Good, _) => Some("passing"),
        (Verdict::Bad, _) => Some("failing"),
        (Verdict::Other | Verdict::Unbuildable, _) => None,
    }
}
