//! An output as rows of values, so that two outputs can be compared whatever the order of their lines.

use std::cmp::Ordering;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use lazy_regex::regex_is_match;

use super::arrays::Arrays;
use super::numbers::{ROUNDING_ERROR, same_result};
use super::output::without_colour;
use super::roles::{Role, classify, is_value, tokens};
use crate::spec::Tolerance;
use crate::task::{Phase, Step};

#[derive(Debug, Default)]
pub struct Output {
    text: String,
    lines: Vec<StoredLine>,
    values: Vec<Value>,
    /// The lines that stand for what was too long to keep.
    cuts: Vec<u32>,
    arrays: Arrays,
}

#[derive(Debug)]
struct StoredLine {
    text: Range<u32>,
    values: Range<u32>,
    wording: u64,
    role: Role,
    is_stdout: bool,
    /// It gives the size of an error, where any two tiny numbers mean the same.
    is_residual: bool,
}

#[derive(Debug)]
struct Value {
    text: Range<u32>,
    /// Not a number, for a value that is a word.
    number: f64,
}

/// One line of an output.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    output: &'a Output,
    /// Among the output's lines.
    pub index: u32,
}

impl Output {
    pub fn of(steps: &[Step]) -> Self {
        let mut output = Output::default();
        for step in steps.iter().filter(|step| step.phase != Phase::Smoke) {
            for (stream, is_stdout) in [(&step.stdout, true), (&step.stderr, false)] {
                for line in classify(&without_colour(stream), is_stdout) {
                    let text = output.store(line.text.trim());
                    let (first_value, mut words) = (output.values.len() as u32, Vec::new());
                    for token in tokens(&line.masked).map(|token| token.as_str()) {
                        if is_value(token) {
                            let text = output.store(token);
                            output.values.push(Value { text, number: token.parse().unwrap_or(f64::NAN) });
                            words.push("");
                        } else {
                            words.push(token);
                        }
                    }
                    if regex_is_match!(r"^\[\d+ bytes left out, digest \w+\]$", line.text) {
                        output.cuts.push(output.lines.len() as u32);
                    }
                    if is_stdout {
                        output.arrays.read_line(output.lines.len() as u32, line.text);
                    }
                    output.lines.push(StoredLine {
                        text,
                        values: first_value..output.values.len() as u32,
                        wording: BuildHasherDefault::<DefaultHasher>::default()
                            .hash_one((step.phase, is_stdout, words)),
                        role: line.role,
                        is_stdout,
                        is_residual: regex_is_match!(r"(?i)err|diff|resid", line.text),
                    });
                }
            }
        }
        output.mark_heading();
        output.mark_cuts();
        output
    }

    /// A sentence above the results introduces the program.
    fn mark_heading(&mut self) {
        let has_results = self.lines.iter().any(|line| line.role == Role::Result);
        if has_results && self.lines[0].role == Role::Prose && self.row(0).text().split(' ').count() >= 3 {
            self.lines[0].role = Role::Banner;
        }
    }

    /// A new banner pushes the lines before a cut into it.
    fn mark_cuts(&mut self) {
        const NEAR_BYTES: u32 = 8192;
        for &cut in &self.cuts {
            let at = self.lines[cut as usize].text.start;
            let near = self.lines.iter_mut().filter(|line| line.text.start.abs_diff(at) < NEAR_BYTES);
            near.for_each(|line| line.role = Role::NearCut);
        }
    }

    /// Whether both leave out the same part, so that the digests of it can be compared.
    pub fn is_cut_like(&self, other: &Output) -> bool {
        let edges = |output: &Output| -> Vec<String> {
            let beside = output.cuts.iter().flat_map(|&cut| [cut.wrapping_sub(1), cut + 1]);
            let lines = beside.filter_map(|index| output.lines.get(index as usize));
            lines.map(|line| output.stored(&line.text).to_owned()).collect()
        };
        self.cuts == other.cuts && edges(self) == edges(other)
    }

    fn store(&mut self, text: &str) -> Range<u32> {
        let start = self.text.len() as u32;
        self.text.push_str(text);
        start..self.text.len() as u32
    }

    fn stored(&self, range: &Range<u32>) -> &str {
        &self.text[range.start as usize..range.end as usize]
    }

    pub fn row(&self, index: u32) -> Row<'_> {
        Row { output: self, index }
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        (0..self.lines.len() as u32).map(|index| self.row(index))
    }
}

