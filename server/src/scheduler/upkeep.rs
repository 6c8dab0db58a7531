//! What no request sets off: leases that run out, work that must give way, and retention.

use std::time::{Duration, Instant};

use anyhow::Result;
use bisectrix_engine::task::{Fact, Task};

use super::eviction;
use crate::App;
use crate::db;
use crate::db::tasks::{HEAD_START, Leased, Waiting};

/// A task that has lost this many workers is probably what kills them.
const MOST_LOSSES: i32 = 5;
/// An essential task that has waited this long takes a slot from another job's speculation.
const PATIENCE: Duration = Duration::from_secs(5);
const SWEEP_EVERY: Duration = Duration::from_secs(30);

pub async fn run(app: App) {
    tokio::join!(watch_leases(&app), make_way_for_jobs(&app), sweep_forever(&app), evict_forever(&app));
}

async fn watch_leases(app: &App) {
    // Workers could not renew their leases while the service was away, so they get a full term to.
    let mut up_since = Instant::now();
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let round = async {
            let leased = db::tasks::leased(&app.db).await?;
            if up_since.elapsed() > app.settings.lease {
                end_expired(app, &leased).await?;
            }
            preempt_speculation(app, leased).await
        };
        if let Err(error) = round.await {
            tracing::warn!("cannot look at the leases: {error}");
            up_since = Instant::now();
        }
    }
}

async fn end_expired(app: &App, leased: &[Leased]) -> sqlx::Result<()> {
    for task in leased.iter().filter(|task| task.expired) {
        let ended = if task.losses + 1 < MOST_LOSSES {
            db::tasks::requeue(&app.db, task.fence(), true).await?
        } else {
            let fact = Fact::Abandoned(format!("{MOST_LOSSES} workers in turn stopped answering while they had it"));
            db::tasks::finish(&app.db, task.fence(), db::tasks::Outcome { fact: &fact, seconds: 0.0, last_chunk: None })
                .await?
                .is_some()
        };
        if ended {
            tracing::warn!(task = task.id, job = task.job_id, worker = task.worker_id, "a lease ran out");
            app.metrics.leases_lost.inc();
        }
    }
    Ok(())
}

async fn preempt_speculation(app: &App, mut leased: Vec<Leased>) -> sqlx::Result<()> {
    leased.retain(|task| task.speculative);
    if leased.is_empty() {
        return Ok(());
    }
    let fleet = app.fleet.get(&mut *app.db.acquire().await?).await?;
    for Waiting { job_id: job, requires } in db::tasks::starved(&app.db, PATIENCE, Some(100)).await? {
        let yields = |task: &Leased| task.job_id != job && fleet.could_swap(task.worker_id, &task.requires, &requires);
        if let Some(at) = leased.iter().position(yields) {
            db::tasks::requeue(&app.db, leased.remove(at).fence(), false).await?;
            // Its worker needs a heartbeat to hear of it, and until then the same task still looks starved.
            tokio::time::sleep(PATIENCE / 2).await;
        }
    }
    Ok(())
}

async fn sweep_forever(app: &App) {
    loop {
        if let Err(error) = sweep(app).await {
            tracing::warn!("cannot apply the retention limits: {error:#}");
        }
        tokio::time::sleep(SWEEP_EVERY).await;
    }
}

async fn sweep(app: &App) -> Result<()> {
    app.rate.forget_idle_callers();
    db::tokens::revoke_abandoned(&app.db).await?;
    for watch in db::watches::of_revoked_users(&app.db).await? {
        crate::watches::stop(app, watch).await?;
    }
    db::sessions::expire(&app.db).await?;
    db::github::expire_deliveries(&app.db).await?;
    while db::logs::expire(&app.db, app.settings.log_life).await? > 0 {}
    Ok(())
}

async fn evict_forever(app: &App) {
    loop {
        if let Err(error) = eviction::sweep(app).await {
            tracing::warn!("cannot keep the store to its size: {error:#}");
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
        let _ = tokio::time::timeout(SWEEP_EVERY, app.signals.store_grew.notified()).await;
    }
}

async fn make_way_for_jobs(app: &App) {
    loop {
        let _ = tokio::time::timeout(Duration::from_secs(1), app.signals.task_untaken.notified()).await;
        // An idle slot of another server may be about to take it.
        tokio::time::sleep(3 * HEAD_START).await;
        match preempt_follows(app).await {
            // Their workers need a heartbeat to hear of it, and until then the same tasks still look untaken.
            Ok(true) => tokio::time::sleep(Duration::from_secs(1)).await,
            Ok(false) => {}
            Err(error) => tracing::warn!("cannot look at the follows' builds: {error}"),
        }
    }
}

/// Returns whether any build was taken back.
async fn preempt_follows(app: &App) -> sqlx::Result<bool> {
    if !db::follows::is_any_building(&app.db).await? {
        return Ok(false);
    }
    let (of_follows, of_jobs): (Vec<Leased>, _) =
        db::tasks::leased(&app.db).await?.into_iter().partition(|task| task.is_follow);
    // A measurement waits until its machine is quiet, though it may have a slot of its own.
    let is_quiet = |task: &&Leased| matches!(db::from_json(&task.spec), Ok(Task::Run(run)) if run.quiet);
    let measuring: Vec<i64> = of_jobs.iter().filter(is_quiet).map(|task| task.worker_id).collect();
    let (mut yielding, mut others): (Vec<Leased>, _) =
        of_follows.into_iter().partition(|task| measuring.contains(&task.worker_id));
    let fleet = app.fleet.get(&mut *app.db.acquire().await?).await?;
    for Waiting { requires, .. } in db::tasks::untaken(&app.db).await? {
        let at = others.iter().position(|task| fleet.could_swap(task.worker_id, &task.requires, &requires));
        yielding.extend(at.map(|at| others.remove(at)));
    }
    for task in &yielding {
        db::tasks::requeue(&app.db, task.fence(), false).await?;
    }
    Ok(!yielding.is_empty())
}
