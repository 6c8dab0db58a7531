//! A wrong result that exits 0: what the bad end prints where the good end prints something steady.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::OnceLock;

use regex::Regex;

use super::expect::Tolerance;
use super::{End, Reading, Rules, Sample, clipped, pattern, without_colour};
use crate::task::{Phase, Step};

/// A sample of a large difference tells as much as all of it.
const MOST_PLACES: usize = 256;
/// The share of the good end's runs that must agree on a value.
const STEADY: f64 = 0.8;

/// An output as values in places. A place is a line's wording, which repeat of it, and which of its
/// values, so a line keeps its places when others come and go, and noise spoils no neighbour.
pub struct Slots {
    text: String,
    /// Sorted by place.
    slots: Vec<Slot>,
}

struct Slot {
    place: u64,
    start: u32,
    end: u32,
    /// The same for lines that differ only in their values.
    wording: u64,
}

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

impl Slots {
    pub fn of(steps: &[Step]) -> Self {
        static TOKEN: OnceLock<Regex> = OnceLock::new();
        let token = pattern(&TOKEN, r"[\w.+-]+|\S");
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let (mut text, mut slots) = (String::new(), Vec::new());
        let mut repeats: HashMap<u64, u32> = HashMap::new();
        for step in steps.iter().filter(|step| step.phase != Phase::Smoke) {
            for (stream, is_stdout) in [(&step.stdout, true), (&step.stderr, false)] {
                for line in without_noise(stream).lines().filter(|line| !line.trim().is_empty()) {
                    let tokens: Vec<_> = token.find_iter(line).collect();
                    let wording: Vec<&str> =
                        tokens.iter().map(|token| if is_value(token.as_str()) { "" } else { token.as_str() }).collect();
                    let wording = hasher.hash_one((step.phase, is_stdout, wording));
                    let repeat = *repeats.entry(wording).and_modify(|count| *count += 1).or_default();
                    // The empty first value records that the line is there at all.
                    let values = tokens.iter().filter(|token| is_value(token.as_str())).map(|token| token.range());
                    slots.extend(std::iter::once(0..0).chain(values).enumerate().map(|(field, range)| Slot {
                        place: hasher.hash_one((wording, repeat, field)),
                        start: (text.len() + range.start) as u32,
                        end: (text.len() + range.end) as u32,
                        wording,
                    }));
                    text.push_str(line);
                    text.push('\n');
                }
            }
        }
        slots.sort_unstable_by_key(|slot| slot.place);
        Slots { text, slots }
    }

    fn slot(&self, place: u64) -> Option<&Slot> {
        self.slots.binary_search_by_key(&place, |slot| slot.place).ok().map(|at| &self.slots[at])
    }

    fn value(&self, place: u64) -> Option<&str> {
        self.slot(place).map(|slot| &self.text[slot.start as usize..slot.end as usize])
    }

    fn line(&self, place: u64) -> Option<String> {
        let start = self.text[..self.slot(place)?.start as usize].rfind('\n').map_or(0, |at| at + 1);
        self.text[start..].lines().next().map(|line| clipped(line.trim(), 120))
    }
}

/// Masks what is never a result: dates, times of day, versions, addresses and temporary files.
fn without_noise(text: &str) -> String {
    static NOISE: OnceLock<Regex> = OnceLock::new();
    let noise = pattern(
        &NOISE,
        r"(?x) \b\d{4}-\d\d-\d\d(?:T[\d:.+Z-]+)? | \b\d?\d:\d\d:\d\d(?:\.\d+)?
        | \b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\ )?(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\ +\d\d?,?(?:\ \d{4})?\b
        | \bv?\d+\.\d+\.\d[\w.+-]* | (?i:\b(?:version|revision)):?\ +v?\d[\w.+-]*
        | \b0x0*[57][0-9a-f]{11}\b | /tmp/\S+",
    );
    noise.replace_all(&without_colour(text), "…").into_owned()
}

fn is_value(token: &str) -> bool {
    token.contains(|c: char| c.is_ascii_digit())
        || token.parse::<f64>().is_ok()
        || token.len() >= 7 && token.bytes().all(|byte| byte.is_ascii_hexdigit())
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

/// The right runs' different outputs, each with how often it was printed, commonest first.
fn outputs<'a>(rules: &Rules, runs: &[&'a Sample]) -> Vec<(&'a Slots, usize)> {
    let mut outputs: Vec<(&Slots, usize)> = Vec::new();
    for run in runs.iter().filter(|run| rules.is_right(run)) {
        match outputs.iter_mut().find(|(known, _)| std::ptr::eq(*known, run.slots())) {
            Some((_, count)) => *count += 1,
            None => outputs.push((run.slots(), 1)),
        }
    }
    outputs.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    outputs
}

