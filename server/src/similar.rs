//! Earlier jobs with the same culprit or symptom as an answer, whose issues may be duplicates.

use bisectrix_engine::report::Report;
use bisectrix_protocol::api::SimilarJob;
use sqlx::PgConnection;

use crate::db::jobs::{Filter, JobRow, Visibility, repository_of, title_of};
use crate::submission::page_url;
use crate::{App, db};

const MOST_OF_EACH_KIND: i64 = 5;

/// A job that has an answer.
pub struct Answered<'a> {
    pub id: i64,
    pub toolchain: &'a str,
    pub report: &'a Report,
}

/// Those with the same culprit come first, and then the newest.
pub async fn find(
    app: &App,
    db: &mut PgConnection,
    job: &Answered<'_>,
    visibility: &Visibility,
) -> sqlx::Result<Vec<SimilarJob>> {
    let earlier = Filter { before: Some(job.id), is_undisputed: true, ..Filter::default() };
    let (culprit, symptom) = (job.report.culprit(), job.report.specific_symptom());
    let by_culprit = culprit.clone().map(|culprit| Filter { culprit: Some(culprit), ..earlier.clone() });
    let toolchain = Some(job.toolchain.to_owned());
    let by_symptom = symptom.map(|symptom| Filter { symptom: Some(symptom.to_owned()), toolchain, ..earlier });
    let mut similar: Vec<SimilarJob> = Vec::new();
    for filter in by_culprit.into_iter().chain(by_symptom) {
        for row in db::jobs::list(&mut *db, visibility, &filter, MOST_OF_EACH_KIND).await? {
            let JobRow { id, title, repro, toolchain, issue, report: Some(report), .. } = row else { continue };
            if similar.iter().any(|known| known.id == id) {
                continue;
            }
            let report: Report = db::from_json(&report)?;
            similar.push(SimilarJob {
                id,
                title: title_of(title, repro.as_deref(), &toolchain),
                url: page_url(app, id),
                issue,
                same_culprit: culprit.is_some() && report.culprit() == culprit,
                same_symptom: symptom.is_some() && report.specific_symptom() == symptom,
            });
        }
    }
    Ok(similar)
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
    let mut similar = find(app, db, job, &Visibility { repositories, ..Visibility::default() }).await?;
    similar.retain(|job| job.issue.as_ref().map_or(app.settings.public, |other| !other.eq_ignore_ascii_case(issue)));
    Ok(similar)
}
