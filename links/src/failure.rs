//! Why something could not be opened. The bot may post these, so none quotes a file's name or a host's answer.

use std::time::Duration;

use bisectrix_engine::job::{MAX_FILE_BYTES, MAX_FILES};
use reqwest::StatusCode;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{host} answered {status}")]
    Refused { host: String, status: StatusCode },
    #[error("GitHub's rate limit was reached; {}", if *with_token {
        "wait, or put another token in BISECTRIX_GITHUB_TOKEN"
    } else {
        "put a token in BISECTRIX_GITHUB_TOKEN for a higher one"
    })]
    Limited { with_token: bool },
    #[error("GitHub shows it only to a browser that is signed in")]
    SignIn,
    #[error("it leads to {0}, and only the hosts of GitHub and Compiler Explorer are asked")]
    Elsewhere(String),
    #[error("the request failed: {0}")]
    Request(String),
    #[error("it did not arrive within {0:?}")]
    Late(Duration),
    #[error("the answer has an unknown form")]
    UnknownForm,
    #[error("with it, the files pass the limit of {} MiB", MAX_FILE_BYTES >> 20)]
    TooLarge,
    #[error("with it, there are more files than the limit of {MAX_FILES}")]
    TooMany,
    #[error("{0}")]
    Other(&'static str),
}

impl Failure {
    pub fn status(&self) -> Option<StatusCode> {
        match self {
            Failure::Refused { status, .. } => Some(*status),
            _ => None,
        }
    }

    /// Says what a 404 means here.
    pub fn if_missing(self, meaning: &'static str) -> Self {
        if self.status() == Some(StatusCode::NOT_FOUND) { Failure::Other(meaning) } else { self }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        // The URL may be a signed one.
        Failure::Request(anyhow::Error::from(error.without_url()).root_cause().to_string())
    }
}
