//! How much of a search is left, and which candidates lead.

use super::resources::Resources;
use crate::history::History;

const MOST_LEADERS: usize = 5;

#[derive(Debug, Clone, Default)]
pub struct Outlook {
    /// The halvings that are left.
    pub bits: f64,
    /// Those of them that no cached or prebuilt revision can give.
    pub bits_to_build: f64,
    /// Revisions with their chances, likeliest first.
    pub leaders: Vec<(u32, f64)>,
}

impl Outlook {
    /// `candidates` are revisions with their chances, oldest first. They are taken for a line.
    pub fn new(history: &History, resources: &Resources, candidates: impl Iterator<Item = (u32, f64)>) -> Self {
        let bits = |chance: f64| if chance > 0.0 { -chance * chance.log2() } else { 0.0 };
        let (mut outlook, mut of_stretch, mut free_bits) = (Outlook::default(), 0.0, 0.0);
        for (revision, chance) in candidates {
            outlook.bits += bits(chance);
            of_stretch += chance;
            if history.at(revision).prebuilt || resources.cached.contains(&revision) {
                free_bits += bits(std::mem::take(&mut of_stretch));
            }
            let place = outlook.leaders.partition_point(|(_, other)| *other * (1.0 + 1e-6) >= chance);
            if place < MOST_LEADERS {
                outlook.leaders.insert(place, (revision, chance));
                outlook.leaders.truncate(MOST_LEADERS);
            }
        }
        outlook.bits_to_build = (outlook.bits - free_bits - bits(of_stretch)).max(0.0);
        outlook
    }
}
