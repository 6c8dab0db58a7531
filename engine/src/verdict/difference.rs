//! A wrong result that exits 0: what the bad end prints where the good end prints something steady.

use std::collections::HashSet;

use super::reading::Reading;
use super::sample::{Examples, Sample};
use super::values::{Slot, Values};
use crate::spec::Tolerance;

/// A sample of a large difference tells as much as all of it.
const MOST_PLACES: usize = 256;
/// The share of the good end's runs that must agree on a value.
const STEADY: f64 = 0.8;

#[derive(Debug, Clone, PartialEq)]
pub struct Difference {
    places: Vec<Place>,
    good_line: Option<String>,
    bad_line: Option<String>,
    pub ambiguity: Option<Ambiguity>,
}

/// Why a difference cannot be taken for the bug without the user's word.
#[derive(Debug, Clone, PartialEq)]
pub enum Ambiguity {
    /// Every revision prints its own value: a build's number, or uninitialised memory.
    NewInEachRevision,
    /// This other line differs too, in only some of the runs.
    Intermittent(String),
}

#[derive(Debug, Clone, PartialEq)]
struct Place {
    place: u64,
    good: Option<String>,
    bad: Option<String>,
    /// The bad end's value varies, so anything but the good value is the symptom.
    erratic: bool,
}

/// A place where the bad end departs from the good end's steady value.
struct Departure<'a> {
    place: Place,
    slot: &'a Slot,
    /// In how many of the bad end's runs.
    runs: usize,
}

/// What the right runs of one end printed.
struct Outputs<'a> {
    /// Each different output with how often it was printed, commonest first.
    distinct: Vec<(&'a Values, usize)>,
    runs: usize,
    tolerance: Tolerance,
}

impl<'a> Outputs<'a> {
    fn new(samples: &[&'a Sample], tolerance: Tolerance) -> Self {
        let mut distinct: Vec<(&Values, usize)> = Vec::new();
        for sample in samples.iter().filter(|sample| sample.is_right()) {
            match distinct.iter_mut().find(|(known, _)| std::ptr::eq(*known, sample.values())) {
                Some((_, count)) => *count += 1,
                None => distinct.push((sample.values(), 1)),
            }
        }
        distinct.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        Outputs { runs: distinct.iter().map(|(_, count)| count).sum(), distinct, tolerance }
    }

    fn iter(&self) -> impl Iterator<Item = &'a Values> + '_ {
        self.distinct.iter().map(|(values, _)| *values)
    }

    fn runs_with(&self, place: u64, value: Option<&str>) -> usize {
        let agreeing = self.distinct.iter().filter(|(values, _)| same(self.tolerance, value, values.value(place)));
        agreeing.map(|(_, count)| count).sum()
    }

    /// The commonest output that has something else than `value` in this place.
    fn differing(&self, place: u64, value: Option<&str>) -> Option<&'a Values> {
        self.iter().find(|values| !same(self.tolerance, value, values.value(place)))
    }
}

impl Difference {
    pub fn learn(examples: &Examples, tolerance: Tolerance) -> Option<Self> {
        let good = Outputs::new(&examples.good.samples, tolerance);
        let bad = Outputs::new(&examples.bad.samples, tolerance);
        if good.runs < 2 || bad.runs < 1 {
            return None;
        }
        let mut found = departures(examples, &good, &bad);
        let mut ambiguity = None;
        if found.iter().all(|departure| departure.place.is_new_in_each_revision(&examples.others)) {
            ambiguity = Some(Ambiguity::NewInEachRevision);
        } else {
            found.retain(|departure| !departure.place.is_new_in_each_revision(&examples.others));
        }
        let most_runs = found.iter().map(|departure| departure.runs).max()?;
        let (mut commonest, rarer): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|departure| departure.runs == most_runs);
        if ambiguity.is_none() && most_runs == bad.runs {
            ambiguity = intermittent_line(&commonest, &rarer, &good, &bad).map(Ambiguity::Intermittent);
        }
        commonest.sort_by_key(|departure| (departure.slot.start, departure.place.place));

