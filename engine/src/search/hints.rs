//! Prior weights: a commit that touched a file which the failure names is a likelier culprit.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use lazy_regex::regex;

use super::span::{Group, Span};
use crate::history::History;

/// The share of the prior that hinted commits get on top of their own. Below a half, a wrong
/// hint costs less than one build.
const HINTED_SHARE: f64 = 0.4;
/// What is left of the weight of a commit that changes no file. It is not zero, since runs may still point at one.
const OF_THE_SAME_TREE: f64 = 0.01;
const MOST_NAMES: usize = 24;
/// A name that fits more files than this points at nothing.
const MOST_FILES_FOR_A_NAME: usize = 12;

/// The files and symbols that a failure's output names.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Mentions {
    pub files: Vec<String>,
    pub symbols: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Hints {
    pub mentions: Mentions,
    /// For each symbol that is mentioned, the files that hold it.
    pub holders: BTreeMap<String, Vec<String>>,
}

impl Mentions {
    pub fn in_text(text: &str) -> Self {
        let name = regex!(
            r"(?<file>[\w./+-]*\w\.[A-Za-z]\w{0,4})\b|\b(?<symbol>[A-Za-z]\w*(?:_[A-Za-z]|[a-z][A-Z]|[A-Z]{2}[a-z])\w+)"
        );
        let mut names = Mentions::default();
        for found in name.captures_iter(text) {
            let list = if found.name("file").is_some() { &mut names.files } else { &mut names.symbols };
            if list.len() < MOST_NAMES && found[0].len() <= 200 && !list.iter().any(|known| *known == found[0]) {
                list.push(found[0].to_owned());
            }
        }
        names
    }
}

impl Hints {
    /// The history's paths that the hints point at.
    pub fn paths(&self, history: &History) -> BTreeSet<u32> {
        let file_name = |path: &'_ str| path.rsplit('/').next().unwrap_or("").to_owned();
        let mut by_stem: HashMap<String, Vec<u32>> = HashMap::new();
        for (path, index) in history.paths.iter().zip(0..) {
            by_stem.entry(stem(path).to_owned()).or_default().push(index);
        }
        let alike = |name: &str| by_stem.get(stem(name)).into_iter().flatten().copied();
        let path = |index: u32| history.paths[index as usize].as_str();

        let for_file = |file: &String| {
            // A build's paths start elsewhere than the repository's, so they are matched from the end.
            let shared = |index| path(index).rsplit('/').zip(file.rsplit('/')).take_while(|(a, b)| a == b).count();
            let named: Vec<u32> = alike(file).filter(|&index| file_name(path(index)) == file_name(file)).collect();
            let longest = named.iter().map(|&index| shared(index)).max();
            named.into_iter().filter(|&index| Some(shared(index)) == longest).collect::<Vec<u32>>()
        };
        let for_holders = |files: &Vec<String>| {
            if files.len() > MOST_FILES_FOR_A_NAME {
                return Vec::new();
            }
            files.iter().flat_map(|file| alike(file).filter(move |&index| path(index) == file)).collect()
        };
        let by_file = self.mentions.files.iter().map(for_file);
        let by_symbol = self.mentions.symbols.iter().map(|symbol| alike(symbol).collect());
        let lists = by_file.chain(by_symbol).chain(self.holders.values().map(for_holders));
        lists.filter(|paths| paths.len() <= MOST_FILES_FOR_A_NAME).flatten().collect()
    }
}

fn stem(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.split('.').next().unwrap_or(name)
}

/// The prior probability of each position of a span.
pub struct Prior {
    /// The total weight below each position, and of all.
    below: Vec<f64>,
}

impl Prior {
    pub fn new(history: &History, span: &Span, hinted: &BTreeSet<u32>) -> Self {
        let touched = |position| history.at(span.revision(position)).paths.iter().filter(|path| hinted.contains(path));
        let mut commits: HashMap<u32, f64> = HashMap::new();
        for path in (0..span.len()).filter(|_| !hinted.is_empty()).flat_map(touched) {
            *commits.entry(*path).or_default() += 1.0;
        }
        // Each file gets an equal share, so a seldom touched file weighs more than a busy one.
        let share = if commits.is_empty() { 0.0 } else { HINTED_SHARE };
        let own = |position| if history.at(span.revision(position)).same_tree { OF_THE_SAME_TREE } else { 1.0 };
        let all: f64 = (0..span.len()).map(own).sum();
        let weight = |position| {
            let hint: f64 = touched(position).map(|path| share / (commits[path] * commits.len() as f64)).sum();
            (1.0 - share) * own(position) / all + hint
        };
        let mut below = Vec::with_capacity(span.len() as usize + 1);
        below.push(0.0);
        for position in 0..span.len() {
            below.push(below[position as usize] + weight(position));
        }
        Prior { below }
    }

    pub fn between(&self, start: u32, end: u32) -> f64 {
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
