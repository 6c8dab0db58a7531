//! The two stacks that a diagnosis compares, and the questions that its steps ask of them.

use crate::answer::{Answer, stop};
use crate::bisect::tasks_for_stack;
use crate::evidence::counted_runs;
use crate::history::short;
use crate::report::{ChangeKind, Verdict};
use crate::stages::context::Context;
use crate::stages::culprit::Culprit;
use crate::stages::ends::Ends;
use crate::task::{Attempt, Experiment, KnownRuns, RunsOfSide, Stack, Task};
use crate::verdict::KnownSymptom;

/// So many different runs of each side are enough to learn the symptom again.
const MOST_DIFFERENT_RUNS: usize = 8;

#[derive(Clone)]
pub struct Side {
    pub title: String,
    pub stack: Stack,
}

pub struct Case {
    /// Absent if the repro never worked.
    pub good: Option<Side>,
    pub bad: Side,
    pub good_is_older: bool,
    pub runs: KnownRuns,
    pub symptom: KnownSymptom,
    /// The stack whose packages the others keep to.
    packages: Stack,
}

impl Side {
    pub fn with(&self, experiment: Experiment) -> Side {
        let title = format!("{} {}", self.title, experiment.title());
        Side { title, stack: Stack { experiment: Some(experiment), ..self.stack.clone() } }
    }
}

impl Case {
    pub fn of_change(cx: &Context, culprit: &Culprit) -> Answer<Case> {
        let (stacks, titles) = (culprit.stacks(), culprit.titles());
        let (good, bad) =
            (Side { title: titles.good, stack: stacks.good }, Side { title: titles.bad, stack: stacks.bad });
        let case = Case::new(cx, Some(good), bad, culprit.space.references.packages.clone())?;
        Ok(Case { good_is_older: culprit.change.kind == ChangeKind::Regression, ..case })
    }

    pub fn of_bad_end(cx: &Context, ends: &Ends) -> Answer<Case> {
        let stack = ends.stacks.bad.clone();
        Case::new(cx, None, Side { title: short(&stack.layers[0].revision).to_owned(), stack: stack.clone() }, stack)
    }

    fn new(cx: &Context, good: Option<Side>, bad: Side, packages: Stack) -> Answer<Case> {
        let of_good = good.as_ref().map(|good| runs_of(cx, &good.stack)).unwrap_or_default();
        let runs = KnownRuns { good: of_good, bad: runs_of(cx, &bad.stack) };
        Ok(Case { symptom: KnownSymptom::new(cx.job, &runs)?, good, bad, good_is_older: false, runs, packages })
    }

    pub fn require_symptom(&self) -> Answer<()> {
        if self.symptom.is_recognised() {
            Ok(())
        } else {
            stop("the symptom cannot be told from these two revisions alone")
        }
    }

    /// The builds that the stack lacks, or else its run.
    pub fn tasks(&self, cx: &Context, side: &Side, times: u32) -> Vec<Task> {
        tasks_for_stack(cx.evidence, &side.stack, side.title.clone(), times, &self.packages)
    }

    /// At least so many attempts of an experiment.
    pub fn run<'a>(&self, cx: &Context<'a>, side: &Side, times: u32) -> Answer<&'a [Attempt]> {
        let attempts = cx.evidence.experiments.of(&side.stack);
        match times.checked_sub(attempts.len() as u32) {
            Some(missing @ 1..) => Err(cx.scheduler.request_only(self.tasks(cx, side, missing))),
            _ => Ok(attempts),
        }
    }

    /// It is bad once `shown` of its runs have the symptom, and good after `clean` runs without any.
    pub fn verdict(&self, cx: &Context, side: &Side, Runs { shown, clean }: Runs) -> Answer<Verdict> {
        let mut times = shown;
        loop {
            let verdicts: Vec<Verdict> =
                self.run(cx, side, times)?.iter().map(|run| self.symptom.verdict(&run.steps)).collect();
            let count = |wanted| verdicts.iter().filter(|verdict| **verdict == wanted).count() as u32;
            let (bad, good, all) = (count(Verdict::Bad), count(Verdict::Good), verdicts.len() as u32);
            match (bad, good) {
                _ if bad >= shown => return Ok(Verdict::Bad),
                (0, 0) if self.symptom.is_steady() => return Ok(verdicts[0]),
                (0, _) if good >= clean => return Ok(Verdict::Good),
                _ if all >= 2 * clean * shown => return Ok(Verdict::Other),
                _ => times = all + all.min(clean.saturating_sub(good)).max(1),
            }
        }
    }

    /// The median. Nothing, if a run gives no measurement.
    pub fn measure(&self, cx: &Context, side: &Side) -> Answer<Option<f64>> {
        let attempts = self.run(cx, side, self.symptom.runs_to_search())?;
        Ok(self.symptom.measure(attempts.iter().map(|attempt| attempt.steps.as_slice())))
    }

    pub fn runs_to_search(&self) -> Runs {
        Runs { shown: 1, clean: self.symptom.runs_to_search() }
    }

    pub fn runs_to_prove(&self, cx: &Context) -> Runs {
        Runs { shown: 2, clean: self.symptom.runs_for(cx.job.confidence).max(2) }
    }
}

#[derive(Clone, Copy)]
pub struct Runs {
    shown: u32,
    clean: u32,
}

fn runs_of(cx: &Context, stack: &Stack) -> RunsOfSide {
    let mut counted: Vec<(usize, u32)> = Vec::new();
    for run in counted_runs(cx.evidence.runs.of(stack)) {
        match counted.iter_mut().find(|(sample, _)| *sample == run.sample) {
            Some((_, times)) => *times += 1,
            None => counted.push((run.sample, 1)),
        }
    }
    // A flaky repro's few failures must not be lost among its many different right runs.
    let samples = &cx.evidence.runs.samples;
    let (right, failed): (Vec<_>, Vec<_>) = counted.into_iter().partition(|(sample, _)| samples[*sample].is_right());
    let mut runs = Vec::new();
    for kind in [failed, right] {
        let kept = &kind[..kind.len().min(MOST_DIFFERENT_RUNS)];
        let left_out: u32 = kind[kept.len()..].iter().map(|(_, times)| times).sum();
        let share = left_out / kept.len().max(1) as u32;
        runs.extend(kept.iter().map(|(sample, times)| (samples[*sample].steps.clone(), times + share)));
    }
    RunsOfSide { revision: stack.layers[0].revision.clone(), runs }
}
