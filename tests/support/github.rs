//! A stand-in for GitHub Enterprise that remembers what it is told, and fails on request.
//!
//! With `GITHUB_EXCHANGES` set to a folder, it records each request and reply for .ci/check_github.py.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::time::Instant;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse};
use axum::{Json, Router};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use super::github_shapes as shapes;
use super::serve_in_background;

pub const TOKEN: &str = "the-stand-in-s-token";
pub const WEBHOOK_SECRET: &str = "the-stand-in-s-secret";
const INSTALLATION_TOKEN: &str = "ghs_77_an.installation.token";
/// They are neither members nor collaborators anywhere.
const OUTSIDERS: [&str; 2] = ["reporter", "passerby"];
/// Small, so that paging is always exercised.
const PAGE: usize = 3;

static APP_KEY: LazyLock<KeyPair> = LazyLock::new(|| KeyPair::generate(KeySize::Rsa2048).unwrap());

pub fn app_pem() -> String {
    format!(
        "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n",
        BASE64_STANDARD.encode(APP_KEY.as_der().unwrap().as_ref())
    )
}

#[derive(Clone)]
pub enum Fate {
    Locked,
    Deleted,
    MovedTo(String),
}

#[derive(Clone, Copy)]
pub enum Hiccup {
    /// The comment is stored, and the reply is an error.
    LoseReply,
    /// For two seconds.
    RateLimit,
    /// The 422 for too many comments.
    Spam,
    /// The 422 for a comment that will never be taken.
    Invalid,
}

#[derive(Default)]
pub struct Memory {
    api: String,
    /// Each with the issue that it is on.
    pub comments: Vec<(String, Value)>,
    pub reactions: Vec<usize>,
    pub edits: usize,
    pub fates: HashMap<String, Fate>,
    /// What happens to the next comments that are posted.
    pub hiccups: Vec<Hiccup>,
    pub is_down: bool,
    /// When each comment was refused for a rate limit.
    pub limited_at: Vec<Instant>,
    /// Each repository's old name and its new one. Its number is its place here.
    pub renamed: Vec<(&'static str, &'static str)>,
    /// Repositories that have been made private.
    pub closed: Vec<&'static str>,
    pub calls_while_limited: usize,
    /// Each with its guid and its status.
    pub deliveries: Vec<(String, u16)>,
    pub redelivered: Vec<String>,
}

#[derive(Clone)]
pub struct FakeGithub {
    pub web_url: String,
    pub api_url: String,
    memory: Arc<Mutex<Memory>>,
}

type Answer = (u16, Value, Vec<(&'static str, String)>);

fn refuse(status: u16, message: &str) -> Answer {
    (status, json!({ "message": message }), Vec::new())
}

fn invalid(detail: Value) -> Answer {
    let reply =
        json!({ "message": "Validation Failed", "documentation_url": "https://github.example", "errors": [detail] });
    (422, reply, Vec::new())
}

impl FakeGithub {
    pub fn start() -> Self {
        let memory = Arc::<Mutex<Memory>>::default();
        let shared = memory.clone();
        let handle = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
            let body: Value = serde_json::from_str(&body).unwrap_or_default();
            let (status, reply, headers) = shared.lock().unwrap().answer(&method, &uri, &headers, &body);
            if let (Ok(folder), Some(path)) = (std::env::var("GITHUB_EXCHANGES"), uri.path().strip_prefix("/api/v3")) {
                let exchange = json!({ "method": method.as_str(), "path": path, "query": uri.query(), "request": body, "status": status, "reply": reply });
                std::fs::write(format!("{folder}/{:x}.json", rand::random::<u64>()), exchange.to_string()).unwrap();
            }
            (StatusCode::from_u16(status).unwrap(), AppendHeaders(headers), Json(reply)).into_response()
        };
        let web_url = serve_in_background(Router::new().fallback(handle));
        let api_url = format!("{web_url}/api/v3");
        memory.lock().unwrap().api = api_url.clone();
        FakeGithub { web_url, api_url, memory }
    }

    /// The first two say where GitHub is. The rest connect to it with a plain token.
    pub fn env(&self) -> [(&str, &str); 4] {
        [
            ("BISECTRIX_GITHUB_API_URL", &self.api_url),
            ("BISECTRIX_GITHUB_ALLOW", "gpu-org"),
            ("BISECTRIX_GITHUB_TOKEN", TOKEN),
            ("BISECTRIX_GITHUB_WEBHOOK_SECRET", WEBHOOK_SECRET),
        ]
    }

    pub fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap()
    }

    /// The bot's own.
    pub fn comments_on(&self, issue: &str) -> Vec<String> {
        let memory = self.memory();
        let own = memory
            .comments
            .iter()
            .filter(|(on, comment)| on == issue && comment["user"]["login"].as_str().unwrap().starts_with("bisectrix"));
        own.map(|(_, comment)| comment["body"].as_str().unwrap().to_owned()).collect()
    }

    /// Adds a comment, and returns the payload of its webhook.
    pub fn comment(&self, issue: &str, text: (&str, &str), author: &str, body: &str) -> Value {
        let comment = self.memory().add_comment(issue, author, body);
        let repository = shapes::repository(issue.split('#').next().unwrap());
        json!({ "action": "created", "issue": shapes::issue(&self.api_url, issue, text.0, text.1), "repository": repository, "comment": comment })
    }

    pub fn transfer(&self, from: &str, to: &str) -> Value {
        let parts = |name: &str| {
            (shapes::issue(&self.api_url, name, "", ""), shapes::repository(name.split('#').next().unwrap()))
        };
        let ((issue, repository), (new_issue, new_repository)) = (parts(from), parts(to));
        json!({ "action": "transferred", "issue": issue, "repository": repository, "changes": { "new_issue": new_issue, "new_repository": new_repository } })
    }
}

