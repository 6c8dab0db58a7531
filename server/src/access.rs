//! Who is calling, and what they may do.

use std::net::SocketAddr;
use std::num::NonZeroU32;

use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use bisectrix_engine::job::Job;
use bisectrix_protocol::api::Role;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use sqlx::PgPool;

use crate::App;
use crate::db;
use crate::db::jobs::{NewJob, Visibility};
use crate::problem::{ApiError, ApiResult};

/// Someone who may submit jobs.
#[derive(Debug, Clone)]
pub struct Person {
    /// Names them for good, as `token:12`.
    pub owner: String,
    pub name: String,
    pub is_admin: bool,
    /// Present when they signed in with GitHub.
    pub github: Option<Rights>,
}

/// The allowed repositories that someone could read and write when they signed in, in lower case.
#[derive(Debug, Clone, Default)]
pub struct Rights {
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    /// For someone with neither: the public issue that they opened, whose jobs are all that they may see.
    pub guest_of: Option<String>,
}

impl Rights {
    pub fn writes_to(&self, issue: Option<&str>) -> bool {
        self.writes.contains(&db::jobs::repository_of(issue))
    }
}

/// Someone who may read: a person, or anyone on a public server.
pub struct Reader(pub Option<Person>);

pub struct Admin;

/// The id of a worker's token.
pub struct WorkerToken(pub i64);

pub struct RateLimit {
    limiter: DefaultKeyedRateLimiter<String>,
    per_second: NonZeroU32,
}

impl RateLimit {
    const SECONDS_OF_BURST: NonZeroU32 = NonZeroU32::new(10).expect("it is not zero");

    pub fn new(per_second: NonZeroU32) -> Self {
        let quota = Quota::per_second(per_second).allow_burst(per_second.saturating_mul(Self::SECONDS_OF_BURST));
        RateLimit { limiter: RateLimiter::keyed(quota), per_second }
    }

    pub fn check(&self, caller: &String) -> ApiResult<()> {
        self.limiter.check_key(caller).map_err(|_| {
            ApiError::new(
                StatusCode::TOO_MANY_REQUESTS,
                format!("the limit is {} requests a second; slow down", self.per_second),
            )
        })
    }

    pub fn forget_idle_callers(&self) {
        self.limiter.retain_recent();
    }
}

impl Reader {
    pub fn visibility(&self) -> Visibility {
        self.0.as_ref().map_or_else(Visibility::default, Person::visibility)
    }
}

impl Person {
    pub fn visibility(&self) -> Visibility {
        let repositories = self.github.as_ref().map(|rights| rights.reads.clone()).unwrap_or_default();
        let only_issue = self.guest_of().map(str::to_owned);
        Visibility { everything: self.is_admin, owner: Some(self.owner.clone()), repositories, only_issue }
    }

    pub fn guest_of(&self) -> Option<&str> {
        self.github.as_ref()?.guest_of.as_deref()
    }

    pub fn of_token(token: db::tokens::Bearer) -> Self {
        Person {
            owner: format!("token:{}", token.id),
            name: token.name,
            is_admin: token.role == Role::Admin,
            github: None,
        }
    }

    pub fn new_job<'a>(&'a self, job: &'a Job, issue: Option<&'a str>, private: bool) -> NewJob<'a> {
        NewJob { job, owner: &self.owner, submitter: &self.name, issue, private, idempotency: None }
    }

    /// Of a job or a watch.
    pub fn may_steer(&self, owner: &str, issue: Option<&str>) -> bool {
        self.is_admin || owner == self.owner || self.github.as_ref().is_some_and(|rights| rights.writes_to(issue))
    }

    pub fn require_submitter(&self) -> ApiResult<()> {
        match &self.github {
            Some(rights) if rights.writes.is_empty() => {
                Err(ApiError::forbidden("starting a job needs write access to one of this server's repositories"))
            }
            _ => Ok(()),
        }
    }
}

pub fn address(parts: &Parts) -> String {
    parts.extensions.get::<ConnectInfo<SocketAddr>>().map(|info| info.0.ip().to_string()).unwrap_or_default()
}

fn unauthorized(detail: &str) -> ApiError {
    ApiError::new(StatusCode::UNAUTHORIZED, detail)
}

/// The caller's token, if they sent one. Callers without a valid one are limited by their address.
async fn token(parts: &Parts, app: &App, db: &PgPool) -> ApiResult<Option<db::tokens::Bearer>> {
    let header = parts.headers.get(header::AUTHORIZATION);
    let secret = header.and_then(|value| value.to_str().ok()?.split_once(' '));
    let found = match secret.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
        Some((_, secret)) => db::tokens::find(db, secret.trim()).await?,
        None => None,
    };
    if found.is_none() {
        app.rate.check(&address(parts))?;
        if header.is_some() {
            return Err(unauthorized("the token is unknown or revoked; ask an admin for one"));
        }
    }
    Ok(found)
}

pub async fn person(parts: &Parts, app: &App) -> ApiResult<Option<Person>> {
    let Some(token) = token(parts, app, &app.db).await? else { return Ok(None) };
    if token.role == Role::Worker {
        return Err(ApiError::forbidden("a worker's token only takes tasks; use a user's or an admin's"));
    }
    let person = Person::of_token(token);
    app.rate.check(&person.owner)?;
    Ok(Some(person))
}

const NO_TOKEN: &str = "send a token, as `Authorization: Bearer TOKEN`";

impl FromRequestParts<App> for Person {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> ApiResult<Self> {
        person(parts, app).await?.ok_or_else(|| unauthorized(NO_TOKEN))
    }
}

impl FromRequestParts<App> for Reader {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> ApiResult<Self> {
        match person(parts, app).await? {
            None if !app.settings.public => Err(unauthorized(NO_TOKEN)),
            person => Ok(Reader(person)),
        }
    }
}

impl FromRequestParts<App> for Admin {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> ApiResult<Self> {
        let person = Person::from_request_parts(parts, app).await?;
        person.is_admin.then_some(Admin).ok_or_else(|| ApiError::forbidden("this needs an admin's token"))
    }
}

impl FromRequestParts<App> for WorkerToken {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> ApiResult<Self> {
        match token(parts, app, &app.queue_db).await?.ok_or_else(|| unauthorized(NO_TOKEN))? {
            token if token.role == Role::Worker => Ok(WorkerToken(token.id)),
            _ => Err(ApiError::forbidden("a worker needs a worker's token: bisectrix token create --role worker")),
        }
    }
}
