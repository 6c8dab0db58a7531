//! `bisectrix run`: drives the engine with a worker in the same process.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail};
use bisectrix_engine::export::shell_line;
use bisectrix_engine::job::{Explain, Job, JobRequest};
use bisectrix_engine::report::Report;
use bisectrix_engine::task::{Fact, Observation, Task, is_hash, short};
use bisectrix_engine::toolchain::Catalog;
use bisectrix_engine::{Decision, Investigation, RevisionSnapshot, Situation, Snapshot, SpaceSnapshot};
use bisectrix_worker::cache::{Claim, Claims};
use bisectrix_worker::{Log, Worker};
use tokio::task::{AbortHandle, JoinSet};

use super::{Interrupts, machine};
use crate::arguments::{JobArguments, LocalRun, Output, Run};
use crate::home::Home;
use crate::progress::Meter;
use crate::text::Form;
use crate::{OTHER_ANSWER, job_file, report_file, text};

/// The logs of this many jobs are kept.
const KEPT_LOGS: usize = 100;
/// A fault is often over in a moment, so its task is not tried again at once.
const PAUSE_AFTER_A_FAULT: Duration = Duration::from_secs(1);

pub async fn run(Run { job, local }: Run) -> Result<u8> {
    let home = Home::find()?;
    let catalog = home.catalog();
    let Some(mut request) = load_request(&job, &catalog, local.output.json).await? else {
        return Ok(OTHER_ANSWER);
    };
    if local.output.markdown {
        request.explain.get_or_insert_with(Explain::all);
    }
    let job = request.freeze(&catalog)?;
    let worker = machine::start_worker(&home, &local.machine).await?;
    search(job, worker, &home, &local).await?.deliver(&local.output)
}

pub struct Searched {
    job: Arc<Job>,
    pub report: Box<Report>,
    pub logs: PathBuf,
}

pub async fn search(job: Job, mut worker: Worker, home: &Home, options: &LocalRun) -> Result<Searched> {
    prove_gpus(&mut worker, &job).await?;
    let worker = Arc::new(worker);
    let logs = new_log_folder(home)?;
    let (job, report) = drive(Arc::new(job), &worker, &logs, options.jobs.get()).await?;
    worker.cache.trim_to(worker.cache.limit_bytes, Claims::Spare)?;
    Ok(Searched { job, report, logs })
}

impl Searched {
    /// Prints the report, and returns the exit status.
    pub fn deliver(&self, output: &Output) -> Result<u8> {
        let typed: Vec<String> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
        let command =
            |verb: &str| shell_line(["bisectrix", verb].into_iter().chain(typed[1..].iter().map(String::as_str)));
        let further = || command("continue").replacen(" --depth release", "", 1);
        let mut footer = vec![("Logs", self.logs.display().to_string()), ("Repeat with", command(&typed[0]))];
        footer.extend(self.report.can_continue_into_commits().then(|| ("Find the commit with", further())));
        let form = match (output.json, output.markdown) {
            (true, _) => Form::Json,
            (_, true) => Form::Markdown(self.report.to_markdown(&self.job)),
            _ => Form::Text,
        };
        text::deliver(&self.report, &footer, form)
    }
}

/// Nothing, if it is a bug report that leaves a question, which is then printed.
pub async fn load_request(arguments: &JobArguments, catalog: &Catalog, as_json: bool) -> Result<Option<JobRequest>> {
    if report_file::is_report(arguments) {
        return report_file::load(arguments, &catalog.names(), as_json).await;
    }
    job_file::load(arguments).map(Some)
}

