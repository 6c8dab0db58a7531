//! Whether the newest release or commit still shows the symptom.

use super::case::Case;
use crate::answer::Answer;
use crate::bisect::References;
use crate::report::Newest;
use crate::stages::context::Context;
use crate::stages::culprit::{Culprit, GoodAndBad};
use crate::stages::ends::Ends;
use crate::stages::histories;
use crate::stages::judge::Judge;

/// It goes by the outermost change, so that a job between releases tries a release.
pub fn try_newest(cx: &mut Context, ends: &Ends, outermost: Option<&Culprit>, case: &Case) -> Answer<()> {
    let (dimension, mut judge) = match outermost {
        Some(culprit) => (&culprit.dimension, Judge::by_sides_of(culprit)),
        None => {
            let bad = &case.bad.stack;
            let (known, references) =
                (GoodAndBad { good: bad.clone(), bad: bad.clone() }, References::new(None, bad.clone()));
            (&ends.layers[0].dimension, Judge { known, references, in_report: false })
        }
    };
    judge.in_report = false;
    let mut stack = judge.known.bad.clone();
    let later = histories::up_to_newest(cx, dimension, dimension.revision_in(&stack))?;
    let revision = later.at(later.good).id.clone();
    dimension.set(&mut stack, &revision);
    let still_shows = judge.is_bad(cx, dimension.title(&revision), &stack)?;
    cx.results.report.diagnosis.newest = Some(Newest { toolchain: dimension.toolchain.clone(), revision, still_shows });
    Ok(())
}
