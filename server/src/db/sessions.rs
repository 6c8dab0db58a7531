//! Who is signed in to the dashboard. Only the hash of a session's secret is stored.

use sqlx::{PgPool, Result};

use super::tokens::{self, Bearer};
use crate::access::{Person, Rights};

/// A session ends with its token. Returns its secret.
pub async fn start_with_token(db: &PgPool, token: i64) -> Result<String> {
    let (secret, insert) = (
        tokens::new_secret(),
        "INSERT INTO sessions (hash, token_id, expires_at) VALUES ($1, $2, now() + interval '30 days')",
    );
    sqlx::query(insert).bind(tokens::hash(&secret)).bind(token).execute(db).await.map(|_| secret)
}

/// Rights on GitHub are read once, so this session is short.
pub async fn start_with_github(db: &PgPool, account: i64, login: &str, rights: &Rights) -> Result<String> {
    let insert = "INSERT INTO sessions (hash, github_id, login, reads, writes, expires_at) VALUES ($1, $2, $3, $4, $5, now() + interval '8 hours')";
    let secret = tokens::new_secret();
    sqlx::query(insert)
        .bind(tokens::hash(&secret))
        .bind(account)
        .bind(login)
        .bind(&rights.reads)
        .bind(&rights.writes)
        .execute(db)
        .await
        .map(|_| secret)
}

pub async fn find(db: &PgPool, secret: &str) -> Result<Option<Person>> {
    let select = "SELECT coalesce(token_id, github_id), role, coalesce(name, login), reads, writes
                  FROM sessions LEFT JOIN tokens ON tokens.id = token_id
                  WHERE sessions.hash = $1 AND expires_at > now() AND revoked_at IS NULL";
    let Some((id, role, name, reads, writes)) =
        sqlx::query_as(select).bind(tokens::hash(secret)).fetch_optional(db).await?
    else {
        return Ok(None);
    };
    Ok(Some(match Option::<String>::as_deref(&role) {
        Some(role) => Person::of_token(Bearer { id, role: tokens::role(role)?, name }),
        None => Person { owner: format!("github:{id}"), name, is_admin: false, github: Some(Rights { reads, writes }) },
    }))
}

pub async fn end(db: &PgPool, secret: &str) -> Result<()> {
    sqlx::query("DELETE FROM sessions WHERE hash = $1").bind(tokens::hash(secret)).execute(db).await.map(drop)
}

pub async fn expire(db: &PgPool) -> Result<()> {
    sqlx::query("DELETE FROM sessions WHERE expires_at < now()").execute(db).await.map(drop)
}
