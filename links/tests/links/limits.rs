use std::io;
use std::time::Duration;

use axum::body::{Body, Bytes};
use bisectrix_engine::job::{MAX_FILE_BYTES, MAX_FILES};
use bisectrix_links::{MOST_LINKS, open_within};
use futures::stream;

use crate::stand_in::{World, assert_fails, gzip, names, tar, zip};

#[tokio::test]
async fn an_endless_download_is_stopped() {
    let world = World::start().await;
    let chunk = Bytes::from(vec![0; 1 << 20]);
    world.web.on("/o/r/files/1/a.c", move |_| {
        Body::from_stream(futures::StreamExt::map(stream::repeat(chunk.clone()), io::Result::Ok))
    });
    assert_fails(&world.one(&format!("{}/o/r/files/1/a.c", world.web.url)).await, "32 MiB");
}

#[tokio::test]
async fn what_unpacks_past_the_limit_is_refused() {
    let world = World::start().await;
    let half = vec![0; MAX_FILE_BYTES / 2 + 1];
    let halves: [(&str, &[u8]); 2] = [("a", &half), ("b", &half)];
    assert_fails(&world.one(&world.attach("r.zip", zip(&halves))).await, "32 MiB");
    assert_fails(&world.one(&world.attach("r.tar", tar(&halves))).await, "32 MiB");
    assert_fails(&world.one(&world.attach("r.tgz", gzip(&half).repeat(4))).await, "32 MiB");
}

#[tokio::test]
async fn links_share_the_limits_in_order() {
    let world = World::start().await;
    let links = [("a", MAX_FILE_BYTES - 2), ("b", 3), ("c", 2)].map(|(name, size)| world.attach(name, vec![0; size]));
    let opened = world.open(&links.join(" ")).await;
    assert_eq!((names(&opened[0]), names(&opened[2])), (vec!["a"], vec!["c"]));
    assert_fails(&opened[1], "32 MiB");

    let numbers: Vec<String> = (0..MAX_FILES).map(|number| number.to_string()).collect();
    let files: Vec<(&str, &[u8])> = numbers.iter().map(|name| (name.as_str(), &b""[..])).collect();
    let opened = world.open(&format!("{} {}", world.attach("all.tgz", gzip(&tar(&files))), links[2])).await;
    assert_eq!(names(&opened[0]).len(), MAX_FILES);
    assert_fails(&opened[1], "limit of 1000");
}

#[tokio::test]
async fn only_the_first_links_are_opened() {
    let world = World::start().await;
    let links: Vec<String> = (0..20).map(|number| world.attach(&format!("{number}.c"), "x")).collect();
    let opened = world.open(&links.join("\n")).await;
    assert_eq!((opened.len(), world.web.asked().len()), (MOST_LINKS + 1, MOST_LINKS));
    assert_fails(&opened[MOST_LINKS], "only the first 8");
}

#[tokio::test]
async fn a_stalled_link_holds_up_no_other() {
    let world = World::start().await;
    world.web.on("/o/r/files/1/a.c", |_| Body::from_stream(stream::pending::<io::Result<Bytes>>()));
    let text = format!("{}/o/r/files/1/a.c {}", world.web.url, world.attach("b.c", "x"));
    let opened = open_within(&world.hosts, &[&text], Duration::from_secs(3)).await;
    assert_fails(&opened[0], "within 3s");
    assert_eq!(names(&opened[1]), ["b.c"]);
}
