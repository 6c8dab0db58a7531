use axum::http::StatusCode;
use bisectrix_engine::input::InputError;
use bisectrix_links::{Issue, is_issue_url, issue};
use bisectrix_reader::MOST_TEXT_BYTES;
use serde_json::{Value, json};

use crate::stand_in::{StandIn, World};

const REPORTER: u64 = 1;

fn comment(user: u64, association: &str, body: &str) -> Value {
    json!({"user": {"id": user, "type": "User"}, "author_association": association, "body": body})
}

async fn read(world: &World, path: &str) -> anyhow::Result<Issue> {
    let (hosts, url) = (world.hosts.clone(), format!("{}{path}", world.web.url));
    tokio::spawn(async move { issue(&hosts, &url).await }).await.unwrap()
}

#[track_caller]
fn assert_mendable(result: anyhow::Result<Issue>, cause: &str) {
    let InputError(message) = result.unwrap_err().downcast().unwrap();
    assert!(message.contains(cause), "{message}");
}

#[tokio::test]
async fn only_urls_of_issues_on_the_configured_host_are_taken() {
    let (world, other) = (World::start().await, StandIn::start().await);
    for path in ["issues/1", "issues/1/", "issues/1#issuecomment-2", "pull/1", "pull/1/files?w=1"] {
        assert!(is_issue_url(&world.hosts, &format!("{}/JuliaGPU/CUDA.jl/{path}", world.web.url)), "{path}");
    }
    for (text, cause) in [
        ("ISSUE.md".into(), "not a URL"),
        (format!("{}/o/r/issues/1", other.url), "BISECTRIX_GITHUB_API_URL"),
        (format!("{}/o/r/issues", world.web.url), "not an issue"),
        (format!("{}/o/r/issues/{}", world.web.url, "9".repeat(30)), "not an issue"),
    ] {
        assert!(!is_issue_url(&world.hosts, &text), "{text}");
        assert_mendable(issue(&world.hosts, &text).await, cause);
    }
    assert_eq!((other.asked(), world.api.asked()), (vec![], vec![]));
}

#[tokio::test]
async fn a_moved_issue_comes_with_the_trusted_comments_of_every_page() {
    let world = World::start().await;
    let api = &world.api.url;
    world.api.redirect("/repos/o/old/issues/1", &format!("{api}/repositories/5/issues/9"));
    let (user, repository) = (json!({"id": REPORTER}), format!("{api}/repos/o/new"));
    let report = json!({"number": 9, "title": "Slow", "body": null, "user": user, "repository_url": repository});
    world.api.json("/repositories/5/issues/9", report);
    let first = json!([
        comment(REPORTER, "NONE", "reporter"),
        comment(2, "CONTRIBUTOR", "stranger"),
        comment(3, "MEMBER", "An answer.\n<!-- bisectrix 1 -->"),
        {"user": {"id": 4, "type": "Bot"}, "author_association": "MEMBER", "body": "bot"},
        {"user": null, "author_association": "NONE", "body": "ghost"},
    ]);
    let link = format!("<{api}/last>; rel=\"last\", <{api}/repositories/5/page-2>; rel=\"next\"");
    world.api.give("/repos/o/new/issues/9/comments?per_page=100", ([("link", link)], first.to_string()));
    let second = ["OWNER", "MEMBER", "COLLABORATOR"].map(|association| comment(3, association, association));
    world.api.json("/repositories/5/page-2", json!(second));

    let comments = ["reporter", "OWNER", "MEMBER", "COLLABORATOR"].map(String::from).to_vec();
    let expected = Issue { repository: "o/new".into(), number: 9, title: "Slow".into(), body: String::new(), comments };
    assert_eq!(read(&world, "/o/old/pull/1").await.unwrap(), expected);
    assert!(world.api.asked().iter().all(|(_, token)| *token));
}

#[tokio::test]
async fn comments_end_where_the_text_would_be_too_long() {
    let world = World::start().await;
    world.api.json("/repos/o/r/issues/1", json!({"number": 1, "title": "t", "body": "b"}));
    let long = comment(3, "OWNER", &"x".repeat(MOST_TEXT_BYTES / 4));
    world.api.json("/repos/o/r/issues/1/comments?per_page=100", json!(vec![long; 5]));
    assert_eq!(read(&world, "/o/r/issues/1").await.unwrap().comments.len(), 3);
}

#[tokio::test]
async fn refusals_name_the_cause_and_the_cure() {
    let mut world = World::start().await;
    for (status, message, cause) in [
        (404, "Not Found", "GitHub has no o/r#1, or it is private"),
        (401, "Bad credentials", "does not accept the token in BISECTRIX_GITHUB_TOKEN"),
        (403, "Resource not accessible", "may not read o/r#1"),
        (403, "A secondary rate limit", "another token in BISECTRIX_GITHUB_TOKEN"),
        (410, "Gone", "was deleted"),
    ] {
        let answer = (StatusCode::from_u16(status).unwrap(), json!({"message": message}).to_string());
        world.api.give("/repos/o/r/issues/1", answer);
        assert_mendable(read(&world, "/o/r/issues/1").await, cause);
    }
    world.hosts.github_token = None;
    world.api.give("/repos/o/r/issues/1", StatusCode::TOO_MANY_REQUESTS);
    assert_mendable(read(&world, "/o/r/issues/1").await, "put a token in BISECTRIX_GITHUB_TOKEN");

    world.api.give("/repos/o/r/issues/1", StatusCode::BAD_GATEWAY);
    let error = read(&world, "/o/r/issues/1").await.unwrap_err();
    assert!(!error.is::<InputError>() && error.to_string().contains("502"), "{error}");
}
