//! What the good end steadily prints, and how another output departs from it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use lazy_regex::regex_find;

use super::roles::Role;
use super::rows::{Output, Row, unmatched};
use super::sample::{Examples, Sample, distinct};
use crate::spec::Tolerance;
use crate::text::clipped;

/// The share of the good end's runs that must agree on a row.
const STEADY: f64 = 0.8;
/// An output with this many differently worded lines is a listing, such as generated code.
const WORDINGS_IN_A_LISTING: usize = 12;

/// For a job that has a good end of its own.
pub const WHERE_GOOD_PRINTS: &str = "where the good end prints";
pub const IN_PLACE_OF: &str = "in place of";

/// How much of an output is compared. Each level has all that is in the one before.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Results,
    /// Statistics and prose too.
    Details,
    /// Warnings, banners and timings too.
    Everything,
}

#[derive(Debug, Clone)]
pub struct Baseline {
    output: Arc<Output>,
    /// The rows of `output` that are steady as a whole.
    whole: Vec<u32>,
    /// Those that are steady but for some columns.
    partial: Vec<u32>,
    /// For the wording of each partial row, which columns vary.
    varying: BTreeMap<u64, Vec<bool>>,
    /// The wordings of lines that come and go by themselves.
    unsteady: BTreeSet<u64>,
    tolerance: Tolerance,
    pub is_listing: bool,
}

#[derive(Debug, Clone)]
pub struct Departure {
    output: Arc<Output>,
    /// The baseline's rows that the output lacks.
    pub missing: Vec<u32>,
    /// The output's rows that stand in their place, or that matter by themselves.
    extra: Vec<u32>,
}

impl PartialEq for Baseline {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.output, &other.output)
            && (&self.whole, &self.partial) == (&other.whole, &other.partial)
            && (&self.varying, &self.unsteady) == (&other.varying, &other.unsteady)
    }
}

impl PartialEq for Departure {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.output, &other.output) && (&self.missing, &self.extra) == (&other.missing, &other.extra)
    }
}

impl Baseline {
    /// Nothing, if the good end has had no right run.
    pub fn learn(examples: &Examples, tolerance: Tolerance) -> Option<Self> {
        let runs = distinct(examples.good.samples.iter().copied().filter(|sample| sample.is_right()));
        // If no output repeats, the first may be a stray, so the next few are tried too.
        let tries = runs.iter().take(if runs.len() > 4 { 3 } else { 1 });
        let baselines = tries.map(|(sample, _)| Baseline::around(sample.rows(), &runs, tolerance));
        let mut baseline = baselines.min_by_key(|baseline| std::cmp::Reverse(baseline.whole.len()))?;
        baseline.skip_names_of_revisions(examples);
        Some(baseline)
    }

    fn around(output: &Arc<Output>, runs: &[(&Sample, usize)], tolerance: Tolerance) -> Self {
        let all_runs: usize = runs.iter().map(|(_, count)| count).sum();
        // Splits rows into those that most runs have, and the rest.
        let steady = |rows: &[Row], others: &[Vec<Row>], varying: &BTreeMap<u64, Vec<bool>>| -> (Vec<u32>, Vec<u32>) {
            let mut lacking: HashMap<u32, usize> = HashMap::new();
            for (other, (_, count)) in others.iter().zip(runs) {
                for row in unmatched(rows.to_vec(), other.clone(), columns(varying), tolerance).0 {
                    *lacking.entry(row.index).or_default() += count;
                }
            }
            let is_steady =
                |index: &u32| (all_runs - lacking.get(index).unwrap_or(&0)) as f64 >= STEADY * all_runs as f64;
            rows.iter().map(|row| row.index).partition(is_steady)
        };
        let left_over = |matched: &[u32], others: Vec<Vec<Row<'_>>>, varying: &BTreeMap<u64, Vec<bool>>| {
            let rest = |other| unmatched(rows(output, matched), other, columns(varying), tolerance).1;
            others.into_iter().map(|other| rest(other).iter().map(|row| row.index).collect()).collect::<Vec<Vec<u32>>>()
        };
        let of_runs = |indices: Vec<Vec<u32>>| -> Vec<Vec<Row>> {
            indices.iter().zip(runs).map(|(indices, (sample, _))| rows(sample.rows(), indices)).collect()
        };

        let others: Vec<Vec<Row>> = runs.iter().map(|(sample, _)| sample.rows().rows().collect()).collect();
        let (whole, rest) = steady(&output.rows().collect::<Vec<Row>>(), &others, &BTreeMap::new());
        let (rest, others) = (rows(output, &rest), of_runs(left_over(&whole, others, &BTreeMap::new())));
        let varying = varying_columns(&rest, &others);
        let (partial, _) = steady(&rest, &others, &varying);
        let unsteady =
            of_runs(left_over(&partial, others, &varying)).concat().iter().map(|row| row.wording()).collect();

