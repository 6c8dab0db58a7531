//! A follow's next tasks: it lists its branch now and then, and keeps idle builders on the commits that help most.

use std::collections::HashSet;

use anyhow::Result;
use bisectrix_engine::job::Job;
use bisectrix_engine::task::{Build, Fact, Followed, Observation, Resolve, Task, short};
use bisectrix_protocol::capability::Capability;
use chrono::{Days, Utc};
use sqlx::PgConnection;

use super::eviction::SHARE_OF_FOLLOWS;
use super::fleet::{self, Placement};
use crate::db::decisions::{HeldJob, NewTask};
use crate::db::follows::{Commit, Follow};
use crate::signals::{Queued, Signal};
use crate::{App, db, follows};

const SECONDS_BETWEEN_LISTINGS: f64 = 60.0;
/// Asking a repository on the worker's own disk burdens no one.
const SECONDS_BETWEEN_LOCAL_LISTINGS: f64 = 5.0;
const SECONDS_AFTER_TROUBLE: f64 = 30.0;

pub async fn decide(app: &App, tx: &mut PgConnection, held: &HeldJob) -> Result<()> {
    // The queue's connections avoid scans of whole tables, which these statements are better with.
    sqlx::raw_sql("SET LOCAL enable_seqscan = on").execute(&mut *tx).await?;
    let follow = db::follows::of_job(tx, held.id).await?;
    // A task that finished while the follow was being stopped has woken it once more.
    if follow.is_stopped {
        return Ok(db::follows::wake_in(tx, held.id, None).await?);
    }
    let wake_in = match follows::job_of(&follow.request, &(app.settings.catalog)()) {
        Ok(job) => plan(app, tx, held, follow, &job).await?,
        Err(error) => db::follows::set_error(tx, follow.id, Some(&error.0)).await.map(|()| SECONDS_AFTER_TROUBLE)?,
    };
    db::follows::wake_in(tx, held.id, Some(wake_in)).await?;
    Ok(db::signal(tx, &[Signal::JobChanged(held.id)]).await?)
}

/// Returns the seconds until it should look again by itself.
async fn plan(app: &App, tx: &mut PgConnection, held: &HeldJob, follow: Follow, job: &Job) -> Result<f64> {
    let fleet = app.fleet.get(tx).await?;
    // An older worker would build with other tools, and so under a key that no job asks for.
    let needs = [Capability::Follows.label().to_owned()];
    let Some(placement) = fleet.place_for(job, &needs) else { return Ok(SECONDS_AFTER_TROUBLE) };
    if db::artifacts::recipe_of(&job.toolchain) != follow.recipe || held.builder.as_ref() != Some(&placement.builder) {
        db::follows::renew(tx, follow.id, held.id, job, &placement.builder).await?;
    }
    let mut had_trouble = false;
    for stored in db::decisions::observations_after(tx, held.id, 0, true).await? {
        had_trouble |= !record(tx, follow.id, job, stored.parse()?).await?;
    }
    db::follows::forget_done_tasks(tx, held.id).await?;
    if had_trouble {
        return Ok(SECONDS_AFTER_TROUBLE);
    }

    let tasks = db::decisions::tasks(tx, held.id).await?;
    let Follow { id, request, seconds_to_listing, .. } = db::follows::of_job(tx, held.id).await?;
    let mut new = Vec::new();
    if seconds_to_listing <= 0.0 && tasks.iter().all(|task| task.kind != "resolve") {
        let (since, branch, paths, every) = (request.since, request.branch, request.paths, request.every.unwrap_or(1));
        new.push(Task::Resolve(Resolve::Follow(Followed { since, branch, paths, every })));
    }
    let building: HashSet<&str> = tasks.iter().filter_map(|task| task.revision.as_deref()).collect();
    let free = fleet
        .able(&[&needs[..], std::slice::from_ref(&placement.builder)].concat())
        .count()
        .saturating_sub(building.len());
    if free > 0 {
        let commits = db::follows::commits(&mut *tx, id).await?;
        let room = RoomFor::find(app, tx, &commits).await?;
        for commit in next_commits(&commits, &building, room).take(free) {
            new.push(Task::Build(Build { revision: commit.revision.clone(), fresh: true, ..Build::default() }));
        }
    }
    for task in &new {
        queue(tx, held.id, job, task, &placement).await?;
    }
    Ok(if seconds_to_listing > 0.0 { seconds_to_listing } else { SECONDS_BETWEEN_LISTINGS })
}

/// False, if a machine failed.
async fn record(
    tx: &mut PgConnection,
    follow: i64,
    job: &Job,
    Observation { task, fact, seconds }: Observation,
) -> Result<bool> {
    if let Task::Resolve(_) = task {
        let is_local = job.toolchain.recipe.local_git().is_some();
        let pause = if is_local { SECONDS_BETWEEN_LOCAL_LISTINGS } else { SECONDS_BETWEEN_LISTINGS };
        db::follows::list_again_in(tx, follow, pause.max(seconds.min(60.0) * 10.0)).await?;
    }
    let revision = task.revision().unwrap_or_default();
    let error = match &fact {
        Fact::Followed(commits) => db::follows::set_commits(tx, follow, commits).await.map(|()| None)?,
        Fact::Built(_) => db::follows::record_build(tx, follow, revision, true).await.map(|()| None)?,
        Fact::Refused(why) => Some(why.clone()),
        Fact::BuildFailed(why) | Fact::Abandoned(why) => {
            db::follows::record_build(tx, follow, revision, false).await?;
            Some(format!("{}: {why}", short(revision)))
        }
        fault => db::follows::record_fault(tx, follow, revision).await.map(|()| Some(format!("{task}: {fault}")))?,
    };
    db::follows::set_error(tx, follow, error.as_deref()).await?;
    Ok(!matches!(fact, Fact::Fault(_)))
}

