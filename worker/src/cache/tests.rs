use std::fs::{self, File};
use std::time::Duration;

use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use super::{Access, Cache, Lookup};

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
