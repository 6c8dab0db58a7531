//! Someone who is signed in to the dashboard.

use regex::Regex;
use reqwest::Method;

use super::{Reply, Server, send};

pub struct Session<'a> {
    server: &'a Server,
    cookie: String,
}

fn first_cookie(reply: &Reply) -> String {
    reply.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned()
}

pub fn capture(pattern: &str, text: &str) -> String {
    Regex::new(pattern).unwrap().captures(text).unwrap_or_else(|| panic!("{pattern} is not in {text}"))[1].to_owned()
}

pub fn form(request: reqwest::RequestBuilder, fields: &[(&str, &str)]) -> reqwest::RequestBuilder {
    request
        .header("Content-Type", "application/x-www-form-urlencoded")
        .body(serde_urlencoded::to_string(fields).unwrap())
}

impl<'a> Session<'a> {
    pub fn with_token(server: &'a Server, token: &str) -> Self {
        Session {
            server,
            cookie: first_cookie(&send(form(server.request(Method::POST, "/login", ""), &[("token", token)]))),
        }
    }

    /// The stand-in takes the code for the account's name.
    pub fn with_github(server: &'a Server, login: &str) -> Option<Self> {
        Self::with_github_for(server, login, "/")
    }

    /// The same, on the way to `page`.
    pub fn with_github_for(server: &'a Server, login: &str, page: &str) -> Option<Self> {
        let leaving = server.get(&format!("/login/github?next={page}"), "");
        let state = capture("state=([^&]+)", leaving.headers["location"].to_str().unwrap());
        let back = Session { server, cookie: first_cookie(&leaving) }
            .get(&format!("/login/github/done?code={login}&state={state}"));
        (back.status == 303).then(|| Session { server, cookie: first_cookie(&back) })
    }

    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.server.request(method, path, "").header("Cookie", &self.cookie)
    }

    pub fn get(&self, path: &str) -> Reply {
        send(self.request(Method::GET, path))
    }

    pub fn csrf(&self) -> String {
        capture(r#"name="csrf" value="(\w+)""#, &self.get("/").text)
    }

    pub fn press(&self, path: &str) -> u16 {
        send(form(self.request(Method::POST, path), &[("csrf", &self.csrf())])).status
    }

    /// A field named `file:NAME` is an upload.
    pub fn new_job(&self, fields: &[(&str, &str)]) -> Reply {
        let part = |(name, value): &(&str, &str)| {
            let name = name
                .strip_prefix("file:")
                .map_or(format!("name=\"{name}\""), |file| format!("name=\"files\"; filename=\"{file}\""));
            format!("--edge\r\nContent-Disposition: form-data; {name}\r\n\r\n{value}\r\n")
        };
        let body: String = [("csrf", self.csrf().as_str())].iter().chain(fields).map(part).collect();
        send(
            self.request(Method::POST, "/new")
                .header("Content-Type", "multipart/form-data; boundary=edge")
                .body(body + "--edge--\r\n"),
        )
    }
}
