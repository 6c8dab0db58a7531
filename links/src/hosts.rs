//! The hosts that may be asked.

use reqwest::Url;

/// Where github.com keeps attachments, where it once did, and where it keeps the files of gists.
const GITHUB_FILE_HOSTS: [&str; 3] = [
    "objects.githubusercontent.com",
    "github-production-repository-file-5c1aeb.s3.amazonaws.com",
    "gist.githubusercontent.com",
];
/// Where Enterprise Server keeps them when it isolates subdomains.
const FILE_SUBDOMAINS: [&str; 3] = ["gist", "media", "raw"];

/// Base URLs, without a slash at the end. There is no `Debug`, which would print the token.
#[derive(Clone)]
pub struct Hosts {
    pub github_api: String,
    pub github_web: String,
    pub compiler_explorer: String,
    pub github_token: Option<String>,
}

impl Hosts {
    pub fn from_env() -> Self {
        Self::from_settings(|name| std::env::var(name).ok())
    }

    /// `variable` stands for the environment.
    pub fn from_settings(variable: impl Fn(&str) -> Option<String>) -> Self {
        let setting = |name| variable(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let url = |name| setting(name).map(|url| url.trim_end_matches('/').to_owned());
        let github_api = url("BISECTRIX_GITHUB_API_URL").unwrap_or("https://api.github.com".into());
        // Enterprise Server has its API under /api/v3, and the others on a host named api.
        let github_web = url("BISECTRIX_GITHUB_WEB_URL")
            .unwrap_or_else(|| github_api.trim_end_matches("/api/v3").replacen("://api.", "://", 1));
        Hosts {
            github_api,
            github_web,
            compiler_explorer: url("BISECTRIX_COMPILER_EXPLORER_URL").unwrap_or("https://godbolt.org".into()),
            github_token: setting("BISECTRIX_GITHUB_TOKEN").or_else(|| setting("GITHUB_TOKEN")),
        }
    }

    /// Whether a request may go to `url`. Every request and every redirect is held to this.
    pub fn allows(&self, url: &str) -> bool {
        let Ok(url) = Url::parse(url) else { return false };
        let configured = [&self.github_api, &self.github_web, &self.compiler_explorer].map(String::clone);
        let subdomains = FILE_SUBDOMAINS.map(|name| self.github_subdomain(name));
        let files = GITHUB_FILE_HOSTS.map(|host| format!("https://{host}"));
        let mut bases = configured.iter().chain(&subdomains).chain(&files);
        bases.any(|base| Url::parse(base).is_ok_and(|base| base.origin() == url.origin()))
    }

    pub(crate) fn github_subdomain(&self, name: &str) -> String {
        self.github_web.replacen("://", &format!("://{name}."), 1)
    }

    pub(crate) fn is_api(&self, url: &Url) -> bool {
        Url::parse(&self.github_api).is_ok_and(|api| api.origin() == url.origin())
            && path_under(&self.github_api, url).is_some()
    }
}

/// What follows `base` in `url`, from the slash on. The schemes may differ, since people write `http://` for both.
pub fn path_under<'a>(base: &str, url: &'a Url) -> Option<&'a str> {
    let base = Url::parse(base).ok()?;
    let host = url.host_str()?;
    let same_host = [host, host.trim_start_matches("www.")].contains(&base.host_str()?) && base.port() == url.port();
    url.path().strip_prefix(base.path().trim_end_matches('/')).filter(|rest| same_host && rest.starts_with('/'))
}
