//! A wrong result that exits 0: what the bad end prints where the good end prints something steady.

use std::collections::BTreeSet;

use super::baseline::Baseline;
use super::departure::{Departure, IN_PLACE_OF, Level, WHERE_GOOD_PRINTS};
use super::reading::Reading;
use super::sample::{Examples, Sample, distinct};
use crate::report::ONLY_A_DIFFERENCE;
use crate::spec::Tolerance;

/// So many builds, each with a wild value of its own, show that the value is garbage.
const BUILDS_TO_SEE_GARBAGE: usize = 3;

#[derive(Debug, Clone, PartialEq)]
pub struct Difference {
    baseline: Baseline,
    level: Level,
    /// The bad end's commonest.
    departure: Departure,
    /// The part of it that no revision shows without the rest.
    quoted: Departure,
    erratic: Option<Erratic>,
    pub ambiguity: Option<Ambiguity>,
}

/// The wordings of lines whose wrong values vary by themselves, so that any wrong value is the symptom.
#[derive(Debug, Clone, PartialEq)]
struct Erratic {
    sometimes_wrong: BTreeSet<u64>,
    always_wrong: BTreeSet<u64>,
}

impl Erratic {
    fn of(baseline: &Baseline, forms: &[(Departure, usize)]) -> Self {
        let wordings: Vec<BTreeSet<u64>> = forms.iter().map(|(form, _)| baseline.wordings(form)).collect();
        let sometimes_wrong: BTreeSet<u64> = wordings.iter().flatten().copied().collect();
        let is_always_wrong = |wording: &u64| wordings.iter().all(|own| own.contains(wording));
        Erratic { always_wrong: sometimes_wrong.iter().copied().filter(is_always_wrong).collect(), sometimes_wrong }
    }

    fn fits(&self, wrong: &BTreeSet<u64>) -> bool {
        !wrong.is_disjoint(&self.sometimes_wrong) && wrong.is_superset(&self.always_wrong)
    }
}

/// Why a difference cannot be taken for the bug without the user's word.
#[derive(Debug, Clone, PartialEq)]
pub enum Ambiguity {
    /// Every revision so far prints its own value. It is garbage only if some revision agrees with the good end.
    NewInEachRevision,
    /// Only some of the runs also do this, which completes "it …".
    Intermittent(String),
}

impl Difference {
    /// Details count only where the ends' results agree, so that they cannot hide a wrong result.
    pub fn learn(examples: &Examples, tolerance: Tolerance) -> Option<Self> {
        if examples.good.samples.iter().filter(|sample| sample.is_right()).count() < 2 {
            return None;
        }
        let baseline = Baseline::learn(examples, tolerance)?;
        [Level::Results, Level::Details].into_iter().find_map(|level| Difference::at(level, baseline.clone(), examples))
    }

    fn at(level: Level, mut baseline: Baseline, examples: &Examples) -> Option<Self> {
        let mut forms = forms(&baseline, level, &examples.bad.samples);
        let first = &forms.first()?.0;
        let others = examples.others.iter().filter(|runs| runs.iter().any(|sample| sample.is_right()));
        let others: Vec<Vec<(Departure, usize)>> = others.map(|runs| self::forms(&baseline, level, runs)).collect();
        let varies_in_runs =
            others.iter().any(|forms| forms.iter().filter(|(form, _)| form.missing == first.missing).count() > 1);
        let others: Vec<Option<Departure>> =
            others.into_iter().map(|forms| Some(forms.into_iter().next()?.0)).collect();

        let mut ambiguity = None;
        let counters = new_in_each_revision(&baseline, first, &others);
        if !counters.is_empty() && counters.len() < first.missing.len() {
            baseline.forget(&counters);
            return Difference::at(level, baseline, examples);
        } else if !counters.is_empty() && forms.len() == 1 {
            ambiguity = Some(Ambiguity::NewInEachRevision);
        } else if let Some(line) = intermittent_line(&baseline, &forms, examples) {
            ambiguity = Some(Ambiguity::Intermittent(line));
        }
        let is_erratic =
            forms.len() > 1 || varies_in_runs || ambiguity.is_some() || is_garbage(&baseline, first, &others);
        let erratic = is_erratic.then(|| Erratic::of(&baseline, &forms));
        let parts = others.iter().flatten().filter_map(|other| first.beyond(other));
        let quoted = parts.min_by_key(|part| part.missing.len()).unwrap_or_else(|| first.clone());
        Some(Difference { departure: forms.swap_remove(0).0, quoted, baseline, level, erratic, ambiguity })
    }

