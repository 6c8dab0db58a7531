//! What a watch learns from each of its jobs.
//!
//! There is news only when a search has found a change. So a flaky repro raises no alarm.

use crate::history::short;
use crate::refuse;
use crate::report::{Change, ChangeKind, ErrorKind, Outcome, Report, Trial, Verdict};
use crate::spec::input::InputError;
use crate::spec::{Job, ReproStatus, WatchState, WatchStep, Watched, Witness, revision_name};

/// A change that a watch's search has found.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum News {
    Fixed,
    Broke,
    /// A metric or the output moved, and not in a way that is known to be worse.
    Changed,
    /// The branch was rewritten, and no longer has the commit that made the repro fail, or pass.
    Rewritten {
        passes: bool,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub struct Learned {
    pub state: WatchState,
    /// The runs on the newest revision.
    pub trial: Option<Trial>,
    /// Why the job could not tell what the newest revision does, or where that began.
    pub trouble: Option<String>,
    /// The newest revision is to be checked again at once, since what it was compared with was wrong.
    pub check_again: bool,
}

/// The job that a watch keeps, and its first state. `earlier` is the job's own report, if it has been run.
pub fn begin(job: Job, branch: Option<&str>, earlier: Option<&Report>) -> Result<(Job, WatchState), InputError> {
    if !job.patches.is_empty() {
        refuse!("a job with `patches` cannot be watched, since they may not apply to later commits; remove them");
    }
    if branch.is_some() && !job.toolchain.recipe.may_have_commits() {
        refuse!("{} has only releases; remove `branch`", job.toolchain.name);
    }
    let branch = branch.map(|name| revision_name("branch", name)).transpose()?;
    let is_own = |change: &&Change| change.kind == ChangeKind::Regression && change.toolchain == job.toolchain.name;
    let failed_at = earlier.and_then(|report| report.changes.iter().rfind(is_own)).map(|last| last.after.id.clone());
    let state = WatchState { branch, failed_at, ..WatchState::default() };
    Ok((Job { test: None, rehearsal: None, watch: None, ..job }, state))
}

pub fn next_job(watched: Job, state: WatchState) -> Job {
    Job { watch: Some(Box::new(Watched { step: WatchStep::FindNewest, state })), ..watched }
}

/// Nothing, for a job that is no watch's.
pub fn learn(job: &Job, report: &Report) -> Option<Learned> {
    let Watched { step, state } = job.watch.as_deref()?;
    let trouble = report.reason.clone();
    let mut learned = Learned { state: state.clone(), trial: None, trouble, check_again: false };
    let ran_nothing = report.trials.is_empty() && report.outcome == Outcome::Inconclusive;
    let was_not_listed = *step == WatchStep::FindNewest && report.outcome == Outcome::Error;
    if ran_nothing || was_not_listed || report.error == Some(ErrorKind::Infrastructure) {
        // The newest revision is checked next time, be it new or not.
        learned.state.newest = None;
        return Some(learned);
    }
    let (Some(newest), Some(repro), WatchStep::Check | WatchStep::Search) = (&state.newest, &state.repro, step) else {
        return Some(learned);
    };
    learned.trial = report.tested.as_ref().or(trial_of(report, newest)).cloned();
    let judged = Judged { job, report, newest, verdict: learned.trial.as_ref().map(|trial| trial.verdict) };
    let next = match repro {
        ReproStatus::Unknown => judged.with_nothing_known(),
        ReproStatus::Passing { since, latest } => judged.while_passing(since, latest),
        ReproStatus::Failing { good, bad, source, .. } => judged.while_failing(good.as_deref(), bad, *source),
    };
    match next {
        Next::Stay => {}
        Next::Become(repro) => {
            learned.state.repro = Some(repro);
            learned.trouble.take_if(|_| *step == WatchStep::Check || report.outcome != Outcome::Inconclusive);
        }
        Next::CheckAgainAs(repro) => {
            learned.state.output_may_be_wrong |= job.good.is_none() && report.outcome == Outcome::Inconclusive;
            (learned.state.repro, learned.state.newest) = (Some(repro), None);
            (learned.trial, learned.trouble, learned.check_again) = (None, None, true);
        }
    }
    if let Some(ReproStatus::Failing { .. }) = learned.state.repro {
        learned.state.symptom = report.symptom.clone().or(learned.state.symptom);
    }
    if news(job, report) == Some(News::Fixed) {
        (learned.state.is_higher_worse, learned.state.symptom) = (rises(report).map(|up| !up), report.symptom.clone());
    }
    Some(learned)
}

pub fn news(job: &Job, report: &Report) -> Option<News> {
    let state = &job.watch.as_deref()?.state;
    let has = |kind| report.changes.iter().any(|change| change.kind == kind);
    let is_known_to_be_worse = match rises(report) {
        Some(rises) => state.is_higher_worse == Some(rises),
        None => !(state.output_may_be_wrong && report.is_only_a_difference()),
    };
    match state.repro.as_ref()? {
        ReproStatus::Failing { .. } if has(ChangeKind::Fix) => Some(News::Fixed),
        ReproStatus::Passing { .. } if has(ChangeKind::Regression) && is_known_to_be_worse => Some(News::Broke),
        ReproStatus::Passing { .. } if has(ChangeKind::Regression) => Some(News::Changed),
        _ if report.changes.is_empty() => None,
        repro => Some(News::Rewritten { passes: matches!(repro, ReproStatus::Failing { .. }) }),
    }
}

/// How the repro failed before its fix, if it now fails in another way.
pub fn earlier_symptom<'a>(job: &'a Job, report: &Report) -> Option<&'a str> {
    let earlier = job.watch.as_ref()?.state.symptom.as_deref().filter(|_| job.check.metric.is_none())?;
    (news(job, report) == Some(News::Broke) && report.symptom.as_deref() != Some(earlier)).then_some(earlier)
}

