//! The candidates between two revisions, numbered so that ancestry is a few ranges of numbers.
//!
//! Numbers follow a depth-first walk from the tip, first parents first. A mainline commit's ancestors
//! are then exactly the numbers below it, and a branch commit's are its fork point's plus its branch.

use std::ops::Range;

use crate::history::History;

const OUTSIDE: u32 = u32::MAX;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Bounds {
    pub old: u32,
    pub new: u32,
    /// Leaves out side branches that do not descend from `old`.
    pub descendants_only: bool,
}

pub struct Span {
    pub bounds: Bounds,
    /// The history's index of each position.
    revisions: Vec<u32>,
    positions: Vec<u32>,
    reach: Vec<Reach>,
    ranges: Vec<Range<u32>>,
}

/// A position's ancestors: everything from `from` up to itself, and some earlier ranges.
#[derive(Clone)]
struct Reach {
    from: u32,
    earlier: Range<u32>,
}

impl Span {
    pub fn new(history: &History, bounds: Bounds) -> Self {
        let mut closed = history.ancestors(bounds.old);
        let descends = bounds.descendants_only.then(|| history.descendants(bounds.old));
        for (index, revision) in history.revisions.iter().enumerate() {
            closed[index] |= revision.boundary || descends.as_ref().is_some_and(|descends| !descends[index]);
        }
        let positions = vec![OUTSIDE; closed.len()];
        let mut span = Span { bounds, revisions: Vec::new(), positions, reach: Vec::new(), ranges: Vec::new() };
        let mut walk = if closed[bounds.new as usize] { Vec::new() } else { vec![(bounds.new, 0)] };
        while let Some((revision, next_parent)) = walk.pop() {
            let parents = &history.at(revision).parents;
            match parents.get(next_parent) {
                Some(&parent) => {
                    walk.push((revision, next_parent + 1));
                    if !std::mem::replace(&mut closed[parent as usize], true) {
                        walk.push((parent, 0));
                    }
                }
                None => span.push(revision, parents),
            }
        }
        span
    }

    fn push(&mut self, revision: u32, parents: &[u32]) {
        let position = self.len();
        let reach = match parents {
            [parent] if position > 0 && self.position(*parent) == Some(position - 1) => {
                self.reach[position as usize - 1].clone()
            }
            _ => {
                let inside = parents.iter().filter_map(|&parent| self.position(parent));
                let mut all: Vec<Range<u32>> = inside.flat_map(|parent| self.ancestors(parent)).collect();
                all.push(position..position + 1);
                all.sort_unstable_by_key(|range| range.start);
                all.dedup_by(|next, kept| {
                    let touches = next.start <= kept.end;
                    kept.end = if touches { kept.end.max(next.end) } else { kept.end };
                    touches
                });
                let from = all.pop().map_or(position, |own| own.start);
                let first = self.ranges.len() as u32;
                self.ranges.extend(all);
                Reach { from, earlier: first..self.ranges.len() as u32 }
            }
        };
        self.positions[revision as usize] = position;
        self.revisions.push(revision);
        self.reach.push(reach);
    }

    pub fn len(&self) -> u32 {
        self.revisions.len() as u32
    }

    pub fn revision(&self, position: u32) -> u32 {
        self.revisions[position as usize]
    }

    pub fn position(&self, revision: u32) -> Option<u32> {
        Some(self.positions[revision as usize]).filter(|&position| position != OUTSIDE)
    }

    /// The position and its ancestors, in rising order.
    pub fn ancestors(&self, position: u32) -> impl Iterator<Item = Range<u32>> + '_ {
        let Reach { from, earlier } = &self.reach[position as usize];
        let earlier = self.ranges[earlier.start as usize..earlier.end as usize].iter().cloned();
        earlier.chain(std::iter::once(*from..position + 1))
    }

    /// Whether a change made at `ancestor` is in `position`.
    pub fn includes(&self, position: u32, ancestor: u32) -> bool {
        self.ancestors(position).any(|range| range.contains(&ancestor))
    }

    /// Groups the positions that no test of the `cuts` could tell apart. Groups come oldest first.
    pub fn partition(&self, cuts: &[u32]) -> Vec<Group> {
        let mut edges: Vec<u32> =
            cuts.iter().flat_map(|&cut| self.ancestors(cut)).flat_map(|r| [r.start, r.end]).collect();
        edges.extend([0, self.len()]);
        edges.sort_unstable();
        edges.dedup();
        let mut groups: Vec<Group> = Vec::with_capacity(edges.len());
        for pair in edges.windows(2) {
            let in_cut: Vec<bool> = cuts.iter().map(|&cut| self.includes(cut, pair[0])).collect();
            match groups.iter_mut().find(|group| group.in_cut == in_cut) {
                Some(group) => group.ranges.push(pair[0]..pair[1]),
                None => groups.push(Group { ranges: std::iter::once(pair[0]..pair[1]).collect(), in_cut }),
            }
        }
        groups
    }
}

/// A set of positions. A cut is a position that splits the span into its ancestors and the rest.
pub struct Group {
    /// Rising, and never empty.
    pub ranges: Vec<Range<u32>>,
    /// For each cut, whether it includes these positions.
    pub in_cut: Vec<bool>,
}

impl Group {
    pub fn first(&self) -> u32 {
        self.ranges[0].start
    }

    pub fn last(&self) -> u32 {
        self.ranges[self.ranges.len() - 1].end - 1
    }

    pub fn len(&self) -> usize {
        self.ranges.iter().map(Range::len).sum()
    }

    pub fn contains(&self, position: u32) -> bool {
        self.ranges.iter().any(|range| range.contains(&position))
    }

    pub fn positions(&self) -> impl Iterator<Item = u32> + '_ {
        self.ranges.iter().cloned().flatten()
    }
}
