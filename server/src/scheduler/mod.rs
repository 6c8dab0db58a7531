//! Drives the engine from Postgres. One decision is made for a job at a time, in one transaction.

pub mod eviction;
pub mod fleet;
mod follow;
pub mod memory;
pub mod turns;
pub mod upkeep;
pub mod watch;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use bisectrix_engine::job::Job;
use bisectrix_engine::report::{ErrorKind, Outcome, Report};
use bisectrix_engine::task::Task;
use bisectrix_engine::watch::{News, news};
use bisectrix_engine::{Decision, Investigation, Plan, Progress, Situation};
use bisectrix_protocol::capability::Capability;
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;
use tokio::task::JoinSet;

use crate::db::artifacts::Stock;
use crate::db::decisions::{HeldJob, NewTask, TaskRow};
use crate::signals::{Queued, Signal};
use crate::{App, db, github};
use fleet::{Fleet, Placement};
use memory::{Engine, Memory};

const DECIDERS: usize = 4;
/// How often a job that waits for a worker looks again, in case it missed the news of one.
const RECHECK_SECONDS: f64 = 10.0;
const PAUSE_AFTER_AN_ERROR: Duration = Duration::from_secs(5);

/// What a job's row says of it between decisions.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct JobStatus {
    pub progress: Progress,
    /// Set while it has no task, because no worker could run what would be built.
    pub waiting_for: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report_so_far: Option<Report>,
}

pub fn start_deciders(app: &App, loops: &mut JoinSet<()>) {
    let memory = Arc::new(Memory::new());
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
    let decided = match held.is_follow {
        true => follow::decide(app, &mut tx, &held).await,
        false => decide(app, memory, &mut tx, &mut held).await,
    };
    let decided = match decided {
        Ok(()) => tx.commit().await.map_err(Into::into),
        Err(error) => {
            tx.rollback().await?;
            Err(error)
        }
    };
    match decided {
        Ok(()) => app.metrics.decision_seconds.observe(started.elapsed().as_secs_f64()),
        Err(error) => {
            memory.forget(held.id);
            set_aside(app, &held, error).await?;
        }
    }
    Ok(held.is_another_due)
}

/// A job whose decision failed is still the one that has waited longest, and every decider would pick it again at
/// once. So it is postponed, and ended unless the error may pass.
async fn set_aside(app: &App, held: &HeldJob, error: anyhow::Error) -> Result<()> {
    let job = held.id;
    tracing::error!(job, "cannot decide the job's next step: {error:#}");
    db::decisions::postpone(&app.queue_db, job, PAUSE_AFTER_AN_ERROR).await?;
    if held.is_follow || error.downcast_ref().is_some_and(db::may_pass) {
        return Ok(());
    }
    let mut tx = app.queue_db.begin().await?;
    if let Some(held) = db::decisions::hold_unfinished(&mut tx, job).await? {
        let reason = format!("the server could not decide the next step: {error:#}");
        let stored = db::decisions::progress(&mut tx, job).await?;
        let report = match stored.and_then(|stored| db::from_json::<JobStatus>(&stored).ok()?.report_so_far) {
            Some(answer) => Report { notes: [&answer.notes[..], &[format!("Later, {reason}")]].concat(), ..answer },
            None => Report { error: Some(ErrorKind::Infrastructure), ..Report::bare(Outcome::Error, Some(reason)) },
        };
        conclude(app, &mut tx, &held, None, &report).await?;
    }
    Ok(tx.commit().await?)
}

