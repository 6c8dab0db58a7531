//! GitHub, through octocrab.

pub mod answer;
mod markdown;
pub mod outbox;

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result};
use bisectrix_engine::input::InputError;
use bisectrix_engine::refuse;
use octocrab::Octocrab;
use octocrab::service::middleware::retry::RetryConfig;
use serde::Deserialize;

const TIME_TO_ANSWER: Duration = Duration::from_secs(15);

#[derive(Debug, Clone, Default)]
pub struct Settings {
    pub token: Option<String>,
    pub api_url: String,
    /// Owners, or `owner/repo`s.
    pub allow: Vec<String>,
}

impl Settings {
    pub fn allows(&self, repository: &str) -> bool {
        let owner = repository.split('/').next().unwrap_or_default();
        self.allow.iter().any(|allowed| {
            allowed.trim().eq_ignore_ascii_case(owner) || allowed.trim().eq_ignore_ascii_case(repository)
        })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct IssueName {
    /// As `owner/repo`.
    pub repository: String,
    pub number: u32,
}

impl FromStr for IssueName {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let is_name = |name: &str| {
            (1..=100).contains(&name.len())
                && name.chars().any(|c| c != '.')
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        let parts =
            text.trim().split_once('#').and_then(|(repository, number)| Some((repository, number.parse().ok()?)));
        match parts {
            Some((repository, number @ 1..))
                if repository.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name)) =>
            {
                Ok(IssueName { repository: repository.to_owned(), number })
            }
            _ => refuse!("`issue` must look like owner/repo#12"),
        }
    }
}

impl fmt::Display for IssueName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.repository, self.number)
    }
}

pub struct Github(Octocrab);

impl Github {
    pub fn new(settings: &Settings) -> Result<Option<Self>> {
        let Some(token) = &settings.token else { return Ok(None) };
        let builder =
            Octocrab::builder().base_uri(settings.api_url.as_str()).context("BISECTRIX_GITHUB_API_URL is not a URL")?;
        // octocrab's own retries would repeat a POST, and with it a comment.
        let builder = builder.add_retry_config(RetryConfig::None).personal_token(token.clone());
        let patience = Some(TIME_TO_ANSWER);
        Ok(Some(Github(
            builder.set_connect_timeout(patience).set_read_timeout(patience).set_write_timeout(patience).build()?,
        )))
    }

    /// A repository counts as private unless GitHub says otherwise.
    pub async fn may_be_private(&self, issue: &IssueName) -> bool {
        #[derive(Deserialize)]
        struct Repository {
            private: bool,
        }
        let found: octocrab::Result<Repository> = self.0.get(format!("/repos/{}", issue.repository), None::<&()>).await;
        found.map_or(true, |repository| repository.private)
    }
}
