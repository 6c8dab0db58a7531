//! The queue as a launcher sees it.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use bisectrix_protocol::queue::{Need, QueueView};
use bisectrix_protocol::work::label;

use crate::access::{Admin, WorkerToken};
use crate::db::tasks::Waiting;
use crate::problem::ApiResult;
use crate::scheduler::fleet;
use crate::{App, db};

/// An idle slot takes a task well within this.
const WAITED: Duration = Duration::from_secs(1);
const REMEMBERED: Duration = Duration::from_secs(600);

/// List the kinds of work that wait for a worker
///
/// This takes a worker's token or an admin's.
#[utoipa::path(
    get, path = "/api/v1/queue", tag = "service", operation_id = "read_queue",
    responses((status = 200, body = QueueView, description = "What is needed, and the workers that have joined lately")),
)]
pub async fn read(
    State(app): State<App>,
    worker: ApiResult<WorkerToken>,
    admin: ApiResult<Admin>,
) -> ApiResult<Json<QueueView>> {
    if admin.is_err() {
        app.rate.check(&format!("token:{}", worker?.0))?;
    }
    let mut connection = app.db.acquire().await?;
    let workers = db::queue::joined(&mut connection, REMEMBERED).await?;
    let fleet = app.fleet.get(&mut connection).await?;
    let mut waiting = db::tasks::starved(&mut *connection, WAITED, None).await?;
    for (id, job) in db::queue::unplaced_jobs(&mut connection).await? {
        // A builder is asked for last, since it would only idle until the scarcer worker came.
        let wanted = [fleet::run_needs(&job), vec![label::CPU.to_owned()]];
        let lacking = wanted.into_iter().find(|requires| !fleet.can_do(requires));
        if let Some(requires) = lacking {
            waiting.push(Waiting { job_id: id, requires });
        }
    }

    waiting.sort_unstable();
    let mut needs: Vec<Need> = Vec::new();
    for Waiting { job_id: job, requires } in waiting {
        match needs.iter_mut().find(|need| need.requires == requires) {
            Some(need) => {
                need.count += 1;
                need.newest_job = job;
            }
            None => needs.push(Need { requires, count: 1, newest_job: job }),
        }
    }
    Ok(Json(QueueView { needs, workers }))
}
