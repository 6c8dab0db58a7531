//! A service with a toy toolchain, connected to the stand-in GitHub, and people who talk to it there.

use aws_lc_rs::hmac;
use bisectrix_server::postgres::PrivatePostgres;
use regex::Regex;
use reqwest::Method;
use serde_json::Value;

use super::github::{FakeGithub, WEBHOOK_SECRET, app_pem};
use super::service::{Reply, Server, postgres, send};
use super::{BREAKS, Desk, WORKS, wait_for};

pub const TITLE: &str = "A barrier no longer compiles";
pub const REPORT: &str =
    "This works on kernelc 1.0 and fails on kernelc 1.2.\n\n```c\nkernel void k() { barrier(0); }\n```\n";

pub fn webhook(server: &Server, event: &str, guid: &str, kind: &str, body: String) -> Reply {
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, WEBHOOK_SECRET.as_bytes()), body.as_bytes());
    let signature: String = signature.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    let request = server
        .request(Method::POST, "/webhooks/github", "")
        .header("X-GitHub-Event", event)
        .header("X-GitHub-Delivery", guid);
    send(request.header("X-Hub-Signature-256", format!("sha256={signature}")).header("Content-Type", kind).body(body))
}

pub fn deliver(server: &Server, event: &str, payload: &Value) -> u16 {
    webhook(server, event, &rand::random::<u64>().to_string(), "application/json", payload.to_string()).status
}

pub struct Conversation {
    pub server: Server,
    pub github: FakeGithub,
    database: PrivatePostgres,
    pub desk: Desk,
}

impl Conversation {
    /// kernelc 1.0 works, 1.1 and 1.2 do not, and 2.0 works again. 0.9 is its first commit.
    pub fn start() -> Self {
        Conversation::start_with(|github| github.env().map(|(name, value)| (name, value.to_owned())).to_vec())
    }

    pub fn start_with(env: impl FnOnce(&FakeGithub) -> Vec<(&str, String)>) -> Self {
        let (desk, github) = (Desk::new(), FakeGithub::start());
        let repo = &desk.repo;
        let tag = |name: &str, commits: Vec<String>| repo.git(&["tag", name, commits.last().unwrap()]);
        tag("0.9", repo.line([BREAKS]));
        tag("1.0", repo.line([BREAKS, WORKS]));
        tag("1.0.1", repo.line([WORKS]));
        repo.commit(
            "Hoist barriers, for @team ``` </details> | see #1 and https://example.org",
            &[("kernelc", BREAKS)],
        );
        tag("1.1", repo.line([BREAKS]));
        tag("1.2", repo.line([BREAKS]));
        tag("2.0", repo.line([BREAKS, WORKS]));
        // To git, the toolchain's repository on GitHub is this folder.
        let source = format!("{}/gpu-org/kernelc.git", github.web_url);
        desk.write("gitconfig/.gitconfig", format!("[url \"{}\"]\ninsteadOf = {source}\n", repo.path.display()));
        let run = r#"grep -q hang "$REPRO" && sleep 600; grep -q numpy "$REPRO" && { echo "ImportError: no module named numpy"; exit 1; }; sh "$PREFIX/kernelc""#;
        desk.write(
            "service/toolchains/kernelc.toml",
            format!("git = '{source}'\nbuild = '{}'\nrun = '{run}'", super::BUILD),
        );
        let database = postgres(&desk.path("postgres"));
        let server = Self::serve(&desk, &database, &env(&github));
        Conversation { server, github, database, desk }
    }

    fn serve(desk: &Desk, database: &PrivatePostgres, env: &[(&str, String)]) -> Server {
        let home = desk.path("gitconfig").display().to_string();
        let own = [
            ("DATABASE_URL", database.url.as_str()),
            ("HOME", &home),
            ("BISECTRIX_PUBLIC_URL", "http://bisect.example"),
        ];
        Server::start(
            &desk.path("service"),
            &[],
            &own.into_iter().chain(env.iter().map(|(name, value)| (*name, value.as_str()))).collect::<Vec<_>>(),
        )
    }