async fn decide(app: &App, memory: &Memory, tx: &mut PgConnection, held: &mut HeldJob) -> Result<()> {
    let engine = memory.recall(tx, held).await?;
    let job = engine.investigation.job().clone();
    let fleet = app.fleet.get(tx).await?;
    if held.builder.is_none()
        && let Some(placement) = fleet.place_for(&job, &[])
    {
        held.builder = Some(placement.builder);
        held.platform = Some(placement.platform);
    }
    let tasks = db::decisions::tasks(tx, held.id).await?;
    let in_flight =
        tasks.iter().filter_map(|task| task.spec.as_deref()).map(db::from_json).collect::<Result<Vec<Task>, _>>()?;
    let Stock { revisions: cached, usual_seconds } =
        db::artifacts::stock(&mut *tx, &job, held.builder.as_deref()).await?;

    // Slots that other jobs need are not offered to this one.
    let builders = held.builder.as_ref().map_or(0, |builder| fleet.able(std::slice::from_ref(builder)).count());
    let share = builders.div_ceil(fleet.active_jobs.max(1)).clamp(1, app.settings.tasks_per_job);
    let (free, seconds_spent) = (share.saturating_sub(in_flight.len()), held.seconds_spent.unwrap_or(0.0));
    let gpus = fleet.gpus_for_controls(&job, held.platform.as_ref());
    let (run_needs, builder) = (fleet::run_needs(&job), Vec::from_iter(held.builder.clone()));
    let lacks_explainer = fleet.is_too_old(&run_needs, Capability::Diagnosis);
    let lacks_ranker = [&run_needs, &builder].iter().any(|needs| fleet.is_too_old(needs, Capability::Ranking));
    let question = move |investigation: &mut Investigation| {
        investigation.decide(&Situation {
            in_flight: &in_flight,
            cached: &cached,
            gpus: &gpus,
            free,
            seconds_spent,
            lacks_explainer,
            lacks_ranker,
            usual_build_seconds: usual_seconds,
        })
    };
    let (engine, mut decision) = engine.ask(question.clone()).await?;
    if matches!(decision, Decision::Finish(_)) {
        // Decisions read histories without subjects and authors, which the report needs.
        (_, decision) = Engine::load(tx, held.id, true).await?.ask(question).await?;
    }
    match decision {
        Decision::Finish(mut report) => {
            memory.forget(held.id);
            if seconds_spent >= job.budget_seconds
                && let Some(lack) = fleet.lack(&run_needs)
            {
                report.notes.push(format!("The job was waiting for {lack} when its budget ran out."));
            }
            conclude(app, tx, held, Some(&job), &report).await?;
        }
        Decision::Continue(Plan { next_job: Some(next), .. }) => {
            memory.forget(held.id);
            db::decisions::restart_with(tx, held.id, &next).await?;
            db::signal(tx, &[Signal::JobChanged(held.id), Signal::Decide]).await?;
        }
        Decision::Continue(plan) => {
            memory.keep(held.id, engine);
            let report_so_far = show_answer(app, tx, held, &job, &plan.progress).await?;
            carry_out(tx, held, &job, &fleet, &tasks, plan, report_so_far).await?;
        }
    }
    Ok(())
}

/// Posts the answer once it stands, and edits it after each step of its diagnosis.
async fn show_answer(
    app: &App,
    tx: &mut PgConnection,
    held: &HeldJob,
    job: &Job,
    progress: &Progress,
) -> Result<Option<Report>> {
    if progress.steps_explained.is_none() {
        return Ok(None);
    }
    let stored: Option<JobStatus> =
        db::decisions::progress(tx, held.id).await?.as_deref().map(db::from_json).transpose()?;
    if let Some(unchanged) = stored.filter(|stored| stored.progress.steps_explained == progress.steps_explained) {
        return Ok(unchanged.report_so_far);
    }
    let seconds_spent = held.seconds_spent.unwrap_or(0.0);
    let (_, report) =
        Engine::load(tx, held.id, true).await?.ask(move |engine| engine.report_so_far(seconds_spent)).await?;
    post_answer(app, tx, held, Some(job), &report, Some(github::replies::EXPLAINING)).await?;
    Ok(Some(*report))
}

async fn post_answer(
    app: &App,
    tx: &mut PgConnection,
    held: &HeldJob,
    job: Option<&Job>,
    report: &Report,
    status: Option<&str>,
) -> sqlx::Result<()> {
    let Some(issue) = &held.issue else { return Ok(()) };
    // A watch speaks only of a change, and of none that another job has told the issue of.
    let news = job.and_then(|job| news(job, report));
    if held.watch_id.is_some() && news.is_none() {
        return Ok(());
    }
    let culprit = report.culprit().filter(|_| !matches!(news, Some(News::Rewritten { .. })));
    let is_told = db::outbox::claim_culprit(tx, held.id, issue, culprit.as_deref()).await?;
    if held.watch_id.is_some() && is_told {
        return Ok(());
    }
    let posted = github::answer::Posted { id: held.id, issue, is_private: held.private, job };
    let comment = posted.comment(app, tx, report).await?;
    db::outbox::set_answer(tx, held.id, issue, &comment, status).await
}

