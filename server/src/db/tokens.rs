//! Tokens. Only their hashes are stored.

use bisectrix_protocol::api::{Role, TokenView};
use chrono::{DateTime, Utc};
use sqlx::{PgPool, Result, query, query_as};

pub struct Bearer {
    pub id: i64,
    pub role: Role,
    pub name: String,
}

struct Row {
    id: i64,
    role: String,
    name: String,
    created_at: DateTime<Utc>,
    revoked_at: Option<DateTime<Utc>>,
}

pub(super) fn role(name: &str) -> Result<Role> {
    name.parse().map_err(|error: String| sqlx::Error::Decode(error.into()))
}

fn view(Row { id, role: role_name, name, created_at, revoked_at }: Row) -> Result<TokenView> {
    Ok(TokenView { id, role: role(&role_name)?, name, created_at, revoked_at, token: None })
}

/// A token is 192 random bits, so a fast hash is enough.
pub(super) fn hash(secret: &str) -> Vec<u8> {
    blake3::hash(secret.as_bytes()).as_bytes().to_vec()
}

pub fn new_secret() -> String {
    format!("bsx_{:032x}{:016x}", rand::random::<u128>(), rand::random::<u64>())
}

/// An `internal` token is for a server's own workers, and is not listed.
pub async fn create(db: &PgPool, role: Role, name: &str, internal: bool) -> Result<TokenView> {
    let secret = new_secret();
    let row = query_as!(
        Row,
        "INSERT INTO tokens (role, name, hash, internal) VALUES ($1, $2, $3, $4)
         RETURNING id, role, name, created_at, revoked_at",
        role.as_str(),
        name,
        hash(&secret),
        internal
    )
    .fetch_one(db)
    .await?;
    Ok(TokenView { token: Some(secret), ..view(row)? })
}

/// Makes `secret` an admin's token. Without `always`, only if there has never been one. Returns whether it was added.
pub async fn add_first_admin(db: &PgPool, secret: &str, always: bool) -> Result<bool> {
    let done = query!(
        "INSERT INTO tokens (role, name, hash) SELECT 'admin', 'admin', $1
         WHERE $2 OR NOT EXISTS (SELECT FROM tokens WHERE role = 'admin') ON CONFLICT DO NOTHING",
        hash(secret),
        always
    )
    .execute(db)
    .await?;
    Ok(done.rows_affected() == 1)
}

pub(crate) async fn find(db: &PgPool, secret: &str) -> Result<Option<Bearer>> {
    let row = query!("SELECT id, role, name FROM tokens WHERE hash = $1 AND revoked_at IS NULL", hash(secret))
        .fetch_optional(db)
        .await?;
    row.map(|row| Ok(Bearer { id: row.id, role: role(&row.role)?, name: row.name })).transpose()
}

pub(crate) async fn list(db: &PgPool) -> Result<Vec<TokenView>> {
    let select =
        query_as!(Row, "SELECT id, role, name, created_at, revoked_at FROM tokens WHERE NOT internal ORDER BY id");
    select.fetch_all(db).await?.into_iter().map(view).collect()
}

pub async fn revoke(db: &PgPool, id: i64) -> Result<Option<TokenView>> {
    let update = query_as!(
        Row,
        "UPDATE tokens SET revoked_at = coalesce(revoked_at, now()) WHERE id = $1
         RETURNING id, role, name, created_at, revoked_at",
        id
    );
    update.fetch_optional(db).await?.map(view).transpose()
}

/// A server that was killed could not revoke its own workers' token.
pub(crate) async fn revoke_abandoned(db: &PgPool) -> Result<()> {
    query!(
        "UPDATE tokens SET revoked_at = now()
         WHERE internal AND revoked_at IS NULL AND created_at < now() - interval '1 day' AND NOT EXISTS
             (SELECT FROM workers WHERE token_id = tokens.id AND last_seen > now() - interval '1 day')"
    )
    .execute(db)
    .await?;
    Ok(())
}
