//! Whether a job would compile a toolchain from source, which can take hours, and how to avoid that.

use bisectrix_engine::job::{Depth, Job};
use bisectrix_engine::releases::is_like_release;
use bisectrix_engine::toolchain::Recipe;

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// The search goes on from the first bad release into its commits.
    Depth,
    /// A revision that the job names is no release.
    Revision,
    Patches,
    NoReleases,
}

/// A toolchain of the job that would be compiled.
pub struct SourceBuild {
    pub toolchain: String,
    pub cause: Cause,
    /// Some of its commits can be downloaded.
    pub has_prebuilt: bool,
}

/// The job's own toolchain first, and then its layers. It follows how the engine chooses between releases and commits.
pub fn of(job: &Job) -> Vec<SourceBuild> {
    let is_release = |name: &str| is_like_release(job, name);
    let find = |name: &str, recipe: &Recipe, revisions: &[&Option<String>], is_searched: bool, is_patched: bool| {
        let cause = match () {
            () if !recipe.may_have_commits() || recipe.build.is_none() => return None,
            () if !recipe.has_releases() => Cause::NoReleases,
            () if is_patched => Cause::Patches,
            () if !revisions.iter().filter_map(|name| name.as_deref()).all(is_release) => Cause::Revision,
            () if is_searched && job.test.is_none() && job.depth != Depth::Release => Cause::Depth,
            () => return None,
        };
        Some(SourceBuild { toolchain: name.to_owned(), cause, has_prebuilt: recipe.prebuilt.is_some() && !is_patched })
    };
    let (own, revisions) = (&job.toolchain, [&job.good, &job.bad, &job.test]);
    let layers = job.layers.iter().filter_map(|layer| {
        find(&layer.name, &layer.toolchain.recipe, &[&layer.good, &layer.bad], layer.good.is_some(), false)
    });
    find(&own.name, &own.recipe, &revisions, true, !job.patches.is_empty()).into_iter().chain(layers).collect()
}

/// What the form sends back to show that its warning was on the page.
pub fn receipt(builds: &[SourceBuild]) -> String {
    builds.iter().map(|build| build.toolchain.as_str()).collect::<Vec<_>>().join(" ")
}

/// Whether `depth = "release"` is all that it takes to avoid them.
pub fn is_for_depth_alone(builds: &[SourceBuild]) -> bool {
    builds.iter().all(|build| build.cause == Cause::Depth)
}
