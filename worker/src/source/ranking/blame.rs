//! Follows lines back through a history, and credits the commits that changed them.
//!
//! Unlike `git blame` it takes all files in one pass, goes on past a commit that rewrote a line, and sees deletions.
//! Lines are kept by the hash of their file's text, so branches and renames need no care.

use std::collections::{BTreeMap, HashMap};

use bisectrix_engine::task::Score;

use super::diff_log::{CommitDiff, FileDiff, Hunk};

/// What the lines that a commit replaced keep of the weight of their replacements.
const OF_REWRITTEN_LINES: f32 = 0.2;
/// The weight of a change next to a line, such as a deletion, an `else` or a declaration.
const OF_A_NEIGHBOUR: f32 = 0.1;
const LINES_TO_A_NEIGHBOUR: u32 = 2;
const LEAST_WEIGHT: f32 = 0.005;
/// A shorter line, such as a brace, is not recognised in another place.
const LEAST_BYTES_OF_A_MOVED_LINE: usize = 12;

/// The weight of each line of a file, by its number.
pub type Weights = BTreeMap<u32, f32>;

#[derive(Default)]
pub struct Blame {
    by_blob: HashMap<String, Weights>,
    pub scores: Vec<Score>,
}

impl Blame {
    pub fn mark(&mut self, blob: &str, weights: impl IntoIterator<Item = (u32, f32)>) {
        let known = self.by_blob.entry(blob.to_owned()).or_default();
        for (line, weight) in weights.into_iter().filter(|(_, weight)| *weight >= LEAST_WEIGHT) {
            let own = known.entry(line).or_default();
            *own = own.max(weight);
        }
    }

    /// Children must come before their parents.
    pub fn add(&mut self, commit: &CommitDiff) {
        let mut credits = Vec::new();
        for file in &commit.files {
            if let Some(after) = self.by_blob.get(&file.new_blob) {
                let (credit, before) = undo(file, after);
                credits.push((credit, &file.path));
                self.mark(&file.old_blob, before);
            }
        }
        let amount: f32 = credits.iter().map(|(credit, _)| credit).sum();
        // A merge's diff is the work of the branch that it brings in.
        if let Some((_, path)) =
            credits.iter().max_by(|a, b| a.0.total_cmp(&b.0)).filter(|_| amount > 0.0 && !commit.is_merge)
        {
            self.scores.push(Score { commit: commit.id.clone(), amount, detail: (*path).clone() });
        }
    }
}

/// The weight of the lines that a diff changed, and the weights of the file before it.
fn undo(file: &FileDiff, after: &Weights) -> (f32, Vec<(u32, f32)>) {
    let (mut credit, mut before) = (0.0, Vec::new());
    let mut removed_at: HashMap<Vec<u8>, Vec<u32>> = HashMap::new();
    for hunk in &file.hunks {
        for (text, line) in hunk.removed.iter().zip(hunk.old_start..) {
            removed_at.entry(without_spaces(text)).or_default().push(line);
        }
    }
    // The first line after the last hunk, on each side.
    let (mut old_from, mut new_from) = (1, 1);
    for hunk in &file.hunks {
        let unchanged = after.range(new_from..hunk.new_start.max(new_from));
        before.extend(unchanged.map(|(line, weight)| (line - new_from + old_from, *weight)));
        (old_from, new_from) = (hunk.old_start + hunk.removed.len() as u32, hunk.new_start + hunk.added.len() as u32);

        let mut own = 0.0;
        for (&line, &weight) in after.range(hunk.new_start..new_from) {
            let text = without_spaces(&hunk.added[(line - hunk.new_start) as usize]);
            let places = removed_at.get(&text).into_iter().flatten();
            let is_same =
                |place: &&u32| text.len() >= LEAST_BYTES_OF_A_MOVED_LINE || (hunk.old_start..old_from).contains(place);
            match places.filter(is_same).min_by_key(|place| place.abs_diff(hunk.old_start + (line - hunk.new_start))) {
                Some(&place) => before.push((place, weight)),
                None => own += weight,
            }
        }
        if own == 0.0 && !changes_only_spaces(hunk) {
            let near =
                after.range(hunk.new_start.saturating_sub(LINES_TO_A_NEIGHBOUR)..new_from + LINES_TO_A_NEIGHBOUR);
            own = OF_A_NEIGHBOUR * near.map(|(_, weight)| *weight).fold(0.0, f32::max);
        }
        let inherited = OF_REWRITTEN_LINES * own / hunk.removed.len().max(hunk.added.len()) as f32;
        before.extend((hunk.old_start..old_from).map(|line| (line, inherited)));
        credit += own;
    }
    before.extend(after.range(new_from..).map(|(line, weight)| (line - new_from + old_from, *weight)));
    (credit, before)
}

fn without_spaces(text: &[u8]) -> Vec<u8> {
    text.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect()
}

fn changes_only_spaces(hunk: &Hunk) -> bool {
    without_spaces(&hunk.added.concat()) == without_spaces(&hunk.removed.concat())
}
