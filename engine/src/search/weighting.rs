//! Mixes all that speaks for some commits into one prior, and says why a commit is a suspect.
//!
//! Each signal spreads its strength over the commits that it fits, beside a strength of 1 that is spread over all.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::hints::Hints;
use super::prior::Prior;
use super::problem::Revert;
use super::span::Span;
use crate::history::paths::{extension, is_built};
use crate::history::{History, Revision};
use crate::task::{Score, Signal};

/// What is left of the weight of a commit that cannot change the build. It is not zero, since runs may still point at one.
const OF_AN_IDLE_COMMIT: f64 = 0.01;
/// Below 1, so that a wrong name costs less than one build.
const OF_NAMED_FILES: f64 = 2.0 / 3.0;
const OF_THE_PASS: f64 = 2.0;

fn strength(signal: Signal) -> f64 {
    match signal {
        Signal::Executed => 15.0,
        Signal::Backtrace => 2.0,
        Signal::Words => 0.6,
        Signal::Size => 0.5,
    }
}

#[derive(Default)]
pub struct Weighting {
    /// For each revision, whether it changes nothing that is built.
    is_idle: Vec<bool>,
    parts: Vec<Part>,
    /// Commits that put back lines of the clues which an earlier commit had taken out.
    pub undoings: Vec<Revert>,
}

struct Part {
    strength: f64,
    /// By revision, in any unit.
    weights: BTreeMap<u32, f64>,
    /// For the revisions that it speaks for most. Each completes "It …".
    reasons: HashMap<u32, String>,
}

impl Weighting {
    pub fn new(history: &History, hints: &Hints, index_of: impl Fn(&str) -> Option<u32>) -> Self {
        let built: Vec<bool> = history.paths.iter().map(|path| is_built(path)).collect();
        let is_idle = |commit: &Revision| {
            commit.same_tree || !commit.paths.is_empty() && commit.paths.iter().all(|&path| !built[path as usize])
        };
        let is_idle: Vec<bool> = history.revisions.iter().map(is_idle).collect();

        let pass_files: Vec<&String> = hints.scores.iter().flat_map(|scores| &scores.pass_files).collect();
        let of_pass = history.paths.iter().zip(0..).filter(|(path, _)| pass_files.contains(path)).map(|(_, at)| at);
        let mut parts = vec![
            of_files(history, &of_pass.collect(), OF_THE_PASS, "where the guilty pass is"),
            of_files(history, &hints.paths(history), OF_NAMED_FILES, "which the failure points at"),
        ];
        let latest: BTreeMap<&Signal, &Vec<Score>> = hints.scores.iter().flat_map(|scores| &scores.by_signal).collect();
        let weigher = Weigher::new(&latest);
        for (&signal, scores) in &latest {
            let known = scores.iter().filter(|score| score.amount > 0.0 && score.amount.is_finite());
            let known = known.filter_map(|score| Some((index_of(&score.commit)?, score)));
            let part =
                of_scores(*signal, &weigher, known.filter(|(revision, _)| !is_idle[*revision as usize]).collect());
            if *signal == Signal::Executed {
                parts.push(beyond_coverage(history, &built, &hints.covered_kinds, &part));
            }
            parts.push(part);
        }
        parts.retain(|part| !part.weights.is_empty() && part.strength > 0.0);
        parts.sort_by(|a, b| b.strength.total_cmp(&a.strength));
        let undone = hints.scores.iter().flat_map(|scores| &scores.undone);
        let undoings = undone.filter_map(|(at, of)| Some(Revert { of: index_of(of)?, at: index_of(at)? })).collect();
        Weighting { is_idle, parts, undoings }
    }

    pub fn prior(&self, span: &Span) -> Prior {
        let own = |position| if self.is_idle[span.revision(position) as usize] { OF_AN_IDLE_COMMIT } else { 1.0 };
        let all: f64 = (0..span.len()).map(own).sum();
        let mut weights: Vec<f64> = (0..span.len()).map(|position| own(position) / all).collect();
        for part in &self.parts {
            let inside =
                || part.weights.iter().filter_map(|(&revision, weight)| Some((span.position(revision)?, weight)));
            let total: f64 = inside().map(|(_, weight)| weight).sum();
            for (position, weight) in inside() {
                weights[position as usize] += part.strength * weight / total;
            }
        }
        Prior::new(&weights)
    }

    /// Strongest first.
    pub fn reasons(&self, revision: u32) -> Vec<String> {
        self.parts.iter().filter_map(|part| part.reasons.get(&revision).cloned()).collect()
    }
}

