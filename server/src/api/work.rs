//! The server's side of the worker protocol.

use std::time::Duration;

use axum::body::{Bytes, HttpBody};
use axum::extract::{DefaultBodyLimit, FromRequest, FromRequestParts, Path, Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use bisectrix_protocol::capability;
use bisectrix_protocol::work::{Claim, Finish, Heartbeat, Hello, MOST_BYTES_IN_A_CHUNK, Status, VERSION, Welcome};
use serde::Deserialize;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use super::{json_body, transfer};
use crate::access::WorkerToken;
use crate::db::tasks::{Claimed, Fence, Finished};
use crate::db::workers::CheckedIn;
use crate::problem::{ApiError, ApiResult};
use crate::scheduler::turns;
use crate::signals::Signal;
use crate::{App, db};

const LONG_POLL: Duration = Duration::from_secs(20);
/// An idle slot looks for itself this often, in case a signal went astray.
const LOOK_AGAIN: Duration = Duration::from_secs(2);
/// Room for the longest history that a worker lists.
const MOST_FACT_BYTES: usize = 256 << 20;

const TIME_TO_SEND_A_FACT: Duration = Duration::from_secs(300);
const TIME_TO_DECIDE: Duration = Duration::from_secs(2);

pub fn router() -> Router<App> {
    let lease = Router::new()
        .route("/heartbeat", post(heartbeat).layer(DefaultBodyLimit::max(1 << 20)))
        .route("/log/{chunk}", put(log).layer(DefaultBodyLimit::max(MOST_BYTES_IN_A_CHUNK)))
        .route("/finish", post(finish).layer(DefaultBodyLimit::max(MOST_FACT_BYTES)))
        .route("/release", post(release))
        .route("/builds/{key}", get(transfer::describe).put(transfer::confirm).delete(transfer::mark_for_deletion))
        .route("/builds/{key}/base", post(transfer::offer_base))
        .route("/builds/{key}/archive", get(transfer::download).put(transfer::upload));
    Router::new()
        .route("/hello", post(hello).layer(DefaultBodyLimit::max(1 << 20)))
        .route("/{worker}/claim", post(claim))
        .route("/{worker}/status", post(status))
        .nest("/leases/{task}/{attempt}", lease)
}

impl FromRequestParts<App> for Fence {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> ApiResult<Self> {
        #[derive(Deserialize)]
        struct Lease {
            task: i64,
            attempt: i32,
        }
        let WorkerToken(token) = WorkerToken::from_request_parts(parts, app).await?;
        let Path(Lease { task, attempt }) =
            Path::from_request_parts(parts, app).await.map_err(|_| ApiError::not_found("lease"))?;
        Ok(Fence { task, attempt, token })
    }
}

pub fn lease_is_over() -> ApiError {
    ApiError::new(
        StatusCode::CONFLICT,
        "the lease is over: the task was cancelled, finished or given to another worker",
    )
}

fn held(lease_held: bool) -> ApiResult<StatusCode> {
    if lease_held { Ok(StatusCode::NO_CONTENT) } else { Err(lease_is_over()) }
}

async fn fleet_grew(app: &App) -> sqlx::Result<()> {
    app.fleet.invalidate();
    db::decisions::wake_idle_jobs(&app.queue_db).await?;
    db::signal(&app.queue_db, &[Signal::FleetChanged]).await
}

async fn hello(State(app): State<App>, WorkerToken(token): WorkerToken, body: Bytes) -> ApiResult<Json<Welcome>> {
    // The version is read alone first, since the rest may have any form in another version.
    #[derive(Deserialize)]
    struct Speaks {
        protocol: u32,
    }
    let Speaks { protocol } = json_body(&body)?;
    if protocol != VERSION {
        let older = if protocol > VERSION { "server" } else { "worker" };
        let detail = format!(
            "the worker speaks protocol {protocol}, and this server (Bisectrix {}) speaks protocol {VERSION}; upgrade the {older}",
            env!("CARGO_PKG_VERSION")
        );
        return Err(ApiError::new(StatusCode::BAD_REQUEST, detail));
    }
    let hello: Hello = json_body(&body)?;
    let labels = hello.slots.iter().flat_map(|slot| &slot.labels);
    if labels.chain([&hello.name, &hello.instance]).any(|text| text.len() > 500 || text.contains(char::is_control)) {
        return Err(ApiError::invalid("a worker's name and labels are each up to 500 printable characters"));
    }
    let worker = db::workers::register(&app.queue_db, token, &hello).await?;
    tracing::info!(worker, name = hello.name, "a worker joined");
    fleet_grew(&app).await?;
    Ok(Json(Welcome { worker, lease_seconds: app.settings.lease.as_secs_f64() }))
}

async fn claim(
    State(app): State<App>,
    WorkerToken(token): WorkerToken,
    Path(worker): Path<i64>,
    Json(claim): Json<Claim>,
) -> ApiResult<Response> {
    let CheckedIn { hello, has_returned } = db::workers::check_in(&app.queue_db, worker, token, claim.usage)
        .await?
        .ok_or_else(|| ApiError::not_found("worker"))?;
    if has_returned {
        fleet_grew(&app).await?;
    }
    let labels = &hello.slots.get(claim.slot).ok_or_else(|| ApiError::not_found("slot"))?.labels;
    let (mut waiting, deadline) = (app.signals.wait_for_task(worker, labels), Instant::now() + LONG_POLL);
    while Instant::now() < deadline {
        if let Some(Claimed { mut lease, seconds_in_queue }) =
            db::tasks::claim(&app.queue_db, worker, labels, app.settings.lease).await?
        {
            app.metrics.queue_seconds.observe(seconds_in_queue);
            capability::restrict(&mut lease.job, labels);
            return Ok(Json(lease).into_response());
        }
        if app.stopping.run_until_cancelled(timeout(LOOK_AGAIN, waiting.woken.recv())).await.is_none() {
            return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "the server is stopping"));
        }
    }
    Ok(StatusCode::NO_CONTENT.into_response())
}

