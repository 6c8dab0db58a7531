//! No blame without proof: the culprit and each of its parents must show their side by their own runs.

use super::belief::{Belief, Class};
use super::noise::Noise;
use super::probe::{Probe, Probes};
use super::problem::{Doubt, Finding, Located, Search};
use super::stats::MOST_RUNS;
use crate::answer::{Answer, NoAnswer};

/// A revision's own runs must give this many times the odds that the job's confidence stands for.
const MARGIN: f64 = 4.0;
/// The odds at which runs overrule what the graph implies.
const FIRM_ODDS: f64 = 3000.0;

/// The log odds that a revision is on the new side of the change, judged against the two ends alone.
fn ln_odds_against_ends(search: &Search, revision: u32) -> f64 {
    let (old, new) = (search.tally(search.span.bounds.old), search.tally(search.span.bounds.new));
    if search.is_fix {
        -search.noise.ln_odds_of_bad(search.tally(revision), old, new)
    } else {
        search.noise.ln_odds_of_bad(search.tally(revision), new, old)
    }
}

/// A revision that firmly lacks the change though an ancestor firmly has it: the change came and went.
pub fn contradiction(search: &Search, belief: &Belief) -> Option<u32> {
    let span = search.span;
    let repeated = belief.tested.iter().filter(|(position, tally)| tally.runs() >= 3 && position + 1 < span.len());
    let odds: Vec<(u32, f64)> =
        repeated.map(|&(position, _)| (position, ln_odds_against_ends(search, span.revision(position)))).collect();
    let firmly_has = || odds.iter().filter(|(_, odds)| *odds > FIRM_ODDS.ln()).map(|(position, _)| *position);
    let firmly_lacks = odds.iter().filter(|(_, odds)| *odds < -FIRM_ODDS.ln()).map(|(position, _)| *position);
    let undone = firmly_lacks.filter(|&without| firmly_has().any(|with| span.includes(without, with)));
    undone.max().map(|position| span.revision(position))
}

/// Runs the revisions on either side of the likeliest candidates until each is sure by itself.
pub fn prove(search: &Search, belief: &Belief) -> Answer<Located, Probes> {
    let class = belief.likeliest();
    let mut finding = belief.finding(search, std::slice::from_ref(class), None);
    // The revisions that must be proved, each with whether it should have the change.
    let mut sides = vec![(finding.after, true), (finding.before, false)];
    match finding.candidates[..] {
        [culprit] if !search.cannot_test(culprit) => {
            let parents = &search.history.at(culprit).parents;
            let (untestable, testable): (Vec<u32>, Vec<u32>) =
                parents.iter().partition(|&&parent| search.cannot_test(parent));
            finding.after = culprit;
            finding.before = testable.first().copied().unwrap_or(finding.before);
            sides = testable.iter().map(|&parent| (parent, false)).chain([(culprit, true)]).collect();
            if !untestable.is_empty() {
                finding.candidates.splice(..0, untestable);
                finding.doubt = Some(Doubt::Untestable);
            }
        }
        _ => finding.doubt = Some(Doubt::Untestable),
    }
    let mut wanted: Vec<Probe> = retry_untestable_edges(search, &finding).collect();
    let has_contrary_runs = class.bad.clean + class.good.shown > 0;
    let margin = if has_contrary_runs { search.noise.margin_under_noise } else { MARGIN };

    let noise = search.noise.flattened();
    for (revision, has_change) in sides.into_iter().filter(|&(revision, _)| !search.cannot_test(revision)) {
        let stats = search.stats.of(revision);
        let odds = own_ln_odds(search, &noise, class, revision, has_change);
        if stats.fresh && stats.tally.runs() >= 2 && odds >= (margin / (1.0 - search.confidence)).ln() {
            continue;
        }
        let is_outside = search.span.position(revision).is_none() && revision != search.span.bounds.old;
        if is_outside && ln_odds_against_ends(search, revision) > FIRM_ODDS.ln() {
            if !search.span.bounds.descendants_only {
                return Ok(Located::RestartFrom(search.span.bounds.old));
            }
            finding.doubt = Some(Doubt::InheritedFrom(revision));
        } else if stats.attempts() >= MOST_RUNS {
            finding.doubt = Some(Doubt::TooNoisy);
        } else {
            wanted.push(Probe::fresh(revision, 2u32.saturating_sub(stats.tally.runs()).max(1)));
        }
    }
    wanted.extend(unchecked_reverts(search, finding.after));
    if wanted.is_empty() {
        return Ok(Located::Change(finding));
    }
    let pointless = search.resources.busy.keys().filter(|&&busy| wanted.iter().all(|probe| probe.revision != busy));
    Err(NoAnswer::NeedsWork(Probes { pointless: pointless.copied().collect(), wanted, ..Probes::default() }))
}

/// The log odds that a revision is on the side that the class puts it on, against all the other runs.
fn own_ln_odds(search: &Search, noise: &Noise, class: &Class, revision: u32, has_change: bool) -> f64 {
    let own = search.tally(revision);
    let counted = search.span.position(revision).is_some() || revision == search.span.bounds.old;
    let without = |all| if counted { all - own } else { all };
    if has_change != search.is_fix {
        noise.ln_odds_of_bad(own, without(class.bad), class.good)
    } else {
        -noise.ln_odds_of_bad(own, class.bad, without(class.good))
    }
}

/// A culprit that was reverted stands only if the change outlived the revert. If not, it was made again later.
fn unchecked_reverts<'a>(search: &'a Search, culprit: u32) -> impl Iterator<Item = Probe> + 'a {
    let later = search.history.revisions.iter().zip(0..).skip(culprit as usize);
    let marked = later.filter(move |(revision, _)| revision.reverts == Some(culprit)).map(|(_, index)| index);
    let reverts =
        marked.chain(search.reverts.iter().filter(move |revert| revert.of == culprit).map(|revert| revert.at));
    let is_open = move |&revert: &u32| {
        let stats = search.stats.of(revert);
        let has_change = stats.verdicts() > 0 && ln_odds_against_ends(search, revert) > 2.0;
        search.span.position(revert).is_some()
            && !search.cannot_test(revert)
            && !has_change
            && stats.attempts() < MOST_RUNS
    };
    reverts.filter(is_open).map(|revert| Probe::new(revert, 1))
}

/// The edges of an untestable stretch, until each has failed again.
fn retry_untestable_edges<'a>(search: &'a Search, finding: &'a Finding) -> impl Iterator<Item = Probe> + 'a {
    let untestable =
        || finding.candidates.iter().copied().filter(|&revision| search.stats.of(revision).is_untestable());
    let mut edges: Vec<u32> = untestable().next().into_iter().chain(untestable().next_back()).collect();
    edges.dedup();
    edges.into_iter().filter(|&edge| !search.stats.of(edge).is_surely_untestable()).map(|edge| Probe::fresh(edge, 1))
}
