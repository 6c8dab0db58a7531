//! The form's examples, its fields and its warning. No worker joins, so no job is run.

use std::fs;

use reqwest::Method;

use crate::support::Desk;
use crate::support::service::session::{Session, capture, form};
use crate::support::service::{ADMIN, Server, send};

const WARNING: &str = "compiles from source, which can take hours";

/// `both` has releases and commits, and the others have one of the two.
fn server(desk: &Desk) -> Server {
    let (releases, commits) = ("conda = 'toy'\n", "git = '../../kernelc'\nbuild = 'make'\n");
    for (name, source) in
        [("both", [releases, commits].concat()), ("releases", releases.into()), ("commits", commits.into())]
    {
        desk.write(&format!("service/toolchains/{name}.toml"), format!("{source}setup = 'true'\nrun = 'true'"));
    }
    Server::start(&desk.path("service"), &["--workers", "0"], &[])
}

/// What a browser would send for the page's form as it stands.
fn fields_of(page: &str) -> Vec<(String, String)> {
    let patterns = [
        r#"<input[^>]* name="(\w+)"[^>]* value="([^"]*)""#,
        r#"(?s)<textarea[^>]* name="(\w+)"[^>]*>\n(.*?)</textarea>"#,
        r#"(?s)<select[^>]* name="(\w+)".*?<option value="(\w*)" selected"#,
    ];
    let entities = [("&#34;", "\""), ("&#39;", "'"), ("&#60;", "<"), ("&#62;", ">"), ("&#38;", "&")];
    let unescaped = |text: &str| entities.iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to));
    let mut fields = Vec::new();
    for pattern in patterns.map(|pattern| regex::Regex::new(pattern).unwrap()) {
        fields.extend(pattern.captures_iter(page).map(|found| (found[1].to_owned(), unescaped(&found[2]))));
    }
    fields
}

/// Sends the page's form with some changes, and returns the file of the job that this starts.
#[track_caller]
fn start(session: &Session, page: &str, changes: &[(&str, &str)]) -> toml::Table {
    let fields = fields_of(page);
    let fields: Vec<(&str, &str)> = fields.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
    let reply = session.new_job(&[&fields, changes].concat());
    assert_eq!(reply.status, 303, "{}", reply.text);
    session.get(&format!("{}/bisect.toml", reply.headers["location"].to_str().unwrap())).text.parse().unwrap()
}

#[test]
fn every_example_fills_the_form_and_typed_keys_outlive_an_error() {
    let desk = Desk::new();
    let server = server(&desk);
    let session = Session::with_token(&server, ADMIN);
    let blank = session.get("/new").text;
    let examples = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples")).unwrap().flatten();
    for folder in examples.filter(|entry| entry.path().is_dir()) {
        let link = format!("/new?example={}", folder.file_name().display());
        assert!(blank.contains(&link), "add {link} to server/src/web/examples.rs");
        let read = |name: &str| fs::read_to_string(folder.path().join(name)).unwrap();
        let (written, page) = (read("bisect.toml").parse::<toml::Table>().unwrap(), session.get(&link).text);
        assert!(fields_of(&page).contains(&("more".into(), String::new())) && !page.contains(WARNING), "{page}");
        let (job, repro) = (start(&session, &page, &[]), written["repro"].as_str().unwrap());
        assert!(written.iter().all(|(key, value)| job[key] == *value), "{job}");
        assert_eq!(job["contents"][repro].as_str(), Some(read(repro).as_str()));
    }
    assert_eq!(session.get("/new?example=other").status, 404);

    let refused = session.new_job(&[
        ("title", "A \"slow\" <kernel>"),
        ("toolchain", "releases"),
        ("depth", "commit"),
        ("packages", "one, two>=1,<2"),
        ("file:k.cl", "kernel"),
        ("file:right.txt", "1.0"),
        ("fails_with", "wrong"),
        ("passes_with", "^ok "),
        ("expect", "right.txt"),
        ("rtol", "1e-3"),
        ("atol", "0.5"),
        ("metric", r"(\d+) ms"),
        ("pick", "2"),
        ("reported", "two\nlines"),
    ]);
    assert!(capture(r#"id="about-metric" role="alert">([^<]*)"#, &refused.text).contains("check.fails_with"));
    let job = start(&session, &refused.text, &[("fails_with", "")]);
    let expected = toml::toml! {
        title = "A \"slow\" <kernel>"
        depth = "commit"
        repro = "k.cl"
        packages = ["one", "two>=1,<2"]
        check = { passes_with = "^ok ", expect = "right.txt", rtol = 0.001, atol = 0.5, metric = r"(\d+) ms", pick = 2, reported = "two\nlines" }
    };
    assert!(expected.iter().all(|(key, value)| job[key] == *value), "{job}");
    for (field, value) in [("rtol", "small"), ("fails_with", "("), ("expect", "gone"), ("packages", "a/b")] {
        let refused = session.new_job(&[("toolchain", "releases"), (field, value)]);
        assert!(refused.text.contains(&format!(r#"id="about-{field}" role="alert""#)), "{field}");
    }
}

#[test]
fn the_form_warns_once_before_a_job_that_compiles_from_source() {
    let desk = Desk::new();
    let server = server(&desk);
    let session = Session::with_token(&server, ADMIN);
    let csrf = session.csrf();
    for (toolchain, bad, depth, more, advice) in [
        ("both", "1.2", "", "", Some("set Depth to")),
        ("both", "1.2", "commit", "", Some("set Depth to")),
        ("both", "1.2", "release", "", None),
        ("both", "1.2", "", "depth = 'release'", None),
        ("both", "2024-03-01", "release", "", None),
        ("both", "main", "release", "", Some("name only releases")),
        ("commits", "1.2", "release", "", Some("at any depth")),
        ("releases", "1.2", "", "", None),
        ("releases", "1.2", "", "layers = [{ toolchain = 'both', version = '1.0' }]", None),
        ("releases", "1.2", "", "layers = [{ toolchain = 'both', good = '1.0' }]", Some("release of both")),
        ("half-typ", "", "", "", None),
    ] {
        let fields =
            [("csrf", csrf.as_str()), ("toolchain", toolchain), ("bad", bad), ("depth", depth), ("more", more)];
        let reply = send(form(session.request(Method::POST, "/new/warning"), &fields));
        let is_right = advice.map_or(!reply.text.contains(WARNING), |advice| reply.text.contains(advice));
        assert!(reply.status == 200 && is_right, "{fields:?}: {}", reply.text);
    }

    let typed = [("toolchain", "both"), ("good", "1.0"), ("bad", "1.2")];
    let warned = session.new_job(&[&typed[..], &[("warned", "")]].concat()).text;
    assert!(warned.contains(WARNING) && warned.contains(r#"name="action" value="releases""#), "{warned}");
    assert_eq!(server.get("/api/v1/jobs/1", ADMIN).status, 404);
    assert_eq!(start(&session, &warned, &[])["depth"].as_str(), Some("full"));
    assert_eq!(start(&session, &warned, &[("action", "releases")])["depth"].as_str(), Some("release"));
    // The form of an earlier release has no way to answer a warning.
    assert_eq!(session.new_job(&typed).status, 303);
}
