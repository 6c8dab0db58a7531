//! An issue or a pull request, from its URL.

use anyhow::{Result, anyhow};
use bisectrix_engine::input::InputError;
use bisectrix_engine::refuse;
use bisectrix_reader::MOST_TEXT_BYTES;
use lazy_regex::regex_captures;
use reqwest::Url;
use serde::Deserialize;

use crate::failure::Failure;
use crate::hosts::{Hosts, path_under};
use crate::http::Http;

/// Bounds the reading of a thread that is too long to be of use.
const MOST_PAGES: usize = 30;
/// With a plain token, the bot writes as a person. This starts the last line of its comments.
const BOT_MARKER: &str = "<!-- bisectrix ";

#[derive(Debug, Clone, PartialEq)]
pub struct Issue {
    /// As `owner/repo`. After a transfer, this and the number are the new ones.
    pub repository: String,
    pub number: u64,
    pub title: String,
    pub body: String,
    /// By the reporter and the repository's own people, oldest first, up to the first that passes the reader's limit.
    pub comments: Vec<String>,
}

#[derive(Deserialize)]
struct Report {
    number: u64,
    title: String,
    body: Option<String>,
    user: Option<User>,
    #[serde(default)]
    repository_url: String,
}

#[derive(Deserialize)]
struct Comment {
    body: Option<String>,
    user: Option<User>,
    author_association: Option<String>,
}

#[derive(Deserialize)]
struct User {
    id: u64,
    #[serde(rename = "type", default)]
    kind: String,
}

/// Whether `text` is the URL of an issue or a pull request on the configured GitHub.
pub fn is_issue_url(hosts: &Hosts, text: &str) -> bool {
    parse(text).is_some_and(|url| path_under(&hosts.github_web, &url).and_then(name).is_some())
}

/// What the user can mend is an [`InputError`], and so is any URL for which [`is_issue_url`] is false.
pub async fn issue(hosts: &Hosts, url: &str) -> Result<Issue> {
    let web = &hosts.github_web;
    let Some(parsed) = parse(url) else { refuse!("{url} is not a URL; give one like {web}/OWNER/REPO/issues/12") };
    let Some(path) = path_under(web, &parsed) else {
        refuse!(
            "{url} is not on {web}; set BISECTRIX_GITHUB_API_URL for another GitHub, or save the text as a .md file"
        )
    };
    let Some((repository, number)) = name(path) else {
        refuse!("{url} is not an issue or a pull request; give a URL like {web}/OWNER/REPO/issues/12")
    };
    let explain = |failure| explained(hosts, &format!("{repository}#{number}"), failure);
    let http = Http::new(hosts).map_err(explain)?;
    let url = format!("{}/repos/{repository}/issues/{number}", hosts.github_api);
    let report: Report = http.json(&url, hosts.github_token.as_deref()).await.map_err(explain)?;

    let moved = regex_captures!(r"/repos/([\w.-]+/[\w.-]+)$", &report.repository_url);
    let mut issue = Issue {
        repository: moved.map_or(repository, |(_, repository)| repository).to_owned(),
        number: report.number,
        title: report.title,
        body: report.body.unwrap_or_default(),
        comments: Vec::new(),
    };
    let Some(room) = MOST_TEXT_BYTES.checked_sub(issue.title.len() + issue.body.len()) else {
        refuse!("the issue is over the limit of {} MiB; save it as a .md file and cut it short", MOST_TEXT_BYTES >> 20)
    };
    issue.comments = comments(&http, &issue, report.user.map(|user| user.id), room).await.map_err(explain)?;
    Ok(issue)
}

fn parse(text: &str) -> Option<Url> {
    Url::parse(text.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()))
}

fn name(path: &str) -> Option<(&str, u64)> {
    let (_, repository, number) =
        regex_captures!(r"^/([\w.-]+/[\w.-]+)/(?:issues|pull)/([0-9]+)(?:/files|/changes|/commits)?/?$", path)?;
    Some((repository, number.parse().ok()?))
}

async fn comments(
    http: &Http<'_>,
    issue: &Issue,
    reporter: Option<u64>,
    mut room: usize,
) -> Result<Vec<String>, Failure> {
    let Hosts { github_api, github_token, .. } = http.hosts;
    let mut url = format!("{github_api}/repos/{}/issues/{}/comments?per_page=100", issue.repository, issue.number);
    let mut kept = Vec::new();
    for _ in 0..MOST_PAGES {
        let (page, next) = http.page::<Vec<Comment>>(&url, github_token.as_deref()).await?;
        for body in page.into_iter().filter_map(|comment| comment.trusted_body(reporter)) {
            let Some(left) = room.checked_sub(body.len()) else { return Ok(kept) };
            room = left;
            kept.push(body);
        }
        let Some(next) = next else { break };
        url = next;
    }
    Ok(kept)
}

impl Comment {
    fn trusted_body(self, reporter: Option<u64>) -> Option<String> {
        let (user, body) = (self.user?, self.body?);
        let belongs = matches!(self.author_association.as_deref(), Some("OWNER" | "MEMBER" | "COLLABORATOR"));
        let is_bot =
            user.kind == "Bot" || body.trim_end().lines().last().is_some_and(|line| line.starts_with(BOT_MARKER));
        ((belongs || Some(user.id) == reporter) && !is_bot).then_some(body)
    }
}

fn explained(hosts: &Hosts, issue: &str, failure: Failure) -> anyhow::Error {
    const SETTING: &str = "BISECTRIX_GITHUB_TOKEN or GITHUB_TOKEN";
    let has_token = hosts.github_token.is_some();
    let message = match failure.status().map(|status| status.as_u16()) {
        Some(401) if has_token => format!("GitHub does not accept the token in {SETTING}; renew it, or unset it"),
        Some(403) if has_token => format!("the token in {SETTING} may not read {issue}; let it read issues there"),
        Some(401 | 403) => format!("GitHub shows {issue} only to its users; put a token in {SETTING}"),
        Some(404) => format!(
            "GitHub has no {issue}, or it is private; check the URL, or put a token that can read it in {SETTING}"
        ),
        Some(410) => format!("{issue} was deleted, or its repository has turned issues off; give another URL"),
        _ if matches!(failure, Failure::Limited { .. }) => failure.to_string(),
        _ => return anyhow!("cannot read {issue} from {}: {failure}", hosts.github_api),
    };
    InputError(message).into()
}
