//! Who is looking at a page, and proof that a form came from one of ours.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, header};
use cookie::time::Duration;
use cookie::{Cookie, SameSite};
use serde::Deserialize;

use super::PageError;
use crate::access::{self, Person};
use crate::db::jobs::{Filter, Visibility};
use crate::problem::ApiError;
use crate::{App, db};

pub const SESSION: &str = "bisectrix_session";
/// Ties a trip to GitHub to the browser that set out on it.
pub const TRIP: &str = "bisectrix_trip";

/// What the page around the content needs.
#[derive(Default)]
pub struct Frame {
    pub section: &'static str,
    pub name: Option<String>,
    pub is_admin: bool,
    pub csrf: String,
    /// It is not known whether the visitor is signed in.
    pub is_bare: bool,
}

/// Someone who may read. Anyone else is sent to sign in.
pub struct Visitor {
    pub person: Option<Person>,
    /// Empty without a session.
    pub csrf: String,
    path: String,
}

/// A form with nothing in it but its proof.
#[derive(Deserialize)]
pub struct Proof {
    #[serde(default)]
    pub csrf: String,
}

impl Frame {
    pub fn bare() -> Self {
        Frame { is_bare: true, ..Frame::default() }
    }
}

pub fn read_cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
    lines
        .flat_map(Cookie::split_parse)
        .flatten()
        .find(|cookie| cookie.name() == name)
        .map(|cookie| cookie.value().to_owned())
}

/// An empty value removes the cookie. `Lax` lets a link in a GitHub comment open signed in.
pub fn set_cookie(app: &App, name: &str, value: &str) -> [(HeaderName, String); 1] {
    let life = match name {
        _ if value.is_empty() => Duration::ZERO,
        SESSION => Duration::days(30),
        _ => Duration::hours(1),
    };
    let cookie = Cookie::build((name, value)).path("/").http_only(true).same_site(SameSite::Lax).max_age(life);
    [(header::SET_COOKIE, cookie.secure(app.settings.url.starts_with("https:")).to_string())]
}

/// Compares in constant time. An empty secret matches nothing.
pub fn is_same_secret(own: &str, sent: &str) -> bool {
    !own.is_empty() && blake3::hash(own.as_bytes()) == blake3::hash(sent.as_bytes())
}

/// The issue of the job or the watch that a page is about, if the reader may see that.
pub async fn issue_of_page(app: &App, visibility: &Visibility, path: &str) -> sqlx::Result<Option<String>> {
    let id_after = |start: &str| path.strip_prefix(start)?.split(['/', '?']).next()?.parse::<i64>().ok();
    Ok(match (id_after("/jobs/"), id_after("/watches/")) {
        (id @ Some(_), _) => {
            let filter = Filter { id, ..Filter::default() };
            db::jobs::list(&app.db, visibility, &filter, 1).await?.pop().and_then(|job| job.issue)
        }
        (_, id @ Some(_)) => db::watches::list(&app.db, visibility, id, 1).await?.pop().and_then(|watch| watch.issue),
        _ => None,
    })
}

/// For any other page a guest is asked to sign in again, which admits them to the job of another issue of theirs.
async fn is_for_the_guest(app: &App, guest: &Person, path: &str) -> sqlx::Result<bool> {
    Ok(["/", "/logout"].contains(&path) || issue_of_page(app, &guest.visibility(), path).await?.is_some())
}

impl FromRequestParts<App> for Visitor {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, PageError> {
        let path =
            parts.uri.path_and_query().filter(|_| parts.method == "GET").map_or("/", |path| path.as_str()).to_owned();
        if let Some(secret) = read_cookie(&parts.headers, SESSION)
            && let Some(person) = db::sessions::find(&app.db, &secret).await?
        {
            app.rate.check(&person.owner)?;
            if person.guest_of().is_some() && !is_for_the_guest(app, &person, parts.uri.path()).await? {
                return Err(PageError::SignIn(path));
            }
            let csrf =
                blake3::Hasher::new_derive_key("bisectrix forms").update(secret.as_bytes()).finalize().to_string();
            return Ok(Visitor { person: Some(person), csrf, path });
        }
        match access::person(parts, app).await? {
            None if !app.settings.public => Err(PageError::SignIn(path)),
            person => Ok(Visitor { person, csrf: String::new(), path }),
        }
    }
}

impl Visitor {
    pub fn frame(&self, section: &'static str) -> Frame {
        let (name, is_admin) = (self.person.as_ref().map(|person| person.name.clone()), self.admin().is_ok());
        Frame { section, name, is_admin, csrf: self.csrf.clone(), is_bare: false }
    }

    pub fn visibility(&self) -> Visibility {
        self.person.as_ref().map_or_else(Visibility::default, Person::visibility)
    }

    pub fn signed_in(&self) -> Result<&Person, PageError> {
        self.person.as_ref().ok_or_else(|| PageError::SignIn(self.path.clone()))
    }

    pub fn admin(&self) -> Result<&Self, PageError> {
        if self.signed_in()?.is_admin { Ok(self) } else { Err(ApiError::forbidden("this page is for admins").into()) }
    }

    /// The person, if the form that they sent has their session's proof in it.
    pub fn sender(&self, csrf: &str) -> Result<&Person, PageError> {
        let person = self.signed_in()?;
        match is_same_secret(&self.csrf, csrf) {
            true => Ok(person),
            false => Err(ApiError::forbidden(
                "this form is from another session; go back, reload the page and send it again",
            )
            .into()),
        }
    }
}
