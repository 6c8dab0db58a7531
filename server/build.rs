use std::env;

fn main() {
    // `sqlx::migrate!` embeds this folder, and the compiler would not notice a new file in it.
    println!("cargo:rerun-if-changed=../migrations");

    // Queries are checked against .sqlx, even where DATABASE_URL is set. Only .ci/prepare-sql asks a database.
    println!("cargo:rerun-if-env-changed=BISECTRIX_PREPARE_SQL");
    let output = env::var("BISECTRIX_PREPARE_SQL").ok();
    println!("cargo:rustc-env=SQLX_OFFLINE={}", output.is_none());
    let recorded = concat!(env!("CARGO_MANIFEST_DIR"), "/../.sqlx");
    println!("cargo:rustc-env=SQLX_OFFLINE_DIR={}", output.as_deref().unwrap_or(recorded));
}
