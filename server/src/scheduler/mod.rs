//! Drives the engine from Postgres. One decision is made for a job at a time, in one transaction.

pub mod fleet;
pub mod memory;
pub mod upkeep;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use bisectrix_engine::job::Job;
use bisectrix_engine::report::{ErrorKind, Outcome, Report};
use bisectrix_engine::task::Task;
use bisectrix_engine::{Decision, Investigation, Plan, Progress, Situation};
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;
use tokio::task::JoinSet;

use crate::db::decisions::{HeldJob, NewTask, TaskRow};
use crate::signals::{Queued, Signal};
use crate::{App, db, github};
use fleet::Fleet;
use memory::{Engine, Memory};

const DECIDERS: usize = 4;
/// How often a job that waits for a worker looks again, in case it missed the news of one.
const RECHECK_SECONDS: f64 = 10.0;

/// What a job's row says of it between decisions.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Standing {
    pub progress: Progress,
    /// Set while it has no task, because no worker could run what would be built.
    pub waiting_for: Option<String>,
}

pub fn start_deciders(app: &App, loops: &mut JoinSet<()>) {
    let memory = Arc::new(Memory::default());
    for _ in 0..DECIDERS {
        let (app, memory) = (app.clone(), memory.clone());
        loops.spawn(async move {
            loop {
                match decide_next(&app, &memory).await {
                    Ok(true) => continue,
                    Ok(false) => {}
                    Err(error) => tracing::warn!("cannot decide a job's next step: {error:#}"),
                }
                let _ = tokio::time::timeout(Duration::from_secs(1), app.signals.decide.notified()).await;
            }
        });
    }
}

/// Returns whether another job may be due. One that falls due later comes with a signal.
async fn decide_next(app: &App, memory: &Memory) -> Result<bool> {
    let mut tx = app.queue_db.begin().await?;
    let Some(mut held) = db::decisions::hold_next(&mut tx).await? else { return Ok(false) };
    let started = Instant::now();
    match decide(app, memory, &mut tx, &mut held).await {
        Ok(()) => {}
        Err(error) if error.downcast_ref().is_some_and(|error| !matches!(error, sqlx::Error::Decode(_))) => {
            return Err(error);
        }
        // Trying again would fail again, and hold up every other job.
        Err(error) => {
            tracing::error!(job = held.id, "the engine failed: {error:#}");
            let report =
                Report::bare(Outcome::Error, Some(format!("the server could not decide the next step: {error:#}")));
            conclude(app, &mut tx, &held, None, &Report { error: Some(ErrorKind::Infrastructure), ..report }).await?;
        }
    }
    tx.commit().await?;
    app.metrics.decision_seconds.observe(started.elapsed().as_secs_f64());
    Ok(held.has_company)
}

async fn decide(app: &App, memory: &Memory, tx: &mut PgConnection, held: &mut HeldJob) -> Result<()> {
    let engine = memory.recall(tx, held.id).await?;
    let job = engine.investigation.job().clone();
    let fleet = app.fleet.get(tx).await?;
    if held.builder.is_none() {
        (held.builder, held.platform) = fleet.place_for(&job).unzip();
    }
    let tasks = db::decisions::tasks(tx, held.id).await?;
    let in_flight =
        tasks.iter().filter_map(|task| task.spec.as_deref()).map(db::from_json).collect::<Result<Vec<Task>, _>>()?;
    let cached = db::artifacts::revisions(&mut *tx, &held.recipe, held.builder.as_deref()).await?;

    // Slots that other jobs need are not offered to this one.
    let builders = held.builder.as_ref().map_or(0, |builder| fleet.able(std::slice::from_ref(builder)).count());
    let share = builders.div_ceil(fleet.active_jobs.max(1)).clamp(1, app.settings.tasks_per_job);
    let (free, seconds_spent) = (share.saturating_sub(in_flight.len()), held.seconds_spent.unwrap_or(0.0));
    let gpus = fleet.gpus_for_controls(&job, held.platform.as_ref());
    let question = move |investigation: &mut Investigation| {
        investigation.decide(&Situation { in_flight: &in_flight, cached: &cached, gpus: &gpus, free, seconds_spent })
    };
    let (engine, mut decision) = engine.ask(question.clone()).await?;
    if matches!(decision, Decision::Finish(_)) {
        (_, decision) = Engine::load(tx, held.id, true).await?.ask(question).await?;
    }
    match decision {
        Decision::Finish(mut report) => {
            let lack = fleet.lack(&fleet::run_needs(&job)).filter(|_| seconds_spent >= job.budget_seconds);
            report.notes.extend(lack.map(|lack| format!("The job was waiting for {lack} when its budget ran out.")));
            conclude(app, tx, held, Some(&job), &report).await?;
        }
        Decision::Continue(plan) => {
            memory.keep(held.id, engine);
            follow(tx, held, &job, &fleet, &tasks, plan).await?;
        }
    }
    Ok(())
}

