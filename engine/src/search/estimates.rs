//! What each revision measures, and how much of that is noise: from run to run, and from build to build.

use super::stats::{RevisionStats, StatsByRevision, median};
use crate::history::History;

/// A step smaller than this share of the whole change is not looked for.
pub const SMALLEST_STEP: f64 = 0.25;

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
    pub fn new(stats: &'a StatsByRevision, history: &History) -> Self {
        let logarithmic = stats.values().flat_map(RevisionStats::measured).all(|value| value > 0.0);
        let mut estimates = Estimates { stats, logarithmic, run_noise: 0.0, build_noise: 0.0, is_exact: false };
        let pairs = stats.values().flat_map(|stats| stats.values.windows(2));
        let jumps: Vec<f64> =
            pairs.map(|pair| (estimates.scaled(pair[0].value) - estimates.scaled(pair[1].value)).abs()).collect();
        estimates.is_exact = jumps.len() >= 2 && jumps.iter().all(|&jump| jump == 0.0);
        estimates.run_noise = run_noise(jumps);
        estimates.build_noise = estimates.estimate_build_noise(history);
        estimates
    }

    /// From the jumps to each measured revision from its ancestor. Real steps are large, and few go against the change.
    fn estimate_build_noise(&self, history: &History) -> f64 {
        let mut jumps = self.jumps(history);
        let size = |(a, b): &(Estimate, Estimate)| (a.centre - b.centre).abs();
        let (older, newer) = (history.good.min(history.bad), history.good.max(history.bad));
        let whole_change = self.of(newer).centre - self.of(older).centre;
        let is_significant = |&&(a, b): &&(Estimate, Estimate)| self.separation(a, b) > 3.0;
        let going_back =
            jumps.iter().filter(is_significant).filter(|(a, b)| (b.centre - a.centre) * whole_change < 0.0);
        let usual = if going_back.count() >= 2 { 3.0 * median(jumps.iter().map(size)).unwrap_or(0.0) } else { 0.0 };
        jumps.sort_by(|a, b| size(a).total_cmp(&size(b)));
        jumps.pop();

        // Noise that is seen among the small jumps explains some larger ones too.
        let (mut noise, mut largest) = (0.0, usual.max(SMALLEST_STEP * whole_change.abs()));
        for _ in 0..3 {
            let small = &jumps[..jumps.partition_point(|jump| size(jump) < largest)];
            if !small.iter().any(|jump| is_significant(&jump)) {
                break;
            }
            let variance = |jump: &(Estimate, Estimate)| size(jump).powi(2) - self.error(jump.0, jump.1).powi(2);
            noise = (small.iter().map(variance).sum::<f64>() / (2 * small.len()) as f64).max(0.0).sqrt();
            largest = largest.max((6.0 * noise).min(0.6 * whole_change.abs()));
        }
        noise
    }

    /// The noise of builds, erring towards what is usual for a timing while few builds lie on the same side of
    /// each of the `steps`.
    pub fn cautious_build_noise(&self, steps: usize) -> f64 {
        const USUAL: f64 = 0.03;
        let seen = self.all().count().saturating_sub(steps + 1) as f64;
        let assumed = if self.logarithmic && !self.is_exact { USUAL } else { 0.0 };
        ((seen * self.build_noise.powi(2) + assumed.powi(2)) / (seen + 1.0)).sqrt()
    }

    /// Each measured revision, after its latest measured ancestor.
    fn jumps(&self, history: &History) -> Vec<(Estimate, Estimate)> {
        let mut measured = self.all().peekable();
        let (mut jumps, mut latest) = (Vec::new(), Vec::<Option<u32>>::with_capacity(history.revisions.len()));
        for (revision, index) in history.revisions.iter().zip(0..) {
            let ancestor = revision.parents.iter().filter_map(|&parent| latest[parent as usize]).max();
            let own = measured.next_if(|own| own.revision == index);
            jumps.extend(own.and_then(|own| Some((self.of(ancestor?), own))));
            latest.push(own.map(|own| own.revision).or(ancestor));
        }
        jumps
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
