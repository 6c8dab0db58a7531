//! Starting, showing and stopping follows.

use bisectrix_engine::input::InputError;
use bisectrix_engine::job::{Job, JobRequest};
use bisectrix_engine::refuse;
use bisectrix_engine::toolchain::Catalog;
use bisectrix_protocol::follow::{FollowRequest, FollowView};

use crate::problem::{ApiError, ApiResult};
use crate::signals::Signal;
use crate::{App, db};

const MOST_PATHS: usize = 100;
const MOST_FOLLOWS: usize = 100;

/// The toolchains for a new job. One that is followed has no subsets, whose builds would be other than the follow's.
pub async fn catalog(app: &App) -> sqlx::Result<Catalog> {
    let mut catalog = (app.settings.catalog)();
    for (_, request) in db::follows::going_on(&app.db).await? {
        if let Ok(job) = job_of(&request, &catalog) {
            catalog.keep_whole(&job.toolchain);
        }
    }
    Ok(catalog)
}

/// The job that its tasks go with. It has the toolchain as the catalog has it now, as a new job would.
pub fn job_of(request: &FollowRequest, catalog: &Catalog) -> Result<Job, InputError> {
    let FollowRequest { toolchain, contents, .. } = request.clone();
    let job = JobRequest { toolchain, contents, ..JobRequest::default() }.freeze_for_builds(catalog)?;
    let (name, recipe) = (&job.toolchain.name, &job.toolchain.recipe);
    if recipe.library.is_some() {
        refuse!("{name} cannot be followed, since a package is built separately for each job's versions");
    }
    if recipe.git.is_none() {
        refuse!("{name} cannot be followed, since it has no `git` to build commits from");
    }
    Ok(job)
}

fn check(request: &FollowRequest) -> Result<(), InputError> {
    let is_unfit =
        |text: &str| text.is_empty() || text.len() > 300 || text.starts_with('-') || text.contains(char::is_control);
    if is_unfit(&request.since) {
        refuse!("`since` is {:?}; give a revision, or a date as 2026-01-31", request.since);
    }
    if let Some(branch) = request.branch.as_deref().filter(|branch| is_unfit(branch)) {
        refuse!("`branch` is {branch:?}; give a branch's name");
    }
    let is_outside = |path: &str| path.starts_with(['/', ':']) || path.split('/').any(|part| part == "..");
    if let Some(path) = request.paths.iter().find(|path| is_unfit(path) || is_outside(path)) {
        refuse!("`paths` has {path:?}; give files or folders from the top of the repository");
    }
    if request.paths.len() > MOST_PATHS {
        refuse!("`paths` has {} entries; the limit is {MOST_PATHS}", request.paths.len());
    }
    if request.every == Some(0) {
        refuse!("`every` is 0; give 1 to build every commit, or 10 for each tenth");
    }
    Ok(())
}

/// The same request again gives the follow that is going on.
pub async fn start(app: &App, submitter: &str, mut request: FollowRequest) -> ApiResult<FollowView> {
    request
        .branch
        .iter_mut()
        .chain(&mut request.paths)
        .chain([&mut request.since])
        .for_each(|text| *text = text.trim().to_owned());
    check(&request)?;
    let job = job_of(&request, &(app.settings.catalog)())?;
    let going_on = db::follows::going_on(&app.db).await?;
    if let Some((id, _)) = going_on.iter().find(|(_, other)| *other == request) {
        return view(app, *id).await;
    }
    if going_on.len() >= MOST_FOLLOWS {
        return Err(ApiError::invalid(format!("the limit is {MOST_FOLLOWS} follows at once; stop one")));
    }
    let id = db::follows::insert(&app.db, &request, &job, submitter).await?;
    db::signal(&app.db, &[Signal::Decide]).await?;
    view(app, id).await
}

pub async fn view(app: &App, id: i64) -> ApiResult<FollowView> {
    db::follows::views(&app.db, Some(id)).await?.pop().ok_or_else(|| ApiError::not_found("follow"))
}

/// Its builds stay in the store, like those of a job.
pub async fn stop(app: &App, id: i64) -> ApiResult<FollowView> {
    db::follows::stop(&app.db, id).await?;
    view(app, id).await
}
