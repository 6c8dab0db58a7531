//! An output as values in places, so that two outputs can be compared value by value.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use lazy_regex::regex;

use super::output::without_colour;
use crate::task::{Phase, Step};
use crate::text::clipped;

pub struct Values {
    text: String,
    /// Sorted by place.
    pub slots: Vec<Slot>,
}

/// Where one value is.
pub struct Slot {
    /// A hash of the line's wording, which repeat of that wording it is, and which of its values this is. So a
    /// value keeps its place when other lines come and go.
    pub place: u64,
    /// The same for lines that differ only in their values.
    pub wording: u64,
    /// Its bytes in the text.
    pub start: u32,
    end: u32,
}

impl Values {
    pub fn of(steps: &[Step]) -> Self {
        let token = regex!(r"[\w.+-]+|\S");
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
        Values { text, slots }
    }

    fn slot(&self, place: u64) -> Option<&Slot> {
        self.slots.binary_search_by_key(&place, |slot| slot.place).ok().map(|at| &self.slots[at])
    }

    pub fn value(&self, place: u64) -> Option<&str> {
        self.slot(place).map(|slot| &self.text[slot.start as usize..slot.end as usize])
    }

    pub fn line(&self, place: u64) -> Option<String> {
        let start = self.text[..self.slot(place)?.start as usize].rfind('\n').map_or(0, |at| at + 1);
        self.text[start..].lines().next().map(|line| clipped(line.trim(), 120))
    }
}

/// Masks what is never a result: dates, times of day, versions, addresses and temporary files.
fn without_noise(text: &str) -> String {
    let noise = regex!(
        r"(?x) \b\d{4}-\d\d-\d\d(?:T[\d:.+Z-]+)? | \b\d?\d:\d\d:\d\d(?:\.\d+)?
        | \b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\ )?(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\ +\d\d?,?(?:\ \d{4})?\b
        | \bv?\d+\.\d+\.\d[\w.+-]* | (?i:\b(?:version|revision)):?\ +v?\d[\w.+-]*
        | \b0x0*[57][0-9a-f]{11}\b | /tmp/\S+"
    );
    noise.replace_all(&without_colour(text), "…").into_owned()
}

fn is_value(token: &str) -> bool {
    token.contains(|c: char| c.is_ascii_digit())
        || token.parse::<f64>().is_ok()
        || token.len() >= 7 && token.bytes().all(|byte| byte.is_ascii_hexdigit())
}