        let is_listed = |row: &Row| row.is_stdout() && !row.role().is_noise();
        let wordings: BTreeSet<u64> = output.rows().filter(is_listed).map(Row::wording).collect();
        // An instruction such as `ld.u32` has digits, and so counts as a value and not as wording.
        let first_words = output.rows().filter(is_listed).filter_map(|row| regex_find!(r"^[a-z_]+\.", row.text()));
        let is_listing = wordings.len().max(first_words.collect::<BTreeSet<&str>>().len()) >= WORDINGS_IN_A_LISTING;
        Baseline { output: output.clone(), whole, partial, varying, unsteady, tolerance, is_listing }
    }

    /// Where each end prints its own version or hash, that is no result.
    fn skip_names_of_revisions(&mut self, Examples { good, bad, .. }: &Examples) {
        let Some(bad_output) = bad.samples.first().map(|sample| sample.rows()) else { return };
        let naming = |row: Row, id: &str| row.values().position(|value| names_revision(value, id));
        let places: BTreeSet<(u64, usize)> =
            bad_output.rows().filter_map(|row| Some((row.wording(), naming(row, bad.revision)?))).collect();
        for row in self.output.rows() {
            let Some(column) = naming(row, good.revision).filter(|&column| places.contains(&(row.wording(), column)))
            else {
                continue;
            };
            self.varying.entry(row.wording()).or_insert_with(|| vec![false; row.values().count()])[column] = true;
            if let Ok(at) = self.whole.binary_search(&row.index) {
                self.partial.push(self.whole.remove(at));
            }
        }
    }

    /// Stops comparing these rows, and any others that are worded like them.
    pub fn forget(&mut self, forgotten: &BTreeSet<u32>) {
        self.unsteady.extend(forgotten.iter().map(|&index| self.output.row(index).wording()));
        self.whole.retain(|index| !forgotten.contains(index));
        self.partial.retain(|index| !forgotten.contains(index));
    }

    pub fn row(&self, index: u32) -> Row<'_> {
        self.output.row(index)
    }

    fn level_of(&self, row: Row) -> Level {
        match row.role() {
            role if role.is_noise() => Level::Everything,
            _ if self.is_listing && row.is_stdout() => Level::Results,
            Role::Result => Level::Results,
            Role::Complaint if row.is_stdout() => Level::Results,
            _ => Level::Details,
        }
    }

    /// Nothing, if the run prints the same at this level.
    pub fn departure(&self, sample: &Sample, level: Level) -> Option<Departure> {
        let (output, base) = (sample.rows(), &self.output);
        let (mut missing, extra) = unmatched(rows(base, &self.whole), output.rows().collect(), |_| &[], self.tolerance);
        let (more, mut extra) = unmatched(rows(base, &self.partial), extra, columns(&self.varying), self.tolerance);
        missing.extend(more);
        missing.sort_by_key(|row| row.index);

        // A timing that starts to count allocations is the one that tells of the code, and not of the machine.
        let count = |rows: &[Row], role| rows.iter().filter(|row| row.role() == role).count();
        let starts_to_allocate = level >= Level::Details
            && count(&missing, Role::Timing) > count(&extra, Role::Timing)
            && count(&extra, Role::Allocations) > count(&missing, Role::Allocations);
        missing.retain(|&row| self.level_of(row) <= level || starts_to_allocate && row.role() == Role::Timing);

        let mut wanted: HashMap<u64, usize> = HashMap::new();
        missing.iter().for_each(|row| *wanted.entry(row.wording()).or_default() += 1);
        let mut kept: Vec<Row> = extra.extract_if(.., |row| wanted.contains_key(&row.wording())).collect();
        let reworded = missing.len().saturating_sub(kept.len());
        extra.retain(|row| !self.unsteady.contains(&row.wording()));
        let steady: BTreeSet<u64> = self.whole.iter().map(|&index| base.row(index).wording()).collect();
        kept.extend(extra.extract_if(.., |row| self.counts_when_new(*row, &steady, level)));
        // A row that is gone may have been reworded, and the nearest new one then stands for it.
        if let Some(first) = missing.first().filter(|first| output.rows().all(|row| row.wording() != first.wording())) {
            let is_new = |row: &Row| !row.role().is_noise() && !steady.contains(&row.wording());
            extra.retain(|row| is_new(row) && row.is_stdout() == first.is_stdout());
            extra.sort_by_key(|row| row.index.abs_diff(first.index));
            kept.extend(extra.into_iter().take(reworded));
        }
        kept.sort_by_key(|row| row.index);
        let (missing, extra) = (indices(&missing), indices(&kept));
        (missing.len() + extra.len() > 0).then(|| Departure { output: output.clone(), missing, extra })
    }

    /// A new line is no wrong result, unless it complains, repeats a result, or is all that is printed.
    fn counts_when_new(&self, row: Row, steady_wordings: &BTreeSet<u64>, level: Level) -> bool {
        let is_first_result = || self.output.rows().all(|own| own.role().is_noise());
        let matters = match row.role() {
            Role::Complaint => true,
            _ if self.is_listing && row.is_stdout() => true,
            Role::Result => steady_wordings.contains(&row.wording()) || is_first_result(),
            _ => false,
        };
        level == Level::Everything || matters && self.level_of(row) <= level
    }

    /// Whether two runs are wrong in the same way.
    pub fn is_same(&self, a: &Departure, b: &Departure) -> bool {
        if a.missing != b.missing || a.extra.len() != b.extra.len() {
            return false;
        }
        let (left, right) = unmatched(a.extra().collect(), b.extra().collect(), |_| &[], self.tolerance);
        // A wrong value must not be skipped because another row of its wording varies in that column.
        let has_steady_row = |wording| {
            a.missing
                .iter()
                .any(|&index| self.row(index).wording() == wording && self.whole.binary_search(&index).is_ok())
        };
        let skipped = |wording| {
            if self.varying.is_empty() || has_steady_row(wording) { &[] } else { columns(&self.varying)(wording) }
        };
        unmatched(left, right, skipped, self.tolerance).0.is_empty()
    }

    /// The wordings of the lines that it is about.
    pub fn wordings(&self, departure: &Departure) -> BTreeSet<u64> {
        match departure.missing[..] {
            [] => departure.extra().map(Row::wording).collect(),
            _ => departure.missing.iter().map(|&index| self.row(index).wording()).collect(),
        }
    }

    /// The first line that differs, as the run and as the good end print it.
    pub fn first_lines<'a>(&'a self, departure: &'a Departure) -> (Option<Row<'a>>, Option<Row<'a>>) {
        let Some(right) = departure.missing.first().map(|&index| self.row(index)) else {
            return (departure.extra().next(), None);
        };
        let alike = departure.extra().filter(|row| row.wording() == right.wording());
        let shared_values = |row: &Row| row.values().zip(right.values()).take_while(|(a, b)| a == b).count();
        let printed = alike.min_by_key(|row| std::cmp::Reverse(shared_values(row))).or(departure.extra().next());
        let allocating = || {
            let is_new = |row: &Row| self.output.rows().all(|own| own.wording() != row.wording());
            departure.output.rows().filter(|row| row.role() == Role::Allocations).filter(is_new).last()
        };
        (if right.role() == Role::Timing { printed.or_else(allocating) } else { printed }, Some(right))
    }

    /// It completes "it …". `link` joins the line that is printed to the right one.
    pub fn describe(&self, departure: &Departure, link: &str) -> String {
        let quote =
            |row: Option<Row>| row.map_or("nothing".to_owned(), |row| format!("`{}`", clipped(row.text(), 120)));
        let (printed, right) = self.first_lines(departure);
        format!("prints {} {link} {}", quote(printed), quote(right))
    }
}