/// Its tasks come after those of every job, and a listing before the builds.
async fn queue(tx: &mut PgConnection, id: i64, job: &Job, task: &Task, placement: &Placement) -> sqlx::Result<()> {
    let mut requires = fleet::requirements(job, task, Some(placement)).unwrap_or_default();
    requires.extend(matches!(task, Task::Build(_)).then(|| Capability::Follows.label().to_owned()));
    let routing = Queued { requires, prefers: Vec::new(), avoids: Vec::new() };
    let turn = Utc::now() + Days::new(if matches!(task, Task::Build(_)) { 20_000 } else { 10_000 });
    db::decisions::queue(tx, id, NewTask { task, routing: &routing, speculative: true, turn, expected_seconds: None })
        .await?;
    db::signal(tx, &[Signal::Queued(routing)]).await
}

#[derive(Clone, Copy, PartialEq)]
enum RoomFor {
    /// Follows have had their share of the store, so only new commits are built, and old ones are thinned for them.
    NewCommits,
    /// Jobs' old builds will make room.
    UnbuiltCommits,
    /// Even what the store has dropped can be built again without being dropped again.
    All,
}

impl RoomFor {
    async fn find(app: &App, tx: &mut PgConnection, commits: &[Commit]) -> sqlx::Result<RoomFor> {
        let largest = commits.iter().filter_map(|commit| commit.bytes).max().unwrap_or(0) as u64;
        let fits = |bytes: u64| (bytes + largest) as f64 <= app.settings.store_bytes as f64 * SHARE_OF_FOLLOWS;
        Ok(match (fits(db::artifacts::total_bytes(&mut *tx).await?), largest) {
            (true, 1..) => RoomFor::All,
            _ if fits(db::follows::bytes_of_all(tx).await?) => RoomFor::UnbuiltCommits,
            _ => RoomFor::NewCommits,
        })
    }
}

/// The newest commit, the oldest, and then each time the middle of the widest gap. One that has failed comes last.
fn next_commits<'a>(
    commits: &'a [Commit],
    building: &HashSet<&str>,
    room: RoomFor,
) -> impl Iterator<Item = &'a Commit> {
    let is_wanted = |(at, commit): (usize, &Commit)| {
        let has_room = match room {
            RoomFor::All => true,
            RoomFor::UnbuiltCommits => !commit.was_built,
            RoomFor::NewCommits => !commit.was_built && (commit.is_new || at + 1 == commits.len()),
        };
        has_room && commit.bytes.is_none() && !commit.has_failed() && !building.contains(commit.revision.as_str())
    };
    let wanted: Vec<bool> = commits.iter().enumerate().map(is_wanted).collect();
    let mut retries: Vec<usize> =
        (0..commits.len()).filter(|&at| wanted[at] && commits[at].failed_attempts() > 0).collect();
    retries.sort_by_key(|&at| commits[at].failed_attempts());
    let mut is_open: Vec<bool> =
        wanted.iter().zip(commits).map(|(wanted, commit)| *wanted && commit.failed_attempts() == 0).collect();
    let next = move || {
        let ends = [commits.len().checked_sub(1)?, 0];
        let at = ends.into_iter().find(|&end| is_open[end]).or_else(|| middle_of_widest_gap(&is_open))?;
        is_open[at] = false;
        Some(at)
    };
    std::iter::from_fn(next).chain(retries).map(|at| &commits[at])
}

/// Of two gaps alike, the newer, where more bugs are still to be reported.
fn middle_of_widest_gap(is_open: &[bool]) -> Option<usize> {
    let stretches = is_open.chunk_by(|a, b| a == b).scan(0, |start, stretch| {
        *start += stretch.len();
        Some((*start - stretch.len(), stretch))
    });
    let (start, gap) = stretches.filter(|(_, stretch)| stretch[0]).max_by_key(|(_, gap)| gap.len())?;
    Some(start + gap.len() / 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(commits: &[Commit], room: RoomFor) -> String {
        next_commits(commits, &HashSet::new(), room).map(|commit| commit.revision.as_str()).collect()
    }

    #[test]
    fn commits_are_built_coarse_to_fine_and_a_full_store_takes_only_new_ones() {
        let mut commits: Vec<Commit> =
            (0..9).map(|at| Commit { revision: at.to_string(), ..Commit::default() }).collect();
        assert_eq!(order(&commits, RoomFor::All), "804627531");
        for at in [0, 2, 6] {
            commits[at] = Commit { was_built: true, bytes: (at != 2).then_some(1), ..commits[at].clone() };
        }
        (commits[3].failures, commits[4].failures) = (1, 2);
        commits[7].is_new = true;
        assert_eq!(order(&commits, RoomFor::All), "827513");
        assert_eq!(order(&commits, RoomFor::UnbuiltCommits), "87513");
        assert_eq!(order(&commits, RoomFor::NewCommits), "87");
        (commits[8].faults, commits[7].faults) = (5, 2);
        assert_eq!(order(&commits, RoomFor::UnbuiltCommits), "5137");
    }
}
