//! The GitHub bot: webhooks come in through [`inbox`], and comments leave through [`outbox`].

pub mod answer;
pub mod client;
mod commands;
pub mod inbox;
pub mod missed;
mod new_job;
pub mod outbox;
pub mod refusal;
pub mod replies;
pub mod webhook;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::Result;
use bisectrix_engine::input::InputError;
use bisectrix_engine::refuse;
use tokio::sync::OnceCell;

use crate::{Service, db};
use client::Github;

/// Every comment of the bot's starts its last line with this.
const MARKER: &str = "<!-- bisectrix ";

#[derive(Clone, Default)]
pub struct Settings {
    pub api_url: String,
    pub web_url: String,
    /// Owners, or `owner/repo`s.
    pub allow: Vec<String>,
    pub credentials: Credentials,
}

#[derive(Clone, Default)]
pub struct Credentials {
    /// An App's id and private key.
    pub app: Option<(u64, String)>,
    pub token: Option<String>,
    pub webhook_secret: Option<String>,
    /// An App's client id and secret.
    pub sign_in: Option<(String, String)>,
}

impl Settings {
    pub fn allows(&self, repository: &str) -> bool {
        let owner = repository.split('/').next().unwrap_or_default();
        self.allow.iter().any(|allowed| {
            allowed.trim().eq_ignore_ascii_case(owner) || allowed.trim().eq_ignore_ascii_case(repository)
        })
    }
}

/// The operator's credentials or, failing those, the App that was made from the dashboard.
pub struct Connection(OnceCell<Arc<Github>>);

impl Connection {
    pub fn new(settings: &Settings) -> Result<Self> {
        let own = &settings.credentials;
        let github =
            (own.app.is_some() || own.token.is_some()).then(|| Github::new(settings, own.clone())).transpose()?;
        Ok(Connection(OnceCell::new_with(github.map(Arc::new))))
    }
}

impl Service {
    pub async fn github(&self) -> sqlx::Result<Option<Arc<Github>>> {
        if self.github.0.get().is_none()
            && let Some(app) = db::github::app(&self.db).await?
        {
            let (key, sign_in) = (Some((app.app_id as u64, app.pem)), Some((app.client_id, app.client_secret)));
            let credentials = Credentials { app: key, token: None, webhook_secret: app.webhook_secret, sign_in };
            let github =
                Github::new(&self.settings.github, credentials).map_err(|error| sqlx::Error::Decode(error.into()))?;
            let _ = self.github.0.set(Arc::new(github));
        }
        Ok(self.github.0.get().cloned())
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
