//! Reads the commits between a job's two ends out of a mirror.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Context, Result};
use bisectrix_engine::history::{History, Revision};
use bisectrix_engine::refuse;
use bisectrix_engine::task::short;

use super::mirror::Mirror;
use super::names::NameResolver;

pub const MOST_COMMITS: usize = 250_000;
/// A commit that touches more files than this is a sweep, and hints at nothing.
const MOST_PATHS: usize = 200;
/// A NUL starts the line, which tells it from the names of the changed files below it.
const FORMAT: &str = "--format=%x00%H%x00%T%x00%P%x00%ct%x00%aN%x00%s";

/// What git itself writes before a commit's hash, in a cherry-pick and in a revert. Reverts in other words are
/// looked for only once there is a culprit.
const PHRASES: [&str; 2] = ["(cherry picked from commit ", "This reverts commit "];

pub async fn history(names: &NameResolver<'_>, good: &str, bad: &str, skip: &[String]) -> Result<History> {
    let mirror = names.mirror;
    let bases = mirror.search(&["merge-base", "--all", good, bad], "").await?;
    let bases: Vec<&str> = bases.lines().collect();
    let shallow = mirror.cure_if_shallow();
    if bases.is_empty() {
        if let Some(cure) = shallow {
            refuse!("no common ancestor of {} and {} was found, since {cure}", short(good), short(bad));
        }
        refuse!(
            "{} and {} have no common history; give a `good` and a `bad` from one line of development",
            short(good),
            short(bad)
        );
    }
    let range = [&[good, bad, "--not"], &bases[..]].concat();
    let over_range = async |words: &[&str]| mirror.git(&[words, &range, &["--"]].concat()).await;
    let count: usize = over_range(&["rev-list", "--count"]).await?.trim().parse()?;
    if count > MOST_COMMITS {
        refuse!(
            "there are {count} commits between `good` and `bad`, and the limit is {MOST_COMMITS}; give two that are closer"
        );
    }

    let listed = over_range(&["log", "--topo-order", "--reverse", "--name-only", "--no-renames", FORMAT]).await?;
    let inside = parse(&listed)?;
    // A commit whose parents are hidden would take the blame for all that they did.
    if let Some(cure) = &shallow
        && inside.iter().any(|commit| commit.parents.is_empty())
    {
        refuse!("commits between {} and {} are missing, since {cure}", short(good), short(bad));
    }
    let known: HashSet<&str> = inside.iter().map(|commit| commit.id).collect();
    let parents = inside.iter().flat_map(|commit| commit.parents.split_whitespace()).filter(|id| !known.contains(id));
    let outside: String = bases.iter().copied().chain(parents).flat_map(|id| [id, "\n"]).collect();
    let listed = mirror.git_with_input(&["log", "--no-walk=unsorted", "--stdin", FORMAT], &outside).await?;
    let boundary = parse(&listed)?;
    let base_is_oldest = boundary.first().is_some_and(|base| base.parents.is_empty());
    let (mut history, index) = assemble(&boundary, &inside);
    history.is_cut_off = base_is_oldest && mirror.objects().names_parents(bases[0]).await?;

    let foreign = mirror.foreign_commits(&[good, bad]).await?;
    let mut mark = |ids: &str, set: &dyn Fn(&mut Revision)| {
        ids.lines().filter_map(|id| index.get(id)).for_each(|&at| set(&mut history.revisions[at as usize]));
    };
    mark(&foreign, &|revision| revision.foreign = true);
    for entry in skip {
        mark(&names.skipped(entry).await?, &|revision| revision.skipped = true);
    }
    let greps = PHRASES.map(|phrase| format!("--grep={phrase}"));
    let messages = over_range(&["log", "-F", &greps[0], &greps[1], "--format=%x00%H %b"]).await?;
    for (id, body) in messages.split('\0').filter_map(|message| message.split_once(' ')) {
        let [origin, reverted] =
            PHRASES.map(|phrase| body.rsplit_once(phrase)?.1.split(|c: char| !c.is_ascii_hexdigit()).next());
        mark(id, &|revision| {
            revision.cherry_picked_from = origin.map(|origin| origin.chars().take(64).collect());
            revision.reverts = reverted.and_then(|id| index.get(id).copied());
        });
    }
    let at = |id: &str| index.get(id).copied().context("git left `good` or `bad` out of the range between them");
    Ok(History { good: at(good)?, bad: at(bad)?, base: at(bases[0])?, base_is_oldest, ..history })
}