impl Difference {
    pub fn learn(rules: &Rules, good: &End, bad: &End, between: &[&Sample]) -> Option<Self> {
        let right_runs = |end: &End| end.runs.iter().filter(|run| rules.is_right(run)).count();
        let (good_runs, bad_runs) = (right_runs(good), right_runs(bad));
        if good_runs < 2 || bad_runs < 1 {
            return None;
        }
        let (goods, bads) = (outputs(rules, &good.runs), outputs(rules, &bad.runs));
        let same = |a, b| same(rules.tolerance, a, b);
        let count = |outputs: &[(&Slots, usize)], place, value: Option<&str>| -> usize {
            let agreeing = outputs.iter().filter(|(slots, _)| self::same(rules.tolerance, value, slots.value(place)));
            agreeing.map(|(_, count)| count).sum()
        };

        let mut seen = HashSet::new();
        let mut found: Vec<(usize, &Slot, Place)> = Vec::new();
        let everywhere = bads.iter().chain(goods.iter().take(2)).flat_map(|(slots, _)| &slots.slots);
        for slot in everywhere.filter(|slot| seen.insert(slot.place)) {
            let place = slot.place;
            let mut values = goods.iter().take(3).map(|(slots, _)| slots.value(place));
            let Some(right) = values.find(|&value| count(&goods, place, value) as f64 >= STEADY * good_runs as f64)
            else {
                continue;
            };
            let Some(wrong) = bads.iter().map(|(slots, _)| slots.value(place)).find(|&value| !same(right, value))
            else {
                continue;
            };
            if !(names_revision(right, good.id) && names_revision(wrong, bad.id)) {
                let differing = bad_runs - count(&bads, place, right);
                let erratic = count(&bads, place, wrong) < differing;
                let (good, bad) = (right.map(str::to_owned), wrong.map(str::to_owned));
                found.push((differing, slot, Place { place, good, bad, erratic }));
            }
        }

        // A value that is new in every revision, such as a build number, names the revision too.
        let names_build = |place: &Place| {
            let others = between.iter().filter(|run| rules.is_right(run)).map(|run| run.slots().value(place.place));
            let values: Vec<_> = others.chain([place.good.as_deref(), place.bad.as_deref()]).collect();
            values.len() >= 4 && values.iter().collect::<HashSet<_>>().len() == values.len()
        };
        let mut ambiguity = Some(Ambiguity::NewInEachRevision);
        if found.iter().any(|(.., place)| !names_build(place)) {
            found.retain(|(.., place)| !names_build(place));
            ambiguity = None;
        }
        let strongest = found.iter().map(|(differing, ..)| *differing).max()?;
        let (mut found, rarer): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|(differing, ..)| *differing == strongest);
        let wordings: HashSet<u64> = found.iter().map(|(_, slot, _)| slot.wording).collect();
        let rival = rarer.iter().find(|(differing, slot, place)| {
            let is_unanimous = count(&goods, place.place, place.good.as_deref()) == good_runs;
            strongest == bad_runs && *differing * 5 >= bad_runs && is_unanimous && !wordings.contains(&slot.wording)
        });
        let rival =
            rival.and_then(|(.., place)| goods.iter().chain(&bads).find_map(|(slots, _)| slots.line(place.place)));
        let ambiguity = ambiguity.or(rival.map(Ambiguity::Intermittent));
        found.sort_by_key(|(_, slot, place)| (slot.start, place.place));

        let places: Vec<Place> = found.into_iter().map(|(.., place)| place).take(MOST_PLACES).collect();
        let wrong_output =
            bads.iter().find(|(slots, _)| !same(places[0].good.as_deref(), slots.value(places[0].place)));
        let line_in = |slots: &Slots| places.iter().find_map(|place| slots.line(place.place));
        Some(Difference { good_line: line_in(goods[0].0), bad_line: line_in(wrong_output?.0), places, ambiguity })
    }

    /// A run that has only part of the difference is neither: the ends may differ in more than the bug.
    pub fn read(&self, slots: &Slots, tolerance: Tolerance) -> Reading {
        let is = |place: &Place, value: &Option<String>| same(tolerance, value.as_deref(), slots.value(place.place));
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
