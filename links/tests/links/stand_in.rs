//! Servers that give set answers and remember what they were asked.

use std::collections::HashMap;
use std::io::{Cursor, Write};
use std::sync::{Arc, Mutex};

use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use bisectrix_engine::job::Content;
use bisectrix_links::Hosts;
use bisectrix_reader::Linked;
use serde_json::Value;
use zip::write::SimpleFileOptions;

type Answer = Box<dyn Fn(&HeaderMap) -> Response + Send>;

#[derive(Default)]
struct Memory {
    answers: HashMap<String, Answer>,
    asked: Vec<(String, HeaderMap)>,
}

pub struct StandIn {
    pub url: String,
    memory: Arc<Mutex<Memory>>,
}

impl StandIn {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let stand_in = StandIn { url: format!("http://{}", listener.local_addr().unwrap()), memory: Arc::default() };
        let memory = stand_in.memory.clone();
        let app = axum::Router::new().fallback(async move |request: Request| {
            let (route, mut memory) = (request.uri().to_string(), memory.lock().unwrap());
            assert!(request.headers().contains_key("user-agent"), "GitHub refuses a request without one");
            memory.asked.push((route.clone(), request.headers().clone()));
            memory.answers.get(&route).map_or(StatusCode::NOT_FOUND.into_response(), |answer| answer(request.headers()))
        });
        tokio::spawn(async { axum::serve(listener, app).await });
        stand_in
    }

    /// `route` is a path with its query.
    pub fn on<R: IntoResponse>(&self, route: &str, answer: impl Fn(&HeaderMap) -> R + Send + 'static) {
        let answer = Box::new(move |headers: &HeaderMap| answer(headers).into_response());
        self.memory.lock().unwrap().answers.insert(route.to_owned(), answer);
    }

    pub fn give(&self, route: &str, answer: impl IntoResponse + Clone + Send + 'static) {
        self.on(route, move |_| answer.clone());
    }

    /// Compiler Explorer answers with a table of text unless JSON is asked for.
    pub fn json(&self, route: &str, value: Value) {
        self.on(
            route,
            move |headers| if headers["accept"] == "application/json" { value.to_string() } else { "|".into() },
        );
    }

    pub fn redirect(&self, route: &str, to: &str) {
        self.give(route, (StatusCode::FOUND, [("location", to.to_owned())]));
    }

    /// Each request's route, and whether the token came with it.
    pub fn asked(&self) -> Vec<(String, bool)> {
        let memory = self.memory.lock().unwrap();
        memory.asked.iter().map(|(route, headers)| (route.clone(), headers.contains_key("authorization"))).collect()
    }
}

pub struct World {
    pub api: StandIn,
    pub web: StandIn,
    pub explorer: StandIn,
    pub hosts: Hosts,
}

impl World {
    pub async fn start() -> Self {
        let (api, web, explorer) = (StandIn::start().await, StandIn::start().await, StandIn::start().await);
        let hosts = Hosts {
            github_api: api.url.clone(),
            github_web: web.url.clone(),
            compiler_explorer: explorer.url.clone(),
            github_token: Some("secret".into()),
        };
        World { api, web, explorer, hosts }
    }

    /// Returns the link.
    pub fn attach(&self, name: &str, bytes: impl Into<Vec<u8>>) -> String {
        let route = format!("/user-attachments/files/7/{name}");
        self.web.give(&route, bytes.into());
        format!("{}{route}", self.web.url)
    }

    /// In a task of its own, as the server needs it to be able to run.
    pub async fn open(&self, text: &str) -> Vec<Linked> {
        let (hosts, text) = (self.hosts.clone(), text.to_owned());
        tokio::spawn(async move { bisectrix_links::open(&hosts, &[&text]).await }).await.unwrap()
    }

    pub async fn one(&self, text: &str) -> Linked {
        let mut opened = self.open(text).await;
        assert_eq!(opened.len(), 1, "{text}");
        opened.remove(0)
    }
}

#[track_caller]
pub fn names(linked: &Linked) -> Vec<&str> {
    assert_eq!(linked.error, None, "{}", linked.link);
    linked.files.keys().map(String::as_str).collect()
}

pub fn text(text: &str) -> Content {
    Content::Text(text.into())
}

#[track_caller]
pub fn assert_fails(linked: &Linked, cause: &str) {
    assert!(linked.error.as_ref().is_some_and(|error| error.contains(cause)), "{}: {:?}", linked.link, linked.error);
    assert!(linked.files.is_empty() && linked.commands.is_empty());
}

/// A name that ends in `@` makes a symbolic link.
pub fn zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_level(Some(1));
    for (name, bytes) in files {
        match name.strip_suffix('@') {
            Some(name) => archive.add_symlink(name, "kernel.ll", SimpleFileOptions::default()).unwrap(),
            None => {
                archive.start_file(name, options).unwrap();
                archive.write_all(bytes).unwrap();
            }
        }
    }
    archive.finish().unwrap().into_inner()
}

pub fn tar(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in files {
        let mut header = tar::Header::new_gnu();
        // `set_path` would refuse or tidy the names under test.
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(if name.ends_with('@') { tar::EntryType::Symlink } else { tar::EntryType::Regular });
        header.set_size(bytes.len() as u64);
        header.set_cksum();
        archive.append(&header, *bytes).unwrap();
    }
    archive.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}
