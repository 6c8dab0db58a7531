//! What is known of one run that is not right, and whether another failed in the same way.

use regex::Regex;

use super::backtrace::{failed_test, running_pass, top_frame};
use super::diagnostics::{Diagnostics, is_filecheck_error, without_location};
use super::error_lines::{Line, same_word};
use super::expect::{Mismatch, first_mismatch};
use super::output::{combined_output, without_colour};
use crate::spec::CompiledCheck;
use crate::task::{Exit, Phase, Step};

/// Later errors are mostly the consequences of the first few.
const LINES_COMPARED: usize = 4;
const LINES_QUOTED: usize = 3;
const SIGABRT: Exit = Exit::Signal(6);

#[derive(Debug)]
pub struct FailedRun {
    phase: Phase,
    exit: Exit,
    stderr: Diagnostics,
    stdout: Diagnostics,
    frame: Option<String>,
    pass: Option<String>,
    test: Option<String>,
    mismatch: Option<Mismatch>,
    /// It printed so much that its last line is no summary.
    is_long: bool,
    /// See [`crate::spec::Check::judges_itself`].
    judges_itself: bool,
}

/// What tells one failure from another.
#[derive(Debug, Clone, PartialEq)]
pub struct Signature {
    phase: Phase,
    exit: Exit,
    pub lines: Vec<Line>,
    /// The lines are diagnostics, and not merely the last that were printed.
    has_errors: bool,
    place: Option<String>,
    /// The function that a crash's backtrace starts in.
    pub frame: Option<String>,
    pass: Option<String>,
    test: Option<String>,
    mismatch: Option<Mismatch>,
    /// It is a test's own verdict, which is the same whatever its status and the values in its message.
    is_verdict: bool,
}

/// Whether error codes and wrong values are compared.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Values {
    Compared,
    Ignored,
}

impl FailedRun {
    /// Nothing, if the run exits 0 and satisfies `expect` and `passes_with`.
    pub fn of(steps: &[Step], check: &CompiledCheck) -> Option<Self> {
        let last = steps.last()?;
        let mismatch = || first_mismatch(check.expected_output.as_ref()?, &last.stdout, check.tolerance);
        let lacks_pattern = || check.passes_with.as_ref().is_some_and(|right| !right.is_match(&combined_output(steps)));
        if last.exit != Exit::SUCCESS {
            Some(FailedRun { judges_itself: check.judges_itself, ..FailedRun::new(last, &check.own_files) })
        } else if let Some(mismatch) = mismatch() {
            Some(FailedRun { mismatch: Some(mismatch), ..FailedRun::new(last, &[]) })
        } else {
            lacks_pattern().then(|| FailedRun::new(last, &[]))
        }
    }

    pub fn new(step: &Step, own_files: &[String]) -> Self {
        let (stderr, exit) = (without_colour(&step.stderr), step.exit.decoded());
        let stdout = without_colour(&step.stdout);
        // A driver may catch the crash of its compiler, and exit with a status.
        let has_crashed = matches!(exit, Exit::Signal(_)) || stderr.contains("Stack dump:");
        FailedRun {
            phase: step.phase,
            exit,
            stderr: Diagnostics::of(&stderr, false, own_files),
            stdout: Diagnostics::of(&stdout, true, own_files),
            frame: top_frame(&stderr).filter(|_| has_crashed),
            pass: running_pass(&stderr),
            test: failed_test(&stdout),
            mismatch: None,
            is_long: step.stdout.lines().nth(5).is_some(),
            judges_itself: false,
        }
    }

    pub fn lines(&self) -> impl Iterator<Item = &Line> {
        [&self.stderr, &self.stdout].into_iter().flat_map(|stream| stream.errors.iter().chain(&stream.last_line))
    }

    /// `harmless` are lines that right runs print too.
    pub fn signature(&self, harmless: &[Line]) -> Signature {
        let meaningful = |lines: &mut dyn Iterator<Item = &Line>| -> Vec<Line> {
            let is_harmless =
                |line: &Line| harmless.iter().any(|known| known.words == line.words && known.values == line.values);
            lines.filter(|line| !is_harmless(line)).cloned().collect()
        };
        let has_backtrace = self.frame.is_some() || self.pass.is_some();
        let mut errors = meaningful(&mut self.stderr.errors.iter());
        // A test framework reports the repro's failed check on standard output, and only gives up on the other.
        if (errors.is_empty() || self.stdout.place.is_some()) && !has_backtrace {
            errors.splice(..0, meaningful(&mut self.stdout.errors.iter()));
        }
        let has_errors = !errors.is_empty();
        let is_verdict = self.judges_itself && matches!(self.exit, Exit::Code(_));
        let mut lines = match self.exit {
            _ if self.mismatch.is_some() => Vec::new(),
            Exit::Code(_) | Exit::Signal(_) if has_errors => errors,
            _ if has_backtrace => Vec::new(),
            Exit::SUCCESS if self.is_long => Vec::new(),
            Exit::SUCCESS => meaningful(&mut self.stdout.last_line.iter()),
            // A script that talks when it passes may end with make's or git's words, which differ in each revision.
            Exit::Code(_) if is_verdict && !harmless.is_empty() => Vec::new(),
            Exit::Code(_) => meaningful(&mut self.stderr.last_line.iter().chain(&self.stdout.last_line)),
            SIGABRT => meaningful(&mut self.stderr.last_line.iter()),
            // What was printed before a crash or a limit struck is an accident of timing.
            _ => Vec::new(),
        };
        if lines.is_empty() && !has_backtrace && matches!(self.exit, Exit::Code(1..) | SIGABRT) {
            lines = meaningful(&mut self.stderr.wrappers.iter().chain(&self.stdout.wrappers));
        }
        Signature {
            phase: self.phase,
            exit: self.exit,
            has_errors: has_errors && !lines.is_empty(),
            place: self.stderr.place.clone().or(self.stdout.place.clone()).filter(|_| !lines.is_empty()),
            lines,
            frame: self.frame.clone(),
            pass: self.pass.clone(),
            test: self.test.clone(),
            mismatch: self.mismatch.clone(),
            is_verdict,
        }
    }
}

