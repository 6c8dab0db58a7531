//! Searches the passes that can be skipped, by running the bad revision with only the first so many.

use similar::{Algorithm, DiffOp, capture_diff_slices};

use super::case::{Case, Runs, Side};
use crate::answer::{Answer, stop};
use crate::report::Verdict;
use crate::stages::context::Context;
use crate::task::{ALL_PASSES, Experiment, Pass, Passes};

const MOST_SECONDS: f64 = 900.0;
/// How far from a limit that cannot be tested another is looked for.
const MOST_NEIGHBOURS: u32 = 3;
/// Longer lists are too slow to line up.
const MOST_PASSES_LINED_UP: u32 = 5000;

pub struct PassSearch<'a, 'b> {
    cx: &'a Context<'b>,
    case: &'a Case,
    passes: &'b Passes,
}

impl<'a, 'b> PassSearch<'a, 'b> {
    pub fn new(cx: &'a Context<'b>, case: &'a Case) -> Answer<Self> {
        match passes_of(cx, case, &case.bad)? {
            Some(passes) => Ok(PassSearch { cx, case, passes }),
            None => stop("the repro runs no pass that can be skipped"),
        }
    }

    pub fn last(&self) -> Option<&Pass> {
        self.passes.listed.last().filter(|last| last.number == self.passes.count)
    }

    /// With how it is proved.
    pub fn guilty(&self) -> Answer<(Pass, &'static str)> {
        if self.case.symptom.is_measured() { self.by_measurement() } else { self.by_verdict() }
    }

    fn limited(&self, side: &Side, limit: u32) -> Answer<Side> {
        let side = side.with(Experiment::PassLimit(limit));
        let experiments = &self.cx.evidence.experiments;
        let sides: Vec<_> = self.case.good.iter().chain([&self.case.bad]).map(|side| &side.stack).collect();
        if experiments.of(&side.stack).is_empty() && experiments.seconds_on_passes(&sides) > MOST_SECONDS {
            return stop("the search of the passes took over a quarter of an hour");
        }
        Ok(side)
    }

    fn verdict(&self, side: &Side, limit: u32, runs: Runs) -> Answer<Verdict> {
        self.case.verdict(self.cx, &self.limited(side, limit)?, runs)
    }

    fn by_verdict(&self) -> Answer<(Pass, &'static str)> {
        let (bad, quick, sure) = (&self.case.bad, self.case.runs_to_search(), self.case.runs_to_prove(self.cx));
        let start = if self.verdict(bad, 0, quick)? == Verdict::Bad { self.any_good_limit()? } else { 0 };
        if self.verdict(bad, ALL_PASSES, quick)? != Verdict::Bad {
            return stop("the symptom does not show while the passes are counted");
        }
        let number = self.last_edge(start, |limit| {
            Ok(match self.verdict(bad, limit, quick)? {
                Verdict::Bad => Some(true),
                Verdict::Good => Some(false),
                Verdict::Other | Verdict::Unbuildable => None,
            })
        })?;
        if self.verdict(bad, number, sure)? != Verdict::Bad || self.verdict(bad, number - 1, sure)? != Verdict::Good {
            return stop(format!("the symptom comes at about pass {number}, but not in every run"));
        }
        // Code that is only half optimised can look wrong to a check, on any revision.
        if let Some((good, limits)) = self.good_limits()?
            && self.verdict(good, limits[number as usize], quick)? == Verdict::Bad
        {
            return stop(format!("the good revision shows the symptom too when it stops at pass {number}"));
        }
        Ok((self.named(number)?, "the symptom shows with this pass, and not without it"))
    }

    /// For a symptom that shows with no pass at all. If the good revision has it there too, that is only because the
    /// check does not fit unoptimised code, and a later limit may be good.
    fn any_good_limit(&self) -> Answer<u32> {
        let runs = self.case.runs_to_search();
        let of_good = self.case.good.as_ref().map(|good| self.verdict(good, 0, runs)).transpose()?;
        if of_good != Some(Verdict::Bad) {
            return stop("the symptom shows even with no pass that can be skipped");
        }
        // The middle first, then the quarters, and so on.
        for parts in [2, 4, 8, 16, 32] {
            for part in (1..parts).rev().step_by(2) {
                let limit = (u64::from(self.passes.count) * part / parts) as u32;
                if self.verdict(&self.case.bad, limit, runs)? == Verdict::Good {
                    return Ok(limit);
                }
            }
        }
        stop("the good code needs the later passes, so stopping early never gives it; try a `check.metric`")
    }

