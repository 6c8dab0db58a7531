//! Finds where a symptom begins or ends, on a commit graph, under noise.

mod belief;
pub mod ends;
pub mod hints;
pub mod levels;
pub mod noise;
mod probe;
mod proof;
pub mod span;

use std::collections::{BTreeMap, HashSet};

use crate::history::History;
use belief::Belief;
use hints::Prior;
use noise::{Noise, Tally};
use span::Span;

/// No revision is run more often than this.
pub const MOST_RUNS: u32 = 400;

/// What the builds and runs of one revision have shown.
#[derive(Debug, Clone, Default)]
pub struct Standing {
    pub built: bool,
    /// Its runs are of a build made in a fresh work tree.
    pub fresh: bool,
    pub failed_builds: u32,
    pub tally: Tally,
    /// Measurements, each with its place among all the job's runs.
    pub values: Vec<(usize, f64)>,
    pub others: u32,
    /// Runs that failed the smoke test or said "cannot test".
    pub refusals: u32,
    pub seconds: f64,
}

/// By revision.
pub struct Standings(pub BTreeMap<u32, Standing>);

impl Standings {
    pub fn of(&self, revision: u32) -> &Standing {
        self.0.get(&revision).unwrap_or(&UNTRIED)
    }
}

impl std::ops::Deref for Standings {
    type Target = BTreeMap<u32, Standing>;
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

static UNTRIED: Standing = Standing {
    built: false,
    fresh: false,
    failed_builds: 0,
    tally: Tally { shown: 0, clean: 0 },
    values: Vec::new(),
    others: 0,
    refusals: 0,
    seconds: 0.0,
};

impl Standing {
    /// Runs that were good or bad.
    pub fn verdicts(&self) -> u32 {
        self.tally.runs().max(self.values.len() as u32)
    }

    pub fn attempts(&self) -> u32 {
        self.verdicts() + self.others + self.refusals
    }

    /// One different failure may be a stray, so it takes two, unless they are slow.
    pub fn is_untestable(&self) -> bool {
        let fails_otherwise = self.others >= 2 || self.others == 1 && self.seconds > 60.0;
        self.verdicts() == 0 && (self.failed_builds > 0 && !self.built || self.refusals > 0 || fails_otherwise)
            || self.failed_builds >= 2 && !self.built
    }

    /// Whether it has had its second chance, as it must before it bounds an answer.
    pub fn is_surely_untestable(&self) -> bool {
        self.is_untestable() && (self.failed_builds >= 2 || self.refusals >= 2 || self.others >= 3)
    }
}

/// Seconds, as measured in this job.
#[derive(Debug, Clone, Copy)]
pub struct Costs {
    pub build: f64,
    pub prebuilt: f64,
    pub clean_run: f64,
    pub shown_run: f64,
}

impl Costs {
    pub fn new(build: Option<f64>, prebuilt: Option<f64>, clean_run: Option<f64>, shown_run: Option<f64>) -> Self {
        /// Until one is timed, a build is taken to cost this many downloads.
        const DOWNLOADS_IN_A_BUILD: f64 = 50.0;
        let clean_run = clean_run.or(shown_run).unwrap_or(1.0).max(1e-3);
        let build = build.or(prebuilt.map(|seconds| seconds * DOWNLOADS_IN_A_BUILD)).unwrap_or(60.0).max(1e-3);
        Costs {
            build,
            prebuilt: prebuilt.unwrap_or(build / DOWNLOADS_IN_A_BUILD),
            clean_run,
            shown_run: shown_run.unwrap_or(clean_run).max(1e-3),
        }
    }

    pub fn run(&self, chance_of_symptom: f64) -> f64 {
        chance_of_symptom * self.shown_run + (1.0 - chance_of_symptom) * self.clean_run
    }
}

/// A revision to run, after building it if need be.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Want {
    pub revision: u32,
    pub times: u32,
    pub fresh: bool,
    /// Another probe under way may make it pointless.
    pub speculative: bool,
}

impl Want {
    pub fn run(revision: u32, times: u32) -> Self {
        Want { revision, times, fresh: false, speculative: false }
    }

    pub fn proof(revision: u32, times: u32) -> Self {
        Want { fresh: true, ..Want::run(revision, times) }
    }
}

