//! Chooses what to build and run next: whatever tells most per second.

use super::belief::{Belief, Class};
use super::noise::entropy;
use super::probe::{Probe, Probes};
use super::problem::Search;
use super::resources::Activity;
use super::span::Group;
use super::split::{Availability, Cut, best_cuts};
use super::stats::MOST_RUNS;
use crate::answer::{Answer, NoAnswer};

/// No build is spent on candidates less likely than this, and one in flight is dropped below half of it.
const WORTH_A_BUILD: f64 = 0.02;
/// A build also costs disk and a worker's whole attention, so it never counts as fewer runs than this.
const LEAST_RUNS_IN_A_BUILD: f64 = 20.0;
/// An untestable stretch up to this long is tried commit by commit.
const SHORT_STRETCH: usize = 8;
/// A longer one is sampled until no part of it that is untried exceeds this share.
const LARGEST_UNTRIED_SHARE: f64 = 0.3;

/// Why nothing more is worth probing.
pub enum Narrowed {
    /// The likeliest class is certain enough, and nothing can split it.
    Settled,
    /// It is not certain enough, and nothing can be run again.
    Exhausted,
}

/// Candidates that would still be alike once the probes under way have answered.
struct Cell<'a> {
    group: Group,
    class: &'a Class,
    chance: f64,
    /// It lies inside what looks like one untestable stretch.
    doubtful: bool,
}

/// A position to probe for the first time.
struct Split {
    position: u32,
    bits_per_second: f64,
    needs_build: bool,
}

struct Chooser<'a> {
    search: &'a Search<'a>,
    belief: &'a Belief,
    untestable: Vec<u32>,
    /// Positions that are being probed, and have no verdict yet.
    pending: Vec<u32>,
    runs_per_probe: f64,
}

pub fn narrow_down(search: &Search, belief: &Belief) -> Answer<Narrowed, Probes> {
    let (span, resources) = (search.span, search.resources);
    let fit = belief.likeliest().fit;
    let chance_changed = |position| -> f64 {
        let share = |class: &Class| search.prior.share_in(&class.group, span.ancestors(position));
        belief.classes.iter().map(|class| class.chance * share(class)).sum::<f64>() / (1.0 - belief.no_change)
    };
    let matters = |position| (WORTH_A_BUILD / 2.0..1.0 - WORTH_A_BUILD / 2.0).contains(&chance_changed(position));
    let splits_likeliest = |position| splits(search, belief.likeliest(), position);

    let untestable = search.stats.iter().filter(|(_, stats)| stats.is_untestable());
    let mut chooser = Chooser {
        search,
        belief,
        untestable: untestable.filter_map(|(&revision, _)| span.position(revision)).collect(),
        pending: Vec::new(),
        runs_per_probe: (2.5 / (fit.on_bad - fit.on_good).powi(2) - 1.5).clamp(1.0, 3.0 / (fit.on_bad - fit.on_good)),
    };
    let mut work = Probes { runs_per_probe: chooser.runs_per_probe, ..Probes::default() };
    for &revision in resources.busy.keys().filter(|&&revision| search.stats.of(revision).verdicts() == 0) {
        let likeliest = &belief.likeliest().group;
        let is_proof = likeliest.len() == 1 && {
            let culprit = span.revision(likeliest.first());
            culprit == revision || search.history.at(culprit).parents.contains(&revision)
        };
        match span.position(revision) {
            Some(position) if matters(position) || splits_likeliest(position) => chooser.pending.push(position),
            _ if is_proof => {}
            _ => work.pointless.push(revision),
        }
    }

    let best = chooser.best_probe(1, &[]);
    let can_split_likeliest = chooser.cells(&[]).iter().any(|cell| {
        std::ptr::eq(cell.class, belief.likeliest()) && cell.group.positions().any(|at| chooser.can_probe(cell, at))
    });
    if !can_split_likeliest && belief.likeliest().chance >= search.confidence {
        return Ok(Narrowed::Settled);
    }

    // First come the runs that beat the best build, since they may show it to be the wrong one.
    let to_beat = match best {
        Some(split) if belief.no_change < 0.5 => split.bits_per_second,
        _ => 0.0,
    };
    work.wanted = chooser.reruns(to_beat);
    let awaits_run = resources
        .busy
        .iter()
        .any(|(revision, activity)| *activity == Activity::Running && !work.pointless.contains(revision));
    if to_beat > 0.0 {
        chooser.add_probes(&mut work, awaits_run);
    }
    if work.wanted.is_empty() && to_beat == 0.0 && resources.busy.is_empty() {
        Ok(Narrowed::Exhausted)
    } else {
        Err(NoAnswer::NeedsWork(work))
    }
}

