//! A symptom that the search has settled, for reading runs of an altered repro.

use regex::Regex;

use super::backtrace::{running_pass, unit_of_running_pass};
use super::reading::Reading;
use super::sample::{Examples, RunsOfEnd, Sample};
use super::symptom::Symptom;
use crate::report::Verdict;
use crate::search::median;
use crate::spec::input::InputError;
use crate::spec::{CompiledCheck, Job};
use crate::task::{Exit, KnownRuns, Phase, Step};

/// The median of so many runs stands for a measurement that varies.
const RUNS_OF_A_NOISY_MEASUREMENT: u32 = 5;
const MOST_RUNS_OF_A_FLAKY_REPRO: f64 = 200.0;

pub struct KnownSymptom {
    check: CompiledCheck,
    symptom: Symptom,
    /// A place in the repro. Its number moves when lines are taken out, so it is never compared.
    line_number: Option<Regex>,
    good: Vec<Reading>,
    bad: Vec<Reading>,
    /// A run of the bad side that has the symptom.
    example: Option<Sample>,
}

impl KnownSymptom {
    pub fn new(job: &Job, runs: &KnownRuns) -> Result<Self, InputError> {
        let name = job.repro.as_ref().and_then(|path| path.rsplit('/').next());
        let place =
            |name| Regex::new(&format!(r#"({}(?::|", line |\(| line ))\d+(?::\d+)?"#, regex::escape(name))).ok();
        let mut known = KnownSymptom {
            check: CompiledCheck::new(&job.check, &job.contents)?,
            symptom: Symptom::Unknown,
            line_number: name.and_then(place),
            good: Vec::new(),
            bad: Vec::new(),
            example: None,
        };
        let [good, bad] = [&runs.good, &runs.bad].map(|side| {
            let usable = side.runs.iter().filter(|(steps, _)| !steps.is_empty());
            usable.map(|(steps, times)| (known.sample(steps), *times as usize)).collect::<Vec<_>>()
        });
        fn repeated<'a>(revision: &'a str, runs: &'a [(Sample, usize)]) -> RunsOfEnd<'a> {
            let samples = runs.iter().flat_map(|(sample, times)| std::iter::repeat_n(sample, *times)).collect();
            RunsOfEnd { revision, samples }
        }
        let (good_runs, bad_runs) = (repeated(&runs.good.revision, &good), repeated(&runs.bad.revision, &bad));
        let examples = Examples { good: good_runs, bad: bad_runs, others: Vec::new() };
        known.symptom = Symptom::learn(&known.check, &examples);
        let read = |end: &RunsOfEnd| end.samples.iter().map(|run| known.symptom.read(&known.check, run)).collect();
        (known.good, known.bad) = (read(&examples.good), read(&examples.bad));
        let is_shown = |sample: &Sample| known.symptom.read(&known.check, sample) == Reading::Shown;
        known.example = bad.into_iter().map(|(sample, _)| sample).find(is_shown);
        Ok(known)
    }

    fn sample(&self, steps: &[Step]) -> Sample {
        let masked = |text: &String| match &self.line_number {
            Some(place) => place.replace_all(text, "${1}1").into_owned(),
            None => text.clone(),
        };
        let step = |step: &Step| Step { stdout: masked(&step.stdout), stderr: masked(&step.stderr), ..*step };
        Sample::new(steps.iter().map(step).collect(), &self.check)
    }

    fn read(&self, steps: &[Step]) -> Reading {
        self.symptom.read(&self.check, &self.sample(steps))
    }

    pub fn is_measured(&self) -> bool {
        self.check.metric.is_some()
    }

    /// Whether the bad side's own runs are told by it.
    pub fn is_recognised(&self) -> bool {
        self.example.is_some() || self.gap().is_some()
    }

    /// Every run of the bad side showed it, or each side always measured the same.
    pub fn is_steady(&self) -> bool {
        let is_constant = |readings: &[Reading]| readings.iter().all(|reading| *reading == readings[0]);
        is_constant(&self.bad) && (!self.is_measured() || is_constant(&self.good))
    }

    /// How many runs it takes to see the symptom with this probability, or to measure.
    pub fn runs_for(&self, confidence: f64) -> u32 {
        if self.is_measured() {
            return if self.is_steady() { 1 } else { RUNS_OF_A_NOISY_MEASUREMENT };
        }
        // One more run is counted against it, since a few cannot show that it never fails to come.
        let shown = self.bad.iter().filter(|reading| **reading == Reading::Shown).count();
        let rate = shown as f64 / (self.bad.len() + 1) as f64;
        ((1.0 - confidence).ln() / (1.0 - rate).ln()).ceil().clamp(1.0, MOST_RUNS_OF_A_FLAKY_REPRO) as u32
    }

    /// Enough for a search, whose answer is then proved.
    pub fn runs_to_search(&self) -> u32 {
        if self.is_steady() { 1 } else { self.runs_for(0.95) }
    }

    /// What one run says. A measurement says nothing by itself, and counts as good.
    pub fn verdict(&self, steps: &[Step]) -> Verdict {
        match self.read(steps) {
            Reading::Shown => Verdict::Bad,
            Reading::Clean | Reading::OtherResult | Reading::Measured(_) => Verdict::Good,
            Reading::Other | Reading::Unmeasured(_) => Verdict::Other,
            Reading::CannotTest => Verdict::Unbuildable,
        }
    }

    pub fn measure<'a>(&self, runs: impl IntoIterator<Item = &'a [Step]>) -> Option<f64> {
        let values: Option<Vec<f64>> = runs.into_iter().map(|steps| self.read(steps).value()).collect();
        median(values?)
    }

    fn medians(&self) -> Option<(f64, f64)> {
        let of = |readings: &[Reading]| median(readings.iter().filter_map(Reading::value));
        of(&self.good).zip(of(&self.bad))
    }

    /// From the good side's measurement to the bad side's.
    pub fn gap(&self) -> Option<f64> {
        self.medians().map(|(good, bad)| bad - good).filter(|gap| *gap != 0.0)
    }

    /// Whether two measurements of a smaller repro still differ by half as much, for their size.
    pub fn keeps_gap(&self, good: f64, bad: f64) -> bool {
        let share = |good: f64, bad: f64| (bad - good) / good.abs().max(bad.abs());
        self.medians().is_some_and(|(own_good, own_bad)| share(good, bad) / share(own_good, own_bad) >= 0.5)
    }

    /// The pass that a crash's stack dump names, and what it ran on.
    pub fn crashed_pass(&self) -> Option<(String, Option<String>)> {
        let stderr = &self.example.as_ref()?.last().stderr;
        Some((running_pass(stderr)?, unit_of_running_pass(stderr)))
    }

    /// As opposed to a crash, a hang or an error of the compiler, which no repro is meant to give.
    pub fn is_wrong_result(&self) -> bool {
        self.example.as_ref().is_some_and(|run| match run.last().exit.decoded() {
            Exit::SUCCESS => true,
            Exit::Code(_) => {
                let is_failed_check =
                    lazy_regex::regex_is_match!(r"(?i)AssertionError|wrong|mismatch|test failed", &run.output());
                run.last().phase == Phase::Run && is_failed_check || run.output().contains("CHECK")
            }
            _ => false,
        })
    }
}
