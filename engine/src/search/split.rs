//! Where to cut a group of candidates.

use std::ops::Range;

use super::problem::Search;
use super::span::Group;

/// However wrong the prior is, a search on one worker makes at most this many more builds than halving would.
const MOST_EXTRA_BUILDS: u32 = 3;
/// Cuts whose shares of the prior differ by less than this are equally good.
const NEARLY: f64 = 0.02;

/// What it takes to get a revision ready to run.
#[derive(Clone, Copy, PartialEq)]
pub enum Availability {
    Cached,
    Prebuilt,
    Unbuilt,
}

#[derive(Clone, Copy)]
pub struct Cut {
    pub position: u32,
    pub availability: Availability,
    /// The part of the group's weight that the position includes.
    pub share: f64,
    /// The part of its number.
    count_share: f64,
}

/// The best cut of each availability, aiming to have `target` of the group on one side.
///
/// `is_alone` says that no other probe is made beside it.
pub fn best_cuts(
    search: &Search,
    group: &Group,
    target: f64,
    is_alone: bool,
    can_probe: impl Fn(u32) -> bool,
) -> Vec<Cut> {
    let cuts = cuts(search, group);
    let miss = |share: f64| (share - target).abs().min((1.0 - share - target).abs());
    let nearest = |is_wanted: &dyn Fn(&Cut) -> bool, share: fn(&Cut) -> f64| {
        let mut best: Option<Cut> = None;
        for cut in cuts.iter().filter(|cut| is_wanted(cut)) {
            if best.is_none_or(|best| miss(share(cut)) < miss(share(&best))) && can_probe(cut.position) {
                best = Some(*cut);
            }
        }
        best
    };
    let ready = [Availability::Cached, Availability::Prebuilt];
    let mut best: Vec<Cut> =
        ready.iter().filter_map(|&ready| nearest(&|cut| cut.availability == ready, |cut| cut.share)).collect();

    let largest_side = if is_alone { largest_side(search) / group.len() as f64 } else { 1.0 };
    let is_unbuilt = |cut: &Cut| cut.availability == Availability::Unbuilt;
    let gaps = short_gaps(search, group);
    let is_in_gap = |cut: &Cut| gaps.iter().any(|gap| gap.contains(&cut.position));
    let is_allowed = |cut: &Cut| {
        is_unbuilt(cut) && !is_in_gap(cut) && cut.count_share.max(1.0 - cut.count_share) <= largest_side + 1e-9
    };
    let Some(first) = nearest(&is_allowed, |cut| cut.share) else {
        best.extend(nearest(&is_unbuilt, |cut| cut.count_share));
        return best;
    };
    // In the simulator, timings that were cut off centre more often mistook the offsets of builds for a step.
    if search.history.is_releases() || search.noise.varies_by_build {
        best.push(first);
        return best;
    }
    let mass = search.prior.mass(group);
    let is_flat = cuts.iter().all(|cut| (cut.share - cut.count_share).abs() < NEARLY);
    // A likely culprit needs its own build and its parent's, so beside one, no other cut is as good.
    let has_likely_culprit = group.positions().any(|at| search.prior.at(at) > NEARLY * mass);
    let is_as_good = |cut: &Cut| match target == 0.5 {
        true if is_flat => miss(cut.count_share) <= slack_of_halving(group.len()).max(miss(first.count_share)) + 1e-9,
        true if !has_likely_culprit => miss(cut.share) <= miss(first.share) + NEARLY,
        _ => cut.position == first.position,
    };
    // A commit's hash is the same in every range, so jobs that overlap choose the same commits and share their builds.
    let name = |cut: &Cut| &search.history.at(search.span.revision(cut.position)).id;
    let mut chosen = first;
    for cut in cuts.iter().filter(|cut| is_allowed(cut) && is_as_good(cut)) {
        if (name(cut) < name(&chosen) || !is_as_good(&chosen)) && can_probe(cut.position) {
            chosen = *cut;
        }
    }
    best.push(chosen);
    best
}

fn cuts(search: &Search, group: &Group) -> Vec<Cut> {
    let mut count_shares = search.prior.even().map(|even| even.shares(group, search.span));
    let cut = |(position, share)| {
        let revision = search.span.revision(position);
        let availability = if search.resources.cached.contains(&revision) {
            Availability::Cached
        } else if search.history.at(revision).prebuilt {
            Availability::Prebuilt
        } else {
            Availability::Unbuilt
        };
        Cut {
            position,
            availability,
            share,
            count_share: count_shares.as_mut().and_then(Iterator::next).unwrap_or(share),
        }
    };
    group.positions().zip(search.prior.shares(group, search.span)).map(cut).collect()
}

/// Stretches in which some of the repro's lines were briefly out. A good run there would not clear the commits before
/// it, and yet the prior is drawn to their ends.
fn short_gaps(search: &Search, group: &Group) -> Vec<Range<u32>> {
    let position = |revision| search.span.position(revision).filter(|&at| group.contains(at));
    let gaps = search.undoings.iter().filter_map(|undoing| Some(position(undoing.of)?..position(undoing.at)?));
    gaps.filter(|gap| gap.start > group.first() && gap.len() * 8 <= group.len()).collect()
}

/// The most candidates that the next build may leave, if halving them is still to end within the limit.
fn largest_side(search: &Search) -> f64 {
    let builds = f64::from(search.span.len()).log2().ceil() + f64::from(MOST_EXTRA_BUILDS);
    // Builds outside the span belong to the search for another change.
    let inside = search.stats.iter().filter(|(revision, _)| search.span.position(**revision).is_some()).count();
    let builds_made = search.resources.builds_made.min(inside as u32);
    match search.prior.even() {
        Some(_) => (builds - f64::from(builds_made) - 1.0).exp2(),
        None => f64::INFINITY,
    }
}

/// How far from the middle a cut may be, as a share, with no more builds on average or at worst.
/// Of 12 candidates, 4 and 8 take as many as 6 and 6.
fn slack_of_halving(count: usize) -> f64 {
    let half = count.next_power_of_two() / 2;
    0.5 - (half / 2).max(count - half) as f64 / count as f64
}