async fn status(
    State(app): State<App>,
    WorkerToken(token): WorkerToken,
    Path(worker): Path<i64>,
    Json(status): Json<Status>,
) -> ApiResult<StatusCode> {
    if !db::workers::set_status(&app.queue_db, worker, token, &status).await? {
        return Err(ApiError::not_found("worker"));
    }
    // A lease may have been granted just as the worker stopped listening for one.
    if status.leaving {
        for lease in db::tasks::leased(&app.queue_db).await?.iter().filter(|lease| lease.worker_id == worker) {
            db::tasks::requeue(&app.queue_db, lease.fence(), false).await?;
        }
    }
    db::signal(&app.queue_db, &[Signal::FleetChanged]).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn heartbeat(State(app): State<App>, fence: Fence, body: Bytes) -> ApiResult<StatusCode> {
    // An older worker sends no body, and none is worth losing a lease over.
    let Heartbeat { usage } = serde_json::from_slice(&body).unwrap_or_default();
    held(db::tasks::heartbeat(&app.queue_db, fence, app.settings.lease, usage).await?)
}

async fn log(
    State(app): State<App>,
    fence: Fence,
    Path((_, _, chunk)): Path<(i64, i32, i32)>,
    bytes: Bytes,
) -> ApiResult<StatusCode> {
    held(db::logs::append(&app.queue_db, fence, chunk, &bytes).await?)
}

async fn finish(State(app): State<App>, fence: Fence, request: Request) -> ApiResult<StatusCode> {
    // A wave of new jobs brings a wave of histories, and each is held several times over while it is stored.
    static LARGE_FACTS: Semaphore = Semaphore::const_new(4);
    let is_large = request.body().size_hint().upper().is_none_or(|bytes| bytes > 100_000);
    let turn = if is_large { LARGE_FACTS.acquire().await.ok() } else { None };
    let body = timeout(TIME_TO_SEND_A_FACT, Json::<Finish>::from_request(request, &app)).await;
    let body = body.map_err(|_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the result took too long to arrive"))?;
    let Json(finish) = body.map_err(|refusal| ApiError::new(refusal.status(), refusal.body_text()))?;
    let last_chunk = finish.last_chunk.as_ref().map(|(number, text)| (*number, text.as_bytes()));
    if !(0.0..1e8).contains(&finish.seconds) || last_chunk.is_some_and(|(_, bytes)| bytes.len() > MOST_BYTES_IN_A_CHUNK)
    {
        return Err(ApiError::invalid("the task's time or its last chunk of log is out of range"));
    }
    let mut changes = app.signals.jobs.subscribe();
    let finished = db::tasks::finish(
        &app.queue_db,
        fence,
        db::tasks::Outcome { fact: &finish.fact, seconds: finish.seconds, last_chunk },
    )
    .await?;
    let Finished { job_id, kind, do_others_wait } = finished.ok_or_else(lease_is_over)?;
    app.metrics.tasks_finished.get_or_create(&[("kind", kind)]).inc();
    // The slot would take another job's long build a moment before this job's next short task is queued.
    if do_others_wait && finish.seconds < turns::SECONDS_IN_A_TURN {
        drop((turn, finish));
        let _ = timeout(TIME_TO_DECIDE, async { while changes.recv().await.is_ok_and(|job| job != job_id) {} }).await;
    }
    Ok(StatusCode::NO_CONTENT)
}

async fn release(State(app): State<App>, fence: Fence) -> ApiResult<StatusCode> {
    held(db::tasks::requeue(&app.queue_db, fence, false).await?)
}