/// Whether the position includes some of the class's candidates, and not all.
fn splits(search: &Search, class: &Class, position: u32) -> bool {
    let share = search.prior.share_in(&class.group, search.span.ancestors(position));
    share > 1e-9 && share < 1.0 - 1e-9
}

impl<'a> Chooser<'a> {
    /// Revisions to run again, best first.
    fn reruns(&self, to_beat: f64) -> Vec<Probe> {
        let (search, belief) = (self.search, self.belief);
        let old = search.span.bounds.old;
        let tested =
            belief.tested.iter().enumerate().map(|(cut, (position, _))| (Some(cut), search.span.revision(*position)));
        let mut scored: Vec<(f64, u32)> = tested
            .chain((search.tally(old).runs() > 0).then_some((None, old)))
            .filter(|&(_, revision)| search.stats.of(revision).attempts() < MOST_RUNS && !search.cannot_test(revision))
            .map(|(cut, revision)| {
                let (shows, bits) = belief.worth_of_run(|class| cut.is_some_and(|cut| class.group.in_cut[cut]));
                (bits / search.resources.costs.run(shows), revision)
            })
            .collect();
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        // Spare workers take only runs that are nearly as useful as the best.
        let floor = scored.first().map_or(0.0, |best| best.0 / 4.0).max(to_beat);
        let useful = scored.into_iter().take_while(|(score, _)| *score > floor);
        useful.map(|(_, revision)| Probe::new(revision, 1)).collect()
    }

    fn add_probes(&mut self, work: &mut Probes, mut awaits_run: bool) {
        let (span, resources) = (self.search.span, self.search.resources);
        let starting = work.wanted.iter().filter(|probe| !resources.busy.contains_key(&probe.revision)).count();
        awaits_run |= starting > 0;
        let runs_are_short = self.runs_per_probe * resources.costs.run(0.5) < self.build_cost() / 2.0;
        let mut free = (resources.free_workers + work.pointless.len()).saturating_sub(starting);
        let mut pending = std::mem::take(&mut self.pending);

        // Probes that are built and not yet run are as good as under way.
        for (&revision, stats) in self.search.stats.iter() {
            let waiting = stats.built && stats.verdicts() == 0 && !stats.is_untestable();
            if !waiting || free == 0 || resources.busy.contains_key(&revision) {
                continue;
            }
            if let Some(position) = span.position(revision).filter(|&position| self.splits_a_likely_class(position)) {
                work.wanted.push(Probe::new(revision, 1));
                pending.push(position);
                free -= 1;
                awaits_run = true;
            }
        }
        while free > 0 {
            let Some(probe) = self.best_probe(free, &pending) else { break };
            // A run that is about to answer may show that another build is the one to make.
            if probe.needs_build && awaits_run && runs_are_short {
                break;
            }
            awaits_run |= !probe.needs_build;
            work.wanted
                .push(Probe { speculative: !pending.is_empty(), ..Probe::new(span.revision(probe.position), 1) });
            pending.push(probe.position);
            free -= 1;
        }
    }

    fn splits_a_likely_class(&self, position: u32) -> bool {
        self.belief.classes.iter().any(|class| class.chance >= WORTH_A_BUILD && splits(self.search, class, position))
    }

    fn build_cost(&self) -> f64 {
        let costs = &self.search.resources.costs;
        costs.build.max(LEAST_RUNS_IN_A_BUILD * costs.clean_run.min(costs.shown_run))
    }

