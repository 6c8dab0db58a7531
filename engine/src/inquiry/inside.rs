//! Follows a change down: from a release to its commits, and from a commit to the dependency that came with it.

use std::sync::Arc;

use super::sources::{Names, Resolved};
use super::split::{Suspects, title};
use super::{Edge, Inquiry, Step, attempt, stop};
use crate::job::Depth;
use crate::level::{Chart, Level, Track};
use crate::point::{Axis, Origin, Pinned, Point};
use crate::report::{Change, ChangeKind, NO_BUMP, NO_CULPRIT, PackageChange, Verdict};
use crate::search::Doubt;
use crate::task::{Bump, Resolve, Source, short};
use crate::toolchain::same_package;

impl Inquiry<'_> {
    /// The change with all that is inside it, and the deepest edge that is proved.
    pub(super) fn descend(&mut self, mut edge: Edge) -> Step<(Change, Edge)> {
        match attempt(self.step_inside(&mut edge))? {
            Ok(inner) => {
                let (inside, deepest) = self.descend(inner)?;
                let change = Change { inside: Some(inside.into()), ..edge.change.clone() };
                Ok((change, if deepest.change.doubt.is_none() { deepest } else { edge }))
            }
            Err(end) => Ok((Change { stopped: Some(end.reason), ..edge.change.clone() }, edge)),
        }
    }

    fn step_inside(&mut self, edge: &mut Edge) -> Step<Edge> {
        let (is_release, depth) = (edge.level.history().is_releases(), self.job.depth);
        match edge.finding.doubt {
            _ if is_release && depth == Depth::Release => return stop("the job's depth is \"release\""),
            None => {}
            Some(Doubt::Untestable) if is_release => {}
            Some(_) => return stop(NO_CULPRIT),
        }
        if is_release {
            // Its commits may still tell what its packages could not.
            if let Ok(Some(inner)) = attempt(self.enter_packages(edge))? {
                return Ok(inner);
            }
            return self.enter_commits(edge);
        }
        edge.change.also_changed = self.moved_packages(&edge.sides());
        let moved: Vec<String> = edge.change.also_changed.iter().map(ToString::to_string).collect();
        if !moved.is_empty() {
            edge.change.doubt = Some(format!("other packages change with this commit: {}", moved.join(", ")));
            if let Some(inner) = self.enter_packages(edge)? {
                return Ok(inner);
            }
            (edge.change.doubt, edge.change.also_changed) = (None, Vec::new());
        }
        self.announce(&edge.change);
        if depth != Depth::Full {
            return stop("the job's depth stops at commits");
        }
        self.enter_pins(edge)
    }

    /// The first change of a deeper level.
    fn enter(&mut self, track: &Track, chart: Step<Arc<Chart>>, held: &Point) -> Step<Edge> {
        let chart = chart?;
        if !chart.has_range() {
            return stop(format!("both sides are the same revision of {}", track.toolchain));
        }
        let unit = if chart.history.is_releases() { "releases" } else { "commits" };
        match attempt(self.find(track, &chart, held))?.map(|edges| edges.into_iter().next()) {
            Ok(Some(edge)) => Ok(edge),
            Ok(None) => stop("no change was found"),
            Err(end) => stop(format!("among the {unit} of {}, {}", track.toolchain, end.reason)),
        }
    }

    fn enter_commits(&mut self, edge: &Edge) -> Step<Edge> {
        let ([good, bad], axis) = (edge.good_and_bad(), &edge.track.axis);
        let chart = self.commits_between(&edge.track, Names::between(good.revision(axis), bad.revision(axis)));
        self.enter(&edge.track, chart, &bad)
    }

    /// The packages that `setup` gave two versions, the stack's own layers aside.
    /// One that only came or went follows from whatever asked for it.
    fn moved_packages(&self, [old, new]: &[Point; 2]) -> Vec<PackageChange> {
        let versions = |stack| self.record.evidence.tried(stack).and_then(|tried| tried.versions.as_ref());
        let Some((before, after)) = versions(old).zip(versions(new)) else { return Vec::new() };
        let layers = new.parts.iter().filter_map(|part| self.job.layer(&part.layer)?.recipe.library.clone());
        let layers: Vec<String> = layers.map(|library| library.package).collect();
        let moved = before.iter().filter_map(|(name, old)| {
            let new =
                after.get(name).filter(|new| *new != old && !layers.iter().any(|layer| same_package(layer, name)))?;
            Some(PackageChange { name: name.clone(), before: Some(old.clone()), after: Some(new.clone()) })
        });
        moved.collect()
    }

    /// Makes layers of the packages that a revision forces to other versions, and tries them apart from it.
    /// Nothing, if the revision itself is needed for the symptom. The edge then holds the packages steady.
    fn enter_packages(&mut self, edge: &mut Edge) -> Step<Option<Edge>> {
        let (known, moved) = (edge.good_and_bad(), self.moved_packages(&edge.sides()));
        if moved.is_empty() {
            return Ok(None);
        }
        let Some(libraries) = self.job.host().and_then(|(_, host)| host.recipe.libraries.as_ref()) else {
            return stop("the toolchain has no `libraries`, so its packages cannot be tried apart from it");
        };
        let (mut tracks, mut sides) = (Vec::new(), edge.sides());
        for PackageChange { name, before, after } in &moved {
            let track = self.track(&libraries.toolchain_for(name));
            for (side, version) in sides.iter_mut().zip([before, after]) {
                let origin = Origin { package: Some(name.clone()), ..Origin::default() };
                side.set(&track.axis, version.as_deref().unwrap_or_default(), origin);
            }
            tracks.push(track);
        }
        let (own, stacks) = (tracks.len(), edge.good_first(sides));
        let tracks: Vec<&Track> = tracks.iter().chain([&edge.track]).collect();
        let suspects = Suspects { tracks: &tracks, stacks: stacks.each_ref(), known: known.each_ref() };
        let (kept, needed) = self.fewest(suspects, vec![(0..own).collect(), vec![own]])?;
        self.clear(suspects.names((0..own).filter(|at| !kept.contains(at))));
        let held = suspects.mix(&kept);
        if !needed.contains(&own) {
            let (track, axis) = (tracks[needed[0]], &tracks[needed[0]].axis);
            if self.job.depth != Depth::Full {
                return stop(format!(
                    "the symptom comes with {}, and the job's depth stops short of it",
                    track.toolchain
                ));
            }
            let chart = self.range(track, Names::between(stacks[0].revision(axis), stacks[1].revision(axis)));
            return self.enter(track, chart, &held).map(Some);
        }
        // The two sides must be seen to differ with nothing else changed, which was so far only assumed of the good one.
        let steady = Edge { level: Level::along(&edge.track, &edge.level.chart, &held), ..edge.clone() };
        let (stacks, expected) = (steady.good_and_bad(), [Verdict::Good, Verdict::Bad]);
        for (stack, expected) in stacks.iter().zip(expected) {
            if self.judge(known.each_ref(), title(&tracks, stack), stack.clone(), true)?.verdict != expected {
                return stop("with its packages held steady, the change does not show");
            }
        }
        if let Some(package) = self.moved_packages(&stacks).first() {
            return stop(format!("its packages cannot be held steady: {package}"));
        }
        *edge = steady;
        Ok(None)
    }

    fn bumps(&self, edge: &Edge) -> Step<Vec<Bump>> {
        let (history, source) = (edge.level.history(), &edge.level.chart.source);
        if !history.has_pins {
            return Ok(Vec::new());
        }
        if source.pin.is_some() && source.git.is_none() {
            return stop("the dependencies of a pinned dependency cannot be set");
        }
        let (before, after) = (edge.change.before.id.clone(), edge.change.after.id.clone());
        match self.resolve(source, Resolve::Bumps { before, after })? {
            Resolved::Bumps(bumps) => Ok(bumps.clone()),
            _ => stop("its dependencies were not listed"),
        }
    }

    /// Tries the commit with its bumps undone, or if that cannot be built, its parent with them made.
    fn enter_pins(&mut self, edge: &Edge) -> Step<Edge> {
        let bumps = self.bumps(edge)?;
        if bumps.is_empty() {
            return stop(NO_BUMP);
        }
        let (known, names) = (edge.good_and_bad(), bumps.iter().map(|bump| bump.name.clone()).collect::<Vec<_>>());
        for from_after in [true, false] {
            let tracks: Vec<Track> = bumps.iter().map(|bump| pin_track(edge, bump, from_after)).collect();
            let tracks: Vec<&Track> = tracks.iter().collect();
            let real = edge.sides()[usize::from(from_after)].clone();
            let mut swapped = real.clone();
            for (track, bump) in tracks.iter().zip(&bumps) {
                swapped.set(&track.axis, if from_after { &bump.before } else { &bump.after }, Origin::default());
            }
            let real_is_bad = from_after == (edge.change.kind == ChangeKind::Regression);
            let title = format!("{} + {}", edge.titles()[usize::from(real_is_bad)], title(&tracks, &swapped));
            let swapped_is_bad = match self.judge(known.each_ref(), title, swapped.clone(), true)?.verdict {
                Verdict::Other | Verdict::Unbuildable => continue,
                verdict => verdict == Verdict::Bad,
            };
            if swapped_is_bad == real_is_bad {
                self.clear(if from_after { names.clone() } else { Vec::new() });
                return stop(format!(
                    "the change comes with the commit itself, and not with its bump of {}",
                    names.join(", ")
                ));
            }
            let stacks = if real_is_bad { [&swapped, &real] } else { [&real, &swapped] };
            let guilty = self.guilty_layers(Suspects { tracks: &tracks, stacks, known: known.each_ref() })?;
            let Some((at, held)) = guilty.into_iter().next() else { break };
            let axis = &tracks[at].axis;
            let chart = self.range(tracks[at], Names::between(stacks[0].revision(axis), stacks[1].revision(axis)));
            return self.enter(tracks[at], chart, &held);
        }
        let commit = short(&edge.change.after.id);
        stop(format!(
            "{commit} bumps {}, but neither it nor its parent can be tested with the other's",
            names.join(", ")
        ))
    }
}

/// A submodule of a submodule goes by its whole path.
fn pin_track(edge: &Edge, bump: &Bump, from_after: bool) -> Track {
    let Axis { layer, pin: outer } = &edge.track.axis;
    let name = outer.iter().map(|outer| outer.name.as_str()).chain([bump.name.as_str()]).collect::<Vec<_>>().join("/");
    let natural = if from_after { &bump.after } else { &bump.before }.clone();
    Track {
        axis: Axis { layer: layer.clone(), pin: Some(Pinned { name: name.clone(), natural }) },
        source: Source { layer: layer.clone(), pin: Some(name.clone()), git: bump.git.clone(), ..Source::default() },
        toolchain: name,
        is_own: false,
    }
}
