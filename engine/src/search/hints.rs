//! What speaks for some commits over others, and the files that a failure points at.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use lazy_regex::regex;

use crate::history::History;
use crate::history::paths::{file_name, shared_ending, stem};
use crate::task::{Lines, Scores};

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
    /// Of two for one signal, the later counts.
    pub scores: Vec<Arc<Scores>>,
    /// The extensions of the files that coverage has seen. It cannot speak for a commit that changes others.
    pub covered_kinds: BTreeSet<String>,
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
        let mut by_stem: HashMap<String, Vec<u32>> = HashMap::new();
        for (path, index) in history.paths.iter().zip(0..) {
            by_stem.entry(stem(path).to_owned()).or_default().push(index);
        }
        let alike = |name: &str| by_stem.get(stem(name)).into_iter().flatten().copied();
        let path = |index: u32| history.paths[index as usize].as_str();

        let for_file = |file: &String| {
            let shared = |index| shared_ending(path(index), file);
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

/// The lines around each of the first places that a failure names, as `file:line` or in Python's way.
pub fn lines_around_frames(text: &str, is_own_file: impl Fn(&str) -> bool) -> Lines {
    const MOST_FRAMES: usize = 30;
    const LINES_AROUND: u32 = 5;
    let places = regex!(r#"(?-u)([\w./+-]*\w\.[A-Za-z]\w{0,4})(?::|", line )(\d{1,7})\b"#).captures_iter(text);
    let places = places.filter(|place| place[1].len() <= 300 && !is_own_file(file_name(&place[1])));
    let mut lines = Lines::new();
    for place in places.take(MOST_FRAMES) {
        let line: u32 = place[2].parse().unwrap_or(0);
        let ranges = lines.entry(place[1].to_owned()).or_default();
        ranges.push((line.saturating_sub(LINES_AROUND).max(1), line + LINES_AROUND));
        ranges.sort_unstable();
    }
    lines
}