async fn follow(
    tx: &mut PgConnection,
    held: &HeldJob,
    job: &Job,
    fleet: &Fleet,
    tasks: &[TaskRow],
    plan: Plan,
) -> sqlx::Result<()> {
    let in_flight = tasks.iter().filter(|task| task.spec.is_some()).enumerate();
    let (dropped, kept): (Vec<_>, Vec<_>) = in_flight.partition(|(at, _)| plan.cancel.contains(at));
    if !dropped.is_empty() {
        db::decisions::drop_tasks(tx, &dropped.iter().map(|(_, task)| task.id).collect::<Vec<_>>()).await?;
    }
    let has_essential = kept.iter().any(|(_, task)| !task.speculative) || plan.start.iter().any(|new| !new.speculative);
    if let Some((_, oldest)) = kept.first().filter(|_| !has_essential) {
        db::decisions::make_essential(tx, oldest.id).await?;
    }

    // A job goes to the back of the queue by as long as its last task took. So jobs share the
    // workers' time, and one job's quick runs do not each wait behind another's hour-long build.
    let last = tasks.iter().max_by_key(|task| task.observation).and_then(|task| task.seconds);
    let delay = Duration::from_secs_f64(last.unwrap_or(0.0));
    let mut standing = Standing { progress: plan.progress, waiting_for: None };
    let mut signals = vec![Signal::JobChanged(held.id)];
    for new in &plan.start {
        let Some(requires) = fleet::requirements(job, &new.task, held.builder.as_ref().zip(held.platform.as_ref()))
        else {
            let lack = fleet.lack(&fleet::run_needs(job));
            standing.waiting_for = lack.or(Some("a worker that can build for the platform of the GPU's worker".into()));
            continue;
        };
        let routing = route(&new.task, requires, fleet, tasks);
        db::decisions::queue(
            tx,
            held.id,
            NewTask { task: &new.task, routing: &routing, speculative: new.speculative, delay },
        )
        .await?;
        signals.push(Signal::Queued(routing));
    }
    let budget_left = (job.budget_seconds - held.seconds_spent.unwrap_or(0.0)).max(0.0);
    // A control is given up when its worker leaves.
    let watches_fleet = standing.waiting_for.is_some() || !job.controls.is_empty();
    let wake_in = if watches_fleet { budget_left.min(RECHECK_SECONDS) } else { budget_left };
    if held.issue.is_some() {
        db::outbox::set_status(tx, held.id, &github::replies::status(&standing)).await?;
    }
    db::decisions::carry_on(tx, held, &db::to_json(&standing)?, wake_in).await?;
    db::signal(tx, &signals).await
}

fn route(task: &Task, requires: Vec<String>, fleet: &Fleet, earlier: &[TaskRow]) -> Queued {
    let same_revision =
        || earlier.iter().filter(|row| row.observation.is_some() && row.revision.as_deref() == task.revision());
    let able: Vec<i64> = fleet.able(&requires).collect();
    let workers = |rows: &mut dyn Iterator<Item = &TaskRow>| {
        let mut workers: Vec<i64> =
            rows.filter_map(|row| row.worker_id).filter(|worker| able.contains(worker)).collect();
        workers.sort_unstable();
        workers.dedup();
        workers.truncate(16);
        workers
    };
    let mut avoids = workers(&mut same_revision().filter(|row| row.faulted && row.kind == task.kind()));
    if able.iter().all(|worker| avoids.contains(worker)) {
        avoids.clear();
    }
    let mut prefers = workers(&mut same_revision().filter(|row| !row.faulted && matches!(task, Task::Run(_))));
    prefers.retain(|worker| !avoids.contains(worker));
    Queued { requires, prefers, avoids }
}

/// The comment is queued in the transaction that finishes the job, so there is never one without the other.
async fn conclude(
    app: &App,
    tx: &mut PgConnection,
    held: &HeldJob,
    job: Option<&Job>,
    report: &Report,
) -> sqlx::Result<()> {
    db::decisions::finish(tx, held.id, report).await?;
    if let Some(issue) = &held.issue {
        let comment =
            github::answer::comment(report, job, &crate::submission::page_url(app, held.id), &app.settings.github);
        db::outbox::set_status(tx, held.id, github::replies::FINISHED).await?;
        db::outbox::add(tx, issue, db::outbox::Kind::Answer(held.id), &comment).await?;
    }
    tracing::info!(job = held.id, outcome = report.outcome.as_str(), "finished a job");
    app.metrics.jobs_finished.get_or_create(&[("outcome", report.outcome.as_str().to_owned())]).inc();
    db::signal(tx, &[Signal::JobChanged(held.id)]).await
}

/// Ends a job now, with the evidence that it has. One that has finished is left as it is.
pub async fn cancel(app: &App, id: i64) -> Result<()> {
    let mut tx = app.db.begin().await?;
    let Some(held) = db::decisions::hold_unfinished(&mut tx, id).await? else { return Ok(()) };
    let seconds_spent = held.seconds_spent.unwrap_or(0.0);
    let (engine, report) =
        Engine::load(&mut tx, id, true).await?.ask(move |engine| engine.cancelled(seconds_spent)).await?;
    let job = engine.investigation.job().clone();
    conclude(app, &mut tx, &held, Some(&job), &report).await?;
    Ok(tx.commit().await?)
}
