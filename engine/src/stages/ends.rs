//! The first stage: the job's good and bad stacks, with a revision for every layer.

use std::sync::Arc;

use super::context::Context;
use super::culprit::GoodAndBad;
use super::histories::{self, NamedEnds};
use super::layers::stack_title;
use crate::answer::{Answer, NoAnswer, stop};
use crate::bisect::{Dimension, Readiness, References, SearchSpace};
use crate::evidence::IndexedHistory;
use crate::history::releases::Release;
use crate::history::short;
use crate::refuse;
use crate::spec::{Find, JobLayer};
use crate::task::{Layer, PATCHES_PIN, Stack};

/// How many series of a host are tried before its libraries are taken to suit none.
const MOST_HOSTS: usize = 9;
/// The same, once they are known to install on one and only fail to load.
const MOST_HOSTS_TO_LOAD: usize = 6;

pub struct Ends {
    /// They are equal when the job knows of nothing good.
    pub stacks: GoodAndBad<Stack>,
    /// The job's own toolchain comes first.
    pub layers: Vec<LayerRange>,
}

/// A layer's revisions from one stack to the other.
pub struct LayerRange {
    pub dimension: Dimension,
    pub history: Arc<IndexedHistory>,
}

impl Ends {
    pub fn has_good(&self) -> bool {
        self.stacks.good != self.stacks.bad
    }

    pub fn changed_layers(&self) -> Vec<&LayerRange> {
        self.layers.iter().filter(|layer| layer.history.has_range()).collect()
    }

    pub fn references(&self) -> References {
        References::new(self.has_good().then(|| self.stacks.good.clone()), self.stacks.bad.clone())
    }

    /// One layer's revisions, with the others as they are in `held`.
    pub fn along(&self, layer: &LayerRange, held: &Stack) -> SearchSpace {
        SearchSpace::along(&layer.dimension, &layer.history, held, &self.references())
    }

    /// The space whose two ends are the two stacks.
    pub fn space(&self) -> SearchSpace {
        match self.changed_layers()[..] {
            [] => self.along(&self.layers[0], &self.stacks.bad),
            [layer] => self.along(layer, &self.stacks.bad),
            ref several => {
                let dimensions: Vec<Dimension> = several.iter().map(|layer| layer.dimension.clone()).collect();
                let titled = self.stacks.map(|stack| (stack_title(&dimensions, stack), stack.clone()));
                SearchSpace::side_by_side(vec![titled.good, titled.bad], &self.references())
            }
        }
    }

    fn set_range(&mut self, dimension: Dimension, history: Arc<IndexedHistory>) {
        dimension.set(&mut self.stacks.good, &history.at(history.good).id);
        dimension.set(&mut self.stacks.bad, &history.at(history.bad).id);
        self.layers.retain(|layer| layer.dimension.layer != dimension.layer);
        self.layers.push(LayerRange { dimension, history });
    }
}

pub fn resolve(cx: &mut Context) -> Answer<Ends> {
    let job = cx.job;
    let layers = job.toolchains().map(|(name, _)| Layer { name: name.to_owned(), ..Layer::default() }).collect();
    let mut stack = Stack { layers, flags: job.flags.clone(), env: job.env.clone(), ..Stack::default() };
    if job.patches_each_commit() {
        stack.layers[0].pins.insert(PATCHES_PIN.into(), "yes".into());
    }
    let mut ends = Ends { stacks: GoodAndBad { good: stack.clone(), bad: stack }, layers: Vec::new() };

    let main = Dimension::of_layer(job, &job.toolchain.name);
    let history = main_range(cx, &main)?;
    ends.set_range(main, history);
    let (open_hosts, stated): (Vec<&JobLayer>, Vec<&JobLayer>) =
        job.layers.iter().partition(|layer| is_open_host(layer));
    for layer in stated {
        let dimension = Dimension::of_layer(job, &layer.name);
        let history = layer_range(cx, layer, &dimension)?;
        ends.set_range(dimension, history);
    }
    if ends.changed_layers().is_empty() {
        let id = short(&ends.stacks.bad.layers[0].revision);
        if job.find == Find::Fix {
            refuse!("`bad` is {id}, the newest revision, so nothing can have fixed it yet");
        }
        if job.good.is_some() {
            refuse!("`good` and `bad` are both {id}; give two different revisions");
        }
    }
    for host in open_hosts {
        choose_host(cx, &Dimension::of_layer(job, &host.name), &mut ends)?;
    }
    Ok(ends)
}

/// A host of libraries whose version the job leaves to the engine.
fn is_open_host(layer: &JobLayer) -> bool {
    layer.good.is_none() && layer.bad.is_none() && layer.toolchain.recipe.libraries.is_some()
}

