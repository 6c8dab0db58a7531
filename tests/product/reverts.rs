//! A bug that landed twice is blamed on its return, however its first landing was taken back.

use crate::support::{BREAKS, Desk, Repo, WORKS, culprit};

/// `land` makes the first landing. Halving finds it, since the stretch that `undo` mends is one commit long.
#[track_caller]
fn check(land: impl Fn(&Repo) -> String, undo: impl Fn(&Repo, &str), return_subject: &str) {
    let desk = Desk::new();
    let start = desk.repo.line([WORKS; 2]);
    let first = land(&desk.repo);
    (0..8).for_each(|number| drop(desk.repo.commit("Elsewhere", &[("other", &number.to_string())])));
    undo(&desk.repo, &first);
    let again = desk.repo.commit(return_subject, &[("kernelc", BREAKS)]);
    desk.repo.commit("Later", &[("other", "")]);
    assert_eq!(culprit(&desk.bisect(&start[0], "main", "")), again);
}

fn squashed(repo: &Repo) -> String {
    repo.commit("Hoist barriers (#7)", &[("kernelc", BREAKS)])
}

/// Only its message shows that it is a revert.
fn mend(repo: &Repo, message: &str) {
    repo.commit(message, &[("kernelc", "echo ok # in another way")]);
}

#[test]
fn by_git_s_own_revert_of_a_merge() {
    let merged = |repo: &Repo| {
        repo.git(&["switch", "-qc", "topic"]);
        squashed(repo);
        repo.git(&["switch", "-q", "main"]);
        repo.git(&["merge", "-q", "--no-ff", "topic", "-m", "Merge pull request #9 from fork/topic"]);
        repo.git(&["rev-parse", "HEAD"])
    };
    check(merged, |repo, merge| drop(repo.git(&["revert", "--no-edit", "-m", "1", merge])), "Try again");
}

#[test]
fn by_a_short_hash() {
    check(
        squashed,
        |repo, first| mend(repo, &format!("Take it back\n\nThis reverts commit {}.", &first[..9])),
        "Again",
    );
}

#[test]
fn in_github_s_words() {
    check(squashed, |repo, _| mend(repo, "Revert \"Hoist barriers\" (#8)\n\nReverts org/repo#7"), "Again");
}

#[test]
fn in_silence_before_a_reland() {
    check(squashed, |repo, _| mend(repo, "Keep the bots green"), "Reland \"Hoist barriers\"");
}

#[test]
fn by_an_inverse_diff_alone() {
    check(squashed, |repo, _| drop(repo.commit("Mend it", &[("kernelc", WORKS)])), "Again");
}

#[test]
fn and_so_is_a_slowdown() {
    let desk = Desk::new();
    let (quick, slow) = ("echo median: 10", "echo median: 15");
    let commits = desk.repo.line([[quick; 2].as_slice(), &[slow; 9], &[quick], &[slow; 2]].concat());
    assert_eq!(culprit(&desk.bisect(&commits[0], "main", r"check.metric = 'median: (\d+)'")), commits[12]);
}
