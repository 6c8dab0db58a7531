//! Lists the commits of a branch that are to be built ahead.

use anyhow::Result;
use bisectrix_engine::refuse;
use bisectrix_engine::releases::end_of_day;
use bisectrix_engine::task::Followed;

use super::commits::MOST_COMMITS;
use super::names::NameResolver;

/// Each with its time, oldest first.
pub async fn list(names: &NameResolver<'_>, followed: &Followed) -> Result<Vec<(String, i64)>> {
    const SECONDS_IN_A_DAY: i64 = 86_400;
    let (mirror, branch) = (names.mirror, followed.branch.as_deref().unwrap_or("HEAD"));
    let tip = names.find("branch", branch).await?;
    if mirror.is_foreign(&tip).await? {
        refuse!("`branch`: {branch} is on none of the repository's branches or tags, and only those are followed");
    }
    let (mut listed, mut options) =
        (String::new(), vec!["--topo-order".to_owned(), "--reverse".to_owned(), tip.clone()]);
    if let Some(end) = end_of_day(&followed.since) {
        options.push(format!("--max-age={}", end + 1 - SECONDS_IN_A_DAY));
    } else {
        // A release is often tagged on a branch of its own.
        let base = mirror.search(&["merge-base", &names.find("since", &followed.since).await?, &tip], "").await?;
        if base.is_empty() {
            refuse!("`since`: {} has no common history with {branch}", followed.since);
        }
        listed = mirror.git(&["rev-list", "--timestamp", "-1", base.trim(), "--"]).await?;
        options.push(format!("^{}", base.trim()));
    }
    // Only this line keeps its order as the branch grows, so that the same commits stay each nth.
    options.extend((followed.every > 1).then(|| "--first-parent".to_owned()));
    let mut arguments = vec!["rev-list", "--timestamp"];
    arguments.extend(options.iter().map(String::as_str).chain(["--"]).chain(followed.paths.iter().map(String::as_str)));
    listed += &mirror.git(&arguments).await?;

    let commit = |line: &str| line.split_once(' ').and_then(|(time, id)| Some((id.to_owned(), time.parse().ok()?)));
    let commits: Vec<(String, i64)> =
        listed.lines().filter_map(commit).step_by(followed.every.max(1) as usize).collect();
    if commits.len() > MOST_COMMITS {
        refuse!("that is {} commits, and the limit is {MOST_COMMITS}; give a later `since`, or `every`", commits.len());
    }
    for path in &followed.paths {
        if mirror.git(&["rev-list", "-1", &tip, "--", path]).await?.is_empty() {
            refuse!("`paths`: no commit of {branch} has {path}; give paths from the top of the repository");
        }
    }
    Ok(commits)
}
