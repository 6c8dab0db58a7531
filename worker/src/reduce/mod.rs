//! Shrinks a repro for as long as the bad stack shows the symptom and the good one does not.

mod general;
mod script;

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bisectrix_engine::KnownSymptom;
use bisectrix_engine::job::Content;
use bisectrix_engine::report::Verdict;
use bisectrix_engine::task::{Exit, Experiment, Fact, KEPT_OUTPUT_BYTES, Reduction, Shrunk, Stack, Step};

use crate::agent::store::Store;
use crate::environment::ReadyStack;
use crate::setup::{self, Prepared};
use crate::{Log, trial};

/// A stack with its packages.
struct Side<'a> {
    ready: ReadyStack<'a>,
    prepared: Option<Prepared>,
}

/// Says which texts are interesting, and keeps the smallest of those.
pub struct Tester<'a> {
    good: Option<&'a Side<'a>>,
    bad: &'a Side<'a>,
    symptom: KnownSymptom,
    timeout: Duration,
    known: HashMap<blake3::Hash, bool>,
    smallest: String,
    sickness: Option<String>,
}

pub async fn reduce(bad: &ReadyStack<'_>, reduction: &Reduction, store: Option<&Store>) -> Result<Fact> {
    let ReadyStack { worker, job, log, gpu, .. } = *bad;
    let Some(Content::Text(original)) = job.repro.as_ref().and_then(|name| job.contents.get(name)) else {
        bail!("the job has no repro that is text");
    };
    let (prefixes, mut good);
    good = None;
    if let Some(stack) = &reduction.good {
        let Some(held) = trial::hold_builds(worker, stack, log, store).await? else { return Ok(Fact::BuildGone) };
        prefixes = held;
        good = Some(Side::prepare(ReadyStack { stack, prefixes: &prefixes, ..*bad }).await?);
    }
    let bad = Side::prepare(*bad).await?;
    let mut tester = Tester {
        good: good.as_ref(),
        bad: &bad,
        symptom: KnownSymptom::new(job, &reduction.known)?,
        timeout: Duration::from_secs_f64(reduction.timeout_seconds),
        known: HashMap::new(),
        smallest: original.clone(),
        sickness: None,
    };
    // What a newer revision's reducer writes, an older one may not read.
    let older = good.as_ref().filter(|_| reduction.good_is_older).unwrap_or(&bad);
    let time = Duration::from_secs_f64(reduction.seconds);
    let timed_out = match tokio::time::timeout(time, shrink(&mut tester, older, time)).await {
        Ok(Err(error)) if tester.sickness.is_none() => return Err(error),
        ended => ended.is_err(),
    };
    if let Some((gpu, message)) = gpu.zip(tester.sickness) {
        return Ok(Fact::GpuSick { gpu: gpu.id.clone(), message });
    }
    let text = Some(tester.smallest).filter(|text| text != original && text.len() <= KEPT_OUTPUT_BYTES);
    Ok(Fact::Shrunk(Shrunk { text, tries: tester.known.len() as u32, timed_out }))
}

async fn shrink(tester: &mut Tester<'_>, older: &Side<'_>, time: Duration) -> Result<()> {
    let ReadyStack { job, log, .. } = older.ready;
    if let Some(text) = job.script(|recipe| &recipe.reduce) {
        match script::run(text, older, tester, time * 2).await? {
            Exit::SUCCESS => return Ok(()),
            exit => log.line(format_args!("`reduce` {exit}, so the general reducer takes over")),
        }
    }
    let mut reducer = general::Reducer::new(&tester.smallest);
    let mut candidate = reducer.next(false);
    while let Some(text) = candidate {
        candidate = reducer.next(tester.is_interesting(&text).await?);
    }
    Ok(())
}

impl<'a> Side<'a> {
    async fn prepare(ready: ReadyStack<'a>) -> Result<Self> {
        Ok(Side { ready, prepared: setup::require(&ready).await? })
    }
}

impl Tester<'_> {
    async fn is_interesting(&mut self, text: &str) -> Result<bool> {
        let hash = blake3::hash(text.as_bytes());
        if let Some(&known) = self.known.get(&hash) {
            return Ok(known);
        }
        let is_interesting =
            if self.symptom.is_measured() { self.keeps_gap(text).await? } else { self.keeps_symptom(text).await? };
        self.known.insert(hash, is_interesting);
        if is_interesting && text.len() < self.smallest.len() {
            self.bad.ready.log.line(format_args!("{} lines, {} bytes", text.lines().count(), text.len()));
            text.clone_into(&mut self.smallest);
        }
        Ok(is_interesting)
    }

    async fn keeps_symptom(&mut self, text: &str) -> Result<bool> {
        // Showing once is not enough for a flaky repro, which would drift towards ever rarer failures.
        let (runs, needed) = (self.symptom.runs_to_search(), if self.symptom.is_steady() { 1 } else { 2 });
        let (mut shown, mut tried) = (0, 0);
        while shown < needed {
            let steps = self.run(self.bad, text).await?;
            tried += 1;
            match self.symptom.verdict(&steps) {
                Verdict::Bad => shown += 1,
                Verdict::Good if tried < runs * (shown + 1) => {}
                _ => return Ok(false),
            }
        }
        for good in self.good.into_iter().cycle().take(runs as usize) {
            let steps = self.run(good, text).await?;
            if self.symptom.verdict(&steps) != Verdict::Good {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn keeps_gap(&mut self, text: &str) -> Result<bool> {
        let good = self.good.context("a measurement needs a good revision to compare with")?;
        let Some(bad) = self.measure(self.bad, text).await? else { return Ok(false) };
        Ok(self.measure(good, text).await?.is_some_and(|good| self.symptom.keeps_gap(good, bad)))
    }

    async fn measure(&mut self, side: &Side<'_>, text: &str) -> Result<Option<f64>> {
        let mut runs = Vec::new();
        while runs.len() < self.symptom.runs_to_search() as usize {
            runs.push(self.run(side, text).await?);
            if self.symptom.measure(runs.last().map(Vec::as_slice)).is_none() {
                return Ok(None);
            }
        }
        Ok(self.symptom.measure(runs.iter().map(Vec::as_slice)))
    }

    async fn run(&mut self, side: &Side<'_>, text: &str) -> Result<Vec<Step>> {
        let stack = Stack { experiment: Some(Experiment::Repro(text.to_owned())), ..side.ready.stack.clone() };
        let ready = ReadyStack { stack: &stack, log: &Log::discard(), ..side.ready };
        let steps = ready.attempt(side.prepared.as_ref(), self.timeout).await?.steps;
        if let Some(gpu) = ready.gpu.filter(|_| steps.iter().any(|step| step.exit != Exit::SUCCESS))
            && let Err(message) = ready.worker.gpus.check_health(gpu).await
        {
            bail!("{}", self.sickness.insert(message));
        }
        Ok(steps)
    }
}
