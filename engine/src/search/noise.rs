//! How often a bad revision shows the symptom, and how often a good one does. Neither is known.

use std::ops::{Add, Sub};
use std::sync::LazyLock;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Tally {
    pub shown: u32,
    pub clean: u32,
}

impl Tally {
    pub fn runs(self) -> u32 {
        self.shown + self.clean
    }
}

impl Add for Tally {
    type Output = Tally;
    fn add(self, other: Tally) -> Tally {
        Tally { shown: self.shown + other.shown, clean: self.clean + other.clean }
    }
}

impl Sub for Tally {
    type Output = Tally;
    fn sub(self, other: Tally) -> Tally {
        Tally { shown: self.shown - other.shown, clean: self.clean - other.clean }
    }
}

/// Prior beliefs about the two rates.
pub struct Noise {
    on_bad: Vec<Rate>,
    on_good: Vec<Rate>,
    /// When nothing changed in the range, and every revision has the same rate.
    on_all: Vec<Rate>,
    /// How much more proof is asked for once runs have disagreed. The search is drawn to revisions
    /// that look like the change by chance, so the runs that led it there overstate the evidence.
    pub margin_under_noise: f64,
    /// Builds that do the same work can differ by chance, as their timings do.
    pub varies_by_build: bool,
}

struct Rate {
    rate: f64,
    weight: f64,
    ln_shown: f64,
    ln_clean: f64,
}

/// How well a hypothesis fits the runs, and the rates that it implies.
#[derive(Debug, Clone, Copy)]
pub struct Fit {
    pub ln_evidence: f64,
    pub on_bad: f64,
    pub on_good: f64,
}

/// The prior odds that nothing changed between the ends.
pub const NO_CHANGE_ODDS: f64 = 0.25;
const MOST_RATES: usize = 16;
/// A bad revision shows the symptom at least this many times as often as a good one.
const CONTRAST: f64 = 2.2;

/// Most repros are steady, but every degree of flakiness is allowed for.
pub static FAILURES: LazyLock<Noise> = LazyLock::new(|| Noise {
    on_bad: rates(&[
        (1.0, 64.0),
        (0.96, 1.0),
        (0.9, 2.0),
        (0.8, 3.0),
        (0.65, 5.0),
        (0.5, 8.0),
        (0.35, 6.0),
        (0.2, 7.0),
        (0.1, 3.0),
        (0.04, 1.0),
    ]),
    on_good: rates(&[(0.0, 84.0), (0.005, 4.0), (0.02, 8.0), (0.05, 2.5), (0.1, 1.0), (0.2, 0.4), (0.35, 0.1)]),
    on_all: rates(&[
        (1.0, 50.0),
        (0.9, 3.0),
        (0.8, 3.0),
        (0.65, 4.0),
        (0.5, 6.0),
        (0.4, 5.0),
        (0.3, 6.0),
        (0.22, 5.0),
        (0.15, 5.0),
        (0.1, 5.0),
        (0.05, 4.0),
        (0.02, 4.0),
    ]),
    margin_under_noise: 300.0,
    varies_by_build: false,
});

/// A measurement counts as shown when it is nearer the bad end's plateau, so errors go both ways.
pub static MEASUREMENTS: LazyLock<Noise> = LazyLock::new(|| Noise {
    on_bad: rates(&[(1.0, 25.0), (0.97, 15.0), (0.92, 15.0), (0.85, 20.0), (0.77, 15.0), (0.68, 10.0)]),
    on_good: rates(&[(0.0, 25.0), (0.03, 15.0), (0.08, 15.0), (0.15, 20.0), (0.23, 15.0), (0.3, 10.0)]),
    on_all: rates(&[(0.2, 1.0), (0.35, 2.0), (0.5, 4.0), (0.65, 2.0), (0.8, 1.0)]),
    // A step in a measurement is confirmed afresh, side by side.
    margin_under_noise: 0.1,
    varies_by_build: true,
});

