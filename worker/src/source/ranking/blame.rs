//! Follows lines back through a history, and credits the commits that changed them.
//!
//! Unlike `git blame` it takes all files in one pass, goes on past a commit that rewrote a line, and sees deletions.
//! A line that was taken out and put back, as by a revert, is followed across the gap.
//! Lines are kept by the hash of their file's text, so branches and renames need no care.

use std::collections::{BTreeMap, HashMap};

use bisectrix_engine::task::Score;

use super::diff_log::{CommitDiff, FileDiff, Hunk};

/// What the lines that a commit replaced keep of the weight of their replacements.
const OF_REWRITTEN_LINES: f32 = 0.2;
/// The weight of a change next to a line, such as a deletion, an `else` or a declaration.
const OF_A_NEIGHBOUR: f32 = 0.1;
const LINES_TO_A_NEIGHBOUR: u32 = 2;
/// What a commit keeps of the weight of a line that it only put back.
const OF_RESTORED_LINES: f32 = 0.2;
const LEAST_LINES_OF_A_REVERT: f32 = 2.0;
const LEAST_WEIGHT: f32 = 0.005;
/// A shorter line, such as a brace, is not recognised in another place.
const LEAST_BYTES_OF_A_MOVED_LINE: usize = 12;

/// The weight of each line of a file, by its number.
pub type Weights = BTreeMap<u32, f32>;

#[derive(Default)]
pub struct Blame {
    by_blob: HashMap<String, Weights>,
    /// By path and text, the lines that the commits so far added: their weights, and where in `scores` they count.
    added: HashMap<(String, Vec<u8>), (f32, usize)>,
    pub scores: Vec<Score>,
    /// By a place in `scores` and an earlier commit, the weight of the lines that the one put back after the other.
    restored: BTreeMap<(usize, String), f32>,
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
        let (mut credits, mut added) = (Vec::new(), Vec::new());
        for file in &commit.files {
            let Some(after) = self.by_blob.get(&file.new_blob) else { continue };
            let undone = undo(file, after);
            credits.push((undone.credit, &file.path));
            added.extend(undone.added.into_iter().map(|(text, weight)| ((file.path.clone(), text), weight)));
            self.mark(&file.old_blob, undone.before);
            if !commit.is_merge {
                self.follow_restored_lines(&commit.id, file);
            }
        }
        let amount: f32 = credits.iter().map(|(credit, _)| credit).sum();
        // A merge's diff is the work of the branch that it brings in.
        if let Some((_, path)) =
            credits.iter().max_by(|a, b| a.0.total_cmp(&b.0)).filter(|_| amount > 0.0 && !commit.is_merge)
        {
            self.added.extend(added.into_iter().map(|(line, weight)| (line, (weight, self.scores.len()))));
            self.scores.push(Score { commit: commit.id.clone(), amount, detail: (*path).clone() });
        }
    }

    /// For each commit that puts several lines back, the one that took most of them out.
    pub fn undone_commits(&self) -> BTreeMap<String, String> {
        let mut pairs: Vec<_> =
            self.restored.iter().filter(|(_, weight)| **weight >= LEAST_LINES_OF_A_REVERT).collect();
        pairs.sort_by(|a, b| a.1.total_cmp(b.1));
        pairs.into_iter().map(|((score, earlier), _)| (self.scores[*score].commit.clone(), earlier.clone())).collect()
    }

    /// Those that this diff removes, and a later one adds.
    fn follow_restored_lines(&mut self, commit: &str, file: &FileDiff) {
        let mut restored = Vec::new();
        for (text, line) in file.hunks.iter().flat_map(|hunk| hunk.removed.iter().zip(hunk.old_start..)) {
            if let Some((weight, score)) = self.added.remove(&(file.path.clone(), without_spaces(text))) {
                self.scores[score].amount -= (1.0 - OF_RESTORED_LINES) * weight;
                *self.restored.entry((score, commit.to_owned())).or_default() += weight;
                restored.push((line, weight));
            }
        }
        self.mark(&file.old_blob, restored);
    }
}

struct Undone {
    /// The weight of the lines that the diff changed.
    credit: f32,
    /// Those of them that can be known again by their text.
    added: Vec<(Vec<u8>, f32)>,
    /// The weights of the file before it.
    before: Vec<(u32, f32)>,
}

fn undo(file: &FileDiff, after: &Weights) -> Undone {
    let (mut credit, mut added, mut before) = (0.0, Vec::new(), Vec::new());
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
                None => {
                    own += weight;
                    added.extend((text.len() >= LEAST_BYTES_OF_A_MOVED_LINE).then_some((text, weight)));
                }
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
    Undone { credit, added, before }
}

fn without_spaces(text: &[u8]) -> Vec<u8> {
    text.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect()
}

fn changes_only_spaces(hunk: &Hunk) -> bool {
    without_spaces(&hunk.added.concat()) == without_spaces(&hunk.removed.concat())
}

#[test]
fn lines_that_a_revert_puts_back_are_credited_to_their_author() {
    let lines = || vec![b"fold_barriers(loop);".to_vec(), b"hoist_loads(loop);".to_vec()];
    let change = |id: &str, [old_blob, new_blob]: [&str; 2], removed, added| {
        let hunks = vec![Hunk { old_start: 5, new_start: 5, removed, added }];
        let file = FileDiff { path: "fold.c".into(), old_blob: old_blob.into(), new_blob: new_blob.into(), hunks };
        CommitDiff { id: id.into(), files: vec![file], ..CommitDiff::default() }
    };
    let mut blame = Blame::default();
    blame.mark("d", [(5, 1.0), (6, 1.0)]);
    blame.add(&change("revert", ["c", "d"], Vec::new(), lines()));
    blame.add(&change("removal", ["b", "c"], lines(), Vec::new()));
    blame.add(&change("author", ["a", "b"], Vec::new(), lines()));
    let scores: Vec<String> =
        blame.scores.iter().map(|score| format!("{} {:.1}", score.commit, score.amount)).collect();
    assert_eq!(scores, ["revert 0.4", "author 2.0"]);
    assert_eq!(blame.undone_commits(), [("revert".to_owned(), "removal".to_owned())].into());
}