/// Before anything is built, so that a GPU which cannot be used costs no time.
pub async fn prove_gpus(worker: &mut Worker, job: &Job) -> Result<()> {
    let wanted: Vec<&String> = job.gpu.iter().chain(job.controls.iter().map(|control| &control.gpu)).collect();
    let mut failures = worker.keep_proved_gpus(|gpu| gpu.names().iter().any(|name| wanted.contains(&name))).await;
    if let Some(wanted) = job.gpu.as_deref().filter(|wanted| worker.gpus.matching(wanted).next().is_none()) {
        failures.append(&mut worker.gpus.not_found);
        if failures.is_empty() {
            bail!(
                "the job needs a GPU that is \"{wanted}\", and this machine has none; `bisectrix doctor` lists the ones that it has"
            );
        }
        bail!("the job needs a GPU that is \"{wanted}\", and none works here\n{}", failures.join("\n"));
    }
    failures.iter().for_each(|failure| eprintln!("{}", text::printable(failure)));
    Ok(())
}

/// With the reading of the job that was searched in the end.
pub async fn drive(
    mut job: Arc<Job>,
    worker: &Arc<Worker>,
    logs: &Path,
    slots: usize,
) -> Result<(Arc<Job>, Box<Report>)> {
    let mut investigation = Investigation::new(job.clone())?;
    let (started, mut interrupts, mut meter) = (Instant::now(), Interrupts::new()?, Meter::new());
    let cached_for = |job: &Job| -> Vec<String> {
        job.toolchains()
            .flat_map(|(_, toolchain)| worker.cached_builds(toolchain))
            .map(|build| build.revision)
            .collect()
    };
    let mut cached = cached_for(&job);
    let compiled = worker
        .cached_builds(&job.toolchain)
        .into_iter()
        .filter(|build| is_hash(&build.revision) && !build.built.prebuilt);
    let usual_build_seconds = compiled.map(|build| build.built.seconds).next_back();
    let gpus = job.controls.iter().map(|control| control.gpu.clone());
    let gpus: Vec<String> = gpus.filter(|wanted| worker.gpus.matching(wanted).next().is_some()).collect();
    let (mut running, mut in_flight) = (JoinSet::new(), Vec::<(Task, AbortHandle)>::new());
    let (claim, mut number) = (Claim::new(&worker.cache), 0);
    let report = loop {
        let tasks: Vec<Task> = in_flight.iter().map(|(task, _)| task.clone()).collect();
        let (free, seconds_spent) = (slots.saturating_sub(tasks.len()), started.elapsed().as_secs_f64());
        let plan = match investigation.decide(&Situation {
            in_flight: &tasks,
            cached: &cached,
            gpus: &gpus,
            free,
            seconds_spent,
            usual_build_seconds,
            ..Situation::default()
        }) {
            Decision::Finish(report) => break report,
            Decision::Continue(plan) => plan,
        };
        if let Some(next) = plan.next_job {
            in_flight.clear();
            running.shutdown().await;
            let changed = next.rehearsal.as_ref().map(|rehearsal| rehearsal.changed.join("; ")).unwrap_or_default();
            meter.note(&format!(
                "Reading the issue {}",
                if changed.is_empty() { "as written".into() } else { format!("another way: {changed}") }
            ));
            (investigation, cached, job) = (Investigation::new(next.clone())?, cached_for(&next), next);
            continue;
        }
        plan.cancel.iter().rev().for_each(|&at| in_flight.remove(at).1.abort());
        if plan.start.iter().any(|assignment| matches!(assignment.task, Task::Build(_))) {
            claim.release(&ruled_out(&investigation.snapshot()));
        }
        for assignment in plan.start {
            number += 1;
            let log = log_of_task(logs, number, &assignment.task)?;
            in_flight.push((
                assignment.task.clone(),
                running.spawn(perform(worker.clone(), job.clone(), assignment.task, claim.clone(), log)),
            ));
        }
        if in_flight.is_empty() {
            bail!(
                "the search has neither a task nor an answer, which is a bug in Bisectrix; the logs are in {}",
                logs.display()
            );
        }
        meter.show(&in_flight.iter().map(|(task, _)| task.to_string()).collect::<Vec<_>>(), &plan.progress);

        let first = tokio::select! {
            ended = running.join_next_with_id() => ended,
            () = tokio::time::sleep(Duration::from_secs_f64(job.budget_seconds).saturating_sub(started.elapsed())) => None,
            () = interrupts.next() => {
                meter.note("Interrupted. Finished builds are kept, so the same command goes on from here.");
                break investigation.cancelled(started.elapsed().as_secs_f64());
            }
        };
        for ended in first.into_iter().chain(std::iter::from_fn(|| running.try_join_next_with_id())) {
            let (id, observation) = match ended {
                Err(error) if error.is_cancelled() => continue,
                ended => ended?,
            };
            in_flight.retain(|(_, handle)| handle.id() != id);
            if matches!(observation.fact, Fact::Fault(_) | Fact::BuildFailed(_) | Fact::GpuSick { .. }) {
                meter.note(&format!(
                    "{}: {}",
                    observation.task,
                    observation.fact.to_string().lines().next().unwrap_or("")
                ));
            }
            investigation.observe(observation);
        }
        worker.cache.new_shortages().iter().for_each(|shortage| meter.note(&shortage.to_string()));
    };
    running.shutdown().await;
    Ok((job, report))
}