/// Where a change is, as far as is known. Revisions are indices into the history.
#[derive(Debug, Clone)]
pub struct Finding {
    pub before: u32,
    pub after: u32,
    pub candidates: Vec<u32>,
    /// The probability of each candidate that has one, in no order.
    pub chances: Vec<(u32, f64)>,
    pub confidence: f64,
    /// Why the one candidate is not proved, or why there are several.
    pub doubt: Option<Doubt>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Doubt {
    Untestable,
    /// This parent of the merge already has the change, though older revisions beside it do not.
    InheritedFrom(u32),
    MergedBranch,
    TooNoisy,
    Unfinished,
}

#[derive(Default)]
pub struct Work {
    /// Most useful first.
    pub wants: Vec<Want>,
    /// Revisions in flight that no longer matter.
    pub pointless: Vec<u32>,
    pub candidates_left: Option<usize>,
    /// How many runs it takes to settle a new probe.
    pub runs_per_probe: f64,
}

impl Work {
    pub fn on(wants: impl IntoIterator<Item = Want>) -> Self {
        Work { wants: wants.into_iter().collect(), ..Work::default() }
    }
}

pub enum Turn {
    Work(Work),
    Done(Finding),
    NoChange,
    /// An ancestor of this revision has the change and it does not, so the search must start from it.
    RestartFrom(u32),
}

/// What the driver has to offer.
pub struct Means<'a> {
    pub costs: Costs,
    pub cached: &'a HashSet<u32>,
    /// Revisions with a task in flight, and whether it is a build.
    pub busy: &'a BTreeMap<u32, bool>,
    pub free: usize,
    /// The budget is spent: answer with what is known.
    pub must_stop: bool,
}

pub struct Search<'a> {
    pub history: &'a History,
    pub span: &'a Span,
    pub prior: &'a Prior,
    pub noise: &'a Noise,
    /// The symptom is on the old side.
    pub is_fix: bool,
    pub standings: &'a Standings,
    pub confidence: f64,
    pub means: &'a Means<'a>,
}

impl Search<'_> {
    pub fn turn(&self) -> Turn {
        let belief = Belief::new(self);
        if belief.no_change > 0.999 {
            return Turn::NoChange;
        }
        if self.means.must_stop {
            return Turn::Done(self.remaining(&belief, Doubt::Unfinished));
        }
        if let Some(revision) = proof::contradiction(self, &belief) {
            return Turn::RestartFrom(revision);
        }
        let mut work = match probe::choose(self, &belief) {
            probe::Choice::Work(work) => work,
            probe::Choice::Exhausted => return Turn::Done(self.remaining(&belief, Doubt::TooNoisy)),
            probe::Choice::Settled => match proof::prove(self, &belief) {
                Turn::Work(work) => work,
                turn => return turn,
            },
        };
        work.candidates_left = Some(belief.credible(0.9).iter().map(|class| class.group.len()).sum());
        Turn::Work(work)
    }

    fn tally(&self, revision: u32) -> Tally {
        self.standings.of(revision).tally
    }

    fn cannot_test(&self, revision: u32) -> bool {
        let standing = self.standings.of(revision);
        standing.is_untestable() || self.history.at(revision).skipped && standing.verdicts() == 0
    }

    /// The candidates that are still credible, between the nearest tested revisions.
    fn remaining(&self, belief: &Belief, doubt: Doubt) -> Finding {
        self.finding(belief, belief.credible(self.confidence), Some(doubt))
    }

    fn finding(&self, belief: &Belief, classes: &[belief::Class], doubt: Option<Doubt>) -> Finding {
        let mut positions: Vec<u32> = classes.iter().flat_map(|class| class.group.positions()).collect();
        positions.sort_unstable();
        let tested_where = |includes: bool| {
            let agreeing = (0..belief.tested.len())
                .filter(move |&cut| classes.iter().all(|class| class.group.in_cut[cut] == includes));
            agreeing.map(|cut| belief.tested[cut].0)
        };
        let after = tested_where(true).min().unwrap_or(self.span.len() - 1);
        let before = tested_where(false).filter(|&position| self.span.includes(after, position)).max();
        let chances = |class: &belief::Class| -> Vec<(u32, f64)> {
            let scale = class.chance / self.prior.mass(&class.group);
            class.group.positions().map(|at| (self.span.revision(at), scale * self.prior.between(at, at + 1))).collect()
        };
        Finding {
            before: before.map_or(self.span.bounds.old, |position| self.span.revision(position)),
            after: self.span.revision(after),
            candidates: positions.into_iter().map(|position| self.span.revision(position)).collect(),
            chances: classes.iter().flat_map(chances).collect(),
            confidence: classes.iter().map(|class| class.chance).sum(),
            doubt,
        }
    }
}
