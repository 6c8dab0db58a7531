//! Build tools go by a commit's date, so a commit may have other tools than its parent. This tries the two apart.

use std::collections::BTreeMap;

use super::context::Context;
use super::culprit::Culprit;
use super::judge::Judge;
use crate::answer::{Answer, stop};
use crate::bisect::packages::changes;
use crate::history::short;
use crate::report::{ChangeKind, PackageChange};
use crate::task::TOOLS_PIN;

const MOST_TOOLS_NAMED: usize = 4;

/// Returns once the change is seen with the same tools on both sides. Until then, the commit is in doubt.
pub fn clear(cx: &mut Context, commit: &mut Culprit) -> Answer<()> {
    let moved = moved(cx, commit);
    if moved.is_empty() {
        return Ok(());
    }
    let named: Vec<String> = moved.iter().take(MOST_TOOLS_NAMED).map(ToString::to_string).collect();
    let named = named.join(", ") + if moved.len() > MOST_TOOLS_NAMED { ", …" } else { "" };
    commit.change.doubt = Some(format!("this commit was built with different build tools than its parent: {named}"));
    let (before, after) = (commit.change.before.id.clone(), commit.change.after.id.clone());
    let after_is_bad = commit.change.kind == ChangeKind::Regression;
    let swaps = [
        (commit.stack_before(), &before, &after, !after_is_bad),
        (commit.stack_after(), &after, &before, after_is_bad),
    ];
    for (mut stack, own, other, was_bad) in swaps {
        for layer in stack.layers.iter_mut().filter(|layer| layer.name == commit.dimension.layer) {
            layer.pins.insert(TOOLS_PIN.into(), other.clone());
        }
        let title = format!("{} + the tools of {}", short(own), short(other));
        let Some(is_bad) = Judge::by_sides_of(commit).is_bad(cx, title, &stack)? else { continue };
        if is_bad != was_bad {
            commit.change.doubt =
                Some(format!("the change comes with newer build tools, and not with a commit: {named}"));
            return stop("name exact versions in the recipe's `tools` to search without this change");
        }
        commit.change.doubt = None;
        return Ok(());
    }
    stop("neither the commit nor its parent can be tested with their build tools swapped")
}

/// A commit's build lists no packages but its tools.
fn moved(cx: &mut Context, commit: &Culprit) -> Vec<PackageChange> {
    cx.look(&commit.space, |bisection| {
        let tools_of = |revision| -> Option<BTreeMap<String, String>> {
            let built = bisection.view.built(revision).filter(|built| !built.prebuilt)?;
            Some(built.packages.iter().map(|(name, package)| (name.clone(), package.version.clone())).collect())
        };
        let sides = tools_of(commit.finding.before).zip(tools_of(commit.finding.after));
        sides.map(|(old, new)| changes(&old, &new)).unwrap_or_default()
    })
}