    /// Kills the server outright, and starts another.
    pub fn restart(&mut self, env: &[(&str, &str)]) {
        self.server.process.0.kill().unwrap();
        self.server = Self::serve(
            &self.desk,
            &self.database,
            &env.iter().map(|(name, value)| (*name, (*value).to_owned())).collect::<Vec<_>>(),
        );
    }

    /// The same, with an App in place of the plain token.
    pub fn restart_as_an_app(&mut self, env: &[(&str, &str)]) {
        self.desk.write("app.pem", app_pem());
        let (github, key) = (self.github.clone(), self.desk.path("app.pem").display().to_string());
        let app = [
            ("BISECTRIX_GITHUB_APP_ID", "77"),
            ("BISECTRIX_GITHUB_PRIVATE_KEY_FILE", &key),
            ("BISECTRIX_GITHUB_WEBHOOK_SECRET", WEBHOOK_SECRET),
            ("BISECTRIX_GITHUB_CLIENT_ID", "client"),
            ("BISECTRIX_GITHUB_CLIENT_SECRET", "client-secret"),
        ];
        self.restart(&[&github.env()[..2], &app, env].concat());
    }

    pub fn sql(&self, statement: &'static str) {
        super::service::sql(&self.database, statement);
    }

    pub fn issue<'a>(&'a self, name: &'a str, body: &'a str) -> Issue<'a> {
        Issue { talk: self, name, body }
    }

    /// Waits until every webhook has been acted on and every comment posted.
    pub fn settle(&self) {
        let is_quiet = |text: String| {
            ["deliveries", "comments"].iter().all(|queue| text.contains(&format!("bisectrix_{queue}_pending 0")))
        };
        wait_for("the bot", || is_quiet(self.server.get("/metrics", "").text).then_some(()));
    }
}

pub struct Issue<'a> {
    talk: &'a Conversation,
    name: &'a str,
    body: &'a str,
}

impl Issue<'_> {
    /// The webhook for a new comment, not yet delivered.
    pub fn write(&self, author: &str, text: &str) -> Value {
        self.talk.github.comment(self.name, (TITLE, self.body), author, text)
    }

    /// Comments, and returns the bot's next `count` comments with what varies from run to run masked.
    #[track_caller]
    pub fn say(&self, author: &str, text: &str, count: usize) -> String {
        let before = self.talk.github.comments_on(self.name).len();
        assert_eq!(deliver(&self.talk.server, "issue_comment", &self.write(author, text)), 202);
        let comments = wait_for("the bot's reply", || {
            Some(self.talk.github.comments_on(self.name)).filter(|all| {
                all.len() >= before + count
                    && !all[before..].iter().any(|text| text.contains("Still looking for the cause"))
            })
        });
        let varying = [
            (
                r"\n\n(Starting|Confirming|Finished|Looking|Waiting|\d+ revisions left).*\n\n<!-- bisectrix .*|\n\n<!-- bisectrix .*",
                "",
            ),
            (r"http://127.0.0.1:\d+", "https://github.example"),
            (r"Confidence: 99\.9\d*%", "Confidence: 99.9%"),
            (r"\b[1-9]\d* of \d+", "N of N"),
            (r"\b0 of \d+", "0 of N"),
            // Which of two identical builds is run depends on how long builds take.
            (r"\| bad \| not run \| `not run, since .*", "| bad | N of N |  |"),
            (r"\| good \| not run \| `not run, since .*", "| good | 0 of N |  |"),
            (r"passed \d+ runs", "passed N runs"),
        ];
        let mask = |text: &String| {
            varying
                .iter()
                .fold(text.clone(), |text, (from, to)| Regex::new(from).unwrap().replace_all(&text, *to).into())
        };
        comments[before..].iter().map(mask).collect::<Vec<_>>().join("\n\n=====\n\n")
    }

    /// A writer's command, and the answer that follows the progress comment.
    #[track_caller]
    pub fn ask(&self, text: &str) -> String {
        self.say("writer", text, 2).split_once("\n\n=====\n\n").unwrap().1.to_owned()
    }
}
