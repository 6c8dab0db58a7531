//! No blame without proof: the culprit and each of its parents must show their side by their own runs.

use super::belief::{Belief, Class};
use super::ends::RUNS_TO_REPRODUCE;
use super::noise::Noise;
use super::probe::{Probe, Probes};
use super::problem::{Doubt, Finding, Located, Search, reverts_of};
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
        let lacks_symptom = has_change == search.is_fix && stats.tally.shown == 0;
        let is_outside = search.span.position(revision).is_none() && revision != search.span.bounds.old;
        if is_outside && ln_odds_against_ends(search, revision) > FIRM_ODDS.ln() {
            if !search.span.bounds.descendants_only {
                return Ok(Located::RestartFrom(search.span.bounds.old));
            }
            finding.doubt = Some(Doubt::InheritedFrom(revision));
        } else if stats.attempts() >= MOST_RUNS {
            finding.doubt = Some(Doubt::TooNoisy);
        } else if lacks_symptom && stats.tally.runs() > 2 * class.bad.runs().max(RUNS_TO_REPRODUCE / 2) {
            // Clean runs count for little while it is unsure how rare the symptom is.
            wanted.push(Probe::fresh(if search.is_fix { finding.before } else { finding.after }, 1));
        } else {
            wanted.push(Probe::fresh(revision, 2u32.saturating_sub(stats.tally.runs()).max(1)));
        }
    }
    // A culprit that was reverted stands only if the change outlived the revert. If not, it was made again later.
    let in_span = |revert: &u32| search.span.position(*revert).is_some();
    for revert in reverts_of(search.history, search.reverts, &finding.candidates).into_iter().filter(in_span) {
        match first_testable_from(search, revert) {
            Some(later) if !surely_has_change(search, later) => wanted.push(Probe::new(later, 1)),
            Some(later) if later == revert => {}
            _ => finding.doubt = finding.doubt.or(Some(Doubt::UntestableRevert(revert))),
        }
    }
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

/// The revision itself, or else a descendant, in growing strides.
fn first_testable_from(search: &Search, revision: u32) -> Option<u32> {
    let (span, start) = (search.span, search.span.position(revision)?);
    let descendants = (start..span.len()).filter(|&position| span.includes(position, start)).zip(1u32..);
    let mut tried =
        descendants.filter(|(_, count)| count.is_power_of_two()).map(|(position, _)| span.revision(position));
    tried.find(|&later| !search.cannot_test(later))
}

fn surely_has_change(search: &Search, revision: u32) -> bool {
    let stats = search.stats.of(revision);
    stats.verdicts() > 0 && ln_odds_against_ends(search, revision) > 2.0 || stats.attempts() >= MOST_RUNS
}

/// The edges of an untestable stretch, until each has failed again.
fn retry_untestable_edges<'a>(search: &'a Search, finding: &'a Finding) -> impl Iterator<Item = Probe> + 'a {
    let untestable =
        || finding.candidates.iter().copied().filter(|&revision| search.stats.of(revision).is_untestable());
    let mut edges: Vec<u32> = untestable().next().into_iter().chain(untestable().next_back()).collect();
    edges.dedup();
    edges.into_iter().filter(|&edge| !search.stats.of(edge).is_surely_untestable()).map(|edge| Probe::fresh(edge, 1))
}
