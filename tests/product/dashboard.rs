//! The dashboard's guards and forms, over plain HTTP. What needs a browser is in tests/browser.rs.

use reqwest::Method;
use serde_json::json;

use crate::support::conversation::{Conversation, REPORT, TITLE};
use crate::support::service::session::{Session, capture, form};
use crate::support::service::{ADMIN, Server, api_job, send};
use crate::support::{Desk, WORKS, culprit};

#[test]
fn sessions_are_guarded_and_end_with_their_token() {
    let desk = Desk::new();
    let server = Server::start(&desk.path("service"), &["--workers", "0"], &[]);
    let id = server.submit(&api_job(&desk, "a", "b", json!({})));
    assert_eq!(server.get("/jobs/1", "").headers["location"], "/login?next=%2Fjobs%2F1");
    let sign_in =
        |token: &str, next: &str| form(server.request(Method::POST, "/login", ""), &[("token", token), ("next", next)]);
    assert_eq!([send(sign_in("guess", "/")).status, send(sign_in(&server.token("worker"), "/")).status], [401; 2]);
    assert_eq!(send(sign_in(ADMIN, "/").header("Origin", "https://elsewhere.example")).status, 403);
    let signed_in = send(sign_in(ADMIN, "//elsewhere.example"));
    let cookie = signed_in.headers["set-cookie"].to_str().unwrap();
    assert!(
        signed_in.headers["location"] == "/" && cookie.contains("HttpOnly") && cookie.contains("SameSite=Lax"),
        "{cookie}"
    );

    let (admin, user) = (Session::with_token(&server, ADMIN), Session::with_token(&server, &server.token("user")));
    let policy = admin.get("/").headers["content-security-policy"].to_str().unwrap().to_owned();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    for csrf in ["", &user.csrf()] {
        assert_eq!(send(form(admin.request(Method::POST, "/jobs/1/cancel"), &[("csrf", csrf)])).status, 403);
    }
    assert_eq!(send(admin.request(Method::POST, "/api/v1/jobs/1/cancel")).status, 401);
    assert_eq!([user.get("/tokens").status, user.press("/jobs/1/cancel"), user.press("/tokens/1/revoke")], [403; 3]);
    assert_eq!((admin.press("/jobs/1/cancel"), &server.job(id)["state"]), (303, &json!("finished")));

    assert_eq!((admin.press("/tokens/4/revoke"), user.get("/").status), (303, 303));
    assert_eq!((admin.press("/logout"), admin.get("/").status), (303, 303));
}

