//! A stand-in for GitHub that remembers what it is told.

use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::serve_in_background;

pub const TOKEN: &str = "the-stand-in-s-token";

#[derive(Default)]
pub struct Memory {
    /// Each with the issue that it is on.
    pub comments: Vec<(String, Value)>,
    /// This many comments are stored and then answered with an error.
    pub replies_to_lose: usize,
}

#[derive(Clone)]
pub struct FakeGithub {
    pub url: String,
    memory: Arc<Mutex<Memory>>,
}

type Shared = State<Arc<Mutex<Memory>>>;

impl FakeGithub {
    pub fn start() -> Self {
        let memory = Arc::<Mutex<Memory>>::default();
        let router = Router::new()
            .route(
                "/repos/{owner}/{repo}",
                get(async |Path((_, repo)): Path<(String, String)>| Json(json!({ "private": repo == "secret" }))),
            )
            .route("/repos/{owner}/{repo}/issues/{number}/comments", get(list).post(create));
        FakeGithub { url: serve_in_background(router.with_state(memory.clone())), memory }
    }

    pub fn env(&self) -> [(&str, &str); 3] {
        [
            ("BISECTRIX_GITHUB_API_URL", &self.url),
            ("BISECTRIX_GITHUB_TOKEN", TOKEN),
            ("BISECTRIX_GITHUB_ALLOW", "gpu-org"),
        ]
    }

    pub fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap()
    }

    pub fn comments_on(&self, issue: &str) -> Vec<String> {
        let memory = self.memory();
        memory
            .comments
            .iter()
            .filter(|(on, _)| on == issue)
            .map(|(_, comment)| comment["body"].as_str().unwrap().to_owned())
            .collect()
    }
}

async fn list(State(memory): Shared, Path((owner, repo, number)): Path<(String, String, u32)>) -> Json<Value> {
    let (memory, issue) = (memory.lock().unwrap(), format!("{owner}/{repo}#{number}"));
    Json(memory.comments.iter().filter(|(on, _)| *on == issue).map(|(_, comment)| comment.clone()).collect())
}

async fn create(
    State(memory): Shared,
    Path((owner, repo, number)): Path<(String, String, u32)>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> (StatusCode, Json<Value>) {
    if headers["authorization"] != format!("Bearer {TOKEN}") {
        return (StatusCode::UNAUTHORIZED, Json(json!({ "message": "Bad credentials" })));
    }
    let mut memory = memory.lock().unwrap();
    let comment = json!({ "id": memory.comments.len() + 1, "body": body["body"] });
    memory.comments.push((format!("{owner}/{repo}#{number}"), comment.clone()));
    if memory.replies_to_lose > 0 {
        memory.replies_to_lose -= 1;
        return (StatusCode::BAD_GATEWAY, Json(json!({ "message": "Server Error" })));
    }
    (StatusCode::CREATED, Json(comment))
}
