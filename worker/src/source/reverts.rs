//! Finds the later commits at which a commit's change may be gone. The engine then builds them to see.

use std::collections::HashSet;

use anyhow::Result;
use lazy_regex::{regex, regex_is_match};

use super::diffs;
use super::mirror::Mirror;

/// Each costs a build.
const MOST_SUSPECTS: usize = 3;
/// The diffs of so many later commits to the same files are read.
const MOST_DIFFS: usize = 2000;
const WORDS_OF_UNDOING: &str = "revert|re-?land|re-?appl|re-?commit|back.* out|backout|roll.* back|rollback|undo";

/// How people refer to a commit, and to the merges that brought it in.
#[derive(Default)]
struct Names {
    hashes: Vec<String>,
    subjects: Vec<String>,
    pull_requests: Vec<String>,
}

impl Names {
    fn add(&mut self, id: &str, message: &str) {
        self.hashes.push(id.to_owned());
        let mut lines = message.lines().filter(|line| !line.is_empty());
        let subject = lines.next().unwrap_or_default();
        let number = regex!(r"^Merge pull request #(\d+)|\(#(\d+)\)$").captures(subject);
        self.pull_requests.extend(number.and_then(|found| Some(found.get(1).or(found.get(2))?.as_str().to_owned())));
        // GitHub puts a pull request's title below the subject of its merge.
        let title = if subject.starts_with("Merge pull request") { lines.next().unwrap_or(subject) } else { subject };
        self.subjects.push(regex!(r" \(#\d+\)$").replace(title, "").into_owned());
    }

    fn are_in(&self, message: &str) -> bool {
        let mut hashes = regex!(r"\b[0-9a-f]{7,64}\b").find_iter(message);
        let mut numbers = regex!(r"(?:#|/pull/)(\d+)\b").captures_iter(message);
        let quotes = |subject: &String| {
            let is_distinctive = subject.contains(' ') && subject.len() >= 10;
            message.contains(&format!("\"{subject}\"")) || is_distinctive && message.contains(subject)
        };
        hashes.any(|hash| self.hashes.iter().any(|own| own.starts_with(hash.as_str())))
            || numbers.any(|number| self.pull_requests.iter().any(|own| *own == number[1]))
            || self.subjects.iter().any(quotes)
    }
}

/// Oldest first, among the descendants of `commit` up to `until`.
pub async fn undone_at(mirror: &Mirror, commit: &str, until: &str) -> Result<Vec<String>> {
    let range = format!("{commit}..{until}");
    let log = async |options: &[&str]| {
        mirror.git(&[&["log", "--ancestry-path", "--topo-order", "--reverse"], options, &[&range, "--"]].concat()).await
    };
    let listed = log(&["--format=%H %P"]).await?;
    let later: Vec<Vec<&str>> = listed.lines().map(|line| line.split(' ').collect()).collect();
    let has_commit: HashSet<&str> = later.iter().map(|ids| ids[0]).chain([commit]).collect();
    let mut names = Names::default();
    let merges = later.iter().filter(|ids| !has_commit.contains(ids[1])).map(|ids| ids[0]);
    for id in [commit].into_iter().chain(merges.take(MOST_SUSPECTS)) {
        names.add(id, &mirror.git(&["log", "-1", "--format=%B", id, "--"]).await?);
    }

    let (mut reverts, mut before_relands) = (HashSet::new(), Vec::new());
    let messages = log(&["-i", "-E", &format!("--grep={WORDS_OF_UNDOING}"), "--format=%x00%H %P%n%B"]).await?;
    for (ids, message) in messages.split('\0').filter_map(|entry| entry.split_once('\n')) {
        let mut ids = ids.split(' ');
        match (names.are_in(message), lands_again(message)) {
            (false, _) => {}
            (true, false) => reverts.extend(ids.next()),
            (true, true) => before_relands.extend(ids.nth(1).filter(|parent| *parent != commit)),
        }
    }
    let objects = mirror.objects();
    let paths = diffs::changed_paths(&objects, commit).await?;
    let mut inverses = Vec::new();
    if !paths.is_empty() {
        let options = ["--literal-pathspecs", "rev-list", "--full-history", "--no-merges", "--reverse", &range, "--"];
        let touching =
            mirror.git(&[&options[..], &paths.iter().map(String::as_str).collect::<Vec<_>>()].concat()).await?;
        let touching: Vec<&str> = touching.lines().filter(|id| has_commit.contains(id)).take(MOST_DIFFS).collect();
        inverses = diffs::inverses(&objects, commit, paths, &touching).await?;
    }
    reverts.extend(inverses.iter().map(String::as_str));
    // A change that lands again was taken out before, though perhaps in a way that cannot be recognised.
    if reverts.is_empty() {
        reverts.extend(before_relands);
    }
    let in_order = later.iter().map(|ids| ids[0]).filter(|id| reverts.contains(id));
    Ok(in_order.take(MOST_SUSPECTS).map(str::to_owned).collect())
}

fn lands_again(message: &str) -> bool {
    let subject = message.lines().next().unwrap_or_default();
    !regex_is_match!(r#"(?i)^revert "re(?:-?land|-?appl)"#, subject)
        && regex_is_match!(r#"(?i)\bre-?(?:land|appl|commit)|^revert "revert"#, subject)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_is_known_by_each_name_that_people_use() {
        let mut names = Names::default();
        names.add("0123456789abcdef0123456789abcdef01234567", "Fold barriers (#7)\n\nThey were slow.");
        names.add(
            "fedcba9876543210fedcba9876543210fedcba98",
            "Merge pull request #9 from a/b\n\nSpeed up the scheduler",
        );
        let naming = [
            "Revert it\n\nThis reverts commit 0123456789ab (Fold barriers, 2024-01-01).",
            "Back out fedcba9",
            "Revert the fold\n\nReverts org/repo#7",
            "Revert \"Speed up the scheduler\"",
            "Reland: Fold barriers",
        ];
        assert!(naming.iter().all(|message| names.are_in(message)));
        assert!(
            !["Revert #71", "Revert \"Fold\"", "This reverts commit 1234567."].iter().any(|other| names.are_in(other))
        );
        let subjects = ["Reapply \"X\"", "Revert \"Revert \"X\"\"", "Revert \"Reland X\"", "Revert \"X\""];
        assert_eq!(subjects.map(lands_again), [true, true, false, false]);
    }
}