impl News {
    /// As "fixed by 1a2d14167d38 of llvm". `quote` wraps each name that came from outside.
    pub fn describe(self, report: &Report, quote: impl Fn(&str) -> String) -> String {
        let (verb, preposition) = match self {
            News::Fixed => ("fixed", "by"),
            News::Broke => ("broke again", "at"),
            News::Changed => ("changed", "at"),
            News::Rewritten { passes } => {
                let lost = report.changes.first().map_or("", |change| short(&change.after.id));
                let verb = if passes { "passes" } else { "fails" };
                return format!("{verb} again, since the branch no longer has {}", quote(lost));
            }
        };
        let place = |change: &Change| {
            let [before, after] = [&change.before, &change.after].map(|side| quote(short(&side.id)));
            match change.doubt {
                None => format!("{preposition} {after} of {}", quote(&change.toolchain)),
                Some(_) => format!("after {before} and no later than {after} of {}", quote(&change.toolchain)),
            }
        };
        // A metric may have moved in several steps, and not all of them the same way.
        let is_named = |change: &&Change| (change.kind == ChangeKind::Fix) == (self == News::Fixed);
        let places: Vec<String> = report.changes.iter().filter(is_named).map(Change::answer).map(place).collect();
        format!("{verb} {}", places.join(", and "))
    }
}

/// Nothing, unless the job has a metric.
fn rises(report: &Report) -> Option<bool> {
    Some(report.changes.last()?.after.value? > report.changes.first()?.before.value?)
}

fn trial_of<'a>(report: &'a Report, revision: &str) -> Option<&'a Trial> {
    report.trials.iter().find(|trial| trial.toolchain.is_none() && trial.revision == revision)
}

enum Next {
    Stay,
    Become(ReproStatus),
    CheckAgainAs(ReproStatus),
}

/// A job that has run the repro on the newest revision.
struct Judged<'a> {
    job: &'a Job,
    report: &'a Report,
    newest: &'a str,
    verdict: Option<Verdict>,
}

impl Judged<'_> {
    fn is_measured(&self) -> bool {
        self.job.check.metric.is_some()
    }

    fn is_bad(&self, revision: &str) -> bool {
        trial_of(self.report, revision).is_some_and(|trial| trial.verdict == Verdict::Bad)
    }

    fn with_nothing_known(&self) -> Next {
        match self.verdict {
            Some(Verdict::Bad) if !self.is_measured() => {
                Next::Become(ReproStatus::failing(None, self.newest, Witness::Runs))
            }
            Some(Verdict::Good | Verdict::Bad) => Next::Become(ReproStatus::passing(self.newest)),
            _ => Next::Stay,
        }
    }

    fn while_passing(&self, since: &str, latest: &str) -> Next {
        let passing_up_to = |latest: &str| ReproStatus::Passing { since: since.to_owned(), latest: latest.to_owned() };
        if !self.report.changes.is_empty() {
            return Next::Become(match news(self.job, self.report) {
                Some(News::Changed) => ReproStatus::passing(self.newest),
                _ => ReproStatus::failing(Some(latest), self.newest, Witness::Runs),
            });
        }
        match (self.verdict, self.is_measured()) {
            (None | Some(Verdict::Other | Verdict::Unbuildable), _) => Next::Stay,
            // A metric is still compared with the same revision, so that small steps add up.
            (_, true) if self.report.outcome != Outcome::Inconclusive => Next::Become(passing_up_to(latest)),
            (_, true) => Next::Become(ReproStatus::passing(self.newest)),
            (Some(Verdict::Good), _) => Next::Become(passing_up_to(self.newest)),
            (Some(Verdict::Bad), _) if !self.is_bad(latest) => Next::Stay,
            // A rare failure was missed on `latest`, and may have begun at any time since.
            (Some(Verdict::Bad), _) if latest != since => Next::CheckAgainAs(passing_up_to(since)),
            (Some(Verdict::Bad), _) => Next::Become(ReproStatus::failing(None, self.newest, Witness::Runs)),
        }
    }

    fn while_failing(&self, good: Option<&str>, bad: &str, source: Witness) -> Next {
        if !self.report.changes.is_empty() {
            return Next::Become(ReproStatus::passing(self.newest));
        }
        let was_tested = self.report.outcome == Outcome::Tested;
        if was_tested && self.verdict == Some(Verdict::Bad) {
            let source = if source == Witness::Request { Witness::RunsOfRequest } else { source };
            let (good, bad, latest) = (good.map(str::to_owned), bad.to_owned(), self.newest.to_owned());
            return Next::Become(ReproStatus::Failing { good, bad, latest, source });
        }
        if was_tested || self.job.test.is_none() || self.report.outcome == Outcome::Cancelled {
            return Next::Stay;
        }
        // The newest revision was never run, since `good` and `bad` do not do what was said of them.
        let verdict = trial_of(self.report, bad).map(|trial| trial.verdict);
        let passes = verdict == Some(Verdict::Good) || self.report.outcome == Outcome::NotReproduced;
        match good {
            _ if source == Witness::Request && passes => Next::CheckAgainAs(ReproStatus::passing(bad)),
            // Something besides the toolchain has changed since, such as a package.
            _ if source != Witness::Request && (passes || verdict == Some(Verdict::Unbuildable)) => {
                Next::CheckAgainAs(ReproStatus::Unknown)
            }
            Some(good) if !self.is_measured() && self.is_bad(good) => {
                Next::CheckAgainAs(ReproStatus::failing(None, bad, Witness::Runs))
            }
            _ => Next::Stay,
        }
    }
}
