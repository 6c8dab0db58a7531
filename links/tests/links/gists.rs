use axum::http::StatusCode;
use axum::response::IntoResponse;
use bisectrix_engine::job::Content;
use serde_json::json;

use crate::stand_in::{World, assert_fails, names, text};

const ID: &str = "0123456789abcdef0123456789abcdef";

#[tokio::test]
async fn each_form_of_link_leads_to_its_revision() {
    let world = World::start().await;
    let (revision, blob, web) = ("a".repeat(40), "b".repeat(40), &world.web.url);
    let raw_url = format!("{web}/gist/me/{ID}/raw/{blob}/k.ll");
    world.api.json(&format!("/gists/{ID}"), json!({"files": {"k.ll": {"content": "new", "raw_url": raw_url}}}));
    world.api.json(&format!("/gists/{ID}/{revision}"), json!({"files": {"k.ll": {"content": "old"}, "gone": null}}));
    for (link, content) in [
        (format!("https://gist.github.com/{ID}"), "new"),
        (format!("https://gist.github.com/me/{ID}/?permalink_comment_id=1#gistcomment-1"), "new"),
        (format!("https://gist.github.com/me/{ID}/{revision}"), "old"),
        (format!("https://gist.github.com/{ID}/{revision}"), "old"),
        (format!("https://gist.github.com/me/{ID}/raw"), "new"),
        (format!("https://gist.githubusercontent.com/me/{ID}/raw/k.ll"), "new"),
        (format!("https://gist.githubusercontent.com/me/{ID}/raw/{revision}/k.ll"), "old"),
        (format!("{web}/gist/me/{ID}"), "new"),
        (raw_url, "new"),
    ] {
        assert_eq!(world.one(&link).await.files.get("k.ll"), Some(&text(content)), "{link}");
    }
    assert_fails(&world.one(&format!("{web}/gist/me/{ID}/raw/{}/k.ll", "c".repeat(40))).await, "has changed");
    assert_fails(&world.one(&format!("{web}/gist/me/{ID}/raw/other.ll")).await, "no file of that name");
}

#[tokio::test]
async fn an_anchor_gives_its_file_and_what_that_needs() {
    let world = World::start().await;
    let files = json!({
        "My_Repro.py": {"content": "import helper"},
        "helper.py": {"content": "open('k.cl')"},
        "k.cl": {"content": ""},
        "requirements.txt": {"content": ""},
        "workaround.py": {"content": ""},
    });
    world.api.json("/gists/1", json!({"files": files}));
    let anchored = world.one("gist.github.com/me/1#file-my_repro-py-L3-L5").await;
    assert_eq!(names(&anchored), ["My_Repro.py", "helper.py", "k.cl", "requirements.txt"]);
    assert_eq!(world.one("gist.github.com/me/1#file-renamed-py").await.files.len(), 5);
}

#[tokio::test]
async fn nothing_truncated_passes_for_whole() {
    let world = World::start().await;
    world.web.give("/raw", "whole");
    let raw_url = format!("{}/raw", world.web.url);
    let cut = |size: usize| json!({"content": "wh", "truncated": true, "size": size, "raw_url": raw_url});
    world.api.json("/gists/1", json!({"files": {"big": cut(5), "bin": {"content": "/wA=\n", "encoding": "base64"}}}));
    world.api.json("/gists/2", json!({"files": {"big": cut(6)}}));
    world.api.json("/gists/3", json!({"files": {"big": cut(1 << 30)}}));
    world.api.json("/gists/4", json!({"files": {"big": cut(5)}, "truncated": true}));
    let opened = world.open("gist.github.com/1 gist.github.com/2 gist.github.com/3 gist.github.com/4").await;
    assert_eq!(
        (&opened[0].files["big"], &opened[0].files["bin"]),
        (&text("whole"), &Content::from_bytes(vec![255, 0]))
    );
    for (linked, cause) in opened[1..].iter().zip(["only a part", "32 MiB", "more files than"]) {
        assert_fails(linked, cause);
    }
    assert_eq!(world.web.asked(), [("/raw".into(), false), ("/raw".into(), false)]);
}

#[tokio::test]
async fn refusals_are_explained_and_a_token_without_rights_is_dropped() {
    let world = World::start().await;
    world.api.on("/gists/1", |headers| match headers.contains_key("authorization") {
        true => StatusCode::FORBIDDEN.into_response(),
        false => json!({"files": {"a.c": {"content": "x"}}}).to_string().into_response(),
    });
    world.api.give("/gists/2", (StatusCode::FORBIDDEN, [("x-ratelimit-remaining", "0")]));
    world.api.give("/gists/3", "<html>");
    assert_eq!(names(&world.one("gist.github.com/1").await), ["a.c"]);
    assert_fails(&world.one("gist.github.com/2").await, "BISECTRIX_GITHUB_TOKEN");
    assert_eq!(world.api.asked().len(), 3, "a rate limit is not tried again");
    assert_fails(&world.one("gist.github.com/3").await, "unknown form");
    assert_fails(&world.one("gist.github.com/4").await, "no such gist");
}