fn main_range(cx: &mut Context, main: &Dimension) -> Answer<Arc<IndexedHistory>> {
    let job = cx.job;
    // A patched revision is built from source, which the ends need not be.
    let test = job.test.as_deref().filter(|_| job.patches.is_empty());
    let named = NamedEnds { good: job.good.as_deref(), bad: job.bad.as_deref(), test };
    if job.find != Find::Fix {
        return histories::between(cx, main, NamedEnds { good: named.good.or(named.bad), ..named });
    }
    let history = histories::between(cx, main, named)?;
    // A `good` that is older than `bad` says nothing of a fix.
    if history.has_range() && history.base == history.good {
        return histories::between(cx, main, NamedEnds { good: None, ..named });
    }
    Ok(history)
}

fn layer_range(cx: &mut Context, layer: &JobLayer, dimension: &Dimension) -> Answer<Arc<IndexedHistory>> {
    let bad = layer.bad.as_deref();
    let good = if cx.job.find == Find::Fix { bad } else { layer.good.as_deref().or(bad) };
    let mut answer = histories::between(cx, dimension, NamedEnds { good, bad, test: None });
    if let Err(NoAnswer::Stopped(reason)) = &mut answer
        && reason.error_kind().is_some()
    {
        reason.message = format!("`{}` in `layers`: {}", layer.name, reason.message);
    }
    answer
}

/// Holds the host at its newest release on which both stacks load, or on which the bad one fails to as the job says.
/// If there is none, that the bad stack does not load may still be the bug.
fn choose_host(cx: &mut Context, host: &Dimension, ends: &mut Ends) -> Answer<()> {
    let name = &host.toolchain;
    let (mut trouble_on_newest, mut fallback) = (None, None);
    let (mut series, libraries) = (histories::listing(cx, host)?.series(), library_releases(cx, ends)?);
    // On any other, a library is compiled from its source, which is slow and seldom works.
    series.sort_by_key(|host| !libraries.iter().all(|library| library.is_built_for(&host.version)));
    for (tried, release) in series.into_iter().take(MOST_HOSTS).enumerate() {
        if fallback.is_some() && tried >= MOST_HOSTS_TO_LOAD {
            break;
        }
        let version = &release.version;
        let history = histories::between(cx, host, NamedEnds::new(version, version))?;
        ends.set_range(host.clone(), history.clone());
        let Some(Trouble { why, only_bad_does_not_load }) = trouble_with(cx, ends, fallback.is_some())? else {
            if let Some(trouble) = trouble_on_newest {
                cx.results.note(format!("{name} {version} is the newest on which both the good and the bad versions can be set up. {trouble}"));
            }
            return Ok(());
        };
        cx.results.visit(&ends.space()).in_report = false;
        trouble_on_newest.get_or_insert(format!("On {version}, {why}"));
        if only_bad_does_not_load {
            fallback = Some((version, history));
        }
    }
    if let Some((version, history)) = fallback {
        ends.set_range(host.clone(), history);
        cx.results.visit(&ends.space()).in_report = true;
        cx.results.note(format!(
            "The bad versions load on no recent {name} that suits the job, so they were run on {version}."
        ));
        return Ok(());
    }
    let Some(trouble) = trouble_on_newest else {
        refuse!("{name} has no stable release for this platform; give it a `version` in `layers`");
    };
    stop(format!(
        "the good and the bad versions cannot be set up on any recent {name}; add it to `layers` with a `version`. {trouble}"
    ))
}

/// The releases of libraries that the two stacks have.
fn library_releases<'a>(cx: &Context<'a>, ends: &Ends) -> Answer<Vec<&'a Release>> {
    let mut found = Vec::new();
    for LayerRange { dimension, history } in &ends.layers {
        let toolchain = cx.job.toolchain_of(&dimension.source);
        if history.is_releases() && toolchain.is_some_and(|toolchain| toolchain.recipe.library.is_some()) {
            let versions = [history.good, history.bad].map(|end| &history.at(end).id);
            let releases = &histories::listing(cx, dimension)?.releases;
            found.extend(releases.iter().filter(|release| versions.contains(&&release.version)));
        }
    }
    Ok(found)
}

struct Trouble {
    why: String,
    only_bad_does_not_load: bool,
}

/// Why the ends do not suit their host. With a fallback known, the good end is not installed to find another.
fn trouble_with(cx: &mut Context, ends: &Ends, has_fallback: bool) -> Answer<Option<Trouble>> {
    let unusable = |why| Ok(Some(Trouble { why, only_bad_does_not_load: false }));
    let space = ends.space();
    let load_error = match cx.ask(&space, |bisection| bisection.readiness(space.history.bad))? {
        Readiness::Ready | Readiness::DoesNotLoad { is_symptom: true, .. } => None,
        Readiness::DoesNotLoad { why, .. } if !has_fallback => Some(why),
        Readiness::DoesNotLoad { why, .. } | Readiness::DoesNotInstall { why } => return unusable(why),
    };
    if ends.has_good() {
        match cx.ask(&space, |bisection| bisection.readiness(space.history.good))? {
            Readiness::Ready => {}
            Readiness::DoesNotLoad { why, .. } | Readiness::DoesNotInstall { why } => {
                return unusable(load_error.unwrap_or(why));
            }
        }
    }
    Ok(load_error.map(|why| Trouble { why, only_bad_does_not_load: true }))
}
