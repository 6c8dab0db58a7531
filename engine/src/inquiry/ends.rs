//! The job's good and bad stacks, and the changes between them.

use std::sync::Arc;

use super::sources::Names;
use super::split::Suspects;
use super::{Edge, Halt, Inquiry, Step, attempt, stop};
use crate::conclusion::Lack;
use crate::evidence::Teachers;
use crate::input::InputError;
use crate::job::{Find, JobLayer};
use crate::level::{Chart, Level, Track};
use crate::point::{Origin, Point};
use crate::refuse;
use crate::report::{Outcome, Trial};
use crate::task::short;

/// How many series of a host are tried before its libraries are taken to suit none.
const MOST_HOSTS: usize = 6;

pub struct Ends {
    /// The same as `bad` when the job knows of nothing good.
    pub good: Point,
    pub bad: Point,
    /// Each layer, the job's own first, with its revisions from one stack to the other.
    pub layers: Vec<(Track, Arc<Chart>)>,
}

impl Ends {
    fn add(&mut self, track: Track, chart: Arc<Chart>) {
        self.good = Level::along(&track, &chart, &self.good).good();
        self.bad = Level::along(&track, &chart, &self.bad).bad();
        self.layers.retain(|(known, _)| known.axis != track.axis);
        self.layers.push((track, chart));
    }

    fn changed(&self) -> Vec<&(Track, Arc<Chart>)> {
        self.layers.iter().filter(|(_, chart)| chart.has_range()).collect()
    }

    /// The level on which the two stacks are compared.
    fn level(&self) -> Level {
        match self.changed()[..] {
            [] => Level::along(&self.layers[0].0, &self.layers[0].1, &self.bad),
            [(track, chart)] => Level::along(track, chart, &self.bad),
            ref changed => {
                let tracks: Vec<&Track> = changed.iter().map(|(track, _)| track).collect();
                Level::listed(
                    [&self.good, &self.bad].map(|end| (super::split::title(&tracks, end), end.clone())).into(),
                )
            }
        }
    }
}