impl Signature {
    pub fn is_like(&self, other: &Signature, values: Values) -> bool {
        let same = |own: &Option<String>, theirs: &Option<String>| Some(same_word(own.as_ref()?, theirs.as_ref()?));
        // A wild jump lands in another function in each build, while the pass stays the same.
        let same_spot = same(&self.pass, &other.pass).or(same(&self.frame, &other.frame));
        let differ = |own: &Option<String>, theirs: &Option<String>| own.is_some() && theirs.is_some() && own != theirs;
        let is_elsewhere =
            same_spot == Some(false) || differ(&self.place, &other.place) || differ(&self.test, &other.test);
        let gives_up = |exit| matches!(exit, Exit::Code(1..) | Exit::Signal(_));
        let are_verdicts = self.is_verdict && other.is_verdict;
        let is_same_exit = self.exit == other.exit || are_verdicts;
        if self.phase != other.phase || is_elsewhere || !(is_same_exit || gives_up(self.exit) && gives_up(other.exit)) {
            return false;
        }
        match (&self.mismatch, &other.mismatch) {
            (Some(own), Some(theirs)) => return values == Values::Ignored || own.resembles(theirs),
            (None, None) => {}
            _ => return false,
        }
        // A job with `passes_with` has said that any other value is wrong.
        let values = if self.exit == Exit::SUCCESS || are_verdicts { Values::Ignored } else { values };
        match (self.lines.is_empty(), other.lines.is_empty()) {
            (true, true) => is_same_exit || same_spot == Some(true),
            // A header or a trailer may come or go, and one bug can change its signal, so its words count for more.
            (false, false) => {
                (is_same_exit || self.has_errors && other.has_errors)
                    && (self.is_within(other, values) || other.is_within(self, values))
            }
            _ => is_same_exit && matches!(self.exit, Exit::Signal(_)) && self.exit != SIGABRT,
        }
    }

    fn is_within(&self, other: &Signature, values: Values) -> bool {
        let is_like = |own: &Line, theirs: &Line| {
            own.is_worded_like(theirs) && (values == Values::Ignored || own.has_values_like(theirs))
        };
        self.lines.iter().take(LINES_COMPARED).all(|own| other.lines.iter().any(|theirs| is_like(own, theirs)))
    }

    /// Damaged memory ends one run with a signal and the next with another, or with a complaint. A race, or
    /// an error that a GPU reports late, strikes at one line or test and then at another.
    pub fn may_be_form_of(&self, other: &Signature) -> bool {
        let has_crashed = |run: &Signature| matches!(run.exit, Exit::Signal(_));
        let are_crashes = has_crashed(self) && has_crashed(other) && !(self.has_errors && other.has_errors);
        let anywhere = || Signature { place: None, test: None, ..self.clone() };
        self.phase == other.phase && are_crashes || anywhere().is_like(other, Values::Compared)
    }

    /// Whether it is a check that failed by no more than rounding.
    pub fn is_drift(&self) -> bool {
        let verdicts: Vec<bool> = self.lines.iter().filter_map(Line::is_drift).collect();
        let has_only_drift = !verdicts.is_empty() && !verdicts.contains(&false);
        self.mismatch.as_ref().map_or(has_only_drift, |mismatch| mismatch.is_drift)
    }

    pub fn is_failed_filecheck(&self) -> bool {
        self.lines.first().is_some_and(|line| is_filecheck_error(&line.text))
    }

    pub fn describe(&self, passes_with: Option<&Regex>) -> String {
        let lines: Vec<&str> = self.lines.iter().take(LINES_QUOTED).map(|line| without_location(&line.text)).collect();
        let (phase, exit, mut lines) = (self.phase, self.exit, lines.join(" / "));
        let spot = self.test.as_ref().or(self.place.as_ref());
        if let Some(spot) = spot.filter(|spot| !lines.is_empty() && !lines.contains(*spot)) {
            lines += &format!(" ({spot})");
        }
        match (&self.mismatch, exit) {
            (Some(mismatch), _) => format!("{phase} gives a wrong result: it {}", mismatch.sentence),
            (None, Exit::SUCCESS) => {
                format!("{phase} exits 0 without printing: {}", passes_with.map_or("", Regex::as_str))
            }
            _ if lines.is_empty() => match (&self.pass, &self.frame) {
                (Some(pass), _) => format!("{phase} {exit} in the pass '{pass}'"),
                (None, Some(frame)) => format!("{phase} {exit} in {frame}"),
                (None, None) => format!("{phase} {exit}"),
            },
            (None, Exit::Code(_)) => format!("{phase} fails with: {lines}"),
            _ => format!("{phase} {exit}: {lines}"),
        }
    }
}
