//! Puts what each stretch of revisions does in the report.

use super::context::Context;
use crate::answer::{Answer, optional};
use crate::bisect::SearchSpace;
use crate::evidence::Resolved;
use crate::report::{Behaviour, Verdict};
use crate::task::{Inspection, Resolve};
use crate::text::clipped;

/// Patches are looked up for so many of the commits where a behaviour begins.
const MOST_PATCHES: usize = 4;
const MOST_CHARACTERS: usize = 8000;

/// Lists the behaviours of these searched spaces, one after another.
pub fn record(cx: &mut Context, spaces: &[SearchSpace]) -> Answer<()> {
    let mut all: Vec<Behaviour> = Vec::new();
    for (at, space) in spaces.iter().enumerate() {
        if spaces[..at].iter().any(|earlier| earlier.has_same_stacks(space)) {
            continue;
        }
        let mut behaviours = cx.results.visit(space).behaviours.clone();
        if behaviours.iter().any(|behaviour| behaviour.verdict == Verdict::Other) {
            add_patches(cx, space, &mut behaviours)?;
        }
        // A later range starts where the one before it ends.
        if let (Some(last), Some(next)) = (all.last_mut(), behaviours.first())
            && (&last.to, &last.toolchain) == (&next.from, &next.toolchain)
        {
            last.to = behaviours.remove(0).to;
        }
        all.extend(behaviours);
    }
    cx.results.report.behaviours = all;
    Ok(())
}

fn add_patches(cx: &Context, space: &SearchSpace, behaviours: &mut [Behaviour]) -> Answer<()> {
    let mut proved: Vec<&mut Behaviour> = behaviours.iter_mut().filter(|behaviour| behaviour.first.is_some()).collect();
    if proved.len() > MOST_PATCHES {
        proved.drain(MOST_PATCHES / 2..proved.len() - MOST_PATCHES / 2);
    }
    for behaviour in proved {
        behaviour.patch =
            inspect(cx, space, &behaviour.from, &behaviour.from)?.map(|commit| clipped(&commit.patch, MOST_CHARACTERS));
    }
    Ok(())
}

/// A commit's patch, and what may undo it up to `until`. Nothing, for a release or if no worker can tell.
pub fn inspect<'a>(cx: &Context<'a>, space: &SearchSpace, commit: &str, until: &str) -> Answer<Option<&'a Inspection>> {
    if !space.history.can_be_inspected {
        return Ok(None);
    }
    let query = Resolve::Inspect { commit: commit.to_owned(), until: until.to_owned() };
    Ok(match optional(cx.resolve(&space.history.source, query))? {
        Some(Resolved::Inspection(inspection)) => Some(inspection),
        _ => None,
    })
}
