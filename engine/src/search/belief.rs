//! The probability of each candidate, given every run so far.

use super::noise::{Fit, NO_CHANGE_ODDS, Tally, entropy};
use super::problem::{Doubt, Finding, Search};
use super::span::Group;

/// Candidates that the tested revisions cannot tell apart, and so share one likelihood.
pub struct Class {
    pub group: Group,
    pub chance: f64,
    pub fit: Fit,
    /// All the runs that this class takes to be of bad revisions, and of good ones.
    pub bad: Tally,
    pub good: Tally,
}

impl Class {
    /// Each of its revisions with its chance.
    fn chances<'a>(&'a self, Search { span, prior, .. }: &'a Search) -> impl Iterator<Item = (u32, f64)> + 'a {
        let scale = self.chance / prior.mass(&self.group);
        self.group.positions().map(move |at| (span.revision(at), scale * prior.at(at)))
    }
}

pub struct Belief {
    /// The positions that have runs, with their tallies, in the order of each class's [`Group::in_cut`].
    pub tested: Vec<(u32, Tally)>,
    pub classes: Vec<Class>,
    /// The chance that nothing changed in the range.
    pub no_change: f64,
    unchanged: Fit,
    is_fix: bool,
}

impl Belief {
    pub fn new(search: &Search) -> Self {
        let span = search.span;
        let with_runs = search.stats.iter().filter(|(_, stats)| stats.tally.runs() > 0);
        let tested: Vec<(u32, Tally)> =
            with_runs.filter_map(|(&revision, stats)| Some((span.position(revision)?, stats.tally))).collect();
        let all = tested.iter().fold(search.tally(span.bounds.old), |sum, (_, tally)| sum + *tally);
        let cuts: Vec<u32> = tested.iter().map(|(position, _)| *position).collect();

        let class = |group: Group| {
            let changed = tested.iter().zip(&group.in_cut).filter(|(_, includes)| **includes);
            let after = changed.fold(Tally::default(), |sum, ((_, tally), _)| sum + *tally);
            let (bad, good) = if search.is_fix { (all - after, after) } else { (after, all - after) };
            let fit = search.noise.split(bad, good);
            Class { chance: search.prior.mass(&group).ln() + fit.ln_evidence, group, fit, bad, good }
        };
        let mut classes: Vec<Class> = span.partition(&cuts).into_iter().map(class).collect();

        // With an end untested, "no change" looks just like a change next to that end.
        let both_ends_ran = [span.bounds.old, span.bounds.new].iter().all(|&end| search.tally(end).runs() > 0);
        let unchanged = search.noise.uniform(all);
        let no_change = if both_ends_ran { NO_CHANGE_ODDS.ln() + unchanged.ln_evidence } else { f64::NEG_INFINITY };
        let top = classes.iter().map(|class| class.chance).fold(no_change, f64::max);
        let total: f64 = classes.iter().map(|class| class.chance).chain([no_change]).map(|ln| (ln - top).exp()).sum();
        for class in &mut classes {
            class.chance = (class.chance - top).exp() / total;
        }
        classes.sort_by(|a, b| b.chance.total_cmp(&a.chance));
        Belief { tested, classes, no_change: (no_change - top).exp() / total, unchanged, is_fix: search.is_fix }
    }

    pub fn likeliest(&self) -> &Class {
        &self.classes[0]
    }

    /// For one more run of a position: the chance that it shows the symptom, and the bits that it
    /// gives about where the change is. `changed` says whether a class's change is in that position.
    pub fn worth_of_run(&self, changed: impl Fn(&Class) -> bool) -> (f64, f64) {
        let rate = |class: &Class| if changed(class) != self.is_fix { class.fit.on_bad } else { class.fit.on_good };
        let live = self.classes.iter().filter(|class| class.chance > 1e-12);
        let hypotheses = live.map(|class| (class.chance, rate(class))).chain([(self.no_change, self.unchanged.on_bad)]);
        let (shows, noise) = hypotheses
            .fold((0.0, 0.0), |(shows, noise), (chance, rate)| (shows + chance * rate, noise + chance * entropy(rate)));
        (shows, entropy(shows) - noise)
    }

    /// The fewest classes that hold the change with this confidence, or all of them.
    pub fn credible(&self, confidence: f64) -> &[Class] {
        let mut sum = 0.0;
        let enough = self.classes.iter().position(|class| {
            sum += class.chance;
            sum >= confidence * (1.0 - self.no_change)
        });
        &self.classes[..enough.map_or(self.classes.len(), |last| last + 1)]
    }

    /// Revisions with their chances, class by class.
    pub fn likely_candidates<'a>(&'a self, search: &'a Search) -> impl Iterator<Item = (u32, f64)> + 'a {
        self.credible(0.99).iter().flat_map(|class| class.chances(search))
    }

    /// The candidates of these classes, between the nearest tested revisions.
    pub fn finding(&self, search: &Search, classes: &[Class], doubt: Option<Doubt>) -> Finding {
        let span = search.span;
        let mut positions: Vec<u32> = classes.iter().flat_map(|class| class.group.positions()).collect();
        positions.sort_unstable();
        // The tested positions that have the change whichever class it is in, or that lack it.
        let tested_where = |has_change: bool| {
            let agreeing = (0..self.tested.len())
                .filter(move |&cut| classes.iter().all(|class| class.group.in_cut[cut] == has_change));
            agreeing.map(|cut| self.tested[cut].0)
        };
        let after = tested_where(true).min().unwrap_or(span.len() - 1);
        let before = tested_where(false).filter(|&position| span.includes(after, position)).max();
        Finding {
            before: before.map_or(span.bounds.old, |position| span.revision(position)),
            after: span.revision(after),
            candidates: positions.into_iter().map(|position| span.revision(position)).collect(),
            chances: classes.iter().flat_map(|class| class.chances(search)).collect(),
            confidence: classes.iter().map(|class| class.chance).sum(),
            doubt,
        }
    }
}
