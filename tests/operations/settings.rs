//! A database or a store that the server cannot work with is named when it starts.

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use bisectrix_server::postgres::PrivatePostgres;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, Result};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::sync::Mutex;

use crate::support::service::{RUNTIME, Server, postgres, sql};
use crate::support::{Desk, serve_in_background};

/// One message of Postgres's protocol, whose length follows a tag of `tag_bytes`.
async fn message(from: &mut (impl AsyncRead + Unpin), tag_bytes: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; tag_bytes + 4];
    from.read_exact(&mut bytes).await?;
    bytes.resize(tag_bytes + u32::from_be_bytes(bytes[tag_bytes..].try_into().unwrap()) as usize, 0);
    from.read_exact(&mut bytes[tag_bytes + 4..]).await?;
    Ok(bytes)
}

async fn exchange(session: &mut UnixStream, request: &[u8]) -> Result<Vec<u8>> {
    session.write_all(request).await?;
    let mut replies = Vec::new();
    loop {
        let reply = message(session, 1).await?;
        replies.extend(&reply);
        if reply[0] == b'Z' {
            return Ok(replies);
        }
    }
}

/// The session, and how it greeted its first client.
type Shared = Arc<Mutex<(UnixStream, Vec<u8>)>>;

async fn relay(mut client: TcpStream, shared: Shared) -> Result<()> {
    let startup = message(&mut client, 0).await?;
    {
        let (session, greeting) = &mut *shared.lock().await;
        if greeting.is_empty() {
            *greeting = exchange(session, &startup).await?;
        }
        client.write_all(greeting).await?;
    }
    loop {
        let request = message(&mut client, 1).await?;
        if !b"QS".contains(&request[0]) {
            return Ok(());
        }
        client.write_all(&exchange(&mut shared.lock().await.0, &request).await?).await?;
    }
}

/// The URL of a pooler whose clients all share one session of `database`. It relays only plain queries.
async fn pooler(database: &PrivatePostgres) -> Result<String> {
    let folder = database.url.split("host=").nth(1).unwrap().split('&').next().unwrap();
    let shared = Arc::new(Mutex::new((UnixStream::connect(format!("{folder}/.s.PGSQL.5432")).await?, Vec::new())));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("postgres://bisectrix@{}/postgres?sslmode=disable", listener.local_addr()?);
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, shared.clone()));
        }
    });
    Ok(url)
}

#[test]
fn a_pooler_that_shares_sessions_is_refused() {
    let desk = Desk::new();
    let database = postgres(&desk.path("postgres"));
    let url = RUNTIME.block_on(pooler(&database)).unwrap();
    let said = Server::refusal(&desk.path("service"), &[("DATABASE_URL", &url)]);
    assert!(said.contains("connect to Postgres directly, or set `pool_mode = session`"), "{said}");
}

#[test]
fn a_failed_migration_or_restore_gives_its_own_cause() {
    let desk = Desk::new();
    let database = postgres(&desk.path("postgres"));
    let refusal = || Server::refusal(&desk.path("service"), &[("DATABASE_URL", &database.url)]);
    let restore = |contents: &[u8]| {
        desk.write("saved.dump", contents);
        let ran = desk.command(&["database", "restore", "saved.dump"]).env("DATABASE_URL", &database.url).output();
        String::from_utf8(ran.unwrap().stderr).unwrap()
    };
    let said = restore(b"not a backup");
    assert!(said.contains("pg_restore failed") && !said.contains("must be empty"), "{said}");

    sql(&database, "CREATE TABLE jobs ()");
    let said = refusal();
    assert!(said.contains("\"jobs\" already exists") && !said.contains("newer"), "{said}");
    sql(&database, "INSERT INTO _sqlx_migrations VALUES (9999, '', now(), true, '', 0)");
    assert!(refusal().contains("a newer Bisectrix has used this database"));
    assert!(restore(b"not a backup").contains("the database must be empty"));
}

#[test]
fn a_bucket_that_cannot_be_used_is_named_with_the_setting_to_mend() {
    let desk = Desk::new();
    let database = postgres(&desk.path("postgres"));
    let refuser = serve_in_background(Router::new().fallback(async || (StatusCode::NOT_FOUND, "NoSuchBucket")));
    let refusal = |more: &[(&str, &str)]| {
        let env = [
            ("DATABASE_URL", database.url.as_str()),
            ("BISECTRIX_STORE", "s3://builds/ours"),
            ("AWS_ENDPOINT", &refuser),
            // A server without keys asks here for the machine's role.
            ("AWS_METADATA_ENDPOINT", &refuser),
        ];
        Server::refusal(&desk.path("service"), &[&env, more].concat())
    };
    let keys = [("AWS_ACCESS_KEY_ID", "access"), ("AWS_SECRET_ACCESS_KEY", "secret")];
    let plain = ("AWS_ALLOW_HTTP", "true");
    for (env, cause) in [
        (&keys[..], "needs AWS_ALLOW_HTTP=true"),
        (&[plain, ("AWS_PROFILE", "builds")], "AWS_PROFILE and ~/.aws are not read"),
        (&[plain, keys[0], keys[1]], "NoSuchBucket"),
    ] {
        let said = refusal(env);
        assert!(said.contains("cannot use the store s3://builds/ours") && said.contains(cause), "{said}");
    }
}