    /// Fewer passes make worse code on any revision, so the two are compared with each stopped at the same pass.
    fn by_measurement(&self) -> Answer<(Pass, &'static str)> {
        let (Some((good, limits)), Some(whole)) = (self.good_limits()?, self.case.symptom.gap()) else {
            return stop("the good revision's passes cannot be lined up with the bad one's");
        };
        let measure = |side: &Side| self.case.measure(self.cx, side);
        let share_of_gap = |limit: u32| -> Answer<Option<f64>> {
            let bad = measure(&self.limited(&self.case.bad, limit)?)?;
            Ok(bad.zip(measure(&self.limited(good, limits[limit as usize])?)?).map(|(bad, good)| (bad - good) / whole))
        };
        let Some(at_first) = share_of_gap(0)?.filter(|share| share.abs() < 0.5) else {
            return stop("the two revisions differ even with no pass that can be skipped");
        };
        if share_of_gap(self.passes.count)?.is_none_or(|share| share < 0.5) {
            return stop("the difference does not show while the passes are counted");
        }
        let noise = if self.case.symptom.is_steady() { 1e-9 } else { 0.25 };
        let first =
            self.last_edge(0, |limit| Ok(share_of_gap(limit)?.map(|share| (share - at_first).abs() > noise)))?;
        let is_one_step = limits[first as usize] - limits[first as usize - 1] <= 1;
        if is_one_step && share_of_gap(first)?.is_some_and(|share| share >= 0.5) {
            return Ok((self.named(first)?, "the two revisions measure alike before it, and differ after it"));
        }
        // The harm may show only in a later pass, which is then innocent. Leaving a pass out tells which it is.
        let cured_without = |number| -> Answer<Option<Pass>> {
            let pass = self.named(number)?;
            let without = measure(&self.case.bad.with(Experiment::WithoutPass(pass.name.clone())))?;
            let values = without.zip(measure(&self.limited(good, ALL_PASSES)?)?);
            Ok(values.is_some_and(|(bad, good)| ((bad - good) / whole).abs() < 0.25).then_some(pass))
        };
        let mut cure = cured_without(first)?;
        if cure.is_none() {
            cure = cured_without(self.last_edge(0, |limit| Ok(share_of_gap(limit)?.map(|share| share >= 0.5)))?)?;
        }
        match cure {
            Some(pass) => Ok((pass, "the symptom goes away when this pass alone is left out")),
            None => {
                stop(format!("the two revisions first differ at pass {first}, but no one pass is shown to do the harm"))
            }
        }
    }

    /// The pass from which `is_bad` holds to the end. A symptom that comes early and goes again is not the one sought.
    fn last_edge(&self, start: u32, is_bad: impl Fn(u32) -> Answer<Option<bool>>) -> Answer<u32> {
        let (mut good, count) = (start, self.passes.count);
        loop {
            let mut bad = count;
            while bad - good > 1 {
                let middle = good + (bad - good) / 2;
                let near = (0..=MOST_NEIGHBOURS).flat_map(|by| [middle + by, middle.saturating_sub(by)]);
                let mut answers = near
                    .filter(|limit| (good + 1..bad).contains(limit))
                    .map(|limit| Ok(is_bad(limit)?.map(|is| (limit, is))));
                match answers.find_map(Answer::transpose).transpose()? {
                    Some((limit, true)) => bad = limit,
                    Some((limit, false)) => good = limit,
                    None => {
                        return stop(format!(
                            "the repro fails in another way when it stops between passes {good} and {bad}"
                        ));
                    }
                }
            }
            let mut good_again = None;
            for later in [3, 2, 1].map(|quarters| bad + (count - bad) * quarters / 4) {
                if good_again.is_none() && later > bad && is_bad(later)? == Some(false) {
                    good_again = Some(later);
                }
            }
            match good_again {
                Some(later) => good = later,
                None => return Ok(bad),
            }
        }
    }

    fn named(&self, number: u32) -> Answer<Pass> {
        let attempts = self.case.run(self.cx, &self.case.bad.with(Experiment::PassLimit(number)), 1)?;
        let mut listed: Vec<&Pass> =
            attempts.iter().flat_map(|run| &run.passes).flat_map(|passes| &passes.listed).collect();
        listed.dedup_by_key(|pass| &pass.name);
        match listed[..] {
            [pass] => Ok(pass.clone()),
            _ => stop(format!("the symptom comes with pass {number}, but that number does not belong to one pass")),
        }
    }

    /// For each limit of the bad revision, the one that stops the good revision at the same pass.
    fn good_limits(&self) -> Answer<Option<(&'a Side, Vec<u32>)>> {
        let Some(good) = &self.case.good else { return Ok(None) };
        let names = |passes: &'b Passes| {
            let is_in_order = passes.listed.iter().map(|pass| pass.number).eq(1..=passes.count);
            let names = passes.listed.iter().map(|pass| pass.name.as_str()).collect::<Vec<_>>();
            (is_in_order && passes.count <= MOST_PASSES_LINED_UP).then_some(names)
        };
        let Some(own) = names(self.passes) else { return Ok(None) };
        let Some(theirs) = passes_of(self.cx, self.case, good)?.and_then(names) else { return Ok(None) };
        let mut limits = vec![0];
        for block in capture_diff_slices(Algorithm::Myers, &own, &theirs) {
            let (ours, start) = (block.old_range(), block.new_range().start);
            // Passes are renamed, so those that take the place of others are lined up with them in order.
            let most =
                if let DiffOp::Delete { .. } = block { limits[limits.len() - 1] } else { block.new_range().end as u32 };
            limits.extend((1..=ours.len()).map(|step| ((start + step) as u32).min(most)));
        }
        limits[own.len()] = theirs.len() as u32;
        Ok(Some((good, limits)))
    }
}

fn passes_of<'b>(cx: &Context<'b>, case: &Case, side: &Side) -> Answer<Option<&'b Passes>> {
    let attempts = case.run(cx, &side.with(Experiment::PassLimit(ALL_PASSES)), 1)?;
    Ok(attempts[0].passes.as_ref().filter(|passes| (1..ALL_PASSES).contains(&passes.count)))
}