        let places: Vec<Place> = commonest.into_iter().map(|departure| departure.place).take(MOST_PLACES).collect();
        let wrong_output = bad.differing(places[0].place, places[0].good.as_deref())?;
        let line_in = |values: &Values| places.iter().find_map(|place| values.line(place.place));
        Some(Difference { good_line: line_in(good.distinct[0].0), bad_line: line_in(wrong_output), places, ambiguity })
    }

    /// A run that has only part of the difference is neither: the ends may differ in more than the bug.
    pub fn read(&self, values: &Values, tolerance: Tolerance) -> Reading {
        let is = |place: &Place, value: &Option<String>| same(tolerance, value.as_deref(), values.value(place.place));
        if self.places.iter().all(|place| is(place, &place.good)) {
            Reading::Clean
        } else if self.places.iter().all(|place| place.erratic && !is(place, &place.good) || is(place, &place.bad)) {
            Reading::Shown
        } else {
            Reading::Other
        }
    }

    pub fn describe(&self) -> String {
        let quote = |line: &Option<String>| line.as_ref().map_or("nothing".to_owned(), |line| format!("`{line}`"));
        format!(
            "only a difference in output: it prints {} where the good end prints {}",
            quote(&self.bad_line),
            quote(&self.good_line)
        )
    }
}

fn departures<'a>(examples: &Examples, good: &Outputs<'a>, bad: &Outputs<'a>) -> Vec<Departure<'a>> {
    let mut seen = HashSet::new();
    let mut found = Vec::new();
    let slots = bad.iter().chain(good.iter().take(2)).flat_map(|values| &values.slots);
    for slot in slots.filter(|slot| seen.insert(slot.place)) {
        let place = slot.place;
        let is_steady = |value: &Option<&str>| good.runs_with(place, *value) as f64 >= STEADY * good.runs as f64;
        let Some(right) = good.iter().take(3).map(|values| values.value(place)).find(is_steady) else { continue };
        let Some(wrong) = bad.differing(place, right).map(|values| values.value(place)) else { continue };
        if names_revision(right, examples.good.revision) && names_revision(wrong, examples.bad.revision) {
            continue;
        }
        let runs = bad.runs - bad.runs_with(place, right);
        let erratic = bad.runs_with(place, wrong) < runs;
        let place = Place { place, good: right.map(str::to_owned), bad: wrong.map(str::to_owned), erratic };
        found.push(Departure { place, slot, runs });
    }
    found
}

/// Another line than those that always differ, which never varies on the good end and often does on the bad one.
fn intermittent_line(always: &[Departure], rarer: &[Departure], good: &Outputs, bad: &Outputs) -> Option<String> {
    let wordings: HashSet<u64> = always.iter().map(|departure| departure.slot.wording).collect();
    let rival = rarer.iter().find(|Departure { place, slot, runs }| {
        let never_varies = good.runs_with(place.place, place.good.as_deref()) == good.runs;
        runs * 5 >= bad.runs && never_varies && !wordings.contains(&slot.wording)
    })?;
    good.iter().chain(bad.iter()).find_map(|values| values.line(rival.place.place))
}

impl Place {
    /// Such a value, a build number perhaps, only names the revision.
    fn is_new_in_each_revision(&self, others: &[&Sample]) -> bool {
        let others = others.iter().filter(|sample| sample.is_right()).map(|sample| sample.values().value(self.place));
        let values: Vec<_> = others.chain([self.good.as_deref(), self.bad.as_deref()]).collect();
        values.len() >= 4 && values.iter().collect::<HashSet<_>>().len() == values.len()
    }
}

fn same(tolerance: Tolerance, a: Option<&str>, b: Option<&str>) -> bool {
    a.zip(b).map_or(a == b, |(a, b)| tolerance.same(a, b))
}

fn names_revision(value: Option<&str>, id: &str) -> bool {
    value.is_some_and(|value| match id.get(..7).filter(|_| id.len() >= 40) {
        Some(hash) => value.contains(hash),
        None => value.split(|c: char| !c.is_ascii_digit() && c != '.').any(|number| number == id),
    })
}
