//! The generated code on the two sides of a change.

use super::case::{Case, Side};
use crate::answer::{Answer, stop};
use crate::report::{Code, Listing, Statistic, code_statistics};
use crate::spec::STATISTICS;
use crate::stages::context::Context;
use crate::task::{Exit, Experiment};

pub fn compare(cx: &mut Context, case: &Case) -> Answer<()> {
    let listing = |side: &Side| -> Answer<Option<Listing>> {
        let text = printed(cx, case, &side.with(Experiment::Code))?;
        Ok(text.map(|text| Listing { revision: side.title.clone(), text }))
    };
    let (bad, good) = (listing(&case.bad)?, case.good.as_ref().map(listing).transpose()?.flatten());
    if good.is_none() && bad.is_none() {
        return stop("the recipe's `code` prints none for this repro");
    }
    let [of_good, of_bad] =
        [&good, &bad].map(|side| side.as_ref().map(|side| code_statistics(&side.text)).unwrap_or_default());
    let statistic = |name: &str| {
        let find = |figures: &[(&str, u64)]| figures.iter().find(|(own, _)| *own == name).map(|(_, value)| *value);
        Statistic { name: name.to_owned(), good: find(&of_good), bad: find(&of_bad) }
    };
    let statistics = STATISTICS.into_iter().map(statistic).filter(|row| row.good.or(row.bad).is_some()).collect();
    let diff = good.as_ref().zip(bad.as_ref());
    let diff =
        diff.map(|(good, bad)| cx.caches.code_difference([&good.revision, &bad.revision], &good.text, &bad.text));
    cx.results.report.diagnosis.code = Some(Code { diff, good, bad, statistics });
    Ok(())
}

/// What one of the recipe's scripts prints. Nothing, if it fails, as when the compiler crashes.
pub fn printed(cx: &Context, case: &Case, side: &Side) -> Answer<Option<String>> {
    let last = case.run(cx, side, 1)?[0].steps.last();
    Ok(last.filter(|step| step.exit == Exit::SUCCESS && !step.stdout.trim().is_empty()).map(|step| step.stdout.clone()))
}