#[test]
fn outside_text_stays_text_and_the_job_file_runs_elsewhere() {
    const MARKUP: &str = "<script>alert(1)</script>";
    let desk = Desk::new();
    let good = desk.repo.line([WORKS; 2]).remove(0);
    let guilty = desk
        .repo
        .commit(MARKUP, &[("kernelc", &format!("seq 100000; printf '\\033[31merror\\033[0m: {MARKUP}\\n'; exit 1"))]);
    let server = Server::start(&desk.path("service"), &[], &[]);
    let keys =
        json!({ "repro": "<i>", "flags": [MARKUP], "contents": { "<i>": MARKUP, "blob": { "base64": "/w==" } } });
    let id = server.submit(&api_job(&desk, &good, "main", keys));
    server.report(id);
    let log = format!("/jobs/1/tasks/{}", server.tasks(id).iter().find(|task| task["kind"] == "run").unwrap()["id"]);
    for path in ["/", "/?q=ALERT", "/jobs/1", &log] {
        let page = server.get(path, ADMIN).text;
        assert!(page.contains("alert(1)") && !page.contains(MARKUP) && !page.contains("<i>"), "{path}");
    }
    assert!(server.get("/?q=nothing", ADMIN).text.contains("No job matches"));
    assert!(server.get(&log, ADMIN).text.contains(r#"<span class="ansi1">error</span>"#));
    let pages: String = (1..=3)
        .map(|page| {
            capture(r#"(?s)<pre class="log">(.*)</pre>"#, &server.get(&format!("{log}?page={page}"), ADMIN).text)
        })
        .collect();
    assert!(pages.contains(&(1..=100_000).map(|line| format!("{line}\n")).collect::<String>()));

    desk.write("elsewhere/bisect.toml", server.get("/jobs/1/bisect.toml", ADMIN).text);
    assert_eq!(culprit(&desk.call(&["run", "elsewhere", "--json"]).json()), guilty);
}

#[test]
fn the_form_fills_itself_and_keeps_what_was_typed_and_uploaded() {
    let talk = Conversation::start();
    let session = Session::with_token(&talk.server, &talk.server.token("user"));
    let filled = session.new_job(&[("action", "read"), ("issue", REPORT), ("timeout", "90s")]).text;
    assert!(
        [r#"value="kernelc""#, r#"value="1.0""#, r#"value="1.2""#, r#"value="90s""#]
            .iter()
            .all(|part| filled.contains(part)),
        "{filled}"
    );

    let typed = [("toolchain", "kernelc"), ("good", "1.0"), ("bad", "1.2"), ("flags", "-O2 'a b'")];
    let refused = session.new_job(&[&typed[..], &[("timeout", "soon"), ("file:k.cl", "kernel text")]].concat());
    assert_eq!(refused.status, 422);
    assert!(
        capture(r#"id="about-timeout" role="alert">([^<]*)"#, &refused.text).contains("soon")
            && refused.text.contains("-O2")
    );
    let kept = capture(r#"name="kept" value="([^"]*)""#, &refused.text).replace("&#34;", "\"");
    assert_eq!(session.new_job(&[&typed[..], &[("kept", &kept)]].concat()).headers["location"], "/jobs/1");
    assert_eq!(talk.server.report(1)["outcome"], "found");
    let page = session.get("/jobs/1").text;
    assert!(page.contains("kernel text"));
    assert!(regex::Regex::new(r"built in [\d.]+ s · runs took [\d.]+ s").unwrap().is_match(&page), "{page}");
    let worker = talk.server.workers().remove(0);
    assert!(worker["load"].is_number() && worker["free_disk_bytes"].as_u64() > Some(0), "{worker}");
    assert_eq!(worker["recent_tasks"].as_array().unwrap().len(), 5);
}

#[test]
fn a_pasted_issue_starts_at_once_and_is_rehearsed_with_what_was_typed() {
    let talk = Conversation::start();
    let session = Session::with_token(&talk.server, &talk.server.token("user"));
    let backwards = REPORT.replace("works on kernelc 1.0 and fails", "fails on kernelc 1.0 and works");
    assert_eq!(session.new_job(&[("issue", &backwards), ("timeout", "77s")]).headers["location"], "/jobs/1");
    let report = talk.server.report(1);
    assert_eq!([&report["outcome"], &report["rehearsal"]["tries"][0]["fit"]], ["found", "swapped"]);
    assert!(session.get("/jobs/1/bisect.toml").text.contains("1m 17s"));
    assert!(session.new_job(&[("issue", "kernelc 1.2 fails.")]).text.contains("no complete program"));
}

#[test]
fn an_app_made_from_the_dashboard_runs_the_bot_and_signs_people_in() {
    let talk = Conversation::start_with(|github| {
        github.env()[..2].iter().map(|(name, value)| (*name, (*value).to_owned())).collect()
    });
    let admin = Session::with_token(&talk.server, ADMIN);
    let page = admin.get("/setup/github?organization=gpu-org").text;
    assert!(page.contains("http://bisect.example/webhooks/github"));
    let state = capture(r"/organizations/gpu-org/settings/apps/new\?state=(\w+)", &page);
    assert_eq!(admin.get("/setup/github/done?code=onetimecode&state=forged").status, 403);
    assert_eq!(admin.get(&format!("/setup/github/done?code=onetimecode&state={state}")).status, 303);
    assert!(talk.issue("gpu-org/secret#1", REPORT).ask("/bisect").starts_with("**First bad commit"));
    assert_eq!(talk.server.job(1)["title"], TITLE);

    assert!(Session::with_github(&talk.server, "stranger").is_none());
    assert_eq!(talk.server.get("/login/github/done?code=writer&state=", "").status, 401);
    let [reader, writer] = ["reader", "writer"].map(|login| Session::with_github(&talk.server, login).unwrap());
    assert_eq!(
        [reader.get("/jobs/1").status, reader.press("/jobs/1/dispute"), reader.get("/new").status],
        [200, 403, 403]
    );
    assert_eq!([writer.press("/jobs/1/dispute"), writer.press("/jobs/1/retry")], [303; 2]);
    assert_eq!(Session::with_token(&talk.server, &talk.server.token("user")).get("/jobs/1").status, 404);
}
