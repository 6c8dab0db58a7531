//! GitHub's objects, with every field that its OpenAPI description requires.

use serde_json::{Value, json};

pub const TIME: &str = "2026-01-01T00:00:00Z";
const URL: &str = "https://github.example/x";

/// Adds fields that the bot does not read, all with one value.
fn pad(mut object: Value, fields: &[(&str, Value)]) -> Value {
    for (names, value) in fields {
        for name in names.split_whitespace() {
            object.as_object_mut().unwrap().entry(name).or_insert(value.clone());
        }
    }
    object
}

pub fn user(login: &str) -> Value {
    let id: u32 = login.bytes().fold(7, |id, byte| (id * 31 + u32::from(byte)) % 1_000_003);
    let urls = "avatar_url events_url followers_url following_url gists_url html_url organizations_url received_events_url \
                repos_url starred_url subscriptions_url url node_id gravatar_id";
    let kind = if login.ends_with("[bot]") { "Bot" } else { "User" };
    pad(json!({ "login": login, "id": id, "type": kind, "site_admin": false }), &[(urls, json!(URL))])
}

pub fn profile(login: &str) -> Value {
    pad(
        user(login),
        &[
            ("user_view_type", json!("public")),
            ("bio blog company email hireable location name", Value::Null),
            ("followers following public_gists public_repos", json!(0)),
            ("created_at updated_at", json!(TIME)),
        ],
    )
}

pub fn repository(full_name: &str) -> Value {
    let (owner, name) = full_name.split_once('/').unwrap();
    let urls = "archive_url assignees_url blobs_url branches_url collaborators_url comments_url commits_url compare_url contents_url \
                contributors_url deployments_url downloads_url events_url forks_url git_commits_url git_refs_url git_tags_url \
                hooks_url html_url issue_comment_url issue_events_url issues_url keys_url labels_url languages_url merges_url \
                milestones_url notifications_url pulls_url releases_url stargazers_url statuses_url subscribers_url \
                subscription_url tags_url teams_url trees_url url clone_url git_url ssh_url svn_url node_id default_branch";
    pad(
        json!({ "full_name": full_name, "name": name, "owner": user(owner), "private": name == "secret" }),
        &[
            (urls, json!(URL)),
            ("description homepage language mirror_url license", Value::Null),
            (
                "fork has_issues has_projects has_wiki has_pages has_discussions has_downloads archived disabled",
                json!(false),
            ),
            (
                "id forks forks_count open_issues open_issues_count size stargazers_count watchers watchers_count network_count subscribers_count",
                json!(1),
            ),
            ("pushed_at created_at updated_at", json!(TIME)),
        ],
    )
}

pub fn issue(api: &str, name: &str, title: &str, body: &str) -> Value {
    let (repository, number) = name.split_once('#').unwrap();
    let known = json!({
        "number": number.parse::<u32>().unwrap(), "title": title, "body": body, "user": user("reporter"), "state": "open", "locked": false,
        "repository_url": format!("{api}/repos/{repository}"), "labels": [], "id": 1, "comments": 0,
    });
    let urls = "comments_url events_url html_url labels_url url node_id";
    pad(
        known,
        &[(urls, json!(URL)), ("assignee closed_at milestone", Value::Null), ("created_at updated_at", json!(TIME))],
    )
}

pub fn comment(id: usize, author: &str, body: &str, time: &str) -> Value {
    let known = json!({ "id": id, "user": user(author), "body": body, "created_at": time, "updated_at": time });
    pad(known, &[("node_id html_url issue_url url", json!(URL))])
}

pub fn permission(login: &str, level: &str) -> Value {
    json!({ "permission": level, "role_name": level, "user": pad(user(login), &[("role_name", json!(level))]) })
}

pub fn reaction() -> Value {
    json!({ "id": 1, "node_id": "x", "user": user("bisectrix[bot]"), "content": "eyes", "created_at": TIME })
}

pub fn installation() -> Value {
    // The description asks that an account be both a user and an enterprise.
    let account = pad(user("gpu-org"), &[("name slug", json!("gpu-org")), ("created_at updated_at", json!(TIME))]);
    let known = json!({
        "target_type": "Organization", "repository_selection": "all", "events": [], "account": account, "permissions": {},
    });
    pad(
        known,
        &[
            ("id app_id target_id", json!(5)),
            ("app_slug access_tokens_url html_url repositories_url", json!(URL)),
            ("single_file_name suspended_by suspended_at", Value::Null),
            ("created_at updated_at", json!(TIME)),
        ],
    )
}

pub fn app(pem: &str, webhook_secret: &str) -> Value {
    let known = json!({
        "id": 77, "owner": user("gpu-org"), "permissions": {}, "events": [], "pem": pem, "webhook_secret": webhook_secret,
        "client_id": "client", "client_secret": "client-secret",
    });
    pad(
        known,
        &[("node_id name description external_url html_url", json!(URL)), ("created_at updated_at", json!(TIME))],
    )
}

pub fn delivery(id: usize, guid: &str, status_code: u16) -> Value {
    // The server passes over old deliveries, and this one is never old.
    const RECENT: &str = "2200-01-01T00:00:00Z";
    json!({
        "id": id, "guid": guid, "delivered_at": RECENT, "redelivery": false, "duration": 0.1, "status_code": status_code,
        "status": if status_code == 202 { "OK" } else { "failed to connect to host" },
        "event": "issue_comment", "action": "created", "installation_id": 5, "repository_id": 1,
    })
}

pub fn pull_request(source: &str, number: u32, is_merged: bool) -> Value {
    let branch = json!({ "label": "x", "ref": "x", "sha": "x", "user": user("author"), "repo": repository(source) });
    let links = pad(
        json!({}),
        &[("comments commits statuses html issue review_comments review_comment self", json!({ "href": URL }))],
    );
    let known = json!({
        "number": number, "id": 1, "merged_at": is_merged.then_some(TIME), "_links": links, "labels": [], "locked": false, "state": "closed",
        "user": user("author"), "author_association": "MEMBER", "base": branch, "head": branch,
    });
    let urls = "comments_url commits_url diff_url html_url issue_url patch_url review_comment_url review_comments_url statuses_url url node_id title";
    pad(
        known,
        &[
            (urls, json!(URL)),
            ("assignee body closed_at merge_commit_sha milestone auto_merge", Value::Null),
            ("created_at updated_at", json!(TIME)),
        ],
    )
}
