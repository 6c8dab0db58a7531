//! What the builds and runs of each revision have shown, in counts.

use std::collections::BTreeMap;

use super::noise::Tally;

/// No revision is run more often than this.
pub const MOST_RUNS: u32 = 400;

#[derive(Debug, Clone, Default)]
pub struct RevisionStats {
    pub built: bool,
    /// Its runs are of a build made in a fresh work tree.
    pub fresh: bool,
    pub failed_builds: u32,
    pub tally: Tally,
    pub values: Vec<MeasuredValue>,
    /// Runs that failed, but not with the job's symptom.
    pub other_failures: u32,
    /// Runs that failed the smoke test or said "cannot test".
    pub cannot_test: u32,
    pub seconds: f64,
}

#[derive(Debug, Clone, Copy)]
pub struct MeasuredValue {
    /// Its place among all the job's runs.
    pub run_number: usize,
    pub value: f64,
}

pub struct StatsByRevision(pub BTreeMap<u32, RevisionStats>);

impl StatsByRevision {
    pub fn of(&self, revision: u32) -> &RevisionStats {
        static UNTRIED: RevisionStats = RevisionStats {
            built: false,
            fresh: false,
            failed_builds: 0,
            tally: Tally { shown: 0, clean: 0 },
            values: Vec::new(),
            other_failures: 0,
            cannot_test: 0,
            seconds: 0.0,
        };
        self.0.get(&revision).unwrap_or(&UNTRIED)
    }
}

impl std::ops::Deref for StatsByRevision {
    type Target = BTreeMap<u32, RevisionStats>;
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl RevisionStats {
    /// Runs that were good or bad.
    pub fn verdicts(&self) -> u32 {
        self.tally.runs().max(self.values.len() as u32)
    }

    pub fn attempts(&self) -> u32 {
        self.verdicts() + self.other_failures + self.cannot_test
    }

    pub fn is_untestable(&self) -> bool {
        let failed_builds = if self.built { 0 } else { self.failed_builds };
        if self.verdicts() > 0 {
            return failed_builds >= 2;
        }
        // One different failure may be a stray, so it takes two, unless they are slow.
        let fails_otherwise = self.other_failures >= 2 || self.other_failures == 1 && self.seconds > 60.0;
        failed_builds > 0 || self.cannot_test > 0 || fails_otherwise
    }

    /// Whether it was tried again and failed again, as it must before it bounds an answer.
    pub fn is_surely_untestable(&self) -> bool {
        self.is_untestable() && (self.failed_builds >= 2 || self.cannot_test >= 2 || self.other_failures >= 3)
    }

    pub fn measured(&self) -> impl Iterator<Item = f64> + '_ {
        self.values.iter().map(|measured| measured.value)
    }

    pub fn median(&self) -> Option<f64> {
        median(self.measured())
    }

    pub fn standard_deviation(&self) -> Option<f64> {
        let count = self.values.len();
        if count == 0 {
            return None;
        }
        // From the first value, so that equal values give exactly zero.
        let first = self.values[0].value;
        let mean = first + self.measured().map(|value| value - first).sum::<f64>() / count as f64;
        let squares: f64 = self.measured().map(|value| (value - mean).powi(2)).sum();
        Some((squares / (count.max(2) - 1) as f64).sqrt())
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let last = values.len().checked_sub(1)?;
    Some((values[last / 2] + values[last.div_ceil(2)]) / 2.0)
}
