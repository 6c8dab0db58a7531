use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use bisectrix_engine::task::Built;
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use super::{Access, Cache, Claims, Lookup, StoredBuild};

/// Longer than a lock may go without renewal.
const LONG: Duration = Duration::from_secs(3);

fn cache() -> (TempDir, Cache) {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::open(folder.path(), 1 << 30).unwrap();
    (folder, cache)
}

/// Holds a lock as another process would, and never renews it.
fn hold_silently(cache: &Cache, name: &str, length: u64) -> File {
    let file = File::create(cache.locks.join(name)).unwrap();
    file.set_len(length).unwrap();
    file.lock().unwrap();
    file
}

#[tokio::test]
async fn a_slot_that_waits_to_make_an_entry_lets_the_slot_that_reads_it_go_on() {
    let (_folder, cache) = cache();
    let reading = cache.lock("build", Access::Shared).await.unwrap();
    let reader = async move {
        sleep(Duration::from_millis(50)).await;
        drop(reading);
    };
    let (lookup, ()) = tokio::join!(cache.find_or_claim("build"), reader);
    assert!(matches!(lookup.unwrap(), Lookup::Missing(_)));
}

#[tokio::test]
async fn a_stopped_holder_loses_its_lock_and_what_it_had_half_made() {
    let (_folder, cache) = cache();
    let _stopped = hold_silently(&cache, "build", 1);
    fs::create_dir_all(cache.folder().join("build/half-made")).unwrap();
    let Lookup::Missing(entry) = cache.find_or_claim("build").await.unwrap() else { panic!("it is not complete") };
    assert!(!entry.path.exists());
    cache.trim().await.unwrap();
    assert!(cache.list().is_empty());
}

#[tokio::test]
async fn a_holder_that_is_alive_or_of_an_older_release_is_waited_for() {
    let (_folder, cache) = cache();
    let alive = cache.lock("alive", Access::Exclusive).await.unwrap();
    let _older = hold_silently(&cache, "older", 0);
    let wait = |name| timeout(LONG, cache.lock(name, Access::Exclusive));
    let (for_alive, for_older) = tokio::join!(wait("alive"), wait("older"));
    assert!(for_alive.is_err() && for_older.is_err());
    alive.require_held().unwrap();
}

#[tokio::test]
async fn a_holder_that_wakes_after_a_takeover_cannot_touch_the_new_entry() {
    let (_folder, cache) = cache();
    let woken = cache.lock("build", Access::Exclusive).await.unwrap();
    fs::remove_file(cache.locks.join("build")).unwrap();
    let new = cache.lock("build", Access::Exclusive).await.unwrap();
    fs::create_dir_all(new.path.join("half-made")).unwrap();
    assert!(woken.complete("build".into(), None).await.is_err() && woken.remove().is_err());
    assert!(new.manifest().is_none() && new.path.join("half-made").exists());
}

const MEGABYTE: u64 = 1 << 20;

/// Completes an entry with a megabyte in the file `path`. With a `revision`, it is a build.
async fn fill(cache: &Cache, name: &str, path: &str, revision: Option<&str>) {
    let entry = cache.lock(name, Access::Exclusive).await.unwrap();
    fs::create_dir_all(entry.path.join(path).parent().unwrap()).unwrap();
    fs::write(entry.path.join(path), vec![1; MEGABYTE as usize]).unwrap();
    let packages = Default::default();
    let built = Built {
        key: name.into(),
        cached: false,
        prebuilt: false,
        is_release: false,
        fresh: true,
        seconds: 1.0,
        packages,
        content: None,
    };
    let build = revision.map(|at| StoredBuild { family: "kernelc".into(), revision: at.into(), built, content: None });
    entry.complete(name.into(), build).await.unwrap();
}

/// The entries that are left when so many megabytes of files fit.
fn left_at(cache: &Cache, megabytes: u64) -> Vec<String> {
    cache.trim_to(megabytes * MEGABYTE + MEGABYTE / 2, Claims::Spare).unwrap();
    let mut names: Vec<String> = cache.list().into_iter().map(|listing| listing.name).collect();
    names.sort();
    names
}

#[tokio::test]
async fn the_stale_go_first_then_downloads_then_releases_and_last_what_was_compiled() {
    let (_folder, cache) = cache();
    let commit = "c".repeat(40);
    for (name, revision) in [("build-old", &*commit), ("build-commit", &commit), ("build-release", "1.0")] {
        fill(&cache, name, "bulk", Some(revision)).await;
    }
    fill(&cache, "git-1", "bulk", None).await;
    let old = File::open(cache.folder().join("build-old/manifest.json")).unwrap();
    old.set_modified(SystemTime::now() - Duration::from_secs(40 * 86_400)).unwrap();
    assert_eq!(left_at(&cache, 3), ["build-commit", "build-release", "git-1"]);
    assert_eq!(left_at(&cache, 2), ["build-commit", "build-release"]);
    assert_eq!(left_at(&cache, 1), ["build-commit"]);
}

#[tokio::test]
async fn linked_files_count_once_even_in_a_cache_of_the_first_release() {
    for is_of_first_release in [false, true] {
        let (_folder, cache) = cache();
        let path = |name: &str| cache.folder().join(name);
        fill(&cache, "conda", "packages/unused", None).await;
        fill(&cache, "build-1", "linked", Some("1.0")).await;
        fs::create_dir(path("build-2")).unwrap();
        for link in ["conda/packages/linked", "build-2/linked"] {
            fs::hard_link(path("build-1/linked"), path(link)).unwrap();
        }
        for (name, file, revision) in
            [("conda", "index", None), ("build-1", "own", Some("1")), ("build-2", "own", Some("2"))]
        {
            fill(&cache, name, file, revision).await;
            if is_of_first_release {
                fs::remove_file(path(name).join("footprint.json")).unwrap();
            }
        }
        assert_eq!((left_at(&cache, 5).len(), path("conda/packages").exists()), (3, true));
        assert_eq!((left_at(&cache, 4).len(), path("conda/packages").exists()), (3, false));
        assert_eq!(left_at(&cache, 3), ["build-1", "build-2"]);
        assert_eq!(left_at(&cache, 2).len(), 1);
    }
}
