use bisectrix_links::issue;
use serde_json::json;

use crate::stand_in::{StandIn, World, assert_fails, names};

#[tokio::test]
async fn a_host_that_is_not_allowed_sees_no_request() {
    let (world, other) = (World::start().await, StandIn::start().await);
    let (web, away) = (&world.web.url, format!("{}/file", other.url));
    world.web.redirect("/o/r/files/1/a.c", "/second-hop");
    world.web.redirect("/second-hop", &away);
    world.api.redirect("/gists/1", &away);
    world.api.json("/gists/2", json!({"files": {"a.c": {"truncated": true, "raw_url": away}}}));
    world.explorer.redirect("/api/shortlinkinfo/abc", &away);
    let opened = world.open(&format!("{web}/o/r/files/1/a.c {web}/gist/1 {web}/gist/2 godbolt.org/z/abc")).await;
    assert_eq!(opened.len(), 4);
    opened.iter().for_each(|linked| assert_fails(linked, &format!("it leads to {}", other.url)));

    world.api.json("/repos/o/r/issues/1", json!({"number": 1, "title": ""}));
    world.api.give("/repos/o/r/issues/1/comments?per_page=100", ([("link", format!("<{away}>; rel=\"next\""))], "[]"));
    let error = issue(&world.hosts, &format!("{web}/o/r/issues/1")).await.unwrap_err();
    assert!(error.to_string().contains("it leads to"), "{error}");
    assert_eq!(other.asked(), []);
}

#[tokio::test]
async fn the_token_does_not_follow_a_redirect_off_the_api_or_back() {
    let world = World::start().await;
    world.api.redirect("/gists/1", "/moved");
    world.api.redirect("/moved", &format!("{}/first", world.web.url));
    world.web.redirect("/first", "/second");
    world.web.redirect("/second", &format!("{}/back", world.api.url));
    world.api.json("/back", json!({"files": {"a.c": {"content": "x"}}}));
    assert_eq!(names(&world.one("gist.github.com/1").await), ["a.c"]);
    assert_eq!(world.api.asked(), [("/gists/1".into(), true), ("/moved".into(), true), ("/back".into(), false)]);
    assert_eq!(world.web.asked(), [("/first".into(), false), ("/second".into(), false)]);
}

#[tokio::test]
async fn on_enterprise_the_token_stays_under_the_path_of_the_api() {
    let mut world = World::start().await;
    world.hosts.github_api = format!("{}/api/v3", world.web.url);
    world.web.redirect("/api/v3/gists/1", "/storage/1");
    world.web.json("/storage/1", json!({"files": {"a.c": {"content": "x"}}}));
    assert_eq!(names(&world.one(&format!("{}/gist/me/1", world.web.url)).await), ["a.c"]);
    assert_eq!(world.web.asked(), [("/api/v3/gists/1".into(), true), ("/storage/1".into(), false)]);
}

#[tokio::test]
async fn a_sign_in_page_and_a_loop_are_errors() {
    let world = World::start().await;
    world.web.redirect("/o/r/files/1/a.c", "/login?return_to=a.c");
    world.web.redirect("/o/r/files/2/a.c", "/o/r/files/2/a.c");
    assert_fails(&world.one(&format!("{}/o/r/files/1/a.c", world.web.url)).await, "signed in");
    assert_fails(&world.one(&format!("{}/o/r/files/2/a.c", world.web.url)).await, "too many times");
}
