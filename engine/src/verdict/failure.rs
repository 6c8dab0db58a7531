//! A failure, recognised across revisions by its phase, how it ended, and then its error lines.

use lazy_regex::regex;
use regex::Regex;

use super::error_lines::{Line, same_word};
use super::expect::Mismatch;
use super::failed_run::FailedRun;
use super::sample::{Examples, Sample};
use crate::task::{Exit, Phase};

const LINES_IN_A_SYMPTOM: usize = 3;
const MOST_CANDIDATES: usize = 6;

#[derive(Debug, Clone, PartialEq)]
pub struct Failure {
    phase: Phase,
    exit: Exit,
    lines: Vec<Line>,
    /// Lines that sound like errors, but that right runs print too.
    harmless: Vec<Line>,
    frame: Option<String>,
    mismatch: Option<Mismatch>,
    /// The wording or the wrong value changes by itself, so it is not compared.
    erratic: bool,
}

fn failed_runs<'a>(samples: &[&'a Sample]) -> Vec<&'a FailedRun> {
    samples.iter().filter(|sample| !sample.cannot_test()).filter_map(|sample| sample.failure.as_ref()).collect()
}

impl Failure {
    /// One for each different failure of the bad end.
    pub fn candidates(examples: &Examples) -> Vec<Failure> {
        let runs = failed_runs(&examples.bad.samples);
        if runs.is_empty() {
            return Vec::new();
        }
        let harmless: Vec<Line> = match examples.good.samples.iter().find(|sample| sample.is_right()) {
            Some(right) => FailedRun::new(right.last(), None).lines().cloned().collect(),
            None => Vec::new(),
        };
        let mut candidates: Vec<Failure> = Vec::new();
        for run in &runs {
            if candidates.len() < MOST_CANDIDATES && !candidates.iter().any(|known| known.matches(run)) {
                candidates.push(Failure::new(run, &harmless));
            }
        }
        let is_usual = |failure: &Failure| runs.iter().filter(|run| failure.matches(run)).count() * 2 > runs.len();
        if candidates.len() >= 3 && !candidates.iter().any(is_usual) {
            candidates.push(candidates[0].clone().with_only_common_words(&runs));
        }
        let others = failed_runs(&examples.others);
        for candidate in &mut candidates {
            candidate.erratic |= candidate.is_garbage(others.iter().copied());
        }
        candidates
    }

    /// For when hardly two failures read alike: keeps the words that most of them have.
    fn with_only_common_words(mut self, runs: &[&FailedRun]) -> Self {
        let is_common = |word: &String| {
            runs.iter().filter(|run| run.lines().any(|line| line.words.contains(word))).count() * 2 > runs.len()
        };
        for line in &mut self.lines {
            line.words.retain(is_common);
        }
        self.lines.retain(|line| !line.words.is_empty());
        Failure { frame: None, erratic: true, ..self }
    }

    /// Uninitialised memory gives each build its own wrong value in the same place.
    fn is_garbage<'a>(&self, others: impl Iterator<Item = &'a FailedRun>) -> bool {
        let Some(own) = &self.mismatch else { return false };
        let mut values = vec![own];
        for other in others.filter_map(|other| other.mismatch.as_ref()).filter(|other| own.same_place(other)) {
            if !values.iter().any(|known| known.resembles(other)) {
                values.push(other);
            }
        }
        values.len() >= 4
    }

    /// The failure of one run, with no right run to compare it with.
    pub fn of(run: &FailedRun) -> Self {
        Failure::new(run, &[])
    }

    fn new(run: &FailedRun, harmless: &[Line]) -> Self {
        let is_meaningful = |line: &&Line| !harmless.iter().any(|known| known.words == line.words);
        let mut lines: Vec<Line> = run.errors.iter().filter(is_meaningful).take(LINES_IN_A_SYMPTOM).cloned().collect();
        match run.exit {
            _ if run.mismatch.is_some() => lines.clear(),
            Exit::Code(_) if lines.is_empty() => lines.extend(run.last_line.iter().filter(is_meaningful).cloned()),
            Exit::Code(_) | Exit::Signal(_) => {}
            // What was printed before a limit struck is an accident of timing.
            _ => lines.clear(),
        }
        Failure {
            phase: run.phase,
            exit: run.exit,
            lines,
            harmless: harmless.to_vec(),
            frame: run.frame.clone(),
            mismatch: run.mismatch.clone(),
            erratic: false,
        }
    }

    pub fn matches(&self, run: &FailedRun) -> bool {
        const SIGABRT: i32 = 6;
        let is_other_frame =
            self.frame.as_ref().zip(run.frame.as_ref()).is_some_and(|(own, other)| !same_word(own, other));
        // One bug can change its exit status between releases, so its words count for more.
        let both_give_up =
            [self.exit, run.exit].iter().all(|exit| matches!(exit, Exit::Code(1..) | Exit::Signal(SIGABRT)));
        let is_like_exit = self.exit == run.exit || (both_give_up && !self.lines.is_empty());
        if is_other_frame || self.phase != run.phase || !is_like_exit {
            return false;
        }
        match (&self.mismatch, &run.mismatch) {
            (Some(own), Some(other)) => self.erratic || own.resembles(other),
            (None, None) if self.lines.is_empty() && matches!(self.exit, Exit::Code(_)) => {
                let own_words = Failure::new(run, &self.harmless).lines;
                own_words.is_empty() || self.erratic && own_words.iter().all(|line| !run.errors.contains(line))
            }
            (None, None) => self.lines.iter().all(|line| run.has_line(line)) || self.lacks_only_a_trailer(run),
            _ => false,
        }
    }

    /// A later revision may add a line after the error. Any error of the run's own makes it another failure.
    fn lacks_only_a_trailer(&self, run: &FailedRun) -> bool {
        let is_known = |line: &Line| self.lines.iter().chain(&self.harmless).any(|known| known.resembles(line));
        run.has_line(&self.lines[0]) && run.lines().all(is_known)
    }

    pub fn describe(&self, passes_with: Option<&Regex>) -> String {
        let location = regex!(r"(?i)^(?:\S+: *)*?(?:fatal )?error[^:\s]*: +(?:LoadError: +)?");
        let lines: Vec<String> = self.lines.iter().map(|line| location.replace(&line.text, "").into_owned()).collect();
        let (phase, exit, lines) = (self.phase, self.exit, lines.join(" / "));
        match (&self.mismatch, exit) {
            (Some(mismatch), _) => format!("{phase} gives a wrong result: it {}", mismatch.sentence),
            (None, Exit::SUCCESS) => {
                format!("{phase} exits 0 without printing: {}", passes_with.map_or("", Regex::as_str))
            }
            _ if lines.is_empty() => {
                format!("{phase} {exit}{}", self.frame.as_ref().map_or(String::new(), |name| format!(" in {name}")))
            }
            (None, Exit::Code(_)) => format!("{phase} fails with: {lines}"),
            _ => format!("{phase} {exit}: {lines}"),
        }
    }
}
