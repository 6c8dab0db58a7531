//! A running service, and calls to it.

pub mod session;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use bisectrix_server::postgres::PrivatePostgres;
use nix::sys::signal::Signal;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::{BUILD, Desk, Process, RUN, Ran, bisectrix, tools, wait_for};

pub const ADMIN: &str = "the-tests-own-admin-token";

/// The tests themselves are synchronous. What they call that is not runs here.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
pub static HTTP: LazyLock<reqwest::Client> = LazyLock::new(|| {
    reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap()
});

pub struct Server {
    pub url: String,
    pub process: Process,
    pub log: PathBuf,
}

pub struct Reply {
    pub status: u16,
    pub headers: reqwest::header::HeaderMap,
    pub text: String,
}

impl Reply {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("{} {}", self.status, self.text))
    }
}

pub fn try_send(request: reqwest::RequestBuilder) -> Option<Reply> {
    RUNTIME.block_on(async {
        let reply = request.send().await.ok()?;
        Some(Reply {
            status: reply.status().as_u16(),
            headers: reply.headers().clone(),
            text: reply.text().await.ok()?,
        })
    })
}

pub fn send(request: reqwest::RequestBuilder) -> Reply {
    try_send(request).expect("the server did not answer")
}

/// Copying an empty cluster takes a fraction of the time of making one. The first is made as a user's is.
fn copy_empty_cluster(folder: &Path) {
    static EMPTY: LazyLock<PathBuf> = LazyLock::new(|| {
        let (name, made) = (format!("empty-cluster-{}", env!("CARGO_CRATE_NAME")), tempfile::tempdir().unwrap());
        let (cluster, kept) = (made.path().join("postgres"), Path::new(env!("CARGO_TARGET_TMPDIR")).join(name));
        RUNTIME.block_on(async { PrivatePostgres::start(&cluster, &tools()).await.unwrap().stop().await });
        let _ = fs::remove_dir_all(&kept);
        copy(&cluster, &kept);
        kept
    });
    fn copy(from: &Path, to: &Path) {
        assert!(Command::new("cp").arg("-a").args([from, to]).status().unwrap().success());
    }
    if !folder.exists() {
        copy(&EMPTY, folder);
    }
}

pub fn postgres(folder: &Path) -> PrivatePostgres {
    copy_empty_cluster(folder);
    RUNTIME.block_on(PrivatePostgres::start(folder, &tools())).unwrap()
}

pub fn sql(database: &PrivatePostgres, statement: &'static str) {
    let run = async { sqlx::raw_sql(statement).execute(&sqlx::PgPool::connect(&database.url).await?).await };
    RUNTIME.block_on(run).unwrap();
}