async fn carry_out(
    tx: &mut PgConnection,
    held: &HeldJob,
    job: &Job,
    fleet: &Fleet,
    tasks: &[TaskRow],
    plan: Plan,
    report_so_far: Option<Report>,
) -> sqlx::Result<()> {
    let in_flight = tasks.iter().filter(|task| task.spec.is_some()).enumerate();
    let (dropped, kept): (Vec<_>, Vec<_>) = in_flight.partition(|(at, _)| plan.cancel.contains(at));
    if !dropped.is_empty() {
        db::decisions::drop_tasks(tx, &dropped.iter().map(|(_, task)| task.id).collect::<Vec<_>>()).await?;
    }
    let has_essential = kept.iter().any(|(_, task)| !task.speculative) || plan.start.iter().any(|new| !new.speculative);
    // Speculative tasks give way to other jobs, so a job that had only those could be starved.
    if !has_essential && let Some((_, oldest)) = kept.first() {
        db::decisions::make_essential(tx, oldest.id).await?;
    }

    let turn = turns::next_turn(tasks, chrono::Utc::now());
    let progress = Progress {
        seconds_left: plan.progress.seconds_left.map(|seconds| fleet.slowed(seconds).ceil()),
        ..*plan.progress
    };
    let mut job_status = JobStatus { progress, waiting_for: None, report_so_far };
    let mut signals = vec![Signal::JobChanged(held.id)];
    let placement =
        held.builder.clone().zip(held.platform.clone()).map(|(builder, platform)| Placement { builder, platform });
    for new in &plan.start {
        let Some(requires) = fleet::requirements(job, &new.task, placement.as_ref()) else {
            let lack = fleet.lack(&fleet::run_needs(job));
            job_status.waiting_for =
                lack.or(Some("a worker that can build for the platform of the GPU's worker".into()));
            continue;
        };
        let routing = route(&new.task, requires, fleet, tasks);
        let expected_seconds = turns::expected_seconds(&new.task, tasks);
        let new = NewTask { task: &new.task, routing: &routing, speculative: new.speculative, turn, expected_seconds };
        db::decisions::queue(tx, held.id, new).await?;
        signals.push(Signal::Queued(routing));
    }
    let budget_left = (job.budget_seconds - held.seconds_spent.unwrap_or(0.0)).max(0.0);
    // A control, a ranking or a diagnosis is given up when the worker that could do it leaves.
    let under_way = kept.iter().filter_map(|(_, task)| db::from_json::<Task>(task.spec.as_deref()?).ok());
    let is_ranking = under_way.chain(plan.start.into_iter().map(|new| new.task)).any(|task| task.is_for_ranking(job));
    let watches_fleet = is_ranking
        || job_status.waiting_for.is_some()
        || job_status.report_so_far.is_some()
        || !job.controls.is_empty();
    let wake_in = if watches_fleet { budget_left.min(RECHECK_SECONDS) } else { budget_left };
    if held.issue.is_some() {
        db::outbox::set_status(tx, held.id, &github::replies::status(&job_status)).await?;
    }
    db::decisions::save_progress(tx, held, &db::to_json(&job_status)?, wake_in).await?;
    db::signal(tx, &signals).await
}

/// A task avoids the workers that it has failed on, and a run prefers those that have its builds.
/// Earlier tasks are matched by the name that people see, which is enough for a preference.
fn route(task: &Task, requires: Vec<String>, fleet: &Fleet, earlier: &[TaskRow]) -> Queued {
    const MOST_WORKERS: usize = 16;
    let able: BTreeSet<i64> = fleet.able(&requires).collect();
    let (mut avoids, mut prefers) = (BTreeSet::new(), BTreeSet::new());
    for row in earlier.iter().filter(|row| row.observation.is_some() && row.revision.as_deref() == task.revision()) {
        let Some(worker) = row.worker_id.filter(|worker| able.contains(worker)) else { continue };
        if row.faulted && row.kind == task.kind() {
            avoids.insert(worker);
        } else if !row.faulted && matches!(task, Task::Run(_)) {
            prefers.insert(worker);
        }
    }
    if avoids == able {
        avoids.clear();
    }
    Queued {
        requires,
        prefers: prefers.difference(&avoids).copied().take(MOST_WORKERS).collect(),
        avoids: avoids.into_iter().take(MOST_WORKERS).collect(),
    }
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
    if held.issue.is_some() {
        db::outbox::set_status(tx, held.id, github::replies::FINISHED).await?;
    }
    post_answer(app, tx, held, job, report, None).await?;
    if let Some(watch) = held.watch_id {
        watch::record(tx, watch, held.id, job, report).await?;
    }
    if !job.is_some_and(Job::is_check) {
        tracing::info!(job = held.id, outcome = report.outcome.as_str(), "finished a job");
        app.metrics.jobs_finished.get_or_create(&[("outcome", report.outcome.as_str().to_owned())]).inc();
    }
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
