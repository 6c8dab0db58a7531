//! What the good end steadily prints.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use lazy_regex::regex_find;

use super::rows::{Output, Row, misplaced_rows, unmatched};
use super::sample::{Examples, Sample, distinct};
use crate::spec::Tolerance;

/// The share of the good end's runs that must agree on a row.
const STEADY: f64 = 0.8;
/// An output with this many differently worded lines is a listing, such as generated code.
const WORDINGS_IN_A_LISTING: usize = 12;

#[derive(Debug, Clone)]
pub struct Baseline {
    pub(super) output: Arc<Output>,
    /// The rows of `output` that are steady as a whole.
    pub(super) whole: Vec<u32>,
    /// Those that are steady but for some columns.
    pub(super) partial: Vec<u32>,
    /// For the wording of each partial row, which columns vary.
    pub(super) varying: BTreeMap<u64, Vec<bool>>,
    /// The wordings of lines that come and go by themselves.
    pub(super) unsteady: BTreeSet<u64>,
    pub(super) tolerance: Tolerance,
    /// Its arrays have their rows in the same order in every run.
    pub(super) has_steady_order: bool,
    pub is_listing: bool,
}

impl PartialEq for Baseline {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.output, &other.output)
            && (&self.whole, &self.partial) == (&other.whole, &other.partial)
            && (&self.varying, &self.unsteady) == (&other.varying, &other.unsteady)
            && self.has_steady_order == other.has_steady_order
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
        let has_steady_order = runs.iter().all(|(run, _)| misplaced_rows(output, run.rows(), tolerance).is_empty());
        Baseline { output: output.clone(), whole, partial, varying, unsteady, tolerance, has_steady_order, is_listing }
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
}

pub(super) fn rows<'a>(output: &'a Output, indices: &[u32]) -> Vec<Row<'a>> {
    indices.iter().map(|&index| output.row(index)).collect()
}

pub(super) fn columns<'a>(varying: &'a BTreeMap<u64, Vec<bool>>) -> impl Fn(u64) -> &'a [bool] {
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
