//! What each revision measures, and how much of that is noise: from run to run, and from build to build.

use super::stats::{RevisionStats, StatsByRevision, median};

pub struct Estimates<'a> {
    pub stats: &'a StatsByRevision,
    /// Timings vary in proportion to their size, so positive values are compared as logarithms.
    logarithmic: bool,
    /// The standard deviation of one measurement, erring high while it rests on few.
    pub run_noise: f64,
    /// The standard deviation of builds that do the same work. Code lands at other addresses in each, so more runs
    /// do not average it out. Zero until it is seen.
    pub build_noise: f64,
    /// No revision has measured two different values.
    pub is_exact: bool,
}

/// What one revision measures.
#[derive(Clone, Copy)]
pub struct Estimate {
    pub revision: u32,
    pub centre: f64,
    pub runs: usize,
}

impl<'a> Estimates<'a> {
    pub fn new(stats: &'a StatsByRevision) -> Self {
        let logarithmic = stats.values().flat_map(RevisionStats::measured).all(|value| value > 0.0);
        let mut estimates = Estimates { stats, logarithmic, run_noise: 0.0, build_noise: 0.0, is_exact: false };
        let pairs = stats.values().flat_map(|stats| stats.values.windows(2));
        let jumps: Vec<f64> =
            pairs.map(|pair| (estimates.scaled(pair[0].value) - estimates.scaled(pair[1].value)).abs()).collect();
        estimates.is_exact = jumps.len() >= 2 && jumps.iter().all(|&jump| jump == 0.0);
        estimates.run_noise = run_noise(jumps);
        estimates.build_noise = estimates.estimate_build_noise();
        estimates
    }

    /// From the jumps between each measured revision and the next. Real steps are few, or all go one way.
    fn estimate_build_noise(&self) -> f64 {
        const LEAST_JUMPS: usize = 3;
        let all: Vec<Estimate> = self.all().collect();
        let (Some(&oldest), Some(&newest)) = (all.first(), all.last()) else { return 0.0 };
        let is_on_an_end = |own: Estimate| self.separation(own, oldest).min(self.separation(own, newest)) < 3.0;
        let is_whole_change = |&(a, b): &(Estimate, Estimate)| {
            is_on_an_end(a)
                && is_on_an_end(b)
                && 2.0 * (a.centre - b.centre).abs() > (newest.centre - oldest.centre).abs()
        };
        let size = |(a, b): &(Estimate, Estimate)| (a.centre - b.centre).abs();
        let mut jumps: Vec<(Estimate, Estimate)> = all.windows(2).map(|pair| (pair[0], pair[1])).collect();
        jumps.sort_by(|a, b| size(a).total_cmp(&size(b)));
        jumps.pop();
        jumps.retain(|jump| !is_whole_change(jump));

        let goes_back = |&(a, b): &(Estimate, Estimate)| {
            (b.centre - a.centre) * (newest.centre - oldest.centre) < 0.0 && self.separation(a, b) > 3.0
        };
        let beyond_run_noise = jumps.iter().filter(|(a, b)| self.separation(*a, *b) > 1.5).count();
        if jumps.len() < LEAST_JUMPS || 2 * beyond_run_noise <= jumps.len() || !jumps.iter().any(goes_back) {
            return 0.0;
        }
        // Half of all jumps are under 0.954 deviations.
        let outlier = 4.0 * median(jumps.iter().map(size)).unwrap_or(0.0) / 0.954;
        let variance =
            |jump: &(Estimate, Estimate)| size(jump).min(outlier).powi(2) - self.error(jump.0, jump.1).powi(2);
        (jumps.iter().map(variance).sum::<f64>() / (2 * jumps.len()) as f64).max(0.0).sqrt()
    }

    pub fn scaled(&self, value: f64) -> f64 {
        if self.logarithmic { value.ln() } else { value }
    }

    /// Of each measured revision, oldest first.
    pub fn all(&self) -> impl Iterator<Item = Estimate> {
        self.stats.iter().filter(|(_, stats)| !stats.values.is_empty()).map(|(&revision, _)| self.of(revision))
    }

    pub fn of(&self, revision: u32) -> Estimate {
        self.since(revision, 0)
    }

    /// The mean without the outer fifths, of the runs numbered `first_run` and later.
    pub fn since(&self, revision: u32, first_run: usize) -> Estimate {
        let recent = self.stats.of(revision).values.iter().filter(|measured| measured.run_number >= first_run);
        let mut values: Vec<f64> = recent.map(|measured| self.scaled(measured.value)).collect();
        values.sort_by(f64::total_cmp);
        let trim = (values.len() + 2) / 5;
        let middle = &values[trim..values.len() - trim];
        Estimate { revision, centre: middle.iter().sum::<f64>() / middle.len() as f64, runs: values.len() }
    }

    /// The standard error of the distance between two estimates, by the noise of runs alone.
    fn error(&self, a: Estimate, b: Estimate) -> f64 {
        1.07 * self.run_noise * (1.0 / a.runs as f64 + 1.0 / b.runs as f64).sqrt()
    }

    /// The distance between two estimates, in such standard errors.
    pub fn separation(&self, a: Estimate, b: Estimate) -> f64 {
        let distance = (a.centre - b.centre).abs();
        if distance > 1e-9 * a.centre.abs() { distance / self.error(a, b) } else { 0.0 }
    }

    /// What the revisions like `old` measure, and those like `new`. One build's own offset would move the line
    /// between them, so all that lie from one to the other count.
    pub fn levels(&self, old: u32, new: u32) -> (f64, f64) {
        let mut levels = (self.of(old).centre, self.of(new).centre);
        if self.build_noise > 0.0 {
            let within = old.min(new)..=old.max(new);
            let centres: Vec<f64> =
                self.all().filter(|own| within.contains(&own.revision)).map(|own| own.centre).collect();
            for _ in 0..2 {
                let is_nearer_old = |centre: &f64| (centre - levels.0).abs() < (centre - levels.1).abs();
                let (like_old, like_new): (Vec<f64>, Vec<f64>) = centres.iter().copied().partition(is_nearer_old);
                levels = (median(like_old).unwrap_or(levels.0), median(like_new).unwrap_or(levels.1));
            }
        }
        levels
    }
}

/// From the jumps between one run of a revision and the next, which a slow drift hardly affects.
fn run_noise(mut jumps: Vec<f64>) -> f64 {
    if jumps.is_empty() {
        return f64::INFINITY;
    }
    jumps.sort_by(f64::total_cmp);
    let count = jumps.len() as f64;
    let outlier = jumps[jumps.len() * 3 / 4] * 2.0;
    // Two normal values lie 1.128 deviations apart on average.
    let noise = jumps.iter().map(|jump| jump.min(outlier)).sum::<f64>() / count / 1.128;
    noise * (1.0 + 3.0 / count)
}
