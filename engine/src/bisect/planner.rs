//! Turns a probe into the builds that it lacks, or else into its run.

use super::bisection::Bisection;
use crate::evidence::{BuildTarget, Evidence};
use crate::history::short;
use crate::search::Probe;
use crate::task::{Build, COVERAGE_PIN, Layer, PATCHES_PIN, Run, Stack, Task};

/// A stack to be run.
struct Request<'a> {
    stack: &'a Stack,
    title: String,
    times: u32,
    /// The layer that the search moves.
    moved_layer: Option<&'a str>,
    /// That layer may be built in a reused work tree.
    may_reuse_tree: bool,
}

pub fn tasks_for(bisection: &Bisection, probe: &Probe) -> Vec<Task> {
    let (space, evidence) = (bisection.space, bisection.view.evidence);
    let package_source = &space.references.packages;
    let request = Request {
        stack: &space.stack(probe.revision),
        title: space.title(probe.revision),
        times: probe.times,
        moved_layer: space.dimension().map(|dimension| dimension.layer.as_str()),
        may_reuse_tree: !probe.fresh && bisection.view.trusts_reused_trees,
    };
    let title_of_source = space.revision_of_stack(package_source).map(|revision| space.title(revision));
    tasks_after_packages(evidence, &request, package_source, title_of_source)
}

/// For a stack that is in no search. It keeps to the packages of `package_source`.
pub fn tasks_for_stack(
    evidence: &Evidence,
    stack: &Stack,
    title: String,
    times: u32,
    package_source: &Stack,
) -> Vec<Task> {
    let request = Request { stack, title, times, moved_layer: None, may_reuse_tree: false };
    tasks_after_packages(evidence, &request, package_source, None)
}

fn tasks_after_packages(
    evidence: &Evidence,
    request: &Request,
    source: &Stack,
    title_of_source: Option<String>,
) -> Vec<Task> {
    let tasks = builds_or_run(evidence, request, source);
    if matches!(tasks[..], [Task::Run(_)]) && request.stack != source && awaits_packages(evidence, source) {
        let title = title_of_source.unwrap_or("the bad versions".into());
        let first = Request { stack: source, title, times: 1, moved_layer: None, may_reuse_tree: false };
        return builds_or_run(evidence, &first, source);
    }
    tasks
}

/// Whether the package source has yet to be run, to solve the packages that the other stacks keep to.
fn awaits_packages(evidence: &Evidence, package_source: &Stack) -> bool {
    let cannot_be_built = |layer| {
        let record = evidence.builds.get(&BuildTarget::in_stack(&evidence.job, package_source, layer));
        record.is_some_and(|record| record.built.is_none() && record.failed_builds > 0)
    };
    evidence.job.needs_setup()
        && evidence.runs.of(package_source).is_empty()
        && !package_source.layers.iter().any(cannot_be_built)
}

fn builds_or_run(evidence: &Evidence, request: &Request, package_source: &Stack) -> Vec<Task> {
    let (mut built_layers, mut builds) = (Vec::new(), Vec::new());
    for layer in &request.stack.layers {
        let target = BuildTarget::in_stack(&evidence.job, request.stack, layer);
        let is_moved = request.moved_layer == Some(&layer.name);
        let may_reuse_tree = is_moved && request.may_reuse_tree && can_reuse_tree(evidence, &target);
        match evidence.builds.built(&target) {
            Some(built) if built.fresh || may_reuse_tree => built_layers.push(with_build(evidence, layer, &built.key)),
            _ => {
                let Some(mut build) = build_task(evidence, request.stack, &target) else { continue };
                build.fresh = !may_reuse_tree;
                if is_moved {
                    build.title = Some(request.title.clone()).filter(|title| *title != layer.revision);
                } else if layer.pins.contains_key(COVERAGE_PIN) {
                    build.title = Some(request.title.clone());
                }
                builds.push(Task::Build(build));
            }
        }
    }
    if built_layers.len() < request.stack.layers.len() {
        return builds;
    }
    vec![Task::Run(run_task(evidence, request, built_layers, package_source))]
}

fn can_reuse_tree(evidence: &Evidence, target: &BuildTarget) -> bool {
    let toolchain = evidence.job.layer(&target.layer.name);
    if toolchain.is_none_or(|toolchain| toolchain.recipe.incremental != Some(true)) {
        return false;
    }
    let origin = evidence.sources.origin(&evidence.job, &target.layer);
    let is_past_reuse =
        evidence.builds.get(target).is_some_and(|record| record.needs_fresh_build || record.had_fresh_build);
    !origin.foreign && origin.package.is_none() && !is_past_reuse
}

fn with_build(evidence: &Evidence, layer: &Layer, key: &str) -> Layer {
    Layer { build: key.to_owned(), foreign: evidence.sources.origin(&evidence.job, layer).foreign, ..layer.clone() }
}

/// Nothing, while the host that it is compiled for is not built.
fn build_task(evidence: &Evidence, stack: &Stack, target: &BuildTarget) -> Option<Build> {
    let (job, layer) = (&evidence.job, &target.layer);
    let mut host = None;
    if let Some(host_layer) = &target.host {
        let built = evidence.builds.built(&BuildTarget::in_stack(job, stack, host_layer))?;
        host = Some(Box::new(with_build(evidence, host_layer, &built.key)));
    }
    let origin = evidence.sources.origin(job, layer);
    let name = Some(layer.name.clone()).filter(|name| *name != job.toolchain.name);
    let toolchain = name.as_ref().and_then(|name| job.layer(name));
    Some(Build {
        revision: layer.revision.clone(),
        limit_seconds: if origin.package.is_none() { evidence.builds.time_limit(target) } else { None },
        package: origin.package,
        prebuilt: origin.prebuilt && layer.pins.is_empty(),
        foreign: origin.foreign,
        git: origin.git,
        fresh: true,
        pins: layer.pins.clone(),
        patches: if layer.pins.contains_key(PATCHES_PIN) { job.patch_texts() } else { Vec::new() },
        host,
        title: toolchain.map(|toolchain| format!("{} {}", toolchain.name, short(&layer.revision))),
        layer: name,
    })
}

fn run_task(evidence: &Evidence, request: &Request, layers: Vec<Layer>, package_source: &Stack) -> Run {
    let job = &evidence.job;
    let (gpu, machine) = match request.stack.control.and_then(|at| job.controls.get(at)) {
        Some(control) => (Some(control.gpu.clone()), None),
        None => (job.gpu.clone(), evidence.machine_kind().filter(|kind| !kind.is_empty())),
    };
    let packages = evidence.runs.packages(package_source).cloned().unwrap_or_default();
    Run {
        title: Some(request.title.clone()).filter(|title| *title != layers[0].revision),
        stack: Stack { layers, packages, gpu, ..request.stack.clone() },
        times: request.times,
        quiet: evidence.check.depends_on_speed(),
        machine,
        reduction: None,
    }
}