fn is_the_app_s(jwt: &str) -> bool {
    let Some((signed, signature)) = jwt.rsplit_once('.') else { return false };
    let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, APP_KEY.public_key().as_ref());
    BASE64_URL_SAFE_NO_PAD.decode(signature).is_ok_and(|signature| key.verify(signed.as_bytes(), &signature).is_ok())
}

impl Memory {
    fn add_comment(&mut self, issue: &str, author: &str, body: &str) -> Value {
        let id = self.comments.len() + 1;
        let comment = shapes::comment(id, author, body, &format!("2026-01-01T{:02}:{:02}:00Z", id / 60, id % 60));
        self.comments.push((issue.to_owned(), comment.clone()));
        comment
    }

    fn page(&self, uri: &Uri, items: Vec<Value>) -> Answer {
        let query: HashMap<String, String> = serde_urlencoded::from_str(uri.query().unwrap_or("")).unwrap();
        let name = if uri.path().ends_with("deliveries") { "cursor" } else { "page" };
        let page: usize = query.get(name).map_or(1, |page| page.parse().unwrap());
        let link =
            format!("<{}{}?{name}={}>; rel=\"next\"", self.api.trim_end_matches("/api/v3"), uri.path(), page + 1);
        let links = (items.len() > page * PAGE).then_some(("link", link));
        (200, items.into_iter().skip((page - 1) * PAGE).take(PAGE).collect(), links.into_iter().collect())
    }

    fn answer(&mut self, method: &Method, uri: &Uri, headers: &HeaderMap, body: &Value) -> Answer {
        let token =
            headers.get("authorization").map_or("", |value| value.to_str().unwrap()).trim_start_matches("Bearer ");
        let mut path: Vec<&str> = uri.path().trim_start_matches("/api/v3").split('/').skip(1).collect();
        let ok = |status, reply| (status, reply, Vec::new());
        if self.is_down {
            return refuse(503, "Service Unavailable");
        }
        // Comments are posted one at a time, so one that comes this soon was not already on its way.
        let is_comment = method == Method::POST && path.last() == Some(&"comments");
        if is_comment && self.limited_at.last().is_some_and(|at| at.elapsed().as_secs() < 2) {
            self.calls_while_limited += 1;
        }
        if let ["repos", owner, name, rest @ ..] = &path[..]
            && let Some(number) = self.renamed.iter().position(|(old, _)| *old == format!("{owner}/{name}"))
        {
            let location = [&[self.api.as_str(), "repositories", &number.to_string()], rest].concat().join("/");
            let location = [Some(location.as_str()), uri.query()].into_iter().flatten().collect::<Vec<_>>().join("?");
            let status = if method == Method::GET { 301 } else { 307 };
            return (status, json!({ "message": "Moved Permanently" }), vec![("location", location)]);
        }
        if let ["repositories", number, ..] = path[..] {
            let (_, name) = self.renamed[number.parse::<usize>().unwrap()];
            path = ["repos"].into_iter().chain(name.split('/')).chain(path[2..].iter().copied()).collect();
        }
        let visitor = token.strip_prefix("ghu_");
        match (method.as_str(), &path[..]) {
            ("POST", ["app-manifests", "onetimecode", "conversions"]) => {
                ok(201, shapes::app(&app_pem(), WEBHOOK_SECRET))
            }
            ("POST", ["login", "oauth", "access_token"]) if body["client_secret"] == "client-secret" => {
                ok(200, json!({ "access_token": format!("ghu_{}", body["code"].as_str().unwrap()) }))
            }
            ("GET", ["user"]) if visitor.is_some() => ok(200, shapes::profile(visitor.unwrap_or_default())),
            ("GET", ["user", "installations"]) if visitor.is_some_and(|login| OUTSIDERS.contains(&login)) => {
                ok(200, json!({ "total_count": 0, "installations": [] }))
            }
            ("GET", ["user", "installations"]) if visitor.is_some() => {
                ok(200, json!({ "total_count": 1, "installations": [shapes::installation()] }))
            }
            ("GET", ["user", "installations", "5", "repositories"]) if visitor.is_some() => {
                let mut repository =
                    shapes::repository(if visitor == Some("stranger") { "elsewhere/repo" } else { "gpu-org/secret" });
                repository["permissions"] = json!({ "admin": false, "pull": true, "push": visitor == Some("writer") });
                ok(200, json!({ "total_count": 1, "repositories": [repository] }))
            }
            ("GET", ["repos", _, _, "installation"]) if is_the_app_s(token) => ok(200, shapes::installation()),
            ("POST", ["app", "installations", "5", "access_tokens"]) if is_the_app_s(token) => {
                ok(201, json!({ "token": INSTALLATION_TOKEN, "expires_at": "2099-01-01T00:00:00Z", "permissions": {} }))
            }
            ("GET", ["app", "hook", "deliveries"]) if is_the_app_s(token) => self.page(
                uri,
                self.deliveries
                    .iter()
                    .enumerate()
                    .rev()
                    .map(|(id, (guid, status))| shapes::delivery(id, guid, *status))
                    .collect(),
            ),
            ("POST", ["app", "hook", "deliveries", id, "attempts"]) if is_the_app_s(token) => {
                self.redelivered.push(self.deliveries[id.parse::<usize>().unwrap()].0.clone());
                ok(202, json!({}))
            }
            (_, ["repos", owner, name, rest @ ..]) if [TOKEN, INSTALLATION_TOKEN].contains(&token) => {
                let author = if token == TOKEN { "bisectrix-account" } else { "bisectrix[bot]" };
                self.in_repository(method, uri, &format!("{owner}/{name}"), rest, author, body)
            }
            // Unlike GitHub, this shows a private repository to anyone, so that only the server's checks hide its jobs.
            ("GET", ["repos", owner, name, rest @ ..]) if visitor.is_some() => {
                self.in_repository(method, uri, &format!("{owner}/{name}"), rest, "", body)
            }
            _ => refuse(401, "Bad credentials"),
        }
    }

