//! What someone who signs in with GitHub may see, as GitHub answers to their own token.

use axum::http::{Method, StatusCode};
use futures::TryStreamExt;
use octocrab::Octocrab;

use super::session::issue_of_page;
use crate::App;
use crate::access::Rights;
use crate::db::jobs::Visibility;
use crate::github::client::{self, Called, Reply, User};
use crate::github::refusal::CallError;
use crate::github::{Credentials, IssueName};
use crate::problem::ApiResult;

const MOST_PAGES: usize = 50;

/// The user's token is used for these calls and then forgotten.
pub struct Account<'a> {
    app: &'a App,
    client: Octocrab,
}

impl<'a> Account<'a> {
    pub fn new(app: &'a App, token: String) -> anyhow::Result<Self> {
        let credentials = Credentials { token: Some(token), ..Credentials::default() };
        Ok(Account { app, client: client::connect(&app.settings.github.api_url, &credentials)? })
    }

    async fn get(&self, route: String) -> Called<Reply> {
        let base = &self.app.settings.github.api_url;
        client::follow(&route, |route| async move { client::send(&self.client, base, Method::GET, &route, None).await })
            .await
    }

    pub async fn user(&self) -> Called<User> {
        self.get("/user".into()).await?.read()
    }

    /// The allowed repositories that both the user and the App can reach. GitHub lists only those where the user is
    /// a member or a collaborator, even if they are public.
    pub async fn rights(&self) -> Called<Rights> {
        let list = |route: &str, key: &'static str| {
            let pages = client::pages(format!("{route}?per_page=100"), MOST_PAGES, |route| self.get(route));
            pages.map_ok(move |page| page.body[key].as_array().cloned().unwrap_or_default()).try_concat()
        };
        let installations = list("/user/installations", "installations").await?;
        let mut rights = Rights::default();
        for installation in installations.iter().filter_map(|found| found["id"].as_u64()).collect::<Vec<_>>() {
            for repository in list(&format!("/user/installations/{installation}/repositories"), "repositories").await? {
                let name = repository["full_name"].as_str().filter(|name| self.app.settings.github.allows(name));
                let name = name.map(str::to_lowercase);
                rights.writes.extend(name.clone().filter(|_| repository["permissions"]["push"] == true));
                rights.reads.extend(name);
            }
        }
        Ok(rights)
    }

    /// The issue of the job or the watch that `page` is about, if `user` opened it, and its repository was public and still is.
    pub async fn own_public_issue(&self, user: &User, page: &str) -> ApiResult<Option<IssueName>> {
        let issue = issue_of_page(self.app, &Visibility::default(), page).await?;
        let issue = issue.and_then(|issue| issue.parse::<IssueName>().ok());
        let Some(issue) = issue.filter(|issue| self.app.settings.github.allows(&issue.repository)) else {
            return Ok(None);
        };
        match self.is_public_and_by(user, &issue).await {
            Err(CallError::Refused(StatusCode::NOT_FOUND | StatusCode::GONE, _)) => Ok(None),
            answer => Ok(answer?.then_some(issue)),
        }
    }

    async fn is_public_and_by(&self, user: &User, issue: &IssueName) -> Called<bool> {
        Ok(self.get(format!("/repos/{}", issue.repository)).await?.body["private"] == false
            && self.get(issue.route()).await?.body["user"]["id"] == user.id)
    }
}
