//! The dashboard in headless Chromium, driven over WebDriver.

mod support;

use std::process::Command;

use serde_json::{Value, json};
use support::service::{ADMIN, HTTP, Server, send, spawn, try_send};
use support::{BREAKS, Desk, Process, WORKS, reserved_port, wait_for};

struct Browser {
    session: String,
    _driver: Process,
}

impl Browser {
    fn start(desk: &Desk) -> Self {
        let port = reserved_port();
        let driver = spawn(Command::new("chromedriver").arg(format!("--port={port}")), &desk.path("driver.log"));
        let arguments = ["--headless", "--no-sandbox", "--disable-background-networking", "--window-size=1200,900"];
        let wanted = json!({ "alwaysMatch": { "goog:chromeOptions": { "args": arguments }, "goog:loggingPrefs": { "browser": "WARNING" } } });
        let url = format!("http://127.0.0.1:{port}/session");
        let started =
            wait_for("the browser", || try_send(HTTP.post(&url).json(&json!({ "capabilities": wanted })))).json();
        let id = started["value"]["sessionId"].as_str().unwrap_or_else(|| panic!("{started}"));
        Browser { session: format!("{url}/{id}"), _driver: driver }
    }

    fn call(&self, route: &str, body: Value) -> Option<Value> {
        let reply = send(HTTP.post(format!("{}{route}", self.session)).json(&body));
        (reply.status == 200).then(|| reply.json()["value"].clone())
    }

    fn script(&self, script: &str) -> Value {
        self.call("/execute/sync", json!({ "script": script, "args": [] })).unwrap_or_default()
    }

    /// Tries until it works, since a live page may replace the element in between.
    fn on(&self, path: &str, action: &str, body: Value) {
        wait_for(path, || {
            let element = self.call("/element", json!({ "using": "xpath", "value": path }))?;
            self.call(&format!("/element/{}/{action}", element.as_object()?.values().next()?.as_str()?), body.clone())
        });
    }

    fn click(&self, text: &str) {
        self.on(
            &format!("(//*[self::a or self::button or self::summary][contains(., '{text}')])[1]"),
            "click",
            json!({}),
        );
    }

    fn type_in(&self, label: &str, text: &str) {
        self.on(&format!("//*[@id = //label[. = '{label}']/@for]"), "value", json!({ "text": text }));
    }

    fn sees(&self, text: &str) {
        wait_for(text, || self.script("return document.body.innerText").as_str()?.contains(text).then_some(()));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        try_send(HTTP.delete(&self.session));
    }
}

#[test]
fn a_maintainer_signs_in_watches_a_job_to_its_culprit_reads_a_log_and_cancels_another() {
    let desk = Desk::new();
    let commits = desk.repo.line([WORKS, WORKS, WORKS, BREAKS, BREAKS]);
    desk.repo.git(&["tag", "1.0", &commits[0]]);
    desk.repo.git(&["tag", "1.1", &commits[4]]);
    let run = r#"grep -q hang "$REPRO" && while echo "tick $((n += 1))"; do sleep 1; done; sh "$PREFIX/kernelc""#;
    desk.write(
        "service/toolchains/kernelc.toml",
        format!("git = '../../kernelc'\nbuild = '{}'\nrun = '{run}'", support::BUILD),
    );
    let server = Server::start(&desk.path("service"), &["--workers", "0"], &[]);
    let browser = Browser::start(&desk);

    browser.call("/url", json!({ "url": server.url })).unwrap();
    browser.type_in("Token", ADMIN);
    browser.click("Sign in");
    browser.sees("No jobs yet");
    browser.click("New job");
    browser.click("needs more registers");
    browser.sees("Which measurement");
    browser.click("New job");
    browser.type_in(
        "Start from an issue",
        "Works on kernelc 1.0, fails on kernelc 1.1.\n\n```c\nkernel void k() { barrier(0); }\n```",
    );
    browser.click("Read it");
    browser.sees("Check what was read");
    browser.click("Start bisecting");
    browser.sees("aiting for a worker");

    // The mark would be lost if the page were loaded again.
    browser.script("window.mark = true");
    let _worker = server.worker(&desk, "worker", &[]);
    browser.sees(&format!("First bad commit of kernelc: {}", &commits[3][..12]));
    assert_eq!(
        browser.script("return [window.mark, document.querySelectorAll('.picture .ring').length]"),
        json!([true, 1])
    );
    browser.click("Change 3");
    browser.on("(//details[@open]//a[. = 'run log'])[1]", "click", json!({}));
    browser.sees("error: cannot select a barrier");

    browser.click("New job");
    browser.type_in("Toolchain", "kernelc");
    // The warning comes while typing, so the form starts the job without asking.
    browser.sees("This job compiles from source");
    for (label, text) in [("Good", "1.0"), ("Repro", "hang"), ("Its file name", "k.cl\n")] {
        browser.type_in(label, text);
    }
    browser.sees("unning ");
    browser.click("Change 4");
    browser.on("(//details[@open]//a[. = 'run log'])[1]", "click", json!({}));
    browser.sees("tick 5");
    browser.click("Job 2");
    browser.click("Cancel");
    browser.sees("Cancelled");
    assert_eq!(server.job(2)["report"]["outcome"], "cancelled");

    // A script error, or anything that the content security policy blocked, would be here.
    assert_eq!(browser.call("/se/log", json!({ "type": "browser" })).unwrap(), json!([]));
}