    fn in_repository(
        &mut self,
        method: &Method,
        uri: &Uri,
        repository: &str,
        path: &[&str],
        author: &str,
        body: &Value,
    ) -> Answer {
        let ok = |status, reply| (status, reply, Vec::new());
        let issue = format!("{repository}#{}", path.get(1).unwrap_or(&""));
        let text = body["body"].as_str().unwrap_or_default();
        match (method.as_str(), path, self.fates.get(&issue).cloned()) {
            ("GET", [], _) => {
                let mut found = shapes::repository(repository);
                found["private"] = json!(found["private"] == true || self.closed.contains(&repository));
                ok(200, found)
            }
            ("GET", ["collaborators", "ghost", "permission"], _) => refuse(404, "Not Found"),
            ("GET", ["collaborators", login, "permission"], _) => ok(
                200,
                shapes::permission(
                    login,
                    if ["writer", "bisectrix-account"].contains(login) { "write" } else { "read" },
                ),
            ),
            ("GET", ["commits", _, "pulls"], _) => ok(
                200,
                json!([shapes::pull_request(repository, 9, false), shapes::pull_request(repository, 4711, true)]),
            ),
            ("POST", ["issues", "comments", id, "reactions"], _) => {
                self.reactions.push(id.parse().unwrap());
                ok(201, shapes::reaction())
            }
            ("PATCH", ["issues", "comments", id], _) => {
                self.edits += 1;
                let comment = &mut self.comments[id.parse::<usize>().unwrap() - 1].1;
                comment["body"] = json!(text);
                ok(200, comment.clone())
            }
            (_, ["issues", ..], Some(Fate::Deleted)) => refuse(410, "This issue was deleted"),
            ("GET", ["issues", _], Some(Fate::MovedTo(name))) => (
                301,
                json!({ "message": "Moved Permanently" }),
                vec![("location", format!("{}/repos/{}", self.api, name.replace('#', "/issues/")))],
            ),
            (_, ["issues", ..], Some(Fate::MovedTo(_))) => refuse(404, "Not Found"),
            ("GET", ["issues", _], _) => {
                ok(200, shapes::issue(&self.api, &issue, "A title", "An edit that came after the command"))
            }
            ("GET", ["issues", _, "comments"], _) => self.page(
                uri,
                self.comments.iter().filter(|(on, _)| *on == issue).map(|(_, comment)| comment.clone()).collect(),
            ),
            ("POST", ["issues", _, "comments"], Some(Fate::Locked)) => {
                refuse(403, "Unable to create comment because issue is locked.")
            }
            ("POST", ["issues", _, "comments"], _) if text.chars().count() > 65_536 => refuse(422, "Body is too long"),
            ("POST", ["issues", _, "comments"], _) => match self.hiccups.pop() {
                None => ok(201, self.add_comment(&issue, author, text)),
                Some(Hiccup::LoseReply) => {
                    self.add_comment(&issue, author, text);
                    refuse(502, "Server Error")
                }
                Some(Hiccup::Spam) => invalid(json!({ "resource": "IssueComment", "code": "abuse", "field": "base" })),
                Some(Hiccup::Invalid) => invalid(json!({ "code": "custom", "message": "Body cannot be blank" })),
                Some(Hiccup::RateLimit) => {
                    self.limited_at.push(Instant::now());
                    (
                        403,
                        json!({ "message": "You have exceeded a secondary rate limit" }),
                        vec![("retry-after", "2".into())],
                    )
                }
            },
            _ => refuse(404, "Not Found"),
        }
    }
}
