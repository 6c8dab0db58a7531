//! Starting, showing and stopping watches.

use std::time::Duration;

use axum::http::StatusCode;
use bisectrix_engine::input::InputError;
use bisectrix_engine::job::Job;
use bisectrix_engine::report::Report;
use bisectrix_engine::spec::WatchState;
use bisectrix_engine::{refuse, watch};
use bisectrix_protocol::watch::{WatchOptions, WatchRequest, WatchView};
use sqlx::PgConnection;

use crate::access::Person;
use crate::db::jobs::{NewJob, Visibility};
use crate::db::watches::WatchRow;
use crate::problem::{ApiError, ApiResult};
use crate::{App, db, scheduler, submission};

const DEFAULT_PERIOD: Duration = Duration::from_secs(3600);
const LONGEST_PERIOD: Duration = Duration::from_secs(366 * 86_400);
const MOST_LISTED: i64 = 200;
const HISTORY_OF_ONE: i64 = 500;
const HISTORY_IN_A_LIST: i64 = 30;

pub fn page_url(app: &App, watch: i64) -> String {
    format!("{}/watches/{watch}", app.settings.url)
}

pub async fn start(app: &App, person: &Person, request: WatchRequest) -> ApiResult<i64> {
    if request.job.test.is_some() {
        return Err(ApiError::invalid("a watch tests each new revision; remove `test`"));
    }
    let accepted = submission::accept(app, person, request.job).await?;
    start_for(app, person, accepted.new_job(person), None, &request.options).await
}

/// With the job's frozen recipe and files, and for its issue.
pub async fn start_from_job(app: &App, person: &Person, id: i64, options: &WatchOptions) -> ApiResult<i64> {
    person.require_submitter()?;
    let row = submission::find_own(app, person, id).await?;
    let job = db::jobs::load(&app.db, id).await?;
    let new = person.new_job(&job, row.issue.as_deref(), row.private);
    start_for(app, person, new, row.parsed_report()?.as_ref(), options).await
}

async fn start_for(
    app: &App,
    person: &Person,
    new: NewJob<'_>,
    earlier: Option<&Report>,
    options: &WatchOptions,
) -> ApiResult<i64> {
    let mut tx = app.db.begin().await?;
    let id = store(app, &mut tx, new, earlier, options, person.is_admin).await?;
    tx.commit().await?;
    Ok(id)
}

/// `earlier` is the report of the job that the watch is made from.
pub async fn store(
    app: &App,
    tx: &mut PgConnection,
    new: NewJob<'_>,
    earlier: Option<&Report>,
    options: &WatchOptions,
    unlimited: bool,
) -> ApiResult<i64> {
    let (job, state) = watch::begin(new.job.clone(), options.branch.as_deref(), earlier)?;
    let every = period(options.every.as_deref(), &job, unlimited)?;
    submission::require_allowed_packages(app, &job)?;
    db::jobs::lock_owner(tx, new.owner).await?;
    let limit = app.settings.watches_per_user;
    if !unlimited && db::watches::count_going_on(tx, new.owner).await? >= limit {
        let detail = format!("the limit is {limit} watches for each user; stop one");
        return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, detail));
    }
    Ok(db::watches::insert(tx, NewJob { job: &job, ..new }, &state, every).await?)
}

/// Each look asks the toolchain's host, which is someone else's unless the repository is a local one.
fn period(text: Option<&str>, job: &Job, unlimited: bool) -> Result<Duration, InputError> {
    let Some(text) = text else { return Ok(DEFAULT_PERIOD) };
    let is_local = job.toolchain.recipe.local_git().is_some();
    let (shortest, words) = if unlimited || is_local { (1, "a second") } else { (60, "a minute") };
    match humantime::parse_duration(text.trim()) {
        Ok(every) if (Duration::from_secs(shortest)..=LONGEST_PERIOD).contains(&every) => Ok(every),
        _ => refuse!("`every` is {text:?}; give a time from {words} to a year with its unit, as \"30m\" or \"1day\""),
    }
}

/// A watch that the reader may not see does not exist for them.
pub async fn find(app: &App, visibility: &Visibility, id: i64) -> ApiResult<WatchRow> {
    db::watches::list(&app.db, visibility, Some(id), 1).await?.pop().ok_or_else(|| ApiError::not_found("watch"))
}

pub async fn view(app: &App, visibility: &Visibility, id: i64) -> ApiResult<WatchView> {
    view_of(app, find(app, visibility, id).await?).await
}

pub async fn view_of(app: &App, row: WatchRow) -> ApiResult<WatchView> {
    views(app, vec![row], HISTORY_OF_ONE).await?.pop().ok_or_else(|| ApiError::not_found("watch"))
}

pub async fn list(app: &App, visibility: &Visibility) -> ApiResult<Vec<WatchView>> {
    views(app, db::watches::list(&app.db, visibility, None, MOST_LISTED).await?, HISTORY_IN_A_LIST).await
}

async fn views(app: &App, rows: Vec<WatchRow>, most_revisions: i64) -> ApiResult<Vec<WatchView>> {
    let ids: Vec<i64> = rows.iter().map(|row| row.id).collect();
    let mut histories = db::watches::histories(&app.db, &ids, most_revisions).await?;
    let view = |row: WatchRow| {
        let history = histories.extract_if(.., |(watch, _)| *watch == row.id).map(|(_, revision)| revision);
        Ok(WatchView {
            id: row.id,
            title: row.title,
            url: page_url(app, row.id),
            toolchain: row.toolchain,
            branch: db::from_json::<WatchState>(&row.state)?.branch,
            every: humantime::format_duration(Duration::from_secs_f64(row.every_seconds)).to_string(),
            issue: row.issue,
            submitter: row.submitter,
            status: serde_json::from_value(row.status.into()).map_err(anyhow::Error::from)?,
            job: row.job_id,
            error: row.error,
            created_at: row.created_at,
            checked_at: row.checked_at,
            stopped_at: row.stopped_at,
            history: history.collect(),
        })
    };
    rows.into_iter().map(view).collect()
}

pub async fn stop_own(app: &App, person: &Person, id: i64) -> ApiResult<()> {
    let watch = find(app, &person.visibility(), id).await?;
    if !person.may_steer(&watch.owner, watch.issue.as_deref()) {
        return Err(ApiError::forbidden("only the watch's submitter, its repository's writers and admins may stop it"));
    }
    Ok(stop(app, id).await?)
}

/// Its history stays, and the job that it was running is cancelled.
pub async fn stop(app: &App, id: i64) -> anyhow::Result<()> {
    match db::watches::stop(&app.db, id).await? {
        Some(job) => scheduler::cancel(app, job).await,
        None => Ok(()),
    }
}
