//! Every migration runs over data that the schema before it stored, and the result still opens whole.
//!
//! `tests/stored/NNNN.sql` holds rows as they were stored under migration NNNN. Like it, it is never edited.

use bisectrix_server::db::MIGRATIONS;
use sqlx::{AssertSqlSafe, PgPool};

use crate::support::Desk;
use crate::support::service::{ADMIN, RUNTIME, Server, postgres};

#[test]
fn stored_data_opens_after_every_migration() {
    let desk = Desk::new();
    let database = postgres(&desk.path("postgres"));
    RUNTIME.block_on(async {
        let pool = PgPool::connect(&database.url).await.unwrap();
        for migration in MIGRATIONS.iter() {
            MIGRATIONS.run_to(migration.version, &pool).await.unwrap();
            let file = format!("{}/tests/stored/{:04}.sql", env!("CARGO_MANIFEST_DIR"), migration.version);
            let rows = std::fs::read_to_string(&file).unwrap_or_else(|_| panic!("add sample rows as {file}"));
            sqlx::raw_sql(AssertSqlSafe(rows)).execute(&pool).await.unwrap();
        }
    });
    let server = Server::start(
        &desk.path("service"),
        &["--workers", "0", "--keep-logs", "99years"],
        &[("DATABASE_URL", &database.url)],
    );

    let finished = server.get("/api/v1/jobs/1", "a-stored-user-token").json();
    assert_eq!(finished["report"]["changes"][0]["after"]["subject"], "Change 2");
    assert!(server.get("/api/v1/jobs/1/logs", ADMIN).text.contains("cannot select a barrier"));
    // This one was stored unfinished, so its report is made now, from its stored observations.
    let resumed = server.post("/api/v1/jobs/2/cancel", ADMIN, &serde_json::json!({})).json();
    assert_eq!(resumed["report"]["trials"], finished["report"]["trials"]);
    assert!(
        server
            .get(&format!("/?q={}", finished["report"]["changes"][0]["after"]["id"].as_str().unwrap()), ADMIN)
            .text
            .contains("/jobs/1")
    );
    assert!(server.get("/jobs/1", ADMIN).text.contains("a user has marked this answer as wrong"));
    let titled = server.get("/api/v1/jobs/901", ADMIN).json();
    assert_eq!([&finished["title"], &titled["title"]], ["k.cl on kernelc", "A barrier no longer compiles"]);
    assert!(server.get("/?q=k.cl", ADMIN).text.contains(r#""/jobs/1""#));
    assert_eq!(server.workers()[0]["load"], 1.5);
    assert_eq!(server.get("/api/v1/jobs/902", ADMIN).json()["similar"][0]["id"], 901);
    let watch = server.get("/api/v1/watches/1", ADMIN).json();
    assert_eq!([&watch["status"], &watch["branch"], &watch["history"][0]["verdict"]], ["failing", "main", "bad"]);
    let follow = server.get("/api/v1/follows/1", ADMIN).json();
    assert_eq!((&follow["built"], &follow["total"]), (&1.into(), &2.into()));
}
