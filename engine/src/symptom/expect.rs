//! Compares output with the right output, allowing numbers a tolerance.

use std::sync::OnceLock;

use super::{clipped, pattern, without_colour};
use crate::input::{InputError, without_bom_or_crlf};
use crate::refuse;
use crate::task::KEPT_OUTPUT_BYTES;

#[derive(Debug, Clone, Copy)]
pub struct Tolerance {
    relative: f64,
    absolute: f64,
}

impl Tolerance {
    pub fn new(rtol: Option<f64>, atol: Option<f64>) -> Result<Self, InputError> {
        let (relative, absolute) = (rtol.unwrap_or(0.0), atol.unwrap_or(0.0));
        if relative < 0.0 || absolute < 0.0 {
            refuse!("`check.rtol` and `check.atol` cannot be negative; give a small number such as 1e-6");
        }
        Ok(Tolerance { relative, absolute })
    }

    pub fn same(self, right: &str, got: &str) -> bool {
        // Whole numbers are subtracted as such: past 2^53, floats cannot tell neighbours apart.
        let whole = || Some(right.parse::<i128>().ok()?.abs_diff(got.parse().ok()?) as f64);
        right == got
            || match (right.parse::<f64>(), got.parse::<f64>()) {
                (Ok(a), Ok(b)) if a.is_finite() && b.is_finite() => {
                    whole().unwrap_or((a - b).abs()) <= self.absolute + self.relative * a.abs()
                }
                (Ok(a), Ok(b)) => a == b || a.is_nan() && b.is_nan(),
                _ => false,
            }
    }
}

pub struct Expect {
    text: String,
}

/// The first place where output departs from the right output.
#[derive(Debug, Clone, PartialEq)]
pub struct Mismatch {
    position: usize,
    right: String,
    got: String,
    pub sentence: String,
}

impl Expect {
    pub fn new(text: &str) -> Result<Self, InputError> {
        if text.len() > KEPT_OUTPUT_BYTES {
            refuse!("the `check.expect` file is over the limit of 1 MiB; have the repro print a summary");
        }
        Ok(Expect { text: without_bom_or_crlf(text) })
    }

    /// White space and blank lines do not count.
    pub fn compare(&self, stdout: &str, tolerance: Tolerance) -> Option<Mismatch> {
        let stdout = without_colour(stdout);
        let (mut rights, mut gots) = (tokens(&self.text), tokens(&stdout));
        for position in 0.. {
            let (right, got) = match (rights.next(), gots.next()) {
                (None, None) => break,
                (right, got) => (right.unwrap_or_default(), got.unwrap_or_default()),
            };
            if !tolerance.same(right.0, got.0) {
                let quote =
                    |line: &str| if line.is_empty() { "nothing".into() } else { format!("`{}`", clipped(line, 120)) };
                let sentence = format!("prints {} where {} is expected", quote(got.1), quote(right.1));
                return Some(Mismatch { position, right: right.0.to_owned(), got: got.0.to_owned(), sentence });
            }
        }
        None
    }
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

/// Numbers, words and marks, each with its line.
fn tokens(text: &str) -> impl Iterator<Item = (&str, &str)> {
    static TOKEN: OnceLock<regex::Regex> = OnceLock::new();
    let token = pattern(&TOKEN, r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf)\b)|\w+|\S");
    text.lines().flat_map(move |line| token.find_iter(line).map(move |found| (found.as_str(), line.trim())))
}
