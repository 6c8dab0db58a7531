//! What each release in `../shared/released` stored still opens, and what it offered is still there.

mod support;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use support::service::{Server, postgres, sql};
use support::{Desk, Ran, Repo, bisectrix};

fn releases() -> Vec<PathBuf> {
    let entries = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/released")).unwrap();
    let releases: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(!releases.is_empty());
    releases
}

fn read_json(path: &Path) -> Value {
    serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

/// Objects may have gained fields, and nothing else may differ.
#[track_caller]
fn assert_kept(released: &Value, now: &Value, place: &str) {
    match (released, now) {
        (Value::Object(released), Value::Object(now)) => {
            for (key, value) in released {
                let kept = now.get(key).unwrap_or_else(|| panic!("{place}.{key} is gone"));
                assert_kept(value, kept, &format!("{place}.{key}"));
            }
        }
        (Value::Array(released), Value::Array(now)) if released.len() == now.len() => {
            for (at, (value, kept)) in released.iter().zip(now).enumerate() {
                assert_kept(value, kept, &format!("{place}[{at}]"));
            }
        }
        _ => assert_eq!(released, now, "{place}"),
    }
}

/// The stored jobs name their repository by a fixed path, where an earlier run may have left part of it.
fn restore_repository(release: &Path) {
    let recipe: toml::Table = fs::read_to_string(release.join("kernelc.toml")).unwrap().parse().unwrap();
    let repo = Repo::new(recipe["git"].as_str().unwrap().into());
    let bundle = release.join("repo.bundle").display().to_string();
    repo.git(&["fetch", "--quiet", "--update-head-ok", &bundle, "+refs/*:refs/*"]);
}

#[test]
fn finished_jobs_give_every_field_that_they_gave_and_unfinished_ones_go_on() {
    for release in releases() {
        let desk = Desk::new();
        let home = desk.path("service");
        let restored = Ran::from(
            bisectrix(&home).args(["database", "restore"]).arg(release.join("service.dump")).output().unwrap(),
        );
        assert_eq!(restored.status, 0, "{}", restored.stderr);
        // Else the outcome would depend on the date, since an unfinished job's budget runs on.
        let database = postgres(&home.join("postgres"));
        sql(&database, "UPDATE jobs SET started_at = now() WHERE started_at IS NOT NULL AND finished_at IS NULL");
        let options = ["--workers=0", "--keep-logs=99years", "--public-url=http://bisectrix.example"];
        let server = Server::start(&home, &options, &[]);
        let token = fs::read_to_string(release.join("user.token")).unwrap();

        let jobs = fs::read_dir(release.join("jobs")).unwrap().map(|file| read_json(&file.unwrap().path()));
        let (finished, unfinished): (Vec<Value>, Vec<Value>) = jobs.partition(|job| job["state"] == "finished");
        assert!(!finished.is_empty() && !unfinished.is_empty());
        for job in finished {
            let id = &job["id"];
            assert_kept(&job, &server.get(&format!("/api/v1/jobs/{id}"), token.trim()).json(), &format!("job {id}"));
            // The page replays the stored observations through today's engine.
            assert_eq!(server.get(&format!("/jobs/{id}"), token.trim()).status, 200, "job {id}");
        }

        restore_repository(&release);
        let _worker = server.worker(&desk, "fixture", &["--label", "fixture"]);
        for job in unfinished {
            let report = server.report(job["id"].as_i64().unwrap());
            let culprit = report["changes"][0]["after"]["subject"].as_str().unwrap_or_default();
            assert!(report["outcome"] == "found" && culprit.starts_with("Change 4 "), "{report:#}");
        }
    }
}

#[test]
fn every_command_option_and_route_is_still_offered() {
    let desk = Desk::new();
    let routes = Server::start(&desk.path("service"), &["--workers=0"], &[]).get("/api/openapi.json", "").json();
    let option = regex::Regex::new(r"(?m)^ +(?:-\w, )?--[\w-]+").unwrap();
    for release in releases() {
        for page in fs::read_to_string(release.join("help.txt")).unwrap().split("$ bisectrix ").skip(1) {
            let command: Vec<&str> = page.lines().next().unwrap().split_whitespace().collect();
            let now = desk.call(&command);
            assert_eq!(now.status, 0, "{command:?}");
            for released in option.find_iter(page).map(|found| found.as_str().trim()) {
                assert!(now.stdout.contains(released), "{command:?} has lost {released}");
            }
        }
        for (path, methods) in read_json(&release.join("openapi.json"))["paths"].as_object().unwrap() {
            for method in methods.as_object().unwrap().keys() {
                assert!(!routes["paths"][path][method].is_null(), "{method} {path} is gone");
            }
        }
    }
}
