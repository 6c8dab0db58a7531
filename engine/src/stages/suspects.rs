//! Gathers what speaks for some commits over others. It only saves builds, so the search goes on without any of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::context::Context;
use super::culprit::Culprit;
use super::{coverage, explain};
use crate::answer::{Answer, NoAnswer, optional};
use crate::bisect::{SearchSpace, progress};
use crate::evidence::Resolved;
use crate::history::paths::{extension, file_name};
use crate::search::Probes;
use crate::search::hints::{Hints, Mentions, lines_around_frames};
use crate::spec::Job;
use crate::task::{Clues, Resolve, for_each_word};

/// With fewer builds than this ahead, reading the history would save next to nothing.
const LEAST_BUILDS: f64 = 3.0;
/// Shorter times are mostly the machine's load, which should not decide what is built.
const LEAST_SECONDS_OF_A_TASK: f64 = 0.25;
const MOST_WORDS: usize = 200;
/// Of the repro, and of its error.
const MOST_BYTES_OF_TEXT: usize = 20_000;

/// What needs no source build. `outer` is the change that these commits lie inside.
pub fn before_builds(cx: &mut Context, space: &SearchSpace, outer: Option<&Culprit>) -> Answer<()> {
    if cx.evidence.sources.scores(cx.job, &space.history).is_empty() && builds_ahead(cx, space) >= LEAST_BUILDS {
        let mut clues = Clues::default();
        let mut error = String::new();
        if let Some(outer) = outer {
            clues.pass = optional(explain::guilty_pass(cx, outer))?;
            error = cx.look(&outer.space, |bisection| bisection.failure().map(|run| run.output())).unwrap_or_default();
        }
        weigh(cx, space, Clues { words: Some(words(cx.job, &error)), ..clues })?;
    }
    cx.results.visit(space).hints = Some(known_hints(cx, space));
    Ok(())
}

/// All that the search goes by, once the two ends are known to differ.
pub fn after_ends(cx: &mut Context, space: &SearchSpace) -> Answer<Hints> {
    let mut answer = trace_lines(cx, space).and_then(|()| with_mentions(cx, space));
    match &mut answer {
        Ok(hints) => cx.results.visit(space).hints = Some(hints.clone()),
        Err(NoAnswer::NeedsWork(plan)) => {
            let (hints, workers) = (known_hints(cx, space), cx.scheduler.workers());
            *plan.progress = cx.look(space, |bisection| progress(bisection, &Probes::default(), Some(&hints), workers));
        }
        Err(NoAnswer::Stopped(_)) => {}
    }
    answer
}

/// How many builds halving would take. None, once it is too late to ask for more clues, or where no worker could use them.
fn builds_ahead(cx: &mut Context, space: &SearchSpace) -> f64 {
    if !space.history.can_be_weighed || !space.history.has_range() || cx.scheduler.situation.lacks_ranker {
        return 0.0;
    }
    let hints = known_hints(cx, space);
    cx.look(space, |bisection| if bisection.has_begun() { 0.0 } else { bisection.builds_of_halving(&hints) })
}

/// Finds the commits that changed the lines of the backtrace, and those that only the repro executes.
fn trace_lines(cx: &mut Context, space: &SearchSpace) -> Answer<()> {
    let (job, builds) = (cx.job, builds_ahead(cx, space));
    let earlier = cx.evidence.sources.scores(job, &space.history);
    if builds < LEAST_BUILDS || earlier.iter().any(|(clues, _)| !clues.executed.is_empty()) {
        return Ok(());
    }
    let (error, build_seconds) = cx.look(space, |bisection| {
        (bisection.failure().map(|run| run.output()).unwrap_or_default(), bisection.resources.costs.build)
    });
    let mut clues = Clues { executed: coverage::executed_lines(cx, space, builds)?, ..Clues::default() };
    // For a fix, the failure's lines are those of the older end.
    if space.history.newer_end() == space.history.bad {
        clues.backtrace = lines_around_frames(&error, |name| job.contents.keys().any(|own| file_name(own) == name));
    }
    // The diffs are read again for the error's words only if that takes far less than a build.
    let first = earlier.first().filter(|(clues, _)| clues.words.is_some());
    let words = Some(words(job, &error));
    let is_cheap = |seconds: f64| seconds.max(LEAST_SECONDS_OF_A_TASK) < build_seconds / 20.0;
    if first.is_none_or(|(clues, scores)| clues.words != words && is_cheap(scores.seconds)) {
        clues.words = words;
    }
    let is_answered = earlier.len() > 1 && clues.executed.is_empty();
    if clues == Clues::default() || is_answered { Ok(()) } else { weigh(cx, space, clues) }
}

fn weigh(cx: &Context, space: &SearchSpace, clues: Clues) -> Answer<()> {
    let history = &space.history;
    let newer = history.newer_end();
    let older = if newer == history.bad { history.good } else { history.bad };
    let [base, older, newer] = [history.base, older, newer].map(|revision| history.at(revision).id.clone());
    optional(cx.resolve(&history.source, Resolve::Weigh { base, older, newer, clues: Arc::new(clues) })).map(drop)
}

fn known_hints(cx: &Context, space: &SearchSpace) -> Hints {
    let known = cx.evidence.sources.scores(cx.job, &space.history);
    let covered = known.iter().flat_map(|(clues, _)| clues.executed.keys());
    Hints {
        covered_kinds: covered.map(|path| extension(path).to_owned()).collect(),
        scores: known.iter().map(|(_, scores)| Arc::clone(scores)).collect(),
        ..Hints::default()
    }
}

fn with_mentions(cx: &mut Context, space: &SearchSpace) -> Answer<Hints> {
    let history = &space.history;
    // Mentions point at files, and releases list none.
    let mut mentions = Mentions::default();
    if !history.paths.is_empty() {
        mentions =
            cx.look(space, |bisection| bisection.failure().map(|run| run.mentions().clone())).unwrap_or_default();
    }
    let mut holders = BTreeMap::new();
    if !mentions.symbols.is_empty() {
        let query =
            Resolve::Symbols { revision: history.at(history.bad).id.clone(), symbols: mentions.symbols.clone() };
        if let Some(Resolved::Symbols(found)) = optional(cx.resolve(&history.source, query))? {
            holders = found.clone();
        }
    }
    Ok(Hints { mentions, holders, ..known_hints(cx, space) })
}

/// The first so many different words of the error, the flags and the repro.
fn words(job: &Job, error: &str) -> Vec<String> {
    let repro = job.repro.as_ref().and_then(|name| job.contents.get(name)?.bytes().ok()).unwrap_or_default();
    let mut words = BTreeSet::new();
    for (text, most) in
        [(error.as_bytes(), MOST_WORDS / 2), (job.flags.join(" ").as_bytes(), MOST_WORDS), (&repro, MOST_WORDS)]
    {
        for_each_word(&text[..text.len().min(MOST_BYTES_OF_TEXT)], |word| {
            if words.len() < most {
                words.insert(String::from_utf8_lossy(word).into_owned());
            }
        });
    }
    words.into_iter().collect()
}
