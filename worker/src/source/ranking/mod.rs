//! Scores the commits of a range by how well they fit what is known of a bug.

mod blame;
mod diff_log;
mod wording;

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use anyhow::Result;
use bisectrix_engine::history::paths::{file_name, is_built, shared_ending, stem};
use bisectrix_engine::task::{Clues, Lines, Score, Scores, Signal};
use tokio::time::timeout;

use super::mirror::Mirror;
use crate::Log;
use blame::Blame;
use wording::Wording;

/// For the lines, and again for the words.
const TIME_LIMIT: Duration = Duration::from_secs(60);
/// For one signal.
const MOST_SCORES: usize = 5000;
const MOST_DESCRIBED: usize = 100;
/// In a longer range the words of tests are not read, since those are most of a compiler's diffs.
const MOST_COMMITS_WITH_TESTS: usize = 3000;
/// A name that fits more files than this points at nothing.
const MOST_FILES_FOR_A_NAME: usize = 6;

pub struct Range<'a> {
    pub base: &'a str,
    pub older: &'a str,
    pub newer: &'a str,
}

/// A file that differs between the base and the newer end.
struct Changed {
    path: String,
    path_at_base: String,
    blob: String,
}

pub async fn score(mirror: &Mirror, range: &Range<'_>, clues: &Clues, log: &Log) -> Result<Scores> {
    let (started, mut scores) = (Instant::now(), Scores::default());
    let has_lines = !clues.executed.is_empty() || !clues.backtrace.is_empty();
    let changed = if has_lines || clues.pass.is_some() { changed_files(mirror, range).await? } else { Vec::new() };
    if let Some(pass) = &clues.pass {
        scores.pass_files = files_of_pass(mirror, range.newer, pass, &changed).await?;
    }
    if has_lines {
        blame_lines(mirror, range, clues, &changed, &mut scores, log).await?;
    }
    if let Some(words) = &clues.words {
        read_words(mirror, range, words, &mut scores, log).await?;
    }
    scores.by_signal.values_mut().for_each(keep_highest);
    let described = scores.by_signal.values().flatten().filter(|score| !score.detail.is_empty());
    let ids: String = described.flat_map(|score| [&score.commit, "\n"]).collect();
    if !ids.is_empty() {
        let subjects = mirror.git_with_input(&["log", "--no-walk=unsorted", "--stdin", "--format=%H %s"], &ids).await?;
        let subjects = subjects.lines().filter_map(|line| line.split_once(' '));
        scores.subjects = subjects.map(|(id, subject)| (id.to_owned(), subject.chars().take(300).collect())).collect();
    }
    Ok(Scores { seconds: started.elapsed().as_secs_f64(), ..scores })
}

fn keep_highest(scores: &mut Vec<Score>) {
    scores.sort_by(|a, b| b.amount.total_cmp(&a.amount));
    // Of commits that score alike, all are kept or none.
    let cut_off = scores.get(MOST_SCORES).map_or(0.0, |score| score.amount);
    scores.retain(|score| score.amount > cut_off);
    scores.iter_mut().skip(MOST_DESCRIBED).for_each(|score| score.detail.clear());
}

async fn changed_files(mirror: &Mirror, range: &Range<'_>) -> Result<Vec<Changed>> {
    let listed = mirror.git(&["diff-tree", "-r", "--find-renames", "--diff-filter=d", range.base, range.newer]).await?;
    let changed = |line: &str| {
        let (modes_and_blobs, paths) = line.split_once('\t')?;
        let (path_at_base, path) = paths.split_once('\t').unwrap_or((paths, paths));
        let blob = modes_and_blobs.split(' ').nth(3)?.to_owned();
        Some(Changed { path: path.to_owned(), path_at_base: path_at_base.to_owned(), blob })
    };
    Ok(listed.lines().filter_map(changed).collect())
}