impl<'a> Row<'a> {
    fn line(self) -> &'a StoredLine {
        &self.output.lines[self.index as usize]
    }

    pub fn text(self) -> &'a str {
        self.output.stored(&self.line().text)
    }

    /// The same for lines that differ only in their values.
    pub fn wording(self) -> u64 {
        self.line().wording
    }

    pub fn role(self) -> Role {
        self.line().role
    }

    pub fn is_stdout(self) -> bool {
        self.line().is_stdout
    }

    pub fn is_cut(self) -> bool {
        self.output.cuts.contains(&self.index)
    }

    fn cells(self) -> &'a [Value] {
        let Range { start, end } = self.line().values;
        &self.output.values[start as usize..end as usize]
    }

    pub fn values(self) -> impl Iterator<Item = &'a str> {
        self.cells().iter().map(|value| self.output.stored(&value.text))
    }

    pub fn is_like(self, other: Row, tolerance: Tolerance) -> bool {
        self.compare(other, &[], Some(tolerance)).is_eq()
    }

    /// Whether it gives the same values in other words.
    pub fn is_reworded_as(self, other: Row, skipped: &[bool], tolerance: Tolerance) -> bool {
        (self.is_stdout(), self.cells().len()) == (other.is_stdout(), other.cells().len())
            && !self.cells().is_empty()
            && other.role() != Role::Complaint
            && self.compare_values(other, skipped, Some(tolerance)).is_eq()
    }

    fn compare(self, other: Row, skipped: &[bool], tolerance: Option<Tolerance>) -> Ordering {
        self.wording().cmp(&other.wording()).then_with(|| self.compare_values(other, skipped, tolerance))
    }

    /// Value by value, but for the columns in `skipped`. With a tolerance, near numbers are equal.
    fn compare_values(self, other: Row, skipped: &[bool], tolerance: Option<Tolerance>) -> Ordering {
        let by_value = |(own, theirs): (&Value, &Value)| {
            let (own_text, their_text) = (self.output.stored(&own.text), other.output.stored(&theirs.text));
            let are_tiny = self.line().is_residual && own.number.abs().max(theirs.number.abs()) < ROUNDING_ERROR;
            let are_tiny = are_tiny && !own.number.is_nan() && !theirs.number.is_nan();
            match tolerance {
                Some(tolerance) if are_tiny && !tolerance.is_given => Ordering::Equal,
                Some(tolerance) if same_result(tolerance, own_text, their_text) => Ordering::Equal,
                _ => own.number.total_cmp(&theirs.number).then_with(|| own_text.cmp(their_text)),
            }
        };
        let columns = self.cells().iter().zip(other.cells()).enumerate();
        let compared = columns.filter(|(column, _)| skipped.get(*column) != Some(&true));
        compared.map(|(_, pair)| by_value(pair)).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }
}

/// Pairs off equal rows, and returns what is left of each list. `skipped` gives the columns that do not count.
pub fn unmatched<'a, 'b, 'c>(
    mut left: Vec<Row<'a>>,
    mut right: Vec<Row<'b>>,
    skipped: impl Fn(u64) -> &'c [bool],
    tolerance: Tolerance,
) -> (Vec<Row<'a>>, Vec<Row<'b>>) {
    // Most rows are in the same place on both sides. Where several would fit, that is also the likeliest partner.
    for by_place in [true, false] {
        let order = |a: Row, b: Row, tolerance| {
            let place = if by_place { a.index.cmp(&b.index) } else { Ordering::Equal };
            place.then_with(|| a.compare(b, skipped(a.wording()), tolerance))
        };
        left.sort_by(|a, b| order(*a, *b, None));
        right.sort_by(|a, b| order(*a, *b, None));
        let mut others = std::mem::take(&mut right).into_iter().peekable();
        left.retain(|&own| {
            while let Some(other) = others.next_if(|&other| order(own, other, Some(tolerance)).is_gt()) {
                right.push(other);
            }
            others.next_if(|&other| order(own, other, Some(tolerance)).is_eq()).is_none()
        });
        right.extend(others);
    }
    left.sort_by_key(|row| row.index);
    right.sort_by_key(|row| row.index);
    (left, right)
}

/// Pairs of a right row and the one printed in its place, where an array has the right rows in another order.
pub fn misplaced_rows<'a, 'b>(right: &'a Output, printed: &'b Output, tolerance: Tolerance) -> Vec<(Row<'a>, Row<'b>)> {
    fn results<'o>(output: &'o Output, lines: &Range<u32>) -> Vec<Row<'o>> {
        lines.clone().map(|index| output.row(index)).filter(|row| row.role() == Role::Result).collect()
    }
    let mut misplaced = Vec::new();
    for (own, theirs) in right.arrays.lines().iter().zip(printed.arrays.lines()) {
        let (own, theirs) = (results(right, own), results(printed, theirs));
        let (missing, extra) = unmatched(own.clone(), theirs.clone(), |_| &[], tolerance);
        if missing.is_empty() && extra.is_empty() {
            misplaced.extend(own.into_iter().zip(theirs).filter(|&(own, theirs)| !own.is_like(theirs, tolerance)));
        }
    }
    misplaced
}