    /// A run with other wrong values, or with only some of these, is neither good nor bad.
    pub fn read(&self, sample: &Sample) -> Reading {
        let Some(departure) = self.baseline.departure(sample, self.level) else { return Reading::Clean };
        let is_shown = match &self.erratic {
            Some(erratic) => erratic.fits(&self.baseline.wordings(&departure)),
            None => self.baseline.is_same(&self.departure, &departure),
        };
        if is_shown { Reading::Shown } else { Reading::Other }
    }

    pub fn baseline(&self) -> (&Baseline, Level) {
        (&self.baseline, self.level)
    }

    pub fn is_erratic(&self) -> bool {
        self.erratic.is_some()
    }

    /// It is in statistics or prose, while the ends' results agree.
    pub fn is_in_details(&self) -> bool {
        self.level != Level::Results
    }

    pub fn describe(&self) -> String {
        format!("{ONLY_A_DIFFERENCE}: it {}", self.baseline.describe(&self.quoted, WHERE_GOOD_PRINTS))
    }
}

/// Each different way in which the runs depart, with how many do, commonest first.
pub fn forms(baseline: &Baseline, level: Level, runs: &[&Sample]) -> Vec<(Departure, usize)> {
    const MOST_FORMS: usize = 12;
    let mut forms: Vec<(Departure, usize)> = Vec::new();
    for (sample, count) in distinct(runs.iter().copied().filter(|sample| sample.is_right())) {
        let Some(departure) = baseline.departure(sample, level) else { continue };
        match forms.iter().position(|(known, _)| baseline.is_same(known, &departure)) {
            Some(known) => forms[known].1 += count,
            None if forms.len() < MOST_FORMS => forms.push((departure, count)),
            None => break,
        }
    }
    forms.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    forms
}

/// The missing rows for which no two revisions print the same, such as a build's number.
fn new_in_each_revision(baseline: &Baseline, bad: &Departure, others: &[Option<Departure>]) -> BTreeSet<u32> {
    if others.len() < 2 || baseline.is_listing && bad.missing.len() > 2 {
        return BTreeSet::new();
    }
    let Some(all) = others.iter().map(Option::as_ref).chain([Some(bad)]).collect::<Option<Vec<&Departure>>>() else {
        return BTreeSet::new();
    };
    let is_new = |index: &u32| {
        let wording = baseline.row(*index).wording();
        let printed = all.iter().filter(|departure| departure.missing.binary_search(index).is_ok()).map(|departure| {
            departure.extra().filter(|row| row.wording() == wording).map(|row| row.text()).collect::<Vec<&str>>()
        });
        printed.filter(|texts| !texts.is_empty()).collect::<BTreeSet<_>>().len() == all.len()
    };
    // Many rows that differ are a wrong array, and no name of a build.
    bad.missing.iter().copied().take(8).filter(is_new).collect()
}

/// Uninitialised memory gives each build its own wild value in the same place. Output that evolves stays near.
fn is_garbage(baseline: &Baseline, bad: &Departure, others: &[Option<Departure>]) -> bool {
    const WILD: f64 = 30.0;
    let is_wild = |departure: &&Departure| {
        let (Some(printed), Some(right)) = baseline.first_lines(departure) else { return false };
        let size = |value: &str| value.parse::<f64>().ok().map(f64::abs);
        let mut sizes = printed.values().zip(right.values()).filter_map(|(own, right)| size(own).zip(size(right)));
        sizes.any(|(own, right)| own > WILD * right.max(1.0) || own < right * 1e-9)
    };
    let in_same_place = others.iter().flatten().chain([bad]).filter(|other| other.missing == bad.missing);
    let mut different: Vec<&Departure> = Vec::new();
    for other in in_same_place.filter(is_wild) {
        if !different.iter().any(|known| baseline.is_same(known, other)) {
            different.push(other);
        }
    }
    !baseline.is_listing && different.len() >= BUILDS_TO_SEE_GARBAGE
}

/// A line that is wrong in some of the bad end's runs, beside another that is steadily different in all of them.
fn intermittent_line(baseline: &Baseline, forms: &[(Departure, usize)], examples: &Examples) -> Option<String> {
    let right_runs = examples.bad.samples.iter().filter(|sample| sample.is_right()).count();
    let (plainest, _) = forms.iter().min_by_key(|(form, _)| form.missing.len())?;
    let always = baseline.wordings(plainest);
    let has_it = |(form, _): &(Departure, usize)| baseline.wordings(form).is_superset(&always);
    if forms.iter().map(|(_, count)| count).sum::<usize>() < right_runs || !forms.iter().all(has_it) {
        return None;
    }
    let (worse, _) = forms.iter().find(|(form, _)| baseline.wordings(form) != always)?;
    Some(baseline.describe(&worse.beyond(plainest)?, IN_PLACE_OF))
}
