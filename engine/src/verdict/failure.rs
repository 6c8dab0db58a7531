//! One bug, in each of the forms that it has been seen to take.

use regex::Regex;

use super::error_lines::Line;
use super::failed_run::{FailedRun, Signature, Values};
use super::sample::{Examples, Sample, distinct};

const MOST_CANDIDATES: usize = 6;

#[derive(Debug, Clone, PartialEq)]
pub struct Failure {
    /// The first is the one to quote. Each of the others has been seen beside it on one revision.
    forms: Vec<Signature>,
    values: Values,
    /// Lines that sound like errors, but that right runs print too.
    harmless: Vec<Line>,
    /// It is no failure of FileCheck, and the good end has one: the `CHECK` lines were written for other code.
    has_stale_checks: bool,
}

impl Failure {
    /// One for each different failure of the bad end.
    pub fn candidates(examples: &Examples) -> Vec<Failure> {
        if examples.bad.samples.iter().all(|sample| sample.failed_run().is_none()) {
            return Vec::new();
        }
        let harmless = harmless_lines(examples);
        let (good, bad) = (signatures(&examples.good.samples, &harmless), signatures(&examples.bad.samples, &harmless));
        let mut revisions: Vec<Vec<Signature>> =
            examples.others.iter().map(|runs| signatures(runs, &harmless)).collect();
        revisions.push(bad.clone());

        let mut candidates: Vec<Failure> = Vec::new();
        for run in &bad {
            if candidates.len() < MOST_CANDIDATES && !candidates.iter().any(|known| known.has_form(run)) {
                candidates.push(Failure::around(run, &revisions, &good, &harmless));
            }
        }
        let is_usual = |failure: &Failure| bad.iter().filter(|run| failure.has_form(run)).count() * 2 > bad.len();
        if candidates.len() >= 3 && !candidates.iter().any(is_usual) {
            candidates.push(candidates[0].clone().with_only_common_words(&bad));
        }
        candidates
    }

    /// The commonest failure among one revision's runs. Nothing, if none failed.
    pub fn of_revision(runs: &[&Sample], examples: &Examples) -> Option<Failure> {
        let harmless = harmless_lines(examples);
        let own = signatures(runs, &harmless);
        Some(Failure::around(&own.first()?.clone(), &[own], &[], &harmless))
    }

    /// Takes in what the revisions show to vary by itself. A crash that the good end has too is another bug.
    fn around(first: &Signature, revisions: &[Vec<Signature>], good: &[Signature], harmless: &[Line]) -> Self {
        let is_alike = |run: &&Signature| first.is_like(run, Values::Ignored);
        let has_values_that_vary = |runs: &Vec<Signature>| {
            let mut alike = runs.iter().filter(is_alike);
            alike.next().is_some_and(|one| alike.any(|other| !one.is_like(other, Values::Compared)))
        };
        let values = if revisions.iter().any(has_values_that_vary) { Values::Ignored } else { Values::Compared };

        let has_stale_checks = !first.is_failed_filecheck() && good.iter().any(Signature::is_failed_filecheck);
        let mut failure = Failure { forms: vec![first.clone()], values, harmless: harmless.to_vec(), has_stale_checks };
        let is_on_good_end = |run: &Signature| good.iter().any(|stray| stray.is_like(run, Values::Ignored));
        for runs in revisions.iter().rev().filter(|_| !is_on_good_end(first)) {
            let Some(known) = runs.iter().find(|run| failure.has_form(run)) else { continue };
            for run in runs.iter().filter(|run| run.may_be_form_of(known) && !is_on_good_end(run)) {
                if !failure.has_form(run) && failure.forms.len() < MOST_CANDIDATES {
                    failure.forms.push(run.clone());
                }
            }
        }
        failure
    }

    /// For when hardly two failures read alike: keeps the words that most of them have.
    fn with_only_common_words(mut self, runs: &[Signature]) -> Self {
        let is_common = |word: &String| {
            runs.iter().filter(|run| run.lines.iter().any(|line| line.words.contains(word))).count() * 2 > runs.len()
        };
        self.forms.truncate(1);
        for line in &mut self.forms[0].lines {
            line.words.retain(is_common);
        }
        self.forms[0].frame = None;
        Failure { values: Values::Ignored, ..self }
    }

    fn has_form(&self, run: &Signature) -> bool {
        self.forms.iter().any(|form| form.is_like(run, self.values))
    }

    pub fn matches(&self, run: &FailedRun) -> bool {
        self.has_form(&run.signature(&self.harmless))
    }

    /// Whether the run fails only by rounding or by stale `CHECK` lines, while this failure is worse than that.
    pub fn dwarfs(&self, run: &FailedRun) -> bool {
        let run = run.signature(&self.harmless);
        !self.forms[0].is_drift() && run.is_drift() || self.has_stale_checks && run.is_failed_filecheck()
    }

    pub fn describe(&self, passes_with: Option<&Regex>) -> String {
        self.forms[0].describe(passes_with)
    }
}

/// Of each different run that failed, commonest first.
fn signatures(runs: &[&Sample], harmless: &[Line]) -> Vec<Signature> {
    const MOST: usize = 24;
    let failed = distinct(runs.iter().copied()).into_iter().filter_map(|(sample, _)| sample.failed_run());
    failed.take(MOST).map(|run| run.signature(harmless)).collect()
}

fn harmless_lines(Examples { good, bad, others }: &Examples) -> Vec<Line> {
    let revisions = [&good.samples, &bad.samples].into_iter().chain(others);
    let mut harmless: Vec<Line> = Vec::new();
    for right in revisions.filter_map(|runs| runs.iter().find(|sample| sample.is_right())) {
        for line in right.lines_of_right_run() {
            if !harmless.contains(line) {
                harmless.push(line.clone());
            }
        }
    }
    harmless
}
