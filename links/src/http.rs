//! Requests that stay on the allowed hosts and within a size.

use std::time::Duration;

use bisectrix_engine::job::MAX_FILE_BYTES;
use reqwest::header::{ACCEPT, LINK, LOCATION};
use reqwest::redirect::Policy;
use reqwest::{Client, Response, StatusCode, Url};
use serde::de::DeserializeOwned;

use crate::Hosts;
use crate::failure::Failure;

const MOST_REDIRECTS: usize = 5;
const TIME_TO_ANSWER: Duration = Duration::from_secs(30);

pub struct Http<'a> {
    pub hosts: &'a Hosts,
    client: Client,
}

impl<'a> Http<'a> {
    pub fn new(hosts: &'a Hosts) -> Result<Self, Failure> {
        let builder = Client::builder().user_agent(concat!("bisectrix/", env!("CARGO_PKG_VERSION")));
        Ok(Http { hosts, client: builder.redirect(Policy::none()).timeout(TIME_TO_ANSWER).build()? })
    }

    pub async fn download(&self, url: &str, limit: usize) -> Result<Vec<u8>, Failure> {
        body(self.get(url, "*/*", None).await?, limit).await
    }

    pub async fn json<T: DeserializeOwned>(&self, url: &str, token: Option<&str>) -> Result<T, Failure> {
        Ok(self.page(url, token).await?.0)
    }

    /// With the URL of the next page.
    pub async fn page<T: DeserializeOwned>(
        &self,
        url: &str,
        token: Option<&str>,
    ) -> Result<(T, Option<String>), Failure> {
        let response = self.get(url, "application/json", token).await?;
        let links = header(&response, LINK.as_str()).unwrap_or_default();
        let next = lazy_regex::regex_captures!(r#"<([^>]+)>;\s*rel="next""#, links).map(|(_, url)| url.to_owned());
        let page = serde_json::from_slice(&body(response, MAX_FILE_BYTES).await?).map_err(|_| Failure::UnknownForm)?;
        Ok((page, next))
    }

    /// Redirects are followed here and not by reqwest, so that each hop is checked and decides on the token anew.
    async fn get(&self, url: &str, accept: &str, mut token: Option<&str>) -> Result<Response, Failure> {
        let mut url = Url::parse(url).map_err(|error| Failure::Request(format!("its URL is not valid ({error})")))?;
        for _ in 0..=MOST_REDIRECTS {
            if !self.hosts.allows(url.as_str()) {
                return Err(Failure::Elsewhere(url.origin().ascii_serialization()));
            }
            token = token.filter(|_| self.hosts.is_api(&url));
            let mut request = self.client.get(url.clone()).header(ACCEPT, accept);
            if let Some(token) = token {
                request = request.bearer_auth(token);
            }
            let response = request.send().await?;
            if response.status().is_success() {
                return Ok(response);
            }
            let location = header(&response, LOCATION.as_str()).filter(|_| response.status().is_redirection());
            match location.and_then(|location| url.join(location).ok()) {
                // The sign-in page would come with status 200, and pass for the file.
                Some(next) if next.path() == "/login" => return Err(Failure::SignIn),
                Some(next) => url = next,
                None => return Err(self.refusal(response, token.is_some()).await),
            }
        }
        Err(Failure::Other("it redirects too many times"))
    }

    async fn refusal(&self, response: Response, with_token: bool) -> Failure {
        let (status, url) = (response.status(), response.url().clone());
        let says_wait =
            header(&response, "retry-after").is_some() || header(&response, "x-ratelimit-remaining") == Some("0");
        let is_limited = match status {
            _ if !self.hosts.is_api(&url) => false,
            StatusCode::FORBIDDEN if !says_wait => {
                let message = body(response, 1 << 16).await.unwrap_or_default();
                String::from_utf8_lossy(&message).to_lowercase().contains("rate limit")
            }
            status => [StatusCode::FORBIDDEN, StatusCode::TOO_MANY_REQUESTS].contains(&status),
        };
        if is_limited {
            return Failure::Limited { with_token };
        }
        Failure::Refused { host: url.host_str().unwrap_or_default().to_owned(), status }
    }
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

async fn body(mut response: Response, limit: usize) -> Result<Vec<u8>, Failure> {
    if response.content_length().is_some_and(|length| length > limit as u64) {
        return Err(Failure::TooLarge);
    }
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if bytes.len() + chunk.len() > limit {
            return Err(Failure::TooLarge);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}
