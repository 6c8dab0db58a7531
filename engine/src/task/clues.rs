//! What is known of a bug before its search, and how well each commit fits that. It only orders the probes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// For each file, its lines as rising ranges, each from its first line to its last.
pub type Lines = BTreeMap<String, Vec<(u32, u32)>>;

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Clues {
    /// Those of the repro and its error. Absent: the commits' diffs are not read for their words and their sizes.
    pub words: Option<Vec<String>>,
    /// The name of the guilty pass.
    pub pass: Option<String>,
    /// Those around the frames of a backtrace.
    pub backtrace: Lines,
    /// Those that the repro executes and the smoke test does not.
    pub executed: Lines,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    /// How many of [`Clues::executed`] a commit changed.
    Executed,
    /// How many of [`Clues::backtrace`].
    Backtrace,
    /// Its BM25 score for [`Clues::words`].
    Words,
    /// How many lines it changed in files that are built.
    Size,
}

/// What a worker found for some [`Clues`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scores {
    /// For each commit that puts back lines of the clues, the one that had taken them out.
    pub undone: BTreeMap<String, String>,
    /// Highest first.
    pub by_signal: BTreeMap<Signal, Vec<Score>>,
    /// The files that define the guilty pass.
    pub pass_files: Vec<String>,
    /// Of the commits that score highest. A service decides from histories that have none.
    pub subjects: BTreeMap<String, String>,
    pub seconds: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Score {
    pub commit: String,
    pub amount: f32,
    /// The file with most of its lines, or the words that it shares. Only the highest scores have one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
}

/// Calls `found` with each word of some code or prose, in lower case. `getVectorType` has three.
pub fn for_each_word(text: &[u8], mut found: impl FnMut(&[u8])) {
    let mut word: Vec<u8> = Vec::new();
    let mut previous = b' ';
    for &byte in text.iter().chain(b" ") {
        if !byte.is_ascii_alphanumeric() || byte.is_ascii_uppercase() && previous.is_ascii_lowercase() {
            if (3..=40).contains(&word.len()) && !word[0].is_ascii_digit() {
                found(&word);
            }
            word.clear();
        }
        if byte.is_ascii_alphanumeric() {
            word.push(byte.to_ascii_lowercase());
        }
        previous = byte;
    }
}
