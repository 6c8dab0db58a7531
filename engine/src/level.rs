//! What one question is asked over: a history, and the stack that each of its revisions stands for.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex};

use crate::course::Terrain;
use crate::history::{History, Revision};
use crate::point::{Axis, Origin, Part, Point};
use crate::task::{Source, short};

/// A history, with what is derived from it once.
pub struct Chart {
    pub history: Arc<History>,
    pub source: Source,
    /// Each revision's index, sorted by the hash of its id.
    index: Vec<(u32, u32)>,
    pub terrain: Mutex<Terrain>,
}

fn hash(id: &str) -> u32 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(id) as u32
}

impl Chart {
    pub fn new(history: Arc<History>, source: Source) -> Arc<Self> {
        let mut index: Vec<(u32, u32)> = history.revisions.iter().map(|revision| hash(&revision.id)).zip(0..).collect();
        index.sort_unstable();
        Arc::new(Chart { history, source, index, terrain: Mutex::default() })
    }

    pub fn index_of(&self, id: &str) -> Option<u32> {
        let wanted = hash(id);
        let from = self.index.partition_point(|(hash, _)| *hash < wanted);
        let alike = self.index[from..].iter().take_while(|(hash, _)| *hash == wanted);
        alike.map(|(_, index)| *index).find(|&index| self.history.at(index).id == id)
    }

    pub fn has_range(&self) -> bool {
        self.history.good != self.history.bad
    }
}

/// A part of the stack whose revisions can be listed.
#[derive(Debug, Clone)]
pub struct Track {
    pub axis: Axis,
    pub toolchain: String,
    pub source: Source,
    /// It is the job's own toolchain, whose revisions go by their ids alone.
    pub is_own: bool,
}

impl Track {
    pub fn title(&self, id: &str) -> String {
        if self.is_own { id.to_owned() } else { format!("{} {}", self.toolchain, short(id)) }
    }
}

#[derive(Clone)]
pub struct Level {
    pub chart: Arc<Chart>,
    pub shape: Shape,
}

#[derive(Clone)]
pub enum Shape {
    /// The revisions of one part, with the rest of the stack held.
    Along { track: Box<Track>, held: Point },
    /// A few stacks side by side: the good one, the bad one, and perhaps one to judge by them.
    Listed(Vec<Point>),
}

impl Level {
    pub fn along(track: &Track, chart: &Arc<Chart>, held: &Point) -> Self {
        Level { chart: chart.clone(), shape: Shape::Along { track: track.clone().into(), held: held.clone() } }
    }

    /// Each stack comes with its title.
    pub fn listed(stacks: Vec<(String, Point)>) -> Self {
        let (titles, points): (Vec<String>, Vec<Point>) = stacks.into_iter().unzip();
        let revisions = titles.into_iter().map(|id| Revision { id, ..Revision::default() }).collect();
        let history = History { revisions, bad: 1, ..History::default() };
        Level { chart: Chart::new(Arc::new(history), Source::default()), shape: Shape::Listed(points) }
    }

    pub fn history(&self) -> &History {
        &self.chart.history
    }

    pub fn track(&self) -> Option<&Track> {
        match &self.shape {
            Shape::Along { track, .. } => Some(track),
            Shape::Listed(_) => None,
        }
    }

    pub fn title(&self, index: u32) -> String {
        let id = &self.history().at(index).id;
        self.track().map_or(id.clone(), |track| track.title(id))
    }

    pub fn point(&self, index: u32) -> Point {
        match &self.shape {
            Shape::Listed(points) => points[index as usize].clone(),
            Shape::Along { track, held } => {
                let (revision, mut point) = (self.history().at(index), held.clone());
                let git = self.chart.source.git.clone();
                point.set(
                    &track.axis,
                    &revision.id,
                    Origin { package: revision.package.clone(), git, foreign: revision.foreign },
                );
                point
            }
        }
    }

    pub fn good(&self) -> Point {
        self.point(self.history().good)
    }

    pub fn bad(&self) -> Point {
        self.point(self.history().bad)
    }

    /// The revision that this part is built for. A part that all of them share is no revision's.
    pub fn index_of_part(&self, part: &Part) -> Option<u32> {
        let Shape::Along { track, held } = &self.shape else { return None };
        let axis = &track.axis;
        if part.layer != axis.layer {
            return None;
        }
        let own = held.part(&axis.layer);
        let is_moved = |name: &String| axis.pin.as_ref().is_some_and(|pin| pin.name == *name);
        let held_pins = own.iter().flat_map(|own| &own.pins).filter(|(name, _)| !is_moved(name));
        let is_on_axis = part.pins.iter().filter(|(name, _)| !is_moved(name)).eq(held_pins)
            && (axis.pin.is_none() || own.is_some_and(|own| own.revision == part.revision));
        self.chart.index_of(axis.revision_in(part)).filter(|_| is_on_axis)
    }

    pub fn index_of(&self, point: &Point) -> Option<u32> {
        match &self.shape {
            Shape::Listed(points) => points.iter().position(|listed| listed == point).map(|index| index as u32),
            Shape::Along { track, .. } => {
                self.index_of_part(point.part(&track.axis.layer)?).filter(|&index| self.point(index) == *point)
            }
        }
    }

    pub fn is_same_as(&self, other: &Level) -> bool {
        match (&self.shape, &other.shape) {
            (Shape::Listed(own), Shape::Listed(others)) => own == others,
            _ => Arc::ptr_eq(&self.chart, &other.chart) && self.bad() == other.bad(),
        }
    }
}
