//! Keeps the store to its size. Jobs' builds go when they are least recently used, and a follow's are thinned.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use crate::db::artifacts::Kept;
use crate::{App, db};

/// The part of a full store that followed builds may keep.
pub const SHARE_OF_FOLLOWS: f64 = 0.8;
/// A build that was used this lately may be in a running job's search.
const IN_USE_SECONDS: f64 = 600.0;

pub async fn sweep(app: &App) -> Result<()> {
    let limit_bytes = app.settings.store_bytes;
    if db::artifacts::total_bytes(&app.db).await? > limit_bytes {
        for object in surplus(&db::artifacts::all(&app.db).await?, limit_bytes) {
            db::artifacts::mark_for_deletion(&app.db, &object).await?;
        }
    }
    for object in db::artifacts::abandoned(&app.db).await? {
        app.store.delete(&object).await?;
        db::artifacts::forget(&app.db, &object).await?;
    }
    Ok(())
}

/// A base goes only after all that depend on it.
fn surplus(builds: &[Kept], limit_bytes: u64) -> Vec<String> {
    let (mut left, mut dropped): (Vec<&Kept>, _) = (builds.iter().collect(), Vec::new());
    loop {
        let bytes = |of_follows: bool| -> i64 {
            left.iter().filter(|build| !of_follows || build.follow.is_some()).map(|build| build.bytes).sum()
        };
        let excess = bytes(false) - limit_bytes as i64;
        let excess_of_follows = bytes(true) - (limit_bytes as f64 * SHARE_OF_FOLLOWS) as i64;
        let bases: HashSet<&String> = left.iter().filter_map(|build| build.base.as_ref()).collect();
        let can_go = |build: &&Kept| !bases.contains(&build.key);
        let (of_jobs, followed) = (least_recently_used(&left, can_go), thinnest(&left, can_go));
        let (order, mut to_free) = match excess_of_follows {
            1.. if !followed.is_empty() => (followed, excess.min(excess_of_follows)),
            _ if of_jobs.is_empty() => (followed, excess),
            _ => (of_jobs, excess),
        };
        let mut going = HashSet::new();
        for build in order {
            if to_free > 0 {
                going.insert(&build.object);
                to_free -= build.bytes.max(1);
            }
        }
        if going.is_empty() {
            return dropped;
        }
        left.retain(|build| !going.contains(&build.object));
        dropped.extend(going.into_iter().cloned());
    }
}

/// It ends before a build that was used later than some base, since that base may be free to go by then.
fn least_recently_used<'a>(builds: &[&'a Kept], can_go: impl Fn(&&Kept) -> bool) -> Vec<&'a Kept> {
    let mut of_jobs: Vec<&Kept> = builds.iter().copied().filter(|build| build.follow.is_none()).collect();
    of_jobs.sort_by(|a, b| b.idle_seconds.total_cmp(&a.idle_seconds));
    let idlest_base = of_jobs.iter().find(|build| !can_go(build)).map_or(0.0, |base| base.idle_seconds);
    of_jobs.retain(can_go);
    of_jobs.truncate(
        of_jobs.iter().filter(|build| build.idle_seconds >= idlest_base).count().max(1 + of_jobs.len() / 100),
    );
    of_jobs
}

/// The builds whose loss leaves the smallest gaps for their age, and of two neighbours only one.
fn thinnest<'a>(builds: &[&'a Kept], can_go: impl Fn(&&Kept) -> bool) -> Vec<&'a Kept> {
    let mut lines: HashMap<i64, Vec<(f64, &Kept)>> = HashMap::new();
    for (build, (follow, ordinal)) in builds.iter().filter_map(|build| Some((build, build.follow.zip(build.ordinal)?)))
    {
        lines.entry(follow).or_default().push((f64::from(ordinal), build));
    }
    let mut scored = Vec::new();
    for line in lines.values_mut() {
        line.sort_by(|a, b| a.0.total_cmp(&b.0));
        let newest = line[line.len() - 1].0;
        for (at, &(ordinal, build)) in line.iter().enumerate().filter(|(_, (_, build))| can_go(build)) {
            let neighbours = at.checked_sub(1).and_then(|before| Some((line[before].0, line.get(at + 1)?.0)));
            let gap = neighbours.map_or(f64::INFINITY, |(before, after)| after - before);
            scored.push((build.idle_seconds < IN_USE_SECONDS, gap / (newest - ordinal + 1.0).sqrt(), at, build));
        }
    }
    scored.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    // Each loss widens its neighbours' gaps, so the rest are scored again.
    scored.truncate(1 + scored.len() / 8);
    let mut taken = HashSet::new();
    scored.retain(|&(_, _, at, build)| {
        [at.wrapping_sub(1), at + 1].iter().all(|&next| !taken.contains(&(build.follow, next)))
            && taken.insert((build.follow, at))
    });
    scored.into_iter().map(|(.., build)| build).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build(key: &str, base: Option<&str>, idle_seconds: f64) -> Kept {
        let (object, key, base) = (key.into(), key.into(), base.map(Into::into));
        Kept { object, key, base, bytes: 10, idle_seconds, follow: None, ordinal: None }
    }

    #[test]
    fn a_base_outlasts_its_differences_and_an_old_chain_goes_before_a_new_build() {
        let builds = [build("base", None, 900.0), build("difference", Some("base"), 900.0), build("new", None, 5.0)];
        assert_eq!(surplus(&builds, 30), [""; 0]);
        assert_eq!(surplus(&builds, 20), ["difference"]);
        assert_eq!(surplus(&builds, 10), ["difference", "base"]);
    }

    #[test]
    fn a_follow_is_thinned_most_where_it_is_old_and_leaves_jobs_their_share() {
        let followed = |at: i32| Kept { follow: Some(1), ordinal: Some(at), ..build(&at.to_string(), None, 9000.0) };
        let of_jobs = (0..20).map(|at| build(&format!("job {at}"), None, f64::from(at)));
        let builds: Vec<Kept> = (0..200).map(followed).chain(of_jobs).collect();
        let dropped = surplus(&builds, 500);
        let kept: Vec<i32> = (0..200).filter(|at| !dropped.contains(&at.to_string())).collect();
        assert_eq!((kept.len(), dropped.len(), kept[0], kept[39]), (40, 170, 0, 199));
        assert!(kept.iter().filter(|&&at| at >= 100).count() > 22, "{kept:?}");
        assert!(kept.windows(2).all(|pair| pair[1] - pair[0] <= 16), "{kept:?}");
    }
}
