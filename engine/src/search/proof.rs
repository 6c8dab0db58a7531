//! No blame without proof: the culprit and each of its parents must show their side by their own runs.

use super::belief::{Belief, Class};
use super::noise::Noise;
use super::{Doubt, Finding, MOST_RUNS, Search, Turn, Want, Work};

/// A witness's own runs must give this many times the odds that the job's confidence stands for.
const MARGIN: f64 = 4.0;
/// The odds at which runs overrule what the graph implies.
const FIRM_ODDS: f64 = 3000.0;

/// The log odds that a revision is on the new side of the change, judged against the two ends alone.
fn ln_odds_against_ends(search: &Search, revision: u32) -> f64 {
    let (old, new) = (search.tally(search.span.bounds.old), search.tally(search.span.bounds.new));
    match search.is_fix {
        true => -search.noise.ln_odds_of_bad(search.tally(revision), old, new),
        false => search.noise.ln_odds_of_bad(search.tally(revision), new, old),
    }
}

/// A revision that firmly lacks the change though an ancestor firmly has it: the change came and went.
pub fn contradiction(search: &Search, belief: &Belief) -> Option<u32> {
    let span = search.span;
    let repeated = belief.tested.iter().filter(|(position, tally)| tally.runs() >= 3 && position + 1 < span.len());
    let odds: Vec<(u32, f64)> =
        repeated.map(|&(position, _)| (position, ln_odds_against_ends(search, span.revision(position)))).collect();
    let firmly =
        |sign: f64| odds.iter().filter(move |(_, odds)| odds * sign > FIRM_ODDS.ln()).map(|(position, _)| *position);
    let undone = firmly(-1.0).filter(|&without| firmly(1.0).any(|with| span.includes(without, with)));
    undone.max().map(|position| span.revision(position))
}

pub fn prove(search: &Search, belief: &Belief) -> Turn {
    let class = belief.likeliest();
    let mut finding = search.finding(belief, std::slice::from_ref(class), None);
    let mut wants = Vec::new();
    let mut witnesses = vec![(finding.after, true), (finding.before, false)];
    match finding.candidates[..] {
        [culprit] if !search.cannot_test(culprit) => {
            let parents = &search.history.at(culprit).parents;
            let (hidden, seen): (Vec<u32>, Vec<u32>) = parents.iter().partition(|&&parent| search.cannot_test(parent));
            finding.after = culprit;
            finding.before = seen.first().copied().unwrap_or(finding.before);
            witnesses = seen.iter().map(|&parent| (parent, false)).chain([(culprit, true)]).collect();
            if !hidden.is_empty() {
                finding.candidates.splice(..0, hidden);
                finding.doubt = Some(Doubt::Untestable);
            }
        }
        _ => finding.doubt = Some(Doubt::Untestable),
    }
    wants.extend(second_chances(search, &finding));
    let margin = if class.bad.clean + class.good.shown > 0 { search.noise.margin_under_noise } else { MARGIN };

    let wary = search.noise.wary();
    for (revision, has_change) in witnesses.into_iter().filter(|&(revision, _)| !search.cannot_test(revision)) {
        let standing = search.standings.of(revision);
        let odds = own_ln_odds(search, &wary, class, revision, has_change);
        if standing.fresh && standing.tally.runs() >= 2 && odds >= (margin / (1.0 - search.confidence)).ln() {
            continue;
        }
        let is_outside = search.span.position(revision).is_none() && revision != search.span.bounds.old;
        if is_outside && ln_odds_against_ends(search, revision) > FIRM_ODDS.ln() {
            if !search.span.bounds.descendants_only {
                return Turn::RestartFrom(search.span.bounds.old);
            }
            finding.doubt = Some(Doubt::InheritedFrom(revision));
        } else if standing.attempts() >= MOST_RUNS {
            finding.doubt = Some(Doubt::TooNoisy);
        } else {
            wants.push(Want::proof(revision, 2u32.saturating_sub(standing.tally.runs()).max(1)));
        }
    }
    wants.extend(unchecked_reverts(search, finding.after));
    if wants.is_empty() {
        return Turn::Done(finding);
    }
    let pointless = search.means.busy.keys().filter(|&&busy| wants.iter().all(|want| want.revision != busy));
    Turn::Work(Work { pointless: pointless.copied().collect(), ..Work::on(wants) })
}

/// The log odds that a revision is on the side that the class puts it on, against all the other runs.
fn own_ln_odds(search: &Search, noise: &Noise, class: &Class, revision: u32, has_change: bool) -> f64 {
    let own = search.tally(revision);
    let counted = search.span.position(revision).is_some() || revision == search.span.bounds.old;
    let without = |all| if counted { all - own } else { all };
    match has_change != search.is_fix {
        true => noise.ln_odds_of_bad(own, without(class.bad), class.good),
        false => -noise.ln_odds_of_bad(own, class.bad, without(class.good)),
    }
}

/// A culprit that was reverted stands only if the change outlived the revert. If not, it was made again later.
fn unchecked_reverts<'a>(search: &'a Search, culprit: u32) -> impl Iterator<Item = Want> + 'a {
    let later = search.history.revisions.iter().zip(0..).skip(culprit as usize);
    let reverts = later.filter(move |(revision, _)| revision.reverts == Some(culprit)).map(|(_, index)| index);
    let is_open = move |&revert: &u32| {
        let standing = search.standings.of(revert);
        let has_change = standing.verdicts() > 0 && ln_odds_against_ends(search, revert) > 2.0;
        search.span.position(revert).is_some()
            && !search.cannot_test(revert)
            && !has_change
            && standing.attempts() < MOST_RUNS
    };
    reverts.filter(is_open).map(|revert| Want::run(revert, 1))
}

/// The edges of an untestable stretch, until each has failed again.
fn second_chances<'a>(search: &'a Search, finding: &'a Finding) -> impl Iterator<Item = Want> + 'a {
    let untestable =
        || finding.candidates.iter().copied().filter(|&revision| search.standings.of(revision).is_untestable());
    let mut edges: Vec<u32> = untestable().next().into_iter().chain(untestable().next_back()).collect();
    edges.dedup();
    edges.into_iter().filter(|&edge| !search.standings.of(edge).is_surely_untestable()).map(|edge| Want::proof(edge, 1))
}
