//! The probability of each candidate before any is run.

use std::ops::Range;

use super::span::{Group, Span};

pub struct Prior {
    /// The total weight below each position, and of all.
    below: Vec<f64>,
    /// The prior that only counts the candidates. Absent if this is it.
    even: Option<Box<Prior>>,
}

impl Prior {
    /// `weights` has one for each position of a span.
    pub fn new(weights: &[f64]) -> Self {
        let total: f64 = weights.iter().sum();
        let sums = weights.iter().scan(0.0, |sum, weight| {
            *sum += weight / total;
            Some(*sum)
        });
        let is_even = weights.iter().all(|weight| (weight / weights[0] - 1.0).abs() < 1e-6);
        let even = (!is_even).then(|| Box::new(Prior::new(&vec![1.0; weights.len()])));
        Prior { below: [0.0].into_iter().chain(sums).collect(), even }
    }

    /// Nothing, if it favours no candidate itself.
    pub fn even(&self) -> Option<&Prior> {
        self.even.as_deref()
    }

    pub fn at(&self, position: u32) -> f64 {
        self.between(position, position + 1)
    }

    fn between(&self, start: u32, end: u32) -> f64 {
        if start < end { self.below[end as usize] - self.below[start as usize] } else { 0.0 }
    }

    pub fn mass(&self, group: &Group) -> f64 {
        group.ranges.iter().map(|range| self.between(range.start, range.end)).sum()
    }

    /// The part of a group's weight that lies in `ranges`.
    pub fn share_in(&self, group: &Group, ranges: impl Iterator<Item = Range<u32>>) -> f64 {
        let overlap = |range: Range<u32>| -> f64 {
            group.ranges.iter().map(|own| self.between(own.start.max(range.start), own.end.min(range.end))).sum()
        };
        ranges.map(overlap).sum::<f64>() / self.mass(group)
    }

    /// For each position of a group in turn, the part of the group's weight that it includes.
    pub fn shares<'a>(&self, group: &'a Group, span: &'a Span) -> impl Iterator<Item = f64> + 'a {
        let (first, end, mass) = (group.first(), group.last() + 1, self.mass(group));
        let mut below = Vec::with_capacity((end - first) as usize + 1);
        let mut sum = 0.0;
        for range in &group.ranges {
            below.resize((range.start - first) as usize, sum);
            below.extend(range.clone().map(|position| sum + self.between(range.start, position)));
            sum += self.between(range.start, range.end);
        }
        below.push(sum);
        group.positions().map(move |position| {
            let at = |position: u32| below[(position.clamp(first, end) - first) as usize];
            span.ancestors(position).map(|range| at(range.end) - at(range.start)).sum::<f64>() / mass
        })
    }
}
