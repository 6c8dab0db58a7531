//! How an output departs from what the good end steadily prints.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::baseline::{Baseline, columns, rows};
use super::roles::Role;
use super::rows::{Output, Row, misplaced_rows, unmatched};
use super::sample::Sample;
use crate::text::clipped;

/// For a job that has a good end of its own.
pub const WHERE_GOOD_PRINTS: &str = "where the good revision prints";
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
pub struct Departure {
    output: Arc<Output>,
    /// The baseline's rows that the output lacks.
    pub missing: Vec<u32>,
    /// The output's rows that stand in their place, or that matter by themselves.
    extra: Vec<u32>,
}

impl PartialEq for Departure {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.output, &other.output) && (&self.missing, &self.extra) == (&other.missing, &other.extra)
    }
}

impl Departure {
    /// What it adds to a smaller departure. Nothing, if that one is not a part of it.
    pub fn beyond(&self, smaller: &Departure) -> Option<Departure> {
        let is_in = |departure: &Departure, index: &u32| departure.missing.binary_search(index).is_ok();
        let missing: Vec<u32> = self.missing.iter().copied().filter(|index| !is_in(smaller, index)).collect();
        let is_part = !missing.is_empty() && smaller.missing.iter().all(|index| is_in(self, index));
        let known: BTreeSet<&str> = smaller.extra().map(Row::text).collect();
        let extra = self.extra().filter(|row| !known.contains(row.text())).map(|row| row.index).collect();
        is_part.then(|| Departure { output: self.output.clone(), missing, extra })
    }

    pub fn extra(&self) -> impl Iterator<Item = Row<'_>> {
        self.extra.iter().map(|&index| self.output.row(index))
    }
}

impl Baseline {
    fn level_of(&self, row: Row) -> Level {
        match row.role() {
            role if role.is_noise() => Level::Everything,
            Role::NearCut => Level::Details,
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
        if self.has_steady_order {
            for (right, printed) in misplaced_rows(base, output, self.tolerance) {
                missing.push(right);
                extra.push(printed);
            }
        }
        for rows in [&mut missing, &mut extra] {
            rows.sort_by_key(|row| row.index);
            rows.dedup_by_key(|row| row.index);
        }
        if level == Level::Results || !base.is_cut_like(output) {
            missing.retain(|row| row.role() != Role::NearCut);
            extra.retain(|row| row.role() != Role::NearCut);
        }
        if level == Level::Results && !self.is_listing {
            self.pair_off_reworded(&mut missing, &mut extra, output);
        }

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

    /// A line that gives the same values in new words is the same result. Both lists are in the order of printing.
    fn pair_off_reworded(&self, missing: &mut Vec<Row>, extra: &mut Vec<Row>, output: &Output) {
        const LOOK_AHEAD: usize = 8;
        if missing.is_empty() || extra.is_empty() {
            return;
        }
        let [known, printed] = [&self.output, output].map(|own| own.rows().map(Row::wording).collect::<BTreeSet<_>>());
        let new: Vec<Row> = extra.iter().copied().filter(|row| !known.contains(&row.wording())).collect();
        let (mut next, mut paired) = (0, BTreeSet::new());
        missing.retain(|&row| {
            let skipped = columns(&self.varying)(row.wording());
            let is_partner = |&other: &Row| row.is_reworded_as(other, skipped, self.tolerance);
            let partner = new[next..].iter().take(LOOK_AHEAD).position(is_partner);
            let Some(ahead) = partner.filter(|_| !printed.contains(&row.wording())) else { return true };
            paired.insert(new[next + ahead].index);
            next += ahead + 1;
            false
        });
        extra.retain(|row| !paired.contains(&row.index));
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
        let alike =
            departure.extra().filter(|row| row.wording() == right.wording() && !row.is_like(right, self.tolerance));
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
        if right.is_some_and(Row::is_cut) {
            return "prints something else in the middle of its output, which is too long to keep".into();
        }
        format!("prints {} {link} {}", quote(printed), quote(right))
    }
}

fn indices(rows: &[Row]) -> Vec<u32> {
    rows.iter().map(|row| row.index).collect()
}