    /// The best position to probe next, when `free` probes are about to join those in `pending`.
    fn best_probe(&self, free: usize, pending: &[u32]) -> Option<Split> {
        let cells = self.cells(pending);
        let total: f64 = cells.iter().map(|cell| cell.chance).sum();
        cells.iter().find_map(|cell| {
            // A cell's share of the probes should cut it into equal parts, so two aim at thirds.
            let parts = ((free as f64 * cell.chance / total).round() as usize).max(1) + 1;
            self.split(cell, (parts / 2) as f64 / parts as f64, free == 1 && pending.is_empty())
        })
    }

    /// The cells worth probing, in the order in which they should be.
    fn cells(&self, pending: &[u32]) -> Vec<Cell<'a>> {
        let (search, belief) = (self.search, self.belief);
        let tested = belief.tested.iter().map(|(position, _)| *position);
        let cuts: Vec<u32> = tested.chain(self.untestable.iter().copied()).chain(pending.iter().copied()).collect();
        let likely: Vec<&Class> = belief.classes.iter().filter(|class| class.chance >= WORTH_A_BUILD).collect();
        let cell = |group: Group| {
            let class = *likely.iter().find(|class| class.group.contains(group.first()))?;
            let chance = class.chance * search.prior.mass(&group) / search.prior.mass(&class.group);
            let mut doubtful = false;
            if self.is_enclosed(&group) {
                let known = self.untestable.iter().filter(|&&position| class.group.contains(position)).count();
                let is_short = class.group.len() <= SHORT_STRETCH + known;
                if !is_short && (group.len() as f64) < LARGEST_UNTRIED_SHARE * class.group.len() as f64 {
                    return None;
                }
                // Two untestable probes may be chance. Three in a row are a stretch.
                doubtful = known > 2;
            }
            Some(Cell { group, class, chance, doubtful })
        };
        let mut cells: Vec<Cell> =
            search.span.partition(&cuts).into_iter().filter(|group| group.len() > 1).filter_map(cell).collect();
        cells.sort_by(|a, b| a.doubtful.cmp(&b.doubtful).then(b.chance.total_cmp(&a.chance)));
        cells
    }

    /// Whether untestable revisions bound the group on both sides.
    fn is_enclosed(&self, group: &Group) -> bool {
        let search = self.search;
        let parents = &search.history.at(search.span.revision(group.first())).parents;
        self.untestable.contains(&group.last()) && parents.iter().any(|&parent| search.stats.of(parent).is_untestable())
    }

    fn can_probe(&self, cell: &Cell, position: u32) -> bool {
        let revision = self.search.span.revision(position);
        let includes_all = |range: &std::ops::Range<u32>| {
            self.search.span.ancestors(position).any(|own| own.start <= range.start && range.end <= own.end)
        };
        !self.search.cannot_test(revision)
            && self.search.stats.of(revision).attempts() < MOST_RUNS
            && !(position == cell.group.last() && cell.group.ranges.iter().all(includes_all))
    }

    /// The position in a cell that tells most per second, aiming to have `target` of the cell behind it.
    fn split(&self, cell: &Cell, target: f64, is_alone: bool) -> Option<Split> {
        let costs = &self.search.resources.costs;
        let split = |Cut { position, availability, share, .. }| {
            let seconds = match availability {
                Availability::Cached => 0.0,
                Availability::Prebuilt => costs.prebuilt,
                Availability::Unbuilt => self.build_cost(),
            };
            let bits_per_second = cell.class.chance * entropy(share) / (self.runs_per_probe * costs.run(0.5) + seconds);
            Split { position, bits_per_second, needs_build: availability == Availability::Unbuilt }
        };
        let cuts = best_cuts(self.search, &cell.group, target, is_alone, |position| self.can_probe(cell, position));
        cuts.into_iter().map(split).max_by(|a, b| a.bits_per_second.total_cmp(&b.bits_per_second))
    }
}
