//! What GitHub's refusals mean, and how long to wait after one.

use std::time::{Duration, Instant};

use axum::http::{HeaderMap, StatusCode};
use chrono::Utc;
use serde_json::Value;

/// With the longest waits, these take about a day.
const MOST_ATTEMPTS: i32 = 30;
const LONGEST_DOUBLED_WAIT: Duration = Duration::from_secs(3600);
/// A limit that is met again this soon after a wait has not been waited out.
const PROBATION: Duration = Duration::from_secs(600);
/// How GitHub words a limit that it gives no header for.
const WORDS_OF_A_LIMIT: [&str; 3] = ["rate limit", "abuse", "too quickly"];

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("GitHub's rate limit was reached")]
    Limited(Duration),
    /// With the route that it moved to.
    #[error("it has moved")]
    Moved(String),
    #[error("GitHub answered {0}: {1}")]
    Refused(StatusCode, String),
    #[error("GitHub did not answer: {0}")]
    Unavailable(String),
}

impl CallError {
    /// `details` are the `errors` that a 422 lists under its message.
    pub fn of_reply(status: StatusCode, headers: &HeaderMap, message: &str, details: &[Value]) -> Self {
        let details = details.iter().filter_map(|detail| {
            [detail, &detail["message"], &detail["code"]].into_iter().find_map(|text| text.as_str())
        });
        let message = [message].into_iter().chain(details).collect::<Vec<_>>().join(": ");
        match rate_limit(status, headers, &message.to_lowercase()) {
            Some(wait) => CallError::Limited(wait),
            None if status.is_server_error() => CallError::Unavailable(status.to_string()),
            None => CallError::Refused(status, message.chars().take(200).collect()),
        }
    }

    /// When to try again, if that could help.
    pub fn retry_in(&self, attempts: i32) -> Option<Duration> {
        match self {
            _ if attempts >= MOST_ATTEMPTS => None,
            CallError::Limited(wait) => Some(*wait),
            // The operator may yet mend the credentials.
            CallError::Unavailable(_) | CallError::Refused(StatusCode::UNAUTHORIZED, _) => {
                Some(Duration::from_secs(1 << attempts.clamp(0, 12)))
            }
            CallError::Moved(_) | CallError::Refused(..) => None,
        }
    }
}

impl From<octocrab::Error> for CallError {
    fn from(error: octocrab::Error) -> Self {
        match error {
            octocrab::Error::GitHub { source, .. } => CallError::of_reply(
                source.status_code,
                &source.headers.unwrap_or_default(),
                &source.message,
                &source.errors.unwrap_or_default(),
            ),
            other => {
                let cause = anyhow::Error::from(other).root_cause().to_string();
                CallError::Unavailable(cause.lines().next().unwrap_or_default().to_owned())
            }
        }
    }
}

/// GitHub's three ways to say "wait", in the order that it asks for them to be heeded.
fn rate_limit(status: StatusCode, headers: &HeaderMap, message: &str) -> Option<Duration> {
    let is_worded = WORDS_OF_A_LIMIT.iter().any(|words| message.contains(words));
    // A 422 is for too many comments as well as for an invalid one.
    if !([403, 429].contains(&status.as_u16()) || status == StatusCode::UNPROCESSABLE_ENTITY && is_worded) {
        return None;
    }
    let number = |name: &str| headers.get(name)?.to_str().ok()?.parse::<i64>().ok();
    let until_reset = || {
        number("x-ratelimit-reset")
            .filter(|_| number("x-ratelimit-remaining") == Some(0))
            .map(|reset| reset - Utc::now().timestamp())
    };
    let unsaid = (status == StatusCode::TOO_MANY_REQUESTS || is_worded).then_some(60);
    let seconds = number("retry-after").or_else(until_reset).or(unsaid)?;
    Some(Duration::from_secs(seconds.clamp(1, 7200) as u64))
}

/// A time without any call. Going on past a rate limit can get an App banned.
pub struct Silence {
    until: Instant,
    length: Duration,
}

impl Default for Silence {
    fn default() -> Self {
        Silence { until: Instant::now(), length: Duration::ZERO }
    }
}

impl Silence {
    pub fn left(&self, now: Instant) -> Duration {
        self.until.saturating_duration_since(now)
    }

    /// Returns how long to wait. A call that succeeds in between resets nothing, since reads go on working while
    /// comments are limited.
    pub fn keep(&mut self, asked: Duration, now: Instant) -> Duration {
        self.length = match now.checked_duration_since(self.until) {
            // This call was already on its way.
            None => self.length.max(asked),
            Some(since) if since < PROBATION => (self.length * 2).min(LONGEST_DOUBLED_WAIT).max(asked),
            Some(_) => asked,
        };
        self.until = now + self.length;
        self.length
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_doubles_up_to_an_hour_and_starts_afresh_after_a_quiet_time() {
        const MINUTE: Duration = Duration::from_secs(60);
        let (mut silence, mut now) = (Silence::default(), Instant::now());
        let mut limited_after = |quiet: Duration| {
            now += silence.left(now) + quiet;
            silence.keep(MINUTE, now).as_secs() / 60
        };
        assert_eq!([MINUTE; 8].map(&mut limited_after), [1, 2, 4, 8, 16, 32, 60, 60]);
        assert_eq!(limited_after(PROBATION), 1);
    }
}