/// Each file gets an equal share, so a seldom touched file weighs more than a busy one.
fn of_files(history: &History, files: &BTreeSet<u32>, strength: f64, why: &str) -> Part {
    let mut touched: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
    for (commit, revision) in history.revisions.iter().zip(0..).filter(|_| !files.is_empty()) {
        for &path in commit.paths.iter().filter(|path| files.contains(path)) {
            touched.entry(path).or_default().push(revision);
        }
    }
    let mut part = Part { strength, weights: BTreeMap::new(), reasons: HashMap::new() };
    for (path, revisions) in touched {
        for &revision in &revisions {
            *part.weights.entry(revision).or_default() += 1.0 / revisions.len() as f64;
            part.reasons.entry(revision).or_insert_with(|| format!("changes {}, {why}", history.paths[path as usize]));
        }
    }
    part
}

/// Turns scores into weights. Its constants were fitted on real regressions; see `docs/performance.md`.
struct Weigher<'a> {
    sizes: HashMap<&'a str, f64>,
    /// As a share of the highest score.
    words: HashMap<&'a str, f64>,
}

impl<'a> Weigher<'a> {
    /// A commit with more lines than this is mostly a sweep, such as a change of names or of layout.
    const LINES_OF_A_SWEEP: f64 = 1000.0;
    /// How much more its lines weigh when a commit also has the most words in common with the bug.
    const OF_THE_BEST_WORDS: f64 = 20.0;

    fn new(scores: &BTreeMap<&Signal, &'a Vec<Score>>) -> Self {
        let amounts = |signal| -> HashMap<&'a str, f64> {
            let scores = scores.get(&signal).into_iter().flat_map(|scores| scores.iter());
            scores.map(|score| (score.commit.as_str(), f64::from(score.amount))).collect()
        };
        let mut words = amounts(Signal::Words);
        let highest = words.values().copied().fold(f64::MIN_POSITIVE, f64::max);
        words.values_mut().for_each(|amount| *amount /= highest);
        Weigher { sizes: amounts(Signal::Size), words }
    }

    /// Ten times the lines is not ten times the risk. A few rare words say much more than many common ones.
    fn weight(&self, signal: Signal, score: &Score) -> f64 {
        let (amount, commit) = (f64::from(score.amount), score.commit.as_str());
        let of_sweep = self.sizes.get(commit).map_or(1.0, |lines| (Self::LINES_OF_A_SWEEP / lines.max(1.0)).min(1.0));
        let of_words = 1.0 + Self::OF_THE_BEST_WORDS * self.words.get(commit).map_or(0.0, |share| share * share);
        match signal {
            Signal::Executed | Signal::Backtrace => (amount * of_sweep).powf(0.6) * of_words,
            Signal::Words => amount * amount,
            Signal::Size => amount.sqrt() * of_sweep,
        }
    }
}

fn of_scores(signal: Signal, weigher: &Weigher, scores: Vec<(u32, &Score)>) -> Part {
    let weight = |score: &Score| weigher.weight(signal, score);
    let reason = |Score { amount, detail, .. }: &Score| {
        let lines = if amount.round() <= 1.0 { "a line".to_owned() } else { format!("{amount:.0} lines") };
        match signal {
            Signal::Executed => format!("changes {lines} that the repro executes, most of all in {detail}"),
            Signal::Backtrace => format!("changes {lines} near the backtrace, in {detail}"),
            Signal::Words => format!("shares words with the repro or its error: {detail}"),
            Signal::Size => format!("is large, with {lines} changed"),
        }
    };
    let weights: BTreeMap<u32, f64> = scores.iter().map(|(revision, score)| (*revision, weight(score))).collect();
    let lightest = weights.values().copied().fold(f64::INFINITY, f64::min);
    let is_notable = |score: &Score| match signal {
        Signal::Size => score.amount >= 100.0 && weight(score) > 2.0 * lightest,
        _ => true,
    };
    let described = scores.iter().filter(|(_, score)| !score.detail.is_empty() && is_notable(score));
    let reasons = described.map(|(revision, score)| (*revision, reason(score))).collect();
    Part { strength: strength(signal), weights, reasons }
}

/// Commits to generated tables, to build files or to another language would lose their weight only for being unseen.
fn beyond_coverage(history: &History, built: &[bool], kinds: &BTreeSet<String>, executed: &Part) -> Part {
    let is_unseen = |&path: &u32| built[path as usize] && !kinds.contains(extension(&history.paths[path as usize]));
    let unseen = history.revisions.iter().zip(0..).filter(|(commit, _)| commit.paths.iter().any(is_unseen));
    let weights: BTreeMap<u32, f64> =
        unseen.filter(|(_, revision)| !executed.weights.contains_key(revision)).map(|(_, at)| (at, 1.0)).collect();
    let share = weights.len() as f64 / history.revisions.len() as f64;
    let strength = if executed.weights.is_empty() { 0.0 } else { executed.strength * share * share };
    Part { strength, weights, reasons: HashMap::new() }
}