/// The commit to test may be anywhere, as a pull request is.
pub async fn add_tested(mirror: &Mirror, id: &str, history: &mut History) -> Result<()> {
    if !history.revisions.iter().any(|revision| revision.id == id) {
        let foreign = mirror.is_foreign(id).await?;
        let listed = mirror.git(&["log", "-1", FORMAT, id, "--"]).await?;
        history.revisions.extend(
            assemble(&parse(&listed)?, &[]).0.revisions.into_iter().map(|revision| Revision { foreign, ..revision }),
        );
    }
    history.tested = history.revisions.iter().position(|revision| revision.id == id).map(|at| at as u32);
    Ok(())
}

struct Commit<'a> {
    id: &'a str,
    tree: &'a str,
    parents: &'a str,
    time: &'a str,
    author: &'a str,
    subject: &'a str,
    paths: Vec<&'a str>,
}

fn parse(log: &str) -> Result<Vec<Commit<'_>>> {
    let mut commits: Vec<Commit> = Vec::new();
    for line in log.split('\n').filter(|line| !line.is_empty()) {
        match line.splitn(7, '\0').collect::<Vec<_>>()[..] {
            ["", id, tree, parents, time, author, subject] => {
                commits.push(Commit { id, tree, parents, time, author, subject, paths: Vec::new() });
            }
            _ => commits.last_mut().context("git log began with something other than a commit")?.paths.push(line),
        }
    }
    Ok(commits)
}

fn assemble<'a>(boundary: &[Commit<'a>], inside: &[Commit<'a>]) -> (History, HashMap<&'a str, u32>) {
    let (mut history, mut index, mut paths) = (History::default(), HashMap::new(), HashMap::new());
    let trees: Vec<&str> = boundary.iter().chain(inside).map(|commit| commit.tree).collect();
    for (commit, at) in boundary.iter().chain(inside).zip(0..) {
        let is_boundary = (at as usize) < boundary.len();
        let parents =
            commit.parents.split_whitespace().filter(|_| !is_boundary).filter_map(|id| index.get(id).copied());
        let mut intern = |path: &'a str| {
            *paths.entry(path).or_insert_with(|| {
                history.paths.push(path.to_owned());
                history.paths.len() as u32 - 1
            })
        };
        let revision = Revision {
            id: commit.id.to_owned(),
            same_tree: parents.clone().any(|parent: u32| trees[parent as usize] == commit.tree),
            parents: parents.collect(),
            paths: commit.paths.iter().filter(|_| commit.paths.len() <= MOST_PATHS).map(|path| intern(path)).collect(),
            boundary: is_boundary,
            subject: Some(commit.subject.chars().take(300).collect()),
            author: Some(commit.author.chars().take(100).collect()),
            time: commit.time.parse().ok(),
            ..Revision::default()
        };
        history.revisions.push(revision);
        index.insert(commit.id, at);
    }
    (history, index)
}

pub async fn files_holding(mirror: &Mirror, commit: &str, symbols: &[String]) -> Result<BTreeMap<String, Vec<String>>> {
    const MOST_FILES: usize = 50;
    let patterns: String = symbols.iter().flat_map(|symbol| [symbol, "\n"]).collect();
    let found = mirror.grep(&["-I", "-w", "-o", "--no-line-number", "--no-column"], commit, &patterns).await?;
    let mut holders: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (file, symbol) in found.lines().filter_map(|line| line.split_once(':')?.1.split_once('\0')) {
        let files = holders.entry(symbol.to_owned()).or_default();
        if files.len() < MOST_FILES && files.last().is_none_or(|last| last != file) {
            files.push(file.to_owned());
        }
    }
    Ok(holders)
}