/// The revisions that lie between two others with the same verdict, which the search is unlikely to run again.
fn ruled_out(snapshot: &Snapshot) -> BTreeSet<String> {
    let (mut ruled_out, mut open) = (BTreeSet::new(), BTreeSet::new());
    for SpaceSnapshot { history, tried, .. } in &snapshot.levels {
        for (at, one) in tried.iter().enumerate() {
            let differs = |other: &RevisionSnapshot| other.trial.verdict != one.trial.verdict;
            let is_parent = |parent: u32, child: u32| history.at(child).parents.contains(&parent);
            let is_kin =
                |other: &&RevisionSnapshot| is_parent(one.index, other.index) || is_parent(other.index, one.index);
            let is_open = at == 0
                || at + 1 == tried.len()
                || [history.good, history.bad].contains(&one.index)
                || tried[at - 1..=at + 1].iter().chain(tried.iter().filter(is_kin)).any(differs);
            if is_open { &mut open } else { &mut ruled_out }.insert(history.at(one.index).id.clone());
        }
    }
    &ruled_out - &open
}

async fn perform(worker: Arc<Worker>, job: Arc<Job>, task: Task, claim: Claim, log: Log) -> Observation {
    let started = Instant::now();
    let fact = claim.cover(&task, worker.perform(&job, &task, &log)).await;
    let seconds = started.elapsed().as_secs_f64();
    if matches!(fact, Fact::Fault(_)) {
        tokio::time::sleep(PAUSE_AFTER_A_FAULT).await;
    }
    Observation { task, fact, seconds }
}

fn log_of_task(folder: &Path, number: u32, task: &Task) -> Result<Log> {
    let plain = |title: &str| short(title).chars().take(80).collect::<String>().replace(['/', ' '], "_");
    let revision = task.revision().map(|title| format!("-{}", plain(title))).unwrap_or_default();
    open_log(&folder.join(format!("{number:03}-{}{revision}.log", task.kind())))
}

pub fn open_log(path: &Path) -> Result<Log> {
    Ok(Log::to(File::create(path).with_context(|| format!("cannot write {}", path.display()))?))
}

pub fn new_log_folder(home: &Home) -> Result<PathBuf> {
    let root = &home.data.join("logs");
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(':', "");
    let folder = root.join(format!("{time}-{}", std::process::id()));
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}; set BISECTRIX_HOME", folder.display()))?;
    let mut all: Vec<PathBuf> = fs::read_dir(root)?.flatten().map(|entry| entry.path()).collect();
    all.sort();
    all.iter().rev().skip(KEPT_LOGS).for_each(|old| _ = fs::remove_dir_all(old));
    Ok(folder)
}