impl Inquiry<'_> {
    pub(super) fn ends(&mut self) -> Step<Ends> {
        let job = self.job;
        let mut stack = Point { flags: job.flags.clone(), env: job.env.clone(), ..Point::default() };
        job.toolchains().for_each(|(layer, _)| stack.set(&self.track(layer).axis, "", Origin::default()));
        let mut ends = Ends { good: stack.clone(), bad: stack, layers: Vec::new() };
        let own = self.track(&job.toolchain.name);
        ends.add(own.clone(), self.own_range(&own)?);
        let is_open = |layer: &JobLayer| {
            layer.good.is_none() && layer.bad.is_none() && layer.toolchain.recipe.libraries.is_some()
        };
        for layer in job.layers.iter().filter(|layer| !is_open(layer)) {
            let (track, bad) = (self.track(&layer.name), layer.bad.as_deref());
            let good = layer.good.as_deref().filter(|_| job.find != Find::Fix).or(bad);
            let chart = self.range(&track, Names { good, bad, test: None }).map_err(|halt| about(layer, halt))?;
            ends.add(track, chart);
        }
        if ends.changed().is_empty() && (job.good.is_some() || job.find == Find::Fix) {
            return Err(self.same_ends(short(&ends.bad.parts[0].revision)).into());
        }
        for host in job.layers.iter().filter(|layer| is_open(layer)) {
            self.choose_host(&self.track(&host.name), &mut ends)?;
        }
        self.learn_from(&ends);
        Ok(ends)
    }

    fn learn_from(&mut self, ends: &Ends) {
        self.teachers =
            Teachers { good: Some(ends.good.clone()).filter(|good| *good != ends.bad), bad: ends.bad.clone() };
        self.baseline = ends.bad.clone();
    }

    fn own_range(&mut self, own: &Track) -> Step<Arc<Chart>> {
        let job = self.job;
        let names = Names { good: job.good.as_deref(), bad: job.bad.as_deref(), test: job.test.as_deref() };
        if job.find != Find::Fix {
            return self.range(own, Names { good: names.good.or(names.bad), ..names });
        }
        let chart = self.range(own, names)?;
        // A `good` that is older than `bad` says nothing of a fix.
        match chart.has_range() && chart.history.base == chart.history.good {
            true => self.range(own, Names { good: None, ..names }),
            false => Ok(chart),
        }
    }

    fn same_ends(&self, id: &str) -> InputError {
        InputError(match self.job.find {
            Find::Fix => format!("`bad` is {id}, the newest revision, so nothing can have fixed it yet"),
            _ => format!("`good` and `bad` are both {id}; give two different revisions"),
        })
    }

    /// The newest release of the host on which both stacks can be set up.
    fn choose_host(&mut self, host: &Track, ends: &mut Ends) -> Step<()> {
        let mut troubles = Vec::new();
        for release in self.listing(host)?.series().into_iter().take(MOST_HOSTS) {
            ends.add(host.clone(), self.range(host, Names::between(&release.version, &release.version))?);
            self.learn_from(ends);
            let level = ends.level();
            let trouble = self.ask(&level, |course, _| course.trouble_setting_up())?;
            let Some(trouble) = trouble else {
                if let Some(newest) = troubles.first() {
                    self.note(format!(
                        "{} {} is the newest that suits both ends. {newest}",
                        host.toolchain, release.version
                    ));
                }
                return Ok(());
            };
            self.visit(&level).is_evidence = false;
            troubles.push(format!("On {}, {trouble}", release.version));
        }
        if troubles.is_empty() {
            refuse!("{} has no stable release for this platform; give its layer a `version`", host.toolchain);
        }
        let name = &host.toolchain;
        stop(format!(
            "the ends cannot be set up on any recent {name}; give a layer with its `version`. {}",
            troubles[0]
        ))
    }

    pub(super) fn test(&mut self, ends: &Ends) -> Step<()> {
        let ((own, chart), has_good) = (&ends.layers[0], ends.good != ends.bad);
        self.ask(&ends.level(), |course, _| if has_good { course.compare() } else { course.reproduce() })?;
        let Some(tested) = chart.history.tested else { return stop("the revision to test was not listed") };
        let level = Level::along(own, chart, &ends.bad);
        self.visit(&level);
        let trial: Trial = self.judge([&ends.good, &ends.bad], level.title(tested), level.point(tested), false)?;
        (self.report.outcome, self.report.tested) = (Outcome::Tested, Some(trial));
        Ok(())
    }

    pub(super) fn first_edges(&mut self, ends: &Ends) -> Step<Vec<Edge>> {
        if ends.good == ends.bad {
            self.ask(&ends.level(), |course, _| course.reproduce())?;
            return self.search_back(ends, None);
        }
        match attempt(self.edges_between(ends))? {
            Ok(edges) => Ok(edges),
            Err(end)
                if end.lack == Some(Lack::Change)
                    && self.job.find != Find::Fix
                    && matches!(end.outcome, Outcome::Inconclusive | Outcome::NeverWorked) =>
            {
                self.search_back(ends, Some(end))
            }
            Err(end) => Err(Halt::End(end)),
        }
    }

    fn edges_between(&mut self, ends: &Ends) -> Step<Vec<Edge>> {
        let changed = ends.changed();
        if let [(track, chart)] = changed[..] {
            return self.find_all_if_asked(track, chart, &ends.bad);
        }
        self.ask(&ends.level(), |course, _| course.compare())?;
        let tracks: Vec<&Track> = changed.iter().map(|(track, _)| track).collect();
        let stacks = [&ends.good, &ends.bad];
        let mut edges = Vec::new();
        for (guilty, held) in self.guilty_layers(Suspects { tracks: &tracks, stacks, known: stacks })? {
            edges.extend(self.find_all_if_asked(tracks[guilty], &changed[guilty].1, &held)?);
        }
        Ok(edges)
    }
}

fn about(layer: &JobLayer, halt: Halt) -> Halt {
    let Halt::End(mut end) = halt else { return halt };
    if end.error.is_some() {
        end.reason = format!("the layer `{}`: {}", layer.name, end.reason);
    }
    Halt::End(end)
}