/// Those that are named after it, as `SLPVectorizer.cpp` is, or else those that hold its name.
async fn files_of_pass(mirror: &Mirror, commit: &str, pass: &str, changed: &[Changed]) -> Result<Vec<String>> {
    let letters = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric(), "").to_lowercase();
    let name = letters(pass.split('<').next().unwrap_or(pass));
    let paths = changed.iter().map(|file| file.path.as_str()).filter(|path| is_built(path));
    let named = paths.filter(|path| letters(stem(path)).trim_end_matches("pass") == name.trim_end_matches("pass"));
    let mut files: Vec<String> = named.map(str::to_owned).collect();
    if files.is_empty() && name.len() >= 3 {
        let holders = mirror.grep(&["-I", "-w", "-l"], commit, &format!("{pass}\n")).await?;
        let holders = holders.split('\0').filter_map(|holder| Some(holder.split_once(':')?.1));
        files = holders.filter(|path| is_built(path)).map(str::to_owned).collect();
    }
    Ok(if files.len() <= MOST_FILES_FOR_A_NAME { files } else { Vec::new() })
}

/// Past the time limit, the older commits go without.
async fn blame_lines(
    mirror: &Mirror,
    range: &Range<'_>,
    clues: &Clues,
    changed: &[Changed],
    scores: &mut Scores,
    log: &Log,
) -> Result<()> {
    let mut by_name: HashMap<&str, Vec<&Changed>> = HashMap::new();
    changed.iter().for_each(|file| by_name.entry(file_name(&file.path)).or_default().push(file));
    let mut paths = BTreeSet::new();
    let mut start = |lines: &Lines| {
        let mut blame = Blame::default();
        for (path, ranges) in lines {
            for file in files_meant_by(path, by_name.get(file_name(path)).map_or(&[], Vec::as_slice)) {
                blame.mark(&file.blob, ranges.iter().flat_map(|&(first, last)| first..=last).map(|line| (line, 1.0)));
                paths.extend([file.path.clone(), file.path_at_base.clone()]);
            }
        }
        blame
    };
    let mut blames = [(Signal::Executed, start(&clues.executed)), (Signal::Backtrace, start(&clues.backtrace))];
    log.line(format_args!("following the lines of {} files", paths.len()));
    if paths.is_empty() {
        return Ok(());
    }
    let paths: String = paths.iter().map(|path| format!(":(literal){path}\n")).collect();
    let input = format!("{}\n^{}\n--\n{paths}", range.newer, range.base);
    let each = |commit| blames.iter_mut().for_each(|(_, blame)| blame.add(&commit));
    match timeout(TIME_LIMIT, diff_log::read(mirror, &["--full-history", "-m"], &input, each)).await {
        Ok(read) => read?,
        Err(_) => log.line("the time is up, so the older commits are not scored by their lines"),
    }
    scores.undone = blames.iter().flat_map(|(_, blame)| blame.undone_commits()).collect();
    scores.by_signal.extend(blames.map(|(signal, blame)| (signal, blame.scores)));
    Ok(())
}

/// Of the files with its name, those whose paths end most like it. A build's or an installation's folders differ.
fn files_meant_by<'a>(path: &str, named: &[&'a Changed]) -> Vec<&'a Changed> {
    let shared = |file: &Changed| shared_ending(&file.path, path);
    let is_whole = |file: &Changed| [path, &file.path].iter().any(|whole| shared(file) == whole.split('/').count());
    let most = named.iter().map(|file| shared(file)).max();
    let fitting =
        named.iter().copied().filter(|file| Some(shared(file)) == most && (is_whole(file) || shared(file) > 2));
    Some(fitting.collect::<Vec<_>>()).filter(|files| files.len() <= MOST_FILES_FOR_A_NAME).unwrap_or_default()
}

/// Past the time limit no commit is scored, since the older ones would lose by it.
async fn read_words(
    mirror: &Mirror,
    range: &Range<'_>,
    words: &[String],
    scores: &mut Scores,
    log: &Log,
) -> Result<()> {
    let mut input = format!("{}\n{}\n^{}\n", range.newer, range.older, range.base);
    let count: usize = mirror.git_with_input(&["rev-list", "--count", "--stdin"], &input).await?.trim().parse()?;
    if count > MOST_COMMITS_WITH_TESTS {
        input += "--\n:(exclude,glob)**/test/**\n:(exclude,glob)**/tests/**\n";
    }
    let mut wording = Wording::new(words);
    let read = diff_log::read(mirror, &["--full-history", "--no-merges"], &input, |commit| wording.add(&commit));
    let Ok(read) = timeout(TIME_LIMIT, read).await else {
        log.line("the time is up, so no commit is scored by its words or its size");
        return Ok(());
    };
    scores.by_signal.extend([(Signal::Words, wording.shared_words()), (Signal::Size, wording.sizes())]);
    read
}
