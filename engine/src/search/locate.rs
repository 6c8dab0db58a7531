//! One step of a search: weigh the runs so far, then answer or say what to probe.

use super::belief::Belief;
use super::choose::{Narrowed, narrow_down};
use super::outlook::Outlook;
use super::probe::Probes;
use super::problem::{Doubt, Located, Search};
use super::proof::{contradiction, prove};
use crate::answer::{Answer, NoAnswer};

pub fn locate(search: &Search) -> Answer<Located, Probes> {
    let belief = Belief::new(search);
    let unproved = |doubt| Located::Change(belief.finding(search, belief.credible(search.confidence), Some(doubt)));
    if belief.no_change > 0.999 {
        return Ok(Located::NoChange);
    }
    if search.resources.must_stop {
        return Ok(unproved(Doubt::Unfinished));
    }
    if let Some(revision) = contradiction(search, &belief) {
        return Ok(Located::RestartFrom(revision));
    }
    let mut answer = match narrow_down(search, &belief) {
        Ok(Narrowed::Settled) => prove(search, &belief),
        Ok(Narrowed::Exhausted) => Ok(unproved(Doubt::TooNoisy)),
        Err(no_answer) => Err(no_answer),
    };
    if let Err(NoAnswer::NeedsWork(probes)) = &mut answer {
        (probes.candidates_left, probes.outlook) = Some(outlook_by(search, &belief)).unzip();
    }
    answer
}

/// How many candidates are left, and which lead.
pub fn outlook(search: &Search) -> (usize, Outlook) {
    outlook_by(search, &Belief::new(search))
}

fn outlook_by(search: &Search, belief: &Belief) -> (usize, Outlook) {
    let left = belief.credible(0.9).iter().map(|class| class.group.len()).sum();
    (left, Outlook::new(search.history, search.resources, belief.likely_candidates(search)))
}
