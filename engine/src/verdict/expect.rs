//! Compares output with the job's `expect` file, allowing numbers a tolerance.

use lazy_regex::regex;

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
}

/// White space and blank lines do not count.
pub fn first_mismatch(expected: &str, stdout: &str, tolerance: Tolerance) -> Option<Mismatch> {
    let stdout = without_colour(stdout);
    let (mut rights, mut gots) = (tokens(expected), tokens(&stdout));
    for position in 0.. {
        let (right, got) = match (rights.next(), gots.next()) {
            (None, None) => break,
            (right, got) => (right.unwrap_or_default(), got.unwrap_or_default()),
        };
        if !tolerance.same(right.text, got.text) {
            let quote =
                |line: &str| if line.is_empty() { "nothing".into() } else { format!("`{}`", clipped(line, 120)) };
            let sentence = format!("prints {} where {} is expected", quote(got.line), quote(right.line));
            return Some(Mismatch { position, right: right.text.to_owned(), got: got.text.to_owned(), sentence });
        }
    }
    None
}

impl Mismatch {
    pub fn same_place(&self, other: &Mismatch) -> bool {
        self.position == other.position
    }

    /// The same wrong value, or an error within a quarter of this one's size.
    pub fn resembles(&self, other: &Mismatch) -> bool {
        let numbers = [&self.right, &self.got, &other.got].map(|text| text.parse::<f64>().unwrap_or(f64::NAN));
        let [right, ours, theirs] = numbers;
        self.same_place(other) && (self.got == other.got || (ours - theirs).abs() < (ours - right).abs() / 4.0)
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