/// For a number that has never varied from one run to the next, such as a count of registers.
pub static EXACT_MEASUREMENTS: LazyLock<Noise> = LazyLock::new(|| Noise {
    on_bad: rates(&[(1.0, 1000.0), (0.97, 1.0)]),
    on_good: rates(&[(0.0, 1000.0), (0.03, 1.0)]),
    on_all: rates(&[(0.03, 1.0), (0.97, 1.0)]),
    margin_under_noise: 0.1,
    varies_by_build: false,
});

fn rates(table: &[(f64, f64)]) -> Vec<Rate> {
    let total: f64 = table.iter().map(|(_, weight)| weight).sum();
    // The floor keeps a count of zero times an impossible event from being NaN.
    let ln = |chance: f64| chance.max(1e-30).ln();
    let rate = |&(rate, weight): &(f64, f64)| Rate {
        rate,
        weight: weight / total,
        ln_shown: ln(rate),
        ln_clean: ln(1.0 - rate),
    };
    table.iter().map(rate).collect()
}

/// Each rate's weight times its likelihood, scaled down to avoid underflow, and the logarithm of the scale.
fn weigh(rates: &[Rate], tally: Tally) -> ([f64; MOST_RATES], f64) {
    let ln = |rate: &Rate| f64::from(tally.shown) * rate.ln_shown + f64::from(tally.clean) * rate.ln_clean;
    let scale = rates.iter().map(ln).fold(f64::MIN, f64::max);
    let mut weights = [0.0; MOST_RATES];
    for (weight, rate) in weights.iter_mut().zip(rates) {
        let ln_ratio = ln(rate) - scale;
        *weight = rate.weight * if ln_ratio < -300.0 { 1e-130 } else { ln_ratio.exp() };
    }
    (weights, scale)
}

impl Noise {
    /// The same rates with more even weights. Proof is judged by these, so that it holds for the
    /// unusual repro too, and not only on average.
    pub fn flattened(&self) -> Noise {
        let flatten = |own: &[Rate]| rates(&own.iter().map(|rate| (rate.rate, rate.weight.sqrt())).collect::<Vec<_>>());
        Noise { on_bad: flatten(&self.on_bad), on_good: flatten(&self.on_good), on_all: flatten(&self.on_all), ..*self }
    }

    /// The hypothesis that the first runs were of bad revisions, and the second of good ones.
    pub fn split(&self, bad: Tally, good: Tally) -> Fit {
        let ((bad_weights, bad_scale), (good_weights, good_scale)) =
            (weigh(&self.on_bad, bad), weigh(&self.on_good, good));
        let (mut total, mut on_bad, mut on_good) = (0.0, 0.0, 0.0);
        for (bad, bad_weight) in self.on_bad.iter().zip(bad_weights) {
            let goods = self.on_good.iter().zip(good_weights).take_while(|(good, _)| good.rate * CONTRAST <= bad.rate);
            for (good, good_weight) in goods {
                let weight = bad_weight * good_weight;
                total += weight;
                on_bad += weight * bad.rate;
                on_good += weight * good.rate;
            }
        }
        Fit { ln_evidence: total.ln() + bad_scale + good_scale, on_bad: on_bad / total, on_good: on_good / total }
    }

    /// The hypothesis that all the runs were alike.
    pub fn uniform(&self, all: Tally) -> Fit {
        let (weights, scale) = weigh(&self.on_all, all);
        let total: f64 = weights.iter().sum();
        let rate = self.on_all.iter().zip(weights).map(|(rate, weight)| rate.rate * weight).sum::<f64>() / total;
        Fit { ln_evidence: total.ln() + scale, on_bad: rate, on_good: rate }
    }

    /// The log odds, from its own runs alone, that a revision is like the `bad` runs and not the `good`.
    pub fn ln_odds_of_bad(&self, own: Tally, bad: Tally, good: Tally) -> f64 {
        self.split(bad + own, good).ln_evidence - self.split(bad, good + own).ln_evidence
    }
}

/// The information in a coin toss with this bias, in bits.
pub fn entropy(chance: f64) -> f64 {
    let term = |chance: f64| if chance > 0.0 { -chance * chance.log2() } else { 0.0 };
    term(chance) + term(1.0 - chance)
}