impl Departure {
    pub fn extra(&self) -> impl Iterator<Item = Row<'_>> {
        self.extra.iter().map(|&index| self.output.row(index))
    }
}

fn rows<'a>(output: &'a Output, indices: &[u32]) -> Vec<Row<'a>> {
    indices.iter().map(|&index| output.row(index)).collect()
}

fn indices(rows: &[Row]) -> Vec<u32> {
    rows.iter().map(|row| row.index).collect()
}

fn columns<'a>(varying: &'a BTreeMap<u64, Vec<bool>>) -> impl Fn(u64) -> &'a [bool] {
    |wording| varying.get(&wording).map_or(&[], Vec::as_slice)
}

/// For each wording among `own`, the columns whose values, in any order, are not the same in most of the others.
fn varying_columns(own: &[Row], others: &[Vec<Row>]) -> BTreeMap<u64, Vec<bool>> {
    fn table<'a>(rows: &[Row<'a>]) -> BTreeMap<u64, Vec<Vec<&'a str>>> {
        let mut table: BTreeMap<u64, Vec<Vec<&str>>> = BTreeMap::new();
        for row in rows {
            let columns = table.entry(row.wording()).or_insert_with(|| vec![Vec::new(); row.values().count()]);
            columns.iter_mut().zip(row.values()).for_each(|(column, value)| column.push(value));
        }
        table.values_mut().flatten().for_each(|column| column.sort_unstable());
        table
    }
    let others: Vec<_> = others.iter().map(|rows| table(rows)).collect();
    let varies = |wording: u64, at: usize, column: &Vec<&str>| {
        let agreeing = others.iter().filter(|other| other.get(&wording).is_some_and(|other| other[at] == *column));
        (agreeing.count() as f64) < STEADY * others.len() as f64
    };
    let of_wording = |(wording, columns): (u64, Vec<Vec<&str>>)| {
        (wording, columns.iter().enumerate().map(|(at, column)| varies(wording, at, column)).collect())
    };
    table(own).into_iter().map(of_wording).collect()
}

fn names_revision(value: &str, id: &str) -> bool {
    match id.get(..7).filter(|_| id.len() >= 40) {
        Some(hash) => value.contains(hash),
        None => value.split(|c: char| !c.is_ascii_digit() && c != '.').any(|number| number == id),
    }
}