/// Starts a command with its output in a file.
pub fn spawn(command: &mut Command, log: &Path) -> Process {
    let log = File::options().create(true).append(true).open(log).unwrap();
    Process(command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
}

impl Server {
    fn spawn(home: &Path, options: &[&str], env: &[(&str, &str)]) -> (Process, PathBuf) {
        let mut command = bisectrix(home);
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("AWS_")) {
            command.env_remove(name);
        }
        command.arg("serve").args(options).env("BISECTRIX_LISTEN", "127.0.0.1:0").env("BISECTRIX_ADMIN_TOKEN", ADMIN);
        if !env.iter().any(|(name, _)| *name == "DATABASE_URL") {
            copy_empty_cluster(&home.join("postgres"));
        }
        let log = home.join("server.log");
        let _ = fs::remove_file(&log);
        (spawn(command.envs(env.iter().copied()), &log), log)
    }

    /// What a server says when it refuses to start.
    #[track_caller]
    pub fn refusal(home: &Path, env: &[(&str, &str)]) -> String {
        let (mut process, log) = Self::spawn(home, &["--workers=0"], env);
        wait_for("the server to refuse", || {
            let (ended, text) = (process.0.try_wait().unwrap(), fs::read_to_string(&log).unwrap());
            assert!(!text.contains("listening on"), "the server started:\n{text}");
            ended.map(|_| text)
        })
    }

    pub fn start(home: &Path, options: &[&str], env: &[(&str, &str)]) -> Self {
        let (mut process, log) = Self::spawn(home, options, env);
        let url = wait_for("the server to listen", || {
            let text = fs::read_to_string(&log).unwrap();
            assert!(process.0.try_wait().unwrap().is_none(), "the server ended:\n{text}");
            let (url, _) = text.split_once("listening on ")?.1.split_once(['\n', '"'])?;
            Some(url.to_owned())
        });
        Server { url, process, log }
    }

    pub fn stop(mut self) {
        self.process.signal(Signal::SIGTERM);
        assert_eq!(self.process.exit_code(), Some(0));
    }

    pub fn request(&self, method: Method, path: &str, token: &str) -> reqwest::RequestBuilder {
        let request = HTTP.request(method, format!("{}{path}", self.url));
        if token.is_empty() { request } else { request.bearer_auth(token) }
    }

    pub fn get(&self, path: &str, token: &str) -> Reply {
        send(self.request(Method::GET, path, token))
    }

    pub fn post(&self, path: &str, token: &str, body: &Value) -> Reply {
        send(self.request(Method::POST, path, token).json(body))
    }

    pub fn token(&self, role: &str) -> String {
        self.post("/api/v1/tokens", ADMIN, &json!({ "role": role })).json()["token"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn submit(&self, job: &Value) -> i64 {
        let reply = self.post("/api/v1/jobs", ADMIN, job);
        assert_eq!(reply.status, 201, "{}", reply.text);
        reply.json()["id"].as_i64().unwrap()
    }

    pub fn job(&self, id: i64) -> Value {
        self.get(&format!("/api/v1/jobs/{id}"), ADMIN).json()
    }

    #[track_caller]
    pub fn job_when(&self, id: i64, is_ready: impl Fn(&Value) -> bool) -> Value {
        wait_for("the job", || Some(self.job(id)).filter(&is_ready))
    }

    #[track_caller]
    pub fn report(&self, id: i64) -> Value {
        self.job_when(id, |job| job["state"] == "finished")["report"].clone()
    }

    pub fn tasks(&self, id: i64) -> Vec<Value> {
        self.get(&format!("/api/v1/jobs/{id}/tasks"), ADMIN).json().as_array().unwrap().clone()
    }

    pub fn workers(&self) -> Vec<Value> {
        self.get("/api/v1/workers", ADMIN).json().as_array().unwrap().clone()
    }

    /// A worker with a home of its own, once it has joined.
    pub fn worker(&self, desk: &Desk, name: &str, options: &[&str]) -> Process {
        let mut command = bisectrix(&desk.path(name));
        command
            .args(["worker", "--server", &self.url, "--name", name])
            .args(options)
            .env("BISECTRIX_TOKEN", self.token("worker"));
        let process = spawn(&mut command, &desk.path(&format!("{name}.log")));
        wait_for("the worker to join", || self.workers().into_iter().find(|worker| worker["name"] == name));
        process
    }

    /// The command-line client.
    pub fn client(&self, desk: &Desk, token: &str, arguments: &[&str]) -> Ran {
        desk.command(arguments).env("BISECTRIX_URL", &self.url).env("BISECTRIX_TOKEN", token).output().unwrap().into()
    }
}

/// A job on the desk's repository as the API takes it. `keys` are added, those of `toolchain` to the recipe.
pub fn api_job(desk: &Desk, good: &str, bad: &str, mut keys: Value) -> Value {
    for (key, value) in [("git", json!(desk.repo.path)), ("build", json!(BUILD)), ("run", json!(RUN))] {
        if keys["toolchain"][key].is_null() {
            keys["toolchain"][key] = value;
        }
    }
    (keys["good"], keys["bad"]) = (json!(good), json!(bad));
    keys
}
