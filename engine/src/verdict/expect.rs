//! Compares output with the job's `expect` file, allowing numbers a tolerance.

use lazy_regex::regex;

use super::numbers::same_result;
use super::output::without_colour;
use crate::spec::Tolerance;
use crate::text::clipped;

/// The first place where output departs from the right output.
#[derive(Debug, Clone, PartialEq)]
pub struct Mismatch {
    position: usize,
    right: String,
    got: String,
    pub sentence: String,
    /// Nothing in the output is off by more than rounding, and the job gives no tolerance.
    pub is_drift: bool,
}

/// White space and blank lines do not count.
pub fn first_mismatch(expected: &str, stdout: &str, tolerance: Tolerance) -> Option<Mismatch> {
    let stdout = without_colour(stdout);
    let (mut rights, mut gots) = (tokens(expected), tokens(&stdout));
    let mut first_drift = None;
    for position in 0.. {
        let (right, got) = match (rights.next(), gots.next()) {
            (None, None) => break,
            (right, got) => (right.unwrap_or_default(), got.unwrap_or_default()),
        };
        let is_drift = same_result(tolerance, right.text, got.text);
        if !is_drift || first_drift.is_none() && !tolerance.same(right.text, got.text) {
            let quote =
                |line: &str| if line.is_empty() { "nothing".into() } else { format!("`{}`", clipped(line, 120)) };
            let sentence = format!("prints {} where {} is expected", quote(got.line), quote(right.line));
            let mismatch = Mismatch { position, right: right.text.into(), got: got.text.into(), sentence, is_drift };
            if !is_drift {
                return Some(mismatch);
            }
            first_drift = Some(mismatch);
        }
    }
    first_drift
}

impl Mismatch {
    /// The same wrong value, or an error within a quarter of this one's size.
    pub fn resembles(&self, other: &Mismatch) -> bool {
        let numbers = [&self.right, &self.got, &other.got].map(|text| text.parse::<f64>().unwrap_or(f64::NAN));
        let [right, ours, theirs] = numbers;
        self.position == other.position && (self.got == other.got || (ours - theirs).abs() < (ours - right).abs() / 4.0)
    }
}

/// A number, a word or a mark.
#[derive(Default)]
struct Token<'a> {
    text: &'a str,
    line: &'a str,
}

fn tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    let token = regex!(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf)\b)|\w+|\S");
    text.lines()
        .flat_map(move |line| token.find_iter(line).map(move |found| Token { text: found.as_str(), line: line.trim() }))
}
