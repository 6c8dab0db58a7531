//! Earlier jobs with the same culprit or symptom as an answer, whose issues may be duplicates.

use bisectrix_engine::report::Report;
use bisectrix_protocol::api::SimilarJob;
use sqlx::PgConnection;

use crate::db::jobs::{Filter, Visibility, repository_of, title_of};
use crate::db::storable;
use crate::submission::page_url;
use crate::{App, db};

const MOST_OF_EACH_KIND: i64 = 5;

/// A job that has an answer.
pub struct Answered<'a> {
    pub id: i64,
    pub toolchain: &'a str,
    pub report: &'a Report,
}

pub async fn for_reader(
    app: &App,
    db: &mut PgConnection,
    job: &Answered<'_>,
    visibility: &Visibility,
) -> sqlx::Result<Vec<SimilarJob>> {
    find(app, db, job, visibility, Filter::default()).await
}

/// Those that anyone who can read the issue may know of, but for the issue's own.
pub async fn for_comment(
    app: &App,
    db: &mut PgConnection,
    job: &Answered<'_>,
    issue: &str,
    is_private: bool,
) -> sqlx::Result<Vec<SimilarJob>> {
    let repositories = Vec::from_iter(is_private.then(|| repository_of(Some(issue))));
    let among = Filter { has_issue: !app.settings.public, other_than_issue: Some(issue.into()), ..Filter::default() };
    find(app, db, job, &Visibility { repositories, ..Visibility::default() }, among).await
}

/// Those with the same culprit come first, and then the newest.
async fn find(
    app: &App,
    db: &mut PgConnection,
    job: &Answered<'_>,
    visibility: &Visibility,
    among: Filter,
) -> sqlx::Result<Vec<SimilarJob>> {
    let earlier = Filter { before: Some(job.id), is_undisputed: true, ..among };
    let (culprit, symptom) = (job.report.culprit(), job.report.specific_symptom());
    let by_culprit = culprit.as_ref().map(|culprit| Filter { culprit: Some(storable(culprit)), ..earlier.clone() });
    let toolchain = Some(job.toolchain.to_owned());
    let by_symptom = symptom.map(|symptom| Filter { symptom: Some(storable(symptom)), toolchain, ..earlier });
    let mut similar: Vec<SimilarJob> = Vec::new();
    for filter in by_culprit.into_iter().chain(by_symptom) {
        for row in db::jobs::list(&mut *db, visibility, &filter, MOST_OF_EACH_KIND).await? {
            if similar.iter().any(|known| known.id == row.id) {
                continue;
            }
            let Some(report) = row.parsed_report()? else { continue };
            similar.push(SimilarJob {
                id: row.id,
                title: title_of(row.title, row.repro.as_deref(), &row.toolchain),
                url: page_url(app, row.id),
                issue: row.issue,
                same_culprit: culprit.is_some() && report.culprit() == culprit,
                same_symptom: symptom.is_some() && report.specific_symptom() == symptom,
            });
        }
    }
    Ok(similar)
}
