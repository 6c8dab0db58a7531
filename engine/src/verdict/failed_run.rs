//! What is known of one run that is not right.

use super::error_lines::{Line, error_lines, top_frame};
use super::expect::{Mismatch, first_mismatch};
use super::output::{combined_output, without_colour};
use crate::spec::CompiledCheck;
use crate::task::{Exit, Phase, Step};

#[derive(Debug)]
pub struct FailedRun {
    pub phase: Phase,
    pub exit: Exit,
    pub errors: Vec<Line>,
    /// Stands in when no line sounds like an error.
    pub last_line: Option<Line>,
    /// The function that a crash's backtrace starts in.
    pub frame: Option<String>,
    pub mismatch: Option<Mismatch>,
}

impl FailedRun {
    /// Nothing, if the run exits 0 and satisfies `expect` and `passes_with`.
    pub fn of(steps: &[Step], check: &CompiledCheck) -> Option<Self> {
        let last = steps.last()?;
        if last.exit != Exit::SUCCESS {
            return Some(FailedRun::new(last, None));
        }
        if let Some(expected) = &check.expected_output
            && let Some(mismatch) = first_mismatch(expected, &last.stdout, check.tolerance)
        {
            return Some(FailedRun::new(last, Some(mismatch)));
        }
        match &check.passes_with {
            Some(pattern) if !pattern.is_match(&combined_output(steps)) => Some(FailedRun::new(last, None)),
            _ => None,
        }
    }

    pub fn new(step: &Step, mismatch: Option<Mismatch>) -> Self {
        let last = |text: &str| without_colour(text).lines().rfind(|line| !line.trim().is_empty()).map(Line::new);
        FailedRun {
            phase: step.phase,
            exit: step.exit.decoded(),
            errors: error_lines(step),
            last_line: last(&step.stderr).or_else(|| last(&step.stdout)).filter(|line| !line.words.is_empty()),
            frame: if let Exit::Signal(_) = step.exit.decoded() { top_frame(&step.stderr) } else { None },
            mismatch,
        }
    }

    pub fn has_line(&self, wanted: &Line) -> bool {
        self.lines().any(|line| wanted.resembles(line))
    }

    pub fn lines(&self) -> impl Iterator<Item = &Line> {
        self.errors.iter().chain(&self.last_line)
    }
}
