//! The addresses of repositories, and which of them a commit may send the worker to.

use std::path::PathBuf;

use bisectrix_engine::toolchain::is_local_path;
use reqwest::Url;

/// The folder of a repository on this machine.
pub fn local_folder(url: &str) -> Option<PathBuf> {
    if is_local_path(url) {
        return Some(url.into());
    }
    Url::parse(url).ok().filter(|_| url.starts_with("file://"))?.to_file_path().ok()
}

pub fn without_credentials(url: &str) -> String {
    let Ok(mut parsed) = Url::parse(url) else { return url.to_owned() };
    let has_secret =
        parsed.scheme().starts_with("http") && parsed.set_password(None).and(parsed.set_username("")).is_ok();
    if has_secret { parsed.into() } else { url.to_owned() }
}

/// `SCHEME://LOGIN/PATH`, or ssh's `LOGIN:PATH`, or a path alone.
struct Address<'a> {
    scheme: &'a str,
    /// The host, with its user and its port if they are given.
    login: &'a str,
    /// All that comes before the path.
    server: &'a str,
    path: &'a str,
}

impl<'a> Address<'a> {
    fn parse(url: &'a str) -> Option<Self> {
        let (scheme, login, path) = match url.split_once("://") {
            _ if is_local_path(url) => ("file", "", url.strip_prefix('/')?),
            Some((scheme, rest)) => rest.split_once('/').map(|(login, path)| (scheme, login, path))?,
            None => url.split_once(':').map(|(login, path)| ("ssh", login, path))?,
        };
        Some(Address { scheme, login, server: &url[..url.len() - path.len()], path })
    }

    fn join(&self, relative: &str) -> Option<String> {
        let mut parts: Vec<&str> = self.path.trim_end_matches('/').split('/').collect();
        for part in relative.split('/').filter(|part| *part != ".") {
            match part {
                ".." => _ = parts.pop()?,
                _ => parts.push(part),
            }
        }
        Some(format!("{}{}", self.server, parts.join("/")))
    }
}

/// Where to fetch a submodule from. A commit chooses this address, so it gets the worker's own files, its ssh keys
/// or a connection in the clear only where its parent came that way. Any other server is asked over https.
pub fn locate(parent: &str, url: &str) -> Option<String> {
    let parent = Address::parse(parent);
    if url.starts_with("./") || url.starts_with("../") {
        return parent?.join(url);
    }
    let Address { scheme, login, path, .. } = Address::parse(url)?;
    if parent.is_some_and(|parent| (parent.scheme, parent.login) == (scheme, login)) {
        return Some(url.to_owned());
    }
    let host = match scheme {
        "https" | "http" | "git" => login,
        "ssh" => login.strip_prefix("git@")?.split(':').next()?,
        _ => return None,
    };
    Some(format!("https://{host}/{path}"))
}

#[cfg(test)]
mod tests {
    use super::locate;

    #[test]
    fn a_toolchain_on_https_gets_submodules_over_https_only() {
        let from = |url| locate("https://example.org/gpu/kernelc.git", url);
        let forms = [
            "../llvm.git",
            "git@example.org:gpu/llvm.git",
            "ssh://git@example.org:2222/gpu/llvm.git",
            "git://example.org/gpu/llvm.git",
        ];
        for url in forms {
            assert_eq!(from(url).as_deref(), Some("https://example.org/gpu/llvm.git"), "{url}");
        }
        for refused in ["/srv/private", "file:///srv/private", "ext::sh -c id", "../../../../../../srv/private"] {
            assert_eq!(from(refused), None, "{refused}");
        }
    }

    #[test]
    fn a_submodule_on_the_server_of_its_parent_is_reached_the_same_way() {
        let cases = [
            ("git@example.org:gpu/kernelc.git", "../llvm.git", "git@example.org:gpu/llvm.git"),
            ("git@example.org:gpu/kernelc.git", "../../cpu/llvm.git", "git@example.org:cpu/llvm.git"),
            ("git@example.org:gpu/kernelc.git", "ssh://git@example.org/llvm", "ssh://git@example.org/llvm"),
            ("git@example.org:gpu/kernelc.git", "git@example.com:llvm", "https://example.com/llvm"),
            ("ssh://ci@example.org:2222/kernelc", "../llvm", "ssh://ci@example.org:2222/llvm"),
            ("http://example.org:8080/kernelc/", "../llvm", "http://example.org:8080/llvm"),
            ("/src/kernelc", "../runtime", "/src/runtime"),
            ("/src/kernelc", "file:///src/runtime", "file:///src/runtime"),
        ];
        for (parent, url, expected) in cases {
            assert_eq!(locate(parent, url).as_deref(), Some(expected), "{url} in {parent}");
        }
        assert_eq!(locate("git@example.org:kernelc", "root@example.org:secrets"), None);
    }
}
