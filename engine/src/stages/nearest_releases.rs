//! A report may name a release that is not on offer, or a build from between two releases.

use super::context::Context;
use super::histories;
use crate::answer::{Answer, optional};
use crate::bisect::Dimension;
use crate::history::releases::{Side, looks_like_version};
use crate::spec::{Certainty, Job, Rehearsal};

/// The job with the nearest release in place of each such version. Nothing, if it has none.
pub fn with_nearest_releases(cx: &Context, rehearsal: &Rehearsal) -> Answer<Option<Job>> {
    let mut versions = Vec::new();
    if rehearsal.ends != Certainty::Given {
        let name = &cx.job.toolchain.name;
        versions.extend([(name, Side::Older, &cx.job.good), (name, Side::Newer, &cx.job.bad)]);
    }
    for layer in &cx.job.layers {
        versions.extend([(&layer.name, Side::Older, &layer.good), (&layer.name, Side::Newer, &layer.bad)]);
    }
    let mut changed_job = None;
    for (layer, side, version) in versions {
        let dimension = Dimension::of_layer(cx.job, layer);
        let is_release = |version: &&str| looks_like_version(version) && histories::has_releases(cx.job, &dimension);
        let Some(version) = version.as_deref().filter(is_release) else { continue };
        // Where the releases cannot be listed, the try itself says so.
        let Some(listing) = optional(histories::listing(cx, &dimension))? else { return Ok(None) };
        let Some(nearest) = listing.stand_in_for(version, side) else { continue };
        let job: &mut Job = changed_job.get_or_insert_with(|| cx.job.clone());
        let (good, bad) = match job.layers.iter_mut().find(|listed| listed.name == *layer) {
            Some(listed) => (&mut listed.good, &mut listed.bad),
            None => (&mut job.good, &mut job.bad),
        };
        *(if side == Side::Older { good } else { bad }) = Some(nearest.to_owned());
        let change = format!("used {} {nearest}, since {version} is not on offer", dimension.toolchain);
        job.rehearsal.get_or_insert_default().changed.push(change);
    }
    Ok(changed_job)
}

/// A reading for when the bad release cannot be tested. The last of its series, or of the next, may have the same bug.
pub fn with_later_release(cx: &Context, rehearsal: &Rehearsal) -> Answer<Option<Job>> {
    let dimension = Dimension::of_layer(cx.job, &cx.job.toolchain.name);
    let may_move = rehearsal.ends != Certainty::Given && histories::has_releases(cx.job, &dimension);
    let Some(bad) = cx.job.bad.as_deref().filter(|bad| may_move && looks_like_version(bad)) else { return Ok(None) };
    let Some(listing) = optional(histories::listing(cx, &dimension))? else { return Ok(None) };
    let Some(later) = listing.next_end_of_series(bad) else { return Ok(None) };
    let mut own = rehearsal.alone();
    own.changed.push(format!("used {} {later}, since {bad} cannot be tested", dimension.toolchain));
    Ok(Some(Job { bad: Some(later.to_owned()), rehearsal: Some(Box::new(own)), ..cx.job.clone() }))
}
