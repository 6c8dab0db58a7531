//! Scores commits by the words that they share with a bug, and by their size.

use std::collections::HashMap;

use bisectrix_engine::history::paths::is_built;
use bisectrix_engine::task::{Score, for_each_word};

use super::diff_log::CommitDiff;

/// Of one commit's text.
const MOST_BYTES: usize = 20_000;
/// BM25's usual constants: how soon more of one word stops counting, and how much a long text is discounted.
const K1: f32 = 1.2;
const B: f32 = 0.75;

pub struct Wording<'a> {
    wanted: &'a [String],
    index: HashMap<&'a [u8], usize>,
    commits: Vec<Counted>,
}

struct Counted {
    id: String,
    lines: usize,
    words: usize,
    /// By the index of a wanted word.
    shared: HashMap<usize, f32>,
}

impl<'a> Wording<'a> {
    pub fn new(wanted: &'a [String]) -> Self {
        Wording { wanted, index: wanted.iter().map(String::as_bytes).zip(0..).collect(), commits: Vec::new() }
    }

    pub fn add(&mut self, commit: &CommitDiff) {
        let built = commit.files.iter().filter(|file| is_built(&file.path)).flat_map(|file| &file.hunks);
        let lines = built.map(|hunk| hunk.added.len() + hunk.removed.len()).sum();
        let mut counted = Counted { id: commit.id.clone(), lines, words: 0, shared: HashMap::new() };

        let paths = commit.files.iter().map(|file| file.path.as_bytes());
        let hunks = commit.files.iter().flat_map(|file| &file.hunks);
        let changed = hunks.flat_map(|hunk| hunk.added.iter().chain(&hunk.removed)).map(Vec::as_slice);
        let mut bytes = 0;
        for text in [commit.message.as_slice()].into_iter().chain(paths).chain(changed) {
            for_each_word(&text[..text.len().min(MOST_BYTES)], |word| {
                counted.words += 1;
                if let Some(&at) = self.index.get(word) {
                    *counted.shared.entry(at).or_default() += 1.0;
                }
            });
            bytes += text.len();
            if bytes > MOST_BYTES {
                break;
            }
        }
        self.commits.push(counted);
    }

    pub fn sizes(&self) -> Vec<Score> {
        let score =
            |commit: &Counted| Score { commit: commit.id.clone(), amount: commit.lines as f32, detail: "lines".into() };
        self.commits.iter().map(score).collect()
    }

    pub fn shared_words(&self) -> Vec<Score> {
        let count = self.commits.len() as f32;
        let usual_length = self.commits.iter().map(|commit| commit.words as f32).sum::<f32>() / count;
        let mut holders = vec![0.0f32; self.wanted.len()];
        self.commits.iter().flat_map(|commit| commit.shared.keys()).for_each(|&at| holders[at] += 1.0);
        let score = |commit: &Counted| {
            let of_word = |(&at, &times): (&usize, &f32)| {
                // A word that half of the commits have says nothing.
                let rarity = ((count - holders[at] + 0.5) / (holders[at] + 0.5)).ln().max(0.0);
                let discount = 1.0 - B + B * commit.words as f32 / usual_length;
                (rarity * times * (K1 + 1.0) / (times + K1 * discount), self.wanted[at].as_str())
            };
            let mut words: Vec<(f32, &str)> = commit.shared.iter().map(of_word).filter(|word| word.0 > 0.0).collect();
            words.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
            let best: Vec<&str> = words.iter().take(3).map(|(_, word)| *word).collect();
            Score { commit: commit.id.clone(), amount: words.iter().map(|word| word.0).sum(), detail: best.join(", ") }
        };
        self.commits.iter().map(score).collect()
    }
}
