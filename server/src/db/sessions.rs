//! Who is signed in to the dashboard. Only the hash of a session's secret is stored.

use sqlx::{PgPool, Result, query};

use super::tokens::{self, Bearer};
use crate::access::{Person, Rights};

/// A session ends with its token. Returns its secret.
pub async fn start_with_token(db: &PgPool, token: i64) -> Result<String> {
    let secret = tokens::new_secret();
    query!(
        "INSERT INTO sessions (hash, token_id, expires_at) VALUES ($1, $2, now() + interval '30 days')",
        tokens::hash(&secret),
        token
    )
    .execute(db)
    .await?;
    Ok(secret)
}

/// Rights on GitHub are read once, so this session is short.
pub async fn start_with_github(db: &PgPool, account: i64, login: &str, rights: &Rights) -> Result<String> {
    let secret = tokens::new_secret();
    // A guest's issue is stored among the repositories, and told from them by its `#`.
    let reads: Vec<String> = rights.reads.iter().chain(&rights.guest_of).cloned().collect();
    query!(
        "INSERT INTO sessions (hash, github_id, login, reads, writes, expires_at)
         VALUES ($1, $2, $3, $4, $5, now() + interval '8 hours')",
        tokens::hash(&secret),
        account,
        login,
        &reads,
        &rights.writes
    )
    .execute(db)
    .await?;
    Ok(secret)
}

pub async fn find(db: &PgPool, secret: &str) -> Result<Option<Person>> {
    let row = query!(
        r#"SELECT coalesce(token_id, github_id) AS "id!", role AS "role?", coalesce(name, login) AS "name!",
                reads AS "reads!", writes AS "writes!"
         FROM sessions LEFT JOIN tokens ON tokens.id = token_id
         WHERE sessions.hash = $1 AND expires_at > now() AND revoked_at IS NULL"#,
        tokens::hash(secret)
    )
    .fetch_optional(db)
    .await?;
    let Some(row) = row else { return Ok(None) };
    if let Some(role) = &row.role {
        return Ok(Some(Person::of_token(Bearer { id: row.id, role: tokens::role(role)?, name: row.name })));
    }
    let (mut issues, reads): (Vec<_>, _) = row.reads.into_iter().partition(|name| name.contains('#'));
    let github = Some(Rights { reads, writes: row.writes, guest_of: issues.pop() });
    Ok(Some(Person { owner: format!("github:{}", row.id), name: row.name, is_admin: false, github }))
}

pub async fn end(db: &PgPool, secret: &str) -> Result<()> {
    query!("DELETE FROM sessions WHERE hash = $1", tokens::hash(secret)).execute(db).await?;
    Ok(())
}

pub async fn expire(db: &PgPool) -> Result<()> {
    query!("DELETE FROM sessions WHERE expires_at < now()").execute(db).await?;
    Ok(())
}
