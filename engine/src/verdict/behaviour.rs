//! What a revision that is neither good nor bad does, so that those that do the same can be grouped.

use super::baseline::Baseline;
use super::departure::{Departure, IN_PLACE_OF, Level};
use super::difference::forms;
use super::failure::Failure;
use super::sample::{Examples, Sample};
use super::symptom::Symptom;
use crate::spec::CompiledCheck;

pub enum OtherBehaviour<'a> {
    Fails(Failure),
    Prints {
        baseline: &'a Baseline,
        level: Level,
        /// More than one, if its wrong values vary from run to run.
        forms: Vec<Departure>,
    },
}

impl<'a> OtherBehaviour<'a> {
    /// `runs` are of one revision. Nothing, if they neither fail nor print another result.
    pub fn of(runs: &[&Sample], symptom: &'a Symptom, examples: &Examples) -> Option<Self> {
        if let Some(failure) = Failure::of_revision(runs, examples) {
            return Some(OtherBehaviour::Fails(failure));
        }
        let (baseline, level) = symptom.baseline()?;
        let forms: Vec<Departure> = forms(baseline, level, runs).into_iter().map(|(form, _)| form).collect();
        (!forms.is_empty()).then_some(OtherBehaviour::Prints { baseline, level, forms })
    }

    pub fn is_shown_by(&self, sample: &Sample) -> bool {
        match self {
            OtherBehaviour::Fails(failure) => sample.failed_run().is_some_and(|run| failure.matches(run)),
            OtherBehaviour::Prints { .. } if !sample.is_right() => false,
            OtherBehaviour::Prints { baseline, level, forms } => match (baseline.departure(sample, *level), &forms[..])
            {
                (None, _) => false,
                (Some(departure), [steady]) => baseline.is_same(steady, &departure),
                (Some(departure), _) => forms.iter().any(|form| form.missing == departure.missing),
            },
        }
    }

    pub fn describe(&self, check: &CompiledCheck) -> String {
        match self {
            OtherBehaviour::Fails(failure) => failure.describe(check.passes_with.as_ref()),
            OtherBehaviour::Prints { baseline, forms, .. } => {
                format!("it {}", baseline.describe(&forms[0], IN_PLACE_OF))
            }
        }
    }
}

/// How most of one revision's right runs differ from the good end's. It completes "it …".
pub fn changed_output(runs: &[&Sample], examples: &Examples, check: &CompiledCheck) -> Option<String> {
    let baseline = Baseline::learn(examples, check.tolerance)?;
    let right_runs = runs.iter().filter(|sample| sample.is_right()).count();
    let (departure, count) = forms(&baseline, Level::Details, runs).into_iter().next()?;
    (2 * count > right_runs).then(|| baseline.describe(&departure, IN_PLACE_OF))
}
