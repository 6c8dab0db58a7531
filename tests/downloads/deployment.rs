//! Moving between major versions of Postgres, and the Compose file as Compose itself reads it.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::service::{ADMIN, RUNTIME, Server};
use crate::support::{Desk, Ran, bisectrix, tools};

pub fn tool(name: &str, package: &str) -> PathBuf {
    let prefix = tools().join(name);
    RUNTIME.block_on(bisectrix_conda::ensure_tool(&prefix, &[package], &prefix)).unwrap();
    prefix.join("bin")
}

fn database(home: &Path, action: &str, file: &Path, url: &str) -> Ran {
    bisectrix(home).args(["database", action]).arg(file).env("DATABASE_URL", url).output().unwrap().into()
}

#[test]
fn a_backup_is_made_and_restored_with_the_programs_of_each_server_s_version() {
    let desk = Desk::new();
    let cluster = |name: &str, major: u32| {
        let (folder, tools) = (desk.path(name), tools());
        let starting = bisectrix_server::postgres::PrivatePostgres::start_with(major..=major, &folder, &tools);
        RUNTIME.block_on(starting).unwrap()
    };
    let (old, new) = (cluster("old", 15), cluster("new", 18));
    let server = Server::start(&desk.path("service"), &["--workers=0"], &[("DATABASE_URL", &old.url)]);
    server.post("/api/v1/tokens", ADMIN, &json!({ "role": "user", "name": "from the old server" }));
    server.stop();

    let (home, file) = (desk.path("home"), desk.path("saved.dump"));
    for (action, url) in [("backup", &old.url), ("restore", &new.url), ("backup", &new.url)] {
        let ran = database(&home, action, &file, url);
        assert_eq!(ran.status, 0, "{action}: {}", ran.stderr);
    }
    crate::support::service::sql(&old, "DROP SCHEMA public CASCADE; CREATE SCHEMA public");
    let refused = database(&home, "restore", &file, &old.url);
    assert!(refused.stderr.contains("needs Postgres 17 or later, and the database has 15"), "{}", refused.stderr);

    // A new private database gets a version that reads the backup, whichever is installed.
    assert_eq!(database(&home, "restore", &file, "").status, 0);
    let server = Server::start(&home, &["--workers=0"], &[]);
    assert!(server.get("/api/v1/tokens", ADMIN).text.contains("from the old server"));
}

#[test]
fn the_oldest_compose_reads_the_gpu_as_a_cdi_device_and_the_documented_upgrade_of_postgres() {
    let desk = Desk::new();
    let (_, upgrade) = include_str!("../../docs/deployment.md").split_once("```yaml\nservices:\n  postgres:").unwrap();
    desk.write("override.yml", format!("services:\n  postgres:{}", upgrade.split_once("```").unwrap().0));
    let mut compose = Command::new(tool("compose-2.26", "docker-compose 2.26.*").join("docker-compose"));
    compose.args(["--file", concat!(env!("CARGO_MANIFEST_DIR"), "/docker-compose.yml"), "--file"]);
    compose.arg(desk.path("override.yml")).args(["--profile=nvidia", "config", "--format=json"]);
    let services: Value =
        Ran::from(compose.env("BISECTRIX_PUBLIC", "true").output().unwrap()).json()["services"].take();

    let gpu = &services["worker-nvidia"]["deploy"]["resources"]["reservations"]["devices"][0];
    assert_eq!(json!([gpu["driver"], gpu["device_ids"]]), json!(["cdi", ["nvidia.com/gpu=all"]]));
    assert_eq!(services["server"]["environment"]["BISECTRIX_PUBLIC"], "true");
    let mounts: Vec<&Value> =
        services["postgres"]["volumes"].as_array().unwrap().iter().map(|at| &at["target"]).collect();
    assert_eq!(mounts, ["/var/lib/postgresql", "/secrets/postgres"]);
}
